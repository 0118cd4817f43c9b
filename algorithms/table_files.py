"""Where an output layer goes, and whether it arrived."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsDataSourceUri,
    QgsProcessingFeatureSourceDefinition,
    QgsProcessingOutputLayerDefinition,
    QgsProviderRegistry,
)

from ..core import files, job
from ..core.errors import InputError
from ..core.libraries import osgeo
from ..core.raster.band import checked

# QGIS would write any other name as a GeoPackage under a longer one, or through a driver that drops fields.
SUFFIXES = (".gpkg", ".shp", ".csv", ".xlsx", ".ods", ".geojson", ".json", ".fgb", ".gml", ".kml", ".sqlite", ".tab")


def check_format(destination: str) -> None:
    """Refuse a file name whose extension is not that of a table."""
    file = Path(destination.partition("|")[0])
    if file.suffix and file.suffix.lower() not in SUFFIXES:
        raise InputError(f"'{file.name}' is not a name for a table. End it in one of {', '.join(SUFFIXES)}.")


def resolve(run: Any, name: str, asked: str) -> tuple[Any, str, str]:
    """What to open as the sink, where the layer will then be ('' if the sink decides), and the file's extension."""
    path, _, layer = asked.partition("|layername=")
    if asked.startswith("ogr:"):
        uri = QgsDataSourceUri(asked[4:])
        path, layer = (uri.database(), uri.table()) if uri.table() else (asked[4:], "")
    elif asked == "TEMPORARY_OUTPUT" or asked.partition(":")[0] in QgsProviderRegistry.instance().providerList():
        return run.parameters[name], "", ""
    file = Path(path).absolute()
    file = file if file.suffix else file.with_suffix(".gpkg")
    check_format(str(file))
    suffix = file.suffix.lower()
    held = _layers_in(file) if suffix == ".gpkg" else []
    if not layer and len(held) > 1:
        layer = file.stem
        job.log(f"'{file.name}' holds other layers, which are kept: the output is its layer '{layer}'.")
    _refuse_input(run, name, file, layer if len(held) > 1 or layer not in held else "")
    staging = files.staged(file)  # also checks that the folder and the file can be written
    final = f"{file}|layername={layer}" if layer else str(file)
    value = run.parameters[name]
    if isinstance(value, QgsProcessingOutputLayerDefinition) and value.destinationProject:
        details = run.context.LayerDetails(value.destinationName, value.destinationProject, name)
        run.context.addLayerToLoadOnCompletion(final, details)
    if not layer:
        return str(staging), final, suffix
    # A GeoPackage that QGIS may have open is changed in place, under SQLite's own transaction, never replaced.
    uri = QgsDataSourceUri()
    uri.setDatabase(str(file if file.exists() else staging))
    uri.setDataSource("", layer, "geom")
    return f"ogr:{uri.uri()}", final, suffix


def _layers_in(file: Path) -> list[str]:
    if not file.is_file():
        return []
    return [layer.name() for layer in QgsProviderRegistry.instance().querySublayers(str(file))]


def _refuse_input(run: Any, output: str, file: Path, layer: str) -> None:
    """Refuse to write over a layer or a file that the run reads."""
    for definition in run.algorithm.parameterDefinitions():
        name = definition.name()
        if definition.type() not in ("source", "vector", "file") or not run.parameters.get(name):
            continue
        value = run.parameters[name]
        opened = None
        if definition.type() != "file":
            given = value.source if isinstance(value, QgsProcessingFeatureSourceDefinition) else value
            opened = run.algorithm.parameterAsVectorLayer({name: given}, name, run.context)
        parts = (
            QgsProviderRegistry.instance().decodeUri(opened.providerType(), opened.source())
            if opened is not None
            else {}
        )
        with suppress(OSError):
            if os.path.samefile(parts.get("path") or str(value), file):
                read = parts.get("layerName") or next(iter(_layers_in(file)), "")
                if not layer or layer.lower() == read.lower():
                    raise InputError(
                        f"The output {output} would overwrite the input '{file.name}'. Choose another name."
                    )


def is_whole(uri: str, rows: int) -> bool:
    """Whether the layer reads back. A sink reports nothing when the disk fills as it closes."""
    file, _, layer_name = uri.partition("|layername=")
    if file.lower().endswith(".csv"):  # what is left of its last line would pass for a row
        with Path(file).open("rb") as lines:
            ended = [line.endswith(b"\n") for line in lines]
        return len(ended) > rows and ended[-1]
    try:
        return not rows or checked(lambda: _has_row(file, layer_name, rows - 1), "")
    except InputError:
        return False


def _has_row(file: str, layer_name: str, row: int) -> bool:
    """The row is read, since most formats keep their count in a header that outlives the loss of their end."""
    dataset = osgeo.gdal.OpenEx(file, osgeo.gdal.OF_VECTOR)
    layer = dataset and dataset.GetLayer(layer_name or 0)
    if layer is None or (file.lower().endswith(".shp") and not layer.schema):  # it opens without a cut-off .dbf
        return False
    return not layer.SetNextByIndex(row) and layer.GetNextFeature() is not None
