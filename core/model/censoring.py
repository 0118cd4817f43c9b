"""Values for non-detects: what each is expected to be, given that it lies below its limit.

A censored (Tobit) regression on the covariates and on the neighbouring samples gives every non-detect a distribution.
Its mean below the limit stands in for the value. The scale on which errors are normal is chosen by likelihood.
"""

from dataclasses import dataclass

import numpy as np

from .. import job
from ..arrays import Flags, Floats
from ..errors import InputError
from ..libraries import scipy

POWERS = (0.0, 0.25, 0.5, 1.0)
# Concentrations are usually lognormal, so another power must raise the log-likelihood by this much (5 % level).
EVIDENCE = 1.92
FEWEST_DETECTED = 3
NEIGHBOURS = 8
MOST_COMPONENTS = 20
PROBABILITIES = (np.arange(32) + 0.5) / 32


@dataclass(frozen=True)
class _Tobit:
    mean: Floats
    sd: float
    completed: Floats
    log_likelihood: float


def impute(values: Floats, censored: Flags, x: Floats | None, xy: Floats | None) -> Floats:
    """`values` with each censored row, which holds its limit, replaced by its expected value below that limit.

    `x` is (n, covariates) numbers and `xy` (n, 2) metres; either may be None.
    """
    values = np.asarray(values, float)
    if not censored.any():
        return values
    if len(np.unique(values[~censored])) < FEWEST_DETECTED:
        raise InputError(
            f"{censored.sum():,} of the {len(values):,} samples are non-detects, and fewer than {FEWEST_DETECTED} "
            "different values were measured: too few to model."
        )
    positive = (values >= 0).all() and (values[censored] > 0).all()
    # A reported zero is itself below some limit, and has no logarithm.
    floored = np.where(values == 0, values[values > 0].min(), values) if positive else values
    below = censored | (floored != values)
    design = _components(x, len(values), int((~below).sum()) // 5)
    fits = {power: _fit(floored, below, design, xy, power) for power in (POWERS if positive else (None,))}
    power = max(fits, key=lambda power: fits[power].log_likelihood + EVIDENCE * (power == 0))
    fit = fits[power]

    mean, limit = fit.mean[censored, None], _forward(values[censored, None], power)
    log_share = scipy.special.log_ndtr((limit - mean) / fit.sd) + np.log(PROBABILITIES)
    quantiles = np.minimum(mean + fit.sd * scipy.special.ndtri(np.exp(np.maximum(log_share, -700))), limit)
    quantiles = np.where(log_share > -700, quantiles, limit)
    result = values.copy()
    result[censored] = np.minimum(_backward(quantiles, power).mean(axis=1), values[censored])
    if positive:  # a later logarithm must not meet a zero
        result[censored] = np.maximum(result[censored], 0.01 * values[censored])
    return result


def _forward(values: Floats, power: float | None) -> Floats:
    return values if power is None else np.log(values) if power == 0 else values**power / power


def _backward(values: Floats, power: float | None) -> Floats:
    return values if power is None else np.exp(values) if power == 0 else np.maximum(values * power, 0) ** (1 / power)


def _components(x: Floats | None, count: int, most: int) -> Floats:
    """The standardised covariates, or their leading components where the detected samples cannot support them all."""
    if x is None or not x.size:
        return np.empty((count, 0))
    x = np.asarray(x, float)
    x = x[:, np.isfinite(x).all(axis=0) & (x.std(axis=0) > 0)]
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    most = min(most, MOST_COMPONENTS)
    return x if x.shape[1] <= most else x @ np.linalg.svd(x, full_matrices=False)[2][:most].T


def _fit(values: Floats, below: Flags, design: Floats, xy: Floats | None, power: float | None) -> _Tobit:
    scaled = _forward(values, power)
    fit = _tobit(scaled, below, design)
    if xy is not None and len(values) > 2 * NEIGHBOURS:
        distance, index = scipy.spatial.cKDTree(xy).query(xy, NEIGHBOURS + 1)
        weights = 1 / (distance + 0.1 * distance[:, -1:] + 1e-9) ** 2 * (index != np.arange(len(xy))[:, None])
        weights /= weights.sum(axis=1, keepdims=True)
        trend = fit.mean
        for _ in range(2):
            nearby = (weights * (fit.completed - trend)[index]).sum(axis=1)
            fit = _tobit(scaled, below, np.column_stack([design, nearby / (nearby.std() or 1)]))
    jacobian = 0.0 if power is None else (power - 1) * np.log(values[~below]).sum()
    return _Tobit(fit.mean, fit.sd, fit.completed, fit.log_likelihood + jacobian)


def _tobit(scaled: Floats, below: Flags, design: Floats) -> _Tobit:
    """Maximum likelihood by expectation-maximisation. A unit ridge keeps a class of only non-detects finite."""
    job.checkpoint()
    design = design - design.mean(axis=0)
    solver = np.linalg.solve(design.T @ design + np.eye(design.shape[1]), design.T)
    completed, hidden = scaled.copy(), np.zeros(1)
    least = 1e-3 * scaled.std()
    for _ in range(200):
        mean = completed.mean() + design @ (solver @ completed)
        sd = max(np.sqrt((((completed - mean) ** 2).sum() + hidden.sum()) / len(scaled)), least)
        z = (scaled[below] - mean[below]) / sd
        log_below = scipy.special.log_ndtr(z)
        mills = np.exp(-0.5 * z**2 - 0.5 * np.log(2 * np.pi) - log_below)
        change = np.abs(mean[below] - sd * mills - completed[below]).max()
        completed[below] = mean[below] - sd * mills
        hidden = sd**2 * np.maximum(1 - mills * (z + mills), 0)
        if change < 1e-4 * sd:
            break
    measured = -0.5 * ((scaled - mean)[~below] / sd) ** 2 - np.log(sd)
    return _Tobit(mean, sd, completed, float(measured.sum() + log_below.sum()))
