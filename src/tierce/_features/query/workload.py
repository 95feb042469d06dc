"""The most work that a query can cause."""

import math

from tierce._features.query.result import redraws
from tierce._features.truncations import truncations
from tierce._jobs.workload import Workload
from tierce._relations.effort import TO_LIMIT_A_ROW, Effort
from tierce._relations.relation import rows_per_unit
from tierce._relations.scalar import Call, refs_in
from tierce._sql.query import Query

_NOT_SUMS = ("units", "distinct", "quantile")
_REDRAWN = ("covariance", "correlation")
_TO_REDRAW_A_VALUE, _TO_REDO_A_NODE = 180, 10
_MANY_GROUPS, _ROWS_OF_A_GROUP = 10**6, 50  # taken for keys that are not public
_TO_SUM, _TO_SELECT_A_KEY = 40, 1000
_FOR_A_CELL, _FOR_A_QUANTILE = 50_000, 1_000_000
_FOR_A_PART = 20_000_000  # a subset of a grouping set: its noise, its charge and its fitting
_FOR_A_DRAW, _COMPONENTS = 50_000, 3  # of noise; and at most, for each of an aggregate's values


def workload_of(query: Query, rounds: int = 1, confidence: float = 0.95) -> Workload:
    """One pass bounds the units' rows and one sums. Each aggregate may need one of its own, for
    its bounds or its ranks, and those that are not sums need it in each grouping set.

    Each round draws and judges every cell again. The backend keeps its last sums, so the rows are
    read again only if some aggregate is not a sum, or each set has its own pass."""
    effort, sets = Effort(query.relation), len(query.grouping_sets)
    a_pass = effort.steps + effort.steps_for(key.value for key in query.keys)
    checks = len(list(truncations(query.relation)))  # a pass for each, which may lift it
    if has_many_rows := bool(checks or rows_per_unit(query.relation) != 1):
        a_pass += effort.rows * TO_LIMIT_A_ROW
    counts_a_tail = not query.declared_rows and rows_per_unit(query.relation) != 1
    scalars = [key.value for key in query.keys]
    steps, quantiles = (2 + checks + counts_a_tail) * a_pass, 0
    for _, aggregate in query.aggregates:
        values = (*aggregate.values, aggregate.condition, *filter(None, [aggregate.weight]))
        scalars += values
        own = effort.steps_for(values) + effort.rows * _TO_SUM
        passes = sets if aggregate.function in _NOT_SUMS else 1
        passes += aggregate.weight is not None  # for the weights' bounds
        if has_many_rows and query.keys and aggregate.function not in _NOT_SUMS:
            passes += 1  # to count the units whose totals lie far past their bound
        steps += own + (passes * (a_pass + own) if aggregate.function != "count" else 0)
        if query.key_values and aggregate.function not in _NOT_SUMS:
            steps += sets * (a_pass + own)
        quantiles += aggregate.function == "quantile"
    if query.key_values or any(
        aggregate.function in _NOT_SUMS for _, aggregate in query.aggregates
    ):
        steps *= rounds
    width = max(len(query.aggregates), len(query.outputs) - len(query.keys))
    groups, to_redraw = query.rows_to_work_out, rounds * _to_redraw(query, effort)
    after = 0
    if query.groups is None:  # the number of groups then grows with the rows
        steps += 2 * a_pass + effort.rows * _TO_SELECT_A_KEY * (1 + rounds * sets * width)
        after = sets * redraws(_MANY_GROUPS, 1 - confidence) * to_redraw // _ROWS_OF_A_GROUP
    besides = rounds * groups * (width * _FOR_A_CELL + quantiles * _FOR_A_QUANTILE)
    besides += groups * redraws(max(groups, 1), 1 - confidence) * to_redraw
    if query.key_values:
        besides += rounds * _by_sets(query, width)
    return Workload(steps, besides, groups * width, effort.at_first_row(scalars), after)


def _to_redraw(query: Query, effort: Effort) -> int:
    """One draw of a row's noise, for the outputs whose intervals have no formula."""
    aggregates, steps = dict(query.aggregates), 0
    for scalar in (term.scalar for term in query.outputs):
        own = [aggregates[ref] for ref in refs_in(scalar) if ref in aggregates]
        if own and (isinstance(scalar, Call) or own[0].function in _REDRAWN):
            once = sum(_TO_REDRAW_A_VALUE * max(len(each.values), 1) for each in own)
            if isinstance(scalar, Call):
                once += _TO_REDO_A_NODE * scalar.nodes + effort.steps_for([scalar])
                # With no scale to go by, it is drawn again to tell whether it is mostly noise.
                once *= 1 + any(each.function in _REDRAWN for each in own)
            steps += once
    return steps


def _by_sets(query: Query, width: int) -> int:
    """Every subset of a grouping set is measured. With many small keys, their cells together are
    far more than the set's own."""
    sets, sizes = query.grouping_sets, list(map(len, query.key_values))
    cells = sum(math.prod(sizes[at] + 1 for at in each) for each in sets)
    components = sum(_COMPONENTS ** len(aggregate.values) for _, aggregate in query.aggregates)
    parts = sum(2 ** len(each) for each in sets)
    return width * parts * _FOR_A_PART + cells * components * _FOR_A_DRAW
