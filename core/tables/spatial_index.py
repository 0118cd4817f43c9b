"""SQLite's R-tree of a set of points, packed in one go. Adding them one at a time takes longer than writing the rows.

The tree lives in three plain tables, whose format is set out at the top of SQLite's `rtree.c`: `node` has each node's
cells, and `rowid` and `parent` say which node holds each point and each other node.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..arrays import Array, Floats, Integers

CELL = np.dtype([("key", ">i8"), ("box", ">f4", (2, 2))])  # the least and the greatest x, then y
HEADER_BYTES = 4
ROOT = 1


def packed(keys: Integers, xy: Floats, node_bytes: int) -> Iterator[tuple[str, Integers, Array]]:
    """For each level from the leaves up, the names of two tables with the two columns to add to each."""
    size = (node_bytes - HEADER_BYTES) // CELL.itemsize
    node: Any = {"names": ["depth", "count", "cells"], "formats": [">u2", ">u2", (CELL, size)], "itemsize": node_bytes}
    near = xy.astype(np.float32)
    low, high = np.nextafter(near, np.float32(-np.inf)), np.nextafter(near, np.float32(np.inf))
    depth, free = 0, ROOT + 1
    while True:
        order, starts = _tiled(low, size), np.arange(0, len(keys), size)
        is_root = len(starts) == 1
        numbers = np.array([ROOT]) if is_root else free + np.arange(len(starts))
        holders = np.empty(len(keys), np.int64)
        holders[order] = np.repeat(numbers, size)[: len(keys)]
        yield "parent" if depth else "rowid", keys, holders

        low, high = low[order], high[order]
        cells: Array = np.zeros(len(starts) * size, CELL)
        nodes: Array = np.zeros(len(starts), node)
        cells["key"][: len(keys)], cells["box"][: len(keys)] = keys[order], np.stack([low, high], axis=2)
        nodes["depth"], nodes["count"] = depth * is_root, np.diff(starts, append=len(keys))
        nodes["cells"] = cells.reshape(-1, size)
        yield "node", numbers, nodes.view(f"V{node_bytes}")
        if is_root:
            return
        keys, low, high = numbers, np.minimum.reduceat(low, starts), np.maximum.reduceat(high, starts)
        depth, free = depth + 1, free + len(starts)


def _tiled(xy: Array, size: int) -> Integers:
    """An order in which each run of `size` points is compact: strips from west to east, each from south to north."""
    order, strip = np.argsort(xy[:, 0]), size * int(np.ceil((len(xy) / size) ** 0.5))
    return np.concatenate([rows[np.argsort(xy[rows, 1])] for rows in np.split(order, range(strip, len(xy), strip))])
