"""Quasi-random draws of one variable, for tables too large for balanced sampling to pay."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from tierce._compiled import compiled
from tierce._features.synthesis.drawing import TINY, Odds, Reals, draw_balanced
from tierce._features.synthesis.inference import Floats
from tierce._relations.counting import Cells

Draw = Callable[[Odds, Sequence[tuple[Cells, int]]], Cells]
MOST_BALANCED_ROWS = 200_000
_FEEDBACK = 0.002  # the fall in a value's log-odds for each row too many
_BLOCK = 256  # rows between changes to the odds


def drawer(rows: int, generator: np.random.Generator) -> Draw:
    """For a table of so many rows in all."""
    if rows <= MOST_BALANCED_ROWS:
        return partial(draw_balanced, generator=generator)
    return spread_drawer(generator)


def spread_drawer(generator: np.random.Generator) -> Draw:
    steps = unrelated_steps()
    return lambda odds, _: draw_spread(odds, next(steps), generator)


def unrelated_steps() -> Iterator[float]:
    """Square roots of primes. They are rationally independent, so the columns never correlate."""
    for number in itertools.count(2):
        if all(number % factor for factor in range(2, math.isqrt(number) + 1)):
            yield math.sqrt(number) % 1


def draw_spread(odds: Odds, step: float, generator: np.random.Generator) -> Cells:
    """Rows that share a `second` take their quantiles from a Weyl sequence: each is the last plus
    `step`, modulo 1. That covers [0, 1) evenly, and a random start keeps each quantile uniform.

    Corrections give such rows different odds, which that does not allow for. So a value that has
    been drawn more often than expected is also made a little less likely.
    """
    out, least = np.zeros(len(odds.first), np.int32), odds.second.min(initial=len(odds.memory))
    quantiles = generator.random(odds.second.max(initial=least) - least + 1)
    running, excess, damper = np.zeros((3, odds.size))
    _spread(
        odds.memory, odds.first, odds.second, odds.lowest, odds.width,
        quantiles, int(least), step, running, excess, damper, out,
    )  # fmt: skip
    return out


@compiled
def _spread(
    memory: Reals, first: Cells, second: Cells, lowest: Cells, widths: Cells,
    quantiles: Floats, least: int, step: float, running: Floats, excess: Floats, damper: Floats,
    out: Cells,
) -> None:  # fmt: skip
    index = np.uint64
    for row in range(len(out)):
        if row % _BLOCK == 0:
            for earlier in range(max(row - _BLOCK, 0), row):
                excess[index(out[earlier])] += 1
            for k in range(len(excess)):
                damper[k] = math.exp(-_FEEDBACK * excess[k])
        a, b, low, width = first[row], second[row], lowest[row], widths[row]
        total = 0.0
        for k in range(width):
            total += np.float64(memory[index(a + k)]) * memory[index(b + k)]
        scale, total = 1 / (total + TINY), 0.0
        for k in range(width):
            chance = np.float64(memory[index(a + k)]) * memory[index(b + k)] * scale
            excess[index(low + k)] -= chance
            total += chance * damper[index(low + k)]
            running[k] = total
        quantile = quantiles[index(b - least)] + step
        quantile = quantiles[index(b - least)] = quantile - 1 if quantile >= 1 else quantile
        point, choice = quantile * total, low
        for k in range(width - 1):
            choice += running[k] <= point
        out[row] = choice
