"""A folder of Parquet files as one table, with a column for each `name=value` in their paths."""

import os
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from urllib.parse import unquote

import numpy as np

from tierce._io.intake.allowance import PARQUET_CELLS, Allowance
from tierce._io.intake.arrow_cells import storage_of
from tierce._io.intake.parquet import ParquetTable
from tierce._io.intake.raw import Positions, RawBatch, RawColumn, Source, Storage
from tierce._schema.schema import fold
from tierce.errors import InputError

_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
_TABLE_LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi"}


def open_folder(folder: Path) -> Source:
    if not (paths := list(_files(folder, {}))):
        raise InputError(f"The folder {folder} has no Parquet file. Give a file, or their folder.")
    files = [_File(path, folder) for path in paths]
    spellings: dict[str, str] = {}
    for name in (name for file in files for name in file.header):
        spellings.setdefault(fold(name), name)
    header, total = list(spellings.values()), sum(file.table.rows for file in files)

    def batches(positions: Positions) -> Iterator[RawBatch]:
        wanted, rows = {name: header[at] for name, at in positions.items()}, 0
        # All are checked first, so that a fault in the last is found at once.
        allowance = Allowance(folder, sum(path.stat().st_size for path in paths), PARQUET_CELLS)
        allowance.count_cells(total * len(wanted))
        for parts in [file.batches(file.positions(wanted), allowance) for file in files]:
            for batch in parts:
                yield RawBatch(batch.columns, np.arange(len(batch.places)) + rows + 1)
                rows += len(batch.places)

    storage = {
        at: min(file.storage.get(name, Storage.ANYTHING) for file in files)
        for at, name in enumerate(spellings)
    }
    return Source(str(folder), header, batches, rows=total, storage=storage)


class _File:
    """Its header has its own columns, and then those that only its path gives."""

    def __init__(self, path: Path, folder: Path) -> None:
        self._path = path
        if not _is_parquet(path):
            raise InputError(
                f"{path} is not a Parquet file. A folder is read as one table, so move other files "
                "out of it, or start their names with _."
            )
        self.table = ParquetTable(path)
        stored = self.table.fields.names
        pairs = (part.split("=", 1) for part in path.relative_to(folder).parts[:-1] if "=" in part)
        given = {unquote(name): unquote(value) for name, value in pairs}
        added = [name for name in given if fold(name) not in map(fold, stored)]
        self.header = [*stored, *added]
        self.storage = {fold(field.name): storage_of(field) for field in self.table.fields}
        self._values = {
            at: None if given[name] == _NO_VALUE else given[name]
            for at, name in enumerate(added, len(stored))
        }

    def positions(self, wanted: dict[str, str]) -> Positions:
        folded = list(map(fold, self.header))
        for name in wanted.values():
            if fold(name) not in folded:
                raise InputError(
                    f"{self._path} has no column named {name}, though other files in the folder "
                    "do. Add it there, or leave it out of the schema."
                )
            if folded.count(fold(name)) > 1:
                raise InputError(f"{self._path} has two columns named {name}. Rename one.")
        return {name: folded.index(fold(own)) for name, own in wanted.items()}

    def batches(self, positions: Positions, allowance: Allowance) -> Iterator[RawBatch]:
        """The file's size is checked in this call, and its rows are read as they are iterated."""
        stored = {name: at for name, at in positions.items() if at not in self._values}

        def with_path_columns(batch: RawBatch) -> RawBatch:
            same = np.zeros(len(batch.places), np.int32)
            columns = {
                name: batch.columns[name] if name in stored else RawColumn([self._values[at]], same)
                for name, at in positions.items()
            }
            return RawBatch(columns, batch.places)

        text_bytes = self.table.measure(stored, allowance)
        return map(with_path_columns, self.table.batches(stored, text_bytes))


def _refuse_versioned(path: Path) -> None:
    """Refuse a Delta Lake or Hudi table, or a part of one."""
    for folder, (log, system) in product((path, *path.resolve().parents), _TABLE_LOGS.items()):
        if os.path.lexists(folder / log):
            raise InputError(
                f"{folder} is a {system} table, whose files can hold old copies of rows. Export it "
                "as plain Parquet, or add it through Spark."
            )


def _files(folder: Path, seen: dict[object, Path]) -> Iterator[Path]:
    """In the order of their names. Nobody's rows may be read twice."""
    _refuse_versioned(folder)
    for path in sorted(folder.iterdir()):
        is_partition = "=" in path.name and path.is_dir()
        if path.name.startswith(".") or (path.name.startswith("_") and not is_partition):
            continue
        identity = ((status := path.stat()).st_dev, status.st_ino or path.resolve())
        if (first := seen.setdefault(identity, path)) != path:
            raise InputError(f"{first} and {path} are the same. Remove the link.")
        if path.is_symlink():
            _refuse_versioned(path)
        yield from _files(path, seen) if path.is_dir() else [path]


def _is_parquet(path: Path) -> bool:
    """Hive gives its files no ending."""
    return path.is_file() and path.suffix.lower() in (".parquet", ".pq", ".parq", "")
