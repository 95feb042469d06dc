"""Groups for blanks, in a column whose schema does not say whether it has any.

They are measured like any other group, so no row is lost, and margins and their intervals count
them. They are shown only if their noisy values tell them from empty groups.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tierce._features.presence import is_significant
from tierce._features.query.layout import Layout
from tierce._features.query.needs import InSet, Need
from tierce._features.query.readings import Unseen
from tierce._privacy.plans.grouped import Quantile
from tierce._privacy.results import NoisySum
from tierce._relations.cross import key_column
from tierce._relations.relation import Row
from tierce._relations.scalar import Value

if TYPE_CHECKING:
    from tierce._features.query.by_sets import SetSums

# A quantile's is its value, low and high.
Measured: TypeAlias = "NoisySum | SetSums | NDArray[np.float64]"


def unseen_keys(layout: Layout, readings: Mapping[Need, Measured]) -> Unseen:
    return [
        frozenset(value for value in values if not any(_tests(layout, readings, key, value)))
        for key, values in enumerate(layout.query.blank_keys)
    ]


def has_any(groups: Sequence[Row], members: Sequence[int], values: Unseen) -> NDArray[np.bool_]:
    """For each group of a grouping set, whether a key has one of its listed values."""
    listed = [(at, values[key]) for at, key in enumerate(members) if values and values[key]]
    found = np.zeros(len(groups), bool)
    for at, own in listed:
        found |= np.fromiter(map(own.__contains__, key_column(groups, at)), bool, len(groups))
    return found


def _tests(
    layout: Layout, readings: Mapping[Need, Measured], key: int, value: Value
) -> Iterator[bool]:
    """For each measurement, whether it shows rows with this value of this key."""
    for need, reading in readings.items():
        if not isinstance(reading, NoisySum | np.ndarray):
            yield reading.has_rows(key, value)
            continue
        members = need.members if isinstance(need, InSet) else tuple(range(len(layout.keys)))
        if key not in members:
            continue
        groups = layout.groups_in(members) if isinstance(need, InSet) else layout.groups
        at = members.index(key)
        own = np.flatnonzero(key_column(groups, at) == np.array(value, object))
        if isinstance(reading, NoisySum):
            yield _has_rows(reading, own)
        elif isinstance(need, InSet) and isinstance(plan := layout.plan(need), Quantile):
            widths = reading[own, 2] - reading[own, 1]
            yield bool(widths.min() < (plan.last - plan.first - 0.5) * plan.step)


def _has_rows(noisy: NoisySum, groups: NDArray[np.intp]) -> bool:
    """Whether the total of these groups, or any one of them, differs significantly from 0."""
    noise, totals = noisy.noise, noisy.values[groups].sum(axis=1)
    variance, slack = noise.variance * noisy.values.shape[1], 0.5 * (noise.grid == 1)
    return is_significant(
        abs(totals.sum()) - slack, variance * len(totals), noise.is_laplace
    ) or is_significant(np.abs(totals).max() - slack, variance, noise.is_laplace, len(totals))
