"""Cross-validation of a classifier."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from ..arrays import Array, Floats
from ..data import Samples, Sites
from ..model.class_labels import class_numbers, ordered_labels
from ..model.classifier import Classifier, fit_classifier
from ..model.recipe import Recipe
from .class_scores import ClassScores, score_classes
from .crossvalidation import HeldOut, cross_validate
from .folds import Folds


@dataclass(frozen=True)
class ClassEvaluation:
    """Held-out classes. `labels` are those of all the samples; one that a fold did not train on has probability 0."""

    held_out: HeldOut
    labels: tuple[str, ...]
    observed: Array

    @property
    def probabilities(self) -> Floats:
        """(classes, held-out rows)."""
        return self.held_out.values["probabilities"]

    @property
    def predicted(self) -> Array:
        return np.array(self.labels)[self.probabilities.argmax(axis=0)]

    @cached_property
    def scores(self) -> ClassScores:
        return score_classes(self.observed, self.predicted)


def evaluate_classifier(recipe: Recipe, samples: Samples, folds: Folds) -> ClassEvaluation:
    """Refit the whole recipe in every fold."""
    labels = ordered_labels(samples.target)

    def predict(model: Classifier, sites: Sites) -> dict[str, Array]:
        probabilities = np.zeros((len(labels), len(sites)))
        probabilities[class_numbers(np.array(model.labels), labels)] = model.probabilities(sites)
        return {"probabilities": probabilities}

    held_out = cross_validate(partial(fit_classifier, recipe), samples, folds, predict)
    return ClassEvaluation(held_out, labels, folds.tested(samples).target[held_out.rows])
