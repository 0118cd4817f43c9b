"""The smaller algorithms against the peers that do the same."""

import importlib

import numpy as np

from ...core import job
from ...core.arrays import Floats
from ...core.covariates.components import fit_components, write_components
from ...core.data import Samples, Sites
from ...core.libraries import sklearn
from ...core.model.fit import fit
from ...core.model.recipe import REGRESSION_KRIGING
from ...core.raster import RasterFile, Stack, open_bands, write_raster
from ...core.spatial.kriging import fit_kriging
from ...core.spatial.moran import Autocorrelation
from ...core.spatial.variogram import KrigingSettings, empirical_variogram
from ...tools import launch
from ..core_calls import samples_of, write_map
from ..harness import Bench, Outcome, make_survey, timed
from ..peers import agreeing, run_r

VARIOGRAM = """d <- read("samples.bin", 3)
seconds <- system.time({ v <- variogram(V3 ~ 1, ~V1 + V2, d); fit.variogram(v, vgm(c("Exp", "Sph", "Mat"))) })
finish(seconds, v$gamma)"""
DRIFT = """d <- read("samples.bin", 6); cells <- read("cells.bin", 5); f <- V6 ~ V3 + V4 + V5
seconds <- system.time({ m <- fit.variogram(variogram(f, ~V1 + V2, d), vgm("Exp"))
  k <- krige(f, ~V1 + V2, d, cells, m, debug.level = 0) })
finish(seconds, k$var1.pred)"""


def variograms(bench: Bench) -> list[Outcome]:
    """We fit by likelihood, and gstat by least squares on 15 points."""
    survey, outcomes = make_survey(bench, 4000, 1000, 0), []
    for count in (300, 4000):
        samples = samples_of(survey).take(slice(count))

        def ours(samples: Samples = samples) -> Floats:
            fit_kriging(survey.xy[: len(samples)], samples.target, KrigingSettings())
            return empirical_variogram(survey.xy[: len(samples)], samples.target)[0].semivariance

        with job.single_threaded_blas():  # as under Processing
            ours()
            seconds, found = timed(ours)
        theirs, expected = run_r(
            bench.folder, "gstat", VARIOGRAM, samples=np.column_stack([survey.xy[:count], samples.target])
        )
        title = f"Empirical variogram and fit of three shapes, {count:,} samples"
        outcomes.append(Outcome(title, seconds, "gstat", theirs, 2, agreeing(found, expected, 0.9999)))
    return outcomes


def regression_kriging(bench: Bench) -> list[Outcome]:
    survey = make_survey(bench, 300, bench.side(250_000), 3)
    samples, values = samples_of(survey), survey.stack().read().reshape(3, -1)
    fit(REGRESSION_KRIGING, samples).distribution(Sites(survey.xy, survey.covariates))
    seconds = timed(lambda: write_map(bench, survey, fit(REGRESSION_KRIGING, samples), "uncertainty"))[0]
    write_map(bench, survey, fit(REGRESSION_KRIGING, samples))
    cells = np.column_stack([survey.grid.centres(*np.divmod(np.arange(survey.grid.cells), survey.grid.width)), *values])
    table = np.column_stack([survey.xy, *survey.covariates.values(), samples.target])
    theirs, expected = run_r(bench.folder, "gstat", DRIFT, samples=table, cells=cells)
    agreement = agreeing(Stack.of(open_bands(bench.folder / "map.tif")).read(), expected, 0.95)
    return [
        Outcome("Regression kriging with variance, 300 samples, 250,000 cells", seconds, "gstat", theirs, 2, agreement)
    ]


def morans_i(bench: Bench) -> list[Outcome]:
    esda, weights = importlib.import_module("esda"), importlib.import_module("libpysal.weights")
    survey = make_survey(bench, 10_000, 1000, 0)
    xy, values = survey.xy, survey.columns["target"]
    Autocorrelation.of(xy[:50], values[:50], 8).overall(9)
    ours, found = timed(lambda: Autocorrelation.of(xy, values, 8).overall(9999).index)
    theirs, expected = timed(lambda: esda.Moran(values, weights.KNN(xy, 8), permutations=9999).I)
    if abs(found - expected) > 1e-9:
        raise RuntimeError(f"The answers differ: {found} and {expected}")
    return [Outcome("Moran's I, 10,000 samples, 9,999 permutations", ours, "esda", theirs, 2, "I to 1e-9")]


def components(bench: Bench) -> list[Outcome]:
    """Both read and write with our raster layer."""
    stack = make_survey(bench, 3, bench.side(2_000_000), 20).stack()
    files = [RasterFile(bench.folder / f"{name}.tif", list("abcde")) for name in ("ours", "theirs")]
    steps = sklearn.pipeline.make_pipeline(sklearn.preprocessing.StandardScaler(), sklearn.decomposition.PCA(5))

    def theirs() -> None:
        scores = steps.fit_transform(stack.read().reshape(20, -1).T)
        write_raster(files[1], stack.grid, scores.T.reshape(5, stack.grid.height, -1))

    seconds = timed(lambda: write_components(stack, fit_components(stack), 5, files[0]))[0], timed(theirs)[0]
    ours, expected = (Stack.of(open_bands(file.path)[:1]).read() for file in files)
    title = "Principal components, 20 bands, 2M cells"
    return [
        Outcome(
            title,
            seconds[0],
            "scikit-learn, in memory",
            seconds[1],
            2,
            agreeing(ours * np.sign(np.sum(ours * expected)), expected, 0.999),
        )
    ]


def extraction(bench: Bench) -> list[Outcome]:
    """Through `processing.run`. QGIS's own algorithm takes one raster, so it gets them stacked."""
    survey, path = make_survey(bench, 100_000, 1000, 8), bench.folder / "stack.tif"
    write_raster(RasterFile(path, list(survey.covariates)), survey.grid, survey.stack().read())
    jobs: dict[str, dict[str, object]] = {
        "extractcovariates": {"COVARIATES": [path]},
        "native:rastersampling": {"RASTERCOPY": path},
    }
    launch.start_qgis()
    seconds, last = [], []
    for name, raster in jobs.items():
        parameters = {"INPUT": survey.points, **raster, "OUTPUT": "memory:"}
        took, results = timed(lambda name=name, given=parameters: launch.run_in_process(name, given))  # type: ignore[misc]
        seconds.append(took)
        last.append(np.array([feature.attributes()[-1] for feature in results["OUTPUT"].getFeatures()]))
    title = "Extracting 8 covariates at 100,000 points"
    return [Outcome(title, seconds[0], "QGIS's raster sampling", seconds[1], 2, agreeing(last[0], last[1], 0.999999))]


RACES = (variograms, regression_kriging, morans_i, components, extraction)
TIMINGS = ()
