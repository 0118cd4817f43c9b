"""A column of text as numbers: the decimal mark, non-detects and codes for 'no value'."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, count
from typing import NamedTuple

import numpy as np

from .. import job
from ..arrays import Array, Flags, Floats, Integers
from ..errors import InputError, listing
from .cells import SAMPLE_NAME, Cell, Kind, plain, read_cell

NODATA_CODES = (-999.0, -999.9, -999.99, -9999.0, -9999.9, -9999.99, -32768.0, -99999.0, -999999.0)
NUMERIC_SHARE = 0.8
MIXED = "either"
PROBED = 20_000  # cells
# A cell's shape has 1 for every digit, so a million cells have only a few. '1.111' may be thousands, and is not plain.
SHAPE = str.maketrans("0123456789", "1" * 10)
PLAIN_NUMBER = re.compile(r"-?(?!1{1,3}[.,]111$)1{1,20}(?:[.,]1{1,20})?")


class Numbers(NamedTuple):
    """A column's values, NaN where missing or unreadable. A censored row holds the limit that it lies below."""

    values: Floats
    censored: Flags
    unreadable: Flags


def distinct(cells: Array | list[str]) -> tuple[list[str], Integers]:
    """The different texts in order of appearance, and each row's position among them."""
    texts, first = cells if isinstance(cells, list) else cells.tolist(), dict[str, int]()
    rows = np.fromiter(map(first.setdefault, texts, count()), np.intp, len(texts))
    return list(first), np.cumsum(rows == np.arange(len(rows)))[rows] - 1


def _read_all(texts: list[str], missing: frozenset[str]) -> tuple[Integers, Floats, Floats, list[str]]:
    job.checkpoint()
    cells = [Cell(Kind.MISSING) if missing and plain(text) in missing else read_cell(text) for text in texts]
    kinds, point, comma = ([cell[at] for cell in cells] for at in range(3))
    return np.array(kinds, int), np.array(point, float), np.array(comma, float), [cell.unit for cell in cells]


@dataclass(frozen=True)
class TextColumn:
    """Each row's `Kind`, and its value under either decimal mark."""

    cells: Array
    kinds: Integers
    with_point: Floats
    with_comma: Floats
    unit: str = ""

    @classmethod
    def of(cls, cells: Array, missing: frozenset[str] = frozenset()) -> "TextColumn":
        """Read an array of text. `missing` holds further spellings of 'no value', in lower case."""
        all_differ = len(cells) > PROBED and len(set(cells[:PROBED].tolist())) > 0.9 * PROBED
        texts, index = (cells.tolist(), np.arange(len(cells))) if all_differ else distinct(cells)
        kinds, point, comma = _read_plain(texts)
        rest = np.arange(len(texts)) if missing else np.flatnonzero(kinds == Kind.MISSING)
        kinds[rest], point[rest], comma[rest], units = _read_all([texts[at] for at in rest.tolist()], missing)
        counts = Counter(unit for unit in units if unit)
        unit = counts.most_common(1)[0][0] if counts else ""
        strays = rest[np.array([other not in ("", unit) for other in units], bool)]
        kinds[strays], point[strays], comma[strays] = Kind.TEXT, np.nan, np.nan
        return cls(cells, kinds[index], point[index], comma[index], unit)

    @property
    def is_code(self) -> bool:
        """Whether digits would lose something as numbers: the zeros of '007', or the end of a long bar code."""
        whole = self.cells[self.with_point == self.with_comma].tolist()
        return bool(re.search(r"\n(?:0[0-9]+|[0-9]{16,})\n", "\n".join(["", *whole, ""])))

    @cached_property
    def is_numeric(self) -> bool:
        """Whether this is a column of measurements, perhaps with a few remarks such as 'lost' in it."""
        text = self.kinds == Kind.TEXT
        numbers = np.count_nonzero(self.kinds != Kind.MISSING) - text.sum()
        if numbers >= NUMERIC_SHARE * (numbers + text.sum()):
            return True
        return bool(numbers > text.sum() and len(set(self.cells[text])) == 1)

    @property
    def votes(self) -> tuple[int, int]:
        """How many cells can only be read with a decimal point, and how many only with a decimal comma."""
        point, comma = np.isfinite(self.with_point), np.isfinite(self.with_comma)
        return int((point & ~comma).sum()), int((comma & ~point).sum())

    def values(self, mark: str, table_mark: Callable[[], str], where: Callable[[int], str]) -> Floats:
        """The numbers. A cell such as '1,234' follows `mark` if given, else its column, else the rest of the table.

        `where` names a row in the message for a cell that nothing settles.
        """
        point, comma = self.with_point, self.with_comma
        doubtful = np.isfinite(point) & np.isfinite(comma) & (point != comma)
        if doubtful.any() and not mark:
            mark = self._settle(doubtful, table_mark, where)
        first, second = (comma, point) if mark == "," else (point, comma)
        return np.where(np.isnan(first), second, first)

    def _settle(self, doubtful: Flags, table_mark: Callable[[], str], where: Callable[[int], str]) -> str:
        has_comma = doubtful & (np.abs(self.with_point) > np.abs(self.with_comma))
        has_point = doubtful & ~has_comma
        points, commas = self.votes
        if points and commas:  # typed by several hands: only the usual mark can be trusted
            mark = "." if points >= commas else ","
            unsettled = has_comma if mark == "." else has_point
        elif points or commas:
            return "." if points else ","
        else:
            mark = table_mark()
            # '53.571' may be a coordinate pasted from a GPS into a table of commas. Beside smaller whole numbers it
            # looks like thousands, which only a table that is all in commas confirms.
            beside_whole_numbers = bool((self.with_point == self.with_comma).any())
            point_in_doubt = mark == (MIXED if beside_whole_numbers else ",")
            unsettled = (has_point & point_in_doubt) | (has_comma & (mark not in (".", ",")))
        if unsettled.any():
            row = int(np.argmax(unsettled))
            low, high = sorted((self.with_point[row], self.with_comma[row]), key=abs)
            raise InputError(
                f"{where(row)}: '{self.cells[row]}' could be {low:g} or {high:.0f}. Run 'Import samples' "
                "(soilmap:importsamples) on the file, and choose its decimal mark (DECIMAL)."
            )
        return mark


def _read_plain(texts: list[str]) -> tuple[Integers, Floats, Floats]:
    """What `read_cell` makes of plain numbers and sample names, many times faster. Other cells are left missing."""
    joined = "\0".join(texts)
    if joined.count("\0") != len(texts) - 1:
        return np.full(len(texts), Kind.MISSING, np.int8), *np.full((2, len(texts)), np.nan)  # type: ignore[return-value]
    shapes, index = distinct(joined.translate(SHAPE).split("\0"))
    kinds = [
        Kind.NUMBER if PLAIN_NUMBER.fullmatch(shape) else Kind.TEXT if SAMPLE_NAME.fullmatch(shape) else Kind.MISSING
        for shape in shapes
    ]
    kind, values = np.array(kinds, np.int8)[index], np.full(len(texts), np.nan)
    with_points = joined.replace(",", ".").split("\0") if "," in joined else texts
    values[kind == Kind.NUMBER] = np.fromiter(map(float, compress(with_points, (kind == Kind.NUMBER).tolist())), float)
    point, comma = (np.where(np.array([mark in shape for shape in shapes])[index], np.nan, values) for mark in ",.")
    return kind, point, comma


def common_mark(columns: Iterable[TextColumn]) -> str:
    """The decimal mark of a table's numeric columns, '' where they show none, or `MIXED`."""
    votes = [column.votes for column in columns if column.is_numeric]
    points, commas = sum(p > c for p, c in votes), sum(c > p for p, c in votes)
    return MIXED if points and commas else "." if points else "," if commas else ""


def without_nodata_codes(values: Floats) -> tuple[Floats, list[str]]:
    """NaN where a code such as -9999 or -3.4e38 stands far from the column's real values, and a remark if one does."""
    huge = np.abs(values) > 1e37
    coded = np.isin(np.round(np.where(huge, 0, values), 2), NODATA_CODES)
    if coded.any():
        coded &= values < 2 * np.min(values, where=np.isfinite(values) & ~coded & ~huge, initial=0)
    coded |= huge
    if not coded.any():
        return values, []
    remark = f"{coded.sum():,} values of {values[coded][0]:g} are taken as a code for 'no value'"
    return np.where(coded, np.nan, values), [remark]


def to_numbers(column: TextColumn, values: Floats, limit: float = np.nan) -> tuple[Numbers, list[str]]:
    """The column with its non-detects, and remarks on what the user should check.

    A non-detect with no limit of its own takes `limit`, else the lowest positive value measured in the column.
    """
    remarks = []
    censored = column.kinds == Kind.BELOW
    unstated = censored & np.isnan(values)
    if unstated.any():
        measured = values[~censored & (values > 0)]
        spellings = listing(sorted(set(column.cells[unstated])), 4)
        if np.isfinite(limit):
            rule = f"the limit {limit:g} from the table's row of limits"
        elif len(measured):
            limit = measured.min()
            rule = f"the lowest measured value, {limit:g}, as their limit"
        else:
            rule = "no limit, as nothing was measured"
        values = np.where(unstated, limit, values)
        remarks.append(f"{unstated.sum():,} cells ({spellings}) are read as non-detects, with {rule}")
    if (above := column.kinds == Kind.ABOVE).any():
        remarks.append(
            f"{above.sum():,} cells over the measuring range ({listing(sorted(set(column.cells[above])), 4)}) "
            "are read as that limit, which understates them"
        )
    return Numbers(values, censored, column.kinds == Kind.TEXT), remarks
