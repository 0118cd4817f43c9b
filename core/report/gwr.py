"""The report's sections on a GWR or a multiscale GWR."""

from typing import Any

import numpy as np

from ..arrays import Floats
from ..learners.geographic import GwrPredictor
from ..libraries import matplotlib
from ..model.coefficient_maps import LocalModel
from ..spatial.gwr import Gwr
from ..spatial.gwr_bandwidth import Search
from ..spatial.gwr_statistics import MOST_INFERENCE_SAMPLES, SIGNIFICANCE, Statistics
from ..spatial.multiscale import Backfit
from ..spatial.windows import Window
from .autocorrelation import describe_residuals
from .document import Report, format_number
from .figures import map_values, marker_size, new_figure, panels

MOST_PLOTTED_TERMS = 12
HIGH_CONDITION = 30


def _unit(window: Window) -> str:
    return "neighbours" if window.adaptive else "m"


def _kind(window: Window) -> str:
    return f"{'adaptive' if window.adaptive else 'fixed'} {window.kernel}"


def describe_local_model(report: Report, local: LocalModel) -> None:
    """The bandwidths, the global regression, the test of one against the other, the coefficients and the residuals."""
    details, predictor = local.details, local.model.predictor
    if isinstance(predictor, GwrPredictor):
        _describe_gwr(report, predictor.model, details["terms"], local.statistics, details["search"])
    else:
        _describe_multiscale(report, details["backfit"], details["terms"], local.statistics)


def _describe_gwr(report: Report, model: Gwr, terms: tuple[str, ...], found: Statistics, search: Search | None) -> None:
    window, extra = model.window, found.estimates.extra
    report.section("GWR window")
    report.text(
        f"The kernel is {_kind(window)}, with a bandwidth of {format_number(window.bandwidth)} {_unit(window)}, "
        f"{'as given' if search is None else 'found by search'}. The family is {model.family}."
    )
    if search is not None:
        _plot_search(report, window, search)
    report.table(
        (),
        [
            ("Samples whose window was widened", int(extra["widened"].sum())),
            ("Samples where a coefficient could not be estimated locally", int(extra["regularised"].sum())),
            (
                f"Samples with a condition number above {HIGH_CONDITION}",
                int((extra["condition"] > HIGH_CONDITION).sum()),
            ),
        ],
        "A high condition number means that the local coefficients, the intercept included, are hard to tell apart. "
        "Predictions suffer far less than coefficients do.",
    )
    _describe_fit(report, "GWR", model.xy, terms, found)


def _describe_multiscale(report: Report, backfit: Backfit, terms: tuple[str, ...], found: Statistics) -> None:
    window = backfit.start.window
    report.section("Bandwidths")
    report.table(
        ("Term", f"Bandwidth ({_unit(window)})", "Effective parameters", "Critical t"),
        zip(terms, found.bandwidths, found.parameters, found.critical, strict=True),
        f"The kernel is {_kind(window)}. A short bandwidth marks a local effect, and one that takes in all samples a "
        f"global effect. Backfitting started from {format_number(window.bandwidth)} {_unit(window)} and "
        f"{'converged' if backfit.converged else 'had not converged'} after {len(backfit.history)} sweeps. The local "
        "intercept is the level where every covariate has its mean.",
    )
    if found.estimates.errors is None:
        report.text(f"Standard errors and AICc are computed for at most {MOST_INFERENCE_SAMPLES:,} samples.")
    _describe_fit(report, "Multiscale GWR", backfit.model.xy, terms, found)


def _plot_search(report: Report, window: Window, search: Search) -> None:
    figure, axes = new_figure(height=2.8)
    scores, name = search.scores, {"aicc": "AICc", "cv": "Cross-validated deviance"}[search.criterion]
    axes.plot(search.bandwidths, np.where(np.isfinite(scores), scores, np.nan), marker="o", markersize=3)
    axes.axvline(window.bandwidth, color="black", linewidth=1, linestyle="--")
    axes.set(xscale="log", xlabel=f"Bandwidth ({_unit(window)})", ylabel=name)
    axes.xaxis.set_major_locator(matplotlib.ticker.LogLocator(subs=(1, 2, 5)))
    if (rise := 3 * (np.quantile(scores, 0.75, method="lower") - scores.min()) + scores[-1] - scores.min()) > 0:
        axes.set_ylim(scores.min() - 0.05 * rise, min(scores.min() + 1.05 * rise, axes.get_ylim()[1]))
    report.figure(
        figure, "Lower is better. A minimum at the right-hand end says that one regression serves everywhere."
    )


def _describe_fit(report: Report, title: str, xy: Floats, terms: tuple[str, ...], found: Statistics) -> None:
    overall, gaussian = found.overall, found.family == "gaussian"
    name = "OLS" if gaussian else "Global GLM"
    columns: list[Any] = [overall.estimates.coefficients, overall.estimates.errors, overall.estimates.t]
    report.section(f"Global regression ({name if gaussian else 'GLM'})")
    report.table(
        ("Term", "Estimate", "Standard error", "t" if gaussian else "z", "p"),
        zip(terms, *np.vstack(columns), overall.p_values, strict=True),
        "One regression for the whole area, in the units of the target after any transform or link. A covariate that "
        "is constant, or that the others determine, is left out; so is one reference class of each class covariate.",
    )
    report.section(f"{title} against the global regression")
    report.table(
        (
            "Model",
            "Residual sum of squares" if gaussian else "Deviance",
            "Effective parameters",
            "AICc",
            "Share explained",
        ),
        [
            (label, fit.deviance, fit.parameters, fit.aicc, fit.explained)
            for label, fit in ((name, overall.goodness), (title, found.goodness))
        ],
        "These describe the fit to the samples themselves. Only the held-out scores say how well the map predicts.",
    )
    ratio, gained, left, p = found.f_test()
    if gaussian and np.isfinite(ratio):
        finding = "fits significantly better than" if p <= SIGNIFICANCE else "does not fit significantly better than"
        report.text(
            f"F test: {title} {finding} OLS (F = {ratio:.3f} on {gained:.1f} and {left:.1f} degrees of freedom, "
            f"p = {p:.2g}). The test takes the bandwidth as given, so after a search it leans towards {title}."
        )
    _describe_coefficients(report, xy, terms, found)
    describe_residuals(report, xy, {name: overall.goodness.residuals, title: found.goodness.residuals})


def _describe_coefficients(report: Report, xy: Floats, terms: tuple[str, ...], found: Statistics) -> None:
    local, tested = found.estimates.coefficients, found.estimates.errors is not None
    shares = 100 * found.significant.mean(axis=0) if tested else np.full(len(terms), np.nan)
    report.section("Local coefficients")
    report.table(
        ("Term", "Minimum", "Lower quartile", "Median", "Upper quartile", "Maximum", "Critical t", "Significant (%)"),
        zip(terms, *np.percentile(local, [0, 25, 50, 75, 100], axis=0), found.critical, shares, strict=True),
        "At the samples. The critical t keeps the chance of a false finding near 5 % for each term, although it is "
        "tested at every sample.",
    )
    shown = terms[:MOST_PLOTTED_TERMS]
    local_r2 = found.estimates.extra.get("local_r2")
    figure, axes = panels(len(shown) + (local_r2 is not None))
    size = 0.7 * marker_size(len(xy))
    for j, (term, plan) in enumerate(zip(shown, axes, strict=False)):
        plan.scatter(
            *xy.T,
            np.where(found.significant[:, j], 2.2, 1.3) * size,
            np.where(found.significant[:, j], "black", "#bbbbbb"),
            linewidths=0,
        )
        map_values(plan, xy, local[:, j], "diverging" if j else "viridis", size)
        plan.set_title(term, fontsize=10)
    if local_r2 is not None:
        map_values(axes[-1], xy, local_r2, size=size)
        axes[-1].set_title("Local R²", fontsize=10)
    report.figure(figure, "Local coefficients, north up. A dark ring marks those that differ significantly from 0.")

    figure, axes = panels(len(shown), height=1.8)
    for j, (term, plot) in enumerate(zip(shown, axes, strict=True)):
        order, rank = np.argsort(local[:, j]), np.linspace(0, 100, len(local))
        if found.estimates.errors is not None:
            margin = found.critical[j] * found.estimates.errors[order, j]
            plot.fill_between(rank, local[order, j] - margin, local[order, j] + margin, alpha=0.25, linewidth=0)
        plot.plot(rank, local[order, j])
        plot.axhline(0, color="black", linewidth=0.7)
        plot.set_title(term, fontsize=10)
    report.figure(
        figure, "Each coefficient from its lowest to its highest sample (per cent), with its corrected interval."
    )
