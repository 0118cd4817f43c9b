"""Raster values as new fields of a table."""

from .. import job
from ..arrays import Array
from ..raster import Band, Stack
from ..tables.table import Table
from . import lineage
from .accounting import Accounting
from .assembly import placed, sites_of
from .covariates import CovariateSettings, classify_covariates


def extract(table: Table, settings: CovariateSettings) -> dict[str, Array]:
    """A column for each band, NaN where it has no data."""
    accounting = Accounting.of(len(table))
    bands, _, classes = classify_covariates(table, settings, accounting)
    stack = Stack.of(bands)
    columns = sites_of(placed(table, stack.grid.crs, accounting), None, stack, (), classes, accounting).columns
    for reason, count in accounting.left_out().items():
        job.warn(f"{count:,} of the {len(table):,} rows are incomplete: {reason}.")
    return {_field_name(band): columns[band.name] for band in bands}


def _field_name(band: Band) -> str:
    """A map of a target is marked, so that it is still recognised as one in a field."""
    target = band.metadata.get(lineage.TARGET_TAG, "")
    if not target or lineage.TAG not in band.metadata:
        return band.name
    names = target.split(";")
    return lineage.FIELD_PREFIX + (band.name if band.name in names else f"{names[0]}_{band.name}")
