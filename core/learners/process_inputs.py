"""What a Gaussian process sees of the sites, and the scale on which it sees the target."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array, Flags, Floats
from ..storable import require, storable
from .base import Training
from .scaling import Scaling, standardised

KNOTS = 17
# A uniform variable between these limits has variance 1.
RANK_LIMIT = 3**0.5
# Straight lines are followed this share of a covariate's range beyond the samples, and are level from there on.
OVERSHOOT = 0.1


@storable
@dataclass(frozen=True)
class Inputs:
    """Sites in standard units: `place` is (n, 2) or (n, 0), `ranks` is (n, columns), and `linear` holds the ranks
    and then the values of the `numeric` columns."""

    place: Floats
    ranks: Floats
    linear: Floats
    numeric: Flags

    def __len__(self) -> int:
        return len(self.place)

    def take(self, rows: Array | slice) -> "Inputs":
        """The inputs of these rows."""
        return Inputs(self.place[rows], self.ranks[rows], self.linear[rows], self.numeric)


@storable
@dataclass(frozen=True)
class InputScaling:
    """Turns sites into `Inputs`. Covariates are compared by rank, so that a long tail cannot swamp their distances.

    Column j has the rank `ranks[j, k]` at the value `knots[j, k]`. Class columns stay 0 or 1.
    """

    origin: Floats | None
    extent: float
    knots: Floats
    ranks: Floats
    numeric: Flags
    scaling: Scaling

    def __post_init__(self) -> None:
        require(self.knots.shape == self.ranks.shape == (len(self.numeric), KNOTS), "the ranks do not match")

    @classmethod
    def of(cls, training: Training) -> "InputScaling":
        """The scaling that suits these samples. Coordinates that never vary are ignored."""
        x = np.asarray(training.x, float)
        numeric = np.array(
            [name == source for name, source in zip(training.names, training.sources, strict=True)], bool
        )
        ordered = np.sort(x, axis=0).T
        knots = ordered[:, np.linspace(0, len(x) - 1, KNOTS).round().astype(int)]
        ranks = knots.copy()
        for j in np.flatnonzero(numeric):
            # Tied values share the middle of their ranks.
            below, up_to = (np.searchsorted(ordered[j], knots[j], side) for side in ("left", "right"))
            ranks[j] = RANK_LIMIT * ((below + up_to) / len(x) - 1)
        xy = training.xy
        if xy is None or not np.ptp(xy, axis=0).any():
            return cls(None, 1.0, knots, ranks, numeric, Scaling.of(x))
        return cls(xy.mean(axis=0), float(np.sqrt(xy.var(axis=0).sum())), knots, ranks, numeric, Scaling.of(x))

    def apply(self, x: Floats, xy: Floats | None) -> Inputs:
        """The inputs of these sites."""
        place = np.empty((len(x), 0)) if self.origin is None or xy is None else (xy - self.origin) / self.extent
        ranks = np.empty(x.shape)
        for j in range(x.shape[1]):
            ranks[:, j] = np.interp(x[:, j], self.knots[j], self.ranks[j])
        lowest, highest = self.knots[:, 0], self.knots[:, -1]
        margin = OVERSHOOT * (highest - lowest)
        values = self.scaling.apply(np.clip(x, lowest - margin, highest + margin))
        return Inputs(place, ranks, np.hstack([ranks, values[:, self.numeric]]), self.numeric)


@storable
@dataclass(frozen=True)
class Warp:
    """Standard scores of log(1 + rate (y - edge)), which evens out a skewed target; of y itself if `rate` is 0."""

    edge: float
    rate: float
    centre: float
    spread: float

    @classmethod
    def of(cls, y: Floats, strength: float) -> "Warp":
        """The warp that leaves the least skew, with a rate of at most `strength` per standard deviation."""
        plain = cls(0.0, 0.0, *standardised(y)[1:])
        if not strength or not np.ptp(y):
            return plain
        sign = 1.0 if np.mean(plain.forward(y) ** 3) > 0 else -1.0
        edge = float(y.min() if sign > 0 else y.max())
        candidates = [plain]
        for rate in sign * np.geomspace(0.02, strength, 24) / plain.spread:
            warped = np.log1p(rate * (y - edge))
            candidates.append(cls(edge, float(rate), float(warped.mean()), float(warped.std())))
        return min(candidates, key=lambda warp: abs(np.mean(warp.forward(y) ** 3)))

    def forward(self, y: Floats) -> Floats:
        """The scores of these values."""
        return ((np.log1p(self.rate * (y - self.edge)) if self.rate else y) - self.centre) / self.spread

    def mean(self, scores: Floats, variance: float) -> Floats:
        """The expected value where the score has these means, and this variance about them."""
        warped = self.centre + self.spread * scores
        return self.edge + np.expm1(warped + self.spread**2 * variance / 2) / self.rate if self.rate else warped

    def slope(self, values: Floats) -> Floats:
        """The target's units in one unit of the score, at these values; never below half that at the edge."""
        stretch = np.maximum(1 + self.rate * (values - self.edge), 0.5) / (abs(self.rate) or 1)
        return self.spread * stretch
