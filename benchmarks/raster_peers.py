"""Rasters as a user of GDAL reads and writes them: whole, on all cores, and compressed as ours are."""

from pathlib import Path

import numpy as np

from ..core import job
from ..core.arrays import Array
from ..core.libraries import osgeo
from ..core.raster import Grid
from ..core.raster.crs import reference

ADDS_A_FIFTH = 1 / 1.2  # the goal where GDAL's decoding and compressing are nearly all of the work


def creation_options(predictor: int = 3) -> list[str]:
    options = f"TILED=YES INTERLEAVE=BAND COMPRESS=DEFLATE ZLEVEL=1 PREDICTOR={predictor} NUM_THREADS={job.threads()}"
    return options.split()


def read_with_gdal(path: object) -> Array:
    return osgeo.gdal.OpenEx(str(path), open_options=[f"NUM_THREADS={job.threads()}"]).ReadAsArray()


def write_with_gdal(path: Path, grid: Grid, values: Array) -> Path:
    """Write (bands, height, width) values."""
    kind = osgeo.gdal_array.NumericTypeCodeToGDALTypeCode(values.dtype)
    options = creation_options(3 if values.dtype.kind == "f" else 1)
    dataset = osgeo.gdal.GetDriverByName("GTiff").Create(str(path), grid.width, grid.height, len(values), kind, options)
    dataset.SetGeoTransform(grid.geotransform)
    dataset.SetSpatialRef(reference(grid.crs))
    dataset.WriteArray(values)
    return path


def require_close(ours: Array, theirs: Array, tolerance: float) -> str:
    """The largest difference, as text. Raises if it is over `tolerance`, or if the gaps differ."""
    ours, theirs = np.ravel(ours), np.ravel(theirs)
    largest = float(np.nanmax(np.abs(ours - theirs)))
    if not largest <= tolerance or (np.isnan(ours) != np.isnan(theirs)).any():
        raise RuntimeError(f"The answers differ in their nodata, or by up to {largest}")
    return f"within {largest:.1g}" if largest else "identical"
