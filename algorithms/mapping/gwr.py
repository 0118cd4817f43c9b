from ...core.errors import InputError
from ...core.model.coefficient_maps import LocalModel
from ...core.model.recipe import Recipe
from ..geographic import LOCAL_OUTPUTS, WINDOW_OPTIONS, LocalRegression, read_window
from ..modelling import mapping_inputs
from ..outputs import NumberResult
from ..parameters import Choice
from ..run import Run
from ..shared import TRANSFORM

FAMILY = Choice(
    "FAMILY",
    "Family",
    "The kind of target.",
    {"gaussian": "measurements", "poisson": "counts", "binomial": "0 or 1, or shares between; maps a probability"},
    default="gaussian",
    advanced=True,
)
FITTED_BANDWIDTH = NumberResult("FITTED_BANDWIDTH", "Bandwidth used", "A number of samples if adaptive, else metres.")
AICC = NumberResult("AICC", "AICc", "The corrected Akaike information criterion of the fit to all samples.")


class Gwr(LocalRegression):
    """Maps a property with a linear regression whose coefficients change across the map.

    Choose it to learn where a covariate matters, and with which sign. It needs a few covariates that are not strongly
    correlated, and about a hundred samples or more. Every cell gets its own fit, from the samples around it.

    Besides the map and its uncertainty you can have the local coefficients, with their standard errors, t-values,
    local R2 and condition number, as points and as rasters. The report tests GWR against one global regression, and
    scores both on held-out samples.
    """

    title = "Geographically weighted regression"
    keywords = "GWR, local regression, non-stationary, bandwidth, Poisson, logistic"
    inputs = mapping_inputs(*WINDOW_OPTIONS, FAMILY, outputs=(*LOCAL_OUTPUTS, FITTED_BANDWIDTH, AICC))

    def method_title(self, run: Run) -> str:
        return "GWR"

    def recipe(self, run: Run) -> Recipe:
        if run[FAMILY] != "gaussian" and run.get(TRANSFORM) not in (None, "none"):
            raise InputError(f"The {run[FAMILY]} family has its own link. Set TRANSFORM to none.")
        maximum = 1.0 if run[FAMILY] == "binomial" else None
        return Recipe("gwr", read_window(run) | {"family": run[FAMILY]}, maximum=maximum)

    def set_results(self, run: Run, local: LocalModel) -> None:
        run[FITTED_BANDWIDTH], run[AICC] = local.statistics.bandwidths[0], local.statistics.goodness.aicc
