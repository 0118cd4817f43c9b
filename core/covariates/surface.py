"""A block of heights with its margin, and the shape of the ground in each 3 x 3 window."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..arrays import Floats

FLAT_ASPECT = -1.0  # not nodata, which would leave holes in every map that uses the band
RING = [(row, column) for row in (-1, 0, 1) for column in (-1, 0, 1) if row or column]
WIDE_RING = np.array([(row, column) for row in range(-2, 3) for column in range(-2, 3) if row or column])
SHAPE_HALO = 2


@dataclass(frozen=True)
class Surface:
    """Heights in metres (float32, NaN for nodata, north up) with `halo` extra cells on every side.

    `dx` and `dy` are the ground width and height in metres of the cells in each row of the interior.
    """

    heights: Floats
    halo: int
    dx: Floats
    dy: Floats

    def shifted(self, rows: int = 0, columns: int = 0) -> Floats:
        """For each interior cell, the height `rows` to the south and `columns` to the east."""
        height, width = self.heights.shape
        return self.heights[
            self.halo + rows : height - self.halo + rows, self.halo + columns : width - self.halo + columns
        ]

    def trimmed(self, halo: int) -> Floats:
        """The heights with a narrower margin."""
        cut = self.halo - halo
        return self.heights[cut : self.heights.shape[0] - cut, cut : self.heights.shape[1] - cut]


class Shape:
    """Slope, aspect and curvatures, from derivatives that are each computed once.

    With x east and y north, p and q are the first derivatives (Horn) and r, s, t the second (Evans). Beside an edge or
    a void they come from a quadratic fitted to the cells that exist, so every cell with a height gets a value.
    Curvatures are Shary's, in SI units, positive where convex.
    """

    def __init__(self, surface: Surface) -> None:
        self._surface = surface
        self._dx = surface.dx.astype(np.float32)[:, None]
        self._dy = surface.dy.astype(np.float32)[:, None]

    @cached_property
    def gradient(self) -> tuple[Floats, Floats]:
        """p and q."""
        z = self._surface.trimmed(1)
        east, north = z[:, 2:] - z[:, :-2], z[:-2] - z[2:]  # differences first: float32 sums of heights lose them
        p = (east[:-2] + east[2:] + 2 * east[1:-1]) / (8 * self._dx)
        q = (north[:, :-2] + north[:, 2:] + 2 * north[:, 1:-1]) / (8 * self._dy)
        self._mend(p, 0)
        self._mend(q, 1)
        return p, q

    @cached_property
    def _second(self) -> tuple[Floats, Floats, Floats]:
        z = self._surface.trimmed(1)
        along, down, east = np.diff(z, 2, axis=1), np.diff(z, 2, axis=0), z[:, 2:] - z[:, :-2]
        r = (along[:-2] + along[1:-1] + along[2:]) / (3 * self._dx**2)
        s = (east[:-2] - east[2:]) / (4 * self._dx * self._dy)
        t = (down[:, :-2] + down[:, 1:-1] + down[:, 2:]) / (3 * self._dy**2)
        for term, values in enumerate((r, s, t), 2):
            self._mend(values, term)
        return r, s, t

    def _mend(self, values: Floats, term: int) -> None:
        if self._border is not None:
            rows, columns, fitted = self._border
            values[rows, columns] = fitted[:, term]
            values[np.isnan(self._surface.shifted())] = np.nan

    @cached_property
    def _border(self) -> tuple[np.ndarray, np.ndarray, Floats] | None:
        """Rows, columns and (p, q, r, s, t) of the cells that lack a neighbour; None where nothing is missing."""
        surface = self._surface
        missing = np.isnan(surface.trimmed(1))
        if not missing.any():
            return None
        beside = missing[:-2] | missing[1:-1] | missing[2:]
        lacking = (beside[:, :-2] | beside[:, 1:-1] | beside[:, 2:]) & ~missing[1:-1, 1:-1]
        rows, columns = np.divmod(np.flatnonzero(lacking), lacking.shape[1])
        around = surface.heights[
            rows[:, None] + surface.halo + WIDE_RING[:, 0], columns[:, None] + surface.halo + WIDE_RING[:, 1]
        ]
        rise = around.astype(np.float64) - surface.shifted()[rows, columns, None]
        dx, dy = surface.dx[rows], surface.dy[rows]
        return rows, columns, _fit_quadratics(rise) / np.column_stack([dx, dy, dx * dx, dx * dy, dy * dy])

    @cached_property
    def _squared_gradient(self) -> Floats:
        p, q = self.gradient
        return p * p + q * q

    @cached_property
    def tangent(self) -> Floats:
        """Rise over run."""
        return np.sqrt(self._squared_gradient)

    @cached_property
    def _inverse_tangent(self) -> Floats:
        """1 / tangent, and 0 on flat cells, which makes everything that needs a direction 0 there."""
        return np.divide(1, self.tangent, out=np.zeros_like(self.tangent), where=self.tangent != 0)

    @cached_property
    def eastness(self) -> Floats:
        """Sine of the aspect."""
        return -self.gradient[0] * self._inverse_tangent

    @cached_property
    def northness(self) -> Floats:
        """Cosine of the aspect."""
        return -self.gradient[1] * self._inverse_tangent

    def slope(self) -> Floats:
        """Degrees."""
        return np.arctan(self.tangent) * np.float32(180 / np.pi)

    def aspect(self) -> Floats:
        """The way the slope faces, in degrees clockwise from grid north."""
        aspect = np.arctan2(*self.gradient) * np.float32(180 / np.pi) + 180
        aspect[aspect >= 360] = 0
        aspect[self.tangent == 0] = FLAT_ASPECT
        return np.maximum(aspect, 0, out=aspect, where=self.tangent != 0)

    @cached_property
    def _across(self) -> Floats:
        """Minus the second derivative along the contour."""
        (r, s, t), u, v = self._second, self.eastness, self.northness
        return 2 * u * v * s - v * v * r - u * u * t

    def horizontal_curvature(self) -> Floats:
        """Negative where flow converges."""
        return self._across / np.sqrt(1 + self._squared_gradient)

    def plan_curvature(self) -> Floats:
        """The curvature of the contour line."""
        return self._across * self._inverse_tangent

    def vertical_curvature(self) -> Floats:
        """Negative where flow slows."""
        (r, s, t), u, v, stretch = self._second, self.eastness, self.northness, 1 + self._squared_gradient
        return -(u * u * r + 2 * u * v * s + v * v * t) / (stretch * np.sqrt(stretch))

    def ring_curvature(self) -> Floats:
        """How much the flow lines twist; never negative."""
        (r, s, t), u, v = self._second, self.eastness, self.northness
        return (((u * u - v * v) * s - u * v * (r - t)) / (1 + self._squared_gradient)) ** 2

    def mean_curvature(self) -> Floats:
        """The mean of the two principal curvatures."""
        (p, q), (r, s, t), stretch = self.gradient, self._second, 1 + self._squared_gradient
        return -((1 + q * q) * r - 2 * p * q * s + (1 + p * p) * t) / (2 * stretch * np.sqrt(stretch))

    def gaussian_curvature(self) -> Floats:
        """The product of the two principal curvatures."""
        r, s, t = self._second
        return (r * t - s * s) / (1 + self._squared_gradient) ** 2

    def ruggedness(self) -> Floats:
        """Riley's index: the root of the summed squared differences to eight neighbours, scaled up for missing ones."""
        centre = self._surface.shifted()
        total, count = centre * 0, np.zeros_like(centre)
        for offset in RING:
            squared = (self._surface.shifted(*offset) - centre) ** 2
            total += np.fmax(squared, 0)
            count += ~np.isnan(squared)
        return np.sqrt(total * 8 / np.maximum(count, 1))


def _fit_quadratics(rise: Floats) -> Floats:
    """Derivatives per cell of the quadratic through the centre that best fits each row's rises to `WIDE_RING`."""
    x, y = WIDE_RING[:, 1], -WIDE_RING[:, 0]
    terms = np.column_stack([x, y, x * x / 2, x * y, y * y / 2])
    weighted = terms / (x * x + y * y)[:, None] ** 2
    normal = (~np.isnan(rise) @ (weighted[:, :, None] * terms[:, None, :]).reshape(len(x), 25)).reshape(-1, 5, 5)
    # Where too few cells exist to fix every term, the unequal ridge prefers a plane to a bend.
    normal += np.diag([1e-12, 1e-12, 1e-7, 1e-7, 1e-7])
    return np.linalg.solve(normal, (np.nan_to_num(rise) @ weighted)[:, :, None])[:, :, 0]


def four_point_tangent(z: Floats, dx: Floats, dy: Floats) -> Floats:
    """Rise over run from the four nearest cells, on which the wetness and flatness indices are defined.

    `z` has a margin of one cell. Beside nodata the difference is one-sided.
    """
    east, south = np.diff(z[1:-1], axis=1), np.diff(z[:, 1:-1], axis=0)
    squared = z[1:-1, 1:-1] * 0
    for one, other, size in ((east[:, 1:], east[:, :-1], dx), (south[1:], south[:-1], dy)):
        gradient = (np.fmin(one, other) + np.fmax(one, other)) / (2 * size[:, None]).astype(np.float32)
        squared += np.fmax(gradient * gradient, 0)
    return np.sqrt(squared)
