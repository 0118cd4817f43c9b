"""Polygons that say which cells belong to a map."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..arrays import Flags, Floats
from ..errors import InputError
from ..libraries import osgeo
from .band import checked
from .crs import crs_name, reference, same_crs
from .grid import Bounds, Grid, bounds_of
from .resampling import in_memory


def vectors_in_memory() -> Any:
    """An empty OGR data source. Its driver was renamed in GDAL 3.11."""
    name = "MEM" if int(osgeo.gdal.VersionInfo()) >= 3110000 else "Memory"
    return osgeo.ogr.GetDriverByName(name).CreateDataSource("")


@dataclass(frozen=True)
class Outline:
    """Polygons as WKB in `crs`. A cell is inside where its centre is."""

    polygons: Sequence[bytes]
    crs: str

    @cached_property
    def _boxes(self) -> Floats:
        envelopes = [osgeo.ogr.CreateGeometryFromWkb(polygon).GetEnvelope() for polygon in self.polygons]
        return np.array(envelopes).reshape(-1, 4)[:, [0, 2, 1, 3]]

    @property
    def bounds(self) -> Bounds:
        return bounds_of(self._boxes.reshape(-1, 2))

    def to_crs(self, crs: str) -> "Outline":
        """The same polygons in another CRS, with vertices added so that long edges bend as they should."""
        if same_crs(self.crs, crs):
            return self
        transformation = osgeo.osr.CoordinateTransformation(reference(self.crs), reference(crs))
        failure = f"The polygons cannot be converted from {crs_name(self.crs)} to {crs_name(crs)}"
        moved = []
        for polygon, (west, south, east, north) in zip(self.polygons, self._boxes, strict=True):
            geometry = osgeo.ogr.CreateGeometryFromWkb(polygon).GetLinearGeometry()
            geometry.Segmentize(max(east - west, north - south, 1e-9) / 32)
            if checked(lambda g=geometry: g.Transform(transformation), failure):  # type: ignore[misc]
                raise InputError(f"{failure}.")
            moved.append(bytes(geometry.ExportToWkb()))
        return Outline(moved, crs)

    def cells(self, grid: Grid) -> Flags:
        """(height, width) flags on a grid in the outline's own CRS."""
        west, south, east, north = grid.bounds
        boxes, ogr = self._boxes, osgeo.ogr
        near = (boxes[:, 0] <= east) & (boxes[:, 2] >= west) & (boxes[:, 1] <= north) & (boxes[:, 3] >= south)
        burnt = np.zeros((grid.height, grid.width), np.uint8)
        if near.any():
            source = vectors_in_memory()
            layer = source.CreateLayer("outline", reference(grid.crs) if grid.crs else None)
            for index in np.flatnonzero(near).tolist():
                feature = ogr.Feature(layer.GetLayerDefn())
                feature.SetGeometry(ogr.CreateGeometryFromWkb(self.polygons[index]).GetLinearGeometry())
                layer.CreateFeature(feature)
            target = in_memory(burnt, grid.geotransform, grid.crs)
            checked(lambda: osgeo.gdal.RasterizeLayer(target, [1], layer, burn_values=[1]), "The polygons are faulty")
            target.FlushCache()
        return burnt.view(bool)
