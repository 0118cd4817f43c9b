"""A GeoPackage read and written in bulk is the same as one that passes through QGIS feature by feature."""

import sqlite3
import struct
from contextlib import closing

import numpy as np
import pytest
from osgeo import gdal, ogr, osr
from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsFeature,
    QgsFeatureRequest,
    QgsGeometry,
    QgsPointXY,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeatureSourceDefinition,
    QgsProcessingFeedback,
    QgsProject,
    QgsRectangle,
    QgsVectorLayer,
    QgsVectorLayerJoinInfo,
)
from soilmap.algorithms.base import Algorithm
from soilmap.algorithms.layers import Source
from soilmap.algorithms.outputs import TableOutput
from soilmap.algorithms.table_input import read_table
from soilmap.algorithms.table_output import write_table
from soilmap.core.tables.table import Table

FIELDS = {
    "real": (ogr.OFTReal, ogr.OFSTNone, [0.1, -1e300, 3.0]),
    "single": (ogr.OFTReal, ogr.OFSTFloat32, [0.1, 2.5]),
    "short": (ogr.OFTInteger, ogr.OFSTInt16, [-3, 7]),
    "long": (ogr.OFTInteger64, ogr.OFSTNone, [2**60 + 1, 0]),
    "flag": (ogr.OFTInteger, ogr.OFSTBoolean, [0, 1]),
    'a "b"; c\'s ?': (ogr.OFTString, ogr.OFSTNone, ["Feijão 土", "", "=1+1", "007", "a\nb"]),
    "day": (ogr.OFTDate, ogr.OFSTNone, ["2021-03-04", "1950-12-31"]),
    "moment": (ogr.OFTDateTime, ogr.OFSTNone, ["2021-03-04T05:06:07"]),
}
READ = [name for name in FIELDS if name != "moment"]
SHAPES = {
    ogr.wkbPoint: "POINT ({} {})",
    ogr.wkbPoint25D: "POINT Z ({} {} 3)",
    ogr.wkbPointZM: "POINT ZM ({} {} 3 4)",
    ogr.wkbNone: "",
}


class Copy(Algorithm):
    """Reads a layer, and writes what `change` makes of it, with added columns of every kind."""

    title = "Copy"
    inputs = (Source("INPUT", "", ""), TableOutput("OUTPUT", "", "", optional=True))

    def execute(self, run):
        self.table = read_table(run, "INPUT", run.parameters["fields"])
        table = run.parameters["change"](self.table)
        rows = np.arange(len(table))
        added = {
            "REAL": np.resize(np.array([0.1, np.nan, np.inf], np.float32), len(rows)),
            "fold": np.ma.masked_equal(rows % 3, 2),
            "ok": rows % 2 == 0,
            "status": np.where(rows % 2, "", "não"),
        }
        write_table(run, "OUTPUT", table, added)


@pytest.fixture
def copy(qgis_app):
    project, context = QgsProject(), QgsProcessingContext()
    context.setProject(project)

    def call(source, output=None, fields=READ, change=lambda table: table, feedback=None):
        algorithm = Copy()
        algorithm.initAlgorithm()
        parameters = {"INPUT": source, "OUTPUT": output and str(output), "fields": fields, "change": change}
        algorithm.processAlgorithm(parameters, context, feedback or QgsProcessingFeedback())
        return algorithm.table

    call.project = project
    return call


def survey(path, shape=ogr.wkbPoint, key="fid", count=40, seed=0):
    """The second layer of a file, with gaps in its keys, NULL in every field, and rows without a place."""
    random, crs = np.random.default_rng(seed), osr.SpatialReference()
    crs.ImportFromEPSG(32633)
    dataset = ogr.GetDriverByName("GPKG").CreateDataSource(str(path))
    dataset.CreateLayer("other", crs, ogr.wkbPoint)
    layer = dataset.CreateLayer("it's", crs, shape, [f"FID={key}", "GEOMETRY_NAME=shape"])
    for name, (kind, subtype, _) in FIELDS.items():
        field = ogr.FieldDefn(name, kind)
        field.SetSubType(subtype)
        layer.CreateField(field)
    layer.StartTransaction()
    for row in range(count):
        feature = ogr.Feature(layer.GetLayerDefn())
        feature.SetFID(3 * row + 2)
        for name, (_, _, values) in FIELDS.items():
            if random.random() < 0.8:
                feature.SetField(name, values[random.integers(len(values))])
        if SHAPES[shape] and row != 4:
            feature.SetGeometry(ogr.CreateGeometryFromWkt(SHAPES[shape].format(*random.uniform(0, 100, 2))))
        layer.CreateFeature(feature)
    layer.CommitTransaction()
    return f"{path}|layername=it's"


def one_by_one(source):
    """A limit that is never reached still makes the rows come through QGIS."""
    return QgsProcessingFeatureSourceDefinition(source, False, 10**6)


def shape_of(row):
    """QGIS 3.44 writes a missing point as an empty one."""
    return None if row.geometry() is None or row.geometry().IsEmpty() else row.geometry().ExportToIsoWkb()


def contents(path):
    dataset = gdal.OpenEx(str(path))
    layer = dataset.GetLayer(0)
    crs = layer.GetSpatialRef()
    found = {
        "fields": [(field.name, field.type, field.GetSubType(), field.width) for field in layer.schema],
        "layer": (layer.GetGeomType(), layer.GetFeatureCount(), crs and crs.ExportToWkt()),
        "rows": [(row.GetFID(), row.items(), shape_of(row)) for row in layer],
    }
    with closing(sqlite3.connect(path)) as database:
        found["objects"] = sorted(database.execute("SELECT type, name FROM sqlite_master"))
        if layer.GetGeometryColumn():
            found["extent"] = np.round(layer.GetExtent(), 6).tolist()
            index = f"rtree_{layer.GetName()}_geom"
            assert database.execute("SELECT rtreecheck(?)", [index]).fetchone() == ("ok",)
            found["index"] = database.execute(f'SELECT id FROM "{index}" ORDER BY 1').fetchall()
            placed = f'"{layer.GetName()}" JOIN "{index}" ON fid = id'
            found["headers"] = database.execute(f"SELECT DISTINCT substr(geom, 1, 8) FROM {placed}").fetchall()
    return found


def assert_same_tables(first, second):
    assert (list(first.columns), first.crs) == (list(second.columns), second.crs)
    np.testing.assert_array_equal(first.row_ids, second.row_ids)
    np.testing.assert_array_equal(first.xy, second.xy)
    for name, column in first.columns.items():
        assert column.dtype == second.columns[name].dtype
        np.testing.assert_array_equal(column, second.columns[name])


def assert_same_files(folder):
    np.testing.assert_equal(*(contents(folder / way / "out.gpkg") for way in ("bulk", "slow")))


def assert_same_both_ways(copy, source, tmp_path, **more):
    bulk = copy(source, tmp_path / "bulk" / "out.gpkg", **more)
    slow = copy(one_by_one(source), tmp_path / "slow" / "out.gpkg", **more)
    assert bulk.origin.stored and not slow.origin.stored
    assert_same_tables(bulk, slow)
    assert_same_files(tmp_path)


@pytest.mark.parametrize("key", ["fid", "OBJECTID"])
@pytest.mark.parametrize("shape", SHAPES)
def test_every_type_of_field_and_point(copy, tmp_path, shape, key):
    assert_same_both_ways(copy, survey(tmp_path / "in.gpkg", shape, key, seed=abs(shape)), tmp_path)


@pytest.mark.parametrize(
    "change",
    [
        lambda table: table.take(np.random.default_rng(0).integers(len(table), size=2500)),
        lambda table: table.take(slice(5, None, 2)),
        lambda table: table.located("short", "single", table.crs),
    ],
    ids=["repeated", "some", "relocated"],
)
def test_rows_that_are_chosen_or_moved(copy, tmp_path, change):
    assert_same_both_ways(copy, survey(tmp_path / "in.gpkg", count=2100), tmp_path, change=change)


@pytest.mark.parametrize("crs", ["EPSG:25832", "PROJ:+proj=laea +lat_0=12 +lon_0=34", ""])
def test_a_crs_set_in_the_project(copy, tmp_path, crs):
    layer = QgsVectorLayer(survey(tmp_path / "in.gpkg"), "samples")
    layer.setCrs(QgsCoordinateReferenceSystem(crs))
    copy.project.addMapLayer(layer)
    assert_same_both_ways(copy, layer.id(), tmp_path)


@pytest.mark.parametrize("shape", [ogr.wkbPoint, ogr.wkbNone])
def test_a_table_with_no_layer_behind_it(copy, tmp_path, shape):
    def detached(table):
        return Table("t", table.columns, table.xy, table.crs)

    source = survey(tmp_path / "in.gpkg", shape)
    copy(source, tmp_path / "bulk" / "out.gpkg", change=detached)
    copy(source, f"{tmp_path / 'slow' / 'out.gpkg'}|layername=out", change=detached)
    assert_same_files(tmp_path)


@pytest.mark.parametrize("count", [1, 51, 52, 2601, 2602, 6000])
def test_the_spatial_index_finds_every_point_before_and_after_edits(copy, make_points, tmp_path, count):
    random = np.random.default_rng(count)
    xy = random.normal(0, 1, (count, 2)).round(2) + np.array([-500_000.123, 5_000_000.456])
    copy(make_points("s", xy, v=np.arange(count)), tmp_path / "out.gpkg", fields=None)
    layer, places = QgsVectorLayer(str(tmp_path / "out.gpkg")), dict(enumerate(xy.tolist(), 1))

    def check():
        assert [key for (key,) in contents(tmp_path / "out.gpkg")["index"]] == list(places)
        for x, y in [*xy[random.integers(count, size=5)], (5, 5)]:
            box = QgsRectangle(x - 1e-6, y - 1e-6, x + 0.255, y + 0.255)
            found = {row.id() for row in layer.getFeatures(QgsFeatureRequest(box))}
            assert found == {key for key, place in places.items() if box.contains(QgsPointXY(*place))}

    check()
    feature, gone = QgsFeature(layer.fields()), list(places)[1 : count // 2]
    feature.setGeometry(QgsGeometry.fromWkt("POINT(5 5)"))
    assert layer.dataProvider().addFeatures([feature])[0] and layer.dataProvider().deleteFeatures(gone)
    places = {key: place for key, place in places.items() if not 1 < key <= count // 2} | {count + 1: (5, 5)}
    check()


def test_what_qgis_adds_or_hides_is_honoured(copy, make_points, read_layer, tmp_path):
    path, output = make_points("s", np.eye(3, 2), v=np.array([1, 2, 3])), tmp_path / "out.gpkg"
    layer, other = QgsVectorLayer(path, "s"), QgsVectorLayer(make_points("o", np.eye(2), w=np.array([8, 9])), "o")
    copy.project.addMapLayers([layer, other])

    def written(source, field="v"):
        table = copy(source, output, fields=None)
        assert table.labels(field).tolist() == [str(value or "") for value in read_layer(output)[field]]
        return read_layer(output)[field]

    assert written(QgsProcessingFeatureSourceDefinition(layer.id(), False, 2)) == [1, 2]
    assert written(f"{path}|subset=v > 1") == [2, 3]
    layer.selectByIds([3])
    assert written(QgsProcessingFeatureSourceDefinition(layer.id(), True)) == [3]
    layer.startEditing()
    layer.changeAttributeValue(1, 1, 7)
    layer.deleteFeature(2)
    assert written(layer) == [7, 3]
    layer.rollBack()
    twice = layer.fields().field("v")
    twice.setName("twice")
    layer.addExpressionField("2 * v", twice)
    assert written(layer, "twice") == [2, 4, 6]
    layer.removeExpressionField(2)
    join = QgsVectorLayerJoinInfo()
    join.setJoinLayer(other)
    join.setJoinFieldName("fid")
    join.setTargetFieldName("fid")
    layer.addJoin(join)
    assert written(layer, "o_w") == [8, 9, None]


def test_saved_edits_of_an_open_layer_are_read(copy, make_points, read_layer, tmp_path):
    layer = QgsVectorLayer(make_points("s", np.eye(2), v=np.array([1, 2])), "s")
    layer.startEditing()
    layer.changeAttributeValue(1, 1, 7)
    assert layer.commitChanges()
    assert copy(layer, tmp_path / "out.gpkg", fields=None).origin.stored
    assert read_layer(tmp_path / "out.gpkg")["v"] == [7, 2]


@pytest.mark.parametrize(
    "blob",
    [
        b"GP\0\3" + struct.pack("<i4dBI2d", 32633, 5, 5, 6, 6, 1, 1, 5, 6),
        b"GP\0\0" + struct.pack(">iBI2d", 32633, 0, 1, 5, 6),
        b"GP\0\1" + struct.pack("<iBIIBI2d", 32633, 1, 4, 1, 1, 1, 5, 6),
        b"GP\0\x11" + struct.pack("<iBI2d", 32633, 1, 1, np.nan, np.nan),
    ],
    ids=["envelope", "big-endian", "multipoint", "empty"],
)
def test_points_as_other_programs_store_them(copy, make_points, blob):
    path = make_points("s", np.eye(2), v=np.array([1, 2]))
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("UPDATE s SET geom = ? WHERE fid = 2", [blob])
    np.testing.assert_array_equal(copy(path, fields=None).xy, [[1, 0], [np.nan] * 2 if blob[3] & 16 else [5, 6]])


@pytest.mark.parametrize("edit", ["DELETE FROM s WHERE fid = 2", "ALTER TABLE s RENAME v TO w"])
def test_a_layer_edited_meanwhile_is_refused(copy, make_points, tmp_path, edit):
    path = make_points("s", np.eye(2), v=np.array([1, 2]))

    def edited(table):
        with closing(sqlite3.connect(path)) as database, database:
            database.execute(edit)
        return table

    with pytest.raises(QgsProcessingException, match=r"was edited|no such column"):
        copy(path, tmp_path / "out.gpkg", fields=None, change=edited)
    assert not (tmp_path / "out.gpkg").exists()


@pytest.mark.parametrize("share", [0.4, 0.7, 0.95])
def test_a_full_disk_or_a_cancellation_spoils_no_earlier_result(copy, tmp_path, share):
    resource = pytest.importorskip("resource")
    source, output = survey(tmp_path / "in.gpkg", count=3000), tmp_path / "results" / "out.gpkg"
    copy(source, output)
    before, limits = output.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(share * len(before)), limits[1]))
    try:
        with pytest.raises(QgsProcessingException, match="disk may be full"):
            copy(source, output)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    feedback = QgsProcessingFeedback()
    copy(source, output, change=lambda table: feedback.cancel() or table.take(slice(9)), feedback=feedback)
    assert [path.read_bytes() for path in output.parent.iterdir()] == [before]
