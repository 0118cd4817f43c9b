"""The parameters that choose a learner for a numeric property."""

from ..core.errors import InputError
from ..core.learners.catalogue import find_learner, learners_for
from ..core.learners.settings import parse_settings
from ..core.model.recipe import Recipe
from ..core.raster import Band
from .parameters import Choice, Flag, Names
from .reading import read_kriging
from .run import Run
from .shared import COVARIATES, EXTRA
from .steps import LEARNER_SETTINGS, with_steps

LARGEST_WINDOW = 51

LEARNER = Choice(
    "LEARNER",
    "Learner",
    "How the property is learnt from the covariates.",
    {key: f"{row.title}. {row.help}" for key, row in learners_for(False).items()},
    default="random_forest",
)
KRIGE_RESIDUALS = Flag(
    "KRIGE_RESIDUALS",
    "Krige the residuals",
    "Interpolate what the learner leaves unexplained at held-out samples, and add it to the map.",
    default=False,
)
WINDOWS = Names(
    "WINDOWS",
    "Scanning windows (cells)",
    "Odd widths such as 5, 11. Each adds the mean and standard deviation of every numeric raster over a square of "
    "its own cells: the deep forest's scanning, which any learner may use.",
    **EXTRA,
)


def read_recipe(run: Run) -> Recipe:
    """The learner with its settings, the steps before it, and the kriging of its residuals."""
    settings = parse_settings(run[LEARNER_SETTINGS], find_learner(run[LEARNER]))
    return with_steps(
        run, Recipe(run[LEARNER], settings, kriging=read_kriging(run) if run.get(KRIGE_RESIDUALS) else None)
    )


def read_scanned_bands(run: Run) -> list[Band]:
    """The covariate rasters, followed by their summaries over WINDOWS."""
    bands, widths = run[COVARIATES], run[WINDOWS]
    if not all(width.isdecimal() and int(width) in range(3, LARGEST_WINDOW + 1, 2) for width in widths):
        raise InputError(
            f"WINDOWS takes odd widths from 3 to {LARGEST_WINDOW}, so that a window is centred on its cell: "
            f"such as 5, 11, not {', '.join(widths)}."
        )
    if widths and not bands:
        raise InputError("WINDOWS scans rasters. Give COVARIATES, or leave WINDOWS unset.")
    sizes = sorted(set(map(int, widths)))
    return [*bands, *(band.summarised(kind, size) for size in sizes for band in bands for kind in ("mean", "sd"))]
