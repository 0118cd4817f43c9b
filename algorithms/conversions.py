"""QGIS's CRSs and raster layers as the core's plain objects."""

import math
from dataclasses import replace
from typing import Any

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsProcessingUtils,
    QgsRasterFileWriter,
    QgsRasterPipe,
)

from ..core.errors import InputError
from ..core.raster import Band, open_bands


def wkt_of(crs: Any) -> str:
    """A QGIS CRS as WKT; empty if it is not valid."""
    return str(crs.toWkt(QgsCoordinateReferenceSystem.WktVariant.WKT_PREFERRED_GDAL)) if crs.isValid() else ""


def bands_of(layer: Any, context: Any) -> list[Band]:
    """A layer's bands, with the CRS and nodata values that may be set only in the project."""
    provider = layer.dataProvider()
    path = layer.source() if layer.providerType() == "gdal" else _copy_to_file(layer, context)
    bands = []
    assigned = wkt_of(layer.crs()) if layer.crs() != provider.crs() else None
    for band in open_bands(path, layer.name(), assigned):
        ranges = tuple(
            (-math.inf if math.isnan(span.min()) else span.min(), math.inf if math.isnan(span.max()) else span.max())
            for span in provider.userNoDataValues(band.index)
        )
        switched_off = provider.sourceHasNoDataValue(band.index) and not provider.useSourceNoDataValue(band.index)
        bands.append(replace(band, nodata_ranges=ranges, nodata=None if switched_off else band.nodata))
    return bands


def _copy_to_file(layer: Any, context: Any) -> str:
    """GDAL cannot open the layers of other providers, such as virtual rasters."""
    provider, pipe = layer.dataProvider(), QgsRasterPipe()
    if layer.providerType() in ("wms", "arcgismapserver") or not (layer.width() and layer.height()):
        raise InputError(f"'{layer.name()}' is a picture from a web service, not a grid of values. Use a raster file.")
    path = str(QgsProcessingUtils.generateTempFilename("copy.tif"))
    pipe.set(provider.clone())
    shape = (layer.width(), layer.height())
    writer = QgsRasterFileWriter(path)
    if writer.writeRaster(pipe, *shape, layer.extent(), layer.crs(), context.transformContext()) != 0:
        raise InputError(f"The raster '{layer.name()}' cannot be read. Export it as a GeoTIFF and use that.")
    return path
