"""A 16-lane float vector for numba. LLVM lowers it to whatever the processor has.

numba's own vectoriser leaves small matrix products in memory; this keeps them in registers.
Addresses are (float32 array, offset in floats), with no bounds check.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

LANES = 16
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_INDEX = ir.IntType(32)
_FAST = ("fast",)


class VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="float32x16")


vector = VectorType()


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.gep(data, [args[1]], inbounds=True)


def _spread(builder: Any, scalar: Any) -> Any:
    first = builder.insert_element(_VECTOR(ir.Undefined), scalar, _INDEX(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, LANES)([0] * LANES))


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, signature, args)
        return builder.load(builder.bitcast(address, _VECTOR.as_pointer()), align=4)

    return vector(array, types.intp), emit


@intrinsic
def load_spread(_: Any, array: Any, offset: Any) -> Any:
    """One float from memory, in every lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _spread(builder, builder.load(_address(context, builder, signature, args)))

    return vector(array, types.intp), emit


@intrinsic
def store(_: Any, array: Any, offset: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, signature, args)
        builder.store(args[2], builder.bitcast(address, _VECTOR.as_pointer()), align=4)

    return types.void(array, types.intp, vector), emit


@intrinsic
def spread(_: Any, scalar: Any) -> Any:
    return vector(types.float32), lambda context, builder, signature, args: _spread(builder, args[0])


@intrinsic
def total(_: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(ir.FloatType(), [ir.FloatType(), _VECTOR])
        reduce = cgutils.get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.fadd.v{LANES}f32")
        return builder.call(reduce, [ir.FloatType()(-0.0), args[0]], fastmath=_FAST)

    return types.float32(vector), emit


@intrinsic
def clamp_to_unit(_: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result = args[0]
        for comparison, bound in (("<", _VECTOR([1.0] * LANES)), (">", _VECTOR([-1.0] * LANES))):
            result = builder.select(builder.fcmp_ordered(comparison, result, bound), result, bound)
        return result

    return vector(vector), emit


def _define_operator(operation: Callable[..., Any], instruction: str) -> None:
    @intrinsic
    def lanewise(_: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return getattr(builder, instruction)(*args, flags=("contract",))

        return vector(vector, vector), emit

    @overload(operation)
    def _(left: Any, right: Any) -> Any:
        def apply(left: Any, right: Any) -> Any:
            return lanewise(left, right)

        return apply if left == vector and right == vector else None


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
