from dataclasses import replace

from ...core import job
from ...core.model.class_labels import typed_labels
from ...core.report.assessment import assessment_report
from ...core.tables.table import Table
from ...core.validation.assessment import KINDS, LIMITS, assess, choose_band
from .. import modelling, reading, shared
from ..base import Algorithm
from ..class_results import CLASS_RESULTS, write_class_scores
from ..layers import Raster
from ..parameters import Choice, Flag, Text
from ..run import Run
from ..styles import Categorised, Graduated
from ..table_output import write_table

MAP = Raster("MAP", "Map", "Any raster of a property or of classes, from this toolbox or not.")
INPUT = replace(shared.INPUT, label="Independent points", help="Observations that played no part in making the map.")
TARGET = replace(shared.TARGET, label="Observed values", help="The field to compare with the map, in the map's units.")
KIND = Choice("KIND", "The map holds", "Which scores suit it.", KINDS, default="auto")
UNCERTAINTY = Raster(
    "UNCERTAINTY", "Uncertainty raster", "With bands named lower and upper, to test the intervals too.", optional=True
)
BAND = Text(
    "BAND", "Band", "A name or a number. Unset: the only band, or the one named as the observed field.", **shared.EXTRA
)
ALLOW_TRAINING_POINTS = Flag(
    "ALLOW_TRAINING_POINTS",
    "Accept the map's own samples",
    "The scores then show how closely the map follows them, not how well it predicts.",
    default=False,
    advanced=True,
)
OUTPUT_POINTS = replace(
    modelling.OUTPUT_POINTS,
    label="Points with the map's values",
    help="The input rows with observed, predicted, residual (or correct) and status.",
)
OUTPUT_SCORES = replace(
    modelling.OUTPUT_SCORES,
    help="The scores with their 95 % intervals, or those of each class with the confusion matrix.",
)


class AssessMap(Algorithm):
    """Scores any raster against independent points.

    Choose it to check a finished map, yours or another's, with a new survey. Each point is compared with the cell that
    it lies in. A numeric map gets bias, RMSE and R2 with confidence intervals, and a map of classes gets the confusion
    matrix, accuracy, F score and G-mean. Points that the toolbox made the map from are recognised and refused.
    """

    title = "Assess a map"
    keywords = "accuracy, validation, independent, ground truth, confusion matrix, error"
    inputs = (
        *(MAP, INPUT, TARGET, KIND, UNCERTAINTY, BAND, ALLOW_TRAINING_POINTS, *shared.LOCATION),
        *(modelling.OUTPUT_REPORT, OUTPUT_POINTS, OUTPUT_SCORES),
        *(*modelling.SCORE_RESULTS, *CLASS_RESULTS, modelling.SAMPLES_USED),
    )

    def execute(self, run: Run) -> None:
        table, band = (
            reading.read_located(run, shared.INPUT, [run[TARGET]]),
            choose_band(run[MAP], run[BAND], run[TARGET]),
        )
        found = assess(table, run[TARGET], band, run[UNCERTAINTY], run[KIND], run[ALLOW_TRAINING_POINTS])
        survey, columns = found.survey, {"observed": found.observed, "predicted": found.predicted}
        if scores := found.class_scores:
            columns = {name: typed_labels(labels, scores.labels) for name, labels in columns.items()}
            columns["correct"] = (found.observed == found.predicted).astype(int)
            write_class_scores(run, scores, band.layer)
        else:
            columns |= dict(zip(LIMITS, found.limits, strict=False), residual=found.observed - found.predicted)
            job.log(
                f"RMSE {found.scores['rmse']:.4g}, mean error {found.scores['me']:.4g}, R2 {found.scores['r2']:.3f}."
            )
            for result in modelling.SCORE_RESULTS:
                run[result] = found.scores[result.name.lower()]
            write_table(run, OUTPUT_SCORES.name, Table("Scores", found.columns), title=f"{band.layer} scores")
        columns = {name: survey.spread(column) for name, column in columns.items()}
        columns["status"] = survey.accounting.status()
        style = Categorised("correct") if scores else Graduated("residual", "diverging")
        write_table(run, OUTPUT_POINTS.name, survey.table, columns, style, f"{band.layer} at the points")
        if run[modelling.OUTPUT_REPORT]:
            assessment_report(found, run.settings()).save(run[modelling.OUTPUT_REPORT])
        run[modelling.SAMPLES_USED] = len(survey.samples)
