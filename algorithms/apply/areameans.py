from dataclasses import replace

import numpy as np

from ...core import job
from ...core.data import located
from ...core.errors import InputError
from ...core.model.area_means import area_means, grid_over
from ...core.model.fit import Model
from ...core.model.mapping import count_sentences
from ...core.model.storage import load_model
from ...core.survey import application
from .. import maps, reading, shared
from ..base import Algorithm
from ..layers import Polygons
from ..outputs import TableOutput
from ..run import Run
from ..styles import Graduated
from ..table_input import read_table
from ..table_output import write_table

INPUT = Polygons("INPUT", "Polygons", "Fields, plots or catchments. They may overlap, and be in any CRS.")
OUTPUT = TableOutput(
    "OUTPUT",
    "Area means",
    "The polygons with mean, sd, lower and upper in the property's units, and how much of each was mapped: cells, "
    "mapped_ha and mapped_pct.",
    geometry="polygon",
)


class AreaMeans(Algorithm):
    """Gives the mean of a property over each polygon, with an interval, from a saved model.

    Choose it when decisions are made by field or plot. Zonal statistics give the same mean, but not its uncertainty:
    the average of the cells' standard deviations is far too large, and treating cells as independent far too small.
    Here the correlation between the cells' errors is estimated from the model's samples.

    Save the model from any mapping algorithm, and give the covariates that it was fitted with. Where they cover only
    a part of a polygon, the result is for that part.
    """

    title = "Area means"
    keywords = "zonal statistics, block kriging, polygon, field average, aggregate, change of support"
    inputs = (maps.MODEL, INPUT, shared.COVARIATES, shared.CONFIDENCE, shared.TEMPLATE, shared.CELL_SIZE, OUTPUT)

    def execute(self, run: Run) -> None:
        saved, polygons = load_model(run[maps.MODEL]), run[INPUT]
        if not isinstance(saved.model, Model) or polygons is None:
            raise InputError(f"Area means need a model of one numeric property, and this is from '{saved.algorithm}'.")
        grid = replace(reading.read_grid(run), mask=polygons)
        if not run[shared.COVARIATES] and grid.template is None and grid.cell_size is None:
            grid = replace(grid, template=grid_over(polygons.to_crs(saved.crs or polygons.crs)))
        stack = application.stack_for(saved, run[shared.COVARIATES], grid)
        application.check_region(saved, stack)
        found, counts = area_means(saved.model, saved.frame, stack, polygons, run[shared.CONFIDENCE])
        for sentence in count_sentences(counts):
            job.log(sentence)
        with job.quiet():  # it would warn that polygons are no samples
            table = read_table(run, INPUT.name, [])
        shaped = np.isfinite(located(table.xy)).all(axis=1)
        columns = {name: np.full(len(table), 0 if name == "cells" else np.nan) for name in found}
        for name, values in found.items():
            columns[name][shaped] = values
        if empty := int(np.isnan(columns["mean"]).sum()):
            job.warn(f"{empty:,} of the {len(table):,} polygons have no mapped cell, and so no mean.")
        if partial := int(((found["mapped_pct"] < 90) & (found["cells"] > 0)).sum()):
            job.warn(
                f"{partial:,} polygons are less than 90 % mapped. Their means are of the mapped part: see mapped_pct."
            )
        write_table(run, OUTPUT.name, table, columns, Graduated("mean"), f"{saved.targets[0]} area means")
