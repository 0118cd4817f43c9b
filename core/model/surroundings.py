"""How far a site is from the samples, and how large the errors at the nearest ones were."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..arrays import Array, Floats, Integers
from ..libraries import scipy
from ..storable import require, storable

NEIGHBOURS = 16
NODES_PER_SAMPLE, MOST_NODES = 12, 100_000
FARTHEST = 50  # sample spacings


@storable
@dataclass(frozen=True)
class Surroundings:
    """Both are read from a lattice over the samples, which is many times faster than a search for neighbours.

    `sizes` are the relative error sizes at `xy`, and `spacing` is the usual gap between samples in metres.
    A node is worked out when a site first needs it, as a validation fold needs very few.
    """

    xy: Floats
    sizes: Floats
    spacing: float

    def __post_init__(self) -> None:
        require(self.xy.shape == (len(self.sizes), 2) and len(self.sizes) > 2, "the errors have no locations")
        require(np.isfinite(self.xy).all() and np.ptp(self.xy, axis=0).any(), "the errors have no locations")

    @cached_property
    def _nodes(self) -> tuple[Any, Floats, float, Array]:
        """The samples' tree, and the lattice's origin, step and table.

        A node holds the distance to the nearest sample and the logarithm of the mean size around it as one complex
        number, so that the two are interpolated in one pass.
        """
        origin, step, shape = _lattice(self.xy)
        return scipy.spatial.cKDTree(self.xy), origin, step, np.full(shape, complex(np.nan, np.nan))

    def at(self, xy: Floats) -> tuple[Floats, Floats]:
        """The logarithms of the relative distance and of the relative error size, near 0 at a typical site."""
        tree, origin, step, table = self._nodes
        (rows, columns), pairs = table.shape, table.ravel()
        across, up = ((xy[:, axis] - origin[axis]) / step for axis in (0, 1))
        u, v = np.clip(across, 0, rows - 1), np.clip(up, 0, columns - 1)
        beyond = step * np.sqrt((across - u) ** 2 + (up - v) ** 2)
        i, j = np.minimum(u.astype(np.intp), rows - 2), np.minimum(v.astype(np.intp), columns - 2)
        node = i * columns + j
        corners = np.unique(np.flatnonzero(np.bincount(node))[:, None] + [0, 1, columns, columns + 1])
        if len(new := corners[np.isnan(pairs[corners])]):
            found = tree.query(origin + step * np.column_stack(np.divmod(new, columns)), min(NEIGHBOURS, len(self.xy)))
            nearest, nearby = _summary(found[0], found[1], self.sizes)
            pairs[new] = nearest + 1j * nearby
        low, high = (pairs[at] + (pairs[at + 1] - pairs[at]) * (v - j) for at in (node, node + columns))
        both = low + (high - low) * (u - i)
        return _remoteness(both.real + beyond, self.spacing), both.imag


def _lattice(xy: Floats) -> tuple[Floats, float, Integers]:
    extent = np.ptp(xy, axis=0)
    extent = np.maximum(extent, extent.max() / 50)
    step = float(np.sqrt(extent.prod() / min(NODES_PER_SAMPLE * len(xy), MOST_NODES)))
    return xy.min(axis=0) - step, step, np.ceil(extent / step).astype(int) + 3


def _remoteness(distances: Floats, spacing: float) -> Floats:
    return np.log(0.5 + 0.5 * np.minimum(distances / spacing, FARTHEST))


def fit_surroundings(
    xy: Floats | None, sizes: Floats, groups: Integers
) -> tuple[Surroundings | None, tuple[Floats, ...]]:
    """From absolute errors whose mean is 1. Also gives what each sample finds among the samples of other groups."""
    if xy is None or len(xy) < 3 or not np.ptp(xy, axis=0).any():
        return None, ()
    mates = min(int(np.bincount(groups).max()), 4 * NEIGHBOURS)
    distances, rows = scipy.spatial.cKDTree(xy).query(xy, min(NEIGHBOURS + mates, len(xy)))
    distances[groups[rows] == groups[:, None]] = np.inf
    order = np.argsort(distances, axis=1, kind="stable")[:, :NEIGHBOURS]
    nearest, nearby = _summary(np.take_along_axis(distances, order, 1), np.take_along_axis(rows, order, 1), sizes)
    spacing = max(float(np.median(nearest)), _lattice(xy)[1])
    return Surroundings(xy, sizes, spacing), (_remoteness(nearest, spacing), nearby)


def _summary(distances: Floats, rows: Any, sizes: Floats) -> tuple[Floats, Floats]:
    found = np.isfinite(distances)
    known = np.where(found, distances, 0)
    # Weights that fall to zero at the last neighbour keep the map free of seams.
    weights = found * (1 - known / (known.max(axis=1, keepdims=True) + 1e-9))
    return known[:, 0], np.log(((weights * sizes[rows]).sum(axis=1) + 2) / (weights.sum(axis=1) + 2))
