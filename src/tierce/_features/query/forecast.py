"""What a query would cost and how far off it would be, from public facts alone."""

import math
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np

from tierce._features.query import measuring
from tierce._features.query.cells import Cells
from tierce._features.query.checks import KEYS, Findings, check_shares
from tierce._features.query.layout import Layout, Options
from tierce._features.query.needs import InSet, Need
from tierce._features.query.quantiles import interval_share
from tierce._features.query.statistics import Correlation, Covariance, Linear, Mean, Statistic
from tierce._features.truncations import TRUNCATION
from tierce._privacy.accounting.budget import gaussian_allowance
from tierce._privacy.accounting.costs import Cost
from tierce._privacy.calibration import Noise, Sensitivity, choice_epsilon
from tierce._privacy.plans.grouped import DistinctValues, Quantile
from tierce._privacy.results import NoisySum
from tierce._relations.relation import Row, rows_per_unit
from tierce._sql.query import Aggregate, Query

_ROWS = 1e9  # a group so large that its errors fall as 1 / rows


def forecast(
    query: Query, options: Options, allowance: Cost, with_checks: bool = True
) -> dict[str, Any]:
    """Where the shares depend on the rows, this is for the largest that they can be."""
    checks = check_shares(query, options) if with_checks else {}
    unchecked = 1 - sum(checks.values(), Fraction(0))
    allowance = replace(allowance, amount=allowance.amount * unchecked)
    if KEYS in checks and allowance.measure == "epsilon":
        allowance = gaussian_allowance(allowance)
    groups: Sequence[Row] = [(None,) * len(query.keys)] if query.groups is None else query.groups
    layout = Layout(query, options, allowance, groups)
    for_keys = measuring.key_share(query, options, Findings(has_few_units=KEYS in checks))
    for_search = (1 - for_keys) * measuring.search_share(layout.searches) * with_checks
    left = 1 - for_keys - for_search * len(layout.searches) or Fraction(1)
    each = allowance.amount * left / max(len(layout.needs.all), 1)
    noise = {need: _noise_of(layout, need, each) for need in layout.needs.all}
    cells = Cells(layout, noise, query.blank_keys)
    later = {"keys": for_keys} | {asked.purpose: for_search for asked in layout.searches}
    shares = checks | {name: share * unchecked for name, share in later.items()}
    with np.errstate(all="ignore"):
        errors = [_error(layout, cells, asked, each) for _, asked in query.aggregates if groups]
    return {
        "groups": None if query.groups is None else len(cells.shown),
        "threshold": measuring.key_threshold_of(query, options, allowance),
        "shares": {name: float(s) for name, s in shares.items() if s},
        "limits_unknown": not all(
            s.declared or (s.is_optional and options.tighten) for s in layout.searches
        ),
        "assumes_max_rows": TRUNCATION in checks or any(s.declared for s in layout.searches),
        "errors": errors,
    }


def _noise_of(layout: Layout, need: Need, amount: Fraction) -> Any:
    if layout.query.key_values and not isinstance(need, InSet):
        from tierce._features.query.by_sets import foreseen_by_sets

        allowance = replace(layout.allowance, amount=amount)
        return foreseen_by_sets(layout.query, layout.block(need), allowance, _ROWS)
    plan = layout.plan(need) if isinstance(need, InSet) else layout.sums([need])
    count = len(plan.groups.values)
    if isinstance(plan, Quantile):
        return np.zeros((count, 3))
    cap, grid, components = rows_per_unit(plan.relation) or 1, 1, 1
    if not isinstance(plan, DistinctValues):
        (block,) = plan.blocks
        cap, grid, components = block.cap, plan.grid(block), block.components
    noise = Noise.of(layout.is_pure, Sensitivity(cap * grid, grid=grid), amount)
    return NoisySum(np.full((count, components), _ROWS / components), noise)


def _error(layout: Layout, cells: Cells, asked: Aggregate, amount: Fraction) -> dict[str, Any]:
    """`margin` is the interval's half-width, and `per` says in what terms: in the answer's own,
    multiplied by the group's rows, or in ranks.
    """
    miss, statistic = 1 - layout.options.confidence, cells.statistic(asked)
    if isinstance(statistic, Linear):
        half_width = statistic.form.reading.half_width(statistic.form.weights, miss)
        margin, per = float(half_width.max()), "answer"
    elif asked.function == "quantile":
        amount *= 1 - interval_share(asked.fraction)
        epsilon = choice_epsilon(Cost(layout.allowance.measure, amount))
        shift = max(asked.fraction, 1 - asked.fraction) * layout.rows
        margin, per = -math.log(miss) * float(2 * shift / epsilon), "ranks"
    else:
        margin, per = _margin_by_rows(statistic, miss), "rows"
    return {"aggregate": asked.text, "margin": margin, "per": per}


def _margin_by_rows(statistic: Statistic, miss: float) -> float:
    """For values that fill their bounds evenly or, for a mean, lie at the worse end."""
    if isinstance(statistic, Mean):
        total, count = statistic.total, statistic.count
        ends = [end if math.isfinite(end) else 1 for end in (statistic.low, statistic.high)]
        if total.reading is count.reading:
            forms = [total.weights - end * count.weights for end in ends]
            return max(float(total.reading.half_width(each, miss).max()) for each in forms)
        half_widths = [form.reading.half_width(form.weights, miss).max() for form in (total, count)]
        return math.hypot(half_widths[0], half_widths[1] * max(map(abs, ends)))
    assert isinstance(statistic, Covariance | Correlation)
    rows, generator = np.zeros(1, np.intp), np.random.default_rng(0)
    components = statistic.reading.redrawn(rows, 4000, generator)
    draws = statistic.redrawn(lambda _: components, rows, np.zeros(1))
    low, high = np.quantile(draws, [miss / 2, 1 - miss / 2])
    return float((high - low) / 2 * statistic.reading.values[0].sum())
