"""Kriging and variograms against PyKrige, the kriging equations, and fields whose variogram is known."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from scipy.special import gamma, kv
from soilmap.core import job
from soilmap.core.errors import InputError
from soilmap.core.model.surroundings import fit_surroundings
from soilmap.core.spatial.kriging import fit_kriging
from soilmap.core.spatial.variogram import SHAPES, KrigingSettings, Variogram, empirical_variogram
from soilmap.core.spatial.variogram_fit import fit_variogram

ORIGIN = np.array([500_000.0, 5_000_000.0])


def simulate(variogram, xy, random):
    points = variogram.isotropic(xy - xy.mean(axis=0))
    covariance = variogram.partial_sill * variogram.correlation(cdist(points, points))
    return np.linalg.cholesky(covariance + (variogram.nugget + 1e-9) * np.eye(len(xy))) @ random.normal(size=len(xy))


def survey(seed=0, count=150):
    random = np.random.default_rng(seed)
    xy = ORIGIN + random.uniform(0, 3000, (count, 2))
    return xy, 20 + simulate(Variogram("exponential", 0.2, 1, 400), xy, random)


def cells(side=60):
    return ORIGIN + np.stack(np.meshgrid(*[np.linspace(-200, 1500, side)] * 2), axis=-1).reshape(-1, 2)


# PyKrige's range is the effective one: 3 times gstat's for the exponential, and 7/4 for the Gaussian.
@pytest.mark.parametrize("neighbours", [0, 12])
@pytest.mark.parametrize(
    ("shape", "factor", "nugget"),
    [("spherical", 1, 0), ("exponential", 3, 0), ("exponential", 3, 0.3), ("gaussian", 1.75, 0.1)],
)
def test_agrees_with_pykrige(shape, factor, nugget, neighbours):
    pykrige = pytest.importorskip("pykrige")
    xy, values = survey()
    sites = np.vstack([cells(), xy[:5] + 0.5])
    mean, variance = fit_kriging(xy, values, KrigingSettings(shape, nugget, 1.2, 500, neighbours)).predict(sites)
    theirs = pykrige.OrdinaryKriging(*xy.T, values, shape, {"psill": 1.2, "nugget": nugget, "range": 500 * factor})
    options = {"n_closest_points": neighbours, "backend": "loop"} if neighbours else {}
    expected = theirs.execute("points", *sites[::-4].T, **options)
    np.testing.assert_allclose(mean[::-4], expected[0], rtol=1e-6)
    np.testing.assert_allclose(variance[::-4], expected[1], rtol=1e-4)


def test_anisotropy_agrees_with_pykrige():
    pykrige = pytest.importorskip("pykrige")
    xy, values = survey()
    ours = fit_kriging(xy, values, KrigingSettings("spherical", 0.1, 1, 900, angle=30, ratio=0.4)).predict(cells(15))
    parameters = {"psill": 1, "nugget": 0.1, "range": 900}
    theirs = pykrige.OrdinaryKriging(
        *xy.T, values, "spherical", parameters, anisotropy_angle=60, anisotropy_scaling=2.5
    )
    np.testing.assert_allclose(ours, theirs.execute("points", *cells(15).T), rtol=1e-4)


def test_regression_kriging_solves_the_universal_kriging_system():
    xy, values = survey()
    random, sites = np.random.default_rng(1), cells(10)
    drift, at_sites = random.normal(size=(len(xy), 2)), 3 * random.normal(size=(len(sites), 2))
    values = values + drift @ [2, -1]
    kriging = fit_kriging(xy, values, KrigingSettings("exponential", 0.2, 1, 400), drift)
    design = np.column_stack([np.ones(len(xy)), drift])
    system = np.block([[np.exp(-cdist(xy, xy) / 400) + 0.2 * np.eye(len(xy)), design], [design.T, np.zeros((3, 3))]])
    right = np.vstack([np.exp(-cdist(xy, sites) / 400), np.ones(len(sites)), at_sites.T])
    weights = np.linalg.solve(system, right)
    mean, variance = kriging.predict(sites, at_sites)
    np.testing.assert_allclose(mean, values @ weights[:-3], rtol=1e-8)
    np.testing.assert_allclose(variance, 1.2 - (weights * right).sum(axis=0), rtol=1e-4)
    coefficients, errors = kriging.drift_coefficients()
    assert (np.abs(coefficients - [2, -1]) < 3 * errors).all()


@pytest.mark.parametrize("seed", range(6))
def test_patches_give_what_each_site_would_get_alone(seed):
    """On a regular grid many samples are equally near, and in clusters the first patches are too large."""
    random = np.random.default_rng(seed)
    spread = random.choice([5, 400], (300, 1))
    xy = ORIGIN + random.uniform(0, 2000, (6, 2))[random.integers(6, size=300)] + random.normal(size=(300, 2)) * spread
    kriging = fit_kriging(
        xy, random.normal(size=300), KrigingSettings("matern", 0.1, 1, 200, int(random.integers(1, 40)))
    )
    sites = cells(120)
    together, chosen = np.array(kriging.predict(sites)), random.choice(len(sites), 40)
    alone = np.hstack([kriging.predict(sites[[index]]) for index in chosen])
    np.testing.assert_allclose(together[:, chosen], alone, atol=1e-8)


def test_held_out_equals_refitting_without_the_group():
    xy, values = survey(count=40)
    groups, drift = np.arange(40) // 3, np.random.default_rng(2).normal(size=(40, 1))
    settings = KrigingSettings("spherical", 0.2, 1, 900)
    held_out = np.array(fit_kriging(xy, values, settings, drift).held_out(groups))
    for group in (0, 5, 13):
        held = groups == group
        expected = fit_kriging(xy[~held], values[~held], settings, drift[~held]).predict(xy[held], drift[held])
        np.testing.assert_allclose(held_out[:, held], expected, rtol=1e-4)


@pytest.mark.parametrize("neighbours", [0, 10])
def test_samples_are_honoured_and_replicates_averaged(neighbours):
    xy, values = survey(count=30)
    xy, values = np.vstack([xy, xy[:2]]), np.append(values, [values[0], values[1] + 2])
    kriging = fit_kriging(xy, values, KrigingSettings("spherical", 0, 1, 900, neighbours))
    mean, variance = kriging.predict(xy[:3])
    np.testing.assert_allclose(mean, values[:3] + np.array([0, 1, 0]))
    np.testing.assert_allclose(variance, 0, atol=1e-12)
    assert np.isfinite(kriging.predict(cells())).all()


@pytest.mark.parametrize("held", [{}, {"partial_sill": 1.0}, {"partial_sill": 1.0, "range": 800.0}, {"range": 800.0}])
@pytest.mark.parametrize("neighbours", [0, 16])
def test_gaussian_without_nugget_stays_stable_on_close_pairs(held, neighbours):
    xy, values = survey(count=80)
    xy, values = np.vstack([xy, xy[:10] + 0.05]), np.append(values, values[:10] + 0.5)
    mean = fit_kriging(xy, values, KrigingSettings("gaussian", 0, neighbours=neighbours, **held)).predict(cells())[0]
    assert values.min() - 2 < mean.min() and mean.max() < values.max() + 2


@pytest.mark.parametrize(("shape", "smoothness"), [("exponential", 0.5), ("matern", 1.5), ("matern52", 2.5)])
def test_matern_shapes_follow_the_bessel_formula(shape, smoothness):
    h = np.linspace(0.01, 8, 50)
    expected = 2 ** (1 - smoothness) / gamma(smoothness) * h**smoothness * kv(smoothness, h)
    np.testing.assert_allclose(SHAPES[shape].correlation(h.copy()), expected)


def test_empirical_variogram_of_meuse_is_gstats(meuse):
    """The first classes of variogram(log(zinc) ~ 1, meuse)."""
    table = np.genfromtxt(meuse / "points.csv", delimiter=",", skip_header=1, usecols=(1, 2, 6))
    lags = empirical_variogram(table[:, :2], np.log(table[:, 2]), directional=True)
    assert lags[0].pairs[:3].tolist() == [57, 299, 419]
    np.testing.assert_allclose(lags[0].semivariance[:3], [0.1234479, 0.2162185, 0.3027859], rtol=1e-6)
    assert sum(each.pairs.sum() for each in lags[1:]) == lags[0].pairs.sum()


@pytest.mark.parametrize("count", [240, 900])
def test_fit_recovers_a_known_variogram(count):
    truth, distances, fitted = Variogram("spherical", 0.3, 1, 600), np.array([50.0, 300, 900]), []
    for seed in range(5):
        random = np.random.default_rng(seed)
        xy = random.uniform(0, 3000, (count, 2))
        fitted.append(fit_variogram(xy, simulate(truth, xy, random), KrigingSettings()).semivariance(distances))
    np.testing.assert_allclose(np.mean(fitted, axis=0), truth.semivariance(distances), rtol=0.2)


def test_fit_recovers_anisotropy_and_keeps_what_is_fixed():
    random = np.random.default_rng(3)
    xy = random.uniform(0, 3000, (250, 2))
    values = simulate(Variogram("exponential", 0.05, 1, 800, 120, 0.2), xy, random)
    fitted = fit_variogram(xy, values, KrigingSettings(nugget=0.05, anisotropy=True))
    assert abs(fitted.angle - 120) < 12 and fitted.ratio < 0.4 and fitted.nugget == 0.05


def test_noise_seldom_shows_structure():
    found = [
        fit_variogram(random.uniform(0, 1000, (100, 2)), random.normal(size=100), KrigingSettings()).has_structure
        for random in map(np.random.default_rng, range(30))
    ]
    assert sum(found) <= 3


def test_115000_samples_need_no_matrix_of_all_pairs():
    random = np.random.default_rng(0)
    xy = random.uniform(0, 50_000, (115_000, 2))
    values = np.sin(xy[:, 0] / 3000) + random.normal(0, 0.3, len(xy))
    with job.running(job.Job(threads=1)):
        mean = fit_kriging(xy, values, KrigingSettings()).predict(xy[:500] + 7)[0]
    assert np.sqrt(np.mean((mean - np.sin((xy[:500, 0] + 7) / 3000)) ** 2)) < 0.1
    with pytest.raises(InputError, match="NEIGHBOURS"):
        fit_kriging(xy, values, KrigingSettings(neighbours=0))


@pytest.mark.parametrize("length", [30, 500, 5000])
@pytest.mark.parametrize("shape", SHAPES)
def test_the_far_field_of_a_patch_gives_what_single_sites_get(shape, length):
    xy, values = survey(count=400)
    nugget = 0 if shape in ("spherical", "exponential") else 0.01
    kriging = fit_kriging(xy, values, KrigingSettings(shape, nugget, 1, length, angle=20, ratio=0.7))
    sites = ORIGIN + np.stack(np.meshgrid(*[np.linspace(900, 1300, 128)] * 2), axis=-1).reshape(-1, 2)
    together, alone = np.array(kriging.predict(sites))[:, ::37], kriging.predict(sites[::37])
    np.testing.assert_allclose(together[0], alone[0], atol=1e-6)
    np.testing.assert_allclose(together[1], alone[1], rtol=5e-5)


@pytest.mark.parametrize("shape", ["auto", "spherical", "matern"])
def test_the_fit_to_meuse_follows_its_empirical_variogram(meuse, shape):
    table = np.genfromtxt(meuse / "points.csv", delimiter=",", skip_header=1, usecols=(1, 2, 6))
    xy, values = table[:, :2], np.log(table[:, 2])
    (lags,) = empirical_variogram(xy, values)
    fitted = fit_variogram(xy, values, KrigingSettings(shape)).semivariance(lags.distance)
    np.testing.assert_allclose(fitted, lags.semivariance, rtol=0.3)


@pytest.mark.parametrize("count", [2, 90, 1100])
def test_directional_variograms_count_every_pair_once(count):
    random = np.random.default_rng(count)
    xy, values = ORIGIN + random.integers(0, 60, (count, 2)) * [7.0, 11.0], random.normal(size=count)
    first, second = np.triu_indices(count, 1)
    east, north = (xy[first] - xy[second]).T
    distance, sector = np.hypot(east, north), np.rint(np.arctan2(east, north) * 4 / np.pi) % 4
    for lags in empirical_variogram(xy, values, 770 if count == 2 else 385, 5, directional=True):
        chosen = (distance > 0) & (True if lags.direction is None else sector * 45 == lags.direction)
        classes = [chosen & (np.ceil(distance / (154 if count == 2 else 77)) == k) for k in range(1, 6)]
        classes = [each for each in classes if each.any()]
        assert lags.pairs.tolist() == [each.sum() for each in classes]
        np.testing.assert_allclose(lags.distance, [distance[each].mean() for each in classes])
        halves = (values[first] - values[second]) ** 2 / 2
        np.testing.assert_allclose(lags.semivariance, [halves[each].mean() for each in classes])


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("shape", ["exponential", "matern"])
def test_the_fit_is_as_likely_as_a_thorough_search_finds(shape, seed):
    xy, values = survey(seed, 80)
    distances, ones = cdist(xy, xy), np.ones(len(xy))

    def cost(logs):
        nugget, partial_sill, length = np.exp(logs)
        matrix = partial_sill * SHAPES[shape].correlation(distances / length) + nugget * np.eye(len(xy))
        inverse = np.linalg.inv(matrix)
        residuals = values - ones @ inverse @ values / inverse.sum()
        mean_semivariance = (nugget + partial_sill - matrix).sum() / (len(xy) * (len(xy) - 1))
        penalty = (max(np.log(mean_semivariance / values.var(ddof=1)), 0) / 0.12) ** 2
        return np.linalg.slogdet(matrix)[1] + np.log(inverse.sum()) + residuals @ inverse @ residuals + penalty

    fitted = fit_variogram(xy, values, KrigingSettings(shape))
    best = minimize(cost, np.log([0.2, 1, 300]), method="Nelder-Mead")
    assert cost(np.log([fitted.nugget, fitted.partial_sill, fitted.range])) < best.fun + 0.2


def test_surroundings_do_not_depend_on_which_sites_were_read_before():
    xy, values = survey()
    first, second = (fit_surroundings(xy, np.abs(values - 20), np.arange(len(xy)))[0] for _ in range(2))
    sites = cells(12)
    together = np.array(first.at(sites))
    np.testing.assert_allclose(together, np.hstack([second.at(site[None]) for site in sites]), rtol=1e-12)
    nearest = cdist(sites, xy).min(axis=1)
    assert np.corrcoef(together[0], np.log(0.5 + 0.5 * nearest / first.spacing))[0, 1] > 0.98
