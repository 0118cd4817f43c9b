"""Layers of every kind into tables, tables into every kind of destination, and `importsamples`."""

import numpy as np
import pytest
from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsFeature,
    QgsGeometry,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeatureSourceDefinition,
    QgsProcessingFeedback,
    QgsProcessingOutputLayerDefinition,
    QgsProject,
    QgsVectorLayer,
)
from soilmap.algorithms.base import Algorithm
from soilmap.algorithms.layers import Source
from soilmap.algorithms.outputs import TableOutput
from soilmap.algorithms.table_input import read_table
from soilmap.algorithms.table_output import write_table

LAB = "Report 7\nid;Lat;Lon;cd;note\nA;30°30'S;53°15'W;0,42;=1+1\nB;-30,25;-53,5;<0,05;\nC;;;1,3;ok\n"


class Copy(Algorithm):
    """Reads a layer, and writes it back with added columns."""

    title = "Copy"
    inputs = (Source("INPUT", "", ""), TableOutput("OUTPUT", "", "", optional=True))

    def execute(self, run):
        self.table = read_table(run, "INPUT", run.parameters.get("fields"))
        write_table(run, "OUTPUT", self.table, run.parameters.get("extra"))


@pytest.fixture
def copy(qgis_app):
    project, context = QgsProject(), QgsProcessingContext()
    context.setProject(project)

    def call(source, output=None, **more):
        algorithm = Copy()
        algorithm.initAlgorithm()
        results = algorithm.processAlgorithm(
            {"INPUT": source, "OUTPUT": output, **more}, context, QgsProcessingFeedback()
        )
        call.output = results.get("OUTPUT")
        return algorithm.table

    call.project, call.context = project, context
    return call


@pytest.fixture
def lab(tmp_path):
    (tmp_path / "résultats 1.csv").write_bytes(LAB.encode("cp1252"))
    return str(tmp_path / "résultats 1.csv")


def memory_layer(definition, rows):
    layer = QgsVectorLayer(definition, "samples", "memory")
    for wkt, *attributes in rows:
        feature = QgsFeature()
        feature.setAttributes(attributes)
        feature.setGeometry(QgsGeometry.fromWkt(wkt))
        assert layer.dataProvider().addFeature(feature)
    return layer


@pytest.mark.parametrize("suffix", ["gpkg", "shp", "csv", "xlsx", "ods", "geojson"])
def test_a_non_detect_survives_every_format(run, copy, lab, tmp_path, suffix):
    output = run("importsamples", INPUT=lab, OUTPUT=str(tmp_path / f"out.{suffix}"))["OUTPUT"]
    for table in (copy(output, fields=["CD ", "note"]), copy(lab)):
        assert table.numbers("cd").values.tolist() == [0.42, 0.05, 1.3]
        assert table.numbers("cd").censored.tolist() == [False, True, False]
        assert table.labels("note").tolist() == ["=1+1", "", "ok"]
    if suffix == "csv":
        assert "'=1+1" in (tmp_path / "out.csv").read_text()


@pytest.mark.parametrize("name", ["cd", "arsenic", "chromium", "Mg Concentration", "cádmium"])
def test_a_layers_non_detects_survive_a_shapefiles_short_names(copy, make_points, read_layer, tmp_path, name):
    fields = {name: np.array([0.5, 2]), f"{name}_censored": np.array([1, 0])}
    copy(make_points("lab", np.eye(2), **fields), str(tmp_path / "out.shp"))
    (short,) = (field for field, values in read_layer(copy.output).items() if values == [0.5, 2])
    assert copy(copy.output, fields=[short]).numbers(short).censored.tolist() == [True, False]


def test_a_measurement_named_like_cut_flags_is_not_flags(copy, make_points):
    path = make_points("lab", np.eye(2), chromium=np.array([3, 4]), chromium_c=np.array([1, 7]))
    assert not copy(path).numbers("chromium").censored.any()


@pytest.mark.parametrize("short_by", [3, 300])
@pytest.mark.parametrize("suffix", ["csv", "shp", "xlsx", "geojson", "fgb"])
def test_a_disk_that_fills_on_the_last_bytes_spoils_no_earlier_result(run, tmp_path, suffix, short_by):
    resource = pytest.importorskip("resource")
    source, folder = tmp_path / "lab.csv", tmp_path / "results"
    np.savetxt(source, np.random.default_rng(0).random((2000, 4)), delimiter=",", header="lon,lat,a,b", comments="")
    run("importsamples", INPUT=str(source), OUTPUT=str(folder / f"out.{suffix}"))
    before, limits = {path: path.read_bytes() for path in folder.iterdir()}, resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (max(map(len, before.values())) - short_by, limits[1]))
    try:
        with pytest.raises(QgsProcessingException, match="disk may be full"):
            run("importsamples", INPUT=str(source), OUTPUT=str(folder / f"out.{suffix}"))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_import_places_points_and_reports(run, copy, lab, tmp_path):
    results = run("importsamples", INPUT=lab, OUTPUT="TEMPORARY_OUTPUT", OUTPUT_REPORT=str(tmp_path / "r.html"))
    assert (results["ROWS"], results["OUTPUT"].crs().authid()) == (3, "EPSG:4326")
    np.testing.assert_array_equal(copy(results["OUTPUT"]).xy, [[-53.25, -30.5], [-53.5, -30.25], [np.nan, np.nan]])
    assert "Report 7" in (tmp_path / "r.html").read_text()
    with pytest.raises(QgsProcessingException, match="swapped"):
        run("importsamples", INPUT=lab, X_FIELD="lat", Y_FIELD="lon")


@pytest.mark.parametrize("provider", ["ogr", "delimitedtext"])
def test_a_layer_that_is_only_a_file_is_read_as_the_file(copy, lab, provider):
    uri = lab if provider == "ogr" else f"file://{lab}?delimiter=;&geomType=none"
    assert copy(QgsVectorLayer(uri, "lab", provider)).numbers("cd").values.tolist() == [0.42, 0.05, 1.3]


def test_selection_filter_and_project_crs(copy, make_points, read_layer, tmp_path):
    layer = QgsVectorLayer(make_points("s", np.arange(10.0).reshape(5, 2), v=np.array([1, 2, np.nan, 4, 5])), "s")
    copy.project.addMapLayer(layer)
    layer.setCrs(QgsCoordinateReferenceSystem("EPSG:25832"))
    layer.setSubsetString("fid > 1")
    table = copy(layer)
    np.testing.assert_array_equal(table.numbers("v").values, [2, np.nan, 4, 5])
    assert "25832" in table.crs
    selected = QgsProcessingFeatureSourceDefinition(layer.id(), True)
    with pytest.raises(QgsProcessingException, match="Selected features only"):
        copy(selected)
    layer.selectByIds([5, 2])
    copy(selected, str(tmp_path / "out.gpkg"))
    assert sorted(read_layer(copy.output)["v"]) == [2, 5]


def test_shapes_stand_at_their_centres_and_are_written_back_whole(copy):
    points = memory_layer("MultiPoint?field=v:int", [("MULTIPOINT(1 2)", 1), ("MULTIPOINT(0 0,4 2)", None), ("", 3)])
    np.testing.assert_array_equal(copy(points).xy, [[1, 2], [2, 1], [np.nan, np.nan]])
    shapes = ["POLYGON((0 0,9 0,9 9,8 9,8 1,1 1,1 9,0 9,0 0))", "POLYGON((0 0,2 2,2 0,0 2,0 0))"]
    table = copy(memory_layer("Polygon?field=v:int", [(wkt, 1) for wkt in shapes]), "memory:")
    assert QgsGeometry.fromWkt(shapes[0]).contains(QgsGeometry.fromWkt("POINT({} {})".format(*table.xy[0])))
    assert [f.geometry().area() for f in copy.context.getMapLayer(copy.output).getFeatures()] == [25, 0]


def test_added_fields_keep_their_names_and_inputs_their_values(copy, read_layer, tmp_path):
    fields = "Point?field=fid:int&field=Predicted:string&field=geom:double"
    layer = memory_layer(fields, [("POINT(0 0)", 7, "a", 1.5), ("POINT(1 1)", 7, None, None)])
    extra = {
        "predicted": np.array([2, np.nan], np.float32),
        "fold": np.ma.masked_equal([1, 2], 2),
        "ok": np.array([True, False]),
    }
    copy(layer, str(tmp_path / "out.gpkg"), extra=extra, fields=[])
    assert read_layer(copy.output) == {
        "fid": [1, 2],
        "fid_input": [7, 7],
        "Predicted_input": ["a", None],
        "geom_input": [1.5, None],
        "predicted": [2, None],
        "fold": [1, None],
        "ok": [1, 0],
    }


def test_a_geopackage_keeps_its_other_layers(copy, make_points, read_layer):
    path = make_points("survey", np.eye(2), v=np.array([1.0, 2.0]))
    source = f"{path}|layername=survey"
    for destination in (f"ogr:dbname='{path}' table=\"one\" (geom)", f"{path}|layername=two", f"{path}|layername=two"):
        copy(source, QgsProcessingOutputLayerDefinition(destination, copy.project), extra={"w": np.array([3, 4])})
        assert read_layer(copy.output)["w"] == [3, 4]
        assert copy.context.willLoadLayerOnCompletion(copy.output)
    with pytest.raises(QgsProcessingException, match="overwrite the input"):
        copy(source, source)
    assert read_layer(source)["v"] == [1, 2]
    copy(memory_layer("Point?field=v:int", [("POINT(0 0)", 9)]), path)
    assert read_layer(f"{path}|layername=one")["w"] == [3, 4]
    assert read_layer(copy.output)["v"] == [9]


def test_a_failed_run_leaves_an_existing_file_alone(run, lab, tmp_path):
    (tmp_path / "out.csv").write_text("earlier work")
    with pytest.raises(QgsProcessingException, match="no field 'east'"):
        run("importsamples", INPUT=lab, X_FIELD="east", Y_FIELD="lat", OUTPUT=str(tmp_path / "out.csv"))
    with pytest.raises(QgsProcessingException, match="not a name for a table"):
        run("importsamples", INPUT=lab, OUTPUT=str(tmp_path / "out.tif"))
    with pytest.raises(QgsProcessingException, match="no geometry"):
        run("importsamples", INPUT=lab, SAMPLE_CRS="EPSG:32633", OUTPUT=str(tmp_path / "out.shp"))
    assert (tmp_path / "out.csv").read_text() == "earlier work"
    assert len(list(tmp_path.iterdir())) == 2
