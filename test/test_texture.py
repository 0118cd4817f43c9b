"""Closure, log-ratios, texture classes and the texture model."""

from dataclasses import replace

import numpy as np
import pytest
from soilmap.core.data import Samples, Sites
from soilmap.core.errors import InputError
from soilmap.core.model.composition import aitchison_distance, close, from_log_ratios, in_per_cent, to_log_ratios
from soilmap.core.model.hybrid import hybrid_recipe
from soilmap.core.model.products import Request
from soilmap.core.model.recipe import Recipe
from soilmap.core.model.texture import fit_texture
from soilmap.core.model.texture_classes import SYSTEMS
from soilmap.core.validation.crossvalidation import evaluate
from soilmap.core.validation.folds import Folds
from soilmap.core.validation.texture import evaluate_texture, run_texture_study

EVERYTHING = Request(("prediction", "uncertainty", "classes"))


def survey(count, seed=0, signal=1.0):
    """Logistic-normal textures that get sandier with the covariate."""
    random = np.random.default_rng(seed)
    cover = random.normal(size=count)
    logarithms = signal * np.outer([1, 0, -1], cover) + random.normal(size=(3, count)) * [[0.3], [0.3], [0.8]]
    return Samples.of(Sites(random.uniform(0, 1000, (count, 2)), {"cover": cover}), close(np.exp(logarithms)).parts.T)


def test_the_papers_worked_example():
    assert close(np.array([68.143211, 10.284773, 8.015069])).parts.round(2).tolist() == [78.83, 11.90, 9.27]


def test_log_ratios_are_an_isometry():
    first, second = (np.random.default_rng(seed).dirichlet([1, 2, 3], 50).T * 100 for seed in (0, 1))
    np.testing.assert_allclose(from_log_ratios(to_log_ratios(first)), first)
    gaps = np.log(first / second)
    np.testing.assert_allclose(aitchison_distance(first, second), np.linalg.norm(gaps - gaps.mean(axis=0), axis=0))
    np.testing.assert_allclose(from_log_ratios(to_log_ratios(np.array([75.0, 25, 0]))), [74.625, 24.875, 0.5])


@pytest.mark.parametrize(("factor", "unit"), [(0.01, "fractions"), (1, "per cent"), (10, "g/kg")])
def test_units_are_told_from_the_sums(factor, unit):
    closed, sums, found = in_per_cent(factor * np.array([[50, 30, 20], [48.5, 48.5, 0], [0, 0, 0]]).T)
    assert (found, sums.tolist(), closed[:, 1].tolist()) == (unit, [100, 97, 0], pytest.approx([50, 50, 0]))
    with pytest.raises(InputError, match="typically sum"):
        in_per_cent(factor * np.array([[20.0], [20], [10]]))


@pytest.mark.parametrize(
    ("limit", "examples"),
    [
        (50, {"sand": (92, 5, 3), "loamy sand": (82, 12, 6), "sandy loam": (48, 47, 5), "loam": (52, 28, 20)}),
        (
            50,
            {"silt": (5, 90, 5), "silt loam": (23.5, 50, 26.5), "sandy clay loam": (60, 13, 27), "clay": (45, 15, 40)},
        ),
        (50, {"clay loam": (45, 28, 27), "silty clay loam": (20, 50, 30), "sandy clay": (50, 15, 35)}),
        (50, {"silty clay": (20, 40, 40)}),
        (63, {"Ss": (92, 5, 3), "Sl3": (65, 25, 10), "Ut3": (5, 80, 15), "Lu": (20, 55, 25), "Tu2": (10, 40, 50)}),
        (20, {"sand": (95, 3, 2), "loamy sand": (88, 4, 8), "light clay": (40, 25, 35), "sandy clay": (60, 10, 30)}),
    ],
)
def test_published_classes(limit, examples):
    for name, parts in examples.items():
        label = SYSTEMS[limit].legend[int(SYSTEMS[limit].classify(close(np.array(parts) * 0.97).parts))]
        assert name == (label.split()[0] if limit == 63 else label)


@pytest.mark.parametrize("limit", SYSTEMS)
def test_every_texture_has_a_class(limit):
    silt, clay = np.mgrid[0:100.1:0.5, 0:100.1:0.5].reshape(2, -1)
    codes = SYSTEMS[limit].classify(np.array([100 - silt - clay, silt, clay])[:, silt + clay <= 100])
    assert set(codes) == set(SYSTEMS[limit].legend)
    assert np.isnan(SYSTEMS[limit].classify(np.full(3, np.nan)))


@pytest.mark.parametrize("composition", ["closure", "ilr"])
def test_parts_sum_to_100_and_intervals_hold(composition):
    model, new = fit_texture(Recipe("linear"), composition, 50, survey(600)), survey(3000, seed=1)
    far = Sites(new.sites.xy, {"cover": new.sites.columns["cover"] * 30})
    for sites in (far, new.sites):
        values = model.produce(sites, EVERYTHING).values
        mean, (sd, lower, upper) = values["prediction"], values["uncertainty"].reshape(3, 3, -1).transpose(1, 0, 2)
        np.testing.assert_allclose(mean.sum(axis=0), 100)
        assert ((lower >= 0) & (lower <= mean) & (mean <= upper) & (upper <= 100 + 1e-9) & (sd >= 0)).all()
    np.testing.assert_allclose(((lower <= new.target.T) & (upper >= new.target.T)).mean(axis=1), 0.9, atol=0.05)
    assert (np.abs(model.ranks(new) - 0.5) < 0.45).mean() == pytest.approx(0.9, abs=0.04)
    assert np.array_equal(model.produce(new.sites, Request()).values["prediction"], mean)


@pytest.mark.parametrize("composition", ["closure", "ilr"])
def test_probabilities_of_exceeding_come_true(composition):
    samples, new = survey(600), survey(6000, seed=1)
    model = fit_texture(Recipe("linear" if composition == "ilr" else "svm"), composition, None, samples)  # parts curve
    stated = model.produce(new.sites, Request(("exceedance",), threshold=35)).values["exceedance"]
    for low in (0, 0.33, 0.67):
        chosen = (stated >= low) & (stated <= low + 0.33)
        assert (new.target.T > 35)[chosen].mean() == pytest.approx(stated[chosen].mean(), abs=0.06)
    assert not model.produce(new.sites, Request(("exceedance",), threshold=100)).values["exceedance"].any()


def test_applicability_follows_the_covariates_that_matter():
    samples = survey(200)
    samples = samples.with_columns({**samples.sites.columns, "noise": np.random.default_rng(5).normal(size=200)})
    folds = Folds("field", "two folds", np.arange(200) % 2)
    model = run_texture_study("", Recipe("linear"), "closure", None, samples, folds, Request(), False, True).model
    sites = Sites(samples.sites.xy[:3], {"cover": np.array([0.0, 0, 6]), "noise": np.array([0.0, 6, 0])})
    found = model.produce(sites, Request(("applicability",))).values["applicability"]
    assert (found[1::2, 0] == 1).all() and (found[1::2, 2] == 0).all() and found[0, 1] < found[0, 2] / 5


@pytest.mark.parametrize("composition", ["closure", "ilr"])
def test_a_non_detect_is_modelled_below_its_limit(composition):
    samples = survey(500)
    below = (samples.target < 20) & [False, False, True]
    reported = replace(samples, target=np.where(below, 20, samples.target), censored=below)
    sandy = Sites(samples.sites.xy[:1], {"cover": np.array([1.0])})
    actual, found, at_limit = (
        fit_texture(Recipe("linear"), composition, None, each).produce(sandy, Request()).values["prediction"][2, 0]
        for each in (samples, reported, replace(reported, censored=np.zeros_like(below)))
    )
    assert abs(found - actual) < abs(at_limit - actual) / 3


def test_risk_applicability_and_non_detects_through_processing(run, make_points, read_layer, read_raster, tmp_path):
    samples = survey(80)
    sand, silt, clay = samples.target.T
    reported = np.where(clay < 8, "<8", clay.astype(str))
    path = make_points("texture", samples.sites.xy + np.array([500_000, 5_000_000]), a=sand, b=silt, c=reported)
    given = {"INPUT": path, "SAND": "a", "SILT": "b", "CLAY": "c", "METHOD": "kriging", "CELL_SIZE": 50, "FOLDS": 3}
    given |= {"OUTPUT_EXCEEDANCE": str(tmp_path / "risk.tif"), "OUTPUT_APPLICABILITY": str(tmp_path / "area.tif")}
    given |= {"OUTPUT_REPORT": str(tmp_path / "report.html"), "OUTPUT_POINTS": "TEMPORARY_OUTPUT"}
    results = run("soiltexture", THRESHOLD=35, **given)
    risk = read_raster(results["OUTPUT_EXCEEDANCE"])
    assert risk["sand_exceedance"].mean() == pytest.approx((sand > 35).mean(), abs=0.1)
    assert read_raster(results["OUTPUT_APPLICABILITY"])["clay_applicable"].mean() > 0.8
    assert np.array(read_layer(results["OUTPUT_POINTS"])["clay_observed"])[clay < 8].max() < 7
    page = (tmp_path / "report.html").read_text()
    assert "The risk of exceeding 35: clay" in page and "Where the model applies" in page and "intervals hold" in page


def test_log_ratios_give_the_mean_composition_not_the_centre():
    samples = survey(2000, signal=1.5)
    mean = fit_texture(Recipe(), "ilr", None, samples).produce(samples.sites.take(slice(1)), Request())
    centre = from_log_ratios(to_log_ratios(samples.target.T).mean(axis=1))
    assert np.abs(centre - samples.target.mean(axis=0)).max() > 8
    np.testing.assert_allclose(mean.values["prediction"][:, 0], samples.target.mean(axis=0), atol=1.5)


QUICK = {"n_estimators": 30}
RECIPES = {"gwr": Recipe("gwr"), "mgwr": Recipe("mgwr"), "gwrxgboost": hybrid_recipe({}, QUICK, None)}


@pytest.mark.parametrize("model", [*RECIPES, "closure", "ilr"])
def test_held_out_targets_cannot_reach_their_predictions_and_noise_scores_nothing(model):
    samples, folds = survey(90, signal=0), Folds("field", "two folds", np.arange(90) % 2)
    held = folds.number == 0

    def validate(target):
        if model in RECIPES:
            found = evaluate(RECIPES[model], replace(samples, target=target[:, 0]), folds)
            return found.predicted, found.scores["r2"]
        found = evaluate_texture(Recipe("gwr"), model, replace(samples, target=target), folds, Request())
        return found.predicted, found.pooled["r2"]

    before, r2 = validate(samples.target)
    after, _ = validate(np.where(held[:, None], samples.target[:, ::-1], samples.target))
    assert np.array_equal(before[..., held], after[..., held]) and not np.allclose(before, after)
    assert r2 < 0.05
