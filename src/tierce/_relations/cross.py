"""Every combination of some keys' values, without a tuple in memory for each."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tierce._relations.relation import Row


@dataclass(frozen=True)
class Cross(Sequence[Row]):
    """The last key varies fastest."""

    values: tuple[Row, ...]  # of each key

    def __len__(self) -> int:
        return math.prod(map(len, self.values))

    def __iter__(self) -> Iterator[Row]:
        return product(*self.values)

    def __getitem__(self, at: Any) -> Any:
        if isinstance(place := range(len(self))[at], range):
            return [self[each] for each in place]
        codes = np.unravel_index(place, [len(own) for own in self.values])
        return tuple(own[code] for own, code in zip(self.values, codes, strict=True))


def key_column(groups: Sequence[Row], at: int, kind: type = object) -> NDArray[Any]:
    """Each group's value of one key. As a float, null is NaN."""
    if not isinstance(groups, Cross):
        return np.fromiter(map(itemgetter(at), groups), object, len(groups)).astype(
            kind, copy=False
        )
    sizes = [len(own) for own in groups.values]
    own: NDArray[Any] = np.array(groups.values[at], kind)
    return np.tile(own.repeat(math.prod(sizes[at + 1 :])), math.prod(sizes[:at]))


def places_in(cross: Cross, rows: Sequence[Row]) -> NDArray[np.intp]:
    """For rows that begin with the keys, the place of each one's group, or -1 if it has none."""
    places, is_listed = np.zeros(len(rows), np.intp), np.ones(len(rows), bool)
    for at, own in enumerate(cross.values):
        code_of = {value: code for code, value in enumerate(own)}.get
        codes = np.fromiter((code_of(row[at], -1) for row in rows), np.intp, len(rows))
        places, is_listed = places * len(own) + codes, is_listed & (codes >= 0)
    return np.where(is_listed, places, -1)
