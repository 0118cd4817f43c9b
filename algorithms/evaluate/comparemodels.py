from collections import Counter
from dataclasses import replace

from ...core import job
from ...core.errors import InputError
from ...core.model import candidates
from ...core.model.recipe import Recipe
from ...core.report.comparison import comparison_verdict, describe_comparison
from ...core.report.document import Report
from ...core.report.method import describe_method
from ...core.validation.comparison import compare, fit_winner
from .. import maps, modelling, reading, shared, steps
from ..base import Algorithm
from ..outputs import NumberResult, TextResult
from ..parameters import Choice, Choices, Names
from ..run import Run

METHODS = Choices(
    "METHODS",
    "Methods",
    "Mapping algorithms and learners, each with its default settings.",
    {key: method.title for key, method in candidates.METHODS.items()},
    default=list(candidates.USUAL_METHODS),
)
RESIDUALS = Choice(
    "RESIDUALS",
    "Kriged residuals",
    "Whether each learner is tried without its residuals kriged, with them, or both ways.",
    dict.fromkeys(candidates.RESIDUALS, ""),
    default="without",
    advanced=True,
)
VARIABLE_SETS = Choices(
    "VARIABLE_SETS",
    "Variable sets",
    "The covariates alone, with the autocorrelation variables, with one regionalization variable, or with all.",
    dict.fromkeys(candidates.VARIABLE_SETS, ""),
    default=["covariates"],
    advanced=True,
)
TRAINING_SHARES = Names(
    "TRAINING_SHARES",
    "Training shares (%)",
    "Such as 90, 70, 50, 30. Every model is also tried on these shares of each fold's training samples.",
    **shared.EXTRA,
)
TUNING = replace(
    steps.TUNING,
    help="Adds a tuned form of each learner beside its default one. Each trial takes about as long as the default.",
)
OUTPUT_SCORES = replace(
    modelling.OUTPUT_SCORES,
    label="Ranking",
    help="A row for each model, best first: its scores, also on the highest tenth of values, and its gap.",
    by_default=True,
)
OUTPUT_POINTS = replace(modelling.OUTPUT_POINTS, label="Held-out predictions of the winner")
OUTPUT_MODEL = replace(maps.OUTPUT_MODEL, label="Saved winner")
WINNER = TextResult("WINNER", "Winner", "The name of the model with the least RMSE.")
EXPECTED_RMSE = NumberResult(
    "EXPECTED_RMSE", "Expected RMSE", "The winner's RMSE without the luck of having been picked."
)


class CompareModels(Algorithm):
    """Validates several methods on the same folds, ranks them, and says which differences are within noise.

    Choose it to find the method that suits your survey, or to show a reviewer that you looked. The advanced parameters
    add kriged residuals, tuning, sets of spatial variables and smaller training shares; every combination is tried.

    You get a ranked table, a report with charts, and the winner as a saved model for 'Predict a map'.
    """

    title = "Compare models"
    keywords = "benchmark, ranking, cross-validation, best method, variable sets, learning curve"
    inputs = (
        *(shared.INPUT, shared.TARGET, shared.COVARIATES, shared.CATEGORICAL, METHODS, shared.MASK, RESIDUALS),
        *(VARIABLE_SETS, TRAINING_SHARES, TUNING, steps.TRIALS, steps.SELECTION, steps.KEEP, steps.SPATIAL_VARIABLES),
        *(steps.MORAN_RADII, shared.TRANSFORM, *shared.BOUNDS, *shared.COVARIATE_OPTIONS, *shared.LOCATION),
        *(shared.GROUP_FIELD, *shared.VALIDATION_OPTIONS, shared.TEMPLATE, shared.EXTENT, shared.CELL_SIZE),
        *(shared.CONFIDENCE, OUTPUT_SCORES, modelling.OUTPUT_REPORT, OUTPUT_POINTS, OUTPUT_MODEL, WINNER),
        *(*modelling.SCORE_RESULTS, EXPECTED_RMSE, modelling.SAMPLES_USED),
    )

    def execute(self, run: Run) -> None:
        survey = reading.read_survey(run)
        base = reading.complete_recipe(run, steps.with_steps(run, Recipe()), survey)
        shares = steps.read_numbers(run, TRAINING_SHARES)
        models = candidates.make_candidates(base, run[METHODS], run[RESIDUALS], run[VARIABLE_SETS], shares)
        folds, tested = reading.read_folds(run, survey)
        if folds is None:
            raise InputError("A comparison needs a VALIDATION other than none, and at least three locations or groups.")
        with job.stage("Comparing", 0.03, 0.85):
            comparison = compare(models, survey.samples, folds, reading.read_request(run))
        with job.stage("Fitting the winner", 0.85, 0.95):
            study = fit_winner(comparison, survey.samples, folds, applicability=bool(run[OUTPUT_MODEL]))
        maps.saved_form(run, study.model, survey)
        verdict = comparison_verdict(comparison)
        job.log(" ".join(verdict))
        if run[modelling.OUTPUT_REPORT]:
            report = Report(f"{survey.targets[0]}: models compared", f"From the samples in '{survey.table.name}'")
            report.verdict(*verdict)
            describe_comparison(report, comparison, survey.targets[0])
            describe_method(report, survey, tested, study, run.settings())
            report.save(run[modelling.OUTPUT_REPORT])
        modelling.write_scores(run, modelling.Outcome(survey, tested, study, Counter()))
        run[WINNER], run[EXPECTED_RMSE] = study.title, comparison.expected_rmse
