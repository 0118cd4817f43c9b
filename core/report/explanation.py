"""The report of `explain`."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..arrays import Floats, Integers
from ..explain.explanation import LOCATION, Explanation
from ..learners.catalogue import find_learner
from ..learners.linear import Linear
from ..libraries import matplotlib
from ..validation.crossvalidation import MOST_SCRAMBLED, Evaluation
from .colours import COLOURS
from .document import Report, format_number
from .figures import colour_map, draw_bars, new_figure, panels
from .learner import residual_checks

MOST_SAMPLES, MOST_BARS, MOST_PANELS = 1000, 15, 6
LEAST_SKILL = 0.1
LEAST_RISE = 0.02  # as a share of the RMSE


def explanation_report(explanation: Explanation, target: str, evaluation: Evaluation | None) -> Report:
    """Importance, SHAP plots and partial dependence. `evaluation` holds the held-out scores and importance."""
    model, rows = explanation.model, explanation.some_rows(MOST_SAMPLES)
    parts = explanation.explainer.contributions(explanation.x[rows])
    sizes = np.abs(parts).mean(axis=0)
    order = np.argsort(-sizes, kind="stable")[:MOST_BARS]
    names = [explanation.names[j] for j in order]
    shap = dict(zip(names, parts.T[order], strict=True))
    scale = target if model.transform.kind == "none" else f"{model.transform.kind}({target})"

    method = find_learner(model.recipe.learner).title + (" with kriged residuals" if model.kriging else "")
    report = Report(f"What drives the predictions of {target}", method)
    report.verdict(*_verdict(names, sizes[order], sizes.sum(), scale, evaluation))
    report.section("Importance")
    rises = evaluation.importance() if evaluation else {}
    _importance(report, names, sizes[order], [rises.get(name, np.nan) for name in names], scale, target)
    if evaluation and len(explanation.names) > MOST_SCRAMBLED:
        report.text(f"Permutation importance is left out above {MOST_SCRAMBLED} covariates: use 'Rank covariates'.")
    report.section("Each sample's contributions")
    _beeswarm(report, explanation, shap, rows, scale)

    def shap_dependence(axes: Any, name: str) -> None:
        values = explanation.values(name)[rows]
        jitter = np.random.default_rng(0).uniform(-0.2, 0.2, len(rows)) if explanation.classes(name) else 0
        axes.axhline(0, color="0.7", linewidth=1)
        axes.plot(values + jitter, shap[name], "o", markersize=2.5, alpha=0.6)

    def partial_dependence(axes: Any, name: str) -> None:
        curve = explanation.dependence(name)
        axes.plot(curve.values, curve.predictions, "o" if curve.classes or len(curve.values) < 3 else "-")
        if not curve.classes:
            deciles = np.quantile(explanation.values(name), np.arange(1, 10) / 10)
            axes.plot(deciles, np.full(9, 0.02), "|", color="0.3", transform=axes.get_xaxis_transform())

    if shown := [name for name in names if name != LOCATION][:MOST_PANELS]:
        report.section("SHAP dependence")
        report.figure(
            _panels(explanation, shown, shap_dependence, f"Contribution to {scale}"),
            "A covariate's contribution against its value. Vertical scatter comes from interactions with others.",
        )
        report.section("Partial dependence")
        report.figure(
            _panels(explanation, shown, partial_dependence, f"Mean predicted {scale}"),
            "The mean prediction when every sample is given the same value of one covariate. Ticks mark the samples' "
            "deciles. With correlated covariates this includes combinations that do not occur in the field.",
        )
    if isinstance(explanation.predictor, Linear):
        fitted = explanation.predict(explanation.x)
        residual_checks(report, fitted, model.training.y - fitted)
    _method(report, explanation, len(rows), scale)
    return report


def _verdict(names: list[str], sizes: Floats, total: float, scale: str, evaluation: Evaluation | None) -> list[str]:
    if not total:
        return ["The learner predicts the same value everywhere: no covariate contributes."]
    leaders = ", ".join(f"{name} ({size / total:.0%})" for name, size in zip(names[:3], sizes, strict=False))
    found = (
        f"The largest shares of the contributions go to {leaders}. On average {names[0]} moves a prediction of "
        f"{scale} by {format_number(sizes[0], 3)}."
    )
    if evaluation is None:
        return [
            found,
            "The model was not validated here, so nothing shows that these patterns hold beyond its samples.",
        ]
    r2, how = evaluation.scores["r2"], evaluation.held_out.folds.description
    if not r2 >= LEAST_SKILL:
        return [f"The model has little or no skill (held-out R² {r2:.2f}): what follows may be noise.", found]
    skill = f"The model explains {r2:.0%} of the variance of held-out samples, in {how}."
    rises = evaluation.importance()
    # Kriged residuals can give a good score to a learner that has learnt nothing.
    if rises and max(rises.values()) < LEAST_RISE * evaluation.scores["rmse"]:
        return ["Scrambling any one covariate barely harms held-out samples: what follows may be noise.", found, skill]
    return [found, skill]


def _importance(report: Report, names: list[str], sizes: Floats, rises: list[float], scale: str, target: str) -> None:
    charts = {f"Mean |SHAP value| ({scale})": list(sizes)}
    caption = "SHAP: how far a covariate moves a prediction, on average."
    if np.isfinite(rises).any():
        charts[f"Permutation: rise in RMSE ({target})"] = rises
        caption += (
            " Permutation: how much worse held-out samples are predicted when it is scrambled. A covariate that is "
            "high in the first and near zero in the second is used, but is noise or repeats another."
        )
    figure, grid = new_figure(1, len(charts), height=1 + 0.28 * len(names), sharey=True, squeeze=False)
    for axes, (label, lengths), colour in zip(grid[0], charts.items(), COLOURS, strict=False):
        draw_bars(axes, dict(zip(names, lengths, strict=True)), label, colour)
        axes.locator_params(axis="x", nbins=5)
    report.figure(figure, caption)
    report.table(["Covariate", *charts], zip(names, *charts.values(), strict=True))


def _beeswarm(report: Report, explanation: Explanation, shap: dict[str, Floats], rows: Integers, scale: str) -> None:
    figure, axes = new_figure(height=1.2 + 0.42 * len(shap))
    ramp = colour_map("viridis")
    low, high = min(map(np.min, shap.values())), max(map(np.max, shap.values()))
    axes.axvline(0, color="0.7", linewidth=1, zorder=0)
    for line, (name, parts) in enumerate(shap.items()):
        values = explanation.values(name)[rows]
        ranks = np.searchsorted(np.sort(values), values) + np.searchsorted(np.sort(values), values, side="right")
        has_order = name != LOCATION and not explanation.classes(name)
        heights = line + _swarm(np.round((parts - low) / (high - low or 1) * 100).astype(int))
        axes.scatter(parts, heights, s=7, linewidths=0, color=ramp(ranks / (2 * len(rows))) if has_order else "0.55")
    axes.set_yticks(range(len(shap)), list(shap))
    axes.set(xlabel=f"Contribution to {scale}", ylim=(len(shap) - 0.4, -0.6))
    bar = figure.colorbar(matplotlib.cm.ScalarMappable(cmap=ramp), ax=axes, aspect=30, label="Covariate's value")
    bar.set_ticks([0, 1], labels=["low", "high"])
    report.figure(figure, "A dot is one sample. To the right, the covariate raised its prediction. Classes are grey.")


def _swarm(bins: Integers) -> Floats:
    """Offsets within 0.4 that stack the dots of each bin alternately above and below the line."""
    order = np.argsort(bins, kind="stable")
    place = np.empty(len(bins))
    place[order] = np.arange(len(bins)) - np.searchsorted(bins[order], bins[order])
    offsets = np.ceil(place / 2) * (-1) ** place
    return offsets * 0.4 / max(np.abs(offsets).max(), 4)


def _panels(explanation: Explanation, names: Sequence[str], draw: Callable[[Any, str], None], label: str) -> Any:
    figure, grid = panels(len(names), height=2.6, share_y=True)
    logged = {column.name for column in explanation.model.features.encoding.columns if column.floor is not None}
    for axes, name in zip(grid, names, strict=True):
        draw(axes, name)
        axes.set_xlabel(f"log({name})" if name in logged else name)
        if classes := explanation.classes(name):
            axes.set_xticks(range(len(classes)), classes, rotation=90 if len("".join(classes)) > 20 else 0)
    figure.supylabel(label, fontsize=10)
    return figure


def _method(report: Report, explanation: Explanation, shown: int, scale: str) -> None:
    report.section("Method")
    explainer, count = explanation.explainer, len(explanation.x)
    notes = [
        f"SHAP values: {explainer.method}. They are shown for {shown:,} of {count:,} samples, and for the "
        f"{min(MOST_BARS, len(explanation.names))} strongest of {len(explanation.names):,} covariates.",
        f"A site's values add up to the learner's prediction of {scale} minus the base value, "
        f"{format_number(explainer.base)}.",
        "They describe the model, not causes in the soil. Correlated covariates share their credit.",
    ]
    if explanation.model.kriging is not None:
        notes.append("The kriged residual is added to the learner's prediction. It has its own band in the raster.")
    report.bullets(notes)
