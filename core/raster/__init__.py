"""Grids, aligned stacks of bands and the tile loop: the only raster input and output."""
