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
from .vectors import LANES, empty_rows, filled, load, store

# A set of sites is a vector of 16-bit words: site s is bit `s // LANES` of word `s % LANES`.
SITES = 16 * LANES
LEAF = -1
MOST_LEAVES = 65_535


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
    depth: int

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
        return cls(columns, bounds, thresholds, tests.astype(np.uint32), spans, first_leaf, leaf_nodes, len(levels))

    def leaf_numbers(self, x: Floats) -> Iterator[tuple[slice, Integers]]:
        """Blocks of rows with their (trees, SITES) leaf numbers, which the next block overwrites."""
        passing = empty_rows(int(np.minimum(np.diff(self.bounds), SITES).sum()) + 1, np.uint16)
        beyond = empty_rows(int(np.diff(self.first_leaf).max()) + 1, np.uint16)
        set_of_test = np.empty(len(self.thresholds), np.uint32)
        numbers = empty_rows(16 * (len(self.first_leaf) - 1), np.uint16)
        for rows in job.blocks(len(x), SITES):
            job.checkpoint()
            values = np.ascontiguousarray(x[rows].T[self.columns], np.float32)
            _collect_passing(values, np.argsort(values), self.bounds, self.thresholds, passing, set_of_test)
            _route(passing, set_of_test, self.tests, self.spans, self.first_leaf, beyond, numbers)
            yield rows, numbers.reshape(-1, SITES)


@kernel
def _collect_passing(
    values: Floats, order: Integers, bounds: Integers, thresholds: Floats, passing: Integers, set_of_test: Integers
) -> None:
    """Write the set of sites above each threshold. Thresholds with no site between them share a set."""
    store(passing, 0, filled(0))
    used = 0
    for column in range(len(values)):
        current, remaining = 0, values.shape[1] - 1
        highest = values[column, order[column, remaining]]
        for test in range(bounds[column], bounds[column + 1]):
            if not highest <= thresholds[test]:  # so that a stray NaN, sorted last, spoils only its own site
                used += 1
                store(passing, used, load(passing, current))
                current = used
                while not highest <= thresholds[test]:
                    site = order[column, remaining]
                    passing[current, site % LANES] |= 1 << site // LANES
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
    """Fill `numbers`, 16 rows of LANES sites for each tree."""
    for tree in range(len(first_leaf) - 1):
        leaves = first_leaf[tree + 1] - first_leaf[tree]
        store(beyond, 0, filled(0xFFFF))
        store(beyond, leaves, filled(0))
        # An unsigned index spares numba its check for a negative one.
        for split in range(np.uint64(first_leaf[tree] - tree), np.uint64(first_leaf[tree + 1] - tree - 1)):
            low, middle, high = spans[split, 0], spans[split, 1], spans[split, 2]
            store(beyond, middle, load(beyond, low) & load(passing, set_of_test[tests[split]]) | load(beyond, high))

        rows, parity = range(16 * tree, 16 * tree + 16), filled(0)
        for row in rows:
            store(numbers, row, filled(0))
        for bit in range(15, -1, -1):
            if 1 << bit < leaves:
                for leaf in range(1 << bit, leaves, 2 << bit):
                    parity = parity ^ load(beyond, leaf)
                unread = parity
                for row in rows:
                    store(numbers, row, load(numbers, row) << filled(1) | unread & filled(1))
                    unread = unread >> filled(1)
