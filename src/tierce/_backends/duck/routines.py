"""A finished program, and the memory in which it is run."""

import secrets
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tierce._backends.duck import program_loop as loop
from tierce._backends.duck.packing import TILE_ROWS, TYPES, Packed
from tierce._privacy.plans.vectors import Floats

_BLOCK_VALUES, _LEAST_BLOCK_ROWS = 1 << 17, 1 << 11
_FLOAT_BYTES, _FLOATS_IN_A_LINE = 8, 8  # of the processor's cache


class Output(NamedTuple):
    columns: int | slice  # a number's, or a vector's, among all that are written
    is_of_units: bool


class Routine:
    def __init__(
        self,
        steps: NDArray[np.void],
        tables: Floats,
        outputs: Sequence[Output],
        width: int,
        unit_rows: int,
    ) -> None:
        """The steps write `width` columns, and a unit has at most `unit_rows`."""
        self._steps, self._tables, self._outputs = steps, tables, outputs
        self._width, self._unit_rows = width, unit_rows
        self._registers = int(max(steps["result"].max(), steps["operands"].max())) + 1
        self._block_rows = max(_BLOCK_VALUES // width, _LEAST_BLOCK_ROWS)

    @property
    def most_bytes(self) -> int:
        """Of one call's registers and results."""
        tile = TILE_ROWS + self._unit_rows
        return _FLOAT_BYTES * (self._registers * tile + self._width * (self._block_rows + tile))

    def __call__(self, packed: Packed) -> Iterator[list[Floats]]:
        """The outputs for a block of units at a time. There is at least one block, and its arrays
        are overwritten by the next one's."""
        starts = np.arange(0, packed.edges[-1] + 1, self._block_rows)
        tiles = [*np.searchsorted(packed.edges, starts), len(packed.edges) - 1]
        blocks = [packed.edges[first : last + 1] for first, last in pairwise(tiles)]
        longest = int(np.diff(packed.edges).max(initial=0))
        registers = _aligned(self._registers, longest)
        out = _aligned(self._width, max(edges[-1] - edges[0] for edges in blocks))
        places = np.arange(longest, dtype=np.uint32)
        owners, seen = np.empty_like(places), np.empty(loop.SLOTS_FOR_A_ROW * longest, np.uint32)
        data = tuple(packed.data.view(kind) for kind in TYPES)
        multiplier = np.uint64(secrets.randbits(64) | 1)
        for edges in blocks:
            rows = edges[-1] - edges[0]
            units = loop.run(
                self._steps,
                self._tables,
                self._unit_rows == 1,
                data,
                packed.layout,
                edges,
                registers,
                (places, owners, seen),
                multiplier,
                out,
            )
            yield [out[at, : units if is_of_units else rows] for at, is_of_units in self._outputs]


def _aligned(arrays: int, least_length: int) -> Floats:
    """Each array begins a line of the cache, and lies an odd number of lines from the next, so that
    they do not crowd each other out."""
    lines = least_length // _FLOATS_IN_A_LINE + 1
    length = _FLOATS_IN_A_LINE * (lines if lines % 2 else lines + 1)
    space = np.empty(arrays * length + _FLOATS_IN_A_LINE)
    address = space.ctypes.data // _FLOAT_BYTES
    skipped = -address % _FLOATS_IN_A_LINE
    return space[skipped : skipped + arrays * length].reshape(arrays, length)
