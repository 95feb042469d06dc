"""Rows as a source holds them, before any cell is interpreted."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

BATCH_CELLS = 1 << 20

Positions = dict[str, int]  # in the header, under the schema's names, in the source's order


@dataclass(frozen=True)
class RawColumn:
    """Row i holds `values[index[i]]`, so that a repeated value is read once."""

    values: Sequence[Any]
    index: NDArray[np.integer]

    @classmethod
    def of_arrow(cls, cells: pa.Array) -> "RawColumn":
        encoded = pc.dictionary_encode(cells, null_encoding="encode")
        return cls(
            encoded.dictionary.to_pylist() or [None], encoded.indices.fill_null(0).to_numpy()
        )

    @classmethod
    def of_cells(cls, cells: Sequence[Any]) -> "RawColumn":
        # True equals 1, but which of them came first must not decide how the other is read.
        typed = list(zip(map(type, cells), cells, strict=True))
        numbers = {cell: number for number, cell in enumerate(dict.fromkeys(typed))}
        index = np.fromiter(map(numbers.__getitem__, typed), np.int32, len(cells))
        return cls([cell for _, cell in numbers], index)


@dataclass(frozen=True)
class RawBatch:
    columns: dict[str, RawColumn]
    places: NDArray[np.int64]  # each row's line or row in the file, or else its number from 1


@dataclass(frozen=True)
class Source:
    """An opened file or frame. Its rows can be read once."""

    name: str  # for messages
    header: Sequence[Any]
    batches: Callable[[Positions], Iterator[RawBatch]]  # at least one
    place_word: str = "row"
    settings: dict[str, Any] = field(default_factory=dict)  # that settle its layout, for a draft
    remarks: list[str] = field(default_factory=list)  # for a draft
    labels: dict[str, str] = field(default_factory=dict)
    value_labels: dict[str, dict[str, str]] = field(default_factory=dict)


def in_batches(
    columns: dict[str, Any], places: NDArray[np.int64], raw: Callable[[str, Any], RawColumn]
) -> Iterator[RawBatch]:
    step = max(BATCH_CELLS // len(columns), 1)
    for start in range(0, max(len(places), 1), step):
        rows = slice(start, start + step)
        yield RawBatch({n: raw(n, cells[rows]) for n, cells in columns.items()}, places[rows])
