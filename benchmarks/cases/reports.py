"""Drawing a mapping algorithm's report. Its floor is matplotlib saving the figures once they are made."""

import io
from collections import Counter
from typing import Any

from ...core.model.products import Request
from ...core.model.recipe import FOREST_KRIGING
from ...core.report.document import Report
from ...core.report.mapping import describe_results
from ...core.survey.assembly import TargetSettings, assemble
from ...core.survey.covariates import CovariateSettings
from ...core.tables.table import Table
from ...core.validation.study import run_study
from ..core_calls import default_folds, write_map
from ..harness import CRS, Bench, Outcome, make_survey, steadied, timed
from ..peers import ADDS_A_FIFTH


class _KeepingFigures(Report):
    figures: tuple[Any, ...] = ()

    def figure(self, figure: Any, caption: str) -> None:
        self.figures += (figure,)
        super().figure(figure, caption)


def _outcome(bench: Bench, count: int, side: int) -> Outcome:
    made = make_survey(bench, count, side, 8)
    table = Table("samples", made.columns, made.xy, CRS)
    survey = assemble(table, TargetSettings(["target"]), CovariateSettings(made.stack().bands))
    study = run_study("", FOREST_KRIGING, survey.samples, default_folds(survey.samples), Request(), {}, explain=True)
    write_map(bench, made, study.model, "prediction", "uncertainty")
    written = {"prediction": "map", "uncertainty": "uncertainty"}
    written = {key: str(bench.folder / f"{name}.tif") for key, name in written.items()} | {"applicability": ""}

    def draw() -> tuple[Any, ...]:
        report = _KeepingFigures("Report")
        describe_results(report, survey, study, Request(), written, Counter())
        report.save(bench.folder / "report.html")
        return report.figures

    draw()
    ours, figures = steadied(lambda: timed(draw))
    theirs = steadied(lambda: timed(lambda: [figure.savefig(io.BytesIO(), format="png") for figure in figures]))[0]
    title = f"Drawing the report of forest kriging, {len(figures)} figures, {count:,} samples, {side**2:,} cells"
    return Outcome(title, ours, "matplotlib saving the finished figures", theirs, ADDS_A_FIFTH)


def drawing(bench: Bench) -> list[Outcome]:
    return [_outcome(bench, 300, 500), _outcome(bench, 3000, 1581)]


RACES = (drawing,)
TIMINGS = ()
