"""The colours that layers and reports share."""

import colorsys

import numpy as np

from ..arrays import Floats

# Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555", "#f0e442")

# Even stops along perceptual ramps: viridis and magma (van der Walt and Smith), and ColorBrewer's RdBu and YlOrRd.
RAMPS = {
    "viridis": ("#440154", "#443983", "#31688e", "#21918c", "#35b779", "#90d743", "#fde725"),
    "magma": ("#fcfdbf", "#feb078", "#f1605d", "#b73779", "#721f81", "#2c115f", "#000004"),
    "diverging": ("#2166ac", "#67a9cf", "#d1e5f0", "#f7f7f7", "#fddbc7", "#ef8a62", "#b2182b"),
    "risk": ("#ffffb2", "#fed976", "#feb24c", "#fd8d3c", "#fc4e2a", "#e31a1c", "#b10026"),
}


def class_colours(count: int) -> list[str]:
    """Distinct colours: `COLOURS`, then hues a golden angle apart."""
    hues = (colorsys.hls_to_rgb(index * 0.382 % 1, 0.4 + 0.15 * (index % 3), 0.6) for index in range(count))
    extra = ["#" + "".join(f"{round(255 * part):02x}" for part in colour) for colour in hues]
    return [*COLOURS, *extra][:count]


def stretch(values: Floats, centred: bool = False) -> tuple[float, float]:
    """The ends of a ramp: the 2nd and 98th percentiles, or the same distance either side of 0."""
    finite = values[np.isfinite(values)]
    low, high = np.percentile(finite, [2, 98]).tolist() if finite.size else (0.0, 1.0)
    if low == high:
        low, high = float(finite.min()), float(finite.max())
    if centred:
        high = max(abs(low), abs(high))
        low = -high
    return (low, high) if high > low else (low - 0.5, high + 0.5)
