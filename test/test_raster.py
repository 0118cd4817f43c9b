"""Reading, aligning and writing rasters, against GDAL and formulas."""

import numpy as np
import pytest
from osgeo import gdal
from soilmap.core import job
from soilmap.core.errors import CancelledError, InputError
from soilmap.core.raster import (
    Frame,
    Grid,
    RasterFile,
    Stack,
    find_band,
    map_tiles,
    open_bands,
    with_unique_names,
    writing,
)
from soilmap.core.raster.crs import transform


def plane(grid):
    xy = grid.centres(*np.divmod(np.arange(grid.cells), grid.width))
    xy = transform(xy, grid.crs, "EPSG:32633")
    return (0.01 * (xy[:, 0] - 500_000) + 0.02 * (xy[:, 1] - 5_000_000)).reshape(grid.height, grid.width)


def test_other_grids_and_crss_are_aligned_and_samples_see_the_maps_values(make_raster):
    fine, coarse = (
        Grid("EPSG:32633", 500_000, 5_000_000, 10, 10, 700, 300),
        Grid("EPSG:4326", 14.9, 45.2, 0.001, 0.001, 300, 150),
    )
    paths = make_raster("fine", plane(fine)), make_raster("coarse", plane(coarse), 0.001, 14.9, 45.2, "EPSG:4326")
    stack = Stack.of([band for path in reversed(paths) for band in open_bands(path)])
    assert stack.grid.geotransform == fine.geotransform
    values = stack.read()
    np.testing.assert_allclose(values[0], values[1], atol=0.01)
    rows, columns = np.random.default_rng(0).integers(300, size=(2, 50))
    degrees = transform(stack.grid.centres(rows, columns) + 3, "EPSG:32633", "EPSG:4326")
    np.testing.assert_allclose(stack.sample(degrees, "EPSG:4326"), values[:, rows, columns], atol=0.01)


@pytest.mark.parametrize("sentinel", [-9999, -3.4e38, np.nan])
def test_untagged_nodata_is_never_a_measurement_nor_blended(make_raster, sentinel):
    values = np.full((8, 8), 5.0)
    values[3, 3] = sentinel
    path = make_raster("dem", values)
    gdal.Open(path, gdal.GA_Update).FlushCache()
    bands, warnings = open_bands(path), []
    with job.running(job.Job(on_warning=warnings.append)):
        for size in (10, 4, 25):
            read = Stack(bands, Grid.covering(bands[0].grid.bounds, "EPSG:32633", size, size)).read()
            np.testing.assert_allclose(read[np.isfinite(read)], 5)
    assert np.isnan(Stack.of(bands).read()[0, 3, 3]) and bool(warnings) != bool(np.isnan(sentinel))


def test_scale_offset_and_a_south_up_file(tmp_path):
    dataset = gdal.GetDriverByName("GTiff").Create(str(tmp_path / "up.tif"), 2, 2, 1, gdal.GDT_Int16)
    dataset.SetGeoTransform((0, 10, 0, 100, 0, 10))
    band = dataset.GetRasterBand(1)
    band.WriteArray(np.array([[1, 2], [3, -1]])), band.SetNoDataValue(-1), band.SetScale(0.5), band.SetOffset(10)
    del band, dataset
    with pytest.raises(InputError, match="'up' has no CRS"):
        open_bands(tmp_path / "up.tif")
    np.testing.assert_allclose(
        Stack.of(open_bands(tmp_path / "up.tif", crs="EPSG:32633")).read()[0], [[11.5, np.nan], [10.5, 11]]
    )


def test_tiles_with_a_halo_equal_the_whole(make_raster, read_raster, tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "OVERVIEWS_FROM", 1000)
    values = np.random.default_rng(0).normal(size=(600, 1100)).astype(np.float32)
    stack = Stack.of(open_bands(make_raster("noise", values)))
    for cloud in (False, True):
        file = RasterFile(tmp_path / "out.tif", ["shifted"], cloud_optimised=cloud)
        map_tiles(lambda tile: [np.roll(tile.values, (2, -2), (1, 2))], stack, [file], halo=2)
        np.testing.assert_array_equal(read_raster(file.path)["shifted"][2:, :-2], values[:-2, 2:])
        dataset = gdal.Open(str(file.path))
        assert (
            dataset.GetRasterBand(1).GetOverviewCount()
            and (dataset.GetMetadataItem("LAYOUT", "IMAGE_STRUCTURE") == "COG") == cloud
        )
    assert sorted(path.name for path in tmp_path.iterdir()) == ["noise.tif", "out.tif"]


@pytest.mark.parametrize("error", [CancelledError, ZeroDivisionError])
def test_a_failed_run_leaves_nothing_and_spoils_nothing(make_raster, tmp_path, error):
    stack = Stack.of(open_bands(make_raster("in", np.ones((600, 600)))))
    (tmp_path / "out.tif").write_text("earlier")

    def fail(tile):
        if tile.window.row:
            raise error
        return [tile.values] * 2

    with pytest.raises(error):
        map_tiles(fail, stack, [RasterFile(tmp_path / name, ["x"]) for name in ("out.tif", "new.tif")])
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.tif", "out.tif"]
    assert (tmp_path / "out.tif").read_text() == "earlier"


def test_names_take_the_layer_as_prefix_and_ambiguity_is_refused(make_raster):
    spring, autumn = (
        open_bands(make_raster(name, np.ones((2, 2, 2)), bands=["ndvi", ""])) for name in ("spring", "autumn")
    )
    assert [band.name for band in with_unique_names(spring + autumn)] == [
        "spring_ndvi",
        "spring_b2",
        "autumn_ndvi",
        "autumn_b2",
    ]
    assert find_band("Autumn_NDVI", autumn).index == 1
    with pytest.raises(InputError, match="ndvi"):
        with_unique_names(spring + spring)


@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:3857", "EPSG:2263"])
def test_distances_are_ground_metres(crs):
    """A tenth of a degree of latitude at 40.7 degrees north is 11,105 m on the ellipsoid."""
    xy = transform(np.array([[-74, 40.65], [-74, 40.75], [-73.9, 40.7]]), "EPSG:4326", crs)
    metres = Frame.around(xy, crs).to_metres(xy, crs)
    assert np.linalg.norm(metres[0] - metres[1]) == pytest.approx(11_105, rel=2e-4)


def test_samples_over_several_utm_zones_keep_true_distances():
    """Ten degrees of longitude along the equator are 1,113,195 m."""
    xy = np.array([[175.0, 0], [-175, 0], [179, 3]])
    metres = Frame.around(xy, "EPSG:4326").to_metres(xy, "EPSG:4326")
    assert np.linalg.norm(metres[0] - metres[1]) == pytest.approx(1_113_195, rel=1e-3)


@pytest.mark.parametrize("size", [3, 7, 25])
def test_a_gap_changes_no_resampled_cell_far_from_it(make_raster, size):
    values = np.random.default_rng(size).normal(size=(40, 40))
    holed = np.where(np.indices(values.shape).sum(axis=0) == 0, np.nan, values)
    bands = open_bands(make_raster("whole", values)) + open_bands(make_raster("holed", holed))
    around = bands[0].grid.part(bands[0].grid.whole.grown(2))
    whole, gapped = Stack(bands, Grid.covering(around.bounds, around.crs, size, size)).read()[:, 60 // size :]
    np.testing.assert_allclose(whole, gapped, atol=1e-6)


def test_a_written_file_keeps_an_even_sample_of_each_band(tmp_path):
    grid, file = Grid("EPSG:32633", 0, 0, 1, 1, 700, 600), RasterFile(tmp_path / "out.tif", ["row", "column"])
    map_tiles(lambda tile: [np.mgrid[tile.window.slices()].astype(float)], Stack((), grid), [file])
    expected = np.mgrid[:600:3, :700:3].reshape(2, -1)
    np.testing.assert_array_equal(np.sort([file.written(0), file.written(1)]), np.sort(expected))


@pytest.mark.parametrize("name", ["cloud.tif", "other.img"])
def test_blocks_without_data_survive_a_conversion(tmp_path, name):
    values = np.full((1, 600, 600), np.nan, np.float32)
    values[0, :100, :100], values[0, 256:512, 256:512] = 5, 0
    file = RasterFile(tmp_path / name, ["x"], cloud_optimised=True)
    writing.write_raster(file, Grid("EPSG:32633", 0, 0, 1, 1, 600, 600), values)
    np.testing.assert_array_equal(Stack.of(open_bands(file.path)).read(), values)
