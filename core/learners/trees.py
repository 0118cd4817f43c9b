"""Decision trees as plain arrays: the form of every forest and boosted model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..arrays import Floats, Integers
from ..jit import kernel
from ..storable import require, storable
from .base import Predictor
from .routing import LEAF, MOST_LEAVES, SITES, Router


@storable
@dataclass(frozen=True)
class Trees:
    """The nodes of many trees, end to end. Tree t holds the nodes from `starts[t]`, its root, to `starts[t + 1]`.

    A site goes to `children[node, 1]` if its float32 value in column `feature[node]` exceeds `threshold[node]`, and
    else to `children[node, 0]`. Children are counted from the tree's root and follow their parent. Where the feature
    is `LEAF`, `values[node]` are the tree's outputs. `cover` is the weight of the training rows that reached a node.
    """

    starts: Integers
    feature: Integers
    threshold: Floats
    children: Integers
    values: Floats
    cover: Floats

    def __post_init__(self) -> None:
        count = len(self.feature)
        kinds = {"starts": "i8", "feature": "i4", "threshold": "f4", "children": "i4", "values": "f8", "cover": "f4"}
        require(all(getattr(self, name).dtype == kind for name, kind in kinds.items()), "tree arrays of a wrong type")
        require(
            self.feature.shape == self.threshold.shape == self.cover.shape == self.values.shape[:-1] == (count,)
            and self.children.shape == (count, 2)
            and self.values.size
            and self.starts.ndim == 1
            and len(self.starts) > 1,
            "tree arrays of different lengths",
        )
        sizes = np.diff(self.starts)
        require(self.starts[0] == 0 and self.starts[-1] == count and sizes.min() > 0, "trees overlap")
        require(sizes.max() < 2 * MOST_LEAVES, "a tree is too large")
        splits = np.flatnonzero(self.feature != LEAF)
        tree = np.searchsorted(self.starts, splits, side="right") - 1
        children = self.children[splits] + self.starts[tree, None]
        require(
            self.feature.min() >= LEAF
            and not np.isnan(self.threshold[splits]).any()
            and (children > splits[:, None]).all()
            and (children < self.starts[tree + 1, None]).all()
            and (np.bincount(np.append(children, self.starts[:-1]), minlength=count) == 1).all(),
            "the nodes do not form trees",
        )

    def __len__(self) -> int:
        return len(self.starts) - 1

    @classmethod
    def joined(cls, parts: Sequence["Trees"]) -> "Trees":
        """All the trees of the parts, in order."""
        sizes = np.concatenate([[0], *(np.diff(part.starts) for part in parts)])
        names = ("feature", "threshold", "children", "values", "cover")
        return cls(np.cumsum(sizes), *(np.concatenate([getattr(part, name) for part in parts]) for name in names))

    @classmethod
    def from_sklearn(cls, estimators: Sequence[Any], factors: Floats | None = None) -> "Trees":
        """Convert fitted regression trees, or their `tree_`. `magnified` multiplied their columns by `factors`."""
        trees = [getattr(estimator, "tree_", estimator) for estimator in estimators]

        def gathered(name: str) -> Any:
            return np.concatenate([getattr(tree, name) for tree in trees])

        feature = np.maximum(gathered("feature"), LEAF).astype(np.int32)
        exact = gathered("threshold") / (1 if factors is None else factors[feature])
        rounded = exact.astype(np.float32)
        return cls(
            np.cumsum([0, *(tree.node_count for tree in trees)], dtype=np.int64),
            feature,
            np.where(rounded > exact, np.nextafter(rounded, np.float32(-np.inf)), rounded),
            np.column_stack([gathered("children_left"), gathered("children_right")]).astype(np.int32),
            np.ascontiguousarray(gathered("value")[:, :, 0]),
            gathered("weighted_n_node_samples").astype(np.float32),
        )

    def scaled(self, factor: float, shift: float = 0.0) -> "Trees":
        """The same trees with outputs of `factor * value + shift`."""
        return replace(self, values=self.values * factor + shift)

    @cached_property
    def router(self) -> Router:
        """What finds the sites' leaves."""
        return Router.of(self.starts, self.feature, self.threshold, self.children)

    @cached_property
    def leaf_values(self) -> Floats:
        """(outputs, leaves) in the router's order."""
        return np.ascontiguousarray(self.values[self.router.leaf_nodes].T)

    def total(self, x: Floats, with_squares: bool = False) -> Floats:
        """(n, outputs) sums over the trees; `with_squares` appends the sums of the outputs' squares."""
        sums = np.empty((1 + with_squares, len(self.leaf_values), len(x)))
        for rows, numbers in self.router.leaf_numbers(x):
            block = _add_leaves(numbers, self.router.first_leaf, self.leaf_values, with_squares)
            sums[:, :, rows] = block[: len(sums), :, : rows.stop - rows.start]
        return np.concatenate(sums).T


@kernel
def _add_leaves(numbers: Integers, first_leaf: Integers, values: Floats, with_squares: bool) -> Floats:
    sums = np.zeros((2, len(values), SITES))
    for output in range(len(values)):
        total, squares = sums[0, output], sums[1, output]
        for tree in range(len(numbers)):
            own, leaf = values[output, first_leaf[tree] :], numbers[tree]
            if with_squares:
                for site in range(SITES):
                    value = own[leaf[site]]
                    total[site] += value
                    squares[site] += value * value
            else:
                for site in range(SITES):
                    total[site] += own[leaf[site]]
    return sums


@storable
@dataclass(frozen=True)
class Forest(Predictor):
    """The mean of the trees, plus `offset`. For classes, each leaf holds the shares of the classes."""

    trees: Trees
    offset: float = 0.0
    classification: bool = False

    def predict(self, x: Floats, xy: Floats | None) -> Floats:
        """(n,) predictions, or (n, classes) probabilities."""
        mean = self.trees.total(x) / len(self.trees)
        return mean if self.classification else mean[:, 0] + self.offset

    def predict_with_variance(self, x: Floats, xy: Floats | None) -> tuple[Floats, Floats | None]:
        """Predictions, and the variance among the trees."""
        if self.classification:
            return self.predict(x, xy), None
        mean, square = self.trees.total(x, with_squares=True).T / len(self.trees)
        return mean + self.offset, np.maximum(square - mean**2, 0)
