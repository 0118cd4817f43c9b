from ...core.report.exploration import exploration_report
from ...core.survey.covariates import CovariateSettings
from ...core.survey.exploration import explore
from ...core.tables.table import Table
from ..base import Algorithm
from ..modelling import OUTPUT_REPORT
from ..outputs import TableOutput
from ..parameters import Field, Fields
from ..reading import read_located
from ..run import Run
from ..shared import CATEGORICAL, CONTINUOUS, COVARIATES, INPUT, LOCATION
from ..table_output import write_table

TARGET = Field("TARGET", "Property of interest", "It is mapped, and plotted against everything else.", optional=True)
COVARIATE_FIELDS = Fields(
    "COVARIATE_FIELDS",
    "Other fields",
    "Fields to describe. With none here and no rasters, all numeric fields but identifiers and coordinates.",
    optional=True,
)
OUTPUT = TableOutput("OUTPUT", "Statistics", "A row for each numeric variable.", geometry="none", optional=True)


class ExploreSamples(Algorithm):
    """Describes your samples before you model them.

    Run it first. It shows skew that calls for a transform, extreme values, samples entered twice, covariates that go
    with the target, and covariates that merely repeat each other. Nothing is changed or removed.

    The report has a map of the samples, descriptive statistics, histograms, correlations with their significance,
    plots of the target against each covariate, variance inflation factors and the duplicates.
    """

    title = "Explore samples"
    keywords = "descriptive statistics, histogram, correlation, scatter plot, VIF, duplicates, EDA"
    inputs = (INPUT, TARGET, COVARIATES, COVARIATE_FIELDS, CATEGORICAL, CONTINUOUS, *LOCATION, OUTPUT_REPORT, OUTPUT)

    def execute(self, run: Run) -> None:
        bands, fields, classes, measured = run[COVARIATES], run[COVARIATE_FIELDS], run[CATEGORICAL], run[CONTINUOUS]
        found = explore(read_located(run), run[TARGET], CovariateSettings(bands, fields, classes, measured))
        write_table(run, OUTPUT.name, Table("Statistics", found.statistics()), title=f"{found.table.name} statistics")
        if run[OUTPUT_REPORT]:
            exploration_report(found).save(run[OUTPUT_REPORT])
