"""One module of races and timings for each topic."""
