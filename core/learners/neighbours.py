"""An ensemble of nearest-neighbour learners, each on a random subset of the columns."""

from dataclasses import dataclass

import numpy as np

from .. import job
from ..arrays import Floats, Integers
from ..jit import fast_kernel
from ..storable import require, storable
from .base import Predictor, Settings, Trained, Training
from .fitting import as_columns, refuse_above
from .forest import MANY
from .scaling import Scaling
from .settings import Option, resolve

MOST_SAMPLES = 10_000
WORK_BETWEEN_CHECKPOINTS = 10**9

SUBSPACE_OPTIONS = {
    "n_estimators": Option(30, (1, 1000)),
    "n_neighbors": Option("auto", (1, 1000), words=("auto",)),
    "max_features": Option(0.5, (1, MANY), (1e-6, 1)),
}


@storable
@dataclass(frozen=True)
class SubspaceNeighbours(Predictor):
    """The mean, over the rows of `subspaces`, of the mean `values` of the nearest samples in those columns.

    `scores` is (columns, samples). Samples as near as the last neighbour all count, so their order cannot matter.
    """

    scaling: Scaling
    scores: Floats
    values: Floats
    subspaces: Integers
    neighbours: int
    classification: bool

    def __post_init__(self) -> None:
        require(
            self.values.ndim == self.subspaces.ndim == 2
            and self.subspaces.size
            and self.scores.shape == (len(self.scaling.centre), len(self.values))
            and 0 <= self.subspaces.min() <= self.subspaces.max() < len(self.scores)
            and 1 <= self.neighbours <= len(self.values),
            "the neighbours do not match their columns",
        )

    def predict(self, x: Floats, xy: Floats | None) -> Floats:
        """(n,) predictions, or (n, classes) probabilities."""
        return self.without_groups(x, np.full(len(x), -1), np.zeros(len(self.values), int))

    def without_groups(self, x: Floats, site_groups: Integers, sample_groups: Integers) -> Floats:
        """Predict each site from the samples of other groups than its own."""

        def predict_block(rows: slice) -> Floats:
            sites = np.ascontiguousarray(self.scaling.apply(x[rows]), np.float32)
            groups = site_groups[rows].astype(np.int64), sample_groups.astype(np.int64)
            return _mean_of_nearest(sites, self.scores, self.values, self.subspaces, self.neighbours, *groups)

        blocks = job.blocks(len(x), WORK_BETWEEN_CHECKPOINTS // (self.subspaces.size * len(self.values)))
        means = np.concatenate([self.values[:0], *job.parallel_map(predict_block, blocks)])
        return means if self.classification else means[:, 0]


@fast_kernel
def _mean_of_nearest(
    sites: Floats,
    scores: Floats,
    values: Floats,
    subspaces: Integers,
    neighbours: int,
    site_groups: Integers,
    sample_groups: Integers,
) -> Floats:
    count = len(values)
    means = np.zeros((len(sites), values.shape[1]))
    distance, nearest = np.empty(count, np.float32), np.empty(neighbours, np.float32)
    candidates = np.empty(count, np.int64)
    for subspace in subspaces:
        for site in range(len(sites)):
            distance[:] = 0
            for column in subspace:
                own, others = sites[site, column], scores[column]
                for sample in range(count):
                    distance[sample] += (others[sample] - own) * (others[sample] - own)
            nearest[:] = np.inf
            reach, found = nearest[-1], 0
            for sample in range(count):
                if distance[sample] <= reach and sample_groups[sample] != site_groups[site]:
                    candidates[found] = sample
                    found += 1
                    carried = distance[sample]
                    for place in range(neighbours):
                        nearest[place], carried = min(nearest[place], carried), max(nearest[place], carried)
                    reach = nearest[-1]
            kept = 0
            for index in range(found):
                candidates[kept] = candidates[index]
                kept += distance[candidates[index]] <= reach
            for index in range(kept):
                for output in range(values.shape[1]):
                    means[site, output] += values[candidates[index], output] / (kept * len(subspaces))
    return means


def train_subspace_knn(training: Training, settings: Settings) -> Trained:
    """Draw the subspaces. Distances are Euclidean, between standard scores."""
    refuse_above(training, MOST_SAMPLES, "Subspace k-nearest neighbours")
    chosen = resolve(SUBSPACE_OPTIONS, settings, n_neighbors=1 if training.class_count else 5)
    rows, columns = training.x.shape
    neighbours, width = chosen["n_neighbors"], chosen["max_features"]
    if isinstance(width, float):
        width = int(np.ceil(width * columns))
    random, scaling = np.random.default_rng(training.seed), Scaling.of(training.x)
    predictor = SubspaceNeighbours(
        scaling,
        np.ascontiguousarray(scaling.apply(training.x).T, np.float32),
        as_columns(training),
        np.array([np.sort(random.permutation(columns)[:width]) for _ in range(chosen["n_estimators"])], np.int64),
        min(neighbours, rows),
        training.class_count > 0,
    )
    group = training.group_numbers
    return Trained(predictor, predictor.without_groups(training.x, group, group) if group.any() else None)
