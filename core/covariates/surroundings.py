"""A cell's height against the ground within a radius: openness, position and deviation from the mean."""

import numpy as np

from .. import job
from ..arrays import Floats
from ..jit import kernel
from .surface import Surface

AXES = ((1, 0), (0, 1), (1, 1), (1, -1))  # each is looked along both ways
LEAST_SPREAD = 1e-3  # metres: below this a window is flat, and its deviation would be rounding noise
NEARLY = 1e-9
ON_THE_RIM = 1 + NEARLY  # a cell exactly one radius away is inside


def openness(surface: Surface, radius: float) -> tuple[Floats, Floats]:
    """Yokoyama's positive and negative openness in degrees, over eight directions up to `radius` metres.

    Both are 90 on a plane. A direction with no data continues the opposite one, as a plane would.
    """
    centre = surface.shifted()
    above, below = centre * 0, centre * 0
    for south, east in AXES:
        job.checkpoint()
        ahead, behind = (
            _steepest(surface.heights, surface.halo, surface.dx, surface.dy, radius, way * south, way * east)
            for way in (1, -1)
        )
        above += _paired_angles(ahead[0], behind[0])
        below += _paired_angles(ahead[1], behind[1])
    to_mean_degrees = np.float32(180 / np.pi / 8)
    return 90 - above * to_mean_degrees, 90 + below * to_mean_degrees


def _paired_angles(ahead: Floats, behind: Floats) -> Floats:
    angles = np.arctan(ahead) + np.arctan(behind)
    angles[np.isinf(ahead) | np.isinf(behind)] = 0
    return angles


@kernel
def _steepest(z: Floats, halo: int, dx: Floats, dy: Floats, radius: float, south: int, east: int) -> Floats:
    """The greatest and the least gradient from each cell along one compass direction; infinite where none exists."""
    height, width = z.shape[0] - 2 * halo, z.shape[1] - 2 * halo
    result = np.empty((2, height, width), np.float32)
    for row in range(height):
        highest, lowest, centre = result[0, row], result[1, row], z[row + halo, halo:]
        highest[:] = -np.inf
        lowest[:] = np.inf
        # One cell a step on the faster axis, so that a diagonal stays at 45 degrees on the ground.
        pace = max(abs(south) / dy[row], abs(east) / dx[row])
        for step in range(1, halo + 1):
            distance = step / pace * np.hypot(south, east)
            if distance > radius * ON_THE_RIM and step > 1:
                break
            # Where cells are not square, a diagonal passes between two of them.
            rows, columns = step * south / dy[row] / pace, step * east / dx[row] / pace
            top, left = int(np.floor(rows + NEARLY)), int(np.floor(columns + NEARLY))
            bottom, right = int(np.ceil(rows - NEARLY)), int(np.ceil(columns - NEARLY))
            share = max(rows - top, columns - left)
            one, other = z[row + halo + top, halo + left :], z[row + halo + bottom, halo + right :]
            first, second = np.float32((1 - share) / distance), np.float32(share / distance)
            for column in range(width):
                gradient = (one[column] - centre[column]) * first + (other[column] - centre[column]) * second
                highest[column] = gradient if gradient > highest[column] else highest[column]
                lowest[column] = gradient if gradient < lowest[column] else lowest[column]
    return result


def position(surface: Surface, radius: float) -> tuple[Floats, Floats]:
    """Height above the mean of a circle of `radius` metres, in metres and in the circle's standard deviations."""
    centre = surface.shifted()
    level = float(np.fmin.reduce(centre, axis=None))  # taken off, so that squares keep their precision
    sums = _running_sums(surface.heights, level)
    count, total, squares = _circle_sums(sums, surface.halo, surface.dx, surface.dy, radius)
    np.maximum(count, 1, out=count)
    mean = total / count
    spread = np.sqrt(np.maximum(squares / count - mean * mean, LEAST_SPREAD**2))
    difference = centre - (mean + level)
    return difference.astype(np.float32), (difference / spread).astype(np.float32)


@kernel
def _running_sums(z: Floats, level: float) -> Floats:
    """Count, sum and sum of squares of the heights to the left of each column."""
    sums = np.zeros((3, z.shape[0], z.shape[1] + 1))
    for row in range(z.shape[0]):
        count = total = squares = 0.0
        for column in range(z.shape[1]):
            value = z[row, column] - level
            if not np.isnan(value):
                count += 1
                total += value
                squares += value * value
            sums[0, row, column + 1] = count
            sums[1, row, column + 1] = total
            sums[2, row, column + 1] = squares
    return sums


@kernel
def _circle_sums(sums: Floats, halo: int, dx: Floats, dy: Floats, radius: float) -> Floats:
    """A circle is a stack of chords, and a chord's sum is the difference of two running sums."""
    width = sums.shape[2] - 1 - 2 * halo
    result = np.zeros((3, len(dx), width))
    for moment in range(3):
        for row in range(len(dx)):
            total = result[moment, row]
            for rows in range(-halo, halo + 1):
                remaining = (radius * ON_THE_RIM) ** 2 - (rows * dy[row]) ** 2
                if remaining >= 0:
                    half = min(int(np.sqrt(remaining) / dx[row]), halo)
                    line = sums[moment, row + halo + rows]
                    right, left = line[halo + half + 1 :], line[halo - half :]
                    for column in range(width):
                        total[column] += right[column] - left[column]
    return result
