"""GWR, its families and multiscale GWR, against GWR4 and the mgwr package."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from soilmap.core import job
from soilmap.core.errors import InputError
from soilmap.core.learners.base import Training
from soilmap.core.learners.geographic import EXTRAPOLATED, HELD, REGULARISED, WIDENED, train_gwr, train_multiscale
from soilmap.core.model.gwr_variable import fit_gwr_variable
from soilmap.core.spatial import windows
from soilmap.core.spatial.gwr_bandwidth import GwrSettings, fit_gwr
from soilmap.core.spatial.gwr_statistics import estimates_at, gwr_statistics, multiscale_statistics
from soilmap.core.spatial.multiscale import fit_multiscale


def special(predictor, x, xy):
    predictor.estimate(x, xy, False, counts := Counter())
    return counts


def drifting(count=150, columns=2, seed=0):
    """A target whose first slope changes from west to east, and whose second is 1 everywhere."""
    random = np.random.default_rng(seed)
    unit = random.uniform(size=(count, 2))
    x = random.normal(size=(count, columns))
    y = 3 + 2 * np.sin(5 * unit[:, 0]) * x[:, 0] + x[:, 1] + random.normal(0, 0.3, count)
    return x * 3 + 10, y, unit * 10_000 + (500_000, 6_000_000)


def training(x, y, xy, groups=None):
    names = tuple(f"c{j}" for j in range(x.shape[1]))
    return Training(x, y, xy, np.arange(len(y)) if groups is None else groups, names, names, 1)


@pytest.fixture
def package():
    return pytest.importorskip("mgwr")


@pytest.mark.parametrize(
    ("run", "kernel", "adaptive", "bandwidth"),
    [
        ("BS_NN", "bisquare", True, 90.398227),
        ("GS_NN", "gaussian", True, 49.460274),
        ("BS_F", "bisquare", False, 209267.688808),
        ("GS_F", "gaussian", False, 87308.298470),
    ],
)
def test_reproduces_gwr4(shared, run, kernel, adaptive, bandwidth):
    folder = shared / "georgia_gwr4"
    points = np.genfromtxt(folder / "points.csv", delimiter=",", names=True)
    expected = np.genfromtxt(folder / f"expected/georgia_{run}_listwise.csv", delimiter=",", skip_header=1)
    summary = (folder / f"expected/georgia_{run}_summary.txt").read_text()
    global_aicc, aicc = map(float, re.findall(r"AICc:\s+([\d.]+)", summary))
    x, xy = (np.column_stack([points[name] for name in names]) for names in (("PctRural", "PctPov", "PctBlack"), "XY"))

    found = gwr_statistics(fit_gwr(x, points["PctBach"], xy, GwrSettings(kernel, adaptive, bandwidth))[0])
    np.testing.assert_allclose(found.estimates.coefficients, expected[:, 4:16:3], atol=1e-5)
    np.testing.assert_allclose(found.estimates.errors, expected[:, 5:16:3], atol=1e-5)
    np.testing.assert_allclose(found.estimates.extra["local_r2"], expected[:, 20], atol=1e-5)
    assert (found.goodness.aicc, found.overall.goodness.aicc) == pytest.approx((aicc, global_aicc), abs=1e-4)
    assert found.f_test()[0] == pytest.approx(float(re.search(r"GWR Residuals.* ([\d.]+)", summary)[1]), abs=1e-4)
    assert found.overall.estimates.t[0] == pytest.approx([20.335661, -8.649661, -4.879540, 1.998499], abs=1e-5)
    assert fit_gwr(x, points["PctBach"], xy, GwrSettings(kernel, adaptive))[1].scores.min() <= aicc + 0.01


@pytest.mark.parametrize("kernel", windows.KERNELS)
@pytest.mark.parametrize(("adaptive", "bandwidth"), [(True, 40), (False, 4000)])
def test_agrees_with_mgwr(package, kernel, adaptive, bandwidth):
    x, y, xy = drifting()
    model, _ = fit_gwr(x, y, xy, GwrSettings(kernel, adaptive, bandwidth))
    peer = package.gwr.GWR(xy, y[:, None], x, bandwidth, kernel=kernel, fixed=not adaptive, sigma2_v1=False, n_jobs=1)
    found, expected = gwr_statistics(model), peer.fit()
    for ours, theirs in [
        (found.estimates.coefficients, expected.params),
        (found.estimates.errors, expected.bse),
        (found.estimates.extra["local_r2"], expected.localR2[:, 0]),
        (found.estimates.extra["condition"], expected.local_collinearity()[2][:, 0]),
        (found.goodness.aicc, expected.aicc),
        (found.critical, expected.critical_tval()),
        (y - model.held_out(np.arange(len(y))).mean, expected.resid_response / (1 - expected.influ[:, 0])),
    ]:
        np.testing.assert_allclose(ours, theirs, rtol=1e-6, atol=1e-7)
    new_x, _, new_xy = drifting(seed=1)
    np.testing.assert_allclose(model.predict(new_x, new_xy).mean, peer.predict(new_xy, new_x).predictions[:, 0], 1e-6)


@pytest.mark.parametrize("seed", range(12))
def test_blocks_hold_the_weights_of_the_formula(monkeypatch, seed):
    monkeypatch.setattr(windows, "BLOCK_WEIGHTS", 100)
    monkeypatch.setattr(windows, "FEWEST_BLOCK_SITES", 2)
    random = np.random.default_rng(seed)
    samples = random.normal(size=(200, 2)) * random.choice([30, 1000], (200, 1))
    adaptive, grouped = bool(seed % 2), seed % 4 > 1
    sites = samples if grouped else random.normal(size=(300, 2)) * 2000
    groups = random.integers(0, 40, 200)
    distance = np.linalg.norm(sites[:, None] - samples, axis=2)
    if grouped:
        distance[groups[:, None] == groups] = np.inf
    ranked = np.sort(distance, axis=1) * windows.BEYOND
    radius = ranked[:, 24 - grouped] if adaptive else np.maximum(ranked[:, 5], 300)
    expected = np.maximum(1 - (distance / radius[:, None]) ** 2, 0) ** 2

    window = windows.Window("bisquare", adaptive, 25 if adaptive else 300, 6)
    blocks = window.blocks(samples, sites, (groups, groups) if grouped else None)
    np.testing.assert_allclose(windows.weighted_sums(blocks, len(sites), np.eye(200)), expected, atol=1e-9)


@pytest.mark.parametrize("criterion", ["aicc", "cv"])
def test_search_is_as_good_as_mgwrs(package, criterion):
    x, y, xy = drifting()
    selector = package.sel_bw.Sel_BW(xy, y[:, None], x, kernel="gaussian", fixed=True, n_jobs=1)
    selector.search(criterion={"aicc": "AICc", "cv": "CV"}[criterion])
    search = fit_gwr(x, y, xy, GwrSettings("gaussian", False, None, criterion))[1]
    assert 0.95 < search.scores.min() / np.ravel(selector.bw[1])[0] < 1.001


def test_result_does_not_depend_on_threads():
    x, y, xy = drifting()
    new_x, _, new_xy = drifting(20_000, seed=1)
    model = fit_gwr(x, y, xy, GwrSettings())[0]
    with job.running(job.Job(threads=1)):
        alone = model.predict(new_x, new_xy).mean
    with job.running(job.Job(threads=3)):
        assert np.array_equal(model.predict(new_x, new_xy).mean, alone)


@pytest.mark.parametrize("kernel", windows.KERNELS)
def test_a_fixed_window_widens_where_it_is_empty(kernel):
    x, y, xy = drifting()
    predictor = train_gwr(training(x, y, xy), {"kernel": kernel, "adaptive": False, "bandwidth": 3000}).predictor
    sites = np.vstack([xy.mean(axis=0), xy[:3] + 100_000])
    assert np.abs(predictor.predict(x[:4], sites) - y.mean()).max() < 3 * np.ptp(y)
    assert special(predictor, x[:4], sites)[WIDENED] == 3
    assert special(predictor, x[:1] + 100, sites[:1])[EXTRAPOLATED] == 1


@pytest.mark.parametrize("train", [train_gwr, train_multiscale])
def test_local_slopes_cannot_run_away_but_a_global_one_is_followed(train):
    random = np.random.default_rng(0)
    xy, x = random.uniform(0, 1000, (120, 2)), random.normal(size=(120, 2))
    y = 2 * x[:, 0] + (xy[:, 0] / 250 - 2) * x[:, 1] + random.normal(0, 0.1, 120)
    predictor = train(training(x, y, xy), {}).predictor
    new_x, sites = np.array([[0, 12.0], [12, 0], [1, 1]]), np.array([[950, 500], [500, 500], [950, 500.0]])
    assert predictor.predict(new_x, sites) == pytest.approx([y.max() + np.ptp(y) / 4, 24, 3.8], rel=0.1)
    counts = special(predictor, new_x, sites)
    assert counts == {EXTRAPOLATED: 2, HELD: 1}


def test_a_class_missing_from_a_window_takes_its_global_effect():
    x, y, xy = drifting(300)
    east = (xy[:, 0] > 507_000).astype(float)
    columns = np.column_stack([x, east, 1 - east, np.full(300, 0.1), 2 * x[:, 0]])
    trained = train_gwr(training(columns, y + 5 * east, xy), {"bandwidth": 30})
    found = gwr_statistics(trained.predictor.model)
    west = xy[:, 0] < 503_000
    assert trained.details["terms"] == ("intercept", "c0", "c1", "c2")
    assert found.estimates.extra["regularised"][west].all() and not found.significant[west, 3].any()
    np.testing.assert_allclose(found.estimates.coefficients[west, 3], found.overall.estimates.coefficients[0, 3], 1e-6)
    assert special(trained.predictor, columns, xy)[REGULARISED] >= west.sum()


@pytest.mark.parametrize("adaptive", [True, False])
def test_thirty_rows_and_six_covariates(adaptive):
    found = gwr_statistics(fit_gwr(*drifting(30, 6), GwrSettings(adaptive=adaptive))[0])
    assert np.isfinite(found.goodness.aicc) and np.isfinite(found.estimates.errors).all()


def test_replicates_do_not_shrink_the_window():
    x, _, xy = drifting(60)
    noise = np.random.default_rng(5).normal(size=60)
    model, search = fit_gwr(*(np.repeat(values, 4, axis=0) for values in (x, noise, xy)), GwrSettings())
    assert search.criterion == "cv" and model.window.bandwidth > 100


def test_impossible_requests_are_refused():
    x, y, xy = drifting()
    for arguments, settings, message in [
        ((x[:5], y[:5], xy[:5]), {}, "at least 6 samples"),
        ((x, y, xy * 0), {}, "3 or more locations"),
        ((x, y, None), {}, "needs the rows' locations"),
        ((x, y, xy), {"family": "binomial"}, "from 0 to 1"),
        ((x, y, xy), {"kernel": "box"}, "'bisquare'"),
        ((x, y, xy), {"bandwidth": 0}, "above 0"),
        (drifting(100, 61), {}, "too many"),
    ]:
        with pytest.raises(InputError, match=message):
            train_gwr(training(*arguments), settings)


@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_maps_of_other_families_reproduce_the_package(package, family):
    x, y, xy = drifting(200)
    random, effect = np.random.default_rng(1), (y - 3) / 3
    y = random.poisson(np.exp(1 + effect)) if family == "poisson" else random.random(200) < 1 / (1 + np.exp(-effect))
    y = y.astype(float)
    model, _ = fit_gwr(x, y, xy, GwrSettings(bandwidth=90, family=family))
    expected = package.gwr.GWR(xy, y[:, None], x, 90, getattr(package.gwr, family.capitalize())(), n_jobs=1).fit(
        tol=1e-9
    )
    found = gwr_statistics(model)
    np.testing.assert_allclose(model.predict(x, xy).mean, expected.predy[:, 0], rtol=1e-5)
    np.testing.assert_allclose(estimates_at(model, found.goodness, xy).coefficients, expected.params, atol=1e-5)
    np.testing.assert_allclose(found.estimates.errors, expected.bse, rtol=1e-4)
    np.testing.assert_allclose(estimates_at(model, found.goodness, xy).errors, expected.bse, rtol=1e-4)
    assert found.goodness.aicc == pytest.approx(expected.aicc, abs=1e-3)
    assert fit_gwr(x, y, xy, GwrSettings(family=family))[1].scores.min() <= expected.aicc + 0.1


def test_multiscale_maps_reproduce_the_package(package):
    x, y, xy = drifting(100)
    bandwidths = [80, 25, 100]
    backfit = fit_multiscale(x, y, xy, GwrSettings(bandwidth=40), given=np.array(bandwidths, float))
    standard, centred = (x - x.mean(axis=0)) / x.std(axis=0), y[:, None] - y.mean()
    selector = package.sel_bw.Sel_BW(xy, centred, standard, multi=True, n_jobs=1)
    selector.search(init_multi=40, multi_bw_min=bandwidths, multi_bw_max=bandwidths)
    expected = package.gwr.MGWR(xy, centred, standard, selector, n_jobs=1).fit()
    found = multiscale_statistics(backfit)
    np.testing.assert_allclose(backfit.model.predict(x, xy), expected.predy[:, 0] + y.mean(), atol=1e-7)
    np.testing.assert_allclose(found.estimates.t[:, 1:], expected.tvalues[:, 1:], atol=1e-5)
    np.testing.assert_allclose(found.parameters, expected.ENP_j, atol=1e-6)
    assert found.goodness.aicc == pytest.approx(expected.aicc)


def test_multiscale_finds_each_covariates_scale(package):
    x, y, xy = drifting(250)
    trained = train_multiscale(training(x, y, xy), {})
    _, varying, constant = trained.details["backfit"].history[-1]
    new_x, new_y, new_xy = drifting(seed=1)
    assert varying < 50 and constant > 120
    assert np.std(new_y - trained.predictor.predict(new_x, new_xy)) < 0.55
    assert np.std(y - trained.held_out) > np.std(y - trained.predictor.predict(x, xy))


def test_a_groups_own_target_never_enters_its_variables():
    data = training(*drifting(), groups=np.arange(150) // 3)
    own = data.groups == 7
    variable, values = fit_gwr_variable(data, {})
    changed = fit_gwr_variable(replace(data, y=data.y + 50 * own), {})[1]
    assert np.array_equal(values[own], changed[own]) and not np.allclose(values[~own], changed[~own])
    new_x, new_y, new_xy = drifting(seed=1)
    assert np.corrcoef(variable.compute(new_x, new_xy)[:, variable.names.index("sv_gwr_prediction")], new_y)[0, 1] > 0.9
