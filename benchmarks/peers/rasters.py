"""Rasters as a user of GDAL reads and writes them: whole, on all cores, and compressed as ours are."""

from pathlib import Path

from ...core import job
from ...core.arrays import Array, Floats
from ...core.libraries import osgeo
from ...core.raster import Grid, Stack, open_bands
from ...core.raster.crs import reference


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


def read_map(path: str | Path) -> Floats:
    """(bands, cells), with NaN for nodata."""
    values = Stack.of(open_bands(path)).read()
    return values.reshape(len(values), -1).astype(float)
