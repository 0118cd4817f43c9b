"""Methods that work on locations: variograms, kriging, GWR and their relatives."""
