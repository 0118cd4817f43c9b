"""What the learners that call a library share."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np

from ..arrays import Floats, Integers
from ..errors import InputError
from .base import Training

_lock = threading.Lock()
_users: list[None] = []
_filters = ExitStack()


@contextmanager
def library_warnings_ignored() -> Iterator[None]:
    """Hide scikit-learn's notes on iteration limits, which we set on purpose.

    Warning filters are the process's, so the last thread out restores them.
    """
    with _lock:
        if not _users:
            _filters.enter_context(warnings.catch_warnings())
            warnings.filterwarnings("ignore", module=r"sklearn\.")
        _users.append(None)
    try:
        yield
    finally:
        with _lock:
            _users.pop()
            if not _users:
                _filters.close()


def refuse_above(training: Training, most: int, title: str) -> None:
    """Stop a learner whose time grows with the square of the number of samples."""
    if len(training.y) > most:
        raise InputError(
            f"{title} takes at most {most:,} samples, and there are {len(training.y):,}. "
            "Use 'random_forest' or 'xgboost'."
        )


def inner_splits(training: Training) -> list[tuple[Integers, Integers]]:
    """The training and the held-out rows of each inner fold. Empty if there is only one group."""
    folds = training.inner_folds()
    splits: list[tuple[Integers, Integers]] = [
        (np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in np.unique(folds)
    ]
    return splits if len(splits) > 1 else []


def as_columns(training: Training) -> Floats:
    """The target as (n, 1), or classes as (n, classes) of 0 and 1."""
    return np.eye(training.class_count)[training.y] if training.class_count else training.y[:, None].astype(float)
