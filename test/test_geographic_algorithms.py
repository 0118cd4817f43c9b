"""GWR, texture, closure, Moran's I and exploration, through Processing."""

from pathlib import Path

import numpy as np
import pytest
import scipy.stats
from qgis.core import QgsProcessingException
from soilmap.core.model.composition import close
from soilmap.core.model.texture_classes import SYSTEMS
from soilmap.core.survey.description import Correlation


@pytest.fixture
def field(make_raster, make_points):
    """Samples at cell centres. The effect of `cover` on `value` goes from -2 in the west to 2 in the east."""
    random = np.random.default_rng(0)
    cover = random.normal(size=(30, 40))
    rows, columns = np.divmod(random.permutation(1200)[:120], 40)
    at, xy = cover[rows, columns], np.column_stack([500_005 + 10 * columns, 4_999_995 - 10 * rows])
    sand, silt, clay = 10 * close(np.exp(np.outer([1, 0, -1], at) + random.normal(0, 0.3, (3, 120)))).parts
    sand[:3], silt[:3], clay[:3] = (0, 485, -10), (0, 485, 510), (0, 0, 500)
    value = 20 + (columns / 10 - 2) * at + random.normal(0, 0.2, 120)
    fields = {"value": value, "lab": at, "present": 1.0 * (value + random.normal(size=120) > 20), "east": columns * 1.0}
    points = make_points("samples", xy, sand=sand, silt=silt, clay=clay, **fields)
    return (
        {"INPUT": points, "COVARIATES": [make_raster("cover", cover)], "VALIDATION": "random", "FOLDS": 3},
        rows,
        columns,
    )


@pytest.fixture
def out(tmp_path):
    """`out(OUTPUT="tif")` gives output paths with these extensions."""
    return lambda **kinds: {name: str(tmp_path / f"{name}.{kind}") for name, kind in kinds.items()}


def page(results):
    return Path(results["OUTPUT_REPORT"]).read_text(encoding="utf-8")


@pytest.mark.parametrize("algorithm", ["gwr", "mgwr"])
def test_local_coefficients_as_points_and_maps(run, field, out, read_raster, read_layer, algorithm):
    inputs, rows, columns = field
    outputs = out(OUTPUT="tif", OUTPUT_COEFFICIENTS="tif", OUTPUT_LOCAL="gpkg", OUTPUT_REPORT="html")
    results = run(algorithm, TARGET="value", **inputs, **outputs, **out(OUTPUT_MODEL="soilmodel"))
    local, maps = read_layer(results["OUTPUT_LOCAL"]), read_raster(results["OUTPUT_COEFFICIENTS"])
    mapped = read_raster(results["OUTPUT"])["value"]
    assert results["R2"] > 0.8 and np.isfinite(results["AICC"])
    assert np.abs(maps["b_cover"] - (np.arange(40) / 10 - 2)).mean() < 0.2
    np.testing.assert_allclose(maps["b_cover"][rows, columns], local["b_cover"], atol=1e-5)
    np.testing.assert_allclose(mapped[rows, columns], np.subtract(local["value"], local["fit_residual"]), atol=1e-4)
    assert {"b_intercept", "se_cover", "t_cover", "sig_cover"} <= set(local)
    assert algorithm == "mgwr" or {"local_r2", "condition"} <= set(local) & set(maps)
    assert all(words in page(results) for words in ("fits significantly better", "Global regression", "Moran"))
    again = run(
        "predict", MODEL=results["OUTPUT_MODEL"], COVARIATES=inputs["COVARIATES"], OUTPUT=outputs["OUTPUT"] + "f"
    )
    assert np.array_equal(read_raster(again["OUTPUT"])["value"], mapped)


def test_gwr_on_fields_in_a_narrow_fixed_window(run, field, out, read_raster):
    inputs = field[0] | {"COVARIATES": None, "COVARIATE_FIELDS": ["lab"], "TARGET": "value", "CELL_SIZE": 20}
    results = run("gwr", **inputs, ADAPTIVE=False, BANDWIDTH=40, **out(OUTPUT_COEFFICIENTS="tif"))
    maps = read_raster(results["OUTPUT_COEFFICIENTS"])
    assert results["FITTED_BANDWIDTH"] == 40 and np.isfinite(maps["b_lab"]).all() and maps["widened"].any()
    with pytest.raises(QgsProcessingException, match="set ADAPTIVE to false"):
        run("gwr", **inputs, BANDWIDTH=500)


def test_gwr_counts_widened_cells_and_maps_probabilities(run, field, out, read_raster):
    options = {"FAMILY": "binomial", "ADAPTIVE": False, "BANDWIDTH": 60}
    results = run(
        "gwr",
        TARGET="present",
        **field[0],
        **options,
        **out(OUTPUT="tif", OUTPUT_UNCERTAINTY="tif", OUTPUT_REPORT="html"),
    )
    for values in (read_raster(results["OUTPUT"])["present"], read_raster(results["OUTPUT_UNCERTAINTY"])["upper"]):
        assert values.min() >= 0 and values.max() <= 1
    assert "cells had too few samples" in run.log and "Global GLM" in page(results)


def test_the_hybrid_is_scored_beside_its_parts(run, field, out, read_layer):
    outputs = out(OUTPUT="tif", OUTPUT_SCORES="gpkg", OUTPUT_REPORT="html")
    results = run("gwrxgboost", TARGET="value", KRIGE_RESIDUALS=True, **field[0], **outputs)
    scores = read_layer(results["OUTPUT_SCORES"])
    r2 = dict(zip(scores["model"], scores["r2"], strict=True))
    assert min(results["R2"], r2["GWR"]) > 0.6 > 0.3 > max(r2["OLS"], r2["XGBoost"])
    assert "Best iteration, XGBoost" in page(results)


FRACTIONS = {"SAND": "sand", "SILT": "silt", "CLAY": "clay"}


def test_texture_from_grams_per_kilogram(run, field, out, read_raster, read_layer):
    outputs = out(OUTPUT="tif", OUTPUT_UNCERTAINTY="tif", OUTPUT_CLASSES="tif", OUTPUT_POINTS="gpkg")
    outputs |= out(OUTPUT_REPORT="html", OUTPUT_MODEL="soilmodel", OUTPUT_SCORES="gpkg")
    results = run("soiltexture", **FRACTIONS, **field[0], METHOD="gwr", COMPOSITION="ilr", SILT_LIMIT="63", **outputs)
    maps, points = read_raster(results["OUTPUT"]), read_layer(results["OUTPUT_POINTS"])
    parts = np.array(list(maps.values()))
    assert list(maps) == ["sand", "silt", "clay"] and parts.min() >= 0
    np.testing.assert_allclose(parts.sum(axis=0), 100, atol=1e-4)
    assert np.array_equal(read_raster(results["OUTPUT_CLASSES"])["texture_class"], SYSTEMS[63].classify(parts))
    assert "clay_upper" in read_raster(results["OUTPUT_UNCERTAINTY"])
    assert results["SAMPLES_USED"] == 118 and results["R2"] > 0.7 and points["sand_observed"][1] == pytest.approx(50)
    assert "miss their total" in points["status"][0] and points["status"][2] == "a negative fraction"
    assert results["AITCHISON"] == pytest.approx(np.mean([value for value in points["aitchison"] if value]))
    assert "Texture triangle" in page(results) and "g/kg" in page(results)
    again = run(
        "predict", MODEL=results["OUTPUT_MODEL"], COVARIATES=field[0]["COVARIATES"], OUTPUT=outputs["OUTPUT"] + "f"
    )
    assert np.array_equal(read_raster(again["OUTPUT"])["clay"], maps["clay"])


@pytest.mark.parametrize(
    "method",
    ["automap", "kriging", "regressionkriging", "randomforestkriging", "machinelearning", "mgwr", "gwrxgboost"],
)
def test_texture_by_every_method(run, field, out, read_raster, method):
    results = run("soiltexture", **FRACTIONS, **field[0] | {"VALIDATION": "none"}, METHOD=method, **out(OUTPUT="tif"))
    parts = np.array(list(read_raster(results["OUTPUT"]).values()))
    assert parts.min() >= 0 and np.allclose(parts.sum(axis=0), 100, atol=1e-4)


def test_texture_refuses_to_guess(run, field, out):
    dialog = {"OUTPUT_CLASSES": "TEMPORARY_OUTPUT", "VALIDATION": "none", "METHOD": "kriging"}
    results = run("soiltexture", **FRACTIONS, **field[0] | dialog, **out(OUTPUT_REPORT="html"))
    assert not results.get("OUTPUT_CLASSES") and "no silt limit was given" in page(results)
    with pytest.raises(QgsProcessingException, match="SILT_LIMIT"):
        run("soiltexture", **FRACTIONS, **field[0], **out(OUTPUT_CLASSES="tif"))
    with pytest.raises(QgsProcessingException, match="no use for 'LEARNER'"):
        run("soiltexture", **FRACTIONS, **field[0], LEARNER="xgboost")
    with pytest.raises(QgsProcessingException, match="three different"):
        run("soiltexture", **FRACTIONS | {"SILT": "sand"}, **field[0])


def test_closure_of_rasters(run, make_raster, out, read_raster):
    parts = [make_raster("a", [[30, -5, 0, np.nan]]), make_raster("b", [[10, 8, 0, 1]])]
    results = run("closure", PARTS=parts, TOTAL=1, **out(OUTPUT="tif"))
    closed = read_raster(results["OUTPUT"])
    np.testing.assert_array_equal(
        [closed["a"][0], closed["b"][0]], [[0.75, 0, np.nan, np.nan], [0.25, 1, np.nan, np.nan]]
    )
    assert (results["CLIPPED"], results["EMPTY"]) == (1, 1)
    with pytest.raises(QgsProcessingException, match="two or more"):
        run("closure", PARTS=parts[:1], **out(OUTPUT="tif"))


def test_closure_of_fields(run, tmp_path, out, read_layer):
    (tmp_path / "lab.csv").write_text("name,a,b\nA,30,10\nB,-5,8\nC,0,0\nD,,1\nE,<2,9\n")
    results = run("closurefields", INPUT=str(tmp_path / "lab.csv"), FIELDS=["a", "b"], **out(OUTPUT="gpkg"))
    assert read_layer(results["OUTPUT"])["a_closed"] == [75, 0, None, None, 10]
    assert results["CLIPPED"] == 1 and "1 non-detects" in run.log


def test_morans_i_of_several_fields(run, field, out, read_layer):
    outputs = out(OUTPUT="gpkg", OUTPUT_SCORES="gpkg", OUTPUT_REPORT="html")
    results = run("moransi", INPUT=field[0]["INPUT"], FIELDS=["east", "lab"], **outputs)
    local = read_layer(results["OUTPUT"])
    assert read_layer(results["OUTPUT_SCORES"])["pattern"] == ["clustered", "no spatial structure found"]
    assert local["east_cluster"][np.argmax(local["east"])] == "high-high" and results["MORANS_I"] > 0.9
    assert set(local["lab_cluster"]) == {"not significant"} and "no spatial structure found" in page(results)


def test_exploring_meuse(run, meuse, out, read_layer):
    outputs, samples = out(OUTPUT="gpkg", OUTPUT_REPORT="html"), read_layer(meuse / "points.gpkg")
    rasters = [str(meuse / "covariates" / f"{name}.tif") for name in ("dist", "soil")]
    results = run("exploresamples", INPUT=str(meuse / "points.gpkg"), TARGET="zinc", COVARIATES=rasters, **outputs)
    found = read_layer(results["OUTPUT"])
    assert found["variable"] == ["zinc", "dist"] and found["median"][0] == 326
    assert found["skewness"][0] == pytest.approx(scipy.stats.skew(samples["zinc"], bias=False))
    assert all(words in page(results) for words in ("Skewed to the right", "Rows by soil", "No two samples share"))
    results = run(
        "exploresamples", INPUT=str(meuse / "points.csv"), COVARIATE_FIELDS=["zinc", "lead"], OUTPUT=outputs["OUTPUT"]
    )
    r = np.corrcoef(samples["zinc"], samples["lead"])[0, 1]
    assert read_layer(results["OUTPUT"])["vif"] == pytest.approx([1 / (1 - r * r)] * 2)


def test_exploring_awkward_rows(run, make_points, out):
    xy = [(500_000, 5e6), (500_000, 5e6), (500_100, 5e6), (np.nan, np.nan)]
    fields = {
        "<b>a</b>": [1.0, 1.0, np.nan, 2.0],
        "flat": [3.0] * 4,
        "empty": [np.nan] * 4,
        "single": [np.nan] * 3 + [1.0],
    }
    results = run("exploresamples", INPUT=make_points("few", xy, **fields), TARGET="flat", **out(OUTPUT_REPORT="html"))
    assert "1 rows have no location" in page(results) and "feature 1, feature 2" in page(results)
    assert "<b>a" not in page(results)


def test_correlations_agree_with_scipy():
    x, y = np.random.default_rng(0).integers(0, 9, (2, 30)).astype(float)
    found = Correlation.of(np.r_[x, np.nan], np.r_[y, 1])
    assert (found.pearson, found.pearson_p) == pytest.approx(tuple(scipy.stats.pearsonr(x, y)))
    assert (found.spearman, found.spearman_p) == pytest.approx(tuple(scipy.stats.spearmanr(x, y)))
