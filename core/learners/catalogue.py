"""Every learner, as one row. Menus, help and the manual are made from these rows."""

from ..errors import InputError, listing
from . import forest, linear
from .base import Learner
from .settings import LibraryLearner, Range

FOREST_SPACE = {"max_features": Range(0.1, 1.0), "min_samples_leaf": Range(1, 20, log=True)}

_ROWS: tuple[Learner, ...] = (
    LibraryLearner("linear", "Linear regression", "Ordinary least squares.", linear.train_linear),
    LibraryLearner(
        "random_forest",
        "Random forest",
        "A safe first choice.",
        forest.RANDOM_FOREST,
        classification=True,
        space=FOREST_SPACE,
        options=forest.RANDOM_FOREST.options,
    ),
    LibraryLearner(
        "extra_trees",
        "Extremely randomised trees",
        "Smoother than a random forest.",
        forest.EXTRA_TREES,
        classification=True,
        space=FOREST_SPACE,
        options=forest.EXTRA_TREES.options,
    ),
    LibraryLearner(
        "bagged_trees",
        "Bagged trees",
        "A forest whose splits may use any covariate.",
        forest.BAGGED_TREES,
        classification=True,
        space=FOREST_SPACE,
        options=forest.BAGGED_TREES.options,
    ),
)
LEARNERS: dict[str, Learner] = {row.key: row for row in _ROWS}

MEAN = LibraryLearner("mean", "Mean", "The mean of the samples.", linear.train_mean, needs_covariates=False)
# Rows that have an algorithm of their own, and so are in no menu of learners.
PRESET_LEARNERS: dict[str, Learner] = {row.key: row for row in (MEAN,)}


def learners_for(classification: bool) -> dict[str, Learner]:
    """The rows that users may choose for classes, or for a numeric property."""
    return {key: row for key, row in LEARNERS.items() if (row.classification if classification else row.regression)}


def find_learner(key: str, classification: bool = False) -> Learner:
    """The row with this key, if it suits the task."""
    row = LEARNERS.get(key) or PRESET_LEARNERS.get(key)
    if row is not None and (row.classification if classification else row.regression):
        return row
    task = "classes" if classification else "a numeric property"
    problem = f"There is no learner '{key}'" if row is None else f"The learner '{key}' cannot predict {task}"
    raise InputError(f"{problem}. For {task}, choose one of {listing(learners_for(classification))}.")
