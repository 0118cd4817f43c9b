"""What every algorithm shares: help, checks, staged outputs, progress and plain error messages."""

import html
import inspect
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

from qgis.core import QgsProcessingAlgorithm, QgsProcessingException
from qgis.PyQt.QtGui import QIcon

from ..core import files, job
from ..core.errors import CancelledError, InputError
from .parameters import Parameter, translate
from .run import Run

ICONS = Path(__file__).parent.parent / "icons"


class Algorithm(QgsProcessingAlgorithm):
    """A subclass gives `title`, `keywords`, `inputs` (outputs included, in the dialog's order) and `execute`.

    Its file's name is its id, its folder its group, and its docstring its help.
    """

    title: ClassVar[str]
    keywords: ClassVar[str] = ""
    inputs: ClassVar[Sequence[Parameter[Any]]] = ()

    def execute(self, run: Run) -> None:
        """Read `run[PARAMETER]`, call the core, and write the outputs."""
        raise NotImplementedError

    def name(self) -> str:
        return type(self).__module__.rpartition(".")[2]

    def displayName(self) -> str:
        return translate(self.title)

    def groupId(self) -> str:
        return type(self).__module__.split(".")[-2]

    def group(self) -> str:
        return translate(str(sys.modules[type(self).__module__.rpartition(".")[0]].__doc__))

    def tags(self) -> list[str]:
        return ["soil", "DSM", *(word.strip() for word in translate(self.keywords).split(",") if word.strip())]

    def icon(self) -> QIcon:
        return QIcon(self.svgIconPath())

    def svgIconPath(self) -> str:
        return str(ICONS / f"{self.groupId()}.svg")

    def help_paragraphs(self) -> list[str]:
        """The help as plain text."""
        paragraphs = inspect.cleandoc(type(self).__doc__ or "").split("\n\n")
        return [translate(" ".join(paragraph.split())) for paragraph in paragraphs]

    def shortDescription(self) -> str:
        return self.help_paragraphs()[0]

    def shortHelpString(self) -> str:
        return "\n".join(html.escape(paragraph, quote=False) for paragraph in self.help_paragraphs())

    def createInstance(self) -> "Algorithm":
        return type(self)()

    def initAlgorithm(self, configuration: object = None) -> None:
        for parameter in self.inputs:
            parameter.add_to(self)

    def validateInputCrs(self, parameters: dict[str, Any], context: Any) -> bool:
        """Inputs may differ in CRS, so QGIS need neither open them all nor warn."""
        return True

    def checkParameterValues(self, parameters: dict[str, Any], context: Any) -> tuple[bool, str]:
        """QGIS's own check says only 'Incorrect parameter value'."""
        for parameter in self.inputs:
            definition = self.parameterDefinition(parameter.name)
            if definition and (problem := parameter.problem(definition, parameters.get(parameter.name), context)):
                return False, f"{parameter.name} ({translate(parameter.label)}): {problem}"
        return True, ""

    def processAlgorithm(self, parameters: dict[str, Any], context: Any, feedback: Any) -> dict[str, Any]:
        run = Run(self, parameters, context, feedback)
        try:
            with job.running(run.job()), job.single_threaded_blas(), files.transaction():
                run.check_destinations()
                self.execute(run)
                job.progress(1)
                run.style_rasters()
        except CancelledError:
            run.withdraw()
            return {}
        except InputError as error:
            raise QgsProcessingException(str(error)) from None
        except OSError as error:
            where = f" ({Path(error.filename).name})" if isinstance(error.filename, str) else ""
            raise QgsProcessingException(
                f"A file could not be read or written{where}: {error.strerror or error}."
            ) from None
        except MemoryError:
            raise QgsProcessingException("Out of memory. Use fewer samples, covariates or threads.") from None
        return run.results
