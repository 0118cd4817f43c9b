"""Held-out permutation importance of a saved model, from the samples that it holds."""

from dataclasses import replace

from .. import job
from ..errors import InputError
from ..validation.crossvalidation import Evaluation, evaluate
from ..validation.folds import FoldSettings, make_folds
from .explanation import Explanation


def evaluate_saved(explanation: Explanation, settings: FoldSettings) -> Evaluation | None:
    """Refit the model's recipe in folds of its own samples; None where that is not wanted or would not be honest."""
    recipe, samples = explanation.model.recipe, explanation.samples()
    if settings.scheme in ("field", "independent"):
        raise InputError(f"VALIDATION '{settings.scheme}' needs INPUT and a LEARNER in place of a saved MODEL.")
    if recipe.selection:
        job.warn(
            "The saved model holds only the covariates that it selected, so validating it again would flatter it. "
            "For permutation importance, give INPUT and a LEARNER in place of the MODEL."
        )
        return None
    folds = make_folds(samples, settings)
    return evaluate(replace(recipe, log_covariates=()), samples, folds, explain=True) if folds else None
