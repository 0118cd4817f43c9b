from ...core.model.recipe import Recipe
from ..modelling import MappingAlgorithm, mapping_inputs
from ..reading import read_kriging
from ..run import Run
from ..shared import KRIGING_OPTIONS


class Kriging(MappingAlgorithm):
    """Maps a property from the samples alone, by ordinary kriging.

    Choose it when you have no covariates, and the samples lie closer together than the distance over which the
    property varies. The variogram is fitted for you and shown in the report; any part of it can be fixed under
    Advanced. For skewed concentrations, try the log transform.

    You get the map, its uncertainty, and a report with scores on held-out samples.
    """

    title = "Ordinary kriging"
    keywords = "interpolate, interpolation, geostatistics, variogram, surface"
    inputs = mapping_inputs(*KRIGING_OPTIONS, covariates=False)

    def recipe(self, run: Run) -> Recipe:
        return Recipe("mean", kriging=read_kriging(run))
