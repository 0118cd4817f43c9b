"""Column scalings, learnt from the training rows alone."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Floats
from ..storable import require, storable


@storable
@dataclass(frozen=True)
class Scaling:
    """Standard scores. A column that was constant in training has infinite spread, so it is 0 everywhere."""

    centre: Floats
    spread: Floats

    def __post_init__(self) -> None:
        require(self.centre.ndim == 1 and self.centre.shape == self.spread.shape, "the scaling does not match")

    @classmethod
    def of(cls, x: Floats) -> "Scaling":
        """The means and standard deviations of the columns of `x`."""
        varies = x.max(axis=0) > x.min(axis=0)
        return cls(x.mean(axis=0, dtype=np.float64), np.where(varies, x.std(axis=0, dtype=np.float64), np.inf))

    def apply(self, x: Floats) -> Floats:
        """The standard scores, in float64."""
        scores = x - self.centre
        scores /= self.spread
        return scores


def standardised(y: Floats) -> tuple[Floats, float, float]:
    """A target's standard scores, mean and spread, so that default settings suit it in any unit."""
    mean, spread = float(y.mean()), float(y.std()) or 1.0
    return (y - mean) / spread, mean, spread


def magnified(x: Floats) -> tuple[Floats, Floats]:
    """`x` in float32 with its narrow columns multiplied by a power of two, which is exact, and those factors.

    scikit-learn's trees take values within 1e-7 of each other as equal, which would hide a curvature in SI units.
    """
    single = np.asarray(x, np.float32)
    width = np.ptp(single, axis=0)
    factors = np.exp2(np.clip(-np.floor(np.log2(np.where(width > 0, width, 1))) + 10, 0, 100)).astype(np.float32)
    factors[width == 0] = 1
    return np.asfortranarray(single * factors), factors
