from dataclasses import replace

from ...core import job
from ...core.errors import InputError
from ...core.raster import Band
from ...core.report.planning import design_report
from ...core.survey.sampling_plan import METHODS, MOST_SITES, plan_samples
from .. import shared
from ..base import Algorithm
from ..layers import Polygons, Raster, Source
from ..outputs import FileOutput, NumberResult, TableOutput
from ..parameters import Choice, Integer
from ..reading import read_stack
from ..run import Run
from ..table_input import read_table
from ..table_output import write_table

METHOD = Choice("METHOD", "Design", "What the sites should achieve.", METHODS, default="auto")
COUNT = Integer("COUNT", "New sites", "How many to add.", default=50, minimum=1, maximum=MOST_SITES)
MASK = Polygons("MASK", "Area to sample", "Polygons. Every new site lies inside them.", optional=True)
EXISTING = Source(
    "EXISTING", "Existing samples", "They count as taken, and the new sites complement them.", optional=True
)
UNCERTAINTY = Raster(
    "UNCERTAINTY",
    "Uncertainty raster",
    "For infill: a mapping algorithm's uncertainty, or any map of sd.",
    optional=True,
)
OUTPUT = TableOutput(
    "OUTPUT", "Sampling sites", "Points at cell centres, with their covariates.", geometry="point", optional=True
)
REPORT = FileOutput("OUTPUT_REPORT", "Report", "The sites, and how they represent the area.", optional=True)
DISTANCE = NumberResult("MEAN_DISTANCE", "Mean distance to a sample (m)", "Over the area, to new and existing samples.")


class SamplingDesign(Algorithm):
    """Plans where to sample, within a mask and around the samples that you already have.

    Choose clhs to span the covariates, before machine learning or regression. Choose coverage to spread the sites
    evenly, before kriging; a mask alone is enough for it. Choose infill after a first map, and give that map's
    uncertainty raster; its sites are numbered by priority, so the first are the ones to take on a short day.

    None of them is a probability sample, so none gives an unbiased estimate of a map's accuracy.
    """

    title = "Sampling design"
    keywords = "clhs, latin hypercube, spatial coverage, infill, survey, plan, sites"
    inputs = (
        *(METHOD, COUNT, shared.COVARIATES, shared.CATEGORICAL, MASK, EXISTING, UNCERTAINTY, shared.CONTINUOUS),
        *(shared.TEMPLATE, shared.EXTENT, shared.CELL_SIZE, shared.SEED, OUTPUT, REPORT, DISTANCE),
    )

    def execute(self, run: Run) -> None:
        method, bands = run[METHOD], run[shared.COVARIATES]
        if method == "auto":
            method = "infill" if run[UNCERTAINTY] else "clhs" if bands else "coverage"
        if method == "infill":
            bands = [_sd_band(run[UNCERTAINTY]), *bands]
        stack = read_stack(run, bands)
        existing = read_table(run, EXISTING.name, []) if run[EXISTING] else None
        with job.stage(f"Designing by {method}", 0, 0.9):
            plan = plan_samples(method, stack, run[COUNT], existing, run[shared.SEED])
        write_table(run, OUTPUT.name, plan.table(stack))
        if run[REPORT]:
            design_report(plan, stack, run.settings()).save(run[REPORT])
        run[DISTANCE] = plan.distances.mean()


def _sd_band(bands: list[Band]) -> Band:
    if not bands:
        raise InputError("Infill needs UNCERTAINTY: the uncertainty raster of a mapping algorithm.")
    band = next((band for band in bands if band.name.lower() == "sd"), bands[0])
    job.log(f"The band '{band.name}' of '{band.layer}' is taken as the map's standard deviation.")
    return replace(band, name="sd")
