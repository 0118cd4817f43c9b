"""What training found out: boosting curves, components, cascade layers, residual checks and tuning trials."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..arrays import Floats
from ..learners.settings import format_settings
from ..libraries import scipy
from ..model.tuning import METHODS, Tuned
from .charts import MOST_POINTS
from .colours import COLOURS
from .document import Report, format_number
from .figures import new_figure, panels

MOST_FOR_SHAPIRO_WILK = 5000


def describe_learner(report: Report, details: Mapping[str, Any], tuned: Tuned | None = None) -> None:
    """Add a section for each thing that a learner's `Trained.details`, and its tuning, hold."""
    if "validation_rmse" in details:
        report.section("Boosting rounds")
        curves = {"Training rows": details["training_rmse"], "Held-out rows": details["validation_rmse"]}
        _choice(report, curves, details["best_iteration"], "Rounds")
    if "component_rmse" in details:
        report.section("Components")
        _choice(report, {"Held-out rows": details["component_rmse"]}, details["components"], "Components")
    if "layer_rmse" in details:
        report.section("Cascade")
        _choice(report, {"Out-of-bag rows": details["layer_rmse"]}, details["layers"], "Layers")
    if "residuals" in details:
        residual_checks(report, details["fitted"], details["residuals"])
    if tuned is not None and len(tuned.errors) > 1:
        _trials(report, tuned)


def _choice(report: Report, curves: Mapping[str, Floats], kept: int, label: str) -> None:
    figure, axes = new_figure(height=3)
    for name, errors in curves.items():
        axes.plot(np.arange(1, len(errors) + 1), errors, marker="o" if len(errors) < 30 else "", label=name)
    axes.axvline(kept, color="0.4", linestyle=":", label=f"Kept: {kept}")
    axes.set(xlabel=label, ylabel="RMSE")
    axes.xaxis.get_major_locator().set_params(integer=True)
    axes.legend(frameon=False)
    report.figure(
        figure,
        f"{label} kept: {kept}. The choice is made within the training samples, and again in each validation fold. "
        "These errors are of the target after any transform, and are not the map's score.",
    )


def residual_checks(report: Report, fitted: Floats, residuals: Floats) -> None:
    """Residuals against fitted values, a normal Q-Q plot and the Shapiro-Wilk test, for a linear model."""
    if len(residuals) < 4 or np.ptp(residuals) <= 1e-9 * np.abs(fitted).max():
        return
    report.section("Residual checks")
    random = np.random.default_rng(0)
    tested = random.permutation(residuals)[:MOST_FOR_SHAPIRO_WILK]
    statistic, p_value = scipy.stats.shapiro(tested / tested.std())
    subset = f" on {len(tested):,} residuals drawn at random" if len(tested) < len(residuals) else ""
    meaning = (
        "The residuals are not normal, so the p-values of coefficients are only a guide. A transform may help."
        if p_value < 0.05
        else "There is no evidence that the residuals are not normal."
    )
    report.text(f"Shapiro-Wilk test{subset}: W = {statistic:.3f}, p = {format_number(float(p_value), 2)}. {meaning}")

    figure, (scatter, quantiles) = new_figure(1, 2)
    shown = random.permutation(len(residuals))[:MOST_POINTS]
    scatter.plot(fitted[shown], residuals[shown], "o", markersize=3, alpha=0.6)
    scatter.axhline(0, color="0.4", linewidth=1)
    scatter.set(xlabel="Fitted value", ylabel="Residual")
    (normal, ordered), (slope, intercept, _) = scipy.stats.probplot(residuals[shown])
    quantiles.plot(normal, ordered, "o", markersize=3, alpha=0.6)
    quantiles.plot(normal[[0, -1]], intercept + slope * normal[[0, -1]], color="0.4", linewidth=1)
    quantiles.set(xlabel="Normal quantile", ylabel="Residual")
    report.figure(
        figure,
        "Residuals of the fit to all samples, after any transform. Left: a curve or a funnel means that a straight "
        "line or a constant variance does not hold. Right: normal residuals follow the line.",
    )


def _trials(report: Report, tuned: Tuned) -> None:
    report.section("Tuning")
    errors, best = np.array(tuned.errors), int(np.argmin(tuned.errors))
    outcome = (
        f"Trial {best} was best, with an inner RMSE of {format_number(errors[best])} against "
        f"{format_number(errors[0])} for the defaults: {format_settings(tuned.trials[best])}."
        if best
        else "None did better than the defaults, which were kept."
    )
    report.text(
        f"{METHODS[tuned.method]}, {len(errors) - 1} trials. {outcome} The best of many trials looks better than it "
        "is, so each validation fold repeats the whole search without its own samples."
    )
    figure, axes = new_figure(height=3)
    axes.plot(np.arange(1, len(errors)), errors[1:], "o", markersize=4, label="Trial")
    axes.step(np.arange(len(errors)), np.minimum.accumulate(errors), where="post", label="Best so far")
    axes.axhline(errors[0], color="0.4", linestyle=":", label="Defaults")
    axes.set(xlabel="Trial", ylabel="Inner RMSE")
    axes.xaxis.get_major_locator().set_params(integer=True)
    axes.legend(frameon=False)
    report.figure(figure, "The error of each trial, on training samples that it held out.")

    names = list(tuned.trials[1])
    figure, grid = panels(len(names), share_y=True)
    for axes, name in zip(grid, names, strict=True):
        values = [trial[name] for trial in tuned.trials[1:]]
        axes.plot(values, errors[1:], "o", markersize=4, alpha=0.7)
        if best:
            axes.plot([values[best - 1]], [errors[best]], "*", markersize=12, color=COLOURS[1])
        if isinstance(values[0], float) and max(values) > 50 * min(values) > 0:
            axes.set_xscale("log")
        axes.set_xlabel(name)
    figure.supylabel("Inner RMSE", fontsize=10)
    report.figure(figure, "The error against each setting. A star marks the trial that was kept.")
