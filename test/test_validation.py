"""Folds, scores, transforms, and the honesty of cross-validation."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial import cKDTree
from soilmap.core import job
from soilmap.core.data import Samples, Sites, link_rows
from soilmap.core.model.fit import fit
from soilmap.core.model.recipe import FOREST_KRIGING, ORDINARY_KRIGING, REGRESSION_KRIGING
from soilmap.core.model.transforms import fit_transform
from soilmap.core.validation.crossvalidation import evaluate
from soilmap.core.validation.folds import FoldSettings, make_folds
from soilmap.core.validation.metrics import score
from soilmap.tools.fixtures import smooth_field

RECIPES = [ORDINARY_KRIGING, REGRESSION_KRIGING, replace(FOREST_KRIGING, settings={"n_estimators": 60})]


def samples_of(seed, count=90, noise_only=False):
    random = np.random.default_rng(seed)
    xy = random.uniform(0, 2000, (count, 2))
    columns = {"a": random.normal(size=count), "kind": random.integers(3, size=count).astype(float)}
    signal = 0 if noise_only else columns["a"] + smooth_field(random, *xy.T, 600)
    return Samples.of(Sites(xy, columns), np.exp(0.4 * (signal + random.normal(0, 0.5, count))), categorical={"kind"})


@pytest.mark.parametrize("transform", ["none", "log", "auto"])
@pytest.mark.parametrize("recipe", RECIPES, ids=lambda recipe: recipe.learner)
def test_held_out_targets_cannot_reach_their_own_predictions(recipe, transform):
    samples, recipe = samples_of(0), replace(recipe, transform=transform)
    folds = make_folds(samples, FoldSettings("random", 3))
    held = folds.number == 1
    before = evaluate(recipe, samples, folds).held_out.values
    after = evaluate(recipe, replace(samples, target=np.where(held, 50, samples.target)), folds).held_out.values
    for key in ("predicted", "lower", "upper"):
        np.testing.assert_array_equal(before[key][held], after[key][held])
        assert not np.array_equal(before[key][~held], after[key][~held])


@pytest.mark.parametrize("recipe", RECIPES, ids=lambda recipe: recipe.learner)
def test_noise_scores_no_better_than_chance_even_when_every_row_is_repeated(recipe):
    scores = []
    for seed in range(3):
        samples = samples_of(seed, noise_only=True)
        twice = samples.take(np.tile(np.arange(len(samples)), 2))
        twice = Samples.of(twice.sites, twice.target, categorical=twice.categorical)
        scores.append(evaluate(recipe, twice, make_folds(twice, FoldSettings(count=4))).scores["r2"])
    assert np.mean(scores) < 0.03


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("scheme", ["random", "stratified", "blocks", "clusters", "knndm", "loo", "holdout"])
def test_groups_and_locations_are_never_split(scheme, seed):
    random = np.random.default_rng(seed)
    xy, profile = random.uniform(0, 500, (60, 2))[random.integers(60, size=120)], random.integers(400, size=120)
    folds = make_folds(Samples.of(Sites(xy), random.normal(size=120), profile), FoldSettings(scheme, 4, seed))
    for key in (xy[:, 0], profile):
        assert all(len(set(folds.number[key == value])) == 1 for value in key)
    assert len(set(folds.number)) > 1 and (scheme == "holdout") == (-1 in folds.number)


def test_groups_are_linked_through_chains():
    xy = np.array([[0.0, 0], [1, 0], [1, 0], [2, 0], [2, 0], [9, 9]])
    assert link_rows(6, xy, np.array(list("aabbcd"))).tolist() == [0, 0, 0, 0, 0, 1]


def test_stratified_folds_share_out_each_class():
    labels = np.repeat(["a", "b", "c"], [50, 12, 3])
    folds = make_folds(Samples.of(Sites(None, {"x": np.zeros(65)}), labels), FoldSettings(count=5))
    assert all(np.ptp(np.bincount(folds.number[labels == label], minlength=5)) <= 1 for label in "abc")


def test_knndm_matches_the_maps_distances_where_random_folds_flatter():
    random = np.random.default_rng(0)
    xy = np.repeat(random.uniform(0, 10_000, (20, 2)), 12, axis=0) + random.normal(0, 40, (240, 2))
    cells = random.uniform(0, 10_000, (1500, 2))
    samples = Samples.of(Sites(xy), random.normal(size=240))

    def median_gap(scheme):
        number = make_folds(samples, FoldSettings(scheme, map_xy=cells)).number
        return np.median(np.concatenate([cKDTree(xy[number != k]).query(xy[number == k])[0] for k in set(number)]))

    mapped = np.median(cKDTree(xy).query(cells)[0])
    assert median_gap("random") < 0.05 * mapped and 0.6 < median_gap("auto") / mapped < 1.5
    even = Samples.of(Sites(random.uniform(0, 10_000, (240, 2))), samples.target)
    assert "random" in make_folds(even, FoldSettings(map_xy=cells)).description


def test_scores_of_a_case_worked_by_hand():
    observed = np.array([1.0, 2, 3, 4])
    scores = score(observed, observed + 1, observed - [1, 1, 1, -0.5], observed + 2)
    expected = {"me": 1, "mae": 1, "rmse": 1, "r2": 0.2, "squared_correlation": 1, "ccc": 2.5 / 3.5, "picp": 0.75}
    assert scores == pytest.approx(expected | {"width": 2.625})


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("kind", ["none", "log", "sqrt", "logit", "auto"])
def test_transforms_invert_also_on_the_bounds(kind, seed):
    values = np.clip(np.random.default_rng(seed).lognormal(2, 1.5, 50) - 3, 0, 100)
    transform = fit_transform(kind, values, None, 100)
    np.testing.assert_allclose(transform.backward(transform.forward(values)), values, atol=1e-9)


def test_log_back_transform_gives_the_lognormal_mean_and_sd():
    random = np.random.default_rng(0)
    samples = Samples.of(Sites(random.uniform(0, 5000, (4000, 2))), random.lognormal(3, 0.8, 4000))
    belief = fit(replace(ORDINARY_KRIGING, transform="log"), samples).distribution(
        Sites(random.uniform(0, 5000, (500, 2)))
    )
    mean = np.exp(3 + 0.8**2 / 2)
    assert belief.mean.mean() == pytest.approx(mean, rel=0.04)
    assert belief.quantile(0.5).mean() == pytest.approx(np.exp(3), rel=0.04)
    assert belief.sd.mean() == pytest.approx(mean * np.sqrt(np.exp(0.8**2) - 1), rel=0.15)


@pytest.mark.parametrize(
    ("threads", "folds", "shares"), [(2, 3, [1, 1, 2]), (4, 10, [1] * 8 + [2, 2]), (8, 2, [4, 4]), (1, 2, [1, 1])]
)
def test_folds_left_over_share_the_idle_threads_and_progress_never_falls(threads, folds, shares):
    seen = []
    with job.running(job.Job(threads, on_progress=seen.append)):
        assert job.map_folds(lambda fold: (fold, job.threads()), range(folds)) == list(enumerate(shares))
    assert seen == sorted(seen)
    assert seen[-1] == 1
