"""Ordinary kriging in three dimensions, by PyKrige, of what is left of horizons after their trend with depth."""

import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .. import job
from ..arrays import Floats, Integers
from ..libraries import pykrige, scipy
from ..storable import require, storable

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

    def covariance(self, distance: Floats) -> Floats:
        """Without the nugget."""
        return self.sills[0] * np.exp(distance / -self.ranges[0]) + self.sills[1] * np.exp(distance / -self.ranges[1])

    def __call__(self, distance: Floats) -> Floats:
        return self.nugget + sum(self.sills) - self.covariance(distance)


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
        rows = np.concatenate(
            [
                start + np.argsort(np.abs(self.depth[start:stop] - depth), kind="stable")[:HORIZONS_PER_PROFILE]
                for start, stop in np.searchsorted(self.profile, [around, around + 1]).T
            ]
        )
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
    groups = compact_groups(xy, np.bincount(profile).astype(float), LIKELIHOOD_BLOCK)
    blocks = []
    for at in np.unique(np.linspace(0, len(groups) - 1, LIKELIHOOD_BLOCKS).round().astype(int)):
        rows = np.flatnonzero(np.isin(profile, groups[at]))[:LIKELIHOOD_BLOCK]
        across = scipy.spatial.distance.cdist(xy[profile[rows]], xy[profile[rows]], "sqeuclidean")
        blocks.append((across, (depth[rows, None] - depth[rows]) ** 2, residuals[rows] / np.sqrt(variance)))
    spacing = max(float(np.median(scipy.spatial.cKDTree(xy).query(xy, 2)[0][:, 1])), 1e-3)
    extent = max(float(np.hypot(*np.ptp(xy, axis=0))), 10 * spacing)

    def model(logs: Floats, scale: float = 1.0) -> DepthVariogram:
        nugget, short_sill, long_sill, short, long, stretch = np.exp(logs).tolist()
        return DepthVariogram(nugget * scale, (short_sill * scale, long_sill * scale), (short, long), stretch)

    def cost(logs: Floats) -> tuple[float, Floats]:
        job.checkpoint()
        terms = [_block_cost(model(logs), *block) for block in blocks]
        return sum(value for value, _ in terms), np.sum([gradient for _, gradient in terms], axis=0)

    stretches = (anisotropy, anisotropy) if anisotropy else (spacing / 1e5, extent)
    bounds = np.log([(1e-3, 2), (1e-4, 5), (1e-4, 5), (spacing / 1e3, extent), (spacing / 2, 3 * extent), stretches])
    start = np.log([0.1, 0.45, 0.45, spacing / 2, extent / 6, anisotropy or spacing / 150])
    found = scipy.optimize.minimize(cost, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"ftol": 1e-5})
    return model(found.x, variance)


def _block_cost(model: DepthVariogram, across: Floats, down: Floats, values: Floats) -> tuple[float, Floats]:
    """Twice the negative log-likelihood, and its gradient in the logarithms of the parameters."""
    vertical = down * model.anisotropy**2
    distance = np.sqrt(across + vertical)
    parts = [sill * np.exp(-distance / reach) for sill, reach in zip(model.sills, model.ranges, strict=True)]
    factor = scipy.linalg.cho_factor(parts[0] + parts[1] + model.nugget * np.eye(len(values)), check_finite=False)
    inverse = scipy.linalg.cho_solve(factor, np.eye(len(values)), check_finite=False)
    dual = inverse @ values
    change = inverse - np.outer(dual, dual)
    slopes = [change * part / reach for part, reach in zip(parts, model.ranges, strict=True)]
    gradient = [
        model.nugget * np.trace(change),
        *(np.vdot(change, part) for part in parts),
        *(np.vdot(slope, distance) for slope in slopes),
        -np.vdot(slopes[0] + slopes[1], vertical / np.maximum(distance, 1e-12)),
    ]
    return float(values @ dual + 2 * np.log(np.diag(factor[0])).sum()), np.array(gradient)
