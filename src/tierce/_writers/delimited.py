"""CSV and TSV, in UTF-8, with a header, decimal points and ISO dates."""

import csv
import gzip
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from tierce._schema.columns import Column, Number
from tierce._schema.schema import Schema

_BATCH_ROWS = 1 << 16


def write_delimited(
    path: Path, table: pa.Table, schema: Schema, *, separator: str, zipped: bool
) -> None:
    opener = gzip.open if zipped else open
    with opener(path, "wt", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter=separator, lineterminator="\n")
        writer.writerow(table.column_names)
        for batch in table.to_batches(_BATCH_ROWS):
            columns = zip(schema.columns.values(), batch.columns, strict=True)
            writer.writerows(zip(*(_texts(*pair, schema) for pair in columns), strict=True))


def _texts(column: Column, values: pa.Array, schema: Schema) -> list[str]:
    missing = next(iter(schema.missing_in(column)), "")
    if isinstance(column, Number):
        spec = f".{max(column.places, 0)}f"
        return [missing if x is None else format(x, spec) for x in values.to_pylist()]
    distinct = pc.dictionary_encode(values, null_encoding="encode")
    texts = distinct.dictionary.cast(pa.string()).fill_null(missing)
    listed: list[str] = texts.to_numpy(zero_copy_only=False)[distinct.indices.to_numpy()].tolist()
    return listed
