"""A model of classes: the recipe's encoding, selection, spatial variables and tuning, before a classifying learner."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .. import job
from ..arrays import Floats
from ..data import Samples, Sites
from ..errors import InputError, listing
from ..learners.base import Predictor
from ..learners.catalogue import find_learner
from ..storable import NOT_SAVED, require, storable
from .class_labels import class_codes, class_numbers, ordered_labels
from .encoding import Encoding
from .features import Features, fit_features
from .products import Mappable, Produced, Product, Request
from .recipe import Recipe
from .selection import Selection
from .tuning import Tuned, tune_and_train

MOST_CLASSES = 100


@storable
@dataclass(frozen=True)
class OneClass(Predictor):
    """The answer of a validation fold whose training samples are all of one class."""

    def predict(self, x: Floats, xy: Floats | None) -> Floats:
        return np.ones((len(x), 1))


@storable
@dataclass(frozen=True)
class Classifier(Mappable):
    """`labels` are the user's own, in the order of the probabilities. The last three fields are for the report."""

    recipe: Recipe
    labels: tuple[str, ...]
    features: Features
    predictor: Predictor
    selection: Selection | None = field(default=None, metadata=NOT_SAVED)
    tuned: Tuned | None = field(default=None, metadata=NOT_SAVED)
    details: Mapping[str, Any] = field(default_factory=dict, metadata=NOT_SAVED)

    def __post_init__(self) -> None:
        require(self.labels and all(isinstance(label, str) for label in self.labels), "it names no classes")

    @property
    def encodings(self) -> tuple[Encoding, ...]:
        return (self.features.encoding,)

    def probabilities(self, sites: Sites, counts: Counter[str] | None = None) -> Floats:
        """(classes, sites) probabilities, which add up to 1 at each site."""
        probabilities = self.predictor.predict(self.features.matrix(sites, counts), sites.xy).T
        require(len(probabilities) == len(self.labels), "its learner and its labels differ in number")
        return probabilities

    def products(self) -> dict[str, Product]:
        legend = dict(zip(class_codes(self.labels), self.labels, strict=True))
        return {
            "classes": Product(("predicted",), legend),
            "probabilities": Product(tuple(f"p_{label}" for label in self.labels)),
        }

    def produce(self, sites: Sites, request: Request) -> Produced:
        counts: Counter[str] = Counter()
        probabilities = self.probabilities(sites, counts)
        codes = np.array(class_codes(self.labels), float)[probabilities.argmax(axis=0)]
        return Produced({"classes": codes[None], "probabilities": probabilities}, counts)


def check_classes(samples: Samples, field_name: str) -> list[str]:
    """Refuse a target that cannot be classes, and give a sentence on any classes too rare to be validated."""
    labels = ordered_labels(samples.target)
    if len(labels) < 2:
        raise InputError(
            f"Every usable sample has the class {listing(labels)} in '{field_name}'. At least two are needed."
        )
    if len(labels) > MOST_CLASSES or (len(samples) > 10 and len(labels) > 0.6 * len(samples)):
        raise InputError(
            f"'{field_name}' has {len(labels):,} different values in {len(samples):,} samples, so it does not look "
            f"like classes (at most {MOST_CLASSES}). For a measured property use 'machinelearning' or 'automap'."
        )
    rare = [label for label in labels if len(np.unique(samples.groups[samples.target == label])) == 1]
    if not rare:
        return []
    return [
        f"The classes {listing(rare)} each occur in one location or group only. The model learns them, but "
        "validation cannot: when they are held out they count as errors."
    ]


def fit_classifier(recipe: Recipe, samples: Samples) -> Classifier:
    """Run the recipe's steps on these samples alone. It knows only the classes that they have."""
    learner = find_learner(recipe.learner, classification=True)
    labels = ordered_labels(samples.target)
    y = class_numbers(samples.target, labels)
    with job.single_threaded_blas():
        features, training, selection = fit_features(recipe, learner, samples, y, len(labels))
        if len(labels) == 1:
            return Classifier(recipe, labels, features, OneClass())
        tuned, trained = tune_and_train(learner, training, recipe)
    return Classifier(recipe, labels, features, trained.predictor, selection, tuned, trained.details)
