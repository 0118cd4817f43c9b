"""The connected patches of a map of zones, whose codes run from 1, with 0 for none."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import job
from ..arrays import Array
from ..errors import InputError
from ..libraries import osgeo, scipy
from ..raster import Grid
from ..raster.band import checked
from ..raster.outline import vectors_in_memory
from ..raster.resampling import in_memory

MOST_PATCHES = 200_000


def _cancellable(function: Any, *arguments: Any) -> None:
    try:
        checked(lambda: function(*arguments, callback=lambda *_: int(not job.is_cancelled())), "Zoning failed")
    finally:
        job.checkpoint()  # a cancelled GDAL call reports an error of its own, which this replaces


def sieve(codes: Array, grid: Grid, cells: int) -> None:
    """Merge each patch of fewer cells into a neighbour, in place."""
    target, mask = in_memory(codes, grid.geotransform), in_memory(np.minimum(codes, 1), grid.geotransform)
    band = target.GetRasterBand(1)
    # GDAL leaves a small patch alone if no chain of neighbours leads to a large one, so the size is raised in steps.
    for size in sorted({cells // 64, cells // 16, cells // 4, cells} - {0, 1}):
        _cancellable(osgeo.gdal.SieveFilter, band, mask.GetRasterBand(1), band, size, 4)
        target.FlushCache()


def dissolve(codes: Array, grid: Grid) -> Sequence[bytes]:
    """One valid multipolygon, as WKB, for each zone in order. Neighbours share their edges exactly."""
    ogr, count = osgeo.ogr, int(codes.max())
    _check_patches(codes, count)
    source = vectors_in_memory()
    layer = source.CreateLayer("zones")
    layer.CreateField(ogr.FieldDefn("zone", ogr.OFTInteger))
    raster = in_memory(codes, grid.geotransform)
    band = raster.GetRasterBand(1)
    _cancellable(osgeo.gdal.Polygonize, band, band, layer, 0)
    shapes = [ogr.Geometry(ogr.wkbMultiPolygon) for _ in range(count)]
    for feature in layer:
        job.checkpoint()
        whole = ogr.ForceToMultiPolygon(feature.GetGeometryRef().MakeValid())  # a ring may touch itself at a corner
        for at in range(whole.GetGeometryCount()):
            shapes[feature.GetField(0) - 1].AddGeometry(whole.GetGeometryRef(at))
    return [bytes(shape.ExportToWkb()) for shape in shapes]


def _check_patches(codes: Array, count: int) -> None:
    # Every patch has a cell unlike those to its north and west, and such cells are much quicker to count.
    corners = np.count_nonzero((codes[1:, 1:] != codes[1:, :-1]) & (codes[1:, 1:] != codes[:-1, 1:]))
    if corners + sum(codes.shape) <= MOST_PATCHES:
        return
    patches = sum(scipy.ndimage.label(codes == code)[1] for code in range(1, count + 1))
    if patches > MOST_PATCHES:
        raise InputError(
            f"The zones have {patches:,} patches; the limit for polygons is {MOST_PATCHES:,}. Raise MIN_AREA."
        )
