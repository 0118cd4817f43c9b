"""Grids, aligned stacks of bands and the tile loop: the only raster input and output."""

from .band import Band, find_band, open_bands, open_written, with_unique_names
from .crs import Frame
from .grid import Grid, Window
from .outline import Outline
from .stack import Stack
from .tiles import Tile, map_tiles
from .writing import RasterFile, write_raster

__all__ = [
    "Band",
    "Frame",
    "Grid",
    "Outline",
    "RasterFile",
    "Stack",
    "Tile",
    "Window",
    "find_band",
    "map_tiles",
    "open_bands",
    "open_written",
    "with_unique_names",
    "write_raster",
]
