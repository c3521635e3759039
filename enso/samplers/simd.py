"""Float vectors and cheap noise for numba's kernels. LLVM lowers the vectors to whatever the processor has.

numba's own vectoriser leaves small matrix products in memory; this keeps them in registers.
Addresses are (float32 array, offset in floats), with no bounds check.
"""

import operator
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from enso.samplers.answers import Floats
from enso.system.compiled import compiled, inlined

LANES = 16
_INDEX = ir.IntType(32)
_FAST = ("fast",)
_MANTISSA, _BITS_OF_ONE = 2.0**23, 127 * 2.0**23
NOISE_TABLE = 4096  # normal draws, read at random offsets; small enough to stay in cache


class VectorType(types.Type):
    def __init__(self, lanes: int = LANES) -> None:
        self.lanes = lanes
        super().__init__(name=f"float32x{lanes}")


vector = VectorType()


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, ir.VectorType(ir.FloatType(), numba_type.lanes))


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.gep(data, [args[1]], inbounds=True)


def makers(lanes: int) -> tuple[Any, Any, Any]:
    """`load`, `load_spread` and `spread`, for vectors of this width. The other operations take any width."""
    kind, raw = VectorType(lanes), ir.VectorType(ir.FloatType(), lanes)

    def in_every_lane(builder: Any, scalar: Any) -> Any:
        first = builder.insert_element(raw(ir.Undefined), scalar, _INDEX(0))
        return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, lanes)([0] * lanes))

    @intrinsic
    def load(_: Any, array: Any, offset: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.load(builder.bitcast(_address(context, builder, signature, args), raw.as_pointer()), align=4)

        return kind(array, types.intp), emit

    @intrinsic
    def load_spread(_: Any, array: Any, offset: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return in_every_lane(builder, builder.load(_address(context, builder, signature, args)))

        return kind(array, types.intp), emit

    @intrinsic
    def spread(_: Any, scalar: Any) -> Any:
        return kind(types.float32), lambda context, builder, signature, args: in_every_lane(builder, args[0])

    return load, load_spread, spread


load, load_spread, spread = makers(LANES)


@intrinsic
def store(_: Any, array: Any, offset: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, signature, args)
        builder.store(args[2], builder.bitcast(address, args[2].type.as_pointer()), align=4)

    return types.void(array, types.intp, value), emit


@intrinsic
def join(_: Any, low: Any, high: Any) -> Any:
    """Two vectors of half the width, side by side."""
    mask = ir.VectorType(_INDEX, LANES)(list(range(LANES)))
    return vector(low, high), lambda context, builder, signature, args: builder.shuffle_vector(*args, mask)


@intrinsic
def halves(_: Any, value: Any) -> Any:
    half = LANES // 2

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        masks = (ir.VectorType(_INDEX, half)(list(range(first, first + half))) for first in (0, half))
        parts = [builder.shuffle_vector(args[0], args[0], mask) for mask in masks]
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(VectorType(half), 2)(value), emit


@intrinsic
def total(_: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(ir.FloatType(), [ir.FloatType(), args[0].type])
        reduce = cgutils.get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.fadd.v{value.lanes}f32")
        return builder.call(reduce, [ir.FloatType()(-0.0), args[0]], fastmath=_FAST)

    return types.float32(value), emit


def _constant(like: Any, value: float) -> Any:
    return like.type([value] * like.type.count)


def _pick(builder: Any, comparison: str, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered(comparison, left, right), left, right)


def _unary(build: Callable[[Any, Any], Any]) -> Any:
    return intrinsic(lambda _, value: (value(value), lambda context, builder, signature, args: build(builder, *args)))


def _binary(build: Callable[[Any, Any, Any], Any]) -> Any:
    return intrinsic(
        lambda _, left, right: (left(left, left), lambda context, builder, signature, args: build(builder, *args))
    )


larger = _binary(lambda builder, left, right: _pick(builder, ">", left, right))
smaller = _binary(lambda builder, left, right: _pick(builder, "<", left, right))


@_binary
def is_above(builder: Any, left: Any, right: Any) -> Any:
    """1 or 0."""
    return builder.select(builder.fcmp_ordered(">", left, right), _constant(left, 1.0), _constant(left, 0.0))


@_unary
def clamp_to_unit(builder: Any, value: Any) -> Any:
    return _pick(builder, ">", _pick(builder, "<", value, _constant(value, 1.0)), _constant(value, -1.0))


@_unary
def rough_exp2(builder: Any, value: Any) -> Any:
    """Exact at whole numbers and straight between them, by writing a float's bits. For -126 to 127."""
    scaled = builder.fmul(value, _constant(value, _MANTISSA), flags=("contract",))
    bits = builder.fadd(scaled, _constant(value, _BITS_OF_ONE), flags=("contract",))
    return builder.bitcast(builder.fptosi(bits, ir.VectorType(_INDEX, value.type.count)), value.type)


@_unary
def rough_log2(builder: Any, value: Any) -> Any:
    """The inverse of `rough_exp2`."""
    bits = builder.sitofp(builder.bitcast(value, ir.VectorType(_INDEX, value.type.count)), value.type)
    scaled = builder.fmul(bits, _constant(value, 1 / _MANTISSA), flags=("contract",))
    return builder.fsub(scaled, _constant(value, 127.0), flags=("contract",))


def _define_operator(operation: Callable[..., Any], instruction: str) -> None:
    lanewise = _binary(lambda builder, left, right: getattr(builder, instruction)(left, right, flags=("contract",)))

    @overload(operation)
    def _(left: Any, right: Any) -> Any:
        def apply(left: Any, right: Any) -> Any:
            return lanewise(left, right)

        return apply if isinstance(left, VectorType) and left == right else None


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


@inlined
def next_random(state: np.uint64) -> np.uint64:
    return state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)


@compiled
def aligned_zeros(rows: int, width: int) -> Floats:
    buffer = np.zeros(rows * width + LANES, np.float32)
    skip = (-np.int64(buffer.ctypes.data) % (4 * LANES)) // 4
    return buffer[skip : skip + rows * width].reshape(rows, width)


@cache
def normal_table(latent: int) -> Floats:
    draws = np.random.default_rng(0).standard_normal(NOISE_TABLE + latent)
    table = draws[:NOISE_TABLE]
    return ((draws - table.mean()) / table.std()).astype(np.float32)  # a biased table would act as a pull
