"""Threads, progress, messages and cancellation for the run in hand.

The run is ambient, so that no signature has to carry it. Outside `running`, work uses every core and is silent.
"""

import contextvars
import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, TypeVar

import numpy as np

from .errors import CancelledError, MissingPackageError
from .libraries import is_installed, scipy, threadpoolctl

Item = TypeVar("Item")
Result = TypeVar("Result")

# Once glibc has freed a block this large it keeps smaller ones for reuse, and does not fault their pages in anew.
np.empty(2**24, np.uint8)


def _ignore(_: object) -> None:
    """The listener of a run that nobody watches."""


def available_cores() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass(frozen=True)
class Job:
    """Who listens to a run, and how many threads it may use. Progress runs from 0 to 1."""

    threads: int = field(default_factory=available_cores)
    is_cancelled: Callable[[], bool] = lambda: False
    on_progress: Callable[[float], None] = _ignore
    on_stage: Callable[[str], None] = _ignore
    on_log: Callable[[str], None] = _ignore
    on_warning: Callable[[str], None] = _ignore


_current = contextvars.ContextVar("job", default=Job())  # noqa: B039 (frozen)


@contextmanager
def running(job: Job) -> Iterator[None]:
    """Make `job` the run in hand."""
    token = _current.set(job)
    try:
        yield
    finally:
        _current.reset(token)


def threads() -> int:
    """The threads that the caller may use: inside `parallel_map`, its share of them."""
    return _current.get().threads


def is_cancelled() -> bool:
    """For a library's callback, which cannot raise."""
    return _current.get().is_cancelled()


def checkpoint() -> None:
    """Raise `CancelledError` if the user has cancelled. Call it at least once a second."""
    if is_cancelled():
        raise CancelledError


def log(message: str) -> None:
    """Write a line in the run's log."""
    _current.get().on_log(message)


def warn(message: str) -> None:
    """Write a line that stands out in the run's log."""
    _current.get().on_warning(message)


def duration(seconds: float) -> str:
    """A time estimate in words."""
    return f"{max(seconds, 1):.0f} s" if seconds < 120 else f"{seconds / 60:.0f} minutes"


def progress(fraction: float) -> None:
    """Report how far the current stage is, and answer a cancellation."""
    checkpoint()
    _current.get().on_progress(fraction)


@contextmanager
def stage(text: str, start: float, end: float) -> Iterator[None]:
    """Name a step, and give it a share of the enclosing stage's progress bar."""
    outer = _current.get()
    outer.on_stage(text)
    progress(start)
    with running(replace(outer, on_progress=lambda done: outer.on_progress(start + done * (end - start)))):
        yield
    progress(end)


@contextmanager
def quiet() -> Iterator[None]:
    """Drop messages and progress, as the fits inside a validation should."""
    outer = _current.get()
    with running(Job(outer.threads, outer.is_cancelled)):
        yield


def parallel_map(
    function: Callable[[Item], Result], items: Iterable[Item], executor: Executor | None = None
) -> Generator[Result, None, None]:
    """Apply `function` on the run's threads, or on `executor`, and yield the results in order.

    Only a few results are held at a time, progress moves with each, and a nested call runs on its caller's thread.
    """
    work = list(items)
    outer = _current.get()
    workers = min(outer.threads, len(work))
    stopping = threading.Event()
    inner = replace(
        outer,
        threads=outer.threads // max(workers, 1),
        is_cancelled=lambda: stopping.is_set() or outer.is_cancelled(),
        on_progress=_ignore,
        on_stage=_ignore,
    )

    def call(item: Item) -> Result:
        with running(inner):
            checkpoint()
            return function(item)

    with single_threaded_blas(), ThreadPoolExecutor(max(workers, 1)) as pool:
        results: Iterator[Result]
        if executor is not None:
            results = _in_order(lambda item: executor.submit(function, item), work, ahead=64)
        elif workers > 1:
            results = _in_order(lambda item: pool.submit(call, item), work, ahead=workers + 2)
        else:
            results = map(call, work)
        try:
            for done, result in enumerate(results, 1):
                yield result
                progress(done / len(work))
        finally:
            stopping.set()


def map_folds(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`parallel_map` for a few like tasks. Those left over share out the threads which would otherwise wait."""
    work = list(items)
    first = len(work) - len(work) % threads() or len(work)
    results = list(parallel_map(function, work[:first]))
    with running(replace(_current.get(), on_progress=_ignore)):
        return [*results, *parallel_map(function, work[first:])]


def _in_order(submit: Callable[[Item], Future[Result]], work: list[Item], ahead: int) -> Iterator[Result]:
    pending = deque(submit(item) for item in work[:ahead])
    for index in range(len(work)):
        future = pending.popleft()
        finished = threading.Event()
        future.add_done_callback(lambda _, event=finished: event.set())  # type: ignore[misc]
        while not finished.wait(0.2):
            checkpoint()
        if index + ahead < len(work):
            pending.append(submit(work[index + ahead]))
        yield future.result()


def blocks(count: int, size: int) -> list[slice]:
    """Cut `range(count)` into slices of at most `size`."""
    return [slice(start, min(start + size, count)) for start in range(0, count, max(size, 1))]


_blas_lock = threading.Lock()
_blas_limits: list[Any] = []


@cache
def _blas_controller(with_scipy: bool) -> Any:
    if with_scipy:
        _ = scipy.linalg  # its wheels bring a second BLAS, which is only found once loaded
    return threadpoolctl.ThreadpoolController()


def _limit_blas() -> Any:
    """None where a package is missing or broken, which must not stop the algorithms that check and install them."""
    try:
        return _blas_controller(is_installed("scipy")).limit(limits=1, user_api="blas")
    except MissingPackageError:
        return None


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Keep BLAS from starting threads under ours. The setting is the process's, so the last run out restores it."""
    with _blas_lock:
        _blas_limits.append(None if _blas_limits else _limit_blas())
    try:
        yield
    finally:
        with _blas_lock:
            if limit := _blas_limits.pop():
                limit.restore_original_limits()
