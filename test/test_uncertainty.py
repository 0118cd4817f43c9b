"""Intervals, exceedance, applicability and area means, against simulated fields whose truth is known."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist
from scipy.stats import binom
from soilmap.core import job
from soilmap.core.data import Samples, Sites
from soilmap.core.learners.base import Training
from soilmap.core.model.applicability import fit_applicability
from soilmap.core.model.averaging import Averaging
from soilmap.core.model.fit import fit
from soilmap.core.model.recipe import AUTOMATIC, ORDINARY_KRIGING, Recipe
from soilmap.core.model.uncertainty import calibrate
from soilmap.core.report.document import Report
from soilmap.core.report.uncertainty import describe_coverage, risk_level, within_chance
from soilmap.tools.boxes import write_boxes
from soilmap.tools.fixtures import smooth_field

SIDE = 32
CELLS = 10.0 * np.indices((SIDE, SIDE)).reshape(2, -1).T
WEST, NORTH = 500_000, 5_000_000


@cache
def root():
    return np.linalg.cholesky(np.exp(-cdist(CELLS, CELLS) / 50))


def field(random):
    covariate, pattern = random.normal(size=(2, len(CELLS))) @ root().T
    return covariate, 10 + covariate + pattern + 0.5 * random.normal(size=len(CELLS))


def training_of(y, x=None, xy=None):
    x = np.empty((len(y), 0)) if x is None else x
    return Training(x, y, xy, np.arange(len(y)), (), (), 1)


@pytest.mark.parametrize(
    "recipe", [ORDINARY_KRIGING, Recipe("random_forest", {"n_estimators": 50}), AUTOMATIC], ids=lambda r: r.learner
)
@job.single_threaded_blas()
def test_intervals_risks_and_area_means_are_calibrated(recipe):
    points, risks, areas = [], [], {4: [], 16: []}
    for seed in range(14):
        random = np.random.default_rng(seed)
        covariate, truth = field(random)
        sites, rows = Sites(CELLS, {"c": covariate}), random.permutation(len(CELLS))[:100]
        model = fit(recipe, Samples.of(sites.take(rows), truth[rows]))
        belief, averaging = model.distribution(sites), Averaging(model.training)
        held = [(low <= truth) & (truth <= high) for low, high in map(belief.interval, (50, 90))]
        points.append(np.delete(held, rows, axis=1).mean(axis=1))
        risks.append([belief.exceedance(10.5), truth > 10.5])
        for width, held in areas.items():
            labels = (CELLS // (10 * width)) @ [SIDE, 1]
            for label in random.permutation(np.unique(labels))[:10]:
                part = sites.take(labels == label)
                local = model.distribution(part)
                share = averaging.share(model.features.matrix(part), part.xy, local, len(part))
                _, low, high = averaging.interval(local.mean.mean(), local, share, 90)
                held.append(low <= truth[labels == label].mean() <= high)
    np.testing.assert_allclose(np.mean(points, axis=0), [0.5, 0.9], atol=0.05)
    stated, happened = np.hstack(risks)
    for level in range(5):
        chosen = risk_level(stated) == level
        assert happened[chosen].mean() == pytest.approx(stated[chosen].mean(), abs=0.07)
    assert 0.84 <= np.mean(areas[4]) <= 0.98 and 0.8 <= np.mean(areas[16]) <= 0.99


def test_intervals_hold_between_the_clusters_of_a_clustered_survey():
    held = []
    for seed in range(12):
        random = np.random.default_rng(seed)
        clusters = random.uniform(0, 1000, (15, 2)).repeat(8, axis=0) + random.normal(0, 12, (120, 2))
        sites = Sites(np.vstack([clusters, random.uniform(0, 1000, (500, 2))]))
        truth = smooth_field(random, *sites.xy.T, 200) + 0.3 * random.normal(size=len(sites))
        model = fit(ORDINARY_KRIGING, Samples.of(sites.take(slice(120)), truth[:120]))
        low, high = model.distribution(sites).interval(90)
        held.append(((low <= truth) & (truth <= high))[120:])
    assert np.mean(held) == pytest.approx(0.9, abs=0.06)


def test_a_selection_of_cells_stands_for_all():
    random = np.random.default_rng(0)
    sites, truth = Sites(CELLS), field(random)[1]
    model = fit(ORDINARY_KRIGING, Samples.of(sites.take(slice(0, None, 23)), truth[::23]))
    averaging = Averaging(model.training)

    def share(part):
        return averaging.share(model.features.matrix(part), part.xy, model.distribution(part), len(CELLS))

    drawn = [share(sites.take(random.permutation(len(CELLS))[:200])) for _ in range(10)]
    assert np.mean(drawn) == pytest.approx(share(sites), rel=0.15)


def test_intervals_follow_skewed_errors_that_grow_with_the_level():
    random = np.random.default_rng(0)
    mean = random.uniform(1, 5, 21_000)
    y = mean + mean * (random.exponential(size=len(mean)) - 1) / 4
    uncertainty = calibrate(training_of(y[:1000]), mean[:1000], None)
    ranks = uncertainty.cdf((y - mean - uncertainty.bias(mean)) / uncertainty.spread(mean, None, None))
    for part in (mean < 2, mean > 4):
        assert np.mean(ranks[part] > 0.95) == pytest.approx(0.05, abs=0.025)
    assert uncertainty.quantile(0.95) > -1.5 * uncertainty.quantile(0.05)
    assert uncertainty.cdf(uncertainty.quantile(0.3)) == pytest.approx(0.3)


def test_intervals_widen_in_a_noisy_district_and_far_from_the_samples():
    random = np.random.default_rng(0)
    xy = random.uniform(0, 100, (600, 2))
    y = random.normal(size=600) * np.where(xy[:, 0] > 50, 3, 1)
    uncertainty = calibrate(training_of(y, xy=xy), np.zeros(600), None)
    quiet, noisy = (uncertainty.spread(np.zeros(600), None, xy * [0.4, 1] + [x, 0]).mean() for x in (0, 60))
    assert noisy > 2 * quiet
    near, far = uncertainty.spread(np.zeros(2), None, np.array([[-5.0, 50], [-500, 50]]))
    assert far >= near > 0


def test_the_mean_alone_has_honest_intervals():
    random = np.random.default_rng(0)
    sites, y = Sites(random.uniform(0, 100, (5000, 2))), random.gamma(2, size=5000)
    low, high = fit(Recipe(), Samples.of(sites.take(slice(200)), y[:200])).distribution(sites).interval(90)
    assert np.mean((low <= y) & (y <= high)) == pytest.approx(0.9, abs=0.04)


def test_report_warns_of_narrow_intervals():
    report = Report("")
    describe_coverage(report, np.random.default_rng(0).beta(0.5, 0.5, 300), 90)
    assert any(block["kind"] == "warning" and "too narrow" in block["text"] for block in report.blocks)


@pytest.mark.parametrize("columns", [3, 12])
def test_dissimilarity_follows_meyer_and_pebesma(columns):
    random = np.random.default_rng(0)
    x, new = random.normal(5, np.arange(1, columns + 1), (2, 100, columns))
    weights, folds = random.uniform(size=columns), np.arange(100) % 4
    found = fit_applicability(training_of(x[:, 0], x), weights, folds)
    scaled, new_scaled = (values / x.std(axis=0) * weights for values in (x, new))
    unit = pdist(scaled).mean()
    np.testing.assert_allclose(found.index(new), cdist(new_scaled, scaled).min(axis=1) / unit)
    across = np.where(folds[:, None] == folds, np.inf, cdist(scaled, scaled)).min(axis=1) / unit
    lower, upper = np.quantile(across, [0.25, 0.75])
    assert found.threshold == pytest.approx(across[across <= upper + 1.5 * (upper - lower)].max())


def test_spatial_folds_widen_the_area_of_applicability_by_location():
    xy = np.random.default_rng(0).uniform(0, 100, (200, 2))
    training = replace(training_of(xy[:, 0]), xy=xy)
    mixed, apart = (
        fit_applicability(training, np.empty(0), f) for f in (np.arange(200) % 4, xy[:, 0].astype(int) // 25)
    )
    assert (
        apart.threshold > mixed.threshold and mixed.index(np.empty((1, 0)), np.array([[150.0, 50]])) > mixed.threshold
    )


@pytest.fixture
def mapped(make_raster, make_points, tmp_path):
    covariate, truth = field(np.random.default_rng(0))
    rows = np.random.default_rng(1).permutation(len(CELLS))[:90]
    xy = np.column_stack([WEST + 3 + CELLS[rows, 1], NORTH - 3 - CELLS[rows, 0]])
    image = covariate.reshape(SIDE, SIDE).copy()
    image[24:, :8] = np.nan
    files = {"OUTPUT": "map.tif", "OUTPUT_UNCERTAINTY": "sd.tif", "OUTPUT_MODEL": "m.soilmodel"}
    inputs = {"INPUT": make_points("samples", xy, y=truth[rows]), "TARGET": "y", "VALIDATION": "none"}
    return inputs | {name: str(tmp_path / file) for name, file in files.items()}, [make_raster("c", image)]


def test_areameans(run, mapped, read_raster, read_layer, tmp_path):
    parameters, covariates = mapped
    run("regressionkriging", COVARIATES=covariates, **parameters)
    boxes = [(0, -160, 160, 0), None, (80, -200, 240, -40), (11, -13, 13, -11), (0, -320, 160, -240)]
    boxes += [(240, -80, 400, 0), (900, 0, 950, 50), (0, -320, 80, -240)]
    shifted = [box and np.add(box, [WEST, NORTH] * 2) for box in boxes]
    layer = write_boxes(tmp_path / "plots.gpkg", shifted, "EPSG:32633")[0]
    output = str(tmp_path / "means.gpkg")
    run("areameans", MODEL=parameters["OUTPUT_MODEL"], INPUT=layer, COVARIATES=covariates, OUTPUT=output)
    found, cells = read_layer(output), read_raster(parameters["OUTPUT"])["y"]
    spread = read_raster(parameters["OUTPUT_UNCERTAINTY"])
    parts = {0: cells[:16, :16], 2: cells[4:20, 8:24], 3: cells[1, 1], 4: cells[24:, 8:16], 5: cells[:8, 24:]}
    assert found["plot"] == list(range(8)) and found["cells"] == [256, 0, 256, 1, 64, 64, 0, 0]
    assert found["mean"] == [pytest.approx(parts[row].mean(), rel=1e-5) if row in parts else None for row in range(8)]
    assert found["mapped_pct"][4:6] == [50, 50] and found["mapped_ha"][0] == pytest.approx(2.56)
    assert spread["sd"][:16, :16].mean() / 16 < found["sd"][0] < spread["sd"][:16, :16].mean() / 2
    assert found["upper"][3] == pytest.approx(spread["upper"][1, 1], rel=1e-5)
    assert "3 of the 8 polygons" in run.log and "not single points" not in run.log


def test_areameans_without_covariates_and_in_degrees(run, mapped, read_layer, tmp_path):
    parameters = mapped[0]
    run("kriging", **parameters, CELL_SIZE=10)
    layer = write_boxes(tmp_path / "plots.gpkg", [(15.001, 45.151, 15.003, 45.153)], "EPSG:4326")[0]
    found = read_layer(
        run("areameans", MODEL=parameters["OUTPUT_MODEL"], INPUT=layer, OUTPUT="TEMPORARY_OUTPUT")["OUTPUT"]
    )
    assert found["mapped_ha"][0] == pytest.approx(3.49, rel=0.03)
    assert 7 < found["lower"][0] < found["mean"][0] < found["upper"][0] < 13


@pytest.mark.parametrize("count", [1, 3, 155, 20_000])
def test_the_band_of_chance_is_the_binomials(count):
    levels = np.arange(100) / 100
    np.testing.assert_array_equal(within_chance(count, levels), binom.interval(0.95, count, levels))
    assert within_chance(count, 1).tolist() == [count, count]
