"""The steps that most timings take through `core`, on a generated survey."""

from collections.abc import Sequence

import numpy as np

from ..core.data import Samples, Sites
from ..core.model.fit import fit
from ..core.model.mapping import map_model
from ..core.model.products import Mappable, Request
from ..core.model.recipe import Recipe
from ..core.raster import Frame, RasterFile
from ..core.validation.crossvalidation import evaluate
from ..core.validation.folds import Folds, FoldSettings, make_folds
from .harness import CRS, Bench, MadeSurvey, Setup


def samples_of(survey: MadeSurvey, target: str | Sequence[str] = "target") -> Samples:
    """With several names, the target has a column for each."""
    columns = survey.columns
    values = columns[target] if isinstance(target, str) else np.column_stack([columns[name] for name in target])
    return Samples.of(Sites(survey.xy, survey.covariates), values)


def parameters_of(survey: MadeSurvey, target: str = "target") -> dict[str, object]:
    return {"INPUT": survey.points, "TARGET": target, "COVARIATES": survey.rasters}


def default_folds(samples: Samples) -> Folds:
    folds = make_folds(samples, FoldSettings())
    assert folds is not None
    return folds


def write_map(bench: Bench, survey: MadeSurvey, model: Mappable, *keys: str) -> object:
    """Products of a model over the whole survey: the first as `map.tif`, and any other under its own name."""
    products, keys = model.products(), keys or ("prediction",)
    names = dict(zip(keys, ("map", *keys[1:]), strict=True))
    files = {
        key: RasterFile(bench.folder / f"{names[key]}.tif", products[key].bands, products[key].legend) for key in keys
    }
    return map_model(model, Frame.around(survey.xy, CRS), survey.stack(), files, Request())


def validated_map(bench: Bench, survey: MadeSurvey, recipe: Recipe, uncertainty: bool = False, **more: object) -> Setup:
    """A mapping algorithm that presets `recipe` when given the parameters in `more`. It writes `map.tif`."""
    samples, outputs = samples_of(survey), {"prediction": ("OUTPUT", "map")}
    samples = samples.with_columns({}) if recipe.learner == "mean" else samples
    outputs |= {"uncertainty": ("OUTPUT_UNCERTAINTY", "uncertainty")} if uncertainty else {}

    def core() -> object:
        evaluate(recipe, samples, default_folds(samples))
        return write_map(bench, survey, fit(recipe, samples), *outputs)

    size = f"{len(samples):,} samples, {len(samples.sites.columns)} covariates, {survey.grid.cells:,} cells, validated"
    paths = {parameter: str(bench.folder / f"{name}.tif") for parameter, name in outputs.values()}
    return Setup(size, parameters_of(survey) | more | paths, core)
