"""Which of a table's rows are used, and why the others are not."""

from dataclasses import dataclass, field

import numpy as np

from .. import job
from ..arrays import Array, Flags, Integers
from ..errors import InputError
from ..tables.table import Table


@dataclass
class Accounting:
    """For each row, the position in `reasons` of the first that applied to it. A row that is used has 0."""

    codes: Integers
    reasons: dict[str, int] = field(default_factory=lambda: {"used": 0})
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, count: int) -> "Accounting":
        return cls(np.zeros(count, np.int32))

    @property
    def used(self) -> Flags:
        return self.codes == 0

    def leave_out(self, rows: Flags | np.bool_, reason: str) -> None:
        if (rows := rows & self.used).any():
            self.codes[rows] = self.reasons.setdefault(reason, len(self.reasons))

    def note(self, sentence: str) -> None:
        """Something for both the log and the report."""
        self.notes.append(sentence)
        job.log(sentence)

    def left_out(self) -> dict[str, int]:
        counts = np.bincount(self.codes, minlength=len(self.reasons))
        return {reason: int(counts[code]) for reason, code in sorted(self.reasons.items()) if code}

    def status(self) -> Array:
        """The text of the `status` field."""
        return np.array(list(self.reasons))[self.codes]


def usable_rows(table: Table, accounting: Accounting, fewest: int) -> Integers:
    """The rows that are still in, after saying what became of the others."""
    rows = np.flatnonzero(accounting.used)
    reasons = "; ".join(f"{count:,}: {reason}" for reason, count in accounting.left_out().items())
    if len(rows) < fewest:
        raise InputError(
            f"{len(rows):,} of the {len(table):,} rows of '{table.name}' can be used, and at least {fewest} are needed."
            + (f" Left out: {reasons}." if reasons else "")
        )
    summary = f"{len(rows):,} of the {len(table):,} rows of '{table.name}' are used."
    job.log(f"{summary} Left out: {reasons}." if reasons else summary)
    return rows


def whole_column(values: Array, rows: Integers, count: int) -> Array:
    """A column of `count` rows that has `values` at `rows`, and elsewhere NaN or ''."""
    if len(rows) == count:
        return values
    column = np.full(count, np.nan) if values.dtype.kind in "fiub" else np.full(count, "", values.dtype)
    column[rows] = values
    return column
