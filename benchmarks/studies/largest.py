"""The largest jobs as whole commands: `python -m soilmap.benchmarks.studies.largest automap|national`.

`national` needs 12 GB of disk.
"""

import sys
import tempfile
from pathlib import Path

from ..commands import whole_command
from ..core_calls import parameters_of
from ..harness import Bench, make_survey

# The algorithm, and the samples, the map's side and the covariates of each survey.
JOBS = {
    "automap": ("automap", [(300, 300, 10), (20_000, 500, 10)]),
    "national": ("randomforestkriging", [(100_000, 10_000, 30)]),
}


def main(job: str) -> None:
    algorithm, sizes = JOBS[job]
    for samples, side, covariates in sizes:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            parameters = parameters_of(make_survey(Bench(folder, seed=1), samples, side, covariates))
            parameters |= {"OUTPUT": folder / "map.tif", "OUTPUT_UNCERTAINTY": folder / "uncertainty.tif"}
            parameters |= {"VALIDATION": "holdout"} if job == "national" else {"OUTPUT_REPORT": folder / "report.html"}
            seconds, megabytes = whole_command(algorithm, parameters)
        print(f"{samples:,} samples, {covariates} covariates, {side**2:,} cells: {seconds:.0f} s, {megabytes:.0f} MB")


if __name__ == "__main__":
    main(sys.argv[1])
