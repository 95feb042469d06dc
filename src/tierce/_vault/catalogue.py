"""A vault's tables on disk. Each is one Parquet file, with its public record in the metadata, so
that replacing a table is atomic and a reader keeps the version that it opened.

Beside NAME.parquet, NAME.VERSION.outside has any cells that lay outside the schema's domains, for
evaluations alone. NAME.withdrawn tells a table that was taken away from one that was lost.
"""

import json
import os
import re
import secrets
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from warnings import warn

import numpy as np
import pyarrow as pa

from tierce._arrays import from_numpy, to_numpy
from tierce._backends.remote.places import Place
from tierce._io.intake.spool import RowWriter, Spool
from tierce._schema.columns import with_blanks
from tierce._schema.schema import Schema, load_schema
from tierce._storage.files import atomically, own_folder, remove_drafts, write_text
from tierce._storage.parquet import CheckedFile
from tierce.errors import InputError, _StorageError, _StorageInputError

FORMAT = 3
_NAME = re.compile(r"[a-z_][a-z0-9_-]{0,62}", re.ASCII)
_RECORD_KEY = b"tierce"


@dataclass(frozen=True)
class Entry:
    account: str | None  # in the ledger; a public table has none
    version: str
    schema: Schema
    file: CheckedFile  # open, with no row read yet
    home: Path  # where it was opened
    path: str  # of the open file, even once the table is replaced
    place: Place | None  # of rows that are elsewhere; the file then has none
    format: int
    added_as: int  # the format that it first had, whose rules its rows were read by

    @property
    def is_grouped(self) -> bool:
        """If so, the file ends with each row's place in the source, and the mark of the groups."""
        return self.format == FORMAT and bool(self.schema.unit) and not self.place

    @property
    def names(self) -> list[str]:
        """Of the table's own columns."""
        names: list[str] = self.file.schema_arrow.names
        return names[:-2] if self.is_grouped else names

    def read(self) -> pa.Table:
        with _naming_damage(self.home):
            return self.file.read()

    def parts(self, columns: list[str] | None = None) -> Iterator[pa.Table]:
        with _naming_damage(self.home):
            for at in range(self.file.num_row_groups):
                yield self.file.read_row_group(at, columns)


class _DamageError(_StorageInputError):
    pass


def checked_name(name: str) -> str:
    """In lower case: as in SQL, ACS and acs are one table, and so have one budget."""
    if not isinstance(name, str) or not _NAME.fullmatch(name.lower()):
        raise InputError(
            f"{name!r} cannot name a table. Use up to 63 letters, digits, _ and -, a letter first."
        )
    return name.lower()


class Catalogue:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def names(self) -> list[str]:
        return sorted(path.stem for path in self._folder.glob("*.parquet"))

    def withdrawn(self) -> set[str]:
        return {path.stem for path in self._folder.glob("*.withdrawn")} - set(self.names())

    def withdraw(self, name: str) -> None:
        with own_folder(self._folder):
            write_text(self._folder / f"{name}.withdrawn", "")
            self._remove(
                [*self._folder.glob(f"{name}.*.outside"), self._folder / f"{name}.parquet"]
            )

    def as_in_source(self, name: str, entry: Entry) -> pa.Table:
        """The rows, with the values that were clamped or undeclared. Never for a release."""
        from tierce._io.intake.out_of_domain import put_back

        rows, path = entry.read(), self._outside_path(name, entry.version)
        if entry.is_grouped:
            order = np.argsort(to_numpy(rows.columns[-2].combine_chunks()))
            rows = rows.select(entry.names).take(from_numpy(order))
        if not path.exists():
            return rows
        with _naming_damage(entry.home), path.open("rb") as file:
            return put_back(rows, CheckedFile(file).read())

    def is_confidential(self, name: str) -> bool:
        """A table that is missing or damaged has nothing to protect."""
        try:
            with self.opened(name) as entry:
                return entry.account is not None
        except _StorageInputError:
            return False

    def store(self, name: str, account: str | None, rows: pa.Table | Place, schema: Schema) -> None:
        place = rows if isinstance(rows, Place) else None
        with self.storing(name, account, schema, place) as keep:
            keep(pa.schema([("none", pa.null())]).empty_table() if place else rows)

    @contextmanager
    def storing(
        self,
        name: str,
        account: str | None,
        schema: Schema,
        place: Place | None = None,
        outside: Spool | None = None,
    ) -> Iterator[Callable[[pa.Table], None]]:
        """Takes the rows in batches, which are grouped if there is a unit. The table appears only
        if the block ends well, and by then `outside` must have the cells outside their domains."""
        # The version is drawn at random: a hash of the rows would tell neighbours apart.
        version = secrets.token_hex(8)
        record: dict[str, object] = {
            "format": FORMAT,
            "account": account,
            "version": version,
            "schema": schema.as_json(),
        }
        if place:
            record["place"] = asdict(place)
        with own_folder(self._folder):
            older = [*self._folder.glob(f"{name}.*.outside"), self._folder / f"{name}.withdrawn"]
            with atomically(self._folder / f"{name}.parquet") as draft:
                remove_drafts(self._folder)  # a run that was killed may have left rows in one
                with _writing(draft, {_RECORD_KEY: json.dumps(record)}) as keep:
                    yield keep
                if outside and outside.count:
                    path = self._outside_path(name, version)
                    with atomically(path) as its_draft, _writing(its_draft) as keep:
                        for cells in outside.batches():
                            keep(cells)
            self._remove(older)

    def regroup(self, name: str) -> None:
        """Rewrites a table of format 1 with each unit's rows together. It keeps its version, and
        so its stored answers. If it cannot be written, it stays as it was, and is only slower."""
        if not self._awaits_grouping(name):
            return
        try:
            with own_folder(self._folder):
                if not self._awaits_grouping(name):  # another run has replaced it meanwhile
                    return
                with atomically(self._folder / f"{name}.parquet") as draft:
                    remove_drafts(self._folder)
                    with self.opened(name) as entry:
                        _write_in_groups(entry, draft)
        except _DamageError:
            raise
        except (_StorageError, pa.ArrowException) as error:
            warn(f"{name} could not be upgraded, so it is read more slowly. {error}", stacklevel=2)

    @contextmanager
    def opened(self, name: str) -> Iterator[Entry]:
        """A lost or cut file is found here, before any charge."""
        path = self._folder / f"{name}.parquet"
        with ExitStack() as stack:
            try:
                # Python opens it, since OSFile.fileno raises before pyarrow 25.
                held = stack.enter_context(path.open("rb"))
                # Outside POSIX, a file that is open cannot be replaced.
                opened = f"/dev/fd/{held.fileno()}" if os.name == "posix" else str(path)
                handle = stack.enter_context(pa.OSFile(opened))
                file = CheckedFile(handle)
                record = json.loads(file.schema_arrow.metadata[_RECORD_KEY])
                if record["format"] not in (1, FORMAT):
                    raise InputError(f"{path} has format {record['format']}. Upgrade Tierce.")
                schema = load_schema(dict(record["schema"]))
                place = Place(**record["place"]) if "place" in record else None
                formats = record["format"], record.get("added_as", record["format"])
                if record["account"] and (place or 1 in formats):
                    schema = _unchecked(schema)
                identity = record["account"], record["version"]
                entry = Entry(*identity, schema, file, path, opened, place, *formats)
            except (OSError, pa.ArrowException, json.JSONDecodeError, KeyError, TypeError):
                raise _damaged(path) from None
            yield entry

    def _awaits_grouping(self, name: str) -> bool:
        """Not if it is another user's, who could not read the file that took its place."""
        with self.opened(name) as entry:
            if entry.format != 1 or not entry.schema.unit or entry.place:
                return False
            return os.name != "posix" or Path(entry.path).stat().st_uid == os.geteuid()

    def _outside_path(self, name: str, version: str) -> Path:
        return self._folder / f"{name}.{version}.outside"

    def _remove(self, paths: list[Path]) -> None:
        for path in paths:
            try:
                path.unlink(missing_ok=True)
            except OSError as error:
                raise _StorageInputError(f"Cannot remove {path}: {error.strerror}.") from None


def _damaged(path: Path) -> _DamageError:
    return _DamageError(
        f"The rows of {path.stem} are missing or damaged: {path}. "
        "Add the table again: what was spent on it is kept."
    )


@contextmanager
def _naming_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, pa.ArrowInvalid):
        raise _damaged(path) from None


@contextmanager
def _writing(
    draft: Path, metadata: dict[bytes, str] | None = None
) -> Iterator[Callable[[pa.Table], None]]:
    draft.touch(mode=0o600)
    with closing(RowWriter(str(draft), metadata)) as writer:
        yield writer.add
        writer.finish()


def _write_in_groups(entry: Entry, draft: Path) -> None:
    from tierce._io.intake.unit_groups import UnitGroups, for_storage, with_places

    assert entry.schema.unit
    groups, start = UnitGroups(unit := entry.schema.unit.column), 0
    groups.add(with_places(entry.file.schema_arrow.empty_table(), np.arange(0)))
    for rows in entry.parts():
        groups.add(with_places(rows, np.arange(start, start := start + len(rows))))
    record = json.loads(entry.file.schema_arrow.metadata[_RECORD_KEY])
    record |= {"format": FORMAT, "added_as": entry.added_as}
    with _writing(draft, {_RECORD_KEY: json.dumps(record)}) as keep:
        for part in groups.parts():
            keep(for_storage(part.rows, unit))


def _unchecked(schema: Schema) -> Schema:
    """Nothing holds these rows to `nullable = false`, so it counts as unstated. A database's rows
    can change, and format 1 has it for every column that did not say, blanks or not."""
    columns = schema.columns.items()
    return schema.with_columns({name: with_blanks(c, c.nullable or None) for name, c in columns})
