"""How closely terrain attributes follow SAGA's: `python -m soilmap.benchmarks.studies.terrain DEM...`."""

import sys
import tempfile
from pathlib import Path

import numpy as np

from ...core.covariates.terrain import DEFAULT_RADIUS_CELLS, write_terrain
from ...core.raster import RasterFile, Stack, open_bands
from ..peers import run_peer

COMPARED = ("saga_wetness", "positive_openness", "negative_openness", "deviation_from_mean", "mrvbf", "mrrtf")

# Each job's SAGA tool and arguments, and its outputs under our keys. Wetness reads what filling wrote.
SAGA_JOBS = {
    "sink filling": ("ta_preprocessor 5 -ELEV {dem} -MINSLOPE 0.01", {"elevation": "FILLED"}),
    "slope, aspect and curvatures": (
        "ta_morphometry 0 -ELEVATION {dem} -METHOD 3",
        {"slope": "SLOPE", "aspect": "ASPECT", "horizontal_curvature": "C_TANG", "vertical_curvature": "C_PROF"},
    ),
    "SAGA wetness": ("ta_hydrology 15 -DEM {filled}", {"saga_wetness": "TWI"}),
    "openness": (
        "ta_lighting 5 -DEM {dem} -RADIUS {metres}",
        {"positive_openness": "POS", "negative_openness": "NEG"},
    ),
    "deviation from mean": ("statistics_grid 1 -GRID {dem} -KERNEL_RADIUS {cells}", {"deviation_from_mean": "DEVMEAN"}),
    "MRVBF and MRRTF": ("ta_morphometry 8 -DEM {dem} -UPDATE 0", {"mrvbf": "MRVBF", "mrrtf": "MRRTF"}),
}


def run_saga(name: str, dem: str | Path, folder: Path) -> None:
    """Run one of `SAGA_JOBS`, leaving `<key>.sdat` files in `folder`."""
    command, outputs = SAGA_JOBS[name]
    metres = DEFAULT_RADIUS_CELLS * open_bands(dem)[0].grid.cell_width
    values = {"dem": dem, "filled": folder / "elevation.sdat", "cells": DEFAULT_RADIUS_CELLS, "metres": metres}
    files = [f"-{option}={folder / key}.sdat" for key, option in outputs.items()]
    run_peer("saga_cmd", "-f=s", *(word.format(**values) for word in command.split()), *files)


def correlations(ours: Path, folder: Path) -> dict[str, float]:
    """Pearson's r between each band of our raster and SAGA's file of that name, where both have a value."""
    found = {}
    for band in (band for band in open_bands(ours) if (folder / f"{band.name}.sdat").exists()):
        pair = Stack([band, *open_bands(folder / f"{band.name}.sdat", crs=band.grid.crs)], band.grid).read()
        first, second = pair[:, np.isfinite(pair).all(axis=0)]
        found[band.name] = float(np.corrcoef(first, second)[0, 1])
    return found


def correlations_with_saga(dem: str | Path, folder: Path) -> dict[str, float]:
    """Each program starts from the raw DEM and fills it in its own way."""
    for name in SAGA_JOBS:
        run_saga(name, dem, folder)
    write_terrain(open_bands(dem)[0], COMPARED, RasterFile(folder / "ours.tif", ()))
    return correlations(folder / "ours.tif", folder)


if __name__ == "__main__":
    print("| DEM |", " | ".join(f"`{key}`" for key in COMPARED), "|\n|" + "---|" * (len(COMPARED) + 1))
    for path in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as scratch:
            row = correlations_with_saga(path, Path(scratch))
        print(f"| {path} |", " | ".join(f"{value:.3f}" for value in row.values()), "|", flush=True)
