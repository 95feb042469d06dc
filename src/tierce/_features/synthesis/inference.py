"""Exact inference in a model that is a product of small tables (factors).

Variables are summed out one at a time, two tables at a step, so no table over a whole clique is
ever stored. Running the steps backward differentiates log Z, which gives every factor's marginal.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tierce._compiled import compiled
from tierce._features.synthesis.elimination import Graph, Scope

Floats = NDArray[np.float64]
Indexes = NDArray[np.int64]


def sums(groups: NDArray[np.integer], values: Floats, length: int = 0) -> Floats:
    return np.bincount(groups, values, length).astype(np.float64, copy=False)


@dataclass(frozen=True)
class Table:
    """A row-major table in the network's memory, with the first variable summed out last in it."""

    scope: Scope
    start: int


class Network:
    """The steps for factors over `scopes`. Their cells are laid end to end, each row-major."""

    def __init__(self, sizes: Sequence[int], scopes: Sequence[Scope]) -> None:
        self.sizes, self.scopes = list(sizes), list(scopes)
        self.order = Graph(sizes, scopes).order()
        self._rank = {variable: position for position, variable in enumerate(self.order)}
        self._end = 0
        factors = [self._table(scope) for scope in scopes]
        self._factor_starts = np.array([*(factor.start for factor in factors), self._end])
        self._places = np.concatenate(
            [np.arange(0)]
            + [self._offsets(f, scope) for f, scope in zip(factors, scopes, strict=True)]
        )
        self._ones = Table((), self._end)
        self._end += max(sizes)
        self._steps: list[tuple[int, int, int, int, int]] = []
        self._operands: list[Indexes] = []
        self._operand_count = 0
        self.conditionals: dict[int, tuple[Table, Table]] = {}
        buckets: dict[int, list[Table]] = {variable: [] for variable in self.order}
        for factor in factors:
            buckets[factor.scope[-1]].append(factor)
        for variable in self.order:
            message = self._eliminate(variable, buckets[variable])
            if message.scope:
                buckets[message.scope[-1]].append(message)
        self._program = np.array(self._steps), np.concatenate(self._operands, axis=1)
        self.memory = np.ones(self._end)
        self._adjoints, self._peaks = np.zeros(self._end), np.ones(len(self._steps))

    def infer(self, log_factors: Floats) -> tuple[float, Floats]:
        """log Z, and the probability of each factor's cells. Minus infinity rules a cell out."""
        starts = self._factor_starts
        peaks = np.maximum.reduceat(log_factors, starts[:-1])
        self.memory[self._places] = np.exp(log_factors - peaks.repeat(starts[1:] - starts[:-1]))
        self._adjoints.fill(0)
        log_z = _run(*self._program, self.memory, self._adjoints, self._peaks)
        marginals = self.memory[: starts[-1]] * self._adjoints[: starts[-1]]
        return log_z + float(peaks.sum()), marginals[self._places]

    def _eliminate(self, variable: int, tables: list[Table]) -> Table:
        tables += [Table((variable,), self._ones.start)] * (2 - len(tables))
        while len(tables) > 2:
            pair = min(
                itertools.combinations(tables, 2),
                key=lambda pair: self._cells({*pair[0].scope, *pair[1].scope}),
            )
            tables = [table for table in tables if table not in pair]
            tables.append(self._step(variable, *pair, summed=False))
        first, second = self.conditionals[variable] = tables[0], tables[1]
        return self._step(variable, first, second, summed=True)

    def _step(self, variable: int, first: Table, second: Table, summed: bool) -> Table:
        rest = {*first.scope, *second.scope} - {variable}
        result = self._table(rest if summed else rest | {variable})
        outer = result.scope if summed else result.scope[:-1]
        self._operands.append(np.array([self._offsets(first, outer), self._offsets(second, outer)]))
        count = self._cells(outer)
        self._steps.append((summed, result.start, self._operand_count, count, self.sizes[variable]))
        self._operand_count += count
        return result

    def _table(self, variables: Scope | set[int]) -> Table:
        table = Table(tuple(sorted(variables, key=self._rank.__getitem__, reverse=True)), self._end)
        self._end += self._cells(variables)
        return table

    def _cells(self, variables: Scope | set[int]) -> int:
        return math.prod(self.sizes[variable] for variable in variables)

    def _offsets(self, table: Table, scope: Scope) -> Indexes:
        """The table's place in memory for each cell of `scope`, its other variables being 0."""
        strides, stride = {}, 1
        for variable in reversed(table.scope):
            strides[variable], stride = stride, stride * self.sizes[variable]
        offsets = np.array([table.start])
        for variable in scope:
            along = np.arange(self.sizes[variable]) * strides.get(variable, 0)
            offsets = (offsets[:, None] + along).ravel()
        return offsets


@compiled
def _run(
    steps: Indexes, operands: Indexes, memory: Floats, adjoints: Floats, peaks: Floats
) -> float:
    # Unsigned indexes spare the compiler the test for negative ones, so the loops vectorise.
    index = np.uint64
    log_z = 0.0
    for step in range(len(steps)):
        summed, out, first = steps[step, 0], steps[step, 1], steps[step, 2]
        count, width = steps[step, 3], steps[step, 4]
        peak = 1e-300
        for cell in range(count):
            a, b = operands[0, first + cell], operands[1, first + cell]
            if summed:
                total = 0.0
                for k in range(width):
                    total += memory[index(a + k)] * memory[index(b + k)]
                memory[index(out + cell)] = total
                peak = total if total > peak else peak
            else:
                for k in range(width):
                    memory[index(out + cell * width + k)] = (
                        memory[index(a + k)] * memory[index(b + k)]
                    )
        if summed:
            for cell in range(count):
                memory[index(out + cell)] /= peak
            peaks[step] = peak
            log_z += math.log(peak)

    for step in range(len(steps) - 1, -1, -1):
        summed, out, first = steps[step, 0], steps[step, 1], steps[step, 2]
        count, width = steps[step, 3], steps[step, 4]
        if summed and count == 1:
            adjoints[out] = 1.0  # scaled to 1, it is a factor of Z all by itself
        for cell in range(count):
            a, b = operands[0, first + cell], operands[1, first + cell]
            if summed:
                slope = adjoints[index(out + cell)] / peaks[step]
                for k in range(width):
                    adjoints[index(a + k)] += slope * memory[index(b + k)]
                    adjoints[index(b + k)] += slope * memory[index(a + k)]
            else:
                for k in range(width):
                    slope = adjoints[index(out + cell * width + k)]
                    adjoints[index(a + k)] += slope * memory[index(b + k)]
                    adjoints[index(b + k)] += slope * memory[index(a + k)]
    return log_z
