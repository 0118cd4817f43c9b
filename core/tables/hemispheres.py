"""Degrees that are written without their minus sign, beside a header or a column that says 'south' or 'west'."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from .. import job
from ..arrays import Array, Floats
from ..errors import InputError
from .cells import plain
from .numbers import distinct

if TYPE_CHECKING:
    from .table import Table

SIDES = ("ew", "ns")  # of x and of y, the negative one last
IN_HEADER = tuple(re.compile(rf"[(\[](?:° ?|deg\w*\.? )?(?:{side})[)\]]$") for side in ("w|west", "s|south"))
WORD = re.compile(r"(?<=n)orth|(?<=s)outh|(?<=e)ast|(?<=w)est|ern|[ ,/.-]")
LETTERS = re.compile(r"[ns]?[ew]?|[ew][ns]")
HEMISPHERE = re.compile(r".*hemis.*|(?:.*[ _])?hemi?(?:[ _].*)?|n.?s|s.?n|e.?w|w.?e")
TELLING_NAME = re.compile(rf"{HEMISPHERE.pattern}|(?:gps.?)?(?:lat|lon|lng).+")


def signed(table: "Table", names: Sequence[str], xy: Floats) -> Floats:
    """The longitudes and latitudes from the fields `names`, negative where the table says west or south."""
    xy = xy.copy()
    found = [_letter_columns(table, sides) for sides in SIDES]
    for field, column in table.columns.items():
        if HEMISPHERE.fullmatch(plain(field)) and column.dtype.kind in "OU" and field not in found[0] | found[1]:
            job.warn(f"'{table.name}': '{field}' is not taken as the hemisphere, as it holds more than N, S, E and W.")
    following = dict(zip(table.columns, list(table.columns)[1:], strict=False))
    both_follow = all(following.get(name) in columns for name, columns in zip(names, found, strict=True))
    for name, degrees, columns, sides, header in zip(names, xy.T, found, SIDES, IN_HEADER, strict=True):
        after = following.get(name, "")
        telling = [field for field in columns if TELLING_NAME.fullmatch(plain(field))]
        if after in columns and (both_follow or after in telling or after.startswith("field_")):
            telling = [after]
        if telling:
            _apply(table, name, degrees, telling[0], columns[telling[0]], sides)
        elif (degrees < 0).any():
            continue
        elif header.search(plain(name)):
            job.log(f"'{table.name}': the values of '{name}' are taken as negative degrees.")
            degrees *= -1
        elif after in columns and (columns[after] == sides[1]).any():  # it may as well be a slope's aspect
            job.warn(f"'{table.name}': if '{after}' is the hemisphere of '{name}', call it so. It is not taken as one.")
    return xy


def _letter_columns(table: "Table", sides: str) -> dict[str, Array]:
    """The fields that hold nothing but points of the compass, each with its rows' letter of `sides`, or ''."""
    found = {}
    for field, column in table.columns.items():
        if column.dtype.kind in "OU" and all(LETTERS.fullmatch(_letters(text)) for text in column[:20].tolist()):
            texts, index = distinct(table.labels(field))
            letters = [_letters(text) if LETTERS.fullmatch(_letters(text)) else "" for text in texts]
            own = np.array([next((side for side in sides if side in each), "") for each in letters])
            if (own != "").any():
                found[field] = own[index]
    return found


def _letters(text: str) -> str:
    return WORD.sub("", plain(text))


def _apply(table: "Table", name: str, degrees: Floats, field: str, letters: Array, sides: str) -> None:
    negative = letters == sides[1]
    doubtful = ((letters == sides[0]) & (degrees < 0)) | ((letters == "") & (degrees > 0) & negative.any())
    if doubtful.any():
        row = int(np.argmax(doubtful))
        raise InputError(
            f"'{table.name}', {table.row_name(row)}: '{name}' is {degrees[row]:g} and '{field}' is "
            f"'{table.columns[field][row]}', which leaves its hemisphere in doubt. Write {' or '.join(sides.upper())} "
            "there, to agree with any minus sign."
        )
    if (turned := negative & (degrees > 0)).any():
        job.log(f"'{table.name}': {turned.sum():,} values of '{name}' are negative degrees, as '{field}' says.")
        degrees[turned] *= -1
