"""GWR and multiscale GWR as learners. Their settings are the fields of `GwrSettings`."""

import threading
import weakref
from dataclasses import dataclass, fields, replace

import numpy as np

from .. import job
from ..arrays import Floats
from ..data import located
from ..errors import InputError, listing
from ..spatial.gwr import Gwr, LocalPrediction
from ..spatial.gwr_bandwidth import GwrSettings, fit_gwr
from ..spatial.multiscale import Multiscale, fit_multiscale
from ..storable import storable
from .base import Learner, Predictor, Settings, Trained, Training, cross_fit

WIDENED = "had too few samples inside the GWR window, which was widened there"
REGULARISED = "had a covariate that is constant or collinear inside the GWR window, and took its global coefficient"
EXTRAPOLATED = "were predicted beyond the range of the samples: GWR extrapolates its local slopes there"

# A map asks for a square's predictions and then for its special cases, which the same fits have already found.
_latest = threading.local()


@storable
@dataclass(frozen=True)
class GwrPredictor(Predictor):
    """A regression fitted afresh at each site."""

    model: Gwr

    def predict(self, x: Floats, xy: Floats | None) -> Floats:
        """(n,) predictions."""
        return self._noted(x, self.model.predict(x, located(xy))).mean

    def predict_with_variance(self, x: Floats, xy: Floats | None) -> tuple[Floats, Floats | None]:
        """Predictions, and the variance of a new sample in units of the residual variance."""
        local = self._noted(x, self.model.predict_with_variance(x, located(xy)))
        return local.mean, local.variance

    def count_special(self, x: Floats, xy: Floats | None) -> dict[str, int]:
        """The sites whose window was widened, whose fit was regularised, or whose prediction is extrapolated."""
        asker, asked, counts = vars(_latest).pop("call", (None, None, {}))
        if asker != id(self) or asked() is not x:
            counts = self._special(self.model.predict(x, located(xy)))
        return counts

    def _noted(self, x: Floats, local: LocalPrediction) -> LocalPrediction:
        _latest.call = id(self), weakref.ref(x), self._special(local)
        return local

    def _special(self, local: LocalPrediction) -> dict[str, int]:
        beyond = (local.mean < self.model.y.min()) | (local.mean > self.model.y.max())
        flags = {WIDENED: local.widened, REGULARISED: local.regularised, EXTRAPOLATED: beyond}
        return {phrase: int(sites.sum()) for phrase, sites in flags.items() if sites.any()}


@storable
@dataclass(frozen=True)
class MultiscalePredictor(Predictor):
    """Coefficients smoothed from the partial residuals, each at its own bandwidth."""

    model: Multiscale

    def predict(self, x: Floats, xy: Floats | None) -> Floats:
        """(n,) predictions."""
        return self.model.predict(x, located(xy))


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
    return Trained(GwrPredictor(model), held_out.mean, held_out.variance, details)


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
        return Trained(
            MultiscalePredictor(fit_multiscale(part.x, part.y, located(part.xy), start, None, bandwidths).model)
        )

    details = {"backfit": backfit, "terms": design.terms(training.names)}
    return Trained(MultiscalePredictor(backfit.model), cross_fit(refit, training, {})[0], None, details)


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
