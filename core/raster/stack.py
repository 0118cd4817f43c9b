"""Bands read through one grid. Samples and maps both read a stack, so both see the same values."""

import math
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from .. import job
from ..arrays import Flags, Floats, Integers
from ..errors import InputError, listing
from .band import Band, open_dataset
from .crs import crs_name, same_crs, transform
from .grid import Grid, Window, overlap
from .outline import Outline
from .resampling import resample

Result = TypeVar("Result")

BLOCK = 256  # the side of the blocks in the files that we write
TILE_BYTES = 48 * 2**20


@dataclass(frozen=True)
class Stack:
    """Bands aligned lazily to `grid`: classes by nearest cell, numbers bilinearly or, from finer cells, by their mean.

    Cells outside `outline` stay readable; `inside` tells them apart. A stack holds no open file, so that it can go to
    another thread or machine.
    """

    bands: Sequence[Band]
    grid: Grid
    outline: Outline | None = None
    _warned: set[str] = field(default_factory=set, compare=False, repr=False)

    @classmethod
    def of(cls, bands: Sequence[Band]) -> "Stack":
        """The bands on the finest one's grid, where all overlap."""
        grids = list(dict.fromkeys(band.grid for band in bands))
        if len(grids) == 1:
            return cls(bands, grids[0])
        sizes = [grid.ground_cell_size() for grid in grids]
        finest = next(grid for grid, size in zip(grids, sizes, strict=True) if size <= min(sizes) * 1.001)
        shared = overlap([grid.bounds_in(finest.crs) for grid in grids])
        if shared is None:
            layers = dict.fromkeys(f"{band.layer}, {crs_name(band.grid.crs)}" for band in bands)
            raise InputError(f"The rasters have no ground in common: {listing(layers)}. Check the CRS of each.")
        return cls(bands, finest.cropped(shared))

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(band.name for band in self.bands)

    @cached_property
    def dtype(self) -> Any:
        """float32 unless a band holds more digits than that."""
        return np.result_type(np.float32, *{band.dtype for band in self.bands})

    def read(self, window: Window | None = None) -> Floats:
        """(bands, height, width) values of a window, or of the whole grid, with NaN for nodata."""
        window = window or self.grid.whole
        values = np.empty((len(self.bands), window.height, window.width), self.dtype)
        path, dataset = "", None
        for band, out in zip(self.bands, values, strict=True):
            if band.path != path:
                path, dataset = band.path, open_dataset(band.path, band.layer)
            self._read_band(band, dataset, window, out)
        return values

    def _read_band(self, band: Band, dataset: Any, window: Window, out: Floats) -> None:
        job.checkpoint()
        shift = self._shift(band)
        if shift is None:
            untagged = resample(band, dataset, self.grid.part(window), out)
        else:
            wanted = window._replace(row=window.row + shift[0], column=window.column + shift[1])
            present = wanted.within(*band.size)
            if present != wanted:
                out.fill(np.nan)
            untagged = present is not None and band.read(dataset, present, out[present.slices(wanted)])
        if untagged and band.name not in self._warned:
            self._warned.add(band.name)
            job.warn(f"'{band.name}' holds a value such as -9999 or -3.4e38 with no nodata tag. It is read as nodata.")

    def _shift(self, band: Band) -> tuple[int, int] | None:
        """The band's row and column of our first cell, if both lie on one lattice."""
        own, grid = band.grid, self.grid
        row, column = (own.north - grid.north) / own.cell_height, (grid.west - own.west) / own.cell_width
        drift = (
            (grid.cell_width / own.cell_width - 1) * grid.width,
            (grid.cell_height / own.cell_height - 1) * grid.height,
        )
        misfit = max(abs(row - round(row)), abs(column - round(column)), *map(abs, drift))
        if misfit < 1e-3 and own.geotransform == band.geotransform and same_crs(own.crs, grid.crs):
            return round(row), round(column)
        return None

    def inside(self, window: Window) -> Flags:
        """(height, width) flags of the cells whose centres lie within the outline; all of them if there is none."""
        if self.outline is None:
            return np.ones((window.height, window.width), bool)
        return self.outline.cells(self.grid.part(window))

    def tile_shape(self, halo: int = 0, extra_bands: int = 0) -> tuple[int, int]:
        """Rows and columns of a tile. They follow the files' layout and never the thread count."""
        tallest = max((band.block[0] for band in self.bands if band.block[0] <= 1024), default=1)
        rows = BLOCK * min(math.ceil(max(tallest, 4 * halo) / BLOCK), 8)
        # A strip is decoded whole whatever part is read, so files in strips get wide tiles.
        in_strips = any(band.block[1] >= band.size[1] > 2 * BLOCK for band in self.bands)
        cell_bytes = self.dtype.itemsize * max(len(self.bands) + extra_bands, 1)
        affordable = TILE_BYTES // (rows * cell_bytes)
        columns = min(16 * BLOCK, affordable) if in_strips else min(max(2 * BLOCK, rows), affordable // 2)
        columns = BLOCK * max(columns // BLOCK, math.ceil(2 * halo / BLOCK), 1)
        # A halo, however thin, has the whole ring of blocks around a tile decoded, so a light tile is made larger.
        while halo and 2 * rows * columns <= min(8 * BLOCK**2, TILE_BYTES / 4 / cell_bytes):
            rows, columns = (2 * rows, columns) if rows < columns else (rows, 2 * columns)
        return rows, columns

    def tiles(self, halo: int = 0, extra_bands: int = 0) -> list[Window]:
        """Windows that cover the grid once."""
        rows, columns = self.tile_shape(halo, extra_bands)
        return [
            Window(down.start, across.start, down.stop - down.start, across.stop - across.start)
            for down in job.blocks(self.grid.height, rows)
            for across in job.blocks(self.grid.width, columns)
        ]

    def scan(self, function: Callable[[Floats], Result]) -> Generator[Result, None, None]:
        """`function` of each tile's values, in order: a pass over the stack in bounded memory."""
        return job.parallel_map(lambda window: function(self.read(window)), self.tiles())

    def sample(self, xy: Floats, crs: str = "") -> Floats:
        """(bands, n) values of the cells under points, also beyond the grid's edge. `crs` defaults to the grid's."""
        xy = transform(xy, crs, self.grid.crs)
        values = np.full((len(self.bands), len(xy)), np.nan, self.dtype)
        points = np.flatnonzero(np.maximum(np.abs(xy[:, 0]), np.abs(xy[:, 1])) < 1e10)
        if not len(points) or not self.bands:
            return values
        rows, columns = self.grid.locate(xy.take(points, axis=0))
        height, width = self.tile_shape()
        keys = [tiles - tiles.min() for tiles in (columns // width, rows // height)]
        keys = [key.astype(np.min_scalar_type(key.max())) for key in keys]  # NumPy sorts short integers by counting
        order = np.lexsort(keys)
        starts = np.flatnonzero(np.diff(keys[0][order]) | np.diff(keys[1][order])) + 1

        def read_points(members: Integers) -> None:
            row, column = rows[members], columns[members]
            window = Window(int(row.min()), int(column.min()), int(np.ptp(row)) + 1, int(np.ptp(column)) + 1)
            values[:, points[members]] = self.read(window)[:, row - window.row, column - window.column]

        list(job.parallel_map(read_points, np.split(order, starts)))
        return values

    def preview(self, side: int = 400) -> tuple[Floats, Grid]:
        """Every so many cells, NaN outside the outline, on a grid of at most `side` cells a side."""
        grid = self.grid.coarsened(side)
        values = np.empty((len(self.bands), grid.height, grid.width), self.dtype)

        def read_band(index: int) -> None:
            band = self.bands[index]
            resample(band, open_dataset(band.path, band.layer), grid, values[index], thin=True)

        list(job.parallel_map(read_band, range(len(self.bands))))
        values[:, ~Stack((), grid, self.outline).inside(grid.whole)] = np.nan
        return values, grid
