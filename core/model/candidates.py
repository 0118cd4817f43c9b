"""The recipes that a comparison tries: methods, crossed with residual kriging, tuning and variable sets."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..errors import InputError, listing
from ..learners.catalogue import LEARNERS, PRESET_LEARNERS, find_learner
from ..spatial.variogram import KrigingSettings
from .hybrid import hybrid_recipe
from .recipe import AUTOMATIC, FOREST_KRIGING, ORDINARY_KRIGING, REGRESSION_KRIGING, Recipe
from .spatial_variables import AUTOCORRELATION, REGIONALIZATION

MOST_CANDIDATES = 400
USUAL_METHODS = ("kriging", "linear", "regressionkriging", "random_forest", "randomforestkriging", "xgboost")

VARIABLE_SETS = {
    "covariates": (),
    "autocorrelation": AUTOCORRELATION,
    **{key: (key,) for key in REGIONALIZATION},
    "all": AUTOCORRELATION + REGIONALIZATION,
}
RESIDUALS = {"without": (False,), "with": (True,), "both": (False, True)}


@dataclass(frozen=True)
class Method:
    """A learner, or a mapping algorithm's preset of one."""

    title: str
    preset: Recipe


METHODS = {
    "kriging": Method("Ordinary kriging", ORDINARY_KRIGING),
    "regressionkriging": Method("Regression kriging", REGRESSION_KRIGING),
    "randomforestkriging": Method("Random forest kriging", FOREST_KRIGING),
    **{key: Method(row.title, Recipe(key)) for key, row in (LEARNERS | PRESET_LEARNERS).items()},
    "automap": Method(PRESET_LEARNERS["automap"].title, AUTOMATIC),
    "gwrxgboost": Method("GWR-XGBoost", hybrid_recipe({}, {}, None)),
}


@dataclass(frozen=True)
class Candidate:
    """A recipe to validate. Each fold trains on `share` per cent of the groups that it has for training."""

    name: str
    method: str
    variable_set: str
    recipe: Recipe
    share: float = 100.0


def make_candidates(
    base: Recipe,
    methods: Sequence[str],
    residuals: str = "without",
    variable_sets: Sequence[str] = ("covariates",),
    shares: Sequence[float] = (),
) -> list[Candidate]:
    """Every distinct combination, on all the training samples and on each of `shares` per cent of them.

    `base` gives what all have in common. If it is tuned, each learner is also tried with its defaults.
    """
    for chosen, valid in ((methods, METHODS), ([residuals], RESIDUALS), (variable_sets, VARIABLE_SETS)):
        if unknown := [key for key in chosen if key not in valid]:
            raise InputError(f"{listing(unknown)} cannot be compared. Choose from {listing(valid, 40)}.")
    if not all(1 < share <= 100 for share in shares):
        raise InputError("TRAINING_SHARES are per cent above 1 and up to 100, such as 90, 70, 50, 30.")
    whole: list[Candidate] = []
    for choice in itertools.product(methods, variable_sets, ("none", base.tuning), RESIDUALS[residuals]):
        candidate = _candidate(base, *choice)
        if all(candidate.recipe != other.recipe for other in whole):
            whole.append(candidate)
    candidates = [replace(each, share=share) for share in sorted({100.0, *shares}, reverse=True) for each in whole]
    if len(candidates) > MOST_CANDIDATES:
        raise InputError(f"That makes {len(candidates):,} models, and the limit is {MOST_CANDIDATES}. Choose fewer.")
    return candidates


def _candidate(base: Recipe, key: str, variable_set: str, tuning: str, krige: bool) -> Candidate:
    preset = METHODS[key].preset
    learner = find_learner(preset.learner)
    if not learner.needs_covariates:  # the mean, kriging and automap would not be themselves with more added
        variable_set, krige = "covariates", False
    if preset.learner == "mean":
        base = replace(base, spatial_variables=(), selection=())
    variables = base.spatial_variables + preset.spatial_variables + VARIABLE_SETS[variable_set]
    recipe = replace(
        base,
        learner=preset.learner,
        transform=preset.transform if base.transform == "none" else base.transform,
        spatial_variables=tuple(dict.fromkeys(variables)),
        tuning=tuning if learner.space else "none",
        kriging=(base.kriging or KrigingSettings()) if krige or preset.kriging else None,
    )
    additions = {
        f" + {variable_set} variable{'s' * (len(VARIABLE_SETS[variable_set]) > 1)}": variable_set != "covariates",
        " + kriged residuals": krige and not preset.kriging,
        ", tuned": recipe.tuning != "none",
    }
    name = METHODS[key].title + "".join(words for words, applies in additions.items() if applies)
    return Candidate(name, key, variable_set, recipe)
