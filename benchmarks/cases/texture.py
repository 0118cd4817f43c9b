"""Soil texture, and closure of rasters and of fields."""

from collections import Counter

import numpy as np

from ...core.model.composition import WHOLE, close_counting
from ...core.model.products import Request
from ...core.model.recipe import AUTOMATIC
from ...core.model.texture import PARTS
from ...core.raster import RasterFile, map_tiles
from ...core.validation.texture import run_texture_study
from ..core_calls import default_folds, samples_of, write_map
from ..harness import Bench, Setup, Timing, make_survey


def _soil_texture(bench: Bench) -> Setup:
    survey = make_survey(bench, 100, bench.side(50_000), 3)
    samples, fields = samples_of(survey, PARTS), {part.upper(): part for part in PARTS}

    def core() -> object:
        study = run_texture_study("", AUTOMATIC, "closure", None, samples, default_folds(samples), Request(), False)
        return write_map(bench, survey, study.model)

    parameters = {"INPUT": survey.points, "COVARIATES": survey.rasters, "OUTPUT": str(bench.folder / "map.tif")}
    return Setup(f"100 samples, 3 covariates, {survey.grid.cells:,} cells, validated", parameters | fields, core)


def _closure(bench: Bench) -> Setup:
    survey = make_survey(bench, 10, bench.side(1_000_000), 3)
    output = RasterFile(bench.folder / "closed.tif", PARTS)
    return Setup(
        f"3 parts, {survey.grid.cells:,} cells",
        {"PARTS": survey.rasters, "OUTPUT": output.path},
        lambda: map_tiles(lambda tile: [close_counting(tile.values, WHOLE, tile.counts)], survey.stack(), [output]),
    )


def _closure_fields(bench: Bench) -> Setup:
    survey = make_survey(bench, round(2000 * bench.scale), 200, 3)
    return Setup(
        f"{len(survey.xy):,} rows",
        {"INPUT": survey.points, "FIELDS": list(PARTS), "OUTPUT": str(bench.folder / "rows.gpkg")},
        lambda: close_counting(np.array([survey.columns[part] for part in PARTS]), WHOLE, Counter()),
    )


RACES = ()
TIMINGS = (Timing("soiltexture", _soil_texture), Timing("closure", _closure), Timing("closurefields", _closure_fields))
