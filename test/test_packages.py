"""The set-up algorithms. The real pip installs small wheels made here, with no network."""

import importlib
import os
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from soilmap.core import installer, job, libraries, packages
from soilmap.core.errors import CancelledError, InputError
from soilmap.core.packages import Package


@pytest.fixture
def profile(tmp_path, monkeypatch):
    (tmp_path / "profile").mkdir()
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield tmp_path / "profile"
    for name in [name for name in sys.modules if name.startswith("loam")]:
        del sys.modules[name]


@pytest.fixture
def publish(tmp_path, monkeypatch):
    pytest.importorskip("pip")
    (tmp_path / "wheels").mkdir()
    for name, value in {"NO_INDEX": "1", "FIND_LINKS": str(tmp_path / "wheels"), "CONFIG_FILE": os.devnull}.items():
        monkeypatch.setenv(f"PIP_{name}", value)

    def wheel(name, version, *needs):
        about = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        with zipfile.ZipFile(tmp_path / "wheels" / f"{name}-{version}-py3-none-any.whl", "w") as archive:
            info = f"{name}-{version}.dist-info"
            archive.writestr(f"{name}/__init__.py", f"__version__ = '{version}'")
            archive.writestr(f"{info}/METADATA", about + "".join(f"Requires-Dist: {need}\n" for need in needs))
            archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
            archive.writestr(f"{info}/RECORD", "")

    return wheel


def test_the_list_is_that_of_pyproject_and_covers_every_library():
    tomllib = pytest.importorskip("tomllib")
    declared = packages.declared_packages()
    listed = tomllib.loads(packages.PYPROJECT.read_text("utf-8"))["project"]["dependencies"]
    assert sorted(line for package in declared for line in package.requirements) == sorted(listed)
    assert {package.module for package in declared} == set(packages.PURPOSES)
    used = {name for name, value in vars(libraries).items() if isinstance(value, libraries.Library)}
    assert used - set(packages.PURPOSES) <= {"osgeo", "distributed"}


def test_only_additions_are_installed_and_numpy_is_never_hidden(profile, publish):
    publish("numpy", "99.0")
    publish("loam", "2.0", "numpy>=99")
    publish("loam", "1.0", "numpy", "loam_base")
    publish("loam_base", "0.3")
    wanted = [Package("loam", ("loam>=1", "absent; python_version < '3'")), Package("numpy", ("numpy",))]
    assert sorted(installer.install(wanted, profile)) == ["loam==1.0", "loam_base==0.3"]
    assert sys.path[-1].startswith(str(profile)) and not list(profile.rglob("numpy"))
    assert wanted[0].status().state == "present" and importlib.import_module("numpy") is np
    assert installer.install(wanted, profile) == []
    folder = sys.path.pop()
    packages.activate(profile)
    assert sys.path[-1] == folder


def test_a_failed_or_cancelled_install_changes_nothing(profile, publish):
    publish("loam", "1.0")
    with pytest.raises(InputError, match=r"(?s)nothing was changed.*loam_absent"):
        installer.install([Package("loam", ("loam",)), Package("loam_absent", ("loam_absent",))], profile)
    stages = []
    watcher = job.Job(is_cancelled=lambda: len(stages) > 1, on_stage=stages.append)
    with job.running(watcher), pytest.raises(CancelledError):
        installer.install([Package("loam", ("loam",))], profile)
    assert not list(profile.iterdir())


@pytest.mark.parametrize(
    ("source", "state"),
    [(None, "missing"), ("__version__ = '1.9'", "too old"), ("__version__ = '1.10'", "present"), ("1 / 0", "broken")],
)
def test_states(profile, monkeypatch, source, state):
    if source:
        (profile / "loam.py").write_text(source)
    monkeypatch.syspath_prepend(profile)
    assert Package("loam", ("loam>=1.10",)).status().state == state


@pytest.mark.parametrize(
    ("program", "prefix", "python"),
    [
        ("bin/qgis-ltr-bin.exe", "apps/Python312", "apps/Python312/python.exe"),
        ("Contents/MacOS/QGIS", "Contents/Frameworks", "Contents/MacOS/python"),
        ("usr/bin/qgis", "usr", "usr/bin/python3"),
    ],
)
def test_python_is_found_when_the_executable_is_qgis(tmp_path, monkeypatch, program, prefix, python):
    monkeypatch.setattr(sys, "executable", str(tmp_path / program))
    monkeypatch.setattr(sys, "prefix", str(tmp_path / prefix))
    (tmp_path / python).parent.mkdir(parents=True)
    (tmp_path / python).touch()
    assert installer.python_program() == tmp_path / python


def test_checksetup_says_what_a_missing_package_unlocks(run, read_layer, monkeypatch):
    monkeypatch.setattr(packages, "is_installed", lambda module: module == "numpy")
    result = run("checksetup", OUTPUT="TEMPORARY_OUTPUT")
    assert "xgboost" in result["MISSING"].split(",") and "numpy" not in result["MISSING"]
    assert "It unlocks the XGBoost learners" in run.log and "installpackages" in run.log
    assert read_layer(result["OUTPUT"])["state"][:2] == ["present", "missing"]


def test_installpackages_leaves_alone_what_is_present(run):
    assert run("installpackages", PACKAGES=["numpy"])["INSTALLED"] == ""


def test_example_data_is_labelled_loaded_and_never_overwrites(run, read_layer, tmp_path):
    from qgis.core import QgsProcessingContext, QgsProcessingUtils

    context = QgsProcessingContext()
    run("exampledata", OUTPUT=tmp_path, context=context)
    layers = context.layersToLoadOnCompletion()
    for path, details in layers.items():
        assert QgsProcessingUtils.mapLayerFromString(path, context).isValid()
        assert ("synthetic" in details.name) == (Path(path).parent.name == "synthetic_watershed")
    assert len(read_layer(tmp_path / "meuse/points.gpkg")["zinc"]) == 155
    samples = read_layer(tmp_path / "synthetic_watershed/samples.gpkg")
    np.testing.assert_allclose(np.sum([samples[part] for part in ("sand", "silt", "clay")], axis=0), 100)
    (tmp_path / "synthetic_watershed/xrf.csv").write_text("edited")
    run("exampledata", OUTPUT=tmp_path, DATASETS=["synthetic_watershed"])
    assert (tmp_path / "synthetic_watershed/xrf.csv").read_text() == "edited"
    assert read_layer(tmp_path / "synthetic_watershed_2/samples.gpkg") == samples
