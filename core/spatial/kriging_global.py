"""Kriging from all samples: one factorisation, then matrix products over cache-sized blocks of sites.

Everything is in units of the sill, and in coordinates where distance is h.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from .. import job
from ..arrays import Floats, Integers
from ..errors import InputError
from ..libraries import scipy
from .far_field import TERMS, FarField, fill_terms
from .left_out import errors_without_groups
from .variogram import Variogram

BLOCK_ELEMENTS = 2**17
PANEL = 96
FEWEST_IN_PATCH = 2000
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
        self.points = points
        # The far field's error is multiplied by the dual weights, which grow as the system nears singularity.
        self.tolerance = 3e-7 / max(np.abs(self.dual[:, -1]).max() / (columns[:, -1].std() or 1), 1)

    @cached_property
    def whitening(self) -> Floats:
        """The factor's inverse."""
        return scipy.linalg.lapack.dtrtri(self.factor.T, lower=0)[0].T

    @cached_property
    def _norm(self) -> "_Norm":
        return _Norm(self.whitening)

    def _correlations(self, sites: Floats, points: Floats, out: Floats | None = None) -> Floats:
        """(points, n) for (2, n) sites. With x^2 + y^2 and 1 as further coordinates, one product gives all squares."""
        left = np.column_stack([-2 * points, np.ones(len(points)), (points**2).sum(axis=1)])
        squared = np.matmul(left, np.vstack([sites, sites[0] ** 2 + sites[1] ** 2, np.ones(sites.shape[1])]), out=out)
        return self.variogram.correlation(np.sqrt(np.abs(squared, out=squared), out=squared))

    def solve(self, sites: Floats, variance: bool) -> tuple[Floats, Floats]:
        """(n, q) weighted sums of the columns, and the share of the sill that the samples leave unexplained.

        Without `variance`, only the last column is filled.
        """
        wanted = slice(None) if variance else slice(-1, None)
        weighted, unexplained = np.zeros((self.dual.shape[1], len(sites))), np.ones(len(sites))
        for rows, chosen, field in self._patches(np.arange(len(sites)), np.ascontiguousarray(sites.T)):
            sums, unexplained[rows] = self._solve_patch(chosen, field, self.dual[:, wanted], variance)
            for column, values in zip(weighted[wanted], sums, strict=True):
                column[rows] = values
        return weighted.T, unexplained

    def _solve_patch(
        self, sites: Floats, field: FarField | None, dual: Floats, variance: bool
    ) -> tuple[Floats, Floats]:
        share, points, count = self.variogram.structured_share, self.points, sites.shape[1]
        dual, norm, polynomials = dual * share, None, None
        if field is None:
            norm = self._norm if variance else None
        else:
            points, dual = points[field.near], np.vstack([dual[field.near], field.coefficients.T @ dual])
            polynomials = field.polynomials(sites)
            if variance:
                white = np.hstack([self.whitening[:, field.near], self.whitening @ field.coefficients])
                norm = _Norm(np.flip(np.linalg.qr(white[:, ::-1], mode="r")))  # flipped, R is lower triangular
        sums, unexplained = np.empty((dual.shape[1], count)), np.ones(count)
        for block in job.blocks(count, max(BLOCK_ELEMENTS // len(dual), 128)):
            job.checkpoint()
            terms = np.empty((len(dual), block.stop - block.start))
            terms[: len(points)] = self._correlations(sites[:, block], points, terms[: len(points)])
            if polynomials is not None:
                fill_terms(polynomials[..., block], terms[len(points) :])
            sums[:, block] = dual.T @ terms
            if norm is not None:
                unexplained[block] = norm.unexplained(terms, share)
        return sums, unexplained

    def _patches(self, rows: Integers, sites: Floats) -> Iterator[tuple[Integers, Floats, FarField | None]]:
        """Halve the (2, n) sites until a far field pays, or until they are too few to be worth one."""
        count = len(self.points)
        if len(rows) < FEWEST_IN_PATCH or count < 2 * TERMS:
            yield rows, sites, None
            return
        field = FarField.over(sites, self.points, lambda at: self._correlations(at, self.points), self.tolerance)
        if field.near.sum() > TERMS + count // 20 and len(rows) >= 2 * FEWEST_IN_PATCH:
            for half in np.array_split(np.argsort(sites[np.argmax(field.half)], kind="stable"), 2):
                yield from self._patches(rows[half], sites.take(half, axis=1))
        else:
            yield rows, sites, field if field.near.sum() + TERMS < 0.7 * count else None

    def leave_groups_out(self, groups: Integers, trend_covariance: Floats) -> tuple[Floats, Floats]:
        """Each sample's error and relative variance without its group, from one inverse (Dubrule 1983)."""
        trend = self.dual[:, :-1]
        precision = self.whitening.T @ self.whitening
        scale = np.diag(precision).copy()
        precision -= trend @ trend_covariance @ trend.T
        # A group that alone decides a coefficient (a class of one sample) is all but unpredictable, not singular.
        precision[np.diag_indices(len(scale))] += 1e-10 * scale
        errors, variance = errors_without_groups(precision, self.dual[:, -1], groups)
        if (alone := ~(np.abs(variance) * scale < 1e8)).any():  # count the samples' whole spread as their error
            residuals = self.columns[:, -1]
            errors[alone], variance[alone] = residuals.std() * (-1.0) ** np.arange(alone.sum()), 1
        return errors, variance


class _Norm:
    """|lower @ terms|^2 for each site: in float32, and again in float64 where that leaves too few digits."""

    def __init__(self, lower: Floats) -> None:
        self.double = np.ascontiguousarray(lower)
        self.single = np.where(np.abs(self.double) < 1e-15, 0, self.double).astype(np.float32)  # no slow denormals
        self.least = max(0.02, 4e-3 * float(np.abs(self.single).max()))

    def unexplained(self, terms: Floats, share: float) -> Floats:
        rest = 1 - share**2 * _squared_norms(self.single, terms.astype(np.float32))
        if (delicate := rest < self.least).any():
            rest[delicate] = 1 - share**2 * _squared_norms(self.double, terms[:, delicate])
        return rest


def _squared_norms(lower: Floats, columns: Floats) -> Floats:
    """In panels that skip the zeros. BLAS's own triangular product would hold the GIL."""
    total = np.zeros(columns.shape[1])
    for panel in job.blocks(len(lower), max(PANEL, len(lower) // 8)):
        white = lower[panel, : panel.stop] @ columns[: panel.stop]
        total += np.einsum("ij,ij->j", white, white)
    return total
