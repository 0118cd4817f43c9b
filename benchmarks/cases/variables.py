"""ReliefF against skrebate, and the algorithms that rank covariates and compare models."""

import csv
from pathlib import Path

import numpy as np

from ...core.arrays import Floats
from ...core.learners.base import Training
from ...core.libraries import Library
from ...core.model.candidates import USUAL_METHODS, make_candidates
from ...core.model.ranking import rank_covariates
from ...core.model.recipe import Recipe
from ...core.model.relieff import relieff
from ...core.model.selection import METHODS
from ...core.validation.comparison import compare
from ..core_calls import default_folds, parameters_of, samples_of
from ..harness import Bench, Outcome, Setup, Timing, make_survey, timed
from ..peers import Peer, agreeing, run_r
from ..peers.learners import fit_xgboost, fold_numbers, matrix_of, validate

skrebate = Library("skrebate")

# Elimination refits in three folds for 6, 4, 2 and 1 covariates, and its first round gives the permutation importance.
RANKING = """d <- read("samples.bin", 7); x <- d[1:6]; y <- d$V7; fold <- seq_along(y) %% 3
importance <- function(names) Reduce(`+`, lapply(0:2, function(k) ranger(x = x[names], y = y, min.node.size = 4,
  mtry = min(2, length(names)), case.weights = as.numeric(fold != k), holdout = TRUE, importance = "permutation",
  num.threads = as.integer(Sys.getenv("OMP_NUM_THREADS")))$variable.importance)) / 3
seconds <- system.time({
  diag(solve(cor(x))); step(lm(V7 ~ 1, d), reformulate(names(x)), trace = 0)
  first <- last <- importance(names(x))
  for (count in c(4, 2, 1)) last <- importance(names(sort(-last))[1:count])
})
finish(seconds, unname(first))"""

COMPARISON = """d <- read("samples.bin", 14); x <- paste0("V", 1:10); trend <- reformulate(x, "V13")
kriged <- function(formula, train, test) {
  model <- fit.variogram(variogram(formula, ~V11 + V12, train), vgm(c("Exp", "Sph", "Gau")))
  model$range <- abs(model$range)
  krige(formula, ~V11 + V12, train, test, model, debug.level = 0)$var1.pred
}
errors <- function(k) {
  train <- d[d$V14 != k, ]; test <- d[d$V14 == k, ]
  forest <- ranger(x = train[x], y = train$V13, mtry = 3, min.node.size = 4, num.threads = 1)
  trees <- predict(forest, test, num.threads = 1)$predictions; train$left <- train$V13 - forest$predictions
  cbind(kriged(V13 ~ 1, train, test), predict(lm(trend, train), test), kriged(trend, train, test),
    trees, trees + kriged(left ~ 1, train, test)) - test$V13
}
invisible(errors(0))
seconds <- system.time(found <- mclapply(unique(d$V14), errors, mc.cores = as.integer(Sys.getenv("OMP_NUM_THREADS"))))
finish(seconds, unname(sqrt(colMeans(do.call(rbind, found)^2, na.rm = TRUE))))"""


def _column(path: Path, name: str, key: str, keys: tuple[str, ...]) -> Floats:
    """A column of a written table, at the rows whose field `key` holds each of `keys`."""
    values = {row[key]: float(row[name]) for row in csv.DictReader(path.read_text("utf-8-sig").splitlines())}
    return np.array([values[each] for each in keys])


def relieff_against_skrebate(bench: Bench) -> list[Outcome]:
    count, bands = 2 * round(250 * bench.scale**0.5), 2151
    y = np.arange(count) % 2
    x = bench.random().normal(size=(count, bands)).cumsum(axis=1) + 20 * np.outer(y, np.hanning(bands) ** 40)
    names = tuple(map(str, range(bands)))
    training, peer = Training(x, y, None, np.arange(count), names, names, bench.seed, 2), skrebate.ReliefF
    relieff(training.take(np.arange(30)))
    ours, weights = timed(lambda: relieff(training, rank_scale=np.inf))  # skrebate has no rank weights
    theirs, fitted = timed(lambda: peer(n_neighbors=10, n_jobs=-1).fit(x, y))
    difference = np.abs(weights - fitted.feature_importances_).max()
    if difference > 1e-6:
        raise AssertionError(f"The weights differ by {difference:.1e}")
    return [Outcome(f"ReliefF, {count} x {bands:,}", ours, "skrebate", theirs, 10, f"weights within {difference:.0e}")]


def _rankcovariates(bench: Bench) -> Setup:
    survey, path = make_survey(bench, round(100 * bench.scale), 100, 6), bench.folder / "ranking.csv"
    x, y = matrix_of(survey), survey.columns["target"]

    def run() -> tuple[float, object]:
        seconds, importance = run_r(bench.folder, "ranger", RANKING, samples=np.column_stack([x, y]))
        relief = skrebate.ReliefF(n_neighbors=10)
        return seconds + timed(lambda: relief.fit(x, y))[0], importance

    def check(importance: Floats) -> str:
        return agreeing(_column(path, "permutation", "covariate", tuple(survey.covariates)), importance, 0.6)

    return Setup(
        f"{len(y):,} samples, 6 covariates, five methods",
        parameters_of(survey) | {"OUTPUT": str(path)},
        lambda: rank_covariates(Recipe("random_forest", selection=tuple(METHODS)), samples_of(survey), "target"),
        Peer("R with ranger, and skrebate", run, check),
    )


def _comparemodels(bench: Bench) -> Setup:
    survey, path = make_survey(bench, round(100 * bench.scale), 200, 10), bench.folder / "ranking.csv"
    samples = samples_of(survey)

    def run() -> tuple[float, object]:
        table = np.column_stack([matrix_of(survey), survey.xy, samples.target, fold_numbers(survey)])
        seconds, errors = run_r(bench.folder, "gstat ranger parallel", COMPARISON, samples=table)
        boosting, predicted = validate(fit_xgboost, survey, samples.target)
        return seconds + boosting, np.append(errors, np.sqrt(np.mean((predicted - samples.target) ** 2)))

    def check(errors: Floats) -> str:
        # A failed variogram fit can spoil one of gstat's scores.
        gap = np.median(np.abs(_column(path, "rmse", "method", USUAL_METHODS) / errors - 1))
        if not gap < 0.1:
            raise RuntimeError(f"The RMSEs differ by {gap:.0%}")
        return f"RMSEs within {gap:.0%}"

    return Setup(
        f"{len(samples):,} samples, 10 covariates, six models",
        parameters_of(survey) | {"OUTPUT_SCORES": str(path)},
        lambda: compare(make_candidates(Recipe(), USUAL_METHODS), samples, default_folds(samples)),
        Peer("gstat, ranger and XGBoost, without intervals", run, check),
    )


def six_models(bench: Bench) -> list[Outcome]:
    samples = samples_of(make_survey(bench, 300, 200, 10))
    candidates, few = make_candidates(Recipe(), USUAL_METHODS), samples.take(slice(20))
    compare(candidates[-2:], few, default_folds(few))
    ours, comparison = timed(lambda: compare(candidates, samples, default_folds(samples)))
    if comparison.failures:
        raise AssertionError(comparison.failures[0][1])
    return [Outcome("Comparing six models, 300 samples, 10 covariates, 10 folds", ours, "the limit", 30, 1)]


RACES = [relieff_against_skrebate, six_models]
TIMINGS = [Timing("rankcovariates", _rankcovariates), Timing("comparemodels", _comparemodels)]
