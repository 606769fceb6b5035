"""A Numba type for 64 floats, which LLVM lays out on whatever vector registers the CPU has.

`+`, `-` and `*` work lane by lane. A comparison gives an int64 with one bit for each lane.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 64

_FLOAT, _INT, _BITS = ir.FloatType(), ir.IntType(32), ir.IntType(LANES)
_FLOATS, _INTS = ir.VectorType(_FLOAT, LANES), ir.VectorType(_INT, LANES)
_FLAGS = ir.VectorType(ir.IntType(1), LANES)


class LanesType(types.Type):
    """Numba's name for the vector."""


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


_lanes = LanesType("Lanes")


def _lowered(signature: Any, emit: Callable[..., Any]) -> Any:
    return signature, lambda context, builder, signature, args: emit(builder, *args)


def _call(builder: Any, name: str, result: Any, *args: Any, flags: tuple[str, ...] = ()) -> Any:
    kind = ir.FunctionType(result, [arg.type for arg in args])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}")
    return builder.call(function, args, fastmath=flags)


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Where `array[at]` starts. Indices left out are 0, and negative ones do not wrap."""
    array_type, at_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, args[0])
    given = zip(cgutils.unpack_tuple(builder, args[1]), at_type, strict=True)
    at = [context.cast(builder, value, kind, types.intp) for value, kind in given]
    at += [context.get_constant(types.intp, 0)] * (array_type.ndim - len(at))
    return cgutils.get_item_pointer(context, builder, array_type, array, at)


def _broadcast(builder: Any, value: Any) -> Any:
    vector = builder.insert_element(_FLOATS(ir.Undefined), value, _INT(0))
    return builder.shuffle_vector(vector, vector, _INTS(None))


@intrinsic
def load(typing: Any, array: Any, at: Any) -> Any:
    """The 64 floats that start at `array[at]`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = builder.bitcast(_address(context, builder, signature, args), _FLOATS.as_pointer())
        return builder.load(address, typ=_FLOATS, align=4)

    return _lanes(array, at), emit


@intrinsic
def store(typing: Any, array: Any, at: Any, value: Any) -> Any:
    """Write 64 floats, starting at `array[at]`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = builder.bitcast(_address(context, builder, signature, args), _FLOATS.as_pointer())
        builder.store(args[2], address, align=4)

    return types.void(array, at, value), emit


@intrinsic
def broadcast(typing: Any, array: Any, at: Any) -> Any:
    """`array[at]` in every lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, signature, args)
        return _broadcast(builder, builder.load(address, typ=_FLOAT))

    return _lanes(array, at), emit


@intrinsic
def fill(typing: Any, value: Any) -> Any:
    """A number in every lane."""
    return _lowered(_lanes(types.float32), _broadcast)


@intrinsic
def fma(typing: Any, left: Any, right: Any, addend: Any) -> Any:
    """`left * right + addend`, fused where the CPU can."""
    return _lowered(
        _lanes(_lanes, _lanes, _lanes),
        lambda builder, *args: _call(builder, "fmuladd.v64f32", _FLOATS, *args),
    )


@intrinsic
def where(typing: Any, bits: Any, chosen: Any, other: Any) -> Any:
    """`chosen` in the lanes whose bit is set, and `other` in the rest."""
    return _lowered(
        _lanes(types.int64, _lanes, _lanes),
        lambda builder, bits, *options: builder.select(builder.bitcast(bits, _FLAGS), *options),
    )


@intrinsic
def minimum(typing: Any, left: Any, right: Any) -> Any:
    """The minimum; `right` where either is NaN."""
    return _lowered(
        _lanes(_lanes, _lanes),
        lambda builder, *pair: builder.select(builder.fcmp_ordered("<", *pair), *pair),
    )


@intrinsic
def maximum(typing: Any, left: Any, right: Any) -> Any:
    """The maximum; `right` where either is NaN."""
    return _lowered(
        _lanes(_lanes, _lanes),
        lambda builder, *pair: builder.select(builder.fcmp_ordered(">", *pair), *pair),
    )


@intrinsic
def update_argmax(typing: Any, best: Any, best_row: Any, value: Any, candidate: Any) -> Any:
    """One step of an argmax: the new `(best, best_row)`. Ties keep the old; NaN propagates."""

    def emit(builder: Any, best: Any, best_row: Any, value: Any, candidate: Any) -> Any:
        is_nan = builder.fcmp_unordered("uno", value, value)
        wins = builder.or_(builder.fcmp_ordered(">", value, best), is_nan)
        pair = [builder.select(wins, value, best), builder.select(wins, candidate, best_row)]
        return cgutils.pack_array(builder, pair)

    return _lowered(types.UniTuple(_lanes, 2)(_lanes, _lanes, _lanes, _lanes), emit)


@intrinsic
def reduce_max(typing: Any, values: Any) -> Any:
    """The largest lane. None may be NaN."""
    return _lowered(
        types.float32(_lanes),
        lambda builder, values: _call(
            builder, "vector.reduce.fmax.v64f32", _FLOAT, values, flags=("nnan",)
        ),
    )


@intrinsic
def reduce_sum(typing: Any, values: Any) -> Any:
    """The sum of the lanes."""
    return _lowered(
        types.float32(_lanes),
        lambda builder, values: _call(
            builder, "vector.reduce.fadd.v64f32", _FLOAT, _FLOAT(0), values, flags=("reassoc",)
        ),
    )


@intrinsic
def power_of_two(typing: Any, exponents: Any) -> Any:
    """`2 ** exponents`, for whole numbers from -126 to 127."""

    def emit(builder: Any, exponents: Any) -> Any:
        biased = builder.add(builder.fptosi(exponents, _INTS), _INTS([127] * LANES))
        return builder.bitcast(builder.shl(biased, _INTS([23] * LANES)), _FLOATS)

    return _lowered(_lanes(_lanes), emit)


@intrinsic
def lowest_bit(typing: Any, bits: Any) -> Any:
    """The lowest lane whose bit is set. There must be one."""
    return _lowered(
        types.int64(types.int64), lambda builder, bits: builder.cttz(bits, cgutils.true_bit)
    )


@intrinsic
def clear_lowest_bit(typing: Any, bits: Any) -> Any:
    """The bits without the lowest that is set."""
    return _lowered(
        types.int64(types.int64),
        lambda builder, bits: builder.and_(bits, builder.sub(bits, _BITS(1))),
    )


@intrinsic
def count_bits(typing: Any, bits: Any) -> Any:
    """How many bits are set."""
    return _lowered(types.int64(types.int64), lambda builder, bits: builder.ctpop(bits))


def _define(operation: Any, result: Any, emit: Callable[..., Any]) -> None:
    def typer(left: Any, right: Any) -> Any:
        return result if left == right == _lanes else None

    type_callable(operation)(lambda context: typer)
    lower_builtin(operation, _lanes, _lanes)(_lowered(None, emit)[1])


def _comparison(compare: Callable[..., Any], symbol: str) -> Callable[..., Any]:
    return lambda builder, *pair: builder.bitcast(compare(builder, symbol, *pair), _BITS)


_define(operator.add, _lanes, ir.IRBuilder.fadd)
_define(operator.sub, _lanes, ir.IRBuilder.fsub)
_define(operator.mul, _lanes, ir.IRBuilder.fmul)
_define(operator.lt, types.int64, _comparison(ir.IRBuilder.fcmp_ordered, "<"))
_define(operator.le, types.int64, _comparison(ir.IRBuilder.fcmp_ordered, "<="))
_define(operator.gt, types.int64, _comparison(ir.IRBuilder.fcmp_ordered, ">"))
_define(operator.eq, types.int64, _comparison(ir.IRBuilder.fcmp_ordered, "=="))
_define(operator.ne, types.int64, _comparison(ir.IRBuilder.fcmp_unordered, "!="))
