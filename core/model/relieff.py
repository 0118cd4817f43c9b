"""ReliefF for classes and RReliefF for numbers, with neighbours weighted by their rank."""

import numpy as np

from .. import job
from ..arrays import Array, Floats, Integers
from ..learners.base import Training
from ..libraries import scipy

NEIGHBOURS_IN_A_CLASS = 10
# For numbers the rank weights run to their end: among few covariates, the ten nearest samples hardly differ in any.
NEIGHBOURS_FOR_NUMBERS = 70
RANK_SCALE = 20.0
MOST_ANCHORS = 2000
BLOCK = 32


def relieff(training: Training, neighbours: int | None = None, rank_scale: float = RANK_SCALE) -> Floats:
    """A weight from -1 to 1 for each column: how much more it differs between unlike than between like neighbours.

    Distances are Manhattan on columns scaled to their range. A neighbour of rank r weighs exp(-(r / rank_scale)^2).
    A numeric target counts by its ranks.
    Rows of one group are never each other's neighbours. The weights of a class covariate's columns add up to its own.
    """
    neighbours = neighbours or (NEIGHBOURS_IN_A_CLASS if training.class_count else NEIGHBOURS_FOR_NUMBERS)
    x = np.array(training.x, float, order="C")
    _, source, width = np.unique(training.sources, return_inverse=True, return_counts=True)
    span = np.ptp(x, axis=0) * np.where(width[source] > 1, 2, 1)  # two classes differ in two columns
    x /= np.where(span > 0, span, 1)
    y: Array = training.y
    if not training.class_count:
        # A skewed target varies most among its high values, where the samples are alike in just the covariate that
        # raises it. On the values themselves that covariate would get a negative weight.
        y = scipy.stats.rankdata(y) / max(len(y) - 1, 1)
    shares = np.bincount(y) / len(y) if training.class_count else np.ones(1)
    pools = [np.flatnonzero(y == c) for c in range(len(shares))] if training.class_count else [np.arange(len(y))]
    by_rank = np.exp(-((np.arange(1, neighbours + 1) / rank_scale) ** 2))
    anchors = np.sort(np.random.default_rng(training.seed).permutation(len(y))[:MOST_ANCHORS])

    def sums(block: slice) -> Floats:
        """Weighted differences, for classes signed; for numbers plain and times the target's difference."""
        rows = anchors[block]
        distance = scipy.spatial.distance.cdist(x[rows], x, "cityblock")
        distance[training.groups[rows, None] == training.groups] = np.inf
        total = np.zeros((2, x.shape[1] + 1))
        for row, distances in zip(rows, distance, strict=True):
            for number, pool in enumerate(pools):
                near = _nearest(distances, pool, neighbours)
                if not len(near):
                    continue
                weights = by_rank[: len(near)] / by_rank[: len(near)].sum()
                if training.class_count:
                    factor = -1 if number == y[row] else shares[number] / (1 - shares[y[row]])
                else:
                    factor = np.abs(y[near] - y[row])
                both = np.array([weights, weights * factor])
                total[:, :-1] += both @ np.abs(x[near] - x[row])
                total[:, -1] += both.sum(axis=1)
        return total

    total = np.sum(list(job.parallel_map(sums, job.blocks(len(anchors), BLOCK))), axis=0)
    (plain, unlike), (count, unlike_count) = total[:, :-1], total[:, -1]
    if training.class_count:
        return unlike / len(anchors)
    if not 0 < unlike_count < count:
        return unlike / max(count, 1)
    return unlike / unlike_count - (plain - unlike) / (count - unlike_count)


def _nearest(distances: Floats, pool: Integers, count: int) -> Integers:
    """The nearest rows of the pool in order, with ties going to the earlier row."""
    if len(pool) > count:
        pool = pool[distances[pool] <= np.partition(distances[pool], count - 1)[count - 1]]
    near = pool[np.argsort(distances[pool], kind="stable")[:count]]
    return near[np.isfinite(distances[near])]
