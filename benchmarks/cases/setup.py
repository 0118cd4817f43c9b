"""Starting up: the plugin's load, imports and a whole small command; and the algorithms that set the toolbox up."""

from ...core.example.folder import DATASETS, write_example
from ...core.packages import declared_packages
from ...tools import demo
from ..commands import seconds_in_python, whole_command
from ..harness import Bench, Outcome, Setup, Timing
from ..peers import ADDS_A_FIFTH

START_QGIS = """import qgis.core, qgis.testing
qgis.testing.start_app(cleanup=False); sys.path.append(qgis.core.QgsApplication.pkgDataPath() + "/python/plugins")
from processing.core.Processing import Processing; Processing.initialize()"""
LOAD = "import soilmap; plugin = soilmap.classFactory(None); plugin.initProcessing()"
LIBRARIES = "import sklearn.tree, matplotlib.figure, jinja2, numba; numba.core.registry.cpu_target.target_context"


def plugin_load(bench: Bench) -> list[Outcome]:
    seconds = min(seconds_in_python(START_QGIS, LOAD) for _ in range(3))
    return [Outcome("Loading the plugin", seconds, "time allowed", 0.2, 1, interface="processing")]


def imports(bench: Bench) -> list[Outcome]:
    """What the first run in a session takes beyond the second, against importing the libraries that it needs."""
    run = f"launch.run_in_process('randomforestkriging', demo.parameters(pathlib.Path({str(bench.folder)!r})))"
    start = "import pathlib; from soilmap.tools import demo, launch; launch.start_qgis()"
    first, second = (min(seconds_in_python(before, run) for _ in range(3)) for before in (start, f"{start}; {run}"))
    theirs = min(seconds_in_python(start, LIBRARIES) for _ in range(3))
    title = "Imports, and loading compiled code, in a session's first forest kriging with report"
    return [
        Outcome(title, first - second, "importing the libraries alone", theirs, ADDS_A_FIFTH, interface="processing")
    ]


def meuse_command(bench: Bench) -> list[Outcome]:
    seconds = min(whole_command("randomforestkriging", demo.parameters(bench.folder))[0] for _ in range(2))
    return [Outcome("`randomforestkriging` on Meuse, with report", seconds, "time allowed", 10, 1, interface="command")]


def _example_data(bench: Bench) -> Setup:
    folder = bench.folder / "examples"
    return Setup("both data sets", {"OUTPUT": str(folder)}, lambda: [write_example(name, folder) for name in DATASETS])


def _check_setup(bench: Bench) -> Setup:
    return Setup(
        f"{len(declared_packages())} packages",
        {"OUTPUT": str(bench.folder / "packages.csv")},
        lambda: [package.status() for package in declared_packages()],
    )


RACES = (plugin_load, imports, meuse_command)
TIMINGS = (Timing("exampledata", _example_data, scales=(1,)), Timing("checksetup", _check_setup, scales=(1,)))
