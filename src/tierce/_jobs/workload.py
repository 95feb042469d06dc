"""The most work that a plan can cause. A server sets a job's release time from it."""

from collections.abc import Iterable
from dataclasses import dataclass

from tierce._relations.effort import Effort
from tierce._relations.relation import Relation
from tierce._relations.scalar import Scalar

MOST_FOR_A_UNIT = 10_000_000  # steps. More could be noticed in a job's running time


@dataclass(frozen=True)
class Workload:
    """In the steps of `_relations/effort.py`."""

    for_a_row: int = 1000  # of any of its tables; by default, a few plain passes
    besides: int = 0  # whatever the rows
    cells: int = 0  # of the result
    at_first_row: int = 0  # the most bytes that a pass takes for one row and not for none
    after_a_row: int = 0  # on noisy results that grow with the rows. No unit's rows multiply it

    @property
    def most_rows_of_a_unit(self) -> int:
        return max(MOST_FOR_A_UNIT // max(self.for_a_row, 1), 1)

    def __add__(self, other: "Workload") -> "Workload":
        return Workload(
            self.for_a_row + other.for_a_row,
            self.besides + other.besides,
            self.cells + other.cells,
            max(self.at_first_row, other.at_first_row),
            self.after_a_row + other.after_a_row,
        )


def workload_on(relation: Relation, values: Iterable[Scalar], arithmetic: int) -> Workload:
    """Of a job that reads some values twice at most, and does so many steps with each row.
    A fit reads them more often only if the disk cannot hold them, as the threat model says."""
    effort, values = Effort(relation), list(values)
    steps = 2 * (effort.steps + effort.steps_for(values)) + effort.rows * arithmetic
    return Workload(steps, at_first_row=effort.at_first_row(values))
