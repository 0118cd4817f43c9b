"""A property at several depths, from one kriging of horizons."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from .. import job
from ..arrays import Floats
from ..data import Sites, located
from ..spatial.depth_kriging import DepthKriging
from ..storable import require, storable
from .applicability import OUTSIDE, Applicability, judge
from .distribution import Distribution
from .fit import CLIPPED
from .products import BANDS, Mappable, Produced, Product, Request
from .transforms import Transform
from .uncertainty import Uncertainty


def interval_name(name: str, interval: Floats) -> str:
    """The name of a property at a depth, such as 'clay_0_5'."""
    return f"{name}_{interval[0]:g}_{interval[1]:g}"


def slice_distribution(
    mean: Floats, variance: Floats, xy: Floats, uncertainty: Uncertainty, bounds: Transform
) -> Distribution:
    """The value in one slice at each site, from its kriged mean and variance."""
    return Distribution(mean, uncertainty.spread(mean, variance, xy), bounds, uncertainty)


@storable
@dataclass(frozen=True)
class DepthModel(Mappable):
    """The means of the property `name` over (slices, 2) `intervals` in centimetres.

    Each slice has its own uncertainty and area of applicability. A product's bands run through the slices for one
    kind, then for the next.
    """

    name: str
    intervals: Floats
    kriging: DepthKriging
    bounds: Transform
    uncertainties: tuple[Uncertainty, ...]
    applicabilities: tuple[Applicability, ...]

    def __post_init__(self) -> None:
        require(len(self.intervals) == len(self.uncertainties) == len(self.applicabilities), "its depths do not match")

    def products(self) -> dict[str, Product]:
        return {
            key: Product(tuple(interval_name(kind, interval) for kind in kinds for interval in self.intervals))
            for key, kinds in {"prediction": (self.name,), **BANDS}.items()
        }

    def produce(self, sites: Sites, request: Request) -> Produced:
        xy, wanted, values = located(sites.xy), set(request.products), {}
        counts: Counter[str] = Counter()
        if "applicability" in wanted:
            judged, counts[f"{OUTSIDE} at one depth or more"] = judge(self.applicabilities, xy, None)
            values["applicability"] = judged.reshape(-1, len(xy))
        if wanted == {"applicability"}:
            return Produced(values, counts)

        def krige(at: int) -> Distribution:
            mean, variance = self.kriging.predict(xy, self.intervals[at])
            return slice_distribution(mean, variance, xy, self.uncertainties[at], self.bounds)

        beliefs = list(job.parallel_map(krige, range(len(self.intervals))))
        values["prediction"] = np.array([belief.mean for belief in beliefs])
        counts[CLIPPED] = int(np.any([belief.clipped for belief in beliefs], axis=0).sum())
        if "uncertainty" in wanted:
            spreads = [(belief.sd, *belief.interval(request.confidence)) for belief in beliefs]
            values["uncertainty"] = np.stack(spreads, axis=1).reshape(-1, len(xy))
        if "exceedance" in wanted and request.threshold is not None:
            values["exceedance"] = np.array([belief.exceedance(request.threshold) for belief in beliefs])
        return Produced(values, counts)
