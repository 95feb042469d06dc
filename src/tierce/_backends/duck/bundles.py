"""Counting neighbouring histograms as one larger histogram, which takes fewer passes."""

import math
from collections.abc import Sequence

import numpy as np

from tierce._relations.counting import Cells, Counts, Tally

_MOST_CELLS = 1 << 15
_LEAST_ROWS = 100_000
_ROWS_A_CELL = 16  # with fewer, summing a bundle would cost more than the passes that it saves


class Bundles:
    """The counts of a `Tally`, for about so many rows. The number of rows changes no count."""

    def __init__(self, sizes: Sequence[int], scopes: list[list[int]], rows: int) -> None:
        most = min(rows // _ROWS_A_CELL, _MOST_CELLS) if rows > _LEAST_ROWS else 0
        self._sizes, self._scopes = sizes, scopes
        self._bundles: list[list[int]] = []
        self._homes: list[int] = []
        for scope in scopes:
            last = self._bundles[-1] if self._bundles else []
            joined = last + [axis for axis in scope if axis not in last]
            if most and self._cells(joined) <= most and all(map(self._is_plain, (last, scope))):
                self._bundles[-1] = joined
            else:
                self._bundles.append(scope)
            self._homes.append(len(self._bundles) - 1)
        self._tally = Tally(sizes, self._bundles)

    def add(self, cells: Cells) -> None:
        self._tally.add(cells)

    def counts(self) -> list[Counts]:
        tables = self._tally.parts(self._tally.counts)
        return [
            self._margin(tables[home], self._bundles[home], scope)
            for home, scope in zip(self._homes, self._scopes, strict=True)
        ]

    def _is_plain(self, scope: list[int]) -> bool:
        """Whether it has axes, each only once and with several cells."""
        return 0 < len(scope) == len({axis for axis in scope if self._sizes[axis] > 1})

    def _cells(self, scope: list[int]) -> int:
        return math.prod(self._sizes[axis] for axis in scope)

    def _margin(self, counts: Counts, bundle: list[int], scope: list[int]) -> Counts:
        if bundle == scope:
            return counts
        table = counts.reshape([self._sizes[axis] for axis in bundle])
        margin: Counts = np.einsum(table, range(table.ndim), list(map(bundle.index, scope)))
        return margin.flatten()
