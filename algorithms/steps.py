"""The parameters of the steps that come before any learner: selection, spatial variables and tuning."""

from dataclasses import replace
from typing import Any

from ..core.errors import InputError
from ..core.model import selection, tuning
from ..core.model.recipe import Recipe
from ..core.model.spatial_variables import SURFACES, VARIABLES, VariableSettings
from .parameters import Choice, Choices, Integer, Names, Number, OptionalInteger, Text
from .run import Run
from .shared import EXTRA

LEARNER_SETTINGS = Text(
    "LEARNER_SETTINGS",
    "Learner settings",
    "As name=value, name=value in the library's own names. A wrong name gets a list of the valid ones.",
    **EXTRA,
)
SPATIAL_VARIABLES = Choices(
    "SPATIAL_VARIABLES",
    "Spatial variables",
    "Extra covariates built from the surrounding samples, anew in every fold.",
    VARIABLES,
    **EXTRA,
)

_USUAL = VariableSettings()
NEAREST = Integer(
    "NEAREST",
    "Samples in the neighbour mean",
    "For the variable 'neighbours'.",
    default=_USUAL.nearest,
    minimum=1,
    maximum=500,
    advanced=True,
)
MORAN_RADII = Names(
    "MORAN_RADII",
    "Radii of Moran's I (m)",
    "Comma-separated, such as 500, 1000, 2000. Unset: one that holds about eight samples, times 1, 2 and 4.",
    **EXTRA,
)
IDW_NEIGHBOURS = Integer(
    "IDW_NEIGHBOURS",
    "Samples in inverse distance weighting",
    "For the variable 'idw'.",
    default=_USUAL.idw_neighbours,
    minimum=1,
    maximum=500,
    advanced=True,
)
IDW_POWER = Number(
    "IDW_POWER",
    "Power of inverse distance weighting",
    "The higher, the more the nearest sample counts.",
    default=_USUAL.idw_power,
    minimum=0.1,
    maximum=10,
    advanced=True,
)
TREND_DEGREE = Integer(
    "TREND_DEGREE",
    "Degree of the trend surface",
    "1 is a plane. It is lowered where samples are too few.",
    default=_USUAL.trend_degree,
    minimum=1,
    maximum=6,
    advanced=True,
)
ZONE_COUNT = Integer(
    "ZONE_COUNT",
    "Number of Jenks subregions",
    "At most one for every four samples.",
    default=_USUAL.zone_count,
    minimum=2,
    maximum=100,
    advanced=True,
)
ZONE_SURFACE = Choice(
    "ZONE_SURFACE",
    "Surface that subregions are cut from",
    "For the variable 'zones'.",
    {key: VARIABLES[key] for key in SURFACES},
    default=_USUAL.zone_surface,
    advanced=True,
)
VARIABLE_OPTIONS = (NEAREST, MORAN_RADII, IDW_NEIGHBOURS, IDW_POWER, TREND_DEGREE, ZONE_COUNT, ZONE_SURFACE)

SELECTION_METHODS = {key: method.title for key, method in selection.METHODS.items()}
SELECTION = Choices(
    "SELECTION",
    "Covariate selection",
    "Applied in the order listed here, anew in every fold.",
    SELECTION_METHODS,
    **EXTRA,
)
KEEP = OptionalInteger(
    "KEEP", "Covariates to keep", "The most that selection keeps. Unset, each method decides.", minimum=1, advanced=True
)
TUNING = Choice(
    "TUNING",
    "Tuning",
    "Searches the learner's settings inside every fold, which multiplies the time by about the number of trials.",
    tuning.METHODS,
    default="none",
    advanced=True,
)
TRIALS = Integer(
    "TRIALS",
    "Tuning trials",
    "The settings to try besides the defaults.",
    default=30,
    minimum=1,
    maximum=1000,
    advanced=True,
)
STEP_OPTIONS = (SELECTION, KEEP, TUNING, TRIALS, SPATIAL_VARIABLES, MORAN_RADII)


def read_numbers(run: Run, parameter: Names) -> tuple[float, ...]:
    """A list of numbers, set apart by commas, semicolons or spaces."""
    try:
        return tuple(
            float(word) for item in run[parameter] for word in item.replace(";", " ").replace("%", " ").split()
        )
    except ValueError:
        raise InputError(
            f"{parameter.name}: '{parameter.describe(run)}' is not a list of numbers, such as 70, 50."
        ) from None


def read_variable_settings(run: Run) -> dict[str, Any]:
    """Those of `VARIABLE_OPTIONS` that the algorithm has."""
    settings: dict[str, Any] = {each.name.lower(): run[each] for each in VARIABLE_OPTIONS if run.offers(each)}
    if settings.pop("moran_radii", None):
        settings["radii"] = read_numbers(run, MORAN_RADII)
    VariableSettings.of(settings)
    return settings


def with_steps(run: Run, recipe: Recipe) -> Recipe:
    """The recipe with `STEP_OPTIONS`."""
    if run[KEEP] and not run[SELECTION]:
        raise InputError("KEEP needs a SELECTION method, such as relieff.")
    return replace(
        recipe,
        selection=run[SELECTION],
        keep=run[KEEP],
        tuning=run[TUNING],
        trials=run[TRIALS],
        spatial_variables=recipe.spatial_variables + run[SPATIAL_VARIABLES],
        variable_settings=recipe.variable_settings | read_variable_settings(run),
    )
