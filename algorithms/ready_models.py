"""The .model3 files in `workflows`, as algorithms of the toolbox that also open in the modeler."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from qgis.core import QgsProcessingModelAlgorithm

from .parameters import translate

WORKFLOWS = Path(__file__).parent / "workflows"


class ReadyModel(QgsProcessingModelAlgorithm):
    """A model whose id is its file's name. QGIS would use its title, spaces and all."""

    def __init__(self, file: Path) -> None:
        super().__init__()
        self.file = file
        self.fromFile(str(file))

    def name(self) -> str:
        return self.file.stem

    def tags(self) -> list[str]:
        return ["soil", "DSM", "workflow", "model"]

    def createInstance(self) -> "ReadyModel":
        return ReadyModel(self.file)


def ready_models() -> Iterator[ReadyModel]:
    return map(ReadyModel, sorted(WORKFLOWS.glob("*.model3")))


def offer_in_modeler() -> Callable[[], None]:
    """Add an entry to the toolbox's context menu, as QGIS has one only for a user's own models. Returns its undoing."""
    from processing.gui.ContextAction import ContextAction
    from processing.gui.ProviderActions import ProviderContextMenuActions

    class OpenCopy(ContextAction):
        def isEnabled(self) -> bool:
            return isinstance(self.itemData, ReadyModel)

        def execute(self) -> None:
            from processing.modeler.ModelerDialog import ModelerDialog

            copy = QgsProcessingModelAlgorithm()  # it has no file, so saving cannot overwrite the plugin's
            copy.fromFile(str(self.itemData.file))
            ModelerDialog.create(copy).show()

    action: Any = OpenCopy()
    action.name = translate("Open a Copy in the Modeler\N{HORIZONTAL ELLIPSIS}")
    ProviderContextMenuActions.registerProviderContextMenuActions([action])
    return lambda: ProviderContextMenuActions.deregisterProviderContextMenuActions([action])
