"""Closure of rasters."""

from ...core import job
from ...core.arrays import Floats
from ...core.model.composition import CLIPPED, EMPTY, WHOLE, close_counting
from ...core.raster import Stack, Tile, map_tiles
from ..base import Algorithm
from ..layers import Covariates
from ..outputs import NumberResult, RasterOutput
from ..parameters import Number
from ..run import Run

PARTS = Covariates(
    "PARTS",
    "Parts",
    "Two or more rasters, or one with several bands, in the same unit. They are aligned to the finest one's grid.",
)
TOTAL = Number("TOTAL", "Total", "What the parts are to sum to: 100 for per cent.", default=WHOLE, minimum=0)
OUTPUT = RasterOutput("OUTPUT", "Closed parts", "A band for each part, in the order and with the names given.")
CLIPPED_COUNT = NumberResult("CLIPPED", "Count with a negative part", "How many had a negative part set to 0.")
EMPTY_COUNT = NumberResult("EMPTY", "Count with no positive part", "How many had no part above 0.")


class Closure(Algorithm):
    """Rescales maps of the parts of a whole, such as sand, silt and clay, so that they sum to a total in every cell.

    Negative parts are set to 0 first, and counted. A cell where any part is nodata, or none is above 0, is nodata.

    Use it on maps made elsewhere. To map texture from samples, use 'Soil texture', which also validates the closed
    result.
    """

    title = "Close rasters to a total"
    keywords = "closure, normalise, composition, sand, silt, clay, sum to 100"
    inputs = (PARTS, TOTAL, OUTPUT, CLIPPED_COUNT, EMPTY_COUNT)

    def execute(self, run: Run) -> None:
        bands, total = run[PARTS], run[TOTAL]
        stack = Stack.of(bands)

        def close_tile(tile: Tile) -> list[Floats]:
            return [close_counting(tile.values, total, tile.counts)]

        counts = map_tiles(close_tile, stack, [run.raster(OUTPUT, stack.names, f"Parts closed to {total:g}")])
        for phrase, count in (+counts).items():
            job.warn(f"{count:,} cells {phrase}.")
        run[CLIPPED_COUNT], run[EMPTY_COUNT] = counts[CLIPPED], counts[EMPTY]
