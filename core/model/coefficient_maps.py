"""The local coefficients of a GWR or multiscale GWR, as something that can be mapped."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..arrays import Array, Floats
from ..data import Sites, located
from ..learners.geographic import GwrPredictor
from ..spatial.gwr_statistics import (
    Estimates,
    Statistics,
    estimates_at,
    gwr_statistics,
    multiscale_estimates,
    multiscale_statistics,
)
from .fit import Model
from .products import Mappable, Produced, Product, Request

COEFFICIENTS = "coefficients"


@dataclass(frozen=True)
class LocalModel(Mappable):
    """A freshly fitted `gwr` or `mgwr` model. Cells are mapped where the `footprint` bands have data."""

    model: Model
    footprint: tuple[str, ...]

    @property
    def details(self) -> Mapping[str, Any]:
        """What the learner found in training."""
        return self.model.findings.details if self.model.findings else {}

    @cached_property
    def statistics(self) -> Statistics:
        if isinstance(self.model.predictor, GwrPredictor):
            return gwr_statistics(self.model.predictor.model)
        return multiscale_statistics(self.details["backfit"])

    def _columns(self, estimates: Estimates) -> dict[str, Array]:
        terms = self.details["terms"]
        columns: dict[str, Array] = {}
        kinds: dict[str, Array] = {"b": estimates.coefficients}
        if estimates.errors is not None:
            kinds |= {"se": estimates.errors, "t": estimates.t, "sig": np.abs(estimates.t) > self.statistics.critical}
        for kind, values in kinds.items():
            columns |= {f"{kind}_{term}": values[:, j] for j, term in enumerate(terms)}
        return {
            name: each.astype(int) if each.dtype == bool else each for name, each in (columns | estimates.extra).items()
        }

    def at_samples(self) -> dict[str, Array]:
        """The fields of the point layer. `fit_residual` is in-sample, on the model's scale."""
        return self._columns(self.statistics.estimates) | {"fit_residual": self.statistics.goodness.residuals}

    def at(self, xy: Floats) -> dict[str, Array]:
        """The bands of the raster."""
        if isinstance(self.model.predictor, GwrPredictor):
            return self._columns(estimates_at(self.model.predictor.model, self.statistics.goodness, xy))
        return self._columns(multiscale_estimates(self.details["backfit"], xy))

    @property
    def covariates(self) -> tuple[str, ...]:
        return self.footprint

    @cached_property
    def _bands(self) -> tuple[str, ...]:
        return tuple(self.at(np.zeros((1, 2))))

    def products(self) -> dict[str, Product]:
        return {COEFFICIENTS: Product(self._bands)}

    def produce(self, sites: Sites, request: Request) -> Produced:
        return Produced({COEFFICIENTS: np.array(list(self.at(located(sites.xy)).values()), np.float32)})
