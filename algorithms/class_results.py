"""The outputs that hold classes and their scores."""

import numpy as np

from ..core import job
from ..core.arrays import Array
from ..core.model.class_labels import typed_labels
from ..core.survey.assembly import Survey
from ..core.tables.table import Table
from ..core.validation.class_scores import ClassScores
from ..core.validation.classification import ClassEvaluation
from .modelling import OUTPUT_POINTS, OUTPUT_SCORES
from .outputs import NumberResult
from .run import Run
from .styles import Categorised
from .table_output import write_table

CLASS_RESULTS = (
    NumberResult("ACCURACY", "Accuracy", "The share of the scored samples that got the right class, from 0 to 1."),
    NumberResult("F_SCORE", "F score", "The mean of the classes' F scores."),
    NumberResult("G_MEAN", "G-mean", "The geometric mean of the classes' recalls."),
)


def write_class_scores(run: Run, scores: ClassScores | None, target: str) -> None:
    """The numbers for the modeler, and the score table. Without scores they are empty."""
    for result in CLASS_RESULTS:
        run[result] = scores and getattr(scores, result.name.lower())
    columns = {"class": np.array([], str)}
    if scores is not None:
        job.log(f"Accuracy {scores.accuracy:.3f}, F score {scores.f_score:.3f}, G-mean {scores.g_mean:.3f}.")
        columns = scores.columns()
    write_table(run, OUTPUT_SCORES.name, Table("Scores", columns), title=f"{target} scores")


def write_held_out_classes(run: Run, tested: Survey, evaluation: ClassEvaluation | None) -> None:
    """The input rows with their held-out classes and probabilities."""
    labels = (*tested.samples.target, *(evaluation.labels if evaluation else ()))
    columns: dict[str, Array] = {"observed": tested.spread(typed_labels(tested.samples.target, labels))}
    if evaluation is not None:
        held = evaluation.held_out
        values = {
            "predicted": typed_labels(evaluation.predicted, labels),
            "correct": (evaluation.predicted == evaluation.observed).astype(int),
            "fold": held.folds.label(held.fold),
        }
        values |= {f"p_{label}": row for label, row in zip(evaluation.labels, evaluation.probabilities, strict=True)}
        columns |= {name: tested.spread(column, held.rows) for name, column in values.items()}
    columns["status"] = tested.accounting.status()
    title = f"{tested.targets[0]} held-out classes"
    write_table(run, OUTPUT_POINTS.name, tested.table, columns, Categorised("predicted"), title)
