"""The real desktop under Xvfb. Only there do algorithms run off the main thread and load their results."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
from soilmap.tools import launch


@pytest.mark.skipif(not (shutil.which("xvfb-run") and shutil.which("qgis")), reason="needs xvfb-run and qgis")
def test_dialogs_load_styled_layers_and_a_report_and_can_be_cancelled(tmp_path, meuse):
    profile = launch.make_profile(tmp_path / "profile")
    variables = launch.environment(profile) | {
        "QT_QPA_PLATFORM": "xcb",
        "SOILMAP_FOLDER": str(tmp_path),
        "SOILMAP_MEUSE": str(meuse),
    }
    options = [
        "--nologo",
        "--noversioncheck",
        "--profiles-path",
        profile,
        "--code",
        Path(__file__).with_name("desktop_script.py"),
    ]
    subprocess.run(
        ["xvfb-run", "-a", "-s", "-screen 0 1400x900x24", "timeout", "400", "qgis", *options], env=variables, check=True
    )
    found = json.loads((tmp_path / "found.json").read_text())
    assert found.get("error") is None and found["finished"] == [True, True] and len(found["reports"]) == 2
    rasters = {
        f"{metal} {what}": "singlebandpseudocolor"
        for metal in ("zinc", "lead")
        for what in ("prediction", "uncertainty")
    }
    assert found["layers"] == rasters | {"zinc held-out predictions": "graduatedSymbol"}
    assert not list(tmp_path.glob("cancelled*")) and not list(tmp_path.glob(".soilmap-*"))
