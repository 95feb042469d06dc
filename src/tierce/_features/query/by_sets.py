"""Sums in grouping sets of which none has all the keys. They are measured as a book's tables are,
and never in the full cross of the keys.

Privacy: each measurement is a `Contrasts` plan, whose shape and share follow from the query.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache

import numpy as np

from tierce._features.marginals.allocation import Allocation, Demand, unit_variance
from tierce._features.marginals.consistent import whole_tables
from tierce._features.marginals.measuring import Keys, Measurement, Source, measure
from tierce._features.marginals.residuals import Residuals
from tierce._features.marginals.shrinkage import Shrinkage
from tierce._features.marginals.variables import Marginal, Split, Variable, shape_of
from tierce._features.presence import FALSE_ALARM, SUSPECTED, tail_quantile
from tierce._features.query.readings import Floats, Reading, Unseen
from tierce._privacy.accounting.costs import Cost
from tierce._privacy.filter import PrivacyFilter
from tierce._privacy.plans.grouped import Block
from tierce._relations.relation import Relation
from tierce._relations.scalar import Value
from tierce._sql.query import Query

_MOST_COMPARED = 60  # sets; with more, Gaussian noise is the smaller
_LARGEST = 1e100  # of a row's amount, so that its square is finite


@dataclass(frozen=True)
class SetSums:
    """One block's noisy sums, on the rows of all the grouping sets in turn."""

    query: Query
    allocation: Allocation
    block: Block
    measurements: Mapping[Marginal, Measurement]
    is_forecast: bool = False

    def has_rows(self, key: int, value: Value, chance: float = FALSE_ALARM) -> bool:
        """Whether the total for this value differs from 0, at this chance of a false alarm."""
        residuals = self._residuals([], np.ones(self.block.components))
        row_of = np.where([each == value for each in self.query.key_values[key]], 0, -1)
        table = (Split(key, residuals.variables[key].level_for(row_of), row_of, ()),)
        critical = tail_quantile(chance, self.allocation.is_laplace)
        noise = critical * math.sqrt(residuals.variances_of(table).item())
        return (
            not self.is_forecast
            and abs(residuals.table(table).item()) > noise + 0.5 * self._is_whole
        )

    def reading(self, unseen: Unseen) -> Reading:
        """Blanks that are not shown still count here, if there is any sign of them."""
        absent = [
            frozenset(value for value in values if not self.has_rows(key, value, SUSPECTED))
            for key, values in enumerate(unseen)
        ]
        parts = [self._residuals(absent, each) for each in np.eye(self.block.components)]
        tables = [each.table for each in self.allocation.demands]
        values = np.column_stack([_stacked(list(map(each.table, tables))) for each in parts])
        variance, is_laplace = (
            _stacked(list(map(parts[0].variances_of, tables))),
            self.allocation.is_laplace,
        )
        if (
            self._is_whole
        ):  # slight noise in whole numbers has a heavier tail than its variance suggests
            variance = variance + np.minimum(variance, 0.25)
        scale, rows = np.sqrt(np.maximum(variance, 1e-30) / (1 + is_laplace)), len(variance)
        return Reading(values, scale, np.ones(rows), is_laplace, np.zeros(rows, bool))

    def shown(self, weights: Floats, unseen: Unseen, is_positive: bool, is_whole: bool) -> Floats:
        """A weighted sum of the components, on which the sets agree."""
        size, tables = (
            float(np.abs(weights).max()),
            [each.table for each in self.allocation.demands],
        )
        if not size:
            return 0 * self.reading(unseen).scale
        residuals = self._residuals(unseen, weights / size)
        if self.is_forecast or not (is_positive and 1 / _LARGEST < size < _LARGEST):
            values = size * _stacked(list(map(residuals.table, tables)))
            return np.maximum(
                np.rint(values) if is_whole else values, 0 if is_positive else -np.inf
            )
        power = 0 if is_whole else math.floor(math.log10(size)) - 8
        shrinkage = Shrinkage(size * self.block.cap)
        return _stacked(whole_tables(residuals.times(size), tables, shrinkage, power))

    @property
    def _is_whole(self) -> bool:
        return not (self.block.amount or self.block.positions)

    def _residuals(self, without: Unseen, components: Floats) -> Residuals:
        planned, variables = self.allocation.variables, list(self.allocation.variables)
        for key, values in enumerate(without):
            is_gone = np.array([each in values for each in self.query.key_values[key]])
            variables[key] = planned[key] if is_gone.all() else planned[key].without(is_gone)
        is_laplace = self.allocation.is_laplace
        return Residuals.of(self.measurements, planned, variables, is_laplace, components)


def measured_by_sets(
    privacy: PrivacyFilter,
    query: Query,
    relation: Relation,
    block: Block,
    share: Fraction,
    subject: str,
) -> SetSums:
    def keys(at: int, level: int) -> Keys:
        values = query.key_values[at]
        return Keys((query.keys[at].value,), [(each,) for each in values], np.arange(len(values)))

    allocation, names = (
        _allocation(query, privacy.is_pure),
        [f"key {at + 1}" for at in range(len(query.keys))],
    )
    (shares,) = allocation.exact_shares(allocation.shares(), share)
    source = Source(relation, allocation.variables, lru_cache(keys), names)
    return SetSums(query, allocation, block, measure(privacy, source, block, shares, subject))


def foreseen_by_sets(query: Query, block: Block, allowance: Cost, rows: float) -> SetSums:
    """With the noise that it would have, on so many rows in every group."""
    allocation = _allocation(query, allowance.measure == "epsilon")
    noises = allocation.noises(allocation.shares()) * unit_variance(allowance) * block.cap**2
    cells = max(math.prod(len(query.key_values[at]) for at in each) for each in query.grouping_sets)
    measurements = {}
    for (_, marginal), noise in zip(allocation.measured, noises.tolist(), strict=True):
        shape = (*shape_of(marginal, allocation.variables), block.components)
        measurements[marginal] = Measurement(np.full(shape, rows * cells / math.prod(shape)), noise)
    return SetSums(query, allocation, block, measurements, is_forecast=True)


def measurements_for(query: Query) -> float:
    """The number at which Laplace and Gaussian noise compare as they do for these sets."""
    if len(query.grouping_sets) > _MOST_COMPARED:
        return math.inf
    both = [_allocation(query, is_laplace) for is_laplace in (False, True)]
    gaussian, laplace = (each.loss(each.shares()) for each in both)
    return max(laplace / gaussian, 1)


def _allocation(query: Query, is_laplace: bool) -> Allocation:
    blanks = query.blank_keys or [frozenset[Value]()] * len(query.keys)
    doubts = tuple(
        tuple(each in blank for each in values)
        for values, blank in zip(query.key_values, blanks, strict=True)
    )
    return _allocated(doubts, query.grouping_sets, is_laplace)


@lru_cache(maxsize=4)
def _allocated(
    doubts: tuple[tuple[bool, ...], ...], sets: tuple[tuple[int, ...], ...], is_laplace: bool
) -> Allocation:
    """`doubts` says of each key's values whether they arise only from an unstated blank."""
    atoms = [np.arange(len(each)) for each in doubts]
    variables = [
        Variable([own], np.array(doubt), not is_laplace)
        for own, doubt in zip(atoms, doubts, strict=True)
    ]
    splits = [Split(at, int(len(own) > 1), own, (len(own),)) for at, own in enumerate(atoms)]
    demands = [Demand(0, tuple(splits[at] for at in each), shows_totals=False) for each in sets]
    return Allocation(variables, demands, is_laplace)


def _stacked(tables: Sequence[Floats]) -> Floats:
    """Their inner cells."""
    return np.concatenate([np.ravel(each[(slice(-1),) * each.ndim]) for each in tables])
