from ...core.covariates.indices import INDICES
from ...core.covariates.sensors import SENSORS, recognise
from ...core.covariates.spectral import write_indices
from ..base import Algorithm
from ..layers import Raster, Rasters
from ..outputs import RasterOutput
from ..parameters import Choice, Choices, Names, OptionalNumber
from ..run import Run

BANDS = Rasters("BANDS", "Bands of one scene", "One stack, or a file for each band. Cell sizes may differ.")
CHOSEN = Choices(
    "INDICES",
    "Indices (if none is chosen, the general ones)",
    "Unset: those of ndvi, savi, evi, both NDWIs and bsi that the bands allow. re1, re2 and re3 are Sentinel-2's "
    "red-edge bands B5, B6 and B7.",
    {key: f"{row.label}: {row.formula}" for key, row in INDICES.items()},
    optional=True,
)
SCALE = OptionalNumber(
    "SCALE",
    "Scale",
    "Reflectance = value x scale + offset. Unset: from the file or the product. Sentinel-2 has 0.0001.",
    minimum=0,
    advanced=True,
)
OFFSET = OptionalNumber(
    "OFFSET",
    "Offset",
    "In reflectance: -0.1 for Sentinel-2 processed since 25 January 2022, and 0 for older or harmonised scenes. It "
    "replaces the file's own. Unset: from metadata, or 0 if dark cells prove it; otherwise you are asked.",
)
MASK = Raster("MASK", "Cloud or scene-class mask", "Masked cells become nodata.", optional=True)
MASK_TYPE = Choice(
    "MASK_TYPE",
    "Kind of mask",
    "Unset: told from the mask's name, or from its holding only 0 and 1.",
    {
        "scl": "Sentinel-2 scene classes; hides cloud, cirrus, shadow, snow and defects",
        "qa_pixel": "Landsat quality bits; hides the same",
        "nonzero": "hides every cell that is not 0",
    },
    optional=True,
    advanced=True,
)
BAND_NAMES = Names(
    "BAND_NAMES",
    "What the bands are, in order",
    "For bands that their names do not identify: 'B02,B03,B04,B08' or 'blue,green,red,nir', with '-' to skip one.",
    optional=True,
    advanced=True,
)
SENSOR = Choice(
    "SENSOR",
    "Satellite",
    "Which colours the band numbers mean. Unset: told from the names; otherwise you are asked.",
    {key: sensor.label for key, sensor in SENSORS.items()},
    optional=True,
    advanced=True,
)
OUTPUT = RasterOutput("OUTPUT", "Spectral indices", "A band for each index, on the finest band's grid.")


class SpectralIndices(Algorithm):
    """Computes vegetation, red-edge, moisture and bare-soil indices from a Sentinel-2 or Landsat scene.

    Bands are recognised by name, such as B04 or SR_B4, and converted to reflectance; the log states each choice.
    Where the scale or offset cannot be told, the run stops and asks, since a wrong offset gives plausible but wrong
    indices.

    The result has a named band for each index, and goes into Covariates as it is.
    """

    title = "Spectral indices"
    keywords = "NDVI, SAVI, EVI, NDWI, red edge, vegetation index, bare soil, Sentinel-2, Landsat, satellite, imagery"
    inputs = (BANDS, CHOSEN, OFFSET, MASK, SCALE, MASK_TYPE, BAND_NAMES, SENSOR, OUTPUT)

    def execute(self, run: Run) -> None:
        scene = recognise(run[BANDS], run[BAND_NAMES], run[SENSOR])
        output, mask = run.raster(OUTPUT, (), OUTPUT.label), next(iter(run[MASK]), None)
        write_indices(scene, run[CHOSEN], output, run[SCALE], run[OFFSET], mask, run[MASK_TYPE])
