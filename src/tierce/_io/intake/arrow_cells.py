"""Arrow's many types, as the few that cells are read from: texts, numbers, truths and dates."""

import json
from binascii import hexlify
from collections.abc import Callable
from datetime import datetime
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tierce._arrays import from_numpy, from_texts, in_one_piece, to_mask, to_numpy
from tierce._extras import optional
from tierce._io.intake.raw import RawColumn, Storage, is_moment, is_text
from tierce._schema.texts import cell_text
from tierce.errors import InputError

PARQUET_INTERVAL, UUIDS = "parquet.interval", "arrow.uuid"

_ROWS_TO_TELL_REPEATS = 4096
_ROWS_FOR_EACH_VALUE = 32
_EXTENSION_NAME, _EXTENSION_FACTS = b"ARROW:extension:name", b"ARROW:extension:metadata"
_BRACKETS = {"left": "[{}, {})", "right": "({}, {}]", "both": "[{}, {}]", "neither": "({}, {})"}


class Period(datetime):
    """A month, a quarter or the like: its start where a date is wanted, and else its name."""

    name: str

    @classmethod
    def of(cls, period: Any) -> "Period | str":
        if not datetime.min.year <= period.year <= datetime.max.year:
            return str(period)
        start = period.asfreq("s", "start")
        made = cls(start.year, start.month, start.day, start.hour, start.minute, start.second)
        made.name = str(period)
        return made

    def __str__(self) -> str:
        return self.name


def tagged(field: pa.Field, extension: str) -> pa.Field:
    return field.with_metadata({_EXTENSION_NAME: extension})


def column_reader(name: str, field: pa.Field) -> Callable[[Any], RawColumn]:
    """For batches of the field's cells. A type that is no single value is refused at once."""
    kind = field.type.value_type if _is_encoded(field.type) else field.type
    extension, facts = _extension(kind, field.metadata or {})
    refusal = InputError(
        f"The column {name} has the type {field.type}. Store it as texts, numbers or dates, or "
        "leave it out of the schema."
    )
    if pa.types.is_nested(getattr(kind, "storage_type", kind)) and extension != "pandas.interval":
        raise refusal
    spell = _SPELLINGS.get(extension)

    def read(cells: Any) -> RawColumn:
        try:
            column = _indexed(cells)
            if extension == UUIDS:
                return RawColumn(_uuid_texts(column.values), column.index)
            if spell is None:
                return RawColumn(_readable(column.values), column.index)
            column = column if extension == "pandas.interval" else column.distinct()
            stored, details = column.cells(), json.loads(facts or b"{}")
            return RawColumn([v if v is None else spell(v, details) for v in stored], column.index)
        except pa.ArrowException:
            raise refusal from None

    return read


def storage_of(field: pa.Field) -> Storage:
    kind = field.type
    if _extension(kind, field.metadata or {})[0]:
        return Storage.ANYTHING
    if pa.types.is_integer(kind) and kind != pa.uint64():
        return Storage.INTEGERS
    is_number = pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    return Storage.NUMBERS if is_number else Storage.ANYTHING


def widened(floats: pa.Array) -> pa.Array:
    """16- and 32-bit floats as doubles: 1.1 is not 1.100000023841858, and wholes stay exact."""
    exact = to_numpy(floats.cast(pa.float64()))
    if pa.types.is_float16(floats.type):
        shortest = to_numpy(floats).astype(str).astype(np.float64)
    else:
        shortest = to_numpy(floats.cast(pa.string()).cast(pa.float64()))
    with np.errstate(invalid="ignore"):
        is_whole = (np.abs(exact) < 2**53) & (exact == np.trunc(exact))
    return from_numpy(np.where(is_whole, exact, shortest), to_mask(floats.is_valid()))


def _is_encoded(kind: pa.DataType) -> bool:
    return bool(pa.types.is_dictionary(kind) or pa.types.is_run_end_encoded(kind))


def _extension(kind: pa.DataType, metadata: dict[bytes, bytes]) -> tuple[str, bytes]:
    """Arrow knows pandas's types only if pandas has told it, and else keeps them as metadata."""
    if isinstance(kind, pa.ExtensionType):
        return kind.extension_name, kind.__arrow_ext_serialize__()
    if isinstance(kind, pa.BaseExtensionType):
        return kind.extension_name, b""
    if pa.types.is_interval(kind):
        return "arrow.interval", b""
    return metadata.get(_EXTENSION_NAME, b"").decode(), metadata.get(_EXTENSION_FACTS, b"")


def _indexed(cells: Any) -> RawColumn:
    """With an index where finding the distinct values first saves time. It changes no reading."""
    if isinstance(cells, pa.ChunkedArray):
        cells = in_one_piece(cells)
    if pa.types.is_run_end_encoded(cells.type):
        cells = pc.run_end_decode(cells)
    if pa.types.is_dictionary(cells.type):
        return _of_dictionary(_stored(cells.dictionary), cells.indices)
    cells = _stored(cells)
    kind = cells.type
    is_cheap = pa.types.is_integer(kind) or pa.types.is_float64(kind) or is_moment(kind)
    is_cheap |= pa.types.is_decimal128(kind)
    is_cheap |= (is_text(kind) or pa.types.is_float32(kind)) and not _repeats(cells)
    has_no_hash = pa.types.is_struct(kind) or pa.types.is_float16(kind)
    return RawColumn(cells) if is_cheap or has_no_hash else RawColumn.of_arrow(cells)


def _of_dictionary(values: pa.Array, indices: pa.Array) -> RawColumn:
    """A long dictionary may serve many batches, so it is cut down to the values in this one."""
    if len(values) * _ROWS_FOR_EACH_VALUE > len(indices):
        used = RawColumn.of_arrow(indices)
        return RawColumn(values.take(used.values), used.index)
    return RawColumn.of_dictionary(values, to_numpy(indices), indices)


def _stored(cells: pa.Array) -> pa.Array:
    """As a type that Arrow can hash and take rows from."""
    if isinstance(cells, pa.ExtensionArray):
        cells = cells.storage
    if pa.types.is_binary_view(cells.type):
        return cells.cast(pa.large_binary())
    if pa.types.is_decimal(cells.type) and cells.type.bit_width < 128:
        return cells.cast(pa.decimal128(cells.type.precision, cells.type.scale))
    return cells.cast(pa.large_string()) if pa.types.is_string_view(cells.type) else cells


def _readable(cells: pa.Array) -> pa.Array:
    kind = cells.type
    if pa.types.is_float32(kind) or pa.types.is_float16(kind):
        return widened(cells)
    if pa.types.is_timestamp(kind):
        return cells.cast(pa.timestamp(kind.unit))  # in UTC
    if pa.types.is_duration(kind):
        seconds = to_numpy(cells) / (np.timedelta64(1, "s") / np.timedelta64(1, kind.unit))
        return from_numpy(seconds, to_mask(cells.is_valid()))
    if pa.types.is_time(kind):
        return cells.cast(pa.large_string())
    is_bytes = pa.types.is_binary(kind) or pa.types.is_large_binary(kind)
    if is_text(kind) or is_bytes or pa.types.is_fixed_size_binary(kind):
        return _decoded(cells.cast(pa.large_binary()))
    return cells


def _decoded(cells: pa.Array) -> pa.Array:
    try:
        return cells.cast(pa.large_string())
    except pa.ArrowInvalid:  # some are not UTF-8
        texts = [cell_text(cell or b"") for cell in cells.to_pylist()]
        return from_texts(texts, to_mask(cells.is_valid()))


def _repeats(cells: pa.Array) -> bool:
    top = cells[:_ROWS_TO_TELL_REPEATS]
    return 2 * len(pc.unique(top)) < len(top)


def _uuid_texts(stored: pa.Array) -> pa.Array:
    stored = stored.cast(pa.binary(16))
    start, count = 16 * stored.offset, len(stored)
    content = memoryview(stored.buffers()[1] or b"")[start : start + 16 * count]
    digits = np.frombuffer(hexlify(content), np.uint8).reshape(count, 32)
    hyphen = np.full((count, 1), ord("-"), np.uint8)
    first, *others = np.hsplit(digits, [8, 12, 16, 20])
    spelt = np.hstack([first, *(part for group in others for part in (hyphen, group))])
    valid = from_numpy(to_mask(stored.is_valid())).buffers()[1]
    texts = pa.Array.from_buffers(pa.binary(36), count, [valid, pa.py_buffer(spelt)])
    return texts.cast(pa.large_binary()).cast(pa.large_string())


def _range_text(ends: dict[str, Any], facts: dict[str, Any]) -> str:
    """As pandas prints it."""
    return _BRACKETS[facts["closed"]].format(ends["left"], ends["right"])


def _period(ordinal: int, facts: dict[str, Any]) -> Period | str:
    return Period.of(optional("pandas", extra="pandas").Period(ordinal=ordinal, freq=facts["freq"]))


def _span(months: int, days: int, seconds: float) -> float | str:
    """In seconds, unless it has months, whose length is not fixed."""
    seconds += 86_400 * days
    return f"{months} months {cell_text(seconds)} seconds" if months else seconds


def _parquet_span(stored: bytes, _: object) -> float | str:
    months, days, milliseconds = np.frombuffer(stored, "<u4").tolist()
    return _span(months, days, milliseconds / 1000)


_SPELLINGS: dict[str, Callable[[Any, Any], Any]] = {
    "arrow.bool8": lambda stored, _: bool(stored),
    "arrow.interval": lambda span, _: _span(span.months, span.days, span.nanoseconds / 1e9),
    "pandas.interval": _range_text,
    "pandas.period": _period,
    PARQUET_INTERVAL: _parquet_span,
}
