from dataclasses import replace

from ...core.learners.catalogue import find_learner
from ...core.learners.settings import parse_settings
from ...core.model.recipe import Recipe
from .. import steps
from ..modelling import MappingAlgorithm, mapping_inputs
from ..reading import read_kriging
from ..run import Run
from ..shared import KRIGING_OPTIONS

LEARNER_SETTINGS = replace(
    steps.LEARNER_SETTINGS,
    label="Forest settings",
    help="In scikit-learn's names, such as n_estimators=500, min_samples_leaf=3.",
)


class RandomForestKriging(MappingAlgorithm):
    """Maps a property with a random forest on the covariates, and kriges what the forest leaves unexplained.

    Choose it when you have many covariates or classes, whose effects need not be linear, and about a hundred samples
    or more. The residuals are out-of-bag, since a forest all but repeats the samples that it was grown on.

    You get the map, its uncertainty, and a report with the covariates' importance and scores on held-out samples.
    """

    title = "Random forest kriging"
    keywords = "interpolate, machine learning, RFK, residual kriging, hybrid"
    inputs = mapping_inputs(LEARNER_SETTINGS, *KRIGING_OPTIONS)

    def recipe(self, run: Run) -> Recipe:
        settings = parse_settings(run[LEARNER_SETTINGS], find_learner("random_forest"))
        return Recipe("random_forest", dict(settings), kriging=read_kriging(run))
