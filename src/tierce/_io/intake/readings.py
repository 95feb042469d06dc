"""Reading one batch of a column: the plain cells in bulk, and the rest one by one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tierce._arrays import Mask, from_list, taken
from tierce._io.intake.bulk import UNSETTLED, Settled, settle
from tierce._io.intake.cells import CellReader, Fit
from tierce._io.intake.compact import compact
from tierce._io.intake.raw import RawColumn
from tierce._schema.codes import ARROW_TYPES
from tierce._schema.spellings import AmbiguousError
from tierce._schema.texts import cell_text


@dataclass(frozen=True)
class Readings:
    values: pa.Array
    fits: NDArray[np.int8]
    marks: Mask | None = None  # each cell's `marks_seen`, unless none has any

    def take(self, index: NDArray[np.integer] | None) -> "Readings":
        if index is None:
            return self
        fits = self.fits.take(index) if self.fits.any() else np.zeros(len(index), np.int8)
        marks = None if self.marks is None else self.marks[index]
        return replace(self, values=taken(self.values, index), fits=fits, marks=marks)


def read_column(raw: RawColumn, reader: CellReader, is_compact: bool = False) -> Readings:
    if reader.column.type == "category" and reader.column.declared:
        raw = raw.indexed()
    settled = settle(raw.values, reader) if isinstance(raw.values, pa.Array) else None
    if settled is None:
        read = _one_by_one((raw := raw.indexed()).cells(), reader)
    else:
        read = _completed(settled, raw, reader)
    if is_compact:
        read = replace(read, values=compact(read.values, reader))
    return read.take(raw.index)


def examples(raw: RawColumn, rows: NDArray[np.intp]) -> Iterator[str]:
    """The texts in these rows, in the order in which they first come."""
    yield from map(cell_text, raw.in_rows(rows).distinct().cells())


def ambiguity_of(raw: RawColumn, rows: NDArray[np.intp], reader: CellReader) -> str:
    """Why the first of these rows, whose fit is AMBIGUOUS, has two readings."""
    try:
        reader.read(raw.in_rows(rows[:1]).cells()[0])
    except AmbiguousError as error:
        return str(error)
    raise ValueError("That cell has one reading.")


def _completed(settled: Settled, raw: RawColumn, reader: CellReader) -> Readings:
    values, fits = settled
    if not (left := np.flatnonzero(fits == UNSETTLED)).size:
        return Readings(values, fits)
    others = raw.only(left).distinct()
    rest = _one_by_one(others.cells(), reader).take(others.index)
    fits[left] = rest.fits
    order = np.arange(len(fits))
    order[left] = np.arange(len(left)) + len(fits)
    values = taken(pa.concat_arrays([values, rest.values]), order)
    marks = None
    if rest.marks is not None:
        marks = np.zeros((len(fits), 2), bool)
        marks[left] = rest.marks
    return Readings(values, fits, marks)


def _one_by_one(cells: Sequence[Any], reader: CellReader) -> Readings:
    values, fits = [], []
    for cell in cells:
        try:
            value, fit = reader.read(cell)
        except AmbiguousError:
            value, fit = None, Fit.AMBIGUOUS
        values.append(value)
        fits.append(fit)
    marks = None
    if reader.column.type in ("integer", "number") and reader.decimal_mark is None:
        seen = np.array(list(map(reader.marks_seen, cells)), bool)
        marks = seen if seen.any() else None
    typed = from_list(values, ARROW_TYPES[reader.column.type]).cast(reader.kind)
    return Readings(typed, np.array(fits, np.int8), marks)
