"""The backend for queries on one machine. It streams what it can, and leaves the rest to DuckDB."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import pyarrow as pa
from numpy.typing import NDArray

from tierce._backends.duck.session import DuckSession
from tierce._backends.layers import Layers
from tierce._backends.queries import SqlBackend, held, integers
from tierce._backends.relations import U
from tierce._backends.sessions import Statement, Stored
from tierce._backends.streaming.evaluator import Evaluator
from tierce._backends.streaming.layout import grouped
from tierce._backends.streaming.stream import Stream
from tierce._backends.streaming.sums import streamed_sums, used_by
from tierce._backends.streaming.tallies import MOST_CELLS, streamed_tally
from tierce._backends.streaming.values import Batch
from tierce._privacy.backend import Holdings, Tallied
from tierce._privacy.plans.grouped import OpenKeys, Sums
from tierce._privacy.plans.tallies import Tally
from tierce._relations.arrays import LazyRows, arrow_type
from tierce._relations.dialects.base import listed, name_of
from tierce._relations.relation import Join, Limit, PerUnit, Relation, Table, tables_in
from tierce._relations.scalar import UNIT, Scalar, refs_in


class DuckQueryBackend(SqlBackend):
    def __init__(self, tables: Mapping[str, Stored]) -> None:
        super().__init__(DuckSession(), tables)

    def holdings(self, plan: OpenKeys) -> Holdings:
        relation, keys = held(plan)
        with self._reading_once(relation, [UNIT, *keys]) as (statement, rows):
            by = listed(map(name_of, keys))
            statement.rows(f"CREATE TABLE held AS {rows.select}; SELECT 1")
            table = statement.columns(f"SELECT DISTINCT {by} FROM held ORDER BY {by}")
            unit_at, key_at = integers(
                statement,
                f"""SELECT dense_rank() OVER (ORDER BY hash({U}), {U}) - 1 AS unit_at, key_at
                FROM (SELECT {U}, dense_rank() OVER (ORDER BY {by}) - 1 AS key_at FROM held)
                ORDER BY 1""",
            )
        return Holdings(LazyRows(table), unit_at, key_at)

    def tally(self, plan: Tally) -> Tallied:
        used = [plan.cell, plan.amount]
        if stream := plan.cells <= MOST_CELLS and self._stream(plan.relation, used):
            return streamed_tally(stream, plan)
        return super().tally(plan)

    def _sums(self, plan: Sums) -> list[NDArray[Any]]:
        if stream := self._stream(plan.relation, used_by(plan)):
            return streamed_sums(stream, plan)
        return super()._sums(plan)

    @contextmanager
    def _reading_once(
        self, relation: Relation, used: Sequence[Scalar]
    ) -> Iterator[tuple[Statement, Layers]]:
        """DuckDB is handed the rows once the steps that group units are done."""
        refs = list({ref: None for each in used for ref in refs_in(each)}) or [UNIT]
        if not (stream := _groups_units(relation) and self._stream(relation, refs)):
            with self._reading(relation) as reading:
                yield reading
            return
        schema = pa.schema([(name_of(ref), arrow_type(ref.type)) for ref in refs])

        def in_arrow(batches: Iterator[Batch], _: Evaluator) -> Iterator[pa.RecordBatch]:
            for batch in batches:
                columns = [batch.columns[ref].to_arrow() for ref in refs]
                yield pa.record_batch(columns, schema.names).cast(schema)

        reader = pa.RecordBatchReader.from_batches(schema, stream.results(in_arrow))
        with DuckSession().statement() as statement:
            yield statement, Layers(statement.dialect, f"SELECT * FROM {statement.view(reader)}")

    def _stream(self, relation: Relation, used: Sequence[Scalar]) -> Stream | None:
        self._tables = {name: as_grouped(table) for name, table in self._tables.items()}
        return Stream.of(self._tables, relation, used)


def as_grouped(table: Stored) -> Stored:
    """Rows that were made in memory, and so went through no intake, are grouped here."""
    unit, rows = table.schema.unit, table.rows
    if table.is_grouped or not (unit and isinstance(rows, pa.Table)):
        return table
    return replace(table, rows=grouped(rows, unit.column).rows, is_grouped=True)


def _groups_units(relation: Relation) -> bool:
    """Whether a step works on all of a unit's rows, in a table that names its units."""
    if isinstance(relation, PerUnit | Limit):
        return tables_in(relation)[0].has_unit
    return not isinstance(relation, Table | Join) and _groups_units(relation.source)
