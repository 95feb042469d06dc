"""A table's rows for histograms, in batches, with at most so many of each unit's."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from tierce._arrays import from_numpy
from tierce._backends.duck.session import connection, value_of
from tierce._backends.limits import limited
from tierce._backends.streaming.parts import chunks_of, with_starts
from tierce._relations.dialects.base import listed
from tierce._relations.dialects.duck import DuckDialect
from tierce._schema.schema import Schema

if TYPE_CHECKING:
    from duckdb import DuckDBPyRelation
    from pyarrow.parquet import ParquetFile


@dataclass(frozen=True)
class SourceRows:
    source: "pa.Table | ParquetFile"
    schema: Schema
    is_grouped: bool
    batch_rows: int

    def bounded(self, most: int) -> Iterator[pa.RecordBatch]:
        """The schema's columns. In a grouped table, DuckDB sees only the units that have more."""
        if not self.schema.unit:
            yield from self._batches(self._parts())
            return
        if not self.is_grouped:
            yield from self._limited(self._parts(), most)
            return
        for part in self._parts():
            rows, starts = with_starts(part, part.column_names[-1])
            sizes = np.diff(starts)
            if (is_over := np.repeat(sizes > most, sizes)).any():
                yield from self._limited([rows.filter(from_numpy(is_over))], most)
                rows = rows.filter(from_numpy(~is_over))
            yield from rows.select(list(self.schema.columns)).to_batches(self.batch_rows)

    @contextmanager
    def in_duckdb(self, parts: Iterable[pa.Table] | None = None) -> Iterator["DuckDBPyRelation"]:
        """The rows that name a unit: the schema's columns, and then the unit's."""
        names, source = self.schema.names_read, self.source
        # Columns go by position, so that no name of the user's is ever SQL.
        aliases = [f"c{position}" for position in range(len(names))]
        fields = source.schema if isinstance(source, pa.Table) else source.schema_arrow
        reader = pa.RecordBatchReader.from_batches(
            pa.schema(zip(aliases, (fields.field(name).type for name in names), strict=True)),
            (batch.rename_columns(aliases) for batch in self._batches(parts or self._parts())),
        )
        with connection() as database:
            yield database.from_arrow(reader).filter(f"{aliases[-1]} IS NOT NULL")

    def _limited(self, parts: Iterable[pa.Table], most: int) -> Iterator[pa.RecordBatch]:
        with self.in_duckdb(parts) as source:
            *names, unit = source.columns
            values = dict(
                zip(names, map(value_of, names, self.schema.columns.values()), strict=True)
            )
            kept = limited(DuckDialect(), "FROM source", [unit], values, most)
            bounded = source.query("source", f"SELECT {listed(names)} FROM ({kept})")
            assert bounded is not None
            yield from bounded.to_arrow_reader(self.batch_rows)

    def _batches(self, parts: Iterable[pa.Table]) -> Iterator[pa.RecordBatch]:
        for part in parts:
            yield from part.select(self.schema.names_read).to_batches(self.batch_rows)

    def _parts(self) -> Iterator[pa.Table]:
        if isinstance(self.source, pa.Table):
            return chunks_of(self.source)
        return map(self.source.read_row_group, range(self.source.num_row_groups))
