"""Finding each row's keys in a public list of keys."""

import math
from collections.abc import Sequence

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
        if isinstance(listed, Cross):
            self._keys = list(map(Key, listed.values, kinds))
            return
        # The keys so far are numbered afresh after each one, so that no number grows large.
        prefixes = np.zeros(self.size, np.intp)
        for at, kind in enumerate(kinds):
            values = key_column(listed, at).tolist()
            self._keys.append(key := Key(list(dict.fromkeys(values)), kind))
            codes = np.fromiter(map(key.codes.__getitem__, values), np.intp, self.size)
            longer = (prefixes * (key.size + 1) + codes).astype(float)
            self._prefixes.append(_Numbers(longer, np.arange(self.size), self.size))
            prefixes = self._prefixes[-1].find(longer)

    def places(self, keys: Sequence[Values], rows: int) -> Places:
        """`size` for a row whose keys are not listed."""
        if not keys:
            return np.full(rows, max(self.size - 1, 0))
        codes = (key.find(values) for key, values in zip(self._keys, keys, strict=True))
        if self._prefixes:
            places = np.zeros(rows, np.intp)
            for key, own, prefixes in zip(self._keys, codes, self._prefixes, strict=True):
                places = prefixes.find((places * (key.size + 1) + own).astype(float))
            return places
        places, sizes = np.zeros(rows, np.intp), [key.size for key in self._keys]
        for at, own in enumerate(codes):
            steps = np.append(np.arange(sizes[at]) * math.prod(sizes[at + 1 :]), self.size)
            places += steps.take(own)
        return np.minimum(places, self.size, out=places)


class Key:
    """The listed values of one key, numbered from 0."""

    def __init__(self, values: Sequence[Value], kind: Type) -> None:
        self.size, self.codes = len(values), {value: at for at, value in enumerate(values)}
        if kind != "text":
            present = {value: at for value, at in self.codes.items() if value is not None}
            numbers, codes = np.array(list(present), float), np.array(list(present.values()), int)
            self._numbers = _Numbers(numbers, codes, self.size)

    def find(self, values: Values) -> Places:
        """Each value's code, or `size` if it has none."""
        if values.texts:
            return values.of_texts(self, lambda text: self.codes.get(text, self.size))
        codes = self._numbers.find(values.data.astype(float, copy=False))
        return Values(codes, values.valid).filled(self.codes.get(None, self.size))


class _Numbers:
    """A map from numbers to codes. Of a number that is given twice, the last code counts."""

    def __init__(self, numbers: NDArray[np.float64], codes: Places, unlisted: int) -> None:
        distinct, first = np.unique(numbers[::-1], return_index=True)
        self._numbers, self._codes = (
            np.append(distinct, np.nan),
            np.append(codes[::-1][first], unlisted),
        )
        self._unlisted, self._least = unlisted, None
        is_whole = distinct.size and np.array_equal(distinct, np.rint(distinct))
        if is_whole and distinct[-1] - distinct[0] < _MOST_SPAN and abs(distinct[0]) < 2**52:
            self._least, offsets = distinct[0], (distinct - distinct[0]).astype(np.intp)
            table = np.full(offsets[-1] + 1, unlisted)
            table[offsets] = self._codes[:-1]
            self._numbers, self._codes = self._least + np.arange(len(table)), table

    def find(self, numbers: NDArray[np.float64]) -> Places:
        if self._least is None:
            at = np.searchsorted(self._numbers, numbers)
        else:
            at = (numbers - self._least).astype(np.intp)
        is_listed = self._numbers.take(at, mode="clip") == numbers
        return np.where(is_listed, self._codes.take(at, mode="clip"), self._unlisted)
