"""Scores of predicted classes."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array, Floats, Integers
from ..model.class_labels import class_numbers, ordered_labels


@dataclass(frozen=True)
class ClassScores:
    """`confusion[i, j]` counts the samples of `labels[i]` that were predicted as `labels[j]`.

    Averages over classes take those that were observed, each with the same weight.
    """

    labels: tuple[str, ...]
    confusion: Integers

    @property
    def observed(self) -> Integers:
        """The samples of each class."""
        return self.confusion.sum(axis=1)

    @property
    def recall(self) -> Floats:
        """TP / (TP + FN) of each class; NaN where it was never observed."""
        return _ratio(self.confusion.diagonal(), self.observed)

    @property
    def precision(self) -> Floats:
        """TP / (TP + FP) of each class; NaN where it was never predicted."""
        return _ratio(self.confusion.diagonal(), self.confusion.sum(axis=0))

    @property
    def f_scores(self) -> Floats:
        """The harmonic mean of precision and recall of each class."""
        return _ratio(2 * self.confusion.diagonal(), self.observed + self.confusion.sum(axis=0))

    @property
    def g_means(self) -> Floats:
        """The geometric mean of recall and specificity of each class against the rest."""
        rest = self.confusion.sum() - self.observed
        return np.sqrt(self.recall * (1 - _ratio(self.confusion.sum(axis=0) - self.confusion.diagonal(), rest)))

    @property
    def accuracy(self) -> float:
        """The share of samples predicted rightly."""
        return float(self.confusion.trace() / self.confusion.sum())

    @property
    def f_score(self) -> float:
        """The mean of the classes' F scores."""
        return float(self.f_scores[self.observed > 0].mean())

    @property
    def g_mean(self) -> float:
        """The geometric mean of the classes' recalls: 0 as soon as one class is never recognised."""
        recall = self.recall[self.observed > 0]
        return float(np.exp(np.log(recall).mean())) if recall.all() else 0.0

    @property
    def kappa(self) -> float:
        """Cohen's kappa: accuracy beyond that of guesses with the same class shares. NaN if those are always right."""
        chance = float(self.observed @ self.confusion.sum(axis=0) / self.confusion.sum() ** 2)
        return (self.accuracy - chance) / (1 - chance) if chance < 1 else np.nan

    @property
    def commonest_share(self) -> float:
        """The accuracy of always answering with the commonest class."""
        return float(self.observed.max() / self.confusion.sum())

    def columns(self) -> dict[str, Array]:
        """A row for all classes together, whose recall is the accuracy, then one for each with its confusions."""
        overall = (self.observed.sum(), self.accuracy, self.accuracy, self.f_score, self.g_mean)
        each = (self.observed, self.precision, self.recall, self.f_scores, self.g_means)
        names = ("n", "precision", "recall", "f_score", "g_mean")
        columns = {"class": np.array(["(all)", *self.labels])}
        columns |= {name: np.r_[first, rest] for name, first, rest in zip(names, overall, each, strict=True)}
        return columns | {
            f"as_{label}": np.r_[row.sum(), row] for label, row in zip(self.labels, self.confusion.T, strict=True)
        }


def score_classes(observed: Array, predicted: Array) -> ClassScores:
    """Compare two arrays of text labels."""
    labels = ordered_labels(np.r_[observed, predicted])
    confusion = np.zeros((len(labels), len(labels)), int)
    np.add.at(confusion, (class_numbers(observed, labels), class_numbers(predicted, labels)), 1)
    return ClassScores(labels, confusion)


def _ratio(part: Array, whole: Array) -> Floats:
    return np.divide(part, whole, out=np.full(len(part), np.nan), where=whole > 0)
