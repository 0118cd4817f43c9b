"""The steps that most timings take through `core`, on a generated survey."""

from collections.abc import Sequence

import numpy as np

from ..core.data import Samples, Sites
from ..core.model.mapping import map_model
from ..core.model.products import Mappable, Request
from ..core.model.recipe import Recipe
from ..core.raster import Frame, RasterFile
from ..core.validation.folds import Folds, FoldSettings, make_folds
from ..core.validation.study import run_study
from .harness import CRS, Bench, MadeSurvey, Setup, make_survey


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


def write_map(bench: Bench, survey: MadeSurvey, model: Mappable, key: str = "prediction") -> object:
    """One product of a model, over the whole survey."""
    product = model.products()[key]
    file = RasterFile(bench.folder / "map.tif", product.bands, product.legend)
    return map_model(model, Frame.around(survey.xy, CRS), survey.stack(), {key: file}, Request())


def validated_map(bench: Bench, recipe: Recipe, count: int, cells: int, covariates: int, **parameters: object) -> Setup:
    """A mapping algorithm that presets `recipe` when given `parameters`: it fits, validates and writes a map."""
    survey = make_survey(bench, count, bench.side(cells), covariates)
    samples = samples_of(survey)

    def core() -> object:
        study = run_study(recipe.learner, recipe, samples, default_folds(samples), Request(), {}, explain=False)
        return write_map(bench, survey, study.model)

    size = f"{count:,} samples, {covariates} covariates, {survey.grid.cells:,} cells, validated"
    return Setup(size, parameters_of(survey) | parameters | {"OUTPUT": str(bench.folder / "map.tif")}, core)
