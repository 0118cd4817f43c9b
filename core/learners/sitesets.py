"""Sets of 1,024 sites as values inside kernels, with `&`, `|` and `^` as vector instructions.

Written as loops, these operations are left scalar by the compiler, which cannot tell that two sets in one array do not
overlap, and trees map twice as slowly. LLVM splits the vectors to suit whatever processor it finds.

A set is `LANES` words of 16 bits: site s is bit `s // LANES` of word `s % LANES`.
"""

import operator
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from ..arrays import Integers
from ..libraries import numba

LANES = 64
SITES = 16 * LANES


def empty_sets(count: int) -> Integers:
    """Room for `count` sets, starting on a cache line: a load across two lines costs double."""
    words = np.empty((count + 1) * LANES, np.uint16)
    skipped = -words.ctypes.data % 64 // 2
    return words[skipped : skipped + count * LANES].reshape(count, LANES)


class _Operation:
    """Stands for an entry of `_operations` in a kernel, so that numba is not loaded until the kernel compiles."""

    def __init__(self, name: str) -> None:
        self._name = name

    @property
    def _numba_type_(self) -> Any:
        operation, context = _operations()[self._name], numba.core.registry.cpu_target.typing_context
        context.refresh()
        return context.resolve_value_type(operation)


load: Any = _Operation("load")
"""`load(sets, row)`: a row of a contiguous (n, LANES) uint16 array. The row number is not checked."""
store: Any = _Operation("store")
"""`store(sets, row, value)`: write such a row."""
filled: Any = _Operation("filled")
"""`filled(word)`: the same word in every lane. `<<` and `>>` shift each word by its counterpart."""


@cache
def _operations() -> dict[str, Any]:
    extending, types, ir = numba.extending, numba.types, numba.core.cgutils.ir
    vector = ir.VectorType(ir.IntType(16), LANES)

    class SiteSet(types.Type):  # type: ignore[name-defined,misc]
        """numba's name for the vector."""

    site_set, sets = SiteSet(f"{__name__}.SiteSet"), types.uint16[:, ::1]
    extending.register_model(SiteSet)(lambda manager, kind: extending.models.PrimitiveModel(manager, kind, vector))

    def address(context: Any, builder: Any, array: Any, row: Any) -> Any:
        data = context.make_array(sets)(context, builder, array).data
        return builder.gep(builder.bitcast(data, vector.as_pointer()), [row])

    def emit_load(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.load(address(context, builder, *arguments), align=2)

    def emit_store(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        builder.store(arguments[2], address(context, builder, *arguments[:2]), align=2)

    def emit_filled(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        first = builder.insert_element(vector(None), arguments[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))

    def define(symbol: Callable[[Any, Any], Any], instruction: str) -> None:
        def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            return getattr(builder, instruction)(*arguments)

        apply = extending.intrinsic(lambda _, a, b: (site_set(site_set, site_set), emit))
        extending.overload(symbol)(lambda a, b: (lambda a, b: apply(a, b)) if a == b == site_set else None)

    define(operator.and_, "and_")
    define(operator.or_, "or_")
    define(operator.xor, "xor")
    define(operator.lshift, "shl")
    define(operator.rshift, "lshr")
    return {
        "load": extending.intrinsic(lambda _, array, row: (site_set(sets, types.int64), emit_load)),
        "store": extending.intrinsic(
            lambda _, array, row, value: (types.none(sets, types.int64, site_set), emit_store)
        ),
        "filled": extending.intrinsic(lambda _, word: (site_set(types.uint16), emit_filled)),
    }
