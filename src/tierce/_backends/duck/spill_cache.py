"""Arrays that a job reads again and again: in memory up to a limit, and past it on disk."""

import os
import weakref
from collections.abc import Callable
from functools import cached_property
from io import BufferedRandom
from tempfile import TemporaryFile
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tierce._backends.sessions import quiet_failure

Cached = Callable[[], NDArray[Any]]
_HELD_BYTES = 1 << 30


class SpillCache:
    def __init__(self, held_bytes: int | None = None) -> None:
        self._room = _HELD_BYTES if held_bytes is None else held_bytes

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
        with quiet_failure():
            start = self._file.seek(0, os.SEEK_END)
            self._file.write(np.ascontiguousarray(values).data)

        def fetch() -> NDArray[Any]:
            with quiet_failure():
                self._file.seek(start)
                self._file.readinto((found := np.empty(length, kind)).data)
                return found

        return fetch

    @cached_property
    def _file(self) -> BufferedRandom:
        """Only its owner can read it, and it is deleted when it is closed."""
        file = TemporaryFile(prefix="tierce-")  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file
