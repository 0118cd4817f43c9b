"""The raw cells of a text table or a spreadsheet."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from .. import job
from ..arrays import Array, Integers
from ..errors import InputError, listing
from ..libraries import charset_normalizer, osgeo
from .table import matching_names

TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
SPREADSHEET_SUFFIXES = (".xlsx", ".xlsm", ".ods", ".xls")
SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
# A table has too few words to tell a hundred code pages apart: left open, short Portuguese ones pass for Czech.
ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "cp1251"]
MOST_BYTES = 500_000_000
MOST_CELLS = 30_000_000
SHARED_TEXTS = 100_000
BATCH = 100  # rows: few enough to be freed before the garbage collector comes to look at them

# GDAL would otherwise guess at the header and the types. Older versions have these settings but no open options.
RAW_CELLS = {
    f"OGR_{driver}_{setting}": value
    for driver in ("XLSX", "ODS", "XLS")
    for setting, value in (("HEADERS", "DISABLE"), ("FIELD_TYPES", "STRING"))
}

Batches = Iterator[tuple[Sequence[int], list[list[str]]]]  # some rows' line numbers, and their cells


@dataclass(frozen=True)
class Sheet:
    """Trimmed text in a (rows, columns) array, with each row's line number and its length before padding.

    `separator` is '' for a spreadsheet. `form` says how the file was read, and `others` names sheets left unread.
    """

    cells: Array
    lines: Integers
    lengths: Integers
    separator: str = ""
    form: str = ""
    others: tuple[str, ...] = ()


def read_sheet(path: Path, sheet: str = "", encoding: str = "") -> Sheet:
    """The cells of a file. Of several sheets, the one named is read, else the fullest."""
    try:
        if path.stat().st_size > MOST_BYTES:
            raise InputError(f"'{path.name}' is over the limit of {MOST_BYTES // 10**6} MB for a table. Split it.")
        if path.suffix.lower() in SPREADSHEET_SUFFIXES:
            return _read_spreadsheet(path, sheet)
        return _read_text(path.name, path.read_bytes(), encoding)
    except OSError as error:
        raise InputError(f"Cannot read '{path}': {error.strerror}.") from error


def _read_text(name: str, data: bytes, encoding: str) -> Sheet:
    decoded = charset_normalizer.from_bytes(data, cp_isolation=[encoding] if encoding else ENCODINGS).best()
    if decoded is None:
        raise InputError(
            f"'{name}' is not text in {encoding or 'UTF-8, UTF-16, Windows-1252 or Windows-1251'}. If it is a "
            "spreadsheet, give it its own extension, such as .xlsx. Else save it as UTF-8, or name its ENCODING in "
            "'Import samples'."
        )
    text = str(decoded).lstrip("\ufeff").rstrip("\x1a").replace("\0", " ")
    try:
        separator = _separator(text[:200_000])
        cells, lines, lengths = _gather(name, _text_rows(name, text, separator))
    except csv.Error as error:
        raise InputError(
            f"'{name}' is not a readable table ({error}). Look for a quote that is never closed."
        ) from None
    form = f"text in the encoding {decoded.encoding}, separated by {SEPARATORS[separator]}"
    return Sheet(cells, lines, lengths, separator, form)


def _reader(text: str, separator: str) -> Any:
    lines: Iterable[str] = io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8")  # a quarter of a StringIO's memory
    return csv.reader(map(str.strip, lines) if separator == " " else lines, delimiter=separator, skipinitialspace=True)


def _separator(text: str) -> str:
    """The separator that gives the most lines one same length. `csv.Sniffer` is misled by titles and decimal commas."""
    if stated := re.match(r'"?sep=([\t;|,])', text):
        return stated[1]
    shares = {}
    for separator in SEPARATORS:
        lengths = [len(row) for row in islice(_reader(text, separator), 300) if "".join(row).strip()]
        counts = Counter(length for length in lengths if length > 1)
        # Rows may be ragged, so merely being split counts too.
        shares[separator] = (max(counts.values(), default=0) + counts.total()) / (2 * len(lengths) or 1)
    spaces = shares.pop(" ")
    best = max(shares, key=shares.__getitem__)
    return " " if spaces > 0.9 and shares[best] < 0.5 else best


def _text_rows(name: str, text: str, separator: str) -> Batches:
    reader, first, width = _reader(text, separator), 1, 2
    while rows := list(islice(reader, BATCH)):
        lines: Sequence[int] = range(first, reader.line_num + 1)
        if len(lines) == len(rows):
            width = len(rows[-1]) or width
        else:  # some cells hold line breaks
            *lines, _ = accumulate((1 + "".join(row).count("\n") for row in rows), initial=first)
            for line, row in zip(lines, rows, strict=True):
                if not (later := [part for cell in row for part in cell.split("\n")[1:]]):
                    width = len(row) or width
                elif any(part.count(separator) >= max(width - 1, 2) for part in later):
                    raise InputError(
                        f"'{name}', line {line}: a quote is opened and not closed, and swallows the next rows."
                    )
        yield lines, rows
        first = reader.line_num + 1


def _gather(name: str, batches: Batches) -> tuple[Array, Integers, Integers]:
    """Pad rows into one array."""
    blocks, lines, lengths, width = [], list[int](), [], 1
    seen: dict[str, str] = {}  # equal cells share one string, which saves most of the memory and much of the time
    for numbers, rows in batches:
        job.checkpoint()
        lines += numbers
        lengths += (sizes := list(map(len, rows)))
        width = max(width, *sizes)
        if len(lines) * width > MOST_CELLS:
            raise InputError(f"'{name}' is over the limit of {MOST_CELLS:,} cells for a table. Split it.")
        if min(sizes) < width:
            rows = [row + [""] * (width - len(row)) for row in rows]
        if len(seen) > SHARED_TEXTS:
            seen.clear()
        flat = list(map(str.strip, chain.from_iterable(rows)))
        blocks.append(np.array(list(map(seen.setdefault, flat, flat)), object).reshape(-1, width))
    cells = np.empty((len(lines), width), object, order="F")  # it is read by column
    for rows_at, block in zip(job.blocks(len(lines), BATCH), blocks, strict=True):
        cells[rows_at, : block.shape[1]], cells[rows_at, block.shape[1] :] = block, ""
    return cells, np.array(lines, int), np.array(lengths, int)


def _read_spreadsheet(path: Path, wanted: str) -> Sheet:
    gdal = osgeo.gdal
    damaged = (
        f"'{path.name}' cannot be read as a spreadsheet: it is damaged, locked with a password, or of another format "
        "than its extension says. Open it and save it again as .xlsx or .csv."
    )
    for setting, value in RAW_CELLS.items():
        gdal.SetThreadLocalConfigOption(setting, value)
    gdal.PushErrorHandler("CPLQuietErrorHandler")
    try:
        book = gdal.OpenEx(str(path), gdal.OF_VECTOR, allowed_drivers=["XLSX", "ODS", "XLS"])
        layers = {layer.GetName(): layer for layer in map(book.GetLayer, range(book.GetLayerCount()))} if book else {}
        if not layers:
            raise InputError(damaged)
        names = matching_names(wanted, layers)[:1] if wanted else list(layers)
        if not names:
            raise InputError(f"'{path.name}' has no sheet '{wanted}'. Its sheets are {listing(layers)}.")
        gdal.ErrorReset()
        sheets = {name: _gather(path.name, _sheet_rows(layers[name])) for name in names}
        if gdal.GetLastErrorType() >= gdal.CE_Failure:
            raise InputError(damaged)
    except (RuntimeError, UnicodeError) as error:
        raise InputError(damaged) from error
    finally:
        gdal.PopErrorHandler()
        for setting in RAW_CELLS:
            gdal.SetThreadLocalConfigOption(setting, None)
    filled = {name: np.count_nonzero(cells != "") for name, (cells, _, _) in sheets.items()}
    best = max(filled, key=filled.__getitem__)
    others = tuple(name for name in filled if name != best and filled[name])
    return Sheet(*sheets[best], form=f"a spreadsheet, sheet '{best}'", others=others)


def _sheet_rows(layer: Any) -> Batches:
    features = (feature for feature in layer)  # iterating over the layer itself would start afresh for each batch
    while batch := list(islice(features, BATCH)):
        cells = [[feature.GetFieldAsString(at) for at in range(feature.GetFieldCount())] for feature in batch]
        yield [feature.GetFID() for feature in batch], cells
