"""Spending what the checks leave: on partition selection, then on limits, then on the statistics.

Privacy: every look at the rows is one of the filter's operations, and what is done next depends
only on the query and on earlier noisy answers.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

from tierce._features.query.blanks import Measured
from tierce._features.query.checks import KEYS, Findings, check_shares, top_of
from tierce._features.query.layout import Layout, Options, needs_of, row_cap, with_keys
from tierce._features.query.limits import Tolerance, search
from tierce._features.query.magnitudes import Search
from tierce._features.query.needs import InSet, Moments, Need
from tierce._features.query.quantiles import quantiles
from tierce._privacy.accounting.costs import Cost
from tierce._privacy.calibration import Noise, Sensitivity
from tierce._privacy.filter import PrivacyFilter
from tierce._privacy.plans.grouped import FULL_WEIGHT, BlockSum, DistinctValues, OpenKeys, Quantile
from tierce._privacy.plans.partitions import CommonKeys, TopKey, Union
from tierce._privacy.results import NoisySum
from tierce._relations.pruning import pruned
from tierce._relations.relation import Limit, Row, rows_per_unit, tables_in
from tierce._relations.scalar import TRUE
from tierce._sql.domains import in_order
from tierce._sql.query import Query

MAX_KEYS_OF_A_UNIT = 100
TOP_SHARE = Fraction(3, 4)

_BIAS = 1.0  # what clipping may add to one group, in deviations of its noise
_BIAS_OF_SQUARES = 0.5
_GROUPS_OF_A_UNIT = 16  # a guess, for the choice of noise
Readings = dict[Need, Measured]


@dataclass(frozen=True)
class Prepared:
    """All that comes before the statistics, and the share that is left for them."""

    layout: Layout
    share: Fraction
    findings: Findings
    threshold: float | None = None
    counts: NoisySum | None = None  # from partition selection, if the query asks only for counts

    @property
    def counted_past(self) -> float | None:
        """The threshold, if the answer's counts are those that passed it."""
        return self.threshold if self.counts else None


def measurements_in(query: Query, options: Options) -> float:
    """About how many, for the choice between Laplace and Gaussian noise."""
    count, cap = len(needs_of(query, options).all), row_cap(query, options)
    if top := top_of(query):
        return top
    if query.groups is None:
        return count + 1 if cap == 1 or KEYS in check_shares(query, options) else math.inf
    if query.key_values:
        from tierce._features.query.by_sets import measurements_for  # few queries need it

        return count * measurements_for(query)
    return count * (min(len(query.groups), _GROUPS_OF_A_UNIT) if cap is None else 1)


def key_share(query: Query, options: Options, findings: Findings) -> Fraction:
    if query.groups is not None:
        return Fraction(0)
    if top_of(query):
        return TOP_SHARE
    needs = needs_of(query, options).all
    is_count = needs == [Moments(TRUE)] and rows_per_unit(query.relation) == 1
    if is_count or not needs:
        return Fraction(1)
    return Fraction(2, 3) if findings.has_few_units else Fraction(1, 2)


def open_keys(query: Query, options: Options, findings: Findings) -> OpenKeys:
    keys = tuple(key.value for key in query.keys)
    if top_of(query) or rows_per_unit(query.relation) == 1:
        return OpenKeys(pruned(query.relation, keys), keys)
    relation, refs = with_keys(query.relation, keys)
    most = min(row_cap(query, options) or MAX_KEYS_OF_A_UNIT, MAX_KEYS_OF_A_UNIT)
    return OpenKeys(Limit(relation, 1 if findings.has_one_key else most), refs)


def key_threshold_of(query: Query, options: Options, allowance: Cost) -> float | None:
    if query.groups is not None:
        return None
    cost = replace(allowance, amount=allowance.amount * key_share(query, options, Findings()))
    plan = open_keys(query, options, Findings())
    if top := top_of(query):
        return TopKey(plan, top).threshold(Cost(cost.measure, cost.amount / top, cost.delta / top))
    return CommonKeys(plan, _union(query, options)).threshold(cost)


def _union(query: Query, options: Options) -> Union:
    return options.union if tables_in(query.relation)[0].has_unit else "weighted"


def search_share(searches: list[Search]) -> Fraction:
    """What each search's histogram takes of the budget that partition selection leaves. A count of
    the units past its limit can add up to three quarters as much."""
    return Fraction(1, 5) * min(Fraction(1), Fraction(2, max(len(searches), 1)))


def prepare(
    privacy: PrivacyFilter, query: Query, options: Options, findings: Findings, most: Fraction
) -> Prepared:
    """The check of a declared bound takes a share of at most `most`."""
    groups, share, threshold, counts = _groups(privacy, query, options, findings)
    layout = Layout(query, options, privacy.allowance, groups)
    layout.is_truncated = findings.is_truncated
    if not (groups and share):
        return Prepared(layout, Fraction(0), findings, threshold, counts)
    each = share * search_share(layout.searches)
    shares = {asked: min(each, most) if asked.declared else each for asked in layout.searches}
    left = share - sum(own for asked, own in shares.items() if not asked.is_optional)
    heavy = findings.units_over
    for asked, own in shares.items():
        cap, tolerance = layout.rows if asked.of == "values" else 1, _tolerance(layout, asked, left)
        layout.found[asked], spent, heavy = search(
            privacy, asked, layout.relation, cap, own, tolerance, heavy
        )
        share -= spent
    return Prepared(layout, share, findings, threshold)


def _tolerance(layout: Layout, asked: Search, share: Fraction) -> Tolerance:
    amount = layout.allowance.amount * share / len(layout.needs.all)
    noise, groups = Noise.of(layout.is_pure, Sensitivity(1), amount), max(layout.expected_groups, 1)
    deviation = noise.scale * (math.sqrt(2) if noise.is_laplace else 1)
    deviation *= layout.rows if asked.of == "values" else 1
    has_squares = any(isinstance(n, Moments) and n.degree > 1 for n in layout.needs.all)
    # Clipping falls unevenly on the groups, so what is allowed grows less than their number.
    clip = deviation * (_BIAS_OF_SQUARES if has_squares else _BIAS)
    power = 2 if has_squares and asked.of == "values" else 1
    return Tolerance(clip * groups ** (0.4 if asked.keys else 0.6), deviation, groups, power)


def measure(privacy: PrivacyFilter, layout: Layout, share: Fraction) -> Readings:
    each = share / len(layout.needs.all)
    readings: Readings = {}
    sums = [need for need in layout.needs.all if not isinstance(need, InSet)]
    if layout.query.key_values:
        from tierce._features.query.by_sets import measured_by_sets

        for part in sums:
            arguments = layout.query, layout.relation, layout.block(part), each, part.description
            readings[part] = measured_by_sets(privacy, *arguments)
    elif sums:
        together = layout.sums(sums)
        for at, part in enumerate(sums):
            readings[part] = privacy.noisy_sum(BlockSum(together, at), each, part.description)
    for need in layout.needs.all:
        if not isinstance(need, InSet):
            continue
        plan = layout.plan(need)
        if isinstance(plan, Quantile):
            readings[need] = quantiles(privacy, layout, need, plan, each)
        else:
            summed = plan if isinstance(plan, DistinctValues) else BlockSum(plan)
            readings[need] = privacy.noisy_sum(summed, each, need.description)
    return readings


def adds_up(layout: Layout) -> bool:
    """Whether a second measurement can be combined with the first at no loss."""
    in_sets = [need.aggregate for need in layout.needs.all if isinstance(need, InSet)]
    is_plain = not (layout.is_pure or layout.query.key_values)
    return is_plain and all(each.function != "quantile" for each in in_sets)


def combined(earlier: Readings, later: Readings) -> Readings:
    """Gaussian readings are averaged by precision, which is as good as one at both costs.
    Of any others, the later one stands."""
    readings = dict(later)
    for need, new in later.items():
        old = earlier.get(need)
        if isinstance(new, NoisySum) and isinstance(old, NoisySum) and not new.noise.is_laplace:
            a, b = 1 / old.noise.variance, 1 / new.noise.variance
            noise = Noise(False, (a + b) ** -0.5 * FULL_WEIGHT, FULL_WEIGHT)
            readings[need] = NoisySum((a * old.values + b * new.values) / (a + b), noise)
    return readings


def _groups(
    privacy: PrivacyFilter, query: Query, options: Options, findings: Findings
) -> tuple[Sequence[Row], Fraction, float | None, NoisySum | None]:
    if query.groups is not None:
        return query.groups, Fraction(1), None, None
    plan, share = open_keys(query, options, findings), key_share(query, options, findings)
    if top := top_of(query):
        keys = _top_keys(privacy, plan, top, share)
        return (
            keys,
            (1 - share) * len(keys) / top,
            key_threshold_of(query, options, privacy.allowance),
            None,
        )
    found = privacy.select_keys(
        CommonKeys(plan, _union(query, options)), share, "keys", Fraction(1)
    )
    keys = in_order(found.keys, [key.value for key in query.keys], query.known)
    if share < 1 or found.counts is None:
        return keys, 1 - share, found.threshold, None
    places = {key: at for at, key in enumerate(found.keys)}
    values = found.counts.values[[places[key] for key in keys], None]
    return keys, Fraction(0), found.threshold, NoisySum(values, found.counts.noise)


def _top_keys(privacy: PrivacyFilter, plan: OpenKeys, most: int, share: Fraction) -> list[Row]:
    """One at a time. Nothing more is spent once a step finds no key."""
    keys: list[Row] = []
    for _ in range(most):
        step = TopKey(plan, most, tuple(keys))
        found = privacy.select_keys(step, share / most, "a most common key", Fraction(1, most))
        if not found.keys:
            break
        keys += found.keys
    return keys
