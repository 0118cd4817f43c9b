"""A recipe fitted to a survey and validated beside its baselines: all that a mapping run learns before it maps."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from .. import job
from ..data import Samples
from ..model.applicability import fit_applicability
from ..model.fit import Model, fit
from ..model.products import Request
from ..model.recipe import Recipe
from ..spatial.variogram import KrigingSettings
from .crossvalidation import Evaluation, evaluate
from .folds import Folds
from .metrics import METRICS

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

    def score_columns(self) -> dict[str, list[object]]:
        """The score table, a row for each model."""
        evaluations = self.evaluations.values()
        columns: dict[str, list[object]] = {"model": list(self.evaluations)}
        columns["n"] = [len(evaluation.observed) for evaluation in evaluations]
        return columns | {key: [evaluation.scores[key] for evaluation in evaluations] for key in METRICS}


def standard_baselines(recipe: Recipe, samples: Samples) -> dict[str, Recipe]:
    """The mean, and ordinary kriging on the recipe's own scale unless the recipe is just that."""
    plain = Recipe(minimum=recipe.minimum, maximum=recipe.maximum, seed=recipe.seed)
    if samples.sites.xy is None or recipe.learner == "mean":
        return {MEAN: plain}
    return {MEAN: plain, KRIGING: replace(plain, transform=recipe.transform, kriging=KrigingSettings())}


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
    with job.stage("Fitting the model", 0, 0.2 if folds else 1):
        model = fit(recipe, samples)
    evaluations = {}
    if folds is not None:
        with job.stage(f"Validating by {folds.description}", 0.2, 0.85):
            evaluations[title] = evaluate(recipe, samples, folds, request, explain)
        with job.stage("Validating the baselines", 0.85, 1):
            for name, baseline in baselines.items():
                bare = (
                    samples.with_columns({}) if baseline.learner == "mean" and samples.sites.xy is not None else samples
                )
                evaluations[name] = evaluate(baseline, bare, folds, request)
    if explain:
        training = model.training
        importance = evaluations[title].importance() if evaluations else {}
        weights = np.array([importance.get(source, 0.0) for source in training.sources])
        numbers = np.full(len(samples), -1) if folds is None else folds.number
        model = replace(model, applicability=fit_applicability(training, weights, numbers))
    return Study(title, model, evaluations)
