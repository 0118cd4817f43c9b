import numpy as np

from ...core import job
from ...core.raster import Tile, map_tiles
from ...core.report.colours import class_colours
from ...core.report.planning import zones_report
from ...core.survey.patches import dissolve
from ...core.survey.zones import MOST_ZONES, make_zones
from ...core.tables.table import Table
from .. import shared
from ..base import Algorithm
from ..layers import Covariates, Polygons
from ..outputs import FileOutput, NumberResult, RasterOutput, TableOutput
from ..parameters import Integer, OptionalInteger, OptionalNumber
from ..reading import read_stack
from ..run import Run
from ..styles import Categorised
from ..table_output import write_table

RASTERS = Covariates("COVARIATES", "Rasters", "Soil maps, yield, conductivity, terrain. Every band weighs the same.")
ZONES = OptionalInteger("ZONES", "Number of zones", "Unset, the suggested number.", minimum=2, maximum=MOST_ZONES)
MIN_AREA = OptionalNumber(
    "MIN_AREA", "Minimum area (ha)", "Smaller patches join a neighbour. Unset, 0.5 % of the area.", minimum=0
)
MASK = Polygons("MASK", "Area to divide", "Polygons, such as a field's boundary.", optional=True)
SMOOTHING = Integer(
    "SMOOTHING",
    "Smoothing (cells)",
    "A cell joins the zone that best suits the cells within this radius. 0 is none.",
    default=1,
    minimum=0,
    maximum=50,
    advanced=True,
)
OUTPUT = RasterOutput("OUTPUT", "Zones", "Zone numbers from 1, by rising mean of the first raster.", optional=True)
POLYGONS = TableOutput(
    "OUTPUT_POLYGONS",
    "Zone polygons",
    "A feature a zone, with its area and statistics.",
    geometry="polygon",
    optional=True,
)
REPORT = FileOutput("OUTPUT_REPORT", "Report", "The zones, their statistics and how many suit the data.", optional=True)
ZONE_COUNT = NumberResult("ZONE_COUNT", "Zones made", "The zones that are left after small patches are merged.")
SUGGESTED = NumberResult(
    "SUGGESTED_ZONES", "Suggested number of zones", "From 2 to 8: the one with the best silhouette."
)


class Zones(Algorithm):
    """Divides a field or a region into management zones that are alike in the rasters you give.

    Cells are grouped by k-means, smoothed, and cleared of patches below a minimum area. The zones come as a raster,
    and as dissolved polygons with each zone's area and the mean and standard deviation of every band. A patch that
    touches no other, such as a small separate field, is kept whatever its size.
    """

    title = "Management zones"
    keywords = "precision agriculture, cluster, k-means, variable rate, strata, delineation"
    inputs = (
        *(RASTERS, shared.CATEGORICAL, ZONES, MIN_AREA, MASK, SMOOTHING, shared.CONTINUOUS, *shared.GRID_OPTIONS),
        *(shared.SEED, OUTPUT, POLYGONS, REPORT, ZONE_COUNT, SUGGESTED),
    )

    def execute(self, run: Run) -> None:
        stack = read_stack(run, run[RASTERS])
        with job.stage("Zoning", 0, 0.7):
            zones = make_zones(stack, run[ZONES], run[MIN_AREA], run[SMOOTHING], run[shared.SEED])
        job.log(
            f"{zones.count} zones account for {zones.explained:.0%} of the variation; {zones.suggested} are suggested."
        )

        def codes(tile: Tile) -> list[np.ndarray]:
            part = zones.codes[tile.window.slices()][None]
            return [np.where(part > 0, part, np.nan)]

        with job.stage("Writing", 0.7, 1):
            if run[OUTPUT]:
                legend = {code: f"Zone {code}" for code in range(1, zones.count + 1)}
                map_tiles(codes, stack, [run.raster(OUTPUT, ["zone"], "Zones", legend=legend)])
            if run[POLYGONS]:
                table = Table("Zone polygons", zones.statistics, crs=stack.grid.crs)
                style = Categorised("zone", dict(enumerate(class_colours(zones.count), 1)))
                write_table(run, POLYGONS.name, table, style=style, polygons=dissolve(zones.codes, stack.grid))
            if run[REPORT]:
                zones_report(zones, stack, run.settings()).save(run[REPORT])
        run[ZONE_COUNT], run[SUGGESTED] = zones.count, zones.suggested
