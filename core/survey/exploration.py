"""A table's fields, and rasters at its samples, gathered for a first look. No row is left out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..arrays import Array, Floats
from ..errors import InputError
from ..model.linear_selection import inflation
from ..raster import Stack
from ..tables.table import Table
from .accounting import Accounting
from .assembly import sites_of
from .covariates import CovariateSettings, classify_covariates
from .description import Measurements, in_metres

MOST_CLASSES = 50
MOST_COLLINEAR = 200


@dataclass(frozen=True)
class Exploration:
    """The numeric variables, the `target` (if any) first, and class labels by name.

    `xy` is in metres, NaN for a row without a location.
    """

    table: Table
    xy: Floats | None
    variables: Sequence[Measurements]
    classes: Mapping[str, Array]
    target: Measurements | None

    @cached_property
    def inflation(self) -> dict[str, float]:
        """The VIF of each variable but the target, over the rows that have them all; empty if those are too few."""
        numbers = {each.name: each.values for each in self.variables if each is not self.target and len(each.present)}
        classes = {name: labels for name, labels in self.classes.items() if len(set(labels)) <= MOST_CLASSES}
        if not 2 <= len(numbers) + len(classes) <= MOST_COLLINEAR:
            return {}
        complete = np.all([*map(np.isfinite, numbers.values()), *(labels != "" for labels in classes.values())], axis=0)
        blocks = {name: values[complete, None] for name, values in numbers.items()}
        blocks |= {name: 1.0 * (each[complete, None] == np.unique(each[complete])) for name, each in classes.items()}
        return inflation(blocks) if complete.sum() > sum(block.shape[1] for block in blocks.values()) + 1 else {}

    def statistics(self) -> dict[str, Array]:
        """The columns of a table with a row for each numeric variable."""
        summaries, factors = [each.summary for each in self.variables], self.inflation
        columns = {"variable": np.array([each.name for each in self.variables])}
        columns |= {key: np.array([summary[key] for summary in summaries]) for key in summaries[0]}
        return columns | {"vif": np.minimum([factors.get(each.name, np.nan) for each in self.variables], 1e9)}


def _measured_fields(table: Table) -> list[str]:
    """The numeric fields but for row numbers and coordinates."""
    skipped = {"fid", "id", "objectid"} | {
        name.lower() for degrees in (True, False) for name in table.coordinate_fields(degrees) or ()
    }
    numeric = [name for name in table.columns if name.lower() not in skipped and table.is_numeric(name)]
    return [name for name in numeric if np.isfinite(table.numbers(name).values).any()]


def explore(table: Table, target: str, covariates: CovariateSettings) -> Exploration:
    """With neither fields nor rasters among the covariates, every field of measurements is taken."""
    table, xy = in_metres(table, next((band.grid.crs for band in covariates.bands), ""))
    if not covariates.fields and not covariates.bands:
        covariates = replace(covariates, fields=_measured_fields(table))
    accounting = Accounting.of(len(table))
    bands, fields, categorical = classify_covariates(table, covariates, accounting)
    variables = Measurements.of_fields(table, [name for name in (target, *fields) if name and name not in categorical])
    classes = {name: table.labels(name) for name in fields if name in categorical}
    if bands:
        sampled = Table(table.name, sites_of(table, None, Stack.of(bands), (), categorical, accounting).columns)
        classes |= {name: sampled.labels(name) for name in sampled.columns if name in categorical}
        variables += [
            Measurements(name, values.astype(float))
            for name, values in sampled.columns.items()
            if name not in categorical
        ]
    if not variables:
        raise InputError(f"Nothing numeric in '{table.name}' to describe. Set TARGET, COVARIATE_FIELDS or COVARIATES.")
    return Exploration(table, xy, variables, classes, variables[0] if target and target not in categorical else None)
