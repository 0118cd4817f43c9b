"""Coverage, risk and applicability of a map that has a layer for each fraction or depth."""

from collections.abc import Mapping, Sequence

import numpy as np

from ..arrays import Floats
from ..model.applicability import Applicability
from ..raster import Grid
from .charts import draw_raster, map_height
from .document import Report
from .figures import panels
from .mapping import risk_areas
from .uncertainty import describe_coverage, describe_exceedance, describe_outside

DRAWN_LAYERS = 12


def describe_pooled_coverage(report: Report, ranks: Floats, confidence: float, unit: str) -> None:
    """The coverage of all layers together. `unit` says what each of the `ranks` belongs to."""
    if len(ranks):
        describe_coverage(report, ranks, confidence)
        report.text(f"Each {unit} counts separately here. Their errors go together, so chance allows somewhat more.")


def describe_risks(
    report: Report,
    labels: Sequence[str],
    threshold: float,
    held_out: tuple[Floats, Floats] | None,
    previews: Mapping[str, Floats],
    grid: Grid | None,
    path: str,
) -> None:
    """`held_out` has the (layers, rows) probabilities and observed values, NaN where a row was not tested.

    `path` is that of the exceedance raster, empty if it was not made. Without a map, `grid` is None.
    """
    for at, label in enumerate(labels[:DRAWN_LAYERS]):
        probability = exceeded = None
        if held_out is not None and (tested := np.isfinite(held_out[0][at] + held_out[1][at])).any():
            probability, exceeded = held_out[0][at, tested], held_out[1][at, tested] > threshold
        describe_exceedance(report, threshold, probability, exceeded, risk_areas(path, previews, grid, at), label)
    if grid is not None:
        report.section("Maps of the risk")
        _draw_layers(report, labels, previews["exceedance"], grid, "risk", f"The probability above {threshold:g}.")


def describe_applicabilities(
    report: Report, labels: Sequence[str], areas: Sequence[Applicability], indices: Floats, grid: Grid
) -> None:
    """`indices` are the (layers, height, width) dissimilarity indices on `grid`, NaN where it is not mapped."""
    mapped = indices[:, np.isfinite(indices[0])]
    if not mapped.size:
        return
    thresholds = np.array([area.threshold for area in areas])
    outside = 100 * (mapped > thresholds[:, None]).mean(axis=1)
    describe_outside(report, areas[0], "Up to", outside.max())
    report.table(["Layer", "Threshold", "Outside (%)"], zip(labels, thresholds, outside.round(), strict=True))
    _draw_layers(report, labels, indices, grid, "magma", "The dissimilarity index, to be set against each threshold.")


def _draw_layers(report: Report, labels: Sequence[str], layers: Floats, grid: Grid, ramp: str, caption: str) -> None:
    figure, all_axes = panels(len(labels[:DRAWN_LAYERS]), height=map_height(grid, 3))
    for axes, label, layer in zip(all_axes, labels, layers, strict=False):
        draw_raster(axes, layer, grid, label, ramp)
    report.figure(figure, caption)
