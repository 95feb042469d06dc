"""A query, as the planner of its noise sees it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Literal

from tierce._relations.pruning import pruned
from tierce._relations.relation import Relation, Row
from tierce._relations.scalar import TRUE, Ref, Scalar, Value
from tierce._sql.facts import Known
from tierce._sql.terms import Term

Function = Literal[
    "count", "units", "distinct", "sum", "mean", "covariance", "correlation", "quantile"
]


@dataclass(frozen=True)
class Aggregate:
    """Of the rows that meet the condition. A variance is the covariance of one value."""

    KEYED_AS = "Aggregate function values condition weight fraction of_sample -text"
    function: Function
    values: tuple[Scalar, ...] = ()
    condition: Scalar = TRUE
    weight: Scalar | None = None
    fraction: Fraction = Fraction(0)
    of_sample: bool = False
    text: str = field(default="", repr=False, compare=False)


@dataclass(frozen=True)
class Key:
    KEYED_AS = "Key value ref is_rolled_up"
    value: Scalar
    ref: Ref  # the value in the result
    is_rolled_up: Ref  # 1 in a margin over this key, and otherwise 0


@dataclass(frozen=True)
class Order:
    KEYED_AS = "Order value descending nulls_first"
    value: Scalar
    descending: bool
    nulls_first: bool


@dataclass(frozen=True)
class Stage:
    """What one SELECT does to rows that are already noisy."""

    KEYED_AS = "Stage condition order offset limit distinct"
    condition: Scalar = TRUE
    order: tuple[Order, ...] = ()
    offset: int = 0
    limit: int | None = None
    distinct: tuple[Scalar, ...] = ()


@dataclass(frozen=True)
class Query:
    KEYED_AS = (
        "Query relation keys grouping_sets aggregates stages outputs declared_rows -names -groups "
        "-known -notes -blank_keys -unclamped -key_values"
    )
    relation: Relation
    keys: tuple[Key, ...]
    grouping_sets: tuple[tuple[int, ...], ...]
    aggregates: tuple[tuple[Ref, Aggregate], ...]
    stages: tuple[Stage, ...]
    outputs: tuple[Term, ...]
    declared_rows: int | None  # of a unit in the relation, by the schemas' max_rows
    names: tuple[str, ...] = field(repr=False)
    groups: Sequence[Row] | None = field(repr=False)  # None: the keys are not public
    known: Known = field(repr=False)
    notes: tuple[str, ...] = field(repr=False)
    # For each key, the values that arise only from a blank in a column with no stated `nullable`.
    blank_keys: tuple[frozenset[Value], ...] = field(default=(), repr=False)
    # What would be known if intake had moved no value to a declared bound.
    unclamped: Known = field(default_factory=dict, repr=False)
    # Each key's values, if each grouping set is measured in its own right. `groups` then has just
    # enough of their cross to give every group of every set.
    key_values: tuple[tuple[Value, ...], ...] = field(default=(), repr=False)

    @property
    def relation_read(self) -> Relation:
        """Without the columns that no key and no aggregate needs."""
        read = [key.value for key in self.keys]
        for _, each in self.aggregates:
            read += [*each.values, each.condition, *filter(None, [each.weight])]
        return pruned(self.relation, read)

    @property
    def rows_to_work_out(self) -> int:
        """In the full cross, each set's rows are worked out from every group."""
        if values := self.key_values:
            return sum(math.prod(len(values[at]) for at in each) for each in self.grouping_sets)
        return len(self.groups or ()) * len(self.grouping_sets)

    @property
    def top(self) -> int | None:
        """How many groups are wanted, if only the most common ones are."""
        stage, aggregates = self.stages[0], dict(self.aggregates)
        if stage.limit is None or not stage.order or len(self.grouping_sets) > 1:
            return None
        first = stage.order[0]
        by = aggregates.get(first.value) if isinstance(first.value, Ref) else None
        is_count = by and by.function in ("count", "units") and by.condition == TRUE
        if is_count and first.descending and stage.condition == TRUE:
            return stage.offset + stage.limit
        return None
