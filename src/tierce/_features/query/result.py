"""From noisy measurements to the rows that the query asks for. This is all post-processing."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tierce._features.query.bias import bias_of
from tierce._features.query.blanks import unseen_keys
from tierce._features.query.cells import Cells
from tierce._features.query.layout import Layout
from tierce._features.query.measuring import Readings
from tierce._features.query.readings import Floats, Places, Reading
from tierce._features.query.statistics import Linear, RankStatistic, Statistic
from tierce._relations.arrays import Values, floats_of
from tierce._relations.calculator import calculate
from tierce._relations.scalar import TRUE, Ref, Scalar, refs_in
from tierce._sql.query import Stage
from tierce._sql.terms import Kind, Term
from tierce._vault.lazy_lists import LazyList, parts_of

# The share of the allowed misses that an interval aims at, where it is not exact.
_APPROXIMATE = 0.8
_SIMULATED_VALUES = 4_000_000
_FEWEST_DRAWS, _MOST_DRAWS = 500, 4000


@dataclass(frozen=True)
class Column:
    """A number that hangs on noise has an interval. An end that is None is unbounded."""

    kind: Kind
    values: LazyList
    low: LazyList | None = None
    high: LazyList | None = None
    mostly_noise: Sequence[int] = field(default_factory=list)  # the rows on which it is
    margins: Sequence[int] = field(default_factory=list)  # the rows on which this key is rolled up
    labels: dict[str, str] = field(default_factory=dict)


def columns_of(layout: Layout, readings: Readings, threshold_counted: float | None) -> list[Column]:
    """With `threshold_counted`, the counts are those that passed that threshold."""
    with np.errstate(all="ignore"):
        result = Result(layout, readings, threshold_counted)
        return [result.column(term) for term in layout.query.outputs]


def redraws(rows: int, miss: float) -> int:
    """How often each row's noise is drawn again, for an interval that has no formula."""
    wanted = min(max(_SIMULATED_VALUES // rows, _FEWEST_DRAWS), _MOST_DRAWS)
    return min(max(wanted, round(20 / (miss * _APPROXIMATE))), _SIMULATED_VALUES // 10)


class Result:
    def __init__(self, layout: Layout, readings: Readings, threshold: float | None) -> None:
        cells, query = Cells(layout, readings, unseen_keys(layout, readings)), layout.query
        asked = query.aggregates if cells.count else ()
        self.statistics = {ref: cells.statistic(aggregate) for ref, aggregate in asked}
        self._aggregates = {ref for ref, _ in query.aggregates}
        self._values = cells.keys | {ref: each.value() for ref, each in self.statistics.items()}
        self._flags: dict[Scalar, Ref] = {key.ref: key.is_rolled_up for key in query.keys}
        self._miss, self._threshold = 1 - layout.options.confidence, threshold
        is_clipped = layout.is_truncated or any(b.below or b.above for b in layout.found.values())
        self._biases = {
            ref: bias_of(layout, cells, aggregate, self.statistics[ref])
            for ref, aggregate in (asked if is_clipped else ())
        }
        self._is_guessed = any(bounds.is_guess for bounds in layout.found.values())
        self.cells, self.rows = cells, cells.in_order()
        for stage in query.stages:
            self._apply(stage)

    def column(self, term: Term) -> Column:
        values = LazyList(value := self.evaluate(term.scalar))
        noisy = [ref for ref in refs_in(term.scalar) if ref in self._aggregates]
        if term.scalar.type != "number" or not noisy:
            flag, labels = (
                self._flags.get(term.scalar),
                term.category.labels if term.category else {},
            )
            margins = np.flatnonzero(self.evaluate(flag)).tolist() if flag else []
            codes = dict.fromkeys(values if labels else ())
            shown = {x: labels[x] for x in codes if isinstance(x, str) and x in labels}
            return Column(term.kind, values, margins=margins, labels=shown)
        if not values:
            return Column(term.kind, values, values, values)
        statistic = self.statistics.get(term.scalar) if isinstance(term.scalar, Ref) else None
        low, high = self.ends(term)
        parts = [self.statistics[ref] for ref in noisy]
        if any(part.has_scale for part in parts):
            is_noise = np.zeros(len(value), bool)
            for at in parts_of(len(value)):
                widths = high[at] - low[at]
                is_noise[at] = (widths >= np.abs(value[at])) & (widths > 1e-6)
        elif statistic:
            is_noise = high - low > (statistic.high - statistic.low) / 2
        else:
            is_noise = np.zeros(len(value), bool)
            for ref in set(noisy):
                is_noise[list(self.column(Term(ref, "number")).mostly_noise)] = True
        rows = LazyList(np.flatnonzero(is_noise | self._is_guessed))
        return Column(term.kind, values, finite_or_none(low), finite_or_none(high), rows)

    def ends(self, term: Term, margins: Floats | None = None) -> tuple[Floats, Floats]:
        """Of a noisy column. `margins` are those of an error that is independent of the noise."""
        scalar, value = term.scalar, self.evaluate(term.scalar)
        low, high = self._interval(
            scalar, self.statistics.get(scalar) if isinstance(scalar, Ref) else None
        )
        np.minimum(low, value, out=low)  # null, if the value is
        np.maximum(high, value, out=high)
        if margins is not None:
            low, high = (
                value - np.hypot(value - low, margins),
                value + np.hypot(high - value, margins),
            )
        if isinstance(scalar, Ref) and (bias := self._biases.get(scalar)):
            for at in parts_of(len(value)):
                low[at], high[at] = bias.widened(low[at], value[at], high[at], self.rows[at])
        return low, high

    def _interval(self, scalar: Scalar, statistic: Statistic | None) -> tuple[Floats, Floats]:
        is_exact = isinstance(statistic, Linear | RankStatistic)
        miss = self._miss * (1 if is_exact else _APPROXIMATE)
        if statistic is None or (ends := statistic.interval(miss)) is None:
            return self._simulated(scalar, miss)
        low, high = (np.clip(e, statistic.low, statistic.high, e) for e in map(self._on_rows, ends))
        if self._threshold is not None:
            # A count that may be under the threshold was shown because its noise was high.
            low = np.where(low < self._threshold, 1, low)
        return low, high

    def _simulated(self, scalar: Scalar, miss: float) -> tuple[Floats, Floats]:
        """The range of the expression over exact sums that the noisy ones could have come from."""
        draws = redraws(len(self.rows), self._miss)
        generator = np.random.default_rng(0)  # it protects nothing
        beyond = max(int(miss / 2 * (draws + 1)) - 1, 0)
        lows, highs = [], []
        for rows in np.array_split(self.rows, -(-len(self.rows) * draws * 10 // _SIMULATED_VALUES)):
            values = self._redrawn(scalar, rows, draws, generator).reshape(len(rows), draws)
            lows.append(np.sort(np.nan_to_num(values, nan=-np.inf), axis=1)[:, beyond])
            highs.append(np.sort(np.nan_to_num(values, nan=np.inf), axis=1)[:, -1 - beyond])
        return np.concatenate(lows), np.concatenate(highs)

    def _redrawn(
        self, scalar: Scalar, rows: Places, draws: int, generator: "np.random.Generator"
    ) -> Floats:
        drawn: dict[int, Floats] = {}

        def components_of(reading: Reading) -> Floats:
            if id(reading) not in drawn:
                drawn[id(reading)] = reading.redrawn(rows, draws, generator)
            return drawn[id(reading)]

        columns: dict[Ref, Values] = {}
        for ref in dict.fromkeys(refs_in(scalar)):
            if statistic := self.statistics.get(ref):
                coins = generator.integers(2, size=(len(rows), draws)).astype(float)
                values = statistic.redrawn(components_of, rows, coins)
                if ref != scalar and (bias := self._biases.get(ref)):
                    values = bias.moved(values, np.asarray(self._values[ref]), rows, coins)
                columns[ref] = values.ravel()
            else:
                columns[ref] = np.repeat(self._values[ref][rows], draws)
        if isinstance(scalar, Ref):
            return np.asarray(columns[scalar], float)
        return floats_of(calculate([scalar], [columns]).column(0))

    def _apply(self, stage: Stage) -> None:
        if stage.condition != TRUE:
            self.rows = self.rows[self.evaluate(stage.condition).astype(bool)]
        if stage.distinct:
            rows = list(zip(*map(LazyList, map(self.evaluate, stage.distinct)), strict=True))
            firsts = {row: at for at, row in reversed(list(enumerate(rows)))}
            self.rows = self.rows[sorted(firsts.values())]
        for order in reversed(stage.order):
            values = self.evaluate(order.value)
            is_null = (values != values) | (values == np.array(None))
            ranks = np.full(len(values), -np.inf if order.nulls_first else np.inf)
            rising = np.unique(values[~is_null], return_inverse=True)[1]
            ranks[~is_null] = -rising if order.descending else rising
            self.rows = self.rows[np.argsort(ranks, kind="stable")]
        if stage.offset or stage.limit is not None:
            self.rows = self.rows[stage.offset :][: stage.limit]

    def evaluate(self, scalar: Scalar) -> NDArray[Any]:
        """Numbers are floats, with NaN for null. Other values are objects."""
        kind = float if scalar.type == "number" else object
        if not len(self.rows):
            return np.zeros(0, kind)
        columns = {ref: self._on_rows(self._values[ref]) for ref in refs_in(scalar)}
        if isinstance(scalar, Ref):
            return np.asarray(columns[scalar], kind)
        found = calculate([scalar], [columns] if columns else []).column(0)
        values = floats_of(found) if kind is float else np.array(found.to_pylist(), object)
        return values if columns else values.repeat(len(self.rows))

    def _on_rows(self, values: NDArray[Any]) -> NDArray[Any]:
        """Not a copy, if the rows are all the cells in their order."""
        return values if self.rows is self.cells.every else values[self.rows]


def finite_or_none(ends: Floats) -> LazyList:
    """It takes over the array."""
    ends[(ends >= 1e308) | (ends <= -1e308)] = np.nan
    ends += 0.0  # so that no zero has a sign
    return LazyList(ends)
