"""Haralick's grey-level co-occurrence measures in a moving window."""

import numpy as np

from .. import job
from ..arrays import Array, Floats, Integers
from ..jit import kernel

MEASURES = ("mean", "variance", "homogeneity", "contrast", "dissimilarity", "entropy", "second_moment", "correlation")
DIRECTIONS = {"0": (0, 1), "45": (1, -1), "90": (1, 0), "135": (1, 1)}  # degrees anticlockwise from east
# Fractions are summed as integers, so that adding and removing pairs leaves no drift along a row.
FIXED_POINT = 2**36


def quantise(values: Floats, lowest: float, highest: float, levels: int) -> Integers:
    """Grey levels 0 to `levels` - 1 in equal steps between two values; -1 for nodata."""
    scaled = (values.astype(np.float64) - lowest) * levels / ((highest - lowest) or 1)
    return np.where(np.isnan(scaled), -1, np.clip(scaled, 0, levels - 1)).astype(np.int16)


def texture_measures(grey: Integers, levels: int, window: int, steps: list[tuple[int, int]]) -> Floats:
    """The eight `MEASURES` of the symmetric, normalised matrix, averaged over `steps` (rows down, columns right).

    `grey` has a margin of `window // 2` cells. Both cells of a pair lie in the window, and pairs that touch nodata
    are left out. A cell without data, or whose window holds no pair, is NaN.
    """
    half = window // 2
    centre = grey[half:-half, half:-half]
    totals = np.zeros((centre.shape[0], len(MEASURES) + 1, centre.shape[1]), np.float32)
    counts = np.arange(2 * window * window + 3)
    information = np.rint(counts * np.log(np.maximum(counts, 1)) * FIXED_POINT).astype(np.int64)
    closeness = np.rint(FIXED_POINT / (1 + np.arange(levels) ** 2)).astype(np.int64)
    for down, right in steps:
        shared = (grey.shape[0] - down, grey.shape[1] - abs(right))
        one = grey[: shared[0], max(-right, 0) :][:, : shared[1]]
        other = grey[down:, max(right, 0) :][:, : shared[1]]
        low, high = np.minimum(one, other), np.maximum(one, other)
        tall, wide = window - down, window - abs(right)
        for rows in job.blocks(len(centre), 128):
            job.checkpoint()
            pairs = slice(rows.start, rows.stop + tall - 1)
            _add_direction(low[pairs], high[pairs], tall, wide, information, closeness, totals[rows])
    directions = totals[:, -1]
    directions[(centre < 0) | (directions == 0)] = np.nan
    return totals[:, :-1].transpose(1, 0, 2) / directions


@kernel
def _add_direction(
    low: Array, high: Array, tall: int, wide: int, information: Array, closeness: Array, totals: Floats
) -> None:
    """Slide a window of `tall` x `wide` pairs along each row, changing its sums only by the pairs that come and go."""
    levels, columns = len(closeness), low.shape[1]
    matrix = np.zeros(levels * levels, np.int32)  # the upper triangle of the symmetric matrix
    for row in range(len(totals)):
        pairs = level_sum = squares = contrast = difference = homogeneity = entropy = energy = np.int64(0)
        for entering in range(columns + wide):
            for sign in (-1, 1):
                column = entering if sign > 0 else entering - wide
                if column < 0 or column >= columns:
                    continue
                for line in range(row, row + tall):
                    i, j = np.int64(low[line, column]), np.int64(high[line, column])
                    if i < 0:
                        continue
                    gap = j - i
                    # A pair adds 1 to each of two mirrored entries, or 2 to one on the diagonal.
                    mirrored = 1 + (gap > 0)
                    before = np.int64(matrix[np.uint64(i * levels + j)])
                    after = before + sign * (3 - mirrored)
                    matrix[np.uint64(i * levels + j)] = after
                    entropy += mirrored * (information[np.uint64(after)] - information[np.uint64(before)])
                    energy += mirrored * (after * after - before * before)
                    pairs += sign
                    level_sum += sign * (i + j)
                    squares += sign * (i * i + j * j)
                    contrast += sign * gap * gap
                    difference += sign * gap
                    homogeneity += sign * closeness[np.uint64(gap)]
            if wide - 1 <= entering < columns and pairs:
                out, entries = entering - wide + 1, 2 * pairs
                share = 1 / entries
                spread = squares * entries - level_sum * level_sum
                totals[row, 0, out] += level_sum * share
                totals[row, 1, out] += spread * share * share
                totals[row, 2, out] += 2 * homogeneity * share / FIXED_POINT
                totals[row, 3, out] += 2 * contrast * share
                totals[row, 4, out] += 2 * difference * share
                totals[row, 5, out] += (information[entries] - entropy) * share / FIXED_POINT
                totals[row, 6, out] += energy * share * share
                totals[row, 7, out] += 1 - contrast * entries / spread if spread else 1.0
                totals[row, 8, out] += 1
