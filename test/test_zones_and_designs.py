"""Management zones and sampling designs."""

import numpy as np
import pytest
from qgis.core import QgsFeature, QgsGeometry, QgsProcessingException, QgsVectorLayer
from scipy import ndimage
from scipy.spatial import cKDTree
from sklearn.cluster import KMeans
from sklearn.metrics import silhouette_score
from soilmap.core import job
from soilmap.core.errors import InputError
from soilmap.core.raster import Grid, Stack, open_bands
from soilmap.core.survey import patches
from soilmap.core.survey.clustering import k_means, silhouettes
from soilmap.core.survey.design import infill, latin_hypercube, spatial_coverage
from soilmap.core.survey.zones import make_zones

NONE = np.empty((0, 2))


@pytest.fixture
def mask(qgis_app):
    layer, feature = QgsVectorLayer("Polygon?crs=EPSG:32633", "mask", "memory"), QgsFeature()
    feature.setGeometry(QgsGeometry.fromWkt("POLYGON((500000 5000000,500600 5000000,500000 4999400,500000 5000000))"))
    layer.dataProvider().addFeature(feature)
    return layer


def smooth(seed, shape=(60, 60)):
    field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 3)
    return field / field.std()


def test_planted_zones_are_found(run, make_raster, read_raster, read_layer, tmp_path):
    truth = np.repeat([2.0, 3, 1], 20) * np.ones((50, 1))
    noisy = truth + np.random.default_rng(0).normal(0, 0.1, truth.shape)
    noisy[5:9, 5:9], noisy[0, 0] = 3, np.nan
    results = run(
        "zones",
        COVARIATES=[make_raster("ec", 1000 * noisy), make_raster("flat", np.ones_like(truth))],
        MIN_AREA=0.5,
        OUTPUT=str(tmp_path / "zones.tif"),
        OUTPUT_POLYGONS="TEMPORARY_OUTPUT",
        OUTPUT_REPORT=str(tmp_path / "zones.html"),
    )
    assert (results["ZONE_COUNT"], results["SUGGESTED_ZONES"]) == (3, 3)
    zones = read_raster(results["OUTPUT"])["zone"]
    assert np.isnan(zones[0, 0])
    assert (zones == truth).mean() > 0.98
    assert (zones[5:9, 5:9] == 2).all()
    table = read_layer(results["OUTPUT_POLYGONS"])
    assert table["ec_mean"] == pytest.approx([1000 * noisy[zones == code].mean() for code in (1, 2, 3)])
    assert table["ec_sd"] == pytest.approx([1000 * noisy[zones == code].std() for code in (1, 2, 3)])


@pytest.mark.parametrize("seed", range(3))
def test_polygons_are_clean_and_large_enough(run, make_raster, mask, seed):
    rough = smooth(seed) + np.random.default_rng(seed).normal(0, 0.5, (60, 60))
    parameters = {"ZONES": 4, "MIN_AREA": 0.3, "SMOOTHING": 0, "MASK": mask, "OUTPUT_POLYGONS": "TEMPORARY_OUTPUT"}
    features = list(run("zones", COVARIATES=[make_raster("v", rough)], **parameters)["OUTPUT_POLYGONS"].getFeatures())
    shapes = [feature.geometry() for feature in features]
    assert all(shape.isGeosValid() for shape in shapes)
    assert min(part.area() for shape in shapes for part in shape.asGeometryCollection()) >= 3000
    assert [shape.area() / 1e4 for shape in shapes] == pytest.approx([feature["area_ha"] for feature in features])
    assert QgsGeometry.unaryUnion(shapes).area() == pytest.approx(sum(shape.area() for shape in shapes))
    assert sum(shape.area() for shape in shapes) == pytest.approx(180_000, rel=0.02)


def test_a_field_in_a_large_scene_is_zoned_on_its_own_cells(run, make_raster, mask, read_raster, monkeypatch):
    monkeypatch.setattr("soilmap.core.survey.zones.MOST_CELLS", 5000)
    scene = make_raster("v", smooth(0, (200, 200)))
    zones = read_raster(run("zones", COVARIATES=[scene], MASK=mask, OUTPUT="TEMPORARY_OUTPUT")["OUTPUT"])["zone"]
    assert zones.shape == (60, 60)
    assert np.isfinite(zones).sum() == pytest.approx(1800, abs=30)


@pytest.mark.parametrize("seed", range(6))
def test_k_means_and_silhouettes_match_scikit_learn(seed):
    random, count = np.random.default_rng(seed), 2 + seed
    points = random.normal(0, 1, (3000, 3)) + random.normal(0, seed, (count, 3))[random.integers(count, size=3000)]
    within, centres, labels = k_means(points.T.copy(), count, seed)
    distances, nearest = cKDTree(centres).query(points)
    assert (labels == nearest).all() and within == pytest.approx((distances**2).sum())
    assert within < 1.01 * KMeans(count, n_init=4, random_state=seed).fit(points).inertia_
    groupings = [labels[:300], np.arange(300) // 299 * 7]
    expected = [silhouette_score(points[:300], grouping) for grouping in groupings]
    assert silhouettes(points[:300].T, [*groupings, np.zeros(300, int)]) == pytest.approx([*expected, 0], abs=1e-6)


def test_k_means_finds_groups_too_rare_for_its_starts():
    points = np.concatenate([np.zeros(5000), [3, 3, -8, 1]])[None]
    within, centres, _ = k_means(points, 4, 1)
    assert within == pytest.approx(0) and sorted(centres.ravel()) == pytest.approx([-8, 0, 1, 3])


@pytest.mark.parametrize("smoothing", [0, 1, 9])
def test_a_cell_joins_the_centre_that_is_nearest_around_it(make_raster, monkeypatch, smoothing):
    random = np.random.default_rng(smoothing)
    values = random.uniform(size=(2, 90, 70)).astype(np.float32)
    values[:, random.random((90, 70)) < 0.1] = np.nan
    monkeypatch.setattr(Stack, "tile_shape", lambda *_: (50, 40))
    zones = make_zones(Stack.of(open_bands(make_raster("noise", values))), 3, 0, smoothing)
    scores = (values.T - np.nanmean(values, (1, 2), float)) / np.nanstd(values, (1, 2), float)
    costs = [np.nan_to_num(np.linalg.norm(scores - centre, axis=2).T) for centre in zones.trials[1].centres]
    expected = np.argmin([ndimage.uniform_filter(cost, 2 * smoothing + 1, mode="constant") for cost in costs], axis=0)
    valid = ~np.isnan(values[0])
    assert ((zones.codes > 0) == valid).all()
    assert len(set(zip(zones.codes[valid], expected[valid], strict=True))) == zones.count == 3


def test_too_many_patches_are_refused_but_not_long_edges(monkeypatch):
    monkeypatch.setattr(patches, "MOST_PATCHES", 50)
    grid, steps = Grid("EPSG:32633", 0, 0, 1, 1, 40, 40), np.indices((40, 40), np.uint8).sum(axis=0, dtype=np.uint8)
    assert len(patches.dissolve(1 + steps // 4 % 2, grid)) == 2
    with pytest.raises(InputError, match="1,600 patches"):
        patches.dissolve(1 + steps % 2, grid)


def test_zones_do_not_depend_on_threads(make_raster):
    stack, found = Stack.of(open_bands(make_raster("v", smooth(0, (300, 40))))), []
    for threads in (1, 3):
        with job.running(job.Job(threads)):
            found.append(make_zones(stack, 3).codes)
    np.testing.assert_array_equal(*found)


def test_class_codes_are_not_treated_as_amounts(run, make_raster, read_layer):
    soil = make_raster("soil", np.repeat([1.0, 2, 500], 10) * np.ones((30, 1)))
    results = run("zones", COVARIATES=[soil], CATEGORICAL="soil", OUTPUT_POLYGONS="TEMPORARY_OUTPUT")
    assert read_layer(results["OUTPUT_POLYGONS"])["soil_mode"] == ["1", "2", "500"]
    with pytest.raises(QgsProcessingException, match="at most 3 zones"):
        run("zones", COVARIATES=[soil], ZONES=4)


@pytest.mark.parametrize("existing", [0, 10])
def test_the_hypercube_fills_its_strata(existing):
    random = np.random.default_rng(0)
    base = random.normal(size=(10_000, 3))
    values = np.column_stack([base[:, 0], np.exp(base[:, 0] + base[:, 1]), base[:, 2], random.random(10_000) < 0.2])
    taken = values[np.argsort(values[:, 0])[125:2500:250]][:existing]
    chosen = latin_hypercube(values, np.array([False, False, False, True]), taken, 40 - existing, seed=1)
    sample = np.vstack([values[chosen], taken])
    assert len(set(chosen)) == 40 - existing
    filled = [len({(values[:, j] < v).sum() // 250 for v in sample[:, j]}) for j in range(3)]
    assert filled[0] >= 39
    assert min(filled) >= (36 if existing else 39)  # random sites fill about 25
    assert sample[:, 3].sum() == 8
    assert np.abs(np.corrcoef(sample[:, :3].T) - np.corrcoef(values[:, :3].T)).max() < 0.15


def test_coverage_finds_the_quarters_of_a_square():
    xy = np.random.default_rng(0).uniform(0, 100, (10_000, 2))
    quarters = np.array([[25, 25], [25, 75], [75, 25], [75, 75]])
    assert cKDTree(xy[spatial_coverage(xy, NONE, 4, 1)]).query(quarters)[0].max() < 3
    assert cKDTree(xy[spatial_coverage(xy, quarters[:3], 1, 1)]).query(quarters[3])[0] < 3


def test_infill_goes_to_each_doubtful_place_in_turn():
    xy = np.random.default_rng(0).uniform(0, 100, (4000, 2))
    peaks = np.array([[20, 20], [80, 30], [50, 80]])
    sd = sum(
        height * np.exp(-((xy - peak) ** 2).sum(axis=1) / 100) for height, peak in zip((4, 3, 2), peaks, strict=True)
    )
    np.testing.assert_allclose(xy[infill(xy, sd, NONE, 3, 20)], peaks, atol=4)
    np.testing.assert_allclose(xy[infill(xy, sd, peaks[:1], 2, 20)], peaks[1:], atol=4)


@pytest.mark.parametrize("method", ["clhs", "coverage", "infill"])
def test_designs_honour_mask_nodata_and_existing_samples(run, make_raster, make_points, mask, tmp_path, method):
    values = np.exp(smooth(0))
    values[:, :10] = np.nan
    raster, existing = make_raster("v", values), np.array([[500_205.0, 4_999_895], [500_105, 4_999_795]])
    parameters = {"METHOD": method, "COUNT": 12, "COVARIATES": [raster], "UNCERTAINTY": raster, "MASK": mask}
    parameters |= {"EXISTING": make_points("old", existing), "OUTPUT": "TEMPORARY_OUTPUT"}
    first = run("samplingdesign", **parameters, OUTPUT_REPORT=str(tmp_path / "plan.html"))["OUTPUT"]
    sites = list(first.getFeatures())
    places = {(site["x"], site["y"]) for site in sites}
    assert len(places - set(map(tuple, existing))) == 12
    assert all(site["x"] > 500_100 and site["v"] > 0 for site in sites)
    assert all(next(mask.getFeatures()).geometry().intersects(site.geometry()) for site in sites)
    again = run("samplingdesign", **parameters)["OUTPUT"]
    assert {(site["x"], site["y"]) for site in again.getFeatures()} == places


def test_a_mask_alone_is_enough_and_nothing_is_not(run, mask, make_raster):
    assert run("samplingdesign", MASK=mask, COUNT=5, OUTPUT="TEMPORARY_OUTPUT")["OUTPUT"].featureCount() == 5
    for parameters, cause in (
        ({}, "MASK"),
        ({"MASK": mask, "METHOD": "infill"}, "UNCERTAINTY"),
        ({"MASK": mask, "METHOD": "clhs"}, "COVARIATES"),
        ({"COVARIATES": [make_raster("v", np.eye(3))]}, "9 free cells"),
    ):
        with pytest.raises(QgsProcessingException, match=cause):
            run("samplingdesign", **parameters)
