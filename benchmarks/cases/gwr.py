"""GWR against mgwr and SAGA, its memory, and the timings of the GWR algorithms."""

import tracemalloc
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from ...core import job
from ...core.arrays import Floats, Integers
from ...core.libraries import mgwr, scipy
from ...core.model.recipe import Recipe
from ...core.raster import RasterFile, Stack, Tile, map_tiles, open_bands
from ...core.spatial.gwr_bandwidth import GwrSettings, fit_gwr
from ...core.spatial.gwr_statistics import gwr_statistics
from ...core.spatial.mgwr_package import silenced
from ..core_calls import default_folds, samples_of, validated_map
from ..harness import Bench, MadeSurvey, Outcome, Setup, Timing, make_survey, timed
from ..peers import Peer, agreeing, run_peer
from ..peers.rasters import read_map


def _drifting(bench: Bench, count: int) -> tuple[Floats, Floats, Floats]:
    random = bench.random()
    xy, x = random.uniform(0, 10_000, (count, 2)), random.normal(size=(count, 5))
    slope, level = np.sin(xy[:, 0] / 2000), np.cos(xy[:, 1] / 1500)
    return x, level + slope * x[:, 0] + x[:, 1] + random.normal(0, 0.5, count), xy


def _ours(x: Floats, y: Floats, xy: Floats, settings: GwrSettings) -> float:
    return gwr_statistics(fit_gwr(x, y, xy, settings)[0]).goodness.aicc


def _theirs(x: Floats, y: Floats, xy: Floats, settings: GwrSettings) -> float:
    options = {"kernel": settings.kernel, "fixed": not settings.adaptive, "n_jobs": job.available_cores()}
    bandwidth = mgwr.sel_bw.Sel_BW(xy, y[:, None], x, **options).search()
    return float(mgwr.gwr.GWR(xy, y[:, None], x, bandwidth, **options).fit().aicc)


def _search_race(bench: Bench, settings: GwrSettings) -> Outcome:
    for warm_up in (_ours, _theirs):
        warm_up(*_drifting(bench, 100), settings)
    data = _drifting(bench, round(5000 * bench.scale))
    (ours, found), (theirs, expected) = timed(lambda: _ours(*data, settings)), timed(lambda: _theirs(*data, settings))
    if found > expected + 1:
        raise AssertionError(f"Our bandwidth has an AICc of {found:.2f}, and mgwr's {expected:.2f}")
    kind = f"{'adaptive' if settings.adaptive else 'fixed'} {settings.kernel}"
    title = f"GWR bandwidth search and fit, {len(data[1]):,} samples, 5 covariates, {kind}"
    return Outcome(title, ours, "mgwr", theirs, 20, f"AICc {found:.2f} against {expected:.2f}")


def fixed_search(bench: Bench) -> list[Outcome]:
    return [_search_race(bench, GwrSettings("gaussian", adaptive=False))]


def adaptive_search(bench: Bench) -> list[Outcome]:
    """The race, with the peak memory of ten times as many samples."""
    outcome, data = _search_race(bench, GwrSettings()), _drifting(bench, round(50_000 * bench.scale))
    tracemalloc.start()
    _ours(*data, GwrSettings())
    peak = tracemalloc.get_traced_memory()[1] / 2**20
    tracemalloc.stop()
    if peak > 700:  # the rest of 1 GB is for QGIS itself
        raise AssertionError(f"{len(data[1]):,} samples took {peak:.0f} MB")
    return [replace(outcome, agreement=f"{outcome.agreement}; {len(data[1]):,} samples allocate at most {peak:.0f} MB")]


def _saga_map(survey: MadeSurvey, path: Path, bandwidth: float) -> float:
    """The seconds for a map with Gaussian weights."""
    command = ["saga_cmd", "-f=q", "statistics_regression", 6, "-POINTS", survey.points, "-DEPENDENT", "target"]
    command += ["-PREDICTORS", ";".join(survey.rasters), "-REGRESSION", path, "-RESOLUTION", 0]
    command += ["-DW_WEIGHTING", 3, "-DW_BANDWIDTH", bandwidth, "-SEARCH_RANGE", 1, "-SEARCH_POINTS_ALL", 1]
    return timed(lambda: run_peer(*command))[0]


def map_race(bench: Bench) -> list[Outcome]:
    survey = make_survey(bench, 300, bench.side(1_000_000), 3)
    stack, bandwidth = survey.stack(), survey.grid.width * survey.grid.cell_width / 5
    x, y = np.column_stack(list(survey.covariates.values())), survey.columns["target"]
    own, peer = bench.folder / "ours.tif", bench.folder / "saga.sdat"

    def make_map() -> None:
        model, _ = fit_gwr(x, y, survey.xy, GwrSettings("gaussian", False, bandwidth))

        def predict(tile: Tile) -> list[Floats]:
            rows, columns = np.indices(tile.values.shape[1:]).reshape(2, -1)
            mean = model.predict(tile.values.reshape(len(stack.bands), -1).T, tile.grid.centres(rows, columns)).mean
            return [mean.reshape(1, *tile.values.shape[1:])]

        map_tiles(predict, stack, [RasterFile(own, ["target"])])

    ours, _ = timed(make_map)
    theirs = _saga_map(survey, peer, bandwidth)
    found, expected = (Stack.of(open_bands(path)).read() for path in (own, peer))
    # SAGA smooths the covariates with a spline as it reads them at the samples, so the maps cannot be identical.
    gap = float(np.sqrt(np.nanmean((found - expected) ** 2)) / y.std())
    if not gap < 0.05:
        raise AssertionError(f"The maps differ by {gap:.2g} standard deviations")
    title = f"GWR map, 300 samples, 3 covariates, fixed gaussian, {survey.grid.cells:,} cells"
    return [Outcome(title, ours, "SAGA", theirs, 10, f"RMS gap {gap:.1g} of the target's deviation")]


def _gwr(bench: Bench) -> Setup:
    """mgwr cannot map, and SAGA cannot search or validate. Its Gaussian weights are set as near to ours as they go."""
    survey = make_survey(bench, 300, bench.side(100_000), 3)
    setup = validated_map(bench, survey, Recipe("gwr", asdict(GwrSettings())))
    xy, x, y = survey.xy, np.column_stack(list(survey.covariates.values())), survey.columns["target"][:, None]

    def validate(fold: Integers) -> int:
        for held in (fold == number for number in np.unique(fold)):
            training = xy[~held], y[~held], x[~held]
            bandwidth = mgwr.sel_bw.Sel_BW(*training, n_jobs=1).search()  # at this size, more jobs only slow it
            mgwr.gwr.GWR(*training, bandwidth, n_jobs=1).predict(xy[held], x[held], exog_scale=1, exog_resid=y)
        return int(mgwr.sel_bw.Sel_BW(xy, y, x, n_jobs=1).search())

    def theirs() -> tuple[float, Floats]:
        fold, path = default_folds(samples_of(survey)).number, bench.folder / "saga.sdat"
        seconds, count = timed(lambda: validate(fold))
        radius = np.median(scipy.spatial.cKDTree(xy).query(xy, [count])[0])
        seconds += _saga_map(survey, path, 0.4 * radius)
        return seconds, read_map(path)[0]

    def check(found: Floats) -> str:
        """The weights differ, so the maps are only alike. `map_race` compares them with the same weights."""
        return agreeing(read_map(bench.folder / "map.tif")[0], found, 0.9)

    return replace(setup, peer=Peer("mgwr, then SAGA", theirs, check, 20))


def _mgwr(bench: Bench) -> Setup:
    survey = make_survey(bench, 150, bench.side(100_000), 3)
    setup = validated_map(bench, survey, Recipe("mgwr", asdict(GwrSettings())))
    x, y = np.column_stack(list(survey.covariates.values())), survey.columns["target"]

    def theirs() -> Floats:
        z = (x - x.mean(axis=0)) / x.std(axis=0)
        search = mgwr.sel_bw.Sel_BW(survey.xy, (y - y.mean())[:, None], z, multi=True, n_jobs=1)
        with silenced():
            search.search()
        return search.params[:, 0] + (search.params[:, 1:] * z).sum(axis=1)

    def check(fitted: Floats) -> str:
        return agreeing(Stack.of(open_bands(bench.folder / "map.tif")).sample(survey.xy), fitted, 0.9)

    peer = Peer("mgwr, one fit without validation or map", lambda: timed(theirs), check)
    return replace(setup, peer=peer if bench.scale <= 1 else None)  # more cells are no more work for it


RACES = (fixed_search, adaptive_search, map_race)
TIMINGS = (Timing("gwr", _gwr), Timing("mgwr", _mgwr))
