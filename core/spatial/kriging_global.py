"""Kriging from all samples: one factorisation, then matrix products over cache-sized blocks of sites.

Everything is in units of the sill, and in coordinates where distance is h.
"""

from functools import cached_property

import numpy as np

from .. import job
from ..arrays import Floats, Integers
from ..errors import InputError
from ..libraries import scipy
from .variogram import Variogram

BLOCK_ELEMENTS = 2**16
PANEL = 128
TREND_BLOCK = 300


def _factor(variogram: Variogram, points: Floats) -> Floats:
    """The lower Cholesky factor of the samples' correlations."""
    matrix = variogram.correlation(scipy.spatial.distance.cdist(points, points))
    matrix *= variogram.structured_share
    for jitter in (0, 1e-10, 1e-7):  # smooth shapes without a nugget are singular to rounding
        job.checkpoint()
        np.fill_diagonal(matrix, 1 + jitter)
        try:
            return np.linalg.cholesky(matrix)
        except np.linalg.LinAlgError:
            continue
    raise InputError("The variogram makes the samples indistinguishable. Give it a NUGGET, or leave that unset.")


def generalised_least_squares(
    variogram: Variogram, xy: Floats, values: Floats, design: Floats, exact: bool = True
) -> tuple[Floats, Floats]:
    """The trend's coefficients and their covariance. Unless `exact`, compact blocks are taken as independent."""
    white = np.column_stack([design, values])
    if variogram.partial_sill:
        points = variogram.isotropic(xy - xy.mean(axis=0))
        order = np.arange(len(xy)) if exact else scipy.spatial.cKDTree(points).indices
        for rows in np.array_split(order, 1 if exact else -(-len(xy) // TREND_BLOCK)):
            white[rows] = scipy.linalg.solve_triangular(_factor(variogram, points[rows]), white[rows], lower=True)
    covariance = np.linalg.pinv(white[:, :-1].T @ white[:, :-1], 1e-12, hermitian=True)
    return covariance @ (white[:, :-1].T @ white[:, -1]), covariance


class GlobalSolver:
    """Simple-kriging weights applied to `columns` (samples, q), whose last is the residual."""

    def __init__(self, variogram: Variogram, points: Floats, columns: Floats) -> None:
        self.variogram, self.columns = variogram, columns
        self.factor = _factor(variogram, points)
        self.dual = scipy.linalg.cho_solve((self.factor, True), columns)
        # With sites as (x, y, x^2 + y^2, 1), one matrix product gives all squared distances.
        self.lifted = np.vstack([-2 * points.T, np.ones(len(points)), (points**2).sum(axis=1)])

    @cached_property
    def whitening(self) -> Floats:
        """The factor's inverse."""
        return scipy.linalg.lapack.dtrtri(self.factor.T, lower=0)[0].T

    @cached_property
    def _single(self) -> tuple[Floats, float]:
        """The whitening in float32, and the least variance that this gives to a part in 100,000 or so."""
        single = np.where(np.abs(self.whitening) < 1e-15, 0, self.whitening).astype(np.float32)  # no slow denormals
        return single, max(0.02, 4e-3 * float(np.abs(single).max()))

    def solve(self, sites: Floats, variance: bool) -> tuple[Floats, Floats]:
        """(n, q) weighted sums of the columns, and the share of the sill that the samples leave unexplained.

        Without `variance`, only the last column is filled.
        """
        share, wanted = self.variogram.structured_share, slice(None) if variance else slice(-1, None)
        lifted = np.column_stack([sites, (sites**2).sum(axis=1), np.ones(len(sites))])
        dual = np.ascontiguousarray(self.dual[:, wanted]) * share
        weighted, unexplained = np.zeros((len(sites), self.dual.shape[1])), np.ones(len(sites))
        for block in job.blocks(len(sites), max(BLOCK_ELEMENTS // len(dual), 128)):
            job.checkpoint()
            squared = lifted[block] @ self.lifted
            correlation = self.variogram.correlation(np.sqrt(np.abs(squared, out=squared), out=squared))
            weighted[block, wanted] = correlation @ dual
            if variance:
                single, least = self._single
                rest = 1 - share**2 * _squared_norms(correlation.astype(np.float32), single)
                if (delicate := rest < least).any():
                    rest[delicate] = 1 - share**2 * _squared_norms(correlation[delicate], self.whitening)
                unexplained[block] = rest
        return weighted, unexplained

    def leave_groups_out(self, groups: Integers, trend_covariance: Floats) -> tuple[Floats, Floats]:
        """Each sample's error and relative variance without its group, from one inverse (Dubrule 1983)."""
        trend = self.dual[:, :-1]
        precision = self.whitening.T @ self.whitening
        scale = np.diag(precision).copy()
        precision -= trend @ trend_covariance @ trend.T
        # A group that alone decides a coefficient (a class of one sample) is all but unpredictable, not singular.
        precision[np.diag_indices(len(scale))] += 1e-10 * scale
        errors, variance = np.empty((2, len(groups)))
        size = np.bincount(groups)[groups]
        order = np.lexsort((groups, size))
        for members in np.unique(size):
            rows = order[size[order] == members].reshape(-1, members)
            inverse = np.linalg.inv(precision[rows[:, :, None], rows[:, None, :]])
            errors[rows] = np.einsum("gij,gj->gi", inverse, self.dual[rows, -1])
            variance[rows] = np.einsum("gii->gi", inverse)
        if (alone := ~(np.abs(variance) * scale < 1e8)).any():  # count the samples' whole spread as their error
            residuals = self.columns[:, -1]
            errors[alone], variance[alone] = residuals.std() * (-1.0) ** np.arange(alone.sum()), 1
        return errors, variance


def _squared_norms(rows: Floats, lower: Floats) -> Floats:
    """|lower @ row|^2 for each row, in panels that skip the zeros. BLAS's triangular product would hold the GIL."""
    total = np.zeros(len(rows))
    for panel in job.blocks(len(lower), max(PANEL, len(lower) // 8)):
        white = rows[:, : panel.stop] @ lower[panel, : panel.stop].T
        total += np.einsum("ij,ij->i", white, white)
    return total
