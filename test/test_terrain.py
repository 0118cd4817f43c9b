"""Terrain attributes against analytic surfaces, brute force, gdaldem and SAGA."""

import heapq
import shutil
import tracemalloc

import numpy as np
import pytest
from osgeo import gdal
from qgis.core import QgsProcessingException
from scipy import ndimage
from soilmap.benchmarks.studies.terrain import correlations_with_saga
from soilmap.core import job
from soilmap.core.covariates import filling, flow, terrain
from soilmap.core.covariates.terrain import ATTRIBUTES, DEFAULT_ATTRIBUTES, TerrainSettings, write_terrain
from soilmap.core.errors import CancelledError, InputError
from soilmap.core.example.noise import fractal_noise
from soilmap.core.libraries import osgeo
from soilmap.core.raster import RasterFile, Stack, open_bands

EVERYTHING = list(ATTRIBUTES)


@pytest.fixture
def derive(tmp_path, read_raster):
    def call(path, keys, **settings):
        write_terrain(open_bands(path)[0], keys, RasterFile(tmp_path / "out.tif", ()), TerrainSettings(**settings))
        return read_raster(tmp_path / "out.tif")

    return call


def hills(rows, columns, seed=0):
    return 300 + 12 * fractal_noise(np.random.default_rng(seed), (rows, columns), 25)


def with_voids(z, seed=0, share=0.02):
    z = np.where(np.random.default_rng(seed).random(z.shape) < share, np.nan, z)
    z[10:16, 12:20] = np.nan
    return z


@pytest.mark.parametrize("cell", [(10, 10), (8, 20)])
def test_a_quadratic_is_exact_at_edges_and_beside_voids(derive, make_raster, cell):
    x, y = np.meshgrid((np.arange(40) - 20) * cell[0], (15 - np.arange(30)) * cell[1])
    r, s, t = 0.0008, -0.0005, -0.0003
    z = with_voids(0.5 * x - 0.4 * y + r * x * x / 2 + s * x * y + t * y * y / 2)
    p, q = 0.5 + r * x + s * y, -0.4 + s * x + t * y
    g, across = p * p + q * q, -(q * q * r - 2 * p * q * s + p * p * t)
    expected = {
        "slope": np.degrees(np.arctan(g**0.5)),
        "aspect": np.degrees(np.arctan2(-p, -q)) % 360,
        "northness": -q / g**0.5,
        "eastness": -p / g**0.5,
        "horizontal_curvature": across / (g * (1 + g) ** 0.5),
        "plan_curvature": across / g**1.5,
        "vertical_curvature": -(p * p * r + 2 * p * q * s + q * q * t) / (g * (1 + g) ** 1.5),
        "ring_curvature": (((p * p - q * q) * s - p * q * (r - t)) / (g * (1 + g))) ** 2,
        "mean_curvature": -((1 + q * q) * r - 2 * p * q * s + (1 + p * p) * t) / (2 * (1 + g) ** 1.5),
        "gaussian_curvature": (r * t - s * s) / (1 + g) ** 2,
    }
    found = derive(make_raster("dem", z, cell), list(expected))
    for key, values in expected.items():
        np.testing.assert_allclose(found[key], values + 0 * z, atol=5e-3 * np.abs(values).max(), err_msg=key)


def test_a_dome_has_the_curvatures_of_its_sphere(derive, make_raster):
    x, y = np.meshgrid(*[np.arange(-20, 20) * 10.0 + 5] * 2)
    keys = ["horizontal_curvature", "vertical_curvature", "mean_curvature", "gaussian_curvature", "ring_curvature"]
    found = derive(make_raster("dome", np.sqrt(1000**2 - x * x - y * y) - 1000), keys)
    for key, value in zip(keys, (1e-3, 1e-3, 1e-3, 1e-6, 0), strict=True):
        np.testing.assert_allclose(found[key], value, rtol=0.02, atol=1e-10)


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (9, 2), (30, 30)])
@pytest.mark.parametrize("height", [0, -20, 1500])
def test_flat_ground_of_any_size_has_a_value_everywhere(derive, make_raster, shape, height):
    found = derive(make_raster("flat", np.full(shape, height)), EVERYTHING)
    assert all(np.isfinite(values).all() for values in found.values())
    for key in (key for key in EVERYTHING if key.endswith(("curvature", "thness", "stness", "slope", "mean", "tri"))):
        assert not found[key].any(), key
    assert (found["aspect"] == -1).all() and (found["positive_openness"] == 90).all()


def test_slope_and_ruggedness_match_gdaldem(derive, make_raster, tmp_path):
    dem = make_raster("dem", hills(60, 70))
    found = derive(dem, ["slope", "tri"])
    for key, mode in (("slope", "slope"), ("tri", "TRI")):
        theirs = gdal.DEMProcessing(str(tmp_path / f"{key}.tif"), dem, mode).ReadAsArray()
        np.testing.assert_allclose(found[key][1:-1, 1:-1], theirs[1:-1, 1:-1], atol=2e-3)


@pytest.mark.parametrize(
    ("crs", "cell", "west", "north", "ground", "unit", "metres"),
    [
        ("EPSG:4326", 1e-4, 10, 60, (5.58, 11.141), None, 1),
        ("EPSG:3857", 20, 1e6, 8_399_738, (10.025, 10.008), None, 1),
        ("EPSG:2263", 30, 1e6, 2e5, (9.144, 9.144), "feet", 0.3048),
        ("EPSG:32633", 10, 5e5, 5e6, (10, 10), "centimetres", 0.01),
    ],
)
def test_slope_is_measured_on_the_ground(derive, make_raster, crs, cell, west, north, ground, unit, metres):
    columns, rows = np.meshgrid(np.arange(20), np.arange(20))
    z = 0.06 * columns * ground[0] + 0.08 * rows * ground[1]
    dem = make_raster("dem", z / metres, cell, west, north, crs)
    found = derive(dem, ["slope", "northness", "elevation", "negative_openness"], z_unit=unit)
    np.testing.assert_allclose(found["slope"], 5.71, atol=0.01)
    np.testing.assert_allclose(found["northness"], 0.8, atol=0.002)
    np.testing.assert_allclose(found["elevation"], z, atol=1e-4)
    np.testing.assert_allclose(found["negative_openness"], 90, atol=0.01)


def test_the_unit_comes_from_the_band_or_is_asked_for(derive, make_raster):
    for dem, reason in (
        (make_raster("feet", hills(30, 30), 30, 1e6, 2e5, "EPSG:2263"), "not in metres"),
        (make_raster("high", hills(30, 30) * 100), "would run from"),
        (make_raster("steep", (hills(30, 30) - 300) * 100), "steeper than"),
    ):
        with pytest.raises(InputError, match=f"{reason}.*Z_UNIT"):
            derive(dem, ["slope"])
    dataset = gdal.Open(dem, gdal.GA_Update)
    dataset.GetRasterBand(1).SetUnitType("cm")
    del dataset
    np.testing.assert_allclose(
        derive(dem, ["elevation"], fill_sinks=False)["elevation"], hills(30, 30) - 300, atol=1e-4
    )


@pytest.mark.parametrize("seed", range(8))
def test_filling_reaches_the_spill_level_and_leaves_everything_draining(seed):
    random = np.random.default_rng(seed)
    z = with_voids(
        np.round(hills(50, 60, seed) + random.normal(0, 2, (50, 60))) + (-300, -600, 0, 4000)[seed % 4], seed, 0.002
    )
    framed = np.pad(z, 1, constant_values=np.nan).astype(np.float32)
    floor = np.nan_to_num(framed, nan=-np.inf)
    level = np.where(np.isnan(framed), -np.inf, np.inf)
    while not np.array_equal(level, lower := np.maximum(floor, ndimage.minimum_filter(level, 3))):
        level = lower
    filling.fill_sinks(framed, 10, 10)
    filled, present = np.nan_to_num(framed, nan=-np.inf), ~np.isnan(framed)
    assert (filled >= level).all() and (filled[present] - level[present] < 0.03).all()
    assert (ndimage.minimum_filter(filled, 3) < filled)[present].all()
    again = framed.copy()
    filling.fill_sinks(again, 10, 10)
    np.testing.assert_array_equal(again, framed)


@pytest.mark.parametrize("seed", range(3))
def test_filling_matches_a_plain_priority_flood(seed):
    """Give or take one step's fall, as cells of equal height may be taken in another order."""
    framed = np.pad(hills(210, 200, seed) / 100, 1, constant_values=np.nan).astype(np.float32)
    framed += np.hypot(*np.ogrid[-106:106, -101:101]) * (seed - 1) / 20 - np.nanmean(framed)  # a dome, none, a bowl
    expected, reached = framed.copy(), ndimage.binary_dilation(np.isnan(framed), np.ones((3, 3)))
    heap = sorted(
        (framed[row, column], row, column) for row, column in np.argwhere(reached & ~np.isnan(framed)).tolist()
    )
    while heap:
        level, row, column = heapq.heappop(heap)
        for down, right in filling.RING:
            if not reached[cell := (row + down, column + right)]:
                reached[cell] = True
                if expected[cell] <= level:
                    expected[cell] = level + np.float32(1e-5 * np.hypot(7 * down, 10 * right))
                heapq.heappush(heap, (expected[cell], *cell))
    filling.fill_sinks(framed, 10, 7)
    np.testing.assert_allclose(framed, expected, atol=1.3e-4, rtol=0)


def test_all_water_leaves_at_the_edges_and_voids(derive, make_raster):
    z = with_voids(np.round(hills(70, 80)), share=0.001)
    found = derive(make_raster("dem", z, (10, 15)), ["elevation", "catchment_area"])
    heights = np.nan_to_num(found["elevation"], nan=np.inf)
    ends = (ndimage.minimum_filter(heights, 3) == heights) & ~np.isnan(z)
    assert ndimage.maximum_filter(np.isnan(z), 3, mode="constant", cval=True)[ends].all()
    assert found["catchment_area"][ends].sum() == pytest.approx(150 * np.isfinite(z).sum(), rel=1e-4)


def test_wetness_on_an_even_slope(derive, make_raster):
    found = derive(make_raster("ramp", np.tile(-np.arange(20.0)[:, None], 61)), ["catchment_area", "twi"])
    np.testing.assert_allclose(found["catchment_area"][:, 30], 100 * np.arange(1, 21), rtol=1e-4)
    np.testing.assert_allclose(found["twi"][:, 30], np.log(10 * np.arange(1, 21) / 0.1), rtol=1e-4)


@pytest.mark.parametrize(("shape", "slope"), [((40, 50), 0.03), ((65, 97), 0.002), ((33, 1), 0.01), ((64, 32), 1e-4)])
def test_spreading_over_flats_reaches_the_fixed_point_of_boehners_rule(shape, slope):
    random = np.random.default_rng(1)
    area, slopes = (
        np.pad(with_voids(values), 1, constant_values=np.nan).astype(np.float32)
        for values in (np.exp(random.normal(5, 2, shape)), random.exponential(slope, shape))
    )
    kept, expected = np.nan_to_num(10.0 ** (-slopes * np.exp(10.0**slopes))), np.nan_to_num(area)
    for _ in range(200):
        expected = np.maximum(expected, kept * ndimage.maximum_filter(expected, 3))
    np.testing.assert_allclose(flow.spread_over_flats(area, slopes), expected + 0 * area, rtol=1e-4)


def test_filling_touches_shape_only_when_asked(derive, make_raster):
    x, y = np.meshgrid(*[np.arange(-10, 11.0)] * 2)
    bowl, keys = make_raster("bowl", np.hypot(x, y)), ["elevation", "slope"]
    for settings, height, slope in (({}, 10, 5.7), ({"fill_for_all": True}, 10, 0), ({"fill_sinks": False}, 5, 5.7)):
        found = derive(bowl, keys, **settings)
        assert (found["elevation"][10, 5], found["slope"][10, 5]) == pytest.approx((height, slope), abs=0.1)


def test_openness_at_the_tip_of_a_cone(derive, make_raster):
    x, y = np.meshgrid(np.arange(-30, 31) * 10.0, np.arange(-20, 21) * 10.0)
    dem = make_raster("cone", -np.hypot(x, y) * np.tan(np.radians(20)))
    found = derive(dem, ["positive_openness", "negative_openness"], radius=200)
    assert [values[20, 30] for values in found.values()] == pytest.approx([110, 70], abs=1e-3)


def test_position_matches_brute_force(derive, make_raster):
    z = with_voids(hills(30, 40)).astype(np.float32).astype(float)
    found = derive(make_raster("dem", z, (10, 20)), ["tpi", "deviation_from_mean"], radius=100)
    rows, columns = np.indices(z.shape)
    for row, column in np.argwhere(np.isfinite(z))[::7]:
        around = z[np.hypot((rows - row) * 20, (columns - column) * 10) <= 100]
        above = z[row, column] - np.nanmean(around)
        assert found["tpi"][row, column] == pytest.approx(above, abs=1e-4)
        assert found["deviation_from_mean"][row, column] == pytest.approx(above / np.nanstd(around), abs=1e-4)


def test_flatness_tells_valley_floors_from_plateaus(derive, make_raster):
    across = np.abs(np.arange(180) % 90 - 45)
    found = derive(
        make_raster("dem", np.tile(np.clip(across - 12, 0, 21) * 6 + across * 0.01, (90, 1)), 25), ["mrvbf", "mrrtf"]
    )
    valley, side, top = (45, 45), (45, 68), (45, 90)
    assert found["mrvbf"][valley] > 2.5 > 1.5 > found["mrrtf"][valley]
    assert found["mrrtf"][top] > 2.5 > 1.5 > found["mrvbf"][top]
    assert max(found["mrvbf"][side], found["mrrtf"][side]) < 0.5


def test_tiled_equals_whole_on_any_thread_count(derive, make_raster, monkeypatch):
    z = with_voids(hills(150, 170))
    dem = make_raster("dem", z, 2e-4, 10, 55, "EPSG:4326")
    whole = derive(dem, EVERYTHING, radius=150)
    monkeypatch.setattr(Stack, "tile_shape", lambda *_: (64, 100))
    monkeypatch.setattr(terrain, "PATCH", 41)
    with job.running(job.Job(threads=3)):
        tiled = derive(dem, EVERYTHING, radius=150)
    for key in EVERYTHING:
        np.testing.assert_array_equal(np.isfinite(whole[key]), np.isfinite(z), err_msg=key)
        np.testing.assert_allclose(tiled[key], whole[key], atol=1e-5 * np.nanmax(np.abs(whole[key])), err_msg=key)


def test_flow_takes_at_most_40_bytes_a_cell_and_refuses_what_will_not_fit(derive, make_raster, monkeypatch):
    dem = make_raster("dem", hills(1500, 1500))
    derive(make_raster("small", hills(20, 20)), ["saga_wetness"])
    opened = terrain.open_dem(open_bands(dem)[0])
    tracemalloc.start()
    terrain.Landscape(opened, TerrainSettings(), {"fill", "flow", "spread"})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 32 * 1500**2
    monkeypatch.setattr(osgeo.gdal, "GetUsablePhysicalRAM", lambda: 50_000_000)
    with pytest.raises(InputError, match="2,250,000 cells of 'dem'"):
        derive(dem, ["twi"])
    derive(dem, ["slope"])


def test_a_cancelled_run_leaves_no_file(derive, make_raster, tmp_path):
    dem, progress = make_raster("dem", hills(60, 60)), [0.0]
    watcher = job.Job(is_cancelled=lambda: progress[-1] > 0.1, on_progress=progress.append)
    with job.running(watcher), pytest.raises(CancelledError):
        derive(dem, DEFAULT_ATTRIBUTES)
    assert [file.name for file in tmp_path.iterdir()] == ["dem.tif"]


def test_bad_input_is_named(run, make_raster, tmp_path):
    z = hills(20, 20)
    sinusoidal = osgeo.osr.SpatialReference()
    sinusoidal.ImportFromProj4("+proj=sinu +datum=WGS84")
    for parameters, message in (
        ({"INPUT": make_raster("empty", z * np.nan)}, "only nodata in 'empty'"),
        ({"INPUT": make_raster("nowhere", z, crs="")}, "'nowhere' has no CRS"),
        ({"INPUT": make_raster("metres", z, crs="EPSG:4326")}, "'metres' do not fit its CRS"),
        ({"INPUT": make_raster("degrees", z, 1e-4, 15, 45)}, "'degrees'.*wrong CRS"),
        ({"INPUT": make_raster("sheared", z, 30, 5e6, 5e6, sinusoidal.ExportToWkt())}, "distorts.*'sheared'"),
        ({"INPUT": make_raster("dem", z), "RADIUS": 3}, "between 10 and 5000 m"),
        ({"INPUT": make_raster("dem", z), "RADIUS": 1e6}, "between 10 and 5000 m"),
    ):
        with pytest.raises(QgsProcessingException, match=message):
            run("terrain", OUTPUT=tmp_path / "out.tif", **parameters)


def test_the_default_run_names_its_bands(run, make_raster, tmp_path):
    z = hills(40, 40)
    z[5, 5] = -9999
    bands = open_bands(run("terrain", INPUT=make_raster("dem", z), OUTPUT=tmp_path / "out.tif")["OUTPUT"])
    assert tuple(band.name for band in bands) == DEFAULT_ATTRIBUTES
    assert bands[1].unit == "degree" and "-9999" in run.log
    assert np.isnan(Stack.of(bands).read()).sum() == len(bands)


def test_the_meuse_dem_is_in_centimetres(derive, shared):
    with pytest.raises(InputError, match="Z_UNIT"):
        derive(shared / "meuse_dem/ahn.tif", ["slope"])
    assert np.nanmedian(derive(shared / "meuse_dem/ahn.tif", ["slope"], z_unit="centimetres")["slope"]) < 2


def test_degrees_and_metres_give_the_same_slopes(derive, shared):
    quantiles = [
        np.nanpercentile(
            derive(shared / f"dems/white_mountains_srtm3_{name}.tif", ["slope"])["slope"], [25, 50, 75, 95]
        )
        for name in ("degrees", "utm_75m")
    ]
    np.testing.assert_allclose(*quantiles, rtol=0.05)


@pytest.mark.skipif(not shutil.which("saga_cmd"), reason="SAGA is not installed")
def test_agreement_with_saga(make_raster, tmp_path):
    assert min(correlations_with_saga(make_raster("dem", 2 * hills(90, 110), 25), tmp_path).values()) > 0.95
