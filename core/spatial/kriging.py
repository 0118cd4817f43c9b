"""Ordinary kriging, and kriging about a linear trend, from all samples or from the nearest."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .. import job
from ..arrays import Array, Floats, Integers
from ..data import location_ids
from ..errors import InputError
from ..storable import require, storable
from .kriging_global import GlobalSolver, generalised_least_squares
from .kriging_local import LocalSolver
from .variogram import KrigingSettings, Variogram
from .variogram_fit import fit_variogram

ALL_SAMPLES_UP_TO = 600
DEFAULT_NEIGHBOURS = 64
MOST_AT_ONCE = 6000  # all samples at once need a matrix of every pair
MOST_NEIGHBOURS = 256
HELD_OUT_FOLDS = 20


@storable
@dataclass(frozen=True)
class Kriging:
    """Samples, one to a location, with their variogram and trend.

    `design` is the trend at the samples, a constant and then `(drift - centre) @ basis`. Its `coefficients` come from
    generalised least squares, with `covariance` in units of the sill. With `neighbours` 0 all samples are used; else
    the nearest, about their own mean in ordinary kriging and about the trend otherwise. `site_of_row` maps the rows
    that were given to these samples.

    Kriging honours the data at a sample's own location, whatever the nugget, unless it is `of_residuals`: a learner
    has already used that sample, and the two would overshoot together.
    """

    variogram: Variogram
    xy: Floats
    values: Floats
    design: Floats
    centre: Floats
    basis: Floats
    coefficients: Floats
    covariance: Floats
    neighbours: int
    of_residuals: bool
    site_of_row: Integers

    def __post_init__(self) -> None:
        count, terms = len(self.values), len(self.coefficients)
        require(self.xy.shape == (count, 2) and self.design.shape == (count, terms), "the samples do not match")
        require(self.covariance.shape == (terms, terms), "the trend does not match")
        require(self.basis.shape == (len(self.centre), terms - 1), "the trend does not match")
        require(0 <= self.neighbours <= min(count, MOST_NEIGHBOURS), "there are too many neighbours")
        require(self.neighbours or count <= MOST_AT_ONCE or not self.variogram.partial_sill, "too many samples")
        require(count and np.isfinite(self.xy).all(), "a sample has no location")

    @cached_property
    def residuals(self) -> Floats:
        return self.values - self.design @ self.coefficients

    @cached_property
    def _origin(self) -> Floats:
        return self.xy.mean(axis=0)

    @cached_property
    def _solver(self) -> GlobalSolver | LocalSolver:
        points = self.variogram.isotropic(self.xy - self._origin)
        columns = np.column_stack([self.design, self.residuals])
        if self.neighbours:
            local_mean = not self.of_residuals and len(self.coefficients) == 1
            return LocalSolver(self.variogram, points, columns, self.neighbours, local_mean)
        return GlobalSolver(self.variogram, points, columns)

    def predict(self, xy: Floats, drift: Floats | None = None, variance: bool = True) -> tuple[Floats, Floats | None]:
        """The mean and, if wanted, the variance of a new observation, which includes the trend's error."""
        design = np.ones((len(xy), len(self.coefficients)), order="F")
        if drift is not None and self.basis.size:
            design[:, 1:] = (self.basis.T @ (drift - self.centre).T).T
        return self._predict(xy, design, variance)

    def _predict(self, xy: Floats, design: Floats, variance: bool) -> tuple[Floats, Floats | None]:
        if self.variogram.partial_sill and len(xy):
            weighted, unexplained = self._solver.solve(self.variogram.isotropic(xy - self._origin), variance)
        else:
            weighted, unexplained = np.zeros((len(xy), design.shape[1] + 1)), np.ones(len(xy))
        sites, samples = self._coincident(xy)
        weighted[sites, -1] = self.residuals[samples]
        mean = design @ self.coefficients + weighted[:, -1]
        if not variance:
            return mean, None
        weighted[sites, :-1], unexplained[sites] = self.design[samples], 0
        gap = (design - weighted[:, :-1]).T
        of_trend = np.einsum("ts,ts->s", np.dot(self.covariance, gap), gap)
        return mean, self.variogram.sill * (np.maximum(unexplained, 0) + of_trend)

    @cached_property
    def _places(self) -> tuple[Array, Integers]:
        places, first, counts = np.unique(self.xy[:, 0] + 1j * self.xy[:, 1], return_index=True, return_counts=True)
        return np.append(places[counts == 1], np.inf), np.append(first[counts == 1], 0)

    def _coincident(self, xy: Floats) -> tuple[Integers, Integers]:
        places, samples = self._places
        if self.of_residuals:
            return samples[:0], samples[:0]
        wanted = np.ascontiguousarray(xy, float).view(complex).ravel()
        found = np.minimum(np.searchsorted(places, wanted), len(places) - 1)
        sites = np.flatnonzero(places[found] == wanted)
        return sites, samples[found[sites]]

    def held_out(self, groups: Integers) -> tuple[Floats, Floats]:
        """The mean and variance at each row that was given, from the samples outside its group. The variogram stays."""
        group: Integers = np.zeros(len(self.values), int)
        group[self.site_of_row] = groups
        group = np.unique(group, return_inverse=True)[1]
        if group.max() == 0:
            raise InputError("All samples lie in one place or one group, so that none can be predicted from others.")
        mean: Floats
        variance: Floats
        if self.variogram.partial_sill and isinstance(self._solver, GlobalSolver):
            errors, relative = self._solver.leave_groups_out(group, self.covariance)
            mean, variance = self.values - errors, relative * self.variogram.sill
        else:
            mean, variance = self._by_folds(group % HELD_OUT_FOLDS)
        return mean[self.site_of_row], variance[self.site_of_row]

    def _by_folds(self, folds: Integers) -> tuple[Floats, Floats]:
        mean, variance = np.empty((2, len(folds)))

        def predict_fold(fold: int) -> None:
            held = folds == fold
            xy, values, design = self.xy[~held], self.values[~held], self.design[~held]
            rest = replace(self, xy=xy, values=values, design=design, neighbours=min(self.neighbours, len(xy)))
            if not self.variogram.partial_sill:
                coefficients, covariance = generalised_least_squares(self.variogram, xy, values, design)
                rest = replace(rest, coefficients=coefficients, covariance=covariance)
            mean[held], variance[held] = rest._predict(self.xy[held], self.design[held], True)

        list(job.parallel_map(predict_fold, np.unique(folds)))
        return mean, variance

    def drift_coefficients(self) -> tuple[Floats, Floats]:
        """The trend's coefficient for each drift column in that column's units, and its standard error."""
        covariance = self.basis @ self.covariance[1:, 1:] @ self.basis.T * self.variogram.sill
        return self.basis @ self.coefficients[1:], np.sqrt(np.maximum(np.diag(covariance), 0))


def fit_kriging(
    xy: Floats, values: Floats, settings: KrigingSettings, drift: Floats | None = None, of_residuals: bool = False
) -> Kriging:
    """Fit the variogram and the trend. Replicates (one location, the same drift) are averaged."""
    drift = np.empty((len(xy), 0)) if drift is None else np.asarray(drift, float)
    keys = location_ids(xy)
    if drift.size and keys.max() + 1 < len(keys):
        keys = np.unique(np.column_stack([keys, drift]), axis=0, return_inverse=True)[1].ravel()
    _, first, site_of_row = np.unique(keys, return_index=True, return_inverse=True)
    xy, drift, values = xy[first], drift[first], np.bincount(site_of_row, values) / np.bincount(site_of_row)
    centre, basis = _orthogonal(drift)
    if drift.size and basis.shape[1] + 3 > len(xy):
        raise InputError(
            f"{len(xy)} sample locations are too few for a linear trend in {drift.shape[1]} covariate columns. "
            "Use fewer covariates, or random forest kriging."
        )
    design = np.column_stack([np.ones(len(xy)), (drift - centre) @ basis])
    neighbours = _neighbours(settings.neighbours, len(xy))
    variogram = fit_variogram(xy, values, settings, design)
    trend = generalised_least_squares(variogram, xy, values, design, exact=not neighbours)
    return Kriging(variogram, xy, values, design, centre, basis, *trend, neighbours, of_residuals, site_of_row)


def _orthogonal(drift: Floats) -> tuple[Floats, Floats]:
    """Uncorrelated unit columns, without the directions that constant or collinear covariates leave empty."""
    centre, spread = drift.mean(axis=0), np.where(np.ptp(drift, axis=0) > 0, drift.std(axis=0), np.inf)
    if not drift.size:
        return centre, np.empty((0, 0))
    _, strength, directions = np.linalg.svd((drift - centre) / spread, full_matrices=False)
    kept = strength > 1e-6 * strength[0]
    return centre, directions[kept].T / strength[kept] / spread[:, None] * np.sqrt(len(drift))


def _neighbours(wanted: int | None, count: int) -> int:
    if wanted is None:
        return 0 if count <= ALL_SAMPLES_UP_TO else DEFAULT_NEIGHBOURS
    neighbours = 0 if wanted >= count else wanted
    if neighbours > MOST_NEIGHBOURS or (neighbours == 0 and count > MOST_AT_ONCE):
        raise InputError(
            f"Kriging takes at most {MOST_NEIGHBOURS} nearest samples, or all at once up to {MOST_AT_ONCE:,} "
            f"(there are {count:,}). Leave NEIGHBOURS unset, or give a number such as {DEFAULT_NEIGHBOURS}."
        )
    return neighbours
