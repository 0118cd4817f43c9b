"""Inputs for tests and benchmarks, written with GDAL alone."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..core.arrays import Floats
from ..core.libraries import osgeo
from ..core.raster.crs import reference


def write_points(path: Path, xy: Any, crs: str, fields: Mapping[str, Any]) -> str:
    """A GeoPackage of points. NaN and None become NULL, and a NaN coordinate a row without geometry."""
    ogr = osgeo.ogr
    source = ogr.GetDriverByName("GPKG").CreateDataSource(str(path))
    layer = source.CreateLayer(path.stem, reference(crs) if crs else None, ogr.wkbPoint, ["SPATIAL_INDEX=NO"])
    columns = [values.tolist() if isinstance(values, np.ndarray) else list(values) for values in fields.values()]
    for name, values in zip(fields, columns, strict=True):
        kinds = {type(value) for value in values if value is not None}
        kind = ogr.OFTString if str in kinds else ogr.OFTInteger64 if kinds == {int} else ogr.OFTReal
        layer.CreateField(ogr.FieldDefn(name, kind))
    layer.StartTransaction()
    for row, (x, y) in enumerate(np.asarray(xy, float).reshape(-1, 2).tolist()):
        feature = ogr.Feature(layer.GetLayerDefn())
        if x == x:
            point = ogr.Geometry(ogr.wkbPoint)
            point.AddPoint_2D(x, y)
            feature.SetGeometry(point)
        for index, values in enumerate(columns):
            if values[row] is not None and values[row] == values[row]:
                feature.SetField(index, values[row])
        layer.CreateFeature(feature)
    layer.CommitTransaction()
    return str(path)


def smooth_field(random: np.random.Generator, x: Floats, y: Floats, length: float, waves: int = 48) -> Floats:
    """A random field of unit variance and about this correlation length, at broadcastable coordinates."""
    total = np.zeros(np.broadcast_shapes(x.shape, y.shape), np.float32)
    for _ in range(waves):
        east, north = random.normal(size=2) / length / max(abs(random.normal()), 0.15)
        along, across = east * x + random.uniform(0, 2 * np.pi), north * y
        total += np.cos(along).astype(np.float32) * np.cos(across).astype(np.float32)
        total -= np.sin(along).astype(np.float32) * np.sin(across).astype(np.float32)
    return total * np.float32(np.sqrt(2 / waves))
