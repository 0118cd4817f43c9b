import numpy as np
import pytest
from qgis.core import (
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingModelAlgorithm,
    QgsProcessingModelChildAlgorithm,
    QgsProcessingModelChildParameterSource,
)

KEYS = ["neighbours", "moran", "kriging", "idw", "trend", "zones"]
MODEL = {"TARGET": "noise", "LEARNER": "linear", "FOLDS": 3, "VALIDATION": "random"}


@pytest.fixture
def noise(make_points):
    random = np.random.default_rng(0)
    xy = np.array([500_000, 5_000_000]) + random.uniform(0, 500, (100, 2))
    return make_points("samples", xy, noise=random.normal(size=100), other=random.normal(size=100))


def test_rasters_and_fields_given_back_as_covariates_score_as_if_rebuilt(run, noise, read_raster, read_layer, tmp_path):
    outputs = {"OUTPUT": tmp_path / "sv.tif", "OUTPUT_POINTS": tmp_path / "sv.gpkg"}
    made = run("spatialvariables", INPUT=noise, TARGET="noise", CELL_SIZE=4, **outputs)
    names = list(read_raster(made["OUTPUT"]))
    extracted = run("extractcovariates", INPUT=noise, COVARIATES=[made["OUTPUT"]], OUTPUT=tmp_path / "e.gpkg")["OUTPUT"]
    leaky, honest = read_layer(extracted), read_layer(made["OUTPUT_POINTS"])
    assert np.corrcoef(leaky["sv_idw"], leaky["noise"])[0, 1] > 0.9
    assert np.corrcoef(honest["sv_idw"], honest["noise"])[0, 1] < 0.3

    expected = run("machinelearning", INPUT=noise, SPATIAL_VARIABLES=KEYS, **MODEL)["R2"]
    assert expected < 0.1
    assert run("machinelearning", INPUT=noise, COVARIATES=[made["OUTPUT"]], **MODEL)["R2"] < 0.1
    assert "rebuilt" in run.log
    for layer in (extracted, made["OUTPUT_POINTS"]):
        assert run("machinelearning", INPUT=layer, COVARIATE_FIELDS=names, **MODEL)["R2"] == pytest.approx(expected)
    with pytest.raises(QgsProcessingException, match="not of 'other'"):
        run("machinelearning", INPUT=noise, COVARIATES=[made["OUTPUT"]], **MODEL | {"TARGET": "other"})


def test_a_chain_in_the_modeler_scores_honestly(qgis_app, noise):
    source, model = QgsProcessingModelChildParameterSource, QgsProcessingModelAlgorithm("chain", "test")
    steps = {
        "spatialvariables": {"TARGET": "noise", "SPATIAL_VARIABLES": ["idw"], "CELL_SIZE": 4},
        "machinelearning": MODEL,
    }
    for name, values in steps.items():
        child = QgsProcessingModelChildAlgorithm(f"soilmap:{name}")
        child.setChildId(name)
        for key, value in (values | {"INPUT": str(noise)}).items():
            child.addParameterSources(key, [source.fromStaticValue(value)])
        if name == "machinelearning":
            child.addParameterSources("COVARIATES", [source.fromChildOutput("spatialvariables", "OUTPUT")])
        model.addChildAlgorithm(child)
    results, succeeded = model.run({}, QgsProcessingContext(), QgsProcessingFeedback())
    assert succeeded and results["CHILD_RESULTS"]["machinelearning"]["R2"] < 0.1


def test_a_saved_model_rebuilds_its_variables_from_another_regions_samples(run, make_points, read_raster, tmp_path):
    random = np.random.default_rng(1)
    local = random.uniform(0, 500, (2, 80, 2))
    home = make_points("home", local[0] + (500_000, 5_000_000), ph=4 + local[0, :, 0] / 100)
    away = make_points("away", local[1] + (600_000, 5_000_000), ph=9 - local[1, :, 0] / 100)
    options = {"LEARNER": "linear", "SPATIAL_VARIABLES": KEYS, "VALIDATION": "none"}
    saved = run("machinelearning", INPUT=home, TARGET="ph", **options, OUTPUT_MODEL=tmp_path / "m.soilmodel")
    grid = {"EXTENT": "600000,600500,5000000,5000500 [EPSG:32633]", "CELL_SIZE": 50}
    mapped = run("predict", MODEL=saved["OUTPUT_MODEL"], INPUT=away, **grid, OUTPUT=tmp_path / "ph.tif")
    assert read_raster(mapped["OUTPUT"])["ph"][5] == pytest.approx(8.75 - 0.5 * np.arange(10), abs=0.3)


def test_the_gwr_variable_is_mapped_from_covariates(run, meuse, read_raster, tmp_path):
    inputs = {"INPUT": meuse / "points.gpkg", "TARGET": "zinc", "COVARIATES": [meuse / "covariates" / "dist.tif"]}
    made = run(
        "spatialvariables", **inputs, SPATIAL_VARIABLES=["gwr", "moran"], MORAN_RADII="500", OUTPUT=tmp_path / "v.tif"
    )
    bands = read_raster(made["OUTPUT"])
    assert "sv_moran_1" in bands and "sv_moran_2" not in bands and np.nanmean(bands["sv_gwr_b_dist"]) < 0


@pytest.mark.parametrize("target", ["ph", "rock"])
def test_rankcovariates_puts_the_signal_first(target, run, make_points, read_layer, tmp_path):
    random = np.random.default_rng(2)
    a, b, c = random.normal(size=(3, 80))
    fields = {"a": a, "b": b, "twin": 2 * a, "site": np.where(c > 0, "up", "down")}
    points = make_points(
        "lab", random.uniform(0, 500, (80, 2)) + 500_000, ph=b + 0.1 * c, rock=np.where(b > 0, "x", "y"), **fields
    )
    results = run(
        "rankcovariates", INPUT=points, TARGET=target, COVARIATE_FIELDS=list(fields),
        LEARNER_SETTINGS="n_estimators=20", OUTPUT=tmp_path / "r.gpkg", OUTPUT_REPORT=tmp_path / "r.html",
    )  # fmt: skip
    table = read_layer(results["OUTPUT"])
    assert table["covariate"][0] == results["SELECTED"].split(",")[0] == "b"
    assert table["kept_vif"][table["covariate"].index("twin")] == 0


def test_a_linear_model_with_variables_and_kriged_residuals_keeps_honest_intervals(run, meuse):
    inputs = {"INPUT": meuse / "points.gpkg", "TARGET": "zinc", "COVARIATES": [meuse / "covariates" / "dist.tif"]}
    results = run("machinelearning", **inputs, LEARNER="linear", SPATIAL_VARIABLES=KEYS, KRIGE_RESIDUALS=True, FOLDS=5)
    assert results["PICP"] > 0.82 and results["R2"] > 0.45
