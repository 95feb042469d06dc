"""Where a server keeps its stored answers, and who may have which.

An answer's file is named for its release, and never changes. The server's records say which
releases a user may have, and no other file is opened: the time to read one would betray it.
"""

import json
import sqlite3
import time
from pathlib import Path

from tierce._io.destinations.receipts import json_object
from tierce._vault.plan_keys import plan_key
from tierce._vault.result_store import private_file


def folder_of(vault: Path, plan: str) -> Path:
    """It is apart from the steward's own answers, and holds TERMS.RELEASE.json."""
    return vault / "answers" / plan_key(plan, "served")


def releases_for(
    database: sqlite3.Connection, user: str, among: list[str], held_too: bool
) -> list[str]:
    """The user's own, the latest first, and then those that are published, the earliest first.
    A job that was cancelled has no result, and so gives none."""
    # CROSS JOIN fixes the order, so that the search starts from the few ids.
    jobs = "json_each(:ids) CROSS JOIN results ON release = value CROSS JOIN jobs ON result = hash"
    given = {"ids": json.dumps(among), "user": user, "now": time.time(), "held": held_too}
    own = database.execute(
        f"""SELECT release FROM {jobs} WHERE user = :user AND (released <= :now OR :held)
        GROUP BY release ORDER BY min(released) DESC, min(jobs.rowid) DESC""",
        given,
    )
    published = database.execute(
        f"""SELECT release FROM {jobs} CROSS JOIN publications ON publications.id = jobs.id
        ORDER BY publications.rowid""",
        given,
    )
    return list(dict.fromkeys(release for (release,) in (*own, *published)))


def copy_from_the_vault(database: sqlite3.Connection) -> None:
    """Format 1 shared its answers with the steward's commands, which can replace them."""
    vault = Path(database.execute("PRAGMA database_list").fetchone()["file"]).parents[1]
    given = {release for (release,) in database.execute("SELECT release FROM results")} - {None}
    for path in vault.glob("answers/*/*.json") if given else ():
        record = json_object(path)
        while record:
            older = record.pop("until_then", None)
            if (id := record.get("label", {}).get("id")) in given:
                place = folder_of(vault, path.parent.name) / f"{path.stem}.{id}.json"
                with private_file(place) as draft:
                    draft.write_text(json.dumps(record))
            record = older
