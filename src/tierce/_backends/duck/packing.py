"""The rows of some whole units, with each column in the narrowest type that holds it exactly."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tierce._arrays import Mask
from tierce._backends.duck import vector_loops as loops
from tierce._backends.duck.vector_loops import Integers
from tierce._privacy.plans.vectors import Floats

TYPES = (np.int8, np.int16, np.float32, np.float64)  # as `narrowest_type` numbers them
_TILE_ROWS = 512


class Packed(NamedTuple):
    """Where units have several rows, the last column is 1 on each unit's first row, and else 0."""

    data: NDArray[np.uint8]  # the columns, end to end
    layout: Integers  # each column's type, and its start in items of that type
    # The first row of each *tile*, and then the number of rows. A tile holds whole units, and is
    # so short that what is worked out from it stays in the processor's nearest cache.
    edges: Integers

    @classmethod
    def of(cls, columns: Floats, is_first: Mask | None = None) -> "Packed":
        arrays, rows = list(columns), columns.shape[1]
        kinds = [loops.narrowest_type(column) for column in arrays]
        edges = np.append(np.arange(0, rows, _TILE_ROWS), rows)
        if is_first is not None:
            starts = np.append(np.flatnonzero(is_first), rows)
            edges = np.unique(starts[np.searchsorted(starts, edges)])
            kinds.append(0)
            arrays.append(is_first)
        sizes = np.array([np.dtype(TYPES[kind]).itemsize for kind in kinds])
        lengths = sizes * (rows + -rows % 8)  # so that every column is aligned
        data, firsts = np.empty(lengths.sum(), np.uint8), (lengths.cumsum() - lengths) // sizes
        for kind, first, column in zip(kinds, firsts, arrays, strict=True):
            data.view(TYPES[kind])[first : first + rows] = column
        return cls(data, np.column_stack([kinds, firsts]), edges)
