"""Drawing one variable for many rows: independently, or balanced against other columns."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tierce._compiled import compiled
from tierce._features.synthesis import simd
from tierce._features.synthesis.elimination import Scope
from tierce._features.synthesis.inference import Floats, Indexes, Network
from tierce._relations.counting import Cells

TINY = 1e-300  # added to a total of odds, so that its reciprocal is finite
_FEEDBACK = 8.0
_MAX_SINGLES = 24
_MAX_PAIRS = 40
_ROWS_WITH_ALL_PAIRS = 60_000
_MAX_TALLY_CELLS = 1 << 23
_BLOCK = 272  # rows; not a power of two, whose multiples would crowd the processor's cache

Singles = NDArray[np.float32]
Reals = Floats | Singles


@dataclass(frozen=True)
class Odds:
    """A row takes the value `lowest + k`, for k below its `width`, with a chance proportional to
    `memory[first + k] * memory[second + k]`. Every value is below `size`."""

    memory: Reals
    first: Cells
    second: Cells
    lowest: Cells
    width: Cells
    size: int

    @classmethod
    def given(cls, network: Network, variable: int, drawn: Cells) -> "Odds":
        """For a variable, given those that the network sums out after it."""
        first, second = (
            cells_of(t.scope[:-1], drawn, network.sizes, network.sizes[variable], t.start)
            for t in network.conditionals[variable]
        )
        size = network.sizes[variable]
        return cls.of_any_value(network.memory, first, second, size)

    @classmethod
    def of_any_value(cls, memory: Reals, first: Cells, second: Cells, size: int) -> "Odds":
        return cls(memory, first, second, np.zeros_like(first), np.full_like(first, size), size)


def cells_of(
    scope: Scope, bins: Cells, sizes: Sequence[int], width: int = 1, start: int = 0
) -> Cells:
    """Where each row's cell lies in a row-major table of these variables, which begins at `start`
    and gives a cell `width` places."""
    cells = np.full(bins.shape[1], start, np.int32)
    for variable in reversed(scope):
        _add_multiples(cells, bins[variable], width)
        width *= sizes[variable]
    return cells


def draw_independently(network: Network, rows: int, generator: np.random.Generator) -> Cells:
    """Bins, with a row for each variable and a column for each record."""
    drawn = np.zeros((len(network.sizes), rows), np.int32)
    for variable in reversed(network.order):
        odds = Odds.given(network, variable, drawn)
        uniforms, scratch = generator.random(rows), np.empty(odds.size)
        _draw(odds.memory, odds.first, odds.second, uniforms, scratch, drawn[variable])
    return drawn


def related_first(
    variable: int, known: Mapping[int, tuple[Cells, int]], links: NDArray[np.bool_]
) -> list[tuple[Cells, int]]:
    """The other variables drawn so far, as `draw_balanced` takes them."""
    nearest_first = sorted(known, key=lambda other: not links[variable, other])
    return [known[other] for other in nearest_first if other != variable]


def draw_balanced(
    odds: Odds, others: Sequence[tuple[Cells, int]], generator: np.random.Generator
) -> Cells:
    """Balanced sampling: keep each value's count near its expectation overall, in each cell of the
    `others` (given with their sizes, the most related first), and in each cell of their pairs.

    Independent draws would add sampling error as large as the real table's own. Here each group
    keeps, for each value, its count so far minus its expected count. A row's probability of a value
    is multiplied by exp(-x), where x is a weighted sum of those excesses over the row's groups.
    """
    rows, others = len(odds.first), others[:_MAX_SINGLES]
    none = len(others)
    sizes = [size for _, size in others] + [1]
    pairs = [
        (a, b)
        for b in range(none)
        for a in range(b)
        if min(sizes[a], sizes[b]) > 1 and sizes[a] * sizes[b] <= rows / 4
    ]
    kept = _MAX_PAIRS * _ROWS_WITH_ALL_PAIRS // max(rows, _ROWS_WITH_ALL_PAIRS)
    pairs = [pairs[i] for i in generator.permutation(len(pairs))]
    groupings: list[tuple[int, ...]] = []
    cells, end, stride = [], 0, simd.padded(odds.size)
    for a, b in itertools.chain([(none, none)], ((a, none) for a in range(none)), pairs[:kept]):
        if end + sizes[a] * sizes[b] * stride <= _MAX_TALLY_CELLS or not groupings:
            groupings.append((a, b, sizes[b] * stride, stride, end))
            cells.append(sizes[a] * sizes[b])
            end += cells[-1] * stride
    # Fine groupings weigh more: they have the most sampling error to lose.
    weights = np.array(cells) ** 0.35
    weights *= _FEEDBACK / math.sqrt((weights**2).sum())
    context = np.stack([*(each for each, _ in others), np.zeros(rows, np.int32)], dtype=np.int32)
    out, (chances, penalty) = np.zeros(rows, np.int32), np.empty((2, stride), np.float32)
    excess = np.zeros(end + simd.LANES, np.float32)  # a vector may reach past the last value
    _balance(
        odds.memory, odds.first, odds.second, odds.lowest, odds.width, generator.random(rows),
        context, np.array(groupings), weights.astype(np.float32), excess,
        np.empty((len(groupings), _BLOCK), np.int32), np.empty(odds.size), chances, penalty, out,
    )  # fmt: skip
    return out


@compiled
def _add_multiples(totals: Cells, values: Cells, multiple: int) -> None:
    for row in range(len(totals)):
        totals[row] += values[row] * multiple


@compiled
def _draw(
    memory: Reals, first: Cells, second: Cells, uniforms: Floats, running: Floats, out: Cells
) -> None:
    index = np.uint64
    for row in range(len(out)):
        total = 0.0
        for k in range(len(running)):
            total += memory[index(first[row] + k)] * memory[index(second[row] + k)]
            running[k] = total
        point, choice = uniforms[row] * total, 0
        for k in range(len(running) - 1):
            choice += running[k] <= point
        out[row] = choice


@compiled
def _balance(
    memory: Reals, first: Cells, second: Cells, lowest: Cells, widths: Cells,
    uniforms: Floats, context: Cells, groupings: Indexes, weights: Singles, excess: Singles,
    places: Cells, running: Floats, chances: Singles, penalty: Singles, out: Cells,
) -> None:  # fmt: skip
    index, single, weight = np.uint64, np.float32, weights.sum()
    for start in range(0, len(out), _BLOCK):
        length = min(_BLOCK, len(out) - start)
        for g in range(len(groupings)):
            a, b, a_step, b_step, origin = groupings[g]
            for at in range(length):
                row = index(start + at)
                places[g, at] = (
                    context[a, row] * a_step + context[b, row] * b_step + origin + lowest[row]
                )
        for at in range(length):
            row = index(start + at)
            width, out[row] = widths[row], lowest[row]
            if width == 1:
                continue
            total = 0.0
            for k in range(width):
                running[k] = (
                    np.float64(memory[index(first[row] + k)]) * memory[index(second[row] + k)]
                )
                total += running[k]
            for k in range(0, width, simd.LANES):
                summed = simd.filled(0)
                for g in range(len(groupings)):
                    summed = summed + simd.load(excess, places[g, at] + k)
                simd.store(penalty, k, summed)
                simd.store(chances, k, simd.filled(0))
            least, scale = single(np.inf), 1 / (total + TINY)
            for k in range(width):
                chances[k] = running[k] * scale
                penalty[k] -= chances[k] * weight
                least = min(least, penalty[k] if chances[k] > 0 else least)
            total = 0.0
            for k in range(width):
                # (1 + x / 64)^-64 is as good a damper as exp(-x), and quicker.
                damper = 1 / (1 + min(max(penalty[k] - least, 0), 160) / 64)
                total += chances[k] * damper**64
                running[k] = total
            point, choice = uniforms[row] * total, 0
            for k in range(width - 1):
                choice += running[k] <= point
            out[row] += choice
            chances[choice] -= single(1)
            for k in range(0, width, simd.LANES):
                shortfall = simd.load(chances, k)
                for g in range(len(groupings)):
                    place, change = places[g, at] + k, shortfall * simd.filled(-weights[g])
                    simd.store(excess, place, simd.load(excess, place) + change)
