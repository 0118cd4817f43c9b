"""Covariates at a table's rows, from rasters and from fields, and which of them hold classes."""

from collections.abc import Collection, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Array, Flags
from ..errors import InputError, listing
from ..raster import Band, Stack
from ..tables.table import Table, matching_names
from .accounting import Accounting

MOST_AUTOMATIC_CLASSES = 12
MOST_COVARIATES = 5000


@dataclass(frozen=True)
class CovariateSettings:
    """The covariates, and the names that the user has declared to be classes or measurements."""

    bands: Sequence[Band] = ()
    fields: Sequence[str] = ()
    categorical: Sequence[str] = ()
    continuous: Sequence[str] = ()


def named(wanted: Sequence[str], names: Collection[str], parameter: str) -> set[str]:
    """The covariates that the user means, whatever the letter case."""
    found = {name: matching_names(name, names) for name in wanted}
    if unknown := [name for name, matches in found.items() if len(matches) != 1]:
        raise InputError(f"{parameter} names {listing(unknown)}, but the covariates are {listing(names) or 'none'}.")
    return {matches[0] for matches in found.values()}


def field_names(table: Table, fields: Sequence[str]) -> list[str]:
    """The real names. On the command line, 'a,b' arrives as one name."""
    split = [part for name in fields for part in ([name] if table.has(name) else name.split(",")) if part.strip()]
    return list(dict.fromkeys(table.find(name.strip()) for name in split))


def classify_covariates(
    table: Table, settings: CovariateSettings, accounting: Accounting
) -> tuple[list[Band], list[str], frozenset[str]]:
    """The bands, marked where they hold classes; the fields' real names; and the names of all class covariates."""
    fields = field_names(table, settings.fields)
    names = [band.name for band in settings.bands] + fields
    if len(names) > MOST_COVARIATES:
        raise InputError(f"There are {len(names):,} covariates, and the limit is {MOST_COVARIATES:,}.")
    if twice := {band.name for band in settings.bands} & set(fields):
        raise InputError(f"{listing(sorted(twice))} is given both as a raster and as a field. Keep one of them.")
    classes, measured = (
        named(settings.categorical, names, "CATEGORICAL"),
        named(settings.continuous, names, "CONTINUOUS"),
    )
    if classes & measured:
        raise InputError(f"{listing(sorted(classes & measured))} is in both CATEGORICAL and CONTINUOUS.")
    classes |= {name for name in fields if name not in measured and not table.is_numeric(name)}
    for band in settings.bands:
        if band.name in classes | measured or band.summary:
            continue
        if band.categorical:
            classes.add(band.name)
        elif band.is_integer and _has_few_values(band):
            classes.add(band.name)
            accounting.note(
                f"'{band.name}' has at most {MOST_AUTOMATIC_CLASSES} different whole numbers, and is taken as classes. "
                "Name it in CONTINUOUS if it holds measurements."
            )
    # A window's mean of class codes means nothing.
    bands = [band for band in settings.bands if not (band.summary and band.name.rpartition("@")[0] in classes)]
    return [replace(band, categorical=band.name in classes) for band in bands], fields, frozenset(classes)


def _has_few_values(band: Band) -> bool:
    seen: set[float] = set()
    with closing(Stack.of([band]).scan(lambda tile: np.unique(tile[np.isfinite(tile)]))) as tiles:
        for values in tiles:
            seen.update(values[: MOST_AUTOMATIC_CLASSES + 1].tolist())
            if len(seen) > MOST_AUTOMATIC_CLASSES:
                return False
    return True


def covariate_columns(
    table: Table, stack: Stack | None, fields: Sequence[str], classes: Collection[str], accounting: Accounting
) -> dict[str, Array]:
    """A column for each band and field. Rows that lack one are left out."""
    columns: dict[str, Array] = {}
    if stack is not None and stack.bands and table.xy is not None:
        columns = dict(zip(stack.names, stack.sample(table.xy, table.crs), strict=True))
        missing = np.isnan(list(columns.values()))
        accounting.leave_out(missing.all(axis=0) & (len(columns) > 1), "outside the covariate rasters")
        for name, gaps in zip(columns, missing, strict=True):
            accounting.leave_out(gaps, f"no data in '{name}'")
    for name in fields:
        columns[name] = table.labels(name) if name in classes else _measurements(table, name, accounting)
        accounting.leave_out(
            columns[name] == "" if name in classes else np.isnan(columns[name]), f"no value of '{name}'"
        )
    return columns


def _measurements(table: Table, name: str, accounting: Accounting) -> Array:
    values, censored, _ = table.numbers(name)
    if censored.any():
        accounting.note(f"The covariate '{name}' has {censored.sum():,} non-detects, taken as half their limit.")
        return np.where(censored, with_limits(values, censored) / 2, values)
    return values


def with_limits(values: Array, censored: Flags) -> Array:
    """A non-detect that states no limit takes the least value that was detected."""
    detected = values[~censored & (values > 0)]
    return np.where(censored & np.isnan(values), detected.min() if len(detected) else np.nan, values)
