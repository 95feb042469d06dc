"""As much of a vault as runs a job. A command needs no more, and so loads no other job."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from tierce._jobs.job import Job
from tierce._privacy.account import Account, unit_column
from tierce._privacy.ledger import Ledger
from tierce._storage.files import StrPath, clear_up
from tierce._storage.vault_folder import check_vault_path, make_private
from tierce._vault.accounts import require_same
from tierce._vault.catalogue import Catalogue, Entry
from tierce._vault.spending import report_charging, watch_spending
from tierce.errors import InputError, _StorageInputError

if TYPE_CHECKING:
    from tierce._vault.tables import VaultTables


class JobVault:
    _regroups_for_jobs = True

    def __init__(self, path: StrPath) -> None:
        self._path = Path(path)
        check_vault_path(self._path)
        make_private(self._path)
        clear_up(self._path / "tables")  # a killed `add` leaves rows there
        self._ledger_path = self._path / "ledger.sqlite"
        self._ledger = Ledger(self._ledger_path)
        self._catalogue = Catalogue(self._path / "tables")

    def _run(self, job: Job[Any]) -> Any:
        """If the job fails, its error says what was charged."""
        from tierce._jobs.outcome import charges_told
        from tierce._jobs.runner import run

        with watch_spending() as spending:
            try:
                tables = self._opened()
                tables.regroups = self._regroups_for_jobs and not job.dry_run
                return run(job, tables)
            except (Exception, KeyboardInterrupt) as error:
                for line in charges_told(spending, self._path):
                    error.add_note(line)
                raise

    def _opened(self) -> "VaultTables":
        from tierce._vault.answer_store import AnswerStore
        from tierce._vault.result_store import ResultStore
        from tierce._vault.tables import VaultTables

        store = AnswerStore(ResultStore(self._path))
        return VaultTables(self._catalogue, self._charged_for, self._was_added, store)

    def _was_added(self, name: str) -> bool:
        return name in self._expected_tables()

    def _expected_tables(self) -> set[str]:
        return set(self._ledger.expected_tables()) - self._catalogue.withdrawn()

    def _find_account(self, name: str) -> Account | None:
        """The one that pays for a table, if the table is confidential and was ever added."""
        if self._ledger.exists() and (payer := self._ledger.payer(name)):
            return Account(self._ledger, *payer, before_charge=report_charging)
        # Tables are read before the ledger is asked again: one that is stored meanwhile has its
        # account by then.
        others = [] if self._ledger.exists() else self._catalogue.names()
        confidential = list(filter(self._catalogue.is_confidential, [name, *others]))
        if self._ledger.exists():
            if payer := self._ledger.payer(name):
                return Account(self._ledger, *payer, before_charge=report_charging)
            confidential = [each for each in confidential if each == name]
        if confidential:
            raise _StorageInputError(
                f"The ledger has lost {confidential[0]}. Restore {self._ledger_path}."
            )
        return None

    def _account(self, name: str) -> Account:
        if account := self._find_account(name):
            return account
        if name in (names := self._catalogue.names()):
            raise InputError(f"{name} is public, so it has no budget and needs no protection.")
        known = f"It has {', '.join(names)}." if names else "Add one first."
        raise InputError(f"The vault {self._path} has no table named {name}. {known}")

    def _charged_for(self, name: str, entry: Entry) -> Account:
        """The very file that will be read must agree with the ledger."""
        account = self._account(name)
        if entry.account != account.name:
            raise InputError(f"The file of {name} is another table's. Add the table again.")
        require_same(name, account, unit_column(entry.schema))
        return account
