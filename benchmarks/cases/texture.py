"""Soil texture."""

import numpy as np

from ...core.arrays import Floats
from ...core.model.products import Request
from ...core.model.recipe import AUTOMATIC
from ...core.model.texture import PARTS
from ...core.validation.texture import run_texture_study
from ..core_calls import default_folds, samples_of, write_map
from ..harness import Bench, Setup, Timing, make_survey
from ..peers.learners import ENSEMBLE, Predict, fit_ensemble, mapping_peer


def _soil_texture(bench: Bench) -> Setup:
    survey = make_survey(bench, 100, bench.side(50_000), 3)
    samples, fields = samples_of(survey, PARTS), {part.upper(): part for part in PARTS}

    def core() -> object:
        study = run_texture_study("", AUTOMATIC, "closure", None, samples, default_folds(samples), Request(), False)
        return write_map(bench, survey, study.model)

    def fit_parts(x: Floats, xy: Floats, parts: Floats) -> Predict:
        models = [fit_ensemble(x, xy, part) for part in parts.T]

        def predict(x: Floats, xy: Floats) -> Floats:
            values = np.maximum(np.vstack([model(x, xy) for model in models]), 0)
            return 100 * values / values.sum(axis=0)

        return predict

    path = str(bench.folder / "map.tif")
    peer = mapping_peer(ENSEMBLE, fit_parts, survey, samples.target, path, 0.6)
    parameters = {"INPUT": survey.points, "COVARIATES": survey.rasters, "OUTPUT": path}
    return Setup(f"100 samples, 3 covariates, {survey.grid.cells:,} cells, validated", parameters | fields, core, peer)


RACES = ()
TIMINGS = (Timing("soiltexture", _soil_texture),)
