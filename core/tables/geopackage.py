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
from .spatial_index import packed
from .table import python_values

BLOCK = 2000  # rows read at a time
CELLS = 4000  # written at a time
# The standard's header without an envelope, then the start of a WKB point. Z and M may follow.
POINT = np.dtype([("magic", "S3"), ("flags", "u1"), ("crs", "<i4"), ("order", "u1"), ("type", "<u4"), ("xy", "<f8", 2)])
LITTLE_ENDIAN, EMPTY = 1, 16
TRIGGERS = "SELECT name, sql FROM main.sqlite_master WHERE type = 'trigger' AND tbl_name = ?"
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
    def table(self) -> str:
        """Its name in SQL."""
        return f"main.{_quoted(self.name)}"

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
                rows = database.execute(f"SELECT {', '.join(terms)} FROM {self.table} AS old ORDER BY 1")  # nosec B608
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


def fill(path: Path, names: Sequence[str], columns: Sequence[Array], xy: Floats | None, copied: Copied | None) -> bool:
    """Add the rows to the empty layer of a new file. False if some that should be copied are no longer there.

    The fields `names` take what is copied, and then the `columns`. Failure to write raises `sqlite3.Error`.
    """
    layer = StoredLayer.of(path)
    with closing(sqlite3.connect(path, uri=True)) as database:
        if copied:
            database.execute("ATTACH ? AS source", [copied.layer.read_only])
        database.execute("BEGIN")
        # They keep the count and the spatial index row by row, with functions that only GDAL has.
        triggers = database.execute(TRIGGERS, [layer.name]).fetchall()
        for name, _ in triggers:
            database.execute(f"DROP TRIGGER main.{_quoted(name)}")
        if not _add_rows(database, layer, names, columns, xy, copied):
            return False
        if xy is not None:
            _index(database, layer, xy)
        database.execute(f"UPDATE main.gpkg_ogr_contents SET feature_count = (SELECT count(*) FROM {layer.table})")  # nosec B608
        for _, trigger in triggers:
            database.execute(trigger)
        database.commit()
    return True


def _add_rows(
    database: sqlite3.Connection,
    layer: StoredLayer,
    names: Sequence[str],
    columns: Sequence[Array],
    xy: Floats | None,
    copied: Copied | None,
) -> bool:
    values, join = list(columns), ""
    # SQLite names the columns of VALUES column1, column2 and so on.
    terms = [*map(_old, copied.fields if copied else ()), *(f"new.column{at + 1}" for at in range(len(values)))]
    if xy is not None:
        (crs,) = database.execute("SELECT srs_id FROM main.gpkg_geometry_columns").fetchone()
        names = [*names, layer.geometry]
        if copied and copied.geometry:  # each file has its own number for a CRS, which every geometry repeats
            old, number = _old(copied.layer.geometry), np.array(crs, "<i4").tobytes().hex()
            terms.append(f"CAST(substr({old}, 1, 4) || x'{number}' || substr({old}, 9) AS BLOB)")
        else:
            values.append(np.ma.masked_array(_points(xy, crs), np.isnan(xy[:, 0])))
            terms.append(f"new.column{len(values)}")
    if copied:
        values.append(copied.keys)
        same = f"{_old(copied.layer.key)} = new.column{len(values)}"
        join = f"CROSS JOIN source.{_quoted(copied.layer.name)} AS old ON {same}"  # CROSS keeps the new rows' order
    insert = f"INSERT INTO {layer.table} ({', '.join(map(_quoted, names))}) SELECT {', '.join(terms)}"
    return _insert(database, f"{insert} FROM (", values, f") AS new {join}") == len(values[0])


def _index(database: sqlite3.Connection, layer: StoredLayer, xy: Floats) -> None:
    """Give the layer its extent and its spatial index. Its keys rise from row to row."""
    if not (placed := np.isfinite(xy[:, 0])).any():
        return
    box = [end(axis[placed]) for end in (np.min, np.max) for axis in xy.T]
    database.execute("UPDATE main.gpkg_contents SET min_x = ?, min_y = ?, max_x = ?, max_y = ?", box)
    tables = {part: _quoted(f"rtree_{layer.name}_{layer.geometry}_{part}") for part in ("node", "rowid", "parent")}
    (listed,) = database.execute(f"SELECT group_concat({_quoted(layer.key)}) FROM {layer.table}").fetchone()  # nosec B608
    (node_bytes,) = database.execute(f"SELECT length(data) FROM main.{tables['node']}").fetchone()  # nosec B608
    keys = np.sort(np.fromstring(listed, np.int64, sep=","))
    for part, *columns in packed(keys[placed], xy[placed], node_bytes):
        _insert(database, f"REPLACE INTO main.{tables[part]}", columns)


def _insert(database: sqlite3.Connection, before: str, columns: Sequence[Array], after: str = "") -> int:
    """Run a statement with the VALUES of a block of rows at a time, and return how many rows it added."""
    count, width, added = len(columns[0]), len(columns), 0
    for block in job.blocks(count, CELLS // width):
        job.progress(block.start / count)
        rows = block.stop - block.start
        cells: list[object] = [None] * (rows * width)
        for at, column in enumerate(columns):
            cells[at::width] = python_values(column[block])
        places = ",".join([f"({','.join('?' * width)})"] * rows)
        added += database.execute(f"{before} VALUES {places} {after}", cells).rowcount
    return added
