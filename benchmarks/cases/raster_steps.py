"""The steps that every raster algorithm takes, against GDAL alone with the same options and threads."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...core import job
from ...core.arrays import Floats
from ...core.example.noise import fractal_noise
from ...core.libraries import osgeo
from ...core.raster import Grid, RasterFile, Stack, Window, open_bands, write_raster
from ...core.raster.resampling import TOLERANCE
from ...core.raster.writing import OVERVIEWS_FROM
from ..harness import CRS, Bench, Outcome, make_survey, steadied, timed
from ..peers import ADDS_A_FIFTH, require_close, run_r
from ..peers.rasters import creation_options, read_with_gdal, write_with_gdal

EXTRACT = """xy <- as.matrix(read("xy.bin", 2)); layers <- rast(Sys.glob(file.path(folder, "c?.tif")))
seconds <- system.time(values <- extract(layers, xy))
finish(seconds, unlist(values, use.names = FALSE))"""


def _against_gdal(title: str, ours: Callable[[], Any], theirs: Callable[[], Any], tolerance: float = 0) -> Outcome:
    """Each side returns its values, or the file that holds them."""
    seconds, answers = zip(*(steadied(partial(timed, side)) for side in (ours, theirs)), strict=True)
    first, second = [read_with_gdal(answer) if isinstance(answer, Path) else answer for answer in answers]
    return Outcome(title, seconds[0], "GDAL", seconds[1], ADDS_A_FIFTH, require_close(first, second, tolerance))


def _whole(stack: Stack) -> Floats:
    """Tile by tile, as algorithms read it."""
    values = np.empty((len(stack.bands), stack.grid.height, stack.grid.width), np.float32)

    def place(window: Window) -> None:
        values[(slice(None), *window.slices())] = stack.read(window)

    list(job.parallel_map(place, stack.tiles()))
    return values


def reading_and_sampling(bench: Bench) -> list[Outcome]:
    survey = make_survey(bench, 1, bench.side(10_000_000), 4)
    grid, size = survey.grid, f"4 rasters of {survey.grid.cells:,} cells"
    xy = grid.centres(*bench.random().uniform(-0.5, grid.width - 0.5, (2, 1_000_000)))

    def look_up() -> Floats:
        cells = np.ravel_multi_index(grid.locate(xy), (grid.height, grid.width))
        return np.array([read_with_gdal(path).take(cells) for path in survey.rasters])

    reading = _against_gdal(
        f"Reading {size}", lambda: _whole(survey.stack()), lambda: [read_with_gdal(path) for path in survey.rasters]
    )
    sampling = _against_gdal(f"Sampling {size} at 1,000,000 points", lambda: survey.stack().sample(xy), look_up)
    seconds, expected = run_r(bench.folder, "terra", EXTRACT, xy=xy)
    require_close(survey.stack().sample(xy), expected, 0)
    return [
        reading,
        replace(sampling, peer="GDAL and NumPy, in memory"),
        replace(sampling, peer="terra", theirs=seconds, goal=2),
    ]


def warping(bench: Bench) -> list[Outcome]:
    """From degrees onto cells of 10 m."""
    outcomes = []
    for method, degrees, cells in (("bilinear", 3e-4, 4_000_000), ("average", 4e-5, 1_000_000)):
        grid = Grid(CRS, 600_000, 5_000_000, 10, 10, bench.side(cells), bench.side(cells))
        around = grid.part(grid.whole.grown(10)).bounds_in("EPSG:4326")
        source, path = Grid.covering(around, "EPSG:4326", degrees, degrees), bench.folder / f"{method}.tif"
        write_raster(RasterFile(path, ["x"]), source, [fractal_noise(bench.random(), source.whole[2:], 60)])
        options = f"-of MEM -t_srs {CRS} -tr 10 10 -te {' '.join(map(str, grid.bounds))} -r {method} -et {TOLERANCE}"
        options += f" -multi -wo NUM_THREADS={job.threads()} -oo NUM_THREADS={job.threads()} -wm 512"
        outcomes.append(
            _against_gdal(
                f"Warping {source.cells:,} cells in degrees to {grid.cells:,} in metres, {method}",
                lambda path=path, grid=grid: _whole(Stack(open_bands(path), grid)),  # type: ignore[misc]
                lambda path=path, options=options: osgeo.gdal.Warp("", str(path), options=options).ReadAsArray(),  # type: ignore[misc]
                0.01,
            )
        )
    return outcomes


def writing(bench: Bench) -> list[Outcome]:
    gdal, ours, theirs = osgeo.gdal, bench.folder / "ours.tif", bench.folder / "theirs.tif"
    side = round(OVERVIEWS_FROM**0.5)
    field = np.tile(fractal_noise(bench.random(), (side // 2, side // 2), 60).astype(np.float32), (1, 2, 2))

    def race(kind: str, values: Floats, peer: Callable[[Grid, Floats], object], cloud: bool = False) -> Outcome:
        grid = Grid(CRS, 500_000, 5_000_000, 10, 10, values.shape[2], values.shape[1])

        def write() -> Path:
            write_raster(RasterFile(ours, ["x"], cloud_optimised=cloud), grid, values)
            return ours

        return _against_gdal(f"Writing a {kind}, {grid.cells:,} cells", write, lambda: peer(grid, values))

    def with_overviews(grid: Grid, values: Floats) -> Path:
        dataset = gdal.OpenEx(
            str(write_with_gdal(theirs, grid, values)), gdal.OF_UPDATE, open_options=[f"NUM_THREADS={job.threads()}"]
        )
        dataset.BuildOverviews("NEAREST", [4, 8, 16])
        return theirs

    def cloud_optimised(grid: Grid, values: Floats) -> Path:
        source = gdal.GetDriverByName("MEM").CreateCopy("", osgeo.gdal_array.OpenArray(values))
        source.SetGeoTransform(grid.geotransform)
        source.BuildOverviews("NEAREST", [4, 8, 16])
        options = [option for option in creation_options() if option.startswith(("COMPRESS", "NUM_THREADS"))]
        gdal.GetDriverByName("COG").CreateCopy(str(theirs), source, options=[*options, "LEVEL=1", "PREDICTOR=YES"])
        return theirs

    return [
        race("GeoTIFF", field[:, : side // 2], partial(write_with_gdal, theirs)),
        race("GeoTIFF with overviews", field, with_overviews),
        race("cloud-optimised GeoTIFF", field, cloud_optimised, cloud=True),
    ]


RACES = (reading_and_sampling, warping, writing)
TIMINGS = ()
