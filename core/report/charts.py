"""Plots that several reports draw."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..arrays import Floats
from ..raster import Grid
from ..spatial.variogram import Lags, Variogram
from .colours import COLOURS, stretch
from .document import format_number
from .figures import colour_map, draw_bars, marker_size, new_figure

MOST_POINTS = 5000
MOST_BARS = 25
VARIOGRAM_CAPTION = (
    "The line is fitted to the samples by likelihood, not to these points. Larger points hold more pairs."
)


def draw_raster(
    axes: Any, values: Floats, grid: Grid, title: str, ramp: str = "viridis", xy: Floats | None = None
) -> None:
    """A north-up map with a colour bar and a scale bar; `xy` are samples in the grid's CRS."""
    west, south, east, north = grid.bounds
    low, high = (0, 1) if ramp == "risk" else stretch(values, centred=ramp == "diverging")
    across, down = grid.ground_cell_sizes()[grid.height // 2] / (grid.cell_width, grid.cell_height)
    image = axes.imshow(
        values,
        colour_map(ramp),
        vmin=low,
        vmax=high,
        extent=(west, east, south, north),
        aspect=down / across,
        interpolation="nearest",
    )
    bar = axes.figure.colorbar(image, ax=axes, shrink=0.75, extend="neither" if ramp == "risk" else "both")
    bar.ax.tick_params(labelsize=8)
    if xy is not None and len(xy) <= MOST_POINTS:
        axes.scatter(*xy.T, marker_size(len(xy)) / 3, "black", edgecolors="white", linewidths=0.3)
    quarter = (east - west) * across / 4
    power = 10 ** np.floor(np.log10(quarter))
    metres = max(step * power for step in (1, 2, 5) if step * power <= quarter * 1.001)
    base = south - 0.03 * (north - south)
    axes.plot(
        [west, west + metres / across], [base, base], color="black", linewidth=2, solid_capstyle="butt", clip_on=False
    )
    label = f"{metres / 1000:g} km" if metres >= 1000 else f"{metres:g} m"
    axes.annotate(
        label,
        (west + metres / across, base),
        (5, 0),
        textcoords="offset points",
        va="center",
        fontsize=8,
        annotation_clip=False,
    )
    axes.set(xlim=(west, east), ylim=(south, north))
    axes.set_title(title, fontsize=10)
    axes.set_axis_off()


def map_height(grid: Grid, across: int) -> float:
    """A figure's height in inches for this many maps side by side."""
    return float(np.clip(0.7 + 0.78 * 8 / across * grid.height / grid.width, 2.2, 6))


def draw_agreement(axes: Any, observed: Floats, predicted: Floats) -> None:
    """Observed against predicted, about the 1:1 line."""
    shown = slice(None, None, max(len(observed) // MOST_POINTS, 1))
    low, high = min(observed.min(), predicted.min()), max(observed.max(), predicted.max())
    axes.plot([low, high], [low, high], color="0.4", linewidth=0.8)
    axes.scatter(predicted[shown], observed[shown], marker_size(len(observed[shown])), alpha=0.6, linewidths=0)
    axes.set(xlabel="Predicted", ylabel="Observed")


def draw_variogram(axes: Any, lags: Sequence[Lags], variogram: Variogram) -> None:
    """Empirical points, sized by their number of pairs, and the model along each one's direction."""
    for each, colour in zip(lags, COLOURS, strict=False):
        if len(each.distance):
            label = "all directions" if each.direction is None else f"{each.direction:g}\N{DEGREE SIGN}"
            axes.scatter(each.distance, each.semivariance, 8 + 40 * each.pairs / each.pairs.max(), colour, label=label)
            if variogram.ratio < 1 or each is lags[0]:
                distance = np.linspace(1e-6, 1, 200) * each.distance.max()
                model = variogram.semivariance(distance, each.direction)
                axes.plot(distance, model, color=colour if variogram.ratio < 1 else "0.2")
    axes.set(xlabel="Distance (m)", ylabel="Semivariance")
    axes.set_xlim(left=0)
    axes.set_ylim(bottom=0)
    if len(lags) > 1:
        axes.legend(frameon=False, fontsize=8, title="From north", title_fontsize=8)


def variogram_sentence(variogram: Variogram, of: str) -> str:
    """What the variogram means, in words."""
    if not variogram.has_structure:
        return f"No spatial structure was found in {of}: near samples are no more alike than far ones, beyond chance."
    sentence = (
        f"{100 * variogram.structured_share:.0f} % of the variance of {of} is spatially structured, "
        f"over about {format_number(variogram.effective_range, 3)} m"
    )
    if variogram.ratio < 1:
        minor = format_number(variogram.effective_range * variogram.ratio, 3)
        sentence += f" along a bearing of {variogram.angle:.0f}\N{DEGREE SIGN} and {minor} m across it"
    return f"{sentence}."


def variogram_table(variogram: Variogram) -> tuple[list[str], list[list[object]]]:
    """The header and the one row of a variogram's parameters."""
    facts: dict[str, object] = {"Shape": variogram.shape if variogram.partial_sill else "pure nugget"}
    facts |= {"Nugget": variogram.nugget, "Partial sill": variogram.partial_sill}
    if variogram.partial_sill:
        facts |= {"Range (m)": variogram.range, "Effective range (m)": variogram.effective_range}
    if variogram.ratio < 1:
        facts |= {"Major axis (degrees)": variogram.angle, "Ratio": variogram.ratio}
    return list(facts), [list(facts.values())]


def bar_chart(values: Mapping[str, float], label: str) -> Any:
    """A figure of the largest values as bars, the largest on top."""
    names = sorted(values, key=values.__getitem__, reverse=True)[:MOST_BARS]
    figure, axes = new_figure(width=6.5, height=0.9 + 0.24 * len(names))
    draw_bars(axes, {name: values[name] for name in names}, label)
    return figure
