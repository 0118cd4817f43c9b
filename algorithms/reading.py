"""Reads the parameters of `shared` as the core's objects: tables, surveys, grids, recipes and folds."""

from collections.abc import Sequence
from dataclasses import replace

from ..core.errors import InputError
from ..core.model.products import DEFAULT_CONFIDENCE, Request
from ..core.model.recipe import Recipe
from ..core.raster import Band, Stack
from ..core.spatial.variogram import KrigingSettings
from ..core.survey.accounting import Accounting
from ..core.survey.assembly import Survey, TargetSettings, assemble
from ..core.survey.covariates import CovariateSettings, classify_covariates, named
from ..core.survey.placement import GridSettings, cropped_to_mask, map_points, plan_stack
from ..core.survey.profiles import profile_field
from ..core.tables.table import Table
from ..core.validation.folds import Folds, FoldSettings, make_folds
from .layers import Source
from .outputs import RasterOutput
from .run import Run
from .shared import (
    ANISOTROPY,
    ANISOTROPY_ANGLE,
    ANISOTROPY_RATIO,
    BLOCK_SIZE,
    CATEGORICAL,
    CELL_SIZE,
    CONFIDENCE,
    CONTINUOUS,
    COVARIATE_FIELDS,
    COVARIATES,
    EXTENT,
    FOLD_FIELD,
    FOLDS,
    GROUP_FIELD,
    HOLDOUT_SHARE,
    INPUT,
    LOG_COVARIATES,
    MASK,
    MAXIMUM,
    MINIMUM,
    NEIGHBOURS,
    NUGGET,
    PARTIAL_SILL,
    RANGE,
    SAMPLE_CRS,
    SEED,
    STRATIFY_BY,
    TARGET,
    TEMPLATE,
    THRESHOLD,
    TRANSFORM,
    VALIDATION,
    VALIDATION_INPUT,
    VARIOGRAM,
    X_FIELD,
    Y_FIELD,
)
from .table_input import read_table


def read_located(run: Run, source: Source = INPUT, fields: Sequence[str] | None = None) -> Table:
    """A table, placed by the X and Y fields where those are given. `fields` are the others to read; None is all."""
    x, y, crs = run.get(X_FIELD) or "", run.get(Y_FIELD) or "", run.get(SAMPLE_CRS) or ""
    table = read_table(run, source.name, fields if source is INPUT and not x else None)  # any may hold the hemisphere
    if source is not INPUT and table.xy is not None:
        return table if table.crs else replace(table, crs=crs)
    if x or y:
        return table.located(x, y, crs or table.crs)
    if table.xy is None and (crs != "" or len(run.get(COVARIATES) or ())):
        table = table if table.origin is None else read_table(run, source.name)  # a file is read whole anyway
        return table.located_if_possible(crs)
    return replace(table, crs=crs) if crs and table.xy is not None else table


def read_grid(run: Run) -> GridSettings:
    template = run.get(TEMPLATE)
    return GridSettings(template[0].grid if template else None, run.get(EXTENT), run.get(CELL_SIZE), run.get(MASK))


def read_survey(run: Run, target: TargetSettings | None = None, bands: Sequence[Band] | None = None) -> Survey:
    """The samples with their covariates. Parameters that the algorithm does not have count as unset.

    `target` defaults to the numeric TARGET, and `bands` to COVARIATES.
    """
    target = target or TargetSettings([run[TARGET]], minimum=run.get(MINIMUM), maximum=run.get(MAXIMUM))
    target = replace(target, group_field=run.get(GROUP_FIELD) or "")
    fields = run.get(COVARIATE_FIELDS) or ()
    needed = [*target.fields, *fields, target.group_field, run.get(FOLD_FIELD) or ""]
    table = read_located(run, INPUT, None if run.get(STRATIFY_BY) else needed)
    has_own_split = target.group_field or run.get(FOLD_FIELD) or run.get(VALIDATION_INPUT)
    if table.xy is None and not has_own_split and run.get(VALIDATION) == "auto":
        table = table if table.origin is None else read_located(run)
        target = replace(target, group_field=profile_field(table, target.fields))
    bands = run.get(COVARIATES) or () if bands is None else bands
    covariates = CovariateSettings(bands, fields, run.get(CATEGORICAL) or (), run.get(CONTINUOUS) or ())
    return assemble(table, target, covariates, read_grid(run))


def read_kriging(run: Run) -> KrigingSettings:
    if not run.offers(VARIOGRAM):
        return KrigingSettings()
    held = (run[NUGGET], run[PARTIAL_SILL], run[RANGE], run.get(NEIGHBOURS))
    return KrigingSettings(run[VARIOGRAM], *held, run[ANISOTROPY], run[ANISOTROPY_ANGLE], run[ANISOTROPY_RATIO])


def complete_recipe(run: Run, recipe: Recipe, survey: Survey) -> Recipe:
    """The recipe with the shared parameters, and with the spatial variables that were found among the covariates."""
    samples = survey.samples
    logarithms = named(
        run.get(LOG_COVARIATES) or (), set(samples.sites.columns) - samples.categorical, "LOG_COVARIATES"
    )
    transform = next((run[each] for each in run.algorithm.inputs if each.name == TRANSFORM.name), recipe.transform)
    return replace(
        recipe,
        transform=transform,
        minimum=recipe.minimum if run.get(MINIMUM) is None else run[MINIMUM],
        maximum=recipe.maximum if run.get(MAXIMUM) is None else run[MAXIMUM],
        log_covariates=tuple(sorted(logarithms)),
        spatial_variables=tuple(dict.fromkeys((*recipe.spatial_variables, *survey.returned.keys))),
        variable_settings=recipe.variable_settings | survey.returned.settings,
        seed=run[SEED] if run.offers(SEED) else recipe.seed,
    )


def read_folds(run: Run, survey: Survey) -> tuple[Folds | None, Survey]:
    """The folds (None without validation), and the survey whose rows they hold out: this one, or VALIDATION_INPUT."""
    scheme, tested, strata, map_xy = run[VALIDATION], survey, None, None
    for parameter, own in ((FOLD_FIELD, "field"), (VALIDATION_INPUT, "independent")):
        if run[parameter] and scheme not in ("auto", "none", own):
            raise InputError(f"{parameter.name} is given, but VALIDATION is '{scheme}'. Set it to '{own}'.")
    if run[VALIDATION_INPUT] and scheme != "none":
        tested = survey.other(read_located(run, VALIDATION_INPUT))
    if name := run[STRATIFY_BY]:
        strata = survey.strata(name)
    labels = survey.table.labels(run[FOLD_FIELD])[survey.rows] if run[FOLD_FIELD] else None
    has_grid = survey.stack and (survey.stack.bands or read_grid(run) != GridSettings() or _asks_for_raster(run))
    if scheme in ("auto", "knndm") and labels is None and has_grid and survey.stack and survey.frame:
        map_xy = survey.frame.to_metres(map_points(survey.stack), survey.stack.grid.crs)
    independent = None if tested is survey else tested.samples
    options = (run[BLOCK_SIZE], run[HOLDOUT_SHARE] / 100, independent)
    folds = make_folds(survey.samples, FoldSettings(scheme, run[FOLDS], run[SEED], labels, strata, map_xy, *options))
    return folds, tested


def _asks_for_raster(run: Run) -> bool:
    return any(isinstance(each, RasterOutput) and run[each] for each in run.algorithm.inputs)


def read_request(run: Run) -> Request:
    return Request(confidence=run.get(CONFIDENCE) or DEFAULT_CONFIDENCE, threshold=run.get(THRESHOLD))


def read_stack(run: Run, bands: Sequence[Band]) -> Stack:
    """The bands on the output grid, cut to the box around the mask, and marked where they hold classes."""
    settings = CovariateSettings(bands, (), run[CATEGORICAL], run[CONTINUOUS])
    grid = read_grid(run)
    extent_crs = grid.extent[1] if grid.extent and not grid.mask else ""
    marked = classify_covariates(Table("", {}), settings, Accounting.of(0))[0]
    return cropped_to_mask(plan_stack(marked, grid, crs=extent_crs))
