"""Gradient boosting and AdaBoost, trained by scikit-learn, and the form that XGBoost shares with them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .. import job
from ..arrays import Floats, Integers
from ..jit import kernel
from ..libraries import scipy, sklearn
from ..storable import require, storable
from .base import Predictor, Settings, Trained, Training
from .forest import MOST_ROWS_PER_TREE, bounded, tree_options
from .linear import train_mean
from .routing import SITES
from .scaling import magnified, standardised
from .settings import Option, resolve
from .trees import Trees

GBDT_OPTIONS = {
    "n_estimators": Option(200, (1, 10_000)),
    "learning_rate": Option(0.03, real=(1e-4, 1)),
    "subsample": Option("auto", real=(0.01, 1), words=("auto",)),
    "loss": Option("squared_error", words=("squared_error", "absolute_error", "huber")),
    **tree_options(max_features=0.5, min_samples_leaf=5, max_depth=4),
}
ADABOOST_OPTIONS = {
    "n_estimators": Option(100, (1, 2000)),
    "learning_rate": Option(0.3, real=(1e-4, 2)),
    "loss": Option("linear", words=("linear", "square", "exponential")),
    **tree_options(max_features=0.5, min_samples_leaf=3, max_depth=7),
}


@storable
@dataclass(frozen=True)
class Boosted(Predictor):
    """`offset` plus the sum of the trees."""

    trees: Trees
    offset: float

    def predict(self, x: Floats, xy: Floats | None) -> Floats:
        """(n,) predictions."""
        return self.trees.total(x)[:, 0] + self.offset


@storable
@dataclass(frozen=True)
class BoostedClasses(Predictor):
    """The softmax of one sum of trees for each class. A class without trees had no samples, and gets 0."""

    scores: tuple[Trees | None, ...]

    def predict(self, x: Floats, xy: Floats | None) -> Floats:
        """(n, classes) probabilities."""
        columns = [np.full(len(x), -np.inf) if trees is None else trees.total(x)[:, 0] for trees in self.scores]
        return scipy.special.softmax(np.array(columns), axis=0).T


@storable
@dataclass(frozen=True)
class MedianOfTrees(Predictor):
    """The weighted median of the trees' predictions, as in AdaBoost.R2."""

    trees: Trees
    weights: Floats

    def __post_init__(self) -> None:
        require(self.weights.shape == (len(self.trees),), "the trees and their weights do not match")

    @cached_property
    def _levels(self) -> tuple[Floats, Integers]:
        levels, rank = np.unique(self.trees.leaf_values[0], return_inverse=True)
        return levels, rank.astype(np.int32)

    def predict(self, x: Floats, xy: Floats | None) -> Floats:
        """(n,) predictions."""
        (levels, rank), router = self._levels, self.trees.router
        result = np.empty(len(x))
        for rows, numbers in router.leaf_numbers(x):
            median = _median_rank(numbers, router.first_leaf, rank, self.weights, len(levels).bit_length())
            result[rows] = levels.take(median[: rows.stop - rows.start], mode="clip")
        return result


@kernel
def _median_rank(numbers: Integers, first_leaf: Integers, rank: Integers, weights: Floats, bits: int) -> Integers:
    """The lowest rank at or below which half the weight lies, found bit by bit for all the sites at once."""
    ranks, half = np.empty(numbers.shape, np.int32), 0.0
    for tree in range(len(numbers)):
        half += weights[tree] / 2
        for site in range(SITES):
            ranks[tree, site] = rank[first_leaf[tree] + numbers[tree, site]]
    median = np.zeros(SITES, np.int32)
    for bit in range(bits - 1, -1, -1):
        below, step = np.zeros(SITES), np.int32(1 << bit)
        for tree in range(len(numbers)):
            weight, own = weights[tree], ranks[tree]
            for site in range(SITES):
                below[site] += weight if own[site] < np.int32(median[site] + step) else 0.0
        for site in range(SITES):
            median[site] += step if below[site] < half else 0
    return median


def train_gbdt(training: Training, settings: Settings) -> Trained:
    """Stochastic gradient boosting."""
    chosen = bounded(
        resolve(GBDT_OPTIONS, settings, subsample=min(0.6, MOST_ROWS_PER_TREE / len(training.y))), training
    )
    (x, factors), (y, mean, spread) = magnified(training.x), standardised(training.y)
    if len(y) < 2:
        return train_mean(training, {})
    fitted = sklearn.ensemble.GradientBoostingRegressor(**chosen, random_state=training.seed)
    fitted.fit(x, y, monitor=lambda *_: job.checkpoint())
    trees = Trees.from_sklearn(fitted.estimators_[:, 0], factors).scaled(fitted.learning_rate * spread)
    return Trained(Boosted(trees, mean + spread * float(np.ravel(fitted.init_.constant_)[0])))


def train_adaboost(training: Training, settings: Settings) -> Trained:
    """AdaBoost.R2 on regression trees."""

    class CancellableTree(sklearn.tree.DecisionTreeRegressor):  # type: ignore[misc]
        def fit(self, x: Floats, y: Floats, sample_weight: Floats | None = None) -> Any:
            job.checkpoint()
            return super().fit(x, y, sample_weight)

    chosen = bounded(resolve(ADABOOST_OPTIONS, settings), training)
    boosting = {name: chosen.pop(name) for name in ("n_estimators", "learning_rate", "loss")}
    (x, factors), (y, mean, spread) = magnified(training.x), standardised(training.y)
    fitted = sklearn.ensemble.AdaBoostRegressor(CancellableTree(**chosen), **boosting, random_state=training.seed)
    trees = Trees.from_sklearn(fitted.fit(x, y).estimators_, factors).scaled(spread, mean)
    return Trained(MedianOfTrees(trees, fitted.estimator_weights_[: len(trees)]))
