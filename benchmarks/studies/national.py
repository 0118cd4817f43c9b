"""Peak memory at national scale: `python -m soilmap.benchmarks.studies.national`. It needs 12 GB of disk."""

import tempfile
from pathlib import Path

from ..harness import Bench, make_survey
from ..measure import whole_command


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        survey = make_survey(Bench(folder, seed=1), samples=100_000, side=10_000, covariates=30)
        parameters = {"INPUT": survey.points, "TARGET": "target", "COVARIATES": survey.rasters}
        outputs = {"OUTPUT": folder / "map.tif", "OUTPUT_UNCERTAINTY": folder / "uncertainty.tif"}
        seconds, megabytes = whole_command("randomforestkriging", parameters | outputs | {"VALIDATION": "holdout"})
    print(f"100,000 samples, 30 covariates, 100M cells: {seconds:.0f} s, peak {megabytes:.0f} MB")


if __name__ == "__main__":
    main()
