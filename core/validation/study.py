"""A recipe fitted to a survey and validated beside its baselines: all that a mapping run learns before it maps."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import numpy as np

from .. import job
from ..arrays import Array
from ..data import Samples
from ..model.applicability import fit_applicability
from ..model.fit import Model, fit
from ..model.products import Request
from ..model.recipe import Recipe
from ..spatial.variogram import KrigingSettings
from .crossvalidation import Evaluation, evaluate
from .folds import Folds
from .metrics import METRICS

Fitted = TypeVar("Fitted")
Evaluated = TypeVar("Evaluated")

MEAN, KRIGING = "Mean of the samples", "Ordinary kriging"


@dataclass(frozen=True)
class Study:
    """`evaluations` has this model under `title` first, then the baselines; it is empty without validation."""

    title: str
    model: Model
    evaluations: dict[str, Evaluation]

    @property
    def evaluation(self) -> Evaluation | None:
        return self.evaluations.get(self.title)

    def score_columns(self) -> dict[str, Array]:
        """The score table, a row for each model."""
        evaluations = self.evaluations.values()
        columns = {"model": np.array(list(self.evaluations)), "n": np.array([len(e.observed) for e in evaluations])}
        return columns | {key: np.array([each.scores[key] for each in evaluations]) for key in METRICS}


def standard_baselines(recipe: Recipe, samples: Samples) -> dict[str, Recipe]:
    """The mean, and ordinary kriging on the recipe's own scale unless the recipe is just that."""
    plain = Recipe(minimum=recipe.minimum, maximum=recipe.maximum, seed=recipe.seed)
    if samples.sites.xy is None or recipe.learner == "mean":
        return {MEAN: plain}
    return {MEAN: plain, KRIGING: replace(plain, transform=recipe.transform, kriging=KrigingSettings())}


def fit_and_validate(
    fit_model: Callable[[], Fitted], folds: Folds | None, validations: Mapping[str, Callable[[Folds], Evaluated]]
) -> tuple[Fitted, dict[str, Evaluated]]:
    """The model and, if there are folds, what each validation finds. The first is the model's own."""
    with job.stage("Fitting the model", 0, 0.2 if folds else 1):
        model = fit_model()
    if folds is None:
        return model, {}
    title, *baselines = validations
    with job.stage(f"Validating by {folds.description}", 0.2, 0.85):
        evaluations = {title: validations[title](folds)}
    with job.stage("Validating the baselines", 0.85, 1):
        return model, evaluations | {name: validations[name](folds) for name in baselines}


def run_study(
    title: str,
    recipe: Recipe,
    samples: Samples,
    folds: Folds | None,
    request: Request,
    baselines: Mapping[str, Recipe],
    explain: bool,
) -> Study:
    """Fit, then validate. With `explain`, also find the covariates' importance and the area of applicability."""
    validations = {title: partial(evaluate, recipe, samples, request=request, explain=explain)}
    for name, baseline in baselines.items():
        bare = samples.with_columns({}) if baseline.learner == "mean" and samples.sites.xy is not None else samples
        validations[name] = partial(evaluate, baseline, bare, request=request)
    model, evaluations = fit_and_validate(partial(fit, recipe, samples), folds, validations)
    if explain:
        training = model.training
        importance = evaluations[title].importance() if evaluations else {}
        weights = np.array([importance.get(source, 0.0) for source in training.sources])
        numbers = np.full(len(samples), -1) if folds is None else folds.number
        model = replace(model, applicability=fit_applicability(training, weights, numbers))
    return Study(title, model, evaluations)
