"""Maximises a Gaussian likelihood over a few parameters, in few factorisations.

A Cholesky factor predicts each value from those before it. How the errors and deviations of these predictions move
with the parameters gives Fisher's information, so differences for the gradient yield a Newton step as well.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from .. import job
from ..arrays import Floats

Model = TypeVar("Model")

DIFFERENCE = 0.005
LONGEST_STEP = 2.0
MOST_STEPS = 30
# Gains in twice the log likelihood: one that is not worth a step, and one after which the next would not be.
NO_GAIN, LAST_GAIN = 0.02, 0.3


class Whitener:
    """Decorrelates (blocks, size, width) columns. Fill `covariances` with each block's matrix, then call `whiten`."""

    def __init__(self, columns: Floats) -> None:
        count, self._size, width = columns.shape
        # The factor of the bordered matrix holds the whitened columns, for all blocks in one call.
        self._bordered = np.zeros((count, self._size + width, self._size + width))
        self._bordered[:, self._size :, : self._size] = columns.transpose(0, 2, 1)
        self._bordered[:, self._size :, self._size :] = 1e200 * np.eye(width)
        self.covariances = self._bordered[:, : self._size, : self._size]
        self.variances: Floats = np.einsum("bii->bi", self.covariances)  # a view

    def whiten(self) -> tuple[Floats, Floats]:
        """The (width, values) standardised errors, and the logarithms of the deviations that they were divided by."""
        job.checkpoint()
        factor = np.linalg.cholesky(self._bordered)[:, :, : self._size]
        deviations = np.einsum("bii->bi", factor[:, : self._size]).ravel()
        return factor[:, self._size :].transpose(1, 0, 2).reshape(-1, len(deviations)), np.log(deviations)


@dataclass(frozen=True)
class Trial(Generic[Model]):
    """A model with minus twice its log likelihood. `terms` are its standardised errors and log deviations.

    The square of an `excess` above 0 is added as a penalty.
    """

    model: Model
    deviance: float
    terms: Floats
    excess: float = 0.0

    @property
    def cost(self) -> float:
        return self.deviance + max(self.excess, 0) ** 2


def descend(
    trial_at: Callable[[Floats], Trial[Model]], starts: Iterable[Floats], bounds: Floats, to_beat: float = np.inf
) -> Trial[Model]:
    """Fisher scoring from the best of `starts`, within (parameters, 2) `bounds`. A unit should be a moderate change.

    The search is given up once its cost clearly cannot fall below `to_beat`.
    """
    low, high = bounds.T
    points = dict.fromkeys(tuple(np.clip(start, low, high)) for start in starts)
    point, best = min(((each, trial_at(each)) for each in map(np.array, points)), key=lambda pair: pair[1].cost)
    free, reach = np.flatnonzero(high > low), LONGEST_STEP
    for _ in range(MOST_STEPS if len(free) else 0):
        moves = np.eye(len(point))[free]
        nearby = [trial_at(point + DIFFERENCE * move) for move in moves]
        if not np.isfinite([each.cost for each in (best, *nearby)]).all():
            break
        forecast = _Forecast(best, nearby)
        while True:
            step, gain = forecast.step(np.maximum(low - point, -reach)[free], np.minimum(high - point, reach)[free])
            close = np.abs(step).max() < 0.9 * LONGEST_STEP  # else more may be gained beyond the step
            if not gain > NO_GAIN or (close and best.cost - 5 * gain - 1 > to_beat):
                return best
            trial = trial_at(point + step @ moves)
            gained = best.cost - trial.cost
            reach = min(2 * reach, LONGEST_STEP) if gained > gain / 4 else np.abs(step).max() / 3
            if gained > 0:
                break
        point, best = point + step @ moves, trial
        if close and gain < LAST_GAIN and gained < 1.4 * gain:
            break
    return best


class _Forecast:
    """The deviance around a trial as a quadratic, and its excess as a plane."""

    def __init__(self, centre: Trial[Model], nearby: list[Trial[Model]]) -> None:
        slopes = (np.array([each.terms for each in nearby]) - centre.terms) / DIFFERENCE
        self.curvature = 2 * slopes @ slopes.T + 1e-6 * np.eye(len(nearby))
        rises = np.array([(each.deviance - centre.deviance, each.excess - centre.excess) for each in nearby])
        self.gradient = rises[:, 0] / DIFFERENCE - DIFFERENCE / 2 * self.curvature.diagonal()
        self.excess, self.excess_slope = centre.excess, rises[:, 1] / DIFFERENCE

    def step(self, low: Floats, high: Floats) -> tuple[Floats, float]:
        """The best step within these limits, and the fall in cost that it promises."""
        excess, slope = self.excess, self.excess_slope
        penalised = self.gradient + 2 * excess * slope, self.curvature + 2 * np.outer(slope, slope)
        steps = (_downhill(*each, low, high) for each in ((self.gradient, self.curvature), penalised))
        step = next(steps)
        if excess + slope @ step > 0:
            step = next(steps)
        change = step @ (self.gradient + self.curvature @ step / 2)
        return step, float(max(excess, 0) ** 2 - max(excess + float(slope @ step), 0) ** 2 - change)


def _downhill(gradient: Floats, curvature: Floats, low: Floats, high: Floats) -> Floats:
    """Head for a quadratic's lowest point. A parameter that meets its limit stays there, and the others go on."""
    step, free = np.zeros(len(gradient)), np.flatnonzero(np.where(gradient > 0, low, high))
    while len(free):
        move = np.linalg.solve(curvature[free][:, free], -(gradient + curvature @ step)[free])
        room = np.abs(np.where(move > 0, high[free], low[free]) - step[free]) / np.maximum(np.abs(move), 1e-100)
        step[free] += min(room.min(), 1) * move
        free = free[room > room.min()] if room.min() < 1 else free[:0]
    return step
