from ...core.model.recipe import Recipe
from ..modelling import MappingAlgorithm, mapping_inputs
from ..reading import read_kriging
from ..run import Run
from ..shared import KRIGING_OPTIONS


class RegressionKriging(MappingAlgorithm):
    """Maps a property as a linear trend in the covariates plus kriged residuals.

    Choose it when a few covariates explain the property in a roughly linear way, and for small surveys. The trend is
    fitted by generalised least squares together with the variogram, and its error is part of the uncertainty. With
    all samples it is the same as kriging with external drift.

    You get the map, its uncertainty, and a report with the coefficients and scores on held-out samples.
    """

    title = "Regression kriging"
    keywords = "interpolate, universal kriging, external drift, GLS, linear, geostatistics"
    inputs = mapping_inputs(*KRIGING_OPTIONS)

    def recipe(self, run: Run) -> Recipe:
        return Recipe("linear", kriging=read_kriging(run))
