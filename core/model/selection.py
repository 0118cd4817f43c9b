"""Chooses covariates from the training rows alone, so that validation repeats the choice in every fold."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from .. import job
from ..arrays import Floats, Integers
from ..errors import InputError, listing
from ..learners.base import Learner, Predictor, Settings, Training
from ..learners.catalogue import find_learner
from ..learners.fitting import as_columns
from .linear_selection import by_inflation, stepwise
from .relieff import relieff
from .scrambling import covariate_columns, scrambling_rises

IMPORTANCE_FOLDS = 3
SHUFFLED_ROWS = 500  # for each covariate in each fold
FEWEST_SHUFFLED = 30
WORK_VALUES = 10_000_000
RELIEF_SHARE = 0.1

# Each covariate's score, and the covariates kept.
Choice = tuple[dict[str, float], list[str]]
# `held_out_importance` by one learner.
Importance = Callable[[Training], tuple[float, dict[str, float]]]


@dataclass(frozen=True)
class Method:
    """A way to choose: `choose(training, keep, importance)`. `measure` says what its scores are."""

    title: str
    measure: str
    choose: Callable[[Training, int | None, Importance], Choice]
    higher_is_better: bool = True


@dataclass(frozen=True)
class Step:
    """What one method found: a score for each covariate that it saw, and those that it kept."""

    method: str
    scores: dict[str, float]
    kept: tuple[str, ...]

    @property
    def ranked(self) -> list[str]:
        """The covariates from best to worst, the kept ones first."""
        sign, kept = -1 if METHODS[self.method].higher_is_better else 1, set(self.kept)
        return sorted(self.scores, key=lambda name: (name not in kept, sign * self.scores[name]))


@dataclass(frozen=True)
class Selection:
    """The numbers of the columns kept, in their order, and the steps that chose them."""

    columns: Integers
    steps: tuple[Step, ...] = ()


def select(
    training: Training, methods: Iterable[str], keep: int | None, learner: Learner, settings: Settings
) -> Selection:
    """Apply the methods in the order of `METHODS`, each to what the one before kept. At least one covariate stays.

    The last method keeps at most `keep` covariates; with None it chooses how many.
    """
    keys = checked_methods(methods)
    columns: Integers = np.arange(len(training.names))
    steps, importance = [], _importance_by(learner, settings, training)
    for key in keys if len(columns) else ():
        steps.append(_step(key, training.keep(columns), keep if key == keys[-1] else None, importance))
        columns = _columns(training, steps[-1].kept)
    return Selection(columns, tuple(steps))


def rank(
    training: Training, methods: Iterable[str], keep: int | None, learner: Learner, settings: Settings
) -> list[Step]:
    """Apply each method to all the covariates."""
    keys, steps, importance = checked_methods(methods), [], _importance_by(learner, settings, training)
    for number, key in enumerate(keys if training.names else ()):
        with job.stage(METHODS[key].title, number / len(keys), (number + 1) / len(keys)):
            steps.append(_step(key, training, keep, importance))
    return steps


def _step(key: str, training: Training, keep: int | None, importance: Importance) -> Step:
    with job.quiet():
        scores, kept = METHODS[key].choose(training, keep, importance)
    return Step(key, scores, tuple(kept or list(scores)[:1]))


def _importance_by(learner: Learner, settings: Settings, whole: Training) -> Importance:
    """For some columns of `whole`. Elimination and permutation ask for the same ones, which are fitted once."""
    if not learner.needs_covariates:
        learner, settings = find_learner("random_forest", bool(whole.class_count)), {}
    known = {}

    def importance(training: Training) -> tuple[float, dict[str, float]]:
        if training.names not in known:
            known[training.names] = held_out_importance(training, learner, settings)
        return known[training.names]

    return importance


def checked_methods(methods: Iterable[str]) -> list[str]:
    """The methods in the order in which they apply."""
    wanted = set(methods)
    if unknown := sorted(wanted - set(METHODS)):
        raise InputError(f"There is no selection method {listing(unknown)}. Choose from {listing(METHODS)}.")
    return [key for key in METHODS if key in wanted]


def held_out_importance(training: Training, learner: Learner, settings: Settings) -> tuple[float, dict[str, float]]:
    """The held-out mean squared error (Brier score for classes), and its rise as each covariate is shuffled."""
    folds = training.inner_folds(IMPORTANCE_FOLDS)
    if not folds.any():
        raise InputError("Ranking covariates by a learner needs at least two locations or groups of samples.")

    def losses(fold: int) -> Floats:
        predictor = learner.train(training.take(folds != fold), settings).predictor
        return _shuffled_losses(predictor, training.take(folds == fold), training) * np.mean(folds == fold)

    loss, *rises = np.sum(job.map_folds(losses, np.unique(folds)), axis=0)
    return float(loss), dict(zip(covariate_columns(training.sources), map(float, rises), strict=True))


def _shuffled_losses(predictor: Predictor, test: Training, donors: Training) -> Floats:
    """The loss, then its rise for each covariate when that takes its values from random rows of `donors`."""
    random, work = np.random.default_rng(test.seed), len(set(test.sources)) * test.x.shape[1]
    # Few rows are repeated to steady the result. The work grows with the square of the columns, so spectra get fewer.
    count = np.clip(WORK_VALUES // work, FEWEST_SHUFFLED, max(len(test.y), SHUFFLED_ROWS))
    drawn = test.take(np.resize(random.permutation(len(test.y)), count))
    shuffled = donors.x[random.integers(len(donors.y), size=count)]
    rises = scrambling_rises(predictor.predict, drawn.x, drawn.xy, as_columns(drawn), shuffled, test.sources)
    errors = predictor.predict(test.x, test.xy).reshape(len(test.y), -1) - as_columns(test)
    return np.array([np.square(errors).sum(axis=1).mean(), *map(np.sum, rises.values())])


def _columns(training: Training, names: Iterable[str]) -> Integers:
    return np.flatnonzero(np.isin(training.sources, list(names)))


def _blocks(training: Training) -> dict[str, Floats]:
    return {name: training.x[:, columns] for name, columns in covariate_columns(training.sources).items()}


def _best(scores: dict[str, float], keep: int | None, least: float) -> Choice:
    """Where no score shows a use, the scores are no ground for dropping anything."""
    ranked = sorted(scores, key=lambda name: -scores[name])
    return scores, ranked[: keep or sum(score > least for score in scores.values()) or len(ranked)]


def _by_permutation(training: Training, keep: int | None, importance: Importance) -> Choice:
    return _best(importance(training)[1], keep, least=0.0)


def _by_relieff(training: Training, keep: int | None, _: Importance) -> Choice:
    weights = relieff(training)
    scores = {name: float(weights[columns].sum()) for name, columns in covariate_columns(training.sources).items()}
    return _best(scores, keep, least=RELIEF_SHARE * max(*scores.values(), 0.0))


def _by_elimination(training: Training, keep: int | None, importance: Importance) -> Choice:
    """Refit without the least important third (half, above 30) again and again, and keep the best set."""
    names = list(covariate_columns(training.sources))
    order, errors = list(names), []
    while True:
        loss, rises = importance(training.keep(_columns(training, names)))
        order[: len(names)] = sorted(names, key=lambda name: -rises[name])
        errors.append((loss, len(names)))
        if len(names) <= (keep or 1):
            break
        names = order[: max(len(names) // 2 if len(names) > 30 else len(names) * 2 // 3, keep or 1)]
    return {name: float(rank) for rank, name in enumerate(order, 1)}, order[: keep or min(errors)[1]]


METHODS = {
    "vif": Method(
        "Variance inflation",
        "VIF when dropped, or at the end",
        lambda training, keep, _: by_inflation(_blocks(training), keep),
        higher_is_better=False,
    ),
    "stepwise": Method(
        "Stepwise regression",
        "Fall in AICc, beside the covariates kept",
        lambda training, keep, _: stepwise(_blocks(training), as_columns(training), keep),
    ),
    "rfe": Method("Recursive elimination", "Place in the order of survival", _by_elimination, higher_is_better=False),
    "permutation": Method("Permutation importance", "Rise in held-out squared error when shuffled", _by_permutation),
    "relieff": Method("ReliefF", "ReliefF weight", _by_relieff),
}
