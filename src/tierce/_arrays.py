"""Between Arrow, NumPy and lists, through their buffers.

`pa.array`, `pa.scalar` and `to_numpy` import pandas, as does any Arrow call that is given a Python
or NumPy value. That takes longer than reading a small file.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Mask = NDArray[np.bool_]


def from_numpy(values: NDArray[Any], valid: Mask | None = None) -> pa.Array:
    kind = pa.from_numpy_dtype(values.dtype)
    if kind == pa.date32():
        values = values.astype(np.int32)
    data = _bits(values) if kind == pa.bool_() else pa.py_buffer(values.ravel().view(np.uint8))
    return pa.Array.from_buffers(kind, len(values), [_validity(valid), data])


def from_texts(texts: Sequence[str], valid: Mask | None = None) -> pa.Array:
    joined = "".join(texts)
    sizes = map(len, texts if joined.isascii() else map(str.encode, texts))
    offsets = np.zeros(len(texts) + 1, np.int64)
    np.cumsum(np.fromiter(sizes, np.int64, len(texts)), out=offsets[1:])
    buffers = [_validity(valid), pa.py_buffer(offsets), pa.py_buffer(joined.encode())]
    return pa.Array.from_buffers(pa.large_string(), len(texts), buffers)


def from_list(values: Sequence[Any], kind: pa.DataType) -> pa.Array:
    """None is a null."""
    valid = np.array([value is not None for value in values], bool)
    if kind == pa.string():
        return from_texts([value or "" for value in values], valid).cast(kind)
    dtype = {
        pa.bool_(): "bool",
        pa.int64(): "int64",
        pa.float64(): "float64",
        pa.date32(): "datetime64[D]",
        pa.timestamp("s"): "datetime64[s]",
    }[kind]
    return from_numpy(np.array([0 if value is None else value for value in values], dtype), valid)


def to_numpy(values: pa.Array) -> NDArray[Any]:
    """A view of numbers, or of the ticks of dates and times. A null's place may hold anything."""
    kind = values.type
    family = "f" if pa.types.is_floating(kind) else "iu"[pa.types.is_unsigned_integer(kind)]
    data = values.buffers()[1] or b""
    return np.frombuffer(data, f"{family}{kind.byte_width}", values.offset + len(values))[
        values.offset :
    ]


def to_mask(truths: pa.Array) -> Mask:
    """A null is false."""
    start, skipped = divmod(truths.offset, 8)
    data = np.frombuffer(truths.buffers()[1] or b"", np.uint8)[start:]
    mask = np.unpackbits(data, count=skipped + len(truths), bitorder="little")[skipped:].view(bool)
    return mask & to_mask(truths.is_valid()) if truths.null_count else mask


def taken(values: pa.Array, index: NDArray[np.integer]) -> pa.Array:
    """Arrow's own `take` is several times slower once a value is null."""
    kind, places = values.type, from_numpy(index)
    if pa.types.is_dictionary(kind):
        codes = taken(values.indices, index)
        return pa.DictionaryArray.from_arrays(codes, values.dictionary, safe=False)
    if not (values.null_count and pa.types.is_primitive(kind)):
        return values.take(places)
    bare = pa.Array.from_buffers(kind, len(values), [None, values.buffers()[1]], 0, values.offset)
    valid = _validity(to_mask(values.is_valid()).take(index))
    return pa.Array.from_buffers(kind, len(index), [valid, bare.take(places).buffers()[1]])


def rows_taken(rows: pa.Table, index: NDArray[np.integer]) -> pa.Table:
    """In one chunk."""
    columns = [taken(in_one_piece(column), index) for column in rows.columns]
    return pa.Table.from_arrays(columns, schema=rows.schema)


def in_one_piece(column: pa.ChunkedArray) -> pa.Array:
    """Copied only if it has several."""
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def _validity(valid: Mask | None) -> pa.Buffer | None:
    return None if valid is None or valid.all() else _bits(valid)


def _bits(mask: Mask) -> pa.Buffer:
    return pa.py_buffer(np.packbits(mask, bitorder="little"))
