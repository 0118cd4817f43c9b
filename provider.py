"""The Processing provider, and the plugin object that registers it."""

import importlib
from collections.abc import Callable, Iterator
from pathlib import Path

from qgis.core import QgsApplication, QgsProcessingProvider
from qgis.PyQt.QtGui import QIcon

from .algorithms.base import ICONS, Algorithm
from .algorithms.ready_models import offer_in_modeler, ready_models
from .core import packages
from .core.about import VERSION

ALGORITHMS = Path(__file__).parent / "algorithms"


def algorithm_classes() -> Iterator[type[Algorithm]]:
    """The algorithm in each file of each group's folder."""
    for file in sorted(ALGORITHMS.glob("*/[a-z]*.py")):
        module = importlib.import_module(f".algorithms.{file.parent.name}.{file.stem}", __package__)
        for item in vars(module).values():
            if isinstance(item, type) and issubclass(item, Algorithm) and item.__module__ == module.__name__:
                yield item


class Provider(QgsProcessingProvider):
    def id(self) -> str:
        return "soilmap"

    def name(self) -> str:
        return "Soil Mapping Toolbox"

    def versionInfo(self) -> str:
        return VERSION

    def icon(self) -> QIcon:
        return QIcon(self.svgIconPath())

    def svgIconPath(self) -> str:
        return str(ICONS / "soilmap.svg")

    def supportsNonFileBasedOutput(self) -> bool:
        return True

    def loadAlgorithms(self) -> None:
        for algorithm in algorithm_classes():
            self.addAlgorithm(algorithm())
        if QgsApplication.processingRegistry().providerById(self.id()) is not None:
            self.load_models()

    def load_models(self) -> None:
        """A model finds its steps in the registry, so this must wait until the provider is there."""
        for model in ready_models():
            self.addAlgorithm(model)


class Plugin:
    """The desktop calls `initGui`, and `qgis_process` calls `initProcessing`."""

    def __init__(self) -> None:
        self.provider: Provider | None = None
        self.remove_menu: Callable[[], None] | None = None

    def initProcessing(self) -> None:
        if self.provider is None:
            packages.activate(QgsApplication.qgisSettingsDirPath())
            self.provider = Provider()
            QgsApplication.processingRegistry().addProvider(self.provider)
            self.provider.load_models()
            self.provider.algorithmsLoaded.emit()

    def initGui(self) -> None:
        self.initProcessing()
        self.remove_menu = offer_in_modeler()

    def unload(self) -> None:
        if self.remove_menu is not None:
            self.remove_menu()
            self.remove_menu = None
        if self.provider is not None:
            QgsApplication.processingRegistry().removeProvider(self.provider)
            self.provider = None
