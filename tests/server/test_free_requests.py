"""Requests that cost no budget cannot fill the server's disk or memory."""

import json

import pytest
from fastapi.testclient import TestClient

import tierce
from tierce._server import decisions, oversight
from tierce._server.state import allowances, audit, results
from tierce._server.web.app import make_app

from helpers.clocked_server import ANN, BOB, STEWARD, ClockedServer
from helpers.live_server import COUNT, ROWS, SCHEMA

pytestmark = pytest.mark.usefixtures("system_entropy")
NUMBERS = ", ".join(f"({n})" for n in range(40))
WIDE = f"SELECT age, n, COUNT(*) AS {{}} FROM people, (VALUES {NUMBERS}) v(n) GROUP BY 1, 2"


@pytest.fixture
def server(tmp_path, monkeypatch):
    tierce.Vault(tmp_path).add("people", ROWS, schema=SCHEMA, epsilon=25)
    return ClockedServer(tmp_path, monkeypatch)


def logged(server):
    return [line.parsed() for line in audit.lines(server.database.reading)]


def test_a_releases_cells_are_stored_once_under_any_aliases(server):
    first = server.answered(ANN, WIDE.format("a")).result
    before = server.database.path.stat().st_size
    repeats = [server.ask(ANN, WIDE.format(alias)) for alias in "bcd"]
    assert server.database.path.stat().st_size - before < len(json.dumps(first)) / 4
    cells = [row["d"] for row in repeats[-1].result["public"]["rows"]]
    assert cells == [row["a"] for row in first["public"]["rows"]]


@pytest.mark.parametrize(
    "sql",
    ["SELECT COUNT(*) AS {} FROM people", "SELECT * FROM (SELECT COUNT(*) FROM people) t({})"],
)
def test_a_free_repeat_cannot_put_a_huge_name_on_every_row(sql, server):
    assert server.dry_run(ANN, sql.format("n" * 200))
    with pytest.raises(tierce.InputError, match="201 characters, over the limit of 200"):
        server.ask(ANN, sql.format("n" * 201))


@pytest.mark.parametrize("name", ["n", '%s "é\0\1\n', "n" * 3000], ids=["plain", "marks", "long"])
def test_a_result_goes_out_as_the_json_that_came_in(name, server):
    rows = [{name: f"%s\0\1\n}}, {{{n}" * 30, "%": n / 7, "": None} for n in range(1000)]
    public = {"rows": rows, "ragged": [{"a": 1}, {"b": [2] * 200}], "empty": [{}] * 200, "no": []}
    state = {"values": tuple(range(100_000)), "keyed": {1: 2}}
    encoded = results.Encoded.of({"format": 1, "kind": "plain", "public": public, "state": state})
    with server.database.writing() as database:
        results.store(database, encoded)
    for part, content in (("public", public), ("state", state)):
        sent = b"".join(results.chunks(server.database.reading, encoded.hash, part))
        assert (sent == json.dumps(content).encode()) is True  # a diff would take minutes


def test_a_users_requests_have_a_daily_allowance(server, monkeypatch):
    monkeypatch.setattr(allowances, "BYTES_A_DAY", 150_000)
    server.answered(ANN, COUNT)
    for _ in range(2):
        server.ask(ANN, COUNT + " " * 45_000)
    entries = logged(server)
    assert max(len(json.dumps(entry)) for entry in entries) < 5000
    for request in (server.ask, server.dry_run):
        with pytest.raises(tierce.InputError, match="after midnight"):
            request(ANN, COUNT)
    assert logged(server) == entries
    assert [entry["action"] for entry in entries].count("use up allowance") == 1
    assert server.dry_run(BOB, COUNT)
    server.now += 86_400
    assert server.dry_run(ANN, COUNT)


def test_visitors_downloads_load_a_result_only_once(server):
    job = server.answered(ANN, WIDE.format("a"))
    request = oversight.ask_to_publish(server, ANN, job.id, "A title")
    decisions.decide(server, STEWARD, request["id"], approve=True)
    client, path = TestClient(make_app(server, 1000)), f"/v1/publications/{job.id}/result.json"
    assert client.get(path).json() == job.result["public"]
    with server.database.writing() as database:
        database.execute("DELETE FROM pieces")
    assert client.get(path).json() == job.result["public"]
