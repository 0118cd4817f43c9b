"""The rasters that a model gives: their parameters, names and styles, for mapping algorithms and `predict` alike."""

from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import Any

from qgis.core import QgsProcessingUtils

from ..core import job
from ..core.data import located
from ..core.errors import InputError, listing
from ..core.model.mapping import count_sentences, map_model
from ..core.model.products import Mappable
from ..core.model.storage import SavedModel, save_model
from ..core.raster import Stack
from ..core.raster.crs import transform
from ..core.raster.grid import bounds_of
from ..core.raster.journal import Journal
from ..core.survey import lineage
from ..core.survey.assembly import Survey
from .layers import File
from .outputs import FileOutput, RasterOutput
from .reading import read_request
from .run import Run
from .shared import THRESHOLD
from .styles import Palette, Ramp

MODEL_FILES = "Soil models (*.soilmodel)"
OFF: dict[str, Any] = {"optional": True, "by_default": False}

MODEL = File("MODEL", "Saved model", "A .soilmodel file from any modelling algorithm.", file_filter=MODEL_FILES)
OUTPUT = RasterOutput("OUTPUT", "Prediction", "The predicted mean, in the property's units.", optional=True)
OUTPUT_UNCERTAINTY = RasterOutput(
    "OUTPUT_UNCERTAINTY", "Uncertainty", "Bands sd, lower and upper, in the property's units.", optional=True
)
OUTPUT_MEDIAN = RasterOutput(
    "OUTPUT_MEDIAN",
    "Median",
    "The value as likely to be exceeded as not. After a log transform it lies below the mean.",
    advanced=True,
    **OFF,
)
OUTPUT_EXCEEDANCE = RasterOutput(
    "OUTPUT_EXCEEDANCE",
    "Exceedance probability",
    "The probability, from 0 to 1, of a value above THRESHOLD.",
    advanced=True,
    **OFF,
)
OUTPUT_APPLICABILITY = RasterOutput(
    "OUTPUT_APPLICABILITY",
    "Area of applicability",
    "Bands dissimilarity and applicable (1 where the validation's scores hold, else 0).",
    advanced=True,
    **OFF,
)
OUTPUT_MODEL = FileOutput(
    "OUTPUT_MODEL",
    "Saved model",
    "For 'Predict a map' and 'Predict at points'. It holds the samples.",
    file_filter=MODEL_FILES,
    **OFF,
)


@dataclass(frozen=True)
class MapOutput:
    """Which parameter asks for a product, and how its layer is called and drawn."""

    parameter: RasterOutput
    title: str
    style: Ramp | Palette | None = None


PROPERTY_MAPS = {
    "prediction": MapOutput(OUTPUT, "prediction"),
    "uncertainty": MapOutput(OUTPUT_UNCERTAINTY, "uncertainty", Ramp("magma")),
    "median": MapOutput(OUTPUT_MEDIAN, "median"),
    "exceedance": MapOutput(OUTPUT_EXCEEDANCE, "exceedance probability", Ramp("risk", limits=(0, 1))),
    "applicability": MapOutput(OUTPUT_APPLICABILITY, "dissimilarity", Ramp("magma")),
}


def wanted_maps(run: Run, maps: Mapping[str, MapOutput]) -> dict[str, MapOutput]:
    """Those that the user asked for."""
    wanted = {key: each for key, each in maps.items() if run.get(each.parameter)}
    if "exceedance" in wanted and run.get(THRESHOLD) is None:
        raise InputError("OUTPUT_EXCEEDANCE needs a THRESHOLD.")
    return wanted


def do_without(run: Run, outputs: Sequence[RasterOutput], reason: str) -> None:
    """Outputs that cannot be made: skipped if they are only the dialog's temporary ones, else refused."""
    for output in outputs:
        if run.get(output) and not run[output].startswith(QgsProcessingUtils.tempFolder()):
            raise InputError(f"{output.name} cannot be made: {reason}. Leave that output unset.")
        if run.get(output):
            job.warn(f"'{output.label}' is skipped: {reason}.")
            run.drop(output)


def check_mappable(run: Run, survey: Survey) -> None:
    """Before any fitting: can the rasters that were asked for be made?"""
    rasters = [each for each in run.algorithm.inputs if isinstance(each, RasterOutput) and run[each]]
    if survey.fields:
        reason = f"the covariate fields {listing(survey.fields, 5)} exist only at the samples"
        do_without(run, [each for each in rasters if each.needs_covariates], reason)
    if survey.stack is None:
        do_without(run, rasters, "the samples have no locations (set X_FIELD, Y_FIELD and SAMPLE_CRS)")
    elif any(run[each] for each in rasters):
        survey.stack.grid.check_size()


def saved_form(run: Run, model: Mappable, survey: Survey) -> SavedModel:
    """The model with what it takes to apply it, written to OUTPUT_MODEL if that is asked for."""
    saved = SavedModel(model, survey.frame, survey.targets, run.algorithm.name(), survey.sketch)
    if survey.stack is not None:
        crs = survey.stack.grid.crs
        xy = transform(located(survey.table.xy)[survey.rows], survey.table.crs, crs)
        saved = replace(saved, bounds=bounds_of(xy), crs=crs)
    if path := run.get(OUTPUT_MODEL):
        save_model(saved, path)
    return saved


def write_maps(
    run: Run,
    saved: SavedModel,
    stack: Stack | None,
    maps: Mapping[str, MapOutput],
    executor: Executor | None = None,
    journal: Journal | None = None,
) -> Counter[str]:
    """Write the maps that were asked for, in one pass, and log the cells that needed a special rule."""
    wanted, request = wanted_maps(run, maps), read_request(run)
    if not wanted or stack is None:
        return Counter()
    name = ", ".join(saved.targets) if len(saved.targets) <= 3 else f"{saved.targets[0]} to {saved.targets[-1]}"
    products, files = saved.model.products(), {}
    for key, each in wanted.items():
        bands = [name if band == "predicted" else band for band in products[key].bands]
        tags = lineage.tags(saved.targets, saved.sketch)
        legend, colours = products[key].legend, products[key].colours
        style = each.style or (
            Palette({code: (legend[code], colours[code]) for code in legend}) if legend and colours else None
        )
        files[key] = run.raster(each.parameter, bands, f"{name} {each.title}", style, legend, tags)
    counts = map_model(saved.model, saved.frame, stack, files, request, executor, journal)
    for sentence in count_sentences(counts):
        job.log(sentence)
    return counts
