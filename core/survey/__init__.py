"""From a table and rasters to samples, and the survey work around a map."""
