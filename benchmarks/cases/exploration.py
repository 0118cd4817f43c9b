"""The algorithms that describe samples, with their reports."""

from ...core.model.texture import PARTS
from ...core.report.autocorrelation import moran_report
from ...core.report.exploration import exploration_report
from ...core.spatial.moran import DEFAULT_NEIGHBOURS
from ...core.survey.autocorrelation import MoranSettings, examine
from ...core.survey.covariates import CovariateSettings
from ...core.survey.description import Measurements
from ...core.survey.exploration import explore
from ...core.tables.table import Table
from ..harness import CRS, Bench, Setup, Timing, make_survey


def _table(bench: Bench) -> tuple[Table, dict[str, str]]:
    survey = make_survey(bench, round(1000 * bench.scale), 200, 3)
    outputs = {"OUTPUT": str(bench.folder / "rows.gpkg"), "OUTPUT_REPORT": str(bench.folder / "report.html")}
    return Table("samples", survey.columns, survey.xy, CRS), {"INPUT": survey.points, **outputs}


def _morans_i(bench: Bench) -> Setup:
    table, parameters = _table(bench)
    settings = MoranSettings(DEFAULT_NEIGHBOURS, None, 9999, 1)

    def core() -> None:
        found = examine(table.xy, Measurements.of_fields(table, PARTS), settings, local=True)
        moran_report(table.name, found, settings).save(parameters["OUTPUT_REPORT"])

    return Setup(f"{len(table):,} rows, 3 fields", {**parameters, "FIELDS": list(PARTS)}, core)


def _explore_samples(bench: Bench) -> Setup:
    table, parameters = _table(bench)
    return Setup(
        f"{len(table):,} rows",
        {**parameters, "TARGET": "target"},
        lambda: exploration_report(explore(table, "target", CovariateSettings())).save(parameters["OUTPUT_REPORT"]),
    )


RACES = ()
TIMINGS = (Timing("moransi", _morans_i), Timing("exploresamples", _explore_samples))
