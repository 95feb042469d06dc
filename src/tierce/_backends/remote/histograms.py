"""Histograms in SQL. Marginals that share columns are counted as one larger marginal."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import numpy as np
from numpy.typing import NDArray

from tierce._arrays import to_numpy
from tierce._backends.layers import Layers
from tierce._backends.limits import with_turns
from tierce._backends.open_columns import AllRows, OpenColumns
from tierce._backends.queries import integers, totals_by_place
from tierce._backends.relations import U, relation_sql
from tierce._backends.remote import codes
from tierce._backends.remote.packing import Packing
from tierce._backends.remote.statements import RemoteStatement
from tierce._backends.sessions import Session, Stored
from tierce._privacy.plans.histogram import MAX_CELLS, Axis, Histogram
from tierce._privacy.plans.keys import Distinct, Key, Keys
from tierce._privacy.plans.products import FULL_WEIGHT, CrossProducts
from tierce._relations.dialects.base import Written, listed, name_of
from tierce._relations.reading import Reading
from tierce._relations.relation import Limit, Relation, Table
from tierce._relations.scalar import UNIT, Ref, Scalar, all_of, call, is_present, number

Counts = NDArray[np.int64]
Axes = tuple[Axis, ...]
_BUNDLE_CELLS = 4096
_BUNDLES_A_SCAN = 200
_TABLE = "rows"


class RemoteHistogramBackend(OpenColumns):
    def __init__(self, session: Session, table: Stored) -> None:
        super().__init__(table.schema)
        self._session, self._table = session, table
        self._counted: dict[Axes, Counts] = {}
        self._all_rows: tuple[object, AllRows] | None = None
        self._refs = {
            name: Ref(at + 1, codes.type_of(column))
            for at, (name, column) in enumerate(table.schema.columns.items())
        }

    def counts(self, plans: list[Histogram]) -> list[Counts]:
        if sum(counts.size for counts in self._counted.values()) > MAX_CELLS:
            self._counted.clear()
        is_plain = [not p.weights and len(set(p.axes)) == len(p.axes) for p in plans]
        wanted = [plan.axes for plan, plain in zip(plans, is_plain, strict=True) if plain]
        home_of = _bundled(wanted, list(self._counted))
        fresh = [
            Histogram(axes) for axes in dict.fromkeys(home_of.values()) if axes not in self._counted
        ]
        for start in range(0, len(fresh), _BUNDLES_A_SCAN):
            batch = fresh[start : start + _BUNDLES_A_SCAN]
            self._counted.update(
                zip((each.axes for each in batch), self._scanned(batch), strict=True)
            )
        return [
            self._margin(home_of[plan.axes], plan.axes) if plain else self._scanned([plan])[0]
            for plan, plain in zip(plans, is_plain, strict=True)
        ]

    def weighted_scores(self, plan: CrossProducts) -> list[Counts]:
        ends = np.cumsum([0, *(each.axis.size for each in plan.variables)])
        with self._reading() as (statement, rows):
            dialect = statement.dialect
            cells = self._cells(statement, rows, [each.axis for each in plan.variables])

            def looked_up(at: int, values: Counts) -> Written:
                return dialect.steps(cells[at], range(1, len(values)), values.tolist())

            def total(tables: Iterable[Counts]) -> str:
                terms = [looked_up(at, each) for at, each in enumerate(tables) if each.any()]
                return f"({' + '.join(map(dialect.whole, terms)) or 0})"

            scores, features = zip(*plan.parts, strict=True)
            size = f"{total(scores)} * {total(features)} - {total(s * f for s, f in plan.parts)}"
            levels = range(FULL_WEIGHT, -1, -1)
            weight = rows.one(dialect.steps(rows.one(dialect.number(size)), plan.edges, levels))
            own = rows.named(looked_up(at, plan.variables[at].scores) for at in plan.scored)
            amounts = listed(
                f"{dialect.whole(weight)} * {dialect.whole(each)} AS a{at}"
                for at, each in enumerate(own)
            )
            flat = [
                dialect.whole(call("+", *each)) for each in zip(cells, ends.tolist(), strict=False)
            ]
            rows.select = f"SELECT {dialect.each_of(flat)} AS cell, {amounts} FROM {rows.source}"
            sums = [f"CAST(sum(a{at}) AS BIGINT) AS n{at}" for at in range(len(own))]
            places, *found = integers(statement, rows.grouped(["cell"], sums))
        totals = np.zeros((len(found), ends[-1]), np.int64)
        totals[:, places] = found
        return np.split(totals, ends[1:-1], axis=1)

    def keys(self, plan: Keys) -> dict[Key, int]:
        with self._reading() as (statement, rows):
            parts = rows.named([self._key_part(statement, rows, part) for part in plan.parts])
            rows.keep(all_of(*map(is_present, parts)))
            keys = [p.sql if p.type == "text" else statement.dialect.whole(p) for p in parts]
            return {
                row[:-1]: row[-1] for row in statement.rows(rows.grouped(keys, ["count(*) AS n"]))
            }

    def distinct(self, plan: Distinct) -> int:
        with self._reading() as (statement, rows):
            key = statement.dialect.sql(self._key_part(statement, rows, plan.column))
            return int(statement.rows(rows.grouped([], [f"count(DISTINCT {key}) AS n"]))[0][0])

    def all_rows(self, with_values: tuple[str, ...]) -> AllRows:
        request = self.revision, with_values
        if not self._all_rows or self._all_rows[0] != request:
            self._all_rows = None  # so that two readings are never in memory together
            self._all_rows = request, self._read_all(with_values)
        return self._all_rows[1]

    def _read_all(self, with_values: tuple[str, ...]) -> AllRows:
        """In one statement, so that all the columns are of the same rows."""
        columns = self.coded_columns
        packing = Packing({name: column.size for name, column in columns.items()})
        with self._reading(bounded=False) as (statement, rows):
            dialect, refs = statement.dialect, self._refs
            own = {name_of(ref): ref for ref in refs.values()}
            rows.select = with_turns(dialect, rows.source, [U], own)
            coded = rows.named(self._code(statement, n, self._with_blanks(n)) for n in columns)
            as_read = [UNIT, *(refs[name] for name in with_values)]
            outputs = [*map(dialect.sql, as_read), "CAST(turn AS BIGINT)"]
            outputs += packing.words(dialect, dict(zip(columns, coded, strict=True)))
            named = listed(f"{sql} AS x{at}" for at, sql in enumerate(outputs))
            ids, *rest = statement.columns(f"SELECT {named} FROM {rows.source}").columns
        turns, *words = (to_numpy(each.combine_chunks()) for each in rest[len(with_values) :])
        values = dict(zip(with_values, rest, strict=False))
        return AllRows(ids, turns, values, partial(packing.codes, words))

    def _forget(self, name: str | None) -> None:
        self._counted.clear()

    def _margin(self, bundle: Axes, axes: Axes) -> Counts:
        kept = [axis for axis in bundle if axis.size > 1]
        counts = self._counted[bundle].reshape([axis.size for axis in kept])
        order = [kept.index(axis) for axis in axes if axis.size > 1]
        margin: Counts = np.einsum(counts, range(len(kept)), order).flatten()
        return margin

    def _scanned(self, plans: list[Histogram]) -> list[Counts]:
        """In one scan. Only a plan that comes alone may have weights."""
        ends = np.cumsum([math.prod(plan.shape) for plan in plans])
        with self._reading() as (statement, rows):
            dialect = statement.dialect
            axes = list({axis: None for plan in plans for axis in plan.axes_read})
            on = dict(zip(axes, self._cells(statement, rows, axes), strict=True))
            starts = [0, *ends[:-1].tolist()]
            flat = [
                dialect.whole(call("+", _flat(p.axes, on), a))
                for p, a in zip(plans, starts, strict=True)
            ]
            weights = [
                dialect.whole(dialect.steps(on[w.axis], range(1, w.axis.size), w.values.tolist()))
                for w in plans[0].weights
            ]
            cell, amount = (
                dialect.each_of(flat) if flat[1:] else flat[0],
                " * ".join(weights) or "1",
            )
            rows.select = f"SELECT {cell} AS cell, {amount} AS amount FROM {rows.source}"
            counts = totals_by_place(statement, rows, "cell", "sum(amount)", ends[-1])
        return np.split(counts, ends[:-1])

    def _cells(
        self, statement: RemoteStatement, rows: Layers, axes: Sequence[Axis], alone: bool = True
    ) -> list[Written]:
        """If they are to stand `alone`, the rows lose their other columns."""
        dialect, named = statement.dialect, rows.only if alone else rows.named
        recoded = self._recoded(statement, rows, [axis.column for axis in axes])
        read = named(
            recoded.get(axis.column) or self._code(statement, axis.column)
            if axis.aspect == "code"
            else codes.aspect(
                dialect, self._refs[axis.column], self.schema.columns[axis.column], axis.aspect
            )
            for axis in axes
        )
        if any(axis.remainders for axis in axes):
            read = named(map(_last_remainder, read, axes))
        return named(
            dialect.steps(code, axis.starts[1:].tolist(), axis.cells.tolist())
            for code, axis in zip(read, axes, strict=True)
        )

    def _recoded(
        self, statement: RemoteStatement, rows: Layers, names: list[str]
    ) -> dict[str, Scalar]:
        """The codes of those among the columns that are recoded."""
        wanted = {name: self.recodings[name] for name in names if name in self.recodings}
        sources = sorted({name for each in wanted.values() for name in each.code.columns})
        read = rows.named(self._code(statement, name, self._with_blanks(name)) for name in sources)
        own = dict(zip(sources, read, strict=True))
        return {name: codes.recoded(statement.dialect, each, own) for name, each in wanted.items()}

    def _code(
        self, statement: RemoteStatement, name: str, reading: Reading | None = None
    ) -> Scalar:
        was_open = not self._first_schema.columns[name].declared
        reading = reading or self._readings[name]
        return codes.code(statement.dialect, self._refs[name], reading, was_open)

    def _key_part(self, statement: RemoteStatement, rows: Layers, part: Axis | str) -> Scalar:
        if isinstance(part, Axis):
            return self._cells(statement, rows, [part], alone=False)[0]
        if part in self.recodings:
            return self._recoded(statement, rows, [part])[part]
        return (
            self._code(statement, part) if self.schema.columns[part].declared else self._refs[part]
        )

    @contextmanager
    def _reading(self, bounded: bool = True) -> Iterator[tuple[RemoteStatement, Layers]]:
        fields = tuple((ref, name) for name, ref in self._refs.items())
        relation: Relation = Table(_TABLE, fields, bool(self.schema.unit))
        if bounded:
            relation = Limit(relation, self.schema.rows_per_unit or 0)
        with self._session.statement() as statement:
            assert isinstance(statement, RemoteStatement)
            select = relation_sql(statement, {_TABLE: self._table}, relation)
            yield statement, Layers(statement.dialect, select)


def _last_remainder(code: Written, axis: Axis) -> Scalar:
    """As `Axis.cell_of` has it."""
    tests = [
        part
        for at, (divisor, left) in reversed(list(enumerate(axis.remainders, 1)))
        for part in (call("=", call("%", code, divisor), left), number(at))
    ]
    return call("case", *tests, 0) if tests else code


def _flat(axes: Axes, on: dict[Axis, Written]) -> Scalar:
    cell: Scalar = number(0)
    for axis in (axis for axis in axes if axis.size > 1):
        cell = call("+", call("*", cell, axis.size), on[axis])
    return cell


def _bundled(wanted: list[Axes], counted: list[Axes]) -> dict[Axes, Axes]:
    """For each wanted marginal, a larger one to sum it from: counted already, or one of a few."""
    known, fresh = [(frozenset(axes), axes) for axes in counted], list[dict[Axis, None]]()
    homes: dict[Axes, Axes | dict[Axis, None]] = {}
    for axes in sorted(dict.fromkeys(wanted), key=len, reverse=True):
        own = frozenset(axes)
        if (found := next((each for held, each in known if own <= held), None)) is not None:
            homes[axes] = found
            continue
        fitting = (
            b
            for b in fresh
            if own <= b.keys() or math.prod(a.size for a in own.union(b)) <= _BUNDLE_CELLS
        )
        if (bundle := min(fitting, key=lambda b: len(own.difference(b)), default=None)) is None:
            fresh.append(bundle := {})
        bundle.update(dict.fromkeys(axes))
        homes[axes] = bundle
    return {axes: tuple(home) for axes, home in homes.items()}
