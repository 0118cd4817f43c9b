"""The algorithms that set the toolbox up. Their work has one size."""

from ...core.example.folder import DATASETS, write_example
from ...core.packages import declared_packages
from ..harness import Bench, Setup, Timing


def _example_data(bench: Bench) -> Setup:
    folder = bench.folder / "examples"
    return Setup("both data sets", {"OUTPUT": str(folder)}, lambda: [write_example(name, folder) for name in DATASETS])


def _check_setup(bench: Bench) -> Setup:
    return Setup(
        f"{len(declared_packages())} packages",
        {"OUTPUT": str(bench.folder / "packages.csv")},
        lambda: [package.status() for package in declared_packages()],
    )


RACES = ()
TIMINGS = (Timing("exampledata", _example_data), Timing("checksetup", _check_setup))
