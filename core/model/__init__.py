"""Recipes, and the fitted models that they give."""
