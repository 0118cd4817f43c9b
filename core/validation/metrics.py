"""Scores of held-out predictions of a numeric property."""

from typing import Any

import numpy as np

from ..arrays import Floats

# Each score's name in reports, and its definition.
METRICS = {
    "me": ("ME", "mean of predicted minus observed: above 0, the map overestimates"),
    "mae": ("MAE", "mean absolute error"),
    "rmse": ("RMSE", "root of the mean squared error"),
    "r2": ("R²", "1 - SSE/SST: 1 is perfect, 0 is no better than the mean of the observations, and it can be negative"),
    "squared_correlation": ("r²", "squared Pearson correlation, which is blind to bias and so flatters"),
    "ccc": ("CCC", "Lin's concordance: agreement with the 1:1 line, from -1 to 1"),
    "picp": ("PICP", "share of the observations that lie inside their prediction interval"),
    "width": ("Width", "mean width of those intervals"),
}


def score(
    observed: Floats, predicted: Floats, lower: Floats | None = None, upper: Floats | None = None
) -> dict[str, float]:
    """All of `METRICS`, pooled over the rows; NaN where one is undefined."""

    def ratio(numerator: Any, denominator: Any) -> float:
        return float(numerator / denominator) if denominator > 0 else np.nan

    errors = predicted - observed
    spread_observed, spread_predicted = (np.var(v) if np.ptp(v) > 0 else 0.0 for v in (observed, predicted))
    covariance = np.mean((observed - observed.mean()) * (predicted - predicted.mean()))
    scores = {
        "me": float(errors.mean()),
        "mae": float(np.abs(errors).mean()),
        "rmse": float(np.sqrt(np.mean(errors**2))),
        "r2": 1 - ratio(np.mean(errors**2), spread_observed),
        "squared_correlation": ratio(covariance**2, spread_observed * spread_predicted),
        "ccc": ratio(2 * covariance, spread_observed + spread_predicted + errors.mean() ** 2),
        "picp": np.nan,
        "width": np.nan,
    }
    if lower is not None and upper is not None:
        slack = 1e-9 * np.abs(observed)
        scores["picp"] = float(np.mean((observed >= lower - slack) & (observed <= upper + slack)))
        scores["width"] = float(np.mean(upper - lower))
    return scores
