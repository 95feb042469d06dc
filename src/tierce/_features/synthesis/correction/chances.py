"""Each row's probabilities for one variable, under the network and its corrections."""

from collections.abc import Callable, Sequence

import numpy as np

from tierce._compiled import compiled
from tierce._features.synthesis import simd
from tierce._features.synthesis.drawing import TINY, Odds, Reals, Singles, cells_of, related_first
from tierce._features.synthesis.elimination import Graph, Scope
from tierce._features.synthesis.inference import Floats, Network
from tierce._features.synthesis.merging import merged
from tierce._features.synthesis.model import Factor
from tierce._features.synthesis.spreading import Draw
from tierce._relations.counting import Cells

MAX_LOG_RATIO = 12.0
_LEAST_LOG_RATIO = -48.0  # beside the likeliest value's; times _LEAST_CHANCE, it is still above 0
_LEAST_CHANCE = 1e-12  # of a value that is possible at all; far above float32's least


class Chances:
    """A row of probabilities for each row of a sample. Tables by group are flat, with `stride`
    places for each group, and rows name their groups by `places` in them."""

    def __init__(self, odds: Odds) -> None:
        self._size, self.stride = odds.size, simd.padded(odds.size)
        self._groups = odds.second - odds.second.min(initial=len(odds.memory))
        ones = simd.padded(int(self._groups.max(initial=0)) + odds.size)
        self._memory = np.empty(ones + len(odds.first) * self.stride, np.float32)
        self._memory[:ones], self._values = 1, self._memory[ones:]
        _fill(odds.memory, odds.first, odds.second, odds.size, self.stride, self._values)

    def multiply(self, places: Cells, ratios: Singles) -> None:
        _multiply(self._values, self.stride, places, ratios, places[:0], np.empty(0))

    def multiply_and_total(self, places: Cells, ratios: Singles, by: Cells, groups: int) -> Floats:
        """Gives the expected number of rows with each value, in each of so many other groups."""
        totals = np.zeros((groups, self.stride))
        _multiply(self._values, self.stride, places, ratios, by, totals.ravel())
        return totals[:, : self._size]

    def odds(self) -> Odds:
        """The second factor is all ones. Its places keep the groups that `draw_spread` uses."""
        end = len(self._memory)
        first = np.arange(end - len(self._values), end, self.stride, dtype=np.int32)
        return Odds.of_any_value(self._memory, first, self._groups, self._size)


def ratios_of(log_ratios: Floats) -> Singles:
    """A table for `Chances`, from one whose last axis is the variable's."""
    size = log_ratios.shape[-1]
    ratios = np.zeros((log_ratios.size // size, simd.padded(size)), np.float32)
    np.exp(log_ratios.reshape(-1, size), out=ratios[:, :size], dtype=np.float32)
    return ratios.ravel()


class Corrector:
    """Applies a model's corrections."""

    def __init__(self, corrections: Sequence[Factor], sizes: list[int], rows: int) -> None:
        """For about so many rows."""
        self._sizes = sizes
        self._tables: list[list[tuple[Scope, Singles]]] = [[] for _ in sizes]
        for variable, tables in enumerate(self._tables):
            own = [
                Factor(each.scope, each.log_values.clip(-MAX_LOG_RATIO, MAX_LOG_RATIO))
                for each in corrections
                if each.scope[-1] == variable
            ]
            for each in merged(own, variable, sizes, rows):
                logs = each.log_values - each.log_values.max(axis=-1, keepdims=True)
                tables.append((each.scope[:-1], ratios_of(np.maximum(logs, _LEAST_LOG_RATIO))))

    def corrected(self, variable: int, odds: Odds, bins: Cells) -> Odds:
        if not self._tables[variable]:
            return odds
        chances = Chances(odds)
        for parents, ratios in self._tables[variable]:
            chances.multiply(cells_of(parents, bins, self._sizes, chances.stride), ratios)
        return chances.odds()


def draw_in_turn(
    network: Network, rows: int, draw: Draw, adjust: Callable[[int, Odds, Cells], Odds]
) -> Cells:
    """Bins for so many rows. `adjust` may change a variable's odds, given the earlier bins."""
    links = Graph(network.sizes, network.scopes).links
    bins = np.zeros((len(network.sizes), rows), np.int32)
    known: dict[int, tuple[Cells, int]] = {}
    for variable in reversed(network.order):
        odds = adjust(variable, Odds.given(network, variable, bins), bins)
        bins[variable] = draw(odds, related_first(variable, known, links))
        known[variable] = bins[variable], odds.size
    return bins


@compiled
def _fill(
    memory: Reals, first: Cells, second: Cells, size: int, stride: int, values: Singles
) -> None:
    index = np.uint64
    for row in range(len(first)):
        total = 0.0
        for k in range(size):
            total += memory[index(first[row] + k)] * memory[index(second[row] + k)]
        simd.store(values, (row + 1) * stride - simd.LANES, simd.filled(0))
        scale = 1 / (total + TINY)
        for k in range(size):
            chance = memory[index(first[row] + k)] * memory[index(second[row] + k)] * scale
            values[index(row * stride + k)] = chance + _LEAST_CHANCE * (chance > 0)


@compiled
def _multiply(
    values: Singles, stride: int, places: Cells, ratios: Singles, by: Cells, totals: Floats
) -> None:
    """Each row is scaled to add up to 1 again. Then it is added to the totals, if there are any."""
    for row in range(len(places)):
        own, place, summed = row * stride, places[row], simd.filled(0)
        for k in range(0, stride, simd.LANES):
            summed = summed + simd.load(values, own + k) * simd.load(ratios, place + k)
        scale = simd.filled(np.float32(1) / simd.total(summed))
        for k in range(0, stride, simd.LANES):
            scaled = simd.load(values, own + k) * simd.load(ratios, place + k) * scale
            simd.store(values, own + k, scaled)
            if len(by):
                simd.add_to(totals, by[row] + k, scaled)
