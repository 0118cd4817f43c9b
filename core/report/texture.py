"""The report of a texture map."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..arrays import Floats
from ..libraries import matplotlib
from ..model.composition import ZERO_REPLACEMENT
from ..model.mapping import count_sentences
from ..model.products import Request
from ..model.texture import PARTS, measured_parts
from ..model.texture_classes import SYSTEMS, TextureSystem
from ..raster import Grid
from ..survey.assembly import Survey
from ..validation.metrics import METRICS
from ..validation.texture import TextureEvaluation, TextureStudy
from .charts import MOST_POINTS, draw_agreement, draw_raster, map_height
from .document import Report
from .figures import marker_size, new_figure
from .layered import describe_applicabilities, describe_pooled_coverage, describe_risks
from .mapping import map_previews
from .method import describe_samples, describe_settings, model_steps

HEIGHT = np.sqrt(3) / 2


def _in_triangle(parts: Floats) -> tuple[Floats, Floats]:
    """Sand at the left corner, silt at the right, clay at the top."""
    return parts[1] + parts[2] / 2, parts[2] * HEIGHT


def draw_triangle(axes: Any, parts: Floats, system: TextureSystem | None, title: str) -> None:
    """(3, n) compositions on the texture triangle, over the system's classes."""
    if system is not None:
        x, y = np.meshgrid(np.linspace(0, 100, 600), np.linspace(0, 100 * HEIGHT, 520))
        clay = y / HEIGHT
        grid = np.array([100 - x - clay / 2, x - clay / 2, clay])
        codes = np.where((grid >= 0).all(axis=0), system.classify(grid), 0).astype(int)
        colours = [(1, 1, 1), *(matplotlib.colors.to_rgb(colour) for colour in system.colours.values())]
        picture = 0.45 * np.array(colours)[codes] + 0.55
        picture[(codes != np.roll(codes, 1, 0)) | (codes != np.roll(codes, 1, 1))] = 0.35
        axes.imshow(picture, origin="lower", extent=(0, 100, 0, 100 * HEIGHT))
        for label, centre in zip(system.legend.values(), system.centres, strict=True):
            text = label.split()[0] if label[0].isupper() else label.replace(" ", "\n", 1)
            axes.text(*_in_triangle(centre), text, size=5.5, ha="center", va="center", zorder=4)
    axes.plot([0, 100, 50, 0], [0, 0, 100 * HEIGHT, 0], color="black", linewidth=1)
    for share in range(20, 100, 20):
        axes.text(100 - share, -2, share, size=7, ha="center", va="top")
        axes.text(share / 2 - 2, share * HEIGHT, share, size=7, ha="right", va="center")
        axes.text(52 + share / 2, (100 - share) * HEIGHT, share, size=7, va="center")
    for text, *place, angle in (("Sand (%)", 50, -11, 0), ("Clay (%)", 13, 48, 60), ("Silt (%)", 87, 48, -60)):
        axes.text(*place, text, size=9, rotation=angle, ha="center", va="center")
    parts = parts[:, :: parts.shape[1] // MOST_POINTS + 1]
    axes.scatter(
        *_in_triangle(parts), max(marker_size(3 * parts.shape[1]), 5), "#0b4f8a", alpha=0.55, linewidths=0, zorder=3
    )
    axes.set(title=title, xlim=(-3, 103), ylim=(-15, 92), aspect="equal")
    axes.set_axis_off()


def _verdict(evaluations: Mapping[str, TextureEvaluation], confidence: float) -> list[str]:
    """The held-out result in plain words. The first evaluation is the model's, and the others its baselines'."""
    if not evaluations:
        return ["The map was not validated, so nothing is known about its accuracy."]
    own, *_ = evaluations.values()
    folds = own.held_out.folds
    errors = ", ".join(f"{scores['mae']:.1f} for {part}" for part, scores in own.scores.items())
    pooled = own.pooled
    sentences = [f"At samples that the model had not seen, its mean error in percentage points is {errors}."]
    if pooled["r2"] >= 0.05:
        sentences.append(
            f"The map explains {100 * pooled['r2']:.0f} % of the variation in the three fractions together."
        )
    else:
        sentences.append("No usable pattern was found: the map is little or no better than the mean texture.")
    best = min(evaluations, key=lambda name: evaluations[name].pooled["rmse"])
    if evaluations[best].pooled["rmse"] < 0.98 * pooled["rmse"]:
        sentences.append(f"A simpler model did better on the same samples: {best.lower()}.")
    sentences.append(f"The {confidence:g} % intervals held {100 * pooled['picp']:.0f} % of the held-out values.")
    return [*sentences, " ".join([f"It was validated by {folds.description}.", *folds.remarks])]


def _describe_maps(report: Report, maps: Mapping[str, Floats], grid: Grid, silt_limit: int | None) -> None:
    report.section("Maps")
    figure, axes = new_figure(2, 3, height=2 * map_height(grid, 3) - 0.6)
    for j, part in enumerate(PARTS):
        draw_raster(axes[0, j], maps["prediction"][j], grid, f"{part.capitalize()} (%)")
        draw_raster(axes[1, j], maps["uncertainty"][3 * j], grid, "Its standard deviation", "magma")
    report.figure(figure, "The fractions sum to 100 in every cell. North is up.")
    if silt_limit is None:
        return
    system, codes = SYSTEMS[silt_limit], SYSTEMS[silt_limit].classify(maps["prediction"])
    figure, (axes, key) = new_figure(1, 2, height=4.2, gridspec_kw={"width_ratios": (2, 1)})
    colours = matplotlib.colors.ListedColormap(list(system.colours.values()))
    across, down = grid.ground_cell_sizes()[grid.height // 2]
    axes.imshow(codes, colours, vmin=0.5, vmax=len(system.rules) + 0.5, interpolation="nearest", aspect=down / across)
    present, cells = np.unique(codes[np.isfinite(codes)].astype(int), return_counts=True)
    keys = [
        matplotlib.patches.Patch(color=system.colours[code], label=f"{system.legend[code]} ({100 * share:.2g} %)")
        for code, share in zip(present, cells / cells.sum(), strict=True)
    ]
    key.legend(handles=keys, loc="center left", frameon=False, fontsize=8, labelspacing=0.15)
    key.set_axis_off()
    axes.set_axis_off()
    report.figure(figure, f"The class of the predicted texture: {system.title}, with silt up to {silt_limit} microns.")


def _describe_triangle(report: Report, measured: Floats, mapped: Floats | None, silt_limit: int | None) -> None:
    """The samples, beside the map's cells if there is a map."""
    report.section("Texture triangle")
    sets = {"Samples": measured} | ({} if mapped is None else {"Cells of the map": mapped})
    figure, axes = new_figure(1, len(sets), height=4.2, squeeze=False)
    for (title, parts), plot in zip(sets.items(), axes[0], strict=True):
        draw_triangle(plot, parts, SYSTEMS[silt_limit] if silt_limit else None, title)
    classes = (
        f"Classes: {SYSTEMS[silt_limit].title}." if silt_limit else "No classes are drawn, as no silt limit was given."
    )
    report.figure(
        figure, f"A map of means should spread less than the samples: cells beyond them are extrapolated. {classes}"
    )


def _describe_scores(report: Report, evaluations: Mapping[str, TextureEvaluation], silt_limit: int | None) -> None:
    """The scores of each fraction and of the composition, and observed against predicted."""
    report.section("Held-out scores")
    report.table(
        ("Model", "Fraction", *(name for name, _ in METRICS.values())),
        [
            (name, part, *map(scores.get, METRICS))
            for name, evaluation in evaluations.items()
            for part, scores in evaluation.scores.items()
        ],
        "After closing, in percentage points. " + " ".join(f"{name}: {meaning}." for name, meaning in METRICS.values()),
    )
    rows: list[list[object]] = [
        [name, each.pooled["rmse"], each.pooled["aitchison"]] for name, each in evaluations.items()
    ]
    if silt_limit is not None:
        classify = SYSTEMS[silt_limit].classify
        for row, each in zip(rows, evaluations.values(), strict=True):
            row.append(100 * np.mean(classify(each.observed) == classify(each.predicted)))
    report.table(
        ("Model", "RMSE over all fractions", "Mean Aitchison distance", "Right class (%)")[: len(rows[0])],
        rows,
        "The Aitchison distance compares the ratios between the fractions, so an error in a small fraction weighs "
        f"heavily. A fraction of 0 counts in it as {ZERO_REPLACEMENT:g} %.",
    )
    own, *_ = evaluations.values()
    figure, axes = new_figure(1, 3, height=2.9)
    for plot, part, observed, predicted in zip(axes, PARTS, own.observed, own.predicted, strict=True):
        draw_agreement(plot, observed, predicted)
        plot.set_title(f"{part.capitalize()} (%)", fontsize=10)
    report.figure(figure, "Held-out samples, with the 1:1 line.")


def texture_report(
    study: TextureStudy,
    survey: Survey,
    tested: Survey,
    request: Request,
    written: Mapping[str, str],
    counts: Counter[str],
    settings: Mapping[str, str],
) -> Report:
    """`written` has the path of each product's raster, empty if it was not made. `counts` are those of the map."""
    model, limit, mapped = study.model, study.model.silt_limit, None
    report = Report(f"Soil texture: {study.title}", f"From the samples in '{survey.table.name}'")
    report.verdict(*_verdict(study.evaluations, request.confidence))
    previews, grid = map_previews(survey, model, request, written)
    if grid is not None:
        _describe_maps(report, previews, grid, limit)
        report.bullets(count_sentences(counts))
        mapped = previews["prediction"][:, np.isfinite(previews["prediction"][0])]
    _describe_triangle(report, measured_parts(survey.samples), mapped, limit)
    if own := study.evaluations.get(study.title):
        _describe_scores(report, study.evaluations, limit)
        describe_pooled_coverage(report, own.ranks(), request.confidence, "fraction of a sample")
    if request.threshold is not None:
        outcomes = (own.held_out.values["exceedance"], own.observed) if own else None
        describe_risks(report, PARTS, request.threshold, outcomes, previews, grid, written["exceedance"])
    if grid is not None and model.applicabilities:
        describe_applicabilities(report, PARTS, model.applicabilities, previews["applicability"][::2], grid)
    describe_samples(report, survey, tested)
    report.section("Method")
    first = (
        f"Two isometric log-ratios are modelled, with a fraction of 0 taken as {ZERO_REPLACEMENT:g} %, and transformed "
        "back to the mean composition. For the first of them:"
        if model.uses_ratios
        else "Each fraction is modelled, negative predictions are set to 0, and the three rescaled to 100. For sand:"
    )
    report.text(first)
    report.bullets(model_steps(model.models[0]))
    report.text(
        "The uncertainty comes from joint draws of the models' errors, correlated as the held-out errors are, each "
        "closed to 100. In validation, all of this was repeated in each fold without the held-out samples."
    )
    describe_settings(report, settings, survey)
    return report
