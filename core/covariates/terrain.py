"""Terrain attributes of a DEM file: the table of attributes, and the one pass that writes them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from .. import job
from ..arrays import Floats
from ..errors import InputError, listing
from ..raster.band import Band
from ..raster.grid import Window
from ..raster.tiles import Tile, map_tiles
from ..raster.writing import RasterFile
from . import flow, surroundings
from .dem import Dem, open_dem
from .filling import fill_sinks
from .surface import SHAPE_HALO, Shape, Surface
from .valleys import COARSENING, Flatness, Pyramid

DEFAULT_RADIUS_CELLS = 30
MAX_RADIUS_CELLS = 500
PATCH = 512  # cells a side: the arrays of a patch this size stay in the processor's cache


@dataclass(frozen=True)
class TerrainSettings:
    """`radius` is in metres, and unset means 30 cells. `z_unit` is a key of `dem.Z_UNITS`, and unset asks the band.

    `fill_sinks` fills the DEM behind elevation and the flow attributes; `fill_for_all` extends that to the rest.
    `flatness_slope` is the first slope threshold of MRVBF and MRRTF, in per cent.
    """

    fill_sinks: bool = True
    fill_for_all: bool = False
    radius: float | None = None
    z_unit: str | None = None
    flatness_slope: float = 16.0


@dataclass(frozen=True)
class Attribute:
    """One output band. `needs` names the steps over the whole DEM, or the margin, that it cannot do without."""

    key: str
    unit: str
    help: str
    compute: Callable[["Patch"], Floats]
    needs: tuple[str, ...] = ()


ATTRIBUTES = {
    row.key: row
    for row in (
        Attribute("elevation", "m", "height, with sinks filled", lambda at: at.elevation(), ("fill",)),
        Attribute("slope", "degree", "steepness", lambda at: at.shape.slope()),
        Attribute("aspect", "degree", "clockwise from north, -1 on flats", lambda at: at.shape.aspect()),
        Attribute("northness", "", "cosine of the aspect", lambda at: at.shape.northness),
        Attribute("eastness", "", "sine of the aspect", lambda at: at.shape.eastness),
        Attribute("horizontal_curvature", "1/m", "negative in hollows", lambda at: at.shape.horizontal_curvature()),
        Attribute("vertical_curvature", "1/m", "negative on footslopes", lambda at: at.shape.vertical_curvature()),
        Attribute("ring_curvature", "1/m2", "twisting of flow lines", lambda at: at.shape.ring_curvature()),
        Attribute("plan_curvature", "1/m", "bend of the contour line", lambda at: at.shape.plan_curvature()),
        Attribute("mean_curvature", "1/m", "positive where convex", lambda at: at.shape.mean_curvature()),
        Attribute("gaussian_curvature", "1/m2", "negative on saddles", lambda at: at.shape.gaussian_curvature()),
        Attribute("catchment_area", "m2", "area that drains through a cell", lambda at: at.area(), ("fill", "flow")),
        Attribute("twi", "", "topographic wetness index", lambda at: at.wetness(), ("fill", "flow")),
        Attribute(
            "saga_wetness", "", "wetness spread over flats", lambda at: at.saga_wetness(), ("fill", "flow", "spread")
        ),
        Attribute("positive_openness", "degree", "high on crests", lambda at: at.openness[0], ("radius",)),
        Attribute("negative_openness", "degree", "high in valleys", lambda at: at.openness[1], ("radius",)),
        Attribute("deviation_from_mean", "", "TPI in standard deviations", lambda at: at.position[1], ("radius",)),
        Attribute("tpi", "m", "height above the mean within the radius", lambda at: at.position[0], ("radius",)),
        Attribute("tri", "m", "Riley's ruggedness index", lambda at: at.shape.ruggedness()),
        Attribute("mrvbf", "", "valley bottom flatness", lambda at: at.flatness("mrvbf"), ("pyramid",)),
        Attribute("mrrtf", "", "ridge top flatness", lambda at: at.flatness("mrrtf"), ("pyramid",)),
    )
}
DEFAULT_ATTRIBUTES = (
    "elevation",
    "slope",
    "northness",
    "eastness",
    "horizontal_curvature",
    "vertical_curvature",
    "saga_wetness",
    "positive_openness",
    "negative_openness",
    "deviation_from_mean",
    "mrvbf",
)


class Landscape:
    """What no tile can work out alone. Arrays of the whole DEM have a frame of NaN one cell wide."""

    def __init__(self, dem: Dem, settings: TerrainSettings, needs: set[str]) -> None:
        self.dem, self.settings = dem, settings
        self.radius = _radius(dem, settings.radius) if "radius" in needs else 0.0
        self.flatness = Flatness(float(np.median(dem.dy / dem.dx)), settings.flatness_slope)
        self.halo = max(
            SHAPE_HALO, math.ceil(self.radius / dem.narrowest), self.flatness.halo if "pyramid" in needs else 0
        )
        self.filled: Floats | None = None
        filling = settings.fill_sinks and ("fill" in needs or settings.fill_for_all)
        if filling or "flow" in needs:
            with job.stage("Reading the DEM", 0, 0.1):
                heights = dem.read_framed(32 if "flow" in needs else 20)
            if filling:
                with job.stage("Filling sinks", 0.1, 0.4):
                    fill_sinks(heights, float(np.median(dem.dx)), float(np.median(dem.dy)))
                self.filled = heights
            if "flow" in needs:
                with job.stage("Routing flow", 0.4, 0.8):
                    dx, dy = np.pad(dem.dx, 1, "edge"), np.pad(dem.dy, 1, "edge")
                    self.slopes = flow.local_slopes(heights, dx, dy)
                    self.catchments = flow.accumulate(heights, self.slopes, dx, dy)
                    if "spread" in needs:
                        self.modified_area = flow.spread_over_flats(self.catchments.area, self.slopes)
        if "pyramid" in needs:
            with job.stage("Generalising the DEM", 0.8, 1):
                self.pyramid = self._pyramid()

    def heights(self, window: Window) -> Floats:
        """The heights that shape is measured on, NaN beyond the edges."""
        if self.filled is None or not self.settings.fill_for_all:
            return self.dem.read(window)
        heights = np.full((window.height, window.width), np.nan, np.float32)
        if present := window.within(self.dem.grid.height, self.dem.grid.width):
            heights[present.slices(window)] = self.filled[1:, 1:][present.slices()]
        return heights

    def _pyramid(self) -> Pyramid:
        grid, halo = self.dem.grid, self.flatness.halo
        self.dem.check_memory(3, "MRVBF and MRRTF")
        first = np.empty((math.ceil(grid.height / COARSENING), math.ceil(grid.width / COARSENING)), np.float32)
        north_up, top = first[::-1], (grid.height - 1) % COARSENING

        def thin(window: Window) -> None:
            smooth = self.flatness.smoothed(self.heights(window.grown(halo)))[halo:-halo, halo:-halo]
            down, across = (top - window.row) % COARSENING, -window.column % COARSENING
            nodes = smooth[down::COARSENING, across::COARSENING]
            row, column = (window.row + down) // COARSENING, (window.column + across) // COARSENING
            north_up[Window(row, column, *nodes.shape).slices()] = nodes

        list(job.parallel_map(thin, self.dem.stack.tiles(halo)))
        return self.flatness.pyramid(first, self.dem.dx[::-1], self.dem.dy[::-1])


def _radius(dem: Dem, radius: float | None) -> float:
    cell = float(np.median(np.sqrt(dem.dx * dem.dy)))
    radius, least = radius or DEFAULT_RADIUS_CELLS * cell, max(dem.dx.max(), dem.dy.max())
    if not least <= radius * surroundings.ON_THE_RIM or radius > MAX_RADIUS_CELLS * dem.narrowest:
        raise InputError(
            f"RADIUS is {radius:g} m, but for the cells of '{dem.name}' it must lie between {least:.6g} and "
            f"{MAX_RADIUS_CELLS * dem.narrowest:.6g} m. For wider surroundings, resample the DEM to larger cells."
        )
    job.log(f"Openness, TPI and deviation from the mean look {radius:.6g} m ({radius / cell:.3g} cells) around.")
    return radius


class Patch:
    """A window of the DEM, which computes once whatever several attributes share."""

    def __init__(self, land: Landscape, window: Window, tile: Window, read_tile: Callable[[], Floats]) -> None:
        self._land, self._window, self._tile, self._read_tile = land, window, tile, read_tile
        self._sizes = land.dem.dx[window.slices()[0]], land.dem.dy[window.slices()[0]]

    @cached_property
    def _surface(self) -> Surface:
        """Not read at all for the filled heights and the flow attributes."""
        halo = self._land.halo
        return Surface(self._read_tile()[self._window.grown(halo).slices(self._tile)], halo, *self._sizes)

    @cached_property
    def shape(self) -> Shape:
        return Shape(self._surface)

    def _of(self, framed: Floats, margin: int = 0) -> Floats:
        return framed[self._window.grown(margin).slices(Window(-1, -1, *framed.shape))]

    @cached_property
    def _packed(self) -> Surface:
        """Kernels are compiled for one type and layout."""
        return replace(self._surface, heights=np.ascontiguousarray(self._surface.heights, np.float32))

    @cached_property
    def _cell_width(self) -> Floats:
        return np.sqrt(np.multiply(*self._sizes)).astype(np.float32)[:, None]

    def elevation(self) -> Floats:
        return self._surface.shifted() if self._land.filled is None else self._of(self._land.filled)

    def area(self, margin: int = 0) -> Floats:
        return self._of(self._land.catchments.area, margin)

    def wetness(self) -> Floats:
        return flow.wetness_index(self.area(), self._of(self._land.slopes), self._cell_width)

    def saga_wetness(self) -> Floats:
        modified, slope = self._of(self._land.modified_area, 1), self._of(self._land.catchments.slope)
        return flow.saga_wetness_index(self.area(1), modified, slope, self._cell_width)

    @cached_property
    def openness(self) -> tuple[Floats, Floats]:
        return surroundings.openness(self._packed, self._land.radius)

    @cached_property
    def position(self) -> tuple[Floats, Floats]:
        return surroundings.position(self._packed, self._land.radius)

    def flatness(self, key: str) -> Floats:
        row, column, height, width = self._window
        north, east = self._land.dem.grid.height - 1 - row - np.arange(height), column + np.arange(width)
        return self._land.flatness.index(key, self._packed, self._land.pyramid, north, east)


def write_terrain(band: Band, keys: Sequence[str], output: RasterFile, settings: TerrainSettings | None = None) -> None:
    """Give `output` a band for each key of `ATTRIBUTES`. Every cell that has a height gets a value in every band."""
    if not keys or not set(keys) <= set(ATTRIBUTES):
        raise InputError(f"Choose ATTRIBUTES among {listing(ATTRIBUTES, most=len(ATTRIBUTES))}.")
    settings = settings or TerrainSettings()
    attributes = [ATTRIBUTES[key] for key in dict.fromkeys(keys)]
    needs = {need for attribute in attributes for need in attribute.needs}
    dem, share = open_dem(band, settings.z_unit), 0.5 if needs - {"radius"} else 0.0
    with job.stage("Preparing the DEM", 0, share):
        land = Landscape(dem, settings, needs)

    def compute(tile: Tile) -> list[Floats]:
        heights, inner = cache(lambda: land.heights(tile.window)), tile.window.grown(-tile.halo)
        bands = np.empty((len(attributes), inner.height, inner.width), np.float32)
        for down in job.blocks(inner.height, PATCH):
            for across in job.blocks(inner.width, PATCH):
                window = Window(inner.row + down.start, inner.column + across.start, *bands[0, down, across].shape)
                patch = Patch(land, window, tile.window, heights)
                for attribute, out in zip(attributes, bands, strict=True):
                    job.checkpoint()
                    out[down, across] = attribute.compute(patch)
        return [bands]

    output = replace(output, bands=[row.key for row in attributes], units=[row.unit for row in attributes])
    with job.stage("Computing the attributes", share, 1):
        map_tiles(compute, dem.stack, [output], land.halo)
