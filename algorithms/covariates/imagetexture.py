from ...core.covariates import cooccurrence
from ...core.covariates.texture import MAX_LEVELS, MAX_WINDOW, TextureSettings, write_texture
from ..base import Algorithm
from ..inheritance import inherited_tags
from ..layers import Rasters
from ..outputs import RasterOutput
from ..parameters import Choices, Integer
from ..run import Run

BANDS = Rasters("BANDS", "Bands", "Every band of these rasters is measured, on the finest one's grid.")
MEASURES = Choices(
    "MEASURES",
    "Measures",
    "Haralick's statistics of the pairs of grey levels in the window.",
    dict.fromkeys(cooccurrence.MEASURES, ""),
    default=list(cooccurrence.MEASURES),
)
WINDOW = Integer(
    "WINDOW",
    "Window (cells a side)",
    "An odd number. A larger window gives steadier values and blurs field boundaries.",
    default=TextureSettings.window,
    minimum=3,
    maximum=MAX_WINDOW,
)
LEVELS = Integer(
    "LEVELS",
    "Grey levels",
    "Each band's range over the whole scene is cut into this many equal steps. Mask clouds first: they widen it.",
    default=TextureSettings.levels,
    minimum=2,
    maximum=MAX_LEVELS,
    advanced=True,
)
DISTANCE = Integer(
    "DISTANCE",
    "Distance (cells)",
    "The step between the two cells of a pair; on a diagonal, along each axis.",
    default=TextureSettings.distance,
    minimum=1,
    advanced=True,
)
DIRECTIONS = Choices(
    "DIRECTIONS",
    "Directions",
    "Degrees anticlockwise from east. Each measure is averaged over those chosen.",
    dict.fromkeys(cooccurrence.DIRECTIONS, ""),
    default=list(cooccurrence.DIRECTIONS),
    advanced=True,
)
OUTPUT = RasterOutput("OUTPUT", "Image texture", "A band for each input band and measure, such as B04_contrast.")


class ImageTexture(Algorithm):
    """Measures how rough or even an image is around each cell, with grey-level co-occurrence matrices (GLCM).

    Choose it when the pattern of crops or bare ground may say more about the soil than a cell's own colour does. It
    has nothing to do with sand, silt and clay.

    Eight measures of eleven bands make 88 closely related covariates: reduce them with Principal components.
    """

    title = "Image texture (GLCM)"
    keywords = "GLCM, Haralick, co-occurrence, contrast, entropy, homogeneity, imagery, Sentinel-2"
    inputs = (BANDS, MEASURES, WINDOW, LEVELS, DISTANCE, DIRECTIONS, OUTPUT)

    def execute(self, run: Run) -> None:
        settings = TextureSettings(run[MEASURES], run[WINDOW], run[LEVELS], run[DISTANCE], run[DIRECTIONS])
        output = run.raster(OUTPUT, (), OUTPUT.label, metadata=inherited_tags(run[BANDS]))
        write_texture(run[BANDS], output, settings)
