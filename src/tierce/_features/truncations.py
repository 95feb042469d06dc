"""Whether a relation's truncations lose rows, and lifting those that do.

A table whose `max_rows` is 1 is cut to that as it is read, and so is one side of a join of many
rows with many.

Privacy: each look is a `BlockSum` that counts the units past a public size, each of them once.
Whether a second look is taken, and what is lifted, depend on the rows only through those counts.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from typing import Any, Protocol

from tierce._features.presence import critical_count
from tierce._jobs.workload import Workload
from tierce._privacy.plans.grouped import Block, BlockSum, Groups, Sums
from tierce._privacy.results import NoisySum
from tierce._relations.effort import Effort
from tierce._relations.pruning import pruned
from tierce._relations.relation import Join, Limit, PerUnit, Relation, Table
from tierce._relations.scalar import TRUE, Ref, Scalar, call
from tierce._sql.joins import MAX_PAIRINGS, pairings

TRUNCATION = "check of max_rows"
SPARE_REFS = 10**6  # columns from this number on are the planner's own

# Chances, where no unit is past a bound.
_FALSE_FINDING, _FALSE_OPEN_END, _SECOND_LOOK = 5e-3, 1e-4, 0.04
FOR_A_MODEL = Fraction(1, 20)  # less than for a query, since sampling error outweighs a few units
_AFTER_LIFTING = Fraction(1, 5)  # of the share, for the units that are cut even then
_MISSED = 0.05  # the chance of missing as many units as a check is said to be blind to


class Summer(Protocol):
    """The privacy filter, or the stand-in of a fit with no noise."""

    def noisy_sum(self, plan: Any, share: Fraction, purpose: str) -> NoisySum: ...


@dataclass(frozen=True)
class Excess:
    """What a noisy count shows of the units past a bound."""

    units: float  # a high estimate, or 0 if none stood out
    blind_to: float  # so many could have been missed
    spent: Fraction


@dataclass(frozen=True)
class Truncations:
    lifted: tuple[int, ...] = ()  # their places, in the order of `truncations`
    lifted_to: int = MAX_PAIRINGS
    units_over: float = 0.0  # a high estimate of those that had lost rows
    blind_to: float = 0.0  # so many units could lose rows unseen, to one that stays
    is_truncated: bool = False  # one of them loses rows even so
    blind_to_lifted: float = 0.0  # so many units could have more than `lifted_to` rows unseen

    def applied(self, relation: Relation) -> Relation:
        places = iter(range(len(list(truncations(relation)))))

        def loosened(limit: Limit) -> Limit:
            return replace(limit, rows=self.lifted_to) if next(places) in self.lifted else limit

        return _rewritten(relation, loosened)

    def can_lift(self, relation: Relation, at: int) -> bool:
        """Whether lifting this one too would keep more rows, and add no work for a row.

        Grouping by the unit hides a join's pairs from the rows that come out, so the steps count.
        """
        limit = list(truncations(relation))[at]
        lifted = replace(self, lifted=(*self.lifted, at)).applied(relation)
        return (
            limit.rows < self.lifted_to
            and pairings(lifted) <= pairings(relation)
            and Effort(lifted).steps <= Effort(relation).steps
        )

    def notes(self, has_intervals: bool = True) -> list[str]:
        if self.is_truncated:
            effect = "intervals are open-ended" if has_intervals else "the result may be far off"
            return [
                f"A join or max_rows left out rows of many units, so {effect}. "
                "Raise max_rows in the schema, or group each table by the unit in a subquery."
            ]
        found = "Some units have more rows than the schema's max_rows."
        unseen = blind_spot(self.blind_to, "more rows than max_rows")
        unseen += blind_spot(self.blind_to_lifted, f"more than {self.lifted_to:,} rows")
        return [found] * bool(self.lifted) + unseen


def blind_spot(units: float, what: str) -> list[str]:
    note = (
        f"Noise could hide up to about {float(f'{units:.2g}'):,.0f} units with {what}. "
        "The answer does not allow for them."
    )
    return [note] * (units >= 2)


def checked_truncations(
    privacy: Summer, relation: Relation, share: Fraction, workload: Workload
) -> Truncations:
    """Spends the share or, if a first look leaves doubt, twice as much, and a little more to lift.

    A server has accepted the job, and set its time of release, from the `workload`. So a truncation
    is lifted only if that adds no work for a row, and only as far as one unit's work allows.
    """
    limits = len(list(truncations(relation)))
    found = Truncations(lifted_to=min(workload.most_rows_of_a_unit, MAX_PAIRINGS))
    for at in range(limits):
        limit = list(truncations(found.applied(relation)))[at]  # over the rows lifted so far
        lifting, can_lift = replace(found, lifted=(*found.lifted, at)), found.can_lift(relation, at)
        count = Ref(SPARE_REFS, "number")
        sizes = PerUnit(limit.source, (), ((count, "count", TRUE),))
        past, own = partial(units_past, privacy, sizes, count), share / limits
        chance = (_FALSE_FINDING if can_lift else _FALSE_OPEN_END) / limits
        excess = past(limit.rows, own, chance)
        if not excess.units:
            found = replace(found, blind_to=max(found.blind_to, excess.blind_to))
            continue
        if can_lift:
            found = replace(lifting, units_over=max(found.units_over, excess.units))
            excess = past(found.lifted_to, own * _AFTER_LIFTING, _FALSE_OPEN_END)
            found = replace(found, blind_to_lifted=max(found.blind_to_lifted, excess.blind_to))
        if excess.units:
            found = replace(found, is_truncated=True)
    return found


def workload_of_checks(relation: Relation) -> Workload:
    """Each takes a pass to count a unit's rows, and another if it lifts its truncation."""
    passes, effort = 2 * len(list(truncations(relation))), Effort(relation)
    return Workload(passes * effort.steps, at_first_row=effort.at_first_row())


def units_past(
    privacy: Summer,
    sizes: Relation,
    size: Scalar,
    bound: float,
    share: Fraction,
    chance: float = _FALSE_FINDING,
) -> Excess:
    """`sizes` has a row for each unit. A count that is only suggestive is taken again. That can
    show fewer units than one strict test could, and seldom costs anything where there are none."""
    groups = Groups((call("<", bound, size),), [(True,)])
    plan = BlockSum(Sums(pruned(sizes, [size]), groups, (Block(),)))
    first = privacy.noisy_sum(plan, share, TRUNCATION)
    noise, count = first.noise, first.values.item()
    doubtful = critical_count(noise, _SECOND_LOOK)
    confirming = critical_count(noise, chance / _SECOND_LOOK)
    blind_to = max(doubtful, confirming) + critical_count(noise, _MISSED)
    if count < doubtful:
        return Excess(0.0, blind_to, share)
    if count >= critical_count(noise, chance / 10):
        return Excess(count + noise.deviation, blind_to, share)
    again = privacy.noisy_sum(plan, share, TRUNCATION).values.item()
    units = (count + again) / 2 + noise.deviation / math.sqrt(2)
    return Excess(units if again >= confirming else 0.0, blind_to, 2 * share)


def truncations(relation: Relation) -> Iterator[Limit]:
    """Innermost first, and from left to right."""
    if isinstance(relation, Join):
        yield from (*truncations(relation.left), *truncations(relation.right))
    elif not isinstance(relation, Table):
        yield from truncations(relation.source)
    if isinstance(relation, Limit):
        yield relation


def _rewritten(relation: Relation, change: Callable[[Limit], Limit]) -> Relation:
    """In the order of `truncations`."""
    if isinstance(relation, Table):
        return relation
    if isinstance(relation, Join):
        left, right = _rewritten(relation.left, change), _rewritten(relation.right, change)
        return replace(relation, left=left, right=right)
    relation = replace(relation, source=_rewritten(relation.source, change))
    return change(relation) if isinstance(relation, Limit) else relation
