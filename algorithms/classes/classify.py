from dataclasses import replace

from ...core import job
from ...core.learners.catalogue import find_learner, learners_for
from ...core.learners.settings import parse_settings
from ...core.model.classifier import check_classes, fit_classifier
from ...core.model.recipe import Recipe
from ...core.report.classification import classification_report
from ...core.survey.assembly import TargetSettings
from ...core.validation.classification import evaluate_classifier
from .. import maps, modelling, reading, shared, steps
from ..base import Algorithm
from ..class_results import CLASS_RESULTS, write_class_scores, write_held_out_classes
from ..parameters import Choice
from ..run import Run
from ..styles import Ramp

TARGET = replace(shared.TARGET, label="Class field", help="The field that holds the classes, as text or as codes.")
FIELDS = replace(
    shared.COVARIATE_FIELDS,
    help="Such as elements, or the bands of a spectrum. They need no coordinates; a map needs rasters.",
    advanced=False,
)
GROUP_FIELD = replace(shared.GROUP_FIELD, advanced=False)
LEARNER = Choice(
    "LEARNER",
    "Learner",
    "The support vector machine is cubic.",
    {key: row.title for key, row in learners_for(classification=True).items()},
    default="random_forest",
    advanced=True,
)
OUTPUT = replace(
    maps.OUTPUT,
    label="Classes",
    help="The most probable class. Whole-number classes keep their codes; others are numbered from 1 and labelled.",
)
OUTPUT_PROBABILITIES = replace(
    maps.OUTPUT,
    name="OUTPUT_PROBABILITIES",
    label="Class probabilities",
    help="A band from 0 to 1 for each class, named p_ and its label.",
)
OUTPUT_POINTS = replace(
    modelling.OUTPUT_POINTS,
    help="The input rows with observed, predicted, correct, fold, each class's probability, and status.",
    by_default=True,
)
OUTPUT_SCORES = replace(
    modelling.OUTPUT_SCORES, help="Precision, recall, F score and G-mean of each class, and the confusion matrix."
)
CLASS_MAPS = {
    "classes": maps.MapOutput(OUTPUT, "classes"),
    "probabilities": maps.MapOutput(OUTPUT_PROBABILITIES, "probabilities", Ramp(limits=(0, 1))),
}


class Classify(Algorithm):
    """Predicts a class, such as parent material or soil type, from laboratory values, spectra or rasters.

    With covariate fields a plain table is enough. With rasters you also get a map of the classes and of their
    probabilities. Where several rows come from one profile, set the group field: otherwise a horizon is recognised by
    its neighbours, and the score flatters. To train on profiles and test on their surroundings, give the surroundings
    as the independent samples.

    The report has the confusion matrix, accuracy, F score and G-mean, and mean spectra or statistics by class.
    """

    title = "Classify"
    keywords = "classification, parent material, soil type, XRF, spectra, Vis-NIR, SVM, k-NN, confusion matrix"
    inputs = (
        *(shared.INPUT, TARGET, FIELDS, shared.COVARIATES, shared.CATEGORICAL, GROUP_FIELD, shared.MASK, LEARNER),
        *(steps.LEARNER_SETTINGS, *steps.STEP_OPTIONS, shared.CONTINUOUS, shared.LOG_COVARIATES, *shared.LOCATION),
        *(*shared.VALIDATION_OPTIONS, *shared.GRID_OPTIONS, OUTPUT, OUTPUT_PROBABILITIES, modelling.OUTPUT_REPORT),
        *(OUTPUT_POINTS, OUTPUT_SCORES, maps.OUTPUT_MODEL, *CLASS_RESULTS, modelling.SAMPLES_USED),
    )

    def execute(self, run: Run) -> None:
        settings = parse_settings(run[steps.LEARNER_SETTINGS], find_learner(run[LEARNER], classification=True))
        with job.stage("Reading the samples", 0, 0.05):
            survey = reading.read_survey(run, TargetSettings([run[TARGET]], classes=True))
            maps.check_mappable(run, survey)
            remarks = check_classes(survey.samples, survey.targets[0])
            recipe = reading.complete_recipe(run, steps.with_steps(run, Recipe(run[LEARNER], settings)), survey)
            folds, tested = reading.read_folds(run, survey)
        for remark in remarks:
            job.warn(remark)
        with job.stage("Fitting the model", 0.05, 0.15):
            model = fit_classifier(recipe, survey.samples)
        with job.stage("Validating", 0.15, 0.55):
            evaluation = evaluate_classifier(recipe, survey.samples, folds) if folds else None
        with job.stage("Mapping", 0.55, 0.9):
            counts = maps.write_maps(run, maps.saved_form(run, model, survey), survey.stack, CLASS_MAPS)
        if path := run[modelling.OUTPUT_REPORT]:
            classification_report(survey, tested, model, evaluation, remarks, counts, run.settings()).save(path)
        write_held_out_classes(run, tested, evaluation)
        write_class_scores(run, evaluation.scores if evaluation else None, survey.targets[0])
        run[modelling.SAMPLES_USED] = len(survey.samples)
