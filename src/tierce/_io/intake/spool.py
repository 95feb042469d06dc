"""Where typed rows go as they are read, so that no more than a few batches are in memory."""

import os
import weakref
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import gettempdir

import pyarrow as pa
import pyarrow.parquet as pq

from tierce._storage.scratch import scratch_folder
from tierce.errors import _StorageInputError

_GROUP_BYTES, _GROUP_ROWS = 1 << 25, 1 << 19
_HELD_BYTES = 1 << 28
_ENCODING = b"parquet encoding"


class RowWriter:
    """One Parquet file, from at least one table. No table is split between two row groups.

    Compact columns are read back with the usual types of their kinds.
    """

    def __init__(self, path: str, metadata: Mapping[bytes, str] | None = None) -> None:
        # Arrow takes a relative path with a colon for a URI.
        self._path, self._metadata = Path(path).absolute(), metadata
        self._writer: pq.ParquetWriter | None = None
        self._waiting: list[pa.Table] = []
        self._bytes = self._rows = 0

    def add(self, rows: pa.Table) -> None:
        self._waiting.append(rows)
        as_read = max(rows.nbytes, 8 * rows.num_columns * len(rows))  # compact columns are widened
        self._bytes, self._rows = self._bytes + as_read, self._rows + len(rows)
        if self._bytes >= _GROUP_BYTES or self._rows >= _GROUP_ROWS:
            self._write_group()

    def finish(self) -> None:
        if self._waiting:
            self._write_group()
        self.close()

    def close(self) -> None:
        if self._writer:
            self._writer.close()

    def _write_group(self) -> None:
        rows = pa.concat_tables(self._waiting)
        rows = rows.cast(pa.schema(map(_widened, rows.schema)))
        self._writer = self._writer or self._new_writer(rows.schema)
        self._writer.write_table(rows, max(len(rows), 1))
        self._waiting, self._bytes, self._rows = [], 0, 0

    def _new_writer(self, fields: pa.Schema) -> pq.ParquetWriter:
        """Without Arrow's own schema, a dictionary is read back as plain texts."""
        tagged = [field for field in fields if _ENCODING in (field.metadata or {})]
        encodings = {field.name: field.metadata[_ENCODING].decode() for field in tagged}
        writer = pq.ParquetWriter(
            self._path,
            fields,
            use_dictionary=[name for name in fields.names if name not in encodings],
            column_encoding=encodings,
            write_statistics=[f.name for f in fields if pa.types.is_primitive(f.type)],
            write_page_checksum=True,
            store_schema=False,
        )
        writer.add_key_value_metadata(self._metadata or {})
        return writer


def with_encodings(rows: pa.Table, encodings: Mapping[str, str]) -> pa.Table:
    """Tells a `RowWriter` how to encode the columns that a dictionary would not suit."""
    for name, encoding in encodings.items():
        field = rows.field(name).with_metadata({_ENCODING: encoding})
        rows = rows.set_column(rows.column_names.index(name), field, rows[name])
    return rows


def _widened(field: pa.Field) -> pa.Field:
    return field.with_type(pa.int64()) if pa.types.is_signed_integer(field.type) else field


class Spool:
    """Rows for one job: in memory while they are few, and then in a private temporary file, which
    lasts as long as the spool does. Where they are changes no output."""

    def __init__(self) -> None:
        self.count, self._bytes = 0, 0
        self._held: list[pa.Table] = []
        self._file: tuple[str, RowWriter] | None = None

    def add(self, rows: pa.Table) -> None:
        self._held.append(rows)
        self.count, self._bytes = self.count + rows.num_rows, self._bytes + rows.nbytes
        if self._bytes > _HELD_BYTES:
            with on_disk():
                _, writer = self._file = self._file or self._new_file()
                while self._held:
                    writer.add(self._held.pop(0))

    def rows(self) -> pa.Table | str:
        """Once all have been added: the rows, or the path of their Parquet file."""
        if not self._file:
            return pa.concat_tables(self._held)
        with on_disk():
            self._file[1].finish()
        return self._file[0]

    def batches(self) -> Iterator[pa.Table]:
        if isinstance(rows := self.rows(), pa.Table):
            yield rows
            return
        with pq.ParquetFile(rows) as file:
            yield from map(file.read_row_group, range(file.num_row_groups))

    def _new_file(self) -> tuple[str, RowWriter]:
        weakref.finalize(self, (stack := ExitStack()).close)
        folder = stack.enter_context(ExitStack())
        path = str(folder.enter_context(scratch_folder()) / "rows.parquet")
        if os.name == "posix":
            # With no name, the file goes when the process does, even if that is killed.
            stack.callback(os.close, descriptor := os.open(path, os.O_RDWR | os.O_CREAT, 0o600))
            folder.close()
            path = f"/dev/fd/{descriptor}"
        stack.callback((writer := RowWriter(path)).close)
        return path, writer


@contextmanager
def on_disk() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise _StorageInputError(
            f"Cannot keep the rows in {gettempdir()}: {error.strerror}. Make room there, or name "
            "another folder in TMPDIR."
        ) from None
