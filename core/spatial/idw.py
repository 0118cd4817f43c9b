"""Inverse distance weighting."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .. import job
from ..arrays import Floats, Integers
from ..data import location_ids
from ..libraries import scipy
from ..storable import require, storable

SAME_PLACE = 1e-6  # metres
BLOCK_VALUES = 500_000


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
        require(self.xy.shape == (len(self.values), 2) and len(self.values), "weighting has no matching locations")
        require(self.neighbours >= 1, "weighting has no neighbours")

    @cached_property
    def _tree(self) -> Any:
        return scipy.spatial.cKDTree(self.xy)

    def predict(self, xy: Floats) -> Floats:
        """The surface at these sites. It passes through the samples."""
        count = min(self.neighbours, len(self.values))
        surface = np.empty(len(xy))
        for rows in job.blocks(len(xy), BLOCK_VALUES // count):
            surface[rows] = self._mean(*self._nearest(xy[rows], count))
        return surface

    def held_out(self, groups: Integers) -> Floats:
        """The surface at each of its own locations, from the other groups. There must be at least two groups."""
        count = min(self.neighbours + np.unique(groups, return_counts=True)[1].max(), len(self.values))
        surface = np.empty(len(self.values))
        for rows in job.blocks(len(surface), BLOCK_VALUES // count):
            distance, nearest = self._nearest(self.xy[rows], count)
            other = groups[nearest] != groups[rows, None]
            distance[~other | (other.cumsum(axis=1) > self.neighbours)] = np.inf
            surface[rows] = self._mean(distance, nearest)
        return surface

    def _nearest(self, xy: Floats, count: int) -> tuple[Floats, Integers]:
        job.checkpoint()
        distance, nearest = self._tree.query(xy, count)
        return distance.reshape(len(xy), count), nearest.reshape(len(xy), count)

    def _mean(self, distance: Floats, nearest: Integers) -> Floats:
        distance = np.maximum(distance, SAME_PLACE)
        weights = (distance.min(axis=1, keepdims=True) / distance) ** self.power  # at most 1, for any power
        return np.einsum("ij,ij->i", weights, self.values[nearest]) / weights.sum(axis=1)
