"""Where water gathers: multiple-flow catchment area and the two wetness indices.

Whole-DEM arrays are float32 inside a frame of NaN one cell wide, and `dx` and `dy` have a value for each of their rows.
"""

from dataclasses import dataclass

import numpy as np

from .. import job
from ..arrays import Array, Flags, Floats, Integers
from ..jit import fast_kernel, kernel
from .filling import CELLS_A_CALL, neighbour_distances, neighbour_offsets
from .surface import four_point_tangent

CONVERGENCE = np.float32(1.1)  # Freeman's exponent
LEAST_TANGENT = 0.001  # keeps the plain index finite on flats
SUCTION = 10.0  # this and the next are SAGA's defaults
SLOPE_OFFSET = np.float32(np.radians(0.1))
DONE = 255


@dataclass(frozen=True)
class Catchments:
    """For each cell, the square metres that drain through it, its own included, and their mean slope in radians."""

    area: Floats
    slope: Floats


def local_slopes(framed: Floats, dx: Floats, dy: Floats) -> Floats:
    """Radians."""
    slopes = np.full_like(framed, np.nan)
    for rows in job.blocks(len(framed) - 2, max(1, 100_000 // framed.shape[1])):
        job.checkpoint()
        inner = slice(rows.start + 1, rows.stop + 1)
        slopes[inner, 1:-1] = np.arctan(four_point_tangent(framed[rows.start : rows.stop + 2], dx[inner], dy[inner]))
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
    kept = np.empty_like(slopes)
    for rows in job.blocks(len(slopes), max(1, 100_000 // slopes.shape[1])):
        exponent = slopes[rows] * np.float32(np.log(SUCTION))
        kept[rows] = np.exp(-exponent * np.exp(np.exp(np.minimum(exponent, 1))))
    np.nan_to_num(kept, copy=False)
    modified = np.fmax(area, 0)
    stale = np.ones(len(area), bool)
    stale[[0, -1]] = False
    order = np.arange(1, len(area) - 1)
    while stale[1:-1].any():
        for rows in job.blocks(len(order), max(1, 10 * CELLS_A_CALL // area.shape[1])):
            job.checkpoint()
            _sweep(modified, kept, stale, order[rows])
        order = order[::-1].copy()
    modified[np.isnan(area)] = np.nan
    return modified


@kernel
def _sweep(area: Floats, kept: Floats, stale: Flags, rows: Integers) -> None:
    """Settle each stale row against the rows beside it, then along itself both ways."""
    width = area.shape[1]
    for row in rows:
        if not stale[row]:
            continue
        above, line, below, share = area[row - 1], area[row], area[row + 1], kept[row]
        changes = 0
        for left in range(width - 2):
            most = max(above[left], above[left + 1], above[left + 2], below[left], below[left + 1], below[left + 2])
            offered = most * share[left + 1]
            changes += offered > line[left + 1]
            line[left + 1] = max(offered, line[left + 1])
        for step in (1, -1):
            carried = np.float32(0)
            for column in range(0 if step > 0 else width - 1, width if step > 0 else -1, step):
                offered = carried * share[column]
                changes += offered > line[column]
                carried = line[column] = max(offered, line[column])
        stale[row] = False
        if changes:
            stale[row - 1] = stale[row + 1] = True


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
