"""Arithmetic on a design's units in SQL. A unit's value is repeated on each of its rows."""

from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from tierce._backends.layers import Layers
from tierce._backends.levels import without_effects
from tierce._backends.relations import U
from tierce._backends.sessions import Statement
from tierce._backends.vectors import LEAST_FACTOR, Units, Values, by_component
from tierce._privacy.plans.vectors import GRID, LARGEST_VALUE, ONE, Design, Floats
from tierce._relations.arrays import arrow_array
from tierce._relations.dialects.base import Written, clamped, listed, written
from tierce._relations.dialects.remote import flushed
from tierce._relations.dialects.sizes import Size
from tierce._relations.relation import rows_per_unit
from tierce._relations.scalar import TRUE, Scalar, all_of, call, number

_FACTOR = Size(1, -400)
_SHORT = 100  # characters of SQL that are cheaper to repeat than to name


class SqlUnits(Units):
    def __init__(self, statement: Statement, rows: Layers, design: Design) -> None:
        self._statement, self.rows, self._dialect = statement, rows, rows.dialect
        raw = rows.named(map(self._dialect.numbered, design.values))
        rows.keep(all_of(*(call("is finite", value) for value in raw)))
        self._values = self._moderated(raw)
        self.are_rows = rows_per_unit(design.relation) == 1
        self._count: Scalar = number(1)
        self.row_number = self._dialect.write(number(1))
        if not self.are_rows:
            order = listed(value.sql for value in self._values)
            row_number = f"row_number() OVER (PARTITION BY {U} ORDER BY {order})"
            count = f"count(*) OVER (PARTITION BY {U})"
            self.row_number, self._count = rows.named(
                map(self._dialect.number, (row_number, count))
            )
        if within := design.within:
            remaining = self._moderated(without_effects(self, within))
            for place, value in zip(within.places, remaining, strict=True):
                self._values[place] = value

    @property
    def row_counts(self) -> Scalar:
        return self._count

    @property
    def is_first(self) -> Scalar:
        return TRUE if self.are_rows else call("=", self.row_number, 1)

    def column(self, place: int) -> Scalar:
        return number(1) if place == ONE else self._values[place]

    def apply(self, operator: str, *operands: Values) -> Values:
        result = by_component(partial(call, operator), *operands)
        length = sum(len(self._dialect.sql(part)) for part in np.ravel(result))
        # `greatest` is left in place, so that a dialect sees the bounds of a clamp.
        is_cheap = operator == "greatest" or (length <= _SHORT and operator not in ("exp", "ln"))
        return result if is_cheap else self._named(result)

    def combine(self, matrix: Floats, places: tuple[int, ...]) -> Values:
        columns = [self.column(place) for place in places]
        terms = (
            [call("*", a, x) for a, x in zip(row, columns, strict=True) if a] for row in matrix
        )
        return self._named([self._sum(each) for each in terms])

    def nearest(self, points: Floats) -> tuple[Values, Values]:
        gaps = by_component(partial(call, "-"), self._values, points)
        distances = self.rows.named(self._sum(call("*", a, a) for a in each) for each in gaps)
        least = self.rows.one(call("least", *distances))
        place = self.rows.one(_first([call("=", d, least) for d in distances], range(len(points))))
        is_nearest = [call("=", place, at) for at in range(len(points))]
        point = [_first(is_nearest, coordinates) for coordinates in points.T]
        return place, self._named(by_component(partial(call, "-"), self._values, point))

    def squared_norm(self, vector: Values) -> Written:
        return self.rows.one(self._sum(call("*", part, part) for part in vector))

    def by_unit(self, of_rows: Values) -> Values:
        named = self._named(of_rows)
        return (
            named if self.are_rows else self._named(by_component(partial(self._sum_over, U), named))
        )

    def by_row(self, of_units: Values) -> Values:
        return of_units

    def by_cell(self, key: Values, of_rows: Values) -> Values:
        if self.are_rows:
            return of_rows
        cell, named = f"{U}, {self.rows.one(key).sql}", self._named(of_rows)
        rank = f"row_number() OVER (PARTITION BY {cell} ORDER BY {self.row_number.sql})"
        is_first = call("=", self.rows.one(self._dialect.number(rank)), 1)
        sums = self._named(by_component(partial(self._sum_over, cell), named))
        return self._named(by_component(lambda each: call("case", is_first, each, 0), sums))

    def looked_up(self, code: Values, table: Floats) -> Values:
        """The codes in the join are distinct and cover the clamp, so each row comes out once."""
        rows, codes = self.rows, np.arange(table.shape[1], dtype=float)
        at = rows.one(call("floor", clamped(code, 0, len(codes) - 1)))
        names = [self._dialect.new_name() for _ in range(1 + len(table))]
        columns = [arrow_array(each, "number") for each in np.vstack([codes, table])]
        public = self._dialect.rows(self._statement.public(pa.table(columns, names)))
        rows.select = f"SELECT * FROM {rows.source} JOIN {public} ON {at.sql} = {names[0]}"
        return np.array(self._moderated(written(name, "number") for name in names[1:]))

    def once(self, factor: Values) -> Values:
        return factor if self.are_rows else call("case", self.is_first, factor, 0)

    def clipping_factor(self, size: Values, bound: float) -> Written:
        size = self.rows.one(size)
        factor = self.rows.one(call("case", call("<=", size, bound), 1, call("/", bound, size)))
        kept = self.rows.one(call("case", call("<", factor, LEAST_FACTOR), 0, factor))
        return written(kept.sql, "number", _FACTOR)

    def rounded(self, vector: Values, factor: Values) -> Values:
        def whole(part: Scalar) -> Written:
            kept = call("case", call("<=", call("abs", part), GRID), call("trunc", part), 0)
            return written(self._dialect.whole(kept), "number")

        scaled = self._named(by_component(partial(call, "*"), vector, self.rows.one(factor)))
        return self._named(by_component(whole, scaled))

    def _moderated(self, values: Iterable[Scalar]) -> list[Written]:
        return self.rows.named(clamped(flushed(v), -LARGEST_VALUE, LARGEST_VALUE) for v in values)

    def _named(self, values: Values) -> Values:
        parts = (number(x) if isinstance(x, float) else x for x in np.ravel(values))
        return np.array(self.rows.named(parts)).reshape(np.shape(values))[()]

    def _sum(self, terms: Iterable[Scalar]) -> Scalar:
        """Each partial sum is written at once, since an expression's depth is limited."""
        total = None
        for term in terms:
            total = self._dialect.write(call("+", total, term) if total else term)
        return total or number(0)

    def _sum_over(self, keys: str, part: Written) -> Written:
        every = "ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING"
        window = f"OVER (PARTITION BY {keys} ORDER BY {self.row_number.sql} {every})"
        # A sum that overflowed would raise, and one that skipped a null would miss that row.
        nan = self._dialect.number("'NaN'").sql
        safe = f"CASE WHEN abs({part.sql}) < 1e300 THEN {part.sql} ELSE {nan} END"
        return written(f"sum({safe}) {window}", "number", Size(part.size.top + 14, part.size.grain))


def _first(conditions: Sequence[Scalar], values: Iterable[float]) -> Scalar:
    """The value of the first condition that holds."""
    return call("case", *(x for pair in zip(conditions, values, strict=True) for x in pair), 0)
