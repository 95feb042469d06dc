"""A database groups by an id as it is stored only where that gives the units that a file would
have. PostgreSQL then uses an index."""

import re
from decimal import Decimal
from functools import cache
from urllib.parse import urlsplit
from uuid import UUID

import numpy as np
import pyarrow as pa
import pytest

import tierce
from tierce._backends.remote import postgres

from helpers.backend_sites import MASTER, ON_SPARK, database, put, spark
from helpers.postgres_cluster import run_sql
from helpers.same_noise import assert_alike, query
from helpers.small_tables import category, number

pytestmark = pytest.mark.filterwarnings("ignore::tierce.DataWarning")
ROWS = 3000
SUMS = "SELECT ward, COUNT(*), SUM(cost), AVG(cost) FROM visits GROUP BY ward"
JOINED = "SELECT COUNT(*), SUM(cost) FROM visits FULL JOIN others USING (id) WHERE id LIKE '%1%'"
SHUFFLED = "SELECT ward, MEDIAN(cost) FROM visits WHERE length(id) > 1 GROUP BY ward"
WINDOW = (
    "SELECT SUM(cost) FROM (SELECT cost, row_number() OVER (PARTITION BY id ORDER BY ward) AS turn "
    "FROM visits) WHERE turn = 1"
)
_generator = np.random.default_rng(0)
PEOPLE = (300 * _generator.random(ROWS) ** 2).astype(int).tolist()  # 0 has the most rows
COLUMNS = {"ward": _generator.choice([*"abc"], ROWS), "cost": _generator.gamma(2, 40, ROWS)}
# How a person's id is written at a row, and the type that holds it.
IDS = {
    "bigint": lambda person, _: str(person if person % 9 else (2**60 + person) * (-1) ** person),
    "integer": lambda person, _: str(person),
    "numeric": lambda person, row: f"{person if person % 9 else person / 4 + 1000:.{2 + row % 3}f}",
    "uuid": lambda person, _: str(UUID(int=person << 70)),
    "text": lambda person, row: " " * (row % 2) + str(person),
}


def schema(ids=None, **columns):
    return {
        "unit": {"column": "id", "max_rows": 4} | ({"ids": ids} if ids else {}),
        "columns": columns or {"ward": category(*"abc"), "cost": number(0, 2000)},
    }


@cache
def stored(kind, is_clustered=True):
    """Where the rows are in a file, and in PostgreSQL with an index."""
    ids = [IDS[kind](person, row) for row, person in enumerate(PEOPLE)]
    where = put("postgres", {"id": ids, **COLUMNS})
    name = where["table"]
    run_sql(database(), f"ALTER TABLE {name} ALTER id TYPE {kind} USING CAST(id AS {kind})")
    run_sql(database(), f"CREATE INDEX {name}_by_id ON {name} (id)")
    run_sql(database(), f"CLUSTER {name} USING {name}_by_id; " * is_clustered + f"ANALYZE {name}")
    if kind == "numeric":
        ids = [f"{Decimal(each).normalize():f}" for each in ids]
    return put("file", {"id": ids, **COLUMNS}), where


def vaults(folder, visits, others=(), ids=None):
    pair = [tierce.Vault(folder / side) for side in ("file", "elsewhere")]
    for vault, where in zip(pair, visits, strict=True):
        vault.add("visits", **where, schema=schema(ids), epsilon=1e9, delta=0.01)
    for vault, where in zip(pair, others, strict=False):
        vault.add("others", **where, schema=schema(ids, ward=category(*"abc")), linked_to="visits")
    return pair


def plans_of(monkeypatch, statement_class, explain):
    """Gives the list that takes the plan of each statement that adds up rows."""
    plans, own = [], statement_class.rows

    def rows(statement, sql):
        if sql.startswith("SELECT"):
            plans.append("\n".join(line for (line,) in own(statement, explain(statement, sql))))
        return own(statement, sql)

    monkeypatch.setattr(statement_class, "rows", rows)
    return plans


@pytest.mark.parametrize(
    ("kind", "ids"),
    [("bigint", None), ("numeric", None), ("uuid", None), ("uuid", "loose"), ("text", "exact")],
)
def test_a_stored_id_gives_a_files_units_and_shuffle(kind, ids, tmp_path):
    pair = vaults(tmp_path, stored(kind), ids=ids)
    for sql in (SUMS, SHUFFLED, WINDOW):
        assert_alike(pair, query(sql, delta=1e-6))


@pytest.mark.parametrize("other", ["integer", "numeric", "text"])
def test_ids_of_two_types_are_joined_by_their_spelling(other, tmp_path):
    pair = vaults(tmp_path, stored("bigint"), stored(other, is_clustered=False), "exact")
    assert_alike(pair, query(JOINED))


def test_models_and_linked_synthesis_on_rows_in_order(tmp_path):
    def fit(vault):
        found = vault.regress("visits", "cost ~ ward", epsilon=50, delta=1e-6)
        return [each["estimate"] for each in found.coefficients]

    def synthesis(vault):
        release = vault.synthesize(["visits", "others"], epsilon=1, method="histogram")
        return [table.to_arrow() for table in release.values()]

    pair = vaults(tmp_path, stored("integer"), stored("text"), "exact")
    assert_alike(pair, fit)
    assert_alike(pair, synthesis)


@pytest.mark.parametrize("kind", ["bigint", "numeric", "uuid"])
def test_postgresql_reads_a_clustered_table_in_order(kind, tmp_path, monkeypatch):
    _, vault = vaults(tmp_path, stored(kind))
    plans = plans_of(monkeypatch, postgres._Statement, lambda _, sql: f"EXPLAIN {sql}")
    query(SUMS)(vault)
    assert len(plans) > 1
    assert "WindowAgg" in plans[-1]
    for plan in plans:
        assert re.search(r"Index (Only )?Scan using \w+_by_id", plan)
        by_unit = r"Sort Key: \w+\.(c0|f0)|HashAggregate.*\n *Group Key: \w+\.(c0|f0)|CTE|Join"
        assert not re.search(by_unit, plan)


def test_postgresql_is_not_sent_to_scattered_rows_by_an_index(tmp_path, monkeypatch):
    name = "scattered"
    run_sql(
        database(),
        f"""CREATE TABLE {name} AS SELECT n * 7919 % 4001 AS id, 'a' AS ward, 1.5 AS cost,
            repeat('x', 200) AS notes FROM generate_series(1, 20000) AS n;
        CREATE INDEX ON {name} (id); ANALYZE {name}""",
    )
    vault = tierce.Vault(tmp_path)
    vault.add("visits", database(), table=name, schema=schema(), epsilon=10)
    plans = plans_of(monkeypatch, postgres._Statement, lambda _, sql: f"EXPLAIN {sql}")
    query(SUMS)(vault)
    assert "Seq Scan" in plans[-1]


def test_a_foreign_tables_ids_are_grouped_here_and_not_as_its_server_holds_them(tmp_path):
    ids = [f"{person:0{row % 4}}" for row, person in enumerate(PEOPLE)]
    far, at = put("postgres", {"id": ids, **COLUMNS})["table"], urlsplit(database())
    run_sql(
        database(),
        f"""CREATE EXTENSION postgres_fdw; CREATE SERVER far FOREIGN DATA WRAPPER postgres_fdw
            OPTIONS (host '{at.hostname}', port '{at.port}', dbname '{at.path[1:]}');
        CREATE USER MAPPING FOR postgres SERVER far OPTIONS (user 'postgres');
        CREATE FOREIGN TABLE near (id bigint, ward text, cost float8) SERVER far
            OPTIONS (table_name '{far}');
        CREATE VIEW seen AS SELECT * FROM near""",
    )
    places = [put("file", {"id": PEOPLE, **COLUMNS}), {"source": database(), "table": "seen"}]
    assert_alike(vaults(tmp_path, places), query(SUMS))


@ON_SPARK
def test_spark_groups_a_units_rows_whatever_a_catalog_says_of_their_buckets(tmp_path):
    rows, folder = pa.table({"id": PEOPLE, **COLUMNS}), str(tmp_path / "buckets")
    frame = spark().read.parquet(put("spark", rows)["table"])
    frame.write.bucketBy(2, "ward").saveAsTable("by_ward", path=folder)
    spark().sql(
        f"""CREATE TABLE by_id (id BIGINT, ward STRING, cost DOUBLE) USING parquet
        CLUSTERED BY (id) SORTED BY (id) INTO 2 BUCKETS LOCATION '{folder}'"""
    )
    pair = vaults(tmp_path, [put("file", rows), {"source": MASTER, "table": "by_id"}])
    assert_alike(pair, query(SUMS))
