"""Means over depth intervals, by the equal-area quadratic spline or by thickness. Depths are centimetres."""

import numpy as np

from .. import job
from ..arrays import Floats, Integers
from ..errors import InputError
from .horizons import without_overlaps

DEFAULT_SMOOTHING = 0.1
DEFAULT_COVERAGE = 0.5
MOST_HORIZONS = 1000


def interval_means(
    profile: Integers,
    top: Floats,
    bottom: Floats,
    values: Floats,
    intervals: Floats,
    count: int,
    smoothing: float | None = DEFAULT_SMOOTHING,
    coverage: float = DEFAULT_COVERAGE,
) -> Floats:
    """(count profiles, intervals, k) means of the (n, k) `values` of horizons sorted by profile and top.

    With `smoothing` None they are weighted by thickness; else the spline also bridges gaps. Nothing is extrapolated:
    a mean is over the part of the interval that the profile reaches, and NaN if that share is below `coverage`.
    A horizon with any NaN is left out.
    """
    known = np.isfinite(values).all(axis=1)
    profile, top, bottom, values = without_overlaps(profile[known], top[known], bottom[known], values[known])
    numbers, starts, sizes = np.unique(profile, return_index=True, return_counts=True)
    if sizes.max(initial=0) > MOST_HORIZONS:
        raise InputError(
            f"A profile has {sizes.max():,} horizons; the limit is {MOST_HORIZONS:,}. Check the profile field."
        )
    means = np.full((count, len(intervals), values.shape[1]), np.nan)
    for size in np.unique(sizes):  # profiles with as many horizons are solved together
        alike = np.flatnonzero(sizes == size)
        for block in job.blocks(len(alike), 1_000_000 // (size * (size + len(intervals)))):
            job.checkpoint()
            rows = starts[alike[block], None] + np.arange(size)
            if smoothing is None or size == 1:
                pieces = top[rows], bottom[rows], values[rows][None]
            else:
                pieces = _spline(top[rows], bottom[rows], values[rows], smoothing)
            means[numbers[alike[block]]] = _integrate(*pieces, intervals, coverage)
    return means


def _spline(top: Floats, bottom: Floats, y: Floats, smoothing: float) -> tuple[Floats, Floats, Floats]:
    """Polynomials in the depth below each piece's top: a quadratic in each horizon and a line in each gap.

    They minimise mean((y - horizon means)^2) + smoothing * integral(slope^2), after Bishop and others (1999).
    """
    count, n = top.shape
    thickness, gap = bottom - top, top[:, 1:] - bottom[:, :-1]
    at = np.arange(n - 1)
    # Solving for the slopes at the boundaries keeps the system tridiagonal and valid with no smoothing.
    penalty = 6 * n * smoothing
    system = np.zeros((count, n - 1, n - 1))
    system[:, at, at] = 2 * (thickness[:, :-1] + thickness[:, 1:]) + 6 * gap + 2 * penalty
    system[:, at[1:], at[:-1]] = system[:, at[:-1], at[1:]] = thickness[:, 1:-1] - penalty
    slopes = np.pad(np.linalg.solve(system, 6 * np.diff(y, axis=1)), ((0, 0), (1, 1), (0, 0)))
    upper, lower, depth = slopes[:, :-1], slopes[:, 1:], thickness[..., None]
    fitted = y + n * smoothing * (lower - upper)
    curve = (lower - upper) / (2 * depth)
    start = fitted - upper * depth / 2 - curve * depth**2 / 3
    end = start + upper * depth + curve * depth**2
    in_gaps = np.stack([end, lower, np.zeros_like(end)])[:, :, :-1]
    coefficients = np.concatenate([np.stack([start, upper, curve]), in_gaps], axis=2)
    return np.hstack([top, bottom[:, :-1]]), np.hstack([bottom, top[:, 1:]]), coefficients


def _integrate(top: Floats, bottom: Floats, coefficients: Floats, intervals: Floats, coverage: float) -> Floats:
    """Exact means of (powers, profiles, pieces, k) polynomials over the intervals."""
    low, high = (np.clip(end[:, None], top[:, None], bottom[:, None]) - top[:, None] for end in intervals.T)
    total = sum((high**power - low**power) / power @ term for power, term in enumerate(coefficients, 1))
    reached = (high - low).sum(axis=2)
    enough = reached >= np.maximum(coverage * np.diff(intervals).T - 1e-6, 1e-6)
    return total / np.where(enough, reached, np.nan)[..., None]
