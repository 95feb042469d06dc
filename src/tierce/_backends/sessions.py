"""Where a table's rows are, and what a backend asks of the system that holds them."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from typing import Any, Protocol

import pyarrow as pa

from tierce._relations.dialects.base import Dialect
from tierce._relations.scalar import TRUE, Scalar, all_of
from tierce._schema.schema import Schema
from tierce._storage.parquet import CheckedFile
from tierce.errors import TierceError


@dataclass(frozen=True)
class StoredKey:
    """A unit's column in which two cells are equal exactly if their ids are. A database can group
    by it as it is stored, and so use an index."""

    field: str
    kind: str  # keys of one kind can be compared, and equal ones have the same id
    id_in: Callable[[str], Scalar]  # the id of a key that is in this field
    is_in_order: Callable[[Sequence[str]], bool]  # whether these columns come cheaply in its order


@dataclass(frozen=True)
class Scan:
    """A table's rows after FROM, and each column of its schema as a plan sees it."""

    source: str
    values: Mapping[str, Scalar]  # the unit's is among them
    required: Mapping[str, Scalar]  # whether a row has the unit, or a value that it must have
    key: StoredKey | None = None

    def is_whole(self, names: Iterable[str]) -> Scalar:
        return all_of(*(self.required.get(name, TRUE) for name in names))


class Statement(Protocol):
    """One query, as it is written and run. It gives all of its result, or raises."""

    @property
    def dialect(self) -> Dialect: ...

    def scan(self, table: "Stored") -> Scan: ...

    def public(self, table: pa.Table) -> str:
        """A SELECT of these public rows. Their columns' names must not come from a user."""
        ...

    def rows(self, sql: str) -> list[tuple[Any, ...]]: ...

    def batches(self, sql: str) -> Iterator[list[tuple[Any, ...]]]:
        """The same rows, in parts. They must all be taken before the statement ends."""
        ...

    def columns(self, sql: str) -> pa.Table: ...


class Session(Protocol):
    def statement(self) -> AbstractContextManager[Statement]: ...


@dataclass(frozen=True)
class Remote:
    """A table of an open session, and the kind of each of its columns."""

    session: Session
    source: str
    kinds: Sequence[str]


@dataclass(frozen=True)
class Stored:
    """Rows, the path of their Parquet file, or their table elsewhere; and its columns in order."""

    schema: Schema
    rows: pa.Table | str | Remote
    names: Sequence[str]
    is_grouped: bool = False  # as `streaming.layout` describes, with more columns after `names`
    # Each part's last column, once it is read. It takes a bit a row, and is slow to decode.
    marks: dict[int, pa.ChunkedArray] = field(default_factory=dict, init=False, repr=False)
    _verified: set[str] = field(default_factory=set, init=False, repr=False)

    def verify(self, names: Iterable[str]) -> None:
        """Raises if a page of these columns is damaged. DuckDB would answer from it."""
        unverified = sorted({*names} - self._verified)
        if unverified and isinstance(self.rows, str):
            columns = self.schema.columns.items()
            texts = [name for name, each in columns if each.type == "category" and each.declared]
            with pa.OSFile(self.rows) as handle:
                file = CheckedFile(handle, read_dictionary=sorted({*texts} & {*unverified}))
                for at in range(file.num_row_groups):
                    file.read_row_group(at, unverified)
        self._verified.update(unverified)


@contextmanager
def quiet_failure(*kinds: type[BaseException], cause: str = "") -> Iterator[None]:
    """Replaces a library's error, whose message could quote a row or count the rows."""
    try:
        yield
    except (*kinds, pa.ArrowException, OSError, KeyError, MemoryError):
        raise TierceError(
            f"The table could not be read{cause and ': ' + cause}. No answer was given, and any "
            "charge for it stands."
        ) from None
