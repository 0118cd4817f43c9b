"""XGBoost, with plain trees or with dropout (DART)."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from .. import job
from ..arrays import Array, Floats, Integers
from ..libraries import xgboost
from .base import Predictor, Settings, Trained, Training
from .boosting import Boosted, BoostedClasses
from .fitting import inner_splits
from .routing import LEAF
from .scaling import magnified, standardised
from .settings import Option, resolve
from .trees import Trees

MOST_ROWS_FOR_EXACT_SPLITS = 2000
# The inner error must fall by this share to count as progress: class probabilities improve a little for ever.
PROGRESS = 1e-3
SHARE = (0.01, 1.0)
PENALTY = (0.0, 1e6)

TREE_OPTIONS = {
    "n_estimators": Option(1000, (1, 10_000)),
    "early_stopping_rounds": Option(30, (0, 10_000), words=(None,)),
    "learning_rate": Option("auto", real=(1e-4, 1), words=("auto",)),
    "max_depth": Option(4, (1, 14)),
    "min_child_weight": Option("auto", real=PENALTY, words=("auto",)),
    "subsample": Option(0.7, real=SHARE),
    "colsample_bytree": Option(1.0, real=SHARE),
    "colsample_bylevel": Option(0.5, real=SHARE),
    "colsample_bynode": Option(1.0, real=SHARE),
    "gamma": Option(0.0, real=PENALTY),
    "reg_alpha": Option(0.0, real=PENALTY),
    "reg_lambda": Option(1.0, real=PENALTY),
}
DART_OPTIONS = {
    **TREE_OPTIONS,
    "n_estimators": Option(100, (1, 2000)),
    "early_stopping_rounds": Option(None, (0, 2000), words=(None,)),
    "learning_rate": Option(0.1, real=(1e-4, 1)),
    "rate_drop": Option(0.1, real=(0, 1)),
    "skip_drop": Option(0.5, real=(0, 1)),
    "sample_type": Option("uniform", words=("uniform", "weighted")),
    "normalize_type": Option("tree", words=("tree", "forest")),
}


@dataclass(frozen=True)
class ExtremeBoosting:
    """Trains one of XGBoost's boosters."""

    booster: str
    options: Mapping[str, Option]

    def __call__(self, training: Training, settings: Settings) -> Trained:
        """Find the number of rounds on the inner folds, then train on every row.

        `details` then holds `best_iteration` (the rounds kept) and, for each round tried, `training_rmse` and
        `validation_rmse`: of the target, or of the class probabilities.
        """
        parameters = self._parameters(training, settings)
        rounds, patience = parameters.pop("n_estimators"), parameters.pop("early_stopping_rounds")
        x, factors = magnified(training.x)
        y: Array
        if training.class_count:
            present, y = np.unique(training.y, return_inverse=True)
            mean, spread = 0.0, 1.0
            parameters.update(objective="multi:softprob", num_class=max(len(present), 2), base_score=0.5)
        else:
            y, mean, spread = standardised(training.y)
            parameters.update(objective="reg:squarederror", base_score=0.0)

        held_out, details = None, {}
        if patience and (splits := inner_splits(training)):
            rounds, held_out, curves = _stop_early(parameters, x, y, splits, rounds, patience)
            details = {
                "best_iteration": rounds,
                "training_rmse": curves[:, 0] * spread,
                "validation_rmse": curves[:, 1] * spread,
            }
        data = xgboost.DMatrix(x, y, nthread=1)
        booster = _booster_class()(parameters, [data])
        for step in range(rounds):
            job.checkpoint()
            booster.update(data, step)
        outputs = trees_of(booster, factors)

        predictor: Predictor
        if not training.class_count:
            predictor = Boosted(outputs[0].scaled(spread), mean)
            return Trained(predictor, None if held_out is None else held_out[:, 0] * spread + mean, details=details)
        scores = dict(zip(present.tolist(), outputs, strict=False))
        predictor = BoostedClasses(tuple(map(scores.get, range(training.class_count))))
        if held_out is not None:
            shares = held_out[:, : len(present)]
            held_out = shares / shares.sum(axis=1, keepdims=True) @ np.eye(training.class_count)[present]
        return Trained(predictor, held_out, details=details)

    def _parameters(self, training: Training, settings: Settings) -> dict[str, Any]:
        is_small = len(training.y) <= MOST_ROWS_FOR_EXACT_SPLITS
        # A row weighs 1 in regression but at most 0.5 among classes, and far less in a rare class.
        automatic = {
            "min_child_weight": 0.1 if training.class_count else 3.0,
            "learning_rate": 0.05 if is_small and not training.class_count else 0.15,
        }
        chosen = resolve(self.options, settings, **automatic)
        # Without seed_per_iteration, the boosters of one thread would share a random stream.
        fixed = {"nthread": 1, "verbosity": 0, "seed": training.seed, "seed_per_iteration": True}
        method = "exact" if is_small and chosen["colsample_bynode"] == 1 else "hist"
        return {**chosen, **fixed, "booster": self.booster, "tree_method": method}


@cache
def _booster_class() -> Any:
    class Unnamed(xgboost.Booster):  # type: ignore[misc]
        def _assign_dmatrix_features(self, data: Any) -> None:
            """Our columns have no names. Comparing them in every round makes threads queue for the interpreter."""

    return Unnamed


def _stop_early(
    parameters: dict[str, Any], x: Floats, y: Array, splits: list[tuple[Integers, Integers]], most: int, patience: int
) -> tuple[int, Floats, Floats]:
    """Boost on all inner folds in step. Gives the best round count, its held-out predictions, and the RMSE curves."""
    wanted = np.eye(parameters["num_class"])[y] if "num_class" in parameters else y[:, None]
    everything = xgboost.DMatrix(x, nthread=1)
    data = [xgboost.DMatrix(x[kept], y[kept], nthread=1) for kept, _ in splits]
    boosters = [_booster_class()(parameters, [part, everything]) for part in data]
    predicted, rows, fold = np.empty((len(splits), *wanted.shape)), np.arange(len(y)), np.empty(len(y), int)
    for number, (_, held) in enumerate(splits):
        fold[held] = number
    curves: list[tuple[float, float]] = []
    best, best_error, best_held_out = 0, np.inf, wanted
    for step in range(most):
        for booster, part, own in zip(boosters, data, predicted, strict=True):
            job.checkpoint()
            booster.update(part, step)
            own[:] = booster.predict(everything, validate_features=False).reshape(wanted.shape)
        held_out = predicted[fold, rows]
        squares, held_squares = np.square(predicted - wanted).sum(), np.square(held_out - wanted).sum()
        error = np.sqrt(held_squares / wanted.size)
        curves.append((np.sqrt(max(squares - held_squares, 0) / wanted.size / (len(splits) - 1)), error))
        if error < best_error * (1 - PROGRESS):
            best, best_error, best_held_out = step, error, held_out
        if step - best >= patience:
            break
    return best + 1, best_held_out, np.array(curves)


def trees_of(booster: Any, factors: Floats | None = None) -> list[Trees]:
    """The trees of each of a booster's outputs. `factors` are those by which `magnified` multiplied its columns."""
    saved = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]
    model = saved.get("gbtree", saved)["model"]
    weights = saved.get("weight_drop") or model.get("weight_drop") or np.ones(len(model["trees"]))
    outputs = np.array(model["tree_info"])
    return [
        _converted([(model["trees"][t], weights[t]) for t in np.flatnonzero(outputs == output)], factors)
        for output in range(outputs.max() + 1)
    ]


def _converted(trees: list[tuple[dict[str, Any], float]], factors: Floats | None) -> Trees:
    nodes, starts = [], [0]
    for tree, weight in trees:
        # Pruning leaves unused nodes behind, so follow the links from the root.
        reached = [0]
        for node in reached:
            condition, cover = tree["split_conditions"][node], tree["sum_hessian"][node]
            if tree["left_children"][node] < 0:
                nodes.append((LEAF, 0, LEAF, LEAF, condition * weight, cover))
            else:
                nodes.append((tree["split_indices"][node], condition, len(reached), len(reached) + 1, 0, cover))
                reached += [tree["left_children"][node], tree["right_children"][node]]
        starts.append(len(nodes))
    table = np.array(nodes, np.float64)
    feature = table[:, 0].astype(np.int32)
    limit = (table[:, 1] / (1 if factors is None else factors[feature])).astype(np.float32)
    return Trees(
        np.array(starts, np.int64),
        feature,
        np.nextafter(limit, np.float32(-np.inf)),  # XGBoost sends a value at the limit to the right
        table[:, 2:4].astype(np.int32),
        table[:, 4:5].copy(),
        table[:, 5].astype(np.float32),
    )


XGBOOST = ExtremeBoosting("gbtree", TREE_OPTIONS)
XGBOOST_DART = ExtremeBoosting("dart", DART_OPTIONS)
