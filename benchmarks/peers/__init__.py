"""The programs that we are held against: how to run one, and how to check that it did the same job."""

import os
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...core import job
from ...core.arrays import Array, Floats

ADDS_A_FIFTH = 1 / 1.2  # the goal where a library or the disk does nearly all of the work
R_PREAMBLE = """folder <- commandArgs(TRUE)[1]
read <- function(name, k) as.data.frame(matrix(readBin(file.path(folder, name), "double", 1e8), ncol = k, byrow = TRUE))
finish <- function(seconds, answer) { writeBin(answer, file.path(folder, "answer.bin")); cat(seconds[["elapsed"]]) }
"""


@dataclass(frozen=True)
class Peer:
    """The fastest other way to do an algorithm's job, on the same cores. It runs after the algorithm has.

    `run` does the job and returns its seconds, without the program's start where that can be told apart, and the
    answer. `check` gets that answer, compares it with the algorithm's output and raises if they differ.
    `goal` is how many times faster `processing.run` should be.
    """

    name: str
    run: Callable[[], tuple[float, object]]
    check: Callable[..., object]
    goal: float = 2


def run_peer(*command: object) -> str:
    """Run a system program (SAGA, R, gdaldem) on our cores, away from the libraries of the QGIS environment."""
    variables = {name: value for name, value in os.environ.items() if name in ("HOME", "LANG") or "OPENBLAS" in name}
    variables |= {"PATH": "/usr/local/bin:/usr/bin:/bin", "OMP_NUM_THREADS": str(job.available_cores())}
    done = subprocess.run([str(part) for part in command], env=variables, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed: {done.stdout[-500:]}{done.stderr[-1500:]}")
    return done.stdout


def run_r(folder: Path, packages: str, script: str, **tables: Floats) -> tuple[float, Floats]:
    """The seconds and the answer that an R script passes to `finish`. It gets each table by `read("name.bin", k)`."""
    for name, table in tables.items():
        np.ascontiguousarray(table, float).tofile(folder / f"{name}.bin")
    loading = "".join(f"suppressMessages(library({package}))\n" for package in packages.split())
    (folder / "peer.R").write_text(loading + R_PREAMBLE + script)
    return float(run_peer("Rscript", folder / "peer.R", folder)), np.fromfile(folder / "answer.bin")


def agreeing(ours: Array, theirs: Array, least: float) -> str:
    """The correlation of two answers where both have a value, as text. Raises if it is under `least`."""
    both = np.array([np.ravel(ours), np.ravel(theirs)], float)
    correlation = np.corrcoef(both[:, np.isfinite(both).all(axis=0)])[0, 1]
    if not correlation >= least:
        raise RuntimeError(f"The answers differ: r = {correlation}")
    return f"r = {correlation:.3f}"


def require_close(ours: Array, theirs: Array, tolerance: float) -> str:
    """The largest difference, as text. Raises if it is over `tolerance`, or if the gaps differ."""
    ours, theirs = np.ravel(ours), np.ravel(theirs)
    largest = float(np.nanmax(np.abs(ours - theirs)))
    if not largest <= tolerance or (np.isnan(ours) != np.isnan(theirs)).any():
        raise RuntimeError(f"The answers differ in their nodata, or by up to {largest}")
    return f"within {largest:.1g}" if largest else "identical"
