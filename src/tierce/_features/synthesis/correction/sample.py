"""Rows of bins, drawn from a model or read from a public table."""

from dataclasses import dataclass

from tierce._features.synthesis.drawing import cells_of
from tierce._features.synthesis.elimination import Scope
from tierce._features.synthesis.inference import Floats
from tierce._features.synthesis.model import ColumnModel
from tierce._relations.counting import Cells, Counts, Tally, add_amounts


@dataclass(frozen=True)
class Sample:
    columns: list[ColumnModel]
    bins: Cells
    rows: float  # how many it stands for

    @property
    def rows_each(self) -> float:
        return float(self.rows / self.bins.shape[1])

    def table(self, scope: Scope, weights: Counts | None = None) -> Floats:
        sizes = [column.size for column in self.columns]
        tally = Tally(sizes, [scope])
        if weights is None:
            tally.add(self.bins)
        else:
            add_amounts(tally.counts, cells_of(scope, self.bins, sizes), weights)
        return tally.counts.reshape([sizes[v] for v in scope]).astype(float) * self.rows_each
