"""A DuckDB database that may hold confidential rows."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import count
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from tierce._backends.sessions import Scan, Stored, quiet_failure
from tierce._relations.dialects.base import EPOCH, Written, listed, quoted, written
from tierce._relations.dialects.duck import DuckDialect
from tierce._schema.columns import Column
from tierce._schema.schema import Schema
from tierce._storage.memory import working_bytes
from tierce._storage.scratch import scratch_folder

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_BATCH_ROWS = 1 << 14
_NUMBERS = {
    "integer": "CAST({} AS DOUBLE)",
    "number": "{}",
    "date": f"CAST({{}} - {EPOCH} AS DOUBLE)",
    "datetime": "epoch(CAST({} AS TIMESTAMP))",  # or it goes through nanoseconds, and can fail
}


@contextmanager
def connection() -> Iterator["DuckDBPyConnection"]:
    """It spills only into a folder that is the user's alone, and fetches no extension."""
    import duckdb  # slow to load, and most queries do without

    from tierce._storage.duck import empty_database

    with (
        quiet_failure(duckdb.Error),
        scratch_folder() as folder,
        empty_database(folder, working_bytes()) as database,
    ):
        yield database


class DuckStatement:
    def __init__(self, database: "DuckDBPyConnection") -> None:
        self.database, self.dialect = database, DuckDialect()
        self._views = (f"source{number}" for number in count())

    def scan(self, table: Stored) -> Scan:
        """Intake has given each column its type and bounds."""
        # Columns go by position, so that no name of the user's is ever SQL.
        schema, fields = table.schema, {name: f"f{at}" for at, name in enumerate(table.names)}
        if isinstance(table.rows, pa.Table):
            own = table.rows.select(range(len(fields)))
            source = self.view(own.rename_columns(list(fields.values())))
        else:
            assert isinstance(table.rows, str)
            source = f"read_parquet({quoted(table.rows)}) AS stored({listed(fields.values())})"
        values = {name: value_of(fields[name], schema.columns.get(name)) for name in fields}
        tests = {n: written(f"({fields[n]} IS NOT NULL)", "boolean") for n in required(schema)}
        return Scan(source, values, tests)

    def public(self, table: pa.Table) -> str:
        return f"SELECT * FROM {self.view(table)}"

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        return self.database.sql(sql).fetchall()

    def batches(self, sql: str) -> Iterator[list[tuple[Any, ...]]]:
        return iter(partial(self.database.execute(sql).fetchmany, _BATCH_ROWS), [])

    def columns(self, sql: str) -> pa.Table:
        return self.database.sql(sql).to_arrow_table()

    def view(self, table: pa.Table | pa.RecordBatchReader) -> str:
        """A reader can be scanned only once."""
        is_read_once = isinstance(table, pa.RecordBatchReader)
        source = table.__arrow_c_stream__() if is_read_once else table
        self.database.register(view := next(self._views), source)
        return view


class DuckSession:
    @contextmanager
    def statement(self) -> Iterator[DuckStatement]:
        with connection() as database:
            yield DuckStatement(database)


def required(schema: Schema) -> list[str]:
    """A row is left out only if it names no unit, never because another cell is blank."""
    return [schema.unit.column] if schema.unit else []


def value_of(field: str, column: Column | None) -> Written:
    """`column` is None for the unit's id."""
    if column and column.type in _NUMBERS:
        return written(_NUMBERS[column.type].format(field), "number")
    return written(field, "boolean" if column and column.type == "boolean" else "text")
