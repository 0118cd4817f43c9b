"""Descriptive statistics of a survey's fields. NaN is missing throughout."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .. import job
from ..arrays import Floats, Integers
from ..data import located, location_ids
from ..errors import InputError
from ..libraries import scipy
from ..raster import Frame
from ..tables.table import Table
from .accounting import Accounting
from .assembly import placed
from .covariates import field_names
from .placement import check_area_of_use

# Tukey's far fences, in interquartile ranges.
EXTREME = 3.0


@dataclass(frozen=True)
class Measurements:
    """One variable's value in every row, a non-detect standing at half its limit."""

    name: str
    values: Floats
    non_detects: int = 0

    @classmethod
    def of_fields(cls, table: Table, fields: Sequence[str]) -> list["Measurements"]:
        """Read each of these fields once, and log how its non-detects and unreadable cells were taken."""
        found = []
        for name in field_names(table, fields):
            values, censored, unreadable = table.numbers(name)
            if np.isnan(values).all():
                raise InputError(f"The field '{name}' of '{table.name}' holds no numbers. Choose another field.")
            if censored.any():
                job.warn(
                    f"'{name}': {censored.sum():,} non-detects count as half their limit, or as missing without one."
                )
            if unreadable.any():
                first = table.row_name(int(np.argmax(unreadable)))
                job.warn(
                    f"'{name}': {unreadable.sum():,} cells are not numbers and count as missing, first in {first}."
                )
            found.append(cls(name, np.where(censored, values / 2, values), int(censored.sum())))
        return found

    @property
    def present(self) -> Floats:
        return self.values[np.isfinite(self.values)]

    @cached_property
    def summary(self) -> dict[str, float]:
        """Counts, quartiles and moments. Skewness and excess kurtosis are corrected for the sample's size."""
        values = self.present
        count = len(values)
        low, first, median, third, high = np.percentile(values, [0, 25, 50, 75, 100]) if count else [np.nan] * 5
        mean, deviation = values.mean() if count else np.nan, values.std(ddof=1) if count > 1 else np.nan
        skewness, kurtosis = _shape((values - mean) / deviation) if count > 3 and high > low else (np.nan, np.nan)
        return {
            "count": count,
            "missing": len(self.values) - count,
            "non_detects": self.non_detects,
            "minimum": low,
            "q1": first,
            "median": median,
            "mean": mean,
            "q3": third,
            "maximum": high,
            "sd": deviation,
            "cv_percent": 100 * deviation / mean if low >= 0 and mean > 0 else np.nan,
            "skewness": skewness,
            "kurtosis": kurtosis,
            "extreme": int(np.sum(np.abs(values - (first + third) / 2) > (EXTREME + 0.5) * (third - first))),
        }


def _shape(z: Floats) -> tuple[float, float]:
    """Skewness and excess kurtosis of standardised values. Importing scipy.stats takes longer than a whole run."""
    n, squares = float(len(z)), z * z
    skewness = n * np.sum(squares * z) / ((n - 1) * (n - 2))
    return skewness, (n * (n + 1) * np.sum(squares**2) / (n - 1) - 3 * (n - 1) ** 2) / ((n - 2) * (n - 3))


def _ranks(values: Floats) -> Floats:
    """Ties share their mean rank."""
    _, index, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - (counts - 1) / 2)[index]


@dataclass(frozen=True)
class Correlation:
    """Pearson's and Spearman's coefficients over the rows that have both values, with two-sided p-values."""

    count: int
    pearson: float = np.nan
    pearson_p: float = np.nan
    spearman: float = np.nan
    spearman_p: float = np.nan

    @classmethod
    def of(cls, first: Floats, second: Floats) -> "Correlation":
        job.checkpoint()
        pairs = np.array([first, second])[:, np.isfinite(first) & np.isfinite(second)]
        count = pairs.shape[1]
        if count < 3 or not np.ptp(pairs, axis=1).all():
            return cls(count)
        pearson, spearman = np.corrcoef(pairs)[0, 1], np.corrcoef([_ranks(pair) for pair in pairs])[0, 1]
        p = scipy.special.betainc(count / 2 - 1, 0.5, 1 - np.square([pearson, spearman]))
        return cls(count, pearson, p[0], spearman, p[1])


def correlations(variables: Sequence[Measurements]) -> dict[tuple[int, int], Correlation]:
    """The correlation of each variable with each earlier one."""
    pairs = [(i, j) for i in range(len(variables)) for j in range(i)]
    found = job.parallel_map(lambda pair: Correlation.of(*(variables[index].values for index in pair)), pairs)
    return dict(zip(pairs, list(found), strict=True))


def in_metres(table: Table, raster_crs: str = "") -> tuple[Table, Floats | None]:
    """The table with a CRS that fits it, and its rows' locations in metres; None if it has none and needs none."""
    if table.xy is None and not raster_crs:
        return table, None
    table = placed(table, raster_crs, Accounting.of(len(table)))
    xy = located(table.xy)
    present = xy[np.isfinite(xy).all(axis=1)]
    check_area_of_use(table.name, present, table.crs)
    return table, Frame.around(present, table.crs).to_metres(xy, table.crs)


def shared_locations(xy: Floats) -> list[Integers]:
    """The rows of each location that has more than one."""
    rows = np.flatnonzero(np.isfinite(xy).all(axis=1))
    place = location_ids(xy[rows])
    repeated = np.flatnonzero(np.bincount(place)[place] > 1)
    order = repeated[np.argsort(place[repeated], kind="stable")]
    return np.split(rows[order], np.flatnonzero(np.diff(place[order])) + 1) if len(order) else []
