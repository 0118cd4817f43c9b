import gc
from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel
from soilmap.benchmarks.studies import accuracy
from soilmap.core import job
from soilmap.core.data import Samples, Sites
from soilmap.core.learners import process
from soilmap.core.learners.base import Training
from soilmap.core.learners.ensemble import DESIGNS, Ensemble, stacking_weights, train_ensemble
from soilmap.core.learners.process_covariance import BOTH, LEAST_NOISE, PLACE, Posterior, Term
from soilmap.core.learners.process_inputs import Inputs, InputScaling, Warp
from soilmap.core.learners.process_terms import summed_terms
from soilmap.core.model.fit import fit
from soilmap.core.model.recipe import AUTOMATIC
from soilmap.core.model.storage import SavedModel, load_model, save_model
from soilmap.core.validation.crossvalidation import evaluate
from soilmap.core.validation.folds import Folds
from soilmap.tools.fixtures import smooth_field


@pytest.fixture(autouse=True)
def _one_blas_thread():
    with job.single_threaded_blas():
        yield


def survey(count, columns=3, seed=0, noise=0.3):
    random = np.random.default_rng(seed)
    xy, x = random.uniform(0, 1000, (count, 2)), random.normal(size=(count, columns))
    y = smooth_field(random, *xy.T, 300) + np.sin(2 * x[:, :1]).sum(axis=1) + noise * random.normal(size=count)
    names = tuple(f"c{j}" for j in range(columns))
    return Training(x, y, xy, np.arange(count), names, names, 1)


def fitted(training, forms=(PLACE, BOTH)):
    scaling = InputScaling.of(training)
    inputs = scaling.apply(training.x, training.xy)
    return scaling, inputs, *process.fit_process(training, inputs, forms, 0)


def rmse(a, b):
    return np.sqrt(np.mean((a - b) ** 2))


@pytest.mark.parametrize("design", DESIGNS)
def test_gradient_is_that_of_the_cost(design):
    training = replace(survey(40), sources=("c0", "class", "class"))
    inputs = InputScaling.of(training).apply(training.x, training.xy)
    posterior = Posterior(design.forms, np.array([0, 1, 1]), [(inputs, training.y, np.arange(40) // 2)])
    point = posterior.centre + np.random.default_rng(1).normal(0, 0.4, len(posterior.centre))
    numeric = approx_fprime(point, lambda parameters: posterior.cost(parameters)[0], 1e-6)
    np.testing.assert_allclose(posterior.cost(point)[1], numeric, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("smooth", [False, True])
def test_process_agrees_with_scikit_learn(smooth):
    training, new = survey(80, 0), survey(30, 0, seed=1)
    scaling, inputs, model, _, _ = fitted(training, [replace(PLACE, smooth=smooth)])
    term, sites = model.covariance.terms[0], scaling.apply(new.x, new.xy)
    shape = Matern(3**0.5, nu=1.5) if smooth else Matern(1, nu=0.5)
    kernel = term.variance * shape + ConstantKernel() + WhiteKernel(model.covariance.noise + LEAST_NOISE)
    reference = GaussianProcessRegressor(kernel, optimizer=None, normalize_y=True).fit(
        term.features(inputs), training.y
    )
    mean, covariance = reference.predict(term.features(sites), return_cov=True)
    weights, unit = np.linspace(0, 1, 30), training.y.var()
    np.testing.assert_allclose(model.predict(sites), mean, atol=1e-4)
    np.testing.assert_allclose(unit * model.variance(sites), covariance.diagonal(), rtol=1e-3)
    assert unit * model.variance_of_sum(sites, weights) == pytest.approx(weights @ covariance @ weights, rel=1e-3)


def test_held_out_equals_solving_without_the_group():
    training = replace(survey(50), groups=np.arange(50) ** 2 // 60)
    _, inputs, model, held_out, _ = fitted(training)
    matrix, scores = model.covariance.among(inputs, training.groups)[0], model.warp.forward(training.y)
    for group in np.unique(training.groups):
        out = training.groups == group
        expected = matrix[out][:, ~out] @ np.linalg.solve(matrix[~out][:, ~out], scores[~out])
        np.testing.assert_allclose(model.warp.forward(held_out[out]), expected, atol=1e-8)


def test_patches_blend_without_seams_and_lose_little(monkeypatch):
    both = survey(900)
    training, new = both.take(np.arange(500)), both.take(np.arange(500, 900))
    scaling, _, exact, _, _ = fitted(training)
    monkeypatch.setattr(process, "MOST_IN_PATCH", 200)
    _, _, local, held_out, _ = fitted(training)
    sites = scaling.apply(new.x, new.xy)
    assert len(local.patches) == 4
    assert rmse(local.predict(sites), new.y) < 1.1 * rmse(exact.predict(sites), new.y)
    assert rmse(held_out, training.y) == pytest.approx(rmse(local.predict(sites), new.y), rel=0.15)
    line = scaling.apply(np.zeros((5000, 3)), np.linspace([-50, -50], [1050, 1050], 5000))
    assert np.abs(np.diff(local.predict(line))).max() < 2 * np.abs(np.diff(exact.predict(line))).max()
    weights = np.full(400, 1 / 400)
    assert local.variance_of_sum(sites, weights) == pytest.approx(exact.variance_of_sum(sites, weights), rel=0.3)


def test_direction_of_a_pattern_is_found():
    training = survey(250, 0)
    along, across = training.xy @ [0.6, 0.8], training.xy @ [0.8, -0.6]
    y = smooth_field(np.random.default_rng(2), along / 6, across, 150).astype(float)
    rates, directions = np.linalg.eigh(fitted(replace(training, y=y))[2].covariance.terms[0].plane)
    assert rates[1] > 2.5 * rates[0] and abs(directions[:, 0] @ [0.6, 0.8]) > 0.97


@pytest.mark.parametrize("sign", [1, -1])
def test_warp_removes_skew_and_gives_back_the_mean(sign):
    y = sign * np.random.default_rng(0).lognormal(0, 0.5, 5000) - 3
    warp = Warp.of(y, 4)
    assert abs(np.mean(warp.forward(y) ** 3)) < 0.1
    np.testing.assert_allclose(warp.mean(warp.forward(y), 0), y)
    assert warp.mean(np.zeros(1), 1)[0] == pytest.approx(y.mean(), abs=0.01)


def test_weights_stay_near_equal_unless_a_member_is_clearly_worse():
    random = np.random.default_rng(0)
    errors = random.normal(size=(100, 1)) + 0.3 * random.normal(size=(100, 3))
    np.testing.assert_allclose(stacking_weights(errors, 100), 1 / 3, atol=0.03)
    errors[:, 2] = 10 * random.normal(size=100)
    assert stacking_weights(errors, 100)[2] < 0.05


def test_two_covariates_are_found_among_many_without_coordinates():
    both = replace(survey(400, 100), xy=None)
    both = replace(both, y=3 * both.x[:, 7] + both.x[:, 50] + 0.2 * np.random.default_rng(1).normal(size=400))
    predictor = train_ensemble(both.take(np.arange(100)), {}).predictor
    assert rmse(predictor.predict(both.x[100:], None), both.y[100:]) < 0.5


def test_noise_scores_no_better_than_chance_even_with_replicates():
    training = survey(60, 5).take(np.repeat(np.arange(60), 3))
    y = np.random.default_rng(5).normal(size=60)[training.groups]
    assert rmse(train_ensemble(replace(training, y=y), {}).held_out, y) > 0.9 * y.std()


@pytest.mark.parametrize("case", ["constant", "three", "one line", "constant column", "zeros", "nothing", "far"])
def test_awkward_surveys_give_finite_bounded_results(case):
    training = survey(3 if case == "three" else 30)
    xy, y, columns = training.xy, np.abs(training.y), {"a": training.x[:, 0]}
    xy = {"one line": xy * [1, 0], "nothing": None}.get(case, xy)
    y = {"constant": 0 * y + 7, "zeros": 500.0 * (np.arange(len(y)) == 4)}.get(case, y)
    columns = {"constant column": {"a": 0 * y}, "nothing": {"a": 0 * y}}.get(case, columns)
    model = fit(AUTOMATIC, Samples.of(Sites(xy, columns), y))
    reach = 1e4 if case == "far" else 1.01
    belief = model.distribution(Sites(None if xy is None else xy * reach, {"a": columns["a"] * reach}))
    lower, upper = belief.interval(90)
    assert np.isfinite([lower, upper, belief.sd]).all()
    assert (lower >= 0).all() and (belief.mean <= 1.5 * y.max()).all()


def test_threads_and_saving_change_nothing(tmp_path):
    training = survey(80)
    samples = Samples.of(Sites(training.xy, dict(zip(training.names, training.x.T, strict=True))), training.y)
    beliefs = []
    for threads in (1, 3):
        with job.running(job.Job(threads)):
            model = fit(AUTOMATIC, samples)
        beliefs.append(model.distribution(samples.sites))
    save_model(SavedModel(model, None, ("y",)), tmp_path / "m.soilmodel")
    beliefs.append(load_model(tmp_path / "m.soilmodel").model.distribution(samples.sites))
    for other in beliefs[1:]:
        np.testing.assert_array_equal(other.interval(90), beliefs[0].interval(90))


def test_beats_the_best_peer_on_meuse(shared):
    peers = accuracy.read_columns(shared / "accuracy" / "peers.csv")
    row = {name: column[peers["task"] == "meuse_logzinc"][0] for name, column in peers.items()}
    result = accuracy.run_task(shared / "accuracy", row)
    assert result.ratio < 1.02 and 0.86 <= result.coverage <= 0.94 and result.width_ratio < 0.9


@pytest.mark.parametrize("covariates", [["dist", "ffreq"], []])
def test_algorithm(run, meuse, read_raster, tmp_path, covariates):
    outputs = {name: str(tmp_path / f"{name}.tif") for name in ("OUTPUT", "OUTPUT_EXCEEDANCE", "OUTPUT_APPLICABILITY")}
    rasters = [str(meuse / "covariates" / f"{name}.tif") for name in covariates]
    report = tmp_path / "report.html"
    options = {"COVARIATES": rasters, "CELL_SIZE": 40, "FOLDS": 3, "THRESHOLD": 500, "OUTPUT_REPORT": str(report)}
    results = run("automap", INPUT=str(meuse / "points.gpkg"), TARGET="zinc", **options, **outputs)
    assert results["R2"] > (0.55 if covariates else 0)
    zinc, risk = read_raster(outputs["OUTPUT"])["zinc"], read_raster(outputs["OUTPUT_EXCEEDANCE"])["exceedance"]
    assert np.nanmin(zinc) > 0 and risk[zinc > 900].min() > 0.5 > risk[zinc < 250].max()
    assert 0.2 < np.nanmean(read_raster(outputs["OUTPUT_APPLICABILITY"])["applicable"]) < 1
    for heading in ("What was chosen", "Do the intervals hold", "The risk of exceeding 500", "Where the model applies"):
        assert heading in report.read_text(encoding="utf-8")


@pytest.mark.parametrize(("sites", "samples"), [(1, 1), (64, 7), (700, 1100)])
def test_summed_terms_are_the_matern_covariances_from_near_to_far(sites, samples):
    random = np.random.default_rng(sites)

    def inputs(count):
        ranks = random.normal(size=(count, 3))
        return Inputs(500 + random.normal(size=(count, 2)) ** 3, ranks, ranks, np.ones(3, bool))

    here, there = inputs(sites), inputs(samples)
    terms = Term(0.7, False, 4 * np.eye(2), None), Term(1.3, True, np.eye(2), np.array([0.1, 1, 2]))
    rough, smooth = (cdist(term.features(there), term.features(here)) for term in terms)
    found = np.hstack([total.copy() for _, total in summed_terms(terms, here, there)])
    expected = 0.7 * np.exp(-rough) + 1.3 * (1 + smooth) * np.exp(-smooth)
    np.testing.assert_allclose(found, expected, rtol=3e-5, atol=1e-20)


def test_validation_lets_go_of_each_folds_model():
    random = np.random.default_rng(0)
    samples = Samples.of(Sites(random.uniform(0, 1000, (40, 2))), random.normal(size=40))

    def ensembles():
        gc.collect()
        return sum(type(each) is Ensemble for each in gc.get_objects())

    before = ensembles()
    evaluation = evaluate(AUTOMATIC, samples, Folds("field", "two folds", np.arange(40) % 2))
    assert ensembles() == before and len(evaluation.held_out.notes) == 2
