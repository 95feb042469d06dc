"""A session on PostgreSQL: one read-only transaction, so a job sees its tables at one moment."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from tierce._arrays import from_list
from tierce._backends.remote.cells import Cell, widened
from tierce._backends.remote.postgres_names import find_table
from tierce._backends.remote.statements import RemoteStatement
from tierce._backends.sessions import Remote, Stored, StoredKey, quiet_failure
from tierce._extras import optional
from tierce._relations.dialects.base import EPOCH, listed, written
from tierce._relations.dialects.postgres import BY_BYTES, PostgresDialect, storable
from tierce._relations.scalar import Scalar
from tierce._storage.postgres import Address, connect
from tierce.errors import InputError

if TYPE_CHECKING:
    from psycopg import Connection

_OLDEST = 14
# These override the server, the role and the URL. JIT takes seconds on long expressions.
_SETTINGS = """SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY;
    SET LOCAL timezone = 'UTC'; SET LOCAL datestyle = 'ISO'; SET LOCAL extra_float_digits = 3;
    SET LOCAL standard_conforming_strings = on; SET LOCAL transform_null_equals = off;
    SET LOCAL array_nulls = on; SET LOCAL jit = off"""
# For each column whose equality is not that of its bytes: citext, or its collation as SQL.
_OWN_EQUALITIES = """SELECT place, CASE WHEN typname = 'citext' THEN 'citext'
        WHEN NOT collisdeterministic THEN 'COLLATE ' || CAST(attcollation AS regcollation) END
    FROM unnest(CAST(%s AS oid[])) WITH ORDINALITY AS shown(type, place)
    JOIN pg_type ON pg_type.oid = type
    JOIN (
        SELECT attcollation, row_number() OVER (ORDER BY attnum) AS place FROM pg_attribute
        WHERE attrelid = CAST(%s AS regclass) AND attnum > 0 AND NOT attisdropped
    ) AS declared USING (place)
    JOIN pg_collation ON pg_collation.oid = attcollation"""
# Times a plain scan. A clustered or covering index costs less, and another index or a sort more.
_COST_OF_ORDER = 2.5
_ARROW = {"text": pa.string(), "bool": pa.bool_(), "float8": pa.float64(), "int8": pa.int64()}


@contextmanager
def postgres_session(url: str) -> Iterator["PostgresSession"]:
    with connect(Address.parse(url), "database") as connection:
        status = connection.info
        if (
            status.server_version < _OLDEST * 10_000
            or status.parameter_status("server_encoding") != "UTF8"
        ):
            raise InputError(f"Tierce needs PostgreSQL {_OLDEST} or later, and a database in UTF8.")
        connection.execute(_SETTINGS)
        try:
            yield PostgresSession(connection)
        finally:
            connection.close()  # a commit could fail, and lose an answer that is paid for


class PostgresSession:
    def __init__(self, connection: "Connection[tuple[Any, ...]]") -> None:
        self._connection, self._errors = connection, optional("psycopg.errors", "postgres")

    def table(self, name: str) -> tuple[list[str], Remote]:
        """Its columns' names. It is locked against changes of type until the session ends."""
        try:
            found = find_table(self._connection, name)
            columns = self._connection.execute(f"SELECT * FROM {found} LIMIT 0").description or []
        except (
            self._errors.ProgrammingError,
            self._errors.NotSupportedError,
            self._errors.DataError,
        ) as error:
            raise InputError(
                f"Cannot read {name}: {error.diag.message_primary or error}."
            ) from None
        # Columns go by position, so that no name of the user's is ever SQL.
        source = f"{found} AS stored({listed(f'f{at}' for at in range(len(columns)))})"
        types = [column.type_code for column in columns]
        own = dict(self._connection.execute(_OWN_EQUALITIES, [types, found]).fetchall())
        kinds = [own.get(at + 1) or _type_name(self._connection, t) for at, t in enumerate(types)]
        return [column.name for column in columns], Remote(self, source, kinds)

    @contextmanager
    def statement(self) -> Iterator["_Statement"]:
        with quiet_failure(self._errors.Error, cause="PostgreSQL did not finish the query"):
            yield _Statement(self._connection)


class _Statement(RemoteStatement):
    def __init__(self, connection: "Connection[tuple[Any, ...]]") -> None:
        self._connection, self.dialect = connection, PostgresDialect()

    def cell(self, field: str, kind: str) -> Cell:
        text = written(f"(CAST({field} AS text) {BY_BYTES})", "text")
        match kind:
            case "int2" | "int4" | "int8":
                return Cell("whole", text, self.dialect.number(field), key="integer")
            case "uuid":
                return Cell("text", text, text, key=kind)
            case "float8":
                return Cell("number", text, written(field, "number"))
            case "float4":
                return Cell("number", text, widened(field, text, "float8"))
            case "numeric":  # a cast past a float's range would raise
                number = f"""(CASE WHEN abs({field}) < 1e-300 THEN 0
                    WHEN abs({field}) < 1e308 THEN CAST({field} AS float8)
                    ELSE CAST(sign({field}) AS float8) * 'Infinity' END)"""
                return Cell("number", text, written(number, "number"), key=kind)
            case "money":
                return replace(self.cell(f"CAST({field} AS numeric)", "numeric"), key=None)
            case "citext":
                return Cell("text", text, text, f'lower({{0}} COLLATE "default") {BY_BYTES}')
            case _ if kind.startswith("COLLATE "):
                # The hash is of the collation's sort key, which SQL cannot give.
                halves = (f"to_hex(hashtextextended({{0}} {kind}, {seed}))" for seed in (1, 2))
                return Cell("text", text, text, f"concat_ws('-', {listed(halves)}) {BY_BYTES}")
            case "bool":
                return Cell("boolean", text, written(field, "boolean"))
            case "date":
                days = f"CASE WHEN isfinite({field}) THEN {field} - {EPOCH} END"
                return Cell("date", text, self.dialect.number(days))
            case "timestamp" | "timestamptz":
                whole = f"date_part('epoch', date_trunc('second', {field}))"
                seconds = f"CASE WHEN isfinite({field}) THEN {whole} END"
                return Cell("datetime", text, self.dialect.number(seconds))
        return Cell("text", text, text)

    def _key(self, table: Stored) -> StoredKey | None:
        unit = table.schema.unit
        if not (unit and (kind := self.reader(table, unit.column).cell.key)):
            return None
        assert isinstance(table.rows, Remote)
        source, field = table.rows.source, f"f{table.names.index(unit.column)}"
        # Another server would be left to sort and group the ids, as whatever type it holds them.
        if _is_read_elsewhere(self._plan(f"SELECT {field} FROM {source}")):
            return None

        def is_in_order(names: Sequence[str]) -> bool:
            """By the planner's estimates. They can change an answer's time, but not its value."""
            select = f"SELECT {listed(f'f{table.names.index(n)}' for n in names)} FROM {source}"
            plain, ordered = self._plan(select), self._plan(f"{select} ORDER BY {field}")
            return bool(ordered["Total Cost"] <= _COST_OF_ORDER * plain["Total Cost"])

        def id_in(held: str) -> Scalar:
            return self.reader(table, unit.column, held).read().value

        return StoredKey(field, f"{kind} {unit.ids}", id_in, is_in_order)

    def _plan(self, select: str) -> Any:
        return self.rows(f"EXPLAIN (FORMAT JSON) {select}")[0][0][0]["Plan"]

    def public(self, table: pa.Table) -> str:
        literal, names = optional("psycopg.sql", "postgres").Literal, table.column_names
        kinds = [
            next(name for name, kind in _ARROW.items() if kind == each)
            for each in table.schema.types
        ]
        arrays = []
        for column, kind in zip(table.columns, kinds, strict=True):
            values = [storable(v) if isinstance(v, str) else v for v in column.to_pylist()]
            array = f"CAST({literal(values).as_string(self._connection)} AS {kind}[])"
            arrays.append(f"{array} {BY_BYTES * (kind == 'text')}")
        return f"SELECT * FROM unnest({listed(arrays)}) AS listed({listed(names)})"

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        return self._connection.execute(sql, binary=True).fetchall()

    def columns(self, sql: str) -> pa.Table:
        cursor = self._connection.execute(sql, binary=True)
        rows, columns = cursor.fetchall(), {}
        for at, column in enumerate(cursor.description or []):
            kind = _ARROW[_type_name(self._connection, column.type_code)]
            columns[column.name] = from_list([row[at] for row in rows], kind)
        return pa.table(columns)


def _type_name(connection: "Connection[Any]", code: int) -> str:
    """An array, an enum or another type that has no rule of its own is read as text."""
    known = connection.adapters.types.get(code)
    return known.name if known and known.oid == code else "text"


def _is_read_elsewhere(plan: Any) -> bool:
    is_handed_on = plan["Node Type"] in ("Foreign Scan", "Custom Scan")
    return is_handed_on or any(map(_is_read_elsewhere, plan.get("Plans", ())))
