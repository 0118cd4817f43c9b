"""What a benchmark case is made of. Cases live in `cases/`, and `python -m soilmap.benchmarks` runs them.

A module there lists `RACES` (us against a peer, through `core`) and `TIMINGS` (one algorithm through each interface).
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from ..core.arrays import Floats
from ..core.raster import Grid, RasterFile, Stack, Tile, map_tiles, open_bands
from ..tools.fixtures import smooth_field, write_points
from .peers import Peer

Result = TypeVar("Result")

CRS = "EPSG:32633"


@dataclass(frozen=True)
class Bench:
    """A scratch folder and a fresh seed. Multiply a case's size by `scale`."""

    folder: Path
    seed: int
    scale: float = 1.0

    def random(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)

    def side(self, cells: int) -> int:
        """The side of a square map of `cells` times `scale` cells."""
        return round((cells * self.scale) ** 0.5)


@dataclass(frozen=True)
class Outcome:
    """One row of the table. `agreement` says how close the answers are; raise if they are not.

    `interface` is how our side ran: through `core`, through `processing`, or as a whole `command`.
    """

    job: str
    ours: float
    peer: str
    theirs: float
    goal: float
    agreement: str = ""
    interface: str = "core"


# Leave first-use compilation out of a race: call the job once on something small before timing it.
Race = Callable[[Bench], Sequence[Outcome]]


@dataclass(frozen=True)
class Setup:
    """An algorithm's parameters, with outputs in the scratch folder, and the same work by `core` and by a peer.

    Without a peer, the algorithm is held against the floor: reading and writing the same bytes.
    """

    size: str
    parameters: dict[str, Any]
    core: Callable[[], object] | None = None
    peer: Peer | None = None


@dataclass(frozen=True)
class Timing:
    """`prepare` writes the inputs. It is called with each of `scales`, where 1 is a usual job of a second or two."""

    algorithm: str
    prepare: Callable[[Bench], Setup]
    scales: Sequence[int] = (1, 10)


def timed(function: Callable[[], Result]) -> tuple[float, Result]:
    """Wall seconds, and the result."""
    start = time.perf_counter()
    result = function()
    return time.perf_counter() - start, result


def steadied(measure: Callable[[], tuple[float, Result]]) -> tuple[float, Result]:
    """The least of up to three measurements, since a short one is easily disturbed. A long one is taken once."""
    times: list[float] = []
    while True:
        seconds, result = measure()
        times.append(seconds)
        if len(times) == 3 or sum(times) >= 1:
            return min(times), result
        del result  # else each measurement would pay for fresh pages of memory


@dataclass(frozen=True)
class MadeSurvey:
    """Generated covariates and samples. `columns` has `target`, `sand`, `silt`, `clay` and the class `kind`."""

    points: str
    rasters: list[str]
    grid: Grid
    xy: Floats
    covariates: dict[str, Floats]
    columns: dict[str, Any] = field(default_factory=dict)

    def stack(self) -> Stack:
        return Stack([band for path in self.rasters for band in open_bands(path)], self.grid)


def make_survey(bench: Bench, samples: int, side: int, covariates: int) -> MadeSurvey:
    """A survey of 10 m cells whose covariates are smooth fields with noise, and whose target depends on them."""
    grid = Grid(CRS, 500_000, 5_000_000, 10, 10, side, side)
    names = [f"c{index + 1}" for index in range(covariates)]
    rasters = [str(bench.folder / f"{name}.tif") for name in names]

    def fields(tile: Tile) -> list[Floats]:
        rows, columns = (np.arange(grid_part.start, grid_part.stop) for grid_part in tile.window.slices())
        noise = np.random.default_rng([bench.seed, *tile.window])
        return [
            smooth_field(np.random.default_rng([bench.seed, j]), columns[None, :], rows[:, None], side / 12, 16)[None]
            + 0.1 * noise.standard_normal((len(rows), len(columns)), np.float32)
            for j in range(covariates)
        ]

    if covariates:
        map_tiles(
            fields, Stack((), grid), [RasterFile(path, [name]) for path, name in zip(rasters, names, strict=True)]
        )
    random = bench.random()
    xy = grid.centres(*random.uniform(-0.5, side - 0.5, (2, samples)))
    x = Stack([band for path in rasters for band in open_bands(path)], grid).sample(xy).astype(float)
    signal = 2 * smooth_field(random, xy[:, 0], xy[:, 1], side) + random.normal(0, 0.7, samples)
    for j, column in enumerate(x[:5]):
        signal += (2 * column, np.sin(2 * column), np.abs(column))[j % 3]
    parts = np.exp(np.array([signal, -signal, random.normal(0, 2, samples)]) / 6)
    columns: dict[str, Any] = dict(zip(("sand", "silt", "clay"), 100 * parts / parts.sum(axis=0), strict=True))
    kinds = np.array(["low", "middle", "high"])[np.searchsorted(np.quantile(signal, [1 / 3, 2 / 3]), signal)]
    columns |= {"target": 30 + signal, "kind": kinds}
    points = write_points(bench.folder / "samples.gpkg", xy, CRS, columns)
    return MadeSurvey(points, rasters, grid, xy, dict(zip(names, x, strict=True)), columns)
