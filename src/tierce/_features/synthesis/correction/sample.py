"""Rows of bins, drawn from a model or read from a public table."""

import math
from dataclasses import dataclass

from tierce._features.synthesis.drawing import cells_of
from tierce._features.synthesis.elimination import Scope
from tierce._features.synthesis.inference import Floats, sums
from tierce._features.synthesis.model import ColumnModel
from tierce._relations.counting import Cells, Tally


@dataclass(frozen=True)
class Sample:
    columns: list[ColumnModel]
    bins: Cells
    rows: float  # how many it stands for

    @property
    def rows_each(self) -> float:
        return float(self.rows / self.bins.shape[1])

    def table(self, scope: Scope, weights: Floats | None = None) -> Floats:
        sizes = [column.size for column in self.columns]
        shape = [sizes[variable] for variable in scope]
        if weights is None:
            return (
                Tally(sizes, [scope]).add(self.bins).reshape(shape).astype(float) * self.rows_each
            )
        return sums(cells_of(scope, self.bins, sizes), weights, math.prod(shape)).reshape(shape)
