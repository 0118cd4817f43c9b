"""A DEM in metres, across and up, and the checks that keep a wrong unit or CRS from becoming a wrong slope."""

from dataclasses import dataclass, replace

import numpy as np

from .. import job
from ..arrays import Floats
from ..errors import InputError, listing
from ..libraries import osgeo
from ..raster.band import Band
from ..raster.crs import crs_name, geographic_crs, ground_scale, is_geographic, metres_per_unit, reference, transform
from ..raster.grid import Grid, Window
from ..raster.stack import Stack
from .glimpse import glimpse
from .surface import four_point_tangent

# Metres in each unit, and what files call it.
Z_UNITS = {
    "metres": (1.0, ("m", "metre", "meter", "meters")),
    "centimetres": (0.01, ("cm", "centimetre", "centimeter", "centimeters")),
    "decimetres": (0.1, ("dm", "decimetre", "decimeter", "decimeters")),
    "millimetres": (0.001, ("mm", "millimetre", "millimeter", "millimeters")),
    "feet": (0.3048, ("ft", "foot", "international foot")),
    "us_survey_feet": (1200 / 3937, ("us survey foot", "us survey feet", "us-ft", "ftus", "foot_us")),
}
EARTHLY_HEIGHTS = (-11_100, 8_900)
CLIFF_DEGREES, MOST_CLIFFS = 60, 0.1
MOST_DISTORTION = 0.05
MEMORY_SHARE = 0.75  # the rest is for QGIS and the system
MAX_WHOLE_CELLS = 2**31 - 1  # cells are numbered in 32 bits


@dataclass(frozen=True)
class Dem:
    """One band of heights. `dx` and `dy` are the ground width and height in metres of each row's cells."""

    stack: Stack
    dx: Floats
    dy: Floats
    metres_a_unit: float = 1.0

    @property
    def name(self) -> str:
        return self.stack.bands[0].layer

    @property
    def grid(self) -> Grid:
        return self.stack.grid

    @property
    def narrowest(self) -> float:
        """The shortest side of any cell, in metres."""
        return float(min(self.dx.min(), self.dy.min()))

    def read(self, window: Window) -> Floats:
        """Metres, NaN for nodata and beyond the edges."""
        heights = self.stack.read(window)[0]
        return heights if self.metres_a_unit == 1 else heights * self.metres_a_unit

    def read_framed(self, bytes_a_cell: int) -> Floats:
        """The whole DEM as float32 in a frame of NaN, if there is room for the work that follows."""
        self.check_memory(bytes_a_cell, "Sink filling and the flow attributes")
        frame = self.grid.whole.grown(1)
        framed = np.full((frame.height, frame.width), np.nan, np.float32)

        def place(window: Window) -> None:
            framed[window.slices(frame)] = self.read(window)

        list(job.parallel_map(place, self.stack.tiles()))
        return framed

    def check_memory(self, bytes_a_cell: int, work: str) -> None:
        """Refuse work on the whole DEM that the computer cannot hold."""
        cells = (self.grid.height + 2) * (self.grid.width + 2)
        most = min(int(osgeo.gdal.GetUsablePhysicalRAM() * MEMORY_SHARE / bytes_a_cell), MAX_WHOLE_CELLS)
        if cells > most:
            raise InputError(
                f"{work} need the whole DEM in memory: {cells * bytes_a_cell / 1e9:,.1f} GB for the "
                f"{self.grid.cells:,} cells of '{self.name}', and this computer can take {most:,} cells. Clip the DEM "
                "to a catchment, resample it, or choose attributes that need only a window, such as slope and openness."
            )


def open_dem(band: Band, z_unit: str | None = None) -> Dem:
    """Heights are in `z_unit`, else in the band's unit, else in metres if nothing speaks against that."""
    dx, dy = np.ascontiguousarray(_cell_sizes(band).T)
    dem = Dem(Stack.of([replace(band, categorical=False)]), dx, dy)
    pieces = glimpse(dem.stack)
    if z_unit and z_unit not in Z_UNITS:
        raise InputError(f"Z_UNIT is '{z_unit}'. Choose among {listing(Z_UNITS)}.")
    stated = band.unit.strip().lower()
    unit = z_unit or next((key for key, (_, names) in Z_UNITS.items() if stated in (key, *names)), None)
    if unit is None and (doubt := _doubt_about_metres(dem, pieces)):
        raise InputError(
            f"The unit of the heights in '{dem.name}' is unclear: {doubt}. Set Z_UNIT: {listing(Z_UNITS)}."
        )
    job.log(f"The heights of '{dem.name}' are read as {unit or 'metres'}.")
    return replace(dem, metres_a_unit=Z_UNITS[unit or "metres"][0])


def _doubt_about_metres(dem: Dem, pieces: list[tuple[Window, Floats]]) -> str:
    if not is_geographic(dem.grid.crs) and abs(metres_per_unit(dem.grid.crs) - 1) > 1e-6:
        return "its CRS is not in metres, and the band states no unit of length"
    steep = measured = 0
    for window, (heights,) in pieces:
        extremes = np.fmin.reduce(heights, axis=None), np.fmax.reduce(heights, axis=None)
        if extremes[0] < EARTHLY_HEIGHTS[0] or extremes[1] > EARTHLY_HEIGHTS[1]:
            return f"as metres they would run from {extremes[0]:,.0f} to {extremes[1]:,.0f} (is nodata set?)"
        rows = window.slices()[0]
        tangent = four_point_tangent(np.pad(heights, 1, constant_values=np.nan), dem.dx[rows], dem.dy[rows])
        steep += int(np.sum(tangent > np.tan(np.radians(CLIFF_DEGREES))))
        measured += int(np.sum(tangent >= 0))
    if steep > MOST_CLIFFS * measured:
        return (
            f"as metres, {100 * steep / measured:.0f} % of the ground would be steeper than {CLIFF_DEGREES} degrees "
            "(a wrong CRS also does that)"
        )
    return ""


def _cell_sizes(band: Band) -> Floats:
    """(height, 2) metres. The formulas need cells that are rectangles on the ground, of one size along a row."""
    grid, crs = band.grid, band.grid.crs
    sizes = grid.ground_cell_sizes()
    latitudes = grid.centres(np.array([0, grid.height - 1]), np.zeros(2))[:, 1]
    off_the_globe = is_geographic(crs) and np.abs(latitudes).max() * reference(crs).GetAngularUnits() >= np.pi / 2
    if off_the_globe or not np.all(sizes > 0):
        raise InputError(
            f"The coordinates of '{band.layer}' do not fit its CRS, {crs_name(crs)}. Assign the right one."
        )
    if reference(crs).IsProjected():
        rows, columns = np.array([0, 0, 1, 1]) * (grid.height - 1), np.array([0, 1, 0, 1]) * (grid.width - 1)
        corners, geographic = grid.centres(rows, columns), geographic_crs(crs)
        start, east, north = (transform(corners + step, crs, geographic) for step in ((0, 0), (1, 0), (0, 1)))
        squeeze = np.cos(start[:, 1] * reference(crs).GetAngularUnits())
        across, up = ((end - start)[:, 0] * squeeze + 1j * (end - start)[:, 1] for end in (east, north))
        shear = np.abs(np.cos(np.angle(up / across)))
        drift = np.abs(ground_scale(corners, crs) * (grid.cell_width, grid.cell_height) / sizes[rows] - 1)
        if np.any(shear > MOST_DISTORTION) or np.any(drift > MOST_DISTORTION):
            raise InputError(
                f"{crs_name(crs)} distorts the cells of '{band.layer}' too much for slopes to be measured. Check that "
                "the CRS is the right one; if so, reproject the DEM to a local CRS, such as its UTM zone."
            )
    return sizes
