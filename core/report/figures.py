"""How a figure is begun and finished, and its parts: panels, bars, colour maps and maps of samples."""

import io
import math
import threading
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..arrays import Floats
from ..libraries import Library, matplotlib
from .colours import COLOURS, RAMPS, stretch

_agg: Any = Library("matplotlib.backends.backend_agg")
_DRAWING = threading.RLock()  # matplotlib shares its fonts between threads without a lock of its own


def new_figure(rows: int = 1, columns: int = 1, width: float = 8, height: float = 3.6, **options: Any) -> Any:
    """A figure, in inches, and its axes as from `Figure.subplots`. Never use pyplot: it makes widgets."""
    figure = matplotlib.figure.Figure(figsize=(width, height), dpi=110, layout="constrained")
    axes = figure.subplots(rows, columns, **options)
    for each in figure.axes:
        each.set_prop_cycle(color=COLOURS)
        each.tick_params(labelsize=9)
        for side in {"top", "right"} & set(each.spines):
            each.spines[side].set_visible(False)
    return figure, axes


def as_png(figure: Any) -> bytes:
    """The picture of a figure, with all its text taken literally."""
    picture = io.BytesIO()
    with _DRAWING:
        for axes in figure.axes:
            for axis in (axes.xaxis, axes.yaxis):
                if axis.get_scale() in ("log", "symlog"):  # their usual labels need the maths parser
                    axis.set_major_formatter(lambda value, _: f"{value:,.12g}")
                    axis.set_minor_formatter(matplotlib.ticker.NullFormatter())
        for text in figure.findobj(matplotlib.text.Text):
            text.set_parse_math(False)  # a field may well be called "cost $ per $"
        # savefig would go through the figure twice.
        _agg.FigureCanvasAgg(figure).print_png(picture, metadata={"Software": None})
    return picture.getvalue()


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
