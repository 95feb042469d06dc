"""Counting rows into histograms' cells, for real rows and for rows drawn from a model."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tierce._compiled import compiled
from tierce._threads import in_threads

Cells = NDArray[np.int32]
Counts = NDArray[np.int64]
_BLOCK = 1024
_WORK_A_TASK = 1 << 23  # rows times histograms; less is not worth a thread


class Tally:
    """Histograms laid end to end, each row-major. A scope lists the axes of one of them."""

    def __init__(self, sizes: Sequence[int], scopes: Sequence[Sequence[int]]) -> None:
        self._sizes = np.array([*sizes, 1], np.int64)
        self._axes = np.full((len(scopes), max(map(len, scopes), default=0)), -1)
        self._axes[np.arange(self._axes.shape[1]) < np.c_[list(map(len, scopes))]] = [
            axis for scope in scopes for axis in scope
        ]
        self.edges = np.append(0, np.cumsum(self._sizes[self._axes].prod(axis=1)))
        self.counts = np.zeros(self.edges[-1], np.int64)

    def add(self, cells: Cells) -> Counts:
        """`cells` has a row for each axis and a column for each record. Gives all the counts."""

        def add_from(first: int) -> None:
            axes, block = self._axes[first : first + step], np.empty(_BLOCK, np.uint32)
            _count(cells, self._sizes, axes, self.edges[first:], block, self.counts)

        step = _WORK_A_TASK // (cells.shape[1] + 1) + 1
        firsts = range(0, len(self._axes), step)
        list(in_threads(add_from, firsts))  # each has its own histograms
        return self.counts

    def parts(self, values: NDArray[Any]) -> list[NDArray[Any]]:
        """Each histogram's part of an array that is laid out like the counts."""
        return [values[start:end] for start, end in itertools.pairwise(self.edges.tolist())]


def count(cells: Sequence[Cells], shape: Sequence[int], rows: int) -> Counts:
    """Flat counts in row-major order, given each row's cell on each axis."""
    return Tally(shape, [range(len(shape))]).add(
        np.array(cells, np.int32).reshape(len(shape), rows)
    )


@compiled
def add_amounts(sums: Counts, cells: Cells, amounts: Counts) -> None:
    for row in range(len(cells)):
        sums[np.uint64(cells[row])] += amounts[row]


@compiled
def _count(
    cells: Cells,
    sizes: Counts,
    axes: Counts,
    edges: Counts,
    block: NDArray[np.uint32],
    counts: Counts,
) -> None:
    # Positions are worked out a block at a time, so that that part runs on vector instructions.
    for histogram in range(len(axes)):
        own = counts[edges[histogram] :]
        for start in range(0, cells.shape[1], _BLOCK):
            length = min(_BLOCK, cells.shape[1] - start)
            for offset in range(length):
                block[offset] = 0
            for axis in axes[histogram]:
                if axis >= 0:
                    size = np.uint32(sizes[axis])
                    for offset in range(length):
                        block[offset] = (
                            block[offset] * size + cells[axis, np.uint64(start + offset)]
                        )
            for offset in range(length):
                own[block[offset]] += 1
