"""Terrain and image texture against SAGA and gdaldem, files to files, and a timing for each covariate algorithm."""

import struct
from collections.abc import Sequence
from functools import partial

import numpy as np

from ...core import job
from ...core.arrays import Floats
from ...core.covariates.components import fit_components, write_components
from ...core.covariates.distance import write_distance
from ...core.covariates.sensors import recognise
from ...core.covariates.spectral import write_indices
from ...core.covariates.terrain import DEFAULT_ATTRIBUTES, TerrainSettings, write_terrain
from ...core.covariates.texture import TextureSettings, write_texture
from ...core.example.noise import fractal_noise
from ...core.raster import Grid, RasterFile, Stack, open_bands, write_raster
from ...tools.fixtures import write_points
from ..harness import CRS, Bench, Outcome, Setup, Timing, timed
from ..peers import run_peer
from ..studies.terrain import COMPARED, SAGA_JOBS, correlations, run_saga

CELLS = 4_000_000


def _write(bench: Bench, name: str, layers: Sequence[Floats], bands: Sequence[str] = ("",)) -> str:
    path, side = bench.folder / f"{name}.tif", len(layers[0])
    write_raster(RasterFile(path, bands), Grid(CRS, 500_000, 5_000_000, 25, 25, side, side), layers)
    return str(path)


def _dem(bench: Bench, side: int, name: str = "dem") -> str:
    return _write(bench, name, [600 + 100 * fractal_noise(bench.random(), (side, side), 60)])


def _image(bench: Bench, side: int, bands: Sequence[str], name: str = "image") -> str:
    random = bench.random()
    cover = fractal_noise(random, (side, side), 10).astype(np.float32)
    layers = [
        np.rint((500 + 2500 * index / len(bands)) * np.exp(0.2 * cover + 0.1 * random.standard_normal(cover.shape)))
        for index in range(len(bands))
    ]
    return _write(bench, name, layers, bands)


def _output(bench: Bench) -> RasterFile:
    return RasterFile(bench.folder / "ours.tif", ())


def terrain_against_saga(bench: Bench) -> list[Outcome]:
    side, output = bench.side(CELLS), _output(bench)
    keys = [key for _, outputs in SAGA_JOBS.values() for key in outputs]
    write_terrain(open_bands(_dem(bench, 64, "small"))[0], keys, output)
    dem, outcomes = _dem(bench, side), []

    def ours(chosen: Sequence[str]) -> float:
        return timed(lambda: write_terrain(open_bands(dem)[0], chosen, output))[0]

    for name, (_, outputs) in SAGA_JOBS.items():
        theirs, seconds = timed(partial(run_saga, name, dem, bench.folder))[0], ours(list(outputs))
        found = correlations(bench.folder / "ours.tif", bench.folder)
        least = min(value for key, value in found.items() if key in (*COMPARED, "elevation", "slope"))
        if least < 0.95:
            raise AssertionError(f"{name} differs from SAGA's: {found}")
        outcomes.append(Outcome(f"Terrain: {name}, {side**2:,} cells", seconds, "SAGA", theirs, 2, f"r = {least:.3f}"))
    total = sum(outcome.theirs for outcome in outcomes)
    return [*outcomes, Outcome(f"Terrain: all of these, {side**2:,} cells", ours(keys), "SAGA", total, 20)]


def slope_against_gdaldem(bench: Bench) -> list[Outcome]:
    side, result = bench.side(CELLS), bench.folder / "theirs.tif"
    dem = _dem(bench, side)
    options = ("COMPRESS=DEFLATE", "ZLEVEL=1", "PREDICTOR=3", "TILED=YES", f"NUM_THREADS={job.threads()}")
    command = ["gdaldem", "slope", "-q", dem, result, *(word for option in options for word in ("-co", option))]
    theirs = min(timed(lambda: run_peer(*command))[0] for _ in range(3))
    ours = min(timed(lambda: write_terrain(open_bands(dem)[0], ["slope"], _output(bench)))[0] for _ in range(3))
    first, second = Stack.of(open_bands(_output(bench).path) + open_bands(result)).read()
    gap = np.nanmax(np.abs(first - second))
    if gap > 0.01:
        raise AssertionError(f"Slope differs from gdaldem's by {gap} degrees")
    return [Outcome(f"Slope, {side**2:,} cells", ours, "gdaldem", theirs, 1, f"within {gap:.1g} degrees")]


def texture_against_saga(bench: Bench) -> list[Outcome]:
    side, settings = bench.side(CELLS), TextureSettings()
    write_texture(open_bands(_image(bench, 64, ["band"], "small")), _output(bench))
    image = _image(bench, side, ["band"])
    shared = ("ASM", "CONTRAST", "CORRELATION", "VARIANCE", "IDM", "SUM_AVERAGE", "ENTROPY")
    command = ["saga_cmd", "-f=s", "imagery_tools", 11, "-GRID", image, "-RADIUS", settings.window // 2]
    command += ["-MAX_CATS", settings.levels, *(f"-{name}={bench.folder / name}.sdat" for name in shared)]
    theirs = timed(lambda: run_peer(*command))[0]
    ours = timed(lambda: write_texture(open_bands(image), _output(bench), settings))[0]
    return [Outcome(f"GLCM texture, 5 x 5, 32 levels, {side**2:,} cells", ours, "SAGA", theirs, 10)]


def _terrain(bench: Bench) -> Setup:
    side, output = bench.side(1_000_000), _output(bench)
    dem = _dem(bench, side)
    return Setup(
        f"{side**2:,} cells, {len(DEFAULT_ATTRIBUTES)} attributes",
        {"INPUT": dem, "OUTPUT": output.path},
        lambda: write_terrain(open_bands(dem)[0], DEFAULT_ATTRIBUTES, output, TerrainSettings()),
    )


def _indices(bench: Bench) -> Setup:
    side, output = bench.side(1_000_000), _output(bench)
    image = _image(bench, side, ["B02", "B03", "B04", "B08", "B11"])
    return Setup(
        f"{side**2:,} cells, 6 indices",
        {"BANDS": [image], "OUTPUT": output.path},
        lambda: write_indices(recognise(open_bands(image)), (), output),
    )


def _texture(bench: Bench) -> Setup:
    side, output = bench.side(1_000_000), _output(bench)
    image = _image(bench, side, ["B04", "B08"])
    return Setup(
        f"{side**2:,} cells, 2 bands, 8 measures",
        {"BANDS": [image], "OUTPUT": output.path},
        lambda: write_texture(open_bands(image), output),
    )


def _components(bench: Bench) -> Setup:
    side, output = bench.side(150_000), _output(bench)
    image = _image(bench, side, [f"band{index}" for index in range(88)])

    def core() -> None:
        stack = Stack.of(open_bands(image))
        write_components(stack, fit_components(stack), 5, output)

    return Setup(f"{side**2:,} cells, 88 bands", {"BANDS": [image], "OUTPUT": output.path}, core)


def _distance(bench: Bench) -> Setup:
    side, output = bench.side(1_000_000), _output(bench)
    dem = _dem(bench, side)
    grid = open_bands(dem)[0].grid
    xy = grid.centres(*bench.random().uniform(0, side, (2, 1000)))
    shapes = [struct.pack("<BIdd", 1, 1, *place) for place in xy]
    return Setup(
        f"{side**2:,} cells, 1,000 points",
        {"INPUT": write_points(bench.folder / "sources.gpkg", xy, CRS, {}), "TEMPLATE": dem, "OUTPUT": output.path},
        lambda: write_distance(shapes, CRS, "distance", grid, output),
    )


RACES = [terrain_against_saga, slope_against_gdaldem, texture_against_saga]
TIMINGS = [
    Timing("terrain", _terrain),
    Timing("spectralindices", _indices),
    Timing("imagetexture", _texture),
    Timing("principalcomponents", _components),
    Timing("distance", _distance),
]
