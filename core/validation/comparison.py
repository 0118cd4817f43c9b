"""Validates many recipes on the same folds, and tells real differences from noise."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from .. import job
from ..arrays import Array, Floats, Integers
from ..data import Samples
from ..errors import InputError
from ..libraries import scipy
from ..model.candidates import Candidate
from ..model.fit import Model, fit, kriges_trend, with_kriged_residuals
from ..model.products import Request
from ..model.recipe import Recipe
from .crossvalidation import Evaluation, evaluate
from .folds import Folds
from .metrics import METRICS
from .study import Study, run_study

FEWEST_FOLDS = 5  # to measure noise between folds rather than between groups
RESAMPLES = 500
MOST_ROWS_KEPT = 15_000  # over all the folds whose models wait for their residuals to be kriged
BEST, NOISE, WORSE, UNTESTED = "best", "within noise of the best", "worse than the best", "too few samples to tell"


@dataclass(frozen=True)
class ThinnedFolds(Folds):
    """Folds that train on only a `share` of their groups. A smaller share is part of a larger one."""

    share: float = 1.0
    seed: int = 0

    def split(self, samples: Samples, fold: int) -> tuple[Samples, Integers]:
        training, rows = super().split(samples, fold)
        groups = np.random.default_rng([self.seed, fold]).permutation(np.unique(training.groups))
        return training.take(np.isin(training.groups, groups[: max(round(self.share * len(groups)), 2)])), rows


@dataclass(frozen=True)
class Entry:
    """A candidate's held-out results, and the seconds that they took."""

    candidate: Candidate
    evaluation: Evaluation
    seconds: float

    @property
    def squared_errors(self) -> Floats:
        return (self.evaluation.predicted - self.evaluation.observed) ** 2

    @property
    def top_errors(self) -> Floats:
        """Predicted minus observed, for the highest tenth of the observations."""
        observed = self.evaluation.observed
        return (self.evaluation.predicted - observed)[observed >= np.quantile(observed, 0.9)]


@dataclass(frozen=True)
class Gap:
    """How much higher an RMSE is than the best one, with a 95 % interval; NaN ends where there can be none."""

    size: float
    lower: float
    upper: float
    verdict: str


@dataclass(frozen=True)
class Comparison:
    """`entries` by falling training share, then rising RMSE. `groups` are those of the held-out rows."""

    entries: list[Entry]
    failures: list[tuple[Candidate, str]]
    groups: Integers

    @property
    def winner(self) -> Entry:
        return self.entries[0]

    def peers(self, share: float) -> list[Entry]:
        """The entries that trained on this share, best first."""
        return [entry for entry in self.entries if entry.candidate.share == share]

    def gap(self, entry: Entry) -> Gap:
        """A paired t test of squared errors against the best entry of the same share.

        Its units are folds, with Nadeau and Bengio's correction for their shared training samples. With fewer than
        five folds they are groups, with the same correction unless there is only one test set.
        """
        best = self.peers(entry.candidate.share)[0]
        if entry is best:
            return Gap(0.0, 0.0, 0.0, BEST)
        held_out, rmse, least = entry.evaluation.held_out, *(e.evaluation.scores["rmse"] for e in (entry, best))
        folds = held_out.folds.count
        unit = np.unique(held_out.fold if folds >= FEWEST_FOLDS else self.groups, return_inverse=True)[1]
        count, differences = unit.max() + 1, entry.squared_errors - best.squared_errors
        if count < 3:
            return Gap(rmse - least, np.nan, np.nan, UNTESTED)
        totals = np.bincount(unit, differences - differences.mean())
        variance = count / (count - 1) * (totals @ totals) / len(unit) ** 2
        variance *= 1 + folds / (folds - 1) if folds > 1 else 1
        # The difference of two mean squares is that of their roots times the sum of their roots.
        margin = float(scipy.special.stdtrit(count - 1, 0.975) * np.sqrt(variance) / ((rmse + least) or 1))
        size = rmse - least
        return Gap(size, size - margin, size + margin, WORSE if size > margin + 1e-9 * least else NOISE)

    @cached_property
    def expected_rmse(self) -> float:
        """The winner's RMSE without the luck of having been picked.

        Groups are resampled many times; each time the winner is chosen on those drawn, and scored on the others.
        """
        group = np.unique(self.groups, return_inverse=True)[1]
        sizes = np.bincount(group)
        errors = np.array(
            [np.bincount(group, entry.squared_errors) for entry in self.peers(self.winner.candidate.share)]
        )
        random, excess, rows = np.random.default_rng(self.winner.candidate.recipe.seed), 0.0, 0
        for _ in range(RESAMPLES):
            drawn = np.bincount(random.integers(len(sizes), size=len(sizes)), minlength=len(sizes))
            excess += (errors[(errors @ drawn).argmin()] - errors[0])[drawn == 0].sum()
            rows += sizes[drawn == 0].sum()
        return float(np.sqrt(self.winner.squared_errors.mean() + max(excess / max(rows, 1), 0)))

    def columns(self) -> dict[str, Array]:
        """The ranked table, with the models that could not be fitted at its end."""
        rows = []
        for entry in self.entries:
            gap, top = self.gap(entry), entry.top_errors
            rank = next(place for place, peer in enumerate(self.peers(entry.candidate.share), 1) if peer is entry)
            rows.append(
                {"rank": rank, **_description(entry.candidate)}
                | {key: entry.evaluation.scores[key] for key in dict.fromkeys(("rmse", "mae", "r2", *METRICS))}
                | {"rmse_top": float(np.sqrt(np.mean(top**2))), "me_top": float(top.mean())}
                | {"gap": gap.size, "gap_lower": gap.lower, "gap_upper": gap.upper, "verdict": gap.verdict}
                | {"seconds": round(entry.seconds, 2)}
            )
        for place, (candidate, reason) in enumerate(self.failures, len(self.entries) + 1):
            rows.append({"rank": place, **_description(candidate), "verdict": f"not fitted: {reason}"})
        return {name: np.array([row.get(name, np.nan) for row in rows]) for name in rows[0]}


def _description(candidate: Candidate) -> dict[str, object]:
    recipe = candidate.recipe
    return {
        "model": candidate.name,
        "method": candidate.method,
        "kriged": int(recipe.kriging is not None),
        "tuning": recipe.tuning,
        "variables": candidate.variable_set,
        "share": candidate.share,
    }


def _only_adds_kriging(candidate: Candidate, following: Candidate) -> bool:
    recipe = following.recipe
    is_same = candidate.share == following.share and candidate.recipe == replace(recipe, kriging=None)
    return is_same and recipe.kriging is not None and not kriges_trend(recipe)


def _fit_once(kept: dict[bytes, Model], keep: bool, recipe: Recipe, training: Samples) -> Model:
    """`fit`, unless the last candidate has left its learner for these samples in `kept`."""
    key = training.groups.tobytes()
    known = kept.pop(key, None) if recipe.kriging else None
    model = with_kriged_residuals(known, recipe) if known else fit(recipe, training)
    if keep:
        kept[key] = model
    return model


def compare(
    candidates: Sequence[Candidate], samples: Samples, folds: Folds, request: Request | None = None
) -> Comparison:
    """Validate every candidate. One that cannot be fitted is set aside with its reason, unless none can."""
    job.log(f"Comparing {len(candidates):,} models takes {len(candidates) * folds.count:,} fits.")
    entries: list[Entry] = []
    failures, kept = [], dict[bytes, Model]()
    for number, candidate in enumerate(candidates):
        name = candidate.name + (f", on {candidate.share:g} %" if candidate.share < 100 else "")
        thinned = ThinnedFolds(**vars(folds), share=candidate.share / 100, seed=candidate.recipe.seed)
        following = candidates[number + 1 : number + 2] if folds.count * len(samples) <= MOST_ROWS_KEPT else ()
        keep = any(_only_adds_kriging(candidate, each) for each in following)
        # A candidate that takes over the last one's learners is also charged their time.
        start = time.perf_counter() - (entries[-1].seconds if kept else 0)
        try:
            with job.stage(f"Validating: {name}", number / len(candidates), (number + 1) / len(candidates)):
                evaluation = evaluate(
                    candidate.recipe, samples, thinned, request, False, partial(_fit_once, kept, keep)
                )
        except InputError as error:
            kept.clear()
            failures.append((candidate, str(error)))
            job.warn(f"{name} is left out. {error}")
        else:
            lean = replace(evaluation, held_out=replace(evaluation.held_out, notes=[]))
            entries.append(Entry(candidate, lean, time.perf_counter() - start))
    if not entries:
        raise InputError(f"None of the models could be fitted. {failures[0][0].name}: {failures[0][1]}")
    entries.sort(key=lambda entry: (-entry.candidate.share, entry.evaluation.scores["rmse"]))
    return Comparison(entries, failures, folds.tested(samples).groups[entries[0].evaluation.held_out.rows])


@dataclass(frozen=True)
class WinnerStudy(Study):
    """The winner, fitted to all the samples. Its score table is the whole ranking."""

    comparison: Comparison

    def score_columns(self) -> dict[str, Array]:
        return self.comparison.columns()


def fit_winner(comparison: Comparison, samples: Samples, folds: Folds, applicability: bool) -> WinnerStudy:
    """Fit the best candidate. Its area of applicability takes one more validation, to weigh the covariates."""
    name, recipe = comparison.winner.candidate.name, comparison.winner.candidate.recipe
    model = run_study(name, recipe, samples, folds if applicability else None, Request(), {}, applicability).model
    return WinnerStudy(name, model, {name: comparison.winner.evaluation}, comparison)
