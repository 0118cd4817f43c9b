"""Ordinary kriging in three dimensions, by PyKrige, of what is left of horizons after their trend with depth."""

import copy
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from .. import job
from ..arrays import Floats, Integers
from ..libraries import pykrige, scipy
from ..storable import require, storable
from .likelihood import Trial, Whitener, descend

NEIGHBOURING_PROFILES = 20
PATCH_PROFILES = 8
HORIZONS_PER_PROFILE = 3
LIKELIHOOD_BLOCK = 160  # horizons
LIKELIHOOD_BLOCKS = 8
TREND_KNOTS = 8
BLOCK = 2000


@storable
@dataclass(frozen=True)
class DepthVariogram:
    """A nugget and two exponential structures, with ranges in metres across.

    One centimetre down counts as `anisotropy` metres across. The short structure mostly carries what the horizons of
    one profile share, and the long one what neighbouring profiles share.
    """

    nugget: float
    sills: tuple[float, float]
    ranges: tuple[float, float]
    anisotropy: float

    def __call__(self, distance: Floats) -> Floats:
        """The semivariance."""
        total, part = np.full(distance.shape, self.nugget + sum(self.sills)), np.empty(distance.shape)
        for sill, reach in zip(self.sills, self.ranges, strict=True):
            np.exp(np.multiply(distance, -1 / reach, out=part), out=part)
            total -= np.multiply(part, sill, out=part)
        return total


@storable
@dataclass(frozen=True)
class DepthKriging:
    """Profiles at `xy` (metres), and their horizons, sorted by `profile`, as points at their middle `depth` (cm)."""

    xy: Floats
    profile: Integers
    depth: Floats
    residuals: Floats
    knots: Floats
    trend: Floats
    variogram: DepthVariogram

    def __post_init__(self) -> None:
        require(self.profile.shape == self.depth.shape == self.residuals.shape, "its horizons do not match")

    def predict(self, xy: Floats, interval: Floats) -> tuple[Floats, Floats]:
        """The mean over a depth interval at each site, and the kriging variance at the interval's middle.

        PyKrige inverts a matrix of all pairs, so it is given one patch of profiles and their neighbours at a time.
        Patches are blended where they meet, by weights that depend on the site alone: neither they nor tiles show.
        """
        middle = float(np.mean(interval))
        distance, nearest = self._tree.query(xy, list(range(1, min(4, len(self.xy)) + 1)))
        weights = np.maximum(np.minimum(distance[:, -1:], 1.5 * distance[:, :1]) - distance, 0) ** 2
        weights[:, 0] += 1e-12
        weights /= weights.sum(axis=1, keepdims=True)
        sites, rank = np.nonzero(weights)
        pairs, index = np.unique(self._patch_of[nearest[sites, rank]] * len(xy) + sites, return_inverse=True)
        shares, (patches, sites) = np.bincount(index, weights[sites, rank]), np.divmod(pairs, len(xy))
        mean, variance = np.zeros(len(xy)), np.zeros(len(xy))
        for members in np.split(np.arange(len(pairs)), np.flatnonzero(np.diff(patches)) + 1) if len(xy) else ():
            kriging = self._local(patches[members[0]], middle)
            for block in job.blocks(len(members), BLOCK):
                job.checkpoint()
                rows, share = sites[members[block]], shares[members[block]]
                z = np.full(len(rows), middle * self.variogram.anisotropy)
                local_mean, local_variance = kriging.execute("points", xy[rows, 0], xy[rows, 1], z)
                mean[rows] += share * np.asarray(local_mean)
                variance[rows] += share * np.asarray(local_variance)
        trend = np.interp(np.linspace(interval[0], interval[1], 41), self.knots, self.trend).mean()
        return mean + trend, np.maximum(variance, 0)

    @cached_property
    def _tree(self) -> Any:
        return scipy.spatial.cKDTree(self.xy)

    @cached_property
    def _patches(self) -> list[Integers]:
        return compact_groups(self.xy, np.ones(len(self.xy)), PATCH_PROFILES)

    @cached_property
    def _patch_of(self) -> Integers:
        patch = np.empty(len(self.xy), np.int64)
        for number, members in enumerate(self._patches):
            patch[members] = number
        return patch

    @cached_property
    def _template(self) -> Any:
        """PyKrige's constructor cross-validates its points, in n^4 time, so it is shown four and the rest set later."""
        corners = np.vstack([np.zeros(3), np.diag([1.0, 2.0, 3.0])]) * self.variogram.ranges[1]
        return pykrige.ok3d.OrdinaryKriging3D(
            *corners.T,
            np.arange(4.0),
            variogram_model="custom",
            variogram_parameters=[],
            variogram_function=lambda _, distance: self.variogram(distance),
            exact_values=False,
        )

    def _local(self, patch: int, depth: float) -> Any:
        """A kriging of the horizons nearest to this depth in the profiles around a patch."""
        around = np.unique(self._tree.query(self.xy[self._patches[patch]], min(NEIGHBOURING_PROFILES, len(self.xy)))[1])
        starts, stops = np.searchsorted(self.profile, [around, around + 1])
        rows = starts[:, None] + np.arange((stops - starts).max())
        gaps = np.where(rows < stops[:, None], np.abs(self.depth.take(rows, mode="clip") - depth), np.inf)
        rows = starts[:, None] + np.argsort(gaps, axis=1, kind="stable")[:, :HORIZONS_PER_PROFILE]
        rows = rows[rows < stops[:, None]]
        kriging = copy.copy(self._template)
        kriging.X_ADJUSTED, kriging.Y_ADJUSTED = self.xy[self.profile[rows]].T
        kriging.Z_ADJUSTED, kriging.VALUES = self.depth[rows] * self.variogram.anisotropy, self.residuals[rows]
        return kriging


def compact_groups(xy: Floats, sizes: Floats, most: float) -> list[Integers]:
    """Halve the points along their longer side until the `sizes` in each group add up to at most `most`."""
    groups: list[Integers] = []
    pending = [np.arange(len(xy))]
    while pending:
        members = pending.pop()
        if len(members) == 1 or sizes[members].sum() <= most:
            groups.append(members)
        else:
            along = xy[members, np.ptp(xy[members], axis=0).argmax()]
            pending += np.array_split(members[np.argsort(along, kind="stable")], 2)
    return groups


def fit_depth_kriging(
    xy: Floats, profile: Integers, depth: Floats, values: Floats, anisotropy: float | None = None
) -> DepthKriging:
    """Fit the trend and the variogram. `profile` indexes `xy` and is sorted; a given `anisotropy` is held fixed."""
    used, profile = np.unique(profile, return_inverse=True)
    xy = xy[used]
    knots = np.unique(np.quantile(depth, np.linspace(0, 1, int(np.clip(len(depth) // 15, 2, TREND_KNOTS)))))
    basis = np.column_stack([np.interp(depth, knots, column) for column in np.eye(len(knots))])
    steps = np.diff(np.eye(len(knots)), axis=0)  # a slight pull between knots settles those that no horizon is near
    trend = np.linalg.solve(basis.T @ basis + 0.01 * steps.T @ steps, basis.T @ values)
    residuals = values - basis @ trend
    return DepthKriging(
        xy, profile, depth, residuals, knots, trend, _fit_variogram(xy, profile, depth, residuals, anisotropy)
    )


def _fit_variogram(
    xy: Floats, profile: Integers, depth: Floats, residuals: Floats, anisotropy: float | None
) -> DepthVariogram:
    """Maximum likelihood over compact blocks of profiles, taken as independent.

    Binned variograms fail here: nearly all close pairs are vertical, and there are few of them beside the others.
    """
    variance = max(float(residuals.var()), 1e-24)
    rows = _likelihood_blocks(xy, profile)
    real = rows >= 0
    across = np.array([scipy.spatial.distance.cdist(each, each, "sqeuclidean") for each in xy[profile[rows]]])
    down = (depth[rows][:, :, None] - depth[rows][:, None]) ** 2
    whitener, paired = Whitener((real * residuals[rows] / variance**0.5)[..., None]), real[:, :, None] & real[:, None]
    spacing = max(float(np.median(scipy.spatial.cKDTree(xy).query(xy, 2)[0][:, 1])), 1e-3)
    extent = max(float(np.hypot(*np.ptp(xy, axis=0))), 10 * spacing)
    distances = lru_cache(1)(lambda stretch: np.sqrt(across + down * stretch**2))
    correlations = lru_cache(4)(lambda reach, stretch: np.exp(distances(stretch) * (-1 / reach)) * paired)

    def trial_at(logs: Floats) -> Trial[DepthVariogram]:
        nugget, short_sill, long_sill, short, long, stretch = np.exp(logs).tolist()
        matrix = correlations(short, stretch) * (short_sill / long_sill)
        matrix += correlations(long, stretch)
        np.multiply(matrix, long_sill, out=whitener.covariances)
        whitener.variances[:] = np.where(real, nugget + short_sill + long_sill, 1)
        (errors,), deviations = whitener.whiten()
        sills = (short_sill * variance, long_sill * variance)
        model = DepthVariogram(nugget * variance, sills, (short, long), stretch)
        return Trial(model, float(errors @ errors + 2 * deviations.sum()), np.append(errors, deviations))

    stretches = (anisotropy, anisotropy) if anisotropy else (spacing / 1e5, extent)
    bounds = np.log([(1e-3, 2), (1e-4, 5), (1e-4, 5), (spacing / 1e3, extent), (spacing / 2, 3 * extent), stretches])
    start = np.log([0.1, 0.45, 0.45, spacing / 2, extent / 6, anisotropy or spacing / 150])
    return descend(trial_at, [start], bounds).model


def _likelihood_blocks(xy: Floats, profile: Integers) -> Integers:
    """(blocks, size) horizons of neighbouring profiles, padded with -1."""
    groups = compact_groups(xy, np.bincount(profile).astype(float), LIKELIHOOD_BLOCK)
    chosen = np.unique(np.linspace(0, len(groups) - 1, LIKELIHOOD_BLOCKS).round().astype(int))
    blocks = [np.flatnonzero(np.isin(profile, groups[at]))[:LIKELIHOOD_BLOCK] for at in chosen]
    size = max(map(len, blocks))
    return np.array([np.pad(rows, (0, size - len(rows)), constant_values=-1) for rows in blocks])
