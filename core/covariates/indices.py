"""Spectral indices, each written once, as the formula that the help shows."""

import ast
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ..arrays import Floats

_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
}


@dataclass(frozen=True)
class Index:
    """`formula` is arithmetic on the reflectances named in `sensors.ROLES`."""

    key: str
    label: str
    formula: str

    @cached_property
    def _tree(self) -> ast.expr:
        return ast.parse(self.formula, mode="eval").body

    @cached_property
    def roles(self) -> set[str]:
        return {node.id for node in ast.walk(self._tree) if isinstance(node, ast.Name)}

    def compute(self, reflectance: Mapping[str, Floats]) -> Floats:
        """Not finite where a band is nodata or a denominator is zero."""

        def value(node: Any) -> Any:
            if isinstance(node, ast.BinOp):
                return _OPERATORS[type(node.op)](value(node.left), value(node.right))
            return reflectance[node.id] if isinstance(node, ast.Name) else node.value

        return value(self._tree)


INDICES = {
    row.key: row
    for row in (
        Index("ndvi", "normalised difference vegetation index", "(nir - red) / (nir + red)"),
        Index("savi", "soil-adjusted vegetation index", "1.5 * (nir - red) / (nir + red + 0.5)"),
        Index("evi", "enhanced vegetation index", "2.5 * (nir - red) / (nir + 6 * red - 7.5 * blue + 1)"),
        Index("ndwi_mcfeeters", "open water", "(green - nir) / (green + nir)"),
        Index("ndwi_gao", "moisture, also called NDMI", "(nir - swir1) / (nir + swir1)"),
        Index("bsi", "bare soil index", "(swir1 + red - nir - blue) / (swir1 + red + nir + blue)"),
        Index("mtci", "terrestrial chlorophyll index", "(re2 - re1) / (re1 - red)"),
        Index("s2rep", "red-edge position in nm", "705 + 35 * ((re3 + red) / 2 - re1) / (re2 - re1)"),
        Index("ireci", "inverted red-edge chlorophyll index", "(re3 - red) * re2 / re1"),
        Index("savired", "SAVI on the red edge", "1.5 * (nir - re1) / (nir + re1 + 0.5)"),
        Index("mcari", "modified chlorophyll absorption ratio", "(re1 - red - 0.2 * (re1 - green)) * re1 / red"),
        Index("mcari_re", "MCARI on the red edge", "(re2 - re1 - 0.2 * (re2 - green)) * re2 / re1"),
        Index("osavi", "optimised SAVI", "1.16 * (nir - red) / (nir + red + 0.16)"),
        Index("osavi_re", "OSAVI on the red edge", "1.16 * (re2 - re1) / (re2 + re1 + 0.16)"),
        Index("msr", "modified simple ratio", "(nir / red - 1) / (nir / red + 1) ** 0.5"),
        Index("msr_re", "MSR on the red edge", "(re2 / re1 - 1) / (re2 / re1 + 1) ** 0.5"),
        Index("psri", "plant senescence reflectance index", "(red - blue) / re2"),
        Index("psri_green", "PSRI with green for blue", "(red - green) / re2"),
        Index("rendvi", "red-edge NDVI", "(re2 - re1) / (re2 + re1)"),
        Index("rendvi_b8", "red-edge NDVI with near infrared", "(nir - re1) / (nir + re1)"),
        Index("mndvi", "modified red-edge NDVI", "(re2 - re1) / (re2 + re1 - 2 * blue)"),
        Index("mndvi_b7", "NDVI with the third red-edge band", "(re3 - red) / (re3 + red)"),
    )
}
GENERAL_INDICES = ("ndvi", "savi", "evi", "ndwi_mcfeeters", "ndwi_gao", "bsi")
