"""The parts of figures: panels, bars, colour maps, and maps of samples."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..arrays import Floats
from ..libraries import matplotlib
from .colours import RAMPS, stretch
from .document import new_figure


def panels(count: int, across: int = 3, height: float = 2.4, share_y: bool = False) -> tuple[Any, list[Any]]:
    """A figure with this many axes in rows."""
    across = min(across, count)
    rows = math.ceil(count / across)
    figure, axes = new_figure(rows, across, height=rows * height, sharey=share_y, squeeze=False)
    for spare in axes.flat[count:]:
        spare.remove()
    return figure, list(axes.flat[:count])


def draw_bars(axes: Any, values: Mapping[str, float], label: str, colours: str | Sequence[str] | None = None) -> None:
    """A named bar for each value, the first on top."""
    axes.barh(range(len(values)), list(values.values()), color=colours)
    axes.set_yticks(range(len(values)), [name[:40] for name in values])
    axes.set(xlabel=label, ylim=(len(values) - 0.4, -0.6))


def colour_map(ramp: str) -> Any:
    """One of `RAMPS`, for matplotlib."""
    return matplotlib.colors.LinearSegmentedColormap.from_list(ramp, RAMPS[ramp])


def marker_size(count: int) -> float:
    """An area in square points at which this many samples stay apart."""
    return float(np.clip(4000 / max(count, 1), 2, 22))


def plan_view(axes: Any) -> None:
    """Equal scales, and no coordinates."""
    axes.set_aspect("equal", adjustable="datalim")
    axes.set_axis_off()


def map_values(axes: Any, xy: Floats, values: Floats, ramp: str = "viridis", size: float | None = None) -> None:
    """Samples coloured by a value, with a colour bar. The `diverging` ramp centres on 0."""
    colours = colour_map(ramp)
    low, high = stretch(values, centred=ramp == "diverging")
    points = axes.scatter(*xy.T, size or marker_size(len(xy)), values, cmap=colours, vmin=low, vmax=high, linewidths=0)
    axes.figure.colorbar(points, ax=axes, shrink=0.8).ax.tick_params(labelsize=8)
    plan_view(axes)
