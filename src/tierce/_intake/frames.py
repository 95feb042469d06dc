"""Sources whose cells already have types: Parquet, and Arrow, Polars and pandas frames."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tierce._intake.raw import BATCH_CELLS, RawBatch, RawColumn, match_header
from tierce._schema.schema import Schema
from tierce.errors import InputError


def read_parquet(path: Path, schema: Schema) -> Iterator[RawBatch]:
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path) as file:
            header = file.schema_arrow.names
            positions = match_header(header, schema, str(path))
            table = file.read([header[position] for position in positions.values()])
    except (pa.ArrowException, OSError):
        raise InputError(f"{path} is not a readable Parquet file. Export it again.") from None
    return _batches(dict(zip(positions, table.columns, strict=True)), table.num_rows)


def read_frame(frame: Any, schema: Schema) -> Iterator[RawBatch]:
    pandas = sys.modules.get("pandas")
    if pandas is not None and isinstance(frame, pandas.DataFrame):
        positions = match_header(frame.columns, schema, "The frame")
        columns = {name: _from_pandas(frame.iloc[:, at]) for name, at in positions.items()}
        return _batches(columns, len(frame))
    if not hasattr(frame, "__arrow_c_stream__"):
        raise InputError(
            "Give the table as a CSV or Parquet path, or as a pandas, Polars or Arrow frame, "
            f"not as a {type(frame).__name__}."
        )
    try:
        table = pa.table(frame)
    except pa.ArrowException:
        raise InputError(f"This {type(frame).__name__} is not a table of columns.") from None
    positions = match_header(table.column_names, schema, "The frame")
    return _batches({name: table.column(at) for name, at in positions.items()}, table.num_rows)


def _from_pandas(series: Any) -> pa.Array | list[Any]:
    # Arrow would infer one type from all the cells of an object column, so take those one by one.
    if series.dtype != object:
        try:
            return pa.array(series)
        except (pa.ArrowException, TypeError):
            pass
    return [None if absent else cell for cell, absent in zip(series, series.isna(), strict=True)]


def _batches(columns: dict[str, Any], rows: int) -> Iterator[RawBatch]:
    step = max(BATCH_CELLS // len(columns), 1)
    for start in range(0, max(rows, 1), step):
        end = min(start + step, rows)
        raw = {name: _column(name, cells[start:end]) for name, cells in columns.items()}
        yield RawBatch(raw, np.arange(start, end) + 1)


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
        if pa.types.is_timestamp(cells.type):
            cells = cells.cast(pa.timestamp(cells.type.unit))  # in UTC
        if pa.types.is_temporal(cells.type) or pa.types.is_string_view(cells.type):
            cells = cells.cast(pa.large_string())
        encoded = pc.dictionary_encode(cells, null_encoding="encode")
    except pa.ArrowException:
        raise InputError(
            f"The column {name} has the type {cells.type}. Store it as texts, numbers or dates."
        ) from None
    index = encoded.indices.fill_null(0).to_numpy()
    return RawColumn(encoded.dictionary.to_pylist() or [None], index)
