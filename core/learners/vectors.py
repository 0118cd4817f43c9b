"""Rows of `LANES` numbers as values inside kernels, whose operators are vector instructions.

Written as loops, these operations are left scalar or sent through memory by the compiler, which cannot tell that two
rows of one array do not overlap. LLVM splits the vectors to suit whatever processor it finds.

Vectors of uint16 have `&`, `|`, `^`, `<<` and `>>`. Those of float32 have `+`, `-`, `*`, and `>`, which gives 1 or 0.
"""

import math
import operator
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from ..arrays import Array
from ..libraries import numba

LANES = 64
# exp(-60) is nothing beside 1, and leaves room for a product to stay clear of the slow subnormal numbers.
FURTHEST_DECAY = 60.0


def empty_rows(count: int, dtype: type) -> Array:
    """Room for `count` vectors, starting on a cache line: a load across two lines costs double."""
    numbers: Array = np.empty((count + 1) * LANES, dtype)
    skipped = -numbers.ctypes.data % 64 // numbers.itemsize
    return numbers[skipped : skipped + count * LANES].reshape(count, LANES)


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
"""`load(rows, row)`: a row of a contiguous (n, LANES) array. The row number is not checked."""
store: Any = _Operation("store")
"""`store(rows, row, value)`: write such a row."""
filled: Any = _Operation("filled")
"""`filled(number)`: the same number in every lane, as uint16 if it is whole and else as float32."""
root: Any = _Operation("root")
"""`root(reals)`: their square roots."""
decay: Any = _Operation("decay")
"""`decay(reals)`: exp(-x) for x of 0 or more, to within 2e-7."""


@cache
def _operations() -> dict[str, Any]:
    extending, types, ir = numba.extending, numba.types, numba.core.cgutils.ir

    class Vector(types.Type):  # type: ignore[name-defined,misc]
        """numba's name for a vector."""

    words, reals = Vector(f"{__name__}.Words"), Vector(f"{__name__}.Reals")
    vector_of = {types.uint16: words, types.float32: reals}
    forms = {words: ir.VectorType(ir.IntType(16), LANES), reals: ir.VectorType(ir.FloatType(), LANES)}
    extending.register_model(Vector)(lambda manager, kind: extending.models.PrimitiveModel(manager, kind, forms[kind]))

    def address(context: Any, builder: Any, signature: Any, array: Any, row: Any) -> Any:
        rows = signature.args[0]
        data = context.make_array(rows)(context, builder, array).data
        return builder.gep(builder.bitcast(data, forms[vector_of[rows.dtype]].as_pointer()), [row])

    def emit_load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(address(context, builder, signature, *arguments), align=2)

    def emit_store(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], address(context, builder, signature, *arguments[:2]), align=2)

    def emit_filled(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(forms[signature.return_type](None), arguments[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))

    def type_load(_: Any, rows: Any, row: Any) -> Any:
        return vector_of[rows.dtype](rows.dtype[:, ::1], types.int64), emit_load

    def type_store(_: Any, rows: Any, row: Any, value: Any) -> Any:
        return types.none(rows.dtype[:, ::1], types.int64, vector_of[rows.dtype]), emit_store

    def type_filled(_: Any, number: Any) -> Any:
        return reals(types.float32) if isinstance(number, types.Float) else words(types.uint16), emit_filled

    def define(kind: Any, symbol: Callable[[Any, Any], Any], emit: Callable[..., Any]) -> None:
        def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            return emit(builder, *arguments)

        apply = extending.intrinsic(lambda _, a, b: (kind(kind, kind), generate))
        extending.overload(symbol)(lambda a, b: (lambda a, b: apply(a, b)) if a == b == kind else None)

    build = ir.IRBuilder
    define(words, operator.and_, build.and_)
    define(words, operator.or_, build.or_)
    define(words, operator.xor, build.xor)
    define(words, operator.lshift, build.shl)
    define(words, operator.rshift, build.lshr)
    define(reals, operator.add, partial(build.fadd, flags=["contract"]))
    define(reals, operator.sub, partial(build.fsub, flags=["contract"]))
    define(reals, operator.mul, partial(build.fmul, flags=["contract"]))
    define(reals, operator.gt, lambda builder, a, b: builder.uitofp(builder.fcmp_ordered(">", a, b), forms[reals]))
    typers: dict[str, Any] = {"load": type_load, "store": type_store, "filled": type_filled}
    typers |= {"root": lambda _, x: (reals(reals), _emit_root), "decay": lambda _, x: (reals(reals), _emit_decay)}
    return {name: extending.intrinsic(typer) for name, typer in typers.items()}


def _emit_root(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    cgutils, form = numba.core.cgutils, arguments[0].type
    kind = cgutils.ir.FunctionType(form, [form])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.sqrt.v{LANES}f32"), arguments)


def _emit_decay(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """2^-n exp(r) for the nearest whole n: Taylor's series in r, with n taken off the bits of its exponent."""
    ir, (x,) = numba.core.cgutils.ir, arguments
    reals, wholes = x.type, ir.VectorType(ir.IntType(32), LANES)

    def times_plus(a: Any, b: Any, c: Any) -> Any:
        return builder.fadd(builder.fmul(a, b, flags=["contract"]), c, flags=["contract"])

    x = builder.select(builder.fcmp_ordered("<", x, reals(FURTHEST_DECAY)), x, reals(FURTHEST_DECAY))
    n = builder.fptosi(times_plus(x, reals(1 / math.log(2)), reals(0.5)), wholes)
    r, series = times_plus(builder.sitofp(n, reals), reals(math.log(2)), builder.fsub(reals(-0.0), x)), reals(1 / 720)
    for power in range(5, -1, -1):
        series = times_plus(series, r, reals(1 / math.factorial(power)))
    return builder.bitcast(builder.sub(builder.bitcast(series, wholes), builder.shl(n, wholes(23))), reals)
