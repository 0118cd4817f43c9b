"""The report of an import: how the file was read, field by field and line by line."""

import numpy as np

from ..tables.reader import LabFile
from ..tables.table import Table, is_text
from .document import Report

LISTED_LINES = 200


def import_report(lab: LabFile, table: Table, location: str) -> Report:
    """`table` is the file's table with its locations, and `location` says in a sentence where they came from."""
    report = Report("Sample import", table.name)
    censored = sum(field.censored for field in lab.fields)
    warnings = [f"{warning[0].upper()}{warning[1:]}." for warning in lab.warnings]
    warnings += [f"{field.name}: {warning}." for field in lab.fields for warning in field.warnings]
    report.verdict(
        f"{len(table):,} rows and {len(lab.fields):,} fields were read from {lab.form}.",
        location,
        f"Non-detects kept with their limits: {censored:,}. Lines that are not samples: {len(lab.skipped):,}.",
    )
    if warnings:
        report.section("To check")
        report.bullets(warnings)
    report.section("Fields")
    rows = []
    for field in lab.fields:
        column = table.columns[field.name]
        ends = [None, None] if is_text(column) else [np.fmin.reduce(column), np.fmax.reduce(column)]
        if field.kind != "empty":
            rows.append(
                [field.name, field.kind, field.unit, field.missing, field.censored, *ends, "; ".join(field.notes)]
            )
    report.table(["Field", "Type", "Unit", "Missing", "Non-detects", "Lowest", "Highest", "Notes"], rows)
    if empty := [field.name for field in lab.fields if field.kind == "empty"]:
        report.text(f"Kept, but empty: {', '.join(empty)}.")
    if lab.skipped:
        report.section("Lines that are not samples")
        cut = f"The first {LISTED_LINES}." if len(lab.skipped) > LISTED_LINES else ""
        report.table(["Line", "Taken as", "Text"], lab.skipped[:LISTED_LINES], cut)
    return report
