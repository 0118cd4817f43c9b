"""Our own work in a process of its own, as a user starts it."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..tools import launch

# Linux hands a child its parent's peak memory to start from, so the command is started by a small go-between.
GO_BETWEEN = """import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)"""
STOPWATCH = """import os, sys, time
{before}
start = time.perf_counter()
{code}
print("\\n", time.perf_counter() - start, flush=True); os._exit(0)"""


def _python(arguments: Sequence[str], variables: Mapping[str, str]) -> str:
    """Python keeps its bytecode on users' machines, so it does here."""
    variables = {name: value for name, value in variables.items() if name != "PYTHONDONTWRITEBYTECODE"}
    done = subprocess.run([sys.executable, "-c", *arguments], env=variables, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr[-2000:])
    return done.stdout


def seconds_in_python(before: str, code: str) -> float:
    """The time that `code` takes in a new interpreter that has run `before`."""
    return float(_python([STOPWATCH.format(before=before, code=code)], os.environ).split()[-1])


def whole_command(algorithm: str, parameters: Mapping[str, Any], first_use: bool = False) -> tuple[float, float]:
    """The seconds and peak megabytes of `qgis_process`, from start to exit. On `first_use`, nothing is compiled yet."""
    with tempfile.TemporaryDirectory() as folder:
        variables = launch.environment(launch.make_profile(Path(folder)))
        if first_use:
            variables["NUMBA_CACHE_DIR"] = folder
        seconds, megabytes = _python([GO_BETWEEN, *launch.command_for(algorithm, parameters)], variables).split()
    return float(seconds), float(megabytes)
