"""The vault: registered tables, and the ledger that all their releases are charged to."""

from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING, Any, get_args

from tierce._backends.remote.places import Place, is_remote
from tierce._client.calls import StewardsCalls
from tierce._client.job_vault import JobVault
from tierce._privacy.account import Account, unit_column
from tierce._privacy.accounting.budget import Budget
from tierce._privacy.ledger import Link, Neighbours
from tierce._schema.schema import SchemaSource, load_schema
from tierce._storage.vault_folder import vault_folders
from tierce._types import TableSource
from tierce._vault.accounts import account_for
from tierce._vault.budgets import statement
from tierce._vault.catalogue import checked_name
from tierce._vault.ledger_move import move_ledger
from tierce._vault.reports import discard_reports
from tierce.errors import InputError

# Reading, synthesis and queries each load their own libraries, when first used.
if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

    from tierce._jobs.results import Result


class Vault(JobVault, StewardsCalls):
    """A folder of confidential tables, each with a cap on what all its releases may cost.

    The folder is made by the first `add`. Any number of processes may use it at once.
    """

    def add(
        self,
        name: str,
        source: TableSource,
        *,
        schema: SchemaSource | None = None,
        table: str | None = None,
        epsilon: float | None = None,
        delta: float | None = None,
        rho: float | None = None,
        linked_to: str | None = None,
        public: bool = False,
        neighbours: Neighbours | None = None,
    ) -> None:
        """Put a table in the vault, under a cap of epsilon or of rho.

        A file, a folder of Parquet or a frame is copied. The rows behind the URL of PostgreSQL, of
        a Spark master or of Spark Connect stay where they are.

        Adding a name again replaces its rows and schema. Its cap, unit and spending stay.

        Args:
            table: With a URL, the table's name there. By default it is `name`.
            linked_to: In place of a cap, a table about the same units. The two then share one
                budget, and can be joined on the unit.
            public: It is a lookup table that anyone may see. It needs no schema and has no cap.
            neighbours: "add-remove" by default. "replace-one" serves `topdown` alone, and allows
                an exact total. "node" serves `network` alone, under node privacy.

        >>> vault = tierce.Vault("store")
        >>> vault.add("town", "town.csv", schema="town.toml", epsilon=3)
        >>> vault.tables()
        ['people', 'town']
        """
        from tierce._io.intake.spool import Spool
        from tierce._vault.links import Links
        from tierce._vault.sources import conformer_of, look_over, read_public

        name, cap = checked_name(name), None
        if not (epsilon is None and delta is None and rho is None):
            cap = Budget.of(epsilon, delta, rho).as_total()
        if (cap is not None) + (linked_to is not None) + bool(public) > 1:
            raise InputError("A table has a cap, or is linked to another, or is public. Give one.")
        if neighbours not in (None, *get_args(Neighbours)):
            raise InputError("Give neighbours as add-remove, replace-one or node.")
        if neighbours and (public or linked_to is not None):
            raise InputError("Only a table with a cap of its own has neighbours to choose.")
        if is_remote(source) and public:
            raise InputError("A public table is copied into the vault. Give it as a file or frame.")
        if table is not None and not is_remote(source):
            raise InputError("Name a table only with the URL of PostgreSQL or Spark.")
        account = self._find_account(name)
        if public:
            if account:
                raise InputError(f"{name} is confidential. Give the public table another name.")
            rows, facts = read_public(source, schema)
            with vault_folders(self._path):
                self._catalogue.store(name, None, rows, facts)
            return
        if schema is None:
            raise InputError("A confidential table needs a schema. Draft one with `tierce schema`.")
        if not account and name in self.tables():
            raise InputError(f"{name} is public. Add it as public, or choose another name.")
        facts = load_schema(schema)
        if neighbours == "node" and not facts.unit:
            facts = load_schema(facts, {"unit": False})
        owner = None if linked_to is None else self._account(checked_name(linked_to))
        unit = unit_column(facts)
        account = account_for(self._ledger, name, account, owner, unit, cap, neighbours)
        links = partial(Links, self._catalogue, name, account.name, tell=self._tell)
        if is_remote(source):
            facts = look_over(place := Place.of(source, table or name), facts)
            links(facts).check_at(place)
            with vault_folders(self._path):
                self._open(name, account)
                self._catalogue.store(name, account.name, place, facts)
            return
        conformer = conformer_of(source, facts, outside := Spool(), compact=True, in_groups=True)
        with (
            vault_folders(self._path),
            self._catalogue.storing(name, account.name, conformer.schema, outside=outside) as keep,
        ):
            with links(conformer.schema).checking(keep) as checked_keep:
                self._tell(conformer.notes(checked_keep))
            self._open(name, account)

    def withdraw(self, name: str) -> None:
        """Delete the vault's copy of a table's rows, so that nothing more can be asked of it.

        Its releases stay. So do its cap, unit and spending, which hold if the name is added again.
        A server's confidential reports on those releases are deleted.

        >>> vault = tierce.Vault("store")
        >>> vault.add("spare", "town.csv", schema="town.toml", epsilon=3)
        >>> vault.withdraw("spare")
        >>> "spare" in vault.tables()
        False
        """
        if (name := checked_name(name)) not in self.tables() and not self._was_added(name):
            raise InputError(f"The vault {self._path} has no table named {name}.")
        self._catalogue.withdraw(name)
        discard_reports(self._path, [name])

    def tables(self) -> list[str]:
        """The names of the tables, confidential and public."""
        return self._catalogue.names()

    def budget(self, name: str) -> dict[str, Any]:
        """The table's cap, what has been spent and what remains, and every charge.

        >>> tierce.Vault("store").budget("people")["remaining"]["rho"]
        1.0
        """
        return statement(self._account(checked_name(name)))

    def fetch(self, id: str) -> "Result | list[Result] | BaseEstimator":
        """A result that was paid for, again and for free, by the `id` that `budget` lists.

        It is what the paid call gave. Several copies, or a batch's answers, come as a list.

        >>> vault = tierce.Vault("store")
        >>> answer = vault.query("SELECT COUNT(*) FROM people", epsilon=0.5)
        >>> vault.fetch(answer.label.id).rows == answer.rows
        True
        """
        found = self._fetch(id)
        return found.as_estimator() if hasattr(found, "as_estimator") else found

    def move_ledger(self, url: str) -> dict[str, Any]:
        """Keep the ledger in a PostgreSQL database, so that copies of the vault share its budgets.

        Other processes may go on meanwhile, and it is safe to repeat. Gives the `ledger`'s address,
        its `tables`, the number of `charges_added` to it, and the tables that are `overspent`.
        """
        return move_ledger(self._ledger_path, url)

    def __repr__(self) -> str:
        return f"Vault({str(self._path)!r})"

    def _fetch(self, id: str) -> Any:
        from tierce._client.fetching import checked_id, fetched

        with closing(self._opened()) as tables:
            if (result := fetched(tables, id := checked_id(id))) is not None:
                return result
        accounts = self._ledger.accounts() if self._ledger.exists() else {}
        if any(self._ledger.has_charged(name, id) for name in accounts):
            raise InputError(
                f"{id} was charged, but this vault has no result of it. Its job is still running, "
                "or was cut short."
            )
        raise InputError(f"The vault {self._path} has no release {id}. `tierce budget` lists them.")

    def _tell(self, notes: list[str]) -> None:
        from tierce._vault.sources import tell

        tell(notes)

    def _open(self, name: str, account: Account) -> None:
        if account.linked_unit:
            self._ledger.open_link(name, Link(account.name, account.linked_unit))
        else:
            self._ledger.open_account(name, account.terms)
