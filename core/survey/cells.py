"""A random sample of a stack's usable cells, standing in for all of them."""

from dataclasses import dataclass

import numpy as np

from .. import job
from ..arrays import Flags, Floats, Integers
from ..errors import InputError, listing
from ..raster import Stack, Window


@dataclass(frozen=True)
class Cells:
    """Cell centres `xy` in the grid's CRS and their (n, bands) `values`, in random order, out of `total`."""

    xy: Floats
    values: Floats
    total: int


def usable(stack: Stack, window: Window, values: Floats) -> Flags:
    """The cells inside the mask that have a value in every band."""
    return stack.inside(window) & np.isfinite(values).all(axis=0)


def draw_cells(stack: Stack, count: int, seed: int) -> Cells:
    """Up to `count` usable cells, each as likely as any other, in one pass and in bounded memory."""
    stack.grid.check_size()

    def draw(window: Window) -> tuple[Floats, int]:
        values = stack.read(window)
        rows, columns = np.nonzero(usable(stack, window, values))
        keys = np.random.default_rng([seed, window.row, window.column]).random(len(rows))
        best = _lowest(keys, count)
        xy = stack.grid.part(window).centres(rows[best], columns[best])
        return np.column_stack([keys[best], xy, values[:, rows[best], columns[best]].T]), len(rows)

    kept, total = np.empty((0, 3 + len(stack.bands))), 0
    for drawn, found in job.parallel_map(draw, stack.tiles()):
        kept = np.vstack([kept, drawn])
        kept, total = kept[_lowest(kept[:, 0], count)], total + found
    if not total:
        rasters = f" with a value in all of {listing(stack.names)}" if stack.bands else ""
        raise InputError(
            f"There is no cell{rasters}{' inside the mask' if stack.outline else ''}. Check that they overlap."
        )
    kept = kept[np.argsort(kept[:, 0])]
    return Cells(kept[:, 1:3], kept[:, 3:], total)


def _lowest(keys: Floats, count: int) -> Integers:
    return np.argpartition(keys, count)[:count] if len(keys) > count else np.arange(len(keys))
