"""Histograms: the plans that put each row in exactly one cell."""

import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike, NDArray

MAX_CELLS = 1 << 24


class Axis:
    """A partition of one column's codes into cells.

    The run of codes from `starts[i]` up to the next start belongs to `cells[i]`, and the last run
    has no end, so every code has a cell whatever the rows hold.
    """

    __slots__ = ("__weakref__", "cells", "column", "size", "starts")

    def __init__(self, column: str, starts: ArrayLike, cells: ArrayLike | None = None) -> None:
        self.column = column
        self.starts = _frozen(starts)
        self.cells = _frozen(np.arange(len(self.starts)) if cells is None else cells)
        if not (
            self.starts.shape == self.cells.shape == (self.starts.size,)
            and self.starts[:1].tolist() == [0]
            and (self.starts[1:] > self.starts[:-1]).all()
            and 0 <= self.cells.min() <= self.cells.max() < len(self.cells)
        ):
            raise ValueError("An axis has rising starts from 0, each with the number of a cell.")
        self.size = int(self.cells.max()) + 1

    def cell_of(self, codes: NDArray[np.int64]) -> NDArray[np.int64]:
        return self.cells[np.searchsorted(self.starts, codes, side="right") - 1]


@dataclass(frozen=True, slots=True, eq=False)
class Histogram:
    """The number of rows in each cell of the product of the axes. No axes: the row count."""

    axes: tuple[Axis, ...]
    shape: tuple[int, ...] = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", tuple(axis.size for axis in self.axes))
        if math.prod(self.shape) > MAX_CELLS:
            raise ValueError(f"A histogram has at most {MAX_CELLS:,} cells.")

    @property
    def columns(self) -> list[str]:
        return [axis.column for axis in self.axes]


def _frozen(values: ArrayLike) -> NDArray[np.int64]:
    array = np.array(values, dtype=np.int64)
    array.flags.writeable = False
    return array
