"""A feature source, or the laboratory file behind it, as a `Table`."""

import math
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any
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
from ..core.arrays import Array
from ..core.errors import InputError, listing
from ..core.tables.reader import LabFile, ReadOptions, read_lab_file
from ..core.tables.sheets import MOST_CELLS, SPREADSHEET_SUFFIXES, TEXT_SUFFIXES
from ..core.tables.table import Table, companion_names, find_field, matching_names
from .conversions import wkt_of

# A run may ask for one file several times.
_READ: WeakKeyDictionary[Any, dict[tuple[Path, str], LabFile]] = WeakKeyDictionary()


def read_table(run: Any, name: str, fields: Iterable[str] | None = None) -> Table:
    """The rows of the feature-source parameter `name`, with at least the `fields` named, or else all of them.

    Selections, filters and a CRS set in the project are honoured. A line, a polygon or a multipoint stands at its
    centre. A CSV, TSV, XLSX or ODS file without geometry is read by the laboratory reader, not by QGIS.
    """
    wanted = None if fields is None else [field for field in fields if field]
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
    table = _read_source(source, wanted)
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


def _plain_file(run: Any, name: str) -> tuple[Path, str] | None:
    """The file and sheet, if the parameter is a table file and QGIS adds nothing to it."""
    value = run.parameters.get(name)
    if isinstance(value, QgsProcessingFeatureSourceDefinition):
        if value.selectedFeaturesOnly or value.featureLimit != -1 or getattr(value, "filterExpression", ""):
            return None
        value = value.source
    if isinstance(value, QgsProperty):
        value = value.valueAsString(run.context.expressionContext())[0]
    suffixes = TEXT_SUFFIXES + SPREADSHEET_SUFFIXES
    if isinstance(value, (str, Path)) and Path(value).suffix.lower() in suffixes and Path(value).is_file():
        return Path(value), ""
    layer = run.algorithm.parameterAsVectorLayer({name: value}, name, run.context)
    if layer is None or layer.providerType() not in ("ogr", "delimitedtext"):
        return None
    fields = layer.fields()
    added = any(fields.fieldOrigin(at) != QgsFields.FieldOrigin.OriginProvider for at in range(fields.count()))
    if layer.isSpatial() or layer.subsetString() or layer.isModified() or added:
        return None
    parts = QgsProviderRegistry.instance().decodeUri(layer.providerType(), layer.source())
    path = Path(parts.get("path") or "")
    if layer.providerType() == "delimitedtext":  # QGIS 3.22 decodes no usable path from it
        path = Path(QUrl(layer.source()).toLocalFile())
    if path.suffix.lower() not in suffixes or not path.is_file():
        return None
    return path, parts.get("layerName") or ""


def features(source: Any, request: Any = None) -> Iterator[Any]:
    """The source's features, valid or not, answering a cancellation now and then."""
    unchecked = QgsProcessingFeatureSource.Flag.FlagSkipGeometryValidityChecks
    for count, feature in enumerate(source.getFeatures(request or QgsFeatureRequest(), unchecked)):
        if not count % 5000:
            job.checkpoint()
        yield feature


def _read_source(source: Any, wanted: list[str] | None) -> Table:
    name, fields = source.sourceName(), source.fields()
    names = fields.names()
    if wanted is not None:
        found = [find_field(field, names, name) for field in wanted]
        beside = [other for field in found for other in companion_names(field)]
        beside.append("fid")  # an output keeps it as its key if it can
        names = list(dict.fromkeys(found + [other for field in beside for other in matching_names(field, names)]))
    if source.featureCount() * len(names) > MOST_CELLS:
        raise InputError(f"'{name}' is over the limit of {MOST_CELLS:,} cells for a table. Filter it or split it.")
    indices = [fields.indexOf(field) for field in names]
    spatial = source.wkbType() != QgsWkbTypes.Type.NoGeometry
    are_points = source.wkbType() == QgsWkbTypes.Type.Point
    places: list[float] = []
    ids, cells, spread = [], [], 0
    for feature in features(source, QgsFeatureRequest().setSubsetOfAttributes(indices)):
        ids.append(feature.id())
        attributes = feature.attributes()
        cells += [attributes[at] for at in indices]
        if are_points and feature.hasGeometry() and not (geometry := feature.geometry()).isEmpty():
            point = geometry.asPoint()
            places += (point.x(), point.y())
        elif spatial:
            x, y, is_centre = _place(feature.geometry())
            places += (x, y)
            spread += is_centre
    if spread:
        job.warn(f"{spread:,} features of '{name}' are not single points. Each is taken as one sample at its centre.")
    columns = {
        field: _column(cells[at :: len(names)], fields.at(indices[at]).isNumeric()) for at, field in enumerate(names)
    }
    xy = np.array(places, np.float64).reshape(-1, 2) if spatial else None
    if xy is not None:
        xy[~np.isfinite(xy).all(axis=1)] = np.nan
    crs = wkt_of(source.sourceCrs()) if spatial else ""
    return Table(name, columns, xy, crs, np.array(ids, np.int64), "feature", source)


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


def _column(cells: list[Any], numeric: bool) -> Array:
    if not numeric:
        return np.array([cell if type(cell) is str else _text(cell) for cell in cells], object)
    if all(type(cell) is int for cell in cells):
        return np.array(cells, np.int64)
    return np.array([cell if isinstance(cell, (int, float)) else math.nan for cell in cells], float)


def _text(value: Any) -> str:
    if isinstance(value, (QDate, QDateTime, QTime)):
        return value.toString(Qt.DateFormat.ISODate)
    if isinstance(value, bool):
        return str(int(value))
    return "" if value is None or value == NULL else str(value)
