"""The synthetic sides of validations, each kept until no job waits for it."""

import json
import sqlite3
import time
from typing import Any

from tierce._server.state.database import Database
from tierce._server.state.jobs import WAITING_IDS, Draft

_UNTIL_A_JOB_IS_ADDED = 300  # seconds; far more than a planner has
# A job waits until its release time, so the deletion does not show when its work was done.
_UNNEEDED = f"""FROM baselines WHERE made < :now - {_UNTIL_A_JOB_IS_ADDED} AND NOT EXISTS (
    SELECT 1 FROM jobs WHERE id IN ({WAITING_IDS})
    AND +jobs.user = baselines.user AND jobs.request = baselines.request)"""


def keep(database: sqlite3.Connection, key: str, draft: Draft, content: str) -> None:
    row = (key, draft.user, json.dumps(draft.request), time.time(), content)
    database.execute("INSERT OR REPLACE INTO baselines VALUES (?, ?, ?, ?, ?)", row)


def load(state: Database, key: str) -> Any:
    with state.reading() as database:
        found = database.execute("SELECT content FROM baselines WHERE key = ?", (key,)).fetchall()
    return json.loads(found[0]["content"])


def sweep(state: Database) -> None:
    with state.reading() as database:
        if not database.execute(f"SELECT 1 {_UNNEEDED}", {"now": time.time()}).fetchone():
            return
    with state.writing() as database:
        database.execute(f"DELETE {_UNNEEDED}", {"now": time.time()})
