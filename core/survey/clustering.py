"""k-means and silhouettes. Points are columns, (dimensions, n), in random order."""

from collections.abc import Sequence

import numpy as np

from .. import job
from ..arrays import Floats, Integers
from ..jit import kernel

STARTS = 4
STARTING_POINTS = 2_000
MOST_ROUNDS = 300
SETTLED = 1e-4  # the centres' summed squared moves, as a share of the mean variance


def spread_start(points: Floats, squared: Floats, count: int, generator: np.random.Generator, tries: int) -> list[int]:
    """k-means++: each start is the best of `tries`, drawn with a chance that grows with the `squared` distance."""
    chosen = []
    for _ in range(count):
        job.checkpoint()
        chances = np.cumsum(squared + 1e-12)
        drawn = np.searchsorted(chances, generator.random(tries) * chances[-1])
        left = np.minimum(squared, sum((row - row[drawn, None]) ** 2 for row in points))
        best = left.sum(axis=1).argmin()
        chosen.append(int(drawn[best]))
        squared = left[best]
    return chosen


def k_means(points: Floats, count: int, seed: int) -> tuple[float, Floats, Integers]:
    """The best of a few starts: the summed squared distances, the (count, dimensions) centres and each point's."""
    few, tolerance = points[:, :STARTING_POINTS], SETTLED * points.var(axis=1).mean()

    def attempt(start: int) -> tuple[float, Floats, Integers]:
        generator, far = np.random.default_rng([seed, count, start]), np.full(few.shape[1], 1e30)
        centres = few.T[spread_start(few, far, count, generator, tries=2 + int(np.log(count)))].copy()
        labels, sums = np.full(points.shape[1], count), np.zeros((count + 1, len(points) + 1))
        for _ in range(MOST_ROUNDS):
            job.checkpoint()
            squared = _regroup(points, centres, labels, sums)
            sizes, before = sums[:count, -1:], centres
            centres = sums[:count, :-1] / np.maximum(sizes, 1)
            if not sizes.all():
                centres[sizes.argmin()] = points[:, squared.argmax()]
            elif ((centres - before) ** 2).sum() <= tolerance:
                break
        return float(_regroup(points, centres, labels, sums).sum()), centres, labels

    return min(map(attempt, range(STARTS)), key=lambda result: result[0])


@kernel
def squared_distances(points: Floats, centre: Floats) -> Floats:
    """From every point to one centre."""
    squared = np.zeros(points.shape[1])
    for dimension in range(len(points)):
        row, middle = points[dimension], centre[dimension]
        for at in range(len(squared)):
            squared[at] += (row[at] - middle) ** 2
    return squared


@kernel
def _regroup(points: Floats, centres: Floats, labels: Integers, sums: Floats) -> Floats:
    """Move each point to its nearest centre, in `labels` and in `sums`, whose last column counts the points."""
    least, nearest = squared_distances(points, centres[0]), np.zeros(len(labels), np.int64)
    for label in range(1, len(centres)):
        squared = squared_distances(points, centres[label])
        for at in range(len(labels)):
            nearest[at] = label if squared[at] < least[at] else nearest[at]
            least[at] = min(squared[at], least[at])
    for at in range(len(labels)):
        if nearest[at] != labels[at]:
            for dimension in range(len(points) + 1):
                value = points[dimension, at] if dimension < len(points) else 1.0
                sums[labels[at], dimension] -= value
                sums[nearest[at], dimension] += value
            labels[at] = nearest[at]
    return least


def silhouettes(points: Floats, groupings: Sequence[Integers]) -> list[float]:
    """Rousseeuw's mean silhouette of each grouping. A point alone in its group, or a single group, counts as 0."""
    members = [labels[:, None] == np.unique(labels) for labels in groupings]
    table, lengths = np.hstack(members).astype(float), (points**2).sum(axis=0)

    def summed_distances(rows: slice) -> Floats:
        squared = -2 * points[:, rows].T @ points + lengths + lengths[rows, None]
        return np.sqrt(np.abs(squared, out=squared), out=squared) @ table

    totals = np.vstack(list(job.parallel_map(summed_distances, job.blocks(len(table), 64))))
    scores = []
    for own, total in zip(members, np.hsplit(totals, np.cumsum([own.shape[1] for own in members])[:-1]), strict=True):
        sizes = own.sum(axis=0)
        others = own @ sizes - 1
        within, between = total[own] / np.maximum(others, 1), np.where(own, np.inf, total / sizes).min(axis=1)
        counted = (others > 0) & np.isfinite(between)
        scores.append(float(((between - within)[counted] / np.maximum(between, within)[counted]).sum() / len(own)))
    return scores
