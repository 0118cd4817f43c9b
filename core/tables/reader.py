"""A laboratory's file as a typed table, with an account of what was done to it."""

import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from .. import job
from ..arrays import Array, Floats
from ..errors import listing
from .cells import NO_LABEL, Kind, looks_like_formula, plain, read_cell, read_range
from .layout import Layout, find_layout
from .numbers import MIXED, TextColumn, common_mark, distinct, to_numbers, without_nodata_codes
from .sheets import Sheet, read_sheet
from .table import CENSORED_SUFFIX, REMARK_SUFFIX, Table, free_name, name_key

IDENTIFIER = re.compile(r"(?:.* )?(?:id|code|no\.?|nr\.?)|(?:sample|profile|site|plot|point|pit|core)(?: ?id)?")


@dataclass(frozen=True)
class ReadOptions:
    """What the user states instead of leaving it to be found. `missing` holds more spellings of 'no value'."""

    sheet: str = ""
    header_line: int | None = None
    decimal: str = ""
    encoding: str = ""
    missing: tuple[str, ...] = ()


@dataclass
class FieldAccount:
    """How one column was read. `notes` are for the record; `warnings` are what the user should check."""

    name: str
    kind: str
    unit: str = ""
    missing: int = 0
    censored: int = 0
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class LabFile:
    """A table and how it was read. `skipped` holds the line number, the reason and the text of other rows."""

    table: Table
    form: str
    fields: list[FieldAccount]
    skipped: list[tuple[int, str, str]]
    warnings: list[str]


def read_lab_file(path: str | Path, options: ReadOptions | None = None) -> LabFile:
    """Read a CSV, TSV, XLSX or ODS file as it was saved. Whatever is ambiguous raises an `InputError`."""
    path, options = Path(path), options or ReadOptions()
    sheet = read_sheet(path, options.sheet, options.encoding)
    layout = find_layout(path.name, sheet, options.header_line)
    missing = frozenset(plain(spelling) for spelling in options.missing)
    parsed = []
    for done, column in enumerate(layout.columns):
        job.progress(done / len(layout.columns))
        parsed.append(TextColumn.of(sheet.cells[layout.rows, column], missing))
    if not sheet.separator:
        _trust_points(parsed)
    # Semicolons are the separator of the languages that write a thousand as 1.000.
    mark = common_mark(parsed) or (MIXED if sheet.separator == ";" else "")
    typer = _Typer(path.name, sheet, layout, options.decimal, mark)
    fields = [typer.add(at, column) for at, column in enumerate(parsed)]

    skipped = sorted(
        (int(sheet.lines[row]), reason, " | ".join(cell for cell in sheet.cells[row] if cell)[:200])
        for reason, rows in layout.skipped.items()
        for row in rows
    )
    word = "line" if sheet.separator else "row"
    header = "no header" if layout.header is None else f"the header on {word} {sheet.lines[layout.header]}"
    table = Table(path.name, typer.columns, row_ids=sheet.lines[layout.rows], row_word=word)
    return LabFile(table, f"{sheet.form}, with {header}", fields, skipped, _file_warnings(sheet, layout))


def _file_warnings(sheet: Sheet, layout: Layout) -> list[str]:
    warnings = []
    if sheet.others:
        warnings.append(f"the sheets {listing(sheet.others)} were not read; 'Import samples' can choose one (SHEET)")
    if layout.header is None:
        warnings.append("no header was found, so the fields are numbered; 'Import samples' takes a HEADER_LINE")
    elif sheet.separator and (short := sheet.lengths[layout.rows] <= layout.columns[-1]).any():
        warnings.append(
            f"{short.sum():,} lines, the first being line {sheet.lines[layout.rows][short][0]}, have fewer cells than "
            "the header, and their last fields are left empty; check that the file is whole"
        )
    return warnings


def _trust_points(columns: list[TextColumn]) -> None:
    """A spreadsheet's numbers arrive with a point in any language, so 1.234 is not in doubt there.

    It stays in doubt in a sheet that holds its numbers as text with decimal commas.
    """
    as_text = any(2 * column.votes[1] > (column.kinds != Kind.MISSING).sum() for column in columns)
    for column in columns:
        if column.votes[0] or not as_text:
            real = np.abs(column.with_point) < np.abs(column.with_comma)
            real |= np.isnan(column.with_comma) & (column.kinds == Kind.NUMBER)
            column.with_comma[real] = column.with_point[real]


class _Typer:
    """Turns each column of text into one typed column, and those that keep what its type cannot hold."""

    def __init__(self, name: str, sheet: Sheet, layout: Layout, stated_mark: str, table_mark: str) -> None:
        self.name, self.layout, self.lines = name, layout, sheet.lines[layout.rows]
        self.stated_mark, self.table_mark = stated_mark, table_mark
        self.columns: dict[str, Array] = {}
        self.taken = {name.lower() for name in layout.names}

    def add(self, at: int, column: TextColumn) -> FieldAccount:
        job.checkpoint()
        name = self.layout.names[at]
        account = FieldAccount(name, "text", self.layout.units[at])
        if column.is_numeric and not column.is_code and not _numbers_merge_names(name, column):
            values = column.values(
                self.stated_mark,
                lambda: self.table_mark,
                lambda row: f"'{self.name}', field '{name}', line {self.lines[row]}",
            )
            limit = read_cell(self.layout.limits[at])
            self._add_numbers(account, column, values, np.fmin(limit.with_point, limit.with_comma))
        else:
            self._add_text(account, column)
        return account

    def _add_numbers(self, account: FieldAccount, column: TextColumn, values: Floats, limit: float) -> None:
        values, coded = without_nodata_codes(values)
        (values, censored, unreadable), remarks = to_numbers(column, values, limit)
        account.warnings += coded + remarks
        whole = bool((np.abs(values) < 2**53).all() and (values == np.round(values)).all())
        self.columns[account.name] = values.astype(np.int64) if whole else values
        account.unit = account.unit or column.unit
        account.censored, account.missing = int(censored.sum()), int((np.isnan(values) & ~censored).sum())
        account.kind = "empty" if account.missing == len(values) else "whole number" if whole else "number"
        if (column.kinds == Kind.ANGLE).any():
            account.notes.append("degrees, minutes and seconds are converted to decimal degrees")
        elif column.votes[1] or (self.table_mark == "," and not whole and not column.votes[0]):
            account.notes.append("decimal commas")
        if censored.any() and (account.name + CENSORED_SUFFIX).lower() in self.taken:
            self.columns[account.name] = column.cells  # its flags' name is in use, and text keeps the '<' itself
        elif censored.any():
            flag = self._companion(account.name + CENSORED_SUFFIX, censored.astype(np.int64))
            account.notes.append(f"a non-detect holds its limit, and has 1 in '{flag}'")
        if (remarked := unreadable | (column.kinds == Kind.ABOVE)).any():
            kept = self._companion(account.name + REMARK_SUFFIX, np.where(remarked, column.cells, ""))
            account.notes.append(f"what is not a plain number is kept in '{kept}'")
        if unreadable.any():
            first = int(np.argmax(unreadable))
            account.warnings.append(
                f"{unreadable.sum():,} cells are not numbers and are left empty, the first being "
                f"'{column.cells[first][:60]}' on line {self.lines[first]}"
            )

    def _companion(self, name: str, values: Array) -> str:
        name = free_name(name, self.taken)
        self.columns[name] = values
        return name

    def _add_text(self, account: FieldAccount, column: TextColumn) -> None:
        cells, texts = column.cells, column.cells.tolist()
        if not NO_LABEL.isdisjoint(texts) or "'" in "".join(texts):
            cells = np.array([_bare(text) for text in texts], object)
        self.columns[account.name] = cells
        account.missing = int((cells == "").sum())
        if not any(np.isfinite(read_range(text)[0]) for text in cells[np.flatnonzero(column.kinds == Kind.TEXT)[:50]]):
            return
        texts, index = distinct(cells)
        ends = np.array([read_range(text) for text in texts])[index]
        rising, falling = (ends[:, 0] < ends[:, 1]).sum(), (ends[:, 0] >= ends[:, 1]).sum()
        if 3 * rising > (column.kinds == Kind.TEXT).sum() and falling <= 0.1 * rising:
            single = np.where(column.kinds == Kind.NUMBER, np.fmin(column.with_point, column.with_comma), np.nan)
            ends = np.where(np.isnan(ends), single[:, None], ends)
            top, bottom = (
                self._companion(f"{account.name}_{end}", ends[:, at]) for at, end in enumerate(("top", "bottom"))
            )
            account.notes.append(f"ranges are split into '{top}' and '{bottom}'")
            if (unread := np.isnan(ends[:, 0]) & (column.kinds == Kind.TEXT)).any():
                account.warnings.append(f"{unread.sum():,} cells are not ranges: {listing(cells[unread], 3)}")


def _bare(text: str) -> str:
    """Text without the apostrophe that protects a formula in a CSV file, and '' for a spelling of 'no value'."""
    return "" if text in NO_LABEL else text[1:] if text[:1] == "'" and looks_like_formula(text[1:]) else text


def _numbers_merge_names(name: str, column: TextColumn) -> bool:
    """Whether this is an identifier that numbers would spoil: '1.1' and '1.10' are two samples, and so is '12a'."""
    if not IDENTIFIER.fullmatch(name_key(name)) or name_key(name) == "no":
        return False
    present = column.kinds != Kind.MISSING
    values = np.fmin(column.with_point, column.with_comma)[present]
    return bool(np.isnan(values).any()) or len(np.unique(values)) < len(set(column.cells[present].tolist()))
