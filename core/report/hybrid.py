"""Boosted models fold by fold."""

import numpy as np

from ..validation.crossvalidation import Evaluation
from ..validation.metrics import score
from ..validation.study import MEAN, Study
from .colours import COLOURS
from .document import Report
from .figures import new_figure

MOST_FOLDS_SHOWN = 30


def describe_folds(report: Report, study: Study) -> None:
    """Every model's RMSE in each fold, and the boosted models' best iterations and RMSE curves."""
    if study.evaluation is None:
        return
    held = study.evaluation.held_out
    models = {name: evaluation for name, evaluation in study.evaluations.items() if name != MEAN}
    boosted = {name: each for name, each in models.items() if "validation_rmse" in each.held_out.notes[0].details}
    folds = range(min(held.folds.count, MOST_FOLDS_SHOWN))

    def in_fold(evaluation: Evaluation, fold: int) -> dict[str, float]:
        return score(evaluation.observed[held.fold == fold], evaluation.predicted[held.fold == fold])

    report.section("Fold by fold")
    labels = [str(label) for label in held.folds.label(np.array(folds))]
    shown = f" The first {len(folds)} of {held.folds.count:,} folds." * (len(folds) < held.folds.count)
    report.table(
        ("Fold", "Samples", *models),
        [
            (labels[fold], held.notes[fold].rows, *(in_fold(each, fold)["rmse"] for each in models.values()))
            for fold in folds
        ],
        f"Held-out RMSE, on the same folds.{shown}",
    )
    report.table(
        ("Fold", "MAE", "R²", *(f"Best iteration, {name}" for name in boosted)),
        [
            (
                labels[fold],
                *map(in_fold(study.evaluation, fold).get, ("mae", "r2")),
                *(each.held_out.notes[fold].details.get("best_iteration") for each in boosted.values()),
            )
            for fold in folds
        ],
        f"MAE and R² are those of the {study.title}. R² within a small fold is erratic; trust the pooled score.",
    )
    if boosted:
        _plot_curves(report, boosted)


def _plot_curves(report: Report, boosted: dict[str, Evaluation]) -> None:
    figure, axes = new_figure(1, len(boosted), sharey=True, squeeze=False)
    for (name, evaluation), plot in zip(boosted.items(), axes[0], strict=True):
        folds = [note.details for note in evaluation.held_out.notes if "validation_rmse" in note.details]
        for details in folds[:MOST_FOLDS_SHOWN]:
            inner, best = details["validation_rmse"], details["best_iteration"]
            rounds = np.arange(1, len(inner) + 1)
            plot.plot(rounds, details["training_rmse"], color="0.75", linewidth=0.8)
            plot.plot(rounds, inner, color=COLOURS[0], linewidth=0.8)
            plot.plot(best, inner[best - 1], "o", color=COLOURS[1], markersize=4)
        plot.set(title=name, xlabel="Boosting round")
    axes[0, 0].set_ylabel("RMSE on the model's scale")
    report.figure(
        figure,
        "Two lines for each fold: its training rows (grey) and the inner split that stops the boosting (blue), with a "
        "dot at the best iteration. The scored samples take no part in either.",
    )
