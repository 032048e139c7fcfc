"""Sixteen float32 numbers as one value in compiled code.

Numba vectorises long simple loops by itself, but keeps no tile of sums in registers and does not read float16.
LLVM maps these operations to whatever vector instructions the processor has. Nothing here checks bounds.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, models, register_model

LANES = 16
_VECTOR = ir.VectorType(ir.FloatType(), LANES)


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


@register_model(_Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


_lanes = _Lanes()
_triple, _, _features = cpu_target.target_context.codegen().magic_tuple()
_READS_HALVES = "+f16c" in _features or _triple.startswith(("aarch64", "arm64"))


def loadable(matrix: np.ndarray) -> np.ndarray:
    """The matrix as `load` takes it: float32, or float16 disguised as uint16."""
    if matrix.dtype == np.float16 and _READS_HALVES:
        return np.ascontiguousarray(matrix).view(np.uint16)
    return np.ascontiguousarray(matrix, np.float32)


def _address(context: Any, builder: Any, signature: Any, arguments: Any, element: Any) -> Any:
    kind = signature.args[0]
    matrix = context.make_array(kind)(context, builder, arguments[0])
    place = [context.cast(builder, arguments[i], signature.args[i], types.intp) for i in (1, 2)]
    pointer = cgutils.get_item_pointer(context, builder, kind, matrix, place)
    return builder.bitcast(pointer, ir.VectorType(element, LANES).as_pointer())


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f32")
    return builder.call(function, arguments, fastmath=("reassoc",))


@intrinsic
def load(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """matrix[row, column : column + LANES]"""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        element = ir.HalfType() if matrix.dtype == types.uint16 else ir.FloatType()
        values = builder.load(_address(context, builder, signature, arguments, element), align=2)
        return builder.fpext(values, _VECTOR)

    return _lanes(matrix, row, column), emit


@intrinsic
def store(_: Any, matrix: Any, row: Any, column: Any, values: Any) -> Any:
    """matrix[row, column : column + LANES] = values"""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[3], _address(context, builder, signature, arguments, ir.FloatType()), align=4)

    return types.void(matrix, row, column, values), emit


@intrinsic
def prefetch(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Start to bring matrix[row, column] into the cache."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments, ir.FloatType())
        operands = [builder.bitcast(address, cgutils.voidptr_t), *map(ir.IntType(32), (0, 2, 1))]  # read, L2, data
        kind = ir.FunctionType(ir.VoidType(), [operand.type for operand in operands])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"), operands)

    return types.void(matrix, row, column), emit


@intrinsic
def repeat(_: Any, number: Any) -> Any:
    """The number in every lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), arguments[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))

    return _lanes(types.float32), emit


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c"""
    return _lanes(a, b, c), lambda context, builder, signature, arguments: _call(
        builder, "fmuladd", _VECTOR, *arguments
    )


@intrinsic
def total(_: Any, values: Any) -> Any:
    """The sum of the lanes."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _call(builder, "vector.reduce.fadd", ir.FloatType(), ir.FloatType()(-0.0), arguments[0])

    return types.float32(values), emit
