"""A table's columns as small whole numbers, in blocks of rows."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tierce._arrays import to_numpy
from tierce._backends.duck.spill_cache import Cached, SpillCache
from tierce._backends.sessions import quiet_failure
from tierce._privacy.plans.histogram import Axis
from tierce._schema.codes import ARROW_TYPES, Codes
from tierce._schema.columns import Column

_MOST_CODES_LISTED = 1 << 22


class DeclaredColumn:
    """Each row's code."""

    def __init__(self, column: Column, cache: SpillCache) -> None:
        self._codes, self._cache = column.size + 1, cache
        self._blocks: list[Cached] = []

    def add(self, codes: Codes) -> None:
        self._blocks.append(self._cache.keep(codes, self._codes))

    def codes(self, blank_code: int) -> Iterator[Codes]:
        return (self._filled(block().astype(np.int64), blank_code) for block in self._blocks)

    def cells(self, axis: Axis, blank_code: int) -> Iterator[NDArray[Any]]:
        if self._codes > _MOST_CODES_LISTED or axis.remainders:
            return map(axis.cell_of, self.codes(blank_code))
        lengths = np.diff(np.minimum(axis.starts, self._codes), append=self._codes)
        cell_of = axis.cells.astype(np.min_scalar_type(axis.size)).repeat(lengths)
        cell_of[-1] = axis.cell_of(np.array([blank_code]))[0]
        return (cell_of.take(block()) for block in self._blocks)

    def _filled(self, codes: Codes, blank_code: int) -> Codes:
        return np.where(codes == self._codes - 1, blank_code, codes)


class UndeclaredColumn:
    """Each row's place among the distinct values, so that each of those is read only once."""

    def __init__(self, column: Column, cache: SpillCache) -> None:
        self._type, self._cache = ARROW_TYPES[column.type], cache
        self._blocks: list[Cached] = []
        self._seen: list[pa.Array] = []

    def add(self, values: pa.Array) -> None:
        coded = pc.dictionary_encode(values.cast(self._type, safe=False), null_encoding="encode")
        self._seen.append(coded.dictionary)
        self._blocks.append(self._cache.keep(to_numpy(coded.indices), len(coded.dictionary) + 1))

    @property
    def distinct(self) -> pa.Array:
        return self._united.dictionary

    def spread(self, of_distinct: Any) -> Iterator[Any]:
        """Expands an array with an entry for each distinct value to one for each block of rows."""
        places, start = to_numpy(self._united.indices), 0
        for block, seen in zip(self._blocks, self._seen, strict=True):
            yield of_distinct.take(places[start : start + len(seen)]).take(block())
            start += len(seen)

    @cached_property
    def _united(self) -> pa.DictionaryArray:
        every = pa.chunked_array(self._seen, self._type)  # one array holds only 2 GB of text
        with quiet_failure():
            # Arrow cannot combine whole chunks if there are none, or if they hold NaN and null.
            chunks = pc.dictionary_encode(every, null_encoding="encode").chunks
            places = pa.chunked_array([chunk.indices for chunk in chunks], pa.int32())
            values = chunks[-1].dictionary if chunks else pa.nulls(0, self._type)
            return pa.DictionaryArray.from_arrays(places.combine_chunks(), values)
