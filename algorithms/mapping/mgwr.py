from dataclasses import replace

from ...core.model.coefficient_maps import LocalModel
from ...core.model.recipe import Recipe
from ..geographic import ADAPTIVE, CRITERION, KERNEL, LOCAL_OUTPUTS, LocalRegression, read_window
from ..modelling import mapping_inputs
from ..outputs import TextResult
from ..run import Run
from .gwr import AICC

FITTED_BANDWIDTHS = TextResult("FITTED_BANDWIDTHS", "Bandwidths used", "Each term's, as name=value, name=value.")


class MultiscaleGwr(LocalRegression):
    """Maps a property with a regression in which each coefficient changes over a distance of its own.

    Choose it over plain GWR when some effects may be local and others the same everywhere: a bandwidth is searched for
    each covariate, and tells you the scale at which it acts. It takes up to 5,000 samples and 20 covariates.

    Besides the map and its uncertainty you can have the coefficients as rasters, and as points with standard errors
    (up to 1,000 samples). The report scores it beside GWR and OLS on the same held-out samples.
    """

    title = "Multiscale GWR"
    keywords = "MGWR, multiscale, geographically weighted regression, backfitting, local regression"
    inputs = mapping_inputs(KERNEL, ADAPTIVE, CRITERION, outputs=(*LOCAL_OUTPUTS, FITTED_BANDWIDTHS, AICC))

    def recipe(self, run: Run) -> Recipe:
        return Recipe("mgwr", read_window(run))

    def baselines(self, recipe: Recipe) -> dict[str, Recipe]:
        return super().baselines(recipe) | {"GWR": replace(recipe, learner="gwr")}

    def set_results(self, run: Run, local: LocalModel) -> None:
        pairs = zip(local.details["terms"], local.statistics.bandwidths, strict=True)
        run[FITTED_BANDWIDTHS] = ", ".join(f"{term}={bandwidth:g}" for term, bandwidth in pairs)
        run[AICC] = local.statistics.goodness.aicc
