"""The report of `classify`."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from ..learners.catalogue import find_learner
from ..learners.settings import format_settings
from ..libraries import matplotlib
from ..model.class_labels import class_codes
from ..model.classifier import Classifier
from ..model.mapping import PREVIEW_SIDE, count_sentences, preview_model
from ..model.products import Request
from ..raster import Stack
from ..survey.assembly import Survey
from ..survey.placement import cropped_to_mask
from ..validation.class_statistics import class_statistics
from ..validation.classification import ClassEvaluation
from . import charts
from .classes import class_verdict, describe_class_scores, describe_class_statistics
from .colours import class_colours
from .document import Report
from .figures import new_figure
from .learner import describe_learner
from .method import describe_samples, describe_settings
from .selection import describe_selection


def classification_report(
    survey: Survey,
    tested: Survey,
    model: Classifier,
    evaluation: ClassEvaluation | None,
    remarks: Sequence[str],
    counts: Counter[str],
    settings: Mapping[str, str],
) -> Report:
    """`remarks` join the verdict, and `counts` are those of the map."""
    learner = find_learner(model.recipe.learner, classification=True)
    report = Report(f"{survey.targets[0]}: {learner.title}", f"Classes from the samples in '{survey.table.name}'")
    if evaluation is None:
        report.verdict("These classes were not validated, so their accuracy is unknown.", *remarks)
    else:
        folds = evaluation.held_out.folds
        scheme = " ".join([f"Validated by {folds.description}.", *folds.remarks])
        report.verdict(*class_verdict(evaluation.scores, "held-out samples"), scheme, *remarks)
    if survey.stack is not None and not survey.fields:
        _describe_map(report, survey, cropped_to_mask(survey.stack), model)
        report.bullets(count_sentences(counts))
    if evaluation is not None:
        describe_class_scores(report, evaluation.scores)
    if statistics := class_statistics(survey.samples):
        describe_class_statistics(report, statistics)
    if model.selection is not None:
        describe_selection(report, model.selection)
    describe_learner(report, model.details, model.tuned)
    describe_samples(report, survey, tested)
    report.section("Method")
    chosen = format_settings(model.tuned.settings if model.tuned else model.recipe.settings) or "default settings"
    report.text(
        f"{learner.title}, with {chosen}, on {len(set(model.features.sources)):,} covariates. A site gets its most "
        "probable class. In validation every step was repeated in each fold without the held-out samples."
    )
    report.table(["Class", "Value in the raster"], zip(model.labels, map(str, class_codes(model.labels)), strict=True))
    describe_settings(report, settings, survey)
    return report


def _describe_map(report: Report, survey: Survey, stack: Stack, model: Classifier) -> None:
    probabilities = preview_model(model, survey.frame, stack, Request(("probabilities",)))["probabilities"]
    grid, best, colours = (
        stack.grid.coarsened(PREVIEW_SIDE),
        probabilities.max(axis=0),
        class_colours(len(model.labels)),
    )
    report.section("Map")
    figure, (left, right) = new_figure(1, 2, height=charts.map_height(grid, 2) + 0.6)
    charts.draw_raster(right, best, grid, "Probability of that class")
    picture = matplotlib.colors.to_rgba_array(colours)[probabilities.argmax(axis=0)] * np.isfinite(best)[..., None]
    left.imshow(picture, extent=right.images[0].get_extent(), aspect=right.get_aspect(), interpolation="nearest")
    left.set_title("Most probable class", fontsize=10)
    left.set_axis_off()
    patches = [matplotlib.patches.Patch(color=colour) for colour in colours]
    names = [label[:24] for label in model.labels]
    left.legend(
        patches,
        names,
        frameon=False,
        fontsize=8,
        ncol=3 + len(names) // 15,
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
    )
    report.figure(figure, "North is up. The probabilities are the learner's own, and are not calibrated.")
