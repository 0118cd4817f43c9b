"""Variogram models, and the empirical variogram of a set of samples."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .. import job
from ..arrays import Floats, Integers
from ..errors import InputError, listing
from ..storable import require, storable

MOST_PAIRED = 4000  # above this many samples, the empirical variogram takes the pairs of a seeded subset
LAGS = 15
DIRECTIONS = (0.0, 45.0, 90.0, 135.0)


def _spherical(h: Floats) -> Floats:
    """1 - 1.5 h + 0.5 h^3."""
    result = h * h
    result -= 3
    result *= h
    result *= 0.5
    result += 1
    return result


def _exponential(h: Floats) -> Floats:
    """exp(-h)."""
    return np.exp(np.negative(h, out=h), out=h)


def _gaussian(h: Floats) -> Floats:
    """exp(-h^2)."""
    return _exponential(np.square(h, out=h))


def _matern(h: Floats) -> Floats:
    """(1 + h) exp(-h): smoothness 3/2."""
    result = h + 1
    result *= _exponential(h)
    return result


def _matern52(h: Floats) -> Floats:
    """(1 + h + h^2 / 3) exp(-h): smoothness 5/2."""
    return (1 + h + h * h / 3) * _exponential(h)


@dataclass(frozen=True)
class Shape:
    """A correlation as a function of h = distance / range, which it may overwrite. The range is gstat's parameter.

    Correlation is 5 % (or 0) at h = `effective`, and nil to double precision at h = `reach`.
    """

    about: str
    correlation: Callable[[Floats], Floats]
    effective: float
    reach: float


SHAPES = {
    "spherical": Shape("reaches its sill at the range", _spherical, 1.0, 1.0),
    "exponential": Shape("nears its sill at 3 times the range", _exponential, 3.0, 36.0),
    "gaussian": Shape("very smooth; nears its sill at 1.7 times the range", _gaussian, 1.73, 6.0),
    "matern": Shape("smoothness 3/2; nears its sill at 4.7 times the range", _matern, 4.74, 40.0),
    "matern52": Shape("smoothness 5/2; nears its sill at 5.9 times the range", _matern52, 5.92, 44.0),
}


def stretching(angle: float, ratio: float) -> Floats:
    """The matrix M for which `xy @ M` is isotropic, in units of the major axis."""
    sine, cosine = np.sin(np.radians(angle)), np.cos(np.radians(angle))
    return np.array([[sine, cosine / ratio], [cosine, -sine / ratio]])


@storable
@dataclass(frozen=True)
class Variogram:
    """`range` is in metres along the major axis, `angle` degrees clockwise from north, `ratio` minor over major.

    `evidence` is twice the gain in log likelihood over noise; None where the user set the partial sill.
    """

    shape: str
    nugget: float
    partial_sill: float
    range: float
    angle: float = 0.0
    ratio: float = 1.0
    evidence: float | None = None

    def __post_init__(self) -> None:
        numbers = [self.nugget, self.partial_sill, self.range, self.angle, self.ratio]
        require(self.shape in SHAPES and np.isfinite(numbers).all(), "the variogram is unknown")
        require(min(self.nugget, self.partial_sill) >= 0 < min(self.range, self.ratio), "the variogram is impossible")

    @property
    def sill(self) -> float:
        return self.nugget + self.partial_sill

    @property
    def structured_share(self) -> float:
        """The part of the sill that is not nugget."""
        return self.partial_sill / self.sill if self.partial_sill else 0.0

    @property
    def effective_range(self) -> float:
        return self.range * SHAPES[self.shape].effective

    @property
    def has_structure(self) -> bool:
        """Whether the samples differ from noise, at about the 5 % level."""
        return self.partial_sill > 0 and (self.evidence is None or self.evidence > 6)

    def isotropic(self, xy: Floats) -> Floats:
        """Coordinates in which distance is h."""
        return xy @ (stretching(self.angle, self.ratio) / self.range)

    def correlation(self, h: Floats) -> Floats:
        """The structured part's correlation. `h` is overwritten."""
        shape = SHAPES[self.shape]
        return shape.correlation(np.minimum(h, shape.reach, out=h))

    def semivariance(self, distance: Floats, direction: float | None = None) -> Floats:
        """At positive distances in metres, along `direction` or else along the major axis."""
        along = np.radians(self.angle if direction is None else direction)
        step = np.linalg.norm(self.isotropic(np.array([np.sin(along), np.cos(along)])))
        return self.nugget + self.partial_sill * (1 - self.correlation(distance * step))


@storable
@dataclass(frozen=True)
class KrigingSettings:
    """What the user holds fixed; None is fitted or chosen. `neighbours` 0 means all samples.

    With `anisotropy`, a direction and ratio are fitted and kept if the samples bear them out.
    """

    shape: str = "auto"
    nugget: float | None = None
    partial_sill: float | None = None
    range: float | None = None
    neighbours: int | None = None
    anisotropy: bool = False
    angle: float | None = None
    ratio: float | None = None

    def __post_init__(self) -> None:
        if self.shape not in ("auto", *SHAPES):
            raise InputError(f"There is no variogram '{self.shape}'. Choose one of {listing(['auto', *SHAPES])}.")
        if self.range is not None and self.range <= 0:
            raise InputError("RANGE must be above 0. Leave it unset to have it fitted.")
        if self.nugget == 0 and self.partial_sill == 0:
            raise InputError("NUGGET and PARTIAL_SILL cannot both be 0. Leave them unset to have them fitted.")
        if (self.angle is None) != (self.ratio is None) or not 0 < (1 if self.ratio is None else self.ratio) <= 1:
            raise InputError("Give both ANISOTROPY_ANGLE and an ANISOTROPY_RATIO above 0 and up to 1, or neither.")


@dataclass(frozen=True)
class Lags:
    """The mean distance, semivariance and number of pairs of each distance class that has any."""

    direction: float | None
    distance: Floats
    semivariance: Floats
    pairs: Integers


def empirical_variogram(
    xy: Floats, values: Floats, cutoff: float | None = None, lags: int = LAGS, directional: bool = False
) -> list[Lags]:
    """Matheron's estimate in all directions and, if `directional`, within 22.5 degrees of each of `DIRECTIONS`.

    As in gstat, the cutoff defaults to a third of the samples' diagonal.
    """
    cutoff = cutoff or float(np.hypot(*np.ptp(xy, axis=0))) / 3 or 1.0
    if len(xy) > MOST_PAIRED:
        subset = np.random.default_rng(0).choice(len(xy), MOST_PAIRED, replace=False)
        xy, values = xy[subset], values[subset]
    order = np.argsort(xy[:, 0], kind="stable")  # a row's partners within the cutoff are then among the next rows
    sectors, (x, y), values = len(DIRECTIONS) if directional else 1, np.ascontiguousarray(xy[order].T), values[order]

    def sums(rows: slice) -> Floats:
        later = slice(rows.start, np.searchsorted(x, x[rows.stop - 1] + cutoff, "right"))
        east, north = x[later] - x[rows, None], y[later] - y[rows, None]
        squared = east * east + north * north
        kept = np.triu((squared <= cutoff**2) & (squared > 0), 1)
        distance = np.sqrt(squared[kept])
        index = np.minimum(np.ceil(distance * (lags / cutoff)).astype(int), lags) - 1
        if directional:
            index += lags * (np.rint(np.arctan2(east[kept], north[kept]) * (4 / np.pi)).astype(int) % sectors)
        halves = 0.5 * (values[later] - values[rows, None])[kept] ** 2
        return np.array([np.bincount(index, term, sectors * lags) for term in (None, distance, halves)])

    totals = np.sum(list(job.parallel_map(sums, job.blocks(len(xy), 64))), axis=0).reshape(3, sectors, lags)

    def lags_of(direction: float | None, table: Floats) -> Lags:
        pairs, distance, halves = table[:, table[0] > 0]
        return Lags(direction, distance / pairs, halves / pairs, pairs.astype(int))

    by_direction = [lags_of(angle, totals[:, i]) for i, angle in enumerate(DIRECTIONS)] if directional else []
    return [lags_of(None, totals.sum(axis=1)), *by_direction]
