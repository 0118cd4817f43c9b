"""One run of an algorithm: its parameter values, its results, and the way they reach the project."""

import json
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from qgis.core import QgsApplication

from ..core import files, job
from ..core.about import VERSION
from ..core.errors import InputError
from ..core.raster import RasterFile
from .styles import Palette, Ramp, Style, apply_when_loaded

if TYPE_CHECKING:
    from .parameters import Parameter

Value = TypeVar("Value")


class Run:
    """`run[PARAMETER]` reads a parameter, once; `run[RESULT] = value` returns a number or text."""

    def __init__(self, algorithm: Any, parameters: dict[str, Any], context: Any, feedback: Any) -> None:
        self.algorithm, self.parameters, self.context, self.feedback = algorithm, parameters, context, feedback
        self.results: dict[str, Any] = {}
        self.warnings: list[str] = []
        self._values: dict[str, Any] = {}
        self._rasters: list[tuple[RasterFile, str, Any]] = []
        self._loading_before = set(context.layersToLoadOnCompletion())

    def __getitem__(self, parameter: "Parameter[Value]") -> Value:
        if parameter.name not in self._values:
            self._values[parameter.name] = parameter.read(self)
        return self._values[parameter.name]

    def __setitem__(self, result: "Parameter[Any]", value: object) -> None:
        self.results[result.name] = value.item() if isinstance(value, np.generic) else value

    def offers(self, parameter: "Parameter[Any]") -> bool:
        """Whether this algorithm has the parameter."""
        return any(own.name == parameter.name for own in self.algorithm.inputs)

    def get(self, parameter: "Parameter[Value]") -> Value | None:
        """The value, or None where this algorithm has no such parameter."""
        return self[parameter] if self.offers(parameter) else None

    def job(self) -> job.Job:
        """The core's view of QGIS's feedback and thread setting."""
        lock, furthest = threading.Lock(), [0.0]

        def one_at_a_time(write: Callable[[str], None]) -> Callable[[str], None]:
            def call(message: str) -> None:
                with lock:
                    write(message)

            return call

        def advance(done: float) -> None:
            if done > furthest[0]:
                furthest[0] = done
                self.feedback.setProgress(100 * done)

        def warn(message: str) -> None:
            if message not in self.warnings:
                self.warnings.append(message)
                self.feedback.pushWarning(message)

        limits = [job.available_cores(), QgsApplication.maxThreads(), getattr(self.context, "maximumThreads", int)()]
        threads = min(limit for limit in limits if limit > 0)
        writers = map(one_at_a_time, (self.feedback.setProgressText, self.feedback.pushInfo, warn))
        return job.Job(threads, self.feedback.isCanceled, advance, *writers)

    def check_destinations(self) -> None:
        """Before any work: every output can be written, and none would replace an input or another output."""
        taken: dict[str, str] = {}
        for parameter in sorted(self.algorithm.inputs, key=lambda parameter: parameter.is_output):
            for path in parameter.files(self):
                key = os.path.normcase(os.path.realpath(path))
                if parameter.is_output and key in taken:
                    raise InputError(
                        f"{parameter.name} and {taken[key]} are the same file, '{Path(path).name}', "
                        f"which would be overwritten. Choose another name for {parameter.name}."
                    )
                taken[key] = parameter.name
                if parameter.is_output:
                    files.staged(path)

    def settings(self) -> dict[str, str]:
        """The inputs that were set, by name. Layers appear by name alone: a source may hold a password."""
        described = {parameter.name: parameter.describe(self) for parameter in self.algorithm.inputs}
        return {name: text for name, text in described.items() if text}

    def raster(
        self,
        output: "Parameter[str]",
        bands: Sequence[str],
        title: str,
        style: Ramp | Palette | None = None,
        legend: Mapping[int, str] | None = None,
        metadata: Mapping[str, str] | None = None,
        units: Sequence[str] = (),
    ) -> RasterFile:
        """The file to write for a raster output, with its provenance. It is named and styled when the run ends."""
        provenance = {
            "SOILMAP_ALGORITHM": self.algorithm.name(),
            "SOILMAP_VERSION": VERSION,
            "SOILMAP_SETTINGS": json.dumps(self.settings(), ensure_ascii=False),
        }
        cloud = any(each.name == "CLOUD_OPTIMISED" and self[each] for each in self.algorithm.inputs)
        file = RasterFile(self[output], bands, legend, {**provenance, **(metadata or {})}, units, cloud)
        self._rasters.append((file, title, style or (Palette.of(legend) if legend else Ramp())))
        return file

    def style_rasters(self) -> None:
        """Give each written raster a style file, and have it load with that style."""
        for order, (file, title, style) in enumerate(self._rasters):
            self.present(str(file.path), title, style.saved_beside(file), height=-1 - order)

    def present(self, destination: str, title: str, style: Style | None = None, height: int = 0) -> None:
        """Name and style an output, if QGIS is going to load it. From QGIS 3.32, higher ones go on top."""
        if self.context.willLoadLayerOnCompletion(destination):
            details = self.context.layerToLoadOnCompletionDetails(destination)
            definition = self.algorithm.parameterDefinition(details.outputName)
            if title and (not details.name or (definition and details.name == definition.description())):
                details.name = title
            if height and hasattr(details, "layerSortKey"):
                details.layerSortKey = height
            if style is not None:
                apply_when_loaded(details, style)

    def drop(self, output: "Parameter[str]") -> None:
        """Do without an output after all."""
        loading = self.context.layersToLoadOnCompletion()
        self.context.setLayersToLoadOnCompletion({key: loading[key] for key in loading if key != self[output]})
        self._values[output.name] = ""
        self.results.pop(output.name, None)

    def withdraw(self) -> None:
        """After a cancellation, ask QGIS to load none of this run's outputs."""
        loading = self.context.layersToLoadOnCompletion()
        self.context.setLayersToLoadOnCompletion({key: loading[key] for key in loading if key in self._loading_before})
