"""GWR and multiscale GWR as learners. Their settings are the fields of `GwrSettings`."""

from collections import Counter
from dataclasses import dataclass, fields, replace

import numpy as np

from .. import job
from ..arrays import Flags, Floats
from ..data import located
from ..errors import InputError, listing
from ..spatial.gwr import Gwr
from ..spatial.gwr_bandwidth import GwrSettings, fit_gwr
from ..spatial.multiscale import Multiscale, fit_multiscale
from ..storable import storable
from .base import Learner, Predictor, Settings, Trained, Training, cross_fit

WIDENED = "had too few samples inside the GWR window, which was widened there"
REGULARISED = "had a covariate that is constant or collinear inside the GWR window, and took its global coefficient"
EXTRAPOLATED = "were predicted beyond the range of the samples: GWR extrapolates its local slopes there"
HELD = "would have run far beyond the range of the samples, and were held back"
OVERSHOOT = 0.25  # of the target's range

# The GWR that holds the samples, the means, their variances if any, and the sites that needed a special rule.
_Local = tuple[Gwr, Floats, Floats | None, dict[str, Flags]]


class _HeldPredictor(Predictor):
    """Local slopes come from a few samples, and run away where a covariate leaves its values in the window.

    So a prediction may pass the samples' range, or the global regression where that goes further, by `OVERSHOOT` only.
    """

    def predict(self, x: Floats, xy: Floats | None) -> Floats:
        """(n,) predictions."""
        return self.estimate(x, xy, False, Counter())[0]

    def predict_with_variance(self, x: Floats, xy: Floats | None) -> tuple[Floats, Floats | None]:
        """Predictions and, from GWR, the variance of a new sample in units of the residual variance."""
        return self.estimate(x, xy, True, Counter())

    def estimate(
        self, x: Floats, xy: Floats | None, variance: bool, counts: Counter[str]
    ) -> tuple[Floats, Floats | None]:
        """Also counts the sites whose window was widened, fit regularised, or prediction out of range."""
        samples, mean, own, flags = self._local(x, located(xy), variance)
        held = within_reach(samples, x, mean)
        flags |= {EXTRAPOLATED: (mean < samples.y.min()) | (mean > samples.y.max()), HELD: held != mean}
        counts.update({phrase: int(sites.sum()) for phrase, sites in flags.items() if sites.any()})
        return held, own

    def _local(self, x: Floats, xy: Floats, variance: bool) -> _Local:
        raise NotImplementedError


def within_reach(samples: Gwr, x: Floats, mean: Floats) -> Floats:
    """Local predictions at sites with the covariates `x`, held to what the samples or the global regression support."""
    low, high = samples.y.min(), samples.y.max()
    margin, held = OVERSHOOT * (high - low), mean.copy()
    far = np.flatnonzero((mean < low - margin) | (mean > high + margin))
    overall = samples.global_mean(x[far])
    held[far] = np.clip(mean[far], np.minimum(overall, low) - margin, np.maximum(overall, high) + margin)
    return held


@storable
@dataclass(frozen=True)
class GwrPredictor(_HeldPredictor):
    """A regression fitted afresh at each site."""

    model: Gwr

    def _local(self, x: Floats, xy: Floats, variance: bool) -> _Local:
        local = self.model.predict(x, xy, variance)
        flags = {WIDENED: local.widened, REGULARISED: local.regularised}
        return self.model, local.mean, local.variance if variance else None, flags


@storable
@dataclass(frozen=True)
class MultiscalePredictor(_HeldPredictor):
    """Coefficients smoothed from the partial residuals, each at its own bandwidth. `start` has the global fit."""

    model: Multiscale
    start: Gwr

    def _local(self, x: Floats, xy: Floats, variance: bool) -> _Local:
        return self.start, self.model.predict(x, xy), None, {}


def _read(settings: Settings) -> GwrSettings:
    valid = [field.name for field in fields(GwrSettings)]
    if unknown := [name for name in settings if name not in valid]:
        raise InputError(f"GWR has no setting {listing(unknown)}. Its settings are {listing(valid)}.")
    return GwrSettings(**settings)


def train_gwr(training: Training, settings: Settings) -> Trained:
    """GWR. The details are the bandwidth `search`, if any, and the names of the `terms`."""
    model, search = fit_gwr(training.x, training.y, located(training.xy), _read(settings), training.groups)
    details = {"search": search, "terms": model.design.terms(training.names)}
    held_out = model.held_out(training.groups, variance=True)
    return Trained(GwrPredictor(model), within_reach(model, training.x, held_out.mean), held_out.variance, details)


def train_multiscale(training: Training, settings: Settings) -> Trained:
    """Multiscale GWR. The details are the `backfit` and the names of the `terms`."""
    options = _read(settings)
    backfit = fit_multiscale(training.x, training.y, located(training.xy), options, training.groups)
    if not backfit.converged:
        job.warn("Multiscale GWR did not converge, which points to covariates that are collinear locally.")
    design = backfit.model.design
    bandwidths = np.full(training.x.shape[1] + 1, backfit.start.window.bandwidth)
    bandwidths[np.r_[0, design.columns + 1]] = backfit.history[-1]
    start = replace(options, bandwidth=backfit.start.window.bandwidth)

    def refit(part: Training, _: Settings) -> Trained:
        fitted = fit_multiscale(part.x, part.y, located(part.xy), start, None, bandwidths)
        return Trained(MultiscalePredictor(fitted.model, fitted.start))

    details = {"backfit": backfit, "terms": design.terms(training.names)}
    return Trained(MultiscalePredictor(backfit.model, backfit.start), cross_fit(refit, training, {})[0], None, details)


ROWS = (
    Learner(
        "gwr",
        "Geographically weighted regression",
        "A linear regression whose coefficients change across the map.",
        train_gwr,
        needs_coordinates=True,
    ),
    Learner(
        "mgwr",
        "Multiscale GWR",
        "GWR in which each coefficient changes over a distance of its own.",
        train_multiscale,
        needs_coordinates=True,
    ),
)
