"""Distances to features against GEOS and the ellipsoid."""

import numpy as np
import pytest
from osgeo import ogr
from qgis.core import QgsProcessingException
from soilmap.core.covariates.distance import write_distance
from soilmap.core.raster import Grid, RasterFile


def test_distances_match_geos(tmp_path, read_raster):
    texts = [
        "MULTILINESTRING Z ((-50 20 1, 130 95 1, 160 300 1), (390 0 1, 395 40 1))",
        "POINT ZM (420 250 3 4)",
        "TRIANGLE ((10 200, 90 200, 10 290, 10 200))",
        "GEOMETRYCOLLECTION (POINT EMPTY, LINESTRING EMPTY, POLYGON EMPTY, COMPOUNDCURVE ((200 10, 260 33)))",
        "POLYGON ((200 100, 350 100, 350 220, 200 220, 200 100), (240 130, 300 130, 300 190, 240 190, 240 130))",
    ]
    shapes = [ogr.CreateGeometryFromWkt(text) for text in texts]
    grid, output = Grid("EPSG:32633", 0, 300, 10, 10, 40, 30), RasterFile(tmp_path / "out.tif", ())
    write_distance([bytes(shape.ExportToIsoWkb()) for shape in shapes], grid.crs, "near", grid, output)
    shapes[2:4] = ogr.ForceToPolygon(shapes[2]), ogr.CreateGeometryFromWkt("LINESTRING (200 10, 260 33)")
    points = [ogr.CreateGeometryFromWkt(f"POINT ({x} {y})") for x, y in grid.centres(*np.divmod(np.arange(1200), 40))]
    excess = read_raster(output.path)["near"].ravel() - [min(map(point.Distance, shapes)) for point in points]
    assert np.abs(excess).max() < 1e-4


@pytest.mark.parametrize("seed", range(6))
def test_winding_lines_and_repeated_points_match_geos(tmp_path, read_raster, seed):
    random = np.random.default_rng(seed)
    grid = Grid("EPSG:32633", 500_000, 5_000_000, 10, 7, *random.integers(1, 90, 2).tolist())
    line = np.add((500_200, 4_999_800), random.normal(0, 3.0**seed, (300, 2)).cumsum(axis=0))
    points = np.repeat(random.normal((500_000, 5_000_000), 500, (20, 2)), 2, axis=0)
    text = [", ".join(f"{x} {y}" for x, y in vertices.tolist()) for vertices in (line, points)]
    shape = ogr.CreateGeometryFromWkt("GEOMETRYCOLLECTION (LINESTRING ({}), MULTIPOINT ({}))".format(*text))
    write_distance([bytes(shape.ExportToWkb())], grid.crs, "near", grid, RasterFile(tmp_path / "out.tif", ()))
    cells = grid.centres(*np.divmod(np.arange(grid.cells), grid.width))[::7].tolist()
    expected = [shape.Distance(ogr.CreateGeometryFromWkt(f"POINT ({x} {y})")) for x, y in cells]
    np.testing.assert_allclose(read_raster(tmp_path / "out.tif")["near"].ravel()[::7], expected, 1e-6, 1e-6)


def test_a_grid_in_degrees_gets_metres(run, make_raster, make_points, read_raster, tmp_path):
    template = make_raster("dem", np.zeros((11, 11)), 0.001, 9.9995, 60.0005, "EPSG:4326")
    smelter = make_points("smelter", [(10, 60)], "EPSG:4326")
    result = run("distance", INPUT=smelter, TEMPLATE=template, OUTPUT=tmp_path / "out.tif")
    metres = read_raster(result["OUTPUT"])["distance_to_smelter"]
    assert (metres[0, 0], metres[0, 10], metres[10, 0]) == pytest.approx((0, 558.0, 1114.1), abs=0.2)


@pytest.mark.parametrize(("place", "message"), [((15, 45), "nowhere near"), ((np.nan, np.nan), "no geometries")])
def test_features_that_cannot_be_meant_are_refused(run, make_raster, make_points, tmp_path, place, message):
    inputs = {"INPUT": make_points("roads", [place]), "TEMPLATE": make_raster("dem", np.zeros((5, 5)))}
    with pytest.raises(QgsProcessingException, match=message):
        run("distance", OUTPUT=tmp_path / "out.tif", **inputs)
