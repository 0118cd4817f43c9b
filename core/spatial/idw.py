"""Inverse distance weighting."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .. import job
from ..arrays import Floats, Integers
from ..data import location_ids
from ..jit import kernel
from ..libraries import scipy
from ..storable import require, storable

SAME_PLACE = 1e-6  # metres
BLOCK_VALUES = 200_000
RUNS = (32, 8, 1)


def merge_replicates(xy: Floats, values: Floats) -> tuple[Floats, Floats, Integers, Integers]:
    """The distinct locations in order of x, the mean value at each, the first row of each, and each row's location."""
    place = location_ids(xy)
    first = np.unique(place, return_index=True)[1]
    return xy[first], np.bincount(place, values) / np.bincount(place), first, place


@storable
@dataclass(frozen=True)
class InverseDistance:
    """The mean of the nearest `neighbours` values, weighted by distance to the power of minus `power`."""

    xy: Floats
    values: Floats
    neighbours: int
    power: float

    def __post_init__(self) -> None:
        matching = self.values.ndim == 1 and self.xy.shape == (len(self.values), 2)
        require(matching and len(self.values), "weighting has no matching locations")
        require(self.neighbours >= 1, "weighting has no neighbours")

    @cached_property
    def _tree(self) -> Any:
        return scipy.spatial.cKDTree(self.xy)

    @cached_property
    def _samples(self) -> Floats:
        return np.array(np.column_stack([self.xy, self.values]), float, order="C")

    def predict(self, xy: Floats) -> Floats:
        """The surface at these sites. It passes through the samples.

        A run of neighbouring cells shares one search for candidates. Sites whose true neighbours might not be among
        those are tried again in shorter runs, and in the end alone.
        """
        count = min(2 * self.neighbours + 8, len(self.values))
        surface = np.full(len(xy), np.nan)
        for run in RUNS:
            left = np.flatnonzero(np.isnan(surface))
            for block in job.blocks(len(left), BLOCK_VALUES // count * run):
                sites = np.array(xy[left[block]], float, order="C")
                centres = sites[np.minimum(np.arange(0, len(sites), run) + run // 2, len(sites) - 1)]
                distance, nearest = self._nearest(centres, count)
                reach = distance[:, -1] + (np.inf if run == 1 or count == len(self.values) else 0)
                surface[left[block]] = self._means(sites, run, centres, nearest, reach)
        return surface

    def held_out(self, groups: Integers) -> Floats:
        """The surface at each of its own locations, from the other groups. There must be at least two groups."""
        count = min(2 * self.neighbours + 8 + np.unique(groups, return_counts=True)[1].max(), len(self.values))
        surface = np.empty(len(self.values))
        for rows in job.blocks(len(surface), BLOCK_VALUES // count):
            sites = np.array(self.xy[rows], float, order="C")
            nearest = self._nearest(sites, count)[1]
            nearest[groups[nearest] == groups[rows, None]] = -1
            surface[rows] = self._means(sites, 1, sites, nearest, np.full(len(sites), np.inf))
        return surface

    def _nearest(self, xy: Floats, count: int) -> tuple[Floats, Integers]:
        job.checkpoint()
        distance, nearest = self._tree.query(xy, np.arange(1, count + 1))
        return distance, nearest.astype(np.int64)

    def _means(self, sites: Floats, run: int, centres: Floats, nearest: Integers, reach: Floats) -> Floats:
        weighting = int(self.neighbours), float(self.power)
        return _weighted_means(sites, run, centres, nearest, reach, self._samples, *weighting)


@kernel
def _weighted_means(
    sites: Floats, run: int, centres: Floats, nearest: Integers, reach: Floats, samples: Floats, most: int, power: float
) -> Floats:
    """Each `run` of sites has the candidates `nearest` (-1 for none): all samples within `reach` of its centre.

    A site that may have a neighbour beyond that gets NaN. Of samples equally near, the earlier one counts.
    """
    means = np.full(len(sites), np.nan)
    rows, squared = np.empty(nearest.shape[1], np.int64), np.empty(nearest.shape[1])
    for patch in range(len(centres)):
        count = 0
        for row in nearest[patch]:
            rows[count] = row
            count += row >= 0
        used = min(most, count)
        for s in range(patch * run, min((patch + 1) * run, len(sites))):
            x, y = sites[s, 0], sites[s, 1]
            for i in range(count):  # an insertion sort, as the last site's order is nearly right
                row, j = rows[i], i
                d2 = max((samples[row, 0] - x) ** 2 + (samples[row, 1] - y) ** 2, SAME_PLACE**2)
                while j and (squared[j - 1] > d2 or (squared[j - 1] == d2 and rows[j - 1] > row)):
                    squared[j], rows[j] = squared[j - 1], rows[j - 1]
                    j -= 1
                squared[j], rows[j] = d2, row
            offset = np.sqrt((x - centres[patch, 0]) ** 2 + (y - centres[patch, 1]) ** 2)
            if used and np.sqrt(squared[used - 1]) + offset < reach[patch]:
                total = weights = 0.0
                for i in range(used):
                    ratio = squared[0] / squared[i]  # at most 1, so that no power overflows
                    weight = ratio if power == 2 else np.sqrt(ratio) if power == 1 else ratio ** (power / 2)
                    total += weight * samples[rows[i], 2]
                    weights += weight
                means[s] = total / weights
    return means
