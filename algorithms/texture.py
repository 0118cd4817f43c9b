"""The parameters and outputs of soil texture."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ..core import job
from ..core.errors import InputError, listing
from ..core.model.composition import DEFAULT_TOLERANCE
from ..core.model.texture import COMPOSITIONS, PARTS, measured_parts
from ..core.model.texture_classes import SYSTEMS
from ..core.survey.assembly import Survey
from ..core.tables.table import Table
from ..core.validation.texture import TextureStudy
from . import maps, shared
from .base import Algorithm
from .maps import MapOutput
from .modelling import OUTPUT_POINTS, OUTPUT_SCORES, SAMPLES_USED, SCORE_RESULTS
from .outputs import NumberResult, RasterOutput
from .parameters import Choice, Field, Number, Parameter
from .run import Run
from .styles import Graduated
from .table_output import write_table

FRACTIONS = tuple(
    Field(part.upper(), part.capitalize(), f"The field of {part}: per cent, g/kg or a fraction of 1.") for part in PARTS
)
COMPOSITION = Choice(
    "COMPOSITION",
    "Summing to 100",
    "How the fractions are made to sum to 100.",
    COMPOSITIONS,
    default="closure",
    advanced=True,
)
SILT_LIMIT = Choice(
    "SILT_LIMIT",
    "Upper limit of silt (microns)",
    "As your laboratory measured it. It decides the system of classes, and is never assumed.",
    {str(limit): f"classes: {system.title}" for limit, system in SYSTEMS.items()},
    optional=True,
)
THRESHOLD = replace(
    shared.THRESHOLD,
    label="Threshold (%)",
    help="A share such as 35 for heavy clay, for each fraction's probability of exceeding it.",
    minimum=0,
    maximum=100,
)
SUM_TOLERANCE = Number(
    "SUM_TOLERANCE",
    "Tolerance of the sum (%)",
    "Rows whose fractions miss their total by more than this are left out; the others are rescaled.",
    default=DEFAULT_TOLERANCE,
    minimum=0,
    maximum=70,
    advanced=True,
)

OUTPUT = replace(maps.OUTPUT, label="Sand, silt and clay", help="Three bands in per cent, which sum to 100.")
OUTPUT_UNCERTAINTY = replace(
    maps.OUTPUT_UNCERTAINTY, help="Bands sand_sd, sand_lower, sand_upper, and the same for silt and clay."
)
OUTPUT_EXCEEDANCE = replace(
    maps.OUTPUT_EXCEEDANCE, help="For each fraction, the probability from 0 to 1 of more than THRESHOLD."
)
OUTPUT_APPLICABILITY = replace(
    maps.OUTPUT_APPLICABILITY,
    help="Bands sand_dissimilarity and sand_applicable (1 where the scores hold), and the same for silt and clay.",
)
OUTPUT_CLASSES = RasterOutput(
    "OUTPUT_CLASSES", "Texture classes", "The class of the predicted texture. It needs SILT_LIMIT.", optional=True
)
POINTS = replace(
    OUTPUT_POINTS,
    help="The input rows with each fraction's held-out prediction, interval and residual, and the fold and status.",
)
AITCHISON = NumberResult(
    "AITCHISON", "Aitchison distance", "The mean distance in log-ratios between held-out samples and their predictions."
)

TEXTURE_MAPS = {key: maps.PROPERTY_MAPS[key] for key in ("prediction", "uncertainty", "exceedance", "applicability")}
TEXTURE_MAPS["classes"] = MapOutput(OUTPUT_CLASSES, "classes")


def unused_options(run: Run, options: Sequence[Parameter[Any]], method: Algorithm) -> set[str]:
    """The names of the options that belong to other methods. Setting one is a slip, and is refused."""
    unused = [option for option in options if all(option.name != own.name for own in method.inputs)]
    if changed := [option.name for option in unused if run[option] and run[option] != option.default]:
        raise InputError(f"METHOD '{method.name()}' has no use for {listing(changed)}. Choose a method that has.")
    return {option.name for option in unused}


def write_texture_scores(run: Run, study: TextureStudy, survey: Survey, tested: Survey) -> None:
    """The held-out points, the score table and the numbers for the modeler, which are pooled over the fractions."""
    evaluation = study.evaluations.get(study.title)
    run[SAMPLES_USED] = len(survey.samples)
    for result in (*SCORE_RESULTS, AITCHISON):
        run[result] = evaluation.pooled[result.name.lower()] if evaluation else None
    columns = {
        f"{part}_observed": tested.spread(values)
        for part, values in zip(PARTS, measured_parts(tested.samples), strict=True)
    }
    if evaluation is not None:
        job.log(f"Held out, all fractions: RMSE {evaluation.pooled['rmse']:.4g}, R2 {evaluation.pooled['r2']:.3f}.")
        columns |= {
            key: tested.spread(values, evaluation.held_out.rows) for key, values in evaluation.columns().items()
        }
    columns["status"] = tested.accounting.status()
    write_table(
        run, POINTS.name, tested.table, columns, Graduated("aitchison", "magma"), "Texture held-out predictions"
    )
    write_table(run, OUTPUT_SCORES.name, Table("Scores", study.score_columns()), title="Texture scores")
