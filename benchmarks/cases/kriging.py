"""Kriging, forest kriging and saved models."""

import os
import subprocess
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ...core import job
from ...core.arrays import Floats
from ...core.data import Sites
from ...core.libraries import pykrige, sklearn
from ...core.model.fit import Model, fit
from ...core.model.mapping import map_model, produce_at
from ...core.model.products import Request
from ...core.model.recipe import FOREST_KRIGING, ORDINARY_KRIGING, REGRESSION_KRIGING, Recipe
from ...core.model.storage import SavedModel, load_model, save_model
from ...core.raster import Frame, RasterFile, Stack, open_bands
from ...core.spatial.kriging import fit_kriging
from ...core.spatial.variogram import KrigingSettings, empirical_variogram
from ...core.validation.crossvalidation import evaluate
from ...core.validation.folds import FoldSettings, make_folds
from ...tools import demo
from ..core_calls import samples_of
from ..harness import CRS, Bench, MadeSurvey, Outcome, Setup, Timing, make_survey, timed
from ..measure import whole_command
from ..peers import run_r

FIXED = KrigingSettings("exponential", nugget=0.5, partial_sill=4.0, range=800.0)

GSTAT = """samples <- read("samples.bin", 3); cells <- read("cells.bin", 2); model <- vgm(4, "Exp", 800, 0.5)
seconds <- system.time(k <- krige(V3 ~ 1, ~V1 + V2, samples, cells, model, nmax = 32, debug.level = 0))
finish(seconds, c(k$var1.pred, k$var1.var))"""

LOAD = """import os, sys, time, qgis.core, qgis.testing
qgis.testing.start_app(cleanup=False); sys.path.append(qgis.core.QgsApplication.pkgDataPath() + "/python/plugins")
from processing.core.Processing import Processing; Processing.initialize(); start = time.perf_counter()
import soilmap; plugin = soilmap.classFactory(None); plugin.initProcessing()
print(time.perf_counter() - start, flush=True); os._exit(0)"""


def _cells(survey: MadeSurvey) -> Floats:
    return survey.grid.centres(*np.divmod(np.arange(survey.grid.cells), survey.grid.width))


def _write(model: Model, stack: Stack, folder: Path, *products: str) -> None:
    files = {key: RasterFile(folder / f"{key}.tif", model.products()[key].bands) for key in products}
    map_model(model, Frame(CRS), stack, files, Request())


def _first_band(path: Path) -> Floats:
    return Stack.of(open_bands(path)[:1]).read().ravel().astype(float)


def _kriging_race(bench: Bench, survey: MadeSurvey, neighbours: int, theirs: Floats) -> tuple[float, str]:
    """Our time from samples to written rasters, calibrated intervals included, and the gap to their answer."""
    recipe = Recipe(kriging=replace(FIXED, neighbours=neighbours))
    fit(recipe, samples_of(survey).take(slice(100)))

    def ours() -> None:
        _write(fit(recipe, samples_of(survey)), survey.stack(), bench.folder, "prediction", "uncertainty")

    seconds = timed(ours)[0]
    mean, sd = (_first_band(bench.folder / f"{key}.tif") for key in ("prediction", "uncertainty"))
    gaps = np.abs(mean / theirs[0] - 1).max(), np.abs(sd**2 / theirs[1] - 1).max()
    if gaps[0] > 1e-6 or gaps[1] > 1e-4:
        raise RuntimeError(f"The answers differ: {gaps}")
    return seconds, f"means to {gaps[0]:.0e}, variances to {gaps[1]:.0e}"


def against_pykrige(bench: Bench) -> list[Outcome]:
    survey = make_survey(bench, 500, bench.side(1_000_000), 0)
    cells, variogram = _cells(survey), {"psill": 4.0, "nugget": 0.5, "range": 3 * 800.0}

    def theirs() -> Floats:
        kriging = pykrige.OrdinaryKriging(*survey.xy.T, survey.columns["target"], "exponential", variogram)
        return np.hstack([kriging.execute("points", *cells[rows].T) for rows in job.blocks(len(cells), 10_000)])

    seconds, answer = timed(theirs)
    ours, agreement = _kriging_race(bench, survey, 0, answer)
    return [Outcome("Kriging with variance, 500 samples, 1M cells", ours, "PyKrige", seconds, 5, agreement)]


def against_gstat(bench: Bench) -> list[Outcome]:
    survey = make_survey(bench, 10_000, bench.side(1_000_000), 0)
    table = np.column_stack([survey.xy, survey.columns["target"]])
    seconds, answer = run_r(bench.folder, "gstat", GSTAT, samples=table, cells=_cells(survey))
    ours, agreement = _kriging_race(bench, survey, 32, answer.reshape(2, -1))
    return [
        Outcome("Kriging with variance, 10,000 samples, 32 neighbours, 1M cells", ours, "gstat", seconds, 10, agreement)
    ]


def forest_kriging(bench: Bench) -> list[Outcome]:
    """Ours goes from files to a file; scikit-learn is handed the cells in memory, and writes nothing."""
    survey = make_survey(bench, 1000, bench.side(4_000_000), 15)
    model = fit(FOREST_KRIGING, samples_of(survey))
    forest = sklearn.ensemble.RandomForestRegressor(500, max_features=1 / 3, min_samples_split=6, n_jobs=job.threads())
    forest.fit(model.training.x, model.training.y)
    x = np.ascontiguousarray(survey.stack().read().reshape(15, -1).T)
    seconds, theirs = timed(lambda: forest.predict(x))
    model.produce(samples_of(survey).sites, Request())
    ours = timed(lambda: _write(model, survey.stack(), bench.folder, "prediction"))[0]
    agreement = np.corrcoef(_first_band(bench.folder / "prediction.tif"), theirs)[0, 1]
    if agreement < 0.8:
        raise RuntimeError(f"The maps differ: r = {agreement}")
    title = "Forest with kriged residuals, 1,000 samples, 15 covariates, 4M cells"
    return [Outcome(title, ours, "scikit-learn's forest alone", seconds, 2, f"r = {agreement:.2f}")]


def two_threads(bench: Bench) -> list[Outcome]:
    survey = make_survey(bench, 1000, bench.side(2_000_000), 8)
    model, seconds = fit(FOREST_KRIGING, samples_of(survey)), {}
    for threads in (2, 1, 2):  # the first run compiles
        with job.running(job.Job(threads)):
            seconds[threads] = timed(lambda: _write(model, survey.stack(), bench.folder, "prediction", "uncertainty"))[
                0
            ]
    return [
        Outcome("Forest kriging with uncertainty, 2M cells, on two threads", seconds[2], "one thread", seconds[1], 1.7)
    ]


def plugin_load(bench: Bench) -> list[Outcome]:
    """From the second start on, when Python has kept the bytecode."""
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    command = [sys.executable, "-c", LOAD]
    runs = [subprocess.run(command, env=variables, capture_output=True, text=True, check=True) for _ in range(3)]
    return [Outcome("Loading the plugin", min(float(run.stdout.split()[-1]) for run in runs), "time allowed", 0.2, 1)]


def meuse_command(bench: Bench) -> list[Outcome]:
    whole_command("randomforestkriging", demo.parameters(bench.folder))
    seconds = whole_command("randomforestkriging", demo.parameters(bench.folder))[0]
    return [Outcome("`randomforestkriging` on Meuse with report, whole command", seconds, "time allowed", 10, 1)]


def _mapping(recipe: Recipe, covariates: int) -> Callable[[Bench], Setup]:
    def prepare(bench: Bench) -> Setup:
        survey = make_survey(bench, 300, bench.side(250_000), max(covariates, 1))
        samples, stack = samples_of(survey), survey.stack()
        outputs = {"OUTPUT": bench.folder / "map.tif", "OUTPUT_UNCERTAINTY": bench.folder / "sd.tif"}
        grid: dict[str, Any] = {"COVARIATES": survey.rasters} if covariates else {"TEMPLATE": survey.rasters[0]}

        def core() -> None:
            if folds := make_folds(samples, FoldSettings()):
                evaluate(recipe, samples, folds)
            used = samples if covariates else samples.with_columns({})
            _write(fit(recipe, used), stack, bench.folder, "prediction", "uncertainty")

        size = f"300 samples, {covariates} covariates, {survey.grid.cells:,} cells, validated"
        return Setup(size, {"INPUT": survey.points, "TARGET": "target", **grid, **outputs}, core)

    return prepare


def _saved(bench: Bench, survey: MadeSurvey) -> Path:
    path = bench.folder / "model.soilmodel"
    save_model(SavedModel(fit(FOREST_KRIGING, samples_of(survey).take(slice(300))), Frame(CRS), ("target",)), path)
    return path


def _predict(bench: Bench) -> Setup:
    survey = make_survey(bench, 300, bench.side(500_000), 8)
    path = _saved(bench, survey)
    parameters = {"MODEL": path, "COVARIATES": survey.rasters, "OUTPUT": bench.folder / "map.tif"}

    def core() -> None:
        model: Any = load_model(path).model
        _write(model, survey.stack(), bench.folder, "prediction")

    return Setup(f"forest kriging, 8 covariates, {survey.grid.cells:,} cells", parameters, core)


def _points(algorithm: str) -> Timing:
    def prepare(bench: Bench) -> Setup:
        survey = make_survey(bench, round(10_000 * bench.scale), 1000, 8)
        parameters = {"INPUT": survey.points, "COVARIATES": survey.rasters, "OUTPUT": bench.folder / "out.gpkg"}
        model = _saved(bench, survey) if algorithm == "predictpoints" else None

        def core() -> None:
            columns = dict(zip(survey.covariates, survey.stack().sample(survey.xy), strict=True))
            if model:
                produce_at(load_model(model).model, Sites(survey.xy, columns), Request(("prediction", "uncertainty")))

        return Setup(f"{len(survey.xy):,} points, 8 covariates", parameters | ({"MODEL": model} if model else {}), core)

    return Timing(algorithm, prepare)


def _variogram(bench: Bench) -> Setup:
    survey = make_survey(bench, round(1000 * bench.scale), 1000, 0)

    def core() -> None:
        fit_kriging(survey.xy, survey.columns["target"], KrigingSettings())
        empirical_variogram(survey.xy, survey.columns["target"], directional=True)

    parameters = {"INPUT": survey.points, "TARGET": "target", "OUTPUT": bench.folder / "lags.csv"}
    return Setup(f"{len(survey.xy):,} samples", parameters, core)


RACES = (against_pykrige, against_gstat, forest_kriging, two_threads, meuse_command, plugin_load)
TIMINGS = (
    Timing("kriging", _mapping(ORDINARY_KRIGING, 0)),
    Timing("regressionkriging", _mapping(REGRESSION_KRIGING, 8)),
    Timing("randomforestkriging", _mapping(FOREST_KRIGING, 8)),
    Timing("predict", _predict),
    _points("predictpoints"),
    _points("extractcovariates"),
    Timing("variogram", _variogram),
)
