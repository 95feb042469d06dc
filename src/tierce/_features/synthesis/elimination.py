"""The order in which to sum out a model's variables, and the work that it takes."""

import itertools
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from tierce._compiled import compiled

Scope = tuple[int, ...]


class Graph:
    """Variables of these sizes, linked when a factor has both."""

    def __init__(self, sizes: Sequence[int], scopes: Iterable[Scope]) -> None:
        self._sizes = np.array(sizes, dtype=np.float64)
        pairs = {pair for scope in scopes for pair in itertools.combinations(sorted(scope), 2)}
        self.pairs = np.array(sorted(pairs), np.int64).reshape(-1, 2)
        self.links = np.zeros((len(sizes), len(sizes)), dtype=np.bool_)
        self.links[tuple(self.pairs.T)] = self.links[tuple(self.pairs.T[::-1])] = True

    def order(self) -> list[int]:
        return [int(variable) for variable in self._eliminated(())[0]]

    @cached_property
    def parts(self) -> NDArray[np.int64]:
        """A number for each variable, the same for those that a chain of links joins."""
        parts = np.arange(len(self.links))
        for a, b in self.pairs.tolist():
            parts[parts == parts[b]] = parts[a]
        return parts

    def cells(self, extra: Scope = ()) -> float:
        """The cells that one pass of inference goes through, with one more factor if given."""
        return self._eliminated(extra)[1]

    def _eliminated(self, extra: Scope) -> tuple[NDArray[np.int64], float]:
        count = len(self._sizes)
        pairs = np.concatenate([self.pairs, *([pair] for pair in itertools.combinations(extra, 2))])
        (order, degrees), (cells, costs) = np.zeros((2, count), np.int64), np.zeros((2, count))
        total = _eliminate(
            self._sizes, pairs, np.zeros_like(self.links), np.empty((count, count), np.int32),
            degrees, cells, costs, costs.view(np.int64), order,
        )  # fmt: skip
        return order, total


@compiled
def _eliminate(
    sizes: NDArray[np.float64], pairs: NDArray[np.int64], links: NDArray[np.bool_],
    around: NDArray[np.int32], degrees: NDArray[np.int64], cells: NDArray[np.float64],
    costs: NDArray[np.float64], ranks: NDArray[np.int64], order: NDArray[np.int64],
) -> float:  # fmt: skip
    """Greedily take the smallest table, but first any that links no new pair.

    A variable's neighbours are the first `degrees` in its row of `around`. `ranks` has the bits of
    `costs`, which are in the same order, and whose least is quicker to find.
    """

    def link(a: int, b: int) -> None:
        if not links[a, b]:
            links[a, b] = links[b, a] = True
            around[a, degrees[a]], around[b, degrees[b]] = b, a
            degrees[a] += 1
            degrees[b] += 1

    def price(variable: int) -> None:
        cells[variable], handicap = sizes[variable], 1.0
        for at in range(degrees[variable]):
            cells[variable] *= sizes[around[variable, at]]
            for earlier in range(at):
                if not links[around[variable, at], around[variable, earlier]]:
                    handicap = 1e12
        costs[variable] = handicap * cells[variable] if cells[variable] < 1e200 else 1e250

    for at in range(len(pairs)):
        link(pairs[at, 0], pairs[at, 1])
    for variable in range(len(sizes)):
        price(variable)
    total = 0.0
    for position in range(len(sizes)):
        least, best = ranks[0], 0
        for variable in range(len(sizes)):
            least = min(least, ranks[variable])
        while ranks[best] != least:
            best += 1
        order[position], costs[best] = best, 1e300
        total += cells[best]
        for at in range(degrees[best]):
            other, place = around[best, at], 0
            while around[other, place] != best:
                place += 1
            degrees[other] -= 1
            around[other, place] = around[other, degrees[other]]
        for at in range(degrees[best]):
            for earlier in range(at):
                link(around[best, at], around[best, earlier])
        for at in range(degrees[best]):
            price(around[best, at])
    return total
