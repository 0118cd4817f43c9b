"""Horizons from a table: which profile each belongs to, how deep it lies, and what is wrong with it."""

import re
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from .. import job
from ..arrays import Array, Floats, Integers
from ..errors import InputError, listing
from ..raster import Frame
from ..tables.cells import read_range
from ..tables.numbers import distinct
from ..tables.reader import IDENTIFIER
from ..tables.table import Table, is_text, name_key
from .profiles import PROFILE_NAME

GLOBAL_SOIL_MAP = "0-5, 5-15, 15-30, 30-60, 60-100, 100-200"
CENTIMETRES = {"cm": 1.0, "m": 100.0, "mm": 0.1, "in": 2.54}
TOP_NAMES = ("top", "upper", "upper depth", "top depth", "depth top", "depth from", "from", "hzdept", "depth")
BOTTOM_NAMES = ("bottom", "lower", "lower depth", "bottom depth", "depth bottom", "depth to", "to", "hzdepb")
POINT_THICKNESS = 1.0  # cm, given to a sample taken at one depth
WIDEST_PROFILE = 100.0  # m


@dataclass(frozen=True)
class Horizons:
    """The usable rows of a table, sorted by profile and depth. Depths are centimetres below the surface.

    `rows` are the table's rows, `profile` numbers from 0, and `first_rows` and `names` have an entry for each profile.
    `findings` holds, for each fault, the profiles or rows that have it.
    """

    rows: Integers
    profile: Integers
    top: Floats
    bottom: Floats
    first_rows: Integers
    names: Array
    findings: dict[str, list[str]] = field(default_factory=dict)


def parse_depths(text: str) -> Floats:
    """(intervals, 2) from ranges such as '0-30, 30-60', or from boundaries such as '0, 30, 60'."""
    items = re.split(r"[,;\s]+", re.sub(r"\s*([-\u2013])\s*", r"\1", text.lower().replace("cm", "")).strip(",; "))
    try:
        pairs = np.array(list(pairwise(map(float, items))))
    except ValueError:
        pairs = np.array([read_range(item) for item in items])
    if not len(pairs) or not np.isfinite(pairs).all() or (pairs[:, 0] >= pairs[:, 1]).any() or len(pairs) > 200:
        raise InputError(
            f"The depths '{text}' cannot be read. Give up to 200 intervals in centimetres, such as '0-30, 30-60'."
        )
    return np.array(list(dict.fromkeys(map(tuple, pairs))))


def find_horizons(table: Table, profile: str = "", top: str = "", bottom: str = "", unit: str = "auto") -> Horizons:
    """Read the profiles and depths. With no `profile` field, profiles are told apart by their locations.

    `top` may hold ranges such as '0-30'. Depth fields that are not given are looked for under their usual names.
    """
    upper, lower = _depths(table, top, bottom, unit)
    labels = _profile_labels(table, profile)
    faults = {
        "have no profile": labels == "",
        "have no top or no bottom": np.isnan(upper) | np.isnan(lower),
        "have their top below their bottom": upper > lower,
    }
    findings = {
        f"rows {fault} and are left out": [table.row_name(row) for row in np.flatnonzero(flags).tolist()]
        for fault, flags in faults.items()
    }
    rows = np.flatnonzero(~np.any(list(faults.values()), axis=0))
    if not len(rows):
        reason = max(faults, key=lambda fault: faults[fault].sum())
        raise InputError(
            f"'{table.name}' has no usable horizons: its rows {reason}. Check the profile and depth fields."
        )
    labels = labels[rows] if profile else _told_apart(table.take(rows), labels[rows], upper[rows], lower[rows])
    names, number = distinct(labels)
    first_rows: Integers = rows[np.unique(number, return_index=True)[1]]
    if table.xy is not None:
        first_rows = _located_rows(table, rows, number, first_rows, names)
    order = np.lexsort((lower[rows], upper[rows], number))
    rows, number = rows[order], number[order]
    upper, lower = upper[rows], np.where(lower[rows] == upper[rows], upper[rows] + POINT_THICKNESS, lower[rows])

    step = np.where(number[1:] == number[:-1], upper[1:] - _reached(number, lower), 0)
    for fault, flags in (
        ("profiles have horizons that overlap, where their mean is used", step < -0.01),
        ("profiles have gaps between horizons", step > 0.01),
    ):
        findings[fault] = [names[at] for at in np.unique(number[1:][flags])]
    findings = {fault: where for fault, where in findings.items() if where}
    for fault, where in findings.items():
        job.warn(f"{len(where):,} {fault}: {listing(where, 10)}.")
    return Horizons(rows, number, upper, lower, first_rows, np.array(names, object), findings)


def _profile_labels(table: Table, profile: str) -> Array:
    if profile:
        return table.labels(profile)
    if table.xy is None:
        raise InputError(f"'{table.name}' has no locations, so give the field that names each profile (GROUP_FIELD).")
    return np.array([f"{x:.12g} {y:.12g}" if np.isfinite(x) else "" for x, y in table.xy.tolist()])


def _reached(number: Integers, lower: Floats) -> Floats:
    """For each sorted horizon but the last, the greatest depth so far in its profile."""
    return np.maximum.accumulate(lower + number * 1e7)[:-1] - number[:-1] * 1e7


def _doubled(number: Integers, upper: Floats, lower: Floats) -> Integers:
    """The profiles that hold a depth twice, in horizons with one top or one within another, as two profiles would."""
    order = np.lexsort((lower, upper, number))
    number, upper, lower = number[order], upper[order], lower[order]
    reached = _reached(number, lower)
    within = (upper[1:] < reached - 0.01) & (lower[1:] < reached + 0.01)
    return np.unique(number[1:][(number[1:] == number[:-1]) & (within | (upper[1:] == upper[:-1]))])


def _told_apart(table: Table, places: Array, upper: Floats, lower: Floats) -> Array:
    """The rows' places as the names of their profiles, with an identifier where one place seems to have several.

    That is a field which names profiles, or else one that separates some here and is constant at every other place.
    """
    place = distinct(places)[1]
    if not len(doubled := _doubled(place, upper, lower)):
        return places
    shared = np.isin(place, doubled)
    named = [name for name in table.columns if PROFILE_NAME.fullmatch(name_key(name))]
    for name in named + [name for name in table.columns if IDENTIFIER.fullmatch(name_key(name))]:
        labels = table.labels(name)
        both = np.char.add(np.char.add(labels, " at "), places)
        number = distinct(both)[1]
        constant = len(np.unique(number[~shared])) == len(np.unique(place[~shared])) and number.max() + 1 < len(number)
        separates = len(_doubled(number, upper, lower)) < len(doubled)
        if (labels[shared] != "").all() and (name in named or (constant and separates)):
            job.log(f"At {len(doubled):,} locations a depth occurs twice, so '{name}' tells the profiles there apart.")
            return np.where(shared, both, places)
    rows = [table.row_name(row) for row in np.flatnonzero(place == doubled[0]).tolist()]
    raise InputError(
        f"At {len(doubled):,} locations of '{table.name}' a depth occurs twice, so there may be several profiles, "
        f"first in {listing(rows, 12)}. Give a field that names each profile (GROUP_FIELD), adding one if need be. "
        "Replicates under one name are averaged."
    )


def _located_rows(table: Table, rows: Integers, number: Integers, first_rows: Integers, names: list[str]) -> Integers:
    """Each profile's first row with a location. One name for two places would blend two soils, and is refused."""
    xy = np.asarray(table.xy)
    placed = np.isfinite(xy[rows, 0])
    first_rows[number[placed][::-1]] = rows[placed][::-1]
    rows, number = rows[placed], number[placed]
    if (xy[rows] != xy[first_rows[number]]).any():
        metres = Frame.around(xy[rows], table.crs).to_metres(xy, table.crs)
        apart = np.hypot(*(metres[rows] - metres[first_rows[number]]).T) > WIDEST_PROFILE
        if apart.any():
            raise InputError(
                f"The profiles {listing([names[at] for at in np.unique(number[apart])], 5)} of '{table.name}' have "
                f"horizons more than {WIDEST_PROFILE:g} m apart. Give each profile its own name, or leave the profile "
                "field empty to group the horizons by location."
            )
    return first_rows


def _depths(table: Table, top: str, bottom: str, unit: str) -> tuple[Floats, Floats]:
    top = top or next((name for name in TOP_NAMES if table.has(name)), "")
    if not top:
        raise InputError(f"Give the field with each horizon's top (TOP_FIELD), one of {listing(table.columns, 40)}.")
    top = table.find(top)
    if not bottom and is_text(table.columns[top]) and not table.is_numeric(top):
        texts, index = distinct(table.labels(top))
        upper, lower = np.array([read_range(text) for text in texts])[index].T
    else:
        bottom = bottom or next((name for name in BOTTOM_NAMES if table.has(name)), "")
        if not bottom:
            raise InputError("Give the field with each horizon's bottom (BOTTOM_FIELD), or ranges such as '0-30'.")
        upper, lower = table.numbers(top).values, table.numbers(bottom).values
    if not (upper > 0).any() and not (lower > 0).any():  # written as heights
        upper, lower = np.abs(upper), np.abs(lower)
    if unit == "auto":
        unit = _unit_of(top, np.fmax.reduce(lower))
    # Rounding removes the float32 dust that would otherwise show as gaps and overlaps.
    upper, lower = (np.round(depth * CENTIMETRES[unit], 3) for depth in (upper, lower))
    return np.where(np.abs(upper) < 1e6, upper, np.nan), np.where(np.abs(lower) < 1e6, lower, np.nan)


def _unit_of(name: str, deepest: float) -> str:
    if stated := set(re.findall(r"[a-z]+", name_key(name))) & {"cm", "m", "mm"}:
        return stated.pop()
    if deepest < 5:
        job.warn(f"The deepest horizon ends at {deepest:g}, so depths are taken as metres. If not, set DEPTH_UNIT.")
        return "m"
    return "cm"


def without_overlaps(
    profile: Integers, top: Floats, bottom: Floats, values: Floats
) -> tuple[Integers, Floats, Floats, Floats]:
    """Sorted horizons cut at every boundary, each piece with the mean (n, k) `values` of those that cover it."""
    clashes = np.unique(profile[1:][(profile[1:] == profile[:-1]) & (top[1:] < bottom[:-1])])
    sound = ~np.isin(profile, clashes)
    parts = [(profile[sound], top[sound], bottom[sound], values[sound])]
    for number, start, stop in zip(clashes, *np.searchsorted(profile, [clashes, clashes + 1]), strict=True):
        job.checkpoint()
        edges = np.unique([top[start:stop], bottom[start:stop]])
        change = np.zeros((len(edges), values.shape[1] + 1))
        counted = np.column_stack([values[start:stop], np.ones(stop - start)])
        np.add.at(change, np.searchsorted(edges, top[start:stop]), counted)
        np.subtract.at(change, np.searchsorted(edges, bottom[start:stop]), counted)
        sums = np.cumsum(change, axis=0)[:-1]
        held = sums[:, -1] > 0.5
        parts.append(
            (np.full(held.sum(), number), edges[:-1][held], edges[1:][held], sums[held, :-1] / sums[held, -1:])
        )
    profile, top, bottom, values = (np.concatenate(part) for part in zip(*parts, strict=True))
    order = np.lexsort((top, profile))
    return profile[order], top[order], bottom[order], values[order]
