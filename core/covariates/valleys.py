"""Multiresolution indices of valley bottom and ridge top flatness (Gallant and Dowling 2003).

The first three steps need full resolution and are done tile by tile. The rest come from a pyramid, each level with
a ninth of the cells of the one before, whose nodes are counted from the DEM's south-west cell as SAGA's are.
"""

import math
from dataclasses import dataclass

import numpy as np

from .. import job
from ..arrays import Floats, Integers
from ..libraries import scipy
from .surface import Surface, four_point_tangent

COARSENING = 3
NEAR, FAR = 3, 6  # radii in cells of the first and the later percentiles
SMOOTHING_RADIUS, SMOOTHING_WIDTH = 5, 3
THRESHOLDS = {"mrvbf": 0.4, "mrrtf": 0.35}
NEGLIGIBLE = np.float32(0.01)  # flatness below this changes nothing, and would sink into slow denormal numbers


@dataclass(frozen=True)
class Level:
    """Values at every `spacing`-th cell of the DEM, with the southern row first."""

    values: Floats
    spacing: int

    def at(self, north: Integers, east: Integers) -> Floats:
        """A cubic B-spline through the level, on the grid of cells counted from the DEM's south-west corner."""
        (rows, row_weights), (columns, column_weights) = (
            _spline_taps(cells / self.spacing, size)
            for cells, size in zip((north, east), self.values.shape, strict=True)
        )
        block = self.values[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]
        rows, columns = rows - rows.min(), columns - columns.min()

        def blend(values: Floats) -> Floats:
            wide = np.ascontiguousarray(sum(values[:, columns[tap]] * column_weights[tap] for tap in range(4)))
            return np.einsum("tr,trc->rc", row_weights, wide[rows])

        missing = np.isnan(block)
        return blend(np.nan_to_num(block)) / blend(1 - missing.astype(np.float32)) if missing.any() else blend(block)


Pyramid = list[tuple[Level | None, Level]]


def _spline_taps(position: Floats, size: int) -> tuple[np.ndarray, Floats]:
    node = np.floor(position).astype(int)
    t = position - node
    weights = np.array([(1 - t) ** 3, 4 - 6 * t**2 + 3 * t**3, 1 + 3 * t + 3 * t**2 - 3 * t**3, t**3]) / 6
    return np.clip(node + np.arange(-1, 3)[:, None], 0, size - 1), weights.astype(np.float32)


@dataclass(frozen=True)
class Flatness:
    """The steps of the two indices for cells that are `elongation` times as tall as wide on the ground.

    `slope_threshold` is the slope in per cent that is half flat at the first step. It halves with each step.
    """

    elongation: float
    slope_threshold: float

    @property
    def _cells_a_unit(self) -> tuple[float, float]:
        """Rows and columns in the side of a square cell of the same area, so that windows are round on the ground."""
        return self.elongation**-0.5, self.elongation**0.5

    @property
    def halo(self) -> int:
        """The margin that a tile needs."""
        return math.ceil(FAR * max(self._cells_a_unit)) + 2

    def smoothed(self, heights: Floats) -> Floats:
        """A Gaussian mean of the cells that exist, which reaches a little way into voids."""
        reaches = [(round(SMOOTHING_RADIUS * cells), SMOOTHING_WIDTH * cells) for cells in self._cells_a_unit]
        return _blurred(heights, [np.exp(-((np.arange(-reach, reach + 1) / width) ** 2)) for reach, width in reaches])

    def _percentile(self, surface: Surface, radius: int) -> Floats:
        """The share of the other cells within `radius` that are lower."""
        centre, (tall, wide) = surface.shifted(), self._cells_a_unit
        reach = range(-self.halo, self.halo + 1)
        offsets = [(i, j) for i in reach for j in reach if (i or j) and math.hypot(i / tall, j / wide) < radius - 0.01]
        missing = Surface(np.isnan(surface.heights).view(np.uint8), surface.halo, surface.dx, surface.dy)
        lower, counted = np.zeros((2, *centre.shape), np.min_scalar_type(len(offsets)))
        counted += len(offsets)
        for offset in offsets:
            lower += (surface.shifted(*offset) < centre).view(np.uint8)
        for offset in offsets if missing.heights.any() else ():
            counted -= missing.shifted(*offset)
        return np.where(counted > 0, lower / np.maximum(counted, 1, dtype=np.float32), np.float32(0.5)) + centre * 0

    def pyramid(self, first: Floats, dx: Floats, dy: Floats) -> Pyramid:
        """Slope and percentile of each step from the third, whose slope is at full resolution and so left out.

        `first` is every third cell of the smoothed DEM; it, and the DEM's `dx` and `dy`, have the southern row first.
        """
        steps: Pyramid = []
        heights, slope, spacing = first, None, COARSENING
        while True:
            sizes = dx[::spacing] * spacing, dy[::spacing] * spacing
            percentiles, slopes, smooth = (np.empty_like(heights) for _ in range(3))
            for rows in job.blocks(len(heights), max(32, 250_000 // heights.shape[1])):
                job.checkpoint()
                strip = Surface(_with_margin(heights, rows, self.halo), self.halo, sizes[0][rows], sizes[1][rows])
                blurred = Surface(self.smoothed(strip.heights), strip.halo, strip.dx, strip.dy)
                percentiles[rows], slopes[rows] = self._percentile(strip, FAR), _per_cent_slope(blurred)
                smooth[rows] = blurred.shifted()
            steps.append((slope, Level(percentiles, spacing)))
            if max(heights.shape) <= COARSENING:
                return steps
            heights, slope = smooth[::COARSENING, ::COARSENING].copy(), Level(slopes, spacing)
            spacing *= COARSENING

    def index(
        self,
        key: str,
        surface: Surface,
        pyramid: Pyramid,
        north: Integers,
        east: Integers,
    ) -> Floats:
        """`mrvbf` or `mrrtf` of a tile whose rows and columns are `north` and `east` cells from the south-west one."""
        heights, void = surface.trimmed(self.halo), surface.shifted() * 0
        sizes = [np.pad(size, 1, "reflect", reflect_type="odd") for size in (surface.dx, surface.dy)]
        wider, smooth = (Surface(values, self.halo - 1, *sizes) for values in (heights, self.smoothed(heights)))
        flat, index = void + 1, void
        with np.errstate(over="ignore", invalid="ignore"):
            slope = _at_nodes(_per_cent_slope(wider))
            for step in range(1, len(pyramid) + 3):
                if step <= 2:
                    percentile = _at_nodes(self._percentile(wider, NEAR if step == 1 else FAR))
                else:
                    slopes, percentiles = pyramid[step - 3]
                    slope = slopes.at(north, east) if slopes else _at_nodes(_per_cent_slope(smooth))
                    percentile = percentiles.at(north, east)
                steepness = np.square(slope * (2 ** (step - 1) / self.slope_threshold))
                flat = np.maximum(flat / (1 + steepness * steepness), NEGLIGIBLE)
                rank = (percentile if key == "mrvbf" else 1 - percentile) / THRESHOLDS[key]
                evidence = np.square(np.square(np.maximum(flat / (1 + rank * rank * rank), NEGLIGIBLE) / 0.3))
                evidence /= 1 + evidence
                if step == 1:
                    index = evidence
                    continue
                power = math.log((step - 0.5) / 0.1) / math.log(1.5)
                weight = 1 / (1 + np.exp(np.minimum(power * np.log(0.4 / evidence), 40)))
                change = weight * (step - 1 + evidence - index)
                np.add(index, change, out=index, where=~np.isnan(change))
        return index


def _blurred(values: Floats, weights: list[Floats]) -> Floats:
    """A weighted mean of the cells that exist, with one set of weights for each axis."""

    def blur(layer: Floats) -> Floats:
        for axis, taps in enumerate(weights):
            layer = scipy.ndimage.correlate1d(layer, taps / taps.sum(), axis, mode="constant")
        return layer

    with np.errstate(invalid="ignore"):
        return blur(np.nan_to_num(values)) / blur(1 - np.isnan(values).astype(np.float32))


def _at_nodes(values: Floats) -> Floats:
    """The B-spline of `Level.at` for values at full resolution, which have a margin of one cell."""

    def blend(layer: Floats) -> Floats:
        rows = layer[:-2] + 4 * layer[1:-1] + layer[2:]
        return rows[:, :-2] + 4 * rows[:, 1:-1] + rows[:, 2:]

    return blend(np.fmax(values, 0)) / blend((values >= 0).astype(np.float32))


def _with_margin(values: Floats, rows: slice, halo: int) -> Floats:
    start, stop = max(rows.start - halo, 0), min(rows.stop + halo, len(values))
    margin = (start - rows.start + halo, rows.stop + halo - stop), (halo, halo)
    return np.pad(values[start:stop], margin, constant_values=np.nan)


def _per_cent_slope(surface: Surface) -> Floats:
    return 100 * four_point_tangent(surface.trimmed(1), surface.dx, surface.dy)
