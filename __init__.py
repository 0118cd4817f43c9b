"""Soil Mapping Toolbox: digital soil mapping as a QGIS Processing plugin."""


def classFactory(iface: object) -> object:
    """The entry point that QGIS calls. The import stays inside so that `core` is usable without QGIS."""
    from .provider import Plugin

    return Plugin()
