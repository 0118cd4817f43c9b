"""The `@kernel` decorator: numba, loaded and compiled on first call."""

from collections.abc import Callable
from typing import Any

from .libraries import IMPORT_LOCK, numba

# Everything in fastmath but the assumption that there is no NaN or infinity: NaN is our nodata.
FAST_MATH = {"reassoc", "contract", "arcp", "nsz", "afn"}


class Kernel:
    """A function compiled without the GIL and cached on disk. Kernels may call each other.

    Never `parallel=True`: numba's own thread pool can abort QGIS. Use `job.parallel_map` over blocks instead.
    """

    def __init__(self, function: Callable[..., Any], fast: bool) -> None:
        self._function = function
        self._fast = fast
        self._compiled: Any = None
        # The cache records the module's name, which changes with the plugin folder's name: keep one for each.
        function.__qualname__ = f"{function.__module__.partition('.')[0]}_{function.__qualname__}"

    def _dispatcher(self) -> Any:
        if self._compiled is None:
            with IMPORT_LOCK:
                self._compiled = self._compiled or self._compile()
        return self._compiled

    def _compile(self) -> Any:
        options = {"nogil": True, "error_model": "numpy", "fastmath": FAST_MATH if self._fast else False}
        try:
            return numba.njit(cache=True, **options)(self._function)
        except RuntimeError:  # nowhere to write the cache
            return numba.njit(**options)(self._function)

    @property
    def _numba_type_(self) -> Any:
        """How numba sees this object when another kernel calls it."""
        return numba.typeof(self._dispatcher())

    def __call__(self, *arguments: Any) -> Any:
        return self._dispatcher()(*arguments)


def kernel(function: Callable[..., Any]) -> Kernel:
    """Compile with strict floating-point arithmetic."""
    return Kernel(function, fast=False)


def fast_kernel(function: Callable[..., Any]) -> Kernel:
    """Compile with leave to reorder sums, so that reductions vectorise. NaN tests still work."""
    return Kernel(function, fast=True)
