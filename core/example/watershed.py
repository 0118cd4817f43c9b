"""A synthetic watershed with every kind of input that the ready models take. Nothing in it was measured."""

import csv
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .. import files, job
from ..arrays import Array, Floats
from ..covariates.reflectance import SENTINEL_OFFSET, SENTINEL_SCALE
from ..libraries import osgeo
from ..raster import Grid, RasterFile, write_raster
from ..raster.band import checked
from .noise import fractal_noise

SEED = 7
# In the North Sea, where no base map can make it look like a real place.
GRID = Grid("EPSG:32631", 500_000, 6_103_000, 10, 10, 300, 300)
LABEL = {"SYNTHETIC": "Generated example data. Nothing in it was measured."}
SAMPLES, PROFILES = 220, 60
DEPTHS = ((0, 20), (20, 50), (50, 100))

# Cell size in 10 m cells, and the reflectance of dry soil, leaves and water.
SPECTRA = {
    "B02": (1, 0.11, 0.030, 0.050),
    "B03": (1, 0.15, 0.065, 0.060),
    "B04": (1, 0.20, 0.030, 0.040),
    "B05": (2, 0.23, 0.110, 0.035),
    "B06": (2, 0.25, 0.330, 0.025),
    "B07": (2, 0.27, 0.420, 0.020),
    "B08": (1, 0.28, 0.440, 0.020),
    "B8A": (2, 0.29, 0.450, 0.018),
    "B11": (2, 0.38, 0.190, 0.010),
    "B12": (2, 0.33, 0.085, 0.008),
}
ROCKS = ("granite", "basalt", "limestone", "alluvium")
# Typical mg/kg in the soil on each of ROCKS.
ELEMENTS = {
    "Al": (72_000, 84_000, 52_000, 66_000),
    "Si": (310_000, 235_000, 215_000, 280_000),
    "K": (27_000, 11_000, 14_000, 19_000),
    "Ca": (8_000, 24_000, 70_000, 19_000),
    "Ti": (2_900, 9_500, 3_300, 4_500),
    "Mn": (520, 1_300, 750, 800),
    "Fe": (22_000, 68_000, 27_000, 34_000),
    "Ni": (11, 75, 26, 29),
    "Zn": (58, 100, 70, 80),
    "Rb": (150, 45, 70, 100),
    "Sr": (140, 310, 260, 190),
    "Zr": (230, 190, 140, 260),
}
DETECTION_LIMIT = 8


@dataclass(frozen=True)
class Land:
    """Arrays on `GRID`. Lines are (n, 2) rows and columns, and distances are metres."""

    rivers: list[Floats]
    roads: list[Floats]
    to_river: Floats
    to_road: Floats
    heights: Floats
    rock: Array
    cover: Floats
    moisture: Floats


def write_watershed(folder: Path) -> None:
    """Write dem.tif, a file for each Sentinel-2 band, three GeoPackages and xrf.csv, inside `files.transaction()`."""
    generator = np.random.default_rng(SEED)
    land = _land(generator)
    write_raster(RasterFile(folder / "dem.tif", ["dem"], metadata=LABEL, units=["m"]), GRID, [land.heights])
    _write_image(folder, land, generator)
    for name, lines in (("rivers", land.rivers), ("roads", land.roads)):
        shapes = [GRID.centres(*line.T) for line in lines]
        _write_layer(folder / f"{name}.gpkg", "LineString", shapes, {})
    rows, columns = _places(generator, land, SAMPLES)
    _write_layer(folder / "samples.gpkg", "Point", GRID.centres(rows, columns), _soil(generator, land, rows, columns))
    _write_xrf(folder / "xrf.csv", land, generator)


def _noise(generator: np.random.Generator, metres: float) -> Floats:
    return fractal_noise(generator, (GRID.height, GRID.width), metres / GRID.cell_width)


def _line(generator: np.random.Generator, start: Any, end: Any, wander: float) -> Floats:
    along = np.linspace(0, 1, 300)
    bends = sum(generator.normal() * np.sin(np.pi * wave * along) / wave for wave in range(1, 7))
    step = np.subtract(end, start)
    return start + np.outer(along, step) + np.outer(wander * bends, (step[1], -step[0]))


def _distance(lines: Sequence[Floats]) -> Floats:
    rows, columns = np.ogrid[: GRID.height, : GRID.width]
    squared = np.full((GRID.height, GRID.width), np.inf)
    for row, column in np.concatenate(lines):
        np.minimum(squared, (rows - row) ** 2 + (columns - column) ** 2, out=squared)
    return np.sqrt(squared) * GRID.cell_width


def _land(generator: np.random.Generator) -> Land:
    river = _line(generator, (299, 160), (25, 140), 0.06)
    sources = {18: (225, 30), 32: (190, 275), 55: (120, 25), 72: (85, 270), 90: (35, 60)}
    rivers = [river, *(_line(generator, river[mouth], source, 0.07) for mouth, source in sources.items())]
    roads = [_line(generator, (255, 0), (235, 299), 0.04), _line(generator, (299, 205), (0, 215), 0.04)]
    to_river, to_main = _distance(rivers), _distance([river])
    northing = np.linspace(1, 0, GRID.height)[:, None]
    slopes = 1 - np.exp(-((to_river / 270) ** 2))
    heights = 210 + 45 * northing + 0.035 * np.hypot(to_main, 80) + slopes * (32 + 6 * _noise(generator, 500))
    heights += 0.012 * to_river + 0.25 * _noise(generator, 120)
    rock = np.argmax([_noise(generator, 900) for _ in ROCKS[:-1]], axis=0)
    rock[to_river < 130 - 70 * northing] = ROCKS.index("alluvium")
    moisture = 0.55 - 0.35 * slopes + 0.09 * _noise(generator, 300)
    rows, columns = np.indices(heights.shape)
    parcels = generator.normal(0, 0.16, (20, 20))[(rows + columns // 6) // 22, (columns - rows // 8) // 28]
    cover = np.clip(0.15 + 0.9 * moisture + parcels + 0.04 * _noise(generator, 30), 0.03, 0.97)
    return Land(rivers, roads, to_river, _distance(roads), heights, rock, cover, moisture)


def _write_image(folder: Path, land: Land, generator: np.random.Generator) -> None:
    for name, (size, soil, leaves, water) in SPECTRA.items():
        job.checkpoint()
        darkening = 1 - land.moisture * (0.8 if name in ("B11", "B12") else 0.4)
        values = land.cover * leaves + (1 - land.cover) * soil * darkening
        values = np.select([land.to_river < 12, land.to_road < 10], [water, 0.7 * soil + 0.03], values)
        values = values.reshape(GRID.height // size, size, -1, size).mean(axis=(1, 3))
        numbers = np.rint((values * generator.normal(1, 0.02, values.shape) - SENTINEL_OFFSET) / SENTINEL_SCALE)
        grid = Grid.covering(GRID.bounds, GRID.crs, GRID.cell_width * size, GRID.cell_height * size)
        metadata = {**LABEL, "BOA_ADD_OFFSET": f"{SENTINEL_OFFSET / SENTINEL_SCALE:.0f}"}
        write_raster(RasterFile(folder / f"{name}.tif", [name], metadata=metadata), grid, [numbers])


def _places(generator: np.random.Generator, land: Land, count: int) -> tuple[Array, ...]:
    soil = np.flatnonzero((land.to_river > 25) & (land.to_road > 20))
    return np.unravel_index(np.sort(generator.choice(soil, count, replace=False)), land.heights.shape)


def _soil(generator: np.random.Generator, land: Land, rows: Array, columns: Array) -> dict[str, Array]:
    """Each property follows the land, plus a pattern that no covariate shows, plus measurement error."""

    def measured(trend: Floats, pattern: float, error: float) -> Floats:
        return (trend + pattern * _noise(generator, 600))[rows, columns] + generator.normal(0, error, len(rows))

    def by_rock(*values: float) -> Floats:
        return np.array(values)[land.rock]

    height = (land.heights - land.heights.mean()) / land.heights.std()
    sand = np.exp(measured(0.3 * height - land.moisture + by_rock(0.7, 0.3, 0.4, 0.4), 0.12, 0.1))
    clay = np.exp(measured(1.2 * land.moisture - 0.1 * height + by_rock(-1.2, -0.8, -0.9, -1), 0.12, 0.1))
    sand, clay = (np.round(100 * part / (1 + sand + clay), 1) for part in (sand, clay))
    pollution = 0.9 * np.exp(-land.to_river / 200) + 0.7 * np.exp(-land.to_road / 150)
    return {
        "sample": np.arange(len(rows)) + 1,
        "sand": sand,
        "silt": np.round(100 - sand - clay, 1),
        "clay": clay,
        "ph": measured(by_rock(5.7, 6.1, 6.7, 6.3) + 1.2 * land.moisture - 0.2 * height, 0.25, 0.12).round(2),
        "arsenic": np.exp(measured(1.9 + pollution, 0.25, 0.12)).round(1),
        "water": measured(6 + 14 * land.moisture + 22 * land.cover, 0.8, 1.3).round(1),
    }


def _write_layer(path: Path, kind: str, shapes: Any, fields: Mapping[str, Array]) -> None:
    features = [
        {
            "type": "Feature",
            "geometry": {"type": kind, "coordinates": shape.round(1).tolist()},
            "properties": {**{name: values[row].item() for name, values in fields.items()}, "origin": "synthetic"},
        }
        for row, shape in enumerate(shapes)
    ]
    source = json.dumps({"type": "FeatureCollection", "features": features})
    staged, options = str(files.staged(path)), f"-f GPKG -nln {path.stem} -a_srs {GRID.crs}"
    checked(lambda: osgeo.gdal.VectorTranslate(staged, source, options=options), f"'{path.name}' cannot be written")


def _write_xrf(path: Path, land: Land, generator: np.random.Generator) -> None:
    """A laboratory's table, with non-detects. The horizons of a profile resemble each other, as real ones do."""
    rows, columns = _places(generator, land, PROFILES)
    typical = np.array(list(ELEMENTS.values()))
    with files.staged(path).open("w", newline="", encoding="utf-8") as file:
        table = csv.writer(file)
        table.writerow(["profile", "x", "y", "top", "bottom", "parent_material", *ELEMENTS, "origin"])
        for number, (place, rock) in enumerate(zip(GRID.centres(rows, columns), land.rock[rows, columns], strict=True)):
            profile = typical[:, rock] * generator.lognormal(0, 0.3, len(typical))
            for depths in DEPTHS:
                values = profile * generator.lognormal(0, 0.12, len(typical))
                readings = [f"<{DETECTION_LIMIT}" if value < DETECTION_LIMIT else f"{value:.0f}" for value in values]
                table.writerow([f"P{number + 1:02}", *place, *depths, ROCKS[rock], *readings, "synthetic"])
