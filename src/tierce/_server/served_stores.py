"""The vault's stores as a server's job uses them. A user's work is their own until published."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tierce._server.state.answers import folder_of, releases_for
from tierce._server.state.database import Database
from tierce._server.state.jobs import Job
from tierce._vault.answer_store import AnswerStore, Record, read_record
from tierce._vault.result_store import ResultStore


class ServedResults(ResultStore):
    """No job waits for another or shares its release, which would tell of that other's work."""

    def __init__(self, vault: Path, job: Job | None) -> None:
        super().__init__(vault)
        self.job = job

    @contextmanager
    def turn(self, key: str) -> Iterator[None]:
        yield

    @contextmanager
    def after_payment(self) -> Iterator[None]:
        """A job whose result cannot be kept is run again later, with the same noise."""
        yield

    def remember(self, key: str, id: str) -> None:
        pass

    def recall(self, key: str, overlapping: bool = False) -> None:
        return None

    def held_until(self) -> float | None:
        return self.job.release_time(time.time()) if self.job else None


class OwnAnswers(AnswerStore):
    """The answers that one user may have. Of two to one request, the first of `releases_for`."""

    is_shared = True

    def __init__(self, results: ServedResults, state: Database, user: str) -> None:
        super().__init__(results)
        self._state, self._user = state, user
        # A job sees all its user's earlier answers, so its cost does not show when it ran.
        self._sees_held = results.job is not None

    def find(self, plan: str, terms: str) -> Record | None:
        path = self._paths(plan).get(terms)
        return read_record(path) if path else None

    def all_of(self, plan: str) -> list[Record]:
        return list(map(read_record, self._paths(plan).values()))

    def keep(self, plan: str, terms: str, record: Record) -> None:
        folder, name = folder_of(self.results.vault, plan), f"{terms}.{record['label']['id']}"
        super().keep(folder.name, name, record | {"held_until": self.results.held_until()})

    def _paths(self, plan: str) -> dict[str, Path]:
        """By their terms."""
        found = defaultdict(list)
        for path in folder_of(self.results.vault, plan).glob("*.json"):
            terms, _, id = path.stem.partition(".")
            found[id].append((terms, path))
        with self._state.reading() as database:  # even for none, so that it takes as long
            allowed = releases_for(database, self._user, list(found), self._sees_held)
        return {terms: path for id in reversed(allowed) for terms, path in found[id]}
