"""The tables of the server's state: those of format 1, and the changes that make each later one.

A new file goes through the same steps as an old one, so the two cannot come to differ.
"""

import sqlite3
from collections.abc import Callable

from tierce._server.state.answers import copy_from_the_vault
from tierce._server.state.results import move_out_of_jobs

_REFUSE = "BEGIN SELECT RAISE(ABORT, 'this record is permanent'); END"
_FORMAT_1 = [
    "CREATE TABLE users (name TEXT PRIMARY KEY, role TEXT NOT NULL)",
    """CREATE TABLE secrets (hash TEXT PRIMARY KEY, user TEXT NOT NULL REFERENCES users,
        kind TEXT NOT NULL, expires REAL NOT NULL)""",
    """CREATE TABLE jobs (id TEXT PRIMARY KEY, user TEXT NOT NULL, kind TEXT NOT NULL,
        request TEXT NOT NULL, tables TEXT NOT NULL, created REAL NOT NULL, delay REAL NOT NULL,
        key BLOB, attempts INTEGER NOT NULL DEFAULT 0, leased_until REAL NOT NULL DEFAULT 0,
        released REAL, result TEXT, problem TEXT)""",
    "CREATE INDEX jobs_by_user ON jobs (user, created)",
    "CREATE INDEX jobs_by_release ON jobs (released)",
    "CREATE INDEX jobs_to_run ON jobs (created) WHERE key IS NOT NULL",
    """CREATE TABLE requests (id TEXT PRIMARY KEY, user TEXT NOT NULL, kind TEXT NOT NULL,
        subject TEXT NOT NULL, reason TEXT NOT NULL, created REAL NOT NULL,
        status TEXT NOT NULL DEFAULT 'pending', decided_by TEXT, comment TEXT)""",
    """CREATE TABLE publications (id TEXT PRIMARY KEY REFERENCES jobs, title TEXT NOT NULL,
        approved_by TEXT NOT NULL, published REAL NOT NULL, sha256 TEXT NOT NULL)""",
    "CREATE TABLE audit (position INTEGER PRIMARY KEY, entry TEXT NOT NULL, hash TEXT NOT NULL)",
    *(
        f"CREATE TRIGGER no_{action}_on_{table} BEFORE {action} ON {table} {_REFUSE}"
        for action in ("update", "delete")
        for table in ("publications", "audit")
    ),
]

# Format 2, by the module that uses each change.
_JOBS_2: list[str | Callable[[sqlite3.Connection], None]] = [
    "ALTER TABLE jobs ADD turn REAL NOT NULL DEFAULT 0",
    "ALTER TABLE jobs ADD began REAL",
    "ALTER TABLE jobs ADD turn_ends REAL",
    "ALTER TABLE jobs ADD place_ends REAL",
    "ALTER TABLE jobs ADD slowed REAL",
    "ALTER TABLE jobs ADD price TEXT",
    "UPDATE jobs SET began = created",
    "CREATE INDEX jobs_by_time ON jobs (created)",
    "CREATE INDEX jobs_by_turn ON jobs (turn_ends)",
    "CREATE INDEX jobs_by_place ON jobs (place_ends)",
    "CREATE INDEX jobs_by_users_turn ON jobs (user, turn_ends)",
    "CREATE INDEX jobs_slowed ON jobs (user) WHERE slowed IS NOT NULL",
    "CREATE INDEX jobs_by_kind ON jobs (kind, created)",
    """CREATE TABLE results (hash TEXT PRIMARY KEY, release TEXT, format INTEGER NOT NULL,
        kind TEXT NOT NULL, size INTEGER NOT NULL, public BLOB NOT NULL, state BLOB NOT NULL)""",
    "CREATE TABLE pieces (hash TEXT PRIMARY KEY, text BLOB NOT NULL)",
    "CREATE TABLE charged (release TEXT PRIMARY KEY, job TEXT NOT NULL REFERENCES jobs)",
    "CREATE INDEX charged_by_job ON charged (job)",
    move_out_of_jobs,
    "CREATE INDEX results_by_release ON results (release)",
    "CREATE INDEX jobs_by_result ON jobs (result, user)",
    copy_from_the_vault,
]

_USERS_2 = [
    "ALTER TABLE users ADD revoked REAL",
    "CREATE TABLE allowances (user TEXT PRIMARY KEY, day INTEGER NOT NULL, used INTEGER NOT NULL)",
]

_APPROVALS_2: list[str] = []

_DRAFTS_2 = [
    """CREATE TABLE drafts (id TEXT PRIMARY KEY, user TEXT NOT NULL, page TEXT NOT NULL,
        fields TEXT NOT NULL, shown TEXT NOT NULL)""",
    "CREATE INDEX drafts_by_user ON drafts (user)",
]

_BASELINES_2 = [
    """CREATE TABLE baselines (key TEXT PRIMARY KEY, user TEXT NOT NULL, request TEXT NOT NULL,
        made REAL NOT NULL, content TEXT NOT NULL)""",
]

STEPS = (_FORMAT_1, [*_JOBS_2, *_USERS_2, *_APPROVALS_2, *_DRAFTS_2, *_BASELINES_2])
