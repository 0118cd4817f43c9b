"""Runs the tile function on the workers of a Dask cluster. They need this package and GDAL, but no QGIS."""

from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Executor, Future
from contextlib import contextmanager
from typing import Any

from .. import job
from ..errors import InputError
from ..libraries import distributed

CONNECT_SECONDS = 4


def _hold(function: Callable[..., Any]) -> Callable[..., Any]:
    return function


def _call(function: Callable[..., Any], *arguments: Any) -> Any:
    with job.running(job.Job(threads=1)), job.single_threaded_blas():  # the worker runs one tile on each thread
        return function(*arguments)


class ClusterExecutor(Executor):
    """Sends the function once, as a task's result: unlike scattered data, that survives the loss of a worker."""

    def __init__(self, client: Any) -> None:
        self._client, self._executor = client, client.get_executor(pure=False)
        self._held: dict[int, tuple[Any, Any]] = {}

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **_: Any) -> Future[Any]:
        if id(function) not in self._held:
            self._held[id(function)] = function, self._client.submit(_hold, function, pure=False)
        return self._executor.submit(_call, self._held[id(function)][1], *arguments)


@contextmanager
def connect(address: str) -> Iterator[ClusterExecutor]:
    """An executor on the scheduler at `address`, after checking that its workers can run our code."""
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except InputError:
        raise
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(
            f"No Dask scheduler answers at '{address}' ({error}). Check the address, such as tcp://host:8786, "
            "or leave SCHEDULER empty."
        ) from error
    with client:
        package = __name__.partition(".")[0]
        try:
            workers = client.run(job.available_cores)
        except Exception as error:  # whatever went wrong on another machine
            raise InputError(f"The cluster's workers cannot import '{package}' ({error}). Install it there.") from error
        if not workers:
            raise InputError(f"The Dask scheduler at '{address}' has no workers.")
        job.log(f"Mapping on {len(workers)} Dask workers.")
        try:
            yield ClusterExecutor(client)
        except (distributed.KilledWorker, distributed.comm.CommClosedError, CancelledError) as error:
            raise InputError(f"The cluster at '{address}' failed during the run ({error!r}).") from error
