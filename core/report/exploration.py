"""A first look at a survey."""

from collections.abc import Mapping, Sequence

import numpy as np

from ..arrays import Array, Floats
from ..model.linear_selection import VIF_LIMIT
from ..survey.description import EXTREME, Correlation, Measurements, correlations, shared_locations
from ..survey.exploration import Exploration
from .document import Report, format_number
from .figures import colour_map, map_values, marker_size, new_figure, panels

MOST_PLOTTED = 24
MOST_LISTED = 30
SKEWED = 1.0


def exploration_report(found: Exploration) -> Report:
    """Statistics, histograms, correlations, scatter plots, collinearity, duplicates and a map."""
    report = Report("Exploration of the samples", found.table.name)
    summaries = {variable.name: variable.summary for variable in found.variables}
    shared = [] if found.xy is None else shared_locations(found.xy)
    report.verdict(*_findings(found, summaries, len(shared)))
    if found.xy is not None:
        _map(report, found.xy, found.target or found.variables[0])
    _statistics(report, found, summaries)
    if len(found.variables) > 1:
        _correlations(report, found.variables[:MOST_PLOTTED])
    if found.target is not None:
        _against_target(report, found, found.target)
    if factors := found.inflation:
        report.section("Collinearity")
        report.table(
            ("Covariate", "VIF"),
            [(name, factors[name]) for name in sorted(factors, key=factors.__getitem__, reverse=True)],
            f"Variance inflation factors over the rows that have every covariate. From {VIF_LIMIT:g}, a covariate "
            "mostly repeats the others: a linear model's coefficients become unstable, while trees hardly mind.",
        )
    if found.xy is not None:
        _duplicates(report, found, shared)
    return report


def _findings(found: Exploration, summaries: Mapping[str, Mapping[str, float]], shared: int) -> list[str]:
    def some(names: list[str]) -> str:
        return ", ".join(names[:8]) + (f" and {len(names) - 8:,} more" if len(names) > 8 else "")

    findings = [f"{len(found.table):,} rows, with {len(summaries):,} numeric and {len(found.classes)} class variables."]
    if found.xy is not None and (lost := int(np.isnan(found.xy[:, 0]).sum())):
        findings.append(f"{lost:,} rows have no location.")
    if shared:
        findings.append(f"{shared:,} locations have more than one sample.")
    if skewed := [name for name, summary in summaries.items() if summary["skewness"] > SKEWED]:
        findings.append(f"Skewed to the right, so that a log or square-root transform may help: {some(skewed)}.")
    if inflated := [name for name, factor in found.inflation.items() if factor >= VIF_LIMIT]:
        findings.append(f"Collinear with other covariates: {some(inflated)}.")
    return findings


def _map(report: Report, xy: Floats, variable: Measurements) -> None:
    report.section("Samples")
    figure, axes = new_figure(height=5)
    axes.scatter(*xy[np.isnan(variable.values)].T, marker_size(len(xy)), "#999999", marker="x", linewidths=0.6)
    map_values(axes, xy, variable.values)
    east, north = np.nanmax(xy, axis=0) - np.nanmin(xy, axis=0)
    report.figure(
        figure,
        f"{variable.name}, north up, over {format_number(east / 1000, 3)} by {format_number(north / 1000, 3)} km. "
        "A cross has no value.",
    )


def _statistics(report: Report, found: Exploration, summaries: Mapping[str, Mapping[str, float]]) -> None:
    report.section("Descriptive statistics")
    for titles, caption in (
        (
            {"count": "Count", "missing": "Missing", "minimum": "Minimum", "q1": "Lower quartile", "median": "Median"}
            | {"q3": "Upper quartile", "maximum": "Maximum"},
            "",
        ),
        (
            {"mean": "Mean", "sd": "Standard deviation", "cv_percent": "CV (%)", "skewness": "Skewness"}
            | {"kurtosis": "Excess kurtosis", "non_detects": "Non-detects", "extreme": "Extreme"},
            f"A non-detect counts as half its limit. Extreme values lie over {EXTREME:g} interquartile ranges beyond "
            "the quartiles; they are kept, as a hot spot may be the finding.",
        ),
    ):
        rows = [[name, *(summary[key] for key in titles)] for name, summary in summaries.items()]
        report.table(("Variable", *titles.values()), rows, caption)
    shown = found.variables[:MOST_PLOTTED]
    figure, axes = panels(len(shown), 4, 1.8)
    for variable, plot in zip(shown, axes, strict=True):
        plot.hist(variable.present, int(np.clip(len(variable.present) ** 0.5, 5, 40)), histtype="stepfilled")
        plot.set_title(variable.name, fontsize=10)
    report.figure(figure, f"Histograms. Figures show at most the first {MOST_PLOTTED} variables.")
    for name, labels in found.classes.items():
        classes, counts = np.unique(labels, return_counts=True)
        listed = [f"{classes[i] or 'no value'} ({counts[i]:,})" for i in np.argsort(counts)[::-1][:MOST_LISTED]]
        report.text(f"Rows by {name}: {', '.join(listed)}{', ...' * (len(classes) > MOST_LISTED)}.")


def _correlations(report: Report, variables: Sequence[Measurements]) -> None:
    report.section("Correlations")
    count, names = len(variables), [variable.name for variable in variables]
    figure, axes = new_figure(height=min(2 + 0.45 * count, 8))
    matrix = np.full((count, count), np.nan)
    for (i, j), pair in correlations(variables).items():
        for row, column, r, p in ((i, j, pair.pearson, pair.pearson_p), (j, i, pair.spearman, pair.spearman_p)):
            matrix[row, column] = r
            stars = "*" * sum(p < level for level in (0.05, 0.01, 0.001))
            label = f"{r:.2f}\n{stars}".strip() if np.isfinite(r) else ""
            colour = "white" if abs(r) > 0.7 else "black"
            axes.text(column, row, label, ha="center", va="center", color=colour, size=min(9, 130 / count))
    axes.imshow(matrix, cmap=colour_map("diverging"), vmin=-1, vmax=1, aspect="auto")
    axes.set_xticks(range(count), names, rotation=40, ha="right")
    axes.set_yticks(range(count), names)
    report.figure(
        figure,
        "Pearson's r below the diagonal and Spearman's above, over the rows that have both values. Stars mark p below "
        "0.05, 0.01 and 0.001. The tests take samples as independent, so spatial clustering overstates them.",
    )


def _against_target(report: Report, found: Exploration, target: Measurements) -> None:
    others, y = found.variables[1:], target.values
    if not others and not found.classes:
        return
    report.section(f"{target.name} against the covariates")
    pairs = [(other, Correlation.of(other.values, y)) for other in others]
    pairs.sort(key=lambda item: -abs(np.nan_to_num(item[1].spearman)))
    pairs, classes = pairs[:MOST_PLOTTED], list(found.classes.items())[:MOST_PLOTTED]
    if pairs:
        report.table(
            ("Covariate", "Rows", "Pearson's r", "p", "Spearman's r", "p"),
            [(other.name, r.count, r.pearson, r.pearson_p, r.spearman, r.spearman_p) for other, r in pairs],
        )
    figure, axes = panels(len(pairs) + len(classes))
    for (other, pair), plot in zip(pairs, axes, strict=False):
        both = np.isfinite(other.values) & np.isfinite(y)
        x = other.values[both]
        plot.scatter(x, y[both], marker_size(2 * len(x)), alpha=0.6, linewidths=0)
        if np.isfinite(pair.pearson):
            slope = pair.pearson * y[both].std() / x.std()
            plot.axline((x.mean(), y[both].mean()), slope=slope, color="black", linewidth=1)
        plot.set_xlabel(other.name)
    for (name, labels), plot in zip(classes, axes[len(pairs) :], strict=True):
        kinds = np.unique(labels[np.isfinite(y) & (labels != "")])[:MOST_LISTED]
        if len(kinds):
            plot.boxplot([y[np.isfinite(y) & (labels == kind)] for kind in kinds], flierprops={"markersize": 2})
            plot.set_xticks(range(1, len(kinds) + 1), [kind[:12] for kind in kinds], rotation=60, size=7)
        plot.set_xlabel(name)
    report.figure(figure, f"{target.name} on the vertical axes, with least-squares lines; the strongest come first.")


def _duplicates(report: Report, found: Exploration, shared: Sequence[Array]) -> None:
    report.section("Duplicates")
    if not shared:
        report.text("No two samples share a location.")
        return
    variable, rows = found.target or found.variables[0], []
    for members in shared[:MOST_LISTED]:
        same = all(len(np.unique(other.values[members])) == 1 for other in found.variables)
        names = ", ".join(found.table.row_name(row) for row in members[:6])
        rows.append((names, len(members), ", ".join(map(format_number, variable.values[members[:6]])), same))
    report.table(
        ("Rows", "Count", variable.name, "Identical in every variable"),
        rows,
        f"{len(rows)} of the {len(shared):,} locations with more than one sample. Models take these as replicates "
        "and keep them in one fold. Identical rows may have been entered twice.",
    )
