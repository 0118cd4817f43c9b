"""Polynomial trend surfaces."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Floats
from ..storable import require, storable

SAMPLES_PER_TERM = 2


@storable
@dataclass(frozen=True)
class Trend:
    """`coefficients[i, j]` multiplies u^i v^j, where (u, v) = (xy - centre) / scale.

    A polynomial runs away outside its samples, so the surface is held between `lowest` and `highest`.
    """

    centre: Floats
    scale: float
    coefficients: Floats
    lowest: float
    highest: float

    def __post_init__(self) -> None:
        require(self.centre.shape == (2,) and self.coefficients.ndim == 2, "the trend surface has the wrong shape")

    def predict(self, xy: Floats) -> Floats:
        """The surface at these sites."""
        u, v = ((xy - self.centre) / self.scale).T
        return np.clip(np.polynomial.polynomial.polyval2d(u, v, self.coefficients), self.lowest, self.highest)


def fit_trend(xy: Floats, values: Floats, degree: int) -> Trend:
    """Least squares on all terms of total degree at most `degree`, or a lower degree where samples are few."""
    while degree and SAMPLES_PER_TERM * (degree + 1) * (degree + 2) // 2 > len(values):
        degree -= 1
    centre = xy.mean(axis=0)
    scale = float(np.abs(xy - centre).max()) or 1.0
    u, v = ((xy - centre) / scale).T
    i, j = np.nonzero(np.add.outer(np.arange(degree + 1), np.arange(degree + 1)) <= degree)
    coefficients = np.zeros((degree + 1, degree + 1))
    coefficients[i, j] = np.linalg.lstsq(u[:, None] ** i * v[:, None] ** j, values, rcond=1e-8)[0]
    return Trend(centre, scale, coefficients, float(values.min()), float(values.max()))
