"""One row cannot decide whether DuckDB works on all the others."""

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tierce._backends.duck.session import DuckSession
from tierce._backends.relations import relation_sql
from tierce._backends.sessions import Stored
from tierce._relations.dialects.base import written
from tierce._relations.relation import Filter, Join, Table
from tierce._relations.scalar import TRUE, Ref, call
from tierce._schema.schema import load_schema
from tierce._storage.duck import OPTIMIZERS_THAT_READ_ROWS

SCHEMA = load_schema({"unit": {"column": "id"}, "columns": {"age": {"type": "integer"}}})
AGE, OTHERS = Ref(1, "number"), Ref(2, "number")
COUNTED = written("(nextval('seen') + c1 > 0)", "boolean")  # it counts the rows that it is given
PEOPLE, AGAIN = (Table("t", ((ref, "age"),), True) for ref in (AGE, OTHERS))


def rows_worked_on(relation, ages, path):
    rows = pa.table({"age": ages, "id": [f"p{at}" for at in range(len(ages))]})
    pq.write_table(rows, path)
    with DuckSession().statement() as statement:
        statement.database.execute("CREATE SEQUENCE seen")
        tables = {"t": Stored(SCHEMA, str(path), rows.column_names)}
        statement.rows(f"SELECT count(*) FROM ({relation_sql(statement, tables, relation)})")
        return statement.rows("SELECT nextval('seen') - 1")[0][0]


@pytest.mark.parametrize(
    "relation",
    [
        Filter(PEOPLE, call("<", call("case", COUNTED, AGE, call("-", AGE, 1)), 75)),
        Filter(PEOPLE, call("and", COUNTED, call("<", 75, AGE))),
        Join(Filter(PEOPLE, COUNTED), Filter(AGAIN, call("=", OTHERS, 77)), "inner", TRUE),
    ],
    ids=["a column's extremes", "a row group's extremes", "an empty side of a join"],
)
def test_one_row_adds_the_work_of_one_row(relation, tmp_path):
    ages = [at % 70 for at in range(5000)]
    without, with_her = (rows_worked_on(relation, x, tmp_path / "t") for x in (ages, [*ages, 77]))
    assert 0 <= with_her - without <= 1


def test_duckdb_still_has_these_optimizers():
    known = {name for (name,) in duckdb.sql("FROM duckdb_optimizers()").fetchall()}
    assert known >= set(OPTIMIZERS_THAT_READ_ROWS)
