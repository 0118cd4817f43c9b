"""Which rows of a sheet are the header, the units and the samples, and which are titles, comments and totals."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass

import numpy as np

from ..arrays import Array, Flags, Integers
from ..errors import InputError
from .cells import LIMIT_NAMES, Kind, is_unit, plain, read_cell
from .sheets import Sheet
from .table import free_name

PROBED_ROWS = 200
PROBED_COLUMNS = 300
COMMENT = re.compile(r"(?:comments?|units?|notes?|remarks?|(?:sub|grand )?totals?):?")
SUMMARY = re.compile(
    r"(?:sum|summe|soma|mean|average|avg|m[eé]dia|mittelwert|moyenne|median|min|max|minimum|maximum|sd|std|stdev|"
    r"std\.? dev\.?|standard deviation|count|cv)[.:]?"
)
SPLIT_NUMBER = re.compile(r"(?:^|,)[<>-]?\d+,\d+,")
LIMITS = re.compile(rf"{LIMIT_NAMES}s?:?|limitofdetection:?")


@dataclass(frozen=True)
class Layout:
    """The parts of a sheet. `names`, `units` and `limits` have an entry for each of `columns`.

    `skipped` gives, for each reason, the rows that are not samples.
    """

    rows: Integers
    columns: Integers
    names: list[str]
    units: list[str]
    limits: list[str]
    header: int | None
    skipped: dict[str, list[int]]


def find_layout(name: str, sheet: Sheet, header_line: int | None = None) -> Layout:
    """Find the table in a sheet. `header_line` overrides the search for the header; 0 says that there is none."""
    cells = sheet.cells
    filled = cells.astype(bool)
    used = np.flatnonzero(filled.any(axis=1))
    if not len(used):
        raise InputError(f"'{name}' is empty.")
    probed = used[:PROBED_ROWS]
    kinds = np.array([[read_cell(cell).kind for cell in row] for row in cells[probed, :PROBED_COLUMNS]])
    numbers, words = ~np.isin(kinds, (Kind.TEXT, Kind.MISSING)), kinds == Kind.TEXT
    late = slice(len(probed) // 2, None)
    numeric = numbers[late].sum(axis=0) > words[late].sum(axis=0)

    header: int | None
    if header_line is None:
        found = _find_header(cells[probed], numbers, numeric)
        header = None if found is None else int(probed[found])
    elif header_line in sheet.lines[used]:
        header = int(np.argmax(sheet.lines == header_line))
    elif header_line:
        raise InputError(f"Line {header_line} of '{name}', given as the header, is empty.")
    else:
        header = None

    body = used if header is None else used[used > header]
    skipped = {"above the header": [] if header is None else used[used < header].tolist()}
    # Rows of words where the numbers belong, straight under the header, describe the columns.
    describing = []
    for at in np.flatnonzero(np.isin(probed, body))[:5] if header is not None else ():
        nameless = not filled[probed[at], filled[body[-1]].argmax()]
        worded = 2 * words[at, numeric].sum() >= max(numeric.sum(), 1) or (nameless and words[at, numeric].any())
        worded |= set(cells[probed[at]]) <= {"", "-", "[-]", "(-)"}
        if numbers[at, numeric].any() or not (worded or any(map(is_unit, cells[probed[at], :PROBED_COLUMNS][numeric]))):
            break
        describing.append(int(probed[at]))
    skipped["units or descriptions"] = describing
    body = body[len(describing) :]
    for reason, rows in _other_rows(cells, filled, body, [] if header is None else [header, *describing]).items():
        skipped[reason] = rows
        body = np.setdiff1d(body, rows, assume_unique=True) if rows else body
    if header is not None:
        _refuse_second_table(name, sheet, header, body)
    if not len(body):
        raise InputError(f"'{name}' has a header but no rows of samples under it.")

    blank = np.full(cells.shape[1], "", object)
    titles = blank if header is None else _titles(name, sheet, header, body)
    columns = np.flatnonzero((titles != "") | filled[body].any(axis=0))
    units, limits = (cells[rows[0]] if rows else blank for rows in (describing, skipped["detection limits"]))
    names = _field_names(titles[columns], columns)
    return Layout(
        body, columns, names, [_tidy(unit) for unit in units[columns]], list(limits[columns]), header, skipped
    )


def _find_header(cells: Array, numbers: Flags, numeric: Flags) -> int | None:
    """The fullest row above the first one that looks like a sample."""
    counts = (cells != "").sum(axis=1)
    usual = np.median(counts[len(cells) // 2 :])
    remark = np.array([row[0].startswith("#") or row[0].endswith(":") for row in cells])
    if not numeric.any():
        return int(np.argmax(counts >= usual))
    held = numbers[:, numeric].sum(axis=1)
    like_sample = (2 * held > np.median(held[len(cells) // 2 :])) & (2 * counts > usual)
    like_sample &= ~remark | (counts >= max(usual, 3))
    first = int(np.argmax(like_sample))
    # A block of 'key, value' lines can pass for samples, but a full row of words after such short ones is the header.
    words = np.flatnonzero((held == 0) & (counts >= usual))
    if len(words) and words[0] > first and counts[: words[0]].max() < counts[words[0]] and 2 * words[0] < len(cells):
        return int(words[0])
    if first and (counts[:first].max() >= 0.75 * usual or counts[:first].max() >= usual - 1 > 1):
        return int(np.argmax(counts[:first] - 0.5 * remark[:first]))
    # Wavelengths, years and depths make a header of numbers, which rise or fall steadily or stand beside words.
    values = np.array([read_cell(cell).with_point for cell in cells[first, :PROBED_COLUMNS][numbers[first]]])
    steady = len(values) >= 4 and abs(np.sign(np.diff(values)).sum()) == len(values) - 1
    named = any(read_cell(cell).kind == Kind.TEXT for cell in cells[first, :PROBED_COLUMNS][numeric])
    return first if steady or named else None


def _other_rows(cells: Array, filled: Flags, body: Integers, headers: list[int]) -> dict[str, list[int]]:
    """The rows under the header that are not samples, by reason."""
    counts = filled.sum(axis=1)
    leading = cells[body, filled.argmax(axis=1)[body]]
    repeats = Counter([text for text in leading.tolist() if not text[-1].isdigit() or text[0] == "#"])
    worded = {text: plain(text) for text in repeats}
    found: dict[str, list[int]] = {"repeated header": [], "comments or totals": [], "detection limits": []}
    for header in headers:
        column = filled[header].argmax()
        alike = body[cells[body, column] == cells[header, column]]
        found["repeated header"] += alike[(cells[alike] == cells[header]).all(axis=1)].tolist()
    wide = np.median(counts[body]) >= 3 if len(body) else False
    for row, text in zip(body.tolist(), leading.tolist(), strict=True) if worded else ():
        label = worded.get(text)
        if label is None:
            continue
        if COMMENT.fullmatch(label) or (label[:1] == "#" and counts[row] == 1 and wide) or label[:2] == "# ":
            # 'Total' in most rows is a kind of analysis, not a sum.
            if "total" not in label or repeats[text] <= max(1, len(body) // 4):
                found["comments or totals"].append(row)
        elif repeats[text] == 1 and LIMITS.fullmatch(label.replace(" ", "")):
            at_foot = row in body[-5:] and len(label) > 2  # there, 'BG' is more likely a sample
            if at_foot or row in body[:5]:
                found["detection limits"].append(row)
    for row, text in zip(body[:-30:-1].tolist(), leading[:-30:-1].tolist(), strict=True):
        label = worded.get(text, "")
        footnote = wide and counts[row] == 1 and (text.count(" ") > 1 or not counts[row - 1] or not text[0].isalnum())
        if row not in found["comments or totals"] + found["detection limits"]:
            # 'SD' or 'Max' may name a sample, so these words count only once each, at the foot of the table.
            if not (footnote or (repeats[text] == 1 and SUMMARY.fullmatch(label))):
                break
            found["comments or totals"].append(row)
    return found


def _refuse_second_table(name: str, sheet: Sheet, header: int, body: Integers) -> None:
    """A batch pasted under another, with other columns or another order, would be read under the first one's names."""
    titles, first = sheet.cells[header], int((sheet.cells[header] != "").argmax())
    known = {title for title in titles if read_cell(title).kind == Kind.TEXT}
    for row in body[sheet.cells[body, first] == titles[first]].tolist():
        cells = sheet.cells[row]
        if len(known & set(cells)) > 1 and any(plain(a) != plain(b) for a, b in zip(cells, titles, strict=True) if a):
            raise InputError(
                f"'{name}', line {sheet.lines[row]} is a second header, with other columns than the one on line "
                f"{sheet.lines[header]}. Give both parts the same columns, or save them as separate files."
            )


def _titles(name: str, sheet: Sheet, header: int, body: Integers) -> Array:
    """The header's cells, once it is certain that the rows line up with them."""
    titles, width = sheet.cells[header].copy(), sheet.lengths[header]
    spilled = body[(sheet.cells[body, width:] != "").any(axis=1)]
    if sheet.separator not in ("", ",") and len(spilled) and (sheet.lengths[body] == width + 1).all():
        return np.roll(titles, 1)  # R writes no title over its row names
    if sheet.separator == "," and not len(spilled):
        spilled = _split_numbers(sheet, body, width)
    if sheet.separator and len(spilled):
        raise InputError(
            f"'{name}', line {sheet.lines[spilled[0]]} has {sheet.lengths[spilled[0]]} cells, but the header on line "
            f"{sheet.lines[header]} has {width}. A decimal comma or a separator inside a value needs quotes around "
            "the value; if the header is on another line, give it (HEADER_LINE) to 'Import samples'."
        )
    if header and np.count_nonzero(sheet.cells[header - 1] != "") > 1:  # cells merged over two header rows
        titles = np.where(
            (titles == "") & (sheet.cells[body[:PROBED_ROWS]] != "").any(0), sheet.cells[header - 1], titles
        )
    return titles


def _split_numbers(sheet: Sheet, body: Integers, width: int) -> Integers:
    """The rows in which an unquoted decimal comma seems to have pushed values into a last field that was empty.

    Where every row is too long, the program that wrote the file ends its lines with a separator.
    """
    long = body[sheet.lengths[body] > width]
    if len(long) == len(body):
        return long[:0]
    long = long[sheet.cells[long, width - 1] != ""]
    return long[[bool(SPLIT_NUMBER.search(",".join(row))) for row in sheet.cells[long]]]


def _tidy(text: str) -> str:
    visible = "".join(letter for letter in " ".join(text.split()) if letter.isprintable())
    return unicodedata.normalize("NFC", visible).strip()


def _field_names(titles: Array, columns: Integers) -> list[str]:
    """Names that differ even in a format that ignores case. 'Co' and 'CO' are both numbered, so neither is mistaken."""
    names = [_tidy(title).removeprefix("# ") or f"field_{at + 1}" for title, at in zip(titles, columns, strict=True)]
    spellings = Counter(name.lower() for name in set(names))
    taken = {name for name, count in spellings.items() if count > 1}
    return [free_name(name, taken) for name in names]
