"""What a model of any kind can be asked for: the same bands serve rasters and point fields."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from ..arrays import Floats
from ..data import Sites
from .encoding import Encoding

DEFAULT_CONFIDENCE = 90.0
# The bands that come with each predicted property.
BANDS = {
    "uncertainty": ("sd", "lower", "upper"),
    "exceedance": ("exceedance",),
    "applicability": ("dissimilarity", "applicable"),
}


@dataclass(frozen=True)
class Request:
    """The products wanted, the interval level in per cent, and the threshold of `exceedance`.

    Products are `prediction`, `uncertainty`, `median`, `exceedance`, `applicability`, `classes` and `probabilities`.
    """

    products: tuple[str, ...] = ("prediction",)
    confidence: float = DEFAULT_CONFIDENCE
    threshold: float | None = None


@dataclass(frozen=True)
class Product:
    """The band names of one product. With a `legend` from code to label, its one band holds class codes."""

    bands: tuple[str, ...]
    legend: Mapping[int, str] | None = None
    colours: Mapping[int, str] | None = None  # where the classes have customary ones


@dataclass(frozen=True)
class Produced:
    """A (bands, sites) array for each product, and counts keyed by a phrase that follows '12 cells ...'."""

    values: dict[str, Floats]
    counts: Counter[str] = field(default_factory=Counter)


class Mappable:
    """A fitted model that `predict` and `predictpoints` can apply: of a property, of texture or of classes."""

    @property
    def encodings(self) -> tuple[Encoding, ...]:
        """Those through which it reads covariates."""
        return ()

    @property
    def covariates(self) -> tuple[str, ...]:
        """The columns that `produce` reads."""
        return tuple(dict.fromkeys(name for encoding in self.encodings for name in encoding.covariates))

    @property
    def categorical(self) -> frozenset[str]:
        """Those of the covariates that hold classes."""
        return frozenset().union(*(encoding.categorical for encoding in self.encodings))

    def products(self) -> dict[str, Product]:
        """Everything that this model can give."""
        raise NotImplementedError

    def produce(self, sites: Sites, request: Request) -> Produced:
        """The requested products at these sites."""
        raise NotImplementedError
