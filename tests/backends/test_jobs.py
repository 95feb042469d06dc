"""Whole jobs on every engine. With the same noise, the exact integers and the output agree."""

import json
import os

import numpy as np
import pyarrow as pa
import pytest

from tierce import models
from tierce._audit.replay import replay
from tierce._features.regression.job import Regress

from helpers import census_blocks as towns
from helpers import family_tables as families
from helpers import park_visits as crowds
from helpers.backend_sites import ON_SPARK, REMOTE, vault_at
from helpers.clinic_tables import SCHEMAS, TOWNS, Generated, tables
from helpers.same_noise import assert_alike, query

pytestmark = pytest.mark.filterwarnings("ignore::tierce.DataWarning")
GENERATED = int(os.environ.get("TIERCE_GENERATED", 0))
SPARK_SEEDS = (9, 17)  # a join with a public table, and a rollup of a subquery
ROWS = tables()
CAPPED = SCHEMAS | {"visits": SCHEMAS["visits"] | {"unit": {"column": "id", "max_rows": 2}}}
OPEN = {
    "people": {
        "columns": SCHEMAS["people"]["columns"] | {"town": {"type": "category", "nullable": True}}
    },
}
OPEN_VISITS = {
    "unit": {"column": "id"},
    "columns": {
        "ward": {"type": "category"},
        "cost": {"type": "number", "nullable": True},
        "seen": {"type": "datetime"},
    },
}


def with_an_extreme_unit():
    """The visits with a unit that is far over its cap and its bounds, and their schema."""
    heavy = [
        row | {"id": "x", "cost": (10**9, None, 50)[at % 3]}
        for at, row in enumerate(ROWS["visits"].to_pylist()[:200])
    ]
    larger = pa.concat_tables([pa.Table.from_pylist(heavy, ROWS["visits"].schema), ROWS["visits"]])
    columns = CAPPED["visits"]["columns"]
    clamped = columns | {"cost": columns["cost"] | {"clamp": True}}
    return larger, CAPPED["visits"] | {"columns": clamped}


HEAVY = [{"heavy": each} for each in with_an_extreme_unit()]


@pytest.fixture(scope="module")
def vaults(tmp_path_factory):
    """For a site, a vault on files and one there. Each set of tables is loaded once."""
    made = {}

    def at(site, rows, schemas):
        if (key := (site, repr(schemas))) not in made:
            made[key] = vault_at(
                site, tmp_path_factory.mktemp(site), {n: rows[n] for n in schemas}, schemas
            )
            made[key].add("towns", TOWNS, public=True)
        return made[key]

    return lambda site, rows=ROWS, schemas=SCHEMAS: (
        at("file", rows, schemas),
        at(site, rows, schemas),
    )


@pytest.mark.parametrize(
    ("site", "seed"),
    [("postgres", seed) for seed in range(GENERATED or 24)]
    + [pytest.param("spark", seed, marks=ON_SPARK) for seed in range(GENERATED) or SPARK_SEEDS],
)
def test_generated_queries(site, seed, vaults):
    """Libraries round logarithms and powers differently, so those are left out."""
    texts = (Generated(seed + 1000 * tries, hostile=seed % 2).sql for tries in range(99))
    sql = next(
        text
        for text in texts
        if not any(name in text for name in ("ln(", "log(", "exp(", "power("))
    )
    assert_alike(vaults(site), query(sql, delta=1e-6 if seed % 3 else None))


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT ward, SUM(cost), MEDIAN(cost), COUNT(DISTINCT cost) FROM visits GROUP BY ward",
        "SELECT AVG(total + middle), SUM(wards) FROM (SELECT id, SUM(cost / 7) AS total, "
        "MEDIAN(cost) AS middle, COUNT(DISTINCT ward) AS wards FROM visits GROUP BY id)",
        "SELECT region, COUNT(*) FROM people FULL JOIN visits USING (id) "
        "LEFT JOIN towns ON town = name GROUP BY region",
    ],
    ids=["capped", "per unit", "joined"],
)
@pytest.mark.parametrize("site", REMOTE)
def test_units_over_their_cap(site, sql, vaults):
    assert_alike(vaults(site, ROWS, CAPPED), query(sql, delta=1e-6, tighten=False))


@pytest.mark.parametrize("site", REMOTE)
def test_checks_of_declared_bounds(site, vaults):
    sql = "SELECT WEIGHTED_AVG(income, age) FROM people"
    assert_alike(vaults(site, ROWS, CAPPED), query(sql, epsilon=50))
    sql = "SELECT ward, COUNT(*) FROM visits GROUP BY ward"
    assert_alike(vaults(site, ROWS, {"visits": OPEN_VISITS}), query(sql, epsilon=50))


@pytest.mark.parametrize("site", REMOTE)
def test_keys_that_are_not_public(site, vaults):
    by_unit = vaults(site, ROWS, {"visits": OPEN_VISITS})
    assert_alike(
        by_unit, query("SELECT DISTINCT ward, cost > 9 FROM visits", delta=1e-6, max_rows=4)
    )
    fanned_out = "people JOIN (VALUES (0), (30), (60)) AS bands(low) ON age >= low"
    sql = f"SELECT town, SUM(income) FROM {fanned_out} GROUP BY town"
    assert_alike(vaults(site, ROWS, OPEN), query(sql, max_rows=2, tighten=False))


@pytest.mark.parametrize(
    ("site", "table", "formula", "options"),
    [
        ("postgres", "people", "income ~ age + sex + town", {"weights": "age"}),
        ("postgres", "people", "smokes ~ age + sex", {"family": "logit"}),
        ("postgres", "people", "smokes ~ age", {"family": "probit"}),
        ("postgres", "visits", "cost ~ ward", {"family": "poisson"}),
        ("postgres", "people", "age ~ sex", {"family": "negbin"}),
        ("postgres", "people", "income ~ ns(age, df = 2)", {"family": "quantile"}),
        ("postgres", "people", "Surv(age, smokes) ~ income + strata(sex)", {"family": "cox"}),
        ("postgres", "visits", "cost ~ ward + hour(seen)", {}),
        pytest.param("spark", "heavy", "cost ~ ward", {}, marks=ON_SPARK),
        ("postgres", "visits", "cost ~ hour(seen)", {"family": "linear", "absorb": ["id", "ward"]}),
        ("postgres", "visits", "cost ~ hour(seen)", {"family": "poisson", "absorb": ["id"]}),
    ],
)
def test_regressions(site, table, formula, options, vaults):
    def fit(vault):
        found = vault.regress(table, formula, epsilon=50, delta=1e-6, fresh=True, **options)
        return [each[part] for each in found.coefficients for part in ("estimate", "std_error")]

    pair = vaults(site, *HEAVY) if table == "heavy" else vaults(site)
    assert_alike(pair, fit, exactly="family" not in options)


@pytest.mark.parametrize("site", REMOTE)
def test_survival_and_rates(site, vaults):
    def analyses(vault):
        given = {"time": "age", "event": "smokes", "by": "sex", "epsilon": 5, "fresh": True}
        standard = {"income": ["<300", "300+"], "n": [1, 1]}
        curves = vault.survival("people", **given)
        return curves.rows, vault.rates("people", standard=standard, **given).rows

    assert_alike(vaults(site), analyses)


def test_a_database_is_allowed_time_for_each_level_and_pass(vaults):
    def steps(vault, formula):
        return Regress("people", formula, epsilon=1).plan(vault._opened()).workload().for_a_row

    plain, slow = "income ~ town", "income ~ factor(ifelse(nchar(toupper(sex)) > 0, town, town))"
    on_file, there = (steps(each, slow) - steps(each, plain) for each in vaults("postgres"))
    assert there > 5 * on_file > 0


@pytest.mark.parametrize("site", REMOTE)
def test_marginal_effects(site, vaults):
    def effects(vault):
        options = {"marginal_effects": True, "epsilon": 50, "delta": 1e-6, "fresh": True}
        family = "logit" if site == "postgres" else "linear"
        fit = vault.regress("people", "smokes ~ age * sex", family=family, **options)
        return [x[key] for x in fit.marginal_effects().rows for key in ("estimate", "std_error")]

    assert_alike(vaults(site), effects, exactly=False)


@pytest.mark.parametrize("site", REMOTE)
def test_clusters(site, vaults):
    def fit(vault):
        fitted = vault.fit(models.KMeans(2, epsilon=20), "people", ["age", "income"], fresh=True)
        return fitted.cluster_centers_.tolist()

    assert_alike(vaults(site), fit)


def synthesis(table, **options):
    return lambda vault: vault.synthesize(table, **{"epsilon": 8} | options).to_arrow()


@pytest.mark.parametrize("method", ["adaptive", "mst", "histogram", "parametric"])
def test_synthesizers(method, vaults, in_rounds):
    assert_alike(vaults("postgres"), synthesis("people", method=method))


@pytest.mark.parametrize("site", REMOTE)
def test_synthesis_of_capped_units(site, vaults, in_rounds):
    assert_alike(vaults(site, *HEAVY), synthesis("heavy", epsilon=2))


def test_linked_synthesis_on_three_levels(vaults):
    def job(vault):
        release = vault.synthesize(list(schemas), epsilon=8, method="histogram")
        return [table.to_arrow() for table in release.values()]

    schemas = {name: families.SCHEMAS[name] for name in ("homes", "people", "trips")}
    assert_alike(vaults("postgres", families.as_arrow(families.made_up(60)), schemas), job)


def test_cross_products(vaults, in_rounds):
    def job(vault):
        release = vault.synthesize("people", epsilon=40)
        assert any("number's links" in step["purpose"] for step in release.label.steps)
        return release.to_arrow()

    assert_alike(vaults("postgres"), job)


@pytest.mark.parametrize("site", REMOTE)
def test_round_values_and_heaps(site, vaults):
    cents = np.random.default_rng(0).integers(-200, 3000, 2000) * 25
    rows = {"fees": pa.table({"fee": np.where(cents % 7 == 0, 777.77, cents / 100)})}
    fee = {"type": "number", "min": -99.99, "max": 999, "decimals": 2}

    def job(vault):
        drawn = vault.synthesize("fees", epsilon=8, method="mst").to_arrow()
        cents = np.rint(drawn["fee"].to_numpy() * 100)
        assert (cents == 77777).mean() > 0.1 and (cents[cents != 77777] % 25 == 0).mean() > 0.97
        return drawn

    assert_alike(vaults(site, rows, {"fees": {"columns": {"fee": fee}}}), job)


def test_synthesis_with_open_domains(vaults):
    assert_alike(vaults("postgres", ROWS, {"visits": OPEN_VISITS}), synthesis("visits", epsilon=60))


@pytest.mark.parametrize("site", REMOTE)
def test_topdown(site, vaults):
    def census(vault):
        return vault.topdown("homes", geography=towns.GEOGRAPHY, rho=1).to_arrow()

    assert_alike(vaults(site, {"homes": towns.residents()}, {"homes": towns.SCHEMA}), census)


@pytest.mark.parametrize("site", REMOTE)
def test_mobility(site, vaults):
    def report(vault):
        options = {"category": "place", "duration": "hours", "max_visits": 1, "baseline": 1}
        return vault.mobility(
            "visits", time="day", region="town", period="week", epsilon=9, **options
        ).to_arrow()

    events = pa.table(crowds.events(14, {"a": 40, "b": 20}))
    events = events.set_column(1, "day", events["day"].cast(pa.date32()))
    assert_alike(vaults(site, {"visits": events}, {"visits": crowds.schema(14, "ab")}), report)


@pytest.mark.parametrize(
    ("site", "job"),
    [("postgres", job) for job in ("query", "regression", "synthesis")]
    + [pytest.param("spark", "query", marks=ON_SPARK)],
)
def test_replay_with_a_unit_that_has_many_extreme_rows(site, job, tmp_path):
    """Spark's regression and synthesis on these rows are compared with a file's, above."""
    larger, schema = with_an_extreme_unit()
    pair = [
        vault_at(site, tmp_path / str(len(rows)), {"visits": rows}, {"visits": schema})
        for rows in (ROWS["visits"], larger)
    ]

    def run(vault):
        if job == "synthesis":
            release = vault.synthesize("visits", epsilon=3, method="histogram")
            return {"rows": release.to_arrow().to_pylist(), "label": release.label}
        if job == "regression":
            return json.loads(vault.regress("visits", "cost ~ 1", epsilon=3).to_json())
        sql = "SELECT ward, SUM(cost), AVG(1e308 * cost / (cost - 50)) FROM visits GROUP BY 1"
        return json.loads(vault.query(sql, epsilon=3).to_json())

    assert replay(run, *pair, lambda output: output["label"]).tightness > 0.9


@pytest.mark.parametrize("site", REMOTE)
def test_a_book_of_tables(site, vaults):
    def book(table, tables, **options):
        return lambda vault: [
            each.as_json()
            for each in vault.tabulate(table, tables=tables, rho=50, fresh=True, **options).tables
        ]

    older = {"columns": "smokes,born", "universe": "income > age"}
    assert_alike(vaults(site), book("people", ["sex,town", older], weights="age"))
    assert_alike(vaults(site, ROWS, CAPPED), book("visits", ["ward,cost:10:30"]))


@pytest.mark.parametrize("site", REMOTE)
def test_a_description_and_inequality(site, vaults):
    def figures(vault):
        options = {"by": "sex", "rho": 0.2, "fresh": True}
        # Spark is slow to start a query, and inequality has the kinds that a number needs.
        table = vault.describe(
            "people", columns=["town", "age"][: 1 + (site != "spark")], **options
        )
        found = vault.inequality("people", "income", weights="age", **options)
        return [row["estimate"] for row in table.rows] + [row["gini"] for row in found.rows]

    assert_alike(vaults(site), figures, exactly=False)
