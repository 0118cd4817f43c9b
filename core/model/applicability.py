"""The dissimilarity index and the area of applicability (Meyer and Pebesma 2021)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .. import job
from ..arrays import Floats, Integers
from ..learners.base import Training
from ..learners.scaling import Scaling
from ..libraries import scipy
from ..storable import require, storable

# A tree of points beats a matrix product only in few dimensions.
MOST_TREE_COLUMNS = 6
PAIRS_AT_ONCE = 250_000
# The mean distance between samples is taken over all pairs of at most this many.
MOST_PAIRED = 2000
OUTSIDE = "lie outside the area of applicability"


@storable
@dataclass(frozen=True)
class Applicability:
    """The samples in scaled, weighted covariate space, where their mean distance from each other is 1.

    A site is inside the area of applicability if its index is at most `threshold`. A model without covariates is
    `by_location`: it is judged in geographic space instead. `held_out` is each sample's index against the other folds.
    """

    centre: Floats
    factors: Floats
    points: Floats
    threshold: float
    held_out: Floats
    by_location: bool = False

    def __post_init__(self) -> None:
        require(
            self.points.ndim == 2 and self.centre.shape == self.factors.shape == self.points.shape[1:],
            "the area of applicability does not match its covariates",
        )

    @cached_property
    def _nearest(self) -> "_Nearest":
        return _Nearest(self.points)

    def index(self, x: Floats, xy: Floats | None = None) -> Floats:
        """(n,) distances to the most similar sample, as a share of the mean distance between samples."""
        columns = xy if self.by_location and xy is not None else x
        return self._nearest.distance((columns - self.centre) * self.factors)


def judge(areas: Sequence[Applicability], x: Floats, xy: Floats | None) -> tuple[Floats, int]:
    """(2, areas, n) dissimilarity indices and 1 where a site is inside; and how many sites lie outside any area."""
    index = np.array([area.index(x, xy) for area in areas])
    inside = index <= np.array([[area.threshold] for area in areas])
    return np.array([index, inside]), int((~inside).any(axis=0).sum())


class _Nearest:
    """Distances to the nearest of some points."""

    def __init__(self, points: Floats) -> None:
        self.points = points
        self.tree: Any = scipy.spatial.cKDTree(points) if 0 < points.shape[1] <= MOST_TREE_COLUMNS else None

    def distance(self, sites: Floats) -> Floats:
        if self.tree is not None:
            return self.tree.query(sites)[0]
        distances = np.empty(len(sites))
        halves = (self.points**2).sum(axis=1) / 2
        for block in job.blocks(len(sites), max(PAIRS_AT_ONCE // len(self.points), 32)):
            job.checkpoint()
            closeness = sites[block] @ self.points.T
            closeness -= halves
            distances[block] = np.linalg.norm(sites[block] - self.points[closeness.argmax(axis=1)], axis=1)
        return distances


def fit_applicability(training: Training, weights: Floats, folds: Integers) -> Applicability:
    """Weigh the standardised columns by importance, and take the threshold from the validation's folds.

    Negative weights count as 0, and if none is positive all count the same. A row whose fold is negative is never
    held out. Without two folds to compare, each group of rows is compared with the other inner folds.
    """
    by_location = training.x.shape[1] == 0 and training.xy is not None
    columns = np.asarray(training.xy if by_location else training.x, float)
    scaling = Scaling.of(columns)
    centre = scaling.centre
    if by_location:
        factors = np.ones(2)
    else:
        weights = np.maximum(np.nan_to_num(weights), 0)
        factors = (weights if (weights / scaling.spread).any() else 1) / scaling.spread
    paired = np.random.default_rng(training.seed).permutation(len(columns))[:MOST_PAIRED]
    if factors.any():
        factors = factors / (scipy.spatial.distance.pdist((columns[paired] - centre) * factors).mean() or 1)
    points = (columns - centre) * factors

    if len(np.unique(folds)) < 2:
        folds = training.inner_folds()
    held = [folds == fold for fold in np.unique(folds[folds >= 0]) if (folds != fold).any()]
    indices = np.concatenate([_Nearest(points[~rows]).distance(points[rows]) for rows in held] or [np.zeros(1)])
    lower, upper = np.quantile(indices, [0.25, 0.75])
    threshold = float(indices[indices <= upper + 1.5 * (upper - lower)].max())
    return Applicability(centre, factors, points, threshold, indices, by_location)
