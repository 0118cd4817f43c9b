"""Whole columns out of and into a GeoPackage of points or plain rows, through SQLite and not feature by feature."""

import sqlite3
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .. import job
from ..arrays import Array, Floats, Integers
from ..errors import InputError
from ..libraries import osgeo
from ..raster.band import checked
from .table import python_values

BLOCK = 2000  # rows
# The standard's header without an envelope, then the start of a WKB point. Z and M may follow.
POINT = np.dtype([("magic", "S3"), ("flags", "u1"), ("crs", "<i4"), ("order", "u1"), ("type", "<u4"), ("xy", "<f8", 2)])
LITTLE_ENDIAN, EMPTY = 1, 16
IS_TABLE = "SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = ?"  # a view's keys need not differ


def _points(xy: Floats, crs: int = 0) -> Array:
    points = np.empty(len(xy), POINT)
    points[:] = (b"GP", LITTLE_ENDIAN, crs, LITTLE_ENDIAN, 1, 0)
    points["xy"] = xy
    return points.view(f"V{POINT.itemsize}")


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _old(field: str) -> str:
    """A field of the layer being read. Without its table's name, SQLite would take a missing one for a text."""
    return f"old.{_quoted(field)}"


@dataclass(frozen=True)
class StoredLayer:
    """A layer of a GeoPackage, with the names of its key and of its geometry column ('' if it has none)."""

    path: Path
    name: str
    key: str
    geometry: str

    @classmethod
    def of(cls, path: Path, layer: str | int = 0) -> "StoredLayer":
        """The layer with this name or position."""
        dataset = osgeo.gdal.OpenEx(str(path), osgeo.gdal.OF_VECTOR)
        found = dataset and dataset.GetLayer(layer)
        if found is None:
            raise InputError(f"'{path.name}' cannot be opened.")
        return cls(path.absolute(), found.GetName(), found.GetFIDColumn(), found.GetGeometryColumn())

    @property
    def read_only(self) -> str:
        """The address by which SQLite opens the file without changing it."""
        return f"{self.path.as_uri()}?mode=ro"

    def read(self, types: Mapping[str, str]) -> tuple[Integers, list[Array], Floats | None] | None:
        """The keys, a column for each field as its SQL type, and the places; None for what only GDAL can read.

        A REAL column has NaN for NULL, and the others hold Python's values.
        """
        terms = [_old(self.key), *(f"CAST({_old(field)} AS {kind})" for field, kind in types.items())]
        formats = ["i8", *("f8" if kind == "REAL" else "O" for kind in types.values())]
        if self.geometry:
            nowhere = _points(np.full((1, 2), np.nan)).tobytes().hex()
            terms.append(f"ifnull(substr({_old(self.geometry)}, 1, {POINT.itemsize}), x'{nowhere}')")
            formats.append(f"S{POINT.itemsize}")
        row = np.dtype([("", each) for each in formats])
        blocks = [np.empty(0, row)]
        try:
            with closing(sqlite3.connect(self.read_only, uri=True)) as database:
                if not database.execute(IS_TABLE, [self.name]).fetchone():
                    return None
                name = _quoted(self.name)
                rows = database.execute(f"SELECT {', '.join(terms)} FROM {name} AS old ORDER BY 1")  # nosec B608
                while block := rows.fetchmany(BLOCK):
                    job.checkpoint()
                    blocks.append(np.array(block, row))
        except sqlite3.Error:
            return None
        keys, *columns = (np.concatenate([block[part] for block in blocks]) for part in row.names or ())
        if not self.geometry:
            return keys, columns, None
        points = columns.pop().view(POINT)
        usual = (points["flags"] | EMPTY == LITTLE_ENDIAN | EMPTY) & (points["order"] == LITTLE_ENDIAN)
        return (keys, columns, points["xy"].copy()) if (usual & (points["type"] % 1000 == 1)).all() else None


@dataclass(frozen=True)
class Copied:
    """What each new row takes from the row of `layer` with its key: these `fields`, and perhaps its geometry."""

    layer: StoredLayer
    keys: Integers
    fields: Sequence[str]
    geometry: bool


def fill(path: Path, names: Sequence[str], columns: Sequence[Array], xy: Floats | None, copied: Copied | None) -> int:
    """Add rows to the empty, unindexed layer of a new file, index it, and return how many were added.

    The fields `names` take what is copied, and then the `columns`. Failure raises `sqlite3.Error` or `InputError`.
    """
    layer = StoredLayer.of(path)
    terms = [*map(_old, copied.fields if copied else ()), *"?" * len(columns)]
    values, rows, added = list(columns), "", 0
    with closing(sqlite3.connect(path, uri=True)) as database:
        if xy is not None:
            (crs,) = database.execute("SELECT srs_id FROM gpkg_geometry_columns").fetchone()
            names, placed = [*names, layer.geometry], np.isfinite(xy[:, 0])
            if copied and copied.geometry:  # each file has its own number for a CRS, which every geometry repeats
                old, number = _old(copied.layer.geometry), np.array(crs, "<i4").tobytes().hex()
                terms.append(f"CAST(substr({old}, 1, 4) || x'{number}' || substr({old}, 9) AS BLOB)")
            else:
                terms.append("?")
                values.append(np.ma.masked_array(_points(xy, crs), ~placed))
        if copied:
            database.execute("ATTACH ? AS source", [copied.layer.read_only])
            rows = f"FROM source.{_quoted(copied.layer.name)} AS old WHERE {_old(copied.layer.key)} = ?"
            values.append(copied.keys)
        target = f"main.{_quoted(layer.name)} ({', '.join(map(_quoted, names))})"
        insert = f"INSERT INTO {target} SELECT {', '.join(terms)} {rows}"
        for block in job.blocks(len(values[0]), BLOCK):
            job.progress(block.start / len(values[0]))
            cells = zip(*(python_values(column[block]) for column in values), strict=True)
            added += database.executemany(insert, cells).rowcount
        if xy is not None and placed.any():
            box = [end(axis[placed]) for end in (np.min, np.max) for axis in xy.T]
            database.execute("UPDATE main.gpkg_contents SET min_x = ?, min_y = ?, max_x = ?, max_y = ?", box)
        database.commit()
    if xy is not None:
        checked(lambda: _index(layer), "The spatial index cannot be made")
    return added


def _index(layer: StoredLayer) -> None:
    dataset = osgeo.gdal.OpenEx(str(layer.path), osgeo.gdal.OF_VECTOR | osgeo.gdal.OF_UPDATE)
    name = layer.name.replace("'", "''")
    dataset.ReleaseResultSet(dataset.ExecuteSQL(f"SELECT CreateSpatialIndex('{name}', '{layer.geometry}')"))
