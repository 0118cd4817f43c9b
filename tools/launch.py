"""Starts the real QGIS with this checkout as a plugin, for the tests, the benchmarks and the demo."""

import os
import shutil
import subprocess
import sys
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent


@cache
def start_qgis() -> Any:
    """QGIS in this process, with Processing and our provider. The cache keeps both alive."""
    from qgis.core import QgsApplication
    from qgis.testing import start_app

    application = start_app(cleanup=False)
    sys.path.append(os.path.join(QgsApplication.pkgDataPath(), "python", "plugins"))
    from processing.core.Processing import Processing

    from ..provider import Plugin

    Processing.initialize()
    plugin = Plugin()
    plugin.initProcessing()
    return application, plugin


def _plain(value: Any) -> Any:
    if isinstance(value, (list, tuple)):
        return [_plain(item) for item in value]
    return str(value) if isinstance(value, Path) else value


def _qualified(algorithm: str) -> str:
    return algorithm if ":" in algorithm else f"soilmap:{algorithm}"


def run_in_process(algorithm: str, parameters: Mapping[str, Any], feedback: Any = None, context: Any = None) -> Any:
    """`processing.run`, taking paths as well as text."""
    start_qgis()
    import processing

    values = {name: _plain(value) for name, value in parameters.items()}
    return processing.run(_qualified(algorithm), values, feedback=feedback, context=context)


def make_profile(folder: Path, link: bool = True, name: str = "soilmap") -> Path:
    """A QGIS configuration folder with the plugin `name` enabled and, with `link`, pointing at this checkout."""
    profile = folder / "profiles" / "default"
    (profile / "python" / "plugins").mkdir(parents=True, exist_ok=True)
    (profile / "QGIS").mkdir(exist_ok=True)
    for version in (3, 4):
        (profile / "QGIS" / f"QGIS{version}.ini").write_text(f"[PythonPlugins]\n{name}=true\nprocessing=true\n")
    plugin = profile / "python" / "plugins" / name
    if link and not plugin.exists():
        plugin.symlink_to(ROOT, target_is_directory=True)
    return folder


def environment(profile: Path) -> dict[str, str]:
    """The environment for a QGIS program that uses `profile` and sees this interpreter's packages."""
    variables = {"QT_QPA_PLATFORM": "offscreen", **os.environ, "QGIS_CUSTOM_CONFIG_PATH": str(profile)}
    if sys.prefix != sys.base_prefix:  # QGIS's own Python knows nothing of a virtual environment
        packages = [path for path in sys.path if path.startswith(sys.prefix)]
        variables["PYTHONPATH"] = os.pathsep.join([*packages, variables.get("PYTHONPATH", "")])
    return variables


def command_for(algorithm: str, parameters: Mapping[str, Any]) -> list[str]:
    """The `qgis_process` command line. Debian 12's own wrapper is broken, so its `.bin` is called."""
    program = shutil.which("qgis_process") or "qgis_process"
    program = f"{program}.bin" if os.path.exists(f"{program}.bin") else program
    lists = {name: value if isinstance(value, (list, tuple)) else [value] for name, value in parameters.items()}
    arguments = [f"{name}={item}" for name, items in lists.items() for item in items]
    return [program, "run", _qualified(algorithm), "--json", "--", *arguments]


def run_command(algorithm: str, parameters: Mapping[str, Any], profile: Path) -> str:
    """The JSON that `qgis_process` prints."""
    done = subprocess.run(command_for(algorithm, parameters), env=environment(profile), capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"qgis_process exited with {done.returncode}: {done.stderr[-3000:]}")
    return done.stdout
