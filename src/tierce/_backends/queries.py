"""The backend for queries. It writes the same SQL for every database, up to the dialect."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from itertools import count, islice
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tierce._arrays import to_numpy
from tierce._backends.cluster_totals import Cells
from tierce._backends.layers import Layers
from tierce._backends.relations import relation_sql
from tierce._backends.sessions import Session, Statement, Stored
from tierce._backends.sums import components_of, share_of, sums_sql
from tierce._privacy.backend import Ranks, Tallied
from tierce._privacy.plans.cluster_norms import ClusterRungs, ClusterScores, PartSums, ScoreSizes
from tierce._privacy.plans.grouped import (
    RANK_WEIGHT,
    DistinctValues,
    Groups,
    OpenKeys,
    Quantile,
    Sums,
)
from tierce._privacy.plans.tallies import MAX_AMOUNT, Tally
from tierce._privacy.plans.vectors import NORM_BINS
from tierce._relations.arrays import LazyRows, arrow_array
from tierce._relations.dialects.base import clamped, listed, written
from tierce._relations.relation import PerUnit, Relation, Row, columns_of, rows_per_unit
from tierce._relations.scalar import Ref, Scalar, all_of, call, is_present
from tierce._schema.schema import Schema


class SqlBackend:
    def __init__(self, session: Session, tables: Mapping[str, Stored]) -> None:
        self.schemas: Mapping[str, Schema] = {name: each.schema for name, each in tables.items()}
        self._session, self._tables = session, tables
        self._last: tuple[Sums, list[NDArray[Any]]] | None = None

    def sums(self, plan: Sums) -> list[NDArray[Any]]:
        # An answer that is refined in steps needs one scan.
        if self._last is None or self._last[0] != plan:
            self._last = plan, self._sums(plan)
            for each in self._last[1]:
                each.flags.writeable = False
        return list(self._last[1])

    def _sums(self, plan: Sums) -> list[NDArray[Any]]:
        size = len(plan.groups.values)
        sums = [np.zeros((size, block.components), object) for block in plan.blocks]
        with self._session.statement() as statement:
            for found in statement.batches(self._sums_sql(statement, plan)):
                _put_in_place(plan, found, sums)
        return sums

    def _sums_sql(self, statement: Statement, plan: Sums) -> str:
        select = relation_sql(statement, self._tables, plan.relation)
        return sums_sql(plan, Layers(statement.dialect, select))

    def tally(self, plan: Tally) -> Tallied:
        with self._reading_once(plan.relation, [plan.cell, plan.amount]) as (statement, rows):
            dialect, cell = statement.dialect, rows.one(plan.cell)
            rows.keep(all_of(call("<=", 0, cell), call("<", cell, plan.cells)))
            place = dialect.whole(call("floor", clamped(cell, 0, plan.cells)))
            amount = dialect.whole(call("round even", clamped(plan.amount, 0, MAX_AMOUNT)))
            sums = ["count(*) AS n", f"CAST(sum({amount}) AS BIGINT) AS total"]
            return Tallied(*integers(statement, f"{rows.grouped([place], sums)} ORDER BY 1"))

    def distinct_values(self, plan: DistinctValues) -> NDArray[np.int64]:
        with self._reading_once(plan.relation, [*plan.groups.keys, plan.value]) as (
            statement,
            rows,
        ):
            place, value = placed(statement, rows, plan.groups), statement.dialect.key(plan.value)
            count = f"count(DISTINCT {value.sql})"
            return totals_by_place(statement, rows, place, count, len(plan.groups.values))

    def score_sizes(self, plan: ScoreSizes) -> NDArray[np.int64]:
        scores = plan.clustered
        places = NORM_BINS * (len(scores.groups.values) if plan.is_by_group else 1)
        with self._reading(scores.relation) as (statement, rows):
            at = Cells(scores, rows, placed(statement, rows, scores.groups)).bins()
            return totals_by_place(statement, rows, at, "count(*)", places).reshape(-1, NORM_BINS)

    def part_sums(self, plan: ClusterScores) -> PartSums:
        with self._reading(plan.relation) as (statement, rows):
            found = statement.rows(
                Cells(plan, rows, placed(statement, rows, plan.groups)).part_sums()
            )
        table = np.array([list(map(int, row)) for row in found], object)
        table = table.reshape(len(found), 2 + 2 * len(plan.values))
        groups, parts = table[:, :2].T.astype(np.int64)
        return PartSums(groups, parts, *np.hsplit(table[:, 2:], 2))

    def cluster_sizes(self, plan: ClusterRungs) -> list[NDArray[np.int64]]:
        with self._reading(plan.relation) as (statement, rows):
            place = placed(statement, rows, plan.groups)
            keys = [place, *(statement.dialect.key(key).sql for key in plan.cluster)]
            rows.select = rows.grouped(keys, ["count(*) AS n"])
            return integers(statement, rows.grouped(["k0", "n"], ["count(*) AS clusters"]))

    def ranks(self, plan: Quantile) -> Iterator[Ranks]:
        used = [*plan.groups.keys, plan.value, *([plan.weight.value] if plan.weight else [])]
        with self._reading_once(plan.relation, used) as (statement, rows):
            dialect, place = statement.dialect, placed(statement, rows, plan.groups)
            rows.keep(is_present(value := rows.one(plan.value)))
            tick = clamped(call("round", call("/", value, plan.step)), plan.first, plan.last)
            total = f"count(*) * {RANK_WEIGHT}"
            if plan.weight:
                share = share_of(plan.weight, rows.one(plan.weight.value), signed=False)
                weight = dialect.whole(call("trunc", call("*", share, RANK_WEIGHT)))
                total = f"CAST(coalesce(sum({weight}), 0) AS BIGINT)"
            sql = rows.grouped([place, dialect.whole(tick)], [f"{total} AS total"])
            places, ticks, totals = integers(statement, f"{sql} ORDER BY 1, 2")
        ends = np.searchsorted(places, np.arange(len(plan.groups.values) + 1))
        for own in map(slice, ends[:-1], ends[1:]):
            yield Ranks(ticks[own], np.cumsum(totals[own]))

    def units_per_key(self, plan: OpenKeys) -> tuple[Sequence[Row], NDArray[np.int64]]:
        return self._keys(plan, "n DESC")

    def _keys(self, plan: OpenKeys, *first: str) -> tuple[Sequence[Row], NDArray[np.int64]]:
        """Each key and its number of units, `n`. They are ordered by `first`, and then by key."""
        relation, values = (
            (plan.relation, plan.keys) if rows_per_unit(plan.relation) == 1 else held(plan)
        )
        with self._reading_once(relation, values) as (statement, rows):
            keys = [statement.dialect.key(key).sql for key in values]
            order = listed(first, (f"k{at} NULLS LAST" for at in range(len(keys))))
            table = statement.columns(f"{rows.grouped(keys, ['count(*) AS n'])} ORDER BY {order}")
        return LazyRows(table.drop_columns("n")), _whole_numbers(table["n"])

    @contextmanager
    def _reading(self, relation: Relation) -> Iterator[tuple[Statement, Layers]]:
        with self._session.statement() as statement:
            select = relation_sql(statement, self._tables, relation)
            yield statement, Layers(statement.dialect, select)

    def _reading_once(
        self, relation: Relation, used: Sequence[Scalar]
    ) -> AbstractContextManager[tuple[Statement, Layers]]:
        """For a statement that scans the rows only once, so that they may come as a stream, and
        reads only the columns in `used`."""
        return self._reading(relation)


def held(plan: OpenKeys) -> tuple[Relation, tuple[Ref, ...]]:
    """A row for each unit and key, and the key's columns."""
    used = [0, *(ref.number for ref in columns_of(plan.relation))]
    refs = tuple(Ref(max(used) + 1 + at, key.type) for at, key in enumerate(plan.keys))
    return PerUnit(plan.relation, tuple(zip(refs, plan.keys, strict=True))), refs


def _put_in_place(plan: Sums, found: Sequence[Row], sums: list[NDArray[Any]]) -> None:
    places = plan.groups.places_of(found)
    is_listed = places >= 0
    columns = (
        np.array([int(row[at] or 0) for row in found], object)[is_listed]
        for at in count(len(plan.groups.keys))
    )
    for block, own in zip(plan.blocks, sums, strict=True):
        parts = components_of(plan, block, list(islice(columns, block.components)))
        own[places[is_listed]] = np.stack(parts, axis=1)


def placed(statement: Statement, rows: Layers, groups: Groups, **more: pa.Array) -> str:
    """Keeps the rows that are in a group, and gives the SQL of its place. Rows also get the
    columns `more`, which have a value for each group."""
    dialect = statement.dialect
    if not groups.keys:
        return "CAST(0 AS BIGINT)"
    # Through `places`, a key that is listed twice still puts a row in one group.
    columns = {
        "place": arrow_array(np.array(list(groups.places.values()), float), "number"),
        **more,
    }
    tests = []
    for at, key in enumerate(rows.named(map(dialect.key, groups.keys))):
        columns[f"g{at}"] = arrow_array([row[at] for row in groups.places], key.type)
        tests.append(dialect.sql(call("same", key, written(f"g{at}", key.type))))
    rows.select = f"""SELECT * FROM {rows.source}
        JOIN ({statement.public(pa.table(columns))}) AS places ON {" AND ".join(tests)}"""
    return "CAST(place AS BIGINT)"


def totals_by_place(
    statement: Statement, rows: Layers, place: str, aggregate: str, places: int
) -> NDArray[np.int64]:
    found, values = integers(
        statement, rows.grouped([place], [f"CAST({aggregate} AS BIGINT) AS n"])
    )
    totals = np.zeros(places, np.int64)
    totals[found] = values
    return totals


def integers(statement: Statement, sql: str) -> list[NDArray[np.int64]]:
    return [_whole_numbers(column) for column in statement.columns(sql).columns]


def _whole_numbers(column: pa.ChunkedArray) -> NDArray[np.int64]:
    parts = [to_numpy(chunk) for chunk in column.chunks]
    return np.concatenate([np.zeros(0, np.int64), *parts], dtype=np.int64)
