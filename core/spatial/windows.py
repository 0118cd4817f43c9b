"""Moving windows: the kernel weight of every sample at every site, a cache-sized block at a time.

Sites are halved until a block is small, and each half keeps only the samples that can reach it. Nothing of the size
of sites by samples is ever held, and a weighted sum over a block is one matrix product.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from .. import job
from ..arrays import Array, Flags, Floats, Integers
from ..storable import require, storable

BLOCK_WEIGHTS = 2**17
FEWEST_BLOCK_SITES = 48
# An adaptive window ends just beyond its last neighbour, as in GWR4 and mgwr.
BEYOND = 1.0000001


def _bisquare(squares: Floats) -> None:
    np.subtract(1.0, squares, out=squares)
    np.maximum(squares, 0.0, out=squares)
    np.square(squares, out=squares)


def _decay(exponents: Floats) -> None:
    np.maximum(exponents, -60.0, out=exponents)  # denormal weights would slow every product
    np.exp(exponents, out=exponents)


def _gaussian(squares: Floats) -> None:
    squares *= -0.5
    _decay(squares)


def _exponential(squares: Floats) -> None:
    np.sqrt(np.abs(squares, out=squares), out=squares)
    _decay(np.negative(squares, out=squares))


@dataclass(frozen=True)
class Shape:
    """`weigh` turns (distance / bandwidth) squared into weights, in place.

    A sample counts as inside the window up to `inside` bandwidths (a weight of 0.01 for the unbounded shapes), and is
    ignored beyond `reach` (a weight of 1e-12).
    """

    weigh: Callable[[Floats], None]
    inside: float
    reach: float


KERNELS = {
    "gaussian": Shape(_gaussian, 3.0, 7.5),
    "bisquare": Shape(_bisquare, 1.0, 1.0),
    "exponential": Shape(_exponential, 4.6, 28.0),
}


@dataclass(frozen=True)
class Block:
    """The (rows, columns) weights of some samples at some sites, and each site's bandwidth in metres."""

    rows: Integers
    columns: Integers
    weights: Floats
    radius: Floats


@storable
@dataclass(frozen=True)
class Window:
    """A kernel whose bandwidth is metres or, if `adaptive`, a number of neighbours (rounded down).

    A window with fewer than `fewest` samples inside it widens until it has them.
    """

    kernel: str
    adaptive: bool
    bandwidth: float
    fewest: int

    def __post_init__(self) -> None:
        require(self.kernel in KERNELS and self.bandwidth > 0 and self.fewest > 0, "its window is not valid")

    def of(self, bandwidth: float) -> "Window":
        """The same kind of window with another bandwidth."""
        return replace(self, bandwidth=float(bandwidth))

    def widened(self, radius: Floats) -> Flags:
        """Which of these bandwidths, taken from blocks, had to grow."""
        return np.full(len(radius), self.bandwidth < self.fewest) if self.adaptive else radius > self.bandwidth

    def blocks(
        self, samples: Floats, sites: Floats, groups: tuple[Integers, Integers] | None = None
    ) -> Iterator[Block]:
        """Cover every site once.

        With `groups` (of the samples, of the sites) a site gives no weight to its own group, and is taken to be one of
        an adaptive window's neighbours, which makes this the usual leave-one-out.
        """
        shape = KERNELS[self.kernel]
        rank = max(int(self.bandwidth), self.fewest) if self.adaptive else self.fewest
        own = 0 if groups is None else int(np.bincount(groups[0]).max())
        rank = max(min(rank - (self.adaptive and own > 0), len(samples) - own), 1)
        east, north = np.ascontiguousarray(samples.T)
        # Distances come from a matrix product, whose rounding a window of no width would magnify.
        floor = 1e-5 * float(np.ptp(east) + np.ptp(north)) + 1e-3 if self.adaptive else self.bandwidth
        stretch = BEYOND if self.adaptive else BEYOND / shape.inside

        pending: list[tuple[Integers, Integers]] = (
            [(np.arange(len(sites)), np.arange(len(samples)))] if len(sites) else []
        )
        while pending:
            rows, columns = pending.pop()
            x, y = sites[rows, 0], sites[rows, 1]
            centre_x, centre_y = (x.min() + x.max()) / 2, (y.min() + y.max()) / 2
            x, y, u, v = x - centre_x, y - centre_y, east[columns] - centre_x, north[columns] - centre_y
            site_squares, sample_squares = x * x + y * y, u * u + v * v
            slack, distance = np.sqrt(site_squares.max()) + 1e-6, np.sqrt(sample_squares)
            # Every site's `rank`-th neighbour is within `slack` of the centre's.
            last = min(rank + own, len(columns)) - 1
            ranked = np.partition(distance, last)[last]
            widest = max((ranked + slack) * stretch, floor)
            near = np.flatnonzero(distance <= widest * shape.reach + slack)
            columns = columns[near]
            if len(rows) * len(columns) > BLOCK_WEIGHTS and len(rows) >= 2 * FEWEST_BLOCK_SITES:
                pending += [(half, columns) for half in _halves(sites, rows)]
                continue

            job.checkpoint()
            site_terms = np.column_stack([-2 * x, -2 * y, site_squares, np.ones(len(rows))])
            sample_terms = np.stack([u[near], v[near], np.ones(len(near)), sample_squares[near]])
            excluded = None if groups is None else groups[1][rows, None] == groups[0][columns]
            radius = np.full(len(rows), float(floor))
            if widest > floor:
                inner = distance[near] < (-1.0 if own else ranked - 2 * slack)
                ring = ~inner & (distance[near] <= ranked + 2 * slack)
                squares = site_terms @ sample_terms[:, ring]
                if excluded is not None:
                    squares[excluded[:, ring]] = np.inf
                place = rank - 1 - int(inner.sum())
                squares.partition(place, axis=1)
                radius = np.maximum(np.sqrt(np.abs(squares[:, place])) * stretch, floor)
            weights = (site_terms / radius[:, None] ** 2) @ sample_terms
            shape.weigh(weights)
            if excluded is not None:
                weights[excluded] = 0.0
            yield Block(rows, columns, weights, radius)

    def radii(self, samples: Floats, sites: Floats) -> Floats:
        """The bandwidth at each site, in metres."""
        radius = np.empty(len(sites))
        for block in self.blocks(samples, sites):
            radius[block.rows] = block.radius
        return radius


def weighted_sums(blocks: Iterable[Block], sites: int, values: Floats) -> Floats:
    """The (sites, k) weighted sums of the samples' (n, k) values."""
    sums = np.empty((sites, values.shape[1]))
    for block in blocks:
        sums[block.rows] = block.weights @ values[block.columns]
    return sums


def _halves(sites: Floats, rows: Integers) -> tuple[Integers, Integers]:
    x, y = sites[rows, 0], sites[rows, 1]
    order = np.argpartition(x if np.ptp(x) > np.ptp(y) else y, len(rows) // 2)
    return rows[order[: len(rows) // 2]], rows[order[len(rows) // 2 :]]


def by_neighbourhood(function: Callable[[Integers], tuple[Array, ...]], sites: Floats, size: int) -> list[Array]:
    """Call `function(rows)` on the run's threads for compact sets of at most `size` sites, and join its arrays."""
    batches: list[Integers] = [np.arange(len(sites))]
    if len(sites) <= size:
        with job.single_threaded_blas():
            return list(function(batches[0]))
    while len(batches[-1]) > size:
        batches = [half for rows in batches for half in _halves(sites, rows)]
    joined: list[Array] = []
    with job.quiet():
        for parts, rows in zip(job.parallel_map(function, batches), batches, strict=True):
            joined = joined or [np.empty((len(sites), *part.shape[1:]), part.dtype) for part in parts]
            for whole, part in zip(joined, parts, strict=True):
                whole[rows] = part
    return joined
