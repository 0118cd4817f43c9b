"""SHAP values against the shap package and against their definition, and the `explain` algorithm."""

from dataclasses import replace

import numpy as np
import pytest
import xgboost
from sklearn import ensemble
from soilmap.core.data import Samples, Sites
from soilmap.core.errors import InputError
from soilmap.core.explain.explanation import Explanation
from soilmap.core.explain.shapley import exact_explainer, sampling_explainer
from soilmap.core.learners.boosting import Boosted
from soilmap.core.learners.catalogue import LEARNERS, learners_for
from soilmap.core.learners.extreme_boosting import trees_of
from soilmap.core.learners.trees import Forest, Trees
from soilmap.core.model.fit import fit
from soilmap.core.model.products import Request
from soilmap.core.model.recipe import Recipe
from soilmap.core.report.explanation import explanation_report
from soilmap.core.spatial.variogram import KrigingSettings
from soilmap.core.validation.crossvalidation import evaluate
from soilmap.core.validation.folds import FoldSettings, make_folds

SMALL = {"n_estimators": 30, "n_trees": 20, "max_iter": 40}
BOTH = Request(("contributions", "dominant"))


@pytest.fixture(scope="module")
def shap():
    return pytest.importorskip("shap")


def data(columns, rows=300):
    random = np.random.default_rng(columns)
    x = random.normal(size=(rows, columns)).astype(np.float32)
    return x, x[:, 0] * x[:, -1] + x[:, 0] + random.normal(size=rows)


def survey():
    random = np.random.default_rng(0)
    xy, (a, b), soil = random.uniform(0, 1000, (80, 2)), random.normal(size=(2, 80)), random.choice(list("pqr"), 80)
    y = 20 + 3 * a + 2 * (soil == "q") + np.sin(xy[:, 0] / 150) + 0.1 * random.normal(size=80)
    return Samples.of(Sites(xy, {"b": b, "soil": soil, "a": a}), y, categorical=frozenset({"soil"}))


@pytest.mark.parametrize("columns", [1, 2, 7, 40])
def test_forests_agree_with_the_shap_package(shap, columns):
    x, y = data(columns)
    peer = ensemble.RandomForestRegressor(5, max_features=1, random_state=0).fit(x, y)
    ours, theirs = (
        exact_explainer(Forest(Trees.from_sklearn(peer.estimators_)), np.arange(columns)),
        shap.TreeExplainer(peer),
    )
    np.testing.assert_allclose(ours.contributions(x), theirs.shap_values(x), atol=1e-5)
    np.testing.assert_allclose(ours.base, theirs.expected_value)


def test_boosted_trees_agree_with_xgboosts_own_values():
    x, y = data(6)
    booster = xgboost.train({"base_score": 0.0, "max_depth": 5, "nthread": 1}, xgboost.DMatrix(x, y), 20)
    ours, theirs = (
        exact_explainer(Boosted(trees_of(booster)[0], 0.0), np.arange(6)),
        booster.predict(xgboost.DMatrix(x), pred_contribs=True),
    )
    np.testing.assert_allclose(np.column_stack([ours.contributions(x), np.full(300, ours.base)]), theirs, atol=1e-5)


def test_a_class_covariates_columns_act_as_one_player():
    """With two players, each gets the mean of what it adds alone and what it adds last."""
    x, y = data(4)
    peer = ensemble.RandomForestRegressor(1, max_depth=6, random_state=0).fit(x, y)
    tree, owners = peer.estimators_[0].tree_, np.array([0, 1, 1, 1])

    def expected(site, known, node=0):
        children = [tree.children_left[node], tree.children_right[node]]
        if children[0] < 0:
            return tree.value[node].item()
        if owners[tree.feature[node]] in known:
            return expected(site, known, children[int(site[tree.feature[node]] > tree.threshold[node])])
        return np.average([expected(site, known, c) for c in children], weights=tree.weighted_n_node_samples[children])

    ours = exact_explainer(Forest(Trees.from_sklearn(peer.estimators_)), owners).contributions(x[:10])
    second = [(expected(s, {1}) - expected(s, {}) + expected(s, {0, 1}) - expected(s, {0})) / 2 for s in x[:10]]
    np.testing.assert_allclose(ours[:, 1], second, atol=1e-5)


@pytest.mark.parametrize(
    ("columns", "function", "tolerance"),
    [
        (4, lambda x: np.tanh(x.prod(axis=1) + x[:, 0]), 1e-9),
        (8, lambda x: x[:, 0] * x[:, 5] + np.sin(x[:, 2]), 1e-9),
        (8, lambda x: np.tanh(x[:, :4].sum(axis=1)), 0.06),
    ],
)
def test_other_learners_agree_with_the_shap_packages_enumeration(shap, columns, function, tolerance):
    x = data(columns, 50)[0].astype(float)
    theirs = shap.KernelExplainer(function, x).shap_values(x[:5], nsamples=2**columns, l1_reg=0, silent=True)
    np.testing.assert_allclose(
        sampling_explainer(function, x, np.arange(columns), 1).contributions(x[:5]), theirs, atol=tolerance
    )


@pytest.mark.parametrize("key", [*learners_for(False), "gwr"])
def test_contributions_add_up_to_the_prediction_and_find_the_driver(key):
    options = getattr(LEARNERS.get(key), "options", {})
    recipe = Recipe(key, {name: value for name, value in SMALL.items() if name in options}, kriging=KrigingSettings())
    samples = survey()
    model = fit(recipe, samples)
    sites = replace(samples.sites, xy=samples.sites.xy + 7).take(slice(25))
    explanation = Explanation.of(model)
    values = explanation.produce(sites, BOTH).values
    assert explanation.names[:3] == ("b", "soil", "a")
    np.testing.assert_allclose(values["contributions"].sum(axis=0), model.distribution(sites).mean, atol=1e-4)
    assert np.median(values["dominant"]) == 3


def test_partial_dependence_of_a_linear_model_is_its_line():
    samples = survey()
    explanation = Explanation.of(fit(Recipe("linear", kriging=KrigingSettings()), samples))
    line, steps = explanation.dependence("a"), explanation.dependence("soil")
    np.testing.assert_allclose(np.diff(line.predictions) / np.diff(line.values), 3, atol=0.1)
    assert steps.classes == ("p", "q", "r")
    np.testing.assert_allclose(steps.predictions - steps.predictions[0], [0, 2, 0], atol=0.2)


def test_a_saved_models_spatial_variables_do_not_hold_the_samples_own_targets():
    samples = replace(survey(), target=np.random.default_rng(1).normal(size=80))
    model = replace(fit(Recipe("linear", spatial_variables=("idw",)), samples), findings=None)
    explanation = Explanation.of(model)
    assert np.corrcoef(explanation.x[:, -1], samples.target)[0, 1] < 0.4


def test_ordinary_kriging_has_nothing_to_explain():
    with pytest.raises(InputError, match="no covariates to explain"):
        Explanation.of(fit(Recipe(kriging=KrigingSettings()), survey()))


def test_skill_that_comes_from_kriging_is_not_credited_to_the_covariates():
    samples, recipe = survey(), Recipe("linear", kriging=KrigingSettings())
    samples = replace(
        samples, target=np.sin(samples.sites.xy[:, 0] / 200) + np.random.default_rng(3).normal(0, 0.3, 80)
    )
    evaluation = evaluate(recipe, samples, make_folds(samples, FoldSettings("random", 5)), explain=True)
    assert evaluation.scores["r2"] > 0.5
    assert (
        "may be noise"
        in explanation_report(Explanation.of(fit(recipe, samples)), "ph", evaluation).blocks[0]["items"][0]
    )


def test_a_saved_model_gives_its_samples_back():
    samples = survey()
    again = Explanation.of(fit(Recipe("linear", transform="log"), samples)).samples()
    np.testing.assert_allclose(again.target, samples.target)
    for name, column in samples.sites.columns.items():
        np.testing.assert_array_equal(again.sites.columns[name], column)


@pytest.fixture
def field(make_raster, make_points):
    """`wet` decides the property in the north and `slope` in the south. `noise` is not related to the covariates."""
    random = np.random.default_rng(0)
    north = (np.arange(30) < 15)[:, None]
    wet, slope = random.choice([-1.0, 1.0], (2, 30, 30)) * [north, ~north] + 0.05 * random.normal(size=(2, 30, 30))
    rows, columns = np.divmod(random.permutation(900)[:150], 30)
    xy = np.column_stack([500_005 + 10 * columns, 4_999_995 - 10 * rows])
    points = make_points("samples", xy, ph=6 + (wet + slope)[rows, columns], noise=random.normal(size=150))
    rasters = [make_raster("wet", wet), make_raster("slope", slope)]
    return {"INPUT": points, "TARGET": "ph", "COVARIATES": rasters, "VALIDATION": "random", "FOLDS": 3}


def test_a_saved_models_rasters_add_up_to_its_map(run, field, tmp_path, read_raster, read_layer):
    paths = {
        name: str(tmp_path / name) for name in ("a.soilmodel", "map.tif", "shap.tif", "top.tif", "p.gpkg", "r.html")
    }
    model, mapped, shap, top, points, report = paths.values()
    options = {"LEARNER": "gbdt", "KRIGE_RESIDUALS": True, "WINDOWS": "3", "LEARNER_SETTINGS": "n_estimators=60"}
    run("machinelearning", **field, **options, OUTPUT=mapped, OUTPUT_MODEL=model)
    outputs = {"OUTPUT": shap, "OUTPUT_DOMINANT": top, "OUTPUT_POINTS": points, "OUTPUT_REPORT": report}
    run("explain", MODEL=model, COVARIATES=field["COVARIATES"][::-1], FOLDS=3, **outputs)
    bands = read_raster(shap)
    assert list(bands) == [
        "wet",
        "slope",
        "wet@mean3",
        "wet@sd3",
        "slope@mean3",
        "slope@sd3",
        "(kriged residual)",
        "(base value)",
    ]
    np.testing.assert_allclose(sum(bands.values()), read_raster(mapped)["ph"], atol=1e-4)
    dominant = read_raster(top)["dominant"]
    assert np.mean(dominant[:15] == 1) > 0.8
    assert np.mean(dominant[15:] == 2) > 0.8
    np.testing.assert_array_equal(dominant, np.abs(list(bands.values())[:-2]).argmax(axis=0) + 1)
    assert len(read_layer(points)["shap_wet"]) == 150
    assert "will take about" in run.log
    assert "Permutation: rise in RMSE" in (tmp_path / "r.html").read_text(encoding="utf-8")


def test_a_model_without_skill_is_called_noise(run, field, tmp_path):
    run("explain", **{**field, "TARGET": "noise"}, LEARNER="linear", OUTPUT_REPORT=str(tmp_path / "r.html"))
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "little or no skill" in page
    assert "Shapiro-Wilk" in page


def test_a_saved_selection_is_not_validated_again(run, field, tmp_path):
    model = str(tmp_path / "a.soilmodel")
    run("machinelearning", **field, LEARNER="pls", SELECTION=["relieff"], KEEP=1, OUTPUT_MODEL=model)
    run("explain", MODEL=model, OUTPUT_REPORT=str(tmp_path / "r.html"))
    assert "would flatter it" in run.log


def test_machine_learning_reports_its_tuning_and_boosting(run, field, tmp_path):
    options = {"LEARNER": "xgboost", "LEARNER_SETTINGS": "n_estimators=40", "TUNING": "tpe", "TRIALS": 3}
    assert run("machinelearning", **field, **options, OUTPUT_REPORT=str(tmp_path / "r.html"))["R2"] > 0.8
    assert "3 trials will take about" in run.log
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "Boosting rounds" in page
    assert "The error of each trial" in page


@pytest.mark.parametrize(
    ("algorithm", "change", "message"),
    [
        ("machinelearning", {"LEARNER": "forest"}, "'random_forest'"),
        ("machinelearning", {"LEARNER_SETTINGS": "trees=3"}, "'n_estimators'"),
        ("machinelearning", {"WINDOWS": "5, 10"}, "odd widths"),
        ("explain", {"TARGET": None}, "Give a saved MODEL"),
    ],
)
def test_mistakes_are_told_the_way_out(run, field, algorithm, change, message):
    with pytest.raises(Exception, match=message):
        run(algorithm, **{**field, **change})
