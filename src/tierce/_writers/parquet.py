"""Parquet. Labels go in each field's metadata."""

import json
from pathlib import Path

import pyarrow as pa

from tierce._schema.columns import Category, Column
from tierce._schema.schema import Schema


def write_parquet(path: Path, table: pa.Table, schema: Schema) -> None:
    import pyarrow.parquet as pq

    fields = [each.with_metadata(_labels(schema.columns[each.name])) for each in table.schema]
    pq.write_table(pa.table(table.columns, schema=pa.schema(fields)), path)


def _labels(column: Column) -> dict[str, str]:
    labels = {"label": column.label} if column.label else {}
    if isinstance(column, Category) and column.labels:
        labels["value_labels"] = json.dumps(column.labels)
    return labels
