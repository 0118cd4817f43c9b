"""How results look when they load. A style that fails never fails the run."""

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from qgis.core import (
    QgsCategorizedSymbolRenderer,
    QgsColorRampShader,
    QgsGradientColorRamp,
    QgsGradientStop,
    QgsGraduatedSymbolRenderer,
    QgsPalettedRasterRenderer,
    QgsProcessingLayerPostProcessorInterface,
    QgsRasterShader,
    QgsRendererCategory,
    QgsRendererRange,
    QgsSingleBandPseudoColorRenderer,
    QgsSymbol,
)
from qgis.PyQt.QtGui import QColor
from qgis.PyQt.QtXml import QDomDocument

from ..core import files
from ..core.errors import InputError
from ..core.raster import RasterFile
from ..core.report.colours import RAMPS, class_colours, stretch


class Style(Protocol):
    def apply(self, layer: Any) -> None:
        """Set the layer's renderer."""


@dataclass(frozen=True)
class SavedStyle:
    """A raster style as QML."""

    qml: str

    def apply(self, layer: Any) -> None:
        document = QDomDocument()
        document.setContent(self.qml)
        layer.importNamedStyle(document)


class _RasterStyle:
    def renderer(self, file: RasterFile) -> Any:
        raise NotImplementedError

    def saved_beside(self, file: RasterFile) -> SavedStyle | None:
        """Write the QML file that QGIS reads whenever the raster is opened."""
        document = QDomDocument()
        root, pipe = document.createElement("qgis"), document.createElement("pipe")
        root.setAttribute("version", "3.22.0")
        root.setAttribute("styleCategories", "Symbology")
        document.appendChild(root).appendChild(pipe)
        try:
            self.renderer(file).writeXml(document, pipe)
            sidecar = Path(file.path).with_suffix(".qml")
            if not sidecar.exists() or b"rasterrenderer" in sidecar.read_bytes():  # else a vector layer's, of one name
                files.staged(sidecar).write_text(document.toString(), encoding="utf-8")
        except (InputError, OSError):
            return None
        return SavedStyle(document.toString())


@dataclass(frozen=True)
class Ramp(_RasterStyle):
    """One band on a ramp of `RAMPS`, stretched to the data unless `limits` are given; `diverging` centres on 0."""

    name: str = "viridis"
    band: int = 1
    limits: tuple[float, float] | None = None

    def renderer(self, file: RasterFile) -> Any:
        if self.limits:
            low, high = self.limits
        else:
            low, high = stretch(file.written(self.band - 1), centred=self.name == "diverging")
            digits = 2 - int(np.floor(np.log10(high - low)))  # the legend shows every digit that it is given
            low, high = round(low, digits), round(high, digits)
        colours = [QColor(colour) for colour in RAMPS[self.name]]
        shares = np.linspace(0, 1, len(colours)).tolist()
        stops = [QgsGradientStop(share, colour) for share, colour in zip(shares[1:-1], colours[1:-1], strict=True)]
        function = QgsColorRampShader(low, high, QgsGradientColorRamp(colours[0], colours[-1], False, stops))
        levels = [low + share * (high - low) for share in shares]
        function.setColorRampItemList(
            [QgsColorRampShader.ColorRampItem(v, colour, f"{v:.4g}") for v, colour in zip(levels, colours, strict=True)]
        )
        shader = QgsRasterShader(low, high)
        shader.setRasterShaderFunction(function)
        renderer = QgsSingleBandPseudoColorRenderer(None, self.band)
        renderer.setClassificationMin(low)
        renderer.setClassificationMax(high)
        renderer.setShader(shader)
        return renderer


@dataclass(frozen=True)
class Palette(_RasterStyle):
    """Class codes, each with its label and colour."""

    classes: Mapping[int, tuple[str, str]]
    band: int = 1

    @classmethod
    def of(cls, legend: Mapping[int, str]) -> "Palette":
        """Distinct colours for a legend from code to label."""
        return cls(dict(zip(legend, zip(legend.values(), class_colours(len(legend)), strict=True), strict=True)))

    def renderer(self, file: RasterFile) -> Any:
        entry = QgsPalettedRasterRenderer.Class
        classes = [entry(int(code), QColor(colour), label) for code, (label, colour) in self.classes.items()]
        return QgsPalettedRasterRenderer(None, self.band, classes)


def _symbol(layer: Any, colour: str) -> Any:
    symbol = QgsSymbol.defaultSymbol(layer.geometryType())
    symbol.setColor(QColor(colour))
    return symbol


@dataclass(frozen=True)
class Graduated:
    """Features coloured by a numeric field, in equal steps over the stretched data."""

    field: str
    ramp: str = "viridis"

    def apply(self, layer: Any) -> None:
        index = layer.fields().lookupField(self.field)
        if not layer.isSpatial() or index < 0:
            return
        values = np.array([value for value in layer.uniqueValues(index, 100_000) if isinstance(value, (int, float))])
        if len(values):
            colours = RAMPS[self.ramp]
            edges = np.linspace(*stretch(values, centred=self.ramp == "diverging"), len(colours) + 1).tolist()
            edges[0], edges[-1] = min(edges[0], layer.minimumValue(index)), max(edges[-1], layer.maximumValue(index))
            ranges = [
                QgsRendererRange(low, high, _symbol(layer, colour), f"{low:.3g} to {high:.3g}")
                for low, high, colour in zip(edges[:-1], edges[1:], colours, strict=True)
            ]
            layer.setRenderer(QgsGraduatedSymbolRenderer(self.field, ranges))


@dataclass(frozen=True)
class Categorised:
    """Features coloured by class: `colours` maps each value to its colour, or is left to be chosen."""

    field: str
    colours: Mapping[Any, str] | None = None

    def apply(self, layer: Any) -> None:
        index = layer.fields().lookupField(self.field)
        if layer.isSpatial() and index >= 0:
            values = sorted(layer.uniqueValues(index, 500), key=str)
            colours = self.colours or dict(zip(values, class_colours(len(values)), strict=True))
            categories = [QgsRendererCategory(v, _symbol(layer, colour), str(v)) for v, colour in colours.items()]
            layer.setRenderer(QgsCategorizedSymbolRenderer(self.field, categories))


class _Styler(QgsProcessingLayerPostProcessorInterface):
    def __init__(self, style: Style) -> None:
        super().__init__()
        self._style = style

    def postProcessLayer(self, layer: Any, context: Any, feedback: Any) -> None:
        try:
            self._style.apply(layer)
            layer.triggerRepaint()
        except Exception as error:  # the result is sound whatever became of its colours
            feedback.pushWarning(f"'{layer.name()}' could not be styled: {error}")


# QGIS silently skips a post-processor that Python has let go of.
_STYLERS: deque[_Styler] = deque(maxlen=5000)


def apply_when_loaded(details: Any, style: Style) -> None:
    """Have QGIS style a layer that it loads at the end of the run."""
    _STYLERS.append(_Styler(style))
    details.setPostProcessor(_STYLERS[-1])
