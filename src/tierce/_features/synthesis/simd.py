"""Vectors of eight single-precision numbers, for use inside compiled loops.

A column has only a few bins, and the compiler vectorises a loop that short badly or not at all.
So rows of probabilities are padded to whole vectors, and these functions work on one at a time.
`at` counts the items of a flat, contiguous array, and is not checked.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

LANES = 8
_SINGLES = ir.VectorType(ir.FloatType(), LANES)


def padded(size: int) -> int:
    return -(-size // LANES) * LANES


class _Vector(types.Type):
    def __init__(self) -> None:
        super().__init__("tierce.vector")


@register_model(_Vector)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Vector) -> None:
        super().__init__(manager, kind, _SINGLES)


_VECTOR = _Vector()


def _address(context: Any, builder: Any, kind: Any, array: Any, at: Any) -> Any:
    first = builder.gep(context.make_array(kind)(context, builder, array).data, [at])
    return builder.bitcast(
        first, ir.VectorType(context.get_data_type(kind.dtype), LANES).as_pointer()
    )


def _shuffled(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(ir.IntType(32), LANES)(order))


@intrinsic
def load(_: Any, singles: Any, at: Any) -> Any:
    def code(context: Any, builder: Any, _: Any, given: Any) -> Any:
        return builder.load(_address(context, builder, singles, *given), align=4)

    return _VECTOR(singles, types.intp), code


@intrinsic
def store(_: Any, singles: Any, at: Any, vector: Any) -> Any:
    def code(context: Any, builder: Any, _: Any, given: Any) -> None:
        builder.store(given[2], _address(context, builder, singles, *given[:2]), align=4)

    return types.none(singles, types.intp, _VECTOR), code


@intrinsic
def add_to(_: Any, doubles: Any, at: Any, vector: Any) -> Any:
    """In double precision, which a sum over many rows needs."""

    def code(context: Any, builder: Any, _: Any, given: Any) -> None:
        address = _address(context, builder, doubles, *given[:2])
        old = builder.load(address, align=8)
        builder.store(builder.fadd(old, builder.fpext(given[2], old.type)), address, align=8)

    return types.none(doubles, types.intp, _VECTOR), code


@intrinsic
def filled(_: Any, value: Any) -> Any:
    def code(_: Any, builder: Any, __: Any, given: Any) -> Any:
        first = builder.insert_element(_SINGLES(None), given[0], ir.IntType(32)(0))
        return _shuffled(builder, first, [0] * LANES)

    return _VECTOR(types.float32), code


@intrinsic
def total(_: Any, vector: Any) -> Any:
    def code(_: Any, builder: Any, __: Any, given: Any) -> Any:
        sums = given[0]
        for gap in (4, 2, 1):
            sums = builder.fadd(sums, _shuffled(builder, sums, [k ^ gap for k in range(LANES)]))
        return builder.extract_element(sums, ir.IntType(32)(0))

    return types.float32(_VECTOR), code


def _define(operation: Any, instruction: str) -> None:
    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        return _VECTOR(a, b), lambda _, builder, __, given: getattr(builder, instruction)(*given)

    @overload(operation)
    def on_vectors(a, b):  # type: ignore[no-untyped-def]
        return (lambda a, b: apply(a, b)) if a == b == _VECTOR else None


_define(operator.add, "fadd")
_define(operator.mul, "fmul")
