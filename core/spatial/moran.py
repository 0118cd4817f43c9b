"""Moran's I of a set of samples, global and local, with row-standardised weights."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import job
from ..arrays import Array, Floats, Integers
from ..errors import InputError
from ..libraries import scipy
from .idw import merge_replicates

DEFAULT_NEIGHBOURS = 8
DEFAULT_PERMUTATIONS = 999
FEWEST_LOCATIONS = 5
MOST_LINKS = 20_000_000
SIGNIFICANCE = 0.05
TIE = 1e-9
CLUSTERS = ("not significant", "high-high", "low-high", "low-low", "high-low", "no neighbours")


@dataclass(frozen=True)
class GlobalMoran:
    """I, its expectation, and the test under randomisation. Both p-values are two-sided."""

    index: float
    expected: float
    z: float
    p_analytic: float
    p_permutation: float

    @property
    def pattern(self) -> str:
        """The finding in a word or two, by the permutation test if there was one."""
        p = self.p_analytic if np.isnan(self.p_permutation) else self.p_permutation
        if not p <= SIGNIFICANCE:
            return "no spatial structure found"
        return "clustered" if self.index > self.expected else "dispersed"


@dataclass(frozen=True)
class LocalMoran:
    """For each row: local I, its two-sided permutation p-value before and after adjustment, and its cluster."""

    index: Floats
    p: Floats
    adjusted: Floats
    cluster: Integers


@dataclass(frozen=True)
class Autocorrelation:
    """Standardised `values` at distinct locations, their sparse `weights`, and the location of each original row."""

    xy: Floats
    values: Floats
    weights: Any
    place: Integers

    @classmethod
    def of(
        cls, xy: Floats, values: Floats, neighbours: int = DEFAULT_NEIGHBOURS, distance: float | None = None
    ) -> "Autocorrelation":
        """Link locations to their nearest `neighbours`, or to all within `distance` metres. Replicates are averaged."""
        if len(values) >= FEWEST_LOCATIONS:
            xy, values, _, place = merge_replicates(xy, values)
        if len(values) < FEWEST_LOCATIONS:
            raise InputError(f"Moran's I needs values at {FEWEST_LOCATIONS} or more locations, and has {len(values)}.")
        if np.ptp(values) <= 1e-12 * np.abs(values).max():
            raise InputError("Moran's I is not defined for values that are all the same.")
        return cls(xy, (values - values.mean()) / values.std(), _weights(xy, neighbours, distance), place)

    @property
    def lag(self) -> Floats:
        """The mean of each location's neighbours; 0 without any."""
        return self.weights @ self.values

    @property
    def counts(self) -> Integers:
        """The number of each location's neighbours."""
        return np.diff(self.weights.indptr)

    def overall(self, permutations: int = DEFAULT_PERMUTATIONS, seed: int = 0) -> GlobalMoran:
        """The global statistic, with Cliff and Ord's variance under randomisation."""
        w, z, n = self.weights, self.values, float(len(self.values))
        s0, s1 = w.sum(), (w + w.T).power(2).sum() / 2
        s2 = np.sum((np.ravel(w.sum(axis=0)) + np.ravel(w.sum(axis=1))) ** 2)
        index, expected = float(z @ self.lag / s0), -1 / (n - 1)
        normal = n * ((n * n - 3 * n + 3) * s1 - n * s2 + 3 * s0**2)
        tails = np.mean(z**4) * ((n * n - n) * s1 - 2 * n * s2 + 6 * s0**2)
        variance = (normal - tails) / ((n - 1) * (n - 2) * (n - 3) * s0**2) - expected**2
        score = (index - expected) / np.sqrt(variance) if variance > 1e-14 else 0.0

        def shuffled(runs: slice) -> Floats:
            generator = np.random.default_rng([seed, runs.start])
            shuffles = np.column_stack([generator.permutation(z) for _ in range(runs.start, runs.stop)])
            return np.einsum("ij,ij->j", shuffles, w @ shuffles) / s0

        p = np.nan
        if permutations:
            runs = job.blocks(permutations, max(min(100, 20_000_000 // w.nnz), 1))
            simulated = np.concatenate(list(job.parallel_map(shuffled, runs)))
            p = float(_two_sided(_in_tails(simulated, index).sum(axis=1), permutations))
        return GlobalMoran(index, expected, float(score), float(2 * scipy.special.ndtr(-abs(score))), p)

    def local(self, permutations: int = DEFAULT_PERMUTATIONS, seed: int = 0) -> LocalMoran:
        """Anselin's local statistics: each location keeps its value and draws its neighbours from the others."""
        z, counts, lag, generator = self.values, self.counts, self.lag, np.random.default_rng(seed)
        if permutations * int(counts.max()) > MOST_LINKS:
            raise InputError("Too many neighbours and permutations for local clusters. Lower either.")
        draws = np.array([generator.choice(len(z), counts.max() + 1, replace=False) for _ in range(permutations)])
        running = np.vstack([np.zeros(permutations), z[draws].cumsum(axis=1).T])

        # Locations with as many neighbours share their sums, so each only needs its place among them.
        observed, tails = lag * counts, np.empty((2, len(z)), int)
        for count in np.unique(counts):
            job.checkpoint()
            sums, alike = np.sort(running[count]), counts == count
            tails[0, alike] = permutations - np.searchsorted(sums, observed[alike] - TIE)
            tails[1, alike] = np.searchsorted(sums, observed[alike] + TIE, "right")
        # A location that drew itself takes the next draw instead.
        run, position = np.nonzero(np.arange(draws.shape[1]) < counts[draws])
        site = draws[run, position]
        drawn = running[counts[site], run]
        change = _in_tails(drawn + z[draws[run, counts[site]]] - z[site], observed[site]) - _in_tails(
            drawn, observed[site]
        )
        p = _two_sided(tails + [np.bincount(site, each, len(z)) for each in change], permutations)
        p[counts == 0] = np.nan
        adjusted = false_discovery(p)
        quadrant = np.where(lag > 0, np.where(z > 0, 1, 2), np.where(z > 0, 4, 3))
        cluster = np.where(counts == 0, 5, np.where(adjusted <= SIGNIFICANCE, quadrant, 0))
        index = z * lag * (len(z) - 1) / len(z)
        return LocalMoran(index[self.place], p[self.place], adjusted[self.place], cluster[self.place])


def _in_tails(simulated: Floats, observed: Floats | float) -> Integers:
    """Whether each is in the upper tail, and whether in the lower. Ties are in both, and count against significance."""
    return np.array([simulated >= observed - TIE, simulated <= observed + TIE], np.int8)


def _two_sided(tails: Array, permutations: int) -> Floats:
    """Twice the smaller of the two tails' shares."""
    return np.minimum(2 * (tails.min(axis=0) + 1) / (permutations + 1), 1.0)


def false_discovery(p: Floats) -> Floats:
    """Benjamini and Hochberg's adjusted p-values. NaN is no test."""
    order = np.argsort(p)[: np.isfinite(p).sum()]
    adjusted = np.full(len(p), np.nan)
    adjusted[order] = np.minimum.accumulate((p[order] * len(order) / np.arange(1, len(order) + 1))[::-1])[::-1]
    return adjusted


def _weights(xy: Floats, neighbours: int, distance: float | None) -> Any:
    tree, count = scipy.spatial.cKDTree(xy), len(xy)
    neighbours = min(neighbours, count - 2)  # with everyone a neighbour, I is a constant
    links = count * neighbours if distance is None else tree.count_neighbors(tree, distance) - count
    if links > MOST_LINKS:
        raise InputError(
            f"These neighbourhoods make {links:,} links, and the limit is {MOST_LINKS:,}. "
            "Use fewer neighbours or a shorter distance."
        )
    if not links:
        raise InputError(
            f"No two samples lie within {distance:g} m; the nearest are {tree.query(xy, [2])[0].min():.4g} m apart. "
            "Give a longer distance, or leave it unset to use the nearest neighbours."
        )
    if distance is None:
        rows, columns = np.repeat(np.arange(count), neighbours), tree.query(xy, neighbours + 1)[1][:, 1:].ravel()
    else:
        first, second = tree.query_pairs(distance, output_type="ndarray").T
        rows, columns = np.r_[first, second], np.r_[second, first]
    return scipy.sparse.csr_matrix((1 / np.bincount(rows)[rows], (rows, columns)), shape=(count, count))
