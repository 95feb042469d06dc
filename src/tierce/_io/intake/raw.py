"""Rows as a source holds them, before any cell is interpreted."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tierce._arrays import from_numpy, to_mask, to_numpy
from tierce._io.intake.findings import Finding
from tierce._schema.texts import cell_text

BATCH_CELLS = 1 << 20
_NARROW_RANGE = 128

# What a source is read for. It sets how much of the layout may be guessed.
# With "codes" it is read as for a release, but its codes are to be matched with another list's.
Use = Literal["release", "codes", "draft", "lookup", "edges"]
Positions = dict[str, int]  # in the header, under the schema's names, in the source's order


class Storage(IntEnum):
    """What all of a column's cells are sure to be. Each kind is also of the kinds before it."""

    ANYTHING = 0
    NUMBERS = 1
    INTEGERS = 2  # that fit in 64 bits, with a sign


@dataclass(frozen=True)
class RawColumn:
    """Row i holds `values[index[i]]`, so that a repeated value is read once.

    The values are in any order, and some may be in no row. With no index, row i holds `values[i]`.
    """

    values: Sequence[Any] | pa.Array
    index: NDArray[np.integer] | None = None

    @classmethod
    def of_arrow(cls, cells: pa.Array) -> "RawColumn":
        """Its values are the distinct cells, in the order in which they first come."""
        if pa.types.is_null(cells.type):
            return cls(pa.nulls(1), np.zeros(len(cells), np.int32))
        encoded = pc.dictionary_encode(cells, null_encoding="encode")
        return cls(encoded.dictionary, to_numpy(encoded.indices))

    @classmethod
    def of_dictionary(
        cls, values: pa.Array, index: NDArray[np.integer], cells: pa.Array
    ) -> "RawColumn":
        """Where `cells` has a null, `index` may hold anything."""
        if not cells.null_count:
            return cls(values, index)
        # Arithmetic is several times quicker than assigning by a scattered mask.
        index = (index.astype(np.intp) + 1) * to_mask(cells.is_valid())
        return cls(pa.concat_arrays([pa.nulls(1, values.type), values]), index)

    @classmethod
    def of_cells(cls, cells: Sequence[Any]) -> "RawColumn":
        # True equals 1, but which of them came first must not decide how the other is read.
        typed = list(zip(map(type, cells), cells, strict=True))
        numbers = {cell: number for number, cell in enumerate(dict.fromkeys(typed))}
        index = np.fromiter(map(numbers.__getitem__, typed), np.int32, len(cells))
        return cls([cell for _, cell in numbers], index)

    def distinct(self) -> "RawColumn":
        is_indexable = self.index is None and isinstance(self.values, pa.Array)
        return self.of_arrow(self.values) if is_indexable else self

    def indexed(self) -> "RawColumn":
        """As `distinct`, but integers that lie close together need no hashing to be numbered."""
        cells = self.values
        if self.index is None and isinstance(cells, pa.Array) and pa.types.is_integer(cells.type):
            numbers = to_numpy(cells)  # what stands in a null's place can only widen the range
            low, high = (int(numbers.min()), int(numbers.max())) if len(numbers) else (0, 0)
            if high - low < min(_NARROW_RANGE, len(numbers) // _NARROW_RANGE):
                values = from_numpy(np.arange(high - low + 1, dtype=numbers.dtype) + low)
                return self.of_dictionary(values, numbers - low, cells)
        return self.distinct()

    def only(self, positions: NDArray[np.integer]) -> "RawColumn":
        """A column of these among the values."""
        if isinstance(self.values, pa.Array):
            return RawColumn(self.values.take(from_numpy(positions)))
        return RawColumn([self.values[at] for at in positions.tolist()])

    def in_rows(self, rows: NDArray[np.integer]) -> "RawColumn":
        """A column of the cells in these rows."""
        return self.only(rows if self.index is None else self.index[rows])

    def cells(self) -> Sequence[Any]:
        """The values, for `CellReader`. Dates are texts, since Python's cannot hold them all."""
        values = self.values
        if not isinstance(values, pa.Array):
            return values
        if not is_moment(values.type):
            return list(values.to_pylist())
        # A year that is not of four digits gets the error that a spreadsheet gives it.
        texts = values.cast(pa.string()).to_pylist()
        return [text if text is None or text[4] == "-" else "#NUM!" for text in texts]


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
    labels: dict[str, str] = field(default_factory=dict)  # by column
    value_labels: dict[str, dict[str, str]] = field(default_factory=dict)  # by column, then code
    findings: Callable[[], Iterable[Finding]] = tuple  # its own, once its rows have been read
    rows: int | None = None  # if it is known before they are read, and columns are stored apart
    storage: Mapping[int, Storage] = field(default_factory=dict)  # by position, where it is known

    def is_large(self, columns: int) -> bool:
        """Whether so many columns are known to fill more than one batch."""
        return (self.rows or 0) > batch_rows(columns)

    @property
    def is_hand_made(self) -> bool:
        """Whether it is a text file or a sheet, which people edit and which is read by rows."""
        return bool(self.settings.keys() & {"separator", "sheet"})


def text_of(cell: Any) -> str:
    """Empty for None and NaN."""
    return "" if cell is None or cell != cell else cell_text(cell)


def numbers_in(texts: pa.Array, pattern: str) -> NDArray[np.float64]:
    """NaN where a text does not match the pattern."""
    is_number = to_mask(pc.match_substring_regex(texts, pattern))
    numbers = np.full(len(texts), np.nan)
    numbers[is_number] = to_numpy(texts.filter(from_numpy(is_number)).cast(pa.float64()))
    return numbers


def is_text(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))


def is_moment(kind: pa.DataType) -> bool:
    return bool(pa.types.is_date(kind) or pa.types.is_timestamp(kind))


def batch_rows(columns: int) -> int:
    return max(BATCH_CELLS // max(columns, 1), 1)


def in_batches(
    columns: dict[str, Any], places: NDArray[np.int64], raw: Callable[[str, Any], RawColumn]
) -> Iterator[RawBatch]:
    step = batch_rows(len(columns))
    for start in range(0, max(len(places), 1), step):
        rows = slice(start, start + step)
        yield RawBatch({n: raw(n, cells[rows]) for n, cells in columns.items()}, places[rows])
