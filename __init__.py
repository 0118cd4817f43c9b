"""Soil Mapping Toolbox: digital soil mapping as a QGIS Processing plugin."""


def classFactory(iface: object) -> object:  # noqa: N802 (QGIS looks for this name)
    """The entry point that QGIS calls. The import stays inside so that `core` is usable without QGIS."""
    from .provider import Plugin

    return Plugin()
