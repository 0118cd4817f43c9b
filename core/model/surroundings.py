"""How far a site is from the samples, and how large the errors at the nearest ones were."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Floats, Integers
from ..libraries import scipy
from ..storable import require, storable

NEIGHBOURS = 16
NODES_PER_SAMPLE, MOST_NODES = 12, 100_000
FARTHEST = 50  # sample spacings


@storable
@dataclass(frozen=True)
class Surroundings:
    """Both are tabulated on a lattice, which is many times faster to read than a search for neighbours.

    Node (i, j) lies at `origin + step * (i, j)`. `table[i, j]` holds the distance to the nearest sample in metres,
    and the logarithm of the mean relative error size around it.
    """

    origin: Floats
    step: float
    spacing: float
    table: Floats

    def __post_init__(self) -> None:
        require(self.table.ndim == 3 and min(self.table.shape) == self.table.shape[2] == 2, "the error table is flat")

    def at(self, xy: Floats) -> tuple[Floats, Floats]:
        """The logarithms of the relative distance and of the relative error size, near 0 at a typical site."""
        rows, columns = self.table.shape[:2]
        across, up = ((xy[:, axis] - self.origin[axis]) / self.step for axis in (0, 1))
        u, v = np.clip(across, 0, rows - 1), np.clip(up, 0, columns - 1)
        beyond = self.step * np.sqrt((across - u) ** 2 + (up - v) ** 2)
        i, j = np.minimum(u.astype(np.intp), rows - 2), np.minimum(v.astype(np.intp), columns - 2)
        # As complex numbers, the two are interpolated in one pass.
        pairs, node = np.ascontiguousarray(self.table, float).view(complex).ravel(), i * columns + j
        low, high = (pairs[at] + (pairs[at + 1] - pairs[at]) * (v - j) for at in (node, node + columns))
        both = low + (high - low) * (u - i)
        return _remoteness(both.real + beyond, self.spacing), both.imag


def _remoteness(distances: Floats, spacing: float) -> Floats:
    return np.log(0.5 + 0.5 * np.minimum(distances / spacing, FARTHEST))


def fit_surroundings(
    xy: Floats | None, sizes: Floats, groups: Integers
) -> tuple[Surroundings | None, tuple[Floats, ...]]:
    """From absolute errors whose mean is 1. Also gives what each sample finds among the samples of other groups."""
    if xy is None or len(xy) < 3 or not np.ptp(xy, axis=0).any():
        return None, ()
    tree, extent = scipy.spatial.cKDTree(xy), np.ptp(xy, axis=0)
    extent = np.maximum(extent, extent.max() / 50)
    step = float(np.sqrt(extent.prod() / min(NODES_PER_SAMPLE * len(xy), MOST_NODES)))
    origin, shape = xy.min(axis=0) - step, np.ceil(extent / step).astype(int) + 3
    nodes = origin + step * np.indices(shape).reshape(2, -1).T
    distances, rows = tree.query(nodes, min(NEIGHBOURS, len(xy)))
    table = np.column_stack(_summary(distances, rows, sizes))

    mates = min(int(np.bincount(groups).max()), 4 * NEIGHBOURS)
    distances, rows = tree.query(xy, min(NEIGHBOURS + mates, len(xy)))
    distances[groups[rows] == groups[:, None]] = np.inf
    order = np.argsort(distances, axis=1, kind="stable")[:, :NEIGHBOURS]
    nearest, nearby = _summary(np.take_along_axis(distances, order, 1), np.take_along_axis(rows, order, 1), sizes)
    spacing = max(float(np.median(nearest)), step)
    return Surroundings(origin, step, spacing, table.reshape(*shape, 2)), (_remoteness(nearest, spacing), nearby)


def _summary(distances: Floats, rows: Any, sizes: Floats) -> tuple[Floats, Floats]:
    found = np.isfinite(distances)
    known = np.where(found, distances, 0)
    # Weights that fall to zero at the last neighbour keep the map free of seams.
    weights = found * (1 - known / (known.max(axis=1, keepdims=True) + 1e-9))
    return known[:, 0], np.log(((weights * sizes[rows]).sum(axis=1) + 2) / (weights.sum(axis=1) + 2))
