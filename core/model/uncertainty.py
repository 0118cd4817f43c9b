"""Prediction errors as a scale that varies from site to site, times one distribution, both from held-out errors."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..arrays import Floats, Integers
from ..learners.base import Training
from ..libraries import scipy
from ..storable import require, storable

# The distribution is stored at these normal scores; the last lies at a probability of about 1 - 1e-9.
SCORES = np.linspace(-6, 6, 241)
NODE_COUNT = 32
NEIGHBOURS = 16
# The sample count at which the errors' own distribution and Student's t weigh the same.
EVEN_WEIGHT_COUNT = 40
# Keeps the scale above zero where a model claims to be exact, as kriging does at a sample.
VARIANCE_FLOOR = 0.05

# Log scale is linear in these signs of difficulty: prior mean, prior standard deviation and least value of each slope.
SIGNS = {
    "the model's own variance": (0.7, 0.25, 0.2),
    "the predicted level": (0.0, 0.1, -np.inf),
    "the predicted level, squared": (0.0, 0.08, -np.inf),
    "the distance to the samples": (0.05, 0.1, 0.0),
    "the errors at nearby samples": (0.2, 0.25, 0.0),
}


@storable
@dataclass(frozen=True)
class Difficulty:
    """Measures the `SIGNS` at any site. `xy` and `sizes` are the samples' locations and relative absolute errors."""

    typical_variance: float
    levels: Floats
    xy: Floats | None
    sizes: Floats
    spacing: float

    def __post_init__(self) -> None:
        require(self.xy is None or self.xy.shape == (len(self.sizes), 2), "the errors do not match their locations")

    @cached_property
    def _tree(self) -> Any:
        return scipy.spatial.cKDTree(self.xy)

    def signs(self, mean: Floats, variance: Floats | None, xy: Floats | None, own: Integers | None = None) -> Floats:
        """(n, signs), near 0 at a typical site. `own` gives the samples' groups when the sites are the samples."""
        signs = np.zeros((len(mean), len(SIGNS)), order="F")
        if variance is not None and self.typical_variance > 0:
            signs[:, 0] = 0.5 * np.log(np.maximum(variance, 0) / self.typical_variance + VARIANCE_FLOOR)
        # The level enters by its rank, so that a prediction beyond the samples' range cannot blow the scale up.
        signs[:, 1] = np.interp(mean, self.levels, np.linspace(-1.7, 1.7, len(self.levels)))
        signs[:, 2] = signs[:, 1] ** 2 - 1
        if self.xy is not None and xy is not None:
            signs[:, 3], signs[:, 4] = self._surroundings(xy, own)
        return signs

    def _surroundings(self, xy: Floats, own: Integers | None) -> tuple[Floats, Floats]:
        mates = 0 if own is None else min(int(np.bincount(own).max()), 4 * NEIGHBOURS)
        distances, rows = self._tree.query(xy, min(NEIGHBOURS + mates, len(self.sizes)))
        if own is not None:
            distances = np.where(own[rows] == own[:, None], np.inf, distances)
            order = np.argsort(distances, axis=1, kind="stable")[:, :NEIGHBOURS]
            distances, rows = np.take_along_axis(distances, order, 1), np.take_along_axis(rows, order, 1)
        found = np.isfinite(distances)
        reach = np.where(found, distances, 0).max(axis=1, keepdims=True) + 1e-9
        # Weights that fall to zero at the last neighbour keep the map free of seams.
        weights = np.where(found, 1 - distances / reach, 0)
        nearby = ((weights * self.sizes[rows]).sum(axis=1) + 2) / (weights.sum(axis=1) + 2)
        nearest = np.where(found[:, 0], distances[:, 0], self.spacing)
        return np.log(0.5 + 0.5 * np.minimum(nearest / self.spacing, 50)), np.log(nearby)


@storable
@dataclass(frozen=True)
class Uncertainty:
    """The error at a site (truth minus prediction, in transformed units) is `spread(...)` times a random number e.

    `errors` holds the quantiles of e at the normal `SCORES`; its root mean square is about 1.
    """

    difficulty: Difficulty
    slopes: Floats
    size: float
    errors: Floats

    def __post_init__(self) -> None:
        require(self.errors.shape == SCORES.shape and len(self.slopes) == len(SIGNS), "the uncertainty is incomplete")

    def spread(self, mean: Floats, variance: Floats | None, x: Floats, xy: Floats | None) -> Floats:
        """(n,) error scales: the root mean square error to expect at each site."""
        return self.size * np.exp((self.difficulty.signs(mean, variance, xy) * self.slopes).sum(axis=1))

    def quantile(self, probabilities: Any) -> Floats:
        """The values that e stays below with these probabilities."""
        return np.interp(scipy.special.ndtri(probabilities), SCORES, self.errors)

    def cdf(self, errors: Any) -> Floats:
        """The probabilities that e is at most these values."""
        return scipy.special.ndtr(np.interp(errors, self.errors, SCORES, left=-np.inf, right=np.inf))

    @cached_property
    def nodes(self) -> Floats:
        """Equally likely values of e with mean 0 and standard deviation 1, to average a back-transform over."""
        fine = self.quantile((np.arange(16 * NODE_COUNT) + 0.5) / (16 * NODE_COUNT))
        nodes = fine.reshape(NODE_COUNT, -1).mean(axis=1)
        return (nodes - nodes.mean()) / nodes.std()


def calibrate(training: Training, predicted: Floats, variance: Floats | None) -> Uncertainty:
    """Learn the errors' scale and distribution from predictions made without each row's group."""
    errors = training.y - predicted
    typical = float(np.abs(errors).mean())
    relative = errors / typical if typical > 0 else np.zeros(len(errors))
    groups = np.unique(training.groups, return_inverse=True)[1]
    difficulty = _difficulty(training.xy, predicted, variance, np.abs(relative))
    signs = difficulty.signs(predicted, variance, training.xy, groups)
    slopes, leverage = _fit_slopes(signs, np.abs(relative), groups.max() + 1)
    standard = relative / np.exp(signs @ slopes) * leverage
    size = float(np.sqrt(np.mean(standard**2)))
    return Uncertainty(difficulty, slopes, size * typical, _distribution(standard / (size or 1), groups.max() + 1))


def _difficulty(xy: Floats | None, predicted: Floats, variance: Floats | None, sizes: Floats) -> Difficulty:
    levels = np.quantile(predicted, np.linspace(0, 1, 9))
    typical_variance = 0.0 if variance is None else float(np.mean(variance))
    places = np.empty((0, 2)) if xy is None else np.unique(xy, axis=0)
    if len(places) < 3:
        return Difficulty(typical_variance, levels, None, sizes[:0], 1.0)
    spacing = float(np.median(scipy.spatial.cKDTree(places).query(places, 2)[0][:, 1]))
    return Difficulty(typical_variance, levels, xy, sizes, spacing)


def _fit_slopes(signs: Floats, sizes: Floats, independent: int) -> tuple[Floats, float]:
    """The most probable slopes for Laplace errors, which a few outliers cannot steer, and the factor by which
    errors at new sites exceed those that the slopes were fitted to."""
    centre, deviation, least = np.array(list(SIGNS.values())).T
    if not sizes.any():
        return centre, 1.0
    centred = signs - signs.mean(axis=0)
    share = independent / len(sizes)

    def cost(slopes: Floats) -> tuple[float, Floats]:
        scaled = sizes * np.exp(-centred @ slopes)
        pull = (slopes - centre) / deviation
        gradient = -independent * (scaled @ centred) / scaled.sum() + pull / deviation
        return independent * np.log(scaled.mean()) + pull @ pull / 2, gradient

    bounds = [(low, 1.5) for low in np.maximum(least, -1.5)]
    slopes = scipy.optimize.minimize(cost, centre, jac=True, bounds=bounds, method="L-BFGS-B").x
    information = share * centred.T @ centred
    freedom = np.trace(np.linalg.solve(information + np.diag(deviation**-2.0), information))
    return slopes, float(np.exp(freedom / independent))


def _distribution(standard: Floats, independent: int) -> Floats:
    """Quantiles at `SCORES`: the errors' own, drawn towards Student's t where there are few."""
    count = len(standard)
    student = scipy.special.stdtrit(min(max(independent - 1, 2), 30), scipy.special.ndtr(SCORES))
    if not standard.any():
        return student
    # A new error falls below the i-th smallest of n with probability i / (n + 1), whatever their distribution.
    scores = scipy.special.ndtri(np.arange(1, count + 1) / (count + 1))
    beyond = student - np.interp(np.clip(SCORES, scores[0], scores[-1]), SCORES, student)
    own = np.interp(SCORES, scores, np.sort(standard)) + beyond
    weight = independent / (independent + EVEN_WEIGHT_COUNT)
    return weight * own + (1 - weight) * student
