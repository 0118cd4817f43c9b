"""What the algorithms built on GWR share: the window's parameters, and the outputs of local coefficients."""

from dataclasses import asdict, replace
from typing import Any

from ..core import job
from ..core.errors import InputError
from ..core.model.coefficient_maps import COEFFICIENTS, LocalModel
from ..core.model.recipe import Recipe
from ..core.model.storage import SavedModel
from ..core.report.document import Report
from ..core.report.gwr import describe_local_model
from ..core.spatial.gwr_bandwidth import GwrSettings
from ..core.survey.assembly import Survey
from . import maps
from .maps import OFF, MapOutput
from .modelling import MappingAlgorithm, Outcome
from .outputs import RasterOutput, TableOutput
from .parameters import Choice, Flag, OptionalNumber
from .run import Run
from .styles import Graduated
from .table_output import write_table

KERNEL = Choice(
    "KERNEL",
    "GWR kernel",
    "How a sample's weight falls with distance.",
    {"bisquare": "to 0 at the bandwidth; the fastest", "gaussian": "a bell curve", "exponential": "a long tail"},
    default=GwrSettings.kernel,
    advanced=True,
)
ADAPTIVE = Flag(
    "ADAPTIVE",
    "Adaptive bandwidth",
    "On, the window holds a number of nearest samples, which suits uneven sampling. Off, it has a fixed size.",
    default=GwrSettings.adaptive,
    advanced=True,
)
BANDWIDTH = OptionalNumber(
    "BANDWIDTH",
    "Bandwidth",
    "A number of samples if adaptive, else metres. Unset, it is searched for.",
    minimum=0,
    advanced=True,
)
CRITERION = Choice(
    "CRITERION",
    "Bandwidth criterion",
    "What the search minimises.",
    {"aicc": "corrected Akaike information criterion", "cv": "leave-one-out error"},
    default=GwrSettings.criterion,
    advanced=True,
)
WINDOW_OPTIONS = (KERNEL, ADAPTIVE, BANDWIDTH, CRITERION)

OUTPUT_LOCAL = TableOutput(
    "OUTPUT_LOCAL",
    "Local coefficients at the samples",
    "The input rows with b_, se_, t_ and sig_ (significant after correction) for the intercept and each covariate.",
    **OFF,
)
OUTPUT_COEFFICIENTS = RasterOutput(
    "OUTPUT_COEFFICIENTS",
    "Coefficient maps",
    "A band b_<name> for each coefficient; from GWR also the other fields of the local coefficients.",
    needs_covariates=False,
    **OFF,
)
LOCAL_OUTPUTS = (OUTPUT_LOCAL, OUTPUT_COEFFICIENTS)


def read_window(run: Run) -> dict[str, Any]:
    """The settings of the learner `gwr`, or of the spatial variable."""
    return asdict(GwrSettings(run[KERNEL], run[ADAPTIVE], run.get(BANDWIDTH), run[CRITERION]))


def check_bandwidth(run: Run, survey: Survey) -> Survey:
    """Metres given while ADAPTIVE is on would quietly make the regression global."""
    bandwidth, count = run.get(BANDWIDTH), len(survey.samples)
    if bandwidth and run[ADAPTIVE] and bandwidth >= count + 1:
        raise InputError(
            f"An adaptive BANDWIDTH is a number of samples, and {bandwidth:g} is more than the {count:,} that there "
            "are. For a bandwidth in metres, set ADAPTIVE to false."
        )
    return survey


class LocalRegression(MappingAlgorithm):
    """A mapping algorithm whose learner has local coefficients."""

    def survey(self, run: Run) -> Survey:
        return check_bandwidth(run, super().survey(run))

    def baselines(self, recipe: Recipe) -> dict[str, Recipe]:
        return {"OLS": replace(recipe, learner="linear", settings={})}

    def write_more(self, run: Run, outcome: Outcome) -> None:
        survey, model = outcome.survey, outcome.study.model
        footprint = tuple(name for name in model.covariates if name not in survey.fields)
        self.local = LocalModel(model, footprint)  # QGIS makes an instance of the algorithm for each run
        with job.quiet():
            self.set_results(run, self.local)
        if run[OUTPUT_LOCAL]:
            columns = {name: survey.spread(values) for name, values in self.local.at_samples().items()}
            style = Graduated(f"b_{self.local.details['terms'][:2][-1]}", "diverging")
            columns["status"] = survey.accounting.status()
            write_table(run, OUTPUT_LOCAL.name, survey.table, columns, style, f"{survey.targets[0]} local coefficients")
        surface = SavedModel(self.local, survey.frame, survey.targets, sketch=survey.sketch)
        maps.write_maps(run, surface, survey.stack, {COEFFICIENTS: MapOutput(OUTPUT_COEFFICIENTS, "coefficients")})

    def set_results(self, run: Run, local: LocalModel) -> None:
        """Give the modeler the algorithm's own numbers."""
        raise NotImplementedError

    def describe(self, run: Run, outcome: Outcome, report: Report) -> None:
        describe_local_model(report, self.local)
