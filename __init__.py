"""Soil Mapping Toolbox: digital soil mapping as a QGIS Processing plugin."""

import importlib
import os
import sys


def classFactory(iface: object) -> object:
    """The entry point that QGIS calls. The import stays inside so that `core` is usable without QGIS."""
    _import_numpy()
    from .provider import Plugin

    return Plugin()


def _import_numpy() -> None:
    """Have NumPy use the BLAS that it was built with.

    Debian's QGIS links GSL's plain CBLAS, which NumPy would otherwise find first: it is ten times slower.
    """
    if hasattr(os, "RTLD_DEEPBIND"):
        flags = sys.getdlopenflags()
        sys.setdlopenflags(flags | os.RTLD_DEEPBIND)
        try:
            importlib.import_module("numpy")
        finally:
            sys.setdlopenflags(flags)
