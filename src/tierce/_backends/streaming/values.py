"""A batch of rows, and the values of one column or expression on it."""

from collections.abc import Callable, Hashable, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tierce._arrays import Mask, from_list, from_numpy, to_mask, to_numpy
from tierce._relations.arrays import arrow_type
from tierce._relations.scalar import Ref, Type, Value

Places = NDArray[np.intp]
FEW_TEXTS = 1 << 12  # batches may share so many, since a full one has at least as many rows
_TICKS_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


class Texts:
    """The distinct texts of a column."""

    def __init__(self, array: pa.Array) -> None:
        self.array, self._codes = array, dict[Hashable, Places]()

    def __len__(self) -> int:
        return len(self.array)

    def codes(self, key: Hashable, code_of: Callable[[str | None], int]) -> Places:
        """For each text, and then for a null. They are worked out once for each `key`."""
        if key not in self._codes:
            self._codes[key] = np.array([*map(code_of, self.array.to_pylist()), code_of(None)])
        return self._codes[key]

    def among(self, listed: Set[Value]) -> Mask:
        """For each text, and then for a null."""
        found = np.zeros(len(self) + 1, bool)
        found[[self._places[text] for text in self._places.keys() & listed]] = True
        return found

    @cached_property
    def _places(self) -> dict[str, int]:
        return {text: place for place, text in enumerate(self.array.to_pylist())}


@dataclass(slots=True)
class Values:
    """Floats, truths, or places among `texts`. A null's place in `data` may hold anything.

    The arrays of a constant have no dimension. Without `valid`, no value is null.
    """

    data: NDArray[Any]
    valid: Mask | None = None
    texts: Texts | None = None

    @classmethod
    def from_arrow(cls, array: pa.Array) -> "Values":
        """As a plan sees them: a date is its days from 1970, and a datetime its seconds."""
        kind = array.type
        if pa.types.is_string(kind) or pa.types.is_large_string(kind):
            return cls.from_arrow(array.dictionary_encode())
        valid = to_mask(validity(array)) if array.null_count else None
        if pa.types.is_dictionary(kind):
            return cls(to_numpy(array.indices), valid, Texts(array.dictionary))
        if pa.types.is_boolean(kind):
            return cls(to_mask(array), valid)
        numbers = to_numpy(array).astype(np.float64, copy=False)
        is_time = pa.types.is_timestamp(kind)
        return cls(numbers / _TICKS_A_SECOND[kind.unit] if is_time else numbers, valid)

    @classmethod
    def from_list(cls, values: Sequence[Value], kind: Type) -> "Values":
        return cls.from_arrow(from_list(values, arrow_type(kind)))

    def to_arrow(self) -> pa.Array:
        array = from_numpy(np.ascontiguousarray(self.data), self.valid)
        return array if self.texts is None else self.texts.array.take(array)

    def at(self, rows: Places | slice) -> "Values":
        return Values(self.data[rows], None if self.valid is None else self.valid[rows], self.texts)

    def compacted(self) -> "Values":
        """With only the texts that these rows have, so that work on them is bounded by the rows."""
        assert self.texts is not None
        used = from_numpy(self.data, self.valid).dictionary_encode()
        texts = Texts(self.texts.array.take(used.dictionary))
        return Values(to_numpy(used.indices), self.valid, texts)

    def only_where(self, mask: Mask | None) -> "Values":
        """Null elsewhere."""
        return Values(self.data, both(self.valid, mask), self.texts)

    def filled(self, with_value: Any) -> NDArray[Any]:
        if self.valid is None:
            return self.data
        found = chosen(self.valid, self.data, with_value)
        return found if found.ndim or not self.data.ndim else np.full(self.data.shape, found)

    def looked_up(self, table: NDArray[Any]) -> NDArray[Any]:
        """In a table with an entry for each text, and then one for a null."""
        return table.take(self.filled(np.intp(len(table) - 1)))

    @property
    def is_true(self) -> Mask:
        return self.data if self.valid is None else self.data & self.valid


class Units:
    """Which of a batch's rows are each unit's. A unit may have none left."""

    def __init__(self, edges: Places) -> None:
        self.edges = edges  # each unit's first row, and then the number of rows
        self.span = len(edges) - 1

    @cached_property
    def of_rows(self) -> Places:
        """Each row's unit, from 0 to below `span`."""
        return np.bincount(self.edges[1:], minlength=1)[:-1].cumsum()

    def counts(self, mask: Mask | None = None) -> NDArray[np.int64]:
        return np.diff(self.edges) if mask is None else self.totals(mask.astype(np.int64))

    def totals(self, integers: NDArray[np.int64]) -> NDArray[np.int64]:
        """Exact if each is within 64 bits, even where the running sum wraps around."""
        np.cumsum(integers, out=(running := np.empty(len(integers) + 1, np.int64))[1:])
        running[0] = 0
        return np.diff(running.take(self.edges))


@dataclass(frozen=True, slots=True)
class Batch:
    """Whole units' rows, each unit's together."""

    units: Units
    columns: Mapping[Ref, Values]

    def __len__(self) -> int:
        return int(self.units.edges[-1])

    def where(self, mask: Mask) -> "Batch":
        if mask.all():
            return self
        rows, edges = np.flatnonzero(mask), np.append(0, self.units.counts(mask).cumsum())
        return Batch(Units(edges), {ref: each.at(rows) for ref, each in self.columns.items()})

    def with_columns(self, columns: Mapping[Ref, Values]) -> "Batch":
        return Batch(self.units, {**self.columns, **columns})


def both(*masks: Mask | None) -> Mask | None:
    """None stands for a mask that is true everywhere."""
    found = None
    for mask in masks:
        if mask is not None:
            found = mask if found is None else found & mask
    return found


def chosen(mask: Mask, if_true: Any, if_false: Any) -> NDArray[Any]:
    """As `np.where`, but with no branch for the processor to guess. It may give a constant."""
    if_true, if_false = np.asarray(if_true), np.asarray(if_false)
    kind, count = np.result_type(if_true, if_false), np.count_nonzero(mask)
    if count in (0, np.size(mask)):
        return np.asarray(if_true if count else if_false, kind)
    a, b = (x.astype(kind, copy=False).view(f"i{kind.itemsize}") for x in (if_true, if_false))
    found: NDArray[Any] = ((a ^ b) * mask ^ b).view(kind)
    return found


def validity(array: pa.Array) -> pa.Array:
    """As `is_valid`, which loads Arrow's compute functions."""
    return pa.Array.from_buffers(
        pa.bool_(), len(array), [None, array.buffers()[0]], 0, array.offset
    )
