"""A one-off query takes in only the columns that it reads."""

import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tierce
from tierce import DataWarning, InputError
from tierce._features.query.plan import QueryPlan
from tierce._io.intake import raw, spool
from tierce._privacy.noise import entropy

ROWS = 600
COLUMNS = {
    "town": {"type": "category", "values": ["a", "b", "c"], "nullable": True},
    "sex": {"type": "category", "values": ["1", "2"]},
    "age": {"type": "integer", "min": 0, "max": 120},
    "pay": {"type": "number", "min": 0, "max": 1000},
    "stratum": {"type": "integer", "min": 1, "max": 3},
}
BY_ROW = {"unit": False, "columns": COLUMNS}
BY_PERSON = {"unit": {"column": "person", "max_rows": 3}, "columns": COLUMNS}
SURVEY = BY_ROW | {"design": {"strata": "stratum"}}


@pytest.fixture(autouse=True)
def large_from_few_cells(monkeypatch):
    monkeypatch.setattr(raw, "BATCH_CELLS", 500)


def people(**changed):
    draw = random.Random(0)
    values = {"town": ["a", "b", None], "sex": [1, 2], "age": range(121), "pay": [0.5, 900.0]}
    columns = {name: draw.choices(each, k=ROWS) for name, each in values.items()}
    columns |= {"stratum": [1, 2, 3] * (ROWS // 3), "person": [n // 3 for n in range(ROWS)]}
    return pa.table(
        columns | {name: cells * (ROWS // len(cells)) for name, cells in changed.items()}
    )


def ask(source, schema, sql="SELECT AVG(pay) FROM data", **options):
    return tierce.query(sql, source, schema=schema, epsilon=50, **options)


@pytest.mark.parametrize(
    ("schema", "sql", "options"),
    [
        (BY_ROW, "SELECT COUNT(*) FROM data", {}),
        (BY_ROW, "SELECT town, SUM(age * age) FROM data WHERE sex = '2' GROUP BY town", {}),
        (BY_ROW, "SELECT MEDIAN(age) FROM data WHERE town IS NULL OR town > 'a'", {}),
        (BY_PERSON, "SELECT COUNT(*) FROM data a JOIN data b USING (person, town)", {}),
        (SURVEY, "SELECT AVG(pay) FROM data", {"population": True}),
    ],
)
def test_the_answer_is_that_from_all_columns(schema, sql, options, tmp_path, monkeypatch):
    pq.write_table(people(), path := tmp_path / "t.parquet", row_group_size=250)

    def answer():
        monkeypatch.setattr(entropy, "random_bytes", random.Random(1).randbytes)
        return ask(path, schema, sql, **options).rows

    held = answer()
    monkeypatch.setattr(spool, "_HELD_BYTES", 100)
    spooled = answer()
    monkeypatch.setattr(QueryPlan, "columns_read", lambda self: None)
    assert held == spooled == answer()


@pytest.fixture(params=["file", "folder", "arrow", "pandas"])
def saved(request, tmp_path):
    def save(table):
        pq.write_table(table, path := tmp_path / "t.parquet")
        sources = {"file": path, "folder": tmp_path, "arrow": table}
        return sources.get(request.param) or table.to_pandas()

    return save


def test_only_a_large_tables_unread_columns_go_unchecked(saved):
    table = people(age=[999])
    assert ask(saved(table), BY_ROW).rows
    with pytest.raises(InputError, match="column age lies outside"):
        ask(saved(table), BY_ROW, "SELECT AVG(age) FROM data")
    with pytest.raises(InputError, match="column age lies outside"):
        ask(saved(table[:50]), BY_ROW)


def test_an_unread_column_still_shows_the_decimal_mark(saved):
    with pytest.raises(InputError, match="pay, row 1, has a point that could mark"):
        ask(saved(people(pay=["1.234"], age=["2,5"])), BY_ROW)


def test_the_checks_of_the_unit_see_what_they_saw():
    with pytest.raises(InputError, match="Every row must name its unit"):
        ask(people(person=[1, None]), BY_PERSON)
    listed = COLUMNS | {"person": {"type": "integer", "min": 0, "max": ROWS}}
    with pytest.raises(InputError, match="People seem to have several rows"):
        ask(people(), {"columns": listed})


def test_a_rule_is_checked_if_its_columns_are_read():
    schema = BY_ROW | {"rules": ["town <> 'a' OR age < 100", "pay < 1"]}
    with pytest.warns(DataWarning) as notes:
        ask(people(), schema, "SELECT town, AVG(age) FROM data GROUP BY town")
    assert ["age < 100" in str(note.message) for note in notes] == [True]
