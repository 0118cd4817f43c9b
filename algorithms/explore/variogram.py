import numpy as np

from ...core.data import located
from ...core.model.fit import prepare
from ...core.model.recipe import Recipe
from ...core.report.mapping import kriged_quantity
from ...core.report.variogram import variogram_report
from ...core.spatial.kriging import fit_kriging
from ...core.spatial.variogram import LAGS, empirical_variogram
from ...core.tables.table import Table
from .. import reading, shared
from ..base import Algorithm
from ..modelling import OUTPUT_REPORT
from ..outputs import NumberResult, TableOutput, TextResult
from ..parameters import Integer, OptionalNumber
from ..run import Run
from ..table_output import write_table

CUTOFF = OptionalNumber(
    "CUTOFF", "Largest distance (m)", "Unset, a third of the survey's diagonal.", minimum=0, advanced=True
)
LAG_COUNT = Integer(
    "LAGS", "Distance classes", "How many points to plot.", default=LAGS, minimum=2, maximum=500, advanced=True
)
OUTPUT = TableOutput(
    "OUTPUT",
    "Empirical variogram",
    "direction (NULL for all), distance, semivariance, pairs and the fitted value.",
    geometry="none",
    optional=True,
)
RESULTS = {
    "shape": TextResult("FITTED_VARIOGRAM", "Fitted shape", "For VARIOGRAM of a kriging step."),
    "nugget": NumberResult("FITTED_NUGGET", "Fitted nugget", "For NUGGET."),
    "partial_sill": NumberResult("FITTED_PARTIAL_SILL", "Fitted partial sill", "For PARTIAL_SILL."),
    "range": NumberResult("FITTED_RANGE", "Fitted range", "For RANGE, in metres."),
    "angle": NumberResult("FITTED_ANGLE", "Fitted direction", "For ANISOTROPY_ANGLE."),
    "ratio": NumberResult("FITTED_RATIO", "Fitted ratio", "For ANISOTROPY_RATIO."),
}


class Variogram(Algorithm):
    """Shows how quickly a property changes with distance, and fits the variogram that kriging would use.

    Choose it to see whether kriging is worthwhile, whether direction matters, or to try a variogram of your own. With
    covariates, it is the variogram of the residuals from a linear trend, as in regression kriging.

    You get a report with the plots, the empirical variogram as a table, and the fitted values for a model's next step.
    """

    title = "Variogram"
    keywords = "semivariogram, geostatistics, nugget, sill, range, anisotropy, autocorrelation"
    inputs = (
        *(shared.INPUT, shared.TARGET, shared.COVARIATES, shared.CATEGORICAL, shared.TRANSFORM, *shared.BOUNDS),
        *(*shared.VARIOGRAM_OPTIONS, CUTOFF, LAG_COUNT, *shared.COVARIATE_OPTIONS, *shared.LOCATION),
        *(OUTPUT_REPORT, OUTPUT, *RESULTS.values()),
    )

    def execute(self, run: Run) -> None:
        survey = reading.read_survey(run)
        settings = reading.read_kriging(run)
        recipe = Recipe("linear" if survey.samples.sites.columns else "mean", kriging=settings)
        scale, _, training, _ = prepare(reading.complete_recipe(run, recipe, survey), survey.samples)
        kriging = fit_kriging(
            located(training.xy), training.y, settings, training.x if recipe.learner == "linear" else None
        )
        variogram = kriging.variogram
        for attribute, result in RESULTS.items():
            run[result] = getattr(variogram, attribute)
        lags = empirical_variogram(kriging.xy, kriging.residuals, run[CUTOFF], run[LAG_COUNT], directional=True)
        columns = {
            "direction": [np.full(len(each.pairs), each.direction, float) for each in lags],
            **{name: [getattr(each, name) for each in lags] for name in ("distance", "semivariance", "pairs")},
            "fitted": [variogram.semivariance(each.distance, each.direction) for each in lags],
        }
        quantity = kriged_quantity(survey.targets[0], recipe, scale)
        table = Table("Variogram", {name: np.concatenate(parts) for name, parts in columns.items()})
        write_table(run, OUTPUT.name, table, title=f"Variogram of {quantity}")
        if run[OUTPUT_REPORT]:
            variogram_report(survey, quantity, variogram, lags, run.settings()).save(run[OUTPUT_REPORT])
