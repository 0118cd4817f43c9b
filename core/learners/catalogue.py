"""Every learner, as one row. Menus, help and the manual are made from these rows."""

from ..errors import InputError, listing
from . import (
    boosting,
    cascade,
    ensemble,
    extreme_boosting,
    forest,
    geographic,
    linear,
    neighbours,
    network,
    support_vectors,
)
from .base import Learner
from .settings import Range

LEAF_SIZE = Range(1, 20, log=True)
COLUMN_SHARE = Range(0.1, 1.0)
FOREST_SPACE = {"max_features": COLUMN_SHARE, "min_samples_leaf": LEAF_SIZE}
XGBOOST_SPACE = {
    "learning_rate": Range(0.02, 0.3, log=True),
    "max_depth": Range(2, 8),
    "min_child_weight": Range(0.1, 20.0, log=True),
    "subsample": Range(0.4, 1.0),
    "colsample_bylevel": COLUMN_SHARE,
    "reg_lambda": Range(0.1, 30.0, log=True),
}
NETWORK_SPACE = {"hidden_layer_sizes": Range(2, 24, log=True), "alpha": Range(0.03, 100.0, log=True)}

_ROWS: tuple[Learner, ...] = (
    Learner(
        "linear",
        "Linear regression",
        "Ordinary least squares. For few samples, few covariates and straight-line effects.",
        linear.train_linear,
    ),
    Learner(
        "pls",
        "Partial least squares",
        "A linear model for many correlated covariates, such as spectra. Picks its components by cross-validation.",
        linear.train_pls,
        options=linear.PLS_OPTIONS,
    ),
    Learner(
        "random_forest",
        "Random forest",
        "A safe first choice: finds curves and interactions, and needs no tuning. Stays within the sampled values.",
        forest.RANDOM_FOREST,
        classification=True,
        space=FOREST_SPACE,
        options=forest.RANDOM_FOREST.options,
    ),
    Learner(
        "extra_trees",
        "Extremely randomised trees",
        "A forest with random split points, which gives smoother maps.",
        forest.EXTRA_TREES,
        classification=True,
        space=FOREST_SPACE,
        options=forest.EXTRA_TREES.options,
    ),
    Learner(
        "gbdt",
        "Gradient-boosted trees",
        "Small trees that each correct the ones before. Gains more from tuning than a forest does.",
        boosting.train_gbdt,
        space={
            "n_estimators": Range(50, 500, log=True),
            "learning_rate": Range(0.01, 0.2, log=True),
            "max_depth": Range(1, 7),
            "subsample": Range(0.4, 1.0),
            **FOREST_SPACE,
        },
        options=boosting.GBDT_OPTIONS,
    ),
    Learner(
        "adaboost",
        "AdaBoost",
        "The weighted median of trees that concentrate on the hard samples. Sensitive to outliers.",
        boosting.train_adaboost,
        space={
            "n_estimators": Range(30, 200, log=True),
            "learning_rate": Range(0.01, 1.0, log=True),
            "loss": ("linear", "square", "exponential"),
            "max_depth": Range(2, 10),
            "max_features": COLUMN_SHARE,
        },
        options=boosting.ADABOOST_OPTIONS,
    ),
    Learner(
        "xgboost",
        "XGBoost",
        "Regularised boosting that stops when its inner folds stop improving. Strong from some hundreds of samples.",
        extreme_boosting.XGBOOST,
        classification=True,
        space=XGBOOST_SPACE,
        options=extreme_boosting.TREE_OPTIONS,
    ),
    Learner(
        "xgboost_dart",
        "XGBoost with dropout (DART)",
        "Boosting that leaves out random earlier trees in each round, so that no tree dominates. Slower to train.",
        extreme_boosting.XGBOOST_DART,
        space={**XGBOOST_SPACE, "rate_drop": Range(0.0, 0.3), "skip_drop": Range(0.3, 0.9)},
        options=extreme_boosting.DART_OPTIONS,
    ),
    Learner(
        "neural_network",
        "Neural network",
        "One hidden layer with weight decay. Gives smooth maps.",
        network.NEURAL_NETWORK,
        space=NETWORK_SPACE,
        options=network.NETWORK_OPTIONS,
    ),
    Learner(
        "averaged_networks",
        "Averaged neural networks",
        "The mean of five networks from different starting weights, which is steadier than one.",
        network.AVERAGED_NETWORKS,
        space=NETWORK_SPACE,
        options=network.AVERAGED_OPTIONS,
    ),
    Learner(
        "deep_forest",
        "Deep forest",
        "Up to four layers of forests, each reading the held-out predictions of the layer before.",
        cascade.train_deep_forest,
        space=FOREST_SPACE,
        options=cascade.CASCADE_OPTIONS,
    ),
    Learner(
        "svm",
        "Support vector machine",
        "Radial kernel for a property, cubic for classes. Good with few samples and many covariates.",
        support_vectors.train_svm,
        classification=True,
        space={"C": Range(0.1, 100.0, log=True), "gamma": Range(1e-4, 1.0, log=True)},
        options=support_vectors.SVM_OPTIONS,
    ),
    Learner(
        "subspace_knn",
        "Subspace k-nearest neighbours",
        "The most similar samples, judged 30 times on a random half of the covariates.",
        neighbours.train_subspace_knn,
        classification=True,
        space={"n_neighbors": Range(1, 25, log=True), "max_features": COLUMN_SHARE},
        options=neighbours.SUBSPACE_OPTIONS,
    ),
    Learner(
        "bagged_trees",
        "Bagged trees",
        "A forest whose every split may use any covariate. For a few strong covariates among many weak ones.",
        forest.BAGGED_TREES,
        classification=True,
        space={"min_samples_leaf": LEAF_SIZE, "max_samples": Range(0.3, 1.0)},
        options=forest.BAGGED_TREES.options,
    ),
)
LEARNERS: dict[str, Learner] = {row.key: row for row in _ROWS}

MEAN = Learner("mean", "Mean", "The mean of the samples.", linear.train_mean, needs_covariates=False)
# Rows that have an algorithm of their own, and so are in no menu of learners.
PRESET_LEARNERS: dict[str, Learner] = {row.key: row for row in (MEAN, *geographic.ROWS, *ensemble.ROWS)}


def learners_for(classification: bool) -> dict[str, Learner]:
    """The rows that users may choose for classes, or for a numeric property."""
    return {key: row for key, row in LEARNERS.items() if row.classification or not classification}


def find_learner(key: str, classification: bool = False) -> Learner:
    """The row with this key, if it suits the task."""
    row = LEARNERS.get(key) or PRESET_LEARNERS.get(key)
    if row is not None and (row.classification or not classification):
        return row
    task = "classes" if classification else "a numeric property"
    problem = f"There is no learner '{key}'" if row is None else f"The learner '{key}' cannot predict {task}"
    raise InputError(f"{problem}. For {task}, choose one of {listing(learners_for(classification))}.")
