import csv
from dataclasses import replace

import numpy as np
import pytest
from qgis.core import QgsProcessingException
from scipy import stats
from sklearn import metrics
from soilmap.core.data import Samples, Sites
from soilmap.core.learners.catalogue import learners_for
from soilmap.core.model.classifier import fit_classifier
from soilmap.core.model.recipe import Recipe
from soilmap.core.model.storage import SavedModel, load_model, save_model
from soilmap.core.raster import open_bands
from soilmap.core.validation.class_scores import score_classes
from soilmap.core.validation.class_statistics import class_statistics
from soilmap.core.validation.classification import evaluate_classifier
from soilmap.core.validation.folds import FoldSettings, make_folds

QUICK = {"LEARNER_SETTINGS": "n_estimators=20", "FOLDS": 3}


def quick(key):
    return Recipe(key, {} if key == "svm" else {"n_estimators": 15})


def rocks(count=60, signal=4.0, seed=0):
    random = np.random.default_rng(seed)
    kind = np.arange(count) % 3
    x = random.normal(size=(4, count)) + signal * np.array([kind == 0, kind == 1, kind == 2, kind])
    return Samples.of(Sites(None, dict(zip("abcd", x, strict=True))), np.array(["marl", "basalt", "löss"])[kind])


def write_csv(path, **columns):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([list(columns), *zip(*columns.values(), strict=True)])
    return str(path)


@pytest.mark.parametrize("seed", range(4))
def test_scores_agree_with_scikit_learn(seed):
    random = np.random.default_rng(seed)
    observed = random.choice(["10", "2", "x"], 80)
    predicted = np.where(random.random(80) < 0.5, observed, random.choice(["10", "2", "x", "unseen"], 80))
    scores, present = score_classes(observed, predicted), ["2", "10", "x"]
    assert scores.labels == ("2", "10", "unseen", "x")
    assert scores.accuracy == metrics.accuracy_score(observed, predicted)
    assert scores.f_score == pytest.approx(metrics.f1_score(observed, predicted, labels=present, average="macro"))
    assert scores.g_mean == pytest.approx(
        stats.gmean(metrics.recall_score(observed, predicted, labels=present, average=None))
    )
    assert scores.precision == pytest.approx(
        metrics.precision_score(observed, predicted, labels=scores.labels, average=None)
    )
    assert scores.kappa == pytest.approx(metrics.cohen_kappa_score(observed, predicted))


def test_class_differences_are_tested_on_profile_means_as_in_scipy():
    samples = rocks(30, signal=0.8)
    samples = samples.with_columns({"a": samples.sites.columns["a"].round(), "flat": np.full(30, 0.1)})
    parts = [samples.sites.columns["a"][samples.target == label] for label in ("basalt", "löss", "marl")]
    statistics = class_statistics(samples.take(np.repeat(np.arange(30), 4)))
    assert statistics.means[:, 0] == pytest.approx([part.mean() for part in parts])
    assert statistics.anova[0] == pytest.approx(stats.f_oneway(*parts).pvalue)
    assert statistics.kruskal[0] == pytest.approx(stats.kruskal(*parts).pvalue)
    assert np.isnan(statistics.anova[1])


@pytest.mark.parametrize("key", learners_for(classification=True))
def test_every_classifier_learns_survives_a_rare_class_and_is_saved(key, tmp_path):
    samples = rocks()
    samples.target[7] = "tuff"
    evaluation = evaluate_classifier(quick(key), samples, make_folds(samples, FoldSettings(count=3)))
    assert evaluation.scores.accuracy > 0.85 and evaluation.scores.g_mean == 0
    assert evaluation.probabilities.sum(axis=0) == pytest.approx(1, abs=1e-5)
    model = fit_classifier(quick(key), samples)
    save_model(SavedModel(model, None, ("rock",)), tmp_path / "m.soilmodel")
    loaded = load_model(tmp_path / "m.soilmodel").model
    assert np.array_equal(loaded.probabilities(samples.sites), model.probabilities(samples.sites))


@pytest.mark.parametrize("key", learners_for(classification=True))
def test_held_out_labels_change_nothing_and_noise_scores_chance(key):
    samples, recipe = rocks(120, signal=0), replace(quick(key), selection=("relieff",), keep=2)
    folds = make_folds(samples, FoldSettings(count=3))
    changed = replace(samples, target=np.where(folds.number == 0, "marl", samples.target))
    before, after = (evaluate_classifier(recipe, each, folds) for each in (samples, changed))
    assert np.array_equal(before.probabilities[:, folds.number == 0], after.probabilities[:, folds.number == 0])
    assert before.scores.accuracy < 0.48


def test_a_fold_that_trains_on_one_class_is_not_fatal():
    samples = replace(rocks(9), target=np.array(["a"] * 8 + ["b"]))
    assert evaluate_classifier(Recipe("svm"), samples, make_folds(samples, FoldSettings("loo"))).predicted[8] == "a"


@pytest.mark.parametrize("labels", [(0, 2, 5), (-1, 255, 70000), ("clay", "<b>peat</b>", "sand")])
def test_the_users_own_codes_and_labels_come_back(
    labels, run, make_raster, make_points, read_raster, read_layer, tmp_path
):
    values = np.tile(np.arange(30.0), (30, 1))
    values[0, 0] = np.nan
    raster, columns = make_raster("dem", values), np.tile(np.arange(30), 2)
    xy = np.c_[500_005 + 10 * columns, np.repeat([4_999_905, 4_999_805], 30)]
    points = make_points("pits", xy, soil=np.array(labels)[columns // 10])
    files = {
        "OUTPUT": "c.tif",
        "OUTPUT_PROBABILITIES": "p.tif",
        "OUTPUT_POINTS": "h.gpkg",
        "OUTPUT_MODEL": "m.soilmodel",
    }
    outputs = {name: tmp_path / file for name, file in (files | {"OUTPUT_REPORT": "r.html"}).items()}
    results = run("classify", INPUT=points, TARGET="soil", COVARIATES=[raster], **QUICK, **outputs)
    codes = (2, 1, 3) if isinstance(labels[0], str) else labels
    classes = read_raster(results["OUTPUT"])["soil"]
    assert np.isnan(classes[0, 0]) and tuple(classes[5, 5::10]) == codes
    if isinstance(labels[0], str):
        assert open_bands(results["OUTPUT"])[0].legend[3] == "sand"
    assert read_raster(results["OUTPUT_PROBABILITIES"])[f"p_{labels[2]}"][5, 25] > 0.9
    assert tuple(read_layer(results["OUTPUT_POINTS"])["predicted"][5:30:10]) == labels
    assert "<b>peat" not in outputs["OUTPUT_REPORT"].read_text()
    again = run("predict", MODEL=results["OUTPUT_MODEL"], COVARIATES=[raster], OUTPUT=tmp_path / "again.tif")
    assert np.array_equal(read_raster(again["OUTPUT"])["soil"], classes, equal_nan=True)
    applied = run(
        "predictpoints", MODEL=results["OUTPUT_MODEL"], INPUT=points, COVARIATES=[raster], OUTPUT=tmp_path / "a.gpkg"
    )
    assert list(map(str, read_layer(applied["OUTPUT"])["predicted"][5:30:10])) == list(map(str, labels))


def test_spectra_without_coordinates_train_on_profiles_and_test_on_surroundings(run, read_layer, tmp_path):
    random, kind = np.random.default_rng(0), np.arange(40) % 2
    spectra = random.normal(size=(2151, 40)) + np.outer(np.abs(np.arange(350, 2501) - 570) < 3, 8 * kind)
    bands = {f"R{350 + band}": values.round(3) for band, values in enumerate(spectra)}
    tested = np.where(np.arange(40) < 16, "", "around")
    table = write_csv(
        tmp_path / "lab.csv", rock=np.array(["marl", "basalt"])[kind], tested=tested, profile=np.arange(40) % 8, **bands
    )
    results = run(
        "classify", INPUT=table, TARGET="rock", COVARIATE_FIELDS=list(bands), LEARNER="svm",
        SELECTION=["relieff"], KEEP=5,
        FOLD_FIELD="tested", OUTPUT_REPORT=tmp_path / "r.html", OUTPUT_SCORES=tmp_path / "s.gpkg",
    )  # fmt: skip
    assert results["ACCURACY"] == results["F_SCORE"] == results["G_MEAN"] == 1
    assert read_layer(results["OUTPUT_SCORES"])["n"] == [24, 12, 12]
    assert all(words in (tmp_path / "r.html").read_text() for words in ("Mean spectra", "R570"))


def test_the_group_field_stops_horizons_from_being_recognised_by_their_profile(run, tmp_path):
    random, profile = np.random.default_rng(1), np.repeat(np.arange(40), 4)
    x = random.normal(size=(3, 40))[:, profile] + 0.01 * random.normal(size=(3, 160))
    table = write_csv(tmp_path / "lab.csv", profile=profile, rock=profile % 2, a=x[0], b=x[1], c=x[2])
    common = {"INPUT": table, "TARGET": "rock", "COVARIATE_FIELDS": ["a", "b", "c"], "LEARNER": "subspace_knn"}
    assert run("classify", **common, VALIDATION="stratified")["ACCURACY"] > 0.95
    assert run("classify", **common, VALIDATION="stratified", GROUP_FIELD="profile")["ACCURACY"] < 0.7
    assert run("classify", **common)["ACCURACY"] < 0.7
    assert "same 'profile'" in run.log


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"TARGET": "a"}, "does not look like classes"),
        ({"TARGET": "same"}, "At least two"),
        ({"LEARNER": "pls"}, "'svm'"),
        ({"LEARNER_SETTINGS": "trees=3"}, "n_estimators"),
        ({"SPATIAL_VARIABLES": ["idw"]}, "locations"),
        ({"COVARIATE_FIELDS": []}, "COVARIATE_FIELDS"),
    ],
)
def test_unfit_requests_say_what_is_valid(parameters, message, run, tmp_path):
    samples = rocks(20)
    table = write_csv(tmp_path / "lab.csv", rock=samples.target, same=["x"] * 20, **samples.sites.columns)
    with pytest.raises(QgsProcessingException, match=message):
        run("classify", **{"INPUT": table, "TARGET": "rock", "COVARIATE_FIELDS": ["b", "c"]} | parameters)
