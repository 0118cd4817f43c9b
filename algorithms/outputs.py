"""Parameters that name what a run gives. An output's value is its destination, empty where it is not asked for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from qgis.core import (
    QgsProcessing,
    QgsProcessingOutputLayerDefinition,
    QgsProcessingOutputNumber,
    QgsProcessingOutputString,
    QgsProcessingParameterFeatureSink,
    QgsProcessingParameterFileDestination,
    QgsProcessingParameterRasterDestination,
)

from ..core.raster.writing import driver_for
from .parameters import Parameter, translate
from .run import Run
from .table_files import check_format


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class _Destination(Parameter[str]):
    by_default: bool = True  # whether the dialog starts with an optional output switched on

    is_output = True

    def add_to(self, algorithm: Any) -> None:
        super().add_to(algorithm)
        algorithm.parameterDefinition(self.name).setCreateByDefault(self.by_default)

    def describe(self, run: Run) -> str:
        return ""

    def files(self, run: Run) -> Sequence[str]:
        return [run[self]] if run[self] else []

    def _returned(self, run: Run, path: str) -> str:
        if path:
            run.results[self.name] = path
        return path


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RasterOutput(_Destination):
    """A raster to write: pass it to `run.raster`. Some need only locations, and not covariates at every cell."""

    needs_covariates: bool = True

    def define(self) -> Any:
        return QgsProcessingParameterRasterDestination(self.name)

    def read(self, run: Run) -> str:
        path = run.algorithm.parameterAsOutputLayer(run.parameters, self.name, run.context)
        driver_for(path)  # refuses before the work, and not after
        return self._returned(run, path)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FileOutput(_Destination):
    """A file to write through `files.staged`: an HTML report unless `file_filter` says otherwise."""

    file_filter: str = "HTML files (*.html)"

    def define(self) -> Any:
        return QgsProcessingParameterFileDestination(self.name, fileFilter=self.file_filter)

    def read(self, run: Run) -> str:
        return self._returned(run, run.algorithm.parameterAsFileOutput(run.parameters, self.name, run.context))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TableOutput(_Destination):
    """A layer to write with `write_table`. `geometry` is `any`, `point`, `polygon` or `none`."""

    geometry: str = "any"

    def define(self) -> Any:
        types = QgsProcessing.SourceType
        kinds = {"any": types.TypeVector, "point": types.TypeVectorPoint, "polygon": types.TypeVectorPolygon}
        return QgsProcessingParameterFeatureSink(self.name, type=kinds.get(self.geometry, types.TypeVector))

    def read(self, run: Run) -> str:
        value = self.given(run)
        if isinstance(value, QgsProcessingOutputLayerDefinition):
            value = value.sink.valueAsString(run.context.expressionContext())[0]
        return str(value or "")

    def files(self, run: Run) -> Sequence[str]:
        destination = run[self]
        is_uri = destination.partition(":")[0].isalpha() and destination.find(":") > 1
        if is_uri or destination in ("", QgsProcessing.TEMPORARY_OUTPUT):
            return []
        check_format(destination)
        return [destination]


class NumberResult(Parameter[None]):
    """A number for the modeler: `run[RESULT] = value`."""

    is_output = True
    output_class: ClassVar[Any] = QgsProcessingOutputNumber

    def add_to(self, algorithm: Any) -> None:
        algorithm.addOutput(self.output_class(self.name, translate(self.label)))

    def read(self, run: Run) -> None:
        return None


class TextResult(NumberResult):
    """Text for the modeler."""

    output_class = QgsProcessingOutputString
