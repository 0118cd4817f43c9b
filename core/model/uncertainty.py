"""Prediction errors as a scale that varies from site to site, times one distribution, both from held-out errors."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..arrays import Floats
from ..learners.base import Training
from ..libraries import scipy
from ..storable import require, storable
from .surroundings import Surroundings, fit_surroundings

# The distribution is stored at these normal scores; the last lies at a probability of about 1 - 1e-9.
SCORES = np.linspace(-6, 6, 241)
NODE_COUNT = 32
# The sample count at which the errors' own distribution and Student's t weigh the same.
EVEN_WEIGHT_COUNT = 40
# Keeps the scale above zero where a model claims to be exact, as kriging does at a sample.
VARIANCE_FLOOR = 0.05
# The prior standard deviation of the slope of the errors on the predictions.
TILT = 0.07
# Predictions with less than about this share of the errors' variance say nothing of the level.
FLAT = 0.05

# Log scale is linear in these signs of difficulty: prior mean, prior standard deviation and least value of each slope.
SIGNS = {
    "the model's own variance": (0.7, 0.25, 0.2),
    "the predicted level": (0.0, 0.1, -np.inf),
    "the predicted level, squared": (0.0, 0.08, -np.inf),
    "the distance to the samples": (0.05, 0.1, 0.0),
    "the errors at nearby samples": (0.2, 0.25, 0.0),
}
OWN_VARIANCE, DISTANCE = 0, 3
REMOTE_SLOPE = 0.25


@storable
@dataclass(frozen=True)
class Difficulty:
    """Measures the `SIGNS` at any site. `levels` are quantiles of the predictions, whose ranks span +-`contrast`."""

    typical_variance: float
    levels: Floats
    contrast: float
    surroundings: Surroundings | None

    def signs(self, mean: Floats, variance: Floats | None, nearby: Sequence[Floats]) -> list[Floats | float]:
        """Each sign, near 0 at a typical site. `nearby` are the two from `Surroundings`, if there are locations."""
        own: Floats | float = 0.0
        if variance is not None and self.typical_variance > 0:
            own = 0.5 * np.log(np.maximum(variance, 0) / self.typical_variance + VARIANCE_FLOOR)
        # The level enters by its rank, so that a prediction beyond the samples' range cannot blow the scale up.
        rank = np.interp(mean, self.levels, np.linspace(-self.contrast, self.contrast, len(self.levels)))
        return [own, rank, rank**2 - self.contrast**2 / 3, *(nearby or (0.0, 0.0))]


@storable
@dataclass(frozen=True)
class Uncertainty:
    """The error at a site (truth minus prediction, in transformed units) is `bias` plus `spread` times a random e.

    `errors` holds the quantiles of e at the normal `SCORES`; its root mean square is about 1. `tested` is the
    value of each sign that few samples exceeded.
    """

    difficulty: Difficulty
    slopes: Floats
    size: float
    errors: Floats
    tilt: float
    tested: Floats
    target_deviation: float

    def __post_init__(self) -> None:
        require(
            self.errors.shape == SCORES.shape and len(self.slopes) == len(self.tested) == len(SIGNS),
            "the uncertainty is incomplete",
        )

    def spread(self, mean: Floats, variance: Floats | None, xy: Floats | None) -> Floats:
        """(n,) error scales: the root mean square error to expect at each site."""
        around = self.difficulty.surroundings
        signs = self.difficulty.signs(mean, variance, () if around is None or xy is None else around.at(xy))
        logarithm = sum(slope * sign for slope, sign in zip(self.slopes, signs, strict=True))
        # The slopes say nothing of sites harder than the samples were, as between the clusters of a clustered survey.
        # There the model's variance counts in full, and distance widens the scale up to that of the target itself.
        unsure, remote = (np.maximum(signs[sign] - self.tested[sign], 0) for sign in (OWN_VARIANCE, DISTANCE))
        scale = self.size * np.exp(logarithm + max(1 - self.slopes[OWN_VARIANCE], 0) * unsure)
        return np.maximum(scale, np.minimum(scale * np.exp(REMOTE_SLOPE * remote), self.target_deviation))

    def bias(self, mean: Floats) -> Floats:
        """(n,) errors to expect of a model whose predictions vary too little (`tilt` above 0) or too much."""
        return self.tilt * _from_middle(mean, self.difficulty.levels)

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
    groups = training.group_numbers
    independent, levels = int(groups.max()) + 1, np.quantile(predicted, np.linspace(0, 1, 9))
    errors, offsets = training.y - predicted, _from_middle(predicted, levels)
    tilt = _fit_tilt(offsets, errors, independent)
    errors = errors - tilt * offsets
    typical = float(np.abs(errors).mean())
    relative = errors / typical if typical > 0 else np.zeros(len(errors))
    # A flat model's held-out predictions vary only by mirroring the value left out, which no new site would do.
    contrast = 1.7 * float(predicted.var() / (predicted.var() + FLAT * errors.var() or 1))
    surroundings, nearby = fit_surroundings(training.xy, np.abs(relative), groups)
    difficulty = Difficulty(0.0 if variance is None else float(np.mean(variance)), levels, contrast, surroundings)
    signs = np.column_stack(np.broadcast_arrays(*difficulty.signs(predicted, variance, nearby)))
    slopes, leverage = _fit_slopes(signs, np.abs(relative), independent)
    standard = relative / np.exp(signs @ slopes) * leverage
    size = float(np.sqrt(np.mean(standard**2)))
    quantiles, tested = _distribution(standard / (size or 1), independent), np.quantile(signs, 0.95, axis=0)
    return Uncertainty(difficulty, slopes, size * typical, quantiles, tilt, tested, float(training.y.std()))


def _from_middle(mean: Floats, levels: Floats) -> Floats:
    return np.clip(mean, levels[0], levels[-1]) - levels[1:-1].mean()


def _fit_tilt(offsets: Floats, errors: Floats, independent: int) -> float:
    """The slope of the errors on the predictions, drawn towards 0 by its standard error, which allows for outliers."""
    centred = offsets - offsets.mean()
    if not centred.any():
        return 0.0
    slope = centred @ errors / (centred @ centred)
    doubt = np.sum((centred * errors) ** 2) / (centred @ centred) ** 2 * len(errors) / independent
    return float(slope * TILT**2 / (TILT**2 + doubt))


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
