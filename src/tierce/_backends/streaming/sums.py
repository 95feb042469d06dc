"""Bounding each unit's contribution to a plan's blocks, and summing them in integers.

It takes the same steps as `_backends.sums` does in SQL, which has the reasons for each rounding.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from functools import cache, partial, reduce
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tierce._arrays import Mask
from tierce._backends.streaming.evaluator import Evaluator
from tierce._backends.streaming.key_index import KeyIndex
from tierce._backends.streaming.per_unit import Cells, Grouping, split
from tierce._backends.streaming.stream import Stream
from tierce._backends.streaming.values import Batch, Places, Units, Values, both
from tierce._backends.sums import NORM_GRID, SHRINK, components_of, operands_of
from tierce._privacy.plans.grouped import Block, Sums
from tierce._relations.scalar import TRUE, Scalar

Floats = NDArray[np.float64]
_LOW_BITS = 32
_GROUPS_AT_ONCE = 1 << 14
_SAFE_ROWS = 1 << 18  # so many full weights, and a carried total, fit in 63 bits


def used_by(plan: Sums) -> list[Scalar]:
    own = (each for block in plan.blocks for each in (block.condition, *operands_of(block)))
    return [*plan.groups.keys, *own]


def streamed_sums(stream: Stream, plan: Sums) -> list[NDArray[Any]]:
    """For each block, integers by group and component."""
    keys, blocks = plan.groups.keys, plan.blocks
    index = KeyIndex(plan.groups.values, [key.type for key in keys])

    def empty() -> list[list[_Totals]]:
        return [[_Totals(index.size) for _ in range(block.components)] for block in blocks]

    # A part adds to an earlier one's totals. These two are made here, since memory that another
    # thread takes is not used again for the answer.
    idle = [empty(), empty()]

    def of_part(batches: Iterator[Batch], evaluator: Evaluator) -> tuple[()]:
        try:
            totals = idle.pop()
        except IndexError:
            totals = empty()
        for batch in batches:
            found = evaluator.keys(batch, keys)
            places = index.places(found, len(batch))
            cells = cache(partial(split, batch.units, found))
            for block, own in zip(blocks, totals, strict=True):
                _add(plan, block, batch, evaluator, places, cells, own)
        idle.append(totals)
        return ()

    list(stream.results(of_part))
    if index.size > _GROUPS_AT_ONCE:
        pa.default_memory_pool().release_unused()  # the answer needs that room, and not in Arrow
    totals = idle.pop()
    while idle:
        for total, more in zip(itertools.chain(*totals), itertools.chain(*idle.pop()), strict=True):
            total.merge(more)
    return [_exact(plan, block, own) for block, own in zip(blocks, totals, strict=True)]


def _exact(plan: Sums, block: Block, totals: "list[_Totals]") -> NDArray[Any]:
    """Plain counts fit in 64 bits. Other sums are Python's integers even where they would fit, or
    one row could change the time and memory that all of them take."""
    kind = np.int64 if plan.grid(block) == 1 else object
    sums = np.zeros((len(plan.groups.values), block.components), kind)
    for start in range(0, len(sums), _GROUPS_AT_ONCE):
        groups = slice(start, start + _GROUPS_AT_ONCE)
        sums[groups] = np.stack(components_of(plan, block, [t.exact(groups) for t in totals]), 1)
    return sums


class _Totals:
    """Exact sums by group. One more place takes the rows that are left out."""

    def __init__(self, groups: int) -> None:
        self._high, self._low = np.zeros((2, groups + 1), np.int64)
        self._rows = 0

    def add(self, places: Places, weights: Floats | float) -> None:
        """Each is at most a full weight in size, and is rounded toward zero."""
        whole = np.asarray(weights).astype(np.int64)
        for start in range(0, len(places), _SAFE_ROWS):
            own = slice(start, start + _SAFE_ROWS)
            if self._rows + len(places[own]) > _SAFE_ROWS:
                self._carry()
            np.add.at(self._low, places[own], whole[own] if whole.ndim else int(whole))
            self._rows += len(places[own])

    def merge(self, other: "_Totals") -> None:
        self._carry()
        self._low += other._low
        self._high += other._high
        self._carry()

    def exact(self, groups: slice) -> NDArray[Any]:
        low, high = self._low[:-1][groups].astype(object), self._high[:-1][groups]
        return (high.astype(object) << _LOW_BITS) + low if high.any() else low

    def _carry(self) -> None:
        self._high += self._low >> _LOW_BITS
        self._low &= (1 << _LOW_BITS) - 1
        self._rows = 0


def _add(
    plan: Sums,
    block: Block,
    batch: Batch,
    evaluator: Evaluator,
    places: Places,
    cells: Callable[[], Cells],
    totals: list[_Totals],
) -> None:
    """`totals` are those that `components_of` takes. `cells` groups rows by unit and key."""
    condition, *raw = evaluator.values(batch, [block.condition, *operands_of(block)])
    counts = both(None if block.condition == TRUE else condition.is_true, *(v.valid for v in raw))
    positions = [
        _clamped((value.data - each.low) / (each.high - each.low), 0)
        for each, value in zip(block.positions, raw, strict=False)
    ]
    amount, weight = None, float(plan.grid(block))
    if block.amount:
        amount = _clamped(raw[-1].data / block.amount.scale, 0 if positions else -1)
    weights: Floats | float = weight if amount is None else weight * amount
    if plan.is_scaled(block):
        spread = cells if block.spread and plan.groups.keys else None
        factors = _factors(block, batch.units, amount, None if block.rest else counts, spread)
        if factors is not None:
            weights = weights * factors.take(batch.units.of_rows)
    weights, counted = np.trunc(weights), Values(places, counts).filled(len(plan.groups.values))
    is_weighted = block.amount or plan.is_scaled(block)
    totals[0].add(counted, weights if is_weighted else 1)
    shares = itertools.islice(_bernstein_basis(positions, block.degree), 1, None)
    for total, share in zip(totals[1:], shares, strict=False):
        total.add(counted, weights * share)  # it is not negative, so it is rounded down
    if block.rest:
        totals[-1].add(places, weights if is_weighted else 1)


def _clamped(values: Floats, least: int) -> Floats:
    """NaN is above every number, and so becomes 1."""
    values[np.isnan(values)] = 1
    return values.clip(float(least), 1.0, out=values)


def _bernstein_basis(positions: list[Floats], degree: int) -> Iterator[Floats]:
    each: list[list[list[Any]]] = [
        [
            [*[float(ways)] * (ways > 1), *[p] * k, *[rest] * (degree - k)]
            for k, ways in enumerate(math.comb(degree, k) for k in range(degree + 1))
        ]
        for p, rest in ((p, 1 - p) for p in positions)
    ]
    return (reduce(np.multiply, itertools.chain(*own)) for own in itertools.product(*each) if own)


def _factors(
    block: Block,
    units: Units,
    amount: Floats | None,
    counts: Mask | None,
    cells: Callable[[], Cells] | None,
) -> Floats | None:
    """For each unit, what scales it down to the contribution bound; or None if none is over it.
    With `cells`, the bound is on the Euclidean norm over those, which is at most their sum."""
    bound, sizes = block.cap, None
    if amount is not None:
        bound, sizes = bound * NORM_GRID, np.ceil(np.abs(amount) * NORM_GRID).astype(np.int64)
        sizes *= True if counts is None else counts

    def total_by(groups: Grouping) -> NDArray[np.int64]:
        return groups.counts(counts) if sizes is None else groups.totals(sizes)

    norms, factors = total_by(units), np.ones(units.span)
    if not (is_over := norms > bound).any():
        return None
    if cells is None:
        factors[is_over] = bound / norms[is_over] * SHRINK
        return factors
    owners = units.of_rows[cells().one_row_each()]
    own = total_by(cells())[is_over[owners]].astype(object)  # their squares can pass 64 bits
    squares = np.add.reduceat(
        own * own, np.flatnonzero(np.diff(owners[is_over[owners]], prepend=-1))
    )
    is_long = squares > bound**2
    lengths = np.sqrt(squares[is_long].astype(float))
    factors[np.flatnonzero(is_over)[is_long]] = bound / lengths * SHRINK
    return factors
