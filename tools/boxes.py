"""A layer of rectangles for tests and benchmarks."""

from pathlib import Path
from typing import Any

from ..core.libraries import osgeo
from ..core.raster.crs import reference


def write_boxes(path: Path, boxes: Any, crs: str) -> tuple[str, list[bytes]]:
    """A GeoPackage with a feature for each (west, south, east, north), without geometry for None, and their WKB."""
    ogr, polygons = osgeo.ogr, []
    source = ogr.GetDriverByName("GPKG").CreateDataSource(str(path))
    layer = source.CreateLayer(path.stem, reference(crs), ogr.wkbPolygon)
    layer.CreateField(ogr.FieldDefn("plot", ogr.OFTInteger))
    for index, box in enumerate(boxes):
        feature = ogr.Feature(layer.GetLayerDefn())
        feature.SetField(0, index)
        if box is not None:
            ring = ",".join(f"{box[x]} {box[y]}" for x, y in ((0, 1), (2, 1), (2, 3), (0, 3), (0, 1)))
            feature.SetGeometry(ogr.CreateGeometryFromWkt(f"POLYGON(({ring}))"))
            polygons.append(bytes(feature.GetGeometryRef().ExportToWkb()))
        layer.CreateFeature(feature)
    return str(path), polygons
