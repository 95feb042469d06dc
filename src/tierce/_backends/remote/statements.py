"""What statements on PostgreSQL and on Spark have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from tierce._backends.remote.cells import Cell, CellReader
from tierce._backends.sessions import Remote, Scan, Stored, StoredKey
from tierce._relations.dialects.remote import RemoteDialect


class RemoteStatement(ABC):
    dialect: RemoteDialect

    def scan(self, table: Stored) -> Scan:
        reads = {name: self.reader(table, name).read() for name in table.schema.names_read}
        values = {name: read.value for name, read in reads.items()}
        required = {name: read.is_kept for name, read in reads.items()}
        return Scan(_remote(table).source, values, required, self._key(table))

    def _key(self, table: Stored) -> StoredKey | None:
        """Spark has none. It would trust a catalog's word on which bucket holds a unit, and nothing
        holds the files to that."""
        return None

    def reader(self, table: Stored, name: str, field: str | None = None) -> CellReader:
        """Reads a column from its table, or from another `field` that holds its cells."""
        at = table.names.index(name)
        cell = self.cell(field or f"f{at}", _remote(table).kinds[at])
        return CellReader(self.dialect, cell, table.schema.columns.get(name), table.schema)

    @abstractmethod
    def cell(self, field: str, kind: str) -> Cell:
        """`kind` is the system's own name for the column's type."""

    @abstractmethod
    def public(self, table: pa.Table) -> str: ...

    @abstractmethod
    def rows(self, sql: str) -> list[tuple[Any, ...]]: ...

    def batches(self, sql: str) -> Iterator[list[tuple[Any, ...]]]:
        yield self.rows(sql)

    @abstractmethod
    def columns(self, sql: str) -> pa.Table: ...


def _remote(table: Stored) -> Remote:
    assert isinstance(table.rows, Remote)
    return table.rows
