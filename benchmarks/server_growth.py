"""What a server's requests cost after 100 jobs, and after 100,000."""

import json
import os
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from timeit import repeat
from typing import Any

from fastapi.testclient import TestClient

from tierce._server import oversight
from tierce._server.service import Service
from tierce._server.state import audit
from tierce._server.web.app import make_app
from tierce._server.workers import run_job

from growth import AGES, aged, write_table

PAGES = {
    "researcher": ("/work/query", "/history", "/budget", "/v1/jobs", "/v1/tables/t/budget"),
    "steward": (
        "/steward",
        "/steward/tables/t",
        "/steward/releases",
        "/steward/users",
        "/steward/jobs",
        "/audit",
        "/spending",
    ),
}
_AN_EARLIER_JOB = (
    """INSERT INTO jobs (id, user, kind, request, tables, created, delay, began, turn_ends,
    place_ends, released, result) VALUES (:id, :user, 'query', '{}', '{}', :at, 1, :at, :at, :at,
    :at, :id)""",
    "INSERT INTO results VALUES (:id, :id, 1, 'answer', 4, x'7b7d', x'7b7d')",
    "INSERT INTO charged VALUES (:id, :id)",
)


def served(folder: Path, count: int) -> tuple[Service, dict[str, TestClient]]:
    """Each earlier charge is a job, with its result and an entry in the log."""
    service, clients = Service(aged(folder, count, None)._path, delay=0.2), {}
    for name, role in {"user0": "researcher", "sam": "steward"}.items():
        headers = {"Authorization": f"Bearer {(token := service.users.add('', name, role))}"}
        clients[role] = TestClient(make_app(service, 10**9), "https://testserver", headers=headers)
        clients[role].post("/login", data={"token": token}).raise_for_status()
    oversight.grant(service, service.users.named("sam"), "user0", "t", epsilon=10**5)
    charges = service.vault.account("t").ledger.charges("t")
    with service.database.writing() as database:
        for at, charge in enumerate(charges):
            row = {"id": charge.id, "user": charge.user, "at": 1e9 + at}
            for sql in _AN_EARLIER_JOB:
                database.execute(sql, row)
            audit.record(database, str(charge.user), "submit", job=charge.id)
    return service, clients


def on_a_server(folder: Path) -> None:
    """The CPU seconds of a whole request, with its workers' part done in this process."""
    write_table(folder, 1000)
    times: dict[str, list[float]] = {}
    for count in AGES:
        service, clients = served(folder, count)
        for name, work in requests_of(service, clients).items():
            times.setdefault(name, []).append(
                min(repeat(work, timer=time.process_time, repeat=3, number=1))
            )
    for name, (young, old) in times.items():
        print(json.dumps({"request": name, "young": young, "old": old, "ratio": old / young}))


def requests_of(service: Service, clients: dict[str, TestClient]) -> dict[str, Callable[[], Any]]:
    def ask() -> None:
        body = {"sql": "SELECT a, COUNT(*) FROM t GROUP BY a", "epsilon": 1, "fresh": True}
        at_once = {"Prefer": "respond-async"}
        clients["researcher"].post("/v1/queries", json=body, headers=at_once).raise_for_status()
        while not (job := service.jobs.claim()):
            time.sleep(0.01)
        run_job(service, job.id)

    def get(role: str, path: str) -> None:
        clients[role].get(path, follow_redirects=False).raise_for_status()

    pages = {path: partial(get, role, path) for role, paths in PAGES.items() for path in paths}
    return {"a query": ask, **pages, "Vault.budget": partial(service.vault.budget, "t")}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        os.environ["XDG_STATE_HOME"] = str(Path(name) / "state")
        on_a_server(Path(name))
