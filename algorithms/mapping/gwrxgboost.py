from dataclasses import replace

from ...core.learners.catalogue import find_learner
from ...core.learners.settings import parse_settings
from ...core.model.hybrid import hybrid_parts, hybrid_recipe
from ...core.model.recipe import Recipe
from ...core.report.document import Report
from ...core.report.hybrid import describe_folds
from ...core.survey.assembly import Survey
from .. import steps
from ..geographic import WINDOW_OPTIONS, check_bandwidth, read_window
from ..learning import KRIGE_RESIDUALS
from ..modelling import MappingAlgorithm, Outcome, mapping_inputs
from ..reading import read_kriging
from ..run import Run
from ..shared import KRIGING_OPTIONS

LEARNER_SETTINGS = replace(
    steps.LEARNER_SETTINGS,
    label="XGBoost settings",
    help="In XGBoost's names, such as max_depth=4, learning_rate=0.05.",
)


class GwrXgboost(MappingAlgorithm):
    """Maps a property with XGBoost on the covariates and on what a geographically weighted regression finds.

    Choose it when effects are both non-linear and different from place to place, and you have a few hundred samples.
    XGBoost also sees GWR's local coefficients, its prediction and its interpolated residuals, always computed from
    other samples. Boosting stops early on an inner split.

    The report scores the hybrid beside OLS, GWR and plain XGBoost on the same folds, fold by fold, with the RMSE curves
    and best iterations. If one of the simpler models wins, use that.
    """

    title = "GWR-XGBoost hybrid"
    keywords = "GWR, XGBoost, hybrid, boosting, geographically weighted, machine learning"
    inputs = mapping_inputs(KRIGE_RESIDUALS, *WINDOW_OPTIONS, LEARNER_SETTINGS, *KRIGING_OPTIONS)

    def survey(self, run: Run) -> Survey:
        return check_bandwidth(run, super().survey(run))

    def recipe(self, run: Run) -> Recipe:
        settings = parse_settings(run[LEARNER_SETTINGS], find_learner("xgboost"))
        return hybrid_recipe(read_window(run), settings, read_kriging(run) if run[KRIGE_RESIDUALS] else None)

    def baselines(self, recipe: Recipe) -> dict[str, Recipe]:
        return hybrid_parts(recipe)

    def describe(self, run: Run, outcome: Outcome, report: Report) -> None:
        describe_folds(report, outcome.study)
