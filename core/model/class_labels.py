"""The user's class labels, and the numbers that stand for them in learners and rasters."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from ..arrays import Array, Integers

CODE = re.compile(r"0|-?[1-9][0-9]{0,8}")


def ordered_labels(labels: Iterable[str]) -> tuple[str, ...]:
    """The distinct labels, with whole numbers first and in numeric order."""
    return tuple(
        sorted(set(map(str, labels)), key=lambda text: (0, int(text), "") if CODE.fullmatch(text) else (1, 0, text))
    )


def class_numbers(labels: Array, classes: Sequence[str]) -> Integers:
    """The place of each label among `classes`, which must hold them all."""
    places = {label: number for number, label in enumerate(classes)}
    return np.array([places[str(label)] for label in labels], int)


def class_codes(classes: Sequence[str]) -> tuple[int, ...]:
    """The value of each class in a raster: its own label if all are whole numbers, else 1, 2, 3 and so on."""
    if all(CODE.fullmatch(label) for label in classes):
        return tuple(map(int, classes))
    return tuple(range(1, len(classes) + 1))


def typed_labels(labels: Array, classes: Iterable[str]) -> Array:
    """Labels for a field: whole numbers if all of `classes` are, else text."""
    return labels.astype(int) if all(CODE.fullmatch(label) for label in classes) else labels.astype(str)
