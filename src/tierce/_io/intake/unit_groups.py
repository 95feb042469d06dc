"""Bringing each unit's rows together, with only a bounded part of the table in memory.

A large table's rows are dealt into buckets in a private temporary file, by a hash of their ids.
Each bucket then has whole units, and is small enough to group in memory.
"""

import weakref
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from tempfile import TemporaryFile
from typing import IO

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tierce._arrays import from_numpy, rows_taken, to_mask, to_numpy
from tierce._backends.streaming.layout import Part, grouped, unused_name
from tierce._io.intake.spool import on_disk, with_encodings

_BUCKETS = 256
_RUN_BYTES = 1 << 25  # so much is dealt at a time
_PART_BYTES = 1 << 22  # smaller buckets are grouped together
_HASHED_BYTES = 256  # of an id
_MULTIPLIER = 0x9E3779B97F4A7C15
_FIRST_BYTES = np.array([(1 << 8 * count) - 1 for count in range(9)], np.uint64)


class UnitGroups:
    def __init__(self, unit: str) -> None:
        self._unit, self._waiting, self._bytes = unit, list[pa.Table](), 0
        self._writer: pa.RecordBatchFileWriter | None = None
        self._bucket_bytes = np.zeros(_BUCKETS)  # roughly

    def add(self, rows: pa.Table) -> None:
        if self._bytes >= _RUN_BYTES:
            self._deal()
        self._waiting.append(rows)
        self._bytes += rows.nbytes

    def parts(self) -> Iterator[Part]:
        """Once all the rows have been added. There is at least one part."""
        if not self._writer:
            rows, self._waiting = pa.concat_tables(self._waiting), []
            yield grouped(rows, self._unit)
            return
        self._deal()
        with on_disk(), self._file:
            self._writer.close()
            reader, held, size = pa.ipc.open_file(self._file), list[pa.RecordBatch](), 0.0
            for bucket in range(_BUCKETS):
                held += map(reader.get_batch, range(bucket, reader.num_record_batches, _BUCKETS))
                size += self._bucket_bytes[bucket]
                if size >= _PART_BYTES or bucket == _BUCKETS - 1:
                    yield grouped(pa.Table.from_batches(held), self._unit)
                    held, size = [], 0

    def _deal(self) -> None:
        """Writes a record batch for each bucket, even an empty one."""
        rows = pa.concat_tables(self._waiting)
        buckets = np.concatenate([_buckets_of(ids) for ids in rows[self._unit].chunks])
        counts = np.bincount(buckets, minlength=_BUCKETS)
        self._bucket_bytes += counts * (self._bytes / max(len(rows), 1))
        self._waiting, self._bytes = [], 0
        dealt = rows_taken(rows, np.argsort(buckets, kind="stable"))
        batch = pa.record_batch([each.chunk(0) for each in dealt.columns], dealt.schema)
        with on_disk():
            self._writer = self._writer or pa.ipc.new_file(self._file, rows.schema)
            for start, end in pairwise(np.cumsum([0, *counts]).tolist()):
                self._writer.write_batch(batch[start:end])

    @cached_property
    def _file(self) -> IO[bytes]:
        """Only its owner can read it, and it is deleted when it is closed."""
        file = TemporaryFile(prefix="tierce-")  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file


def with_places(rows: pa.Table, places: NDArray[np.int64]) -> pa.Table:
    """Each row's place in the source, by which the source's order can be put back."""
    return rows.append_column(unused_name("row", rows.column_names), from_numpy(places))


def for_storage(part: pa.Table, unit: str) -> pa.Table:
    """Its ids become texts. A dictionary would suit neither them nor the rows' places."""
    part = part.set_column(part.column_names.index(unit), unit, part[unit].cast(pa.string()))
    return with_encodings(part, {unit: "PLAIN", part.field(-2).name: "DELTA_BINARY_PACKED"})


def _buckets_of(ids: pa.Array) -> NDArray[np.uint8]:
    """The top byte of a multiplicative hash of each id. Rows with no id are dealt in turn."""
    words = to_numpy(ids).view(np.uint64) if ids.type == pa.int64() else _folded(ids)
    buckets = (words * np.uint64(_MULTIPLIER) >> 56).astype(np.uint8)
    if ids.null_count:
        return np.where(to_mask(ids.is_valid()), buckets, np.arange(len(ids)).astype(np.uint8))
    return buckets


def _folded(ids: pa.Array) -> NDArray[np.uint64]:
    """Each text as a polynomial in its words of eight bytes."""
    _, offsets, data = (texts := ids.cast(pa.large_string())).buffers()
    edges = np.frombuffer(offsets, np.int64, len(ids) + 1, 8 * texts.offset)
    starts, lengths = edges[:-1], np.diff(edges)
    padded = np.append(np.frombuffer(data or b"", np.uint8), np.zeros(8, np.uint8))
    words = np.ndarray(len(padded) - 7, "<u8", padded, strides=(1,))
    hashes, multiplier = np.zeros(len(ids), np.uint64), 1
    for at in range(0, min(lengths.max(initial=0), _HASHED_BYTES), 8):
        word = words[np.minimum(starts + at, len(words) - 1)]
        hashes += (word & _FIRST_BYTES[np.clip(lengths - at, 0, 8)]) * np.uint64(multiplier)
        multiplier = multiplier * _MULTIPLIER % (1 << 64)
    return hashes
