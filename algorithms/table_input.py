"""A feature source, or the laboratory file behind it, as a `Table`."""

import math
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from qgis.core import (
    NULL,
    QgsFeatureRequest,
    QgsFields,
    QgsProcessingFeatureSource,
    QgsProcessingFeatureSourceDefinition,
    QgsProperty,
    QgsProviderRegistry,
    QgsWkbTypes,
)
from qgis.PyQt.QtCore import QDate, QDateTime, Qt, QTime, QUrl

from ..core import job
from ..core.arrays import Array, Floats, Integers
from ..core.errors import InputError, listing
from ..core.tables.geopackage import StoredLayer
from ..core.tables.reader import LabFile, ReadOptions, read_lab_file
from ..core.tables.sheets import MOST_CELLS, SPREADSHEET_SUFFIXES, TEXT_SUFFIXES
from ..core.tables.table import Table, companion_names, find_field, matching_names
from .conversions import wkt_of

# A run may ask for one file several times.
_READ: WeakKeyDictionary[Any, dict[tuple[Path, str], LabFile]] = WeakKeyDictionary()

# The fields that SQLite gives just as QGIS does, by the name of their type there.
SQL_TYPES = (
    dict.fromkeys(("Real", "Float32"), "REAL")
    | dict.fromkeys(("Integer", "Integer64", "Int16", "Boolean"), "INTEGER")
    | dict.fromkeys(("String", "Date"), "TEXT")
)


class Origin(NamedTuple):
    """The feature source behind a table and, if it was read in bulk, the GeoPackage layer that holds just the same."""

    source: Any
    stored: StoredLayer | None


def read_table(run: Any, name: str, fields: Iterable[str] | None = None) -> Table:
    """The rows of the feature-source parameter `name`, with at least the `fields` named, or else all of them.

    Selections, filters and a CRS set in the project are honoured. A line, a polygon or a multipoint stands at its
    centre. A CSV, TSV, XLSX or ODS file without geometry is read by the laboratory reader, not by QGIS.
    """
    wanted = None if fields is None else [field for field in fields if field]
    if any("," in field for field in wanted or ()):  # on the command line, 'a,b' arrives as one name
        wanted = None
    if file := _plain_file(run, name):
        read = _READ.setdefault(run, {})
        if file not in read:
            with job.stage(f"Reading '{file[0].name}'", 0, 0.05):
                read[file] = read_lab_file(file[0], ReadOptions(sheet=file[1]))
            log_reading(read[file])
        lab = read[file]
        if not lab.table.has("WKT"):  # that column is geometry to QGIS
            warn_of_fields(lab, lab.table.columns if wanted is None else [lab.table.find(field) for field in wanted])
            return lab.table
    source = run.algorithm.parameterAsSource(run.parameters, name, run.context)
    if source is None:
        raise InputError(f"The layer given as {name}, '{run.parameters.get(name)}', cannot be opened.")
    table = _read_source(source, wanted, _stored_layer(run, name))
    if not len(table):
        raise InputError(
            f"'{table.name}' has no features. If it is filtered, or 'Selected features only' is ticked, check that "
            "some are left."
        )
    return table


def log_reading(lab: LabFile) -> None:
    """Say how a file was read, and warn of what is doubtful in its layout."""
    name, shown = lab.table.name, listing((line for line, _, _ in lab.skipped), 10).replace("'", "")
    job.log(f"Read {len(lab.table):,} rows of '{name}' as {lab.form}." + (f" Skipped lines: {shown}." if shown else ""))
    for warning in lab.warnings:
        job.warn(f"'{name}': {warning}.")


def warn_of_fields(lab: LabFile, fields: Collection[str]) -> None:
    """Warn of what is doubtful in these fields."""
    for field in lab.fields:
        for warning in field.warnings if field.name in fields else ():
            job.warn(f"'{lab.table.name}', field '{field.name}': {warning}.")


def _whole_source(run: Any, name: str) -> Any:
    """The parameter's layer or path; None if only some of its features are asked for."""
    value = run.parameters.get(name)
    if isinstance(value, QgsProcessingFeatureSourceDefinition):
        if value.selectedFeaturesOnly or value.featureLimit != -1 or getattr(value, "filterExpression", ""):
            return None
        value = value.source
    return value.valueAsString(run.context.expressionContext())[0] if isinstance(value, QgsProperty) else value


def _unaltered_layer(run: Any, name: str) -> tuple[Any, dict[str, Any]]:
    """The layer and the parts of its address, if QGIS neither adds to its file nor hides any of it."""
    value = _whole_source(run, name)
    layer = None if value is None else run.algorithm.parameterAsVectorLayer({name: value}, name, run.context)
    if layer is None or layer.providerType() not in ("ogr", "delimitedtext"):
        return None, {}
    fields = layer.fields()
    added = any(fields.fieldOrigin(at) != QgsFields.FieldOrigin.OriginProvider for at in range(fields.count()))
    if layer.subsetString() or layer.isModified() or added:
        return None, {}
    parts = QgsProviderRegistry.instance().decodeUri(layer.providerType(), layer.source())
    if layer.providerType() == "delimitedtext":  # QGIS 3.22 decodes no usable path from it
        parts["path"] = QUrl(layer.source()).toLocalFile()
    return layer, {key: part for key, part in parts.items() if part}


def _plain_file(run: Any, name: str) -> tuple[Path, str] | None:
    """The file and sheet, if the parameter is a table file and QGIS adds nothing to it."""
    value, suffixes = _whole_source(run, name), TEXT_SUFFIXES + SPREADSHEET_SUFFIXES
    if isinstance(value, (str, Path)) and Path(value).suffix.lower() in suffixes and Path(value).is_file():
        return Path(value), ""
    layer, parts = _unaltered_layer(run, name)
    path = Path(parts.get("path", ""))
    if layer is None or layer.isSpatial() or path.suffix.lower() not in suffixes or not path.is_file():
        return None
    return path, parts.get("layerName", "")


def _stored_layer(run: Any, name: str) -> StoredLayer | None:
    """The parameter as a GeoPackage's layer of points or plain rows, if QGIS adds nothing to it."""
    layer, parts = _unaltered_layer(run, name)
    # In a transaction, edits are neither in the layer's buffer nor yet in the file.
    if layer is None or layer.storageType() != "GPKG" or layer.isEditable() or not Path(parts["path"]).is_file():
        return None
    simple = QgsWkbTypes.flatType(layer.wkbType()) in (QgsWkbTypes.Type.Point, QgsWkbTypes.Type.NoGeometry)
    if not simple or set(parts) - {"path", "layerName", "layerId"}:
        return None
    return StoredLayer.of(Path(parts["path"]), parts.get("layerName") or parts.get("layerId", 0))


def features(source: Any, request: Any = None) -> Iterator[Any]:
    """The source's features, valid or not, answering a cancellation now and then."""
    unchecked = QgsProcessingFeatureSource.Flag.FlagSkipGeometryValidityChecks
    for count, feature in enumerate(source.getFeatures(request or QgsFeatureRequest(), unchecked)):
        if not count % 5000:
            job.checkpoint()
        yield feature


def _read_source(source: Any, wanted: list[str] | None, stored: StoredLayer | None) -> Table:
    name, fields = source.sourceName(), source.fields()
    names = fields.names()
    if wanted is not None:
        found = [find_field(field, names, name) for field in wanted]
        beside = [other for field in found for other in companion_names(field)]
        beside.append("fid")  # an output keeps it as its key if it can
        names = list(dict.fromkeys(found + [other for field in beside for other in matching_names(field, names)]))
    if source.featureCount() * len(names) > MOST_CELLS:
        raise InputError(f"'{name}' is over the limit of {MOST_CELLS:,} cells for a table. Filter it or split it.")
    types = {field: SQL_TYPES.get(fields.field(field).typeName(), "") for field in names}
    whole = stored.read(types) if stored and all(types.values()) else None
    ids, cells, xy = whole or _read_features(source, [fields.indexOf(field) for field in names])
    columns = {field: _column(own, fields.field(field).isNumeric()) for field, own in zip(names, cells, strict=True)}
    if xy is not None:
        xy[~(np.isfinite(xy[:, 0]) & np.isfinite(xy[:, 1]))] = np.nan
    crs = "" if xy is None else wkt_of(source.sourceCrs())
    return Table(name, columns, xy, crs, ids, "feature", Origin(source, stored if whole else None))


def _read_features(source: Any, indices: list[int]) -> tuple[Integers, list[Any], Floats | None]:
    """The ids, a list of values for each of these fields, and the places."""
    spatial = source.wkbType() != QgsWkbTypes.Type.NoGeometry
    plain_point = QgsWkbTypes.Type.Point
    places: list[float] = []
    ids, cells, spread = [], [], 0
    for feature in features(source, QgsFeatureRequest().setSubsetOfAttributes(indices)):
        ids.append(feature.id())
        attributes = feature.attributes()
        cells += [attributes[at] for at in indices]
        geometry = feature.geometry()
        if geometry.wkbType() == plain_point and not geometry.isEmpty():
            point = geometry.asPoint()
            places += (point.x(), point.y())
        elif spatial:
            x, y, is_centre = _place(geometry)
            places += (x, y)
            spread += is_centre
    if spread:
        name = source.sourceName()
        job.warn(f"{spread:,} features of '{name}' are not single points. Each is taken as one sample at its centre.")
    xy = np.array(places, np.float64).reshape(-1, 2) if spatial else None
    return np.array(ids, np.int64), [cells[at :: len(indices)] for at in range(len(indices))], xy


def _place(geometry: Any) -> tuple[float, float, bool]:
    """Where a feature stands, and whether that is the centre of something larger than a point."""
    if geometry.isEmpty():
        return math.nan, math.nan, False
    shape = geometry.constGet()
    if shape.nCoordinates() == 1:
        point = shape if hasattr(shape, "x") else geometry.vertexAt(0)
        return point.x(), point.y(), False
    centre = geometry.centroid()
    if shape.dimension() == 2 and not geometry.contains(centre):
        centre = geometry.pointOnSurface()
    point = centre.vertexAt(0)
    return point.x(), point.y(), True


def _column(cells: Array | list[Any], numeric: bool) -> Array:
    if isinstance(cells, np.ndarray) and cells.dtype == float:
        return cells
    kinds = set(map(type, cells))
    if not numeric:
        return np.array(cells if kinds <= {str} else [c if type(c) is str else _text(c) for c in cells], object)
    if kinds <= {int}:
        return np.array(cells, np.int64)
    return np.array([cell if isinstance(cell, (int, float)) else math.nan for cell in cells], float)


def _text(value: Any) -> str:
    if isinstance(value, (QDate, QDateTime, QTime)):
        return value.toString(Qt.DateFormat.ISODate)
    if isinstance(value, bool):
        return str(int(value))
    return "" if value is None or value == NULL else str(value)
