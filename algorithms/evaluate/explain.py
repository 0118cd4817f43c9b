from dataclasses import replace

from ...core import job
from ...core.errors import InputError
from ...core.explain.explanation import Explanation, evaluate_saved
from ...core.model.fit import fit
from ...core.model.storage import SavedModel, load_model
from ...core.report.explanation import explanation_report
from ...core.survey import application
from ...core.survey.assembly import Survey
from ...core.tables.table import Table
from ...core.validation.crossvalidation import Evaluation, evaluate
from ...core.validation.folds import FoldSettings
from .. import learning, maps, reading, shared, steps
from ..base import Algorithm
from ..modelling import OUTPUT_REPORT, SAMPLES_USED
from ..outputs import RasterOutput, TableOutput
from ..run import Run
from ..styles import Ramp
from ..table_output import write_table

MODEL = replace(
    maps.MODEL, help="The model to explain. It holds its samples; only rasters need COVARIATES.", optional=True
)
INPUT = replace(shared.INPUT, help="Without a saved model: the samples to fit LEARNER to.", optional=True)
TARGET = replace(shared.TARGET, label="Property", optional=True)
OUTPUT = RasterOutput(
    "OUTPUT",
    "Contributions",
    "A band of SHAP values for each covariate, then any kriged residual and the base value. They add up to the "
    "prediction, on the scale of any transform.",
    **maps.OFF,
)
OUTPUT_DOMINANT = RasterOutput(
    "OUTPUT_DOMINANT",
    "Dominant covariate",
    "The covariate that moves each cell's prediction most, up or down.",
    **maps.OFF,
)
OUTPUT_POINTS = TableOutput(
    "OUTPUT_POINTS",
    "SHAP values of the samples",
    "The samples with base_value, and shap_<name> for each covariate.",
    **maps.OFF,
)
MAPS = {
    "contributions": maps.MapOutput(OUTPUT, "contributions", Ramp("diverging")),
    "dominant": maps.MapOutput(OUTPUT_DOMINANT, "dominant covariate"),
}


class Explain(Algorithm):
    """Shows which covariates drive a model's predictions, in which direction, and where.

    Give a saved model, or samples and covariates to fit a learner here. Use it once a model has validated well: the
    explanation of a model without skill is noise, and the report says so.

    The report has SHAP bar, beeswarm and dependence plots, permutation importance on held-out samples, partial
    dependence, and residual checks for a linear model. The rasters give each covariate's contribution and the dominant
    one. They take far longer than a prediction: the log estimates the time, and a larger cell size shortens it.
    """

    title = "Explain a model"
    keywords = "SHAP, Shapley, importance, permutation, partial dependence, beeswarm, interpret"
    inputs = (
        *(MODEL, INPUT, TARGET, shared.COVARIATES, shared.CATEGORICAL, learning.LEARNER, shared.MASK),
        *(steps.LEARNER_SETTINGS, shared.TRANSFORM, *shared.BOUNDS, *steps.STEP_OPTIONS, *shared.COVARIATE_OPTIONS),
        *(*shared.LOCATION, shared.GROUP_FIELD, *shared.VALIDATION_OPTIONS, *shared.GRID_OPTIONS),
        *(OUTPUT_REPORT, OUTPUT, OUTPUT_DOMINANT, OUTPUT_POINTS, SAMPLES_USED),
    )

    def execute(self, run: Run) -> None:
        with job.stage("Preparing the model", 0, 0.15):
            saved, survey = _model(run)
            explanation, name = Explanation.of(saved.model), saved.targets[0]
            stack = survey.stack if survey else None
            if not survey and maps.wanted_maps(run, MAPS):
                stack = application.stack_for(saved, run[shared.COVARIATES], reading.read_grid(run))
                application.check_region(saved, stack)
        if run[OUTPUT_REPORT]:
            with job.stage("Explaining the samples", 0.15, 0.45):
                explanation_report(explanation, name, _evaluation(run, explanation, survey)).save(run[OUTPUT_REPORT])
        if run[OUTPUT_POINTS]:
            with job.stage("Writing the samples", 0.45, 0.5):
                columns, own = explanation.sample_columns(), explanation.samples()
                if survey:
                    table, columns = survey.table, {key: survey.spread(column) for key, column in columns.items()}
                elif saved.frame and own.sites.xy is not None:
                    table = Table(name, {name: own.target}, own.sites.xy / saved.frame.unit, saved.frame.crs)
                else:
                    table = Table(name, {name: own.target})
                write_table(run, OUTPUT_POINTS.name, table, columns, title=f"{name} SHAP values")
        if stack is not None and maps.wanted_maps(run, MAPS):
            with job.stage("Mapping the contributions", 0.5, 1):
                explanation.log_time(stack.grid.width * stack.grid.height)
                maps.write_maps(run, replace(saved, model=explanation), stack, MAPS)
        run[SAMPLES_USED] = len(explanation.x)


def _model(run: Run) -> tuple[SavedModel, Survey | None]:
    if run[MODEL]:
        if run[INPUT]:
            job.warn("The saved model is explained with its own samples and learner. INPUT is not used.")
        return load_model(run[MODEL]), None
    if not (run[INPUT] and run[TARGET]):
        raise InputError("Give a saved MODEL, or else INPUT, TARGET and covariates to fit one.")
    survey = reading.read_survey(run)
    maps.check_mappable(run, survey)
    model = fit(reading.complete_recipe(run, learning.read_recipe(run), survey), survey.samples)
    return maps.saved_form(run, model, survey), survey


def _evaluation(run: Run, explanation: Explanation, survey: Survey | None) -> Evaluation | None:
    if survey is None:
        return evaluate_saved(explanation, FoldSettings(run[shared.VALIDATION], run[shared.FOLDS], run[shared.SEED]))
    folds, _ = reading.read_folds(run, survey)
    return evaluate(explanation.model.recipe, survey.samples, folds, explain=True) if folds else None
