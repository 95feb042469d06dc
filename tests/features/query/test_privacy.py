"""Replay of queries on hard neighbours, and queries on rows that could make SQL fail."""

import math
import os
from unittest.mock import patch

import pytest

from tierce._audit.replay import PrivacyFaultError
from tierce._backends.streaming import steps, sums
from tierce._privacy import partition_selection

from helpers.clinic_tables import SCHEMAS, Generated, tables
from helpers.query_replays import OPEN, person, replayed, visits, with_rows
from helpers.small_tables import number

pytestmark = pytest.mark.filterwarnings("error")
SEEDS = range(int(os.environ.get("TIERCE_GENERATED", 28)))  # each income under each budget
BUDGETS = [{"epsilon": 3}, {"epsilon": 3, "delta": 1e-6}, {"rho": 2}, {"epsilon": 300}]
BY_ROW = {
    "people": {"columns": SCHEMAS["people"]["columns"] | {"town": {"type": "category"}}},
    "visits": SCHEMAS["visits"],
}


@pytest.mark.parametrize("seed", SEEDS)
def test_generated_queries_pass_replay_on_an_extreme_unit(seed):
    income = [900.0, math.nan, math.inf, -math.inf, 1e308, -(2.0**63), 5e-324][seed % 7]
    costs = [0, 37, 2**62, -(2**63), None, 50]
    rows = tables(60 * (seed % 10 > 0) or 1)
    rows["visits"] = rows["visits"] if len(rows["visits"]) else tables()["visits"][:0]
    added = {"people": [person(income)], "visits": visits(300, cost=lambda at: costs[at % 6])}
    sql = Generated(seed, hostile=True).sql
    found = replayed(sql, rows, with_rows(rows, **added), **BUDGETS[seed % 4])
    assert found.first.output[0]["label"]["steps"] or not found.first.output[0]["rows"]


@pytest.fixture(scope="module")
def open_pair():
    """One unit with 10,000 rows, in every group and in 400 of its own."""
    rows = tables(900)
    rows["visits"] = rows["visits"].set_column(2, "cost", rows["visits"]["cost"].cast("double"))
    wards = [*"abc" * 400, *(f"MARKER{at}" for at in range(400))]
    added = {"people": [person()], "visits": visits(10_000, wards, lambda at: 10.0 ** (at % 30))}
    return rows, with_rows(rows, **added)


@pytest.mark.parametrize("budget", [{"epsilon": 8}, {"rho": 4}], ids=str)
@pytest.mark.parametrize(
    ("sql", "options"),
    [
        ("SELECT COUNT(*), SUM(cost), AVG(cost), STDDEV(cost) FROM visits", {}),
        ("SELECT month(seen), COUNT(*), AVG(cost) FROM visits GROUP BY ROLLUP (1)", {}),
        ("SELECT month(seen), COUNT(DISTINCT id) FROM visits GROUP BY 1", {}),
        ("SELECT hour(seen) < 9, MEDIAN(cost), COUNT(DISTINCT cost) FROM visits GROUP BY 1", {}),
        ("SELECT WEIGHTED_AVG(hour(seen), cost), WEIGHTED_MEDIAN(day(seen), cost) FROM visits", {}),
        (
            "SELECT ward, sex, COUNT(*), SUM(cost) FROM visits JOIN people USING (id) GROUP BY ALL",
            {},
        ),
        ("SELECT COUNT(*) FROM visits a JOIN visits b ON a.id = b.id AND a.cost < b.cost", {}),
        ("SELECT AVG(n) FROM (SELECT id, ward, SUM(cost) n FROM visits GROUP BY ALL)", {}),
        ("SELECT DISTINCT ward FROM visits", {}),
        ("SELECT DISTINCT ward FROM visits", {"union": "policy"}),
        ("SELECT DISTINCT ward FROM visits", {"max_rows": 1}),
        ("SELECT ward, COUNT(DISTINCT id) n FROM visits GROUP BY 1 ORDER BY n DESC LIMIT 5", {}),
        ("SELECT AVG(age) FROM people", {"relative_margin": 0.02}),
        (["SELECT COUNT(*) FROM people", "SELECT ward, COUNT(*) FROM visits GROUP BY 1"], {}),
    ],
)
def test_open_caps_bounds_and_keys_pass_replay(sql, options, budget, open_pair):
    found = replayed(sql, *open_pair, OPEN, **options, **budget)
    assert found.first.output[0]["rows"]
    assert "MARKER" not in repr(found.first.output)


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT town, COUNT(*) FROM people GROUP BY town",
        "SELECT town, AVG(age) FROM people GROUP BY town",
        "SELECT age // 5, SUM(income), AVG(income) FROM people GROUP BY 1",
        "SELECT sex, QUANTILE_CONT(income, 0.9), COUNT(DISTINCT age) FROM people GROUP BY 1",
    ],
)
@pytest.mark.parametrize("count", [0, 600])
def test_one_row_a_unit_passes_replay(sql, count):
    rows = tables(600)
    rows["people"] = rows["people"][:count]
    neighbour = with_rows(rows, people=[person(town="MARKER")])
    assert replayed(sql, rows, neighbour, BY_ROW, epsilon=2).tightness > 0.99


@pytest.mark.parametrize("budget", [{"epsilon": 8}, {"rho": 4}], ids=str)
@pytest.mark.parametrize(
    ("sql", "max_rows", "options"),
    [
        ("SELECT COUNT(*), MEDIAN(cost), COUNT(DISTINCT cost) FROM visits", 1, {}),
        ("SELECT month(seen), COUNT(DISTINCT id), AVG(cost) FROM visits GROUP BY 1", 2, {}),
        ("SELECT COUNT(*), MEDIAN(cost) FROM visits", 2, {"tighten": False}),
        ("SELECT COUNT(*) FROM visits a JOIN visits b USING (id)", 2, {}),
        ("SELECT WEIGHTED_AVG(cost, 1 + hour(seen)), STDDEV(cost) FROM visits", 500, {}),
        ("SELECT ward, COUNT(*) FROM visits GROUP BY 1", 1, {}),
        (["SELECT COUNT(*) FROM visits", "SELECT SUM(cost) FROM visits"], 2, {"margin": [9, 1e7]}),
    ],
)
def test_checks_of_declared_bounds_pass_replay(sql, max_rows, options, budget, open_pair):
    columns = OPEN["visits"]["columns"] | {"cost": number(0, 1e5, nullable=True)}
    schemas = OPEN | {
        "visits": {"unit": {"column": "id", "max_rows": max_rows}, "columns": columns}
    }
    assert replayed(sql, *open_pair, schemas, **options, **budget).first.output[0]["rows"]


@pytest.mark.parametrize("keys", ["substring(ward, 2, 1)", "ward || month(seen)"])
def test_either_noise_for_unknown_keys_passes_replay(keys, open_pair):
    sql = f"SELECT {keys}, COUNT(*) FROM visits GROUP BY 1"
    steps = replayed(sql, *open_pair, OPEN, epsilon=8).first.output[0]["label"]["steps"]
    assert ("Gaussian" in steps[-1]["mechanism"]) == ("month" in keys)


@pytest.mark.parametrize("bounds", [(0, 100), (-100, -1), (5, 5), (-3, 8)])
@pytest.mark.parametrize("budget", [{"epsilon": 1}, {"rho": 1}], ids=str)
def test_the_worst_neighbour_reaches_a_sums_sensitivity(bounds, budget):
    schemas = {"people": {"columns": {"income": number(*bounds)}}}
    rows = {"people": tables(5)["people"]}
    neighbour = with_rows(rows, people=[person(max(bounds, key=abs))])
    found = replayed("SELECT SUM(income) FROM people", rows, neighbour, schemas, **budget)
    assert found.tightness == 1


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT ward, SUM(cost), MEDIAN(cost), COUNT(DISTINCT cost) FROM visits GROUP BY 1",
        "SELECT AVG(total) FROM (SELECT id, SUM(cost / 7) AS total FROM visits GROUP BY id)",
    ],
)
def test_the_order_of_rows_changes_nothing(sql, open_pair):
    backwards = {name: rows[::-1] for name, rows in open_pair[1].items()}
    assert replayed(sql, open_pair[1], backwards, OPEN, epsilon=8).tightness == 0


@pytest.mark.parametrize(
    ("sql", "owner", "name", "fault"),
    [
        ("SELECT COUNT(*) FROM visits", sums, "SHRINK", 2.0),
        ("SELECT MEDIAN(cost) FROM visits", steps, "limited", lambda _, rows, *__: rows),
        (
            "SELECT DISTINCT ward FROM visits",
            partition_selection,
            "_released",
            lambda held, *_: range(len(held)),
        ),
    ],
)
def test_planted_faults_are_caught(sql, owner, name, fault, open_pair):
    with patch.object(owner, name, fault), pytest.raises(PrivacyFaultError):
        replayed(sql, *open_pair, OPEN, epsilon=8)
