"""From a table and rasters to samples. Every row that is left out is counted, with its reason."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ..arrays import Array, Flags, Floats, Integers
from ..data import Samples, Sites, located, location_ids
from ..errors import InputError, listing
from ..model.returned_variables import Recognised, recognise
from ..raster import Frame, Grid, Stack
from ..raster.crs import transform
from ..raster.grid import bounds_of
from ..tables.table import Table, matching_names
from . import lineage
from .accounting import Accounting, usable_rows, whole_column
from .covariates import CovariateSettings, classify_covariates, covariate_columns, with_limits
from .placement import GridSettings, check_area_of_use, overlaps, plan_stack, resolve_crs, why_they_miss

MOST_SAMPLES = 1_000_000
MOST_VALUES = 100_000_000  # samples times covariates


@dataclass(frozen=True)
class TargetSettings:
    """The field to model, or the fields of a composition. With `classes`, it is read as text labels.

    `screen` may change the (rows, ...) values and leave rows out. Rows that share `group_field` stay together.
    """

    fields: Sequence[str]
    classes: bool = False
    group_field: str = ""
    minimum: float | None = None
    maximum: float | None = None
    screen: Callable[[Floats, Accounting], Floats] | None = None


@dataclass(frozen=True)
class Survey:
    """The usable `rows` of a table as `samples`, and what a map of them needs. Without locations, no frame or stack."""

    table: Table
    targets: tuple[str, ...]
    samples: Samples
    rows: Integers
    accounting: Accounting
    frame: Frame | None
    stack: Stack | None
    fields: tuple[str, ...]
    settings: TargetSettings
    returned: Recognised = field(default_factory=Recognised)
    sketch: str = ""

    def spread(self, values: Array, rows: Integers | None = None) -> Array:
        """Values of the samples (or of these `rows` of them) as a column of the whole table, blank elsewhere."""
        return whole_column(values, self.rows if rows is None else self.rows[rows], len(self.table))

    def strata(self, name: str) -> Array:
        """A covariate or field at the samples: text if it holds classes, else numbers."""
        for covariate in matching_names(name, self.samples.sites.columns):
            column = self.samples.sites.columns[covariate]
            return column.astype(str) if covariate in self.samples.categorical else column
        column = (
            np.nan_to_num(self.table.numbers(name).values) if self.table.is_numeric(name) else self.table.labels(name)
        )
        return column[self.rows]

    def other(self, table: Table) -> "Survey":
        """Independent samples of the same target, with the same covariates and in the same plane."""
        accounting = Accounting.of(len(table))
        if self.frame is not None:
            table = placed(table, self.frame.crs, accounting)
        targets = tuple(table.find(name) for name in self.targets)
        values, censored = _read_targets(table, targets, self.settings, accounting)
        sites = sites_of(table, self.frame, self.stack, self.fields, self.samples.categorical, accounting)
        if sites.xy is not None and self.samples.sites.xy is not None:
            places = location_ids(np.vstack([self.samples.sites.xy, np.nan_to_num(sites.xy)]))
            shared = np.isin(places[len(self.samples) :], places[: len(self.samples)])
            accounting.leave_out(shared, "at the location of a training sample, so not independent")
        group = self.settings.group_field
        if group and table.has(group):
            seen = set(self.table.labels(group)[self.rows].tolist()) - {""}
            accounting.leave_out(np.isin(table.labels(group), list(seen)), "in the group of a training sample")
        rows = usable_rows(table, accounting, 1)
        samples = Samples.of(sites.take(rows), values[rows], None, censored[rows], self.samples.categorical)
        return replace(self, table=table, samples=samples, rows=rows, accounting=accounting)


def placed(table: Table, other_crs: str, accounting: Accounting) -> Table:
    """The table with a CRS that fits its coordinates. Rows without a location are left out."""
    xy = located(table.xy)
    present = np.isfinite(xy[:, 0] + xy[:, 1])
    if not present.any():
        raise InputError(f"No row of '{table.name}' has a location.")
    accounting.leave_out(~present, "no location")
    zero = (xy[:, 0] == 0) & (xy[:, 1] == 0)
    others = xy[present & ~zero]
    if zero.any() and len(others) > 2 and np.hypot(*others.T).min() > 3 * np.hypot(*np.ptp(others, axis=0)):
        accounting.leave_out(zero, "at (0, 0), far from the rest, which stands for no location")
        present &= ~zero
        table = replace(table, xy=np.where(zero[:, None], np.nan, xy))
    return replace(table, crs=resolve_crs(table.name, located(table.xy)[present], table.crs, other_crs))


def sites_of(
    table: Table,
    frame: Frame | None,
    stack: Stack | None,
    fields: Sequence[str],
    classes: frozenset[str],
    accounting: Accounting,
) -> Sites:
    """Every row's location and covariates. Those that lack any are left out in `accounting`."""
    xy = None
    if frame is not None:
        xy = frame.to_metres(located(table.xy), table.crs)
        accounting.leave_out(np.isnan(xy).any(axis=1), "coordinates that cannot be converted")
    if stack is not None and stack.bands:
        points, ground = located(table.xy)[np.isfinite(located(table.xy)).all(axis=1)], Stack.of(stack.bands).grid
        if not overlaps(points, table.crs, ground):
            raise InputError(why_they_miss(table.name, points, table.crs, ground, "the rasters"))
    return Sites(xy, covariate_columns(table, stack, fields, classes, accounting))


def assemble(
    table: Table, target: TargetSettings, covariates: CovariateSettings, grid: GridSettings | None = None
) -> Survey:
    """Read the target, lay out the map's grid, and sample the covariates through it."""
    grid, accounting = grid or GridSettings(), Accounting.of(len(table))
    count = len(covariates.bands) + len(covariates.fields)
    if len(table) > MOST_SAMPLES or len(table) * count > MOST_VALUES:
        raise InputError(
            f"'{table.name}' has {len(table):,} rows and {count:,} covariates. The limits are {MOST_SAMPLES:,} rows, "
            f"and {MOST_VALUES:,} rows times covariates."
        )
    targets = tuple(table.find(name) for name in target.fields)
    if "fid" in targets:  # a dialog starts on a layer's first field
        raise InputError(f"'fid' only numbers the rows of '{table.name}'. Choose the field that was measured.")
    values, censored = _read_targets(table, targets, target, accounting)
    bands, fields, classes = classify_covariates(table, covariates, accounting)
    if own := set(fields) & set(targets):
        raise InputError(f"{listing(sorted(own))} is the target, so it cannot also be in COVARIATE_FIELDS.")
    returned = recognise({band.name: band.metadata for band in bands} | {name: {} for name in fields}, targets[0])
    frame, stack, hashes = None, None, None
    if table.xy is not None or bands:
        grids = [band.grid for band in bands] + [grid.template, grid.mask]
        table = placed(table, next((each.crs for each in grids if each), ""), accounting)
        xy = located(table.xy)[usable_or_all(accounting, located(table.xy))]
        if not bands:
            check_area_of_use(table.name, xy, table.crs)
        stack = plan_stack(bands, grid, bounds_of(xy), table.crs)
        stack = replace(stack, bands=[band for band in bands if band.name not in returned.names])
        check_map_is_near(table, xy, stack)
        frame = _frame(xy, table.crs, stack.grid)
        raw = [table.labels(name) if target.classes else table.numbers(name).values for name in targets]
        hashes = lineage.fingerprints(located(table.xy)[accounting.used], table.crs, np.array(raw).T[accounting.used])
    fields = [name for name in fields if name not in returned.names]
    lineage.refuse_own_maps(bands, fields, targets, hashes)
    sites = sites_of(table, frame, stack, fields, classes, accounting)
    rows = usable_rows(table, accounting, 3)
    groups = _group_labels(table, target.group_field)
    samples = Samples.of(sites.take(rows), values[rows], groups[rows], censored[rows], classes & set(sites.columns))
    if samples.sites.xy is not None and (repeats := len(rows) - 1 - int(location_ids(samples.sites.xy).max())):
        accounting.note(f"Rows at another's location are replicates, and are held out with it: {repeats:,}.")
    if samples.censored.any():
        below = samples.censored.reshape(len(samples), -1).any(axis=1)
        accounting.note(f"{below.sum():,} samples are non-detects, modelled as lying below their limit.")
    sketch = "" if hashes is None else lineage.sketch(hashes)
    return Survey(table, targets, samples, rows, accounting, frame, stack, tuple(fields), target, returned, sketch)


def usable_or_all(accounting: Accounting, xy: Floats) -> Flags:
    """The rows that are still in or, if none is, those with a location: a later message then says why."""
    return accounting.used if accounting.used.any() else np.isfinite(xy[:, 0] + xy[:, 1])


def _frame(xy: Floats, crs: str, grid: Grid) -> Frame:
    """The map's own CRS is preferred: its cells then need no conversion."""
    moved = transform(xy, crs, grid.crs)
    moved = moved[np.isfinite(moved).all(axis=1)]
    if grid.crs and len(moved) and (frame := Frame.around(moved, grid.crs)).crs == grid.crs:
        return frame
    return Frame.around(xy, crs)


def check_map_is_near(table: Table, xy: Floats, stack: Stack) -> None:
    """Without covariates, a map far from every sample would be a flat and plausible mean."""
    grid = stack.grid.cropped(stack.outline.bounds) if stack.outline else stack.grid
    if not stack.bands and not overlaps(xy, table.crs, grid, reach=1):
        raise InputError(why_they_miss(table.name, xy, table.crs, grid, "the map's area"))


def _group_labels(table: Table, group_field: str) -> Integers:
    """A row with no label is a group by itself."""
    own = np.arange(len(table))
    if not group_field:
        return own
    labels = table.labels(group_field)
    return np.where(labels == "", len(table) + own, np.unique(labels, return_inverse=True)[1])


def _read_targets(
    table: Table, names: Sequence[str], settings: TargetSettings, accounting: Accounting
) -> tuple[Array, Flags]:
    if settings.classes:
        labels = table.labels(names[0])
        accounting.leave_out(labels == "", f"no value of '{names[0]}'")
        return labels, np.zeros(len(table), bool)
    columns, flags = [], []
    for name in names:
        values, censored, unreadable = table.numbers(name)
        if unreadable.any() and not np.isfinite(values).any():
            example = table.labels(name)[np.argmax(unreadable)]
            raise InputError(f"The field '{name}' of '{table.name}' holds text such as '{example}', not numbers.")
        values = with_limits(values, censored)
        accounting.leave_out(unreadable, f"'{name}' is not a number")
        accounting.leave_out(np.isnan(values), f"no value of '{name}'")
        _check_bounds(table, name, values, settings)
        columns.append(values)
        flags.append(censored)
    if len(names) > 1:
        values, censored = np.column_stack(columns), np.column_stack(flags)
    return (settings.screen(values, accounting) if settings.screen else values), censored


def _check_bounds(table: Table, name: str, values: Floats, settings: TargetSettings) -> None:
    low = -np.inf if settings.minimum is None else settings.minimum
    high = np.inf if settings.maximum is None else settings.maximum
    if low >= high:
        raise InputError("MINIMUM must be below MAXIMUM.")
    if (beyond := (values < low) | (values > high)).any():
        row = int(np.argmax(beyond))
        raise InputError(
            f"'{table.name}', {table.row_name(row)}: '{name}' is {values[row]:g}, beyond MINIMUM or MAXIMUM "
            f"({beyond.sum():,} rows are). Correct the values or the bounds."
        )
