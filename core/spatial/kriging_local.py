"""Kriging from each site's nearest samples, exactly, a patch of sites at a time.

Sites that lie close together share most of their neighbours. Those are eliminated once for the patch; only the few
that differ are then eliminated for each site, with the sites side by side in the processor's vector lanes.
Everything is in units of the sill, and in coordinates where distance is h.
"""

from functools import cache

import numpy as np

from .. import job
from ..arrays import Flags, Floats, Integers
from ..jit import fast_kernel, kernel
from ..libraries import scipy
from .variogram import SHAPES, Variogram

INTERVALS = 8192
LANES = 256
PATCH_SITES = 150
SITES_AT_ONCE = 2**15


@cache
def _cubics(shape: str) -> Floats:
    """The shape's correlation as cubic pieces, true to about 1e-12, so that the kernel needs no formula of its own."""
    knots = np.linspace(0, 1, 4)
    h = (np.arange(INTERVALS)[:, None] + knots) * SHAPES[shape].reach / INTERVALS
    pieces = np.linalg.solve(np.vander(knots, increasing=True), SHAPES[shape].correlation(h).T).T
    return np.ascontiguousarray(np.vstack([pieces, np.zeros(4)]))


class LocalSolver:
    """Kriging weights of the nearest samples applied to `columns` (samples, q), whose first is 1."""

    def __init__(self, variogram: Variogram, points: Floats, columns: Floats, count: int, local_mean: bool) -> None:
        self.points, self.columns = np.ascontiguousarray(points), np.ascontiguousarray(columns)
        self.count, self.local_mean = count, local_mean
        self.cubics = _cubics(variogram.shape) * variogram.structured_share
        self.per_unit = INTERVALS / SHAPES[variogram.shape].reach
        self.tree = scipy.spatial.cKDTree(points)
        self.radius = float(np.median(self.tree.query(points[:: max(len(points) // 64, 1)], [count + 1])[0]))

    def solve(self, sites: Floats, variance: bool) -> tuple[Floats, Floats]:
        """(n, q) weighted sums of the columns, and the share of the sill that the samples leave unexplained.

        Without `variance`, only the first and last columns are filled.
        """
        wanted = np.arange(self.columns.shape[1]) if variance else np.array([0, -1])
        columns = np.ascontiguousarray(self.columns[:, wanted])
        sums = np.empty((len(sites), 2 * len(wanted) + 1))
        for block in job.blocks(len(sites), SITES_AT_ONCE):
            self._fill(np.ascontiguousarray(sites[block]), columns, sums[block])
        with_site, with_ones, unexplained = sums[:, : len(wanted)], sums[:, len(wanted) : -1], 1 - sums[:, -1]
        if self.local_mean:  # the Lagrange term that makes the weights sum to 1
            multiplier = (1 - with_site[:, 0]) / with_ones[:, 0]
            unexplained += multiplier * (1 - with_site[:, 0])
            with_site = with_site + multiplier[:, None] * with_ones
        weighted = np.zeros((len(sites), self.columns.shape[1]))
        weighted[:, wanted] = with_site
        return weighted, unexplained

    def _fill(self, sites: Floats, columns: Floats, sums: Floats) -> None:
        """Patches whose candidates might miss a true neighbour are tried again smaller, in the end site by site."""
        centred = sites - sites.mean(axis=0)
        area = 12 * np.sqrt(max(np.linalg.det(centred.T @ centred / len(sites)), 0))
        side = min(0.25 * self.radius, np.sqrt(PATCH_SITES * area / len(sites)))
        left: Integers = np.arange(len(sites))
        while len(left):
            job.checkpoint()
            left, starts, centres = _patches(sites, left, side)
            alone = len(centres) == len(left)
            candidates = min(self.count if alone else 2 * self.count + 8, len(self.points))
            distances, rows = self.tree.query(centres, np.arange(1, candidates + 1))
            known = (
                np.full(len(centres), np.inf) if alone or candidates == len(self.points) else distances[:, -1].copy()
            )
            done = np.zeros(len(sites), bool)
            patches = (left, starts, centres, distances, rows.astype(np.int64), known)
            _krige(sites, *patches, self.points, columns, self.count, self.cubics, self.per_unit, sums, done)
            left, side = left[:0] if alone else left[~done[left]], side / 3


def _patches(sites: Floats, rows: Integers, side: float) -> tuple[Integers, Integers, Floats]:
    """The rows in order of their square, where each patch starts, and its centre. Sparse sites stay by themselves."""
    chosen = sites[rows]
    if side > 1e-9 * np.ptp(chosen, axis=0).max() + 1e-12:
        x, y = ((chosen - chosen.min(axis=0)) / side).astype(np.int64).T
        keys = y * (x.max() + 1) + x
        order = np.argsort(keys, kind="stable")
        first = np.append(True, np.diff(keys[order]) != 0)
        if 3 * first.sum() < len(rows):
            position = np.arange(len(rows))
            starts = np.flatnonzero((position - np.maximum.accumulate(position * first)) % LANES == 0)
            bounds = np.append(starts, len(rows))
            return rows[order], bounds, np.add.reduceat(chosen[order], starts) / np.diff(bounds)[:, None]
    return rows, np.arange(len(rows) + 1), chosen


@fast_kernel
def _correlation(cubics: Floats, position: float) -> float:
    position = position if position < INTERVALS else INTERVALS
    i = np.uint64(position)
    t = position - i
    return cubics[i, 0] + t * (cubics[i, 1] + t * (cubics[i, 2] + t * cubics[i, 3]))


@kernel
def _rank(squared: Floats, rows: Integers, sure: int, possible: int, lanes: int, rank: Integers) -> None:
    """Each doubtful candidate's place by distance from each site. Of two equally near, the earlier sample wins."""
    for i in range(possible):
        for s in range(lanes):
            rank[i, s] = sure if i >= sure else 0
    for i in range(sure, possible):
        for j in range(sure, i):
            early, late = (i, j) if rows[i] < rows[j] else (j, i)
            for s in range(lanes):
                nearer = np.int64(squared[early, s] <= squared[late, s])
                rank[late, s] += nearer
                rank[early, s] += 1 - nearer


@fast_kernel
def _eliminate_shared(work: Floats, shared: int, size: int, q: int, lanes: int, totals: Floats) -> None:
    """Gaussian elimination of the first `shared` rows of [site correlations | columns | sample correlations]."""
    totals[:, :lanes] = 0
    for p in range(shared):
        inverse = 1 / max(work[p, lanes + q + p], 1e-10)
        for i in range(p + 1, size):
            f = work[i, lanes + q + p] * inverse
            work[p, lanes + q + i] = work[i, lanes + q + p]
            for c in range(lanes + q + i + 1):
                work[i, c] -= f * work[p, c]
        for c in range(q):
            f = work[p, lanes + c] * inverse
            g = f * work[p, lanes]
            for s in range(lanes):
                totals[c, s] += f * work[p, s]
                totals[q + c, s] += g
        for s in range(lanes):
            totals[2 * q, s] += inverse * work[p, s] * work[p, s]


@fast_kernel
def _eliminate_own(work: Floats, own: Integers, m: int, q: int, lanes: int, small: Floats, totals: Floats) -> None:
    """The same elimination for the `m` rows that each site has in `own`, all sites at once."""
    for i in range(m):
        for s in range(lanes):
            small[i, 0, s] = work[own[i, s], s]
        for c in range(q):
            for s in range(lanes):
                small[i, 1 + c, s] = work[own[i, s], lanes + c]
        for j in range(i + 1):
            for s in range(lanes):
                small[i, 1 + q + j, s] = work[own[i, s], lanes + q + own[j, s]]
    inverse, f = np.empty(lanes), np.empty(lanes)
    for p in range(m):
        for s in range(lanes):
            inverse[s] = 1 / max(small[p, 1 + q + p, s], 1e-10)
            totals[2 * q, s] += inverse[s] * small[p, 0, s] * small[p, 0, s]
        for c in range(q):
            for s in range(lanes):
                totals[c, s] += inverse[s] * small[p, 1 + c, s] * small[p, 0, s]
            for s in range(lanes):
                totals[q + c, s] += inverse[s] * small[p, 1 + c, s] * small[p, 1, s]
        for i in range(p + 1, m):
            for s in range(lanes):
                f[s] = small[i, 1 + q + p, s] * inverse[s]
            for c in range(1 + q):
                for s in range(lanes):
                    small[i, c, s] -= f[s] * small[p, c, s]
            for j in range(p + 1, i + 1):
                for s in range(lanes):
                    small[i, 1 + q + j, s] -= f[s] * small[j, 1 + q + p, s]


@kernel
def _arrange(rank: Integers, possible: int, k: int, lanes: int, used: Integers, own: Integers) -> tuple[int, int]:
    """List in `used` the candidates that all sites take, then those that some do, which `own` lists by site."""
    takers = np.zeros(possible, np.int64)
    shared = 0
    for i in range(possible):
        total = 0
        for s in range(lanes):
            total += rank[i, s] < k
        takers[i] = total
        if total == lanes:
            used[shared] = i
            shared += 1
    size, filled = shared, np.zeros(lanes, np.int64)
    for i in range(possible):
        if 0 < takers[i] < lanes:
            for s in range(lanes):
                own[filled[s], s] = size
                filled[s] += rank[i, s] < k
            used[size] = i
            size += 1
    return shared, size


@fast_kernel
def _krige(
    sites: Floats, order: Integers, starts: Integers, centres: Floats, distances: Floats, candidates: Integers,
    known: Floats, points: Floats, columns: Floats, k: int, cubics: Floats, per_unit: float, sums: Floats, done: Flags,
) -> None:  # fmt: skip
    """For each site write V'C⁻¹c, V'C⁻¹1 and c'C⁻¹c. It is `done` if no sample beyond `known` could be nearer."""
    most, q = candidates.shape[1], columns.shape[1]
    width = np.diff(starts).max()
    x, y, offset, furthest = np.empty(width), np.empty(width), np.empty(width), np.empty(width)
    squared, rank = np.empty((most, width)), np.empty((most, width), np.int64)
    used, own = np.empty(most, np.int64), np.empty((k + 1, width), np.uint32)
    work, totals = np.zeros((most, width + q + most)), np.empty((2 * q + 1, width))
    small = np.empty((k, 1 + q + k, width))
    for patch in range(len(centres)):
        rows, lanes, radius = candidates[patch], starts[patch + 1] - starts[patch], 0.0
        for s in range(lanes):
            x[s], y[s] = sites[order[starts[patch] + s], 0], sites[order[starts[patch] + s], 1]
            offset[s] = np.sqrt((x[s] - centres[patch, 0]) ** 2 + (y[s] - centres[patch, 1]) ** 2)
            radius, furthest[s] = max(radius, 1.000001 * offset[s]), 0
        sure, possible = k, k
        if most > k:
            sure = np.searchsorted(distances[patch], distances[patch, k] - 2 * radius)
            possible = np.searchsorted(distances[patch], distances[patch, k - 1] + 2 * radius, side="right")
        for i in range(possible):
            px, py = points[rows[i], 0], points[rows[i], 1]
            for s in range(lanes):
                squared[i, s] = (x[s] - px) ** 2 + (y[s] - py) ** 2
        _rank(squared, rows, sure, possible, lanes, rank)
        shared, size = _arrange(rank, possible, k, lanes, used, own)
        for i in range(size):
            u, row = used[i], rows[used[i]]
            for s in range(lanes):
                work[i, s] = np.sqrt(squared[u, s]) * per_unit
            for s in range(lanes):
                furthest[s] = max(furthest[s], squared[u, s] * (rank[u, s] < k))
            for s in range(lanes):
                work[i, s] = _correlation(cubics, work[i, s])
            for c in range(q):
                work[i, lanes + c] = columns[row, c]
            for j in range(i):
                other = rows[used[j]]
                gap = (points[row, 0] - points[other, 0]) ** 2 + (points[row, 1] - points[other, 1]) ** 2
                work[i, lanes + q + j] = _correlation(cubics, np.sqrt(gap) * per_unit)
            work[i, lanes + q + i] = 1
        _eliminate_shared(work, shared, size, q, lanes, totals)
        _eliminate_own(work, own, k - shared, q, lanes, small, totals)
        for s in range(lanes):
            site = order[starts[patch] + s]
            done[site] = np.sqrt(furthest[s]) + offset[s] < known[patch]
            for c in range(2 * q + 1):
                sums[site, c] = totals[c, s]
