"""Peak memory of the covariate algorithms: `python -m soilmap.benchmarks.studies.covariate_memory [CELLS]`.

At the default of 100 million cells it takes some minutes and 4 GB of disk, so it is not part of `make bench`.
"""

import multiprocessing
import resource
import sys
import tempfile
from pathlib import Path

import numpy as np

from ...core.arrays import Floats
from ...core.covariates.components import fit_components, write_components
from ...core.covariates.terrain import ATTRIBUTES, write_terrain
from ...core.covariates.texture import write_texture
from ...core.example.noise import fractal_noise
from ...core.raster import Grid, RasterFile, Stack, Tile, map_tiles, open_bands
from ..harness import CRS

JOBS = {
    "Terrain, every window attribute": [key for key, row in ATTRIBUTES.items() if "fill" not in row.needs],
    "Terrain, filling and flow": [key for key, row in ATTRIBUTES.items() if "fill" in row.needs],
    "Image texture": [],
    "Principal components": [],
}


def _make_dem(path: Path, side: int) -> None:
    period = 600 + 100 * fractal_noise(np.random.default_rng(0), (2048, 2048), 60)  # it joins up at its edges

    def heights(tile: Tile) -> list[Floats]:
        return [period[np.ix_(*(np.arange(cells.start, cells.stop) % 2048 for cells in tile.window.slices()))][None]]

    map_tiles(heights, Stack((), Grid(CRS, 400_000, 5_000_000, 25, 25, side, side)), [RasterFile(path, ["dem"])])


def _peak_bytes(name: str, dem: Path) -> int:
    bands, output = open_bands(dem), RasterFile(dem.with_name("result.tif"), ())
    if JOBS[name]:
        write_terrain(bands[0], JOBS[name], output)
    elif name == "Image texture":
        write_texture(bands, output)
    else:
        stack = Stack.of(open_bands(output.path))  # the texture
        write_components(stack, fit_components(stack), 3, RasterFile(dem.with_name("components.tif"), ()))
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def main(cells: float = 100e6) -> None:
    side = round(cells**0.5)
    print(f"| {side**2:,} cells | Peak of the whole process (MB) | Bytes a cell |\n|---|---|---|")
    # A fresh process for each job, as a peak never falls.
    with (
        tempfile.TemporaryDirectory() as folder,
        multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool,
    ):
        dem = Path(folder, "dem.tif")
        pool.apply(_make_dem, (dem, side))
        for name in JOBS:
            peak = pool.apply(_peak_bytes, (name, dem))
            print(f"| {name} | {peak / 1e6:,.0f} | {peak / side**2:.1f} |", flush=True)


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
