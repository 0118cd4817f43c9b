"""Grows single trees with scikit-learn's tree builder, without an estimator around each.

An estimator checks its inputs anew for every tree. At the size of a survey that takes longer than the tree does, and
holds the interpreter's lock. The builder is no public interface, so it is first held against the estimator.
"""

from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np

from ..arrays import Floats
from ..libraries import sklearn
from .base import Settings

# From each row's weight to scikit-learn's `Tree`. One thread at a time may call it.
Grow = Callable[[Floats], Any]

ANY_DEPTH = 2**31 - 1


def tree_grower(settings: Settings, x: Floats, y: Floats, generator: np.random.RandomState) -> Grow:
    """For column-major float32 `x`, (n, outputs) `y`, a `splitter` and all of `forest.tree_options`."""
    return (_by_builder if builder_agrees() else _by_estimator)(settings, x, y, generator)


def _by_estimator(settings: Settings, x: Floats, y: Floats, generator: np.random.RandomState) -> Grow:
    estimator = partial(sklearn.tree.DecisionTreeRegressor, **settings, random_state=generator)
    return lambda weights: estimator().fit(x, y, weights, check_input=False).tree_


def _by_builder(settings: Settings, x: Floats, y: Floats, generator: np.random.RandomState) -> Grow:
    parts, (rows, outputs), columns = sklearn.tree, y.shape, x.shape[1]
    leaf, tried = settings["min_samples_leaf"], _columns_tried(settings["max_features"], columns)
    kind = parts._splitter.BestSplitter if settings["splitter"] == "best" else parts._splitter.RandomSplitter
    splitter = kind(parts._criterion.MSE(outputs, rows), tried, leaf, 0.0, generator, None)
    limits = max(settings["min_samples_split"], 2 * leaf), leaf, 0.0, settings["max_depth"] or ANY_DEPTH
    if settings["max_leaf_nodes"]:
        builder = parts._tree.BestFirstTreeBuilder(splitter, *limits, settings["max_leaf_nodes"], 0.0)
    else:
        builder = parts._tree.DepthFirstTreeBuilder(splitter, *limits, 0.0)
    one_class_each, target = np.ones(outputs, np.intp), np.ascontiguousarray(y, np.float64)

    def grow(weights: Floats) -> Any:
        tree = parts._tree.Tree(columns, one_class_each, outputs)
        builder.build(tree, x, target, weights)
        return tree

    return grow


@lru_cache(typed=True)  # 1 is a count and 1.0 a share
def _columns_tried(setting: Any, columns: int) -> int:
    stump = sklearn.tree.DecisionTreeRegressor(max_features=setting, random_state=0)
    return stump.fit(np.zeros((1, columns)), [0.0]).max_features_


@cache
def builder_agrees() -> bool:
    """Whether this version's builder takes our arguments, and grows the estimator's trees with them."""
    draws = np.random.default_rng(0)
    x, y = draws.random((4, 80), np.float32).T, draws.random((80, 2))
    weights = draws.integers(3, size=80).astype(float)
    limits = {"max_features": 2, "min_samples_leaf": 2, "min_samples_split": 7, "max_depth": 5}

    def values(way: Callable[..., Grow], splitter: str, leaves: int | None) -> Floats:
        settings = limits | {"splitter": splitter, "max_leaf_nodes": leaves}
        return way(settings, x, y, np.random.RandomState(0))(weights).value.copy()

    try:
        cases = ("best", None), ("random", 6)
        return all(np.array_equal(values(_by_builder, *case), values(_by_estimator, *case)) for case in cases)
    except (AttributeError, TypeError, ValueError):
        return False
