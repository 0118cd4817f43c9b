"""Small inputs that break other mapping tools, taken from the user's files to the result."""

from pathlib import Path

import numpy as np
import pytest
from qgis.core import QgsProcessingException

CORNER = np.array([500_000.0, 5_000_000.0])
QUICK = {"VALIDATION": "none"}
EAST = np.tile(np.arange(40.0), (40, 1))


@pytest.fixture
def survey():
    """Sixty cell centres of `make_raster`'s grid, and values that rise by 1 a cell to the east."""
    random = np.random.default_rng(0)
    rows, columns = np.divmod(random.permutation(1600)[:60], 40)
    return CORNER + np.column_stack([10 * columns + 5, -10 * rows - 5]), 20 + columns + random.normal(0, 0.5, 60)


@pytest.mark.parametrize("algorithm", ["kriging", "regressionkriging", "gwr"])
def test_samples_at_one_place_are_replicates(run, survey, make_points, make_raster, read_raster, read_layer, algorithm):
    xy, values = np.vstack([survey[0], survey[0][:2]]), np.append(survey[1], survey[1][:2] + np.array([0, 3]))
    raster = make_raster("east", EAST)
    grid = {"TEMPLATE": raster} if algorithm == "kriging" else {"COVARIATES": [raster]}
    outputs = {"OUTPUT": "TEMPORARY_OUTPUT", "OUTPUT_POINTS": "memory:"}
    results = run(algorithm, INPUT=make_points("p", xy, v=values), TARGET="v", FOLDS=3, **grid, **outputs)
    assert results["SAMPLES_USED"] == 62 and "replicates" in run.log
    np.testing.assert_allclose(read_raster(results["OUTPUT"])["v"], 20 + EAST, atol=5)
    folds = read_layer(results["OUTPUT_POINTS"])["fold"]
    assert folds[:2] == folds[60:]


@pytest.mark.parametrize("code", [-9999, -3.4e38])
def test_an_untagged_code_is_no_measurement_in_a_field_or_a_raster(
    run, survey, make_points, make_raster, read_raster, code
):
    (xy, values), cells = survey, EAST.copy()
    column, row = (np.abs(xy[1] - CORNER) // 10).astype(int)
    values[0] = cells[row, column] = code
    inputs = {"INPUT": make_points("p", xy, v=values), "TARGET": "v", "COVARIATES": [make_raster("east", cells)]}
    results = run("regressionkriging", **inputs, **QUICK, OUTPUT="TEMPORARY_OUTPUT")
    assert results["SAMPLES_USED"] == 58
    assert "a code for 'no value'" in run.log and "no nodata tag" in run.log
    np.testing.assert_allclose(read_raster(results["OUTPUT"])["v"], np.where(cells < 0, np.nan, 20 + EAST), atol=2)


def test_ten_samples_predict_149_targets_twice_alike(run, survey, make_points, read_layer, tmp_path):
    samples, model = make_points("p", survey[0][:10], v=survey[1][:10]), tmp_path / "v.soilmodel"
    run("kriging", INPUT=samples, TARGET="v", OUTPUT_MODEL=model)
    saved = model.read_bytes()
    targets = make_points("targets", CORNER + np.random.default_rng(1).uniform(0, 400, (149, 2)) * (1, -1))
    first, second = (
        read_layer(run("predictpoints", MODEL=model, INPUT=targets, OUTPUT="memory:")["OUTPUT"])["predicted"]
        for _ in range(2)
    )
    assert first == second and len(first) == 149 and min(first) > 10 and max(first) < 70
    assert model.read_bytes() == saved


def test_bands_within_a_stack_are_matched_by_name(run, survey, make_points, make_raster, read_raster, tmp_path):
    stack, model = make_raster("stack", [EAST, EAST.T], bands=["east", "south"]), tmp_path / "v.soilmodel"
    inputs = {"INPUT": make_points("p", survey[0], v=survey[1]), "TARGET": "v", "COVARIATES": [stack]}
    fitted = run("regressionkriging", **inputs, **QUICK, OUTPUT="TEMPORARY_OUTPUT", OUTPUT_MODEL=model)
    reordered = make_raster("reordered", [EAST.T, EAST], bands=["south", "east"])
    again = run("predict", MODEL=model, COVARIATES=[reordered], OUTPUT="TEMPORARY_OUTPUT")
    np.testing.assert_array_equal(read_raster(again["OUTPUT"])["v"], read_raster(fitted["OUTPUT"])["v"])
    renamed = make_raster("renamed", [EAST, EAST.T], bands=["east", "north"])
    with pytest.raises(QgsProcessingException, match="needs the covariates 'south'"):
        run("predict", MODEL=model, COVARIATES=[renamed], OUTPUT="TEMPORARY_OUTPUT")


def test_a_non_detect_without_a_limit_is_neither_dropped_nor_zero(run, survey, make_raster, read_raster, tmp_path):
    rows = [f"{x},{y},{'<LOD' if value < 28 else round(value, 1)}" for (x, y), value in zip(*survey, strict=True)]
    (tmp_path / "lab.csv").write_text("\n".join(["x,y,v", *rows]))
    inputs = {"INPUT": tmp_path / "lab.csv", "TARGET": "v", "COVARIATES": [make_raster("east", EAST)]}
    results = run("regressionkriging", **inputs, **QUICK, OUTPUT="TEMPORARY_OUTPUT")
    assert results["SAMPLES_USED"] == 60 and f"{(survey[1] < 28).sum()} samples are non-detects" in run.log
    assert 18 < read_raster(results["OUTPUT"])["v"][:, :6].mean() < 28


def test_an_extreme_value_is_kept_and_scored(run, survey, make_points, read_layer):
    xy, values = survey
    values[7] = 50_000
    results = run("kriging", INPUT=make_points("p", xy, v=values), TARGET="v", FOLDS=3, OUTPUT_POINTS="memory:")
    points = read_layer(results["OUTPUT_POINTS"])
    assert (points["status"][7], points["observed"][7]) == ("used", 50_000)
    assert results["RMSE"] > 49_000 / np.sqrt(60)


def test_every_returned_path_exists(run, survey, make_points, tmp_path):
    names = {"OUTPUT_UNCERTAINTY": "sd.tif", "OUTPUT_POINTS": "points", "OUTPUT_SCORES": "scores.xlsx"}
    outputs = {name: str(tmp_path / "new" / file) for name, file in names.items()}
    points = make_points("p", survey[0], v=survey[1])
    results = run("kriging", INPUT=points, TARGET="v", FOLDS=3, CELL_SIZE=20, OUTPUT=None, **outputs)
    paths = {name: Path(path) for name, path in results.items() if name.startswith("OUTPUT") and path}
    starts = {name: path.read_bytes()[:2] for name, path in paths.items()}
    assert starts == {"OUTPUT_UNCERTAINTY": b"II", "OUTPUT_POINTS": b"SQ", "OUTPUT_SCORES": b"PK"}
