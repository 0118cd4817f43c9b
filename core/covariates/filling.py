"""Sink filling by priority flood (Wang and Liu 2006), leaving every flat with a slight fall to its outlet."""

import numpy as np

from .. import job
from ..arrays import Array, Flags, Floats, Integers
from ..jit import kernel
from .surface import RING

LEAST_FALL = 1e-5  # a centimetre in a kilometre
CELLS_A_CALL = 2_000_000  # between looks at the cancel button
CELLS_A_BUCKET = 8
CELL_BITS = 32


def neighbour_offsets(width: int) -> Integers:
    """Steps to the eight neighbours in a flattened array."""
    return np.array([row * width + column for row, column in RING])


def neighbour_distances(dx: Floats, dy: Floats) -> Floats:
    """Metres to the eight neighbours, for each row."""
    return np.column_stack([np.hypot(row * dy, column * dx) for row, column in RING])


def fill_sinks(framed: Floats, dx: float, dy: float) -> None:
    """Raise cells, in place, until each has a strictly lower neighbour or lies beside nodata, where water leaves.

    `framed` holds float32 heights in metres inside a frame of NaN one cell wide. Cells that already drain keep
    their heights. Waiting cells are kept in buckets by height, and only the lowest bucket is sorted, in a small heap.
    """
    z = framed.reshape(-1)
    lowest, highest = float(np.fmin.reduce(z)), float(np.fmax.reduce(z))
    offsets = neighbour_offsets(framed.shape[1])
    falls = (LEAST_FALL * neighbour_distances(np.array([dx]), np.array([dy]))[0]).astype(np.float32)
    first = np.full(min(len(z) // CELLS_A_BUCKET + 1, 1 << 18), -1, np.int32)
    scale = (len(first) - 1) / max(highest - lowest, 1.0)
    following, heap = np.empty(len(z), np.int32), np.empty(len(z), np.int64)
    reached = np.isnan(z)
    _queue_outlets(z, reached, offsets, first, following, lowest, scale)
    bucket, size = -1, 0
    while bucket < len(first):
        bucket, size = _flood(z, reached, offsets, falls, first, following, heap, lowest, scale, bucket, size)
        job.progress(bucket / len(first))


@kernel
def _queue_outlets(
    z: Floats, reached: Flags, offsets: Integers, first: Array, following: Array, lowest: float, scale: float
) -> None:
    for void in range(len(z)):
        if np.isnan(z[void]):
            for offset in offsets:
                cell = void + offset
                if 0 <= cell < len(z) and not reached[cell]:
                    reached[cell] = True
                    bucket = min(int((z[cell] - lowest) * scale), len(first) - 1)
                    following[cell], first[bucket] = first[bucket], cell


@kernel
def _flood(
    z: Floats,
    reached: Flags,
    offsets: Integers,
    falls: Floats,
    first: Array,
    following: Array,
    heap: Array,
    lowest: float,
    scale: float,
    bucket: int,
    size: int,
) -> tuple[int, int]:
    """Flood `CELLS_A_CALL` more cells, and return the bucket and heap size to go on from."""
    bits = z.view(np.int32)
    for _ in range(CELLS_A_CALL):
        while size == 0:
            bucket += 1
            if bucket == len(first):
                return bucket, 0
            cell = np.int64(first[bucket])
            while cell >= 0:
                _push(heap, size, _key(bits[cell], cell))
                size += 1
                cell = np.int64(following[cell])
        size -= 1
        cell = _pop(heap, size) & ((1 << CELL_BITS) - 1)
        level = z[cell]
        for way in range(8):
            other = cell + offsets[way]
            if reached[other]:
                continue
            reached[other] = True
            if z[other] <= level:
                z[other] = level + falls[way]
                if z[other] == level:  # the fall is finer than float32 at this height: take the next number up
                    bits[other] += 1 if level > 0 else -1
            later = min(int((z[other] - lowest) * scale), len(first) - 1)
            if later > bucket:
                following[other], first[later] = first[later], other
            else:
                _push(heap, size, _key(bits[other], other))
                size += 1
    return bucket, size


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
def _pop(heap: Array, last: int) -> int:
    least, key, place = heap[0], heap[last], 0
    while 2 * place + 1 < last:
        child = 2 * place + 1
        child += heap[child + 1] < heap[child]
        if heap[child] >= key:
            break
        heap[place] = heap[child]
        place = child
    heap[place] = key
    return least
