"""A `Table`, and columns added to it, as an output layer."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsDataSourceUri,
    QgsFeature,
    QgsFeatureSink,
    QgsField,
    QgsFields,
    QgsGeometry,
    QgsPoint,
    QgsProcessingException,
    QgsProcessingFeatureSourceDefinition,
    QgsProcessingOutputLayerDefinition,
    QgsProviderRegistry,
    QgsWkbTypes,
)
from qgis.PyQt.QtCore import QMetaType, QVariant

from ..core import files, job
from ..core.arrays import Array
from ..core.errors import InputError
from ..core.libraries import osgeo
from ..core.raster.band import checked
from ..core.tables.cells import looks_like_formula
from ..core.tables.table import CENSORED_SUFFIX, SHAPEFILE_NAME_BYTES, Table, cut_name, free_name, is_text
from .table_input import features

BATCH = 200  # features: few enough to be freed before the garbage collector comes to look at them
# QGIS would write any other name as a GeoPackage under a longer one, or through a driver that drops fields.
SUFFIXES = (".gpkg", ".shp", ".csv", ".xlsx", ".ods", ".geojson", ".json", ".fgb", ".gml", ".kml", ".sqlite", ".tab")


def write_table(
    run: Any,
    name: str,
    table: Table,
    extra_columns: Mapping[str, Array] | None = None,
    style: Any = None,
    title: str = "",
    polygons: Sequence[bytes] | None = None,
) -> str | None:
    """Write the sink parameter `name`, if it was asked for, and return where the layer is.

    A table read from a layer keeps all that layer's fields, types and geometries. Any other is written from its
    columns, as points if it has `xy`, or with `polygons` (one WKB each). NaN, '' and masked values are NULL.
    `extra_columns` keep their names: an input field of the same name gains '_input'.
    """
    asked = run[next(parameter for parameter in run.algorithm.inputs if parameter.name == name)]
    if not asked:
        return None
    target, final, suffix = _resolve(run, name, asked)
    source = table.origin
    extra = {field: np.asanyarray(column) for field, column in (extra_columns or {}).items()}
    own = {} if source is not None else dict(table.columns)
    if suffix == ".shp":
        if table.xy is None and polygons is None:
            raise InputError(f"{name} has no geometry, which a shapefile needs. Name it .gpkg, .csv or .xlsx.")
        own, extra = _limits_as_text(own), _limits_as_text(extra)
    inherited = [QgsField(field) for field in source.fields()] if source is not None else []
    fields = _fields(inherited + [_field(*item) for item in own.items()], [_field(*item) for item in extra.items()])
    _protect_names(fields, suffix, {**table.columns, **extra})
    if suffix == ".shp":
        _shorten_flagged(fields)

    keeps_geometry = source is not None and not table.relocated
    kind = QgsWkbTypes.Type.NoGeometry if table.xy is None else QgsWkbTypes.Type.Point
    kind = source.wkbType() if keeps_geometry else QgsWkbTypes.Type.MultiPolygon if polygons is not None else kind
    crs = QgsCoordinateReferenceSystem(table.crs)
    schema = QgsFields()
    for field in fields:
        schema.append(field)
    try:
        sink, made = run.algorithm.parameterAsSink({name: target}, name, run.context, schema, kind, crs)
    except QgsProcessingException as error:
        raise InputError(f"Cannot write '{final or asked}': {error}") from error

    rows = _rows(table, [*own.values(), *extra.values()], keeps_geometry, polygons, suffix == ".csv")
    written = all(sink.addFeatures(batch, QgsFeatureSink.Flag.FastInsert) for batch in rows) and sink.flushBuffer()
    reason = sink.lastError()
    del sink  # closes the file
    if not written or (final and not _is_whole(made, len(table))):
        raise InputError(f"Cannot write '{final or asked}'. The disk may be full, or the file in use. {reason}".strip())
    run.results[name] = final or made
    run.present(final or made, title or table.name, style)
    return run.results[name]


def check_format(destination: str) -> None:
    """Refuse a file name whose extension is not that of a table."""
    file = Path(destination.partition("|")[0])
    if file.suffix and file.suffix.lower() not in SUFFIXES:
        raise InputError(f"'{file.name}' is not a name for a table. End it in one of {', '.join(SUFFIXES)}.")


def _resolve(run: Any, name: str, asked: str) -> tuple[Any, str, str]:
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


def _limits_as_text(columns: dict[str, Array]) -> dict[str, Array]:
    """Non-detects as '<0.5' again: a shapefile cuts names short, which would part a field from its flags."""
    columns = dict(columns)
    for name in [name for name in columns if name + CENSORED_SUFFIX in columns and not is_text(columns[name])]:
        pairs = zip(columns[name].tolist(), columns.pop(name + CENSORED_SUFFIX).tolist(), strict=True)
        texts = [("<" if flag == 1 else "") + (repr(value) if value == value else "") for value, flag in pairs]
        columns[name] = np.array(texts, object)
    return columns


def _shorten_flagged(fields: list[Any]) -> None:
    """Leave room in a shapefile's names for the '_c' by which the flags of a layer's non-detects are found again."""
    by_name = {field.name().lower(): field for field in fields}
    taken, room = {cut_name(name) for name in by_name}, SHAPEFILE_NAME_BYTES - 2
    for name, field in by_name.items():
        if name + CENSORED_SUFFIX in by_name and len(name.encode()) > room:
            short = cut_name(field.name(), room)
            short = free_name(cut_name(short, room - 3) if short.lower() in taken else short, taken)
            job.log(f"The field '{field.name()}' is '{short}' in the shapefile.")
            field.setName(short)
            by_name[name + CENSORED_SUFFIX].setName(cut_name(short + CENSORED_SUFFIX))


def _field(name: str, column: Array) -> Any:
    modern = Qgis.QGIS_VERSION_INT >= 33800
    kinds = QMetaType.Type if modern else QVariant
    if is_text(column):
        return QgsField(name, kinds.QString if modern else kinds.String)
    if column.dtype.kind == "f":
        return QgsField(name, kinds.Double)
    return QgsField(
        name, kinds.Int if np.abs(np.ma.filled(column, 0).astype(float)).max(initial=0) < 2**31 else kinds.LongLong
    )


def _fields(inputs: list[Any], added: list[Any]) -> list[Any]:
    """The fields in order, with names that differ whatever their case."""
    taken: set[str] = set()
    for field in added:
        field.setName(free_name(field.name(), taken))
    new = set(taken)
    for field in inputs:
        field.setName(free_name(field.name() + ("_input" if field.name().lower() in new else ""), taken))
    return inputs + added


def _protect_names(fields: list[Any], suffix: str, columns: Mapping[str, Array]) -> None:
    """Rename the fields that a format would take for its own key or geometry, or run as a formula."""
    taken = {field.name().lower() for field in fields}
    for field in fields:
        name = field.name()
        if suffix == ".csv" and looks_like_formula(name):
            field.setName(f"'{name}")
        elif suffix in (".gpkg", ".sqlite") and name.lower() in ("fid", "geom", "geometry", "ogc_fid"):
            key = columns.get(name)
            is_key = key is not None and key.dtype.kind == "i" and (np.diff(key, prepend=0) > 0).all()
            if not (is_key and name.lower() == "fid"):
                field.setName(free_name(f"{name}_input", taken))


def _cells(column: Array) -> list[Any]:
    """Python values, since QGIS drops NumPy's."""
    if is_text(column):
        return [str(text) if text else None for text in column.tolist()]
    if column.dtype.kind != "f":
        return column.astype(np.int64).tolist()
    cells = column.astype(object)
    cells[~np.isfinite(column)] = None
    return cells.tolist()


def _rows(
    table: Table, columns: list[Array], keeps_geometry: bool, polygons: Sequence[bytes] | None, guard: bool
) -> Iterator[list[Any]]:
    """The output's features, a batch at a time. `guard` keeps a spreadsheet from running a CSV's text as formulas."""
    originals = _originals(table) if table.origin is not None else None
    for block in job.blocks(len(table), BATCH):
        job.progress(block.start / len(table))
        count = block.stop - block.start
        values = zip(*(_cells(column[block]) for column in columns), strict=True) if columns else [()] * count
        places = [None] * count if table.xy is None or keeps_geometry else table.xy[block].tolist()
        batch = []
        for row, cells, place in zip(range(block.start, block.stop), values, places, strict=True):
            feature = next(originals) if originals else QgsFeature()
            attributes = [*feature.attributes(), *cells] if originals else list(cells)
            if guard:
                attributes = [f"'{v}" if isinstance(v, str) and looks_like_formula(v) else v for v in attributes]
            feature.setAttributes(attributes)
            if polygons is not None:
                geometry = QgsGeometry()
                geometry.fromWkb(polygons[row])
                geometry.convertToMultiType()
                feature.setGeometry(geometry)
            elif place and place[0] == place[0]:
                feature.setGeometry(QgsPoint(*place))
            elif originals and not keeps_geometry:
                feature.clearGeometry()
            batch.append(feature)
        yield batch


def _originals(table: Table) -> Iterator[Any]:
    """The layer's feature for each row. A database need not return them in the same order twice."""
    stream = features(table.origin)
    ids = [] if table.row_ids is None else table.row_ids.tolist()
    needed, early = Counter(ids), {}
    for wanted in ids:
        while wanted not in early:
            feature = next(stream, None)
            if feature is None:
                raise InputError(f"'{table.name}' was edited while the algorithm ran. Run it again.")
            if feature.id() in needed:
                early[feature.id()] = feature
        needed[wanted] -= 1
        yield QgsFeature(early[wanted]) if needed[wanted] else early.pop(wanted)


def _is_whole(uri: str, rows: int) -> bool:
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
