"""Between typed Arrow columns and codes. Each cell is converted on its own."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tierce._arrays import from_numpy, from_texts, to_mask, to_numpy
from tierce._schema.columns import Boolean, Category, Column, Number, Ordered, Untyped

Codes = NDArray[np.int64]

ARROW_TYPES = {
    "category": pa.string(),
    "boolean": pa.bool_(),
    "integer": pa.int64(),
    "number": pa.float64(),
    "date": pa.date32(),
    "datetime": pa.timestamp("s"),
    "unknown": pa.string(),
}


def encode(column: Column, values: pa.Array | pa.ChunkedArray) -> Codes:
    """Never fails on a value: it is clamped to the bounds, or else counts as missing."""
    assert not isinstance(column, Untyped)
    values = values.cast(ARROW_TYPES[column.type], safe=False)
    if isinstance(column, Category):
        import pyarrow.compute as pc  # slow to load, and a query does without

        found = pc.index_in(values, value_set=from_texts(column.codes).cast(pa.string()))
        return _filled(found, column.size)
    if isinstance(column, Boolean):
        return _filled(values, column.size)
    if isinstance(column, Number):
        numbers = np.where(to_mask(_whole(values.is_valid())), to_numpy(_whole(values)), np.nan)
        missing = np.isnan(numbers)
        bounded = np.clip(np.where(missing, 0, numbers), column.min, column.max)
        ticks = np.rint(_shift(bounded, column.places)).astype(np.int64)
    else:
        missing = to_mask(_whole(values.is_null()))
        ticks = _filled(values.cast(pa.int32()) if column.type == "date" else values, 0)
    return np.where(missing, column.size, np.clip(ticks, column.first, column.last) - column.first)


def decode(column: Column, codes: Codes) -> pa.Array:
    assert not isinstance(column, Untyped)
    missing = codes == column.size
    codes = np.where(missing, 0, codes)
    if isinstance(column, Category):
        return from_texts(column.codes).cast(pa.string()).take(from_numpy(codes, ~missing))
    if isinstance(column, Boolean):
        return from_numpy(codes == 1, ~missing)
    ticks = codes + column.first
    if isinstance(column, Number):
        return from_numpy(_shift(ticks, -column.places), ~missing)
    plain = from_numpy(ticks.astype(np.int32) if column.type == "date" else ticks, ~missing)
    return plain.cast(ARROW_TYPES[column.type])


def on_steps(column: Column, codes: Codes, toward: Codes | int = 0) -> Codes:
    """The nearest codes whose values are multiples of the column's `step`: upward where `toward`
    is positive, and downward where it is negative. Missing stays missing."""
    if not isinstance(column, Ordered) or (stride := column.stride) == 1:
        return codes
    lowest = -column.first % stride
    lift = np.where(toward > 0, stride - 1, np.where(toward < 0, 0, stride // 2))
    steps = np.clip((codes - lowest + lift) // stride, 0, (column.size - 1 - lowest) // stride)
    return np.where(codes == column.size, codes, lowest + steps * stride)


def _filled(values: pa.Array | pa.ChunkedArray, missing: int) -> Codes:
    numbers = _whole(values.cast(pa.int64()))
    return np.where(to_mask(numbers.is_valid()), to_numpy(numbers), missing)


def _whole(values: pa.Array | pa.ChunkedArray) -> pa.Array:
    return values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values


def _shift(numbers: NDArray[Any], places: int) -> NDArray[np.float64]:
    # Dividing by an exact power of ten gives the float nearest the decimal; 0.1 is not exact.
    power = np.float64(10 ** abs(places))
    shifted: NDArray[np.float64] = numbers * power if places >= 0 else numbers / power
    return shifted
