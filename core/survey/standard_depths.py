"""A table of horizons as a table of profiles, with each property at the same depths."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .. import job
from ..arrays import Array, Flags, Floats
from ..errors import InputError, listing
from ..model.censoring import FEWEST_DETECTED, impute
from ..model.composition import DEFAULT_TOLERANCE, WHOLE, close, in_per_cent
from ..model.depths import interval_name
from ..model.texture import PARTS as TEXTURE
from ..tables.table import CENSORED_SUFFIX, Table
from .covariates import with_limits
from .horizons import Horizons
from .spline import DEFAULT_COVERAGE, DEFAULT_SMOOTHING, interval_means


@dataclass(frozen=True)
class DepthRules:
    """`smoothing` is the spline's lambda, or None for weighted means. `coverage` is a share of each interval.

    An unset `minimum` is 0 for a property with no negative value, since the spline can swing below the horizons.
    """

    smoothing: float | None = DEFAULT_SMOOTHING
    coverage: float = DEFAULT_COVERAGE
    minimum: float | None = None
    maximum: float | None = None

    def means(self, horizons: Horizons, values: Floats, intervals: Floats) -> Floats:
        """(profiles, intervals, k) means of (horizons, k) values, before any bound."""
        where = horizons.profile, horizons.top, horizons.bottom
        return interval_means(*where, values, intervals, len(horizons.names), self.smoothing, self.coverage)

    def bounds(self, values: Floats) -> tuple[float, float]:
        """The least and the greatest value that a property with these measurements can take."""
        low = self.minimum if self.minimum is not None else -np.inf if (values < 0).any() else 0.0
        high = np.inf if self.maximum is None else self.maximum
        if low >= high:
            raise InputError(f"The minimum, {low:g}, must be below the maximum, {high:g}.")
        return low, high


def measurements(table: Table, horizons: Horizons, field: str) -> tuple[Floats, Floats, Flags]:
    """Each horizon's value with a stand-in for a non-detect, its value as reported, and which are non-detects."""
    numbers, rows = table.numbers(field), horizons.rows
    censored, unreadable = numbers.censored[rows], numbers.unreadable[rows]
    reported = with_limits(numbers.values[rows], censored)
    known = np.isfinite(reported)
    if not known.any():
        raise InputError(f"The field '{field}' of '{table.name}' has no numbers.")
    if unreadable.any():
        names = [table.row_name(row) for row in rows[unreadable]]
        job.warn(f"{len(names):,} values of '{field}' are not numbers and are left out: {listing(names, 5)}.")
    lacking = np.flatnonzero(~known)
    place = np.searchsorted(np.flatnonzero(known), lacking)
    around = np.concatenate([[-1], horizons.profile[known], [-1]])
    if len(gapped := np.unique(around[place][around[place] == around[place + 1]])):
        job.log(
            f"{len(gapped):,} profiles have no '{field}' in a horizon between two that have one, which counts as a "
            f"gap: {listing(horizons.names[gapped], 10)}."
        )
    values, censored = reported.copy(), censored & known
    if censored.any() and len(np.unique(values[known & ~censored])) >= FEWEST_DETECTED:
        depth = np.log1p(np.maximum(horizons.top + horizons.bottom, 0) / 2)
        values[known] = impute(values[known], censored[known], depth[known, None], None)
        job.log(f"{censored.sum():,} non-detects of '{field}' enter as their expected values below their limits.")
    return values, reported, censored


def standard_depths(
    table: Table,
    horizons: Horizons,
    fields: Sequence[str],
    intervals: Floats,
    rules: DepthRules,
    parts: Sequence[str] = (),
) -> dict[str, Array]:
    """A column with a row a profile for each field and interval, named such as 'clay_0_5'.

    `parts` are closed to 100 at every depth; unset, they are the fields called sand, silt and clay, if all are given.
    """
    fields = list(dict.fromkeys(table.find(field) for field in (*fields, *parts)))
    parts = list(dict.fromkeys(table.find(part) for part in parts))
    if not parts and all(table.has(name) and table.find(name) in fields for name in TEXTURE):
        parts = [table.find(name) for name in TEXTURE]
    if len(parts) == 1:
        raise InputError(f"PARTS has only '{parts[0]}'. Give all the parts of the whole, or none.")
    texture = dict(zip(parts, _closed(table, horizons, parts, intervals, rules), strict=True)) if parts else {}
    columns: dict[str, Array] = {}
    for done, field in enumerate(fields):
        job.progress(done / len(fields))
        means, below = (
            (texture[field], None) if field in texture else _property(table, horizons, field, intervals, rules)
        )
        for at, interval in enumerate(intervals):
            columns[interval_name(field, interval)] = means[:, at]
            if below is not None and below[:, at].any():
                columns[interval_name(field, interval) + CENSORED_SUFFIX] = below[:, at].astype(int)
    if all(np.isnan(column).all() for column in columns.values()):
        raise InputError(
            f"No profile covers {rules.coverage:.0%} of any interval: the horizons lie between "
            f"{horizons.top.min():g} and {horizons.bottom.max():g} cm. Check DEPTHS and DEPTH_UNIT."
        )
    return columns


def _property(
    table: Table, horizons: Horizons, field: str, intervals: Floats, rules: DepthRules
) -> tuple[Floats, Flags]:
    values, reported, censored = measurements(table, horizons, field)
    means = rules.means(horizons, values[:, None], intervals)[..., 0]
    low, high = rules.bounds(values)
    if clipped := np.count_nonzero((means < low) | (means > high)):
        job.log(f"{clipped:,} means of '{field}' fell outside {low:g} to {high:g} and were moved to the bound.")
    means, below = np.clip(means, low, high), np.zeros(means.shape, bool)
    if censored.any():  # an interval in which nothing was detected is itself a non-detect
        touched = DepthRules(None, 0).means(horizons, np.column_stack([reported, censored]), intervals)
        below = (touched[..., 1] > 1 - 1e-9) & np.isfinite(means)
        means = np.where(below, touched[..., 0], means)
    return means, below


def _closed(table: Table, horizons: Horizons, parts: Sequence[str], intervals: Floats, rules: DepthRules) -> Floats:
    """(parts, profiles, intervals) per cent. The spline is linear, so parts that share horizons keep their sum."""
    measured = np.array([measurements(table, horizons, part)[0] for part in parts])
    closed, sums, unit = in_per_cent(measured)
    usable = (np.abs(sums - WHOLE) <= DEFAULT_TOLERANCE) & (measured >= 0).all(axis=0)
    if hopeless := [table.row_name(row) for row in horizons.rows[~usable & np.isfinite(measured).any(axis=0)]]:
        job.warn(
            f"In {len(hopeless):,} horizons {listing(parts)} are incomplete or far from their whole, and are left "
            f"out: {listing(hopeless, 5)}."
        )
    job.log(f"{listing(parts)} are read as {unit}, and closed to 100 at every depth.")
    means = rules.means(horizons, np.where(usable, closed, np.nan).T, intervals)
    return close(np.moveaxis(means, 2, 0)).parts


def profile_table(table: Table, horizons: Horizons, without: Sequence[str] = ()) -> Table:
    """A row a profile, with its location and every field but `without` that is the same in all of its horizons."""
    columns = {}
    for name, column in table.columns.items():
        own, first = column[horizons.rows], column[horizons.first_rows[horizons.profile]]
        measured = name.lower().removesuffix(CENSORED_SUFFIX) in map(str.lower, without)
        if not measured and ((own == first) | ((own != own) & (first != first))).all():
            columns[name] = column[horizons.first_rows]
    xy = None if table.xy is None else table.xy[horizons.first_rows]
    return Table(table.name, columns, xy, table.crs, np.arange(1, len(horizons.names) + 1))
