"""Grouping sets of which none has all the keys."""

from collections import Counter
from itertools import combinations

import duckdb
import numpy as np
import pytest

from tierce._audit.replay import replay
from tierce._features.query.job import AskQuery
from tierce._features.query.workload import workload_of
from tierce._jobs.runner import run
from tierce._schema.schema import load_schema
from tierce._sql.select import compile_query

from helpers.query_replays import Raw
from helpers.small_tables import integer
from helpers.survey_tables import BY_UNIT, SCHEMA, survey

ROWS = survey(5000)
KEYS = ["sex", "job", "town", "ill", "band"]
SETS = ", ".join(f"({a}, {b})" for a, b in combinations(KEYS, 2))


def sql_for(aggregates, sets=SETS, keys=KEYS):
    listed = ", ".join(keys)
    return (
        f"SELECT {listed}, GROUPING({listed}) AS g, {aggregates} FROM "
        f"(SELECT *, FLOOR(age / 10) AS band FROM data) GROUP BY GROUPING SETS ({sets})"
    )


def answer(sql, schema=SCHEMA, rows=ROWS, **options):
    return run(AskQuery(sql, **options), Raw({"data": schema}, {"data": rows}))


def truths(sql, rows, column):
    with duckdb.connect() as database:
        database.register("data", ROWS)
        found = database.sql(sql).to_arrow_table().to_pylist()
    known = {tuple(row[key] for key in (*KEYS, "g")): row[column] for row in found}
    return np.array([known.get(tuple(row[key] for key in (*KEYS, "g")), 0) for row in rows], float)


@pytest.mark.parametrize("budget", [{"rho": 0.02}, {"epsilon": 1}], ids=str)
def test_sets_agree_and_beat_the_full_cross(budget):
    sql, errors, hits = sql_for("COUNT(*) AS n"), [], []
    for _ in range(4):
        rows, totals = answer(sql, **budget).rows, Counter()
        for row, truth in zip(rows, truths(sql, rows, "n"), strict=True):
            totals[row["g"]] += row["n"]
            errors.append(row["n"] - truth)
            hits.append(0 <= row["n_low"] <= truth <= row["n_high"])
        assert len(totals) == 10 and len(set(totals.values())) == 1
    # In the cross, a row adds up the noise of 1,200 * 10 / len(rows) cells on average.
    of_the_cross = np.sqrt(12_000 / len(rows) * (25 if "rho" in budget else 2))
    assert np.std(errors) < (0.4 if "rho" in budget else 1) * of_the_cross and np.mean(hits) > 0.92


@pytest.mark.parametrize("schema", [SCHEMA, BY_UNIT], ids=["rows", "units"])
def test_with_next_to_no_noise_every_aggregate_is_exact(schema):
    aggregates = (
        "COUNT(*) AS n, SUM(gain) AS s, SUM(pay) AS p, AVG(age) AS a, COUNT(DISTINCT id) AS d"
    )
    sql = sql_for(
        aggregates if schema["unit"] else aggregates.rpartition(",")[0],
        "(sex, job), town, ill, band, ()",
    )
    rows = [row for row in answer(sql, schema, epsilon=1e8).rows if row["n"]]
    for column in "nspad" if schema["unit"] else "nspa":
        found = [row[column] for row in rows]
        assert found == pytest.approx(np.nan_to_num(truths(sql, rows, column)), rel=1e-3, abs=2)


def test_the_cross_may_be_past_the_limit_on_cells():
    keys = ["age", "gain", "seen"]
    planned = answer(sql_for("COUNT(*)", "age, gain, seen", keys), margin=20, dry_run=True)
    (query,) = planned["queries"]
    assert query["groups"] == 100 + 1001 + 731 and 19 < query["errors"][0]["margin"] <= 20


@pytest.mark.parametrize("budget", [{"rho": 0.5}, {"epsilon": 2}], ids=str)
def test_replay(budget):
    sql, few = sql_for("COUNT(*), AVG(pay)", "(sex, job), (town, ill), band"), ROWS[:300]
    first = few["id"].to_pylist().count("0")
    replay(
        lambda rows: answer(sql, BY_UNIT, rows, **budget).to_dict(),
        few,
        few[first:],
        lambda out: out["label"],
    )


def test_the_release_time_allows_for_intervals_that_are_found_by_redrawing():
    schema = load_schema({"columns": {"g": integer(1, 10_000), "x": integer(0, 9)}})

    def for_a_cell(statistic, **options):
        query = compile_query(f"SELECT g, {statistic} FROM data GROUP BY g", lambda name: schema)
        return workload_of(query, **options).besides / 10_000

    assert for_a_cell("AVG(x)") == for_a_cell("AVG(x)", confidence=0.9999) < 100_000
    assert min(map(for_a_cell, ["STDDEV(x)", "CORR(x, g)", "SUM(x) / COUNT(*)"])) > 150_000
    assert for_a_cell("STDDEV(x)", confidence=0.9999) > 100 * for_a_cell("STDDEV(x)")


def test_the_release_time_allows_for_the_noise_of_every_subset():
    """These sets have 19,202 cells, and their subsets have 17 times as many."""
    small = [f"b{at}" for at in range(8)]
    columns = dict.fromkeys(small, integer(0, 1, nullable=False))
    schema = load_schema({"columns": columns | {"g": integer(1, 150, nullable=False)}})
    sets = f"(b0), (g, {', '.join(small[1:])})"
    query = compile_query(
        f"SELECT COUNT(*) FROM data GROUP BY GROUPING SETS ({sets})", lambda name: schema
    )
    draws, nanoseconds_each = 3**7 * 151, 40_000
    assert query.key_values and workload_of(query).besides > draws * nanoseconds_each
