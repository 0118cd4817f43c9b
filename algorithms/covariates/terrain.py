from ...core import job
from ...core.covariates.dem import Z_UNITS
from ...core.covariates.terrain import ATTRIBUTES, DEFAULT_ATTRIBUTES, TerrainSettings, write_terrain
from ..base import Algorithm
from ..inheritance import inherited_tags
from ..layers import Raster
from ..outputs import RasterOutput
from ..parameters import Choice, Choices, Flag, Number, OptionalNumber
from ..run import Run

INPUT = Raster("INPUT", "Elevation model", "Heights in the first band. The CRS may be in metres, feet or degrees.")
CHOSEN = Choices(
    "ATTRIBUTES",
    "Attributes",
    "Each becomes a band of that name. The default suits most soil maps.",
    {key: ", ".join(filter(None, (row.help, row.unit))) for key, row in ATTRIBUTES.items()},
    default=list(DEFAULT_ATTRIBUTES),
)
Z_UNIT = Choice(
    "Z_UNIT",
    "Unit of the heights",
    "Unset: the band's own unit, else metres. You are asked where the CRS is in feet or the slopes are implausible.",
    dict.fromkeys(Z_UNITS, ""),
    optional=True,
)
RADIUS = OptionalNumber(
    "RADIUS",
    "Radius for openness, TPI and deviation (m)",
    "How far around each cell these look: about the length of a hillslope. Unset: 30 cells. At most 500 cells.",
    minimum=0,
)
FILL_SINKS = Flag(
    "FILL_SINKS",
    "Fill sinks for elevation and flow",
    "Raises pits until they drain. Without it, every pit ends the catchment above it.",
    default=TerrainSettings.fill_sinks,
    advanced=True,
)
FILL_FOR_ALL = Flag(
    "FILL_FOR_ALL",
    "Use the filled heights for every attribute",
    "Also measures slope, curvature and the rest on the filled DEM, where closed hollows have become flats.",
    default=TerrainSettings.fill_for_all,
    advanced=True,
)
FLATNESS_SLOPE = Number(
    "FLATNESS_SLOPE",
    "First slope threshold of MRVBF and MRRTF (%)",
    "SAGA's default is 16, which the method sets for 25 m cells. Halve it for cells three times as large.",
    default=TerrainSettings.flatness_slope,
    minimum=0.1,
    advanced=True,
)
OUTPUT = RasterOutput("OUTPUT", "Terrain attributes", "A band for each attribute, ready to use as covariates.")


class Terrain(Algorithm):
    """Derives slope, curvatures, wetness, openness and other covariates from an elevation model, in one run.

    Choose it first when you have a DEM. The result has a named band for each attribute, with a value wherever there is
    a height, and goes into Covariates as it is. Distances are measured on the ground, so a DEM in degrees or feet
    needs no reprojecting.

    Catchment area and wetness count only the ground inside the DEM, so let it cover the slopes above your survey.
    """

    title = "Terrain attributes"
    keywords = "DEM, slope, aspect, curvature, TWI, wetness, openness, MRVBF, TPI, TRI, fill sinks, flow, SAGA"
    inputs = (INPUT, CHOSEN, Z_UNIT, RADIUS, FILL_SINKS, FILL_FOR_ALL, FLATNESS_SLOPE, OUTPUT)

    def execute(self, run: Run) -> None:
        band, *others = run[INPUT]
        if others:
            job.warn(f"'{band.layer}' has {len(others) + 1} bands. The first, '{band.name}', is taken as the heights.")
        settings = TerrainSettings(run[FILL_SINKS], run[FILL_FOR_ALL], run[RADIUS], run[Z_UNIT], run[FLATNESS_SLOPE])
        output = run.raster(OUTPUT, (), OUTPUT.label, metadata=inherited_tags([band]))
        write_terrain(band, run[CHOSEN], output, settings)
