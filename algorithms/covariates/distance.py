from qgis.core import QgsFeatureRequest

from ...core.covariates.distance import write_distance
from ...core.errors import InputError
from ..base import Algorithm
from ..conversions import wkt_of
from ..layers import Raster, Source
from ..outputs import RasterOutput
from ..parameters import Text
from ..run import Run
from ..table_input import features

INPUT = Source("INPUT", "Features", "Points, lines or polygons. Those beyond the raster's edge count too.")
TEMPLATE = Raster("TEMPLATE", "Raster whose grid to use", "Such as the DEM. Its values are not read.")
NAME = Text("NAME", "Name of the covariate", "Unset: 'distance_to_' and the layer's name.", optional=True)
OUTPUT = RasterOutput("OUTPUT", "Distance", "Metres on the ground; 0 inside polygons.")


class Distance(Algorithm):
    """Maps the distance to the nearest road, river, smelter or other feature, as a covariate.

    Choose it where a property spreads from a source, as heavy metals do. Distances are metres on the ground whatever
    the CRS, and the result goes into Covariates as it is. An effect that fades quickly is often fitted better if the
    band is also named under the covariates to take the logarithm of.
    """

    title = "Distance to features"
    keywords = "proximity, roads, rivers, buffer, source, Euclidean"
    inputs = (INPUT, TEMPLATE, NAME, OUTPUT)

    def execute(self, run: Run) -> None:
        source = self.parameterAsSource(run.parameters, INPUT.name, run.context)
        if source is None:
            raise InputError(f"INPUT: '{INPUT.describe(run)}' cannot be read as a vector layer.")
        geometries = (feature.geometry() for feature in features(source, QgsFeatureRequest().setNoAttributes()))
        shapes = [bytes(geometry.asWkb()) for geometry in geometries if not geometry.isEmpty()]
        if not shapes:
            raise InputError(f"'{source.sourceName()}' has no geometries, or none is selected.")
        if not source.sourceCrs().isValid():
            raise InputError(f"'{source.sourceName()}' has no CRS. Assign one in its layer properties.")
        name = run[NAME] or f"distance_to_{source.sourceName()}"
        write_distance(shapes, wkt_of(source.sourceCrs()), name, run[TEMPLATE][0].grid, run.raster(OUTPUT, (), name))
