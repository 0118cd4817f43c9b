"""Where water gathers: multiple-flow catchment area and the two wetness indices.

Whole-DEM arrays are float32 inside a frame of NaN one cell wide, and `dx` and `dy` have a value for each of their rows.
"""

import heapq
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .. import job
from ..arrays import Array, Floats, Integers
from ..jit import fast_kernel, kernel
from .filling import CELLS_A_CALL, neighbour_distances, neighbour_offsets
from .surface import four_point_tangent

CONVERGENCE = np.float32(1.1)  # Freeman's exponent
LEAST_TANGENT = 0.001  # keeps the plain index finite on flats
SUCTION = 10.0  # this and the next are SAGA's defaults
SLOPE_OFFSET = np.float32(np.radians(0.1))
DONE = 255
SQUARE = 32  # the side of the squares of cells that are settled together


@dataclass(frozen=True)
class Catchments:
    """For each cell, the square metres that drain through it, its own included, and their mean slope in radians."""

    area: Floats
    slope: Floats


def _by_strips(work: Callable[[slice], None], framed: Floats) -> None:
    """Do `work` on the rows inside the frame, in strips that fit in the processor's cache."""
    strips = job.blocks(len(framed) - 2, max(1, 200_000 // framed.shape[1]))
    with job.quiet():
        list(job.parallel_map(work, [slice(rows.start + 1, rows.stop + 1) for rows in strips]))


def local_slopes(framed: Floats, dx: Floats, dy: Floats) -> Floats:
    """Radians."""
    slopes = np.full_like(framed, np.nan)

    def measure(rows: slice) -> None:
        slopes[rows, 1:-1] = np.arctan(four_point_tangent(framed[rows.start - 1 : rows.stop + 1], dx[rows], dy[rows]))

    _by_strips(measure, framed)
    return slopes


def accumulate(framed: Floats, slopes: Floats, dx: Floats, dy: Floats) -> Catchments:
    """Share each cell's water among all its lower neighbours, by gradient to the power 1.1 (Freeman 1991)."""
    area = framed * 0
    area += (dx * dy).astype(np.float32)[:, None]
    slope_sum = slopes * area
    z, width = framed.reshape(-1), framed.shape[1]
    offsets, inverse = neighbour_offsets(width), (1 / neighbour_distances(dx, dy)).astype(np.float32)
    waiting = np.zeros(len(z), np.uint8)
    start, stop = width + 1, len(z) - width - 1
    for offset in offsets:
        waiting[start:stop] += z[start + offset : stop + offset] > z[start:stop]
    ready = np.empty(len(z), np.int32)
    scan, size = 0, 0
    while scan < len(z):
        scan, size = _drain(z, area.reshape(-1), slope_sum.reshape(-1), waiting, offsets, inverse, ready, scan, size)
        job.progress(scan / len(z))
    slope_sum /= area
    return Catchments(area, slope_sum)


@fast_kernel
def _drain(
    z: Floats,
    area: Floats,
    slope_sum: Floats,
    waiting: Array,
    offsets: Integers,
    inverse_distances: Floats,
    ready: Array,
    scan: int,
    size: int,
) -> tuple[int, int]:
    """Pass water on from cells that wait for no higher neighbour, which needs no sorting. Returns where to go on."""
    width = len(z) // len(inverse_distances)
    shares, receivers = np.empty(8, np.float32), np.empty(8, np.int64)
    for _ in range(CELLS_A_CALL):
        if size:
            size -= 1
            cell = np.int64(ready[size])
        else:
            while scan < len(z) and (waiting[scan] or np.isnan(z[scan])):
                scan += 1
            if scan == len(z):
                break
            cell = np.int64(scan)
        waiting[cell] = DONE
        row, count, total = cell // width, 0, np.float32(0)
        for way in range(8):
            drop = z[cell] - z[cell + offsets[way]]
            shares[count], receivers[count] = drop * inverse_distances[row, way], cell + offsets[way]
            count += drop > 0
        for index in range(count):
            shares[index] = max(shares[index], np.float32(1e-20)) ** CONVERGENCE
            total += shares[index]
        for index in range(count):
            other, share = receivers[index], shares[index] / total
            area[other] += share * area[cell]
            slope_sum[other] += share * slope_sum[cell]
            waiting[other] -= 1
            ready[size] = other
            size += waiting[other] == 0
    return scan, size


def spread_over_flats(area: Floats, slopes: Floats) -> Floats:
    """Böhner's modified catchment area: a cell takes a share of its wettest neighbour's, nearly all of it if flat."""
    kept = np.zeros_like(slopes)

    def share(rows: slice) -> None:
        exponent = slopes[rows] * np.float32(np.log(SUCTION))
        np.fmax(np.exp(-exponent * np.exp(np.exp(np.minimum(exponent, 1)))), 0, out=kept[rows])

    _by_strips(share, slopes)
    modified = np.fmax(area, 0)
    offers = np.maximum.reduceat(modified[1:-1, 1:-1], np.arange(0, area.shape[1] - 2, SQUARE), axis=1)
    offers = np.maximum.reduceat(offers, np.arange(0, len(offers), SQUARE))
    while offers.any():
        job.checkpoint()
        _spread(modified, kept, offers)
    modified[np.isnan(area)] = np.nan
    return modified


@kernel
def _spread(area: Floats, kept: Floats, offers: Floats) -> None:
    """Settle squares for a while. `offers` is the largest area that each has yet to take up, or 0.

    The largest goes first, since whatever a smaller one spread would be overrun.
    """
    height, width, across = area.shape[0] - 1, area.shape[1] - 1, offers.shape[1]
    pending = offers.ravel()
    heap = [(-pending[square], square) for square in range(len(pending)) if pending[square]]
    heapq.heapify(heap)
    for _ in range(5 * CELLS_A_CALL // SQUARE**2):
        if not heap:
            break
        offer, square = heapq.heappop(heap)
        if -offer != pending[square]:
            continue
        top, left = 1 + square // across * SQUARE, 1 + square % across * SQUARE
        bottom, right = min(top + SQUARE, height), min(left + SQUARE, width)
        while _sweep(area, kept, top, bottom, left, right):
            pass
        pending[square] = 0
        for row in range(max(top - 1, 1), min(bottom + 1, height)):
            for column in range(left - 1, right + 1, right - left + 1 if top <= row < bottom else 1):
                if not 0 < column < width:
                    continue
                most = np.float32(0)
                for beside in range(row - 1, row + 2):
                    most = max(most, area[beside, column - 1], area[beside, column], area[beside, column + 1])
                offer, square = most * kept[row, column], (row - 1) // SQUARE * across + (column - 1) // SQUARE
                if offer > max(area[row, column], pending[square]):
                    pending[square] = offer
                    heapq.heappush(heap, (-offer, square))


@kernel
def _sweep(area: Floats, kept: Floats, top: int, bottom: int, left: int, right: int) -> int:
    """Go down a square and up again, raising each row from those beside it, then along itself. Counts the changes."""
    columns, width, changes = slice(left - 1, right + 1), right - left, 0
    for turn in range(top + 1 - bottom, bottom - top):
        row = bottom - 1 - abs(turn)
        above, line, below = area[row - 1, columns], area[row, columns], area[row + 1, columns]
        share = kept[row, columns]
        for at in range(width):
            offer = (
                max(above[at], above[at + 1], above[at + 2], below[at], below[at + 1], below[at + 2]) * share[at + 1]
            )
            changes += offer > line[at + 1]
            line[at + 1] = max(offer, line[at + 1])
        eastward, westward = line[0], line[width + 1]
        for step in range(1, width + 1):  # both ways in one loop, as each step waits for the one before
            one, other = np.uint64(step), np.uint64(width + 1 - step)
            changes += eastward * share[one] > line[one]
            eastward = line[one] = max(eastward * share[one], line[one])
            changes += westward * share[other] > line[other]
            westward = line[other] = max(westward * share[other], line[other])
    return changes


def wetness_index(area: Floats, slope: Floats, cell_width: Floats) -> Floats:
    """ln(a / tan b), with a the catchment area per metre of cell width and b the local slope in radians."""
    return np.log(area / (cell_width * np.maximum(np.tan(slope), np.float32(LEAST_TANGENT))))


def saga_wetness_index(area: Floats, modified: Floats, catchment_slope: Floats, cell_width: Floats) -> Floats:
    """Böhner's index. The two areas have a margin of one cell, as the modified one is smoothed where it differs."""
    present = ~np.isnan(modified)
    mean = _window_sums(np.fmax(modified, 0)) / np.maximum(_window_sums(present.view(np.uint8)), 1)
    smoothed = np.where(_window_sums(modified > area), mean, area[1:-1, 1:-1])
    tangent = np.tan(np.minimum(catchment_slope + SLOPE_OFFSET, np.float32(1.57)))
    return np.log(smoothed / (cell_width * tangent))


def _window_sums(values: Array) -> Array:
    rows = values[:-2] + values[1:-1] + values[2:]
    return rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:]
