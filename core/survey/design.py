"""Where to sample next. Each design picks rows of the candidate cells, and counts existing samples as already taken."""

import numpy as np

from .. import job
from ..arrays import Flags, Floats, Integers
from ..jit import kernel
from ..libraries import scipy
from .clustering import spread_start

ANNEALING_ROUNDS = 60
INFILL_SQUARES = 40  # the fewest along the area's longer side


def spatial_coverage(xy: Floats, existing: Floats, count: int, seed: int) -> Integers:
    """Minimise the mean squared distance from a cell to its nearest sample: k-means with the existing ones fixed."""
    xy = xy[: max(10_000, 30 * count)]
    squared = scipy.spatial.cKDTree(existing).query(xy)[0] ** 2 if len(existing) else np.full(len(xy), 1e30)

    def attempt(start: int) -> tuple[float, Floats]:
        centres = xy[spread_start(xy.T.copy(), squared, count, np.random.default_rng([seed, start]), tries=1)]
        before = np.inf
        for _ in range(100):
            job.checkpoint()
            distance, nearest = scipy.spatial.cKDTree(np.vstack([centres, existing])).query(xy)
            sizes, *sums = (np.bincount(nearest, terms, count)[:count] for terms in (None, *xy.T))
            centres = np.where(sizes[:, None] > 0, np.transpose(sums) / np.maximum(sizes, 1)[:, None], centres)
            if (cost := float(np.mean(distance**2))) > before * (1 - 1e-4):
                break
            before = cost
        return cost, centres

    centres = min(job.parallel_map(attempt, range(6 if count <= 300 else 1)), key=lambda result: result[0])[1]
    # The centre of a curved or broken part can lie outside the area, so each moves to the nearest free cell.
    chosen: dict[int, None] = {}
    for centre, nearest in zip(centres, scipy.spatial.cKDTree(xy).query(centres)[1], strict=True):
        if nearest in chosen:
            nearest = next(row for row in np.argsort(((xy - centre) ** 2).sum(axis=1)) if row not in chosen)
        chosen[nearest] = None
    return np.array(list(chosen))


def infill(xy: Floats, sd: Floats, existing: Floats, count: int, reach: float) -> Integers:
    """One site after another, each where a sample removes the most of the map's remaining variance around it.

    A sample is taken to remove the share exp(-(distance / reach)^2) of the variance. Summing over the surroundings
    keeps sites off the very edge, where the variance is highest but a sample does little good.
    """
    # One cell in each square of a lattice: the chance clumps of a random sample would pass for variance.
    side = min(reach / 3, np.ptp(xy, axis=0).max() / INFILL_SQUARES) or reach
    rows = np.unique(xy // side @ [1, 1j], return_index=True)[1]
    rows = rows if len(rows) >= count else np.arange(len(xy))
    xy, variance = xy[rows], sd[rows].astype(float) ** 2
    tree = scipy.spatial.cKDTree(xy)
    near = tree.sparse_distance_matrix(tree, 2.5 * reach, output_type="ndarray")
    removed = scipy.sparse.csr_matrix((np.exp(-((near["v"] / reach) ** 2)), (near["i"], near["j"])), (len(xy),) * 2)
    if len(existing):
        variance *= 1 - np.exp(-((scipy.spatial.cKDTree(existing).query(xy)[0] / reach) ** 2))
    chosen: list[int] = []
    for done in range(count):
        job.progress(done / count)
        gain = removed @ variance
        gain[chosen] = -1
        chosen.append(int(gain.argmax()))
        row = removed[chosen[-1]]
        variance[row.indices] *= 1 - row.data
    return rows[chosen]


def strata(values: Floats, population: Floats, categorical: Flags, count: int) -> tuple[Integers, Floats]:
    """Each row's stratum in each covariate, numbered across all of them, and the samples that each stratum deserves.

    A covariate of numbers has `count` equally likely strata, fewer where values are tied; a class is a stratum.
    """
    columns, deserved, offset = [], [], 0
    for column, everywhere, is_class in zip(values.T, population.T, categorical, strict=True):
        edges = np.unique(everywhere if is_class else np.sort(everywhere)[np.arange(count) * len(everywhere) // count])
        shares = np.bincount(np.searchsorted(edges[1:], everywhere, "right"), minlength=len(edges)) / len(everywhere)
        columns.append(np.searchsorted(edges[1:], column, "right") + offset)
        offset += len(edges)
        deserved.append(shares * count)
    return np.column_stack(columns), np.concatenate(deserved)


def latin_hypercube(values: Floats, categorical: Flags, existing: Floats, count: int, seed: int) -> Integers:
    """Conditioned Latin hypercube: one sample in every stratum of every covariate, with their correlations kept.

    `values` is (cells, covariates) and `existing` the same for samples already taken. The objective is that of
    Minasny and McBratney (2006), annealed with proposals drawn from strata that are short of samples.
    """
    both = np.vstack([values, existing]).astype(float)
    stratum, deserved = strata(both, values, categorical, count + len(existing))
    numbers = both[:, ~categorical & (np.ptp(values, axis=0) > 0)]
    numbers = np.ascontiguousarray((numbers - numbers[: len(values)].mean(axis=0)) / numbers[: len(values)].std(axis=0))
    correlations = numbers[: len(values)].T @ numbers[: len(values)] / len(values)
    members = np.argsort(stratum[: len(values)].ravel(), kind="stable") // values.shape[1]
    starts = np.concatenate([[0], np.cumsum(np.bincount(stratum[: len(values)].ravel(), minlength=len(deserved)))])

    chosen = np.concatenate([np.arange(count), len(values) + np.arange(len(existing))])  # cells come in random order
    generator = np.random.default_rng(seed)
    steps = int(np.clip(300 * count, 5_000, 1e8 / (numbers.shape[1] ** 2 + 100)))
    for done, temperature in enumerate(np.geomspace(0.7, 0.02, ANNEALING_ROUNDS)):
        job.progress(done / ANNEALING_ROUNDS)
        draws = generator.random((steps, 4))
        _anneal(chosen, count, stratum, deserved, members, starts, numbers, correlations, temperature, draws)
    return chosen[:count]


@kernel
def _anneal(
    chosen: Integers,
    free: int,
    stratum: Integers,
    deserved: Floats,
    members: Integers,
    starts: Integers,
    numbers: Floats,
    correlations: Floats,
    temperature: float,
    draws: Floats,
) -> None:
    """Try one swap for each row of `draws`, among the first `free` of `chosen`."""
    width = numbers.shape[1]
    excess, taken = -deserved, np.zeros(len(stratum), np.bool_)
    sums, products, scratch = np.zeros(width), np.zeros((width, width)), np.zeros(width)
    for row in chosen:
        taken[row] = True
        _tally(stratum[row], excess, 1.0)
        _add_moments(numbers[row], sums, products, 1.0)
    mismatch = _mismatch(sums, products, len(chosen), correlations, scratch)
    for step in range(len(draws)):
        slot, wanted = int(draws[step, 0] * free), int(draws[step, 1] * len(deserved))
        for _ in range(20):
            if excess[wanted] < -0.5:
                break
            wanted = (wanted + 1) % len(deserved)
        old, new = chosen[slot], members[starts[wanted] + int(draws[step, 2] * (starts[wanted + 1] - starts[wanted]))]
        if taken[new]:
            continue
        change = _tally(stratum[old], excess, -1.0) + _tally(stratum[new], excess, 1.0)
        allowed = -temperature * np.log(draws[step, 3] + 1e-300)
        if change - mismatch < allowed:
            _add_moments(numbers[old], sums, products, -1.0)
            _add_moments(numbers[new], sums, products, 1.0)
            trial = _mismatch(sums, products, len(chosen), correlations, scratch)
            if change + trial - mismatch < allowed:
                chosen[slot], mismatch = new, trial
                taken[old], taken[new] = False, True
                continue
            _add_moments(numbers[new], sums, products, -1.0)
            _add_moments(numbers[old], sums, products, 1.0)
        _tally(stratum[new], excess, -1.0)
        _tally(stratum[old], excess, 1.0)


@kernel
def _tally(own: Integers, excess: Floats, sign: float) -> float:
    """Add or remove a sample in its strata, and return the change in the sum of absolute excesses."""
    change = 0.0
    for at in own:
        change += abs(excess[at] + sign) - abs(excess[at])
        excess[at] += sign
    return change


@kernel
def _add_moments(row: Floats, sums: Floats, products: Floats, sign: float) -> None:
    for i in range(len(row)):
        sums[i] += sign * row[i]
        for j in range(i + 1):
            products[i, j] += sign * row[i] * row[j]


@kernel
def _mismatch(sums: Floats, products: Floats, n: int, correlations: Floats, scale: Floats) -> float:
    """The summed absolute difference between the sample's correlation matrix and the area's."""
    total = 0.0
    for i in range(len(sums)):
        scale[i] = 1 / np.sqrt(max(products[i, i] - sums[i] * sums[i] / n, 1e-12))
        for j in range(i):
            total += 2 * abs((products[i, j] - sums[i] * sums[j] / n) * scale[i] * scale[j] - correlations[i, j])
    return total
