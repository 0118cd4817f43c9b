"""Terrain and image texture against SAGA and gdaldem, files to files, and a timing for each covariate algorithm."""

import struct
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from ...core.arrays import Floats
from ...core.covariates.components import fit_components, write_components
from ...core.covariates.distance import write_distance
from ...core.covariates.sensors import recognise
from ...core.covariates.spectral import write_indices
from ...core.covariates.terrain import DEFAULT_ATTRIBUTES, TerrainSettings, write_terrain
from ...core.covariates.texture import TextureSettings, write_texture
from ...core.example.noise import fractal_noise
from ...core.libraries import osgeo, scipy, sklearn
from ...core.model.composition import WHOLE, close_counting
from ...core.raster import Grid, RasterFile, Stack, map_tiles, open_bands, write_raster
from ...core.raster.resampling import in_memory
from ...tools.fixtures import write_points
from ..harness import CRS, Bench, Outcome, Setup, Timing, timed
from ..peers import ADDS_A_FIFTH, Peer, agreeing, require_close, run_peer
from ..peers.rasters import creation_options, read_with_gdal, write_with_gdal
from ..studies.terrain import COMPARED, SAGA_JOBS, correlations, run_saga

CELLS = 4_000_000


def _grid(side: int) -> Grid:
    return Grid(CRS, 500_000, 5_000_000, 25, 25, side, side)


def _write(bench: Bench, name: str, layers: Sequence[Floats], bands: Sequence[str] = ("",)) -> str:
    path = bench.folder / f"{name}.tif"
    write_raster(RasterFile(path, bands), _grid(len(layers[0])), layers)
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


def _same_terrain(bench: Bench) -> str:
    found = correlations(Path(_output(bench).path), bench.folder)
    least = min(value for key, value in found.items() if key in (*COMPARED, "elevation", "slope"))
    if not least >= 0.95:
        raise RuntimeError(f"The attributes differ from SAGA's: {found}")
    return f"r = {least:.3f}"


def terrain_against_saga(bench: Bench) -> list[Outcome]:
    side, output = bench.side(CELLS), _output(bench)
    keys = [key for _, outputs in SAGA_JOBS.values() for key in outputs]
    write_terrain(open_bands(_dem(bench, 64, "small"))[0], keys, output)
    dem, outcomes = _dem(bench, side), []

    def ours(chosen: Sequence[str]) -> float:
        return timed(lambda: write_terrain(open_bands(dem)[0], chosen, output))[0]

    for name, (_, outputs) in SAGA_JOBS.items():
        theirs, seconds = timed(partial(run_saga, name, dem, bench.folder))[0], ours(list(outputs))
        title = f"Terrain: {name}, {side**2:,} cells"
        outcomes.append(Outcome(title, seconds, "SAGA, uncompressed", theirs, 2, _same_terrain(bench)))
    total = sum(outcome.theirs for outcome in outcomes)
    return [
        *outcomes,
        Outcome(f"Terrain: all of these, {side**2:,} cells", ours(keys), "SAGA, uncompressed", total, 20),
    ]


def slope_against_gdaldem(bench: Bench) -> list[Outcome]:
    side, result = bench.side(CELLS), bench.folder / "theirs.tif"
    dem = _dem(bench, side)
    command = ["gdaldem", "slope", "-q", dem, result, *(word for item in creation_options() for word in ("-co", item))]
    theirs = min(timed(lambda: run_peer(*command))[0] for _ in range(3))
    ours = min(timed(lambda: write_terrain(open_bands(dem)[0], ["slope"], _output(bench)))[0] for _ in range(3))
    first, second = Stack.of(open_bands(_output(bench).path) + open_bands(result)).read()
    gap = np.nanmax(np.abs(first - second))
    if gap > 0.01:
        raise AssertionError(f"Slope differs from gdaldem's by {gap} degrees")
    return [Outcome(f"Slope, {side**2:,} cells", ours, "gdaldem", theirs, 1, f"within {gap:.1g} degrees")]


def _saga_texture(image: str, folder: Path) -> None:
    """The seven measures that SAGA shares with us."""
    settings = TextureSettings()
    shared = ("ASM", "CONTRAST", "CORRELATION", "VARIANCE", "IDM", "SUM_AVERAGE", "ENTROPY")
    command = ["saga_cmd", "-f=s", "imagery_tools", 11, "-GRID", image, "-RADIUS", settings.window // 2]
    run_peer(*command, "-MAX_CATS", settings.levels, *(f"-{name}={folder / name}.sdat" for name in shared))


def _same_texture(ours: str | Path, folder: Path) -> str:
    """The contrast of our last band, and of SAGA's last run. They follow each other, but are not equal."""
    contrast = [band for band in open_bands(ours) if band.name.endswith("_contrast")][-1]
    return agreeing(Stack.of([contrast]).read(), Stack.of(open_bands(folder / "CONTRAST.sdat", crs=CRS)).read(), 0.8)


def texture_against_saga(bench: Bench) -> list[Outcome]:
    side, output = bench.side(CELLS), _output(bench)
    write_texture(open_bands(_image(bench, 64, ["band"], "small")), output)
    image = _image(bench, side, ["band"])
    theirs = timed(lambda: _saga_texture(image, bench.folder))[0]
    ours = timed(lambda: write_texture(open_bands(image), output))[0]
    agreement = _same_texture(output.path, bench.folder)
    return [Outcome(f"GLCM texture, 5 x 5, 32 levels, {side**2:,} cells", ours, "SAGA", theirs, 10, agreement)]


def _in_memory(bench: Bench, name: str, grid: Grid, compute: Callable[[], Floats], tolerance: float) -> Peer:
    """A script that reads whole rasters and computes (bands, height, width) values, which GDAL then writes."""
    return Peer(
        f"{name}, in memory",
        lambda: timed(lambda: write_with_gdal(bench.folder / "theirs.tif", grid, compute())),
        lambda path: require_close(read_with_gdal(_output(bench).path), read_with_gdal(path), tolerance),
    )


def _terrain(bench: Bench) -> Setup:
    side, output = bench.side(1_000_000), _output(bench)
    dem = _dem(bench, side)
    saga = Peer(
        "SAGA, uncompressed",
        lambda: timed(lambda: list(map(partial(run_saga, dem=dem, folder=bench.folder), SAGA_JOBS))),
        lambda _: _same_terrain(bench),
        goal=20,
    )
    return Setup(
        f"{side**2:,} cells, {len(DEFAULT_ATTRIBUTES)} attributes",
        {"INPUT": dem, "OUTPUT": output.path},
        lambda: write_terrain(open_bands(dem)[0], DEFAULT_ATTRIBUTES, output, TerrainSettings()),
        saga if bench.scale <= 1 else None,  # it would take a quarter of an hour
    )


def _indices(bench: Bench) -> Setup:
    side, output = bench.side(1_000_000), _output(bench)
    image = _image(bench, side, ["B02", "B03", "B04", "B08", "B11"])

    def theirs() -> Floats:
        blue, green, red, nir, swir = read_with_gdal(image) * np.float32(1e-4)
        pairs = ((nir, red), (green, nir), (nir, swir), (swir + red, nir + blue))
        ndvi, *others = ((one - other) / (one + other) for one, other in pairs)
        savi, evi = 1.5 * (nir - red) / (nir + red + 0.5), 2.5 * (nir - red) / (nir + 6 * red - 7.5 * blue + 1)
        return np.array([ndvi, savi, evi, *others])

    return Setup(
        f"{side**2:,} cells, 6 indices",
        {"BANDS": [image], "OUTPUT": output.path},
        lambda: write_indices(recognise(open_bands(image)), (), output),
        replace(_in_memory(bench, "GDAL and NumPy", _grid(side), theirs, 1e-5), goal=ADDS_A_FIFTH),
    )


def _closure(bench: Bench) -> Setup:
    side, random, parts = bench.side(1_000_000), bench.random(), ("sand", "silt", "clay")
    paths = [_write(bench, part, [33 * np.exp(0.3 * fractal_noise(random, (side, side), 30))]) for part in parts]
    output = replace(_output(bench), bands=parts)

    def core() -> None:
        stack = Stack.of([band for path in paths for band in open_bands(path)])
        map_tiles(lambda tile: [close_counting(tile.values, WHOLE, tile.counts)], stack, [output])

    def theirs() -> Floats:
        values = np.maximum([read_with_gdal(path) for path in paths], 0)
        return values * (100 / values.sum(axis=0))

    peer = replace(_in_memory(bench, "GDAL and NumPy", _grid(side), theirs, 1e-4), goal=ADDS_A_FIFTH)
    return Setup(f"3 parts, {side**2:,} cells", {"PARTS": paths, "OUTPUT": output.path}, core, peer)


def _texture(bench: Bench) -> Setup:
    side, output = bench.side(1_000_000), _output(bench)
    image = _image(bench, side, ["B04", "B08"])

    def theirs() -> tuple[float, object]:
        singles = [_write(bench, f"band{index}", [band]) for index, band in enumerate(read_with_gdal(image))]
        return timed(lambda: list(map(partial(_saga_texture, folder=bench.folder), singles)))

    saga = Peer("SAGA, 7 measures, uncompressed", theirs, lambda _: _same_texture(output.path, bench.folder), goal=10)
    return Setup(
        f"{side**2:,} cells, 2 bands, 8 measures",
        {"BANDS": [image], "OUTPUT": output.path},
        lambda: write_texture(open_bands(image), output),
        saga if bench.scale <= 1 else None,  # it would take minutes
    )


def _components(bench: Bench) -> Setup:
    side, output = bench.side(150_000), _output(bench)
    image = _image(bench, side, [f"band{index}" for index in range(88)])

    def core() -> None:
        stack = Stack.of(open_bands(image))
        write_components(stack, fit_components(stack), 5, output)

    scaler, reducer = sklearn.preprocessing.StandardScaler(copy=False), sklearn.decomposition.PCA(5, copy=False)

    def theirs() -> Floats:
        return reducer.fit_transform(scaler.fit_transform(read_with_gdal(image).reshape(88, -1).T)).T.reshape(
            5, side, side
        )

    peer = replace(
        _in_memory(bench, "scikit-learn", _grid(side), theirs, 0),
        # Only the first component stands out from the noise, and its sign is free.
        check=lambda path: agreeing(abs(read_with_gdal(output.path)[0]), abs(read_with_gdal(path)[0]), 0.9999),
    )
    return Setup(f"{side**2:,} cells, 88 bands", {"BANDS": [image], "OUTPUT": output.path}, core, peer)


def _distance(bench: Bench) -> Setup:
    side, output = bench.side(1_000_000), _output(bench)
    dem, grid = _dem(bench, side), _grid(side)
    xy = grid.centres(*bench.random().uniform(-0.5, side - 0.5, (2, 1000)))
    shapes, points = (
        [struct.pack("<BIdd", 1, 1, *place) for place in xy],
        write_points(bench.folder / "sources.gpkg", xy, CRS, {}),
    )

    distances = scipy.ndimage.distance_transform_edt

    def theirs() -> Floats:
        """To the centres of the cells that hold the points."""
        empty = np.ones((side, side), np.uint8)
        osgeo.gdal.Rasterize(in_memory(empty, grid.geotransform, CRS), points, burnValues=[0])
        return distances(empty, grid.cell_width).astype(np.float32)[None]

    return Setup(
        f"{side**2:,} cells, 1,000 points",
        {"INPUT": points, "TEMPLATE": dem, "OUTPUT": output.path},
        lambda: write_distance(shapes, CRS, "distance", grid, output),
        _in_memory(bench, "SciPy's distance transform", grid, theirs, 0.71 * grid.cell_width),
    )


RACES = [terrain_against_saga, slope_against_gdaldem, texture_against_saga]
TIMINGS = [
    Timing("terrain", _terrain),
    Timing("spectralindices", _indices),
    Timing("closure", _closure),
    Timing("imagetexture", _texture),
    Timing("principalcomponents", _components),
    Timing("distance", _distance),
]
