"""Coordinate reference systems, given as WKT or as 'EPSG:n', always with x (east, longitude) first."""

import threading
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from ..arrays import Floats
from ..errors import InputError
from ..libraries import osgeo
from ..storable import storable

SCALE_TOLERANCE = 0.01


def reference(crs: str) -> Any:
    """GDAL's object for a CRS, for use on the calling thread."""
    return _reference(crs, threading.get_ident())


@lru_cache(maxsize=64)
def _reference(crs: str, _thread: int) -> Any:
    result = osgeo.osr.SpatialReference()
    # SetFromUserInput would also open a file or an address, which a saved model must not be able to ask for.
    try:
        failed = result.ImportFromEPSG(int(crs[5:])) if crs.upper().startswith("EPSG:") else result.ImportFromWkt(crs)
    except (RuntimeError, ValueError):
        failed = True
    if failed:
        raise InputError(f"'{crs[:80]}' is not a coordinate reference system that GDAL knows.")
    result.SetAxisMappingStrategy(osgeo.osr.OAMS_TRADITIONAL_GIS_ORDER)
    return result


@lru_cache(maxsize=256)
def same_crs(first: str, second: str) -> bool:
    """Whether coordinates mean the same in both. An empty CRS is taken to match any."""
    return not first or not second or first == second or bool(reference(first).IsSame(reference(second)))


def crs_name(crs: str) -> str:
    """A short name for messages."""
    if not crs:
        return "no CRS"
    system = reference(crs)
    code = system.GetAuthorityCode(None)
    return f"{system.GetName()} ({system.GetAuthorityName(None)}:{code})" if code else str(system.GetName())


def is_geographic(crs: str) -> bool:
    """Whether coordinates are in degrees."""
    return bool(crs and reference(crs).IsGeographic())


def metres_per_unit(crs: str) -> float:
    """The length of a projected CRS's unit; 1 where there is no CRS."""
    return float(reference(crs).GetLinearUnits()) if crs else 1.0


def geographic_crs(crs: str) -> str:
    """The longitude and latitude on this CRS's own datum, so that no datum shift is involved."""
    return str(reference(crs).CloneGeogCS().ExportToWkt())


@lru_cache(maxsize=64)
def _transformation(source: str, target: str, _thread: int) -> Any:
    return osgeo.osr.CreateCoordinateTransformation(reference(source), reference(target))


def transform(xy: Floats, source: str, target: str) -> Floats:
    """(n, 2) coordinates in another CRS; NaN where they have no place in it."""
    if same_crs(source, target):
        return xy
    result = np.full((len(xy), 2), np.nan)
    rows = np.flatnonzero(np.isfinite(xy).all(axis=1))
    if is_geographic(source):
        rows = rows[np.abs(xy[rows, 1]) <= 90]
    osgeo.gdal.PushErrorHandler("CPLQuietErrorHandler")
    try:
        if len(rows):
            _transform_rows(_transformation(source, target, threading.get_ident()), xy, rows, result)
    except (RuntimeError, AttributeError) as error:  # GDAL raises or returns None, as the host has set it up
        raise InputError(f"Coordinates cannot be converted from {crs_name(source)} to {crs_name(target)}.") from error
    finally:
        osgeo.gdal.PopErrorHandler()
    result[~np.isfinite(result).all(axis=1)] = np.nan
    return result


def _transform_rows(transformation: Any, xy: Floats, rows: Any, result: Floats) -> None:
    try:
        result[rows] = np.array(transformation.TransformPoints(xy[rows].tolist()))[:, :2]
    except RuntimeError:  # one impossible point fails the whole call
        if len(rows) > 1:
            for half in np.array_split(rows, 2):
                _transform_rows(transformation, xy, half, result)


def ground_scale(xy: Floats, crs: str) -> Floats:
    """(n, 2) metres on the ellipsoid for one CRS unit along x and along y, at each point."""
    if not crs or not (reference(crs).IsGeographic() or reference(crs).IsProjected()):
        return np.full((len(xy), 2), metres_per_unit(crs))
    system, geographic = reference(crs), geographic_crs(crs)
    step = 1e-4 if is_geographic(crs) else 10.0
    squared_eccentricity = 1 - (system.GetSemiMinor() / system.GetSemiMajor()) ** 2
    scales = []
    for offset in np.eye(2) * step / 2:
        start, end = (transform(xy + sign * offset, crs, geographic) * system.GetAngularUnits() for sign in (-1, 1))
        latitude = (start[:, 1] + end[:, 1]) / 2
        w = 1 - squared_eccentricity * np.sin(latitude) ** 2
        east = ((end[:, 0] - start[:, 0] + np.pi) % (2 * np.pi) - np.pi) * np.cos(latitude) / np.sqrt(w)
        north = (end[:, 1] - start[:, 1]) * (1 - squared_eccentricity) / w**1.5
        scales.append(system.GetSemiMajor() * np.hypot(east, north) / step)
    return np.column_stack(scales)


def is_true_to_scale(xy: Floats, crs: str) -> bool:
    """Whether a projected CRS's lengths are within 1 % of those on the ground at all of these points."""
    return not is_geographic(crs) and not np.any(
        np.abs(ground_scale(xy, crs) / metres_per_unit(crs) - 1) > SCALE_TOLERANCE
    )


@storable
@dataclass(frozen=True)
class Frame:
    """The plane that a model measures in: coordinates in `crs`, times `unit`, are metres."""

    crs: str
    unit: float = 1.0

    @classmethod
    def around(cls, xy: Floats, crs: str) -> "Frame":
        """The CRS itself where it is true to scale, so that results match other tools; else a local projection."""
        extremes = xy[np.concatenate([xy.argmin(axis=0), xy.argmax(axis=0), [len(xy) // 2]])]
        if is_true_to_scale(extremes, crs):
            return cls(crs, metres_per_unit(crs))
        geographic = geographic_crs(crs)
        angles = transform(extremes, crs, geographic) * reference(crs).GetAngularUnits()
        longitude = np.degrees(np.angle(np.nanmean(np.exp(1j * angles[:, 0]))))  # right across the date line
        latitude = np.degrees(np.nanmin(angles[:, 1]) + np.nanmax(angles[:, 1])) / 2
        local = reference(geographic).Clone()
        local.SetProjCS("Local azimuthal equidistant")
        local.SetAE(float(latitude), float(longitude), 0, 0)
        return cls(local.ExportToWkt())

    def to_metres(self, xy: Floats, crs: str) -> Floats:
        """Coordinates in `crs` as metres in this plane."""
        return transform(xy, crs, self.crs) * self.unit

    def from_metres(self, xy: Floats, crs: str) -> Floats:
        """Metres in this plane as coordinates in `crs`."""
        return transform(xy / self.unit, self.crs, crs)
