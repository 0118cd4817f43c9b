"""Principal components of a stack, in two passes of bounded memory."""

from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from .. import job
from ..arrays import Floats
from ..errors import InputError, listing
from ..raster.stack import Stack
from ..raster.tiles import Tile, map_tiles
from ..raster.writing import RasterFile
from .glimpse import require_data

VALUES_A_BLOCK = 2**17  # as float64, they stay in the processor's cache
NO_VARIANCE = 1e-12  # as a share of the first component's: what is left is rounding


@dataclass(frozen=True)
class Components:
    """score = `loadings` (components, bands; unit rows) @ ((value - `mean`) / `scale`), by falling `variance`."""

    bands: tuple[str, ...]
    cells: int
    mean: Floats
    scale: Floats
    loadings: Floats
    variance: Floats

    @property
    def names(self) -> list[str]:
        return [f"pc{number}" for number in range(1, len(self.variance) + 1)]

    @property
    def explained(self) -> Floats:
        """Each component's share of the variance, in per cent."""
        return 100 * self.variance / self.variance.sum()


@dataclass(frozen=True)
class _Moments:
    """The count, means and centred products of the cells that have every band, and which bands have any data."""

    count: int
    mean: Floats
    products: Floats
    has_data: Any

    @classmethod
    def of(cls, values: Floats) -> "_Moments":
        complete = ~np.isnan(values.sum(axis=0))
        has_data = np.ones(len(values), bool) if complete.any() else ~np.isnan(values).all(axis=1)
        cells = (values if complete.all() else values[:, complete]).astype(np.float64)
        # Measured from the first cell, a constant band is exactly zero, and no digits are lost to a large mean.
        origin, count = cells[:, :1].sum(axis=1), cells.shape[1]
        cells -= origin[:, None]
        mean = cells @ np.ones(count) / max(count, 1)
        return cls(count, origin + mean, cells @ cells.T - count * np.outer(mean, mean), has_data)

    def joined(self, other: "_Moments") -> "_Moments":
        """Chan's update, which loses no digits to a large mean."""
        count, step = self.count + other.count, other.mean - self.mean
        share = other.count / max(count, 1)
        products = self.products + other.products + np.outer(step, step) * (self.count * share)
        return _Moments(count, self.mean + step * share, products, self.has_data | other.has_data)


def _blocks(flat: Floats) -> list[slice]:
    return job.blocks(flat.shape[1], max(VALUES_A_BLOCK // len(flat), 8 * len(flat)))


def _tile_moments(values: Floats) -> _Moments:
    flat = values.reshape(len(values), -1)
    return reduce(_Moments.joined, (_Moments.of(flat[:, cells]) for cells in _blocks(flat)))


def fit_components(stack: Stack, standardise: bool = True) -> Components:
    """Every component that has variance, from all cells that have every band. Its largest loading is positive."""
    if classes := [band.name for band in stack.bands if band.categorical]:
        raise InputError(f"{listing(classes)} holds class codes, which have no variance to share. Leave it out.")
    if len(stack.bands) < 2:
        raise InputError(f"Principal components need two bands or more, and there is only {listing(stack.names)}.")
    moments = reduce(_Moments.joined, stack.scan(_tile_moments))
    require_data(stack, moments.has_data)
    if moments.count < 2:
        raise InputError(f"Fewer than two cells have data in all of {listing(stack.names)}. Leave out the sparsest.")
    covariance = moments.products / (moments.count - 1)
    spread = np.sqrt(np.diag(covariance))
    if not spread.any():
        raise InputError(f"Every band is constant: {listing(stack.names)}.")
    if constant := [name for name, sd in zip(stack.names, spread, strict=True) if not sd]:
        job.warn(f"Constant, and so without any loading: {listing(constant)}.")
    scale = np.where(standardise & (spread > 0), spread, 1.0)
    variance, vectors = np.linalg.eigh(covariance / np.outer(scale, scale))
    kept = np.flatnonzero(variance > NO_VARIANCE * variance[-1])[::-1]
    loadings = vectors.T[kept]
    largest = np.abs(loadings).round(6).argmax(axis=1)  # rounded, so that a tie goes to the first band everywhere
    loadings *= np.sign(loadings[np.arange(len(kept)), largest])[:, None]
    return Components(stack.names, moments.count, moments.mean, scale, loadings, variance[kept])


def write_components(stack: Stack, components: Components, count: int, output: RasterFile) -> None:
    """Write the scores of the first `count` components; nodata where any band is."""
    weights = components.loadings[:count] / components.scale

    def compute(tile: Tile) -> list[Floats]:
        flat = tile.values.reshape(len(tile.values), -1)
        scores = np.empty((len(weights), flat.shape[1]), np.float32)
        for cells in _blocks(flat):
            scores[:, cells] = weights @ (flat[:, cells] - components.mean[:, None])
        scores[:, np.isnan(flat.sum(axis=0))] = np.nan  # BLAS may skip a weight of zero, and its NaN with it
        return [scores.reshape(-1, *tile.values.shape[1:])]

    map_tiles(compute, stack, [replace(output, bands=components.names[:count])])
