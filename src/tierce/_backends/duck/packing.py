"""The rows of some whole units, with each column in the narrowest type that holds it exactly."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tierce._arrays import Mask
from tierce._backends.duck.vector_loops import Integers
from tierce._compiled import compiled_for, reads
from tierce._privacy.plans.vectors import Floats

TYPES = (np.int8, np.int16, np.float32, np.float64)
INT8, INT16, FLOAT32, FLOAT64 = range(len(TYPES))  # a column's *kind*
TILE_ROWS = 512  # and then the rest of the last unit
_WIDEST_BYTES = 8


class Packed(NamedTuple):
    """Where units have several rows, the last column is 1 on each unit's first row, and else 0."""

    data: NDArray[np.uint8]  # the columns, end to end
    layout: Integers  # each column's kind, and its start in items of that type
    # The first row of each *tile*, and then the number of rows. A tile holds whole units, and is
    # so short that what is worked out from it stays in the processor's nearest cache.
    edges: Integers

    @classmethod
    def of(cls, columns: Floats, is_first: Mask | None = None) -> "Packed":
        arrays, rows = list(columns), columns.shape[1]
        kinds = [_narrowest_kind(column) for column in arrays]
        edges = np.append(np.arange(0, rows, TILE_ROWS), rows)
        if is_first is not None:
            starts = np.append(np.flatnonzero(is_first), rows)
            edges = np.unique(starts[np.searchsorted(starts, edges)])
            kinds.append(INT8)
            arrays.append(is_first)
        sizes = np.array([np.dtype(TYPES[kind]).itemsize for kind in kinds])
        padded_rows = rows + (-rows % _WIDEST_BYTES)  # so that every column is aligned
        lengths = sizes * padded_rows
        data = np.empty(lengths.sum(), np.uint8)
        firsts = (lengths.cumsum() - lengths) // sizes
        for kind, first, column in zip(kinds, firsts, arrays, strict=True):
            data.view(TYPES[kind])[first : first + rows] = column
        return cls(data, np.column_stack([kinds, firsts]), edges)


@compiled_for(reads(float))
def _narrowest_kind(column: Floats) -> int:
    kind = INT8
    for row in range(len(column)):
        x = column[row]
        as_integer = INT8 if abs(x) < 2**7 else INT16
        as_float = FLOAT32 if np.float32(x) == x else FLOAT64
        is_short = (x == np.trunc(x)) & (abs(x) < 2**15)
        kind = max(kind, as_integer if is_short else as_float)
    return kind
