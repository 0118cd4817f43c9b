"""Fixtures. The repository root is imported as `soilmap` whatever its folder is called, and QGIS is the real one."""

import importlib.util
import json
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parent.parent
os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
os.environ["PROJ_NETWORK"] = "OFF"

if "soilmap" not in sys.modules:
    spec = importlib.util.spec_from_file_location(
        "soilmap", ROOT / "__init__.py", submodule_search_locations=[str(ROOT)]
    )
    sys.modules["soilmap"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["soilmap"])

from soilmap.core.raster import Grid, RasterFile, Stack, open_bands, write_raster  # noqa: E402
from soilmap.tools import launch  # noqa: E402


@pytest.fixture(scope="session")
def meuse():
    """The folder of the Meuse survey."""
    return ROOT / "data" / "meuse"


@pytest.fixture(scope="session")
def shared():
    """The folder of real surveys that are not in the repository."""
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real surveys in ../shared/data are not here")
    return folder


@pytest.fixture(scope="session")
def qgis_app():
    """QGIS, with Processing and our provider."""
    return launch.start_qgis()


@pytest.fixture
def run(qgis_app):
    """`run("kriging", INPUT=...)` through `processing.run`. The last run's messages are in `run.log`."""
    from qgis.core import QgsProcessingFeedback

    def call(algorithm, feedback=None, context=None, **parameters):
        feedback = feedback or QgsProcessingFeedback()
        try:
            return launch.run_in_process(algorithm, parameters, feedback, context)
        finally:
            call.log = feedback.textLog()

    return call


@pytest.fixture(scope="session")
def qgis_process():
    """`qgis_process("kriging", INPUT=...)` in a throwaway profile: the results, or a RuntimeError with its stderr."""
    with tempfile.TemporaryDirectory() as folder:
        profile = launch.make_profile(Path(folder))
        yield lambda algorithm, **parameters: json.loads(launch.run_command(algorithm, parameters, profile))["results"]


@pytest.fixture
def make_raster(tmp_path):
    """`make_raster("dem", values)` writes (height, width) or (bands, height, width) as float32, and gives its path."""

    def make(name, values, cell=10.0, west=500_000.0, north=5_000_000.0, crs="EPSG:32633", bands=None):
        values = np.asarray(values, float).reshape(-1, *np.shape(values)[-2:])
        width, height = cell if isinstance(cell, tuple) else (cell, cell)
        grid = Grid(crs, west, north, width, height, values.shape[2], values.shape[1])
        path = tmp_path / f"{name}.tif"
        write_raster(RasterFile(path, bands or [""] * len(values)), grid, values)
        return str(path)

    return make


@pytest.fixture
def make_points(tmp_path):
    """`make_points("samples", xy, zinc=values)` writes a GeoPackage, with NaN and None as NULL, and gives its path."""
    from soilmap.tools.fixtures import write_points

    return lambda name, xy, crs="EPSG:32633", **fields: write_points(tmp_path / f"{name}.gpkg", xy, crs, fields)


@pytest.fixture(scope="session")
def read_raster():
    """`read_raster(path)` gives {band name: (height, width) array}, NaN for nodata."""

    def read(path):
        stack = Stack.of(open_bands(path))
        return dict(zip(stack.names, stack.read(), strict=True))

    return read


@pytest.fixture
def read_layer(qgis_app):
    """`read_layer(path or layer)` gives {field: list of values}, None for NULL."""
    from qgis.core import NULL, QgsVectorLayer

    def read(source):
        layer = source if isinstance(source, QgsVectorLayer) else QgsVectorLayer(str(source))
        rows = [feature.attributes() for feature in layer.getFeatures()]
        names = layer.fields().names()
        return {name: [None if row[i] == NULL else row[i] for row in rows] for i, name in enumerate(names)}

    return read
