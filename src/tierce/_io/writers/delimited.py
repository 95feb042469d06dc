"""CSV and TSV, in UTF-8, with a header, decimal points and ISO dates. No cell is a formula."""

import gzip
import io
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from tierce._arrays import from_list, from_texts
from tierce._schema.columns import Column, Number
from tierce._schema.formula_escape import escaped
from tierce._schema.schema import Schema

_BATCH_CELLS = 1 << 19
_TEXT = pa.large_string()


def write_delimited(
    path: Path,
    rows: pa.Table | pa.RecordBatchReader,
    schema: Schema,
    *,
    separator: str,
    zipped: bool,
) -> None:
    width = len(rows.schema)
    # A line with one empty cell would be an empty line.
    needs_quotes = f'[{separator}"\\r\\n]' + "|^$" * (width == 1)
    with gzip.open(path, "wb", compresslevel=6) if zipped else path.open("wb") as file:
        names = _quoted(_escaped(from_texts(rows.schema.names)), needs_quotes)
        file.write(f"{separator.join(names.to_pylist())}\n".encode())
        for batch in rows.to_batches(_BATCH_CELLS // width) if isinstance(rows, pa.Table) else rows:
            columns = zip(schema.columns.values(), batch.columns, strict=True)
            cells = [_cells(*pair, schema, needs_quotes) for pair in columns]
            file.write(_lines(cells, separator))


def spreadsheet_csv(table: pa.Table) -> str:
    """For a table that has no schema."""
    coded = (pc.dictionary_encode(column.combine_chunks()) for column in table.columns)
    columns = [_escaped(each.dictionary).take(each.indices) for each in coded]
    csv.write_csv(pa.table(columns, list(map(escaped, table.column_names))), text := io.BytesIO())
    return text.getvalue().decode()


def _escaped(values: pa.Array) -> pa.Array:
    if values.type not in (pa.string(), _TEXT):
        return values
    return from_texts(list(map(escaped, values.to_pylist())))


def _cells(column: Column, values: pa.Array, schema: Schema, needs_quotes: str) -> pa.Array:
    """Each distinct value is spelt once."""
    coded = pc.dictionary_encode(values)
    texts = _escaped(coded.dictionary)
    if isinstance(column, Number):
        spec = f".{max(column.places, 0)}f"
        texts = from_texts([format(number, spec) for number in texts.to_pylist()])
    missing = from_texts([escaped(next(iter(schema.missing_in(column)), ""))])
    spelt = _quoted(pa.concat_arrays([texts.cast(_TEXT), missing]), needs_quotes)
    last = from_list([len(texts)], pa.int64())[0]
    return spelt.take(pc.coalesce(coded.indices, last))


def _quoted(texts: pa.Array, needs_quotes: str) -> pa.Array:
    quote, nothing = from_texts(['"', ""])
    doubled = pc.replace_substring(texts, '"', '""')
    enclosed = pc.binary_join_element_wise(quote, doubled, quote, nothing)
    return pc.if_else(pc.match_substring_regex(texts, needs_quotes), enclosed, texts)


def _lines(cells: Sequence[pa.Array], separator: str) -> pa.Buffer:
    between, nothing, end = from_texts([separator, "", "\n"])
    last = pc.binary_join_element_wise(cells[-1], end, nothing)
    lines = pc.binary_join_element_wise(*cells[:-1], last, between)
    return lines.buffers()[2][: pc.sum(pc.binary_length(lines), min_count=0).as_py()]
