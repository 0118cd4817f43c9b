"""Image texture of every band of a stack, file to file."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from .. import job
from ..arrays import Floats
from ..errors import InputError, listing
from ..raster.band import Band, with_unique_names
from ..raster.stack import Stack
from ..raster.tiles import Tile, map_tiles
from ..raster.writing import RasterFile
from .cooccurrence import DIRECTIONS, MEASURES, quantise, texture_measures
from .glimpse import require_data

MAX_WINDOW, MAX_LEVELS = 101, 256


@dataclass(frozen=True)
class TextureSettings:
    """`window` is the side of the square, and `distance` the step between the two cells of a pair, in cells."""

    measures: Sequence[str] = MEASURES
    window: int = 5
    levels: int = 32
    distance: int = 1
    directions: Sequence[str] = tuple(DIRECTIONS)

    def __post_init__(self) -> None:
        if self.window % 2 == 0 or not 3 <= self.window <= MAX_WINDOW:
            raise InputError(f"WINDOW is {self.window}. It must be an odd number from 3 to {MAX_WINDOW}.")
        if not 2 <= self.levels <= MAX_LEVELS:
            raise InputError(f"LEVELS is {self.levels}. It must lie between 2 and {MAX_LEVELS}.")
        if not 0 < self.distance < self.window:
            raise InputError(f"DISTANCE is {self.distance}. A pair must fit in the window: 1 to {self.window - 1}.")
        for name, chosen, valid in (("MEASURES", self.measures, MEASURES), ("DIRECTIONS", self.directions, DIRECTIONS)):
            if not chosen or not set(chosen) <= set(valid):
                raise InputError(f"Choose {name} among {listing(valid)}.")


def write_texture(bands: Sequence[Band], output: RasterFile, settings: TextureSettings | None = None) -> None:
    """Give `output` a band named such as 'B04_contrast' for each band and measure, on the finest band's grid."""
    settings = settings or TextureSettings()
    stack = Stack.of(with_unique_names(bands))
    with job.stage("Finding each band's range", 0, 0.1):
        lowest, highest = _ranges(stack)
    for name, low, high in zip(stack.names, lowest, highest, strict=True):
        job.log(f"'{name}': {settings.levels} grey levels from {low:g} to {high:g}.")
    steps = [
        (settings.distance * DIRECTIONS[key][0], settings.distance * DIRECTIONS[key][1]) for key in settings.directions
    ]
    measures = list(dict.fromkeys(settings.measures))
    chosen = [MEASURES.index(measure) for measure in measures]

    def compute(tile: Tile) -> list[Floats]:
        inner = tile.window.grown(-tile.halo)
        result = np.empty((len(bands), len(chosen), inner.height, inner.width), np.float32)
        for values, low, high, out in zip(tile.values, lowest, highest, result, strict=True):
            grey = quantise(values, low, high, settings.levels)
            out[...] = texture_measures(grey, settings.levels, settings.window, steps)[chosen]
        return [result.reshape(-1, inner.height, inner.width)]

    output = replace(output, bands=[f"{name}_{measure}" for name in stack.names for measure in measures])
    with job.stage("Measuring texture", 0.1, 1):
        map_tiles(compute, stack, [output], settings.window // 2)


def _ranges(stack: Stack) -> tuple[Floats, Floats]:
    """One range for the whole scene, so that a value has the same grey level in every window and tile."""
    found = np.array(
        list(stack.scan(lambda v: (np.fmin.reduce(v, axis=(1, 2)), np.fmax.reduce(v, axis=(1, 2))))), float
    )
    lowest, highest = np.fmin.reduce(found[:, 0]), np.fmax.reduce(found[:, 1])
    require_data(stack, ~np.isnan(lowest))
    return lowest, highest
