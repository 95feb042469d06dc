"""A vault's kept results. They hold nothing confidential.

results/ID/result.npz is a release, under its id in the ledger: a JSON record and any arrays.
results/KEY.request/last.json names the last release that a request gave. KEY is a hash of public
facts. Each has a folder of its own, since an atomic write lists its folder. results/turns holds the
locks of the requests that are running.
"""

import json
import os
import shutil
import time
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Any

import numpy as np

from tierce._io.destinations.receipts import json_object
from tierce._storage.files import atomically, check_writable, locked, make_folder
from tierce._vault.json_pieces import json_pieces
from tierce._vault.spending import request_began
from tierce.errors import InputError, _StorageInputError

FORMAT = 1
_RECORD = "record"
_IN_MEMORY = 1 << 20  # bytes
Record = dict[str, Any]
Arrays = dict[str, Any]
Kept = tuple[Record, Arrays]


class ResultStore:
    def __init__(self, vault: Path) -> None:
        self.vault, self._folder = vault, vault / "results"
        self._turns, self._began = self._folder / "turns", request_began()

    def make_room(self, *folders: str) -> None:
        """Before a charge, so that a result that is paid for can be kept."""
        for folder in (self._folder, self._turns, *(self.vault / name for name in folders)):
            try:
                make_folder(folder)
            except OSError as error:
                raise _StorageInputError(f"Cannot make {folder}: {error.strerror}.") from None
            if not os.access(folder, os.W_OK):
                raise _StorageInputError(f"Cannot write in {folder}. Check its permissions.")
        check_writable(self._turns / "new", advice="The vault must be able to keep the result.")

    @contextmanager
    def turn(self, key: str) -> Iterator[None]:
        """Requests with one key wait for each other, so that the first alone pays."""
        self.make_room()
        with ExitStack() as stack:
            try:
                stack.enter_context(locked(self._turns / key))
            except OSError as error:
                raise _StorageInputError(f"Cannot lock {self._turns}: {error}.") from None
            yield

    @contextmanager
    def after_payment(self) -> Iterator[None]:
        """A failure to keep a paid result, as on a full disk, must not take it from its caller."""
        try:
            yield
        except Exception as error:
            warnings.warn(f"{error} The vault may not give this result again.", stacklevel=3)

    def has(self, id: str) -> bool:
        return self.path_of(id).is_file()

    def path_of(self, id: str, name: str = "result.npz") -> Path:
        return self._folder / id / name

    def write(self, id: str, record: Record, arrays: Arrays) -> None:
        whole = {"format": FORMAT, "held_until": self.held_until(), **record}
        with private_file(self.path_of(id)) as draft:
            with draft.open("wb") as file:
                np.savez(file, **arrays)
            _append_record(draft, json_pieces(whole))

    def read(self, id: str) -> Kept:
        path = self.path_of(id)
        try:
            with path.open("rb") as file, np.load(file) as archive:
                arrays = dict(archive)
            record = json.loads(arrays.pop(_RECORD).tobytes())
            found = record["format"]
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
            raise _StorageInputError(f"{path} is missing or damaged. Restore it.") from None
        if found != FORMAT:
            raise InputError(f"{path} has format {found}. Upgrade Tierce.")
        if (record["held_until"] or 0) > time.time():
            raise InputError(f"The server has not released {id} yet. Ask again later.")
        return record, arrays

    def kind_of(self, id: str) -> str | None:
        """That of the release's job, if it is kept and can be read. No array is loaded."""
        with (
            suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile),
            self.path_of(id).open("rb") as file,
            np.load(file) as archive,
        ):
            return str(json.loads(archive[_RECORD].tobytes())["job"])
        return None

    def remember(self, key: str, id: str) -> None:
        with self.after_payment(), private_file(self._note(key)) as draft:
            draft.write_text(json.dumps({"format": FORMAT, "id": id, "finished": time.time()}))

    def recall(self, key: str, overlapping: bool = False) -> str | None:
        """The id of the release that a key was last given. With `overlapping`, only one that was
        finished since this request began."""
        note = json_object(self._note(key))
        if note.get("format") != FORMAT or not self.has(note["id"]):
            return None
        is_in_time = not overlapping or self._began < note["finished"] <= time.time()
        return str(note["id"]) if is_in_time else None

    def forget(self, key: str) -> None:
        with suppress(OSError):
            self._note(key).unlink()

    def held_until(self) -> float | None:
        """When a result that is kept now may first be fetched, if not at once."""
        return None

    def _note(self, key: str) -> Path:
        return self._folder / f"{key}.request" / "last.json"


def _append_record(path: Path, pieces: Iterator[str]) -> None:
    """As an array of bytes. Its length comes first, so a long text waits on disk meanwhile."""
    with (
        SpooledTemporaryFile(_IN_MEMORY, dir=str(path.parent)) as text,
        zipfile.ZipFile(path, "a") as archive,
        archive.open(f"{_RECORD}.npy", "w", force_zip64=True) as array,
    ):
        for piece in pieces:
            text.write(piece.encode())
        header = {"descr": "|u1", "fortran_order": False, "shape": (text.tell(),)}
        np.lib.format.write_array_header_1_0(array, header)
        text.seek(0)
        shutil.copyfileobj(text, array)


@contextmanager
def private_file(path: Path) -> Iterator[Path]:
    """As `atomically`, for its owner alone, in a folder that may be new."""
    with suppress(OSError):  # the write then says what is wrong
        make_folder(path.parent)
    with atomically(path) as draft:
        draft.touch(mode=0o600)
        yield draft
