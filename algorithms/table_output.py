"""A `Table`, and columns added to it, as an output layer."""

import sqlite3
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsFeature,
    QgsFeatureSink,
    QgsField,
    QgsFields,
    QgsGeometry,
    QgsPoint,
    QgsProcessingException,
    QgsWkbTypes,
)
from qgis.PyQt.QtCore import QMetaType, QVariant

from ..core import job
from ..core.arrays import Array
from ..core.errors import InputError
from ..core.tables import geopackage
from ..core.tables.cells import looks_like_formula
from ..core.tables.table import (
    CENSORED_SUFFIX,
    SHAPEFILE_NAME_BYTES,
    Table,
    cut_name,
    free_name,
    is_text,
    python_values,
)
from .table_files import is_whole, resolve
from .table_input import features

BATCH = 200  # features: few enough to be freed before the garbage collector comes to look at them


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
    target, final, suffix = resolve(run, name, asked)
    source: Any = table.origin.source if table.origin else None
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
    columns = [*own.values(), *extra.values()]
    # SQLite can fill a new GeoPackage by itself, unless the rows have to come through QGIS.
    is_new_geopackage = suffix == ".gpkg" and not target.startswith("ogr:")
    in_bulk = is_new_geopackage and polygons is None and (source is None or table.origin.stored is not None)
    failure = f"Cannot write '{final or asked}'"
    try:
        sink, made = run.algorithm.parameterAsSink({name: target}, name, run.context, schema, kind, crs)
    except QgsProcessingException as error:
        raise InputError(f"{failure}: {error}") from error

    rows = () if in_bulk else _rows(table, columns, keeps_geometry, polygons, suffix == ".csv")
    written = all(sink.addFeatures(batch, QgsFeatureSink.Flag.FastInsert) for batch in rows) and sink.flushBuffer()
    reason = sink.lastError()
    del sink  # closes the file
    if written and in_bulk:
        reason = _fill(Path(target), table, schema.names(), columns, keeps_geometry)
        written = not reason
    if not written or (final and not is_whole(made, len(table))):
        raise InputError(f"{failure}. The disk may be full, or the file in use. {reason}".strip())
    run.results[name] = final or made
    run.present(final or made, title or table.name, style)
    return run.results[name]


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
    is_small = np.abs(np.ma.filled(column, 0).astype(float)).max(initial=0) < 2**31
    return QgsField(name, kinds.Int if is_small else kinds.LongLong)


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
            # QGIS 3.22 shifts the values among the fields unless the key comes first.
            if not (is_key and name.lower() == "fid" and field is fields[0]):
                field.setName(free_name(f"{name}_input", taken))


def _edited(table: Table) -> InputError:
    return InputError(f"'{table.name}' was edited while the algorithm ran. Run it again.")


def _fill(path: Path, table: Table, names: list[str], columns: list[Array], keeps_geometry: bool) -> str:
    """Put the rows into an empty GeoPackage, and return why that failed, or ''."""
    copied = None
    if table.origin:
        source, stored = table.origin
        copied = geopackage.Copied(stored, np.asarray(table.row_ids), source.fields().names(), keeps_geometry)
    try:
        is_complete = geopackage.fill(path, names, columns, table.xy, copied)
    except (sqlite3.Error, InputError) as error:
        return str(error)
    if not is_complete:
        raise _edited(table)
    return ""


def _rows(
    table: Table, columns: list[Array], keeps_geometry: bool, polygons: Sequence[bytes] | None, guard: bool
) -> Iterator[list[Any]]:
    """The output's features, a batch at a time. `guard` keeps a spreadsheet from running a CSV's text as formulas."""
    originals = _originals(table) if table.origin is not None else None
    for block in job.blocks(len(table), BATCH):
        job.progress(block.start / len(table))
        count = block.stop - block.start
        values = zip(*(python_values(column[block]) for column in columns), strict=True) if columns else [()] * count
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
    stream = features(table.origin.source)
    ids = [] if table.row_ids is None else table.row_ids.tolist()
    needed, early = Counter(ids), {}
    for wanted in ids:
        while wanted not in early:
            feature = next(stream, None)
            if feature is None:
                raise _edited(table)
            if feature.id() in needed:
                early[feature.id()] = feature
        needed[wanted] -= 1
        yield QgsFeature(early[wanted]) if needed[wanted] else early.pop(wanted)
