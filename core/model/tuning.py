"""The search for a learner's settings. `fit` calls it, so every validation fold repeats it on its own rows."""

import time
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import job
from ..errors import InputError, listing
from ..learners.base import Learner, Settings, Trained, Training, cross_fit
from ..learners.fitting import as_columns
from ..learners.settings import Range, format_settings
from ..libraries import optuna
from .recipe import Recipe

METHODS = {"none": "None", "random": "Random search", "tpe": "Tree-structured Parzen estimator (TPE)"}


@dataclass(frozen=True)
class Tuned:
    """The chosen settings, and each trial's searched settings and inner RMSE. The first trial is the defaults.

    The RMSE is in the transformed target's units, or that of the class probabilities. The best of many trials is
    hopeful, so it is no score of the model.
    """

    settings: dict[str, Any]
    method: str
    trials: tuple[dict[str, Any], ...] = ()
    errors: tuple[float, ...] = ()


def tune_and_train(learner: Learner, training: Training, recipe: Recipe) -> tuple[Tuned | None, Trained]:
    """Train with the recipe's settings, and with tuned ones for the rest if it asks for that."""
    tuned = None if recipe.tuning == "none" else tune(learner, training, recipe.settings, recipe.tuning, recipe.trials)
    return tuned, learner.train(training, tuned.settings if tuned else recipe.settings)


def tune(learner: Learner, training: Training, settings: Settings, method: str, trials: int) -> Tuned:
    """Try the defaults and `trials` other settings, and keep the best. The given `settings` stay fixed."""
    if method not in METHODS:
        raise InputError(f"There is no tuning method '{method}'. Choose one of {listing(METHODS)}.")
    space = {name: extent for name, extent in learner.space.items() if name not in settings}
    if method == "none" or not space or np.ptp(training.groups) == 0:
        job.log(f"{learner.title}: there is nothing to tune.")
        return Tuned(dict(settings), method)

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    if method == "tpe":
        sampler = optuna.samplers.TPESampler(n_startup_trials=min(10, max(trials // 3, 2)), seed=training.seed)
    else:
        sampler = optuna.samplers.RandomSampler(training.seed)
    study = optuna.create_study(sampler=sampler)
    tried: list[dict[str, Any]] = [{}]
    errors = [_inner_error(learner, training, settings)]
    for done in range(trials):
        started = time.perf_counter()
        trial = study.ask()
        tried.append({name: _suggest(trial, name, extent) for name, extent in space.items()})
        errors.append(_inner_error(learner, training, {**settings, **tried[-1]}))
        study.tell(trial, errors[-1])
        job.progress((done + 1) / trials)
        if done == 0:  # not timed on the defaults, which also pay for imports and compilation
            estimate = job.duration((time.perf_counter() - started) * trials)
            job.log(f"Tuning: {trials} trials will take about {estimate}, and as long again in each validation fold.")
    best = int(np.argmin(errors))
    job.log(f"Tuning chose {format_settings(tried[best]) or 'the default settings'}.")
    return Tuned({**settings, **tried[best]}, method, tuple(tried), tuple(errors))


def _suggest(trial: Any, name: str, extent: Range | tuple[Any, ...]) -> Any:
    if not isinstance(extent, Range):
        return trial.suggest_categorical(name, extent)
    is_whole = isinstance(extent.low, int) and isinstance(extent.high, int)
    value = (trial.suggest_int if is_whole else trial.suggest_float)(name, extent.low, extent.high, log=extent.log)
    return value if is_whole else float(f"{value:.4g}")  # so that the settings in the report give the same model


def _inner_error(learner: Learner, training: Training, settings: Settings) -> float:
    with job.quiet():
        held_out = learner.train(training, settings).held_out
        if held_out is None:
            held_out = cross_fit(learner.train, training, settings)[0]
    return float(np.sqrt(np.mean((held_out.reshape(len(held_out), -1) - as_columns(training)) ** 2)))
