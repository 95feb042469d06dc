"""The queue of jobs.

A job has a key for its noise until it ends. Once its turn has begun, whichever process holds its
lease runs it, and another takes over when the lease lapses. Its outcome is hidden until a release
time: `delay` after its turn ends or, if it was not done by then, after twice the whole wait, four
times that, and so on. A steward's release has no delay, and takes no turn.
"""

import json
import math
import os
import secrets
import sqlite3
import time
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from tierce._privacy.noise.entropy import KEY_BYTES
from tierce._server.problems import RefusalError
from tierce._server.state import allowances, audit, results, turns
from tierce._server.state.database import Database

LEASE_SECONDS = 6.0
MAX_WAITING, MAX_WAITING_OF_A_USER = 500, 20
PAGE = 50
WAITING = "(key IS NOT NULL OR released > :now)"
_UNFINISHED = "SELECT id FROM jobs INDEXED BY jobs_to_run WHERE key IS NOT NULL"
# `WAITING`, in a form that SQLite answers from its indexes.
WAITING_IDS = f"{_UNFINISHED} UNION SELECT id FROM jobs WHERE released > :now"
_LAST_DOUBLING = 64
_CANCELLED, _OVER_A_LIMIT = "urn:tierce:cancelled", "urn:tierce:limit"
_FIELDS = """id, user, kind, request, tables, created, delay, turn, began, key, attempts, released,
    result AS result_hash, problem"""


@dataclass(frozen=True)
class Job:
    id: str
    user: str
    kind: str
    request: dict[str, Any]
    tables: dict[str, str]  # each one's version
    created: float
    delay: float
    turn: float  # in seconds
    began: float | None  # its turn, that is
    key: bytes | None = field(repr=False)
    attempts: int
    released: float | None
    result_hash: str | None
    problem: dict[str, Any] | None
    seen: float = field(compare=False)  # when it was read
    database: Database = field(repr=False, compare=False)

    @classmethod
    def of(cls, row: sqlite3.Row, database: Database) -> "Job":
        seen = time.time()
        fields: dict[str, Any] = dict(row, seen=seen)
        if not (fields["released"] and fields["released"] <= seen):
            fields |= dict.fromkeys(("released", "result_hash", "problem"))
        for name in ("request", "tables", "problem"):
            fields[name] = fields[name] and json.loads(fields[name])
        return cls(**fields, database=database)

    @cached_property
    def result(self) -> dict[str, Any] | None:
        """It can be large, so it is loaded only when asked for."""
        return results.load(self.database.reading, self.result_hash) if self.result_hash else None

    @property
    def status(self) -> str:
        if self.problem:
            return "cancelled" if self.problem["type"] == _CANCELLED else "failed"
        return "done" if self.result_hash else "waiting"

    @property
    def due(self) -> float | None:
        """The next time at which it may be released, if that is known."""
        is_set = self.status == "waiting" and self.delay and self.began is not None
        return self.release_time(self.seen) if is_set else None

    def release_time(self, now: float) -> float:
        """The first that is after `now`."""
        if not self.delay:
            return now
        began, wait = self.began or self.created, self.turn + self.delay
        steps = max((now - began) / wait, 0)
        if steps >= _LAST_DOUBLING:
            return began + wait * _LAST_DOUBLING * (steps // _LAST_DOUBLING + 1)
        return began + math.ldexp(wait, math.frexp(steps)[1] if steps >= 1 else 0)


@dataclass(frozen=True)
class Draft:
    """A request that has been planned."""

    user: str
    kind: str
    request: dict[str, Any]
    tables: dict[str, str]
    came: float  # before it was planned
    delay: float = 0
    turn: float = 0
    price: dict[str, Any] | None = None  # see `charges.py`


class Jobs:
    def __init__(self, database: Database, places: int = 2) -> None:
        self._database, self._places = database, places

    def add(self, draft: Draft, stored: dict[str, Any] | None = None) -> Job:
        """A stored answer is released at once. A request that is already waiting is not doubled."""
        result, id = stored and results.Encoded.of(stored), secrets.token_hex(8)
        texts = {name: json.dumps(getattr(draft, name)) for name in ("request", "tables", "price")}
        with self._database.writing() as database:
            row = vars(draft) | texts | {"id": id, "now": (now := time.time())}
            if same := _same_as(database, draft, now):
                return self._read(database, same)
            _require_place(database, row)
            outline = len(result.public + result.state) if result else 0
            allowances.use(database, draft.user, 2 * len(texts["request"]) + outline)
            takes_a_turn = draft.delay and not result
            database.execute(
                """INSERT INTO jobs (id, user, kind, request, tables, created, delay, turn, price,
                began, key, released, result) VALUES (:id, :user, :kind, :request, :tables, :now,
                :delay, :turn, :price, :began, :key, :released, :result)""",
                row
                | {"began": None if takes_a_turn else now}
                | {"key": None if result else os.urandom(KEY_BYTES)}
                | {
                    "released": result and now,
                    "result": result and results.store(database, result),
                },
            )
            request = audit.abridged(draft.request) if result else draft.request
            details = {"job": id, "kind": draft.kind, "request": request}
            audit.record(database, draft.user, "submit", **details)
            turns.give(database, self._places, now)
            return self._read(database, id)

    def same_as(self, draft: Draft) -> str | None:
        """The id of the user's waiting job for this very request."""
        with self._database.reading() as database:
            return _same_as(database, draft, time.time())

    def get(self, id: str) -> Job:
        with self._database.reading() as database:
            return self._read(database, id)

    def listed(
        self, user: str | None = None, kind: str | None = None, page: int = 1, waiting: bool = False
    ) -> list[Job]:
        """The latest first."""
        tests = {"user = :user": user, "kind = :kind": kind, f"id IN ({WAITING_IDS})": waiting}
        where = " AND ".join(test for test, is_asked in tests.items() if is_asked) or "true"
        with self._database.reading() as database:
            rows = database.execute(
                f"""SELECT {_FIELDS} FROM jobs WHERE {where}
                ORDER BY created DESC LIMIT {PAGE} OFFSET :skipped""",
                {"user": user, "kind": kind, "now": time.time(), "skipped": PAGE * (page - 1)},
            )
            return [Job.of(row, self._database) for row in rows]

    def give_turns(self) -> None:
        with self._database.reading() as database:
            if not turns.next_in_line(database, self._places, time.time()):
                return
        with self._database.writing() as database:
            turns.give(database, self._places, time.time())

    def claim(self, is_timed: bool = True) -> Job | None:
        """The job whose turn began first. A user's jobs run one after another."""
        with self._database.reading() as database:  # idle workers ask many times a second
            if not database.execute(f"{_UNFINISHED} LIMIT 1").fetchone():
                return None
        self.give_turns()
        free = f"""SELECT id FROM jobs AS own INDEXED BY jobs_to_run
            WHERE key IS NOT NULL AND began IS NOT NULL AND leased_until < :now
            AND (delay > 0) = {is_timed} AND NOT EXISTS (
                SELECT 1 FROM jobs INDEXED BY jobs_to_run WHERE key IS NOT NULL AND user = own.user
                AND (delay > 0) = {is_timed} AND leased_until >= :now AND problem IS NULL
            ) ORDER BY began LIMIT 1"""
        with self._database.reading() as database:
            if not database.execute(free, {"now": time.time()}).fetchone():
                return None
        with self._database.writing() as database:
            rows = database.execute(
                f"""UPDATE jobs SET leased_until = :now + :lease, attempts = attempts + 1
                WHERE id = ({free}) RETURNING {_FIELDS}""",
                {"now": time.time(), "lease": LEASE_SECONDS},
            ).fetchall()
        return Job.of(rows[0], self._database) if rows else None

    def keep_leases(self, ids: list[str]) -> None:
        with self._database.writing() as database:
            rows = [(time.time() + LEASE_SECONDS, id) for id in ids]
            database.executemany("UPDATE jobs SET leased_until = ? WHERE id = ?", rows)

    def note_charge(self, job: Job, release: str) -> None:
        """Before the ledger is charged, so that no charge is ever seen apart from its job."""
        with self._database.writing() as database:
            if self._read(database, job.id).status == "cancelled":
                raise RefusalError(409, "The job was cancelled.", "cancelled")
            database.execute("INSERT OR IGNORE INTO charged VALUES (?, ?)", (release, job.id))

    def finish(
        self, job: Job, result: dict[str, Any] | None, problem: dict[str, Any] | None
    ) -> None:
        encoded = result and results.Encoded.of(result)
        with self._database.writing() as database:
            stored = results.store(database, encoded) if encoded else None
            released = _end(database, job, "key = NULL", stored, problem)
            # A job that ran out of memory shows as much as one that was late.
            if problem and (problem["type"] == _OVER_A_LIMIT or problem["status"] == 500):
                turns.slow_down(database, job.id, math.inf, time.time())
            elif job.began and job.delay and job.attempts == 1 and not job.problem:
                lateness = round((released - job.began) / (job.turn + job.delay))
                turns.slow_down(database, job.id, lateness, time.time())

    def put_off(self, job: Job, problem: dict[str, Any]) -> None:
        """It shows the problem, keeps its key, and is tried again when its lease lapses."""
        with self._database.writing() as database:
            _end(database, job, "attempts = attempts - 1", None, problem)

    def cancel(self, by: str, id: str, even_if_begun: bool) -> Job:
        """What a job has been charged when it is stopped would show how far it had come."""
        with self._database.writing() as database:
            row = {"id": id, "now": time.time()}
            sql = f"SELECT began FROM jobs WHERE id = :id AND {WAITING}"
            if not (job := database.execute(sql, row).fetchone()):
                raise RefusalError(409, "The job has already ended.")
            if job["began"] is not None and not even_if_begun:
                raise RefusalError(409, "The job has begun, so only a steward can cancel it.")
            _cancel(database, by, id)
            return self._read(database, id)

    def _read(self, database: sqlite3.Connection, id: str) -> Job:
        if row := database.execute(f"SELECT {_FIELDS} FROM jobs WHERE id = ?", (id,)).fetchone():
            return Job.of(row, self._database)
        raise RefusalError(404, "There is no such job.")


def cancel_all(
    database: sqlite3.Connection, by: str, user: str, tables: Collection[str] | None = None
) -> None:
    """A user's waiting jobs, or those that their quota on any of these tables would pay for."""
    sql = f"SELECT id, tables, delay FROM jobs WHERE id IN ({WAITING_IDS}) AND user = :user"
    for job in database.execute(sql, {"user": user, "now": time.time()}).fetchall():
        if tables is None or (job["delay"] and set(json.loads(job["tables"])) & set(tables)):
            _cancel(database, by, job["id"])


def _same_as(database: sqlite3.Connection, draft: Draft, now: float) -> str | None:
    row = vars(draft) | {"request": json.dumps(draft.request), "now": now}
    # With `+`, SQLite starts from the waiting jobs, and not from all of a user's or a kind's.
    same = database.execute(
        f"""SELECT id FROM jobs WHERE id IN ({WAITING_IDS})
        AND (+user, +kind, request) = (:user, :kind, :request)""",
        row,
    ).fetchone()
    return same[0] if same and not draft.request.get("fresh") else None


def _require_place(database: sqlite3.Connection, row: dict[str, Any]) -> None:
    revoked = "SELECT 1 FROM users WHERE name = :user AND revoked >= :came"
    if database.execute(revoked, row).fetchone():
        raise RefusalError(401, "Your token was revoked.")
    counts = f"SELECT count(*), total(user = :user) FROM jobs WHERE id IN ({WAITING_IDS})"
    everyones, own = database.execute(counts, row).fetchone()
    if own >= MAX_WAITING_OF_A_USER or everyones >= MAX_WAITING:
        raise RefusalError(429, "Too many jobs are waiting. Try again when some have ended.")


def _end(
    database: sqlite3.Connection, job: Job, change: str, result: str | None, problem: object
) -> float:
    released = job.release_time(time.time())
    database.execute(
        f"""UPDATE jobs SET {change}, released = ?, result = ?, problem = ?
        WHERE id = ? AND key IS NOT NULL""",
        (released, result, problem and json.dumps(problem), job.id),
    )
    return released


def _cancel(database: sqlite3.Connection, by: str, id: str) -> None:
    """A job that is done but not yet released is cancelled alike."""
    (began,) = database.execute("SELECT began FROM jobs WHERE id = ?", (id,)).fetchone()
    charge = "Nothing was charged." if began is None else "Any charge for it stands."
    problem = {"type": _CANCELLED, "title": "Conflict", "status": 409}
    problem["detail"] = f"The job was cancelled by {by}. {charge}"
    database.execute(
        """UPDATE jobs SET key = NULL, released = :now, turn_ends = min(turn_ends, :now),
        place_ends = min(place_ends, :now), result = NULL, problem = :problem WHERE id = :id""",
        {"id": id, "now": time.time(), "problem": json.dumps(problem)},
    )
    audit.record(database, by, "cancel", job=id)
