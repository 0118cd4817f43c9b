"""Covariates from a DEM and from imagery."""
