"""ReliefF against skrebate, six models against the clock, and the algorithms that select, compare and classify."""

import numpy as np

from ...core.data import Samples
from ...core.learners.base import Training
from ...core.model.candidates import USUAL_METHODS, make_candidates
from ...core.model.classifier import fit_classifier
from ...core.model.ranking import rank_covariates
from ...core.model.recipe import Recipe
from ...core.model.relieff import relieff
from ...core.model.selection import METHODS
from ...core.model.spatial_variables import AUTOCORRELATION, REGIONALIZATION
from ...core.model.variable_maps import fit_variable_maps
from ...core.raster import open_bands
from ...core.tables.table import Table
from ...core.validation.assessment import assess
from ...core.validation.comparison import Comparison, compare
from ..core_calls import default_folds, parameters_of, samples_of, write_map
from ..harness import CRS, Bench, Outcome, Setup, Timing, make_survey, timed

COMPARISON_LIMIT = 30.0  # seconds


def _compare(samples: Samples, methods: tuple[str, ...]) -> Comparison:
    return compare(make_candidates(Recipe(), methods), samples, default_folds(samples))


def relieff_against_skrebate(bench: Bench) -> list[Outcome]:
    from skrebate import ReliefF

    count, bands = 2 * round(250 * bench.scale**0.5), 2151
    y = np.arange(count) % 2
    x = bench.random().normal(size=(count, bands)).cumsum(axis=1) + 20 * np.outer(y, np.hanning(bands) ** 40)
    names = tuple(map(str, range(bands)))
    training = Training(x, y, None, np.arange(count), names, names, bench.seed, 2)
    relieff(training.take(np.arange(30)))
    ours, weights = timed(lambda: relieff(training, rank_scale=np.inf))  # skrebate has no rank weights
    theirs, peer = timed(lambda: ReliefF(n_neighbors=10, n_jobs=-1).fit(x, y))
    difference = np.abs(weights - peer.feature_importances_).max()
    if difference > 1e-6:
        raise AssertionError(f"The weights differ by {difference:.1e}")
    return [Outcome(f"ReliefF, {count} x {bands:,}", ours, "skrebate", theirs, 10, f"weights within {difference:.0e}")]


def six_models(bench: Bench) -> list[Outcome]:
    samples = samples_of(make_survey(bench, 300, 200, 10))
    _compare(samples.take(slice(20)), USUAL_METHODS[-2:])
    ours, comparison = timed(lambda: _compare(samples, USUAL_METHODS))
    if comparison.failures:
        raise AssertionError(comparison.failures[0][1])
    return [
        Outcome("Comparing six models, 300 samples, 10 covariates, 10 folds", ours, "the limit", COMPARISON_LIMIT, 1)
    ]


def _spatialvariables(bench: Bench) -> Setup:
    side = bench.side(500_000)
    survey = make_survey(bench, 300, side, 1)
    samples, recipe = samples_of(survey), Recipe(spatial_variables=AUTOCORRELATION + REGIONALIZATION)
    return Setup(
        f"300 samples, {side**2:,} cells, 8 variables",
        parameters_of(survey) | {"OUTPUT": str(bench.folder / "map.tif")},
        lambda: write_map(bench, survey, fit_variable_maps(recipe, samples, samples.target)[0], "variables"),
    )


def _rankcovariates(bench: Bench) -> Setup:
    survey = make_survey(bench, round(60 * bench.scale), 100, 6)
    return Setup(
        f"{len(survey.xy)} samples, 6 covariates, five methods",
        parameters_of(survey) | {"OUTPUT": str(bench.folder / "ranking.csv")},
        lambda: rank_covariates(Recipe("random_forest", selection=tuple(METHODS)), samples_of(survey), "target"),
    )


def _comparemodels(bench: Bench) -> Setup:
    survey, methods = (
        make_survey(bench, round(100 * bench.scale**0.5), 100, 6),
        ("linear", "kriging", "regressionkriging"),
    )
    return Setup(
        f"{len(survey.xy)} samples, three methods",
        parameters_of(survey) | {"METHODS": list(methods), "OUTPUT_SCORES": str(bench.folder / "ranking.csv")},
        lambda: _compare(samples_of(survey), methods),
    )


def _classify(bench: Bench) -> Setup:
    side = bench.side(100_000)
    survey = make_survey(bench, 300, side, 8)
    return Setup(
        f"300 samples, {side**2:,} cells",
        parameters_of(survey, "kind") | {"VALIDATION": "none", "OUTPUT": str(bench.folder / "map.tif")},
        lambda: write_map(
            bench, survey, fit_classifier(Recipe("random_forest"), samples_of(survey, "kind")), "classes"
        ),
    )


def _assessmap(bench: Bench) -> Setup:
    side = bench.side(1_000_000)
    survey = make_survey(bench, round(2000 * bench.scale), side, 1)
    table, band = Table("points", survey.columns, survey.xy, CRS), open_bands(survey.rasters[0])[0]
    return Setup(
        f"{len(survey.xy):,} points, {side**2:,} cells",
        {
            "MAP": survey.rasters[0],
            "INPUT": survey.points,
            "TARGET": "target",
            "OUTPUT_SCORES": str(bench.folder / "scores.csv"),
        },
        lambda: assess(table, "target", band, (), "numbers", any_points=False).columns,
    )


RACES = [relieff_against_skrebate, six_models]
TIMINGS = [
    Timing("spatialvariables", _spatialvariables),
    Timing("rankcovariates", _rankcovariates),
    Timing("comparemodels", _comparemodels),
    Timing("classify", _classify),
    Timing("assessmap", _assessmap),
]
