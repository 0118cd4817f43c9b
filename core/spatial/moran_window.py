"""Moran's I of the samples within a radius of a site."""

from dataclasses import dataclass

import numpy as np

from .. import job
from ..arrays import Floats, Integers
from ..errors import InputError
from ..jit import kernel
from ..libraries import scipy
from ..storable import require, storable

SMALLEST_WINDOW = 8  # samples, in the median window of the smallest default radius
CROWDED_WINDOW = 500
MOST_IN_WINDOW = 3000
PROBES = 500
BLOCK = 1024


@storable
@dataclass(frozen=True)
class MoranWindow:
    """Moran's I among the samples within `radius` metres of a site. Pairs within `radius` weigh 1 / distance.

    It is 0 where the window holds fewer than three samples, no pair or no variation. Locations are distinct and
    sorted by x, as `merge_replicates` gives them.
    """

    xy: Floats
    values: Floats
    radius: float

    def __post_init__(self) -> None:
        require(self.values.ndim == 1 and self.xy.shape == (len(self.values), 2), "Moran's I has no matching locations")

    def predict(self, xy: Floats) -> Floats:
        """Moran's I around these sites."""
        return self._around(xy, np.full(len(xy), -1), np.zeros(len(self.values), int))

    def held_out(self, groups: Integers) -> Floats:
        """Moran's I around each of its own locations, among the other groups."""
        return self._around(self.xy, groups, groups)

    def _around(self, xy: Floats, own: Integers, groups: Integers) -> Floats:
        x, y, z = (np.array(column, float) for column in (*self.xy.T, self.values))
        sites, own, groups = np.array(xy, float, order="C"), own.astype(np.int64), groups.astype(np.int64)
        result = np.empty(len(xy))
        for rows in job.blocks(len(xy), BLOCK):
            job.checkpoint()
            _moran(x, y, z, groups, float(self.radius), sites[rows], own[rows], result[rows])
        return result


def default_radii(xy: Floats) -> tuple[float, ...]:
    """Radii as 1 : 2 : 4. The first typically holds eight locations, less where dense clusters would crowd the last."""
    radius = float(np.median(_distance_to(xy, SMALLEST_WINDOW)))
    if len(xy) > CROWDED_WINDOW:
        radius = min(radius, _distance_to(xy, CROWDED_WINDOW).min() / 4)
    radius = float(f"{radius:.2g}") or 1.0
    return radius, 2 * radius, 4 * radius


def check_radius(xy: Floats, radius: float) -> None:
    """Refuse a window whose pairs would take too long to sum."""
    if len(xy) > MOST_IN_WINDOW and radius > (widest := _distance_to(xy, MOST_IN_WINDOW).min()):
        raise InputError(
            f"A Moran radius of {radius:g} m holds more than {MOST_IN_WINDOW:,} samples. "
            f"Use at most {widest:.0f} m, or leave the radii unset."
        )


def _distance_to(xy: Floats, rank: int) -> Floats:
    probes = xy[:: len(xy) // PROBES + 1]
    return scipy.spatial.cKDTree(xy).query(probes, [min(rank + 1, len(xy))])[0]


@kernel
def _moran(
    x: Floats, y: Floats, z: Floats, groups: Integers, radius: float, sites: Floats, own: Integers, result: Floats
) -> None:
    """Neighbouring cells share nearly all their samples, so the sums are updated as samples enter and leave.

    They start afresh when a site is half a radius from where they last did, which also keeps rounding from building up.
    """
    near = np.empty(len(x), np.int64)
    inside = np.zeros(len(x), np.bool_)
    count, n, pairs, last_own = 0, 0, 0, -2
    ax, ay, level, largest = np.inf, np.inf, np.nan, 0.0
    s1 = s2 = sw = swz = swzz = 0.0
    r2 = radius * radius
    for s in range(len(sites)):
        px, py = sites[s, 0], sites[s, 1]
        if own[s] != last_own or (px - ax) ** 2 + (py - ay) ** 2 > r2 / 4:
            ax, ay, last_own, level, largest = px, py, own[s], np.nan, 0.0
            count = n = pairs = 0
            s1 = s2 = sw = swz = swzz = 0.0
            for i in range(np.searchsorted(x, px - 1.6 * radius), np.searchsorted(x, px + 1.6 * radius)):
                if groups[i] != last_own and (x[i] - px) ** 2 + (y[i] - py) ** 2 <= 2.3 * r2:
                    near[count], inside[count] = i, False
                    count += 1
        for a in range(count):
            i = near[a]
            if ((x[i] - px) ** 2 + (y[i] - py) ** 2 <= r2) == inside[a]:
                continue
            if np.isnan(level):
                level = z[i]  # sums about a local value do not cancel
            sign = -1 if inside[a] else 1
            zi, w, wz = z[i] - level, 0.0, 0.0
            for b in range(count):
                if inside[b] and b != a:
                    j = near[b]
                    d2 = (x[i] - x[j]) ** 2 + (y[i] - y[j]) ** 2
                    if d2 <= r2:
                        weight = 1 / np.sqrt(d2)
                        w += weight
                        wz += weight * (z[j] - level)
                        pairs += sign
            inside[a] = sign > 0
            n += sign
            s1 += sign * zi
            s2 += sign * zi * zi
            sw += sign * w
            swz += sign * (zi * w + wz)
            swzz += sign * zi * wz
            largest = max(largest, s2)
        result[s] = 0.0
        if n >= 3 and pairs > 0:
            mean = s1 / n
            squares = s2 - s1 * mean
            if squares > 1e-11 * largest:
                result[s] = n * (swzz - mean * swz + mean * mean * sw) / (sw * squares)
