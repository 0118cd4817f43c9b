"""Variograms and kriging against gstat and PyKrige."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ...core import job
from ...core.arrays import Floats
from ...core.data import Samples, Sites, located
from ...core.libraries import pykrige, scipy
from ...core.model.fit import fit
from ...core.model.recipe import ORDINARY_KRIGING, REGRESSION_KRIGING, Recipe
from ...core.spatial.kriging import fit_kriging
from ...core.spatial.variogram import LAGS, MOST_PAIRED, KrigingSettings, Lags, empirical_variogram
from ...core.validation.crossvalidation import evaluate
from ..core_calls import default_folds, samples_of, validated_map, write_map
from ..harness import Bench, MadeSurvey, Outcome, Setup, Timing, make_survey, timed
from ..peers import Peer, agreeing, run_r
from ..peers.rasters import read_map

FIXED = KrigingSettings("exponential", nugget=0.5, partial_sill=4.0, range=800.0)
# The least correlation with a map by PyKrige's own variogram, whose least-squares fit goes astray on some seeds.
LIKE_PYKRIGE = 0.75

GSTAT = """samples <- read("samples.bin", 3); cells <- read("cells.bin", 2); model <- vgm(4, "Exp", 800, 0.5)
seconds <- system.time(k <- krige(V3 ~ 1, ~V1 + V2, samples, cells, model, nmax = 32, debug.level = 0))
finish(seconds, c(k$var1.pred, k$var1.var))"""

# Each script does its job once before it is timed, as ours does.
VARIOGRAM = """d <- read("samples.bin", 3)
job <- function(d) { v <- variogram(V3 ~ 1, ~V1 + V2, d); fit.variogram(v, vgm(c("Exp", "Sph", "Mat"))); %s; v$gamma }
invisible(job(d[1:200, ])); seconds <- system.time(gamma <- job(d)); finish(seconds, gamma)"""
DIRECTIONAL = "variogram(V3 ~ 1, ~V1 + V2, d, alpha = c(0, 45, 90, 135))"

VALIDATION = """d <- read("samples.bin", 4)
model <- function(d) fit.variogram(variogram(V3 ~ 1, ~V1 + V2, d), vgm(c("Exp", "Sph", "Mat")))
once <- function() krige.cv(V3 ~ 1, ~V1 + V2, d, model(d), nfold = d$V4, verbose = FALSE, debug.level = 0)$var1.pred
in_each <- function() unsplit(lapply(split(d, d$V4), function(held) { rest <- d[d$V4 != held$V4[1], ]
  krige(V3 ~ 1, ~V1 + V2, rest, held, model(rest), debug.level = 0)$var1.pred }), d$V4)
invisible(krige(V3 ~ 1, ~V1 + V2, d, d[1:2, ], model(d), debug.level = 0))
seconds <- system.time(predicted <- %s()); finish(seconds, predicted)"""


def cell_centres(survey: MadeSurvey) -> Floats:
    return survey.grid.centres(*np.divmod(np.arange(survey.grid.cells), survey.grid.width))


def by_pykrige(xy: Floats, values: Floats, sites: Floats, variogram: dict[str, float] | None = None) -> Floats:
    """The (2, sites) means and variances, with an exponential variogram that is fitted unless it is given."""
    kriging = pykrige.OrdinaryKriging(*xy.T, values, "exponential", variogram, nlags=15, weight=True)
    return np.hstack([kriging.execute("points", *sites[rows].T) for rows in job.blocks(len(sites), 10_000)])


def _kriging_race(bench: Bench, survey: MadeSurvey, neighbours: int, theirs: Floats) -> tuple[float, str]:
    """Our time from samples to written rasters, calibrated intervals included, and the gap to their answer."""
    recipe = Recipe(kriging=replace(FIXED, neighbours=neighbours))
    fit(recipe, samples_of(survey).take(slice(100)))

    def ours() -> None:
        write_map(bench, survey, fit(recipe, samples_of(survey)), "prediction", "uncertainty")

    seconds = timed(ours)[0]
    mean, sd = (read_map(bench.folder / f"{key}.tif")[0] for key in ("map", "uncertainty"))
    gaps = np.nanmax(np.abs(mean / theirs[0] - 1)), np.nanmax(np.abs(sd**2 / theirs[1] - 1))
    if gaps[0] > 1e-6 or gaps[1] > 1e-4 or np.isnan(mean + sd).any():
        raise RuntimeError(f"The answers differ: {gaps}")
    return seconds, f"means to {gaps[0]:.0e}, variances to {gaps[1]:.0e}"


def against_pykrige(bench: Bench) -> list[Outcome]:
    survey = make_survey(bench, 500, bench.side(1_000_000), 0)
    cells, variogram = cell_centres(survey), {"psill": 4.0, "nugget": 0.5, "range": 3 * 800.0}
    seconds, answer = timed(lambda: by_pykrige(survey.xy, survey.columns["target"], cells, variogram))
    ours, agreement = _kriging_race(bench, survey, 0, answer)
    return [Outcome("Kriging with variance, 500 samples, 1M cells", ours, "PyKrige", seconds, 5, agreement)]


def against_gstat(bench: Bench) -> list[Outcome]:
    survey = make_survey(bench, 10_000, bench.side(1_000_000), 0)
    table, cells = np.column_stack([survey.xy, survey.columns["target"]]), cell_centres(survey)
    seconds, answer = run_r(bench.folder, "gstat", GSTAT, samples=table, cells=cells)
    # Where the 32nd and 33rd samples are equally far in single precision, a few cells in a million, gstat takes either.
    last, following = scipy.spatial.cKDTree(survey.xy).query(cells, [32, 33])[0].T
    comparable = np.where(following > last * (1 + 2e-7), answer.reshape(2, -1), np.nan)
    ours, agreement = _kriging_race(bench, survey, 32, comparable)
    return [
        Outcome("Kriging with variance, 10,000 samples, 32 neighbours, 1M cells", ours, "gstat", seconds, 10, agreement)
    ]


def _variograms(xy: Floats, values: Floats, directional: bool) -> Lags:
    fit_kriging(xy, values, KrigingSettings())
    return empirical_variogram(xy, values, directional=directional)[0]


def variograms(bench: Bench) -> list[Outcome]:
    """We fit by likelihood, and gstat by least squares on 15 points."""
    survey, outcomes = make_survey(bench, 4000, 1000, 0), []
    for count in (300, 4000):
        table = np.column_stack([survey.xy, survey.columns["target"]])[:count]
        with job.single_threaded_blas():  # as under Processing
            _variograms(table[:200, :2], table[:200, 2], False)
            seconds, lags = timed(lambda table=table: _variograms(table[:, :2], table[:, 2], False))  # type: ignore[misc]
        theirs, expected = run_r(bench.folder, "gstat", VARIOGRAM % "NULL", samples=table)
        title = f"Empirical variogram and fit of three shapes, {count:,} samples"
        outcomes.append(Outcome(title, seconds, "gstat", theirs, 2, agreeing(lags.semivariance, expected, 0.9999)))
    return outcomes


def validation(bench: Bench) -> list[Outcome]:
    """On the same folds. In each, we fit the variogram and calibrate the intervals anew."""
    survey = make_survey(bench, 300, 500, 0)
    samples, outcomes = samples_of(survey), []
    folds = default_folds(samples)
    fit(ORDINARY_KRIGING, samples)
    ours, evaluation = timed(lambda: evaluate(ORDINARY_KRIGING, samples, folds))
    table = np.column_stack([survey.xy, samples.target, folds.number + 1])
    peers = {"in_each": "gstat, with a variogram for each fold", "once": "gstat's `krige.cv`, with one variogram"}
    for function, peer in peers.items():
        theirs, expected = run_r(bench.folder, "gstat", VALIDATION % function, samples=table)
        title = "Default validation of ordinary kriging, 300 samples"
        outcomes.append(Outcome(title, ours, peer, theirs, 2, agreeing(evaluation.predicted, expected, 0.95)))
    return outcomes


def _mapping(recipe: Recipe, covariates: int) -> Callable[[Bench], Setup]:
    """PyKrige is the peer, as it maps from all samples several times faster than gstat."""

    def prepare(bench: Bench) -> Setup:
        survey = make_survey(bench, 300, bench.side(250_000), max(covariates, 1))
        samples, stack = samples_of(survey), survey.stack()
        samples = samples if covariates else samples.with_columns({})
        grid = {} if covariates else {"TEMPLATE": survey.rasters[0]}
        setup = validated_map(bench, survey, recipe, True, **grid)

        def theirs() -> tuple[float, Floats]:
            folds, bands = default_folds(samples), stack.read().reshape(-1, survey.grid.cells)
            cells = Sites(cell_centres(survey), dict(zip(samples.sites.columns, bands, strict=False)))
            splits = [folds.split(samples, fold) for fold in range(folds.count)]
            jobs = [*((training, samples.sites.take(rows)) for training, rows in splits), (samples, cells)]
            return timed(lambda: [_trend_and_residuals(*each) for each in jobs][-1])

        def check(mean: Floats) -> str:
            return agreeing(read_map(setup.parameters["OUTPUT"])[0], mean, LIKE_PYKRIGE)

        return replace(setup, peer=Peer("PyKrige, in memory", theirs, check, 5))

    return prepare


def _trend_and_residuals(samples: Samples, sites: Sites) -> Floats:
    known, new = (np.column_stack([np.ones(len(each)), *each.columns.values()]) for each in (samples.sites, sites))
    slopes = np.linalg.lstsq(known, samples.target, rcond=None)[0]
    return new @ slopes + by_pykrige(located(samples.sites.xy), samples.target - known @ slopes, located(sites.xy))[0]


def _variogram(bench: Bench) -> Setup:
    survey = make_survey(bench, round(1000 * bench.scale), 1000, 0)
    xy, values, output = survey.xy, survey.columns["target"], bench.folder / "lags.csv"
    peer = Peer(
        "gstat" if len(xy) <= MOST_PAIRED else f"gstat, pairing all samples and not {MOST_PAIRED:,}",
        lambda: run_r(bench.folder, "gstat", VARIOGRAM % DIRECTIONAL, samples=np.column_stack([xy, values])),
        lambda found: agreeing(np.genfromtxt(output, delimiter=",", names=True)["semivariance"][:LAGS], found, 0.99),
    )
    parameters = {"INPUT": survey.points, "TARGET": "target", "OUTPUT": output}
    return Setup(f"{len(xy):,} samples", parameters, lambda: _variograms(xy, values, True), peer)


RACES = (against_pykrige, against_gstat, variograms, validation)
TIMINGS = (
    Timing("kriging", _mapping(ORDINARY_KRIGING, 0)),
    Timing("regressionkriging", _mapping(REGRESSION_KRIGING, 8)),
    Timing("variogram", _variogram),
)
