"""One band of a raster file, and what is known about it."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from .. import files
from ..arrays import Array, Floats
from ..errors import InputError, listing
from ..libraries import osgeo, scipy
from .grid import Grid, Window, bounds_of

# Values that files use for "no data" without saying so. Anything beyond HUGE is one too.
SENTINELS = (-9999, -32767, -32768, -99999, -999999, -2147483647, -2147483648)
HUGE = 1e30

SUMMARY_MARK = "@"


def checked(action: Callable[[], Any], failure: str) -> Any:
    """Call GDAL, which raises or only records its errors as the host has set it up, and name what failed."""
    gdal = osgeo.gdal
    gdal.ErrorReset()
    try:
        result = action()
    except RuntimeError as error:
        raise InputError(f"{failure}: {error}") from error
    if gdal.GetLastErrorType() >= gdal.CE_Failure:
        raise InputError(f"{failure}: {gdal.GetLastErrorMsg()}")
    return result


def open_dataset(path: str, name: str) -> Any:
    """A GDAL dataset for the calling thread. Dropping it frees its share of GDAL's block cache."""
    dataset = checked(lambda: osgeo.gdal.Open(path), f"The raster '{name}' cannot be opened")
    if dataset is None:
        raise InputError(f"The raster '{name}' cannot be opened.")
    return dataset


@dataclass(frozen=True)
class Band:
    """A band and how to read it: value = stored number * `scale` + `offset`.

    `grid` is north-up even where `geotransform` is not. `nodata_ranges` are in scaled units, as QGIS holds them.
    `metadata` joins the file's and the band's. `summary`, such as ('mean', 5), stands for that statistic of the band
    over a square window of its own cells.
    """

    path: str
    index: int
    name: str
    layer: str
    description: str
    grid: Grid
    geotransform: tuple[float, ...]
    size: tuple[int, int]
    block: tuple[int, int]
    dtype: str
    nodata: float | None = None
    has_mask: bool = False
    scale: float = 1.0
    offset: float = 0.0
    unit: str = ""
    categorical: bool = False
    legend: Mapping[int, str] = field(default_factory=dict)
    metadata: Mapping[str, str] = field(default_factory=dict)
    nodata_ranges: tuple[tuple[float, float], ...] = ()
    summary: tuple[str, int] | None = None

    @property
    def is_integer(self) -> bool:
        return np.dtype(self.dtype).kind in "iu" and (self.scale, self.offset) == (1, 0)

    def summarised(self, statistic: str, size: int) -> "Band":
        """The `mean` or `sd` of this band over `size` by `size` cells, named such as 'dem@mean5'."""
        return replace(self, name=f"{self.name}{SUMMARY_MARK}{statistic}{size}", summary=(statistic, size))

    def read(self, dataset: Any, window: Window, out: Floats) -> bool:
        """Fill `out` with a window of the file's own cells, NaN for nodata. True if it met an untagged sentinel."""
        if self.summary:
            return self._summarise(dataset, window, out, *self.summary)
        band = dataset.GetRasterBand(self.index)
        where = (window.column, window.row, window.width, window.height)
        checked(lambda: band.ReadAsArray(*where, buf_obj=out), f"The raster '{self.layer}' cannot be read")
        if self.nodata is not None and not np.isnan(self.nodata):
            _blank(out, out == self._as_read(self.nodata, out.dtype))
        if self.has_mask:
            _blank(out, band.GetMaskBand().ReadAsArray(*where) == 0)
        untagged = np.fmin.reduce(out, axis=None) <= SENTINELS[0] or np.fmax.reduce(out, axis=None) >= HUGE
        if untagged:
            untagged = _blank(out, np.isin(out, np.array(SENTINELS, out.dtype)) | (np.abs(out) >= HUGE))
        if (self.scale, self.offset) != (1, 0):
            np.add(np.multiply(out, self.scale, dtype=float), self.offset, out=out, casting="same_kind")
        for low, high in self.nodata_ranges:
            slack = 1e-7 * max((abs(end) for end in (low, high) if np.isfinite(end)), default=0)  # QGIS holds float32
            _blank(out, (out >= low - slack) & (out <= high + slack))
        return bool(untagged)

    def _summarise(self, dataset: Any, window: Window, out: Floats, statistic: str, size: int) -> bool:
        padded = window.grown(size // 2).within(*self.size) or window
        values = np.empty((padded.height, padded.width))
        untagged = replace(self, summary=None).read(dataset, padded, values)
        valid, inner = np.isfinite(values), window.slices(padded)

        def total(terms: Floats) -> Floats:
            for axis in (0, 1):  # not a running sum, whose rounding would depend on where the tile starts
                terms = scipy.ndimage.correlate1d(terms, np.ones(size), axis, mode="constant")
            return terms[inner]

        values[~valid] = 0
        count = np.where(valid[inner], total(valid.astype(float)), np.nan)
        mean = total(values) / count
        out[...] = mean if statistic == "mean" else np.sqrt(np.maximum(total(values**2) / count - mean**2, 0))
        return untagged

    def _as_read(self, value: float, dtype: Any) -> Any:
        with np.errstate(over="ignore"):
            return np.array(value, "float32" if self.dtype == "float32" else "float64").astype(dtype)


def _blank(values: Floats, where: Array) -> bool:
    found = bool(where.any())
    if found:
        np.copyto(values, np.nan, where=where)
    return found


def open_bands(path: str | Path, layer: str | None = None, crs: str | None = None) -> list[Band]:
    """The bands of a raster, named by their descriptions, else after `layer` (the file's name unless given).

    `crs` overrides the file's own. An alpha band is a mask, and is left out.
    """
    layer = layer or Path(path).stem
    dataset = open_dataset(str(path), layer)
    crs = crs or dataset.GetProjection()
    if not crs:
        raise InputError(f"The raster '{layer}' has no CRS. Assign one in its layer properties, or in the file.")
    return _bands(dataset, str(path), layer, crs)


def open_written(path: str | Path) -> list[Band]:
    """The bands of an output of this run, which has no CRS where the samples had none."""
    dataset = open_dataset(str(files.readable(path)), Path(path).stem)
    return _bands(dataset, str(files.readable(path)), Path(path).stem, dataset.GetProjection())


def _bands(dataset: Any, path: str, layer: str, crs: str) -> list[Band]:
    if dataset.RasterCount == 0:
        raise InputError(f"The raster '{layer}' has no bands of its own. Load one of its sub-datasets.")
    geotransform, size = tuple(dataset.GetGeoTransform()), (dataset.RasterYSize, dataset.RasterXSize)
    grid = _north_up(geotransform, size, crs)
    bands = []
    for index in range(1, dataset.RasterCount + 1):
        band = dataset.GetRasterBand(index)
        if band.GetColorInterpretation() == osgeo.gdal.GCI_AlphaBand and band.DataType == osgeo.gdal.GDT_Byte:
            continue
        description, labels = band.GetDescription().strip(), band.GetCategoryNames() or ()
        dtype = np.dtype(osgeo.gdal_array.GDALTypeCodeToNumericTypeCode(band.DataType))
        bands.append(
            Band(
                path=path,
                index=index,
                name=description or (layer if index == 1 else f"{layer}_b{index}"),
                layer=layer,
                description=description,
                grid=grid,
                geotransform=geotransform,
                size=size,
                block=(band.GetBlockSize()[1], band.GetBlockSize()[0]),
                dtype=dtype.name,
                nodata=band.GetNoDataValue(),
                has_mask=bool(band.GetMaskFlags() & osgeo.gdal.GMF_PER_DATASET),
                scale=band.GetScale() or 1.0,
                offset=band.GetOffset() or 0.0,
                unit=band.GetUnitType() or "",
                categorical=dtype.kind in "iu" and bool(labels or band.GetColorTable() or _has_class_table(band)),
                legend={code: label for code, label in enumerate(labels) if label},
                metadata={**dataset.GetMetadata(), **band.GetMetadata()},
            )
        )
    return bands


def _has_class_table(band: Any) -> bool:
    """ArcGIS and ERDAS also give measured rasters an attribute table, which holds only a histogram."""
    table = band.GetDefaultRAT()
    names = {table.GetNameOfCol(column).lower() for column in range(table.GetColumnCount())} if table else set()
    return bool(names) and (table.GetRowCount() <= 64 or bool(names - {"value", "count", "histogram", "oid", "rowid"}))


def _north_up(geotransform: tuple[float, ...], size: tuple[int, int], crs: str) -> Grid:
    x, x_across, x_down, y, y_across, y_down = geotransform
    height, width = size
    if x_down == 0 and y_across == 0 and x_across > 0 > y_down:
        return Grid(crs, x, y, x_across, -y_down, width, height)
    corners = [(x + i * x_across + j * x_down, y + i * y_across + j * y_down) for i in (0, width) for j in (0, height)]
    cell_width, cell_height = float(np.hypot(x_across, y_across)), float(np.hypot(x_down, y_down))
    return Grid.covering(bounds_of(np.array(corners)), crs, cell_width, cell_height)


def with_unique_names(bands: Sequence[Band]) -> list[Band]:
    """Prefix repeated names with their layer's, and refuse those that are still the same."""
    repeats = Counter(band.name.casefold() for band in bands)
    named = [
        replace(band, name=f"{band.layer}_{band.name}") if repeats[band.name.casefold()] > 1 else band for band in bands
    ]
    counts = Counter(band.name.casefold() for band in named)
    if clashes := sorted({old.name for old, new in zip(bands, named, strict=True) if counts[new.name.casefold()] > 1}):
        raise InputError(
            f"More than one covariate is called {listing(clashes)}. Give each raster once, and rename layers or "
            "bands that share a name."
        )
    return named


def find_band(name: str, bands: Sequence[Band]) -> Band | None:
    """The band that a saved model's covariate means, whatever the order, letter case or layer prefix."""
    base, _, summary = name.rpartition(SUMMARY_MARK)
    statistic = summary.rstrip("0123456789")
    if base and statistic in ("mean", "sd") and statistic != summary:
        band = find_band(base, bands)
        return band and band.summarised(statistic, int(summary[len(statistic) :]))
    wanted = name.casefold()
    found = [band for band in bands if wanted in (band.name.casefold(), f"{band.layer}_{band.name}".casefold())]
    if len(found) > 1:
        raise InputError(
            f"The covariate '{name}' is in more than one of the rasters: {listing(b.layer for b in found)}."
        )
    return replace(found[0], name=name) if found else None
