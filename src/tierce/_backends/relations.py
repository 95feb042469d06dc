"""Relations as SQL."""

from collections.abc import Mapping
from itertools import filterfalse

import pyarrow as pa

from tierce._backends.layers import IN_UNIT_ORDER, Layers, order_of
from tierce._backends.limits import limited, shuffled, with_copies_numbered
from tierce._backends.sessions import Scan, Statement, Stored
from tierce._relations.arrays import arrow_array
from tierce._relations.dialects import sizes
from tierce._relations.dialects.base import Dialect, Written, listed, name_of, written
from tierce._relations.relation import (
    Filter,
    Join,
    Limit,
    Lookup,
    PerUnit,
    Relation,
    Select,
    Summary,
    Table,
    Window,
    columns_of,
    rows_per_unit,
    tables_in,
)
from tierce._relations.scalar import UNIT, Call, Ref, Scalar, all_of, call, conjuncts, replaced

U = name_of(UNIT)
_JOINS = {"inner": "JOIN", "left": "LEFT JOIN", "full": "FULL JOIN"}


def relation_sql(statement: Statement, tables: Mapping[str, Stored], relation: Relation) -> str:
    """In a table with no unit column, each row is a unit. Numbering them is slow, so they all get
    the id 0, unless the relation needs to tell them apart.

    The column `U` tells units apart. It may hold a stored key, so the id itself is `UNIT`."""
    for table in tables_in(relation):
        stored = tables[table.name]
        ids = [stored.schema.unit.column] if stored.schema.unit else []
        stored.verify([*ids, *(name for _, name in table.fields)])
    scans = {table.name: statement.scan(tables[table.name]) for table in tables_in(relation)}
    return _Writer(statement, tables, scans, _regroups(relation)).sql(relation)


def _regroups(relation: Relation) -> bool:
    if isinstance(relation, Table | Join):
        return False
    fans_out = isinstance(relation, Lookup) and relation.fan_out > 1
    return fans_out or isinstance(relation, PerUnit) or _regroups(relation.source)


class _Writer:
    def __init__(
        self,
        statement: Statement,
        tables: Mapping[str, Stored],
        scans: Mapping[str, Scan],
        numbered: bool,
    ) -> None:
        self._statement, self._dialect = statement, statement.dialect
        self._tables, self._scans, self._numbered = tables, scans, numbered
        keys = [scan.key for scan in scans.values()]
        self._key = keys[0] if len({key and key.kind for key in keys}) == 1 else None
        if self._key:
            self._dialect.id_in = self._key.id_in

    def sql(self, relation: Relation) -> str:
        dialect, columns = self._dialect, {name_of(ref): ref for ref in columns_of(relation)}
        match relation:
            case Table():
                return self._table(relation)
            case Join():
                return self._join(relation, listed(columns))
        select = self.sql(relation.source)
        order = order_of(select)
        match relation:
            case Filter():
                test = self._test(relation.condition)
                return f"SELECT * FROM {dialect.rows(select)} WHERE {test}{order}"
            case Select():
                outputs = [dialect.define(*output) for output in relation.outputs]
                return f"SELECT {listed([U], outputs)} FROM {dialect.rows(select)}{order}"
            case Lookup():
                return self._lookup(relation, select)
            case PerUnit():
                return self._per_unit(relation, Layers(dialect, select))
            case Window():
                return self._window(relation, select)
            case Limit():
                if (rows_per_unit(relation.source) or relation.rows + 1) <= relation.rows:
                    return select
                within = [U, *map(name_of, filter(None, [relation.per]))]
                has_ids = tables_in(relation)[0].has_unit
                return limited(dialect, select, within, columns, relation.rows, has_ids)

    def _table(self, table: Table) -> str:
        dialect, stored = self._dialect, self._tables[table.name]
        scan, unit = self._scans[table.name], stored.schema.unit
        if table.has_unit != bool(unit):
            raise ValueError("A plan takes a table's unit from its schema.")
        fields = [dialect.define(ref, scan.values[name]) for ref, name in table.fields]
        read = [name for _, name in table.fields] + ([unit.column] if unit else [])
        key = self._key and scan.key
        owner = key.field if key else dialect.sql(scan.values[unit.column]) if unit else "0"
        select = (
            f"SELECT {listed([f'{owner} AS {U}'], fields)} FROM {scan.source} "
            f"WHERE {dialect.sql(scan.is_whole(read))}"
        )
        if key and key.is_in_order(read):
            return select + IN_UNIT_ORDER
        if unit or not self._numbered:
            return select
        names = [name_of(ref) for ref, _ in table.fields]
        number = f"{dialect.row_id([U, *names])} AS {U}"
        return f"SELECT {listed([number], names)} FROM {dialect.rows(select)}"

    def _join(self, join: Join, columns: str) -> str:
        _require_ids(join)
        left, right = self.sql(join.left), self.sql(join.right)
        if join.mark:
            return self._marked(join, join.mark, left, right)
        unit = f"coalesce(a.{U}, b.{U})" if join.kind == "full" else f"a.{U}"
        kind, paired = _JOINS[join.kind], ""
        if join.kind == "inner" and self._dialect.bounds_a_units_work:
            # An inner join skips its left side if the right has no row, which one unit can decide.
            kind, paired = _JOINS["left"], f" WHERE b.{U} IS NOT NULL"
        return (
            f"SELECT {unit} AS {U}{columns and ', ' + columns} FROM ({left}) AS a "
            f"{kind} ({right}) AS b ON {self._pairing(join)}{paired}"
        )

    def _marked(self, join: Join, mark: Ref, left: str, right: str) -> str:
        """Numbered, the left rows all differ. The left join keeps each, and pairs it only within
        its unit, so grouping by all its columns gives it back once, with a count of its pairs.
        PostgreSQL would run an EXISTS once for each row, over the whole table."""
        names = [U, *map(name_of, columns_of(join.left))]
        rows = with_copies_numbered(self._dialect.rows(left), names)
        own = listed(f"a.{name}" for name in names)
        found = self._dialect.define(mark, written(f"(count(b.{U}) > 0)", "boolean"))
        return (
            f"SELECT {own}, {found} FROM ({rows}) AS a LEFT JOIN ({right}) AS b "
            f"ON {self._pairing(join)} GROUP BY {own}, a.nth"
        )

    def _pairing(self, join: Join) -> str:
        """Both sides have the unit's column. They are equal in a pair, so a test reads the left."""
        unit, is_own = self._dialect.write(self._dialect.id_in(f"a.{U}")), f"a.{U} = b.{U}"
        condition = replaced(join.condition, lambda part: unit if part == UNIT else None)
        if self._dialect.bounds_a_units_work:
            # Or an expression would be worked out on all of one side, if the other has any row.
            tests = conjuncts(condition)
            others = self._test(all_of(*filterfalse(_equates_columns, tests)))
            plain = self._test(all_of(*filter(_equates_columns, tests)))
            return f"{is_own} AND {plain} AND CASE WHEN {is_own} THEN {others} END"
        return f"{is_own} AND {self._test(condition)}"

    def _window(self, window: Window, select: str) -> str:
        """A partition holds rows of one unit, whatever the plan says. Its order is by values of
        each row alone, and has no ties. So the database has no choice to make, and a unit's rows
        here are a function of its rows in the source. No step can fail: values are only moved."""
        _require_ids(window)
        dialect, columns = self._dialect, {name_of(ref): ref for ref in columns_of(window.source)}
        rows = Layers(dialect, with_copies_numbered(dialect.rows(select), [U, *columns]))
        partition = listed([U], (dialect.key(key).sql for key in window.partition))
        order = [
            f"{dialect.key(key).sql}{' DESC' * descends} NULLS {'FIRST' if first else 'LAST'}"
            for key, descends, first in window.order
        ]
        turn = (
            f"PARTITION BY {partition} ORDER BY {listed(order, [shuffled(dialect, [U], columns)])}"
        )
        # Only one sort works out the hash, however many values are shifted.
        place = rows.one(dialect.number(f"row_number() OVER ({turn})"))
        added = [dialect.define(window.number, place)] if window.number else []
        for ref, value, later in window.shifts:
            own = dialect.write(value)
            moved = f"{'lead' if later > 0 else 'lag'}({own.sql}, {abs(int(later))})"
            over = f"OVER (PARTITION BY {partition} ORDER BY {place.sql})"
            added.append(dialect.define(ref, written(f"{moved} {over}", own.type, own.size)))
        return f"SELECT {listed([U], columns, added)} FROM {rows.source}"

    def _lookup(self, lookup: Lookup, select: str) -> str:
        table, columns = lookup.table, {}
        for at, ref in enumerate(table.refs):
            values = [row[at] for row in table.rows]
            columns[name_of(ref)] = arrow_array(values, ref.type)
            self._dialect.expect(ref, sizes.of_constants(values if ref.type == "number" else []))
        tests = [call("same", ref, value) for ref, value in lookup.keys]
        return (
            f"SELECT * FROM {self._dialect.rows(select)} {_JOINS[lookup.kind]} "
            f"({self._statement.public(pa.table(columns))}) AS lookup "
            f"ON {' AND '.join(map(self._test, [*tests, lookup.condition]))}"
        )

    def _per_unit(self, relation: PerUnit, rows: Layers) -> str:
        dialect, parts = self._dialect, list[str]()
        keys = [dialect.key(value) for _, value in relation.keys]
        values = rows.named(
            dialect.key(value) if summary == "median" else value
            for _, summary, value in relation.summaries
        )
        outputs = [
            dialect.define(ref, written(f"k{at + 1}", key.type, key.size))
            for at, ((ref, _), key) in enumerate(zip(relation.keys, keys, strict=True))
        ] + [
            dialect.define(ref, _summary(dialect, summary, value, parts))
            for (ref, summary, _), value in zip(relation.summaries, values, strict=True)
        ]
        order = order_of(rows.select)
        grouped = rows.grouped([U, *(key.sql for key in keys)], parts) + (order and " ORDER BY 1")
        return f"SELECT {listed([f'k0 AS {U}'], outputs)} FROM {dialect.rows(grouped)}{order}"

    def _test(self, condition: Scalar) -> str:
        return self._dialect.sql(call("and", all_of(condition)))


def _equates_columns(test: Scalar) -> bool:
    match test:
        case Call("=", (Ref(), Ref())):
            return True
    return False


def _require_ids(relation: Relation) -> None:
    if not all(table.has_unit for table in tables_in(relation)):
        raise ValueError("Only tables that name their units can be joined, or have windows.")


def _summary(dialect: Dialect, summary: Summary, value: Written, parts: list[str]) -> Scalar:
    """The summary, as an expression in the SQL aggregates that this appends to `parts`."""

    def part(aggregate: Written) -> Written:
        parts.append(f"{aggregate.sql} AS {(name := dialect.new_name())}")
        return written(name, aggregate.type, aggregate.size)

    def total(whole: Scalar) -> Written:
        exact = dialect.total(dialect.whole(call("round even", whole)))
        return part(dialect.number(exact, sizes.Size(128, 0)))

    def lower_median(sql: str) -> Written:
        return part(written(f"percentile_disc(0.5) WITHIN GROUP (ORDER BY {sql})", "number"))

    match summary:
        case "count" | "count distinct":
            return part(dialect.number(f"count({'DISTINCT ' * (summary != 'count')}{value.sql})"))
        case "min" | "max":
            on_truths = "bool_and" if summary == "min" else "bool_or"
            name = on_truths if value.type == "boolean" else summary
            return part(written(f"{name}({value.sql})", value.type, value.size))
        case "median":  # databases interpolate with different roundings
            halves = (call("/", lower_median(f"{sign}({value.sql})"), 2) for sign in ("", "-"))
            return call("-", *halves)
    # A float sum would depend on the order of the rows, and so on other units' rows.
    fraction = call("*", call("-", value, call("trunc", value)), 1e12)
    return call("+", total(call("trunc", value)), call("/", total(fraction), 1e12))
