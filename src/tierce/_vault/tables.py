"""Where a request's tables come from: a vault, or sources that keep no ledger."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

import pyarrow as pa
import pyarrow.parquet as pq

from tierce._backends.remote.places import RemoteSession
from tierce._backends.sessions import Stored
from tierce._privacy.account import Account
from tierce._relations.relation import Relation, tables_in
from tierce._schema.schema import Schema, SchemaSource, load_schema
from tierce._sql.rows import PublicTable, nearest
from tierce._vault.answer_store import AnswerStore
from tierce._vault.catalogue import Catalogue, Entry, checked_name
from tierce.errors import InputError

if TYPE_CHECKING:
    from tierce._vault.sources import TakenIn

DATA = "data"
Finder = Callable[[str], Schema | PublicTable]


class Tables(Protocol):
    """Only `rows` and `file` reach confidential rows, and only the runner calls them."""

    store: AnswerStore | None

    def find(self, name: str) -> Schema | PublicTable: ...

    def account(self, names: list[str]) -> Account | None: ...

    def versions(self, names: list[str]) -> dict[str, str]: ...

    def is_remote(self, names: list[str]) -> bool:
        """Whether the rows are in a database, where they can change under one version."""
        ...

    def rows(self, names: list[str]) -> dict[str, Stored]: ...

    def file(self, name: str) -> pq.ParquetFile | pa.Table: ...

    def close(self) -> None: ...


def names_in(relations: Iterable[Relation]) -> list[str]:
    return list({table.name: None for relation in relations for table in tables_in(relation)})


def confidential_schema(tables: Tables, name: str) -> Schema:
    if not isinstance(schema := tables.find(checked_name(name)), Schema):
        raise InputError(f"{name} is public, so it has no budget and needs no protection.")
    return schema


def with_lookups(find: Finder, lookups: Mapping[str, Any] | None) -> Finder:
    if not isinstance(lookups or {}, Mapping):
        raise InputError("Give lookups as a dict from each table's name to its file or frame.")
    public = {}
    for name, source in (lookups or {}).items():
        from tierce._vault.sources import as_lookup, read_public  # slow to load, and seldom needed

        public[checked_name(name)] = as_lookup(*read_public(source))
    return lambda name: public.get(name) or find(name)


class VaultTables(ExitStack):
    """Each table is opened once, so a request sees one version of it."""

    regroups = False  # whether a table of format 1 is upgraded first

    def __init__(
        self,
        catalogue: Catalogue,
        account_of: Callable[[str, Entry], Account],
        was_added: Callable[[str], bool],
        store: AnswerStore,
    ) -> None:
        super().__init__()
        self._catalogue, self._account_of, self._was_added = catalogue, account_of, was_added
        self._entries: dict[str, Entry] = {}
        self._sessions: dict[str, RemoteSession] = {}
        self.store: AnswerStore | None = store

    def find(self, name: str) -> Schema | PublicTable:
        if name not in self._entries:
            if name not in (names := self._catalogue.names()):
                if self._was_added(name):
                    self.enter_context(self._catalogue.opened(name))  # it says what is wrong
                if name in self._catalogue.withdrawn():
                    raise InputError(f"The table {name} has been withdrawn by its steward.")
                advice = nearest(name, names) if names else "Add one first."
                raise InputError(f"The vault has no table named {name}. {advice}")
            if self.regroups:
                self._catalogue.regroup(name)
            self._entries[name] = self.enter_context(self._catalogue.opened(name))
        if (entry := self._entries[name]).account:
            return entry.schema
        from tierce._vault.sources import as_lookup

        return as_lookup(entry.read(), entry.schema)

    def account(self, names: list[str]) -> Account:
        accounts = [self._account_of(name, self._entries[name]) for name in names]
        if len({account.name for account in accounts}) > 1:
            raise InputError(
                f"{' and '.join(names)} have separate budgets, so one request cannot read them "
                "together. If they are about the same units, add one as linked to the other."
            )
        units = [unit for name in names if (unit := self._entries[name].schema.unit)]
        if len({unit.ids for unit in units}) > 1:
            raise InputError(
                f"{' and '.join(names)} need the same setting for ids, or a person could count as "
                "two. Add them again with one --ids, or one ids in their schemas' unit."
            )
        return accounts[0]

    def versions(self, names: list[str]) -> dict[str, str]:
        return {name: self._entries[name].version for name in names}

    def rows(self, names: list[str]) -> dict[str, Stored]:
        return {name: self._stored(self._entries[name]) for name in names}

    def is_remote(self, names: list[str]) -> bool:
        return any(self._entries[name].place for name in names)

    def has_format_1(self, names: list[str]) -> bool:
        return any(self._entries[name].added_as == 1 for name in names)

    def file(self, name: str) -> pq.ParquetFile:
        return self._entries[name].file

    def _stored(self, entry: Entry) -> Stored:
        if not (place := entry.place):
            return Stored(entry.schema, entry.path, entry.names, entry.is_grouped)
        from tierce._io.intake.remote import located

        if place.url not in self._sessions:
            self._sessions[place.url] = self.enter_context(place.session())
        return located(self._sessions[place.url], place, entry.schema)


class OneSource(ExitStack):
    """A file, folder or frame, as the table `data`."""

    store: AnswerStore | None = None
    only: Collection[str] | None = None  # the columns that will be read, if that is known

    def __init__(self, source: Any, schema: SchemaSource | None) -> None:
        super().__init__()
        self._source, self._schema = source, load_schema(schema)

    def find(self, name: str) -> Schema | PublicTable:
        if name != DATA:
            raise InputError(f"There is no table {name}. The source is the table {DATA}.")
        # Only a schema that lists no columns needs the source, to check a request against.
        return self._schema if self._schema.columns else self.taken_in.table.schema

    def account(self, names: list[str]) -> None:
        return None

    def versions(self, names: list[str]) -> dict[str, str]:
        return {}

    def is_remote(self, names: list[str]) -> bool:
        return False

    def rows(self, names: list[str]) -> dict[str, Stored]:
        return {DATA: self.taken_in.table}

    def file(self, name: str) -> pq.ParquetFile | pa.Table:
        rows = self.rows([name])[name].rows
        return self.enter_context(pq.ParquetFile(rows)) if isinstance(rows, str) else rows

    def close(self) -> None:
        """Let the rows go."""
        super().close()
        vars(self).pop("taken_in", None)

    @cached_property
    def taken_in(self) -> "TakenIn":
        from tierce._vault.sources import TakenIn

        return TakenIn(self._source, self._schema, self.only)


class SeveralSources(ExitStack):
    """Files or frames about the same units, each under its own name."""

    store: AnswerStore | None = None

    def __init__(self, sources: Mapping[str, OneSource]) -> None:
        super().__init__()
        self._sources = sources
        for each in sources.values():
            self.callback(each.close)

    def find(self, name: str) -> Schema | PublicTable:
        with _naming(name):
            return self._sources[name].find(DATA)

    def account(self, names: list[str]) -> None:
        return None

    def versions(self, names: list[str]) -> dict[str, str]:
        return {}

    def is_remote(self, names: list[str]) -> bool:
        return False

    def rows(self, names: list[str]) -> dict[str, Stored]:
        found = {}
        for name in names:
            with _naming(name):
                found[name] = self._sources[name].rows([DATA])[DATA]
        return found

    def file(self, name: str) -> pq.ParquetFile | pa.Table:
        with _naming(name):
            return self._sources[name].file(DATA)


@contextmanager
def _naming(table: str) -> Iterator[None]:
    """Intake's errors speak of one source, and need not say which."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"In {table}: {error}") from None


class TypedRows(OneSource):
    """Rows that already fit their schema, and so need no intake."""

    def __init__(self, rows: pa.Table, schema: SchemaSource) -> None:
        super().__init__(None, schema)
        self._rows = rows

    def rows(self, names: list[str]) -> dict[str, Stored]:
        return {DATA: Stored(self._schema, self._rows, self._rows.column_names)}
