"""Calls into the mgwr package, made with our windows so that they can be cancelled and never meet an empty one."""

import contextlib
import io
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np

from .. import job
from ..arrays import Floats
from ..libraries import mgwr
from .windows import KERNELS, Window

# Far samples keep a trace of weight, so that the package's unregularised solver always has a full-rank design.
TRACE = 1e-12

_console = threading.Lock()


@contextlib.contextmanager
def silenced() -> Iterator[None]:
    """Swallow the package's progress bars, which fail where QGIS has no console. One caller at a time."""
    while not _console.acquire(timeout=0.2):
        job.checkpoint()
    try:
        with contextlib.redirect_stderr(io.StringIO()), job.single_threaded_blas():
            yield
    finally:
        _console.release()


def with_window(model: Any, window: Window, xy: Floats) -> Any:
    """Make one of the package's models weigh its samples as `window` does, at any bandwidth that it asks for."""
    radii: dict[float, Floats] = {}
    east, north = np.ascontiguousarray(xy.T)

    def weights(row: int, bandwidth: float) -> Floats:
        job.checkpoint()
        if bandwidth not in radii:
            radii[bandwidth] = window.of(bandwidth).radii(xy, xy)
        squares = ((east - east[row]) ** 2 + (north - north[row]) ** 2) / radii[bandwidth][row] ** 2
        KERNELS[window.kernel].weigh(squares)
        return np.maximum(squares, TRACE)

    model._build_wi = weights
    return model


def generalised_fit(xy: Floats, y: Floats, x: Floats, window: Window, family: str) -> Any:
    """The package's Poisson or binomial results at the samples. `x` includes the column of ones."""
    distribution = getattr(mgwr.gwr, family.capitalize())()
    model = mgwr.gwr.GWR(xy, y[:, None], x, window.bandwidth, family=distribution, constant=False, n_jobs=1)
    with silenced(), np.errstate(all="ignore"):
        return with_window(model, window, xy).fit(tol=1e-8)
