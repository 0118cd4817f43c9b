"""What one cell of a laboratory's table says: a number, a detection limit, an angle, a depth range or nothing."""

import math
import re
import unicodedata
from enum import IntEnum
from typing import NamedTuple

NO_VALUE = frozenset(
    {"", "na", "n/a", "n.a.", "n.a", "nan", "null", "none", "nodata", "no data", "missing", "-", "--", "---", ".", "?"}
    | {"#n/a", "#na", "#nv", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!", "<na>", "s/d", "k.a."}
)
# Fewer than for numbers, and in their exact case: 'None', 'Na' and '-' can all be the name of a class.
NO_LABEL = frozenset({"NA", "na", "N/A", "n/a", "#N/A", "NULL", "NaN", "nan"})

LIMIT_NAMES = r"(?:lod|loq|lloq|mdl|mrl|dl|rl|ql|ld|lq|lor|nwg|bg|(?:the)?(?:detection|reporting)limit)"
BELOW_UNSTATED_LIMIT = re.compile(rf"(?:<=?|≤|below){LIMIT_NAMES}|bdl|bld|bql|blq|lod|nd|nn|notdetected|<")
UNITS = r"%|‰|pp[mbt]|(?:[mμnk]?g|c?mol\(?[c+]?\)?|mmolc?|meq|[dmμ]s|t)\s?/\s?\w+|[mμ]?g\s?kg-1|[cmμ]?m|in|ft|°c"
MEASUREMENT = re.compile(rf"(<=?|≤|>=?|≥)?\s*([+-]?[\d.,][\d.,' ]*?(?:e[+-]?\d+)?)\s*({UNITS})?", re.ASCII)
DIGITS = re.compile(r"([+-]?)([\d.,' ]+)(e[+-]?\d+)?")
SAMPLE_NAME = re.compile(r"[A-Za-z]+[-_]?[0-9][-_0-9]*")
NEGATIVE = re.compile(r"\((\d+[.,][\d.,]+)\)|(\d+[.,][\d.,]+)-")
PART = r"(\d+(?:[.,]\d+)?)"
ANGLE = re.compile(
    rf"([nsew+-]?) ?{PART}(?: ?([°o]) ?|[d: ]|(?=[nsew]))"
    rf"(?:{PART}(?: ?' ?|[m: ])?(?:(?<!\d){PART} ?(?:\"|'')?)?)? ?([nsew]?)"
)
RANGE = re.compile(rf"(?:ca?\.? ?)?{PART} ?(?:[cm]?m)? ?(?:-|to|a|bis|\.\.) ?{PART} ?\+? ?([cm]?m|in)?")
PUNCTUATION = str.maketrans(
    dict.fromkeys("\u2212\u2010\u2011\u2013\u2014", "-")
    | dict.fromkeys("\u2032\u2018\u2019\u00b4", "'")
    | dict.fromkeys("\u2033\u201c\u201d", '"')
    | dict.fromkeys("\u00ba\u02da", "°")
)
LONGEST_NUMBER = 60


class Kind(IntEnum):
    """The sort of thing in a cell. `BELOW` is a non-detect and `ABOVE` a reading over the instrument's range."""

    NUMBER = 0
    MISSING = 1
    BELOW = 2
    ABOVE = 3
    ANGLE = 4
    TEXT = 5


class Cell(NamedTuple):
    """A cell's value where the decimal mark is a point, and where it is a comma; NaN where it cannot be read so."""

    kind: Kind
    with_point: float = math.nan
    with_comma: float = math.nan
    unit: str = ""


WORDS = Cell(Kind.TEXT)


def plain(text: str) -> str:
    """Lower-case text with ordinary digits, dashes and quotes, and single spaces."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text.translate(PUNCTUATION))
    return " ".join(text.lower().split())


def read_cell(text: str) -> Cell:
    """Read a cell without deciding on the decimal mark, which takes the whole column."""
    if SAMPLE_NAME.fullmatch(text):
        return WORDS
    text = plain(text)
    if text in NO_VALUE:
        return Cell(Kind.MISSING)
    if len(text) > LONGEST_NUMBER:
        return WORDS
    # Accountants' negatives need a fraction to count: '(1)' is a footnote and '100-' an open depth range.
    if match := NEGATIVE.fullmatch(text):
        text = "-" + (match[1] or match[2])
    if match := MEASUREMENT.fullmatch(text):
        sign, digits, unit = match.groups("")
        point, comma = _number(digits, ".", ","), _number(digits, ",", ".")
        if math.isfinite(point) or math.isfinite(comma):
            return Cell(Kind.NUMBER if not sign else Kind.BELOW if sign[0] in "<≤" else Kind.ABOVE, point, comma, unit)
    if BELOW_UNSTATED_LIMIT.fullmatch(text.replace(".", "").replace(" ", "")):
        return Cell(Kind.BELOW)
    degrees = _angle(text)
    return WORDS if math.isnan(degrees) else Cell(Kind.ANGLE, degrees, degrees)


def _number(text: str, decimal: str, thousands: str) -> float:
    match = DIGITS.fullmatch(text)
    if not match:
        return math.nan
    sign, digits, exponent = match.groups("")
    whole, _, fraction = digits.partition(decimal)
    if whole and not whole.isdigit():
        if not re.fullmatch(rf"[1-9]\d{{0,2}}(?:[{thousands}' ]\d{{3}})+", whole):
            return math.nan
        whole = re.sub(r"\D", "", whole)
    if not (whole + fraction).isdigit():
        return math.nan
    value = float(f"{sign}{whole}.{fraction}{exponent}")
    return value if math.isfinite(value) else math.nan


def _angle(text: str) -> float:
    match = ANGLE.fullmatch(text + " " if text[-1].isdigit() and text[0] in "nsew" and "°" not in text else text)
    if not match:
        return math.nan
    before, degrees, degree_sign, minutes, seconds, after = match.groups("")
    sides = (before + after).strip("+-")
    # Without a degree sign it must be unmistakable: '12N' names a plot, and '12:25:03' is a time.
    if len(sides) > 1 or not (degree_sign == "°" or (sides and (seconds or not (degrees + minutes).isdigit()))):
        return math.nan
    parts = [float(part.replace(",", ".") or 0) for part in (degrees, minutes, seconds)]
    if parts[0] > 360 or parts[1] >= 60 or parts[2] > 60 or (minutes and not degrees.isdigit()):
        return math.nan
    return (parts[0] + parts[1] / 60 + parts[2] / 3600) * (-1 if before == "-" or sides in ("s", "w") else 1)


def is_unit(text: str) -> bool:
    """Whether a cell is only a unit, such as 'mg/kg' or '(%)'."""
    return bool(re.fullmatch(UNITS, plain(text).strip("()[] ")))


def read_range(text: str) -> tuple[float, float]:
    """The two ends of a depth range such as '0-30' or '2,05 - 2,25 m', or NaN twice."""
    match = RANGE.fullmatch(plain(text)) if len(text) <= LONGEST_NUMBER else None
    if not match:
        return math.nan, math.nan
    return float(match[1].replace(",", ".")), float(match[2].replace(",", "."))


def looks_like_formula(text: str) -> bool:
    """Whether a spreadsheet would run this text when it opens a CSV file."""
    return text.lstrip()[:1] in ("=", "+", "-", "@") and read_cell(text).kind not in (Kind.NUMBER, Kind.MISSING)
