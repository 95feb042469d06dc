"""The backend for queries and models on PostgreSQL and Spark."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tierce._arrays import from_numpy
from tierce._backends import levels, vectors
from tierce._backends.queries import SqlBackend, held, integers, placed, totals_by_place
from tierce._backends.relations import U
from tierce._backends.remote.plain_sums import plain_sums_sql
from tierce._backends.remote.statements import RemoteStatement
from tierce._backends.remote.vectors import SqlUnits
from tierce._backends.sessions import Statement
from tierce._privacy.backend import Norm, Voters
from tierce._privacy.plans import grouped
from tierce._privacy.plans.grouped import Groups, OpenKeys
from tierce._privacy.plans.unit_cells import CellMeans, CellNorm, GroupVectors, UnitCells
from tierce._privacy.plans.vectors import (
    NORM_BINS,
    Cells,
    Clusters,
    Design,
    Equations,
    Magnitudes,
)
from tierce._relations.dialects.base import Written, written
from tierce._relations.relation import Row
from tierce._relations.scalar import Scalar, call, number

Sums = NDArray[Any]
# Each is the least float past the top of a bin.
_NORM_EDGES = np.nextafter(2.0 ** np.arange(1 - NORM_BINS // 2, NORM_BINS // 2), np.inf).tolist()


class RemoteModelBackend(SqlBackend):
    def holdings(self, plan: OpenKeys) -> Voters:
        return _Voters(self, plan, *self._keys(plan))

    def sizes(self, design: Design) -> Sums:
        with self._units(design) as (statement, units):
            return _norm_counts(statement, units, units.product(*[units.row_counts] * 2))

    def magnitudes(self, design: Design, plans: tuple[Magnitudes, ...]) -> list[Sums]:
        ends = np.cumsum([2 * plan.side + 1 for plan in plans])
        with self._units(design) as (statement, units):
            dialect, rows, bins = statement.dialect, units.rows, []
            distances = rows.named(call("-", units.column(p.value), p.centre) for p in plans)
            sizes = rows.named(call("abs", distance) for distance in distances)
            for plan, distance, size, end in zip(
                plans, distances, sizes, ends.tolist(), strict=True
            ):
                step = dialect.steps(size, plan.distances[:-1].tolist(), range(plan.side + 1))
                signed = call("*", step, call("case", call("<", 0, distance), 1, -1))
                bins.append(dialect.whole(call("+", signed, end - plan.side - 1)))
            weight = dialect.whole(vectors.row_weights(units))
            rows.select = (
                f"SELECT {dialect.each_of(bins)} AS bin, {weight} AS weight FROM {rows.source}"
            )
            return np.split(
                totals_by_place(statement, rows, "bin", "sum(weight)", ends[-1]), ends[:-1]
            )

    def norms(self, plan: Equations, of: Norm) -> Sums:
        with self._units(plan.design) as (statement, units):
            return _norm_counts(statement, units, vectors.squared_norms(units, plan, of))

    def equations(self, plan: Equations) -> list[Sums]:
        with self._units(plan.design) as (statement, units):
            scores, roots, dispersion = map(_names, vectors.contributions(units, plan))
            parts = [scores, _pairs(roots), _pairs(scores), dispersion]
            totals = _totals(statement, [each for part in parts for each in part])
            found = _exact(statement.rows(units.rows.grouped([], [totals]))[0][0])
        sums = np.split(found, np.cumsum([len(part) for part in parts[:-1]]))
        return [sums[0], _symmetric(sums[1], len(roots)), _symmetric(sums[2], len(scores)), sums[3]]

    def cells(self, plan: Cells) -> Sums:
        with self._units(plan.equations.design) as (statement, units):
            return _sums_by_place(statement, units, *vectors.cell_terms(units, plan), plan.count)

    def clusters(self, plan: Clusters) -> Sums:
        with self._units(plan.design) as (statement, units):
            nearest, whole = vectors.differences(units, plan)
            return _sums_by_place(statement, units, nearest, whole, len(plan.centres))

    def cell_norms(self, plan: UnitCells, of: CellNorm) -> Sums:
        with self._units(plan.design) as (statement, units):
            return _norm_counts(statement, units, levels.squared_norms(units, plan, of))

    def group_sums(self, plan: GroupVectors) -> Sums:
        sums = np.zeros((plan.cells.group_count, plan.width), object)
        with self._units(plan.cells.design) as (statement, units):
            group, whole = levels.group_vectors(units, plan)
            keys, totals = [statement.dialect.whole(group)], [_totals(statement, _names(whole))]
            for place, found in statement.rows(units.rows.grouped(keys, totals)):
                sums[place] = _exact(found)
        return sums

    def level_totals(self, plan: CellMeans) -> Sums:
        with self._units(plan.cells.design) as (statement, units):
            key, weighted = levels.weighted_means(units, plan)
            dialect = statement.dialect
            sums = [
                f"CAST(sum({dialect.whole(x)}) AS BIGINT) AS n{at}" for at, x in enumerate(weighted)
            ]
            grouped = dialect.rows(units.rows.grouped([dialect.key(key).sql], sums))
            names = ", ".join(f"n{at}" for at in range(len(sums)))
            return np.column_stack(integers(statement, f"SELECT {names} FROM {grouped}"))

    def _sums_sql(self, statement: Statement, plan: grouped.Sums) -> str:
        assert isinstance(statement, RemoteStatement)
        return plain_sums_sql(statement, self._tables, plan) or super()._sums_sql(statement, plan)

    @contextmanager
    def _units(self, design: Design) -> Iterator[tuple[RemoteStatement, SqlUnits]]:
        with self._reading(design.relation) as (statement, rows):
            assert isinstance(statement, RemoteStatement)
            yield statement, SqlUnits(statement, rows, design)


@dataclass(frozen=True)
class _Voters:
    backend: RemoteModelBackend
    plan: OpenKeys
    keys: Sequence[Row]
    units_per_key: NDArray[np.int64]

    def trimmed_weights(self, bias: NDArray[np.float64], length: float) -> NDArray[np.int64]:
        relation, keys = held(self.plan)
        with self.backend._reading(relation) as (statement, rows):
            groups = Groups(keys, self.keys)
            place = placed(statement, rows, groups, bias=from_numpy(bias))
            norm = written(f"sqrt(sum(bias * bias) OVER (PARTITION BY {U}))", "number")
            weight = f"floor(bias / {rows.one(norm).sql} * {statement.dialect.sql(number(length))})"
            outputs = f"{place} AS place, CAST({weight} AS BIGINT) AS weight"
            rows.select = f"SELECT {outputs} FROM {rows.source}"
            turn = "row_number() OVER (PARTITION BY place ORDER BY weight DESC)"
            rows.select = f"SELECT *, {turn} AS turn FROM {rows.source}"
            total = "sum(CASE WHEN turn > 2 THEN weight ELSE 0 END)"
            return totals_by_place(statement, rows, "place", total, len(self.keys))


def _norm_counts(statement: RemoteStatement, units: SqlUnits, squared: Scalar) -> Sums:
    dialect, rows = statement.dialect, units.rows
    rows.keep(units.is_first)
    place = dialect.steps(rows.one(squared), _NORM_EDGES, range(NORM_BINS))
    return totals_by_place(statement, rows, dialect.whole(place), "count(*)", NORM_BINS)


def _sums_by_place(
    statement: RemoteStatement, units: SqlUnits, place: Scalar, whole: Any, places: int
) -> Sums:
    sums = np.zeros((places, len(whole)), object)
    keys, totals = [statement.dialect.whole(place)], [_totals(statement, _names(whole))]
    for at, found in statement.rows(units.rows.grouped(keys, totals)):
        sums[at] = _exact(found)
    return sums


def _names(vector: Iterable[Written]) -> list[str]:
    return [component.sql for component in vector]


def _totals(statement: RemoteStatement, wholes: list[str]) -> str:
    """One array of sums, since PostgreSQL gives at most 1,664 columns."""
    return f"{statement.dialect.array(map(statement.dialect.total, wholes))} AS totals"


def _pairs(vector: list[str]) -> list[str]:
    return [f"({a} * {b})" for at, a in enumerate(vector) for b in vector[at:]]


def _symmetric(upper: Sums, size: int) -> Sums:
    matrix, (rows, columns) = np.zeros((size, size), object), np.triu_indices(size)
    matrix[rows, columns] = matrix[columns, rows] = upper
    return matrix


def _exact(totals: Sequence[Any]) -> Sums:
    return np.array([int(total or 0) for total in totals], object)
