"""Parquet files. Their columns are measured before any is read in bulk."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tierce._io.intake.allowance import PARQUET_CELLS, Allowance
from tierce._io.intake.arrow_cells import PARQUET_INTERVAL, UUIDS, column_reader, storage_of, tagged
from tierce._io.intake.raw import Positions, RawBatch, Source, batch_rows
from tierce.errors import InputError

_READ_BUFFER_BYTES = 1 << 20
_BATCH_TEXT_BYTES = 1 << 24
_WIDE_BATCHES, _ENOUGH_ROWS = 4, 1 << 18
_MOST_ROWS_TO_MEASURE_AT_ONCE = 1 << 16
# These store a text, or the start of one, once for many cells.
_SHARING_ENCODINGS = {"PLAIN_DICTIONARY", "RLE_DICTIONARY", "DELTA_BYTE_ARRAY"}


def open_parquet(path: Path) -> Source:
    table = ParquetTable(path)

    def batches(positions: Positions) -> Iterator[RawBatch]:
        allowance = Allowance(path, path.stat().st_size, PARQUET_CELLS)
        allowance.count_cells(table.rows * len(positions))
        return table.batches(positions, table.measure(positions, allowance))

    storage = dict(enumerate(map(storage_of, table.fields)))
    return Source(str(path), table.fields.names, batches, rows=table.rows, storage=storage)


class ParquetTable:
    def __init__(self, path: Path) -> None:
        self._path, self._dictionaries = path, list[str]()
        with self._opened() as file:
            leaves = list(map(file.schema.column, range(len(file.schema))))
            groups = list(map(file.metadata.row_group, range(file.num_row_groups)))
            # Arrow gives intervals, and in older versions UUIDs, as bare bytes.
            tags = {
                leaf.path: PARQUET_INTERVAL for leaf in leaves if leaf.converted_type == "INTERVAL"
            }
            tags |= {leaf.path: UUIDS for leaf in leaves if leaf.logical_type.type == "UUID"}
            self.fields = pa.schema(
                tagged(field, tags[field.name]) if field.name in tags else field
                for field in file.schema_arrow
            )
            self.rows: int = sum(max(group.num_rows, 0) for group in groups)
            self._dictionaries = [
                leaf.path
                for at, leaf in enumerate(leaves)
                if leaf.physical_type == "BYTE_ARRAY" and _repeats([g.column(at) for g in groups])
            ]

    def measure(self, positions: Positions, allowance: Allowance) -> int:
        """The bytes of text in these columns, which are counted against the allowance."""
        for name, at in positions.items():
            column_reader(name, self.fields[at])  # refuses lists, which can be of any length
        names, total = {self.fields[at].name for at in positions.values()}, 0
        with self._opened() as file:
            for at in range(len(file.schema)):
                if file.schema.column(at).path in names:
                    for text_bytes in _text_sizes(file, at, allowance.most_text_bytes):
                        allowance.count_text(text_bytes)
                        total += text_bytes
        return total

    def batches(self, positions: Positions, text_bytes: int) -> Iterator[RawBatch]:
        fields = {name: self.fields[at] for name, at in positions.items()}
        readers = {name: column_reader(name, field) for name, field in fields.items()}
        step = self._batch_rows(len(fields), text_bytes)
        stored, rows = [field.name for field in fields.values()], 0
        with self._opened() as file:
            for part in file.iter_batches(step, columns=stored, use_threads=False):
                columns = {name: readers[name](part[fields[name].name]) for name in fields}
                yield RawBatch(columns, np.arange(rows + 1, rows + 1 + part.num_rows))
                rows += part.num_rows
        if not rows:
            empty = {name: readers[name](pa.nulls(0, fields[name].type)) for name in fields}
            yield RawBatch(empty, np.arange(0))

    def _batch_rows(self, columns: int, text_bytes: int) -> int:
        most = _BATCH_TEXT_BYTES * self.rows // (text_bytes + 1) + 1
        if self.rows <= (rows := min(batch_rows(columns), most)):
            return rows
        # Each column of a batch has a fixed cost, so a wide table's batches have more cells.
        rows = min(_WIDE_BATCHES * rows, _ENOUGH_ROWS, most)
        return 1 << (rows.bit_length() - 1)  # Arrow makes room for a power of two

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        import pyarrow.parquet as pq

        try:
            with pq.ParquetFile(
                self._path,
                read_dictionary=self._dictionaries,
                buffer_size=_READ_BUFFER_BYTES,
                pre_buffer=False,
                page_checksum_verification=True,
                coerce_int96_timestamp_unit="us",  # nanoseconds wrap round outside 1677 to 2262
            ) as file:
                yield file
        except (pa.ArrowException, OSError):
            raise InputError(
                f"{self._path} is not a readable Parquet file. Export it again."
            ) from None


def _repeats(chunks: list[Any]) -> bool:
    """Whether to read texts as a dictionary. A text stored in full takes over four bytes."""
    return (
        bool(chunks)
        and chunks[0].has_dictionary_page
        and chunks[0].total_uncompressed_size < 3 * chunks[0].num_values
        and not any("DELTA" in encoding for chunk in chunks for encoding in chunk.encodings)
    )


def _text_sizes(file: Any, at: int, most_bytes: int) -> Iterator[int]:
    """A column's size in pieces, with no more than `most_bytes` unpacked to find any one."""
    leaf = file.schema.column(at)
    for group in range(file.num_row_groups):
        chunk = file.metadata.row_group(group).column(at)
        if leaf.physical_type == "FIXED_LEN_BYTE_ARRAY":
            yield leaf.length * chunk.num_values
        elif leaf.physical_type == "BYTE_ARRAY":
            stored = max(chunk.total_uncompressed_size, 1)
            if stored > most_bytes or not _SHARING_ENCODINGS.intersection(chunk.encodings):
                yield stored
                continue
            step = _MOST_ROWS_TO_MEASURE_AT_ONCE
            if not pa.types.is_dictionary(file.schema_arrow.field(leaf.path).type):
                step = min(step, most_bytes // stored // 2 + 1)  # no text is longer than its chunk
            for part in file.iter_batches(step, [group], [leaf.path], use_threads=False):
                yield _size(part[0])


def _size(texts: pa.Array) -> int:
    if not pa.types.is_dictionary(texts.type):
        return int(texts.nbytes)
    return pc.sum(pc.binary_length(texts.dictionary).take(texts.indices)).as_py() or 0
