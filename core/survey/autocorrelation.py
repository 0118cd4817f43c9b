"""Moran's I of a table's fields."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from .. import job
from ..arrays import Array, Floats, Integers
from ..data import located
from ..errors import InputError
from ..spatial.moran import CLUSTERS, Autocorrelation, GlobalMoran, LocalMoran
from .accounting import whole_column
from .description import Measurements


@dataclass(frozen=True)
class MoranSettings:
    """With a `distance` in metres, `neighbours` is not used."""

    neighbours: int
    distance: float | None
    permutations: int
    seed: int


@dataclass(frozen=True)
class FieldMoran:
    """What was found for one field, at the `rows` of the table that have a value and a location."""

    rows: Integers
    field: Autocorrelation
    overall: GlobalMoran
    local: LocalMoran | None


def examine(
    xy: Floats | None, variables: Sequence[Measurements], settings: MoranSettings, local: bool
) -> dict[str, FieldMoran]:
    """Test each variable, and with `local` find its clusters."""
    found, xy = {}, located(xy)
    for index, variable in enumerate(variables):
        rows = np.flatnonzero(np.isfinite(variable.values) & np.isfinite(xy).all(axis=1))
        try:
            field = Autocorrelation.of(xy[rows], variable.values[rows], settings.neighbours, settings.distance)
        except InputError as error:
            raise InputError(f"Field '{variable.name}': {error}") from error
        start, middle, end = (index + np.array([0, 0.5, 1])) / len(variables)
        with job.stage(f"Testing {variable.name}", start, middle):
            overall = field.overall(settings.permutations, settings.seed)
        with job.stage(f"Testing {variable.name}", middle, end):
            clusters = field.local(settings.permutations, settings.seed) if local else None
        job.log(
            f"'{variable.name}': I = {overall.index:.4f}, p = {overall.p_permutation:.2g}, {overall.pattern}. "
            f"{len(xy) - len(rows):,} rows without a value or a location are left out."
        )
        found[variable.name] = FieldMoran(rows, field, overall, clusters)
    return found


def score_columns(found: Mapping[str, FieldMoran]) -> dict[str, Array]:
    """The global statistics, a row for each field."""
    columns = {"field": np.array(list(found)), "n": np.array([len(one.field.values) for one in found.values()])}
    for key in ("index", "expected", "z", "p_analytic", "p_permutation", "pattern"):
        columns["morans_i" if key == "index" else key] = np.array([getattr(one.overall, key) for one in found.values()])
    return columns


def cluster_columns(found: Mapping[str, FieldMoran], count: int) -> dict[str, Array]:
    """The local statistics, as columns of a table of `count` rows."""
    columns: dict[str, Array] = {}
    for name, one in found.items():
        if local := one.local:
            values = {"i": local.index, "p": local.p, "q": local.adjusted, "cluster": np.array(CLUSTERS)[local.cluster]}
            columns |= {f"{name}_{key}": whole_column(column, one.rows, count) for key, column in values.items()}
    return columns
