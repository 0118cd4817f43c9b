"""The settings that a learner accepts, the ranges that tuning searches, and the text that users type."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..errors import InputError, listing
from .base import Learner, Settings

WORDS = {"none": None, "null": None, "true": True, "false": False}


@dataclass(frozen=True)
class Option:
    """One setting: its default, the closed ranges of whole and real numbers that it takes, and its other values."""

    default: Any
    whole: tuple[int, int] | None = None
    real: tuple[float, float] | None = None
    words: tuple[Any, ...] = ()

    def checked(self, name: str, value: Any) -> Any:
        """The value in the type that the library expects."""
        if any(type(value) is type(word) and value == word for word in self.words):
            return value
        if isinstance(value, (int, float)) and not isinstance(value, bool) and math.isfinite(value):
            is_real = self.real is not None and self.real[0] <= value <= self.real[1]
            is_whole = self.whole is not None and self.whole[0] <= value <= self.whole[1] and value == int(value)
            # As in scikit-learn, 1 is a count and 1.0 is a share.
            if is_whole and not (is_real and isinstance(value, float)):
                return int(value)
            if is_real:
                return float(value)
        raise InputError(f"The setting '{name}' cannot be '{value}'. It takes {self.describe()}.")

    def describe(self) -> str:
        """The valid values in words."""
        parts = [f"a whole number from {self.whole[0]:,} to {self.whole[1]:,}"] if self.whole else []
        parts += [f"a number from {self.real[0]:g} to {self.real[1]:g}"] if self.real else []
        return " or ".join(parts + [f"'{word}'" for word in self.words])


@dataclass(frozen=True)
class Range:
    """The interval in which tuning searches a setting: whole numbers if both ends are. A tuple lists choices."""

    low: float
    high: float
    log: bool = False


def resolve(options: Mapping[str, Option], settings: Settings, **automatic: Any) -> dict[str, Any]:
    """Every option's value: the given one, checked, or else its default. `automatic` says what 'auto' stands for."""
    if unknown := [name for name in settings if name not in options]:
        valid = f"Its settings are {listing(options, 40)}" if options else "It has no settings"
        raise InputError(f"The learner has no setting {listing(unknown)}. {valid}.")
    chosen = {
        name: option.checked(name, settings[name]) if name in settings else option.default
        for name, option in options.items()
    }
    return chosen | {name: value for name, value in automatic.items() if chosen[name] == "auto"}


def parse_settings(text: str, learner: Learner) -> dict[str, Any]:
    """Read `name=value, name=value` for this learner. Semicolons and line breaks separate too."""
    settings: dict[str, Any] = {}
    for item in filter(None, map(str.strip, text.replace(";", ",").replace("\n", ",").split(","))):
        name, _, value = (part.strip() for part in item.partition("="))
        if not name or not value:
            raise InputError(
                f"Cannot read '{item}' in the learner's settings. Write name=value, name=value, with a decimal point "
                "in numbers: for example max_depth=4, learning_rate=0.05."
            )
        if name in settings:
            raise InputError(f"The setting '{name}' is given twice. Keep one.")
        settings[name] = _typed(value.strip("'\""))
    checked = resolve(learner.options, settings)
    return {name: checked[name] for name in settings}


def format_settings(settings: Settings) -> str:
    """The text that `parse_settings` reads, with real numbers to four digits."""
    rounded = {name: float(f"{value:.4g}") if isinstance(value, float) else value for name, value in settings.items()}
    return ", ".join(f"{name}={value}" for name, value in rounded.items())


def _typed(text: str) -> Any:
    for kind in (int, float):
        try:
            return kind(text)
        except ValueError:
            continue
    return WORDS.get(text.lower(), text)
