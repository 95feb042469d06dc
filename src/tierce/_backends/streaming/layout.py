"""A grouped table: each unit's rows lie together, and within one *part*.

A part is a row group in Parquet, and a chunk in memory. The last column says whether a row is its
unit's first, and is null if the row names no unit.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tierce._arrays import from_numpy, to_mask, to_numpy
from tierce._backends.streaming.values import validity


class Part(NamedTuple):
    """Whole units' rows, and each unit's id and number of rows."""

    rows: pa.Table
    ids: pa.Array
    sizes: NDArray[np.intp]


def grouped(rows: pa.Table, unit: str) -> Part:
    """A unit's rows keep their order. Rows that name no unit come last."""
    ids = rows[unit].combine_chunks().dictionary_encode()
    units, count = to_numpy(ids.indices).astype(np.int64), len(ids.dictionary)
    if ids.null_count:
        units[~to_mask(validity(ids))] = count
    shift = len(units).bit_length()  # sorting packed pairs is several times as fast as argsort
    packed = np.sort(units << shift | np.arange(len(units)))
    order, units = packed & (1 << shift) - 1, packed >> shift
    ordered = rows.take(from_numpy(order)).combine_chunks()
    is_first = from_numpy(np.diff(units, prepend=-1) != 0, units < count)
    marked = ordered.append_column(unused_name("is first", rows.column_names), is_first)
    return Part(marked, ids.dictionary, np.bincount(units, minlength=count)[:count])


def unused_name(name: str, names: Sequence[str]) -> str:
    """Not in another letter case either, which DuckDB takes for the same name."""
    taken = {each.lower() for each in names}
    while name in taken:
        name += "_"
    return name
