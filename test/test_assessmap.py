import numpy as np
import pytest
from qgis.core import QgsProcessingException
from soilmap.core.raster import Grid, RasterFile, write_raster

XY = np.c_[500_002 + 10 * np.arange(6), np.full(6, 4_999_998)]


def test_a_numeric_map_is_scored_in_the_cells_that_hold_the_points(run, make_raster, make_points, read_layer, tmp_path):
    values = np.array([[1, 2, 3, 4, np.nan]])
    limits = make_raster("limits", [values - 1.5, values + 1.5], bands=["lower", "upper"])
    results = run(
        "assessmap", MAP=make_raster("map", values), UNCERTAINTY=limits, TARGET="ph",
        INPUT=make_points("check", XY, ph=np.array([1.0, 3, 2, 6, 5, 5])),
        OUTPUT_POINTS=tmp_path / "p.gpkg", OUTPUT_SCORES=tmp_path / "s.gpkg", OUTPUT_REPORT=tmp_path / "r.html",
    )  # fmt: skip
    scores = [results[name] for name in ("RMSE", "MAE", "R2", "PICP", "SAMPLES_USED")]
    assert scores == pytest.approx([1.5**0.5, 1, 1 - 6 / 14, 0.75, 4])
    assert read_layer(results["OUTPUT_POINTS"])["residual"] == [0, 1, -1, 2, None, None]


def test_the_interval_of_the_bias_matches_its_standard_error(run, make_raster, make_points, read_layer, tmp_path):
    random = np.random.default_rng(0)
    errors, xy = random.normal(size=400), XY[0] + random.uniform(0, 1, (400, 2))
    points = make_points("check", xy, ph=errors)
    results = run(
        "assessmap", MAP=make_raster("map", [[0]]), INPUT=points, TARGET="ph", OUTPUT_SCORES=tmp_path / "s.gpkg"
    )
    table = read_layer(results["OUTPUT_SCORES"])
    assert table["upper"][0] - table["lower"][0] == pytest.approx(2 * 1.96 * errors.std() / 20, rel=0.15)


@pytest.mark.parametrize("observed", [[0, 0, 5, 5, 5, 0], ["Clay", "Clay", "Peat", "Peat", "Peat", "Clay"]])
def test_classes_are_matched_by_code_or_by_label(observed, run, make_points, tmp_path):
    grid, path = Grid("EPSG:32633", 500_000, 5_000_000, 10, 10, 6, 1), tmp_path / "soil.tif"
    write_raster(RasterFile(path, ["soil"], {0: "clay", 5: "peat"}), grid, np.array([[[0.0, 0, 5, 5, 0, 0]]]))
    points = make_points("check", XY, soil=np.array(observed))
    results = run(
        "assessmap",
        MAP=path,
        INPUT=points,
        TARGET="soil",
        OUTPUT_REPORT=tmp_path / "r.html",
        OUTPUT_POINTS=tmp_path / "p.gpkg",
    )
    assert [results["ACCURACY"], results["G_MEAN"]] == pytest.approx([5 / 6, (2 / 3) ** 0.5])


def test_labels_that_the_map_does_not_have_are_refused(run, make_raster, make_points):
    points = make_points("check", XY, soil=np.array(["clay", "peat"] * 3))
    with pytest.raises(QgsProcessingException, match="share no class"):
        run("assessmap", MAP=make_raster("map", [[1, 2] * 3]), INPUT=points, TARGET="soil")


def test_the_band_is_never_guessed(run, make_raster, make_points):
    texture = make_raster("texture", [[[70] * 6], [[30] * 6]], bands=["sand", "clay"])
    points = make_points("check", XY, clay=np.full(6, 30.0), fine=np.full(6, 30.0))
    assert run("assessmap", MAP=texture, INPUT=points, TARGET="clay")["RMSE"] == 0
    assert run("assessmap", MAP=texture, INPUT=points, TARGET="fine", BAND="2")["RMSE"] == 0
    with pytest.raises(QgsProcessingException, match="'sand', 'clay'"):
        run("assessmap", MAP=texture, INPUT=points, TARGET="fine")


def test_a_maps_own_samples_are_refused(run, meuse, tmp_path):
    points = {"INPUT": meuse / "points.gpkg", "TARGET": "zinc"}
    path = run("kriging", **points, VALIDATION="none", CELL_SIZE=100, OUTPUT=tmp_path / "zinc.tif")["OUTPUT"]
    with pytest.raises(QgsProcessingException, match="would flatter"):
        run("assessmap", MAP=path, **points)
    assert run("assessmap", MAP=path, **points, ALLOW_TRAINING_POINTS=True)["R2"] > 0.6


def test_few_integer_codes_are_classes_unless_declared_numbers(run, meuse):
    inputs = {"MAP": meuse / "covariates" / "soil.tif", "INPUT": meuse / "points.gpkg", "TARGET": "soil"}
    assert run("assessmap", **inputs)["ACCURACY"] == 1
    assert run("assessmap", **inputs, KIND="numbers")["RMSE"] == 0
