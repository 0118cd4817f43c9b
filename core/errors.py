"""The errors that reach users as plain messages."""

from collections.abc import Iterable


class InputError(ValueError):
    """Something the user can mend. The message names the layer, field or row, and the way out."""


class MissingPackageError(InputError):
    """A Python package that this step needs is not installed."""


class CancelledError(Exception):
    """The user cancelled the run."""


def listing(items: Iterable[object], most: int = 20) -> str:
    """Quoted names for a message, cut short after `most`."""
    names = [f"'{item}'" for item in items]
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest
