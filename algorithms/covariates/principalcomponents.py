from ...core import job
from ...core.covariates.components import fit_components, write_components
from ...core.raster import Stack
from ...core.report.components import components_report, components_table
from ..base import Algorithm
from ..inheritance import inherited_tags
from ..layers import Covariates
from ..outputs import FileOutput, NumberResult, RasterOutput, TableOutput
from ..parameters import Flag, Integer
from ..run import Run
from ..styles import Ramp
from ..table_output import write_table

BANDS = Covariates("BANDS", "Bands", "Every band of these rasters, on the finest one's grid. No class codes.")
COMPONENTS = Integer(
    "COMPONENTS", "Components to keep", "Fewer are written if the bands do not hold that many.", default=5, minimum=1
)
STANDARDISE = Flag(
    "STANDARDISE",
    "Standardise the bands",
    "Gives each band the same weight. Switch it off only if all share a unit: the one with most variance then leads.",
    default=True,
    advanced=True,
)
OUTPUT = RasterOutput("OUTPUT", "Principal components", "Bands pc1, pc2 and so on.", optional=True)
OUTPUT_LOADINGS = TableOutput(
    "OUTPUT_LOADINGS",
    "Loadings and explained variance",
    "A row for each kept component: its variance, its share in per cent, and a column of loadings for each band.",
    optional=True,
    geometry="none",
)
OUTPUT_REPORT = FileOutput("OUTPUT_REPORT", "Report", "Charts of explained variance and loadings.", optional=True)
EXPLAINED = NumberResult("EXPLAINED", "Variance explained (%)", "The share that the kept components hold together.")


class PrincipalComponents(Algorithm):
    """Reduces many related bands to a few uncorrelated ones that hold most of their variance.

    Choose it for a large stack, such as image texture or a time series, before mapping from a small survey. It uses
    every cell that has all the bands, and never the samples, so the components are safe covariates in validation.

    Each component's largest loading is positive, so that a repeated run gives the same signs. The components belong to
    this scene: those of another area are not the same covariates.
    """

    title = "Principal components"
    keywords = "PCA, dimension reduction, loadings, eigenvectors, collinearity, stack"
    inputs = (BANDS, COMPONENTS, STANDARDISE, OUTPUT, OUTPUT_LOADINGS, OUTPUT_REPORT, EXPLAINED)

    def execute(self, run: Run) -> None:
        stack, tags = Stack.of(run[BANDS]), inherited_tags(run[BANDS])
        with job.stage("Measuring covariance", 0, 0.5):
            components = fit_components(stack, run[STANDARDISE])
        count = min(run[COMPONENTS], len(components.variance))
        run[EXPLAINED] = explained = components.explained[:count].sum()
        job.log(f"{count} components of {len(stack.bands)} bands hold {explained:.1f} % of the variance.")
        if run[OUTPUT]:
            output = run.raster(OUTPUT, (), OUTPUT.label, Ramp("diverging"), metadata=tags)
            with job.stage("Writing the components", 0.5, 0.95):
                write_components(stack, components, count, output)
        write_table(run, OUTPUT_LOADINGS.name, components_table(components, count))
        if run[OUTPUT_REPORT]:
            components_report(components, count).save(run[OUTPUT_REPORT])
