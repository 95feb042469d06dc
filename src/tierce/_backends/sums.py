"""The SQL that bounds each unit's contribution to a plan's blocks, and sums them in integers.

A row's contribution weight is rounded toward zero. So is each of its components but the first,
which takes the remainder, so the components add up to the weight exactly. A unit's norm comes from
weights that are rounded away from zero and summed as integers, so it is never too small and does
not depend on the rows' order. The factor that scales a unit down to the contribution bound is
shrunk by far more than the floats' rounding error.
"""

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from typing import Any

from tierce._backends.layers import Layers
from tierce._backends.relations import U
from tierce._privacy.plans.grouped import Amount, Block, Position, Sums
from tierce._relations.dialects.base import Dialect, Written, listed, written
from tierce._relations.dialects.sizes import Size
from tierce._relations.relation import tables_in
from tierce._relations.scalar import (
    TRUE,
    Call,
    Constant,
    Scalar,
    all_of,
    call,
    is_present,
    number,
    only_if,
)

NORM_GRID = 1 << 24
SHRINK = 1 - 2.0**-40
_FACTOR = Size(1, -200)


@dataclass(frozen=True)
class _Row:
    """What a row contributes to a block."""

    block: Block
    positions: list[Written]
    amount: Written | None
    counts: Scalar

    @property
    def grid(self) -> int:
        return NORM_GRID if self.amount else 1

    def size(self, dialect: Dialect) -> str:
        """The size of its weight, in steps of 1 / `grid` and rounded up. Null if it has none."""
        size = call("ceil", call("*", call("abs", self.amount), self.grid)) if self.amount else None
        return dialect.whole(only_if(TRUE if self.block.rest else self.counts, size or number(1)))


def sums_sql(plan: Sums, rows: Layers) -> str:
    """A row for each key present: the key, then each block's sums for `components_of`."""
    dialect, blocks = rows.dialect, plan.blocks
    raw = _each_named(rows, [operands_of(block) for block in blocks])
    *placed, key_columns = _each_named(
        rows, [*map(_placed, blocks, raw), list(map(dialect.key, plan.groups.keys))]
    )
    keys, parts = [key.sql for key in key_columns], list(map(_row, blocks, raw, placed))
    scaled = {at: part for at, part in enumerate(parts) if plan.is_scaled(part.block)}
    if scaled and dialect.scans_agree:
        _join_factors(rows, scaled, keys, tables_in(plan.relation)[0].has_unit)
    elif scaled:
        _window_factors(rows, scaled, keys)
    factors = {at: written(f"coalesce(f{at}, 1)", "number", _FACTOR) for at in scaled}
    each = (_sums(dialect, p, plan.grid(p.block), factors.get(at)) for at, p in enumerate(parts))
    return rows.grouped(keys, (f"{sql} AS t{at}" for at, sql in enumerate(itertools.chain(*each))))


def components_of(plan: Sums, block: Block, sums: list[Any]) -> list[Any]:
    """`sums` has the weight of the rows that count, their components but the first and, with
    `rest`, the weight of all rows. Where every row has its full weight, those totals are counts.
    Each is an array of Python's integers, by group."""
    each = 1 if block.amount or plan.is_scaled(block) else plan.grid(block)
    weight, others = sums[0] * each, sums[1 : block.components - block.rest]
    return [weight - sum(others), *others, *([sums[-1] * each - weight] if block.rest else [])]


def share_of(amount: Amount, value: Scalar, signed: bool) -> Scalar:
    scale, least = amount.scale, -1 if signed else 0
    return _between(value, least * scale, scale, call("/", value, scale), least)


def _position(position: Position, value: Written) -> Scalar:
    low, high = position.low, position.high
    inside = call("/", call("-", value, low), high - low)
    is_clamped = low <= value.size.low and value.size.high <= high and low < high
    return inside if is_clamped else _between(value, low, high, inside, 0)


def _between(value: Scalar, low: float, high: float, inside: Scalar, least: int) -> Scalar:
    # NaN is above every number, so it takes the first branch.
    above, within = call("<=", high, value), call("<", low, value)
    return call(
        "case", above, 1, within, inside, is_present(value), least, Constant(None, "number")
    )


def operands_of(block: Block) -> list[Scalar]:
    return [each.value for each in block.positions] + ([block.amount.value] if block.amount else [])


def _each_named(rows: Layers, lists: list[list[Scalar]]) -> list[list[Written]]:
    named = iter(rows.named(itertools.chain(*lists)))
    return [list(itertools.islice(named, len(each))) for each in lists]


def _placed(block: Block, raw: list[Written]) -> list[Scalar]:
    """A row's positions, its amount, and its condition."""
    values = list(map(_position, block.positions, raw))
    if block.amount:
        values.append(share_of(block.amount, raw[-1], signed=not block.positions))
    return [*values, block.condition]


def _row(block: Block, raw: list[Written], placed: list[Written]) -> _Row:
    values = [written(each.sql, "number", Size(1, each.size.grain)) for each in placed[:-1]]
    counts = all_of(TRUE if block.condition == TRUE else placed[-1], *map(is_present, raw))
    return _Row(block, values[: len(block.positions)], values[-1] if block.amount else None, counts)


def _sums(dialect: Dialect, row: _Row, grid: int, factor: Written | None) -> list[str]:
    def total(value: Scalar, test: Scalar) -> str:
        return dialect.total(dialect.whole(only_if(test, value)))

    block, factors = row.block, [each for each in (row.amount, factor) if each]
    weight = call("trunc", _product([number(grid), *factors])) if factors else number(grid)
    # A null position or amount makes a component null, so only the condition is left to test.
    test = TRUE if block.condition == TRUE else row.counts
    components = [
        total(call("floor", call("*", weight, p)), test) for p in _bernstein_basis(row)[1:]
    ]
    if factors:
        counted, every = total(weight, row.counts), total(weight, TRUE)
    else:
        counted, every = f"count({dialect.sql(_null_unless(row.counts))})", "count(*)"
    return [counted, *components, *[every] * block.rest]


def _null_unless(condition: Scalar) -> Scalar:
    match condition:
        case Call("not", (Call("is null", (value,)),)):  # counts faster than a CASE
            return value
    return only_if(condition, number(1))


def _bernstein_basis(row: _Row) -> list[Scalar]:
    degree = row.block.degree
    each: list[list[list[Scalar]]] = [
        [
            [*[number(ways)] * (ways > 1), *[p] * k, *[call("-", 1, p)] * (degree - k)]
            for k, ways in enumerate(math.comb(degree, k) for k in range(degree + 1))
        ]
        for p in row.positions
    ]
    return [_product(list(itertools.chain(*parts))) for parts in itertools.product(*each) if parts]


def _product(factors: list[Scalar]) -> Scalar:
    return reduce(lambda a, b: call("*", a, b), factors)


def _factor(dialect: Dialect, row: _Row, norm: str, is_squared: bool) -> tuple[str, str]:
    """Whether this norm is over the contribution bound, and if so the factor that clips it."""
    bound, length = row.block.cap * row.grid, dialect.number(norm).sql
    is_over = f"{norm} > {bound**2 if is_squared else bound}"
    ratio = f"{dialect.sql(number(bound))} / {f'sqrt({length})' if is_squared else length}"
    return is_over, f"CASE WHEN {is_over} THEN {ratio} * {dialect.sql(number(SHRINK))} END"


def _join_factors(rows: Layers, scaled: dict[int, _Row], keys: list[str], has_ids: bool) -> None:
    """A second scan finds the few units that are over some contribution bound."""
    dialect, wide = rows.dialect, rows.dialect.types["wide"]
    squared = {at for at, row in scaled.items() if keys and row.block.spread}
    weights = [f"sum({row.size(dialect)}) AS m{at}" for at, row in scaled.items()]
    units = f"SELECT {listed([U], weights)} FROM base GROUP BY {listed([U], keys * bool(squared))}"
    if squared:
        squares = {at: f" * CAST(m{at} AS {wide})" * (at in squared) for at in scaled}
        norms = [f"sum(m{at}{square}) AS m{at}" for at, square in squares.items()]
        units = f"SELECT {listed([U], norms)} FROM ({units}) AS own GROUP BY {U}"
    found = {at: _factor(dialect, row, f"m{at}", at in squared) for at, row in scaled.items()}
    factors = [f"{factor} AS f{at}" for at, (_, factor) in found.items()]
    heavy = f"""SELECT {listed([U], factors)} FROM ({units}) AS own
        WHERE {" OR ".join(is_over for is_over, _ in found.values())}"""
    # Where a unit is a row's number, two scans might number the rows differently.
    rows.select = f"""WITH base AS {"NOT " * has_ids}MATERIALIZED ({rows.select})
        SELECT * FROM base LEFT JOIN ({heavy}) AS heavy USING ({U})"""


def _window_factors(rows: Layers, scaled: dict[int, _Row], keys: list[str]) -> None:
    """In one scan, which needs no sort or shuffle if the rows are stored by unit.

    A row's size times its group's, summed, is the sum of the groups' squares."""
    dialect = rows.dialect
    squared = [at for at, row in scaled.items() if keys and row.block.spread]
    sizes = {at: row.size(dialect) for at, row in scaled.items()}
    # A size is 1 where there is no amount, and counting is quicker than summing.
    totals = {at: f"{'sum' if row.amount else 'count'}({sizes[at]})" for at, row in scaled.items()}

    def over(partition: str, aggregates: Iterable[str]) -> list[Written]:
        windows = (f"{each} OVER (PARTITION BY {partition})" for each in aggregates)
        return rows.named(written(each, "number") for each in windows)

    groups = over(listed([U], keys), (totals[at] for at in squared))
    for at, group in zip(squared, groups, strict=True):
        totals[at] = f"sum(CAST({sizes[at]} AS {dialect.types['wide']}) * {group.sql})"
    factors = [
        f"{_factor(dialect, row, norm.sql, at in squared)[1]} AS f{at}"
        for (at, row), norm in zip(scaled.items(), over(U, totals.values()), strict=True)
    ]
    rows.select = f"SELECT *, {listed(factors)} FROM {rows.source}"
