"""A fitted model: all that is needed to draw rows. It is a function of noisy answers alone."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tierce._plan.histogram import Axis
from tierce._schema.columns import Column, Ordered, code_count
from tierce._schema.schema import Schema
from tierce._synthesis.elimination import Scope
from tierce._synthesis.inference import Floats, Indexes, sums

MAX_MODEL_CELLS = 8_000_000


@dataclass(frozen=True)
class ColumnModel:
    """Fine cell i holds the codes from `starts[i]` to the next start, and lies in `bins[i]`."""

    name: str
    column: Column
    starts: Indexes
    weights: Floats  # of the fine cells; all above zero
    bins: Indexes

    @cached_property
    def size(self) -> int:
        return int(self.bins.max()) + 1

    @cached_property
    def masses(self) -> Floats:
        return sums(self.bins, self.weights)

    @property
    def bins_in_order(self) -> int:
        """How many of the first bins lie along a scale."""
        return self.size - self.column.nullable if isinstance(self.column, Ordered) else 0

    @property
    def widths(self) -> Indexes:
        return np.diff(self.starts, append=code_count(self.column))

    @cached_property
    def axis(self) -> Axis:
        changes = np.flatnonzero(np.diff(self.bins, prepend=-1))
        return Axis(self.name, self.starts[changes], self.bins[changes])


@dataclass(frozen=True)
class Factor:
    scope: Scope
    log_values: Floats  # an axis for each variable; minus infinity where a rule forbids


@dataclass(frozen=True)
class FittedModel:
    """The probability of a row's bins is proportional to the product of the factors."""

    schema: Schema
    rows: int  # the noisy count
    columns: list[ColumnModel]
    factors: list[Factor]
