"""A saved model and new inputs: finding its covariates among them, and where it is to be applied."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .. import job
from ..about import VERSION
from ..arrays import Array
from ..data import located
from ..errors import InputError, listing
from ..model.class_labels import typed_labels
from ..model.fit import Model
from ..model.mapping import count_sentences, produce_at
from ..model.products import Request
from ..model.storage import SavedModel
from ..raster import Band, Stack, find_band
from ..raster.grid import overlap, transform_bounds
from ..tables.table import Table
from .accounting import Accounting, usable_rows, whole_column
from .assembly import TargetSettings, assemble, placed, sites_of
from .covariates import CovariateSettings
from .placement import GridSettings, plan_stack


def find_covariates(
    saved: SavedModel, bands: Sequence[Band], table: Table | None = None
) -> tuple[list[Band], list[str]]:
    """The bands that the model needs, by name, and the rest as fields of `table`. What is missing is listed."""
    model = saved.model
    found = {name: find_band(name, bands) for name in model.covariates}
    fields = [name for name, band in found.items() if band is None]
    if missing := [name for name in fields if table is None or not table.has(name)]:
        raise InputError(
            f"The model needs the covariates {listing(missing, 50)}. The rasters given have "
            f"{listing(band.name for band in bands) or 'no bands'}. A band is known by its description, or else by "
            "the name of its layer" + ("." if table is None else "; a field of that name will also do.")
        )
    return [replace(band, categorical=name in model.categorical) for name, band in found.items() if band], fields


def stack_for(saved: SavedModel, bands: Sequence[Band], settings: GridSettings) -> Stack:
    """The model's covariates on the output grid."""
    stack = replace(plan_stack(bands, settings, saved.bounds, saved.crs), bands=find_covariates(saved, bands)[0])
    stack.grid.check_size()
    return stack


def check_region(saved: SavedModel, stack: Stack) -> None:
    """Far from its samples, what a model has learnt about places is of no use."""
    if saved.bounds is None or overlap([transform_bounds(saved.bounds, saved.crs, stack.grid.crs), stack.grid.bounds]):
        return
    if not saved.model.covariates:
        raise InputError("The map lies wholly outside the model's samples, and the model has no covariates to go by.")
    job.warn(
        "The map lies wholly outside the area of the model's samples, so its scores do not hold there. "
        "If that region has samples, give them as INPUT."
    )


def for_region(saved: SavedModel, table: Table, target: str, stack: Stack) -> SavedModel:
    """The model with its spatial variables and kriged residuals taken from another region's samples."""
    model = saved.model
    if not isinstance(model, Model) or (model.features.variables is None and model.kriging is None):
        raise InputError("This model has no spatial variables or kriged residuals to rebuild. Leave INPUT unset.")
    measured = sorted(set(stack.names) - model.categorical)
    covariates = CovariateSettings(stack.bands, (), sorted(model.categorical), measured)
    survey = assemble(table, TargetSettings([target or saved.targets[0]]), covariates, GridSettings(stack.grid))
    return replace(saved, model=model.rebuilt(survey.samples), frame=survey.frame, sketch=survey.sketch, bounds=None)


def fingerprint(model_path: str, stack: Stack, *settings: object) -> str:
    """Changes whenever the finished tiles of an earlier run could differ from this run's."""
    paths = [path for path in sorted({model_path, *(band.path for band in stack.bands)}) if os.path.exists(path)]
    stamps = [(path, os.stat(path).st_size, os.stat(path).st_mtime_ns) for path in paths]
    return hashlib.sha256(repr((VERSION, stamps, stack, settings)).encode()).hexdigest()[:24]


def predict_table(saved: SavedModel, table: Table, bands: Sequence[Band], request: Request) -> dict[str, Array]:
    """A column for each band of each product, in the table's rows, and `status`."""
    accounting = Accounting.of(len(table))
    needed, fields = find_covariates(saved, bands, table)
    stack = Stack(needed, Stack.of(bands).grid) if needed else None
    frame = saved.frame if table.xy is not None else None
    if frame is not None or needed:
        table = placed(table, saved.crs or (needed[0].grid.crs if needed else ""), accounting)
    sites = sites_of(table, frame, stack, fields, saved.model.categorical, accounting)
    rows = usable_rows(table, accounting, 1)
    products = saved.model.products()
    keys = tuple(key for key in products if key != "exceedance" or request.threshold is not None)
    if frame is None and not sites.columns:
        located(table.xy)
    produced = produce_at(saved.model, sites.take(rows), replace(request, products=keys))
    for sentence in count_sentences(produced.counts, "rows"):
        job.log(sentence)
    columns = {}
    for key in keys:
        for name, values in zip(products[key].bands, produced.values[key], strict=True):
            if legend := products[key].legend:
                values = typed_labels(np.array([legend.get(code, "") for code in values.tolist()]), legend.values())
            columns[name] = whole_column(values, rows, len(table))
    return columns | {"status": accounting.status()}
