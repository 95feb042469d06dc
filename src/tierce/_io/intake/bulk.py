"""Reading the plain cells of an Arrow array all at once.

`CellReader` is the rule. A cell is settled here only where that rule plainly gives the same value
and fit, and whether it is depends on nothing but the cell, its type and the schema.
"""

from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tierce._arrays import Mask, from_numpy, from_texts, to_mask, to_numpy
from tierce._io.intake.cells import (
    LARGEST_EXACT_FLOAT,
    LARGEST_INTEGER,
    LARGEST_NUMBER,
    CellReader,
    Fit,
)
from tierce._io.intake.id_reader import UnitReader, unit_ids
from tierce._io.intake.raw import is_moment, is_text

UNSETTLED = -1

_WHOLE = r"^-?\d{1,15}$"
# Not 1.234, whose point could mark thousands.
_WHOLE_OR_DECIMAL = r"^-?(\d{1,15}|\d{4,15}\.\d{1,20}|\d{1,3}\.(\d\d?|\d{4,20}))$"
# Only days that every year has, since one impossible date would fail the cast of them all.
_ISO_MOMENT = (
    r"^[1-9]\d{3}-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"
    r"([ T]([01]\d|2[0-3]):[0-5]\d:[0-5]\d)?$"
)
_POINT_IN_DOUBT = r"^-?[1-9]\d{0,2}\.\d{3}$"
_LEAST_WITH_NO_EXPONENT, _MOST_WITH_NO_EXPONENT = 1e-4, 1e10
_EXACT_POWERS_OF_TEN = 22
_IN_NUMBERS = "0123456789+-.,eE"
_WORDS_WITH_MANY_SPELLINGS = ("true", "false", "inf", "infinity")
_MINUS_ZERO = 1 << 63  # its bits
_DAY = 86_400
_TICKS_IN_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


class Settled(NamedTuple):
    values: pa.Array  # of the column's type; anything where the fit is UNSETTLED
    fits: NDArray[np.int8]


def settle(cells: pa.Array, reader: CellReader) -> Settled | None:
    """None if no cell of this type is plain in this column."""
    column, kind = reader.column, cells.type
    is_amount = column.type in ("integer", "number")
    if column.type == "unknown" and (pa.types.is_float64(kind) or pa.types.is_decimal128(kind)):
        return _untyped_numbers(cells, reader)
    if pa.types.is_decimal128(kind) and (is_amount or not kind.scale):
        cells, kind = _as_floats(cells), pa.float64()
    is_number = pa.types.is_integer(kind) or pa.types.is_float64(kind)
    if is_amount and (is_number or is_text(kind)):
        return _numbers(cells, reader)
    if column.type in ("date", "datetime") and (is_moment(kind) or is_text(kind)):
        return _moments(cells, reader)
    if column.type == "category" and column.declared and (is_number or is_text(kind)):
        return _listed(cells, reader)
    if column.type in ("category", "unknown") and not column.declared:
        if is_text(kind):
            return _texts(cells, reader)
        if is_number:
            return _numbers_as_texts(cells, reader)
    return None


def _numbers(cells: pa.Array, reader: CellReader) -> Settled:
    as_integer = reader.column.type == "integer"
    if is_text(cells.type):
        pattern = _WHOLE if reader.decimal_mark == "," else _WHOLE_OR_DECIMAL
        numbers, plain = _parsed(cells, pattern, pa.float64())
        empty = to_mask(cells.is_null())
    else:
        numbers, empty = to_numpy(cells), _are_empty(cells)
        plain = ~empty
    if is_float := numbers.dtype.kind == "f":
        limit = LARGEST_EXACT_FLOAT if as_integer else LARGEST_NUMBER
        is_small = (numbers > -limit) & (numbers < limit)
        plain &= numbers.view(np.uint64) != _MINUS_ZERO  # only some spellings keep a zero's sign
    else:
        largest = LARGEST_INTEGER if as_integer else LARGEST_EXACT_FLOAT
        is_small = (numbers >= -largest) & (numbers <= largest)
    plain &= is_small & ~_might_be_missing(numbers, reader)
    kind = np.int64 if as_integer and not is_float else np.float64
    numbers = _or_zero(numbers, is_small).astype(kind, copy=False)
    fits, values = _fits(plain, empty), numbers
    if as_integer and is_float:
        values = (rounded := np.rint(numbers)).astype(np.int64)
        fits[plain & (rounded != numbers)] = Fit.ROUNDED
    return _clamped(values, numbers, reader.bounds, plain, fits)


def _moments(cells: pa.Array, reader: CellReader) -> Settled:
    empty = to_mask(cells.is_null())
    if is_text(cells.type):
        seconds, plain = _parsed(cells, _ISO_MOMENT, pa.timestamp("s"))
    elif pa.types.is_date32(cells.type):
        seconds, plain = to_numpy(cells).astype(np.int64) * _DAY, ~empty
    elif pa.types.is_date64(cells.type):
        days, rest = np.divmod(to_numpy(cells), 1000 * _DAY)
        seconds, plain = days * _DAY, ~empty & (rest == 0)
    else:
        seconds, plain = to_numpy(cells) // _TICKS_IN_A_SECOND[cells.type.unit], ~empty
    plain &= (seconds >= _second(datetime.min)) & (seconds <= _second(datetime.max))
    for missing in _missing_as(datetime.fromisoformat, reader):
        plain &= seconds != _second(missing.replace(tzinfo=None))
    if reader.column.type == "date":
        moments = (seconds // _DAY).view("datetime64[D]")
    else:
        moments = (seconds * plain).view("datetime64[s]")
    low, high = (None if bound is None else np.datetime64(bound) for bound in reader.bounds)
    return _clamped(moments, moments, (low, high), plain, _fits(plain, empty))


def _listed(cells: pa.Array, reader: CellReader) -> Settled:
    """A declared category's codes, exactly as they are listed or as whole numbers."""
    if is_text(cells.type):
        listed = codes = reader.codes
        empty = to_mask(cells.is_null())
    else:
        (cells, empty), (listed, codes) = _whole_numbers(cells, reader), reader.numbered_codes
    values = codes.take(pc.index_in(cells, value_set=listed.cast(cells.type)))
    return Settled(values, _fits(to_mask(values.is_valid()), empty))


def _numbers_as_texts(cells: pa.Array, reader: CellReader) -> Settled:
    numbers, empty = _whole_numbers(cells, reader)
    return Settled(numbers.cast(reader.kind), _fits(to_mask(numbers.is_valid()), empty))


def _untyped_numbers(cells: pa.Array, reader: CellReader) -> Settled:
    """Arrow writes a number as Python does, unless one of them gives it an exponent."""
    texts = cells.cast(pa.string())
    numbers = cells if pa.types.is_float64(cells.type) else texts.cast(pa.float64())
    sizes, empty = np.abs(to_numpy(numbers)), _are_empty(numbers)
    plain = ~empty & (sizes >= _LEAST_WITH_NO_EXPONENT) & (sizes < _MOST_WITH_NO_EXPONENT)
    plain &= ~_might_be_missing(to_numpy(numbers), reader)
    texts = pc.if_else(from_numpy(plain), texts, pa.nulls(len(texts), texts.type))
    if to_mask(in_doubt := pc.match_substring_regex(texts, _POINT_IN_DOUBT)).any():
        longer = pc.replace_substring_regex(texts.filter(in_doubt), r"\d$", r"\00")
        texts = pc.replace_with_mask(texts, from_numpy(to_mask(in_doubt)), longer)
    return Settled(texts, _fits(plain, empty))


def _as_floats(decimals: pa.Array) -> pa.Array:
    """The nearest floats, which Arrow's own cast can miss. One that is too large for every whole
    number to have a float is infinite, and so is left unsettled."""
    scale, valid, numbers = decimals.type.scale, to_mask(decimals.is_valid()), None
    with suppress(pa.ArrowInvalid):  # unless both sides of the division are exact
        if 0 <= scale <= _EXACT_POWERS_OF_TEN:
            units = decimals.view(pa.decimal128(38, 0)).cast(pa.int64()).cast(pa.float64())
            numbers = to_numpy(units) / float(10**scale)
    if numbers is None:
        numbers = to_numpy(decimals.cast(pa.string()).cast(pa.float64()))
    return from_numpy(np.where(np.abs(numbers) < LARGEST_EXACT_FLOAT, numbers, np.inf), valid)


def _whole_numbers(cells: pa.Array, reader: CellReader) -> tuple[pa.Array, Mask]:
    """As 64-bit integers, null unless a cell is plainly one; and which cells are empty."""
    numbers, empty = to_numpy(cells), _are_empty(cells)
    plain = ~empty & ~_might_be_missing(numbers, reader)
    if numbers.dtype.kind == "f":
        plain &= np.abs(numbers) < LARGEST_EXACT_FLOAT
        floats = np.where(plain, numbers, 0)
        numbers = floats.astype(np.int64)
        plain &= numbers == floats
    elif numbers.dtype == np.uint64:
        plain &= numbers <= LARGEST_INTEGER
    return from_numpy(numbers.astype(np.int64, copy=False), plain), empty


def _texts(cells: pa.Array, reader: CellReader) -> Settled:
    """Runs of digits, and ASCII that spells no number and has no space to trim."""
    digits = pc.ascii_is_decimal(cells)
    plain, empty = to_mask(digits), to_mask(cells.is_null())
    canonical = cells
    if (padded := plain & to_mask(pc.starts_with(cells, "0"))).any():
        canonical = pc.if_else(from_numpy(padded), pc.ascii_ltrim(cells, "0"), cells)
    if not (plain | empty).all():
        plain |= _are_words(cells)
    # All zeros have been trimmed to nothing, which is among the missing texts.
    plain &= ~_is_among(canonical, list(reader.missing))
    values = unit_ids(cells, reader.ids) if isinstance(reader, UnitReader) else cells
    return Settled(values.cast(pa.string()), _fits(plain, empty))


def _are_words(texts: pa.Array) -> Mask:
    trimmed = pc.equal(pc.binary_length(pc.ascii_trim(texts, " ")), pc.binary_length(texts))
    past_number = pc.ascii_lower(pc.ascii_ltrim(texts, _IN_NUMBERS))
    is_value = _is_among(past_number, ["", *_WORDS_WITH_MANY_SPELLINGS])
    is_error = to_mask(pc.starts_with(texts, "#"))  # as in a spreadsheet's #REF!
    return to_mask(pc.ascii_is_printable(texts)) & to_mask(trimmed) & ~(is_value | is_error)


def _is_among(texts: pa.Array, listed: list[str]) -> Mask:
    # Lengths are quicker to compare than texts are to hash.
    found = np.isin(to_numpy(pc.binary_length(texts)), [len(text.encode()) for text in listed])
    value_set = from_texts(listed).cast(texts.type)
    found[found] = to_mask(pc.is_in(texts.filter(from_numpy(found)), value_set=value_set))
    return found


def _parsed(texts: pa.Array, pattern: str, kind: pa.DataType) -> tuple[NDArray[Any], Mask]:
    matches = pc.match_substring_regex(texts, pattern)
    # Before version 24, pyarrow garbles a slice of texts if the other choice is a null scalar.
    parsed = pc.if_else(matches, texts, pa.nulls(len(texts), texts.type)).cast(kind)
    return to_numpy(parsed), to_mask(matches)


def _are_empty(numbers: pa.Array) -> Mask:
    empty = to_mask(numbers.is_null())
    return empty | np.isnan(to_numpy(numbers)) if pa.types.is_floating(numbers.type) else empty


def _or_zero(numbers: NDArray[Any], is_kept: Mask) -> NDArray[Any]:
    return numbers if is_kept.all() else np.where(is_kept, numbers, 0)


def _might_be_missing(numbers: NDArray[Any], reader: CellReader) -> Mask:
    """Compared as floats, which can only flag too many."""
    return np.isin(numbers, np.array(_missing_as(float, reader), np.float64))


def _missing_as(parse: Callable[[str], Any], reader: CellReader) -> list[Any]:
    parsed = []
    for text in reader.missing:
        with suppress(ValueError):
            parsed.append(parse(text))
    return parsed


def _second(moment: date) -> int:
    return int(np.datetime64(moment, "s").astype(np.int64))


def _fits(plain: Mask, empty: Mask) -> NDArray[np.int8]:
    # Masks are summed because indexing by a scattered mask is several times slower.
    unsettled = ~(plain | empty)
    return empty * np.int8(Fit.EMPTY) + unsettled * np.int8(UNSETTLED)


def _clamped(
    values: NDArray[Any],
    exact: NDArray[Any],
    bounds: tuple[Any, Any],
    plain: Mask,
    fits: NDArray[np.int8],
) -> Settled:
    """`exact` holds the values before any rounding. They are copied only if one has to move."""
    for bound, is_past in zip(bounds, (np.less, np.greater), strict=True):
        if bound is not None and (past := plain & is_past(exact, bound)).any():
            values = values.copy()  # they may be the source's own
            values[past], fits[past] = bound, Fit.OUT_OF_BOUNDS
    return Settled(from_numpy(values, plain), fits)
