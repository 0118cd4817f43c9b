"""SHAP values of any predictor: how far each covariate moves a site's prediction from the base value."""

from collections.abc import Callable
from dataclasses import dataclass
from math import comb

import numpy as np

from .. import job
from ..arrays import Flags, Floats, Integers
from ..errors import InputError
from ..learners.base import Predictor
from ..learners.boosting import Boosted
from ..learners.linear import Linear
from ..learners.trees import Forest
from .tree_shap import expected_total, tree_contributions

Function = Callable[[Floats], Floats]

BACKGROUND_ROWS = 50
MOST_FOR_ALL_SUBSETS = 5
MOST_FOR_SAMPLING = 200
VALUES_AT_ONCE = 500_000


@dataclass(frozen=True)
class Explainer:
    """`base` plus a row of `contributions(x)`, which is (n, covariates), is that site's prediction."""

    base: float
    contributions: Function
    method: str


def exact_explainer(predictor: Predictor, owners: Integers) -> Explainer | None:
    """The explainer of a linear model or a sum of trees, else None. Column j belongs to covariate `owners[j]`."""
    if isinstance(predictor, Linear):
        weights = np.eye(owners.max() + 1)[owners] * predictor.coefficients[:, None]
        return Explainer(
            predictor.intercept, lambda x: (x - predictor.centre) @ weights, "exact, from the coefficients"
        )
    if isinstance(predictor, (Forest, Boosted)):
        trees = predictor.trees
        weight = 1 / len(trees) if isinstance(predictor, Forest) else 1.0
        return Explainer(
            predictor.offset + weight * expected_total(trees),
            lambda x: weight * tree_contributions(trees, x, owners),
            "exact, from the trees (path-dependent TreeSHAP)",
        )
    return None


def sampling_explainer(function: Function, x: Floats, owners: Integers, seed: int) -> Explainer:
    """Explain `function` by swapping covariates with those of background rows drawn from `x`.

    With few covariates, every subset is tried. Otherwise each background row takes one random order of the covariates
    and its reverse, which is exact for pairwise interactions. Every site gets the same orders, so maps have no speckle.
    """
    count = int(owners.max()) + 1
    if count > MOST_FOR_SAMPLING:
        raise InputError(
            f"SHAP values of this learner are limited to {MOST_FOR_SAMPLING} covariates, and it has {count:,}. "
            "Select covariates first, or explain a forest, XGBoost or 'pls'."
        )
    predicted = function(x)
    size = min(BACKGROUND_ROWS, len(x))
    # Evenly through the ranked predictions, so that the base value is close to their mean.
    chosen = np.argsort(predicted, kind="stable")[((np.arange(size) + 0.5) * len(x) / size).astype(int)]
    random = np.random.default_rng(seed)
    is_exact = count <= MOST_FOR_ALL_SUBSETS
    plans = [_all_subsets(count) if is_exact else _order_and_reverse(random.permutation(count)) for _ in chosen]

    def explain_block(sites: Floats) -> Floats:
        total = np.zeros((count, len(sites)))
        for row, (known, weights) in zip(x[chosen], plans, strict=True):
            job.checkpoint()
            mixed = np.where(known.T[owners, :, None], sites.T[:, None, :], row[:, None, None])
            total += weights @ function(mixed.reshape(len(owners), -1).T).reshape(len(known), -1)
        return total.T / size

    def contributions(sites: Floats) -> Floats:
        blocks = job.blocks(len(sites), min(VALUES_AT_ONCE // len(owners), 8192) // len(plans[0][0]))
        return np.concatenate(
            [np.empty((0, count)), *job.parallel_map(lambda rows: explain_block(sites[rows]), blocks)]
        )

    how = "over every subset of the covariates" if is_exact else f"estimated from {2 * size} orders of the covariates"
    return Explainer(float(predicted[chosen].mean()), contributions, f"{how}, against {size} background samples")


def _all_subsets(count: int) -> tuple[Flags, Floats]:
    """(subsets, covariates) flags of the known covariates, and the (covariates, subsets) weights of the predictions."""
    known = (np.arange(2**count)[:, None] >> np.arange(count)) & 1 == 1
    others = known.sum(axis=1, keepdims=True) - known
    ways = np.array([count * comb(count - 1, size) for size in range(count)])
    return known, (np.where(known, 1, -1) / ways[others]).T


def _order_and_reverse(order: Integers) -> tuple[Flags, Floats]:
    """The same for covariates that become known one by one in this order, and then unknown in the same order."""
    count = len(order)
    learning = np.argsort(order) < np.arange(count)[:, None]
    known = np.vstack([learning, ~learning])
    change = np.roll(known, -1, axis=0).astype(int) - known
    return known, (np.roll(change, 1, axis=0) - change).T / 2
