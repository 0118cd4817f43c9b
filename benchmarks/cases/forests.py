"""Forest kriging, forests of classes, and saved models."""

from dataclasses import replace

import numpy as np

from ...core import job
from ...core.arrays import Array, Floats
from ...core.libraries import sklearn
from ...core.model.classifier import fit_classifier
from ...core.model.fit import fit
from ...core.model.products import Request
from ...core.model.recipe import FOREST_KRIGING, Recipe
from ...core.model.storage import SavedModel, load_model, save_model
from ...core.raster import Frame
from ...core.validation.classification import evaluate_classifier
from ..core_calls import default_folds, parameters_of, samples_of, validated_map, write_map
from ..harness import CRS, Bench, MadeSurvey, Outcome, Setup, Timing, make_survey, timed
from ..peers import Peer, agreeing
from ..peers.learners import Predict, fit_forest_kriging, grown_forest, mapping_peer, matrix_of, write_peer_map
from ..peers.rasters import read_map


def _forest_alone(bench: Bench, survey: MadeSurvey, goal: float) -> Peer:
    """Applies a forest that is already grown and in memory."""
    path = bench.folder / "peer.tif"

    def run() -> tuple[float, object]:
        forest = grown_forest(matrix_of(survey), survey.columns["target"])
        return timed(lambda: write_peer_map(survey, lambda x, _: forest.predict(x)[None], 1, path))

    def check(_: object) -> str:
        return agreeing(read_map(bench.folder / "map.tif"), read_map(path), 0.7)

    return Peer("scikit-learn's forest, without the kriging", run, check, goal)


def forest_kriging(bench: Bench) -> list[Outcome]:
    survey = make_survey(bench, 1000, bench.side(4_000_000), 15)
    model, peer = fit(FOREST_KRIGING, samples_of(survey)), _forest_alone(bench, survey, 2)
    model.produce(samples_of(survey).sites, Request())
    ours, (theirs, answer) = timed(lambda: write_map(bench, survey, model))[0], peer.run()
    title = "Mapping by forest kriging, 1,000 samples, 15 covariates, 4M cells"
    return [Outcome(title, ours, peer.name, theirs, peer.goal, str(peer.check(answer)))]


def two_threads(bench: Bench) -> list[Outcome]:
    survey = make_survey(bench, 1000, bench.side(2_000_000), 8)
    model, seconds = fit(FOREST_KRIGING, samples_of(survey)), {}
    for threads in (2, 1, 2):  # the first run compiles
        with job.running(job.Job(threads)):
            seconds[threads] = timed(lambda: write_map(bench, survey, model, "prediction", "uncertainty"))[0]
    title = "Forest kriging with uncertainty on two threads, 2M cells"
    return [Outcome(title, seconds[2], "one thread", seconds[1], 1.7)]


def _random_forest_kriging(bench: Bench) -> Setup:
    survey = make_survey(bench, 300, bench.side(250_000), 8)
    setup = validated_map(bench, survey, FOREST_KRIGING, uncertainty=True)
    target, path = survey.columns["target"], setup.parameters["OUTPUT"]
    return replace(
        setup, peer=mapping_peer("scikit-learn and PyKrige", fit_forest_kriging, survey, target, path, 0.9, 5)
    )


def _predict(bench: Bench) -> Setup:
    survey, path = make_survey(bench, 300, bench.side(500_000), 8), bench.folder / "model.soilmodel"
    save_model(SavedModel(fit(FOREST_KRIGING, samples_of(survey)), Frame(CRS), ("target",)), path)
    return Setup(
        f"forest kriging, 8 covariates, {survey.grid.cells:,} cells",
        {"MODEL": path, "COVARIATES": survey.rasters, "OUTPUT": bench.folder / "map.tif"},
        lambda: write_map(bench, survey, load_model(path).model),
        _forest_alone(bench, survey, 5),
    )


def _fit_classes(x: Floats, xy: Floats, y: Array) -> Predict:
    forest = sklearn.ensemble.RandomForestClassifier(500).fit(x, y)
    return lambda x, _: forest.predict(x)[None]


def _classify(bench: Bench) -> Setup:
    survey = make_survey(bench, 300, bench.side(250_000), 8)
    recipe, samples, path = Recipe("random_forest"), samples_of(survey, "kind"), str(bench.folder / "map.tif")
    codes = np.unique(samples.target, return_inverse=True)[1] + 1

    def core() -> object:
        evaluate_classifier(recipe, samples, default_folds(samples))
        return write_map(bench, survey, fit_classifier(recipe, samples), "classes")

    return Setup(
        f"300 samples, 8 covariates, {survey.grid.cells:,} cells, validated",
        parameters_of(survey, "kind") | {"OUTPUT": path},
        core,
        mapping_peer("scikit-learn", _fit_classes, survey, codes, path, 0.8, goal=5),
    )


RACES = (forest_kriging, two_threads)
TIMINGS = (
    Timing("randomforestkriging", _random_forest_kriging),
    Timing("predict", _predict),
    Timing("classify", _classify),
)
