"""Arrays that a job reads again and again: in memory up to a limit, and past it on disk."""

import math
import shutil
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from io import FileIO
from tempfile import TemporaryFile, gettempdir
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tierce._backends.sessions import quiet_failure
from tierce.errors import TierceError

Cached = Callable[[], NDArray[Any]]
_HELD_BYTES = 1 << 30


class NoRoomError(TierceError):
    def __init__(self) -> None:
        super().__init__(
            "The table could not be read: TMPDIR has no room for its rows. No answer was given, "
            "and any charge for it stands."
        )


def free_bytes() -> int:
    try:
        return shutil.disk_usage(gettempdir()).free
    except OSError:  # no temporary folder can be written to
        return 0


class SpillCache:
    def __init__(self, held_bytes: int | None = None, disk_bytes: float = math.inf) -> None:
        self._room = _HELD_BYTES if held_bytes is None else held_bytes
        self._disk_bytes, self._written = disk_bytes, 0

    def keep(self, numbers: NDArray[Any], below: int) -> Cached:
        """Stores integers from 0 to `below` - 1 compactly, and gives a call that fetches them."""
        kind = np.min_scalar_type(below - 1) if below <= 1 << 32 else np.dtype(np.int64)
        return self.hold(numbers.astype(kind, copy=False))

    def hold(self, values: NDArray[Any]) -> Cached:
        """Stores a flat array as it is."""
        kind, length = values.dtype, len(values)
        self._room -= values.nbytes
        if self._room >= 0:
            return lambda: values
        start = self._write(values)

        def fetch() -> NDArray[Any]:
            with quiet_failure():
                found = np.empty(length, kind)
                self._file.seek(start)
                if self._file.readinto(found.data) != found.nbytes:
                    raise OSError("The file was cut short.")
                return found

        return fetch

    def _write(self, values: NDArray[Any]) -> int:
        """Gives the place where they start."""
        start, end = self._written, self._written + values.nbytes
        if end <= self._disk_bytes:
            with suppress(OSError):
                self._file.seek(start)
                if self._file.write(np.ascontiguousarray(values).data) == values.nbytes:
                    self._written = end
                    return start
        raise NoRoomError

    @cached_property
    def _file(self) -> FileIO:
        """Only its owner can read it, and it is deleted when it is closed. It has no buffer,
        so a write fails at once or not at all."""
        file = TemporaryFile(buffering=0, prefix="tierce-")  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file
