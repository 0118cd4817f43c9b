"""The five ready models, run by `qgis_process` on the synthetic watershed."""

import numpy as np
import pytest
from soilmap.core.example.folder import write_example
from soilmap.core.example.watershed import ELEMENTS
from soilmap.core.raster import Stack, open_bands


@pytest.fixture(scope="module")
def watershed(tmp_path_factory):
    return write_example("synthetic_watershed", tmp_path_factory.mktemp("example"))


@pytest.fixture
def run_model(qgis_app, qgis_process, watershed, tmp_path):
    """Runs a model on a third of the samples with every output switched on, and checks that each is written."""
    from qgis.core import QgsApplication

    def call(name, **inputs):
        model = QgsApplication.processingRegistry().algorithmById(f"soilmap:{name}")
        assert model.validate()[0] and model.shortHelpString()
        outputs = {
            each.name(): tmp_path / f"{each.description()}.{each.defaultFileExtension()}"
            for each in model.destinationParameterDefinitions()
        }
        qgis_process(name, **{"INPUT": f"{watershed / 'samples.gpkg'}|subset=sample % 3 = 0", **inputs, **outputs})
        assert all(path.exists() for path in outputs.values())
        return {path.stem: path for path in outputs.values()}

    return call


@pytest.fixture
def follows(watershed):
    """Whether a band of a map covers the watershed and follows a field of the samples."""

    def check(path, field, band=0):
        from osgeo import ogr

        source = ogr.Open(str(watershed / "samples.gpkg"))
        rows = np.array([(*feature.geometry().GetPoint_2D(), feature[field]) for feature in source.GetLayer()])
        stack = Stack.of(open_bands(path))
        mapped = stack.sample(rows[:, :2])[band]
        return np.isfinite(stack.read()).mean() > 0.99 and np.corrcoef(mapped, rows[:, 2])[0, 1] > 0.6

    return check


def test_texture_from_a_dem(run_model, watershed, follows):
    parts = {"SAND": "sand", "SILT": "silt", "CLAY": "clay", "SILT_LIMIT": "50"}
    outputs = run_model("texture_from_dem", DEM=watershed / "dem.tif", **parts)
    np.testing.assert_allclose(Stack.of(open_bands(outputs["Map"])).read().sum(axis=0), 100, atol=1e-3)
    assert follows(outputs["Map"], "clay", 2)


def test_ph(run_model, watershed, follows):
    outputs = run_model("ph_with_kriging", TARGET="ph", DEM=watershed / "dem.tif")
    assert follows(outputs["Map"], "ph")


def test_heavy_metal(run_model, watershed, follows):
    inputs = {"DEM": watershed / "dem.tif", "BANDS": sorted(watershed.glob("B*.tif"))}
    inputs |= {"ROADS": watershed / "roads.gpkg", "RIVERS": watershed / "rivers.gpkg"}
    outputs = run_model("heavy_metal", TARGET="arsenic", **inputs)
    assert follows(outputs["Map"], "arsenic") and "distance_to_roads" in outputs["Report"].read_text("utf-8")


def test_soil_water(run_model, watershed, follows):
    outputs = run_model("soil_water", TARGET="water", BANDS=sorted(watershed.glob("B*.tif")), TRIALS=2)
    assert follows(outputs["Map"], "water") and "SHAP" in outputs["Explanation"].read_text("utf-8")


def test_parent_material(run_model, watershed, read_layer):
    inputs = {"INPUT": watershed / "xrf.csv", "COVARIATE_FIELDS": list(ELEMENTS), "GROUP_FIELD": "profile"}
    rows = read_layer(run_model("parent_material", TARGET="parent_material", **inputs)["Predictions"])
    assert np.mean(np.array(rows["predicted"]) == rows["parent_material"]) > 0.7
