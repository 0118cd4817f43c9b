"""Measures one case, in a process of its own: `python -m soilmap.benchmarks.measure NAME RESULT.json`."""

import importlib
import json
import pkgutil
import secrets
import sys
import tempfile
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from ..core import job
from ..tools import launch
from . import cases as case_modules
from .commands import whole_command
from .harness import Bench, Race, Timing, steadied, timed
from .peers.floor import floor


def cases() -> dict[str, Race | Timing]:
    """Every race and timing, by name."""
    found: dict[str, Race | Timing] = {}
    for entry in pkgutil.iter_modules(case_modules.__path__):
        module = importlib.import_module(f"{case_modules.__name__}.{entry.name}")
        found |= {f"race-{entry.name}-{race.__name__}": race for race in module.RACES}
        found |= {f"time-{timing.algorithm}": timing for timing in module.TIMINGS}
    return found


def _seconds(function: Callable[[], object]) -> float:
    return steadied(lambda: timed(function))[0]


def measure_timing(timing: Timing, bench: Bench) -> dict[str, Any]:
    """One row: the algorithm through each interface, its floor and its peer."""
    bench.folder.mkdir()
    setup = timing.prepare(bench)
    in_process = partial(launch.run_in_process, timing.algorithm, setup.parameters)
    row: dict[str, Any] = {"job": f"`{timing.algorithm}`, {setup.size}", "interface": "processing"}
    if bench.scale == 1:
        row["first_use"] = whole_command(timing.algorithm, setup.parameters, first_use=True)[0]
        in_process()  # imports and compilation
    if setup.core:
        with job.single_threaded_blas():
            row["core"] = _seconds(setup.core)
    row["command"], row["megabytes"] = whole_command(timing.algorithm, setup.parameters)
    row["processing"] = _seconds(in_process)
    row["floor"] = floor(setup.parameters, bench.folder)
    if setup.peer:
        seconds, answer = steadied(setup.peer.run)
        setup.peer.check(answer)
        row |= {"peer": setup.peer.name, "theirs": seconds, "goal": setup.peer.goal}
    return row


def main(name: str, result: str) -> None:
    case, seed = cases()[name], secrets.randbelow(2**30)
    with tempfile.TemporaryDirectory() as folder:
        if isinstance(case, Timing):
            rows = [measure_timing(case, Bench(Path(folder, str(scale)), seed, scale)) for scale in case.scales]
        else:
            rows = [asdict(each) | {each.interface: each.ours} for each in case(Bench(Path(folder), seed))]
    Path(result).write_text(json.dumps(rows))


if __name__ == "__main__":
    main(*sys.argv[1:])
