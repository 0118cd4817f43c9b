"""Over a compact patch of sites, the correlation with a distant sample is a polynomial, to rounding.

Hundreds of distant samples can then be replaced by the few dozen terms of that polynomial.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import chebyshev

from ..arrays import Flags, Floats

DEGREE = 10
TERMS = (DEGREE + 1) * (DEGREE + 2) // 2
# More nodes than the degree needs: the coefficients that are dropped measure the error.
NODES = np.cos(np.linspace(0, np.pi, DEGREE + 4))
TO_COEFFICIENTS = np.linalg.inv(chebyshev.chebvander(NODES, len(NODES) - 1))
KEPT = np.add.outer(np.arange(len(NODES)), np.arange(len(NODES))) <= DEGREE


@dataclass(frozen=True)
class FarField:
    """`coefficients` is (samples, TERMS), and 0 for the `near` samples, which the polynomial does not fit."""

    centre: Floats
    half: Floats
    near: Flags
    coefficients: Floats

    @classmethod
    def over(
        cls, sites: Floats, points: Floats, correlations: Callable[[Floats], Floats], tolerance: float
    ) -> "FarField":
        """`correlations` gives (sites, samples) for any sites."""
        low, high = sites.min(axis=0), sites.max(axis=0)
        centre, half = (low + high) / 2, np.maximum((high - low) / 2, 1e-12)
        nodes = centre + half * np.stack(np.meshgrid(NODES, NODES, indexing="ij"), axis=-1).reshape(-1, 2)
        along_x = TO_COEFFICIENTS @ correlations(nodes).reshape(len(NODES), -1)
        series = TO_COEFFICIENTS @ along_x.reshape(len(NODES), len(NODES), -1)
        # A sample among the nodes, with a short range, could go unseen by all of them.
        near = (np.abs(series[~KEPT]).sum(axis=0) > tolerance) | (np.abs(points - centre) < half + half.max() / 2).all(
            axis=1
        )
        return cls(centre, half, near, np.where(near[:, None], 0, series[KEPT].T))

    def terms(self, sites: Floats, out: Floats) -> None:
        """Fill (TERMS, sites) with the products of Chebyshev polynomials in x and y."""
        x, y = (chebyshev.chebvander(axis, DEGREE).T for axis in ((sites - self.centre) / self.half).T)
        start = 0
        for degree in range(DEGREE + 1):
            count = DEGREE + 1 - degree
            np.multiply(x[degree], y[:count], out=out[start : start + count])
            start += count
