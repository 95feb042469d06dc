"""Reading the Parquet files that hold a table's rows, so that damage raises and is never read."""

from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq


class CheckedFile(pq.ParquetFile):  # type: ignore[misc]
    """Raises `OSError` at a damaged page. A checksum covers only a page's body. Where its header is
    damaged Arrow skips rows, so they are counted too."""

    def __init__(self, source: Any, **options: Any) -> None:
        super().__init__(source, page_checksum_verification=True, **options)

    def read(self, columns: list[str] | None = None) -> pa.Table:
        return _counted(super().read(columns), self.metadata.num_rows)

    def read_row_group(self, at: int, columns: list[str] | None = None) -> pa.Table:
        rows = super().read_row_group(at, columns, use_threads=False)
        return _counted(rows, self.metadata.row_group(at).num_rows)


def read_checked(path: str, columns: list[str]) -> pa.Table:
    with pa.OSFile(path) as handle:
        return CheckedFile(handle).read(columns)


def _counted(rows: pa.Table, expected: int) -> pa.Table:
    if any(len(column) != expected for column in rows.columns):
        raise OSError("A page's header is damaged.")
    return rows
