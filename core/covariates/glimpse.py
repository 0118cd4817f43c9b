"""A quick look at a stack's own cells, for the checks that come before the work."""

from contextlib import closing

import numpy as np

from .. import job
from ..arrays import Floats
from ..errors import InputError, listing
from ..raster.grid import Window
from ..raster.stack import BLOCK, Stack

ENOUGH_CELLS = 4 * BLOCK * BLOCK
GOLDEN_RATIO = (5**0.5 - 1) / 2  # its multiples spread evenly, however many are taken


def glimpse(stack: Stack, cells: int = ENOUGH_CELLS) -> list[tuple[Window, Floats]]:
    """Blocks from all over the stack and their values, until every band has shown `cells` cells with data.

    A band without any data is refused.
    """
    grid = stack.grid
    corners = [(row, column) for row in range(0, grid.height, BLOCK) for column in range(0, grid.width, BLOCK)]
    windows = [
        Window(row, column, min(BLOCK, grid.height - row), min(BLOCK, grid.width - column))
        for row, column in np.take(corners, np.argsort((np.arange(len(corners)) * GOLDEN_RATIO + 0.5) % 1), 0).tolist()
    ]
    pieces, seen = [], np.zeros(len(stack.bands), int)
    with job.stage("Checking the rasters", 0, 0), closing(job.parallel_map(stack.read, windows)) as blocks:
        for window, values in zip(windows, blocks, strict=True):
            counts = np.array([band.size - np.count_nonzero(np.isnan(band)) for band in values])
            if np.any((counts > 0) & (seen < cells)):
                pieces.append((window, values))
            seen += counts
            if seen.min() >= cells:
                break
    require_data(stack, seen > 0)
    return pieces


def require_data(stack: Stack, has_data: np.ndarray) -> None:
    """Refuse the bands that hold only nodata."""
    if not has_data.all():
        empty = [
            band.name if band.name == band.layer else f"{band.layer}: {band.name}"
            for band, found in zip(stack.bands, has_data, strict=True)
            if not found
        ]
        raise InputError(f"There is only nodata in {listing(empty)}. Check the file, its extent and its nodata value.")
