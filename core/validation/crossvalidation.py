"""Cross-validation. It hands a fold's training samples to `fit` and its bare sites to `predict`, so nothing leaks."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np

from .. import job
from ..arrays import Array, Floats, Integers
from ..data import Samples, Sites
from ..errors import InputError, MissingPackageError
from ..model.censoring import impute
from ..model.distribution import Distribution
from ..model.fit import Model, fit
from ..model.products import Request
from ..model.recipe import Recipe
from ..model.scrambling import scrambling_rises
from .folds import Folds
from .metrics import score

Fitted = TypeVar("Fitted")

# Above this many samples, folds run one after another with the threads inside each, so that one model is in memory.
SIDE_BY_SIDE_UP_TO = 5000


@dataclass(frozen=True)
class HeldOut:
    """Results for the held-out `rows` of `folds.tested(samples)`, in that order.

    Each of `values` has the rows along its last axis. `notes` has what `inspect` gave for each fold.
    """

    folds: Folds
    rows: Integers
    fold: Integers
    values: dict[str, Array]
    notes: list[Any]


def cross_validate(
    fit_function: Callable[[Samples], Fitted],
    samples: Samples,
    folds: Folds,
    predict: Callable[[Fitted, Sites], Mapping[str, Array]],
    inspect: Callable[[Fitted, Samples, Samples], Any] | None = None,
) -> HeldOut:
    """Fit and predict in every fold. `inspect(model, training, held_out)` may then note anything about the fold.

    For any `Mappable`, `predict` can be `lambda model, sites: model.produce(sites, request).values`.
    """
    tested = folds.tested(samples)

    def run_fold(fold: int) -> tuple[Integers, Mapping[str, Array], Any]:
        training, rows = folds.split(samples, fold)
        with job.quiet():
            try:
                model = fit_function(training)
            except MissingPackageError:
                raise
            except InputError as error:
                raise InputError(f"In validation, on {len(training):,} training samples: {error}") from error
            return (
                rows,
                predict(model, tested.sites.take(rows)),
                inspect and inspect(model, training, tested.take(rows)),
            )

    if len(samples) <= SIDE_BY_SIDE_UP_TO:
        results = job.map_folds(run_fold, range(folds.count))
    else:
        results = []
        for fold in range(folds.count):
            results.append(run_fold(fold))
            job.progress((fold + 1) / folds.count)
    held, values, notes = zip(*results, strict=True)
    order = np.argsort(np.concatenate(held))
    joined = {key: np.concatenate([part[key] for part in values], axis=-1)[..., order] for key in values[0]}
    numbers = np.repeat(np.arange(folds.count), [len(rows) for rows in held])
    return HeldOut(folds, np.concatenate(held)[order], numbers[order], joined, list(notes))


@dataclass(frozen=True)
class FoldNote:
    """The learner's figures in one fold, and the rise in each output's squared error when a covariate is scrambled."""

    details: Mapping[str, Any]
    importance: Mapping[str, Floats]
    rows: int
    ranks: Floats


@dataclass(frozen=True)
class Evaluation:
    """Held-out predictions of a numeric property, in the target's units.

    `held_out.values` has `predicted`, `sd`, `lower`, `upper`, and `exceedance` if there is a threshold.
    """

    held_out: HeldOut
    observed: Floats

    @property
    def predicted(self) -> Floats:
        return self.held_out.values["predicted"]

    @cached_property
    def scores(self) -> dict[str, float]:
        return score(self.observed, self.predicted, self.held_out.values["lower"], self.held_out.values["upper"])

    def ranks(self) -> Floats:
        """For each held-out row, fold by fold, the probability that its model gave to a value at most the observed."""
        return np.concatenate([note.ranks for note in self.held_out.notes])

    def importance(self) -> dict[str, float]:
        """For each covariate, how much the RMSE rises when it is scrambled; empty unless it was asked for."""
        rises = rmse_rises(self.held_out.notes, self.scores["rmse"] ** 2)
        return {name: rise.item() for name, rise in rises.items()}


def rmse_rises(notes: Sequence[FoldNote], squares: Floats | float) -> dict[str, Floats]:
    """How much each output's RMSE rises when a covariate is scrambled, given its mean squared error."""
    rows = sum(note.rows for note in notes)
    rises = {
        name: sum(note.importance[name] * note.rows for note in notes if name in note.importance) / rows
        for name in dict.fromkeys(name for note in notes for name in note.importance)
    }
    return {name: np.sqrt(np.maximum(squares + rise, 0)) - np.sqrt(squares) for name, rise in rises.items()}


MOST_SCRAMBLED = 100  # covariates
SCRAMBLED_ROWS = 200  # in each fold


def observed_values(samples: Samples) -> Floats:
    """The targets to score against. A non-detect counts as the expected value below its limit, whatever the model."""
    return impute(samples.target, samples.censored, None, None)


def evaluate(
    recipe: Recipe,
    samples: Samples,
    folds: Folds,
    request: Request | None = None,
    explain: bool = False,
    fit_recipe: Callable[[Recipe, Samples], Model] | None = None,
) -> Evaluation:
    """Cross-validate a recipe. With `explain`, also find what `importance` and `ranks` need."""
    wanted = request or Request()

    def predict(model: Model, sites: Sites) -> dict[str, Array]:
        return _summary(model.distribution(sites), wanted)

    def inspect(model: Model, training: Samples, held: Samples) -> FoldNote:
        found = model.findings.details if model.findings else {}
        # The other details hold on to the fold's model.
        details = {name: value for name, value in found.items() if isinstance(value, (int, float, np.ndarray))}
        if not explain:
            return FoldNote(details, {}, len(held), np.empty(0))
        ranks = model.distribution(held.sites).rank(held.target, held.censored)
        return FoldNote(details, _scrambling_cost(model, training, held), len(held), ranks)

    held_out = cross_validate(partial(fit_recipe or fit, recipe), samples, folds, predict, inspect)
    return Evaluation(held_out, observed_values(folds.tested(samples))[held_out.rows])


def _summary(belief: Distribution, request: Request) -> dict[str, Array]:
    lower, upper = belief.interval(request.confidence)
    values = {"predicted": belief.mean, "sd": belief.sd, "lower": lower, "upper": upper}
    return values if request.threshold is None else values | {"exceedance": belief.exceedance(request.threshold)}


def rows_to_scramble(training: Samples, held: Samples, seed: int) -> tuple[Samples, Integers]:
    """Held-out samples, repeated if they are few, and for each the training row whose values it will be given."""
    random = np.random.default_rng(seed)
    drawn = held.take(np.resize(random.permutation(len(held)), min(SCRAMBLED_ROWS, 10 * len(held))))
    return drawn, random.integers(len(training), size=len(drawn))


def _scrambling_cost(model: Model, training: Samples, held: Samples) -> dict[str, Floats]:
    """The rise in squared error for each feature, spatial variables included."""
    sources = model.features.sources
    if not 0 < len(set(sources)) <= MOST_SCRAMBLED:
        return {}
    held, donors = rows_to_scramble(training, held, model.recipe.seed)

    def predict(x: Floats, xy: Floats | None) -> Floats:
        return model.transform.clip(model.transform.backward(model.estimate(x, xy)[0]))

    x = model.features.matrix(held.sites).astype(float)
    return scrambling_rises(predict, x, held.sites.xy, held.target, model.training.x[donors], sources)
