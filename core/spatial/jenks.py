"""Jenks natural breaks."""

import numpy as np

from ..arrays import Floats

MOST_CUTS = 300


def jenks_breaks(values: Floats, classes: int) -> Floats:
    """The rising breaks that give the least sum of squares within classes, each midway between two values.

    Dynamic programming finds the exact optimum among up to 300 distinct values. Among more, the cuts that it may use
    are evenly spaced in rank and in value. There are fewer classes than asked for where distinct values are fewer.
    """
    ordered = np.sort(values)
    cuts = np.flatnonzero(np.diff(ordered) > 0) + 1
    if len(cuts) > MOST_CUTS:
        steps = np.linspace(0, 1, MOST_CUTS // 2)
        by_value = np.searchsorted(ordered[cuts], ordered[0] + steps * np.ptp(ordered))
        cuts = cuts[np.unique(np.r_[steps * (len(cuts) - 1), by_value].astype(int).clip(0, len(cuts) - 1))]
    edges = np.r_[0, cuts, len(ordered)]
    total = np.r_[0, np.cumsum(ordered - ordered.mean())][edges]
    size = edges[:, None] - edges
    # The least sum of squares within classes is the greatest between them. gain[b, a] is that of values a to b.
    gain = np.where(size > 0, (total[:, None] - total) ** 2 / np.maximum(size, 1), -np.inf)
    best, starts = gain[:, 0], []
    for _ in range(min(classes - 1, len(cuts))):
        options = gain + best
        starts.append(options.argmax(axis=1))
        best = options.max(axis=1)
    chosen, end = [], len(edges) - 1
    for start in reversed(starts):
        end = start[end]
        chosen.append(edges[end])
    at = np.array(chosen[::-1], int)
    return (ordered[at - 1] + ordered[at]) / 2
