"""A cell of any stored type is read in a database as intake reads it from a file."""

import math
import warnings
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

import tierce
from tierce._backends.duck.session import DuckSession
from tierce._backends.relations import relation_sql
from tierce._backends.remote.codes import type_of
from tierce._backends.remote.places import Place
from tierce._backends.sessions import Stored
from tierce._io.intake.remote import located
from tierce._io.intake.sources import open_source
from tierce._io.intake.table import conform
from tierce._relations.relation import Table
from tierce._relations.scalar import UNIT, Ref
from tierce._rules.rulebook import Rulebook
from tierce._schema.schema import load_schema

from helpers.backend_sites import REMOTE, database, put
from helpers.postgres_cluster import run_sql
from helpers.small_tables import category, integer, number

WHOLES = pa.array([1, 2, 7, 0, -9, 99, 2**62, -(2**63), None])
FLOATS = [1.0, 2.5, 3.5, -9.0, 1.1, -0.0, 1e30, math.inf, -math.inf, math.nan, None]
DECIMALS = pa.array(
    [Decimal(x) for x in ("1", "7", "2.5", "-9", "1e20")] + [None], pa.decimal128(30, 4)
)
NUMERALS = ["1", " 2 ", "007", "+7", "7.0", "2.5", "-9", "1e3", "x", "", "NA", "na", None, "\t1\n"]
WORDS = ["a", "A", " b ", "Male", "MALE", "NA", "", "é", "c", "it's", None, "yes", "F", "true", "0"]
MOMENTS = [
    datetime(2020, 2, 29, 23, 59, 59, 999_999),
    datetime(1969, 12, 31, 23, 0, 0, 5),
    datetime(2031, 1, 1),
    None,
]
ISO = [
    "2020-02-29",
    "2021-02-29",
    "2020-12-31 23:59:58",
    "2020-06-01T07:05",
    "2020-13-01",
    "x",
    None,
]
WHEN = {"min": date(1960, 1, 1), "max": date(2030, 1, 1)}
MANY = [f"{at:03}" for at in range(20)]
AMOUNTS = [integer(0, 50), number(-1, 3), {"type": "number"}]
CODES = [category("1", "2"), category("007", "1", "99"), category(*MANY), {"type": "boolean"}]
TEXTUAL = [
    category("a", "b", "é", "it's"),
    {"type": "category", "values": {"1": "Male"}},
    {"type": "category"},
    {"type": "boolean"},
]
TIMES = [{"type": "date", **WHEN}, {"type": "datetime", **WHEN}]
CASES = {
    "whole": (WHOLES, [*AMOUNTS, *CODES, {"type": "category"}]),
    "float": (pa.array(FLOATS), [*AMOUNTS, *CODES]),
    "real": (pa.array([*FLOATS, 123456792.0], pa.float32()), AMOUNTS),
    "decimal": (DECIMALS, [*AMOUNTS, *CODES]),
    "numerals": (pa.array(NUMERALS), [*AMOUNTS, *CODES]),
    "words": (pa.array(WORDS), TEXTUAL),
    "truths": (
        pa.array([True, False, None]),
        [{"type": "boolean"}, integer(0, 1), category("true")],
    ),
    "dates": (pa.array([date(2020, 2, 29), date(1, 1, 1), date(9999, 12, 31), None]), TIMES),
    "moments": (pa.array(MOMENTS), TIMES),
    "zoned": (pa.array([m and m.replace(tzinfo=UTC) for m in MOMENTS]), TIMES),
    "iso": (pa.array(ISO), TIMES),
}
# Spark takes seconds to plan each pair, and shares the rules with PostgreSQL, which tries them all.
# These places in CASES give it every stored type and every declared type.
FOR_SPARK = {
    "whole": [0, 3, 7],
    "float": [0, 2],
    "real": [2],
    "decimal": [1, 4],
    "numerals": [1, 5],
    "words": [0, 3],
    "truths": [0],
    "dates": [1],
    "moments": [0],
    "zoned": [1],
    "iso": [1],
}


def as_read(site, columns, facts):
    """The rows as a plan sees them."""
    schema = load_schema(facts)
    fields = tuple(
        (Ref(at + 1, type_of(c)), name) for at, (name, c) in enumerate(schema.columns.items())
    )

    def rows(session, stored):
        with session.statement() as statement:
            select = relation_sql(statement, {"t": stored}, Table("t", fields, bool(schema.unit)))
            outputs = ", ".join(map(statement.dialect.sql, [UNIT, *dict(fields)]))
            found = statement.rows(f"SELECT {outputs} FROM ({select}) AS t")
        return sorted(found, key=lambda row: row[1])

    if site == "file":
        intake = conform(open_source(pa.table(columns), schema), Rulebook(schema))
        return rows(DuckSession(), Stored(schema, intake.rows, intake.rows.column_names))
    place = Place.of(*put(site, columns).values())
    with place.session() as session:
        return rows(session, located(session, place, schema))


@pytest.mark.parametrize("site", REMOTE)
def test_each_stored_type_as_each_declared_type(site):
    length = max(len(cells) for cells, _ in CASES.values())
    columns, facts = {"n": range(length)}, {"n": integer(0, 99)}
    for name, (cells, kinds) in CASES.items():
        for at in FOR_SPARK[name] if site == "spark" else range(len(kinds)):
            columns[f"{name} {at}"] = pa.concat_arrays(
                [cells, pa.nulls(length - len(cells), cells.type)]
            )
            facts[f"{name} {at}"] = kinds[at] | {"nullable": True}
    ours, theirs = (
        as_read(each, columns, {"missing": ["NA", "-9"], "columns": facts})
        for each in ("file", site)
    )
    by_column = [
        dict(zip(["unit", *facts], zip(*rows, strict=True), strict=True)) for rows in (ours, theirs)
    ]
    assert by_column[1] == by_column[0]


@pytest.mark.parametrize(
    "ids",
    [
        ["7", "007", " 7.0", "+7", "a", "A", "", "NA", None, "b"],
        [7, 7, 2**60, 2**60 + 1, None, 1, 2, 3, 4, 5],
    ],
    ids=["text", "whole"],
)
@pytest.mark.parametrize("site", REMOTE)
def test_units_and_the_rows_that_are_left_out(site, ids):
    columns = {"N": range(10), 'x"; --': ["a"] * 8 + ["c", None], "ID": ids}
    facts = {
        "missing": ["NA"],
        "unit": {"column": "id"},
        "columns": {"n": integer(0, 9), 'x"; --': category("a")},
    }
    assert as_read(site, columns, facts) == as_read("file", columns, facts) != []


def test_values_that_only_postgresql_can_hold(tmp_path):
    run_sql(
        database(),
        """CREATE TYPE mood AS ENUM ('low', 'high'); CREATE SCHEMA "Odd";
        CREATE TABLE "Odd"."Wide Table"
            (x numeric, d date, t timestamptz, m mood, c char(4), u uuid);
        INSERT INTO "Odd"."Wide Table"
        SELECT x::numeric, d::date, d::timestamptz, 'low', 'ab', gen_random_uuid()
        FROM (VALUES ('1e999', 'infinity'), ('1e-999', '-infinity'), ('NaN', '4000-01-01 BC'),
            ('-Infinity', '200000-01-01'), ('2', '2020-01-01'),
            ('0', '2020-01-02'), ('0', '2020-01-03'), ('0', '2020-01-04')) AS v(x, d)""",
    )
    columns = {
        "x": number(-5, 9, nullable=True),
        "m": category("low"),
        "c": category("ab"),
        "d": {},
        "t": {},
    }
    vault = tierce.Vault(tmp_path)
    with warnings.catch_warnings(record=True, action="always") as notes:
        schema = {"unit": {"column": "u", "max_rows": 1}, "columns": columns}
        vault.add("odd", database(), table="Odd.Wide Table", schema=schema, epsilon=1e9)
    assert [str(note.message).split(".")[0] for note in notes] == [
        "x: a value past min or max in 2 cells",
        "d: no readable date in 4 cells",
        "t: no readable datetime in 4 cells",
    ]
    (row,) = vault.query(
        "SELECT SUM(x) x, COUNT(d) d, COUNT(t) t, COUNT(*) n FROM odd", epsilon=1e8
    ).rows
    assert [row[name] for name in "xdtn"] == pytest.approx([6, 4, 4, 8], abs=1e-3)
