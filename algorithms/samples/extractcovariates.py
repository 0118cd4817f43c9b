from dataclasses import replace

from ...core.survey.covariates import CovariateSettings
from ...core.survey.extraction import extract
from .. import reading, shared
from ..base import Algorithm
from ..outputs import TableOutput
from ..run import Run
from ..table_output import write_table

COVARIATES = replace(shared.COVARIATES, optional=False)
OUTPUT = TableOutput(
    "OUTPUT", "Samples with covariates", "The input rows with a field for each band; NULL where it has no data."
)


class ExtractCovariates(Algorithm):
    """Adds the value of every band of any number of rasters to the samples, as fields.

    The values are those that a model would see: rasters are aligned to the finest one's grid, with classes taken from
    the nearest cell and measurements interpolated. The mapping algorithms do this themselves, so choose it to inspect
    or export the values. An input field with a band's name is kept, and gains the ending _input.
    """

    title = "Extract covariates at samples"
    keywords = "sample raster values, overlay, point sampling, regression matrix"
    inputs = (shared.INPUT, COVARIATES, shared.CATEGORICAL, shared.CONTINUOUS, *shared.LOCATION, OUTPUT)

    def execute(self, run: Run) -> None:
        table = reading.read_located(run, fields=())
        settings = CovariateSettings(run[COVARIATES], (), run[shared.CATEGORICAL], run[shared.CONTINUOUS])
        write_table(run, OUTPUT.name, table, extract(table, settings), title=f"{table.name} with covariates")
