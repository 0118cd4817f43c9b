"""Rows with named columns and, perhaps, locations: what every layer and laboratory file becomes."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .. import job
from ..arrays import Array, Flags, Floats, Integers
from ..data import label_of
from ..errors import InputError, listing
from ..raster.crs import is_geographic, reference
from .cells import NO_LABEL, plain
from .hemispheres import signed
from .numbers import Numbers, TextColumn, common_mark, distinct, to_numbers, without_nodata_codes

# A typed field cannot hold '<0.5' or 'lost'. Fields named after it with these endings hold what it cannot.
CENSORED_SUFFIX = "_censored"
REMARK_SUFFIX = "_remark"
SHAPEFILE_NAME_BYTES = 10

DEGREE_NAMES = (("longitude", "long", "lon", "lng", "longitud"), ("latitude", "lat", "latitud"))
PROJECTED_NAMES = (("easting", "east", "x", "utm x", "x coord"), ("northing", "north", "y", "utm y", "y coord"))


def name_key(name: str) -> str:
    """A field name without its letter case and stray spaces."""
    return " ".join(plain(name).replace("_", " ").split())


def _without_unit(name: str) -> str:
    return name_key(re.sub(r"[(\[][^()\[\]]*[)\]]\s*$", "", name))


def matching_names(wanted: str, names: Iterable[str]) -> list[str]:
    """The names that match best: exactly, else whatever their case and spaces, else without a unit in brackets."""
    names = list(names)
    if wanted in names:
        return [wanted]
    key = name_key(wanted)
    return [name for name in names if name_key(name) == key] or [name for name in names if _without_unit(name) == key]


def cut_name(name: str, size: int = SHAPEFILE_NAME_BYTES) -> str:
    """What is left of a field's name in a shapefile."""
    return name.encode()[:size].decode(errors="ignore")


def companion_names(name: str) -> tuple[str, str, str]:
    """The names of a field's non-detect flags, of those flags in a shapefile, and of its remarks."""
    flags = name + CENSORED_SUFFIX
    return flags, cut_name(flags) if len(cut_name(flags)) > len(name) + 1 else flags, name + REMARK_SUFFIX


def free_name(name: str, taken: set[str]) -> str:
    """`name`, numbered if need be to differ from the lower-case names in `taken`, to which it is added."""
    candidate, number = name, 1
    while candidate.lower() in taken:
        number += 1
        candidate = f"{name}_{number}"
    taken.add(candidate.lower())
    return candidate


@dataclass(frozen=True, eq=False)
class Table:
    """Columns of equal length: numbers with NaN for missing, or text with '' for missing.

    `xy` is (n, 2) in the CRS `crs` (WKT, or '' if unknown), NaN for a row without a location. `row_ids` are line
    numbers or feature ids, which messages call `row_word`. `origin` is the layer behind the rows, if there is one;
    `relocated` says that `xy` comes from fields and not from that layer's geometries.
    """

    name: str
    columns: Mapping[str, Array]
    xy: Floats | None = None
    crs: str = ""
    row_ids: Integers | None = None
    row_word: str = "row"
    origin: Any = None
    relocated: bool = False
    _text: dict[str, TextColumn] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "columns", {name: np.asanyarray(column) for name, column in self.columns.items()})

    def __len__(self) -> int:
        for array in (self.xy, self.row_ids, *self.columns.values()):
            if array is not None:
                return len(array)
        return 0

    def take(self, rows: Array | slice) -> "Table":
        """The table of these rows, which keep their names in messages."""
        ids = np.arange(1, len(self) + 1) if self.row_ids is None else self.row_ids
        columns = {name: column[rows] for name, column in self.columns.items()}
        return replace(self, columns=columns, xy=None if self.xy is None else self.xy[rows], row_ids=ids[rows])

    def row_name(self, row: int) -> str:
        """How a message names a row, such as 'line 12' or 'feature 7'."""
        return f"{self.row_word} {row + 1 if self.row_ids is None else self.row_ids[row]}"

    def has(self, field: str) -> bool:
        """Whether `find` would find the field."""
        return len(matching_names(field, self.columns)) == 1

    def find(self, field: str) -> str:
        """The field's real name, whatever the letter case and stray spaces."""
        return find_field(field, self.columns, self.name)

    def is_numeric(self, field: str) -> bool:
        """Whether the field holds measurements, even as text, rather than names or codes such as '007'."""
        name = self.find(field)
        return not is_text(self.columns[name]) or (self._parsed(name).is_numeric and not self._parsed(name).is_code)

    def numbers(self, field: str) -> Numbers:
        """The field as numbers, with its non-detects. Codes such as -9999 are missing, with a warning."""
        name = self.find(field)
        column = self.columns[name]
        if is_text(column):
            parsed = self._parsed(name)
            values = parsed.values("", self._mark, lambda row: f"'{self.name}', field '{name}', {self.row_name(row)}")
            (values, censored, unreadable), remarks = to_numbers(parsed, values)
        else:
            values, remarks = column.astype(float), []
            censored, unreadable = np.zeros(len(self), bool), np.isinf(values)
            values[unreadable] = np.nan
        values, coded = without_nodata_codes(values)
        for remark in remarks + coded:
            job.warn(f"'{self.name}', field '{name}': {remark}.")
        unreadable = unreadable | (np.isnan(values) & (self._remarks(name) != ""))
        return Numbers(values, censored | self._flags(name), unreadable)

    def labels(self, field: str) -> Array:
        """The field as text, '' where missing. The code 2 is '2' whether it was stored as 2, 2.0 or ' 2'."""
        name = self.find(field)
        column = self.columns[name]
        if is_text(column):
            texts, index = distinct(column)
            labels = [unicodedata.normalize("NFC", " ".join(str(text).split())) for text in texts]
            return np.array(["" if label in NO_LABEL else label for label in labels], str)[index]
        values, index = np.unique(column.astype(int) if column.dtype == bool else column, return_inverse=True)
        found = np.array([label_of(value) if np.isfinite(value) else "" for value in values], str)[index]
        return np.where(found == "", self._remarks(name), found)

    def coordinate_fields(self, degrees: bool) -> tuple[str, str] | None:
        """The filled fields whose names say that they are longitude and latitude, or else easting and northing."""
        x_names, y_names = (
            [found[0] for name in names if len(found := matching_names(name, self.columns)) == 1]
            for names in (DEGREE_NAMES if degrees else PROJECTED_NAMES)
        )
        if x_names and y_names and (self.take(slice(1000)).labels(x_names[0]) != "").any():
            return x_names[0], y_names[0]
        return None

    def usual_coordinates(self, crs: str) -> tuple[str, str] | None:
        """The fields that by their names hold coordinates in this CRS, or with none, in any."""
        in_degrees = self.coordinate_fields(degrees=True) if not crs or is_geographic(crs) else None
        return in_degrees or self.coordinate_fields(degrees=False)

    def located_if_possible(self, crs: str = "") -> "Table":
        """The table with its own locations, else with those in its usual fields, else without any."""
        if self.xy is not None or not (fields := self.usual_coordinates(crs)):
            return self
        job.log(f"'{self.name}' is placed by its fields '{fields[0]}' and '{fields[1]}'.")
        return self.located(*fields, crs)

    def located(self, x_field: str, y_field: str, crs: str = "") -> "Table":
        """The table with locations from two fields. With no `crs`, longitude and latitude so named are WGS 84."""
        if not (x_field and y_field):
            raise InputError(f"Give both the X field and the Y field of '{self.name}'.")
        names = self.find(x_field), self.find(y_field)
        if names[0] == names[1]:
            raise InputError(f"'{names[0]}' is given as both the X field and the Y field of '{self.name}'.")
        if _without_unit(names[0]) in DEGREE_NAMES[1] and _without_unit(names[1]) in DEGREE_NAMES[0]:
            raise InputError(f"X and Y are swapped: the X field is the longitude, '{names[1]}', not '{names[0]}'.")
        x, y = (self.numbers(name) for name in names)
        xy = np.column_stack([x.values, y.values])
        xy[np.isnan(xy).any(axis=1) | x.censored | y.censored] = np.nan
        if len(self) and np.isnan(xy).all():
            raise InputError(f"No row of '{self.name}' has numbers in both '{names[0]}' and '{names[1]}'.")
        if not crs and _without_unit(names[0]) in DEGREE_NAMES[0] and _without_unit(names[1]) in DEGREE_NAMES[1]:
            job.log(f"'{self.name}' has no CRS: '{names[0]}' and '{names[1]}' are taken as WGS 84 degrees.")
            crs = reference("EPSG:4326").ExportToWkt()
        xy = signed(self, names, xy) if is_geographic(crs) else xy
        if is_geographic(crs) and (beyond := (np.abs(xy) > (360, 90)).any(axis=1)).any():
            row = int(np.argmax(beyond))
            raise InputError(
                f"'{self.name}', {self.row_name(row)}: ({xy[row, 0]:.10g}, {xy[row, 1]:.10g}) is not a longitude and "
                "latitude. Give the samples' real CRS (SAMPLE_CRS), or check that X and Y are not swapped."
            )
        return replace(self, xy=xy, crs=crs, relocated=True)

    def _parsed(self, name: str) -> TextColumn:
        if name not in self._text:
            self._text[name] = TextColumn.of(self.columns[name])
        return self._text[name]

    def _mark(self) -> str:
        return common_mark(self._parsed(name) for name, column in self.columns.items() if is_text(column))

    def _companion(self, name: str) -> Array | None:
        return next((self.labels(other) for other in self.columns if other.lower() == name.lower()), None)

    def _flags(self, name: str) -> Flags:
        whole, cut, _ = companion_names(name)
        if (flags := self._companion(whole)) is not None:
            return np.isin(np.char.lower(flags), ("1", "true", "yes", "t", "y", "<"))
        # A name such as 'chromium_c' may be a measurement of its own, so only 0 and 1 make it the flags.
        if (flags := self._companion(cut)) is not None and np.isin(flags, ("0", "1", "")).all():
            return flags == "1"
        return np.zeros(len(self), bool)

    def _remarks(self, name: str) -> Array:
        remarks = self._companion(name + REMARK_SUFFIX)
        return np.full(len(self), "") if remarks is None else remarks


def find_field(field: str, names: Iterable[str], table: str) -> str:
    """The one name among `names` that `field` means."""
    names = list(names)
    found = matching_names(field, names)
    if len(found) == 1:
        return found[0]
    if found:
        raise InputError(f"'{field}' could be any of the fields {listing(found)} of '{table}'. Give the exact name.")
    raise InputError(f"'{table}' has no field '{field}'. Its fields are {listing(names, 40) or 'none'}.")


def is_text(column: Array) -> bool:
    """Whether a column holds text rather than numbers."""
    return column.dtype.kind in "OUS"


def python_values(column: Array) -> list[Any]:
    """A column as QGIS and SQLite take it, with None for NaN, infinity, '' and what is masked."""
    if is_text(column):
        return [str(text) if text else None for text in column.tolist()]
    if column.dtype.kind == "f" and not (finite := np.isfinite(column)).all():
        column = np.ma.masked_where(~finite, column)
    return (column.astype(np.int64) if column.dtype == bool else column).tolist()
