"""Loadings and explained variance of principal components, as a table and as a report."""

from typing import Any

import numpy as np

from ..arrays import Array
from ..covariates.components import Components
from ..tables.table import Table, free_name
from .colours import COLOURS
from .document import Report
from .figures import new_figure

MOST_CHARTED_COMPONENTS, MOST_NAMED_BANDS = 20, 150


def components_table(components: Components, count: int) -> Table:
    """A row for each of the first `count` components."""
    columns: dict[str, Array] = {
        "component": np.array(components.names[:count]),
        "variance": components.variance[:count],
        "explained": components.explained[:count],
        "cumulative": components.explained.cumsum()[:count],
    }
    taken = set(columns)
    for band, loadings in zip(components.bands, components.loadings[:count].T, strict=True):
        columns[free_name(band, taken)] = loadings
    return Table("Loadings", columns)


def components_report(components: Components, count: int) -> Report:
    """What the first `count` components hold, and what they are made of."""
    cumulative, bands = components.explained.cumsum(), components.bands
    report = Report("Principal components", f"{len(bands)} bands, {components.cells:,} cells")
    report.verdict(
        f"The components kept, {count} of {len(cumulative)}, hold {cumulative[count - 1]:.1f} % of the variance.",
        f"It takes {np.searchsorted(cumulative, 90) + 1} to hold 90 %.",
    )
    report.section("Explained variance")
    report.figure(_variance_chart(components, count), "Each component's share, and the running total.")
    leading = [", ".join(bands[i] for i in np.argsort(-np.abs(row))[:3]) for row in components.loadings[:count]]
    report.table(
        ("Component", "Variance", "Explained (%)", "Cumulative (%)", "Largest loadings"),
        zip(components.names, components.variance, components.explained, cumulative, leading, strict=False),
    )
    report.section("Loadings")
    report.text("A score is the sum over the bands of loading \N{MULTIPLICATION SIGN} (value - mean) / divisor.")
    shown = min(count, MOST_CHARTED_COMPONENTS)
    report.figure(_loadings_chart(components, shown), "Red bands rise with a component, and blue ones fall.")
    report.table(
        ("Band", "Mean", "Divisor", *components.names[:shown]),
        zip(bands, components.mean, components.scale, *components.loadings[:shown].round(3), strict=True),
    )
    return report


def _variance_chart(components: Components, count: int) -> Any:
    shares = components.explained[:MOST_CHARTED_COMPONENTS]
    numbers = np.arange(1, len(shares) + 1)
    figure, axes = new_figure()
    axes.bar(numbers[:count], shares[:count], color=COLOURS[0], label="kept")
    if count < len(shares):
        axes.bar(numbers[count:], shares[count:], color="#bbbbbb", label="left out")
    axes.plot(numbers, shares.cumsum(), "o-", color=COLOURS[1], label="cumulative")
    axes.set(xlabel="Component", ylabel="Variance explained (%)", xticks=numbers, ylim=(0, 103))
    axes.legend(frameon=False, loc="center right")
    return figure


def _loadings_chart(components: Components, count: int) -> Any:
    loadings, bands = components.loadings[:count].T, components.bands
    figure, axes = new_figure(height=1.2 + 0.16 * min(len(bands), MOST_NAMED_BANDS))
    limit = np.abs(loadings).max()
    picture = axes.imshow(loadings, cmap="RdBu_r", vmin=-limit, vmax=limit, aspect="auto", interpolation="nearest")
    step = len(bands) // (MOST_NAMED_BANDS + 1) + 1
    axes.set_yticks(range(0, len(bands), step), bands[::step])
    axes.set_xticks(range(count), components.names[:count])
    axes.xaxis.tick_top()
    figure.colorbar(picture, label="Loading", shrink=min(1, 20 / len(bands)))
    return figure
