"""Validated maps as a user of scikit-learn, XGBoost and PyKrige would make them, on all cores."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ...core import job
from ...core.arrays import Array, Floats, Integers
from ...core.learners.fitting import library_warnings_ignored
from ...core.libraries import Library, pykrige, sklearn, xgboost
from ...core.raster import RasterFile, Tile, map_tiles
from ..core_calls import default_folds, samples_of
from ..harness import MadeSurvey, timed
from . import Peer, agreeing
from .rasters import read_map

joblib: Any = Library("joblib")

ENSEMBLE = "scikit-learn's Gaussian processes and forests"

# From covariates and locations to (bands, sites); and from covariates, locations and the target to that.
Predict = Callable[[Floats, Floats], Floats]
Fit = Callable[[Floats, Floats, Array], Predict]


def matrix_of(survey: MadeSurvey) -> Floats:
    return np.column_stack(list(survey.covariates.values()))


def fold_numbers(survey: MadeSurvey) -> Integers:
    """The folds that an algorithm makes by default."""
    return default_folds(samples_of(survey)).number


def write_peer_map(survey: MadeSurvey, predict: Predict, bands: int, path: Path) -> None:
    """Our own tiles, threads and GeoTIFFs, so that only the models differ."""

    def on_tile(tile: Tile) -> list[Floats]:
        shape = tile.values.shape[1:]
        x, xy = tile.values.reshape(len(tile.values), -1).T, tile.grid.centres(*np.indices(shape).reshape(2, -1))
        blocks = job.parallel_map(lambda rows: predict(x[rows], xy[rows]), job.blocks(len(x), 16_384))
        return [np.hstack(list(blocks)).reshape(bands, *shape)]

    map_tiles(on_tile, survey.stack(), [RasterFile(path, [str(band) for band in range(bands)])])


def validate(fit: Fit, survey: MadeSurvey, y: Array) -> tuple[float, Floats]:
    """The seconds and the (bands, samples) held-out predictions, by processes that have already started."""
    x, xy, folds = matrix_of(survey), survey.xy, fold_numbers(survey)
    held = [np.flatnonzero(folds == fold) for fold in np.unique(folds)]

    def predict_fold(rows: Integers) -> Floats:
        return fit(*(np.delete(each, rows, axis=0) for each in (x, xy, y)))(x[rows], xy[rows])

    with joblib.Parallel(job.available_cores()) as processes:
        processes(map(joblib.delayed(predict_fold), held[: job.available_cores()]))
        seconds, parts = timed(lambda: processes(map(joblib.delayed(predict_fold), held)))
    return seconds, np.hstack(parts)[:, np.argsort(np.concatenate(held))]


def mapping_peer(
    name: str, fit: Fit, survey: MadeSurvey, y: Array, ours: str, least: float, goal: float = 2, validated: bool = True
) -> Peer:
    """Validate, fit and map. The bands of our map at `ours` must correlate with its first ones by `least`."""
    path = Path(ours).with_name("peer.tif")

    def fit_and_map() -> None:
        x = matrix_of(survey)
        predict = fit(x, survey.xy, y)
        write_peer_map(survey, predict, len(predict(x[:2], survey.xy[:2])), path)

    def run() -> tuple[float, object]:
        with job.single_threaded_blas():
            return (validate(fit, survey, y)[0] if validated else 0.0) + timed(fit_and_map)[0], path

    return Peer(name, run, lambda _: [agreeing(*pair, least) for pair in zip(read_map(ours), read_map(path))], goal)  # noqa: B905


def grown_forest(x: Floats, y: Floats, **more: Any) -> Any:
    """With the settings of our `random_forest`."""
    tried = max(round(x.shape[1] / 3), 2)
    return sklearn.ensemble.RandomForestRegressor(500, max_features=tried, min_samples_split=5, **more).fit(x, y)


def fit_forest_kriging(x: Floats, xy: Floats, y: Floats) -> Predict:
    """The prediction and the kriging's standard deviation."""
    forest = grown_forest(x, y, oob_score=True)
    kriging = pykrige.OrdinaryKriging(*xy.T, y - forest.oob_prediction_, "exponential", nlags=15, weight=True)

    def predict(x: Floats, xy: Floats) -> Floats:
        residual, variance = kriging.execute("points", *xy.T)
        return np.array([forest.predict(x) + residual, np.sqrt(np.abs(variance))])

    return predict


def fit_xgboost(x: Floats, xy: Floats, y: Floats) -> Predict:
    """With the settings of our `xgboost`, and its rounds from five inner folds."""
    settings = {"eta": 0.05, "max_depth": 4, "min_child_weight": 3, "subsample": 0.7, "colsample_bylevel": 0.5}
    settings |= {"tree_method": "exact", "nthread": 1, "base_score": y.mean()}  # type: ignore[dict-item]
    data = xgboost.DMatrix(x, y, nthread=1)
    curves = xgboost.cv(settings, data, 1000, nfold=5, early_stopping_rounds=30, as_pandas=False)
    booster = xgboost.train(settings, data, len(curves["test-rmse-mean"]))
    return lambda x, _: booster.inplace_predict(x)[None]


def fit_ensemble(x: Floats, xy: Floats, y: Floats) -> Predict:
    """The mean of members like automap's: three Gaussian processes over place and covariates, and two forests."""
    processes, ensemble = sklearn.gaussian_process, sklearn.ensemble
    scale = sklearn.preprocessing.StandardScaler().fit(np.hstack([x, xy])).transform
    inputs, noise = scale(np.hstack([x, xy])), processes.kernels.WhiteKernel(0.2)
    lengths = np.full(inputs.shape[1], 3.0)
    members = [
        *(
            processes.GaussianProcessRegressor(1.0 * processes.kernels.Matern(lengths, nu=nu) + noise, normalize_y=True)
            for nu in (0.5, 1.5, 2.5)
        ),
        ensemble.RandomForestRegressor(250, max_features=0.3),
        ensemble.ExtraTreesRegressor(250, max_features=0.8, min_samples_leaf=2),
    ]
    with library_warnings_ignored():
        for member in members:
            member.fit(inputs, y)

    def predict(x: Floats, xy: Floats) -> Floats:
        scores = scale(np.hstack([x, xy]))
        return np.mean([member.predict(scores) for member in members], axis=0)[None]

    return predict
