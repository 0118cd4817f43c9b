"""Parameters that name layers and files."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsFeatureRequest,
    QgsMapLayer,
    QgsProcessing,
    QgsProcessingFeatureSourceDefinition,
    QgsProcessingParameterExtent,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterFile,
    QgsProcessingParameterMultipleLayers,
    QgsProcessingParameterRasterLayer,
    QgsProcessingUtils,
    QgsProviderRegistry,
    QgsRasterLayer,
    QgsWkbTypes,
)

from ..core.errors import InputError, listing
from ..core.raster import Band, Outline, open_bands, with_unique_names
from ..core.raster.grid import Bounds
from .conversions import bands_of, wkt_of
from .parameters import Parameter, Value, is_unset
from .run import Run


class _Layers(Parameter[Value]):
    """Finds the layers behind a value without loading any that are given by path."""

    def _items(self, run: Run) -> list[Any]:
        value = self.given(run)
        items = []
        for item in [] if value is None else value if isinstance(value, (list, tuple)) else [value]:
            if isinstance(item, QgsProcessingFeatureSourceDefinition):
                item = item.source.staticValue()
            if not isinstance(item, QgsMapLayer):
                item = QgsProcessingUtils.mapLayerFromString(str(item), run.context, False) or str(item)
            items.append(item)
        return items

    def files(self, run: Run) -> Sequence[str]:
        paths = [
            item.partition("|")[0]
            if isinstance(item, str)
            else QgsProviderRegistry.instance().decodeUri(item.providerType(), item.source()).get("path", "")
            for item in self._items(run)
        ]
        return [path for path in paths if path and os.path.isfile(path)]

    def describe(self, run: Run) -> str:
        return ", ".join(_name_of(item) for item in self._items(run))

    def complaint(self, value: Any) -> str:
        items = value if isinstance(value, (list, tuple)) else [value]
        missing = [item for item in items if isinstance(item, str) and not os.path.exists(item.partition("|")[0])]
        if missing:
            return f"{listing(missing)} is neither a file nor a layer of the project. Give each layer by itself."
        return f"{listing(map(_name_of, items))} cannot be read as this kind of layer."


def _name_of(item: Any) -> str:
    if isinstance(item, QgsMapLayer):
        return str(item.name())
    path = str(item).partition("|")[0]
    return Path(path).name if os.path.exists(path) else "a layer"


class Source(_Layers[bool]):
    """Any table or vector layer. Its value says whether it was given; `read_table` reads it."""

    def define(self) -> Any:
        return QgsProcessingParameterFeatureSource(self.name, types=[QgsProcessing.SourceType.TypeVector])

    def problem(self, definition: Any, value: Any, context: Any) -> str:
        if isinstance(value, str) and os.path.isfile(value):  # the lab reader opens files that QGIS cannot
            return ""
        return super().problem(definition, value, context)

    def read(self, run: Run) -> bool:
        return not is_unset(self.given(run))


class Polygons(_Layers[Outline | None]):
    """The polygons of a layer, or of its selection, in the layer's order."""

    def define(self) -> Any:
        return QgsProcessingParameterFeatureSource(self.name, types=[QgsProcessing.SourceType.TypeVectorPolygon])

    def read(self, run: Run) -> Outline | None:
        if self.given(run) is None:
            return None
        source = run.algorithm.parameterAsSource(run.parameters, self.name, run.context)
        if source is None or QgsWkbTypes.geometryType(source.wkbType()) != QgsWkbTypes.GeometryType.PolygonGeometry:
            raise InputError(f"{self.name}: '{self.describe(run)}' is not a polygon layer.")
        source.setInvalidGeometryCheck(QgsFeatureRequest.InvalidGeometryCheck.GeometryNoCheck)
        geometries = [feature.geometry() for feature in source.getFeatures(QgsFeatureRequest().setNoAttributes())]
        polygons = [bytes(geometry.asWkb()) for geometry in geometries if not geometry.isEmpty()]
        if not polygons:
            raise InputError(f"{self.name}: '{self.describe(run)}' has no polygons, or none is selected.")
        return Outline(polygons, wkt_of(source.sourceCrs()))


class Raster(_Layers[list[Band]]):
    """The bands of one raster; none where it is not set."""

    def define(self) -> Any:
        return QgsProcessingParameterRasterLayer(self.name)

    def problem(self, definition: Any, value: Any, context: Any) -> str:
        items = value if isinstance(value, (list, tuple)) else [value]
        if items and all(isinstance(item, str) and os.path.isfile(item) for item in items):
            return ""  # reading it will say what is wrong, without QGIS opening every file twice
        return super().problem(definition, value, context)

    def read(self, run: Run) -> list[Band]:
        bands = []
        for item in self._items(run):
            if isinstance(item, str) and os.path.isfile(item):
                bands += open_bands(item)
                continue
            layer = QgsProcessingUtils.mapLayerFromString(item, run.context) if isinstance(item, str) else item
            if not isinstance(layer, QgsRasterLayer) or not layer.isValid():
                raise InputError(f"{self.name}: {self.complaint(item)}")
            bands += bands_of(layer, run.context)
        return bands


class Rasters(Raster):
    """The bands of any number of rasters, in order, as they are named in their files."""

    def define(self) -> Any:
        return QgsProcessingParameterMultipleLayers(self.name, layerType=QgsProcessing.SourceType.TypeRaster)


class Covariates(Rasters):
    """Rasters whose bands must each have a name of their own."""

    def read(self, run: Run) -> list[Band]:
        return with_unique_names(super().read(run))


class Extent(Parameter[tuple[Bounds, str] | None]):
    """A box and its CRS, which is empty where the user gave none."""

    def define(self) -> Any:
        return QgsProcessingParameterExtent(self.name)

    def read(self, run: Run) -> tuple[Bounds, str] | None:
        given = self.given(run)
        if given is None:
            return None
        arguments = (run.parameters, self.name, run.context)
        box = run.algorithm.parameterAsExtent(*arguments)
        if box.isEmpty():
            raise InputError(f"{self.name}: write it as xmin,xmax,ymin,ymax [EPSG:code].")
        return (box.xMinimum(), box.yMinimum(), box.xMaximum(), box.yMaximum()), wkt_of(
            run.algorithm.parameterAsExtentCrs(*arguments)
        )

    def describe(self, run: Run) -> str:
        extent = run[self]
        return ", ".join(f"{edge:.10g}" for edge in extent[0]) if extent else ""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class File(_Layers[str]):
    """The path of an existing file; empty where it is not set."""

    file_filter: str = ""

    def define(self) -> Any:
        return QgsProcessingParameterFile(self.name, fileFilter=self.file_filter)

    def problem(self, definition: Any, value: Any, context: Any) -> str:
        return "" if isinstance(value, str) and value else super().problem(definition, value, context)

    def read(self, run: Run) -> str:
        path = str(run.algorithm.parameterAsFile(run.parameters, self.name, run.context))
        if path and not os.path.isfile(path):
            raise InputError(f"{self.name}: there is no file '{path}'.")
        return path
