"""The reports on what to do next in the field: management zones and sampling designs."""

from collections.abc import Mapping

import numpy as np

from ..libraries import matplotlib
from ..raster import Stack
from ..survey.sampling_plan import METHODS, Plan
from ..survey.zones import Zones
from .colours import COLOURS, class_colours
from .document import Report, format_number
from .figures import marker_size, new_figure, panels, plan_view
from .method import describe_settings

DRAWN_COVARIATES = 12


def zones_report(zones: Zones, stack: Stack, settings: Mapping[str, str]) -> Report:
    report = Report("Management zones", f"From {', '.join(stack.names[:20])}")
    best = max(trial.silhouette for trial in zones.trials)
    report.verdict(
        f"{zones.count} zones account for {zones.explained:.0%} of the variation in the rasters, with a minimum "
        f"patch of {format_number(zones.minimum_area, 3)} ha.",
        f"Of the numbers tried, the cells fall most clearly into {zones.suggested} groups (silhouette {best:.2f})."
        + (
            " That is weak: the rasters change gradually, so choose a number that you can manage."
            if best < 0.35
            else ""
        ),
    )
    figure, axes = new_figure(height=5.5)
    step, colours = max(zones.codes.shape) // 1000 + 1, class_colours(zones.count)
    palette = matplotlib.colors.ListedColormap(colours)
    shown = np.ma.masked_equal(zones.codes[::step, ::step], 0)
    across, up = stack.grid.ground_cell_sizes().mean(axis=0)
    axes.imshow(shown, palette, vmin=0.5, vmax=zones.count + 0.5, interpolation="nearest", aspect=up / across)
    axes.set_axis_off()
    keys = [matplotlib.patches.Patch(color=colour, label=f"Zone {code}") for code, colour in enumerate(colours, 1)]
    axes.legend(handles=keys, loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, ncol=zones.count // 20 + 1)
    report.section("Zones")
    report.figure(figure, f"Zones are numbered from the lowest mean of {stack.names[0]}. North is up.")
    rows = [[name, *column.tolist()] for name, column in zones.statistics.items() if name != "zone"]
    report.table(["Zone", *map(str, zones.statistics["zone"])], rows)
    report.section("How many zones")
    report.table(
        ["Zones", "Variation accounted for (%)", "Silhouette"],
        [[trial.count, round(100 * trial.explained, 1), round(trial.silhouette, 3)] for trial in zones.trials],
        "k-means on standardised bands, before smoothing and merging. The silhouette runs from 0, for groups that "
        "blend into each other, to 1.",
    )
    describe_settings(report, settings)
    return report


def design_report(plan: Plan, stack: Stack, settings: Mapping[str, str]) -> Report:
    report = Report("Sampling design", f"By {METHODS[plan.method].partition(':')[0]}")
    distances = plan.distances
    sentences = [
        f"{len(plan.chosen):,} new sites were placed"
        + (f", beside {len(plan.existing):,} existing." if len(plan.existing) else "."),
        f"The nearest sample is then {distances.mean():,.0f} m away on average, and at most {distances.max():,.0f} m.",
        "The sites are chosen, not drawn at random: they suit fitting a map, but cannot give an unbiased estimate of "
        "its accuracy or of the area's mean.",
    ]
    report.verdict(*sentences)
    values, grid = stack.preview(400)
    inside = Stack((), grid, stack.outline).inside(grid.whole) & np.isfinite(values).all(axis=0)
    west, south, east, north = grid.bounds
    figure, axes = new_figure(height=5.5)
    backdrop = np.where(inside, values[0] if len(values) else 0.0, np.nan)
    picture = axes.imshow(backdrop, "viridis" if len(values) else "gray", alpha=0.45, extent=(west, east, south, north))
    if len(values):
        figure.colorbar(picture, ax=axes, shrink=0.7, label=stack.names[0])
    size = marker_size(len(plan.chosen) + len(plan.existing))
    if len(plan.existing):
        axes.scatter(*plan.existing.T, size, "black", marker="+", linewidths=0.7, label="Existing")
    axes.scatter(*plan.xy.T, 1.5 * size, COLOURS[1], edgecolors="white", linewidths=0.5, label="New")
    axes.legend(frameon=False, loc="lower left")
    plan_view(axes)
    report.section("Sites")
    report.figure(figure, "North is up.")
    if stack.bands:
        figure, all_axes = panels(min(len(stack.bands), DRAWN_COVARIATES))
        for axes, name, everywhere, sampled in zip(
            all_axes, stack.names, plan.cells.values.T, plan.values.T, strict=False
        ):
            for column, label in ((everywhere[:5000], "Area"), (sampled, "Samples")):
                axes.step(np.sort(column), np.arange(1, len(column) + 1) / len(column), where="post", label=label)
            axes.set_xlabel(name)
        all_axes[0].legend(frameon=False)
        report.section("How the samples represent the area")
        report.figure(figure, "The share of the area, and of the new and existing samples, at or below each value.")
    describe_settings(report, settings)
    return report
