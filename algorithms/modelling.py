"""The one path from samples to a validated map of a numeric property."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core import job
from ..core.model.recipe import Recipe
from ..core.report.document import Report
from ..core.report.mapping import describe_results
from ..core.report.method import describe_method
from ..core.survey.assembly import Survey
from ..core.tables.table import Table
from ..core.validation.study import Study, run_study, standard_baselines
from . import maps, reading, shared
from .base import Algorithm
from .maps import OFF
from .outputs import FileOutput, NumberResult, TableOutput
from .parameters import Parameter
from .run import Run
from .styles import Graduated
from .table_output import write_table

OUTPUT_POINTS = TableOutput(
    "OUTPUT_POINTS",
    "Held-out predictions",
    "The input rows with observed, predicted, lower, upper, residual (observed minus predicted), fold and status.",
    **OFF,
)
OUTPUT_SCORES = TableOutput(
    "OUTPUT_SCORES", "Scores", "Held-out scores of the model and of its baselines.", geometry="none", **OFF
)
OUTPUT_REPORT = FileOutput("OUTPUT_REPORT", "Report", "One self-contained HTML file.", optional=True)
SCORE_RESULTS = (
    NumberResult("RMSE", "RMSE", "Held-out root mean squared error."),
    NumberResult("MAE", "MAE", "Held-out mean absolute error."),
    NumberResult("R2", "R2", "Held-out 1 - SSE/SST."),
    NumberResult("PICP", "Interval coverage", "The share of held-out samples inside their interval, from 0 to 1."),
)
SAMPLES_USED = NumberResult("SAMPLES_USED", "Samples used", "The rows that the model was fitted to.")


def mapping_inputs(
    *own: Parameter[Any],
    covariates: bool = True,
    transform: Parameter[str] = shared.TRANSFORM,
    outputs: Sequence[Parameter[Any]] = (),
) -> tuple[Parameter[Any], ...]:
    """The shared parameters around an algorithm's own."""
    return (
        *(shared.INPUT, shared.TARGET),
        *((shared.COVARIATES, shared.CATEGORICAL) if covariates else ()),
        *(parameter for parameter in own if not parameter.advanced),
        *(shared.MASK, transform, *shared.BOUNDS),
        *(parameter for parameter in own if parameter.advanced),
        *(shared.COVARIATE_OPTIONS if covariates else ()),
        *(*shared.LOCATION, shared.GROUP_FIELD, *shared.VALIDATION_OPTIONS, *shared.GRID_OPTIONS),
        *(shared.CONFIDENCE, shared.THRESHOLD),
        *(
            maps.OUTPUT,
            maps.OUTPUT_UNCERTAINTY,
            OUTPUT_REPORT,
            OUTPUT_POINTS,
            OUTPUT_SCORES,
            maps.OUTPUT_MODEL,
            *outputs,
        ),
        *(maps.OUTPUT_EXCEEDANCE, maps.OUTPUT_APPLICABILITY, maps.OUTPUT_MEDIAN, *SCORE_RESULTS, SAMPLES_USED),
    )


@dataclass(frozen=True)
class Outcome:
    """What a mapping run has found. `tested` is the survey whose rows were held out, and `counts` are the map's."""

    survey: Survey
    tested: Survey
    study: Study
    counts: Counter[str]


class MappingAlgorithm(Algorithm):
    """A subclass sets `inputs = mapping_inputs(...)` and gives a `recipe`. The other hooks are optional."""

    def recipe(self, run: Run) -> Recipe:
        """The method. Transform, bounds, logarithms and seed are added to it."""
        raise NotImplementedError

    def survey(self, run: Run) -> Survey:
        return reading.read_survey(run)

    def method_title(self, run: Run) -> str:
        """What the score table and the report call this model."""
        return self.title

    def baselines(self, recipe: Recipe) -> dict[str, Recipe]:
        """Recipes to score on the same folds, besides the mean and ordinary kriging."""
        return {}

    def write_more(self, run: Run, outcome: Outcome) -> None:
        """Write the algorithm's own outputs."""

    def describe(self, run: Run, outcome: Outcome, report: Report) -> None:
        """Add the algorithm's own sections, between the results and the method."""

    def execute(self, run: Run) -> None:
        request, title = reading.read_request(run), self.method_title(run)
        maps.wanted_maps(run, maps.PROPERTY_MAPS)
        with job.stage("Reading the samples", 0, 0.05):
            survey = self.survey(run)
            maps.check_mappable(run, survey)
            recipe = reading.complete_recipe(run, self.recipe(run), survey)
            folds, tested = reading.read_folds(run, survey)
        compare = run[OUTPUT_REPORT] or run[OUTPUT_SCORES]
        baselines = standard_baselines(recipe, survey.samples) | self.baselines(recipe) if compare else {}
        explain = bool(run[OUTPUT_REPORT] or run[maps.OUTPUT_MODEL] or run[maps.OUTPUT_APPLICABILITY])
        with job.stage("Modelling", 0.05, 0.5):
            study = run_study(title, recipe, survey.samples, folds, request, baselines, explain)
        with job.stage("Mapping", 0.5, 0.9):
            saved = maps.saved_form(run, study.model, survey)
            outcome = Outcome(survey, tested, study, maps.write_maps(run, saved, survey.stack, maps.PROPERTY_MAPS))
            self.write_more(run, outcome)
        with job.stage("Reporting", 0.9, 1):
            if run[OUTPUT_REPORT]:
                report = Report(f"{survey.targets[0]}: {title}", f"From the samples in '{survey.table.name}'")
                written = {key: run[each.parameter] for key, each in maps.PROPERTY_MAPS.items()}
                describe_results(report, survey, study, request, written, outcome.counts)
                self.describe(run, outcome, report)
                describe_method(report, survey, tested, study, run.settings())
                report.save(run[OUTPUT_REPORT])
            write_scores(run, outcome)


def write_scores(run: Run, outcome: Outcome) -> None:
    """The held-out points, the score table and the numbers for the modeler."""
    evaluation, tested, name = outcome.study.evaluation, outcome.tested, outcome.survey.targets[0]
    run[SAMPLES_USED] = len(outcome.survey.samples)
    for result in SCORE_RESULTS:
        run[result] = evaluation.scores[result.name.lower()] if evaluation else None
    columns = {"observed": tested.spread(tested.samples.target)}
    columns |= {key: np.full(len(tested.table), np.nan) for key in ("predicted", "lower", "upper", "residual", "fold")}
    if evaluation is not None:
        held, scores = evaluation.held_out, evaluation.scores
        job.log(f"Held out: RMSE {scores['rmse']:.4g}, R2 {scores['r2']:.3f}, interval coverage {scores['picp']:.0%}.")
        values = {key: held.values[key] for key in ("predicted", "lower", "upper")}
        values |= {"residual": evaluation.observed - evaluation.predicted, "fold": held.folds.label(held.fold)}
        columns |= {key: tested.spread(column, held.rows) for key, column in values.items()}
    columns["status"] = tested.accounting.status()
    style = Graduated("residual", "diverging")
    write_table(run, OUTPUT_POINTS.name, tested.table, columns, style, f"{name} held-out predictions")
    table = Table("Scores", outcome.study.score_columns())
    write_table(run, OUTPUT_SCORES.name, table, title=f"{name} scores")
