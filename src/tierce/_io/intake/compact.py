"""Typed values in the least room that their column's declaration allows.

The type depends on the schema alone, so all of a column's batches have the same.
"""

import pyarrow as pa
import pyarrow.compute as pc

from tierce._io.intake.cells import CellReader
from tierce._schema.columns import Integer


def compact(values: pa.Array, reader: CellReader) -> pa.Array:
    """The values must lie in the column's domain. A category's dictionary is its list of codes."""
    column = reader.column
    if column.type == "category" and column.declared:
        indices = pc.index_in(values, value_set=reader.codes).cast(_narrowest(0, len(reader.codes)))
        return pa.DictionaryArray.from_arrays(indices, reader.codes, safe=False)
    if isinstance(column, Integer) and column.min is not None and column.max is not None:
        return values.cast(_narrowest(column.min, column.max), safe=False)
    # A copy, since these rows are kept: the reader can then use its roomier buffers again.
    return pa.concat_arrays([values], memory_pool=pa.system_memory_pool())


def _narrowest(low: int, high: int) -> pa.DataType:
    kinds, size = (pa.int8(), pa.int16(), pa.int32(), pa.int64()), max(-low - 1, high)
    return next(kind for kind in kinds if size < 2 ** (kind.bit_width - 1))
