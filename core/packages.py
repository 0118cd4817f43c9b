"""The Python packages that the toolbox uses: which are present, and the folders that hold those it installed."""

import ast
import importlib
import platform
import re
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .libraries import IMPORT_LOCK, Library, is_installed

metadata = Library("importlib.metadata")  # slow to import, and needed only for set-up

PYPROJECT = Path(__file__).parents[1] / "pyproject.toml"
MODULES = {"scikit-learn": "sklearn", "xgboost-cpu": "xgboost"}  # where the import name is not the project's
PURPOSES = {
    "numpy": "everything",
    "scipy": "every model, variograms, zones, sampling designs and MRVBF",
    "sklearn": "machine learning, classes and the automatic map",
    "threadpoolctl": "full speed on several cores",
    "numba": "kriging, maps from tree models, most terrain attributes, image texture, distances, zones and designs",
    "xgboost": "the XGBoost learners and GWR with XGBoost",
    "mgwr": "multiscale, Poisson and binomial GWR",
    "pykrige": "kriging with depth",
    "optuna": "tuning by TPE or random search",
    "matplotlib": "the charts in reports",
    "jinja2": "reports",
    "charset_normalizer": "CSV and other text tables",
}


@dataclass(frozen=True)
class Status:
    """`state` is 'present', 'missing', 'too old' or 'broken'. `detail` is the location, or what is wrong."""

    state: str
    version: str = ""
    detail: str = ""


@dataclass(frozen=True)
class Package:
    """A module, and the requirements that provide it. pip picks among several by their platform markers."""

    module: str
    requirements: tuple[str, ...]

    @property
    def name(self) -> str:
        return min((project_name(line) for line in self.requirements), key=len)

    @property
    def purpose(self) -> str:
        return PURPOSES[self.module]

    def status(self) -> Status:
        """Import it here and not in a child process, which macOS holds to other signing rules than QGIS."""
        if not is_installed(self.module):
            return Status("missing")
        try:
            with IMPORT_LOCK:
                module = importlib.import_module(self.module)
        except Exception as error:  # a binary that does not fit can raise anything
            return Status("broken", detail=f"{type(error).__name__}: {error}")
        version = str(getattr(module, "__version__", ""))
        least = min(re.findall(r">=\s*([\d.]+)", " ".join(self.requirements)), key=_numbers, default="0")
        if _numbers(version) and _numbers(version) < _numbers(least):
            return Status("too old", version, f"{least} or later is needed; update it the way QGIS was installed")
        return Status("present", version, str(Path(module.__file__ or "").parent))


def _numbers(version: str) -> list[int]:
    return [int(part) for part in re.findall(r"\d+", version)[:3]]


def project_name(requirement: str) -> str:
    """The normalised name at the start of a requirement."""
    return re.sub(r"[-_.]+", "-", re.split(r"[^\w.-]", requirement.strip())[0]).lower()


def declared_packages() -> list[Package]:
    """The dependencies in pyproject.toml or, where the toolbox came from a wheel, in its metadata."""
    if PYPROJECT.is_file():
        # Python 3.10 has no TOML reader, and an array of strings is written as Python writes it.
        (array,) = re.findall(r"^dependencies = (\[.*?^\])", PYPROJECT.read_text("utf-8"), re.MULTILINE | re.DOTALL)
        lines = ast.literal_eval(array)
    else:
        lines = [line for line in metadata.requires("soilmap") or [] if "extra ==" not in line]
    by_module: dict[str, list[str]] = {}
    for line in lines:
        name = project_name(line)
        by_module.setdefault(MODULES.get(name, name.replace("-", "_")), []).append(line)
    return [Package(module, tuple(requirements)) for module, requirements in by_module.items()]


def package_folder(profile: str | Path) -> Path:
    """Where installs go. Compiled packages fit one Python and NumPy, so after an upgrade of QGIS it is a new folder."""
    python, numpy = ".".join(map(str, sys.version_info[:2])), ".".join(np.__version__.split(".")[:2])
    return Path(profile, "python", "soilmap-packages", f"py{python}-numpy{numpy}-{platform.machine().lower()}")


def activate(profile: str | Path) -> None:
    """Make installed packages importable. They come last on the path, and so never hide those of QGIS."""
    folders = sorted(package_folder(profile).glob("set-*"))
    sys.path.extend(str(folder) for folder in folders if str(folder) not in sys.path)
    if folders:
        importlib.invalidate_caches()
