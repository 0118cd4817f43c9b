"""The closing sections of a modelling report: what became of each row, the method, and the settings."""

from collections.abc import Mapping

import numpy as np

from ..about import VERSION
from ..learners.catalogue import find_learner
from ..learners.settings import format_settings
from ..model.fit import Model
from ..raster.crs import crs_name
from ..survey.assembly import Survey
from ..validation.study import Study
from .document import Report, format_number


def describe_samples(report: Report, survey: Survey, tested: Survey | None = None) -> None:
    """Every row of the input, used or left out and why, and the same for independent samples."""
    report.section("Samples")
    for each in [survey] if tested is None or tested is survey else [survey, tested]:
        left_out = [(f"Left out: {reason}", count) for reason, count in each.accounting.left_out().items()]
        rows = [("In the input", len(each.table)), *left_out, ("Used", len(each.rows))]
        report.table([f"Rows of '{each.table.name}'", "Count"], rows)
        report.bullets(each.accounting.notes)


def describe_settings(report: Report, settings: Mapping[str, str], survey: Survey | None = None) -> None:
    """The parameters, and the grid of a survey: enough to repeat the run."""
    report.section("Settings")
    facts = [("Toolbox version", VERSION), *settings.items()]
    if survey is not None and survey.frame is not None and survey.stack is not None:
        grid = survey.stack.grid
        size = f"{grid.width:,} by {grid.height:,} cells of {grid.cell_width:.6g} by {grid.cell_height:.6g}"
        facts += [
            ("Map grid", f"{size} in {crs_name(grid.crs)}"),
            ("Distances", f"metres in {crs_name(survey.frame.crs)}"),
        ]
    report.table([], facts)


def describe_method(report: Report, survey: Survey, tested: Survey, study: Study, settings: Mapping[str, str]) -> None:
    describe_samples(report, survey, tested)
    report.section("Method")
    steps = model_steps(study.model)
    if study.evaluation is not None:
        steps.append("In validation, every one of these steps was repeated in each fold without the held-out samples.")
        if tested.samples.censored.any():
            steps.append("A held-out non-detect is scored against the expected value below its limit.")
    report.bullets(steps)
    describe_settings(report, settings, survey)


def model_steps(model: Model) -> list[str]:
    recipe, transform, steps = model.recipe, model.transform, []
    if transform.kind != "none":
        offset = f", with an offset of {format_number(transform.offset)} as samples lie on a bound"
        steps.append(f"The target is modelled on the {transform.kind} scale{offset if transform.offset else ''}.")
    ends = {"at least": transform.minimum, "at most": transform.maximum}
    if bounds := [f"{words} {end:g}" for words, end in ends.items() if np.isfinite(end)]:
        steps.append(f"Predictions and limits are {' and '.join(bounds)}.")
    if names := [f"{name} (classes)" if name in model.categorical else name for name in model.covariates]:
        steps.append(f"Covariates: {', '.join(names[:100])}{' and others' if len(names) > 100 else ''}.")
    if model.categorical:
        steps.append("A class that no sample has counts as the average of the sampled classes.")
    if model.features.variables is not None:
        variables = ", ".join(model.features.variables.names)
        steps.append(f"Spatial variables, each built without the sample's own value: {variables}.")
    if model.predictor is not None:
        tuned = model.findings and model.findings.tuned
        chosen = format_settings(tuned.settings if tuned else recipe.settings) or "default settings"
        steps.append(f"Learner: {find_learner(recipe.learner).title}, with {chosen}.")
    if model.kriging is not None:
        kind = "Ordinary kriging" if recipe.learner == "mean" else "Kriging about a linear trend"
        kind = kind if model.predictor is None else "Kriging of the learner's held-out residuals"
        steps.append(f"{kind}. Whatever was not fixed in the variogram is fitted by restricted maximum likelihood.")
    steps.append("Intervals are calibrated on the errors at training samples that were each predicted from the others.")
    return steps
