"""Finding each row's keys in a public list of keys."""

import math
from collections.abc import Mapping, Sequence
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from tierce._backends.streaming.values import Places, Values
from tierce._relations.cross import Cross, key_column
from tierce._relations.relation import Row
from tierce._relations.scalar import Type, Value

_MOST_SPAN = 1 << 20  # whole numbers that span less are looked up in a table, and not searched for


class KeyIndex:
    """A null matches a null. Of a key that is listed twice, the last place counts."""

    def __init__(self, listed: Sequence[Row], kinds: Sequence[Type]) -> None:
        self.size, self._keys, self._prefixes = len(listed), list[Key](), list[_Numbers]()
        if len(kinds) == 1 and not isinstance(listed, Cross):
            listed = Cross((tuple(row[0] for row in listed),))
        if isinstance(listed, Cross):
            for at, (values, kind) in enumerate(zip(listed.values, kinds, strict=True)):
                step = math.prod(map(len, listed.values[at + 1 :]))
                offsets = {value: place * step for place, value in enumerate(values)}
                self._keys.append(Key(offsets, kind, self.size))
            return
        # The first keys stand for the last place that has them, so no number grows large.
        places = np.zeros(self.size, np.intp)
        for at, kind in enumerate(kinds):
            column = key_column(listed, at).tolist()
            last = {value: place for place, value in enumerate(column)}
            pairs = self._paired(places, np.fromiter(map(last.get, column), np.intp, self.size))
            self._keys.append(Key(last, kind, self.size))
            self._prefixes.append(_Numbers(pairs, np.arange(self.size), self.size))
            places = self._prefixes[-1].find(Values(pairs))

    def places(self, keys: Sequence[Values], rows: int) -> Places:
        """`size` for a row whose keys are not listed."""
        if not keys:
            return np.full(rows, max(self.size - 1, 0))
        found = (key.find(values) for key, values in zip(self._keys, keys, strict=True))
        if not self._prefixes:
            places: Places = reduce(np.add, found)
            return places.clip(0, self.size) if keys[1:] else places
        places = np.zeros(rows, np.intp)
        for own, prefixes in zip(found, self._prefixes, strict=True):
            places = prefixes.find(Values(self._paired(places, own)))
        return places

    def _paired(self, places: Places, others: Places) -> NDArray[np.float64]:
        return (places * (self.size + 1) + others).astype(float)


class Key:
    """A map from one key's values to codes."""

    def __init__(self, codes: Mapping[Value, int], kind: Type, unlisted: int) -> None:
        self._codes, self._unlisted = codes, unlisted
        if kind != "text":
            present = {value: code for value, code in codes.items() if value is not None}
            numbers, own = np.array([*present], float), np.array([*present.values()], np.intp)
            self._numbers = _Numbers(numbers, own, unlisted)

    def find(self, values: Values) -> Places:
        if values.texts is not None:
            return values.looked_up(values.texts.codes(self, self._code_of))
        codes = self._numbers.find(values)
        if None in self._codes:
            return Values(codes, values.valid).filled(self._codes[None])
        return codes

    def _code_of(self, text: str | None) -> int:
        return self._codes.get(text, self._unlisted)


class _Numbers:
    """A map from numbers to codes. Of a number that is given twice, the last code counts."""

    def __init__(self, numbers: NDArray[np.float64], codes: Places, unlisted: int) -> None:
        distinct, first = np.unique(numbers[::-1], return_index=True)
        self._numbers = np.append(-np.inf, distinct)
        places, self._before = np.arange(1, len(first) + 1), None
        whole = distinct.clip(-(2**52), 2**52).astype(np.intp)
        if len(whole) and np.array_equal(whole, distinct) and np.ptp(whole) < _MOST_SPAN:
            self._before = whole[0] - 1
            places = whole - self._before
        # The first and the last entries are for the numbers that are not listed.
        self._codes = np.full(places.max(initial=0) + 2, unlisted)
        self._codes[places] = codes[::-1][first]

    def find(self, values: Values) -> Places:
        numbers = values.data.astype(float, copy=False)
        if self._before is None:
            places = np.searchsorted(self._numbers, numbers, side="right") - 1
            is_listed = self._numbers.take(places) == numbers
        else:
            places = numbers.astype(np.intp)
            is_listed = places == numbers
            places -= self._before
        places *= Values(is_listed, values.valid).is_true
        return self._codes.take(places, mode="clip")
