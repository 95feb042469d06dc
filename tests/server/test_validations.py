"""Trials and validations on a server: through `connect`, under its clock, and in a browser."""

import json
import re

import numpy as np
import pyarrow as pa
import pytest

import tierce
from tierce._server import oversight, validations
from tierce._server.service import Service
from tierce._server.state import approvals, baselines
from tierce._server.web import trial_api
from tierce._server.workers import run_job
from tierce._sql import parsing

from helpers.clocked_server import ANN, BOB, STEWARD, ClockedServer
from helpers.live_server import FORMULA, MARKUP, client, serving
from helpers.small_tables import category, integer
from helpers.visitor import Visitor

_RANDOM, _COUNT = np.random.default_rng(0), 6000
_AGE = _RANDOM.integers(20, 70, _COUNT)
ROWS = pa.table(
    {
        "age": _AGE,
        "pay": (_AGE + _RANDOM.integers(0, 30, _COUNT)),
        "old": _AGE > 40,
        "town": _RANDOM.choice(["Ash", MARKUP, FORMULA], _COUNT),
    }
)
COLUMNS = {"age": integer(0, 99), "pay": integer(0, 99), "town": category("Ash", MARKUP, FORMULA)}
COLUMNS |= {"old": {"type": "boolean"}}
SQL = "SELECT town, COUNT(*) AS n, AVG(pay) AS pay FROM people GROUP BY town"


def publish_synthetic(service):
    request = {"table": "people", "epsilon": 20, "method": "mst", "rows": 3000}
    job = service.submit(STEWARD, "synthesis", request)
    run_job(service, service.jobs.claim(is_timed=False).id)
    with service.database.writing() as database:
        approvals.publish(database, "steward", job.id, "Synthetic people", "")


def vault_at(folder):
    tierce.Vault(folder).add("people", ROWS, schema={"columns": COLUMNS}, epsilon=1000)
    return folder


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    service = Service(vault_at(tmp_path_factory.mktemp("vault")))
    roles = ("steward", "researcher", "reviewer")
    tokens = {role: service.users.add("test", role, role) for role in roles}
    oversight.grant(service, STEWARD, "researcher", "people", epsilon=500)
    publish_synthetic(service)
    with serving("--vault", service.path, "--rate", 1e5) as (address, _):
        yield address, tokens


def spent(remote):
    return remote.budget("people")["spent"]["epsilon"]


def test_from_the_synthetic_file_to_a_published_validation(server):
    address, tokens = server
    remote, model = tierce.connect(address, tokens["researcher"]), ("people", "pay ~ age")
    frame, before = remote.synthetic("People"), spent(remote)
    slope = np.polyfit(frame["age"].astype(float), frame["pay"].astype(float), 1)[0]
    trial = remote.trial("regress", *model)
    assert trial.result.params["age"] == pytest.approx(slope, rel=1e-3)
    assert "3,000 synthetic rows" in repr(trial) and spent(remote) == before

    found = remote.validate("regress", *model, epsilon=3)
    row = found.to_pandas().set_index("term").loc["age"]
    assert row["synthetic"] == pytest.approx(slope, rel=1e-3) and row["verdict"].startswith("stand")
    plain = remote.regress(*model, epsilon=3)
    assert plain.is_stored and plain.params["age"] == found.real.params["age"] == row["real"]
    assert spent(remote) == before + 3

    request = remote.ask_to_publish(found, "Pay rises with age")
    decision = f"/v1/requests/{request['id']}/decision"
    client(address, tokens["reviewer"]).post(decision, json={"approve": True}).raise_for_status()
    assert found.conclusion in client(address).get(request["address"]).text
    files = request["address"].replace("/published/", "/v1/publications/")
    assert client(address).get(f"{files}/result.csv").text == found.to_csv()
    assert client(address).get(f"{files}/result.json").json() == found.to_dict()


@pytest.mark.parametrize(
    ("analysis", "options"),
    [
        ("t_test", {"column": "pay", "by": "old"}),
        ("survival", {"time": "age", "event": "pay > 60"}),
        ("rates", {"event": "pay > 60", "standard": {"age": ["<40", "40+"], "size": [3, 2]}}),
        ("describe", {"columns": ["age", "town"]}),
        ("inequality", {"column": "pay", "top": [20]}),
    ],
)
def test_any_analysis_is_validated_shown_and_asked_again_on_its_form(analysis, options, server):
    address, tokens = server
    remote, pages = tierce.connect(address, tokens["researcher"]), client(address)
    found = remote.validate(analysis, "people", **options, epsilon=2)
    assert any(row["verdict"] == "stands" for row in found.rows)
    plain = getattr(remote, analysis)("people", **options, epsilon=2)
    pages.post("/login", data={"token": tokens["researcher"]})
    page = pages.get(f"/jobs/{plain._origin.job}").text
    assert "<table" in page and MARKUP not in page
    secret = {"csrf": re.search(r'name="csrf" value="(\w+)"', page)[1]}
    form = pages.post(f"/jobs/{plain._origin.job}/validation", data=secret, follow_redirects=True)
    assert "Validate it, for free" in form.text


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({"analysis": "chi_square", "table": "people"}, "one of"),
        ({"sql": SQL, "tolerance": 5}, "0.05 for 5%"),
        ({"sql": SQL, "synthetic": "/etc/passwd"}, "synthetic"),
        ({"sql": SQL, "validation": {}}, "validation"),
        ({"sql": [SQL, SQL]}, "one query at a time"),
        ({"sql": "SELECT COUNT(*) FROM people GROUP BY town"}, "Select each column"),
    ],
)
def test_what_cannot_be_validated_is_refused_free(body, words, server):
    address, tokens = server
    remote = tierce.connect(address, token := tokens["researcher"])
    before = spent(remote)
    reply = client(address, token).post("/v1/validations", json=body | {"epsilon": 1})
    assert reply.status_code == 422 and words in reply.json()["detail"]
    assert spent(remote) == before


def kept_baselines(server):
    baselines.sweep(server.database)
    with server.database.reading() as database:
        return database.execute("SELECT count(*) FROM baselines").fetchone()[0]


def test_it_is_held_charged_and_stored_as_the_plain_job_is(tmp_path, monkeypatch):
    server = ClockedServer(vault_at(tmp_path), monkeypatch)
    request = validations.asked({"sql": SQL, "epsilon": 1}, 0.05)
    with pytest.raises(tierce.TierceError, match="No synthetic people is published"):
        server.submit(ANN, "query", request)
    publish_synthetic(server)
    job, plain = server.submit(ANN, "query", request), server.ask(BOB, SQL)
    assert server.submit(ANN, "query", request).id == job.id
    assert 0 <= job.due - plain.due < 0.01
    server.now += 1000  # as if the server had been stopped
    assert kept_baselines(server) == 1
    job = server.jobs.get(server.run_next().id)
    assert job.result is None and kept_baselines(server) == 1
    server.now = job.due
    assert kept_baselines(server) == 0
    found = server.jobs.get(job.id).result["public"]
    assert found["stands"] and found["synthetic"]["scale"] == pytest.approx(2, rel=0.01)
    assert server.ask(ANN, SQL).result["public"]["rows"] == found["real"]["rows"]

    server.run_next()
    server.now += 10_000
    again = server.submit(BOB, "query", request).result["public"]
    server.now += 1000
    assert kept_baselines(server) == 0
    assert again["is_stored"] and again["id"] != found["id"]
    assert [oversight.budget(server, who, "people")["spent"]["epsilon"] for who in (ANN, BOB)] == [
        1,
        1,
    ]
    with server.database.reading() as database:
        entries = [row["entry"] for row in database.execute("SELECT entry FROM audit")]
    assert any(job.id in each and "tolerance" in each for each in entries)


def test_long_names_make_no_large_free_result(tmp_path, monkeypatch):
    def used():
        with server.database.reading() as database:
            sql = "SELECT used FROM allowances WHERE user = 'ann'"
            return database.execute(sql).fetchone()[0]

    server, name = ClockedServer(vault_at(tmp_path), monkeypatch), "n" * 40_000
    monkeypatch.setattr(parsing, "MAX_ALIAS", len(name))  # a table's own names can be as long
    publish_synthetic(server)
    sql = "SELECT age, COUNT(*) AS {} FROM people GROUP BY age"
    with pytest.raises(tierce.InputError, match="shorter names"):
        server.submit(ANN, "query", validations.asked({"sql": sql.format(name), "epsilon": 1}, 0.1))
    monkeypatch.setattr(trial_api, "_MOST_BYTES", 10**6)
    with pytest.raises(tierce.InputError, match="shorter names"):
        trial_api.as_json(server, "query", {"sql": sql.format(name)}, full=False)

    sql += " HAVING age = 30 OR COUNT(*) BETWEEN 0.5 AND 20"  # noise gives groups of its own
    server.answered(ANN, sql.format("n"), epsilon=0.2)
    before, request = used(), validations.asked({"sql": sql.format(name), "epsilon": 0.2}, 0.1)
    rows = server.submit(ANN, "query", request).result["public"]["rows"]
    assert len(rows) > 3 and used() - before > len(json.dumps(rows))


def test_in_a_browser(server, browser):
    address, tokens = server
    ann = Visitor(browser, address, tokens["researcher"])
    ann.submit("Just show the cost", sql=SQL, amount=0.5)
    ann.look("validate-cost")
    with ann.page.expect_navigation():
        ann.page.get_by_role("button", name="Validate it and spend epsilon 0.5").click()
    ann.sees("all 6 estimates")
    assert ann.page.locator(".pair g.real").count() == ann.page.locator("g.synthetic").count() == 6
    ann.look("validated-query", is_whole=True)

    ann.follow("Regress")
    ann.submit("Just show the cost", formula="pay ~ age + town", amount=0.7)
    ann.page.get_by_role("button", name="Run it and spend epsilon 0.7").click()
    ann.sees("Privacy label")
    ann.submit("Go on to validate it")
    ann.page.get_by_role("button", name="Validate it, for free").click()
    ann.sees("4 estimates")
    ann.sees("this is a stored answer")
    ann.look("validated-regression", is_whole=True)
