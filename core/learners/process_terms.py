"""A Gaussian process's covariances between many sites and its samples, which is most of the work of a map."""

from collections.abc import Iterator, Sequence

import numpy as np

from .. import job
from ..arrays import Floats
from ..jit import fast_kernel
from .process_covariance import Term
from .process_inputs import Inputs
from .vectors import LANES, decay, empty_rows, filled, load, root, store

PAIRS_AT_ONCE = 160_000


def summed_terms(terms: Sequence[Term], sites: Inputs, samples: Inputs) -> Iterator[tuple[slice, Floats]]:
    """Blocks of sites with the float32 (samples, sites) sum of the terms, which the next block overwrites."""
    vectors = -(-len(sites) // LANES)
    placed = []
    for term in terms:
        # Centred, so that float32 keeps the distances within a small patch of a large survey.
        features = term.features(samples)
        centre = features.mean(axis=0)
        columns = empty_rows(len(centre) * vectors, np.float32)
        columns[:] = 0
        columns.reshape(len(centre), -1)[:, : len(sites)] = (term.features(sites) - centre).T
        placed.append((columns, np.ascontiguousarray(features - centre, np.float32), term.variance, term.smooth))
    at_once = min(max(PAIRS_AT_ONCE // (LANES * len(samples)), 1), vectors)
    room = empty_rows(len(samples) * at_once, np.float32)
    for block in job.blocks(len(sites), LANES * at_once):
        job.checkpoint()
        size = block.stop - block.start
        total = room[: len(samples) * -(-size // LANES)]
        total[:] = 0
        for each in placed:
            _add_term(*each, block.start // LANES, total)
        yield block, total.reshape(len(samples), -1)[:, :size]


@fast_kernel
def _add_term(sites: Floats, samples: Floats, variance: float, smooth: bool, first: int, total: Floats) -> None:
    """`sites` has all the vectors of one feature, then of the next; `total` has those from `first` for each sample."""
    count, features = samples.shape
    vectors, wanted = len(sites) // features, len(total) // count
    for vector in range(wanted):
        for sample in range(count):
            squares = filled(0.0)
            for feature in range(features):
                gap = load(sites, feature * vectors + first + vector) - filled(samples[sample, feature])
                squares = squares + gap * gap
            distance, row = root(squares), sample * wanted + vector
            factor = filled(variance) + filled(variance * smooth) * distance
            store(total, row, load(total, row) + factor * decay(distance))
