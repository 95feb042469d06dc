"""Long lists that are held as arrays, and become Python's values a part at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

_AT_ONCE = 1 << 14


def parts_of(length: int) -> Iterator[slice]:
    return (slice(at, at + _AT_ONCE) for at in range(0, length, _AT_ONCE))


@dataclass(frozen=True, eq=False)
class LazyList(Sequence[Any]):
    """In an array of floats, NaN stands for None, and `convert` is applied to the others."""

    array: NDArray[Any]
    convert: Callable[[float], Any] | None = None

    def __len__(self) -> int:
        return len(self.array)

    def __iter__(self) -> Iterator[Any]:
        return chain.from_iterable(self[part] for part in parts_of(len(self)))

    def __getitem__(self, at: Any) -> Any:
        if isinstance(at, slice):
            return self.mapped(at, list)
        return self._items(self.array[[at]])[0]

    def mapped(self, part: slice, change: Callable[[list[Any]], list[Any]]) -> list[Any]:
        """What `change` makes of these items. It is given each distinct float once."""
        if (own := self.array[part]).dtype != np.float64:
            return change(self._items(own))
        bits, places = np.unique(own.view(np.int64), return_inverse=True)
        changed = change(self._items(bits.view(np.float64)))
        return list(map(changed.__getitem__, places.tolist()))

    def _items(self, values: NDArray[Any]) -> list[Any]:
        items: list[Any] = np.where(values != values, np.array(None), values).tolist()
        if convert := self.convert:
            return [None if each is None else convert(each) for each in items]
        return items


@dataclass(frozen=True)
class LazyTable:
    """Stands for a list of dicts, one for each row of these columns."""

    columns: dict[str, LazyList]

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def __iter__(self) -> Iterator[dict[str, Any]]:
        names, rows = list(self.columns), zip(*self.columns.values(), strict=True)
        return (dict(zip(names, row, strict=True)) for row in rows)
