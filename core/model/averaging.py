"""How much of a map's error is left in a mean over many cells."""

import numpy as np

from ..arrays import Floats
from ..learners.base import Training
from ..learners.process import fit_process
from ..learners.process_covariance import COVARIATES, PLACE
from ..learners.process_inputs import InputScaling
from ..libraries import scipy
from .distribution import Distribution

# The split of the variance into noise and pattern is known far less well than their sum.
SAMPLES_PER_DEGREE_OF_FREEDOM = 10


class Averaging:
    """A Gaussian process fitted to a model's samples, which says how that model's errors are correlated.

    Held-out residuals cannot say it: those of kriging look like noise even where the errors between the samples are
    strongly correlated. Instead, the error of any model is the process's error, whose covariance is known, plus the
    known difference between the process and the model.
    """

    def __init__(self, training: Training) -> None:
        self._scaling = InputScaling.of(training)
        self._process = fit_process(training, self._scaling.apply(training.x, training.xy), (PLACE, COVARIATES), 0)[0]
        self._freedom = 3 + len(np.unique(training.groups)) / SAMPLES_PER_DEGREE_OF_FREEDOM

    def share(self, x: Floats, xy: Floats | None, belief: Distribution, cells: int) -> float:
        """The variance of the mean over an area's `cells`, from 0 to 1 of the square of their mean deviation.

        The sites are all of those cells, or a simple random selection of them.
        """
        count = len(x)
        if count < 2 or not belief.sd.any():
            return 1.0
        inputs, unit = self._scaling.apply(x, xy), self._process.warp.spread
        variances = self._process.variance(inputs)
        gaps = (self._process.predict(inputs) - belief.centre) / unit
        # Each cell's error keeps the size that calibration gave it.
        weights = belief.sd / belief.sd.sum()
        of_selection = self._process.variance_of_sum(inputs, weights) + (weights @ gaps) ** 2
        # A selection's mean also varies by the luck of the draw, which that of all the cells does not.
        own = weights**2 @ (variances + gaps**2)
        pairs = max(of_selection - own, -own * (count - 1) / max(cells - 1, 1)) * count / (count - 1)
        of_area = own * count / cells + pairs * (1 - 1 / cells)
        return float(np.clip(of_area / (weights @ (variances + gaps**2)), 1 / cells, 1))

    def interval(self, mean: float, belief: Distribution, share: float, confidence: float) -> tuple[float, ...]:
        """The standard deviation and limits of an area's mean, given the `share` of the cells in `belief`.

        One cell keeps its own skewed interval. The more the errors average out, the nearer it comes to Student's t.
        """
        deviation, freedom = float(belief.sd.mean()), self._freedom
        of_cells = np.array([(limit - belief.mean).mean() for limit in belief.interval(confidence)])
        even = np.array([-1, 1]) * scipy.special.stdtrit(freedom, 0.5 + confidence / 200) * deviation
        lower, upper = belief.transform.clip(mean + share**0.5 * (share * of_cells + (1 - share) * even))
        widening = share + (1 - share) * (freedom / (freedom - 2)) ** 0.5
        return share**0.5 * deviation * widening, float(lower), float(upper)
