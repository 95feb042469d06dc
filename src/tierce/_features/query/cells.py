"""The rows of all grouping sets, and each aggregate's statistic on them."""

import math
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tierce._features.query.blanks import has_any
from tierce._features.query.layout import Layout
from tierce._features.query.measuring import Readings
from tierce._features.query.needs import InSet, Moments, Need, Total, moments_of
from tierce._features.query.readings import Floats, Places, Reading, Unseen, added_up
from tierce._features.query.statistics import (
    Correlation,
    Covariance,
    Form,
    Linear,
    Mean,
    RankStatistic,
    RatioOfSums,
    Statistic,
    moment,
)
from tierce._privacy.results import NoisySum
from tierce._relations.cross import key_column
from tierce._relations.scalar import TRUE, Ref, Scalar
from tierce._sql.domains import in_order
from tierce._sql.query import Aggregate
from tierce._vault.lazy_lists import LazyList


class Cells:
    def __init__(self, layout: Layout, readings: Readings, unseen: Unseen) -> None:
        self._layout, self._raw, self._sets = layout, readings, layout.query.grouping_sets
        self._unseen = unseen
        self._readings: dict[Need | Aggregate, Reading] = {}
        self._groups = [layout.groups_in(each) if layout.groups else [] for each in self._sets]
        self.count = sum(map(len, self._groups))
        self.every = np.arange(self.count)
        self._places: list[Places] = []  # for each set, the row that each finest group is in
        crossed = [] if layout.query.key_values else layout.groups
        for members, groups in zip(self._sets, self._groups, strict=True):
            if groups is crossed:
                self._places.append(self.every[: len(groups)])
                continue
            rows = {group: at for at, group in enumerate(groups)}
            keys = (tuple(group[at] for at in members) for group in crossed)
            self._places.append(np.fromiter(map(rows.__getitem__, keys), np.intp))
        ends = [0, *accumulate(map(len, self._groups))]
        self.sets = [slice(*each) for each in pairwise(ends)]  # the rows of each grouping set
        hidden = (has_any(*each, unseen) for each in zip(self._groups, self._sets, strict=True))
        is_hidden = np.concatenate(list(hidden))
        self.shown = np.flatnonzero(~is_hidden) if is_hidden.any() else self.every
        finest = has_any(crossed, range(len(layout.keys)), unseen)
        self._shown_groups = np.flatnonzero(~finest) if finest.any() else slice(None)

    @cached_property
    def keys(self) -> dict[Ref, NDArray[Any]]:
        """Numbers are floats, with NaN for null. Other values are objects."""
        columns: dict[Ref, NDArray[Any]] = {}
        for at, key in enumerate(self._layout.query.keys):
            kind = float if key.ref.type == "number" else object
            columns[key.ref] = np.concatenate(
                [
                    key_column(groups, members.index(at), kind)
                    if at in members
                    else np.full(len(groups), None, kind)
                    for members, groups in zip(self._sets, self._groups, strict=True)
                ]
            )
            flags = [float(at not in members) for members in self._sets]
            columns[key.is_rolled_up] = (
                np.repeat(flags, [len(each) for each in self._groups])
                if any(flags)
                else np.broadcast_to(0.0, self.count)
            )
        return columns

    def in_order(self) -> Places:
        """The rows that are shown. Each margin comes after its groups."""
        if len(self._sets) == 1:
            return self.shown
        query = self._layout.query
        rows = zip(
            *(LazyList(self.keys[key.ref]) for key in query.keys), range(self.count), strict=True
        )
        every = list(rows)
        ordered = in_order([every[at] for at in self.shown], self._layout.keys, query.known)
        return np.array([row[-1] for row in ordered], np.intp)

    def statistic(self, aggregate: Aggregate) -> Statistic:
        layout, needs = self._layout, self._layout.needs
        aggregate = needs.simplified(aggregate)
        match aggregate.function:
            case "count":
                return self._linear(self._count(Moments(aggregate.condition)), 0, math.inf, True)
            case "units" | "distinct":
                form = Form(self._of_each_set(aggregate), np.ones(1))
                listed = [needs.facts(v, aggregate.condition).values for v in aggregate.values]
                most = len(listed[0]) if listed and listed[0] is not None else math.inf
                return Linear(form, np.clip(np.rint(form.value), 0, most), 0, most, True)
            case "quantile":
                tables = [np.asarray(self._raw[InSet(aggregate, each)]) for each in self._sets]
                bounds = layout.bounds(aggregate.values[0], aggregate.condition, "")
                return RankStatistic(np.concatenate(tables), bounds.low, bounds.high)
            case "sum" | "mean":
                return self._of_total(aggregate)
        need = needs.moments_for(moments_of(aggregate))
        assert need
        pair = need.values.index(aggregate.values[0]), need.values.index(aggregate.values[-1])
        if aggregate.function == "correlation":
            return Correlation(self._reading(need), layout.block(need), pair)
        return Covariance(self._reading(need), layout.block(need), pair, aggregate.of_sample)

    def _of_total(self, aggregate: Aggregate) -> Statistic:
        layout, (value,) = self._layout, aggregate.values
        facts, least = layout.needs.facts(value, aggregate.condition), 0.5
        if ratio := layout.needs.ratio_for(aggregate):
            total, weight = (self._total(aggregate.condition, each) for each in ratio)
            return RatioOfSums(total, weight, facts.low, facts.high, 1e-6 * weight.weights[0])
        need: Total | Moments | None = None
        if not aggregate.weight:
            need = layout.needs.total_for(aggregate.condition, value)
        if need := need or layout.needs.moments_for(moments_of(aggregate)):
            block, reading = layout.block(need), self._reading(need)
        if isinstance(need, Moments):
            at = need.values.index(value)
            low, high = block.positions[at].low, block.positions[at].high
            count, share = moment(reading, block, {}), moment(reading, block, {at: 1})
            total = Form(reading, low * count.weights + (high - low) * share.weights)
            least = 1e-6 if block.amount else least
        else:
            assert block.amount
            low, high = -block.amount.scale, block.amount.scale
            total = Form(reading, np.array([block.amount.scale]))
        if aggregate.function == "sum":
            is_whole = facts.step is not None and facts.step % 1 == 0
            low, high = (0 if facts.low >= 0 else -math.inf), (0 if facts.high <= 0 else math.inf)
            return self._linear(total, low, high, is_whole)
        if isinstance(need, Total):
            count = self._count(Moments(aggregate.condition))
        return Mean(total, count, max(low, facts.low), min(high, facts.high), least)

    def need_of(self, form: Form) -> Need | Aggregate:
        return next(need for need, reading in self._readings.items() if reading is form.reading)

    def _total(self, condition: Scalar, value: Scalar) -> Form:
        need = self._layout.needs.total_for(condition, value)
        assert need
        amount = self._layout.block(need).amount
        assert amount
        return Form(self._reading(need), np.array([amount.scale]))

    def _count(self, wanted: Moments) -> Form:
        need = self._layout.needs.moments_for(wanted)
        assert need
        form = moment(self._reading(need), self._layout.block(need), {})
        return Form(form.reading, np.ones_like(form.weights)) if wanted.condition == TRUE else form

    def _linear(self, form: Form, low: float, high: float, is_whole: bool) -> Linear:
        """Margins are sums of the groups as these are shown."""
        noisy = self._raw[self.need_of(form)]  # type: ignore[index]
        assert not isinstance(noisy, np.ndarray)
        if not isinstance(noisy, NoisySum):
            shown = noisy.shown(form.weights, self._unseen, low == 0, is_whole)
            return Linear(form, np.minimum(shown, high), low, high, is_whole)
        finest = noisy.values[self._shown_groups] @ form.weights
        if len(self._sets) == 1:
            finest = np.clip(finest, low, high, out=finest)
            finest = np.rint(finest, out=finest) if is_whole else finest
        else:
            finest = _with_same_total(finest) if low == 0 else finest
            finest = np.diff(np.rint(np.cumsum(finest)), prepend=0) if is_whole else finest
        if len(self._sets) == 1 and len(finest) == self.count:  # each row is one group
            return Linear(form, finest, low, high, is_whole)
        pairs = zip(self._places, self._groups, strict=True)
        shown = np.concatenate(
            [added_up(finest, places[self._shown_groups], len(groups)) for places, groups in pairs]
        )
        return Linear(form, shown, low, high, is_whole)

    def _reading(self, need: Moments | Total) -> Reading:
        if need not in self._readings:
            noisy = self._raw[need]
            assert not isinstance(noisy, np.ndarray)
            if not isinstance(noisy, NoisySum):
                return self._readings.setdefault(need, noisy.reading(self._unseen))
            pairs = zip(self._places, self._groups, strict=True)
            self._readings[need] = Reading.stacked(
                [(noisy, at, len(groups)) for at, groups in pairs]
            )
        return self._readings[need]

    def _of_each_set(self, aggregate: Aggregate) -> Reading:
        parts = []
        for members, groups in zip(self._sets, self._groups, strict=True):
            noisy = self._raw[InSet(aggregate, members)]
            assert isinstance(noisy, NoisySum)
            parts.append((noisy, np.arange(len(groups)), len(groups)))
        return Reading.stacked(parts)


def _with_same_total(values: Floats) -> Floats:
    """The nearest non-negative values with the same total. Clamping at 0 would inflate it."""
    falling = np.sort(values)[::-1]
    cuts = (np.cumsum(falling) - max(values.sum(), 0)) / np.arange(1, len(values) + 1)
    return np.maximum(values - cuts.max(initial=0), 0)
