"""Writing a released table, with its label beside it."""

import csv
import gzip
import json
from collections.abc import Callable
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from tierce._core.label import Label
from tierce._files import atomically, check_writable, write_text
from tierce._schema.columns import Column, Number
from tierce._schema.schema import Schema
from tierce.errors import InputError

_BATCH_ROWS = 1 << 16
_SEPARATORS = {".csv": ",", ".tsv": "\t"}


def label_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.label.json")


def check_output(path: Path) -> None:
    check_writable(path)
    _writer_for(path)
    check_writable(label_path(path))


def write_release(path: Path, table: pa.Table, schema: Schema, label: Label) -> None:
    check_output(path)
    with atomically(path) as draft:
        _writer_for(path)(draft, table, schema)
        # In this order, no crash can leave a table without its label, or with another's.
        path.unlink(missing_ok=True)
        write_text(label_path(path), json.dumps(label, indent=2, ensure_ascii=False) + "\n")


def _writer_for(path: Path) -> Callable[[Path, pa.Table, Schema], None]:
    name = path.name.lower()
    if name.endswith(".parquet"):
        return _write_parquet
    separator = _SEPARATORS.get(Path(name.removesuffix(".gz")).suffix)
    if separator is None:
        raise InputError(f"Cannot tell the format of {path}. End it in .csv, .tsv or .parquet.")

    def write(draft: Path, table: pa.Table, schema: Schema) -> None:
        opener = gzip.open if name.endswith(".gz") else open
        with opener(draft, "wt", encoding="utf-8", newline="") as file:
            writer = csv.writer(file, delimiter=separator, lineterminator="\n")
            writer.writerow(table.column_names)
            missing = schema.missing[0] if schema.missing else ""
            for batch in table.to_batches(_BATCH_ROWS):
                columns = zip(schema.columns.values(), batch.columns, strict=True)
                writer.writerows(zip(*(_texts(*pair, missing) for pair in columns), strict=True))

    return write


def _write_parquet(draft: Path, table: pa.Table, schema: Schema) -> None:
    import pyarrow.parquet as pq

    pq.write_table(table, draft)


def _texts(column: Column, values: pa.Array, missing: str) -> list[str]:
    if isinstance(column, Number):
        spec = f".{max(column.places, 0)}f"
        return [missing if x is None else format(x, spec) for x in values.to_pylist()]
    distinct = pc.dictionary_encode(values, null_encoding="encode")
    texts = distinct.dictionary.cast(pa.string()).fill_null(missing)
    listed: list[str] = texts.to_numpy(zero_copy_only=False)[distinct.indices.to_numpy()].tolist()
    return listed
