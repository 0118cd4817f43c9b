"""Ranks covariates by several selection methods side by side."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..arrays import Array
from ..data import Samples
from ..learners.catalogue import find_learner
from .censoring import impute
from .class_labels import class_numbers, ordered_labels
from .classifier import check_classes
from .features import fit_features
from .recipe import Recipe
from .selection import Step, checked_methods, rank
from .transforms import fit_transform


def rank_covariates(recipe: Recipe, samples: Samples, target: str) -> list[Step]:
    """Apply each of the recipe's selection methods to all the covariates and spatial variables. Text is classes."""
    if samples.target.dtype.kind in "OU":
        check_classes(samples, target)
        labels = ordered_labels(samples.target)
        y: Array = class_numbers(samples.target, labels)
    else:
        values = impute(samples.target, samples.censored, None, None)
        transform = fit_transform(recipe.transform, values, recipe.minimum, recipe.maximum)
        labels, y = (), transform.forward(transform.clip(values))
    learner, keys = find_learner(recipe.learner, bool(labels)), checked_methods(recipe.selection)
    training = fit_features(replace(recipe, selection=()), learner, samples, y, len(labels))[1]
    return rank(training, keys, recipe.keep, learner, recipe.settings)


def ranking_columns(steps: Sequence[Step]) -> dict[str, Array]:
    """A row for each covariate, by mean rank. VIF ignores the target, so it counts only where it is the only method."""
    names = np.array(list(steps[0].scores))
    places = {step.method: {name: place for place, name in enumerate(step.ranked, 1)} for step in steps}
    counted = [key for key in places if key != "vif"] or ["vif"]
    mean_rank = np.array([np.mean([places[key][name] for key in counted]) for name in names])
    order = np.argsort(mean_rank, kind="stable")
    names = names[order]
    kept = {step.method: np.isin(names, step.kept).astype(int) for step in steps}
    columns = {"rank": np.arange(1, len(names) + 1), "covariate": names, "mean_rank": mean_rank[order]}
    columns["kept_by"] = np.sum(list(kept.values()), axis=0)
    for step in steps:
        scores = np.array([step.scores[name] for name in names])
        columns |= {
            step.method: np.where(np.isfinite(scores), scores, np.nan),
            f"kept_{step.method}": kept[step.method],
        }
    return columns
