"""One row cannot decide whether DuckDB works on all the others."""

import re

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tierce._backends.duck.session import DuckSession
from tierce._backends.relations import relation_sql
from tierce._backends.sessions import Stored
from tierce._relations.dialects.base import written
from tierce._relations.relation import Filter, Join, PerUnit, Table
from tierce._relations.scalar import TRUE, Ref, call
from tierce._schema.schema import load_schema
from tierce._storage.duck import OPTIMIZERS_THAT_READ_ROWS

SCHEMA = load_schema({"unit": {"column": "id"}, "columns": {"age": {"type": "integer"}}})
AGE, OTHERS = Ref(1, "number"), Ref(2, "number")
COUNTED = written("(nextval('seen') + c1 > 0)", "boolean")  # it counts the rows that it is given
PEOPLE, AGAIN = (Table("t", ((ref, "age"),), True) for ref in (AGE, OTHERS))
HERS = Filter(AGAIN, call("=", OTHERS, 77))
KEYED = call("=", OTHERS, call("case", COUNTED, AGE, 0))
RELATIONS = {
    "a column's extremes": Filter(
        PEOPLE, call("<", call("case", COUNTED, AGE, call("-", AGE, 1)), 75)
    ),
    "a row group's extremes": Filter(PEOPLE, call("and", COUNTED, call("<", 75, AGE))),
    "a grouped join": PerUnit(Join(Filter(PEOPLE, COUNTED), HERS, "inner", TRUE), ()),
    "a key of an EXISTS": Join(PEOPLE, HERS, "inner", KEYED, Ref(3, "boolean")),
    **{
        f"{kind} join, {name}": Join(left, HERS, kind, condition)
        for kind in ("inner", "left", "full")
        for name, left, condition in (
            ("its side", Filter(PEOPLE, COUNTED), TRUE),
            ("its test", PEOPLE, COUNTED),
            ("its key", PEOPLE, KEYED),
        )
    },
}


def plan_and_rows_worked_on(relation, ages, path):
    rows = pa.table({"age": ages, "id": [f"p{at}" for at in range(len(ages))]})
    pq.write_table(rows, path)
    with DuckSession().statement() as statement:
        statement.database.execute("CREATE SEQUENCE seen")
        tables = {"t": Stored(SCHEMA, str(path), rows.column_names)}
        sql = f"SELECT count(*) FROM ({relation_sql(statement, tables, relation)})"
        plan = statement.rows(f"EXPLAIN (FORMAT JSON) {sql}")[0][1]
        statement.rows(sql)
        return plan, statement.rows("SELECT nextval('seen') - 1")[0][0]


@pytest.mark.parametrize("name", RELATIONS)
def test_one_row_adds_the_work_of_one_row(name, tmp_path):
    ages, path = [at % 70 for at in range(5000)], tmp_path / "t"
    plan, without = plan_and_rows_worked_on(RELATIONS[name], ages, path)
    _, with_her = plan_and_rows_worked_on(RELATIONS[name], [*ages, 77], path)
    assert 0 <= with_her - without <= 2
    assert set(re.findall(r"\w+_(?:JOIN|PRODUCT)", plan)) <= {"HASH_JOIN"}


def test_duckdb_still_has_these_optimizers():
    known = {name for (name,) in duckdb.sql("FROM duckdb_optimizers()").fetchall()}
    assert known >= set(OPTIMIZERS_THAT_READ_ROWS)
