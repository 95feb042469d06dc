"""Plans' values in Arrow."""

from collections.abc import Iterator, Sequence
from typing import overload

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tierce._arrays import from_list, from_numpy, to_mask, to_numpy
from tierce._relations.relation import Row
from tierce._relations.scalar import Type, Value

Values = Sequence[Value] | NDArray[np.float64]  # in an array of floats, NaN stands for null


def arrow_type(kind: Type) -> pa.DataType:
    return {"number": pa.float64(), "text": pa.string(), "boolean": pa.bool_()}[kind]


def arrow_array(values: Values, kind: Type) -> pa.Array:
    if kind != "number":
        return from_list(list(values), arrow_type(kind))
    numbers = np.ascontiguousarray(values, dtype=np.float64)
    return from_numpy(numbers, ~np.isnan(numbers))


def floats_of(column: pa.ChunkedArray) -> NDArray[np.float64]:
    array = pa.concat_arrays(column.chunks)
    return np.where(to_mask(array.is_valid()), to_numpy(array), np.nan)


def rows_of(table: pa.Table) -> list[Row]:
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))


class LazyRows(Sequence[Row]):
    """Most keys are never released, so they are not made into tuples."""

    def __init__(self, table: pa.Table) -> None:
        self._table = table

    def __len__(self) -> int:
        return int(self._table.num_rows)

    def __iter__(self) -> Iterator[Row]:
        return iter(rows_of(self._table))

    @overload
    def __getitem__(self, at: int) -> Row: ...
    @overload
    def __getitem__(self, at: slice) -> list[Row]: ...
    def __getitem__(self, at: int | slice) -> Row | list[Row]:
        if isinstance(at, slice):
            return rows_of(self._table[at])
        return tuple(column[at].as_py() for column in self._table.columns)
