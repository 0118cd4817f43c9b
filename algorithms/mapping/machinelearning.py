from ...core.learners.catalogue import find_learner
from ...core.model.recipe import Recipe
from ...core.survey.assembly import Survey
from .. import learning, reading, shared, steps
from ..modelling import MappingAlgorithm, mapping_inputs
from ..run import Run


class MachineLearning(MappingAlgorithm):
    """Maps a property with a learner of your choice: forests, boosting, neural networks, PLS and others.

    Choose it when you know which learner you want, or follow a published method. If you do not, use 'Automatic map'
    or 'Compare models'. The defaults suit 100 to 1,000 samples. Krige the residuals when nearby samples resemble each
    other in ways that the covariates miss.

    Covariate selection, spatial variables and tuning are optional. Each validation fold repeats them without its own
    samples, so they cannot flatter the score.

    You get the map, its uncertainty, and a report with scores on held-out samples and the covariates' importance. It
    also shows the tuning trials, XGBoost's error by round, or a linear model's residual checks.
    """

    title = "Machine learning"
    keywords = "random forest, XGBoost, DART, GBDT, AdaBoost, neural network, deep forest, PLSR, SVM, kNN, tuning, TPE"
    inputs = mapping_inputs(
        learning.LEARNER,
        learning.KRIGE_RESIDUALS,
        steps.LEARNER_SETTINGS,
        *steps.STEP_OPTIONS,
        learning.WINDOWS,
        *shared.KRIGING_OPTIONS,
    )

    def recipe(self, run: Run) -> Recipe:
        return learning.read_recipe(run)

    def survey(self, run: Run) -> Survey:
        return reading.read_survey(run, bands=learning.read_scanned_bands(run))

    def method_title(self, run: Run) -> str:
        kriged = " with kriged residuals" if run[learning.KRIGE_RESIDUALS] else ""
        return find_learner(run[learning.LEARNER]).title + kriged
