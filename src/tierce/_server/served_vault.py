"""The vault as one user may use it: under a grant, and for one job."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from tierce._backends.sessions import Stored
from tierce._client.vault import Vault
from tierce._jobs.job import Job as JobDescription
from tierce._jobs.plan import Plan
from tierce._jobs.runner import run
from tierce._privacy.account import Account
from tierce._privacy.noise import entropy
from tierce._schema.schema import Schema
from tierce._server import charges
from tierce._server.limits import Seconds, seconds_for
from tierce._server.problems import RefusalError
from tierce._server.served_stores import OwnAnswers, ServedResults
from tierce._server.state.database import Database
from tierce._server.state.jobs import Job, Jobs
from tierce._sql.rows import PublicTable
from tierce._vault.answer_store import AnswerStore
from tierce._vault.catalogue import Entry, checked_name
from tierce._vault.reports import discard_reports
from tierce._vault.spending import report_charging
from tierce._vault.tables import VaultTables
from tierce.errors import BudgetError, InputError, TierceError

_SOFTWARE = version("tierce")


class WouldReadError(Exception):
    """A request has passed every check on public facts, and no stored answer will do."""


class Planned(NamedTuple):
    """What a request that no stored answer serves would take."""

    price: dict[str, Any]
    shortfall: str | None
    seconds: Seconds


class ServedVault(Vault):
    """With no job, it stops short of any charge and any row.

    Args:
        user: Whose quota pays. A steward's release has none, and no limit on its work.
    """

    _regroups_for_jobs = False  # it takes a time that depends on the rows

    def __init__(self, path: Path, user: str | None = None, job: Job | None = None) -> None:
        super().__init__(path)
        self._user, self._job = user, job
        self.versions: dict[str, str] = {}
        self._granted: set[str] = set()
        self.notes = 0
        self.is_live = False
        self.planned: Planned | None = None

    @cached_property
    def database(self) -> Database:
        return self._job.database if self._job else Database(self._path)

    def account(self, name: str) -> Account:
        return self._account(checked_name(name))

    def accounts(self, withdrawn_too: bool = False) -> list[Account]:
        """Those that pay for this vault's tables."""
        names = {*self.tables(), *(self._catalogue.withdrawn() if withdrawn_too else ())}
        owners = self._ledger.tables() if self._ledger.exists() else {}
        return list(map(self._account, sorted({owners[n] for n in names if n in owners})))

    @contextmanager
    def entry(self, name: str) -> Iterator[Entry]:
        if name not in self.tables():
            raise RefusalError(404, "There is no such table.")
        with self._catalogue.opened(name) as entry:
            yield entry

    def check_health(self) -> None:
        for name in {*self.tables(), *self._expected_tables()}:
            with self._catalogue.opened(name) as entry:
                if entry.account:
                    self._charged_for(name, entry)

    def damaged(self) -> list[str]:
        """The tables that are lost, or cannot be opened."""
        names = {*self.tables(), *self._expected_tables()}
        for name in self.tables():
            with suppress(InputError), self._catalogue.opened(name):
                names.discard(name)
        return sorted(names)

    def discard_late_reports(self) -> None:
        """After writing one, since its table may have been withdrawn meanwhile."""
        discard_reports(self._path, self._catalogue.withdrawn())

    def regroup(self) -> list[str]:
        """Before any request is taken. Gives the steward a message for each damaged table."""
        messages = []
        for name in self.tables():
            try:
                self._catalogue.regroup(name)
            except InputError as error:
                messages.append(str(error))
        return messages

    def tables_over(self, rows: int) -> Iterator[str]:
        """For the steward alone. A table that cannot be opened is left to `check_health`."""
        for name in self.tables():
            with suppress(InputError), self._catalogue.opened(name) as entry:
                if entry.account and entry.file.metadata.num_rows > rows:
                    yield name

    def pin(self, name: str, entry: Entry) -> None:
        """A job's noise must never meet other rows, or other code."""
        self.versions[name] = f"{entry.version} {_SOFTWARE}"
        if self._job and self._job.tables.get(name) != self.versions[name]:
            raise RefusalError(
                409, f"{name} or the server changed while the job waited. Ask again."
            )
        if self._job and entry.place:
            # Rows in a database can change unseen, so each run has its own noise and charge.
            self.is_live = True
            entropy.bind(secrets.token_hex())
            if self._job.attempts > 1:
                raise TierceError("The job was cut short. Any charge for it stands. Ask again.")

    def _run(self, job: JobDescription[Any]) -> Any:
        if not self._job:
            found = run(job, self._opened(), self._screen)
            if job.dry_run and self.planned:
                return found | {"fits": not self.planned.shortfall}
            return found
        try:
            return super()._run(job)
        except BudgetError as error:
            if self._user and "left of a quota" not in str(error):
                raise BudgetError(f"{charges.TABLE_IS_SHORT} Any charge stands.") from None
            raise

    def _screen(self, plan: Plan[Any]) -> None:
        assert plan.account
        seconds = seconds_for(plan) if self._user else Seconds(0, 0)
        plan.pricing.check(plan.account)
        shortfall = charges.shortfall(self, plan.account, plan.pricing.cost(plan.account))
        self.planned = Planned(charges.price_of(plan), shortfall, seconds)

    def _charged_for(self, name: str, entry: Entry) -> Account:
        account = super()._charged_for(name, entry)
        self.require_grant(name)
        self.pin(name, entry)
        if not (job := self._job):
            return replace(account, user=self._user)

        def before_charge(charged: Account, release: str) -> None:
            Jobs(self.database).note_charge(job, release)
            report_charging(charged, release)

        return replace(account, user=self._user, is_resumable=True, before_charge=before_charge)

    def require_grant(self, name: str) -> None:
        """Once a request, since the charge checks the quota again."""
        if self._user and name not in self._granted and (account := self._find_account(name)):
            quota = self._ledger.quotas(account.name).get(self._user)
            if not (quota and quota.amount):
                raise RefusalError(403, f"You have no grant on {name}. Ask for a budget.", "grant")
            self._granted.add(name)

    def _opened(self) -> VaultTables:
        results = ServedResults(self._path, self._job)
        store = (
            OwnAnswers(results, self.database, self._user) if self._user else AnswerStore(results)
        )
        parts = self._catalogue, self._charged_for, self._was_added, store
        return VaultTables(*parts) if self._job else _Unread(self.require_grant, *parts)

    def _tell(self, notes: list[str]) -> None:
        """Notes quote cells, so they are only counted."""
        self.notes += len(notes)


class _Unread(VaultTables):
    def __init__(self, require_grant: Callable[[str], None], *parts: Any) -> None:
        super().__init__(*parts)
        self._require_grant = require_grant

    def find(self, name: str) -> Schema | PublicTable:
        """The grant is checked as soon as a table is named, before any work on the request."""
        if isinstance(found := super().find(name), Schema):
            self._require_grant(name)
        return found

    def rows(self, names: list[str]) -> dict[str, Stored]:
        raise WouldReadError
