"""Third-party packages, imported on first use.

The plugin must load quickly on a QGIS that has none of them, so modules write `from ..libraries import scipy`
and then `scipy.linalg.cholesky(...)`. A missing package becomes a message that names `installpackages`.
"""

import importlib
import importlib.util
import threading
from typing import Any

from .errors import MissingPackageError

# Two threads that import one large package for the first time can each see it half initialised.
IMPORT_LOCK = threading.RLock()


class Library:
    """Stands for a package, and imports it or its submodules when an attribute is asked for."""

    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") and name != "__version__":
            raise AttributeError(name)
        with IMPORT_LOCK:
            package = self._import(self._module)
            value = getattr(package, name) if hasattr(package, name) else self._import(f"{self._module}.{name}")
        setattr(self, name, value)
        return value

    @staticmethod
    def _import(module: str) -> Any:
        try:
            return importlib.import_module(module)
        except (ImportError, OSError, ValueError) as error:  # XGBoost raises a ValueError when OpenMP is absent
            raise MissingPackageError(
                f"This step needs the Python package '{module.partition('.')[0]}', which could not be loaded "
                f"({error}). Run 'Install packages' (soilmap:installpackages) from the toolbox, then try again."
            ) from error


def is_installed(module: str) -> bool:
    """Whether a top-level module can be found, without importing it."""
    return importlib.util.find_spec(module) is not None


charset_normalizer: Any = Library("charset_normalizer")
distributed: Any = Library("distributed")
jinja2: Any = Library("jinja2")
matplotlib: Any = Library("matplotlib")
mgwr: Any = Library("mgwr")
numba: Any = Library("numba")
optuna: Any = Library("optuna")
osgeo: Any = Library("osgeo")
pykrige: Any = Library("pykrige")
scipy: Any = Library("scipy")
sklearn: Any = Library("sklearn")
threadpoolctl: Any = Library("threadpoolctl")
xgboost: Any = Library("xgboost")
