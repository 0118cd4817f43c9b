"""Measures one case, in a process of its own: `python -m soilmap.benchmarks.measure NAME RESULT.json`."""

import importlib
import json
import pkgutil
import secrets
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ..core import job
from ..core.libraries import osgeo
from ..core.raster import RasterFile, Stack, map_tiles, open_bands
from ..tools import launch
from . import cases as case_modules
from .harness import Bench, Race, Timing, timed

# Linux hands a child its parent's peak memory to start from, so the command is started by a small go-between.
GO_BETWEEN = """import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)"""


def cases() -> dict[str, Race | Timing]:
    """Every race and timing, by name."""
    found: dict[str, Race | Timing] = {}
    for entry in pkgutil.iter_modules(case_modules.__path__):
        module = importlib.import_module(f"{case_modules.__name__}.{entry.name}")
        found |= {f"race-{entry.name}-{race.__name__}": race for race in module.RACES}
        found |= {f"time-{timing.algorithm}": timing for timing in module.TIMINGS}
    return found


def whole_command(algorithm: str, parameters: Mapping[str, Any]) -> tuple[float, float]:
    """The seconds and peak megabytes of `qgis_process`, from start to exit."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-c", GO_BETWEEN, *launch.command_for(algorithm, parameters)]
        variables = launch.environment(launch.make_profile(Path(folder)))
        done = subprocess.run(command, env=variables, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr[-2000:])
    seconds, megabytes = map(float, done.stdout.split())
    return seconds, megabytes


def _paths(parameters: Mapping[str, Any]) -> Iterator[tuple[bool, Path]]:
    for name, value in parameters.items():
        for item in value if isinstance(value, (list, tuple)) else [value]:
            if isinstance(item, (str, Path)) and Path(item).is_absolute() and Path(item).is_file():
                yield name.startswith("OUTPUT"), Path(item)


def floor(parameters: Mapping[str, Any], scratch: Path) -> None:
    """Decode every input and copy every output with GDAL, computing nothing."""
    for is_output, path in _paths(parameters):
        copy = scratch / f"floor{path.suffix}"
        copy.unlink(missing_ok=True)
        if path.suffix == ".tif":
            stack = Stack.of(open_bands(path))
            if is_output:
                map_tiles(lambda tile: [tile.values], stack, [RasterFile(copy, stack.names)])
            else:
                list(stack.scan(len))
        elif path.suffix in (".gpkg", ".csv"):
            osgeo.gdal.VectorTranslate(
                str(copy) if is_output else "", str(path), format=None if is_output else "Memory"
            )
        else:
            shutil.copy(path, copy)


def measure_timing(timing: Timing, folder: Path, seed: int) -> Iterator[dict[str, Any]]:
    for scale in (1, 10):
        (folder / str(scale)).mkdir()
        setup = timing.prepare(Bench(folder / str(scale), seed, scale))

        def in_process(parameters: Mapping[str, Any] = setup.parameters) -> None:
            launch.run_in_process(timing.algorithm, parameters)

        if scale == 1:
            in_process()  # imports and compilation
        row: dict[str, Any] = {"algorithm": timing.algorithm, "size": setup.size, "processing": timed(in_process)[0]}
        row["floor"] = timed(lambda parameters=setup.parameters: floor(parameters, folder))[0]  # type: ignore[misc]
        with job.single_threaded_blas():
            row["core"] = timed(setup.core)[0] if setup.core else None
        row["command"], row["megabytes"] = whole_command(timing.algorithm, setup.parameters)
        if setup.peer:
            seconds, answer = setup.peer.run()
            setup.peer.check(answer)
            row |= {"peer": setup.peer.name, "theirs": seconds, "goal": setup.peer.goal}
        yield row


def main(name: str, result: str) -> None:
    case, seed = cases()[name], secrets.randbelow(2**30)
    with tempfile.TemporaryDirectory() as folder:
        if isinstance(case, Timing):
            rows = list(measure_timing(case, Path(folder), seed))
        else:
            rows = [asdict(outcome) for outcome in case(Bench(Path(folder), seed))]
    Path(result).write_text(json.dumps(rows))


if __name__ == "__main__":
    main(*sys.argv[1:])
