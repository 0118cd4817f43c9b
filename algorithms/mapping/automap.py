from dataclasses import replace

from ...core.model.recipe import AUTOMATIC, Recipe
from ..modelling import MappingAlgorithm, mapping_inputs
from ..run import Run
from ..shared import TRANSFORM


class AutoMap(MappingAlgorithm):
    """Maps a property with no method to choose. Start here.

    It fits three kinds of kriging over location and covariates together, and two kinds of forest, and averages them by
    how well each predicts samples that it has not seen. Covariates are optional. Skewed values, covariates that do
    not matter and patterns with a direction are dealt with for you.

    Choose a named method instead when a protocol prescribes one, or when you need its coefficients or variogram.

    You get the map, calibrated intervals, and a report that says what was chosen and why. Its scores are those of the
    whole procedure, repeated without each fold of the samples.
    """

    title = "Automatic map"
    keywords = "one click, best, ensemble, stacking, Gaussian process, interpolate, predict, AutoML"
    inputs = mapping_inputs(transform=replace(TRANSFORM, default=AUTOMATIC.transform))

    def recipe(self, run: Run) -> Recipe:
        return AUTOMATIC
