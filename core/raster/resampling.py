"""Brings a band onto another grid. It is cleaned first, so that no nodata value is ever blended into a neighbour."""

import math
from typing import Any

import numpy as np

from .. import job
from ..arrays import Floats
from ..libraries import osgeo
from .band import Band, checked
from .crs import reference, same_crs, transform
from .grid import Grid, Window, bounds_of

MAX_SOURCE_CELLS = 2**23
TOLERANCE = 0.001  # source cells by which interpolated coordinates may be off


def resample(band: Band, dataset: Any, grid: Grid, out: Floats, thin: bool = False) -> bool:
    """Fill `out` with the band on `grid`. True if it met an untagged sentinel.

    With `thin`, finer cells are skipped instead of averaged, which is quick and enough for a preview.
    """
    job.checkpoint()
    out.fill(np.nan)
    footprint = _footprint(band, grid)
    window = footprint and footprint.grown(2).within(*band.size)
    if not footprint or not window:
        return False
    ratio = _cells_per_cell(band, grid)
    step = max(int(ratio), 1) if thin and not band.summary else 1
    if window.height * window.width > MAX_SOURCE_CELLS * step and grid.cells > 1:
        halves = _halves(grid)
        return any([resample(band, dataset, grid.part(half), out[half.slices()], thin) for half in halves])  # noqa: C419
    source = np.empty((math.ceil(window.height / step), math.ceil(window.width / step)), out.dtype)
    untagged = band.read(dataset, window, source)
    if step > 1:
        dataset.FlushCache()  # a preview passes over the whole file, whose blocks would otherwise stay in memory
    x, x_across, x_down, y, y_across, y_down = band.geotransform
    x, y = x + window.column * x_across + window.row * x_down, y + window.column * y_across + window.row * y_down
    down, across = window.height / source.shape[0], window.width / source.shape[1]
    placed = (x, x_across * across, x_down * down, y, y_across * across, y_down * down)
    method = "near" if band.categorical or thin else "average" if ratio > 1.5 else "bilinear"
    crs = ("", "") if same_crs(band.grid.crs, grid.crs) else (band.grid.crs, grid.crs)
    target = np.full(out.shape, np.nan, out.dtype)
    datasets = in_memory(source, placed, crs[0]), in_memory(target, grid.geotransform, crs[1])
    _warp(*datasets, method, bool(np.isnan(source).any()), band.layer)
    out[...] = target
    return untagged


def in_memory(values: Any, geotransform: tuple[float, ...], crs: str = "") -> Any:
    """A GDAL dataset that shares the memory of a 2-D array."""
    dataset = osgeo.gdal_array.OpenArray(values)
    dataset.SetGeoTransform(geotransform)
    if crs:
        dataset.SetSpatialRef(reference(crs))
    return dataset


def _warp(source: Any, target: Any, method: str, has_gaps: bool, layer: str) -> None:
    # GDAL would derive the kernel's width from each window's shape, and tiles would then disagree at their seams.
    options = f"-r {method} -et {TOLERANCE} -wo XSCALE=1 -wo YSCALE=1 -wm 512 -novshift"
    if has_gaps:  # GDAL's quick kernels take no nodata
        options += " -srcnodata nan -dstnodata nan"
    checked(lambda: osgeo.gdal.Warp(target, source, options=options), f"The raster '{layer}' cannot be resampled")
    target.FlushCache()


def _in_band_cells(band: Band, xy: Floats, crs: str) -> Floats:
    x, x_across, x_down, y, y_across, y_down = band.geotransform
    return (transform(xy, crs, band.grid.crs) - (x, y)) @ np.linalg.inv([[x_across, y_across], [x_down, y_down]])


def _footprint(band: Band, grid: Grid) -> Window | None:
    """The band's own cells under `grid`."""
    rows, columns = np.meshgrid(np.linspace(0, grid.height, 7) - 0.5, np.linspace(0, grid.width, 7) - 0.5)
    left, top, right, bottom = bounds_of(_in_band_cells(band, grid.centres(rows.ravel(), columns.ravel()), grid.crs))
    if not np.isfinite(left):
        return None
    row, column = math.floor(top), math.floor(left)
    return Window(row, column, math.ceil(bottom) - row, math.ceil(right) - column)


def _cells_per_cell(band: Band, grid: Grid) -> float:
    """How many of the band's cells go along one of the grid's, judged at one place so that all tiles agree."""
    own = band.grid
    middle = transform(own.centres(np.array([own.height / 2]), np.array([own.width / 2])), own.crs, grid.crs)
    corners = middle + np.array([[0, 0], [grid.cell_width, 0], [0, grid.cell_height]])
    start, across, down = _in_band_cells(band, corners, grid.crs)
    area = (across - start)[0] * (down - start)[1] - (across - start)[1] * (down - start)[0]
    return math.sqrt(abs(area)) if np.isfinite(area) else 1.0


def _halves(grid: Grid) -> tuple[Window, Window]:
    if grid.height > 1:
        upper = grid.height // 2
        return Window(0, 0, upper, grid.width), Window(upper, 0, grid.height - upper, grid.width)
    left = grid.width // 2
    return Window(0, 0, 1, left), Window(0, left, 1, grid.width - left)
