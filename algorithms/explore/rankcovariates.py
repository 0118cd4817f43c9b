from dataclasses import replace

from ...core import job
from ...core.errors import InputError
from ...core.learners.catalogue import LEARNERS, find_learner
from ...core.learners.settings import parse_settings
from ...core.model.ranking import rank_covariates, ranking_columns
from ...core.model.recipe import Recipe
from ...core.report.selection import ranking_report
from ...core.survey.assembly import TargetSettings
from ...core.tables.table import Table
from .. import reading, shared, steps
from ..base import Algorithm
from ..modelling import OUTPUT_REPORT, SAMPLES_USED
from ..outputs import TableOutput, TextResult
from ..parameters import Choice, Flag
from ..run import Run
from ..table_input import read_table
from ..table_output import write_table

TARGET = replace(shared.TARGET, label="Property or class", help="The field that the covariates should explain.")
FIELDS = replace(
    shared.COVARIATE_FIELDS,
    help="Covariates held in the table, such as elements or the bands of a spectrum.",
    advanced=False,
)
SELECTION = replace(
    steps.SELECTION,
    label="Methods",
    help="Each ranks all the covariates by itself.",
    default=list(steps.SELECTION_METHODS),
    optional=False,
    advanced=False,
)
CLASSES = Flag("CLASSES", "The target's numbers are class codes", "A text field holds classes anyway.", default=False)
LEARNER = Choice(
    "LEARNER",
    "Learner",
    "For recursive elimination and permutation importance.",
    {key: row.title for key, row in LEARNERS.items()},
    default="random_forest",
    advanced=True,
)
OUTPUT = TableOutput(
    "OUTPUT",
    "Ranking",
    "A row for each covariate, best first, with each method's score and whether it keeps it.",
    geometry="none",
    optional=True,
)
SELECTED = TextResult(
    "SELECTED", "Selected covariates", "Those that at least half of the methods keep, best first, with commas between."
)


class RankCovariates(Algorithm):
    """Ranks covariates by VIF, stepwise regression, recursive elimination, permutation importance and ReliefF.

    Choose it to see which covariates, elements or wavelengths matter to a property or a class, and which repeat each
    other. You get a ranked table, and a report with a chart for each method.

    The ranking sees all the samples, so a model given only its best covariates would score too well. To select for a
    model, set SELECTION in that model's own dialog, which chooses anew inside each fold.
    """

    title = "Rank covariates"
    keywords = "feature selection, importance, VIF, collinearity, stepwise, RFE, permutation, Relief"
    inputs = (
        *(shared.INPUT, TARGET, CLASSES, shared.COVARIATES, FIELDS, shared.CATEGORICAL, SELECTION, steps.KEEP),
        *(LEARNER, steps.LEARNER_SETTINGS, shared.TRANSFORM, *shared.BOUNDS, shared.CONTINUOUS, shared.LOG_COVARIATES),
        *(*shared.LOCATION, shared.GROUP_FIELD, shared.SEED, OUTPUT, OUTPUT_REPORT, SELECTED, SAMPLES_USED),
    )

    def execute(self, run: Run) -> None:
        if not any((run[shared.COVARIATES], run[FIELDS])):
            raise InputError("There is nothing to rank. Give COVARIATES or COVARIATE_FIELDS.")
        classes = run[CLASSES] or not read_table(run, shared.INPUT.name, [run[TARGET]]).is_numeric(run[TARGET])
        settings = parse_settings(run[steps.LEARNER_SETTINGS], find_learner(run[LEARNER], classes))
        survey = reading.read_survey(run, TargetSettings([run[TARGET]], classes=True) if classes else None)
        recipe = Recipe(run[LEARNER], settings, selection=run[SELECTION], keep=run[steps.KEEP])
        with job.stage("Ranking", 0.05, 0.9):
            found = rank_covariates(reading.complete_recipe(run, recipe, survey), survey.samples, survey.targets[0])
        columns = ranking_columns(found)
        write_table(run, OUTPUT.name, Table("Ranking", columns), title=f"Covariates of {survey.targets[0]}")
        if run[OUTPUT_REPORT]:
            ranking_report(survey.targets[0], found, columns).save(run[OUTPUT_REPORT])
        run[SELECTED] = ",".join(columns["covariate"][2 * columns["kept_by"] >= len(found)])
        run[SAMPLES_USED] = len(survey.samples)
