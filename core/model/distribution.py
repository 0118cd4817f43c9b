"""What a model believes about the value at each site, in the target's own units."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..arrays import Flags, Floats
from .transforms import Transform
from .uncertainty import Uncertainty


@dataclass(frozen=True)
class Distribution:
    """On the model's scale a value is `centre + scale * e`, with e as `uncertainty` describes it.

    `kriging_sd` is set where the model's own standard deviation is reported in place of the calibrated one.
    A back-transformed mean grows exponentially with the scale, so for the moments that is held to `widest`, the
    samples' own spread: far from every sample the map then stays within what the survey has seen.
    """

    centre: Floats
    scale: Floats
    transform: Transform
    uncertainty: Uncertainty
    kriging_sd: Floats | None = None
    widest: float = np.inf

    @cached_property
    def _unbiased(self) -> Floats:
        """What quantiles and probabilities are measured from."""
        return self.centre + self.uncertainty.bias(self.centre)

    @cached_property
    def _moments(self) -> tuple[Floats, Floats]:
        """The mean before clipping, and the standard deviation. Back-transforming the centre would give the median."""
        if self.transform.kind == "none":
            return self.centre, self.scale if self.kriging_sd is None else self.kriging_sd
        middle, scale = self.transform.backward(self.centre), np.minimum(self.scale, self.widest)
        total, squares = np.zeros((2, len(middle)))
        for node in self.uncertainty.nodes:
            step = np.minimum(self.transform.backward(self.centre + scale * node), self.transform.maximum) - middle
            total += step
            squares += step * step
        shift = total / len(self.uncertainty.nodes)
        return middle + shift, np.sqrt(np.maximum(squares / len(self.uncertainty.nodes) - shift**2, 0))

    @property
    def mean(self) -> Floats:
        return self.transform.clip(self._moments[0])

    @property
    def clipped(self) -> Flags:
        """Where the mean fell beyond a bound."""
        return self.mean != self._moments[0]

    @property
    def sd(self) -> Floats:
        return self._moments[1]

    def quantile(self, probability: float) -> Floats:
        error = self.uncertainty.quantile(probability)
        return self.transform.clip(self.transform.backward(self._unbiased + self.scale * error))

    def interval(self, confidence: float) -> tuple[Floats, Floats]:
        """The central interval at a level in per cent, widened where need be to hold the mean."""
        tail = (1 - confidence / 100) / 2
        return np.minimum(self.quantile(tail), self.mean), np.maximum(self.quantile(1 - tail), self.mean)

    def exceedance(self, threshold: float | Floats) -> Floats:
        """The probability of a value above the threshold."""
        limit = np.broadcast_to(threshold, self.centre.shape).astype(float)
        gap = self.transform.forward(limit) - self._unbiased
        with np.errstate(divide="ignore", invalid="ignore"):
            above = np.where(self.scale > 0, 1 - self.uncertainty.cdf(gap / self.scale), gap < 0)
        return np.where(limit < self.transform.minimum, 1, np.where(limit >= self.transform.maximum, 0, above))

    def rank(self, observed: Floats, censored: Flags) -> Floats:
        """The probability of a value at most the one observed.

        A value on a bound or below a limit stands for a range of ranks, and takes the one nearest the middle.
        """
        gap = self.transform.forward(observed) - self._unbiased
        with np.errstate(divide="ignore", invalid="ignore"):
            ranks = np.where(gap == 0, 0.5, self.uncertainty.cdf(gap / self.scale))
        ranks = np.where(censored | (observed <= self.transform.minimum), np.minimum(ranks, 0.5), ranks)
        return np.where(observed >= self.transform.maximum, np.maximum(ranks, 0.5), ranks)
