"""Where the samples are, and which grid their map gets."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from .. import job
from ..arrays import Floats
from ..errors import InputError
from ..raster import Band, Grid, Outline, Stack
from ..raster.crs import crs_name, geographic_crs, is_geographic, reference, transform
from ..raster.grid import Bounds, bounds_of, transform_bounds

DEFAULT_SIDE = 500  # cells along the longer side of a map that has no raster to follow


@dataclass(frozen=True)
class GridSettings:
    """The user's choices. `extent` is a box and its CRS (empty: the grid's). `cell_size` is in the grid's units."""

    template: Grid | None = None
    extent: tuple[Bounds, str] | None = None
    cell_size: float | None = None
    mask: Outline | None = None


def plan_stack(bands: Sequence[Band], settings: GridSettings, bounds: Bounds | None = None, crs: str = "") -> Stack:
    """The bands on the output grid: the template's, else the finest band's, else one over the mask or `bounds`."""
    base = settings.template or (Stack.of(bands).grid if bands else None)
    crs = base.crs if base else crs or (settings.mask.crs if settings.mask else "")
    mask = settings.mask.to_crs(crs) if settings.mask else None
    box = transform_bounds(*settings.extent, crs) if settings.extent else None
    if box and not np.isfinite(box).all():
        raise InputError(f"EXTENT has no place in the map's CRS, {crs_name(crs)}. Add its CRS, as in [EPSG:4326].")
    size = settings.cell_size
    if size is not None and size <= 0:
        raise InputError("CELL_SIZE must be above 0. Leave it unset to have it chosen.")
    if base and not size:
        return Stack(bands, base.cropped(box) if box else base, mask)
    exact = box or (base.bounds if base else None)
    west, south, east, north = exact or (mask.bounds if mask else bounds) or _no_extent()
    width = height = size or _round_size(max(east - west, north - south) / DEFAULT_SIDE)
    if size and size >= 1 and is_geographic(crs):  # nobody maps soil in whole degrees
        height, width = size / 111_132, size / (111_320 * math.cos(math.radians((south + north) / 2)))
        job.log(f"The map is in degrees, so CELL_SIZE is taken as {size:g} metres.")
    if exact:
        return Stack(bands, Grid.covering(exact, crs, width, height), mask)
    margin = 0 if mask else 0.01  # a sample on the east or south edge would otherwise lie just outside
    lattice = Grid(crs, 0, 0, width, height, 1, 1)
    return Stack(bands, lattice.cropped((west, south - margin * height, east + margin * width, north)), mask)


def _no_extent() -> Bounds:
    raise InputError("There is nothing to take the map's grid from. Give COVARIATES, a TEMPLATE, an EXTENT or a MASK.")


def _round_size(size: float) -> float:
    """The next of 1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10(size or 1))
    return next(step * power for step in (1, 2, 5, 10) if step * power >= size)


def _within(xy: Floats, box: Bounds, margin: float = 0) -> float:
    """The share of the points that lie in the box."""
    return float(((xy >= np.array(box[:2]) - margin) & (xy <= np.array(box[2:]) + margin)).all(axis=1).mean())


def _could_be_degrees(xy: Floats) -> bool:
    return _within(xy, (-180, -90, 360, 90)) == 1


def resolve_crs(name: str, xy: Floats, crs: str, other: str) -> str:
    """The samples' CRS, or that of the rasters or mask (`other`) where they have none, checked against the numbers."""
    if not crs and other:
        job.log(f"'{name}' has no CRS, and is taken to have that of the other layers, {crs_name(other)}.")
        crs = other
    if not crs:
        if _could_be_degrees(xy):
            raise InputError(f"'{name}' has no CRS, and its coordinates could be degrees. Set SAMPLE_CRS.")
        job.warn(f"'{name}' has no CRS. Its coordinates are taken as metres, and the outputs have no CRS either.")
    elif is_geographic(crs) and not _could_be_degrees(xy):
        cause = "x and y are swapped" if _could_be_degrees(xy[:, ::-1]) else "they are projected, and the CRS is wrong"
        raise InputError(f"'{name}' is in {crs_name(crs)}, but its coordinates are not degrees. Most likely {cause}.")
    return crs


def check_area_of_use(name: str, xy: Floats, crs: str) -> None:
    """With no raster to compare with, catch the slips that put a survey where its CRS is not meant to be used."""
    area = reference(crs).GetAreaOfUse() if crs and not is_geographic(crs) else None
    if area is None or area.west_lon_degree >= area.east_lon_degree:
        return
    box = area.west_lon_degree, area.south_lat_degree, area.east_lon_degree, area.north_lat_degree
    xy = xy[:: max(len(xy) // 200, 1)]
    degrees = transform(xy, crs, geographic_crs(crs))
    fractional = (xy != xy.round()).any()
    if _could_be_degrees(xy) and fractional and (np.ptp(xy, axis=0).max() < 0.9 or _within(xy, box, 1) == 1):
        raise InputError(
            f"'{name}' is labelled {crs_name(crs)}, but its coordinates look like degrees of longitude and latitude. "
            "Set its CRS, or SAMPLE_CRS, to a geographic one such as EPSG:4326."
        )
    if _within(degrees, box, 10) == 0 and _within(transform(xy[:, ::-1], crs, geographic_crs(crs)), box, 1) == 1:
        raise InputError(f"'{name}' lies far outside the area of {crs_name(crs)}. Most likely x and y are swapped.")


def why_they_miss(name: str, xy: Floats, crs: str, grid: Grid, what: str) -> str:
    """The message for samples that all lie off `grid`, with the likely cause."""
    xy, box = xy[:: max(len(xy) // 200, 1)], grid.bounds
    causes = {
        "x and y are swapped": transform(xy[:, ::-1], crs, grid.crs),
        f"its coordinates are really in {crs_name(grid.crs)}": xy,
        "its coordinates are really degrees (EPSG:4326)": transform(xy, "EPSG:4326", grid.crs),
        "its coordinates are really degrees, with x and y swapped": transform(xy[:, ::-1], "EPSG:4326", grid.crs),
    }
    cause = next((text for text, moved in causes.items() if _within(moved, box) > 0.3), None)
    (west, south, east, north), (left, bottom, right, top) = bounds_of(xy), box
    return (
        f"No sample of '{name}' lies on {what}. "
        + (f"Most likely {cause}. " if cause else "Either they are of different places, or a CRS is wrong. ")
        + f"The samples span x {west:.8g} to {east:.8g}, y {south:.8g} to {north:.8g} in {crs_name(crs)}; "
        f"{what} x {left:.8g} to {right:.8g}, y {bottom:.8g} to {top:.8g} in {crs_name(grid.crs)}."
    )


def overlaps(xy: Floats, crs: str, grid: Grid, reach: float = 0) -> bool:
    """Whether any sample lies on the grid, or the grid within `reach` times the survey's size of the samples."""
    moved = transform(xy[:: max(len(xy) // 5000, 1)], crs, grid.crs)
    west, south, east, north = bounds_of(moved)
    return _within(moved, grid.bounds, reach * max(east - west, north - south)) > 0


def map_points(stack: Stack, count: int = 2000) -> Floats:
    """Points spread over the cells that will be mapped, in the grid's CRS."""
    stack = cropped_to_mask(replace(stack, bands=[band for band in stack.bands if not band.summary]))
    grid = stack.grid.coarsened(200)
    valid = Stack((), grid, stack.outline).inside(grid.whole)
    # Even a thinned read decodes a whole file, so on a large map a few files stand for all.
    for band in list({band.path: band for band in stack.bands}.values())[: max(50_000_000 // stack.grid.cells, 1)]:
        valid &= np.isfinite(replace(stack, bands=[band]).preview(200)[0][0])
    rows, columns = np.nonzero(valid)
    chosen = np.random.default_rng(0).permutation(len(rows))[:count]
    return grid.centres(rows[chosen], columns[chosen])


def cropped_to_mask(stack: Stack) -> Stack:
    """The part of the stack around its outline."""
    window = stack.outline and stack.grid.window_over(stack.outline.bounds).within(stack.grid.height, stack.grid.width)
    return replace(stack, grid=stack.grid.part(window)) if window else stack
