"""Sources whose cells already have types: Parquet, and Arrow, Polars and pandas frames."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from tierce._intake.raw import Positions, RawBatch, RawColumn, Source, in_batches
from tierce.errors import InputError


def open_parquet(path: Path) -> Source:
    import pyarrow.parquet as pq

    unreadable = InputError(f"{path} is not a readable Parquet file. Export it again.")
    try:
        fields = pq.read_schema(path)
    except (pa.ArrowException, OSError):
        raise unreadable from None

    def batches(positions: Positions) -> Iterator[RawBatch]:
        try:
            with pq.ParquetFile(path) as file:
                table = file.read([fields.names[position] for position in positions.values()])
        except (pa.ArrowException, OSError):
            raise unreadable from None
        return _batches(dict(zip(positions, table.columns, strict=True)), table.num_rows)

    return Source(str(path), fields.names, batches)


def open_frame(frame: Any) -> Source:
    pandas = sys.modules.get("pandas")
    if pandas is not None and isinstance(frame, pandas.DataFrame):
        names, rows = list(frame.columns), len(frame)

        def column(at: int) -> pa.ChunkedArray:
            return _from_pandas(frame.iloc[:, at])
    else:
        table = _as_arrow(frame)
        names, column, rows = table.column_names, table.column, table.num_rows

    def batches(positions: Positions) -> Iterator[RawBatch]:
        return _batches({name: column(at) for name, at in positions.items()}, rows)

    return Source("The frame", names, batches)


def _as_arrow(frame: Any) -> pa.Table:
    if not hasattr(frame, "__arrow_c_stream__"):
        raise InputError(
            "Give the table as a file's path, or as a pandas, Polars or Arrow frame, "
            f"not as a {type(frame).__name__}."
        )
    try:
        return pa.table(frame)
    except pa.ArrowException:
        raise InputError(f"This {type(frame).__name__} is not a table of columns.") from None


def _from_pandas(series: Any) -> pa.Array | list[Any]:
    # Arrow would infer one type from all the cells of an object column, so take those one by one.
    if series.dtype != object:
        try:
            return pa.array(series)
        except (pa.ArrowException, TypeError):
            pass
    return [None if absent else cell for cell, absent in zip(series, series.isna(), strict=True)]


def _batches(columns: dict[str, Any], rows: int) -> Iterator[RawBatch]:
    return in_batches(columns, np.arange(rows) + 1, _column)


def _column(name: str, cells: Any) -> RawColumn:
    if isinstance(cells, list):
        return RawColumn(cells, np.arange(len(cells)))
    if isinstance(cells, pa.ChunkedArray):
        cells = cells.combine_chunks()
    if pa.types.is_dictionary(cells.type):
        text_view = pa.types.is_string_view(cells.type.value_type)
        values = cells.dictionary.cast(pa.large_string()) if text_view else cells.dictionary
        cells = values.take(cells.indices)
    try:
        if pa.types.is_float32(cells.type):  # so that 1.1 does not become 1.100000023841858
            cells = cells.cast(pa.string()).cast(pa.float64())
        if pa.types.is_timestamp(cells.type):
            cells = cells.cast(pa.timestamp(cells.type.unit))  # in UTC
        if pa.types.is_temporal(cells.type) or pa.types.is_string_view(cells.type):
            cells = cells.cast(pa.large_string())
        return RawColumn.of_arrow(cells)
    except pa.ArrowException:
        raise InputError(
            f"The column {name} has the type {cells.type}. Store it as texts, numbers or dates."
        ) from None
