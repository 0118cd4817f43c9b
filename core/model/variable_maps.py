"""Spatial variables as a product of their own, for rasters and fields."""

from collections import Counter
from dataclasses import dataclass

from ..arrays import Floats
from ..data import Samples, Sites, located
from .encoding import Encoding, fit_encoding
from .features import encoded
from .products import Mappable, Produced, Product, Request
from .recipe import Recipe
from .spatial_variables import SpatialVariables, fit_variables


@dataclass(frozen=True)
class VariableMaps(Mappable):
    """Gives the product `variables`. `encoding` is empty unless GWR is among them."""

    encoding: Encoding
    variables: SpatialVariables

    @property
    def encodings(self) -> tuple[Encoding, ...]:
        return (self.encoding,)

    def products(self) -> dict[str, Product]:
        return {"variables": Product(self.variables.names)}

    def produce(self, sites: Sites, request: Request) -> Produced:
        counts: Counter[str] = Counter()
        return Produced(
            {"variables": self.variables.compute(self.encoding.apply(sites, counts), located(sites.xy)).T}, counts
        )


def fit_variable_maps(recipe: Recipe, samples: Samples, values: Floats) -> tuple[VariableMaps, Floats]:
    """The recipe's spatial variables of `values`, and their cross-fitted (samples, variables) values."""
    encoding = fit_encoding(samples) if "gwr" in recipe.spatial_variables else Encoding(())
    training = encoded(encoding, samples, values, recipe.seed)
    variables, cross_fitted = fit_variables(recipe.spatial_variables, training, recipe.variable_settings)
    return VariableMaps(encoding, variables), cross_fitted
