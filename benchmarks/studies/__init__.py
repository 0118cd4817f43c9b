"""Held-out accuracy on real surveys: each module prints tables of the manual."""
