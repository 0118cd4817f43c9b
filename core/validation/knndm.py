"""k-fold nearest-neighbour distance matching (Linnenbrink, Milà, Ludwig and Meyer 2024).

Random folds flatter a clustered survey, and spatial folds slander an even one. So folds are chosen in which held-out
samples lie as far from the training samples as the map's cells lie from all samples.
"""

from dataclasses import dataclass

import numpy as np

from .. import job
from ..arrays import Floats, Integers
from ..libraries import scipy

CANDIDATES = 24
MOST_UNITS = 2000  # Ward's clustering holds every pair
MOST_PROBES = 2000
LARGEST_FOLD = 0.5
SHARES = np.linspace(0.0025, 0.9975, 200)


@dataclass(frozen=True)
class Match:
    """A fold for each group, and the median distances in metres that were matched."""

    folds: Integers
    clustered: bool
    held_out: float
    mapped: float


def hull_points(xy: Floats, generator: np.random.Generator, count: int = 2000) -> Floats:
    """Points spread evenly over the samples' convex hull, or along a transect."""
    origin = xy.mean(axis=0)
    try:
        corners = xy[scipy.spatial.ConvexHull(xy - origin).vertices] - origin
    except scipy.spatial.QhullError:
        along = (xy - origin) @ _main_axis(xy)
        return origin + generator.uniform(along.min(), along.max(), (count, 1)) * _main_axis(xy)
    following = np.roll(corners, -1, axis=0)
    areas = np.abs(corners[:, 0] * following[:, 1] - corners[:, 1] * following[:, 0])
    triangle, weights = (
        generator.choice(len(areas), count, p=areas / areas.sum()),
        generator.dirichlet([1, 1, 1], count),
    )
    return origin + weights[:, :1] * corners[triangle] + weights[:, 1:2] * following[triangle]


def _main_axis(xy: Floats) -> Floats:
    return np.linalg.eigh(np.cov(xy.T))[1][:, -1]


def match_distances(
    xy: Floats,
    group: Integers,
    centres: Floats,
    targets: Floats,
    random_folds: Integers,
    generator: np.random.Generator,
) -> Match:
    """Of random folds and ever coarser clusterings, the one nearest the map in Wasserstein distance."""
    mapped = scipy.spatial.cKDTree(xy).query(targets)[0]
    probes = generator.permutation(len(xy))[:MOST_PROBES]

    def distances(folds: Integers) -> Floats:
        number, found = folds[group], np.empty(len(probes))
        for fold in np.unique(number[probes]):
            tree = scipy.spatial.cKDTree(xy[number != fold], balanced_tree=False, compact_nodes=False)
            found[number[probes] == fold] = tree.query(xy[probes[number[probes] == fold]])[0]
        return found

    held_out = distances(random_folds)
    # One-sided Kolmogorov-Smirnov: are the held-out samples nearer to the training samples than the map is?
    excess = np.max(np.searchsorted(np.sort(held_out), np.quantile(mapped, SHARES), "right") / len(held_out) - SHARES)
    size = 1 / (1 / min(len(held_out), len(centres)) + 1 / len(mapped))
    best = random_folds
    if excess > 0 and np.exp(-2 * size * excess**2) < 0.05:
        candidates = [random_folds, *_clusterings(centres, np.bincount(group), int(random_folds.max()) + 1)]
        found = list(job.parallel_map(distances, candidates))
        gaps = [np.abs(np.quantile(each, SHARES) - np.quantile(mapped, SHARES)).mean() for each in found]
        best, held_out = candidates[int(np.argmin(gaps))], found[int(np.argmin(gaps))]
    return Match(best, best is not random_folds, float(np.median(held_out)), float(np.median(mapped)))


def _clusterings(centres: Floats, sizes: Integers, count: int) -> list[Integers]:
    """Ward clusters, dealt into folds along the survey's main axis so that neighbours land in different folds."""
    seeds = centres[:: -(-len(centres) // MOST_UNITS)]
    unit = scipy.spatial.cKDTree(seeds).query(centres)[1]
    tree, along = scipy.cluster.hierarchy.linkage(seeds, "ward"), centres @ _main_axis(centres)
    candidates = []
    for wanted in np.unique(np.geomspace(count, max(len(seeds) - 2, count), CANDIDATES).round()):
        cluster = np.unique(scipy.cluster.hierarchy.fcluster(tree, wanted, "maxclust")[unit], return_inverse=True)[1]
        weight = np.bincount(cluster, sizes)
        large = weight > sizes.sum() / count
        own = min(int(large.sum()), count - 1)
        order = np.lexsort((np.bincount(cluster, along * sizes) / weight, ~large))
        place = np.argsort(order)
        folds = np.where(place < own, place, own + (place - own) % (count - own))[cluster]
        if np.bincount(folds, sizes).max() <= LARGEST_FOLD * sizes.sum():
            candidates.append(folds)
    return candidates
