from dataclasses import replace

from ...core import job
from ...core.model.mapping import count_sentences, map_model
from ...core.model.products import Request
from ...core.model.recipe import Recipe
from ...core.model.returned_variables import raster_tags
from ...core.model.spatial_variables import AUTOCORRELATION, REGIONALIZATION
from ...core.model.variable_maps import fit_variable_maps
from ...core.validation.crossvalidation import observed_values
from .. import maps, reading, shared, steps
from ..base import Algorithm
from ..modelling import SAMPLES_USED
from ..outputs import RasterOutput, TableOutput
from ..run import Run
from ..table_output import write_table

TARGET = replace(shared.TARGET, label="Property")
VARIABLES = replace(
    steps.SPATIAL_VARIABLES,
    help="The variables to build.",
    default=[*AUTOCORRELATION, *REGIONALIZATION],
    optional=False,
    advanced=False,
)
COVARIATES = replace(shared.COVARIATES, help="They give the output its grid, and 'gwr' its covariates.")
OUTPUT = RasterOutput(
    "OUTPUT", "Spatial variables", "A band for each variable, named sv_neighbours, sv_moran_1 and so on.", optional=True
)
OUTPUT_POINTS = TableOutput(
    "OUTPUT_POINTS",
    "Samples with spatial variables",
    "The input rows with the same variables as fields, each built without the row's own location or group.",
    optional=True,
)


class SpatialVariables(Algorithm):
    """Builds covariates from the surrounding samples: their weighted mean, Moran's I, and interpolated surfaces.

    Choose it to look at these variables, or to use them in other software. To model with them it is enough to choose
    SPATIAL_VARIABLES in 'Machine learning'. The toolbox's models also recognise this raster and these fields among
    their covariates, and rebuild them inside each fold, so that the score stays honest.

    The raster is built from all samples, so at a sample it holds that sample's value. In other software, train on the
    fields, which leave each sample out, and never on values taken from the raster.
    """

    title = "Spatial variables"
    keywords = "autocorrelation, regionalization, Moran, IDW, inverse distance, trend surface, Jenks, neighbours"
    inputs = (
        *(shared.INPUT, TARGET, VARIABLES, COVARIATES, shared.MASK, *steps.VARIABLE_OPTIONS),
        *(replace(shared.CATEGORICAL, advanced=True), shared.CONTINUOUS),
        *(*shared.LOCATION, shared.GROUP_FIELD, shared.SEED, *shared.GRID_OPTIONS, OUTPUT, OUTPUT_POINTS, SAMPLES_USED),
    )

    def execute(self, run: Run) -> None:
        recipe = Recipe(
            spatial_variables=run[VARIABLES], variable_settings=steps.read_variable_settings(run), seed=run[shared.SEED]
        )
        with job.stage("Building the variables", 0, 0.2):
            survey = reading.read_survey(run)
            maps.check_mappable(run, survey)
            model, cross_fitted = fit_variable_maps(recipe, survey.samples, observed_values(survey.samples))
        target, names = survey.targets[0], model.variables.names
        if radii := model.variables.settings.get("radii"):
            job.log(f"The radii of Moran's I are {', '.join(f'{radius:g}' for radius in radii)} m.")
        if run[OUTPUT] and survey.stack is not None:
            with job.stage("Mapping", 0.2, 0.95):
                file = run.raster(
                    OUTPUT, names, f"{target} spatial variables", metadata=raster_tags(model.variables, target)
                )
                for sentence in count_sentences(
                    map_model(model, survey.frame, survey.stack, {"variables": file}, Request())
                ):
                    job.log(sentence)
        columns = {name: survey.spread(column) for name, column in zip(names, cross_fitted.T, strict=True)}
        columns["status"] = survey.accounting.status()
        write_table(run, OUTPUT_POINTS.name, survey.table, columns, title=f"Samples with spatial variables of {target}")
        run[SAMPLES_USED] = len(survey.samples)
