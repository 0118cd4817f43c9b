"""Raster files, written window by window into the run's staging folder."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from .. import files, job
from ..arrays import Array
from ..errors import InputError
from ..libraries import osgeo
from .band import checked
from .crs import reference
from .grid import Grid, Window
from .stack import BLOCK

OVERVIEWS_FROM = 16_000_000  # cells
FLUSH_BYTES = 64 * 2**20
GEOTIFF = (".tif", ".tiff", ".gtiff", "")


@dataclass(frozen=True)
class RasterFile:
    """A raster to write, in the format of its extension. NaN in what is written becomes nodata.

    It is float32 unless it has a `legend` from class code to label; then it is the smallest integer type that holds
    the codes and a nodata value outside them. Writing keeps an even sample of the values, which `written` gives.
    """

    path: str | Path
    bands: Sequence[str]
    legend: Mapping[int, str] | None = None
    metadata: Mapping[str, str] = field(default_factory=dict)
    units: Sequence[str] = ()
    cloud_optimised: bool = False
    _sample: list[Array] = field(default_factory=list, compare=False, repr=False)  # shared with copies by `replace`

    def written(self, band: int) -> Array:
        """Some 65,000 cells of a band (from 0), NaN for nodata: enough to style it without reading it back."""
        return np.concatenate([part[band].ravel() for part in self._sample])

    def storage(self) -> tuple[Any, float]:
        """The data type and the nodata value."""
        if self.legend is None:
            # Several older formats cannot hold NaN.
            return np.float32, np.nan if Path(self.path).suffix.lower() in GEOTIFF else -9999.0
        if min(self.legend, default=0) >= 0 and max(self.legend, default=0) < 255:
            return np.uint8, 255
        return np.int32, -(2**31)


class Writer:
    """Writes one raster. Use it inside `files.transaction()`, from one thread, and `finish` it."""

    def __init__(self, file: RasterFile, grid: Grid) -> None:
        gdal = osgeo.gdal
        self._file, self._grid, self._unflushed = file, grid, 0
        self._dtype, self._nodata = file.storage()
        self._sample_step = math.ceil(math.sqrt(grid.cells) / BLOCK)
        file._sample.clear()
        self._failure = f"'{Path(file.path).name}' could not be written (is the disk full?)"
        self._final = files.staged(file.path)
        self._driver = driver_for(file.path, file.cloud_optimised)
        self._path = self._final if self._driver == "GTiff" else self._final.with_name(f"{self._final.name}.tiles.tif")
        # ZSTD is twice as quick, but some builds of QGIS and R cannot read it.
        self._compression = ["COMPRESS=DEFLATE", "BIGTIFF=IF_SAFER", f"NUM_THREADS={job.threads()}"]
        options = [
            "TILED=YES",
            f"BLOCKXSIZE={BLOCK}",
            f"BLOCKYSIZE={BLOCK}",
            "INTERLEAVE=BAND",
            "PHOTOMETRIC=MINISBLACK",
        ]
        if self._driver == "GTiff":
            # Level 1 is several times quicker than the default, and on floats the files differ by a few per cent.
            options += [*self._compression, "ZLEVEL=1", *(["PREDICTOR=3"] if file.legend is None else [])]
        else:  # only a stage on the way, so not worth compressing
            options += ["SPARSE_OK=TRUE", "BIGTIFF=IF_SAFER"]
        kind = osgeo.gdal_array.NumericTypeCodeToGDALTypeCode(self._dtype)
        shape = (grid.width, grid.height, len(file.bands))
        create = gdal.GetDriverByName("GTiff").Create
        self._dataset = checked(lambda: create(str(self._path), *shape, kind, options), self._failure)
        self._describe()

    def _describe(self) -> None:
        file, dataset = self._file, self._dataset
        dataset.SetGeoTransform(self._grid.geotransform)
        if self._grid.crs:
            dataset.SetSpatialRef(reference(self._grid.crs))
        dataset.SetMetadata(dict(file.metadata))
        for index, name in enumerate(file.bands):
            band = dataset.GetRasterBand(index + 1)
            band.SetDescription(name)
            band.SetNoDataValue(self._nodata)
            if file.units:
                band.SetUnitType(file.units[index])
            if file.legend and min(file.legend) >= 0 and max(file.legend) < 2**16:
                band.SetCategoryNames([file.legend.get(code, "") for code in range(max(file.legend) + 1)])

    def write(self, window: Window, values: Array | Sequence[Array]) -> None:
        """Write (bands, height, width) values."""
        sampled = tuple(slice(-start % self._sample_step, None, self._sample_step) for start in window[:2])
        self._file._sample.append(np.array([layer[sampled] for layer in values], np.float32))
        for index, layer in enumerate(values):
            if not np.isnan(self._nodata):
                layer = np.where(np.isnan(layer), self._nodata, layer)
            layer, band = layer.astype(self._dtype, copy=False), self._dataset.GetRasterBand(index + 1)
            checked(lambda b=band, v=layer: b.WriteArray(v, window.column, window.row), self._failure)  # type: ignore[misc]
            self._unflushed += layer.nbytes
        if self._unflushed > FLUSH_BYTES:  # GDAL would otherwise keep blocks until they fill 5 % of the memory
            checked(self._dataset.FlushCache, self._failure)
            self._unflushed = 0

    def finish(self) -> None:
        """Add overviews to a large raster, close it, and convert it if it is not a plain GeoTIFF."""
        gdal = osgeo.gdal
        checked(self._dataset.FlushCache, self._failure)
        try:
            if self._grid.cells >= OVERVIEWS_FROM and self._driver in ("GTiff", "COG"):
                checked(self._add_overviews, self._failure)
            if self._driver != "GTiff":
                options = [*self._compression, "LEVEL=1", "PREDICTOR=YES"] if self._driver == "COG" else []
                copy = gdal.GetDriverByName(self._driver).CreateCopy
                checked(
                    lambda: copy(str(self._final), self._dataset, 0, options, callback=_keep_going).FlushCache(),
                    f"'{self._final.name}' cannot be written as {self._driver}; a .tif holds any raster",
                )
        finally:
            job.checkpoint()  # a cancelled GDAL call reports an error of its own, which this replaces
        checked(self._release, self._failure)
        if self._path != self._final:
            gdal.GetDriverByName("GTiff").Delete(str(self._path))

    def _add_overviews(self) -> None:
        """Thin each level from the one before. GDAL's own pass would keep every block, up to 5 % of the memory."""
        levels = math.ceil(math.log2(max(self._grid.width, self._grid.height) / BLOCK))
        self._dataset.BuildOverviews("NONE", [2**level for level in range(2, levels + 1)])
        for band in map(self._dataset.GetRasterBand, range(1, len(self._file.bands) + 1)):
            source, step = band, 4
            for overview in map(band.GetOverview, range(band.GetOverviewCount())):
                for rows in job.blocks(source.YSize, step * BLOCK):
                    for columns in job.blocks(source.XSize, 4 * step * BLOCK):
                        job.checkpoint()
                        size = columns.stop - columns.start, rows.stop - rows.start
                        values = source.ReadAsArray(columns.start, rows.start, *size)
                        overview.WriteArray(values[::step, ::step], columns.start // step, rows.start // step)
                        overview.FlushCache()
                        source.FlushCache()
                source, step = overview, 2

    def _release(self) -> None:
        dataset, self._dataset = self._dataset, None
        if hasattr(dataset, "Close"):  # from GDAL 3.8; before, dropping the object closes it
            dataset.Close()

    def close(self) -> None:
        """Let go of a file that may be unfinished. Whatever stopped the run has its own message."""
        with suppress(RuntimeError):
            self._release()


def _keep_going(*_: object) -> int:
    return int(not job.is_cancelled())


def driver_for(path: str | Path, cloud_optimised: bool = False) -> str:
    """GDAL's name for the format of an output, if it can be written there without loss."""
    gdal, suffix = osgeo.gdal, Path(path).suffix.lower()
    if suffix == ".gpkg" and Path(path).is_file() and gdal.IdentifyDriverEx(str(path), gdal.OF_VECTOR):
        held = checked(lambda: gdal.OpenEx(str(path), gdal.OF_VECTOR | gdal.OF_RASTER), f"'{path}' cannot be replaced")
        if held and (held.GetLayerCount() or held.GetSubDatasets()):
            raise InputError(f"'{Path(path).name}' holds other layers, which a raster would overwrite. Use a .tif.")
    if suffix in GEOTIFF:
        return "COG" if cloud_optimised else "GTiff"
    lossy = suffix in (".png", ".jpg", ".jpeg", ".gif", ".bmp", ".webp", ".pdf", ".jp2", ".vrt", ".mbtiles")
    for driver in () if lossy else map(gdal.GetDriver, range(gdal.GetDriverCount())):
        about = driver.GetMetadata() or {}
        writes = about.get("DCAP_RASTER") and (about.get("DCAP_CREATECOPY") or about.get("DCAP_CREATE"))
        if writes and suffix[1:] in about.get("DMD_EXTENSIONS", "").split():
            return str(driver.ShortName)
    raise InputError(f"'{Path(path).name}': a {suffix} file cannot hold this raster's values. Use .tif.")


def write_raster(file: RasterFile, grid: Grid, values: Array | Sequence[Array]) -> None:
    """Write whole (bands, height, width) arrays, for results that cannot be made tile by tile."""
    with files.transaction():
        writer = Writer(file, grid)
        try:
            for rows in job.blocks(grid.height, BLOCK):
                job.progress(rows.start / grid.height)
                writer.write(Window(rows.start, 0, rows.stop - rows.start, grid.width), [v[rows] for v in values])
            writer.finish()
        finally:
            writer.close()
