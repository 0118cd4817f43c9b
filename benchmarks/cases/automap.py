"""`automap`'s mapping against ranger's forest alone, and its timing."""

import numpy as np

from ...core.data import Sites
from ...core.model.fit import fit
from ...core.model.mapping import produce_at
from ...core.model.products import Request
from ...core.model.recipe import AUTOMATIC
from ..core_calls import parameters_of, samples_of, write_map
from ..harness import Bench, Outcome, Setup, Timing, make_survey, timed
from ..peers import run_peer
from ..peers.learners import ENSEMBLE, fit_ensemble, mapping_peer

# It prints the seconds that the prediction takes, in blocks that keep ranger's table of every tree's answer small.
RANGER = """
arguments <- commandArgs(TRUE); width <- as.integer(arguments[4])
read <- function(path, count) as.data.frame(matrix(readBin(path, "double", file.size(path) / 8), ncol = count))
samples <- read(arguments[1], width + 1); cells <- read(arguments[2], width)
threads <- as.integer(Sys.getenv("OMP_NUM_THREADS"))
forest <- ranger::ranger(x = samples[1:width], y = samples[[width + 1]], num.threads = threads, seed = 1)
blocks <- split(cells, (seq_len(nrow(cells)) - 1) %/% 50000)
seconds <- system.time(found <- lapply(blocks, function(part) predict(forest, part, num.threads = threads)$predictions))
writeBin(unlist(found, use.names = FALSE), arguments[3]); cat(seconds[["elapsed"]])
"""


def mapping_against_ranger(bench: Bench) -> list[Outcome]:
    side = bench.side(1_000_000)
    survey = make_survey(bench, 1000, side, 15)
    model, values = fit(AUTOMATIC, samples_of(survey)), survey.stack().read().reshape(15, -1)
    xy = survey.grid.centres(*np.indices((side, side)).reshape(2, -1))
    cells = Sites(xy, dict(zip(survey.covariates, values, strict=True)))
    produce_at(model, cells.take(slice(20_000)), Request())
    ours, produced = timed(lambda: produce_at(model, cells, Request()))

    script, *paths = (bench.folder / name for name in ("ranger.R", "samples.bin", "cells.bin", "ranger.bin"))
    script.write_text(RANGER)
    np.array([*survey.covariates.values(), survey.columns["target"]], float).tofile(paths[0])
    values.astype(float).tofile(paths[1])
    theirs = float(run_peer("Rscript", script, *paths, len(values)))
    likeness = np.corrcoef(produced.values["prediction"][0], np.fromfile(paths[2]))[0, 1]
    if likeness < 0.6:
        raise AssertionError(f"The two maps have little in common: r = {likeness:.2f}")
    title = f"Mapping by automap, 1,000 samples, 15 covariates, {side**2:,} cells"
    return [Outcome(title, ours, "ranger's forest alone", theirs, 1, f"other models, r = {likeness:.2f}")]


def _automap(bench: Bench) -> Setup:
    count, side = round(100 * bench.scale**0.5), bench.side(40_000)
    survey, path = make_survey(bench, count, side, 8), str(bench.folder / "map.tif")
    return Setup(
        f"{count} samples, {side**2:,} cells",
        parameters_of(survey) | {"VALIDATION": "none", "OUTPUT": path},
        lambda: write_map(bench, survey, fit(AUTOMATIC, samples_of(survey))),
        mapping_peer(ENSEMBLE, fit_ensemble, survey, survey.columns["target"], path, 0.7, validated=False),
    )


RACES = [mapping_against_ranger]
TIMINGS = [Timing("automap", _automap)]
