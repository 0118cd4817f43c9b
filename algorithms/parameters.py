"""A parameter is declared once, and knows how to define, check, read and describe itself.

Plain values are here, layers and files in `layers`, and outputs in `outputs`.
"""

import html
import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cache, cached_property
from typing import Any, ClassVar, Generic, TypeVar, cast

from qgis.core import (
    NULL,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterCrs,
    QgsProcessingParameterDefinition,
    QgsProcessingParameterEnum,
    QgsProcessingParameterField,
    QgsProcessingParameterNumber,
    QgsProcessingParameterString,
    QgsProperty,
)
from qgis.PyQt.QtCore import QCoreApplication

from ..core.errors import InputError, listing
from .conversions import wkt_of
from .run import Run

Value = TypeVar("Value", covariant=True)


@cache
def translate(text: str) -> str:
    """The text in the user's language, where a translation is installed."""
    return QCoreApplication.translate("soilmap", text) if text else ""


def is_unset(value: object) -> bool:
    """Dialogs, models and scripts each have their own way to leave a parameter out."""
    return value is None or (isinstance(value, (str, list, type(NULL))) and not value)


@dataclass(frozen=True, eq=False, repr=False)
class Parameter(Generic[Value]):
    """`name` is what scripts use, `label` what the dialog shows."""

    name: str
    label: str
    help: str
    _: KW_ONLY
    default: Any = None
    optional: bool = False
    advanced: bool = False

    is_output: ClassVar[bool] = False

    def define(self) -> Any:
        """QGIS's definition, with only the name set."""
        raise NotImplementedError

    def read(self, run: Run) -> Value:
        raise NotImplementedError

    def add_to(self, algorithm: Any) -> None:
        definition, flag = self.define(), QgsProcessingParameterDefinition.Flag
        definition.setDescription(translate(self.label))
        definition.setHelp(self._tooltip)
        if self.default is not None:
            definition.setDefaultValue(self.default)
        if self.optional:
            definition.setFlags(definition.flags() | flag.FlagOptional)
        if self.advanced:
            definition.setFlags(definition.flags() | flag.FlagAdvanced)
        algorithm.addParameter(definition)

    @cached_property
    def _tooltip(self) -> str:
        return html.escape(self.full_help(), quote=False)

    def full_help(self) -> str:
        return translate(self.help)

    def problem(self, definition: Any, value: Any, context: Any) -> str:
        """Why this value will not do, or nothing."""
        if is_unset(value):
            return "" if self.optional or self.default is not None else "a value is needed."
        return "" if definition.checkValueIsAcceptable(value, context) else self.complaint(value)

    def complaint(self, value: Any) -> str:
        return f"'{value}' is not a valid value."

    def given(self, run: Run) -> Any:
        """The value as it was passed, or the default; an expression from a model is evaluated."""
        value = run.parameters.get(self.name)
        if isinstance(value, QgsProperty):
            value = value.value(run.context.expressionContext(), self.default)[0]
        return self.default if is_unset(value) else value

    def describe(self, run: Run) -> str:
        """The value for a report or for metadata; empty if unset."""
        value = run[self]
        return "" if value is None else ", ".join(map(str, value)) if isinstance(value, tuple) else str(value)

    def files(self, run: Run) -> Sequence[str]:
        """The files that this parameter reads or writes."""
        return ()


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class _Quantity(Parameter[Value]):
    minimum: float | None = None
    maximum: float | None = None

    kind: ClassVar[type] = float

    def define(self) -> Any:
        types = QgsProcessingParameterNumber.Type
        definition = QgsProcessingParameterNumber(self.name, type=types.Double if self.kind is float else types.Integer)
        if self.minimum is not None:
            definition.setMinimum(self.minimum)
        if self.maximum is not None:
            definition.setMaximum(self.maximum)
        return definition

    def complaint(self, value: Any) -> str:
        limits = [
            f"{word} {end:g}"
            for word, end in (("at least", self.minimum), ("at most", self.maximum))
            if end is not None
        ]
        return f"'{value}' will not do. Give a number{' of ' if limits else ''}{' and '.join(limits)}."

    def read(self, run: Run) -> Value:
        value = self.given(run)
        try:
            number = None if value is None else self.kind(float(value))
            if number is None or (math.isfinite(number) and number == float(value)):
                return cast(Value, number)
        except (ValueError, OverflowError):
            pass
        raise InputError(f"{self.name}: '{value}' is not a {'whole ' if self.kind is int else ''}number.")


class Number(_Quantity[float]):
    """A number that has a default, or must be given."""


class Integer(_Quantity[int]):
    """A whole number that has a default, or must be given."""

    kind = int


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class OptionalNumber(_Quantity[float | None]):
    """A number, or None where it is not set."""

    optional: bool = True


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class OptionalInteger(_Quantity[int | None]):
    """A whole number, or None where it is not set."""

    optional: bool = True
    kind = int


class Flag(Parameter[bool]):
    """A switch. Give it a `default`."""

    def define(self) -> Any:
        return QgsProcessingParameterBoolean(self.name)

    def read(self, run: Run) -> bool:
        word = str(self.given(run)).strip().lower()
        if word not in ("true", "yes", "on", "1", "false", "no", "off", "0", "none"):  # QGIS itself takes 'no' for true
            raise InputError(f"{self.name}: '{word}' is neither true nor false.")
        return word in ("true", "yes", "on", "1")


class Text(Parameter[str]):
    """Free text; empty where it is not set."""

    def define(self) -> Any:
        return QgsProcessingParameterString(self.name)

    def read(self, run: Run) -> str:
        value = self.given(run)
        return "" if value is None else str(value).strip()


class Names(Parameter[tuple[str, ...]]):
    """Comma-separated text."""

    separator: ClassVar[str] = ","

    def define(self) -> Any:
        return QgsProcessingParameterString(self.name)

    def read(self, run: Run) -> tuple[str, ...]:
        value = self.given(run) or ()
        items = value if isinstance(value, (list, tuple)) else [value]
        return tuple(part.strip() for item in items for part in str(item).split(self.separator) if part.strip())


@dataclass(frozen=True, eq=False, repr=False)
class _Menu(Parameter[Value]):
    options: Mapping[str, str]  # each key, with a few words on it for the help

    multiple: ClassVar[bool] = False

    def define(self) -> Any:
        options = list(self.options)
        return QgsProcessingParameterEnum(
            self.name, options=options, allowMultiple=self.multiple, usesStaticStrings=True
        )

    def full_help(self) -> str:
        choices = (f"{key} ({translate(about).rstrip('.')})" if about else key for key, about in self.options.items())
        return f"{super().full_help()} Choices, by name: {'; '.join(choices)}."

    def complaint(self, value: Any) -> str:
        return f"'{value}' is not a choice. Give {'any' if self.multiple else 'one'} of {listing(self.options, 99)}."

    def problem(self, definition: Any, value: Any, context: Any) -> str:
        if is_unset(value) or isinstance(value, QgsProperty):
            return super().problem(definition, value, context)
        keys = self._keys(value)
        return "" if set(keys) <= set(self.options) and (self.multiple or len(keys) == 1) else self.complaint(value)

    def _keys(self, value: Any) -> tuple[str, ...]:
        items = [] if value is None else value if isinstance(value, (list, tuple)) else [value]
        words = [word.strip() for item in items for word in str(item).split(",") if word.strip()]
        spelling = {key.casefold(): key for key in self.options}
        return tuple(dict.fromkeys(spelling.get(word.casefold(), word) for word in words))

    def chosen(self, run: Run) -> tuple[str, ...]:
        keys = self._keys(self.given(run))
        if unknown := [key for key in keys if key not in self.options]:  # a model's steps skip `problem`
            raise InputError(f"{self.name}: {self.complaint(unknown[0])}")
        return keys


class Choice(_Menu[str]):
    """One key of `options`; empty where it is optional and not set."""

    def read(self, run: Run) -> str:
        return next(iter(self.chosen(run)), "")


class Choices(_Menu[tuple[str, ...]]):
    """Any keys of `options`, in the user's order. A `default` is a list."""

    multiple = True

    def read(self, run: Run) -> tuple[str, ...]:
        return self.chosen(run)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Field(Text):
    """A field of the layer `parent`. Any type will do, as every field of a CSV is text to QGIS."""

    parent: str = "INPUT"

    def define(self) -> Any:
        return QgsProcessingParameterField(self.name, parentLayerParameterName=self.parent)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fields(Names):
    """Several fields of the layer `parent`."""

    parent: str = "INPUT"
    separator = ";"

    def define(self) -> Any:
        return QgsProcessingParameterField(self.name, parentLayerParameterName=self.parent, allowMultiple=True)


class Crs(Parameter[str]):
    """A CRS as WKT; empty where it is not set."""

    def define(self) -> Any:
        return QgsProcessingParameterCrs(self.name)

    def _crs(self, run: Run) -> Any:
        return run.algorithm.parameterAsCrs(run.parameters, self.name, run.context)

    def read(self, run: Run) -> str:
        if isinstance(self.given(run), str) and not self._crs(run).isValid():
            raise InputError(f"{self.name}: '{self.given(run)}' is not a CRS. Write it as, say, EPSG:32633.")
        return wkt_of(self._crs(run))

    def describe(self, run: Run) -> str:
        return run[self] and str(self._crs(run).authid() or "custom")
