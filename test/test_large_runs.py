"""`predict` after a kill, and on a real Dask cluster on loopback."""

import os
import signal
import socket
import subprocess
import threading
import time

import numpy as np
import pytest
from qgis.core import QgsProcessingException, QgsProcessingFeedback
from soilmap.tools import launch


@pytest.fixture
def job(run, meuse, tmp_path, read_raster):
    """The parameters of a map of 35 tiles, and the map that they give when nothing goes wrong."""
    covariates = [meuse / "covariates" / f"{name}.tif" for name in ("dist", "ffreq")]
    inputs = {"INPUT": meuse / "points.gpkg", "TARGET": "zinc", "COVARIATES": covariates, "VALIDATION": "none"}
    model = run("regressionkriging", **inputs, OUTPUT_MODEL=tmp_path / "m.soilmodel")["OUTPUT_MODEL"]
    parameters = {"MODEL": model, "COVARIATES": covariates, "CELL_SIZE": 1.5}
    return parameters, read_raster(run("predict", **parameters, OUTPUT=tmp_path / "local.tif")["OUTPUT"])["zinc"]


def test_a_killed_run_carries_on_and_gives_the_same_map(run, job, tmp_path, read_raster):
    parameters, expected = job
    folder = tmp_path / "out"
    parameters |= {"OUTPUT": folder / "map.tif"}
    variables = launch.environment(launch.make_profile(tmp_path / "profile"))
    with subprocess.Popen(
        launch.command_for("predict", parameters), env=variables, stdout=subprocess.DEVNULL
    ) as process:
        while len(list(folder.glob(".*.resume/*/[0-9]*.npz"))) < 4 and process.poll() is None:
            time.sleep(0.002)
        process.kill()
    assert not parameters["OUTPUT"].exists()
    # On Debian's QGIS this also shows that NumPy has the same BLAS in qgis_process as outside it.
    np.testing.assert_array_equal(read_raster(run("predict", **parameters)["OUTPUT"])["zinc"], expected)
    assert "finished by an earlier run" in run.log
    assert sorted(path.name for path in folder.iterdir()) == ["map.qml", "map.tif"]


def test_a_cluster_gives_the_same_map_even_when_a_worker_is_killed(run, job, tmp_path, read_raster, monkeypatch):
    distributed = pytest.importorskip("distributed")
    parameters, expected = job
    (tmp_path / "soilmap").symlink_to(launch.ROOT)
    monkeypatch.syspath_prepend(tmp_path)
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        distributed.LocalCluster(**options, local_directory=tmp_path) as cluster,
        distributed.Client(cluster) as client,
    ):
        victim, killed, feedback = min(client.run(os.getpid).values()), threading.Event(), QgsProcessingFeedback()

        def kill_one(done):
            if done > 15 and not killed.is_set():
                killed.set()
                os.kill(victim, signal.SIGKILL)

        feedback.progressChanged.connect(kill_one)
        results = run(
            "predict", feedback, **parameters, SCHEDULER=cluster.scheduler_address, OUTPUT=tmp_path / "far.tif"
        )
        assert killed.is_set() and not any(client.run(eval, "'qgis.core' in __import__('sys').modules").values())
    np.testing.assert_array_equal(read_raster(results["OUTPUT"])["zinc"], expected)


def test_a_scheduler_that_does_not_answer_is_named(run, job, tmp_path):
    pytest.importorskip("distributed")
    with socket.socket() as ours:  # bound but not listening, so that nothing else can have the port
        ours.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        with pytest.raises(QgsProcessingException, match=f"No Dask scheduler answers at '{address}'"):
            run("predict", **job[0], SCHEDULER=address, OUTPUT=tmp_path / "none.tif")
    assert not list(tmp_path.glob("*none*"))
