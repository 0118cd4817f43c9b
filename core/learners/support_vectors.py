"""Support vector machines: radial for a numeric property and cubic for classes, unless told otherwise."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .. import job
from ..arrays import Floats, Integers
from ..libraries import scipy, sklearn
from ..storable import require, storable
from .base import Predictor, Settings, Trained, Training
from .fitting import inner_splits, library_warnings_ignored, refuse_above
from .scaling import Scaling, standardised
from .settings import Option, resolve

MOST_SAMPLES = 5000
MOST_ITERATIONS = 1_000_000
KERNELS = ("rbf", "poly", "linear")
SLOPES = np.geomspace(0.02, 10, 40)
DEFAULT_SLOPE = 1.0

SVM_OPTIONS = {
    "kernel": Option("auto", words=("auto", *KERNELS)),
    "C": Option("auto", real=(1e-6, 1e6), words=("auto",)),
    "gamma": Option("scale", real=(1e-9, 1e3), words=("scale", "auto")),
    "degree": Option(3, (1, 6)),
    "coef0": Option(1.0, real=(0, 100)),
    "epsilon": Option(0.1, real=(0, 10)),
}


@storable
@dataclass(frozen=True)
class SupportVectors(Predictor):
    """`kernel(scores, vectors) @ weights + offsets`, with a column of weights for each machine."""

    scaling: Scaling
    kernel: str
    gamma: float
    degree: int
    coef0: float
    vectors: Floats
    weights: Floats
    offsets: Floats

    def __post_init__(self) -> None:
        require(
            self.kernel in KERNELS
            and 1 <= self.degree <= 6
            and self.vectors.shape == (len(self.weights), len(self.scaling.centre))
            and self.weights.shape[1:] == self.offsets.shape,
            "the support vectors do not match their weights",
        )

    def decisions(self, x: Floats) -> Floats:
        """(n, machines) decision values."""
        result = np.empty((len(x), len(self.offsets)))
        lengths = self.gamma * np.square(self.vectors).sum(axis=1)
        for rows in job.blocks(len(x), max(65_536 // (len(self.vectors) + 1), 64)):
            job.checkpoint()
            scores = self.scaling.apply(x[rows])
            if self.kernel == "rbf":
                similarity = 2 * self.gamma * scores @ self.vectors.T
                similarity -= lengths
                similarity -= self.gamma * np.square(scores).sum(axis=1, keepdims=True)
                np.exp(similarity, out=similarity)
            elif self.kernel == "poly":
                similarity = base = self.gamma * scores @ self.vectors.T + self.coef0
                for _ in range(self.degree - 1):  # many times faster than a power
                    similarity = similarity * base
            else:
                similarity = scores @ self.vectors.T
            result[rows] = similarity @ self.weights
        return result + self.offsets

    def predict(self, x: Floats, xy: Floats | None) -> Floats:
        """(n,) predictions."""
        return self.decisions(x)[:, 0]


@storable
@dataclass(frozen=True)
class PairwiseMachines(Predictor):
    """One machine for each pair of the `present` classes, positive for the pair's first class.

    Probabilities are the softmax of `slope` times each class's worst decision value, so a class that beats every
    other is the most probable. One slope serves all pairs: a rare class has too few samples to fit its own.
    """

    machines: SupportVectors
    present: Integers
    class_count: int
    slope: float = DEFAULT_SLOPE

    def __post_init__(self) -> None:
        count = len(self.present)
        require(len(self.machines.offsets) == count * (count - 1) // 2, "the machines do not match the classes")
        require(0 <= self.present.min() <= self.present.max() < self.class_count, "a class is out of range")

    def predict(self, x: Floats, xy: Floats | None) -> Floats:
        """(n, classes) probabilities."""
        parts = [self.couple(self.machines.decisions(x[rows])) for rows in job.blocks(len(x), 2048)]
        return np.concatenate([np.empty((0, self.class_count)), *parts])

    def couple(self, decisions: Floats) -> Floats:
        """The probabilities that these decision values give."""
        worst = np.full((self.class_count, len(decisions)), -np.inf)
        worst[self.present] = np.inf if len(self.present) > 1 else 0
        first, second = self.present[np.array(np.triu_indices(len(self.present), 1))]
        for pair, decision in enumerate(decisions.T):
            worst[first[pair]] = np.minimum(worst[first[pair]], decision)
            worst[second[pair]] = np.minimum(worst[second[pair]], -decision)
        return scipy.special.softmax(self.slope * worst, axis=0).T


def train_svm(training: Training, settings: Settings) -> Trained:
    """A machine on standard scores. `epsilon` is in standard deviations of the target, and unused for classes."""
    refuse_above(training, MOST_SAMPLES, "The support vector machine")
    job.checkpoint()
    automatic = {"kernel": "poly", "C": 10.0} if training.class_count else {"kernel": "rbf", "C": 1.0}
    chosen = resolve(SVM_OPTIONS, settings, **automatic)
    if isinstance(chosen["gamma"], str):  # on standard scores, the library's two rules agree
        chosen["gamma"] = 1 / training.x.shape[1]
    if training.class_count:
        del chosen["epsilon"]
        return _train_classes(training, chosen)
    scaling, (y, mean, spread) = Scaling.of(training.x), standardised(training.y)
    with library_warnings_ignored():
        fitted = sklearn.svm.SVR(**chosen, max_iter=MOST_ITERATIONS).fit(scaling.apply(training.x), y)
    weights, offsets = fitted.dual_coef_.T * spread, fitted.intercept_ * spread + mean
    return Trained(_machines(chosen, scaling, fitted.support_vectors_, weights, offsets))


def _machines(chosen: dict[str, Any], scaling: Scaling, *arrays: Floats) -> SupportVectors:
    return SupportVectors(scaling, chosen["kernel"], chosen["gamma"], chosen["degree"], chosen["coef0"], *arrays)


def _train_classes(training: Training, chosen: dict[str, Any]) -> Trained:
    """The machines, with the slope that gives the inner folds the best log loss."""
    splits = inner_splits(training)
    everything = np.arange(len(training.y))
    with library_warnings_ignored():
        final, *inner = job.parallel_map(
            lambda rows: _pairwise(training.take(rows), chosen), [everything, *(kept for kept, _ in splits)]
        )
    if not splits:
        return Trained(final)
    decisions = [part.machines.decisions(training.x[held]) for part, (_, held) in zip(inner, splits, strict=True)]

    def held_out(slope: float) -> Floats:
        job.checkpoint()
        probabilities = np.empty((len(everything), training.class_count))
        for part, values, (_, held) in zip(inner, decisions, splits, strict=True):
            probabilities[held] = replace(part, slope=slope).couple(values)
        return probabilities

    def loss(slope: float) -> float:
        # The floor stops a class that is missing from a fold from making every slope infinitely bad.
        return -np.log(held_out(slope)[everything, training.y] + 1 / (len(everything) + 2)).sum()

    slope = float(min(SLOPES, key=loss))
    return Trained(replace(final, slope=slope), held_out(slope))


def _pairwise(training: Training, chosen: dict[str, Any]) -> PairwiseMachines:
    scaling, present = Scaling.of(training.x), np.unique(training.y)
    if len(present) == 1:
        nothing = np.empty((0, training.x.shape[1])), np.empty((0, 0)), np.empty(0)
        return PairwiseMachines(_machines(chosen, scaling, *nothing), present, training.class_count)
    fitted = sklearn.svm.SVC(**chosen, max_iter=MOST_ITERATIONS, random_state=0)
    fitted.fit(scaling.apply(training.x), training.y)
    owner = np.repeat(np.arange(len(present)), fitted.n_support_)
    dual = fitted.dual_coef_
    weights = np.column_stack(
        [
            dual[second - 1] * (owner == first) + dual[first] * (owner == second)
            for first, second in zip(*np.triu_indices(len(present), 1), strict=True)
        ]
    )
    sign = -1 if len(present) == 2 else 1  # scikit-learn turns a lone machine to favour the second class
    machines = _machines(chosen, scaling, fitted.support_vectors_, sign * weights, sign * fitted.intercept_)
    return PairwiseMachines(machines, present, training.class_count)
