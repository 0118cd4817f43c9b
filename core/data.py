"""Sites have locations and covariates; samples are sites with a target."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from .arrays import Array, Flags, Floats, Integers
from .errors import InputError


@dataclass(frozen=True)
class Sites:
    """Places to predict at.

    `xy` is (n, 2) in metres, or None for a table without coordinates. `columns` holds one complete array for each
    covariate: numbers, or for a class covariate its codes or its text labels.
    """

    xy: Floats | None
    columns: Mapping[str, Array] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.xy if self.xy is not None else next(iter(self.columns.values()), ()))

    def take(self, rows: Array | slice) -> "Sites":
        """The sites at these rows."""
        xy = None if self.xy is None else self.xy[rows]
        return Sites(xy, {name: column[rows] for name, column in self.columns.items()})


@dataclass(frozen=True)
class Samples:
    """Sites with a measured target.

    `target` is (n,) numbers, (n,) text labels, or (n, parts) for a composition. Rows with the same number in
    `groups` stay together in every split. `censored` has the target's shape; where it is set, the target is a
    detection limit that the true value lies below. `categorical` names the columns that hold classes.
    """

    sites: Sites
    target: Array
    groups: Integers
    censored: Flags
    categorical: frozenset[str] = frozenset()

    @classmethod
    def of(
        cls,
        sites: Sites,
        target: Array,
        groups: Array | None = None,
        censored: Flags | None = None,
        categorical: frozenset[str] = frozenset(),
    ) -> "Samples":
        """Samples whose groups join the rows that share a label in `groups` or a location."""
        flags = np.zeros(np.shape(target), bool) if censored is None else censored
        return cls(sites, np.asarray(target), link_rows(len(target), sites.xy, groups), flags, categorical)

    def __len__(self) -> int:
        return len(self.target)

    def take(self, rows: Array | slice) -> "Samples":
        """The samples at these rows."""
        return Samples(
            self.sites.take(rows), self.target[rows], self.groups[rows], self.censored[rows], self.categorical
        )

    def with_columns(self, columns: Mapping[str, Array]) -> "Samples":
        """The same samples with other covariates."""
        return replace(self, sites=Sites(self.sites.xy, columns))


def located(xy: Floats | None) -> Floats:
    """The locations, for a method that cannot do without."""
    if xy is None:
        raise InputError("This method needs the rows' locations. For a table, set X_FIELD, Y_FIELD and SAMPLE_CRS.")
    return xy


def location_ids(xy: Floats) -> Integers:
    """A number from 0 for each row, shared by the rows within the same millimetre."""
    rounded = np.round(xy, 3)
    return np.unique(rounded[:, 0] + 1j * rounded[:, 1], return_inverse=True)[1]


def link_rows(count: int, xy: Floats | None, labels: Array | None) -> Integers:
    """Number the sets of rows that are connected through a shared location or label."""
    keys = [] if xy is None else [location_ids(xy)]
    if labels is not None:
        keys.append(np.unique(labels, return_inverse=True)[1])
    group = np.arange(count)
    while True:
        before = group
        for key in keys:
            lowest = np.full(count, count)
            np.minimum.at(lowest, key, group)
            group = lowest[key]
        group = group[group]
        if np.array_equal(group, before):
            return np.unique(group, return_inverse=True)[1]


def label_of(value: object) -> str:
    """The text of a class, the same whether its code came as 2, 2.0 or '2'."""
    if isinstance(value, (float, np.floating)):
        return str(int(value)) if float(value).is_integer() else f"{value:.7g}"
    return str(value).strip()
