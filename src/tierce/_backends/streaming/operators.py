"""The common operators in NumPy, with the meaning that `_relations.dialects.base` gives them.

NumPy does only steps whose results IEEE arithmetic fixes. Its logarithms can differ in the last
digit with an array's place in memory, and so with other rows. Arrow's take one value at a time.
"""

from collections.abc import Callable, Iterator
from functools import partial, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tierce._arrays import Mask, from_numpy, to_numpy
from tierce._backends.streaming.values import Batch, Texts, Values, both, chosen
from tierce._relations.arrays import arrow_array
from tierce._relations.scalar import HALF_OCTAVE_SLACK, Call, Constant, Ref, Scalar, Value, call

Floats = NDArray[np.float64]
Function = Callable[[Batch], Values]
_TRUE, _FALSE = np.array(True), np.array(False)
_EDGES = [2 ** ((half + HALF_OCTAVE_SLACK) / 2 - 1) for half in (0, 1)]


def has_operator(scalar: Scalar) -> bool:
    """Whether `function_of` can take the last step of this expression."""
    if not isinstance(scalar, Call):
        return True
    operator, (first, *others) = scalar.operator, scalar.operands
    if first.type == "text":
        is_test = operator in ("=", "in", "is null") and isinstance(first, Ref)
        return is_test and all(isinstance(each, Constant) for each in others)
    if scalar.type == "text":
        return operator == "case" and all(isinstance(each, Constant) for each in _branches(scalar))
    if operator in ("least", "greatest"):
        return scalar.type == "number"
    return operator in (*_STRICT, *_FOLDED, "case", "in")


def function_of(scalar: Scalar) -> Function:
    """A call's operands are worked out one at a time, so only a few arrays are held at once."""
    if isinstance(scalar, Ref):
        return lambda batch: batch.columns[scalar]
    if scalar.type == "text":
        return _of_labels(scalar)
    if isinstance(scalar, Constant):
        data = np.array(scalar.value or 0, float if scalar.type == "number" else bool)
        constant = Values(data, _FALSE if scalar.value is None else None)
        return lambda _: constant
    operator, (first, *others) = scalar.operator, scalar.operands
    if first.type == "text" and operator != "is null":
        listed = frozenset(each.value for each in others if isinstance(each, Constant))
        return partial(_among_texts, function_of(first), listed)
    operands = list(map(function_of, scalar.operands))
    if operator == "case":
        return lambda batch: _case(each(batch) for each in reversed(operands))
    if operator == "in":
        return lambda batch: _among(each(batch) for each in operands)
    if operator in _FOLDED:
        return lambda batch: reduce(_FOLDED[operator], (each(batch) for each in operands))
    return lambda batch: _STRICT[operator](*[each(batch) for each in operands])


def _branches(scalar: Scalar) -> list[Scalar]:
    return [*scalar.operands[1::2], scalar.operands[-1]] if isinstance(scalar, Call) else [scalar]


def _of_labels(scalar: Call | Constant) -> Function:
    """For a constant text, or a "case" of them: the same for their places in a list."""
    constants = [each for each in _branches(scalar) if isinstance(each, Constant)]
    labels = [each.value for each in dict.fromkeys(constants) if each.value is not None]
    texts = Texts(arrow_array(labels, "text"))
    places: dict[Value, float] = {label: float(at) for at, label in enumerate(labels)}

    def coded(part: Scalar) -> Scalar:
        if isinstance(part, Constant) and part.type == "text":
            return Constant(places.get(part.value), "number")
        return part

    place_of = function_of(
        call("case", *map(coded, scalar.operands)) if isinstance(scalar, Call) else coded(scalar)
    )
    return lambda batch: Values((own := place_of(batch)).data.astype(np.intp), own.valid, texts)


def _strict(
    function: Callable[..., Any], is_defined: Callable[..., Mask] | None = None
) -> Callable[..., Values]:
    """Null if an operand is, or where the function is not defined."""

    def apply(*operands: Values) -> Values:
        data, valid = [each.data for each in operands], both(*[each.valid for each in operands])
        if is_defined and not (defined := is_defined(*data)).all():
            valid = both(valid, defined)
        return Values(function(*data), valid)

    return apply


def _is_nan(values: NDArray[Any]) -> Mask | None:
    """None if no value is."""
    found = np.isnan(values)
    return found if found.any() else None


def _equal(a: NDArray[Any], b: NDArray[Any]) -> Mask:
    nans = _is_nan(b) if b.ndim <= a.ndim else _is_nan(a)
    is_equal: Mask = np.equal(a, b)
    return is_equal if nans is None else is_equal | (np.isnan(a) & np.isnan(b))


def _at_most(a: NDArray[Any], b: NDArray[Any]) -> Mask:
    is_at_most: Mask = np.less_equal(a, b)
    return is_at_most if (nans := _is_nan(b)) is None else is_at_most | nans


def _half_octaves(values: Floats) -> Floats:
    fraction, exponent = np.frexp(values)
    lower, upper = (np.asarray(fraction > edge).view(np.int8) for edge in _EDGES)
    return chosen(np.isfinite(values), 2 * exponent + (lower + upper - 2), values)


def _in_arrow(function: str, values: Floats) -> Floats:
    import pyarrow.compute as pc  # slow to load, and most queries do without

    found = pc.call_function(function, [from_numpy(np.atleast_1d(values))])
    return to_numpy(found).reshape(np.shape(values))


def _same(a: Values, b: Values) -> Values:
    return Values(_STRICT["="](a, b).is_true | (_is_null(a).data & _is_null(b).data))


def _is_null(a: Values) -> Values:
    return Values(_FALSE if a.valid is None else ~a.valid)


def _and(a: Values, b: Values) -> Values:
    if a.valid is None and b.valid is None:
        return Values(a.data & b.data)
    is_true = a.is_true & b.is_true
    return Values(is_true, is_true | _not(a).is_true | _not(b).is_true)


def _not(a: Values) -> Values:
    return Values(~a.data, a.valid)


def _or(a: Values, b: Values) -> Values:
    return _not(_and(_not(a), _not(b)))


def _either(a: Values, b: Values) -> Mask | None:
    return None if a.valid is None or b.valid is None else a.valid | b.valid


def _coalesce(a: Values, b: Values) -> Values:
    return Values(a.filled(b.data), _either(a, b))


def _least(a: Values, b: Values) -> Values:
    first, second = a.filled(np.nan), b.filled(np.nan)
    return Values(chosen(_at_most(first, second), first, second), _either(a, b))


def _greatest(a: Values, b: Values) -> Values:
    return Values(np.clip(a.filled(-np.inf), b.filled(-np.inf), np.inf), _either(a, b))


def _case(from_last: Iterator[Values]) -> Values:
    found = next(from_last)
    for value, condition in zip(from_last, from_last, strict=True):
        is_met, valid = condition.is_true, None
        if value.valid is not None or found.valid is not None:
            own, other = (_TRUE if each.valid is None else each.valid for each in (value, found))
            valid = (is_met & own) | (~is_met & other)
        is_null = found.valid is _FALSE
        found = Values(value.data if is_null else chosen(is_met, value.data, found.data), valid)
    return found


def _among(operands: Iterator[Values]) -> Values:
    return reduce(_or, map(partial(_STRICT["="], next(operands)), operands))


def _among_texts(column: Function, listed: frozenset[Value], batch: Batch) -> Values:
    values = column(batch)
    assert values.texts is not None
    is_listed = values.looked_up(values.texts.among(listed))
    return Values(is_listed, both(values.valid, is_listed if None in listed else None))


_STRICT: dict[str, Callable[..., Values]] = {
    "+": _strict(np.add),
    "-": _strict(np.subtract),
    "*": _strict(np.multiply),
    "/": _strict(np.divide, lambda _, divisor: divisor != 0),
    "abs": _strict(np.abs),
    "floor": _strict(np.floor),
    "ceil": _strict(np.ceil),
    "trunc": _strict(np.trunc),
    "sign": _strict(np.sign),
    "sqrt": _strict(np.sqrt, lambda value: ~(value < 0)),
    "round even": _strict(lambda value: np.rint(value) + 0.0, lambda value: abs(value) < 9.2e18),
    "half octaves": _strict(_half_octaves, lambda value: ~(value <= 0)),
    **{
        name: _strict(partial(_in_arrow, name), lambda value: ~(value <= 0))
        for name in ("ln", "log10", "log2")
    },
    "is finite": _strict(np.isfinite),
    "=": _strict(_equal),
    "<=": _strict(_at_most),
    "<": _strict(lambda a, b: ~_at_most(b, a)),
    "same": _same,
    "is null": _is_null,
    "not": _not,
}
_FOLDED: dict[str, Callable[[Values, Values], Values]] = {
    "and": _and,
    "or": _or,
    "coalesce": _coalesce,
    "least": _least,
    "greatest": _greatest,
}
