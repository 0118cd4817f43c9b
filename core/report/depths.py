"""The reports on profiles: standard depths, and kriging by depth."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from .. import job
from ..arrays import Array, Floats
from ..errors import listing
from ..model.depths import interval_name
from ..model.mapping import preview_model
from ..model.products import Request
from ..spatial.depth_kriging import DepthKriging
from ..survey.depth_slices import SliceStudy, score_columns
from ..survey.horizons import Horizons
from ..survey.placement import cropped_to_mask
from ..survey.spline import interval_means
from ..survey.standard_depths import DepthRules
from ..tables.table import Table
from ..validation.metrics import METRICS
from ..validation.profiles import HeldOutProfiles
from .charts import draw_agreement
from .colours import COLOURS, stretch
from .document import Report, format_number
from .figures import panels
from .layered import DRAWN_LAYERS, describe_applicabilities, describe_pooled_coverage, describe_risks
from .method import describe_settings

EXAMPLES = 4
DRAWN_FIELDS = 6
PREVIEW_SIDE = 120  # cells: PyKrige is slow


def depth_report(
    table: Table,
    horizons: Horizons,
    fields: Sequence[str],
    intervals: Floats,
    rules: DepthRules,
    columns: Mapping[str, Array],
) -> Report:
    """What `standard_depths` made of the horizons."""
    report = Report("Standard depths", f"From the horizons in '{table.name}'")
    method = (
        "means weighted by thickness"
        if rules.smoothing is None
        else f"an equal-area spline (lambda {rules.smoothing:g})"
    )
    report.verdict(
        f"{len(horizons.rows):,} horizons of {len(horizons.names):,} profiles were put on {len(intervals)} depth "
        f"intervals by {method}.",
        f"An interval is empty where a profile reaches less than {rules.coverage:.0%} of it.",
    )
    _findings(report, horizons)
    report.section("Values by depth")
    rows = []
    for field in fields:
        for top, bottom in intervals:
            values = columns[interval_name(field, np.array([top, bottom]))]
            values = values[np.isfinite(values)]
            spread = [values.mean(), *np.percentile(values, [0, 50, 100])] if len(values) else [None] * 4
            rows.append([field, f"{top:g} to {bottom:g}", len(values), *spread])
    report.table(["Property", "Depth (cm)", "Profiles", "Mean", "Lowest", "Median", "Highest"], rows)
    report.section("Example profiles")
    for field in fields[:DRAWN_FIELDS]:
        _draw_examples(report, table, horizons, field, rules)
    return report


def _findings(report: Report, horizons: Horizons) -> None:
    if horizons.findings:
        report.section("Gaps, overlaps and rows left out")
        report.bullets(f"{len(where):,} {fault}: {listing(where, 200)}." for fault, where in horizons.findings.items())


def _draw_examples(report: Report, table: Table, horizons: Horizons, field: str, rules: DepthRules) -> None:
    with job.quiet():
        values = table.numbers(field).values[horizons.rows]
    measured = np.unique(horizons.profile[np.isfinite(values)])
    chosen = np.unique(measured[np.linspace(0, len(measured) - 1, EXAMPLES).astype(int)])
    figure, all_axes = panels(len(chosen), EXAMPLES, 2.6)
    for axes, profile in zip(all_axes, chosen, strict=True):
        own = (horizons.profile == profile) & np.isfinite(values)
        top, bottom = horizons.top[own], horizons.bottom[own]
        edges = np.linspace(top.min(), bottom.max(), 200)
        steps = np.column_stack([edges[:-1], edges[1:]])
        curve = interval_means(np.zeros(len(top), int), top, bottom, values[own, None], steps, 1, rules.smoothing)
        axes.vlines(values[own], top, bottom, COLOURS[6], linewidth=2.5)
        axes.plot(curve.ravel(), steps.mean(axis=1), color=COLOURS[1])
        axes.invert_yaxis()
        axes.set_title(str(horizons.names[profile])[:24], fontsize=9)
        axes.set_xlabel(field)
    all_axes[0].set_ylabel("Depth (cm)")
    report.figure(figure, f"{field}: the horizons as reported (grey), and the curve through them (orange).")


def kriging_report(study: SliceStudy, request: Request, exceedance: str, settings: Mapping[str, str]) -> Report:
    """The maps of a kriging by depth, their scores and the model. `exceedance` is that raster's path, or empty."""
    model, scores, held = study.model, score_columns(study), study.held_out
    report = Report(f"{model.name}: kriging by depth", f"From the horizons in '{study.table.name}'")
    if held and (pooled := held.scores())["n"]:
        gain = 1 - pooled["rmse"] / (pooled["rmse_of_mean"] or np.nan)
        report.verdict(
            f"At profiles left out, the map was typically off by {format_number(pooled['rmse'], 3)} (RMSE), "
            + (f"{gain:.0%} less than" if gain >= 0.02 else "which is no better than")
            + " the mean of each depth.",
            f"Its {request.confidence:g}% intervals held {pooled['picp']:.0%} of the observations.",
        )
    else:
        report.verdict("The map was not validated, so its accuracy is unknown.")
    depths, stack = scores["depth"][:-1].tolist(), cropped_to_mask(study.stack)
    grid = stack.grid.coarsened(PREVIEW_SIDE)
    products = tuple(key for key in model.products() if key != "exceedance" or request.threshold is not None)
    maps = preview_model(model, study.frame, replace(stack, grid=grid), replace(request, products=products))
    _describe_slices(report, model.name, depths[:DRAWN_LAYERS], maps)
    if held and (tested := np.isfinite(held.observed + held.predicted)).any():
        _describe_validation(report, held, depths[:DRAWN_LAYERS], scores)
        describe_pooled_coverage(report, held.ranks[tested], request.confidence, "depth of a profile")
    if request.threshold is not None:
        outcomes = (held.exceedance.T, held.observed.T) if held else None
        describe_risks(report, depths, request.threshold, outcomes, maps, grid, exceedance)
    describe_applicabilities(report, depths, model.applicabilities, maps["applicability"][: len(depths)], grid)
    _describe_kriging(report, model.kriging)
    _findings(report, study.survey.horizons)
    describe_settings(report, settings)
    return report


def _describe_slices(report: Report, name: str, depths: Sequence[str], maps: Mapping[str, Floats]) -> None:
    report.section("Maps")
    for values, ramp, caption in (
        (maps["prediction"], "viridis", f"Predicted {name}"),
        (maps["uncertainty"][: len(maps["prediction"])], "magma_r", "Standard deviation"),
    ):
        figure, all_axes = panels(len(depths))
        low, high = stretch(values)
        for axes, layer, depth in zip(all_axes, values, depths, strict=False):
            picture = axes.imshow(layer, ramp, vmin=low, vmax=high)
            axes.set_title(depth, fontsize=10)
            axes.set_axis_off()
        figure.colorbar(picture, ax=all_axes, shrink=0.7)
        report.figure(figure, f"{caption}, on one scale for all depths. North is up.")


def _describe_validation(
    report: Report, held: HeldOutProfiles, depths: Sequence[str], scores: Mapping[str, Array]
) -> None:
    report.section("Validation")
    report.text(" ".join([f"Whole profiles were held out, in {held.folds.description}.", *held.folds.remarks]))
    keys = ("depth", "n", "me", "mae", "rmse", "rmse_of_mean", "r2", "picp")
    header = ["Depth", "Profiles", "ME", "MAE", "RMSE", "RMSE of the mean", "R²", "PICP"]
    note = "The last row is measured about each depth's own mean, so the trend with depth earns no credit."
    report.table(header, zip(*(scores[key] for key in keys), strict=True), note)
    figure, all_axes = panels(len(depths))
    for at, (axes, depth) in enumerate(zip(all_axes, depths, strict=True)):
        scored = np.isfinite(held.observed[:, at] + held.predicted[:, at])
        if scored.any():
            draw_agreement(axes, held.observed[scored, at], held.predicted[scored, at])
        axes.set_title(depth, fontsize=10)
    report.figure(figure, "Observed values are the means of each profile's equal-area spline over the interval.")
    report.bullets(f"{METRICS[key][0]}: {METRICS[key][1]}." for key in keys if key in METRICS)


def _describe_kriging(report: Report, kriging: DepthKriging) -> None:
    variogram = kriging.variogram
    report.section("Method")
    report.text(
        f"Ordinary kriging in three dimensions, by PyKrige, of {len(kriging.depth):,} horizons at "
        f"{len(kriging.xy):,} locations, about a piecewise linear trend with depth. The variogram is a nugget and "
        f"two exponential structures, with a vertical anisotropy of {format_number(100 * variogram.anisotropy, 3)}."
    )
    structures = [
        [kind, sill, reach, reach / variogram.anisotropy]
        for kind, sill, reach in zip(("Short", "Long"), variogram.sills, variogram.ranges, strict=True)
    ]
    report.table(
        ["Structure", "Sill", "Range across (m)", "Range down (cm)"],
        [["Nugget", variogram.nugget, None, None], *structures],
    )
