from dataclasses import replace

from ...core import job
from ...core.report.texture import texture_report
from ...core.survey.texture import texture_target
from ...core.validation.texture import run_texture_study
from .. import learning, maps, modelling, reading, shared, steps, texture
from ..base import Algorithm
from ..geographic import WINDOW_OPTIONS, check_bandwidth
from ..mapping import automap, gwr, gwrxgboost, kriging, machinelearning, mgwr, randomforestkriging, regressionkriging
from ..parameters import Choice
from ..run import Run

METHODS = {
    "automap": automap.AutoMap,
    "kriging": kriging.Kriging,
    "regressionkriging": regressionkriging.RegressionKriging,
    "randomforestkriging": randomforestkriging.RandomForestKriging,
    "machinelearning": machinelearning.MachineLearning,
    "gwr": gwr.Gwr,
    "mgwr": mgwr.MultiscaleGwr,
    "gwrxgboost": gwrxgboost.GwrXgboost,
}
METHOD = Choice(
    "METHOD",
    "Method",
    "The mapping algorithm to use. Its own options are among the advanced ones.",
    {key: each.title for key, each in METHODS.items()},
    default="automap",
)
METHOD_OPTIONS = (
    learning.LEARNER,
    learning.KRIGE_RESIDUALS,
    steps.LEARNER_SETTINGS,
    *steps.STEP_OPTIONS,
    *WINDOW_OPTIONS,
    *shared.KRIGING_OPTIONS,
)


class SoilTexture(Algorithm):
    """Maps sand, silt and clay in one run, so that they sum to 100 in every cell, and gives the texture classes.

    Any mapping method will do. Measurements may be in per cent, g/kg or fractions; sums near the total are rescaled,
    and the other rows are counted out. For classes, say where your laboratory separates silt from sand.

    You get the three fractions, the uncertainty of each, a styled map of classes, and a report with a texture triangle
    and held-out scores taken after closing. RMSE, MAE, R2 and PICP are pooled over the fractions. With a
    THRESHOLD you can also map each fraction's probability of exceeding it.
    """

    title = "Soil texture"
    keywords = "sand, silt, clay, particle size, composition, log-ratio, ilr, USDA, KA5, texture triangle"
    inputs = (
        *(shared.INPUT, *texture.FRACTIONS, texture.SILT_LIMIT, shared.COVARIATES, shared.CATEGORICAL, METHOD),
        *(shared.MASK, texture.COMPOSITION, texture.SUM_TOLERANCE, shared.TRANSFORM),
        *(replace(option, advanced=True) for option in METHOD_OPTIONS),
        *(*shared.COVARIATE_OPTIONS, *shared.LOCATION, shared.GROUP_FIELD, *shared.VALIDATION_OPTIONS),
        *(*shared.GRID_OPTIONS, shared.CONFIDENCE, texture.THRESHOLD, texture.OUTPUT, texture.OUTPUT_UNCERTAINTY),
        *(texture.OUTPUT_CLASSES, texture.OUTPUT_EXCEEDANCE, texture.OUTPUT_APPLICABILITY),
        *(modelling.OUTPUT_REPORT, texture.POINTS, modelling.OUTPUT_SCORES, maps.OUTPUT_MODEL),
        *(*modelling.SCORE_RESULTS, texture.AITCHISON, modelling.SAMPLES_USED),
    )

    def execute(self, run: Run) -> None:
        method, request = METHODS[run[METHOD]](), reading.read_request(run)
        maps.wanted_maps(run, texture.TEXTURE_MAPS)
        unused = texture.unused_options(run, METHOD_OPTIONS, method)
        limit = int(run[texture.SILT_LIMIT]) if run[texture.SILT_LIMIT] else None
        if limit is None:
            maps.do_without(
                run, [texture.OUTPUT_CLASSES], "classes depend on SILT_LIMIT (20, 50 or 63), which is not set"
            )
        with job.stage("Reading the samples", 0, 0.05):
            target = texture_target([run[field] for field in texture.FRACTIONS], run[texture.SUM_TOLERANCE])
            survey = check_bandwidth(run, reading.read_survey(run, target))
            maps.check_mappable(run, survey)
            recipe = reading.complete_recipe(run, method.recipe(run), survey)
            folds, tested = reading.read_folds(run, survey)
        with job.stage("Modelling", 0.05, 0.6):
            compare = bool(run[modelling.OUTPUT_REPORT] or run[modelling.OUTPUT_SCORES])
            explain = bool(run[modelling.OUTPUT_REPORT] or run[maps.OUTPUT_MODEL] or run[maps.OUTPUT_APPLICABILITY])
            title, composition = method.method_title(run), run[texture.COMPOSITION]
            study = run_texture_study(
                title, recipe, composition, limit, survey.samples, folds, request, compare, explain
            )
        with job.stage("Mapping", 0.6, 0.9):
            counts = maps.write_maps(run, maps.saved_form(run, study.model, survey), survey.stack, texture.TEXTURE_MAPS)
        with job.stage("Reporting", 0.9, 1):
            if run[modelling.OUTPUT_REPORT]:
                written = {key: run[each.parameter] for key, each in texture.TEXTURE_MAPS.items()}
                settings = {name: text for name, text in run.settings().items() if name not in unused}
                report = texture_report(study, survey, tested, request, written, counts, settings)
                report.save(run[modelling.OUTPUT_REPORT])
            texture.write_texture_scores(run, study, survey, tested)
