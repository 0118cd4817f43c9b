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
LATTICE = np.stack(np.meshgrid(NODES, NODES, indexing="ij"), axis=-1).reshape(-1, 2)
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
        """`sites` are (2, n), and `correlations` gives (samples, n) for any such."""
        low, high = sites.min(axis=1), sites.max(axis=1)
        centre, half = (low + high) / 2, np.maximum((high - low) / 2, 1e-12)
        along_x = TO_COEFFICIENTS @ correlations((centre + half * LATTICE).T).T.reshape(len(NODES), -1)
        series = TO_COEFFICIENTS @ along_x.reshape(len(NODES), len(NODES), -1)
        # A sample among the nodes, with a short range, could go unseen by all of them.
        near = (np.abs(series[~KEPT]).sum(axis=0) > tolerance) | (np.abs(points - centre) < half + half.max() / 2).all(
            axis=1
        )
        return cls(centre, half, near, np.where(near[:, None], 0, series[KEPT].T))

    def polynomials(self, sites: Floats) -> Floats:
        """The (degrees, 2, n) Chebyshev polynomials in x and y."""
        values = np.empty((DEGREE + 1, *sites.shape))
        values[0], values[1] = 1, (sites - self.centre[:, None]) / self.half[:, None]
        twice = 2 * values[1]
        for degree in range(2, DEGREE + 1):
            np.subtract(
                np.multiply(twice, values[degree - 1], out=values[degree]), values[degree - 2], out=values[degree]
            )
        return values


def fill_terms(polynomials: Floats, out: Floats) -> None:
    """Fill (TERMS, n) with the products of the polynomials in x and y."""
    start = 0
    for degree in range(DEGREE + 1):
        count = DEGREE + 1 - degree
        np.multiply(polynomials[degree, 0], polynomials[:count, 1], out=out[start : start + count])
        start += count
