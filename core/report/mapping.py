"""The results in the report of a mapped property: the verdict, the maps, and how well the model predicts."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ..arrays import Floats
from ..data import located
from ..model.fit import Model
from ..model.mapping import PREVIEW_SIDE, count_sentences, preview_model
from ..model.products import Mappable, Request
from ..model.recipe import Recipe
from ..model.transforms import Transform
from ..raster import Grid, Stack, open_written
from ..raster.crs import transform
from ..spatial.variogram import empirical_variogram
from ..survey.assembly import Survey
from ..survey.placement import cropped_to_mask
from ..validation.crossvalidation import Evaluation
from ..validation.metrics import METRICS
from ..validation.study import KRIGING, MEAN, Study
from . import charts
from .document import Report, format_number
from .ensemble import describe_ensemble
from .figures import map_values, new_figure
from .learner import describe_learner, residual_checks
from .selection import describe_selection
from .uncertainty import RISK_LEVELS, describe_applicability, describe_coverage, describe_exceedance, risk_level

GRADES = ((0.7, "predicts well"), (0.4, "predicts moderately well"), (0.1, "predicts only weakly"))


def describe_results(
    report: Report, survey: Survey, study: Study, request: Request, written: Mapping[str, str], counts: Counter[str]
) -> None:
    """`written` has the path of each product's raster, empty if it was not made. `counts` are those of the map."""
    model, evaluation, name = study.model, study.evaluation, survey.targets[0]
    report.verdict(*_verdict(name, study, request))
    previews, grid = map_previews(survey, model, request, written)
    if grid is not None:
        _describe_maps(report, survey, model, request, previews, grid)
        report.bullets(count_sentences(counts))
    if evaluation is not None:
        _describe_scores(report, survey, study, evaluation)
        describe_coverage(report, evaluation.ranks(), request.confidence)
    if request.threshold is not None:
        probability = evaluation.held_out.values["exceedance"] if evaluation else None
        exceeded = evaluation.observed > request.threshold if evaluation else None
        areas = risk_areas(written["exceedance"], previews, grid)
        describe_exceedance(report, request.threshold, probability, exceeded, areas)
    if model.applicability is not None and "applicability" in previews:
        describe_applicability(report, model.applicability, previews["applicability"][0])
    _describe_variogram(report, name, model)
    _describe_covariates(report, model, evaluation)
    if model.findings is not None:
        if model.findings.selection is not None:
            describe_selection(report, model.findings.selection)
        describe_ensemble(report, model.findings.details)
        describe_learner(report, model.findings.details, model.findings.tuned)


def _verdict(name: str, study: Study, request: Request) -> list[str]:
    evaluation, kriging = study.evaluation, study.model.kriging
    if evaluation is None:
        sentences = [f"This map of {name} was not validated, so its accuracy is unknown."]
    elif np.isnan(evaluation.scores["r2"]):
        sentences = [f"Every held-out sample has the same {name}, so there is no variation to explain."]
    else:
        scores = evaluation.scores
        grade = next((words for least, words in GRADES if scores["r2"] >= least), None)
        sentences = [
            f"The model {grade}: it explains {100 * scores['r2']:.0f} % of the variation in {name} "
            "at samples that it had not seen."
            if grade
            else f"The model predicts {name} little or no better than the mean does. Do not rely on its pattern.",
            f"Its typical error (RMSE) is {format_number(scores['rmse'], 3)}{_comparisons(study, evaluation)}. "
            f"The {request.confidence:g} % intervals held {100 * scores['picp']:.0f} % of the held-out values.",
            " ".join(
                [f"It was validated by {evaluation.held_out.folds.description}.", *evaluation.held_out.folds.remarks]
            ),
        ]
    if kriging is not None and not kriging.variogram.has_structure:
        quantity = kriged_quantity(name, study.model.recipe, study.model.transform)
        sentences.append(charts.variogram_sentence(kriging.variogram, quantity))
    return sentences


def _comparisons(study: Study, evaluation: Evaluation) -> str:
    others = {"the mean": MEAN, "ordinary kriging": KRIGING}
    parts = [
        f"{format_number(study.evaluations[key].scores['rmse'], 3)} for {words}"
        for words, key in others.items()
        if study.evaluations.get(key, evaluation) is not evaluation
    ]
    return f", against {' and '.join(parts)}" if parts else ""


def map_previews(
    survey: Survey, model: Mappable, request: Request, written: Mapping[str, str]
) -> tuple[dict[str, Floats], Grid | None]:
    """Small pictures of the maps: read back where they were written, else predicted on a coarse grid."""
    if survey.stack is None or survey.fields:
        return {}, None
    stack = cropped_to_mask(survey.stack)
    keys: list[str] = [key for key in ("prediction", "uncertainty", "applicability") if key in model.products()]
    keys += ["exceedance"] if request.threshold is not None else []
    missing = tuple(key for key in keys if not written[key])
    previews = preview_model(model, survey.frame, stack, replace(request, products=missing)) if missing else {}
    for key in set(keys) - set(missing):
        bands = open_written(written[key])
        previews[key] = Stack(bands, stack.grid).preview(PREVIEW_SIDE)[0]
    return previews, stack.grid.coarsened(PREVIEW_SIDE)


def _describe_maps(
    report: Report, survey: Survey, model: Model, request: Request, previews: Mapping[str, Floats], grid: Grid
) -> None:
    name, xy = survey.targets[0], transform(located(survey.table.xy)[survey.rows], survey.table.crs, grid.crs)
    report.section("Map and uncertainty")
    figure, (left, right) = new_figure(1, 2, height=charts.map_height(grid, 2))
    charts.draw_raster(left, previews["prediction"][0], grid, f"Predicted {name}", xy=xy)
    charts.draw_raster(right, previews["uncertainty"][0], grid, "Standard deviation of its error", "magma")
    report.figure(figure, "Dots are the samples. North is up, and colours run from the 2nd to the 98th percentile.")
    if model.transform.kind != "none":
        report.text(
            f"The model works on the {model.transform.kind} scale, and everything here is converted back. The map is "
            "the mean, which is what averages and totals need. The median, a plain back-transform, differs from it "
            "(it is lower for skewed concentrations) and is a separate output."
        )
    if "exceedance" in previews:
        figure, axes = new_figure(width=5, height=charts.map_height(grid, 2))
        charts.draw_raster(axes, previews["exceedance"][0], grid, f"Probability above {request.threshold:g}", "risk")
        report.figure(figure, f"The probability that a sample would have more {name} than the threshold.")


def _describe_scores(report: Report, survey: Survey, study: Study, evaluation: Evaluation) -> None:
    report.section("Accuracy on held-out samples")
    columns = study.score_columns()
    header = ["Model", "n", *(title for title, _ in METRICS.values())]
    report.table(header, zip(*columns.values(), strict=True), "All on the same folds, pooled, in the property's units.")
    held = evaluation.held_out
    xy = held.folds.tested(survey.samples).sites.xy
    figure, axes = new_figure(1, 1 if xy is None else 2, width=4.5 if xy is None else 8, squeeze=False)
    charts.draw_agreement(axes[0, 0], evaluation.observed, evaluation.predicted)
    caption = "Observed against held-out predictions"
    if xy is not None:
        shown = slice(None, None, max(len(held.rows) // charts.MOST_POINTS, 1))
        map_values(axes[0, 1], xy[held.rows][shown], (evaluation.observed - evaluation.predicted)[shown], "diverging")
        caption += ", and where they differ (observed minus predicted)"
    report.figure(figure, f"{caption}.")
    report.table([], METRICS.values())


def risk_areas(path: str, previews: Mapping[str, Floats], grid: Grid | None, band: int = 0) -> Floats | None:
    """Square metres at each level of risk: of the raster if there is one, else of the preview."""

    def areas(values: Floats, part: Grid) -> Floats:
        rows, columns = np.nonzero(np.isfinite(values))
        cells = part.ground_cell_sizes().prod(axis=1)[rows]
        return np.bincount(risk_level(values[rows, columns]), cells, len(RISK_LEVELS)).astype(float)

    if grid is None:
        return None
    if not path:
        return areas(previews["exceedance"][band], grid)
    stack = Stack.of([open_written(path)[band]])
    return np.sum([areas(stack.read(window)[0], stack.grid.part(window)) for window in stack.tiles()], axis=0)


def kriged_quantity(name: str, recipe: Recipe, scale: Transform) -> str:
    """What a variogram is of, in words."""
    if recipe.learner != "mean":
        return "the residuals"
    return name if scale.kind == "none" else f"{scale.kind} {name}"


def _describe_variogram(report: Report, name: str, model: Model) -> None:
    if (kriging := model.kriging) is None:
        return
    variogram, directional = kriging.variogram, kriging.variogram.ratio < 1
    report.section("Variogram")
    source = f"the nearest {kriging.neighbours} samples" if kriging.neighbours else "all samples"
    quantity = kriged_quantity(name, model.recipe, model.transform)
    report.text(f"{charts.variogram_sentence(variogram, quantity)} Each cell is kriged from {source}.")
    figure, axes = new_figure(width=6, height=3.2)
    lags = empirical_variogram(kriging.xy, kriging.residuals, directional=directional)
    charts.draw_variogram(axes, lags[directional:], variogram)
    report.figure(figure, charts.VARIOGRAM_CAPTION)
    report.table(*charts.variogram_table(variogram))


def _describe_covariates(report: Report, model: Model, evaluation: Evaluation | None) -> None:
    if evaluation is not None and (importance := evaluation.importance()):
        report.section("Importance of the covariates")
        figure = charts.bar_chart(importance, "Rise in held-out RMSE when scrambled")
        report.figure(figure, "Covariates that carry the same information share their importance.")
    if model.kriging is not None and model.predictor is None and model.kriging.basis.size:
        kriging = model.kriging
        report.section("The linear trend")
        rows = list(zip(model.features.names, *kriging.drift_coefficients(), strict=True))
        caption = "Generalised least squares. The effects of a covariate's classes are relative to one another."
        report.table(["Covariate", "Coefficient", "Standard error"], rows[: charts.MOST_BARS * 4], caption)
        if kriging.basis.shape[1] < len(model.features.names) - len(model.categorical):
            report.warning(
                "Some covariates are constant or collinear. The fit was regularised: they share their effect."
            )
        residual_checks(report, kriging.values - kriging.residuals, kriging.residuals)
