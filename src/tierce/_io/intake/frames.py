"""Arrow, Polars and pandas frames, whose cells already have types."""

import sys
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

import numpy as np
import pyarrow as pa

from tierce._arrays import from_numpy
from tierce._io.intake.arrow_cells import Period, column_reader, storage_of, widened
from tierce._io.intake.raw import (
    Positions,
    RawBatch,
    RawColumn,
    Source,
    Storage,
    Use,
    in_batches,
)
from tierce._schema.texts import cell_text
from tierce.errors import InputError

_STORAGE = {"i": Storage.INTEGERS, "u": Storage.NUMBERS, "f": Storage.NUMBERS}  # by NumPy's kind


def open_frame(frame: Any, use: Use) -> Source:
    pandas = sys.modules.get("pandas")
    if pandas is not None and isinstance(frame, pandas.DataFrame):
        # A named index is a column, as in the frame's Parquet file. It often holds people's ids.
        # In a geography or an edge list, a column's place says what it is, so none is added.
        levels = [name for name in frame.index.names if name is not None and name not in frame]
        if levels and use not in ("lookup", "edges"):
            frame = frame.reset_index(levels)
        names, rows = list(frame.columns), len(frame)
        storage = {at: _STORAGE[t.kind] for at, t in enumerate(frame.dtypes) if t.kind in _STORAGE}

        def column(at: int) -> tuple[Any, pa.Field | None]:
            cells = _from_pandas(frame.iloc[:, at], pandas)
            return cells, None if isinstance(cells, list) else pa.field("", cells.type)
    else:
        table = _as_arrow(frame)
        names, rows = table.column_names, table.num_rows
        storage = dict(enumerate(map(storage_of, table.schema)))

        def column(at: int) -> tuple[Any, pa.Field | None]:
            return table.column(at), table.field(at)

    def batches(positions: Positions) -> Iterator[RawBatch]:
        columns, readers = {}, {}
        for name, at in positions.items():
            columns[name], field = column(at)
            readers[name] = RawColumn if field is None else column_reader(name, field)
        return in_batches(columns, np.arange(rows) + 1, lambda name, cells: readers[name](cells))

    return Source("The frame", names, batches, rows=rows, storage=storage)


def _as_arrow(frame: Any) -> pa.Table:
    if isinstance(frame, pa.Table):
        return frame  # pyarrow before 24 crashes when it exports some views
    if not hasattr(frame, "__arrow_c_stream__"):
        raise InputError(
            "Give the table as a file's path, or as a pandas, Polars or Arrow frame, "
            f"not as a {type(frame).__name__}."
        )
    try:
        return pa.table(frame)
    except pa.ArrowException:
        raise InputError(f"This {type(frame).__name__} is not a table of columns.") from None


def _from_pandas(series: Any, pandas: Any) -> pa.Array | list[Any]:
    # Arrow would infer one type from all the cells of an object column, so take those one by one.
    if series.dtype != object:
        try:
            return pa.array(series)
        except (pa.ArrowException, TypeError):
            pass

    def as_typed(cell: Any) -> Any:
        """As it would be read from a column of its own type."""
        if isinstance(cell, timedelta | np.timedelta64):
            return pandas.Timedelta(cell).total_seconds()
        if isinstance(cell, np.float32 | np.float16):
            return widened(from_numpy(np.array([cell])))[0].as_py()
        if isinstance(cell, bytes | np.datetime64):
            return cell_text(cell)
        return Period.of(cell) if isinstance(cell, pandas.Period) else cell

    return [
        None if absent else cell if isinstance(cell, str) else as_typed(cell)
        for cell, absent in zip(series, series.isna(), strict=True)
    ]
