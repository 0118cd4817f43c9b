"""Variogram models, and the empirical variogram of a set of samples."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from .. import job
from ..arrays import Floats, Integers
from ..errors import InputError, listing
from ..libraries import scipy
from ..storable import require, storable

MOST_PAIRED = 4000  # above this many samples, the empirical variogram takes the pairs of a seeded subset
LAGS = 15
DIRECTIONS = (0.0, 45.0, 90.0, 135.0)
SECTOR_EDGES = np.cos(np.radians(np.add(DIRECTIONS, 22.5)))
ROWS_AT_ONCE = 64
SHARES = 4  # of the pairs, for threads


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
        require(self.shape in SHAPES and math.isfinite(sum(numbers)), "the variogram is unknown")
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
    order = scipy.spatial.cKDTree(xy).indices  # neighbours in this order are neighbours in space
    points, values = (xy[order] - xy[0]) * (lags / cutoff * (1 - 1e-12)), values[order]
    blocks = job.blocks(len(xy), ROWS_AT_ONCE)
    shares = [blocks[at::SHARES] for at in range(SHARES)] if len(xy) > 1000 else [blocks]
    totals = np.sum(list(job.parallel_map(partial(_pair_sums, points, values, lags, directional), shares)), axis=0)

    def lags_of(direction: float | None, table: Floats) -> Lags:
        pairs, distance, squares = table[:, table[0] > 0]
        return Lags(direction, distance / pairs * cutoff / lags, squares / (2 * pairs), pairs.astype(int))

    sectors = enumerate(DIRECTIONS if directional else ())  # the last sector, to the south, is the first again
    by_direction = [lags_of(angle, totals[:, at :: len(DIRECTIONS)].sum(axis=1)) for at, angle in sectors]
    return [lags_of(None, totals.sum(axis=1)), *by_direction]


def _pair_sums(points: Floats, values: Floats, lags: int, directional: bool, blocks: list[slice]) -> Floats:
    """The (3, sectors, lags) counts, distances and squared differences of these rows' pairs with later ones.

    A class is 1 wide. Picking pairs out costs more than counting them, so one more at either end takes the unwanted.
    """
    shape = (len(SECTOR_EDGES) + 1 if directional else 1, lags + 2)
    sums = np.zeros((3, shape[0] * shape[1]))
    scratch = np.empty((3, ROWS_AT_ONCE * len(points)))  # fresh memory for each block would double the time
    for rows in blocks:
        own = points[rows]
        gaps = scipy.spatial.distance.cdist(own.mean(axis=0)[None], points[rows.start :])[0]
        later = rows.start + np.flatnonzero(gaps <= gaps[: len(own)].max() + lags)
        distance, work, index = scratch[:, : len(own) * len(later)].reshape(3, len(own), -1)
        scipy.spatial.distance.cdist(own, points[later], out=distance)
        distance[:, : len(own)] = np.triu(distance[:, : len(own)])
        index = index.view(np.int64)
        index[:] = np.ceil(np.minimum(distance, lags + 1, out=work), out=work)
        if directional:
            with np.errstate(invalid="ignore", divide="ignore"):
                cosine = np.divide(np.subtract(points[later, 1], own[:, 1, None], out=work), distance, out=work)
            sector = sum((cosine < edge).view(np.int8) for edge in SECTOR_EDGES)
            westward = (points[later, 0] < own[:, 0, None]).view(np.int8)
            index += np.abs(len(SECTOR_EDGES) * westward - sector).astype(np.int32) * shape[1]
        squares = np.square(np.subtract(values[later], values[rows, None], out=work), out=work)
        sums += [np.bincount(index.ravel(), term, sums.shape[1]) for term in (None, distance.ravel(), squares.ravel())]
    return sums.reshape(3, *shape)[..., 1:-1]
