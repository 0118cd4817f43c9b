"""Rasters, a mask and a grid as one stack, for algorithms that have no samples."""

from collections.abc import Sequence

from ..core.raster import Band, Stack
from ..core.survey.accounting import Accounting
from ..core.survey.covariates import CovariateSettings, classify_covariates
from ..core.survey.placement import cropped_to_mask, plan_stack
from ..core.tables.table import Table
from .run import Run
from .shared import CATEGORICAL, CONTINUOUS, read_grid


def read_stack(run: Run, bands: Sequence[Band]) -> Stack:
    """The bands on the output grid, cut to the box around the mask, and marked where they hold classes."""
    settings = CovariateSettings(bands, (), run[CATEGORICAL], run[CONTINUOUS])
    grid = read_grid(run)
    extent_crs = grid.extent[1] if grid.extent and not grid.mask else ""
    marked = classify_covariates(Table("", {}), settings, Accounting.of(0))[0]
    return cropped_to_mask(plan_stack(marked, grid, crs=extent_crs))
