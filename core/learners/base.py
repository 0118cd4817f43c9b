"""What every learner takes and gives."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .. import job
from ..arrays import Array, Floats, Integers
from ..storable import storable

Settings = Mapping[str, Any]

INNER_FOLDS = 5


@storable
@dataclass(frozen=True)
class Training:
    """The numbers that a learner sees.

    `x` is (n, columns), complete and unscaled, with classes as 0/1 columns. `sources[j]` is the covariate behind the
    column `names[j]`; the two differ only for classes. `y` is the transformed target or, where `class_count` is not
    0, a class number from 0.
    """

    x: Floats
    y: Array
    xy: Floats | None
    groups: Integers
    names: tuple[str, ...]
    sources: tuple[str, ...]
    seed: int
    class_count: int = 0

    def take(self, rows: Array) -> "Training":
        """The training data of these rows."""
        xy = None if self.xy is None else self.xy[rows]
        return replace(self, x=self.x[rows], y=self.y[rows], xy=xy, groups=self.groups[rows])

    def keep(self, columns: Integers) -> "Training":
        """The training data with only these columns."""
        names, sources = (tuple(labels[j] for j in columns) for labels in (self.names, self.sources))
        return replace(self, x=self.x[:, columns], names=names, sources=sources)

    @property
    def group_numbers(self) -> Integers:
        """Each row's group, counted from 0 without gaps."""
        return np.unique(self.groups, return_inverse=True)[1]

    def inner_folds(self, count: int = INNER_FOLDS) -> Integers:
        """A seeded fold number for each row that keeps groups whole and ignores the target."""
        group = self.group_numbers
        return (np.random.default_rng(self.seed).permutation(group.max() + 1) % count)[group]


class Predictor:
    """A trained learner as plain arrays. Subclasses are `@storable` frozen dataclasses, safe to share by threads.

    `x` may be float32 or float64 and is usually column-major. A row's result must not depend on the thread count.
    """

    def predict(self, x: Floats, xy: Floats | None) -> Floats:
        """(n,) predictions, or (n, classes) probabilities."""
        raise NotImplementedError

    def predict_with_variance(self, x: Floats, xy: Floats | None) -> tuple[Floats, Floats | None]:
        """Predictions, and the learner's own measure of their variance if it has one. Calibration rescales it."""
        return self.predict(x, xy), None

    def estimate(
        self, x: Floats, xy: Floats | None, variance: bool, counts: Counter[str]
    ) -> tuple[Floats, Floats | None]:
        """Predictions, with variances if wanted. Sites that needed a special rule are added to `counts`."""
        return self.predict_with_variance(x, xy) if variance else (self.predict(x, xy), None)


@dataclass(frozen=True)
class Trained:
    """A predictor, and what training found out.

    `held_out` predicts each training row without its group (out-of-bag, or in closed form), where that comes cheaply;
    otherwise it is None and `cross_fit` supplies it. `details` is for the report and is not saved.
    """

    predictor: Predictor
    held_out: Floats | None = None
    held_out_variance: Floats | None = None
    details: Mapping[str, Any] = field(default_factory=dict)


Train = Callable[[Training, Settings], Trained]


@dataclass(frozen=True)
class Learner:
    """One row of the catalogue. `space` gives each tunable setting's `Range`, and `options` each setting's `Option`."""

    key: str
    title: str
    help: str
    train: Train
    classification: bool = False
    needs_covariates: bool = True
    needs_coordinates: bool = False
    space: Mapping[str, Any] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)


def cross_fit(train: Train, training: Training, settings: Settings) -> tuple[Floats, Floats | None]:
    """Predict each training row, with the variance if any, from a learner that has not seen its group."""
    folds = training.inner_folds()
    held = [np.flatnonzero(folds == fold) for fold in np.unique(folds)]

    def predict_fold(rows: Integers) -> tuple[Floats, Floats | None]:
        with job.quiet():
            predictor = train(training.take(folds != folds[rows[0]]), settings).predictor
        test = training.take(rows)
        return predictor.predict_with_variance(test.x, test.xy)

    means, variances = zip(*job.map_folds(predict_fold, held), strict=True)
    order = np.argsort(np.concatenate(held))
    has_variance = all(variance is not None for variance in variances)
    return np.concatenate(means)[order], np.concatenate(variances)[order] if has_variance else None
