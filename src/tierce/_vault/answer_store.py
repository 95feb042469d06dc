"""A vault's released answers: answers/PLAN/TERMS.json. They hold nothing confidential.

PLAN stands for the query's plan and its tables' versions, and TERMS for the budget and options.
Neither comes from the rows, so two neighbouring tables find the same answers stored.
"""

import json
import re
import shutil
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from tierce._io.destinations.receipts import json_object
from tierce._vault.json_pieces import json_pieces
from tierce._vault.plan_keys import plan_key
from tierce._vault.result_store import ResultStore, private_file
from tierce.errors import InputError, _StorageInputError

FORMAT = 1
Record = dict[str, Any]
_LEADING_ID = re.compile(rb'\{"format": \d+, "label": \{[^{}]*?"id": "(\w+)"')


class AnswerStore:
    is_shared = False  # if so, an answer is given in its asker's words, and never in earlier ones

    def __init__(self, results: ResultStore) -> None:
        self.results, self.folder = results, results.vault / "answers"

    def find(self, plan: str, terms: str) -> Record | None:
        path = self.folder / plan / f"{terms}.json"
        return released(read_record(path)) if path.exists() else None

    def all_of(self, plan: str) -> list[Record]:
        return _all_released(sorted((self.folder / plan).glob("*.json")))

    def with_id(self, id: str) -> list[Record]:
        """A release's answers, which are several for a batch. Every stored answer is searched."""
        replaced = self.results.path_of(id).parent.glob("*.json")
        found = {path.stem: path for path in replaced}
        for path in sorted(self.folder.glob("*/*.json")):
            if id.encode() in path.read_bytes():
                found.setdefault(path.parent.name, path)
        # A server has its own copy of each answer that it gave under 0.1.0.
        copies = {plan_key(plan, "served") for plan in found}
        records = _all_released(path for plan, path in found.items() if plan not in copies)
        return [record for record in records if record["label"]["id"] == id]

    def make_room(self) -> None:
        self.results.make_room(self.folder.name)

    def keep(self, plan: str, terms: str, record: Record) -> None:
        path = self.folder / plan / f"{terms}.json"
        with self.results.after_payment():
            id = _id_in(path)
            if id and not self.results.has(id):  # this file is all that there is of it
                with private_file(self.results.path_of(id, f"{plan}.json")) as draft:
                    shutil.copyfile(path, draft)
            with private_file(path) as draft, draft.open("w", encoding="ascii") as file:
                file.writelines(json_pieces({"format": FORMAT, "label": record["label"], **record}))


def _id_in(path: Path) -> str | None:
    """A label that comes first gives its id without a large answer being read."""
    with suppress(OSError), path.open("rb") as file:
        if found := _LEADING_ID.match(file.read(1000)):
            return found[1].decode()
    id: str | None = json_object(path).get("label", {}).get("id")
    return id


def with_settings(label: Record, settings: dict[str, Any]) -> Record:
    public = label["treated_as_public"]
    return label | {"treated_as_public": public | {"settings": public["settings"] | settings}}


def released(record: Record | None) -> Record | None:
    """A server holds an answer back until its release time. Till then, any older one stands."""
    while record and record.get("held_until", 0) > time.time():
        record = record.get("until_then")
    return record and record | {"until_then": None}


def _all_released(paths: Iterable[Path]) -> list[Record]:
    return list(filter(None, map(released, map(read_record, paths))))


def read_record(path: Path) -> Record:
    try:
        record: Record = json.loads(path.read_bytes())
        found = record["format"]
    except (OSError, ValueError, KeyError, TypeError):
        raise _StorageInputError(
            f"The stored answer {path} is damaged. Restore it, or delete it and pay for a new one."
        ) from None
    if found != FORMAT:
        raise InputError(f"{path} has format {found}. Upgrade Tierce.")
    return record
