"""The `gwr` spatial variable: what a GWR of the other samples says about a site."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import job
from ..arrays import Floats, Integers
from ..data import located
from ..learners.base import Training
from ..spatial.gwr import Gwr
from ..spatial.gwr_bandwidth import GwrSettings, fit_gwr
from ..spatial.idw import InverseDistance, merge_replicates
from ..storable import require, storable

RESIDUAL_NEIGHBOURS = 12


@storable
@dataclass(frozen=True)
class GwrVariable:
    """Local coefficients, GWR's prediction, and the inverse-distance mean of the nearest held-out residuals.

    The intercept is the local level at the mean of the covariates, and the slopes are in the covariates' units.
    `columns` are the covariates that have a slope among the features, and `centre` their means.
    """

    model: Gwr
    residuals: InverseDistance
    columns: Integers
    centre: Floats
    names: tuple[str, ...]

    def __post_init__(self) -> None:
        require(len(self.names) == len(self.columns) + 3, "its GWR variables do not match their names")

    def compute(self, x: Floats, xy: Floats) -> Floats:
        """(sites, names) values."""
        design, coefficients = self.model.design, self.model.coefficients(xy)
        slopes = np.zeros(x.shape)
        slopes[:, design.columns] = coefficients[:, 1:] / design.scale
        level = coefficients @ design.matrix(self.centre[None])[0]
        prediction = np.einsum("sk,sk->s", coefficients, design.matrix(x))
        return np.column_stack([level, slopes[:, self.columns], prediction, self.residuals.predict(xy)])


def fit_gwr_variable(training: Training, settings: Mapping[str, Any]) -> tuple[GwrVariable, Floats]:
    """The variable for new sites, and its cross-fitted values at the training rows. `settings["gwr"]` sets the GWR.

    Rows are left out by fold, with the bandwidth and residuals found anew. Leaving out one row at a time would not
    do: a wide window's coefficients would then differ between rows only by their own targets, which trees can read.
    """
    options = GwrSettings(**settings.get("gwr", {}))

    def fit_model(part: Training) -> tuple[Gwr, InverseDistance]:
        model, _ = fit_gwr(part.x, part.y, located(part.xy), options, part.groups)
        places, residuals, _, _ = merge_replicates(model.xy, model.y - model.held_out(part.groups).mean)
        return model, InverseDistance(places, residuals, RESIDUAL_NEIGHBOURS, 2.0)

    model, residuals = fit_model(training)
    columns, centre = model.design.columns, np.asarray(training.x, float).mean(axis=0)
    terms = (*(f"b_{term}" for term in model.design.terms(training.names)), "prediction", "residual")
    names = tuple(f"sv_gwr_{term}" for term in terms)
    folds = training.inner_folds(10 if len(training.y) <= 1000 else 5)

    def cross_fit(fold: int) -> Floats:
        with job.quiet():
            variable = GwrVariable(*fit_model(training.take(folds != fold)), columns, centre, names)
        held = training.take(folds == fold)
        return variable.compute(held.x, located(held.xy))

    values = np.empty((len(folds), len(names)))
    for part, fold in zip(job.map_folds(cross_fit, np.unique(folds)), np.unique(folds), strict=True):
        values[folds == fold] = part
    return GwrVariable(model, residuals, columns, centre, names), values
