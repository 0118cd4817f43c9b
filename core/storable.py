"""Marks the classes that a saved model may hold."""

from typing import Any, TypeVar

from .errors import InputError

Kind = TypeVar("Kind", bound=type)

STORABLE: dict[str, Any] = {}
NOT_SAVED = {"saved": False}  # the `metadata` of a field that is left out; it needs a default


def storable(kind: Kind) -> Kind:
    """Register a dataclass under its name, which thereby becomes part of the `.soilmodel` format.

    Its fields may be numbers, text, None, numeric arrays, other storables, and tuples or text-keyed dicts of those.
    Loading calls the constructor, so check in `__post_init__` whatever a compiled kernel indexes with.
    Keep derived arrays in a `functools.cached_property`: they are not saved.
    """
    if kind.__name__ in STORABLE and STORABLE[kind.__name__].__module__ != kind.__module__:
        raise TypeError(f"Two storable classes are called {kind.__name__}")
    STORABLE[kind.__name__] = kind
    return kind


def require(condition: object, what: str) -> None:
    """Refuse arrays that do not fit together, before a kernel can read out of bounds."""
    if not condition:
        raise InputError(f"The model is damaged: {what}.")
