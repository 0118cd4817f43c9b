"""The mapping algorithms through `processing.run`, on Meuse and on inputs that break other tools."""

import json
from pathlib import Path

import numpy as np
import pytest
from osgeo import gdal
from qgis.core import (
    QgsApplication,
    QgsCoordinateReferenceSystem,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeatureSourceDefinition,
    QgsProcessingFeedback,
    QgsProject,
    QgsRasterLayer,
    QgsRasterRange,
    QgsVectorLayer,
)
from soilmap.core.raster import open_bands
from soilmap.core.raster.crs import transform

CORNER = np.array([500_000.0, 5_000_000.0])
QUICK = {"VALIDATION": "none"}


@pytest.fixture
def zinc(meuse):
    covariates = [meuse / "covariates" / f"{name}.tif" for name in ("dist", "ffreq", "soil")]
    return {"INPUT": meuse / "points.gpkg", "TARGET": "zinc", "COVARIATES": covariates}


@pytest.fixture
def scatter():
    """Sixty places on the 40 by 40 cells that `make_raster` gives by default."""
    return CORNER + np.random.default_rng(0).uniform(0, 400, (60, 2)) * (1, -1)


def only(bands):
    (values,) = bands.values()
    return values


@pytest.mark.parametrize("algorithm", ["kriging", "regressionkriging", "randomforestkriging"])
def test_meuse_gives_every_output_and_the_saved_model_repeats_the_map(
    run, zinc, meuse, tmp_path, read_raster, read_layer, algorithm
):
    names = {
        "": "tif",
        "_UNCERTAINTY": "tif",
        "_MEDIAN": "tif",
        "_POINTS": "gpkg",
        "_SCORES": "csv",
        "_REPORT": "html",
        "_MODEL": "soilmodel",
    }
    outputs = {f"OUTPUT{name}": tmp_path / f"out{name}.{suffix}" for name, suffix in names.items()}
    inputs = {key: value for key, value in zinc.items() if algorithm != "kriging" or key != "COVARIATES"}
    grid = {"MASK": meuse / "area.gpkg", "TEMPLATE": zinc["COVARIATES"][0]}
    results = run(algorithm, **inputs, **outputs, **grid, TRANSFORM="log", FOLDS=4)
    assert results["SAMPLES_USED"] == 155 and 0.45 < results["R2"] < 0.85 and 0.8 < results["PICP"] <= 1
    mean, spread = read_raster(results["OUTPUT"])["zinc"], read_raster(results["OUTPUT_UNCERTAINTY"])
    mapped = np.isfinite(mean)
    assert 3000 < mapped.sum() < 3200 and 330 < mean[mapped].mean() < 470 and 30 < np.nanmedian(spread["sd"]) < 200
    assert (spread["lower"][mapped] <= mean[mapped]).all() and (mean[mapped] <= spread["upper"][mapped]).all()
    assert np.nanmean(only(read_raster(results["OUTPUT_MEDIAN"]))) < mean[mapped].mean()
    points = read_layer(results["OUTPUT_POINTS"])
    assert points["id"] == read_layer(zinc["INPUT"])["id"] and points["observed"] == points["zinc"]
    assert np.sqrt(np.mean(np.square(points["residual"]))) == pytest.approx(results["RMSE"])
    assert "Mean of the samples" in read_layer(results["OUTPUT_SCORES"])["model"]
    report = Path(results["OUTPUT_REPORT"]).read_text()
    assert "The median" in report and "://" not in report and str(meuse) not in report
    assert json.loads(gdal.Open(results["OUTPUT"]).GetMetadataItem("SOILMAP_SETTINGS"))["TRANSFORM"] == "log"

    again = run(
        "predict",
        MODEL=results["OUTPUT_MODEL"],
        COVARIATES=zinc["COVARIATES"][::-1],
        **grid,
        OUTPUT=tmp_path / "again.tif",
    )
    np.testing.assert_array_equal(read_raster(again["OUTPUT"])["zinc"], mean)


def test_points_get_the_maps_values_and_missing_covariates_are_listed(
    run, zinc, tmp_path, make_points, read_raster, read_layer
):
    model = run(
        "regressionkriging", **zinc, **QUICK, OUTPUT=tmp_path / "map.tif", OUTPUT_MODEL=tmp_path / "m.soilmodel"
    )
    values, grid = read_raster(model["OUTPUT"])["zinc"], open_bands(model["OUTPUT"])[0].grid
    rows, columns = (axis[::21][:149] for axis in np.nonzero(np.isfinite(values)))
    places = make_points("places", np.vstack([grid.centres(rows, columns), [[9, 9]]]), "EPSG:28992")
    for _ in range(2):
        found = read_layer(
            run(
                "predictpoints",
                MODEL=model["OUTPUT_MODEL"],
                INPUT=places,
                COVARIATES=zinc["COVARIATES"],
                OUTPUT="memory:",
            )["OUTPUT"]
        )
        np.testing.assert_allclose(found["predicted"][:-1], values[rows, columns], rtol=1e-6)
    assert found["predicted"][-1] is None and "outside" in found["status"][-1]
    with pytest.raises(QgsProcessingException, match="'ffreq', 'soil'"):
        run("predict", MODEL=model["OUTPUT_MODEL"], COVARIATES=zinc["COVARIATES"][:1], OUTPUT=tmp_path / "x.tif")


def test_extracted_covariates_are_gdals(run, zinc, read_layer):
    found = read_layer(
        run("extractcovariates", INPUT=zinc["INPUT"], COVARIATES=zinc["COVARIATES"], OUTPUT="memory:")["OUTPUT"]
    )
    dataset = gdal.Open(str(zinc["COVARIATES"][0]))
    west, size, _, north, *_ = dataset.GetGeoTransform()
    rows, columns = (
        ((north - np.array(found["y"])) // size).astype(int),
        ((np.array(found["x"]) - west) // size).astype(int),
    )
    np.testing.assert_allclose(found["dist"], dataset.ReadAsArray()[rows, columns])


def test_variogram_results_reproduce_automatic_kriging(run, zinc, tmp_path, read_raster):
    inputs = {"INPUT": zinc["INPUT"], "TARGET": "ZINC", "TRANSFORM": "log"}
    fitted = run("variogram", **inputs, OUTPUT="memory:", OUTPUT_REPORT=tmp_path / "v.html")
    held = {name: fitted[f"FITTED_{name}"] for name in ("VARIOGRAM", "NUGGET", "PARTIAL_SILL", "RANGE")}
    maps = [
        run("kriging", **inputs, **QUICK, **extra, CELL_SIZE=100, OUTPUT=tmp_path / f"{len(extra)}.tif")
        for extra in ({}, held)
    ]
    np.testing.assert_allclose(*(only(read_raster(each["OUTPUT"])) for each in maps), rtol=1e-5)


def test_the_map_is_the_same_on_any_number_of_threads(run, zinc, tmp_path, read_raster):
    maps = []
    for threads in (1, -1):
        QgsApplication.setMaxThreads(threads)
        results = run(
            "randomforestkriging", **zinc, **QUICK, CELL_SIZE=8, NEIGHBOURS=20, OUTPUT=tmp_path / f"{threads}.tif"
        )
        maps.append(only(read_raster(results["OUTPUT"])))
    np.testing.assert_array_equal(*maps)


def test_cancelling_leaves_no_file_and_keeps_the_old_one(run, zinc, tmp_path):
    (tmp_path / "map.tif").write_text("earlier")
    feedback, seen = QgsProcessingFeedback(), []
    feedback.progressChanged.connect(lambda done: (seen.append(done), done > 52 and feedback.cancel()))
    outputs = {
        "OUTPUT": tmp_path / "map.tif",
        "OUTPUT_MODEL": tmp_path / "m.soilmodel",
        "OUTPUT_POINTS": tmp_path / "p.gpkg",
    }
    run("regressionkriging", feedback, **zinc, CELL_SIZE=3, **outputs)
    assert [path.name for path in tmp_path.iterdir()] == ["map.tif"] and (tmp_path / "map.tif").read_text() == "earlier"
    assert len(seen) > 5 and seen == sorted(seen) and seen[-1] < 90


def test_selection_and_settings_made_only_in_the_project(run, make_points, make_raster, scatter):
    values = np.arange(1600.0).reshape(40, 40)
    values[:10] = 7777
    raster = QgsRasterLayer(make_raster("height", values, crs="EPSG:32632"), "height")
    raster.setCrs(QgsCoordinateReferenceSystem("EPSG:32633"))
    raster.dataProvider().setUserNoDataValue(1, [QgsRasterRange(7777, 7777)])
    layer = QgsVectorLayer(make_points("samples", scatter, value=scatter[:, 0] % 97), "samples")
    layer.selectByIds(list(range(1, 41)))
    project, context = QgsProject(), QgsProcessingContext()
    project.addMapLayers([layer, raster]), context.setProject(project)
    selected = QgsProcessingFeatureSourceDefinition(layer.id(), True)
    results = run(
        "regressionkriging", context=context, INPUT=selected, TARGET="value", COVARIATES=[raster.id()], **QUICK
    )
    assert results["SAMPLES_USED"] == (scatter[:40, 1] < CORNER[1] - 100).sum()


def test_samples_in_degrees_give_the_projected_scores(run, zinc, make_points, read_layer):
    table = read_layer(zinc["INPUT"])
    degrees = transform(np.column_stack([table["x"], table["y"]]), "EPSG:28992", "EPSG:4326")
    options = {"TARGET": "zinc", "VALIDATION": "field", "FOLD_FIELD": "ffreq"}
    layer = make_points("degrees", degrees, "EPSG:4326", zinc=table["zinc"], ffreq=table["ffreq"])
    assert run("kriging", INPUT=layer, **options)["RMSE"] == pytest.approx(
        run("kriging", INPUT=zinc["INPUT"], **options)["RMSE"], rel=2e-3
    )


def test_independent_samples_are_scored_unless_they_repeat_a_training_sample(run, make_points, scatter, read_layer):
    value = scatter[:, 0] - CORNER[0]
    training, test = make_points("a", scatter[:40], v=value[:40]), make_points("b", scatter[35:], v=value[35:] + 100)
    results = run("kriging", INPUT=training, TARGET="v", VALIDATION_INPUT=test, OUTPUT_POINTS="memory:")
    assert results["RMSE"] == pytest.approx(100, abs=10)
    assert read_layer(results["OUTPUT_POINTS"])["status"].count("used") == 20


def test_four_corners_of_ten_and_a_null_centre(run, make_points, tmp_path, read_raster, read_layer):
    xy = CORNER + np.array([[0, 0], [100, 0], [0, 100], [100, 100], [50, 50]])
    outputs = {
        "OUTPUT": tmp_path / "m.tif",
        "OUTPUT_UNCERTAINTY": tmp_path / "u.tif",
        "OUTPUT_REPORT": tmp_path / "r.html",
    }
    results = run(
        "kriging", INPUT=make_points("p", xy, v=[10.0] * 4 + [None]), TARGET="v", OUTPUT_POINTS="memory:", **outputs
    )
    np.testing.assert_allclose(only(read_raster(results["OUTPUT"])), 10)
    assert read_layer(results["OUTPUT_POINTS"])["status"] == ["used"] * 4 + ["no value of 'v'"]


def test_nan_cells_stay_nodata_and_an_unsampled_class_is_counted(
    run, make_points, make_raster, scatter, tmp_path, read_raster
):
    soil = np.tile(np.repeat([0.0, 5], 20), (42, 1))
    soil[40], soil[41] = 9, np.nan
    value = np.where(scatter[:, 0] < CORNER[0] + 200, 10.0, 30) + np.random.default_rng(1).normal(0, 0.1, 60)
    inputs = {"INPUT": make_points("p", scatter, v=value), "TARGET": "v", "COVARIATES": [make_raster("soil", soil)]}
    values = only(
        read_raster(run("regressionkriging", **inputs, CATEGORICAL="Soil", OUTPUT=tmp_path / "m.tif")["OUTPUT"])
    )
    assert "40 cells have a class of 'soil' that no sample has" in run.log and np.isnan(values[41]).all()
    np.testing.assert_allclose(values[40], value.mean(), atol=0.5)
    np.testing.assert_allclose(values[:40], 10 + 4 * soil[:40], atol=0.5)


def test_constant_and_collinear_covariates_are_flagged(run, make_points, make_raster, scatter, tmp_path):
    east = np.tile(np.arange(40.0), (40, 1))
    rasters = [make_raster("a", east), make_raster("b", 2 * east), make_raster("c", east * 0)]
    points = make_points("p", scatter, v=(scatter[:, 0] - CORNER[0]) + np.random.default_rng(0).normal(0, 5, 60))
    results = run("regressionkriging", INPUT=points, TARGET="v", COVARIATES=rasters, OUTPUT_REPORT=tmp_path / "r.html")
    assert results["R2"] > 0.98 and "regularised" in Path(results["OUTPUT_REPORT"]).read_text()


def test_noise_is_reported_as_without_structure(run, make_points, scatter, tmp_path):
    points = make_points("p", scatter, v=np.random.default_rng(5).normal(size=60))
    report = Path(
        run("kriging", INPUT=points, TARGET="v", OUTPUT_REPORT=tmp_path / "r.html")["OUTPUT_REPORT"]
    ).read_text()
    assert "No spatial structure was found" in report and "Do not rely on its pattern" in report


def test_zeros_beside_a_hot_spot_stay_positive_and_keep_it(run, make_points, scatter, tmp_path, read_raster):
    points = make_points("p", scatter, v=np.where(np.arange(60) == 7, 1000.0, 0))
    fixed = {"VARIOGRAM": "gaussian", "NUGGET": 100, "PARTIAL_SILL": 15_000, "RANGE": 40}
    results = run(
        "kriging",
        INPUT=points,
        TARGET="v",
        **fixed,
        CELL_SIZE=2,
        OUTPUT=tmp_path / "m.tif",
        OUTPUT_UNCERTAINTY=tmp_path / "u.tif",
    )
    values = only(read_raster(results["OUTPUT"]))
    assert values.min() == 0 and values.max() > 800 and "were clipped" in run.log
    assert read_raster(results["OUTPUT_UNCERTAINTY"])["lower"].min() == 0


@pytest.mark.parametrize("scale", ["log", "sqrt", "logit"])
def test_per_cent_with_many_zeros_stays_within_bounds(run, make_points, scatter, tmp_path, read_raster, scale):
    value = np.clip((scatter[:, 0] - CORNER[0] - 200) * 0.7 + np.random.default_rng(0).normal(0, 15, 60), 0, 100)
    outputs = {"OUTPUT": tmp_path / "m.tif", "OUTPUT_UNCERTAINTY": tmp_path / "u.tif"}
    results = run(
        "kriging",
        INPUT=make_points("p", scatter, v=value),
        TARGET="v",
        TRANSFORM=scale,
        MAXIMUM=100,
        CELL_SIZE=10,
        **outputs,
    )
    bands = read_raster(results["OUTPUT"]) | read_raster(results["OUTPUT_UNCERTAINTY"])
    assert all(band.min() >= 0 and band.max() <= 100 for band in bands.values())
    assert bands["v"].mean() == pytest.approx(value.mean(), abs=8)


def test_the_map_reaches_a_boundary_beyond_the_samples(run, make_points, scatter, tmp_path, read_raster):
    ring = (CORNER + np.array([[-200, 200], [600, 200], [600, -600], [-200, -600], [-200, 200]])).tolist()
    field = {"type": "Polygon", "coordinates": [transform(np.array(ring), "EPSG:32633", "EPSG:4326").tolist()]}
    (tmp_path / "field.geojson").write_text(json.dumps(field))
    points = make_points("p", scatter, v=scatter[:, 0] % 50)
    results = run(
        "kriging",
        INPUT=points,
        TARGET="v",
        MASK=tmp_path / "field.geojson",
        CELL_SIZE=10,
        OUTPUT=tmp_path / "m.tif",
        **QUICK,
    )
    assert np.isfinite(only(read_raster(results["OUTPUT"]))).sum() == 80 * 80


def test_centimetre_cells_over_a_region_are_refused(run, zinc, tmp_path):
    with pytest.raises(QgsProcessingException, match=r"129,792,000,000 cells.*cell size of 0.72"):
        run("regressionkriging", **zinc, CELL_SIZE=0.01, OUTPUT=tmp_path / "m.tif")


@pytest.mark.parametrize(
    ("slip", "with_rasters", "cause"),
    [("degrees", True, "really degrees"), ("degrees", False, "look like degrees"), ("swapped", True, "swapped"),
     ("swapped", False, "swapped"), ("far", True, "different places")],
)  # fmt: skip
def test_misplaced_samples_get_the_likely_cause(run, make_points, make_raster, scatter, slip, with_rasters, cause):
    xy = {"degrees": transform(scatter, "EPSG:32633", "EPSG:4326"), "swapped": scatter[:, ::-1], "far": scatter + 9000}[
        slip
    ]
    rasters = {"COVARIATES": [make_raster("a", np.ones((40, 40)))]} if with_rasters else {}
    with pytest.raises(QgsProcessingException, match=cause):
        run(
            "regressionkriging" if rasters else "kriging",
            INPUT=make_points("p", xy, v=np.arange(60.0)),
            TARGET="v",
            **rasters,
        )


def test_a_map_of_the_same_samples_is_refused_as_a_covariate(run, zinc, tmp_path):
    own = run("kriging", INPUT=zinc["INPUT"], TARGET="zinc", CELL_SIZE=50, OUTPUT=tmp_path / "first.tif", **QUICK)[
        "OUTPUT"
    ]
    with pytest.raises(QgsProcessingException, match=r"same samples.*SPATIAL_VARIABLES"):
        run("regressionkriging", **zinc | {"COVARIATES": [own]})
    table = run("extractcovariates", INPUT=zinc["INPUT"], COVARIATES=[own], OUTPUT=tmp_path / "t.gpkg")["OUTPUT"]
    with pytest.raises(QgsProcessingException, match="same samples"):
        run("regressionkriging", INPUT=table, TARGET="zinc", COVARIATE_FIELDS=["mapped_zinc"])
    assert run("regressionkriging", **zinc | {"COVARIATES": [own], "TARGET": "om"}, **QUICK)["SAMPLES_USED"] == 153


@pytest.mark.parametrize(("suffix", "driver"), [("img", "HFA"), ("gpkg", "GPKG"), ("asc", "AAIGrid"), ("sdat", "SAGA")])
def test_only_what_is_asked_for_is_written_in_the_format_asked_for(run, zinc, tmp_path, read_raster, suffix, driver):
    results = run("regressionkriging", **zinc, **QUICK, OUTPUT=tmp_path / f"map.{suffix}")
    assert gdal.Open(results["OUTPUT"]).GetDriver().ShortName == driver
    assert np.isfinite(only(read_raster(results["OUTPUT"]))).sum() == 3103
    assert [name for name, value in results.items() if name.startswith("OUTPUT") and value] == ["OUTPUT"]


def test_a_raster_opens_styled_and_a_vector_layers_style_is_kept(run, zinc, tmp_path, read_raster):
    (tmp_path / "sd.qml").write_text("<qgis>of sd.gpkg</qgis>")
    results = run(
        "regressionkriging", **zinc, **QUICK, OUTPUT=tmp_path / "map.tif", OUTPUT_UNCERTAINTY=tmp_path / "sd.tif"
    )
    layer = QgsRasterLayer(results["OUTPUT"])
    ends = layer.renderer().classificationMin(), layer.renderer().classificationMax()
    assert layer.renderer().type() == "singlebandpseudocolor"
    np.testing.assert_allclose(
        ends, np.nanpercentile(only(read_raster(results["OUTPUT"])), [2, 98]), atol=0.005 * (ends[1] - ends[0])
    )
    assert (tmp_path / "sd.qml").read_text() == "<qgis>of sd.gpkg</qgis>"


def test_a_raster_never_replaces_a_geopackage_of_layers(run, zinc, make_points, scatter, read_layer):
    survey = make_points("survey", scatter, v=scatter[:, 0])
    with pytest.raises(QgsProcessingException, match="holds other layers"):
        run("regressionkriging", **zinc, OUTPUT=survey)
    assert len(read_layer(survey)["v"]) == 60


def test_the_field_that_a_dialog_starts_on_is_not_mapped(run, zinc):
    with pytest.raises(QgsProcessingException, match="only numbers the rows"):
        run("regressionkriging", **zinc | {"TARGET": "fid"})


def test_a_placeholder_at_the_origin_is_no_location(run, make_points, scatter):
    points = make_points("p", np.vstack([scatter, [[0, 0]]]), v=np.arange(61.0))
    assert run("kriging", INPUT=points, TARGET="v", **QUICK)["SAMPLES_USED"] == 60 and "at (0, 0)" in run.log


def test_blas_starts_no_threads_of_its_own_during_a_run(run, zinc):
    threadpoolctl, seen = pytest.importorskip("threadpoolctl"), set()

    def blas_threads():
        return {each["num_threads"] for each in threadpoolctl.threadpool_info() if each["user_api"] == "blas"}

    class Watching(QgsProcessingFeedback):
        def pushInfo(self, message):
            if "are used" in message:
                seen.update(blas_threads())

    run("variogram", **zinc)
    before = blas_threads()
    run("variogram", feedback=Watching(), **zinc)
    assert seen == {1} and blas_threads() == before
