"""Random forest, extremely randomised trees and bagged trees.

scikit-learn grows each tree. The bootstrap is drawn here, because it must take a profile's rows together: otherwise
an out-of-bag prediction would have seen the row's own profile.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import job
from ..arrays import Floats, Integers
from ..jit import kernel
from .base import Settings, Trained, Training
from .fitting import as_columns
from .growing import tree_grower
from .routing import LEAF
from .scaling import magnified
from .settings import Option, resolve
from .trees import Forest, Trees

MANY = 1_000_000
# These keep the time and memory of a default forest bounded, however many samples there are.
MOST_ROWS_PER_TREE = 20_000
MOST_LEAVES = 4096
LARGE_SURVEY = 10_000
TREES, TREES_OF_LARGE_SURVEY = 500, 200


def tree_options(max_features: Any, min_samples_leaf: int, max_depth: int | None = None) -> dict[str, Option]:
    """The settings of one scikit-learn tree, with these defaults."""
    return {
        "max_features": Option(max_features, (1, MANY), (1e-6, 1), ("sqrt", "log2", None)),
        "min_samples_leaf": Option(min_samples_leaf, (1, MANY)),
        "min_samples_split": Option(2, (2, MANY)),
        "max_depth": Option(max_depth, (1, 1000), words=(None,)),
        "max_leaf_nodes": Option(None, (2, 32_768), words=(None,)),
    }


def forest_options(max_features: Any, min_samples_leaf: int) -> dict[str, Option]:
    """The settings of a forest. `auto` is chosen from the task and the number of samples."""
    return {
        "n_estimators": Option("auto", (1, 10_000), words=("auto",)),
        **tree_options(max_features, min_samples_leaf),
        "max_features": Option(max_features, (1, MANY), (1e-6, 1), ("auto", "sqrt", "log2", None)),
        "min_samples_split": Option("auto", (2, MANY), words=("auto",)),
        "bootstrap": Option(True, words=(True, False)),
        "max_samples": Option(None, (1, MANY), (1e-6, 1), (None,)),
    }


@dataclass(frozen=True)
class Bagging:
    """Trains a forest whose trees take the `best` split point of each column tried, or a `random` one."""

    splitter: str
    options: Mapping[str, Option]

    def __call__(self, training: Training, settings: Settings) -> Trained:
        """The forest, with out-of-bag predictions unless some row is in every tree's sample."""
        chosen = self._choose(training, settings)
        tree_count, bootstrap, size = (chosen.pop(name) for name in ("n_estimators", "bootstrap", "max_samples"))
        x, factors = magnified(training.x)
        by_row = np.ascontiguousarray(training.x, np.float32)
        offset = 0.0 if training.class_count else float(training.y.mean())
        # Squared error on 0/1 columns is the Gini index, and gives every class a share, present or not.
        y = as_columns(training) - offset
        group = training.group_numbers
        group_count = int(group.max()) + 1
        draws = _draws(size, group_count, len(y))

        def grow(batch: slice) -> tuple[Trees, Floats]:
            generator = np.random.RandomState(np.random.SeedSequence([training.seed, batch.start]).generate_state(4))
            grow_tree = tree_grower(chosen | {"splitter": self.splitter}, x, y, generator)
            grown, weights = [], np.ones((batch.stop - batch.start, len(y)))
            if bootstrap:
                weights[:] = _times_drawn(generator, len(weights), group_count, draws)[:, group]
            for own in weights:
                job.checkpoint()
                grown.append(grow_tree(own))
            trees = Trees.from_sklearn(grown, factors)
            nodes = trees.starts, trees.feature, trees.threshold, trees.children, trees.values
            return trees, _out_of_bag_sums(*nodes, by_row, weights)

        parts, moments = [], np.zeros((len(y), y.shape[1] + 2))
        for part, part_moments in job.parallel_map(grow, job.blocks(tree_count, 25)):
            parts.append(part)
            moments += part_moments
        forest = Forest(Trees.joined(parts), offset, training.class_count > 0)
        if not moments[:, -1].all():
            return Trained(forest)
        means = moments[:, :-1] / moments[:, -1:]
        if training.class_count:
            return Trained(forest, means[:, :-1])
        return Trained(forest, means[:, 0] + offset, np.maximum(means[:, 1] - means[:, 0] ** 2, 0))

    def _choose(self, training: Training, settings: Settings) -> dict[str, Any]:
        rows, columns = training.x.shape
        automatic = {
            "n_estimators": TREES if rows <= LARGE_SURVEY else TREES_OF_LARGE_SURVEY,
            "max_features": "sqrt" if training.class_count else max(round(columns / 3), min(columns, 2)),
            "min_samples_split": 2 if training.class_count else 5,
        }
        return bounded(resolve(self.options, settings, **automatic), training)


@kernel
def _out_of_bag_sums(
    starts: Integers,
    feature: Integers,
    threshold: Floats,
    children: Integers,
    values: Floats,
    x: Floats,
    weights: Floats,
) -> Floats:
    """For each row, over the trees that gave it no weight: the sum of each output, of the first's square, and of 1."""
    outputs = values.shape[1]
    sums = np.zeros((len(x), outputs + 2))
    for tree in range(len(weights)):
        for row in range(len(x)):
            if weights[tree, row] == 0:
                node = starts[tree]
                while feature[node] != LEAF:
                    node = starts[tree] + children[node, int(x[row, feature[node]] > threshold[node])]
                for output in range(outputs):
                    sums[row, output] += values[node, output]
                sums[row, outputs] += values[node, 0] * values[node, 0]
                sums[row, outputs + 1] += 1
    return sums


def bounded(chosen: dict[str, Any], training: Training) -> dict[str, Any]:
    """Tree settings that ask for no more columns than there are, and for trees of bounded size."""
    rows, columns = training.x.shape
    if isinstance(chosen["max_features"], int):
        chosen["max_features"] = min(chosen["max_features"], columns)
    if chosen["max_leaf_nodes"] is None and rows > MOST_LEAVES and 2 ** (chosen["max_depth"] or 99) > MOST_LEAVES:
        chosen["max_leaf_nodes"] = MOST_LEAVES
    return chosen


def _draws(max_samples: float | None, group_count: int, rows: int) -> int:
    """How many groups each tree draws. A whole `max_samples` counts rows, and a real one is a share."""
    if isinstance(max_samples, float):
        return max(round(max_samples * group_count), 1)
    return max(round(min((max_samples or MOST_ROWS_PER_TREE) / rows, 1) * group_count), 1)


def _times_drawn(generator: np.random.RandomState, trees: int, group_count: int, draws: int) -> Integers:
    """(trees, groups) counts of a bootstrap for each tree."""
    drawn = generator.randint(group_count, size=(trees, draws)) + group_count * np.arange(trees)[:, None]
    return np.bincount(drawn.ravel(), minlength=trees * group_count).reshape(trees, group_count)


RANDOM_FOREST = Bagging("best", forest_options("auto", 1))
EXTRA_TREES = Bagging("random", forest_options(0.7, 1))
BAGGED_TREES = Bagging("best", forest_options(1.0, 1))
