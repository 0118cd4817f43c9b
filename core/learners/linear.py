"""The mean, least squares and partial least squares: all end as one coefficient for each column."""

from dataclasses import dataclass

import numpy as np

from .. import job
from ..arrays import Floats, Integers
from ..libraries import sklearn
from ..spatial.left_out import groups_by_size
from ..storable import require, storable
from .base import Predictor, Settings, Trained, Training
from .fitting import inner_splits, library_warnings_ignored
from .scaling import Scaling, standardised
from .settings import Option, resolve

# Directions weaker than this share of the strongest are rounding error in float32 rasters, not information.
RANK_TOLERANCE = 1e-6
MOST_COMPONENTS = 25
PLS_OPTIONS = {"n_components": Option("auto", (1, 200), words=("auto",))}


@storable
@dataclass(frozen=True)
class Linear(Predictor):
    """`intercept + (x - centre) @ coefficients`.

    For least squares, `|(x - centre) @ whitening|^2` is a site's leverage beyond that of the mean.
    """

    intercept: float
    centre: Floats
    coefficients: Floats
    whitening: Floats | None = None

    def __post_init__(self) -> None:
        require(self.centre.ndim == 1 and self.centre.shape == self.coefficients.shape, "coefficients do not match")

    def predict(self, x: Floats, xy: Floats | None) -> Floats:
        """(n,) predictions."""
        # einsum widens float32 in cache-sized pieces, where a matrix product would copy all of x first.
        return np.einsum("ij,j->i", x, self.coefficients) + (self.intercept - self.centre @ self.coefficients)

    def predict_with_variance(self, x: Floats, xy: Floats | None) -> tuple[Floats, Floats | None]:
        """Predictions, and for least squares the variance of a new observation in units of the residual variance."""
        if self.whitening is None:
            return self.predict(x, xy), None
        return self.predict(x, xy), 1 + np.square((x - self.centre) @ self.whitening).sum(axis=1)


def train_mean(training: Training, settings: Settings) -> Trained:
    """The mean of the target, whatever the covariates."""
    resolve({}, settings)
    y, zeros = training.y, np.zeros(training.x.shape[1])
    group = training.group_numbers
    others = len(y) - np.bincount(group)[group]
    held_out = (y.sum() - np.bincount(group, y)[group]) / others if others.all() else None
    return Trained(Linear(float(y.mean()), zeros, zeros), held_out)


def train_linear(training: Training, settings: Settings) -> Trained:
    """Ordinary least squares. Collinear columns share their effect (the solution of least norm)."""
    resolve({}, settings)
    scaling, mean = Scaling.of(training.x), float(training.y.mean())
    left, strength, right = np.linalg.svd(scaling.apply(training.x), full_matrices=False)
    kept = strength > RANK_TOLERANCE * strength.max(initial=0)
    basis, whitening = left[:, kept], right[kept].T / strength[kept] / scaling.spread[:, None]
    if kept.sum() >= len(basis) - 1:
        job.warn(
            f"With {training.x.shape[1]} covariate columns and {len(basis)} samples, least squares passes through "
            "every sample and predicts badly. Use the learner 'pls', or select covariates."
        )
    predictor = Linear(mean, scaling.centre, whitening @ (basis.T @ (training.y - mean)), whitening)
    residuals = training.y - predictor.predict(training.x, None)
    with_mean = np.column_stack([np.full(len(basis), len(basis) ** -0.5), basis])
    errors, variance = _leave_groups_out(with_mean, residuals, training.groups)
    details = {"residuals": residuals, "fitted": training.y - residuals}
    return Trained(predictor, None if errors is None else training.y - errors, variance, details)


def _leave_groups_out(basis: Floats, residuals: Floats, groups: Integers) -> tuple[Floats | None, Floats | None]:
    """Each row's error and relative variance without its group, or None if some group alone decides a coefficient."""
    errors, variance = np.empty((2, len(groups)))
    for rows in groups_by_size(groups):
        # With a group's rows of the basis as U S V', the inverse of I - H is I + U (S^2 / (1 - S^2)) U'.
        left, strength, _ = np.linalg.svd(basis[rows], full_matrices=False)
        if strength.max() > 1 - 1e-8:
            return None, None
        gain = strength**2 / (1 - strength**2)
        along = np.einsum("gik,gi->gk", left, residuals[rows])
        errors[rows] = residuals[rows] + np.einsum("gik,gk->gi", left, gain * along)
        variance[rows] = 1 + np.einsum("gik,gk->gi", left**2, gain)
    return errors, variance


def train_pls(training: Training, settings: Settings) -> Trained:
    """Partial least squares on standard scores, by default with the fewest components within 1 % of the best."""
    asked = resolve(PLS_OPTIONS, settings)["n_components"]
    splits = inner_splits(training)
    if asked != "auto" or not splits:
        path = _pls_path(training, 1 if asked == "auto" else asked)
        return Trained(path[-1], details={"components": len(path)})
    most = min(MOST_COMPONENTS, training.x.shape[1])
    held_out = np.empty((most, len(training.y)))
    for kept, held in splits:
        path = _pls_path(training.take(kept), most)
        held_out[:, held] = [path[min(k, len(path) - 1)].predict(training.x[held], None) for k in range(most)]
    rmse = np.sqrt(np.mean((held_out - training.y) ** 2, axis=1))
    best = int(np.argmax(rmse <= rmse.min() * 1.01))
    path = _pls_path(training, best + 1)
    return Trained(path[-1], held_out[best], details={"components": len(path), "component_rmse": rmse})


def _pls_path(training: Training, most: int) -> list[Linear]:
    """The models with 1, 2, ... components, from one fit: a later component does not change the earlier ones."""
    job.checkpoint()
    scaling, (y, mean, spread) = Scaling.of(training.x), standardised(training.y)
    scores = scaling.apply(training.x)
    strength = np.linalg.svd(scores, compute_uv=False)
    count = min(most, int(np.sum(strength > RANK_TOLERANCE * strength[0])))
    if count == 0 or np.abs(y @ scores).max() < 1e-9:
        return [Linear(mean, scaling.centre, np.zeros_like(scaling.centre))]
    with library_warnings_ignored():
        fitted = sklearn.cross_decomposition.PLSRegression(count, scale=False).fit(scores, y)
    path = np.cumsum(fitted.x_rotations_ * fitted.y_loadings_[0], axis=1).T * spread / scaling.spread
    return [Linear(mean, scaling.centre, coefficients) for coefficients in path]
