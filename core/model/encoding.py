"""Covariates as the matrix that a learner sees."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from ..arrays import Array, Floats, Integers
from ..data import Samples, Sites, label_of
from ..errors import InputError
from ..storable import require, storable

MOST_CLASSES = 250


@storable
@dataclass(frozen=True)
class Column:
    """One covariate. A class covariate has `classes` and their `shares` among the samples.

    With a `floor`, the logarithm is taken of values raised to at least that.
    """

    name: str
    classes: tuple[str, ...] = ()
    shares: tuple[float, ...] = ()
    floor: float | None = None

    def __post_init__(self) -> None:
        require(len(self.classes) == len(self.shares), "the classes do not match")

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(f"{self.name}={label}" for label in self.classes) or (self.name,)

    def class_numbers(self, values: Array) -> Integers:
        """Each value's place in `classes`; one past the end for a class that no sample has."""
        distinct, index = np.unique(values, return_inverse=True)
        known = {label.casefold(): number for number, label in enumerate(self.classes)}
        known |= {label: number for number, label in enumerate(self.classes)}
        labels = [label_of(value) for value in distinct]
        return np.array([known.get(label, known.get(label.casefold(), len(self.classes))) for label in labels])[index]


@storable
@dataclass(frozen=True)
class Encoding:
    """Numbers as they are or as logarithms, and a 0/1 column for each class.

    A class that no sample has is given the samples' class shares, which stands for an average class.
    """

    columns: tuple[Column, ...]

    @property
    def covariates(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    @property
    def categorical(self) -> frozenset[str]:
        return frozenset(column.name for column in self.columns if column.classes)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(name for column in self.columns for name in column.names)

    @property
    def sources(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns for _ in column.names)

    def keep(self, covariates: Collection[str]) -> "Encoding":
        """The encoding of only these covariates."""
        return Encoding(tuple(column for column in self.columns if column.name in covariates))

    def apply(self, sites: Sites, counts: Counter[str] | None = None) -> Floats:
        """(n, columns), column-major; float32 if the covariates are. Special cases are added to `counts`."""
        counts = Counter() if counts is None else counts
        numeric = {sites.columns[column.name].dtype for column in self.columns if not column.classes}
        widths = [len(column.classes) or 1 for column in self.columns]
        x = np.empty((sum(widths), len(sites)), np.result_type(np.float32, *numeric))
        for column, end, width in zip(self.columns, np.cumsum(widths), widths, strict=True):
            values = sites.columns[column.name]
            if column.classes:
                numbers = column.class_numbers(values)
                x[end - width : end] = np.column_stack([np.eye(width), column.shares])[:, numbers]
                unseen = int((numbers == width).sum())
                counts[f"have a class of '{column.name}' that no sample has, and were given the average class"] += (
                    unseen
                )
            elif column.floor is not None:
                x[end - 1] = np.log(np.maximum(values, column.floor))
                counts[f"have a '{column.name}' too small for a logarithm, raised to {column.floor:.3g}"] += int(
                    (values < column.floor).sum()
                )
            else:
                x[end - 1] = values
        return x.T


def fit_encoding(samples: Samples, logarithms: Collection[str] = ()) -> Encoding:
    """Learn the classes, and the floors of logarithms: half the least positive value."""
    columns = []
    for name, values in samples.sites.columns.items():
        if name in samples.categorical:
            distinct, counts = np.unique(values, return_counts=True)
            if len(distinct) > MOST_CLASSES:
                raise InputError(
                    f"The covariate '{name}' has {len(distinct):,} classes, and the limit is {MOST_CLASSES}. "
                    "If it holds measurements, name it in CONTINUOUS."
                )
            columns.append(Column(name, tuple(map(label_of, distinct)), tuple((counts / len(values)).tolist())))
        elif name in logarithms:
            if values.min() < 0:
                raise InputError(f"The covariate '{name}' has negative values, so its logarithm cannot be taken.")
            columns.append(Column(name, floor=float(values[values > 0].min(initial=values.max() or 1)) / 2))
        else:
            columns.append(Column(name))
    return Encoding(tuple(columns))
