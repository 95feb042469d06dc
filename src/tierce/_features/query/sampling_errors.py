"""A query's standard errors and intervals for the population, by Taylor linearisation.

To first order, a column's error in a group is the total of a score over the group's rows. The score
comes from the noisy answer: for a mean m of y with weights w that add up to W, it is w (y - m) / W.
Rows outside the group or the condition have a score of 0, and their PSUs still count. That is how
R's survey package treats a subset.
"""

from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
from scipy import special

from tierce._features.design import ROUGH
from tierce._features.design.by_group import variances_by_group
from tierce._features.design.frame import WHOLE, Frame, frame_of
from tierce._features.design.sampling import DESIGN_REFS
from tierce._features.design.variances import (
    CLUSTERED,
    INDEPENDENT,
    OF_A_TOTAL,
    STRATIFIED,
    Prior,
    Variances,
)
from tierce._features.query.layout import Layout
from tierce._features.query.measuring import Prepared, Readings
from tierce._features.query.needs import Moments
from tierce._features.query.population import Population, aggregates_in
from tierce._features.query.readings import Floats
from tierce._features.query.result import Result, finite_or_none
from tierce._features.query.statistics import Linear, Mean
from tierce._privacy.filter import PrivacyFilter
from tierce._privacy.plans.grouped import Groups
from tierce._relations.relation import Lookup
from tierce._relations.scalar import (
    TRUE,
    Call,
    Ref,
    Scalar,
    call,
    number,
    only_if,
    replaced,
    total_of,
)
from tierce._sql.query import Aggregate
from tierce._sql.rows import public
from tierce._sql.terms import Term
from tierce._vault.lazy_lists import LazyList

_ROUNDINGS = ("round", "round even", "floor", "ceil", "trunc")
_STEP = 1e-6  # relative, for a numerical derivative
_FIRST_REF = DESIGN_REFS + 1000


def population_columns(
    privacy: PrivacyFilter, population: Population, prepared: Prepared, readings: Readings
) -> tuple[dict[int, dict[str, Any]], list[str]]:
    """What each of the population's columns gains, by its place, and notes."""
    with np.errstate(all="ignore"):
        result = Result(layout := prepared.layout, readings, prepared.counted_past)
    if not len(result.rows):
        nothing: dict[str, Any] = {name: [] for name in ("se", "total_se", "low", "high")}
        return dict.fromkeys(population.outputs, nothing), []
    sampling = population.sampling
    of_delta = Fraction(privacy.can_select_keys)
    frame = frame_of(privacy, sampling, Fraction(1, 5 if sampling.is_complex else 10), of_delta)
    share, columns = privacy.unspent / len(population.outputs), {}
    for at in population.outputs:
        with np.errstate(all="ignore"):
            column = _Column(layout, result, layout.query.outputs[at], frame)
            columns[at] = column.intervals(column.variances(privacy, share))
    notes = [f"The population's intervals have {frame.freedom:,} degrees of freedom."]
    return columns, notes * bool(sampling.psu) + [ROUGH] * frame.is_rough


@dataclass(frozen=True)
class _Part:
    """One aggregate's part of a score: weight (slope value + level), with those two by row of the
    answer. `size` is about the most that it can be."""

    aggregate: Aggregate
    slope: Floats
    level: Floats
    size: Floats
    mass: Floats  # a total, or a mean's denominator
    doubt: Floats  # the relative variance of a mean's noisy denominator

    def score(self, slope: Ref, level: Ref) -> Scalar:
        asked = self.aggregate
        score = total_of([*(call("*", slope, value) for value in asked.values), level])
        score = call("*", asked.weight or number(1), score)
        return call("coalesce", only_if(asked.condition, score), 0)


class _Column:
    def __init__(self, layout: Layout, result: Result, term: Term, frame: Frame) -> None:
        self._layout, self._result, self._term, self._frame = layout, result, term, frame
        self._aggregates = dict(layout.query.aggregates)
        self._parts = [self._part(ref) for ref in aggregates_in(term, layout.query)]
        self._sizes = np.sum([part.size for part in self._parts], axis=0)

    def variances(self, privacy: PrivacyFilter, share: Fraction) -> Variances:
        """For the rows that are shown. A unit counts in each grouping set, so each is measured."""
        rows, sets = self._result.rows, self._result.cells.sets
        shown = [np.flatnonzero((each.start <= rows) & (rows < each.stop)) for each in sets]
        share /= sum(1 for each in shown if len(each))
        found = np.zeros((2, len(rows)))
        for members, at in zip(self._layout.query.grouping_sets, shown, strict=True):
            if len(at):
                own = self._in_set(privacy, members, at, share)
                found[:, at] = own.estimate, own.for_intervals
        doubt = np.max([part.doubt for part in self._parts], axis=0)
        found *= np.where(doubt < 0.25, self._sizes**2, np.inf)
        found[np.isnan(found)] = np.inf
        return Variances(found[0], found[1] * (1 + 3 * doubt))

    def intervals(self, variances: Variances) -> dict[str, Any]:
        tail = (1 + self._layout.options.confidence) / 2
        margins = special.stdtrit(self._frame.freedom, tail) * np.sqrt(variances.for_intervals)
        low, high = np.clip(self._result.ends(self._term, margins), *self._range())
        by_noise = np.ptp(self._result.ends(self._term), axis=0) / 2 / special.ndtri(tail)
        columns = {
            "se": np.where(np.isnan(low), np.nan, np.sqrt(variances.estimate)),
            "total_se": np.hypot(by_noise, np.sqrt(variances.for_intervals)),
            "low": low,
            "high": high,
        }
        return {name: finite_or_none(values) for name, values in columns.items()}

    def _in_set(
        self, privacy: PrivacyFilter, members: tuple[int, ...], at: Floats, share: Fraction
    ) -> Variances:
        layout, rows = self._layout, self._result.rows[at]
        keys = [layout.query.keys[member] for member in members]
        factors = np.array([x[at] for part in self._parts for x in (part.slope, part.level)])
        factors = np.nan_to_num(factors / self._sizes[at], posinf=0, neginf=0)
        values = (LazyList(self._result.cells.keys[key.ref][rows]) for key in keys)
        table = list(zip(*values, map(float, range(len(rows))), *factors.tolist(), strict=True))
        kinds = [*(key.value.type for key in keys), *["number"] * (1 + len(factors))]
        refs = tuple(Ref(_FIRST_REF + number, kind) for number, kind in enumerate(kinds))  # type: ignore[arg-type]
        place, *others = refs[len(keys) :]
        pairs = tuple((ref, key.value) for ref, key in zip(refs, keys, strict=False))
        relation = self._frame.sampling.brought_to(layout.query.relation)
        relation = Lookup(relation, public(refs, table), pairs, "inner", TRUE)
        score = total_of(list(map(_Part.score, self._parts, others[::2], others[1::2])))
        groups = Groups((place,), [(float(each),) for each in range(len(at))]) if keys else WHOLE
        return variances_by_group(
            privacy,
            self._frame,
            (relation, score),
            groups,
            self._parts[0].mass[at] + 1e-300,
            share,
            self._prior,
        )

    @property
    def _prior(self) -> Prior:
        sampling = self._frame.sampling
        if len(self._parts) == 1 and self._parts[0].aggregate.function != "mean":
            return OF_A_TOTAL
        return CLUSTERED if sampling.psu else STRATIFIED if sampling.strata else INDEPENDENT

    def _part(self, ref: Ref) -> _Part:
        result, asked = self._result, self._aggregates[ref]
        statistic, rate = result.statistics[ref], self._derivative(ref)
        zeros = np.zeros(len(rate))
        if isinstance(statistic, Linear):
            mass = np.hypot(statistic.form.value, np.sqrt(statistic.form.variance))[result.rows]
            size = np.abs(rate) * np.abs(statistic.form.weights).max()
            slope, level = (rate, zeros) if asked.values else (zeros, rate)
            return _Part(asked, slope, level, size, mass, zeros)
        assert isinstance(statistic, Mean)
        need, total, count = result.cells.need_of(statistic.total), statistic.total, statistic.count
        mean, weights = statistic.value()[result.rows], count.value[result.rows]
        doubt = np.where(weights > 0, count.variance[result.rows] / weights**2, np.inf)
        unit, size = 1.0, np.abs(total.weights).max() + np.abs(mean) * np.abs(count.weights).max()
        if isinstance(need, Moments):  # which counts weights in units of their bound
            amount = self._layout.block(need).amount
            unit, size = amount.scale if amount else 1.0, statistic.high - statistic.low
        slope = rate / weights / unit
        return _Part(
            asked, slope, -slope * mean, np.abs(rate / weights) * size, np.abs(weights), doubt
        )

    def _derivative(self, ref: Ref) -> Floats:
        """Of the column, by one aggregate. Rounding is left out."""

        def unrounded(part: Scalar) -> Scalar | None:
            is_rounding = isinstance(part, Call) and part.operator in _ROUNDINGS
            is_noisy = is_rounding and aggregates_in(Term(part, "number"), self._layout.query)
            return replaced(part.operands[0], unrounded) if is_noisy else None  # type: ignore[union-attr]

        if (scalar := replaced(self._term.scalar, unrounded)) == ref:
            return np.ones(len(self._result.rows))
        step = call("*", call("+", call("abs", ref), _STEP), _STEP)
        above, below = (
            replaced(scalar, lambda part: call(sign, ref, step) if part == ref else None)  # noqa: B023
            for sign in "+-"
        )
        return self._result.evaluate(call("/", call("-", above, below), step)) / 2

    def _range(self) -> tuple[float, float]:
        scalar = self._term.scalar
        if (
            statistic := self._result.statistics.get(scalar) if isinstance(scalar, Ref) else None
        ) is None:
            return -np.inf, np.inf
        if isinstance(statistic, Linear):
            return statistic.low, statistic.high
        asked = self._parts[0].aggregate
        facts = self._layout.needs.facts(asked.values[0], asked.condition)
        return facts.low, facts.high
