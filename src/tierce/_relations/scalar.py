"""Typed expressions on one row of a relation, with SQL's nulls.

Numbers are 64-bit floats; a date is its days from 1970, and a datetime its seconds. Each operator
is defined on all values of its types, and types are checked here, so no database ever casts on its
own account. An expression thus cannot fail on a row, or depend on any other row.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from tierce.errors import InputError

Type = Literal["number", "text", "boolean"]
Value = float | str | bool | None

MAX_NODES = 20_000
MAX_DEPTH = 100
MAX_TEXT = 1000  # characters; joined texts are cut there, or one row could fill the memory
HALF_OCTAVE_SLACK = 1e-9  # so that rounding leaves no power of root 2 in the half octave above
_PYTHON_TYPES = {"number": float, "text": str, "boolean": bool}
_N: Type = "number"
_T: Type = "text"
_B: Type = "boolean"
_SIGNATURES: dict[str, tuple[tuple[Type, ...], Type]] = {
    **dict.fromkeys(("+", "-", "*", "/", "%", "power", "add months"), ((_N, _N), _N)),
    **dict.fromkeys(("abs", "floor", "ceil", "trunc", "round", "round even"), ((_N,), _N)),
    **dict.fromkeys(("sign", "sqrt", "ln", "log10", "log2", "exp", "erfc"), ((_N,), _N)),
    **dict.fromkeys(("year", "month", "day", "day of year", "week"), ((_N,), _N)),
    **dict.fromkeys(("lower", "upper", "trim"), ((_T,), _T)),
    **dict.fromkeys(("like", "starts with", "ends with", "contains"), ((_T, _T), _B)),
    **dict.fromkeys(("left", "right"), ((_T, _N), _T)),
    **dict.fromkeys(("as number", "length"), ((_T,), _N)),
    "half octaves": ((_N,), _N),  # twice the logarithm to base 2, less the slack, rounded up
    "substring": ((_T, _N, _N), _T),
    "concat": ((_T, _T), _T),
    "whole as text": ((_N,), _T),
    "date as text": ((_N,), _T),
    "is finite": ((_N,), _B),
    "not": ((_B,), _B),
}


def fits(value: object, kind: Type) -> bool:
    if isinstance(value, float) and not math.isfinite(value):
        return False
    return value is None or type(value) is _PYTHON_TYPES[kind]


@dataclass(frozen=True)
class Ref:
    """A column of a relation. Columns are numbered, so that no user's name is ever SQL."""

    KEYED_AS = "Ref number type"
    number: int
    type: Type


UNIT = Ref(0, "text")  # every relation has it, and nothing can replace it


@dataclass(frozen=True)
class Constant:
    KEYED_AS = "Constant value type"
    value: Value
    type: Type

    def __post_init__(self) -> None:
        if not fits(self.value, self.type):
            raise ValueError("A constant is null, or a finite value of its type.")


@dataclass(frozen=True)
class Call:
    """ "case" takes conditions and their values in turn, and then the value for all other rows."""

    KEYED_AS = "Call operator operands -type -nodes -depth"
    operator: str
    operands: tuple["Scalar", ...]
    type: Type = field(init=False, repr=False, compare=False)
    nodes: int = field(init=False, repr=False, compare=False)
    depth: int = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        calls = [each for each in self.operands if isinstance(each, Call)]
        nodes = len(self.operands) + sum(each.nodes for each in calls)
        depth = 1 + max((each.depth for each in calls), default=0)
        if nodes > MAX_NODES or depth > MAX_DEPTH:
            raise InputError(
                f"An expression is over the limit of {MAX_NODES:,} parts or {MAX_DEPTH} levels, "
                "once its names are written out. Simplify it."
            )
        result = _result_type(self.operator, [each.type for each in self.operands])
        for name, value in (("type", result), ("nodes", nodes), ("depth", depth)):
            object.__setattr__(self, name, value)


Scalar = Ref | Constant | Call
TRUE = Constant(True, "boolean")


def call(operator: str, *operands: "Scalar | float") -> Call:
    return Call(operator, tuple(number(x) if isinstance(x, int | float) else x for x in operands))


def number(value: float) -> Constant:
    return Constant(float(value), "number")


def only_if(condition: Scalar, value: Scalar) -> Scalar:
    """The value where the condition holds, and null elsewhere."""
    if condition == TRUE:
        return value
    return call("case", condition, value, Constant(None, value.type))


def is_present(value: Scalar) -> Call:
    return call("not", call("is null", value))


def total_of(terms: Sequence[Scalar]) -> Scalar:
    """Added in halves, since an expression's depth is limited."""
    if len(terms) <= 1:
        return terms[0] if terms else number(0)
    return call("+", total_of(terms[: len(terms) // 2]), total_of(terms[len(terms) // 2 :]))


def all_of(*conditions: Scalar) -> Scalar:
    parts = [part for each in conditions for part in conjuncts(each)]
    return call("and", *parts) if len(parts) > 1 else parts[0] if parts else TRUE


def conjuncts(condition: Scalar) -> list[Scalar]:
    if isinstance(condition, Call) and condition.operator == "and":
        return [part for each in condition.operands for part in conjuncts(each)]
    return [] if condition == TRUE else [condition]


def beyond_presence(condition: Scalar, values: Sequence[Scalar]) -> Scalar:
    """The condition without its tests that these values are not null."""
    implied = [is_present(value) for value in values]
    return all_of(*(test for test in conjuncts(condition) if test not in implied))


def refs_in(scalar: Scalar) -> Iterator[Ref]:
    if isinstance(scalar, Ref):
        yield scalar
    elif isinstance(scalar, Call):
        for operand in scalar.operands:
            yield from refs_in(operand)


def replaced(scalar: Scalar, by: Callable[[Scalar], Scalar | None]) -> Scalar:
    """Replaces each outermost part for which `by` gives an expression."""
    if (stand_in := by(scalar)) is not None:
        return stand_in
    if isinstance(scalar, Call):
        return Call(scalar.operator, tuple(replaced(each, by) for each in scalar.operands))
    return scalar


def _result_type(operator: str, types: list[Type]) -> Type:
    alike = len(set(types)) == 1
    match operator:
        case "=" | "<" | "<=" | "same" if alike and len(types) == 2:
            return _B
        case "in" if alike and len(types) > 1:
            return _B
        case "is null" if len(types) == 1:
            return _B
        case "and" | "or" if set(types) == {_B}:
            return _B
        case "coalesce" | "least" | "greatest" if alike:
            return types[0]
        case "case" if len(types) > 1 and types == [_B, types[-1]] * (len(types) // 2) + types[-1:]:
            return types[-1]
        case _ if operator in _SIGNATURES and _SIGNATURES[operator][0] == tuple(types):
            return _SIGNATURES[operator][1]
    raise ValueError(f"There is no operator {operator} on {types}.")
