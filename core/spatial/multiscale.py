"""Multiscale GWR: a bandwidth for each coefficient, backfitted by the mgwr package.

The package stops at the samples. A backfitted coefficient is a weighted regression of its partial residuals on its
covariate, so keeping those residuals defines the same coefficient at any site.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from .. import job
from ..arrays import Floats, Integers
from ..errors import InputError
from ..libraries import mgwr
from ..storable import require, storable
from .gwr import Gwr
from .gwr_bandwidth import GwrSettings, bandwidth_range, corrected_aic, fit_gwr, usable_criterion
from .local_regression import LEAST_LOCAL_VARIANCE, Design
from .mgwr_package import silenced, with_window
from .windows import Block, Window, by_neighbourhood, weighted_sums

MOST_SAMPLES = 5_000
MOST_TERMS = 21
MOST_SWEEPS = 200
TOLERANCE = 1e-5
RUNGS = 49
KEPT_WEIGHTS = 16_000_000


@storable
@dataclass(frozen=True)
class Multiscale:
    """A window and a column of partial residuals for each column of the samples' design matrix `z`.

    `level` is the target's mean, which the partial residuals leave out.
    """

    windows: tuple[Window, ...]
    design: Design
    xy: Floats
    z: Floats
    partial: Floats
    level: float

    def __post_init__(self) -> None:
        shape = (len(self.xy), len(self.design.columns) + 1)
        require(self.z.shape == self.partial.shape == shape and len(self.windows) == shape[1], "its MGWR is not valid")

    def coefficients(self, xy: Floats) -> Floats:
        """(sites, terms) coefficients of the standardised covariates."""

        def batch(rows: Integers) -> tuple[Floats]:
            terms = zip(self.windows, self.z.T, self.partial.T, strict=True)
            return (
                np.column_stack(
                    [_smooth(window.blocks(self.xy, xy[rows]), len(rows), z, y)[0] for window, z, y in terms]
                ),
            )

        coefficients = by_neighbourhood(batch, xy, 8192)[0]
        coefficients[:, 0] += self.level
        return coefficients

    def predict(self, x: Floats, xy: Floats) -> Floats:
        """The mean at new sites."""
        return np.einsum("sk,sk->s", self.design.matrix(x), self.coefficients(xy))


@dataclass(frozen=True)
class Backfit:
    """The model, the single-bandwidth GWR that it started from, and the (sweeps, terms) bandwidths on the way."""

    model: Multiscale
    start: Gwr
    history: Floats
    converged: bool

    def inference(self) -> Any:
        """The package's results, with the standard errors and effective parameters of each standardised term."""
        model, start = self.model, self.start
        coefficients = model.coefficients(model.xy)
        coefficients[:, 0] -= model.level
        searched = SimpleNamespace(
            bw=(self.history[-1], self.history), bw_init=start.window.bandwidth, params=coefficients
        )
        # The package divides by the design, in which a covariate at its mean is exactly 0.
        z = np.where(model.z == 0, 1e-9, model.z)
        package = mgwr.gwr.MGWR(model.xy, (start.y - model.level)[:, None], z, searched, constant=False, n_jobs=1)
        with silenced():
            return with_window(package, start.window, model.xy).fit()


def _smooth(blocks: Iterable[Block], sites: int, z: Floats, y: Floats) -> tuple[Floats, Floats]:
    """The local slope of `y` on `z` through the origin, and its denominator."""
    cross, squares, weight = weighted_sums(blocks, sites, np.column_stack([z * y, z * z, np.ones(len(z))])).T
    squares = np.maximum(squares, LEAST_LOCAL_VARIANCE * weight + 1e-100)
    return cross / squares, squares


class _Steps:
    """The searches and fits that the package's backfitting calls, for one term after another."""

    def __init__(self, start: Gwr, criterion: str, groups: Integers, given: Floats | None) -> None:
        self.start, self.criterion, self.groups, self.given = start, criterion, groups, given
        ladder = np.geomspace(*bandwidth_range(start.window, start.xy), RUNGS)
        self.ladder = np.unique(np.round(ladder) if start.window.adaptive else ladder)
        self.rungs: dict[int, int] = {}
        self.partial = np.empty_like(start.z)
        self.fitted = -1
        self.kept: dict[tuple[float, bool], list[Block]] = {}

    def _blocks(self, bandwidth: float, held_out: bool) -> Iterable[Block]:
        """Every sweep returns to the same few bandwidths, so their weights are kept while they fit in memory."""
        job.checkpoint()
        xy, key = self.start.xy, (bandwidth, held_out)
        if key not in self.kept:
            blocks = self.start.window.of(bandwidth).blocks(xy, xy, (self.groups, self.groups) if held_out else None)
            if len(xy) ** 2 > KEPT_WEIGHTS / 4:
                return blocks
            if sum(block.weights.size for each in self.kept.values() for block in each) > KEPT_WEIGHTS:
                self.kept.clear()
            self.kept[key] = list(blocks)
        return self.kept[key]

    @property
    def term(self) -> int:
        return self.fitted % self.start.z.shape[1]

    def fit(self, y: Floats, z: Floats, bandwidth: float) -> Any:
        xy = self.start.xy
        if self.fitted < 0:
            coefficients = replace(
                self.start, y=y[:, 0], overall=np.linalg.lstsq(z, y[:, 0], rcond=None)[0]
            ).coefficients(xy)
        else:
            self.partial[:, self.term] = y[:, 0]
            coefficients = _smooth(self._blocks(bandwidth, False), len(xy), z[:, 0], y[:, 0])[0][:, None]
        self.fitted += 1
        fitted = (coefficients * z).sum(axis=1, keepdims=True)
        return SimpleNamespace(params=coefficients, predy=fitted, resid_response=y - fitted)

    def problem(self, y: Floats, z: Floats) -> Any:
        return SimpleNamespace(y=y[:, 0], z=z[:, 0], sel_hist=[])

    def search(self, problem: Any, *_: object) -> float:
        """Scan the ladder the first time; after that a term's best bandwidth moves little, so walk downhill."""
        if self.given is not None:
            return float(self.given[self.term])
        top = len(self.ladder) - 1
        scores: dict[int, float] = {}
        wanted = {self.rungs[self.term]} if self.term in self.rungs else set(range(top, -1, -4))
        while wanted:
            scores.update({rung: self._score(problem, self.ladder[rung]) for rung in wanted})
            best = min(scores, key=lambda rung: (scores[rung], -rung))
            wanted = {max(best - 1, 0), min(best + 1, top)} - scores.keys()
        self.rungs[self.term] = best
        return float(self.ladder[best])

    def _score(self, problem: Any, bandwidth: float) -> float:
        count = len(problem.y)
        slope, squares = _smooth(self._blocks(bandwidth, self.criterion == "cv"), count, problem.z, problem.y)
        error = float(np.sum((problem.y - slope * problem.z) ** 2))
        return error if self.criterion == "cv" else corrected_aic(error, np.sum(problem.z**2 / squares), count)


def fit_multiscale(
    x: Floats, y: Floats, xy: Floats, settings: GwrSettings, groups: Integers | None = None, given: Floats | None = None
) -> Backfit:
    """Backfit from a GWR with these settings. `given` fixes the bandwidths: the intercept's, then each column's."""
    terms = len(Design.of(x).columns) + 1
    if len(y) > MOST_SAMPLES or terms > MOST_TERMS:
        raise InputError(
            f"Multiscale GWR takes at most {MOST_SAMPLES:,} samples and {MOST_TERMS - 1} covariates, and has "
            f"{len(y):,} and {terms - 1}. Use 'Geographically weighted regression' (soilmap:gwr) instead."
        )
    if settings.family != "gaussian":
        raise InputError("Multiscale GWR has only the gaussian family. Use soilmap:gwr for counts and proportions.")
    start, _ = fit_gwr(x, y, xy, settings, groups)
    with job.quiet():
        criterion, left_out = usable_criterion(settings.criterion, xy, groups)
    steps = _Steps(start, criterion, left_out, None if given is None else given[np.r_[0, start.design.columns + 1]])
    level, unbounded = float(start.y.mean()), [None] * terms
    with silenced(), np.errstate(invalid="ignore"):
        bandwidths, history, changes, *_ = mgwr.search.multi_bw(
            init=start.window.bandwidth,
            y=(start.y - level)[:, None],
            X=start.z,
            n=len(y),
            k=terms,
            family=None,
            tol=TOLERANCE,
            max_iter=MOST_SWEEPS,
            rss_score=False,
            gwr_func=steps.fit,
            bw_func=steps.problem,
            sel_func=steps.search,
            multi_bw_min=unbounded,
            multi_bw_max=unbounded,
            bws_same_times=3,
        )
    windows = tuple(start.window.of(bandwidth) for bandwidth in bandwidths)
    model = Multiscale(windows, start.design, start.xy, start.z, steps.partial, level)
    return Backfit(model, start, history, not changes[-1] >= TOLERANCE)
