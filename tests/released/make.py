"""Makes this version's folder of files, which every later version must open.

    python tests/released/make.py [unreleased]

Run it when a version is released, and never change the folder afterwards. Until then, `unreleased`
has the formats as they stand. The rows are made up. expected.json holds what was asked and what
came back.
"""

import json
import os
import shutil
import sqlite3
import sys
import tempfile
import time
from contextlib import closing
from datetime import date
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pyarrow as pa

import tierce
from tierce._jobs.wire import packed
from tierce._server import decisions, oversight
from tierce._server.backup import back_up
from tierce._server.collections import Collections
from tierce._server.service import Service
from tierce._server.state import audit
from tierce._vault.catalogue import Catalogue
from tierce.local import Aggregator, Client, Protocol

HERE = Path(__file__).absolute().parent
SCHEMA = """\
missing = ["NA"]
unit = { column = "id", max_rows = 1 }
rules = ["age >= 16 OR income IS NULL"]

[columns]
age = { type = "integer", min = 0, max = 90 }
income = { type = "number", min = 0, max = 100, decimals = 1, nullable = true }
town = { type = "category", values = { a = "Ash", b = "Birch" } }
pet = { type = "category" }
smoker = { type = "boolean" }
born = { type = "date", min = 2000-01-01, max = 2000-01-31 }
"""
STAYS = """\
[columns]
start = { type = "date", min = 2020-01-01, max = 2023-01-01 }
end = { type = "date", min = 2020-01-01, max = 2023-01-01 }
fee = { type = "integer", min = 0, max = 2000, step = 50 }
double = { type = "integer", min = 0, max = 4000, derived = "2 * fee" }
"""
VISITS = {
    "unit": {"column": "id", "max_rows": 4},
    "columns": {
        "day": {"type": "date", "min": date(2020, 1, 1), "max": date(2020, 1, 31)},
        "town": {"type": "category", "values": ["a", "b"]},
    },
}
JOIN = """SELECT zone, COUNT(*) AS n, AVG(age) AS age FROM people JOIN visits USING (id)
    JOIN zones ON zones.town = people.town WHERE age > 20 GROUP BY zone"""
STANDARD = {"age": ["<50", "50+"], "population": [2, 1]}
PANEL = """SELECT id, DAY(day) AS t, CASE WHEN town = 'a' THEN 8 END AS start,
    CASE WHEN town = 'a' THEN DAY(day) ELSE 0 END AS y FROM visits"""
PERIODS = {"outcome": "y", "time": "t", "treated_at": "start", "window": [-2, 0]}
CALLS = [
    ("query", {"sql": JOIN}),
    ("query", {"sql": "SELECT pet, MEDIAN(age) AS m, SUM(income) AS s FROM people GROUP BY pet"}),
    ("regress", {"table": "people", "formula": "log(income) ~ age + town", "where": "age > 20"}),
    ("query", {"sql": "SELECT town, AVG(age) AS age FROM people GROUP BY 1", "population": True}),
    ("regress", {"table": "people", "formula": "income ~ age", "cluster": "born"}),
    ("regress", {"table": "people", "formula": "income ~ ns(age, df = 2)", "family": "quantile"}),
    ("regress", {"table": "people", "formula": "age ~ smoker", "family": "negbin"}),
    ("survival", {"table": "people", "time": "age", "event": "smoker", "by": "town"}),
    ("regress", {"table": "people", "formula": "Surv(age, smoker) ~ town"}),
    ("rates", {"table": "people", "event": "smoker", "standard_table": STANDARD}),
    ("regress", {"table": "people", "formula": "income ~ age", "absorb": ["born", "pet"]}),
    ("event_study", {"table": PANEL, **PERIODS}),
    ("chi_square", {"table": "people", "column": "town", "by": "smoker"}),
    ("describe", {"table": "people", "columns": ["income", "town"], "by": "smoker"}),
    ("inequality", {"table": "people", "column": "income"}),
]
METHODS = ["adaptive", "mst", "histogram", "parametric"]
PEOPLE, PETS = 300, ["cat", "dog"]


def tables():
    chance, ids = np.random.default_rng(0), np.arange(PEOPLE)
    age = chance.integers(0, 90, PEOPLE)
    people = {
        "id": ids,
        "age": age,
        "income": pa.array((5 + age / 2 + chance.uniform(0, 9, PEOPLE)).round(1), mask=age < 16),
        "town": chance.choice(["a", "b"], PEOPLE),
        "pet": chance.choice(PETS, PEOPLE),
        "smoker": chance.random(PEOPLE) < 0.3,
        "born": np.datetime64("2000-01-01") + chance.integers(0, 31, PEOPLE),
    }
    visits = {
        "id": ids.repeat(3),
        "day": np.tile(np.datetime64("2020-01-06") + np.arange(3), PEOPLE),
        "town": people["town"].repeat(3),
    }
    return pa.table(people), pa.table(visits)


def make_models(people):
    made = {}
    for method in METHODS:
        release = tierce.synthesize(people, schema="schema.toml", epsilon=5, method=method, rows=5)
        release.model.save(f"model-{method}.json")
        rows = release.model.sample(50_000).to_pandas()
        made[method] = {"label": release.label, "means": dict(rows[["age", "income"]].mean())}
    release.write("synthetic.csv")
    make_model_with_structure()
    make_model_of_a_survey()
    make_book()
    return made


def make_book():
    at = np.arange(600)
    table = pa.table({"rents": at % 4 == 0, "rooms": 1 + at % 3})
    columns = {"rents": {"type": "boolean"}, "rooms": {"type": "integer", "min": 1, "max": 3}}
    tables = ["rents,rooms:2", {"columns": "rents", "mean": "rooms", "universe": "rooms > 1"}]
    schema = {"unit": False, "columns": columns}
    tierce.tabulate(table, schema=schema, tables=tables, epsilon=50).write("book.json")


def make_model_of_a_survey():
    at = np.arange(2000)
    table = pa.table(
        {"rents": at % 4 == 0, "rooms": 1 + at % 3, "w": 10 + 20 * (at % 4 == 0) + at % 5}
    )
    columns = {
        name: {"type": "integer", "min": 1, "max": top} for name, top in (("rooms", 3), ("w", 99))
    }
    columns["rents"] = {"type": "boolean"}
    given = {"schema": {"unit": False, "design": {"weight": "w"}, "columns": columns}, "epsilon": 5}
    book = tierce.tabulate(table, tables=["rents,rooms"], weighted=False, **given)
    controls = pa.table({"total": [35_000]})
    tierce.synthesize(table, book=book, controls=controls, **given).model.save("model-survey.json")


def make_model_with_structure():
    chance = np.random.default_rng(0)
    start, fee = (
        np.datetime64("2020-01-01") + chance.integers(0, 900, 3000),
        chance.poisson(9, 3000),
    )
    stays = {"start": start, "end": start + chance.integers(1, 5, 3000), "fee": 50 * fee}
    Path("stays.toml").write_text(STAYS)
    table = pa.table(stays | {"double": 100 * fee})
    tierce.synthesize(table, schema="stays.toml", epsilon=5).model.save("model-structure.json")


def make_vault(people, visits):
    vault = tierce.Vault("vault")
    vault.add("people", people, schema="schema.toml", rho=80)
    vault.add("visits", visits, schema=VISITS, linked_to="people")
    vault.add("zones", pa.table({"town": ["a", "b"], "zone": ["north", "south"]}), public=True)
    return [
        {"call": name, "options": options, "result": getattr(vault, name)(**options).to_dict()}
        for name, options in ((name, options | {"rho": 2}) for name, options in CALLS)
    ]


def make_linked():
    release = tierce.Vault("vault").synthesize(["people", "visits"], rho=2)
    return {"label": release.label, "rows": {name: len(each) for name, each in release.items()}}


def make_server():
    service = Service(Path("vault"), delay=0.01)
    for role in ("researcher", "steward"):
        service.users.add(audit.COMMAND_LINE, role, role)
        service.users.revoke(audit.COMMAND_LINE, role)
    researcher, steward = map(service.users.named, ("researcher", "steward"))
    oversight.grant(service, steward, "researcher", "people", rho=5)
    service.workers.start()
    job = service.submit(researcher, "query", {"sql": "SELECT COUNT(*) AS n FROM people", "rho": 1})
    while (job := service.jobs.get(job.id)).status == "waiting":
        time.sleep(0.1)
    service.workers.stop()
    decisions.decide(
        service,
        steward,
        oversight.ask_to_publish(service, researcher, job.id, "A count")["id"],
        True,
    )
    oversight.ask_for_budget(service, researcher, "people", "For a second paper", rho=1)
    collections = Collections(service.database)
    terms = collections.open("steward", "pets", Protocol("rr", epsilon=2, candidates=PETS))["terms"]
    collections.receive("pets", "\n".join(Protocol.from_dict(terms).randomize(PETS * 20)).encode())
    log = b"".join(audit.exported(service.database.reading)).decode()
    return {
        "users": service.users.listed(),
        "quotas": oversight.quotas(service),
        "requests": service.approvals.requests(),
        "publications": service.approvals.publications(),
        "result": job.result["public"],
        "log": log,
        "collection": collections.aggregated("pets").estimate().to_dict(),
    }


def make_mobility(visits):
    options = {"time": "day", "region": "town", "protect": "person-day", "epsilon": 2}
    days = {"start": "2020-01-06", "end": "2020-01-07"}
    report = tierce.Vault("vault").mobility("visits", out="mobility", **days, **options)
    return {"options": options, "rows": report.to_arrow().to_pylist(), "label": report.label}


def make_report(**tables):
    tierce.evaluate(list(tables), tables, vault="vault").write("report.json")


def make_count():
    count = tierce.RunningCount.start("cases.count", epsilon=20, max_events=1)
    made = {"totals": count.extend([["p1", "p2"], ["p3"], []]), "label": count.label}
    forget_path("cases.count")
    return made


def forget_path(name):
    """A running count records where it was written. The sample gets a made-up place."""
    with closing(sqlite3.connect(name, isolation_level=None)) as database:
        database.execute("UPDATE custody SET path = ?", (f"/made-up/{name}".encode(),))
        database.execute("VACUUM")


def make_local(people):
    # With no fresh noise, a report is the remembered answer itself.
    protocol = Protocol("rappor", epsilon=2, lifetime_epsilon=2)
    report = Client("client.sqlite", daily_epsilon=10).report(protocol, "cat")
    tierce.local.report(people, "pet", Protocol("cms", epsilon=6, hashes=4, width=16), "pets.txt")
    (whole := Aggregator.read("pets.txt")).write("pets.sums")
    return {"terms": protocol.to_dict(), "report": report, "found": whole.estimate(PETS).to_dict()}


def make_validation(people):
    """As a server keeps it."""
    with tempfile.TemporaryDirectory() as folder:
        (vault := tierce.Vault(folder)).add("people", people, schema="schema.toml", rho=50)
        found = vault.validate("regress", "people", "income ~ age", synthetic=people[:200], rho=2)
    Path("validation.json").write_text(json.dumps(packed(found)) + "\n")


def make_regrouped():
    """A table of 0.1.0's, as this version rewrites it."""
    with tempfile.TemporaryDirectory() as folder:
        table = shutil.copy(HERE / "0.1.0" / "vault" / "tables" / "visits.parquet", folder)
        Catalogue(Path(folder)).regroup("visits")
        Path("regrouped").mkdir()
        shutil.copy(table, "regrouped")


if __name__ == "__main__":
    folder = HERE / (sys.argv[1:] or [version("tierce")])[0]
    os.chdir(tempfile.mkdtemp())
    Path("schema.toml").write_text(SCHEMA)
    people, visits = tables()
    expected = {
        "models": make_models(people),
        "calls": make_vault(people, visits),
        "mobility": make_mobility(visits),
        "linked": make_linked(),
        "server": make_server(),
        "count": make_count(),
        "local": make_local(people),
        "budget": tierce.Vault("vault").budget("people"),
    }
    make_report(people=people, visits=visits)
    make_validation(people)
    make_regrouped()
    back_up(Path("vault"), Path("backup.zip"))
    Path("expected.json").write_text(json.dumps(expected, default=str) + "\n")
    for path in filter(Path.is_file, Path().rglob("*")):
        assert os.fsencode(Path.cwd()) not in path.read_bytes(), f"{path} holds this folder's path"
    shutil.move(Path.cwd(), folder)
