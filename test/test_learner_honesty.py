"""Leak, noise and save-and-load tests over every row of the catalogue, and tuning."""

from dataclasses import replace

import numpy as np
import pytest
from soilmap.core import job
from soilmap.core.data import Samples, Sites
from soilmap.core.errors import InputError
from soilmap.core.learners.base import Learner, Trained
from soilmap.core.learners.catalogue import LEARNERS, find_learner, learners_for
from soilmap.core.learners.settings import Range, format_settings, parse_settings
from soilmap.core.model.fit import fit
from soilmap.core.model.products import Request
from soilmap.core.model.recipe import Recipe
from soilmap.core.model.storage import SavedModel, load_model, save_model
from soilmap.core.model.tuning import tune
from soilmap.core.spatial.variogram import KrigingSettings
from soilmap.core.validation.crossvalidation import evaluate
from soilmap.core.validation.folds import FoldSettings, make_folds

SMALL = {"n_estimators": 20, "n_trees": 20, "max_iter": 20}


def recipe_of(key, **steps):
    options = getattr(LEARNERS[key], "options", {})
    return Recipe(key, {name: value for name, value in SMALL.items() if name in options}, **steps)


def survey(sites=60, noise=False):
    """Profiles of two rows that share their target, so that a split profile would be found out."""
    random = np.random.default_rng(0)
    xy, x = random.uniform(0, 1000, (sites, 2)), random.normal(size=(3, sites))
    y = random.normal(size=sites) if noise else 2 * x[0] + np.sin(xy[:, 0] / 150) + 0.2 * random.normal(size=sites)
    columns = {"a": x[0], "b": x[1], "c": x[2], "soil": random.choice(["peat", "clay"], sites)}
    samples = Samples.of(Sites(xy, columns), y + 20, categorical=frozenset({"soil"}))
    return samples.take(np.repeat(np.arange(sites), 2))


def folds_of(samples):
    return make_folds(samples, FoldSettings("random", 3))


KRIGED = [recipe_of(key, kriging=KrigingSettings()) for key in learners_for(False)]
TUNED = [recipe_of("random_forest", tuning="random", trials=3), recipe_of("svm", tuning="tpe", trials=4)]
PLAIN = [recipe_of(key) for key in learners_for(False)]


def name_of(recipe):
    return f"{recipe.learner}-{recipe.tuning}-{'kriged' if recipe.kriging else 'plain'}"


@pytest.mark.parametrize("recipe", KRIGED + TUNED, ids=name_of)
def test_a_folds_targets_do_not_reach_its_predictions(recipe):
    samples = survey(40)
    folds = folds_of(samples)
    held = folds.number == 0
    changed = replace(samples, target=np.where(held, samples.target * 3, samples.target))
    before, after = (evaluate(recipe, each, folds).held_out.values for each in (samples, changed))
    for band in ("predicted", "lower", "upper"):
        np.testing.assert_array_equal(before[band][held], after[band][held])
    assert not np.allclose(before["predicted"][~held], after["predicted"][~held])


@pytest.mark.parametrize("recipe", PLAIN + KRIGED + TUNED, ids=name_of)
def test_noise_scores_no_better_than_chance(recipe):
    samples = survey(90, noise=True)
    assert evaluate(recipe, samples, folds_of(samples)).scores["r2"] < 0.05


@pytest.mark.parametrize("recipe", KRIGED + TUNED, ids=name_of)
def test_a_saved_model_predicts_the_same(recipe, tmp_path):
    model, sites, request = fit(recipe, survey(40)), survey(70).sites, Request(("prediction", "uncertainty"))
    save_model(SavedModel(model, None, ("target",)), tmp_path / "a.soilmodel")
    loaded = load_model(tmp_path / "a.soilmodel").model
    for product, values in model.produce(sites, request).values.items():
        np.testing.assert_array_equal(loaded.produce(sites, request).values[product], values)


@pytest.mark.parametrize("key", learners_for(True))
def test_a_saved_classifier_predicts_the_same(key, tmp_path):
    model = fit(Recipe("linear"), survey())
    training = replace(model.training, y=np.digitize(survey().target, [19, 21]) * 2, class_count=5)
    predictor = LEARNERS[key].train(training, recipe_of(key).settings).predictor
    save_model(SavedModel(replace(model, predictor=predictor), None, ("target",)), tmp_path / "a.soilmodel")
    loaded = load_model(tmp_path / "a.soilmodel").model.predictor
    np.testing.assert_array_equal(loaded.predict(training.x, None), predictor.predict(training.x, None))


@pytest.fixture(scope="module")
def training():
    return fit(Recipe("linear"), survey()).training


@pytest.mark.parametrize("key", [key for key, row in LEARNERS.items() if row.space])
def test_the_ends_of_every_search_range_are_valid_settings(key, training):
    learner = LEARNERS[key]
    for end in (0, -1):
        ends = {name: ((r.low, r.high) if isinstance(r, Range) else r)[end] for name, r in learner.space.items()}
        assert parse_settings(format_settings(ends), learner) == ends
        predictor = learner.train(training, {**ends, **recipe_of(key).settings}).predictor
        assert np.isfinite(predictor.predict(training.x, None)).all()


def bowl(training, settings):
    """A learner whose error is its distance from a = 0.3, b = 0.7."""
    return Trained(None, training.y + np.hypot(settings.get("a", 2) - 0.3, settings.get("b", 2) - 0.7))


BOWL = Learner("bowl", "Bowl", "", bowl, space={"a": Range(0.0, 1.0), "b": Range(0.0, 1.0), "c": (1, 2)})


def test_tpe_closes_in_on_the_optimum_where_random_search_keeps_wandering(training):
    random, tpe = (tune(BOWL, training, {}, method, 60) for method in ("random", "tpe"))
    assert np.median(tpe.errors[-30:]) < 0.6 * np.median(random.errors[-30:])
    assert tpe.settings["a"] == pytest.approx(0.3, abs=0.08)
    assert tune(BOWL, training, {}, "tpe", 60) == tpe


def test_tuning_keeps_given_settings_and_defaults_that_are_best_and_logs_its_time(training):
    lines = []
    with job.running(job.Job(on_log=lines.append)):
        tuned = tune(BOWL, training, {"a": 0.3, "b": 0.7}, "random", 3)
    assert tuned.settings == {"a": 0.3, "b": 0.7}
    assert [set(trial) for trial in tuned.trials] == [set(), {"c"}, {"c"}, {"c"}]
    assert "3 trials will take about" in lines[0]
    assert tune(find_learner("linear"), training, {}, "tpe", 5).settings == {}
    with pytest.raises(InputError, match="'random', 'tpe'"):
        tune(BOWL, training, {}, "grid", 3)
