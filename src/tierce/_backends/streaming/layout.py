"""A grouped table: each unit's rows lie together, and within one *part*.

A part is a row group in Parquet, and a chunk in memory. The last column says whether a row is its
unit's first, and is null if the row names no unit.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tierce._arrays import from_numpy, in_one_piece, rows_taken, to_mask, to_numpy
from tierce._backends.streaming.values import validity


class Part(NamedTuple):
    """Whole units' rows, and each unit's id and number of rows."""

    rows: pa.Table
    ids: pa.Array
    sizes: NDArray[np.intp]


def grouped(rows: pa.Table, unit: str) -> Part:
    """A unit's rows keep their order. Rows that name no unit come last."""
    ids = in_one_piece(rows[unit])
    shift = len(ids).bit_length()  # sorting packed pairs is several times as fast as argsort
    packed = np.sort(_numbered(ids, 1 << (62 - shift)) << shift | np.arange(len(ids)))
    ordered, named = rows_taken(rows, packed & (1 << shift) - 1), len(ids) - ids.null_count
    is_first = np.diff(packed >> shift, prepend=-1) != 0
    starts = np.flatnonzero(is_first[:named])
    mark = from_numpy(is_first, np.arange(len(ids)) < named)
    marked = ordered.append_column(unused_name("is first", rows.column_names), mark)
    own_ids = ordered[unit].chunk(0).take(from_numpy(starts))
    return Part(marked, own_ids, np.diff(starts, append=named))


def _numbered(ids: pa.Array, most: int) -> NDArray[np.int64]:
    """A number below `most` that is the same just for equal ids, and `most` for a null."""
    if ids.type == pa.int64() and len(ids) and _span(to_numpy(ids)) < most:
        numbers = to_numpy(ids) - to_numpy(ids).min()  # they need no hashing
    else:
        numbers = to_numpy(ids.dictionary_encode().indices).astype(np.int64)
    return np.where(to_mask(validity(ids)), numbers, most) if ids.null_count else numbers


def _span(numbers: NDArray[np.int64]) -> int:
    return int(numbers.max()) - int(numbers.min())


def unused_name(name: str, names: Sequence[str]) -> str:
    """Not in another letter case either, which DuckDB takes for the same name."""
    taken = {each.lower() for each in names}
    while name in taken:
        name += "_"
    return name
