"""Finds the leaf of every tree for 1,024 sites at once, with one bit for each site.

Number a tree's leaves from the left, and let `beyond[j]` be the set of sites whose leaf is j or later. A node that
splits the leaves from `low` to `high` at `middle` gives

    beyond[middle] = beyond[low] where the site passes the node's threshold, and beyond[high] where it does not,

which is a few vector instructions for all the sites, and no branch. The sites that pass each threshold come from one
sort of each covariate. Bit b of a site's leaf number is then the parity of `beyond[j]` over the multiples j of 2^b.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .. import job
from ..arrays import Floats, Integers
from ..jit import kernel

LEAF = -1
MOST_LEAVES = 65_535
# A set of sites is LANES words of 16 bits: site s is bit s // LANES of word s % LANES.
LANES = 64
SITES = 16 * LANES


@dataclass(frozen=True)
class Router:
    """Trees rearranged for `leaf_numbers`.

    The distinct thresholds of column `columns[c]` fall from `thresholds[bounds[c]]` to before `bounds[c + 1]`. Each
    split has a `test`, its place among those, and `spans`, its low, middle and high. Tree t has the leaves from
    `first_leaf[t]` in `leaf_nodes`, and the splits from `first_leaf[t] - t`.
    """

    columns: Integers
    bounds: Integers
    thresholds: Floats
    tests: Integers
    spans: Integers
    first_leaf: Integers
    leaf_nodes: Integers

    @classmethod
    def of(cls, starts: Integers, feature: Integers, threshold: Floats, children: Integers) -> "Router":
        """Arrange the arrays of a valid `Trees`, a level of all trees at a time."""
        root = np.repeat(starts[:-1], np.diff(starts))
        left, right = children[:, 0] + root, children[:, 1] + root
        levels, nodes = [], starts[:-1]
        while len(nodes := nodes[feature[nodes] != LEAF]):
            levels.append(nodes)
            nodes = np.concatenate([left[nodes], right[nodes]])
        size, low = np.ones(len(feature), np.int32), np.zeros(len(feature), np.int32)
        for nodes in reversed(levels):
            size[nodes] = size[left[nodes]] + size[right[nodes]]
        for nodes in levels:
            low[left[nodes]], low[right[nodes]] = low[nodes], low[nodes] + size[left[nodes]]

        # Within a tree, go level by level: then a step seldom waits for the one before it.
        splits = np.concatenate([starts[:0], *levels])
        splits = splits[np.argsort(root[splits], kind="stable")]
        spans = np.column_stack([low[splits], low[right[splits]], low[splits] + size[splits]]).astype(np.uint16)
        first_leaf = np.append(0, np.cumsum(size[starts[:-1]], dtype=np.int64))
        leaves = np.flatnonzero(feature == LEAF)
        leaf_nodes = np.empty(len(leaves), np.int32)
        leaf_nodes[np.repeat(first_leaf[:-1], np.diff(first_leaf)) + low[leaves]] = leaves

        distinct, falling = np.unique(-threshold[splits], return_inverse=True)
        keys, tests = np.unique(feature[splits].astype(np.int64) << 32 | falling, return_inverse=True)
        columns, bounds = np.unique(keys >> 32, return_index=True)
        thresholds = -distinct[keys & 0xFFFFFFFF]
        bounds = np.append(bounds, len(keys)).astype(np.int64)
        return cls(columns, bounds, thresholds, tests.astype(np.uint32), spans, first_leaf, leaf_nodes)

    def leaf_numbers(self, x: Floats) -> Iterator[tuple[slice, Integers]]:
        """Blocks of rows with their (trees, SITES) leaf numbers, which the next block overwrites."""
        passing = _aligned_sets(int(np.minimum(np.diff(self.bounds), SITES).sum()) + 1)
        beyond = _aligned_sets(int(np.diff(self.first_leaf).max()) + 2)
        set_of_test = np.empty(len(self.thresholds), np.uint32)
        numbers = np.empty((len(self.first_leaf) - 1, SITES), np.uint16)
        for rows in job.blocks(len(x), SITES):
            job.checkpoint()
            values = np.ascontiguousarray(x[rows].T[self.columns], np.float32)
            _collect_passing(values, np.argsort(values), self.bounds, self.thresholds, passing, set_of_test)
            _route(passing, set_of_test, self.tests, self.spans, self.first_leaf, beyond, numbers)
            yield rows, numbers


def _aligned_sets(count: int) -> Integers:
    """Room for sets of sites that start on cache lines: a vector load across two lines costs double."""
    words = np.empty((count + 1) * LANES, np.uint16)
    skipped = -words.ctypes.data % 64 // 2
    return words[skipped : skipped + count * LANES]


@kernel
def _collect_passing(
    values: Floats, order: Integers, bounds: Integers, thresholds: Floats, passing: Integers, set_of_test: Integers
) -> None:
    """Write the set of sites above each threshold. Thresholds with no site between them share a set."""
    for lane in range(LANES):
        passing[lane] = 0
    free = np.uint64(0)
    for column in range(len(values)):
        current, remaining = np.uint64(0), values.shape[1] - 1
        highest = values[column, order[column, remaining]]
        for test in range(np.uint64(bounds[column]), np.uint64(bounds[column + 1])):
            if not highest <= thresholds[test]:  # so that a stray NaN, sorted last, spoils only its own site
                free += np.uint64(LANES)
                for lane in range(np.uint64(LANES)):
                    passing[free + lane] = passing[current + lane]
                current = free
                while not highest <= thresholds[test]:
                    site = np.uint64(order[column, remaining])
                    passing[current + site % np.uint64(LANES)] |= np.uint64(1) << site // np.uint64(LANES)
                    remaining -= 1
                    highest = values[column, order[column, remaining]] if remaining >= 0 else np.float32(-np.inf)
            set_of_test[test] = current


@kernel
def _route(
    passing: Integers,
    set_of_test: Integers,
    tests: Integers,
    spans: Integers,
    first_leaf: Integers,
    beyond: Integers,
    numbers: Integers,
) -> None:
    # Unsigned indices spare numba its check for negative ones, which would keep these loops from vectorising.
    lanes = np.uint64(LANES)
    parity = np.empty(LANES, np.uint16)
    for tree in range(len(numbers)):
        leaves = first_leaf[tree + 1] - first_leaf[tree]
        for lane in range(lanes):
            beyond[lane] = 0xFFFF
            beyond[np.uint64(leaves) * lanes + lane] = 0
        for split in range(np.uint64(first_leaf[tree] - tree), np.uint64(first_leaf[tree + 1] - tree - 1)):
            test = np.uint64(set_of_test[tests[split]])
            low, middle, high = spans[split, 0] * lanes, spans[split, 1] * lanes, spans[split, 2] * lanes
            for lane in range(lanes):
                beyond[middle + lane] = beyond[low + lane] & passing[test + lane] | beyond[high + lane]

        own = numbers[tree]
        for site in range(SITES):
            own[site] = 0
        for lane in range(lanes):
            parity[lane] = 0
        for bit in range(15, -1, -1):
            if 1 << bit < leaves:
                for leaf in range(1 << bit, leaves, 2 << bit):
                    for lane in range(lanes):
                        parity[lane] ^= beyond[np.uint64(leaf) * lanes + lane]
                for place in range(np.uint64(16)):
                    flag, value = np.uint16(np.uint64(1) << place), np.uint16(1 << bit)
                    for lane in range(lanes):
                        own[place * lanes + lane] |= value if np.uint16(parity[lane] & flag) else np.uint16(0)
