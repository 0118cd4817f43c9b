"""Sink filling by priority flood (Wang and Liu 2006), leaving every flat with a slight fall to its outlet."""

from typing import NamedTuple

import numpy as np

from .. import job
from ..arrays import Array, Flags, Floats, Integers
from ..jit import kernel
from .surface import RING

LEAST_FALL = 1e-5  # a centimetre in a kilometre
CELLS_A_CALL = 2_000_000  # between looks at the cancel button
CELLS_A_BUCKET = 8
CELL_BITS = 32
LONGEST_CLIMB = 1 << 15  # cells: they are still in the processor's cache when looked at again
KINDS = np.array([2 * abs(row) + abs(column) - 1 for row, column in RING])  # of step: across, down or diagonal


def neighbour_offsets(width: int) -> Integers:
    """Steps to the eight neighbours in a flattened array."""
    return np.array([row * width + column for row, column in RING])


def neighbour_distances(dx: Floats, dy: Floats) -> Floats:
    """Metres to the eight neighbours, for each row."""
    return np.column_stack([np.hypot(row * dy, column * dx) for row, column in RING])


class _Waiting(NamedTuple):
    """The cells that have their final height and a neighbour that has not. The lowest is always taken next.

    Those that kept their height wait in buckets, chained from `first` through `following`, and only the lowest bucket
    is sorted, in `heap`. Those that were raised by one kind of step arise in order, so each kind needs only a line.
    """

    first: Array
    following: Array
    scale: tuple[float, float, int]
    heap: Array
    lines: Array
    heads: Integers
    tails: Integers


def fill_sinks(framed: Floats, dx: float, dy: float) -> None:
    """Raise cells, in place, until each has a strictly lower neighbour or lies beside nodata, where water leaves.

    `framed` holds float32 heights in metres inside a frame of NaN one cell wide. Cells that already drain keep
    their heights.
    """
    z = framed.reshape(-1)
    lowest, highest = float(np.fmin.reduce(z)), float(np.fmax.reduce(z))
    offsets = neighbour_offsets(framed.shape[1])
    falls = (LEAST_FALL * neighbour_distances(np.array([dx]), np.array([dy]))[0]).astype(np.float32)
    buckets = min(len(z) // CELLS_A_BUCKET + 1, 1 << 18)
    waiting = _Waiting(
        np.full(buckets, -1, np.int32),
        np.empty(len(z), np.int32),
        (lowest, (buckets - 1) / max(highest - lowest, 1.0), buckets - 1),
        np.empty(len(z), np.int64),
        np.empty((3, len(z)), np.int32),
        *np.zeros((2, 3), np.int64),
    )
    reached = np.isnan(z)
    _queue_outlets(z, reached, offsets, waiting)
    bucket, size = -1, 0
    while bucket < buckets:
        bucket, size = _flood(z, reached, offsets, falls, waiting, bucket, size)
        job.progress(bucket / buckets)


@kernel
def _bucket(height: float, scale: tuple[float, float, int]) -> int:
    lowest, buckets_a_metre, last = scale
    return min(int((height - lowest) * buckets_a_metre), last)


@kernel
def _queue_outlets(z: Floats, reached: Flags, offsets: Integers, waiting: _Waiting) -> None:
    for void in range(len(z)):
        if np.isnan(z[void]):
            for offset in offsets:
                cell = void + offset
                if 0 <= cell < len(z) and not reached[cell]:
                    reached[cell] = True
                    bucket = _bucket(z[cell], waiting.scale)
                    waiting.following[cell], waiting.first[bucket] = waiting.first[bucket], cell


@kernel
def _flood(
    z: Floats, reached: Flags, offsets: Integers, falls: Floats, waiting: _Waiting, bucket: int, size: int
) -> tuple[int, int]:
    """Flood about `CELLS_A_CALL` more cells, and return the bucket and heap size to go on from."""
    first, following, scale, heap, lines, heads, tails = waiting
    bits, trail, done = z.view(np.int32), np.empty(LONGEST_CLIMB + 8, np.int64), 0
    while done < CELLS_A_CALL:
        level, source, cell = np.float32(np.inf), -1, 0
        if size:
            cell = heap[0] & ((1 << CELL_BITS) - 1)
            level = z[cell]
        for kind in range(3):
            if heads[kind] == tails[kind]:
                heads[kind] = tails[kind] = 0
            elif z[lines[kind, heads[kind]]] < level:
                source, cell = kind, lines[kind, heads[kind]]
                level = z[cell]
        if size == 0 and (source < 0 or _bucket(level, scale) > bucket):
            bucket += 1
            if bucket == len(first):
                break
            cell = first[bucket]
            while cell >= 0:
                _push(heap, size, _key(bits[cell], cell))
                size += 1
                cell = following[cell]
            continue
        if source < 0:
            size -= 1
            _pop(heap, size)
        else:
            heads[source] += 1
        length = 0
        for way in range(8):
            other = np.uint64(cell + offsets[way])
            if reached[other]:
                continue
            reached[other] = True
            if z[other] > level:
                trail[length] = other
                length += 1
                continue
            z[other] = level + falls[way]
            if z[other] == level:  # the fall is finer than float32 at this height: take the next number up
                bits[other] += 1 if level > 0 else -1
            lines[KINDS[way], tails[KINDS[way]]] = other
            tails[KINDS[way]] += 1
        done += 1
        if length:
            length = _climb(z, reached, offsets, trail, length)
            done += length
        for step in range(length):
            cell, enclosed = trail[step], True
            for way in range(8):
                enclosed &= reached[np.uint64(cell + offsets[way])]
            if enclosed:
                continue
            later = _bucket(z[cell], scale)
            if later > bucket:
                following[cell], first[later] = first[later], cell
            else:
                _push(heap, size, _key(bits[cell], cell))
                size += 1
    return bucket, size


@kernel
def _climb(z: Floats, reached: Flags, offsets: Integers, trail: Integers, length: int) -> int:
    """Extend `trail` by the ground that rises from it, which drains whatever the order. Returns its new length."""
    step = 0
    while step < length < LONGEST_CLIMB:
        cell = trail[step]
        step += 1
        for way in range(8):
            other = np.uint64(cell + offsets[way])
            rises = (z[other] > z[cell]) & ~reached[other]
            reached[other] |= rises
            trail[np.uint64(length)] = other
            length += rises
    return length


@kernel
def _key(bits: int, cell: int) -> np.int64:
    """One integer that sorts by height and holds the cell. A negative float's bits sort backwards until flipped."""
    return (np.int64(bits ^ ((bits >> 31) & 0x7FFFFFFF)) << CELL_BITS) | cell


@kernel
def _push(heap: Array, place: int, key: int) -> None:
    while place > 0 and heap[(place - 1) >> 1] > key:
        heap[place] = heap[(place - 1) >> 1]
        place = (place - 1) >> 1
    heap[place] = key


@kernel
def _pop(heap: Array, last: int) -> None:
    key, place = heap[last], 0
    while 2 * place + 1 < last:
        child = 2 * place + 1
        child += heap[child + 1] < heap[child]
        if heap[child] >= key:
            break
        heap[place] = heap[child]
        place = child
    heap[place] = key
