"""A north-up grid of cells, and windows on it."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..arrays import Floats, Integers
from ..errors import InputError
from .crs import Frame, ground_scale, is_true_to_scale, metres_per_unit, same_crs, transform

MAX_CELLS = 4_000_000_000

# Cell centres are projected exactly at this spacing and interpolated between: the error is far below a cell.
CONTROL_SPACING = 16

Bounds = tuple[float, float, float, float]  # west, south, east, north


class Window(NamedTuple):
    """A rectangle of cells. It may reach beyond its grid."""

    row: int
    column: int
    height: int
    width: int

    def grown(self, cells: int) -> "Window":
        """The window with a margin on every side."""
        return Window(self.row - cells, self.column - cells, self.height + 2 * cells, self.width + 2 * cells)

    def within(self, height: int, width: int) -> "Window | None":
        """The part that lies on a grid of this size, if any."""
        row, column = max(self.row, 0), max(self.column, 0)
        rows, columns = min(self.row + self.height, height) - row, min(self.column + self.width, width) - column
        return Window(row, column, rows, columns) if rows > 0 and columns > 0 else None

    def slices(self, origin: "Window | None" = None) -> tuple[slice, slice]:
        """Where this window lies in an array of the whole grid, or of the window `origin`."""
        row, column = self.row - (origin.row if origin else 0), self.column - (origin.column if origin else 0)
        return slice(row, row + self.height), slice(column, column + self.width)


@dataclass(frozen=True)
class Grid:
    """Cells of `cell_width` by `cell_height` (both positive, in CRS units), from the north-west corner."""

    crs: str
    west: float
    north: float
    cell_width: float
    cell_height: float
    width: int
    height: int

    @classmethod
    def covering(cls, bounds: Bounds, crs: str, cell_width: float, cell_height: float) -> "Grid":
        """The grid that starts at the north-west corner of `bounds` and covers them."""
        west, south, east, north = bounds
        return cls(crs, west, north, cell_width, cell_height, 1, 1).cropped((west, south, east, north))

    @property
    def cells(self) -> int:
        return self.width * self.height

    @property
    def whole(self) -> Window:
        return Window(0, 0, self.height, self.width)

    @property
    def bounds(self) -> Bounds:
        south, east = self.north - self.height * self.cell_height, self.west + self.width * self.cell_width
        return self.west, south, east, self.north

    @property
    def geotransform(self) -> tuple[float, ...]:
        return self.west, self.cell_width, 0.0, self.north, 0.0, -self.cell_height

    def part(self, window: Window) -> "Grid":
        """The grid of a window."""
        west, north = self.west + window.column * self.cell_width, self.north - window.row * self.cell_height
        return replace(self, west=west, north=north, width=window.width, height=window.height)

    def window_over(self, bounds: Bounds) -> Window:
        """The smallest window that covers `bounds`, give or take rounding."""
        west, south, east, north = bounds
        slack = 1e-4
        column = math.floor((west - self.west) / self.cell_width + slack)
        row = math.floor((self.north - north) / self.cell_height + slack)
        width = math.ceil((east - self.west) / self.cell_width - slack) - column
        height = math.ceil((self.north - south) / self.cell_height - slack) - row
        return Window(row, column, max(height, 1), max(width, 1))

    def cropped(self, bounds: Bounds) -> "Grid":
        """The cells of this lattice that cover `bounds`."""
        return self.part(self.window_over(bounds))

    def coarsened(self, side: int) -> "Grid":
        """A grid of at most `side` cells a side over the same ground, for previews."""
        factor = math.ceil(max(self.width, self.height) / side)
        return Grid.covering(self.bounds, self.crs, self.cell_width * factor, self.cell_height * factor)

    def bounds_in(self, crs: str) -> Bounds:
        """The box around this grid in another CRS."""
        return transform_bounds(self.bounds, self.crs, crs)

    def centres(self, rows: Integers | Floats, columns: Integers | Floats) -> Floats:
        """(..., 2) coordinates of the centres of these cells. Rows and columns broadcast."""
        x, y = self.west + (columns + 0.5) * self.cell_width, self.north - (rows + 0.5) * self.cell_height
        return np.stack(np.broadcast_arrays(*np.atleast_1d(x, y)), axis=-1)

    def locate(self, xy: Floats) -> tuple[Integers, Integers]:
        """The row and column under each finite point; they may lie beyond the grid."""
        rows, columns = (self.north - xy[:, 1]) / self.cell_height, (xy[:, 0] - self.west) / self.cell_width
        return np.floor(rows).astype(np.int64), np.floor(columns).astype(np.int64)

    def centres_in_metres(self, rows: Integers, columns: Integers, frame: Frame) -> Floats:
        """(..., 2) centres of these cells in a model's plane."""
        if same_crs(self.crs, frame.crs):
            return self.centres(rows, columns) * frame.unit
        down, across = np.mgrid[
            0 : self.height + CONTROL_SPACING : CONTROL_SPACING, 0 : self.width + CONTROL_SPACING : CONTROL_SPACING
        ]
        control = frame.to_metres(self.centres(down.ravel(), across.ravel()), self.crs)
        lattice = (control[:, 0] + 1j * control[:, 1]).reshape(down.shape)
        (i, v), (j, u) = np.divmod(np.arange(self.height), CONTROL_SPACING), np.divmod(columns, CONTROL_SPACING)
        by_row = lattice[i] + (lattice[i + 1] - lattice[i]) * (v / CONTROL_SPACING)[:, None]
        left = by_row[rows, j]
        points = left + (by_row[rows, j + 1] - left) * (u / CONTROL_SPACING)
        return np.stack([points.real, points.imag], axis=-1)

    def ground_cell_sizes(self) -> Floats:
        """(height, 2) width and height of each row's cells in metres.

        A CRS that is true to scale keeps its nominal size. Others are measured along the middle column.
        """
        size = np.array([self.cell_width, self.cell_height])
        corners = self.centres(np.array([0, 0, 1, 1]) * (self.height - 1), np.array([0, 1, 0, 1]) * (self.width - 1))
        if is_true_to_scale(corners, self.crs):
            return np.tile(size * metres_per_unit(self.crs), (self.height, 1))
        middle = self.centres(np.arange(self.height), np.full(self.height, self.width // 2))
        return ground_scale(middle, self.crs) * size

    def ground_cell_size(self) -> float:
        """The side in metres of a square with the area of the middle cell."""
        middle = self.part(Window(self.height // 2, self.width // 2, 1, 1))
        return float(np.sqrt(middle.ground_cell_sizes().prod()))

    def check_size(self) -> None:
        """Refuse a grid that nobody means to ask for."""
        if self.cells > MAX_CELLS:
            workable = self.cell_width * math.sqrt(self.cells / 25e6)
            raise InputError(
                f"The map would have {self.cells:,} cells ({self.width:,} by {self.height:,}), and the limit is "
                f"{MAX_CELLS:,}. A cell size of {workable:.2g} map units would give about 25 million. "
                "Set a larger CELL_SIZE or a smaller EXTENT."
            )


def transform_bounds(bounds: Bounds, source: str, target: str) -> Bounds:
    """The box around `bounds` in another CRS; NaN where no part of them has a place in it."""
    if same_crs(source, target):
        return bounds
    x, y = np.meshgrid(np.linspace(bounds[0], bounds[2], 11), np.linspace(bounds[1], bounds[3], 11))
    return bounds_of(transform(np.column_stack([x.ravel(), y.ravel()]), source, target))


def bounds_of(xy: Floats) -> Bounds:
    """The box around the finite points."""
    (west, south), (east, north) = np.fmin.reduce(xy), np.fmax.reduce(xy)
    return float(west), float(south), float(east), float(north)


def overlap(boxes: list[Bounds]) -> Bounds | None:
    """The box that all share, if any."""
    table = np.array(boxes)
    (west, south), (east, north) = table[:, :2].max(axis=0), table[:, 2:].min(axis=0)
    return (float(west), float(south), float(east), float(north)) if west < east and south < north else None
