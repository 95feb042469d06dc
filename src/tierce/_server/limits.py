"""What a researcher's job may do, and how long it is given. Both come from public facts alone."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from tierce._jobs.plan import Plan
from tierce._jobs.workload import MOST_FOR_A_UNIT
from tierce._vault.tables import confidential_schema
from tierce.errors import InputError

MOST_CELLS = 200_000
# In the steps of `_relations/effort.py`. However many rows a unit has, each may take the least,
# or no query could run on large units. The threat model states what that leaves.
MOST_FOR_A_ROW, LEAST_FOR_A_ROW = 1_000_000, 5000
MOST_AT_FIRST_ROW = 50_000_000  # bytes
UNDECLARED_ROWS = 50  # taken for a unit's, where the schema has no max_rows
_STEPS_A_SECOND, _SECONDS_TO_BEGIN = 1e9, 0.1
_MOST_BESIDES = 10**12  # steps, or about a quarter of an hour
_SLOWER_IN_A_DATABASE = 10


@dataclass(frozen=True)
class Settings:
    delay: float = 1.0  # it scales every wait
    workers: int = 2
    rows: int = 1_000_000  # the public size of a table. No true size plays any part
    megabytes: int = 1000  # for a researcher's job


class Seconds(NamedTuple):
    for_a_row: float
    besides: float

    def on(self, rows: int) -> float:
        return rows * self.for_a_row + self.besides


def seconds_for(plan: Plan[Any]) -> Seconds:
    """What the plan needs at worst. Refuses a plan with which one unit could cause enough work, or
    take enough memory, to be noticed."""
    workload = plan.workload()
    if workload.cells > MOST_CELLS:
        raise InputError(
            f"The result would have {workload.cells:,} cells, over the server's limit of "
            f"{MOST_CELLS:,}. Ask for fewer groups or aggregates."
        )
    units = [confidential_schema(plan.tables, name).unit for name in plan.names]
    unit_rows = max(unit.max_rows or UNDECLARED_ROWS if unit else 1 for unit in units)
    limit = min(max(MOST_FOR_A_UNIT // unit_rows, LEAST_FOR_A_ROW), MOST_FOR_A_ROW)
    if workload.for_a_row > limit:
        is_undeclared = any(unit and not unit.max_rows for unit in units)
        raise InputError(
            f"This could do {workload.for_a_row / limit:,.1f} times the server's limit of work for "
            "one unit, so its running time could reveal a person. Join a lookup table on = with "
            "one of its columns, group by the unit before a join, or use fewer text functions, "
            "aggregates or terms."
            + " The limit may rise if the steward declares the unit's max_rows."
            * is_undeclared
        )
    if workload.at_first_row > MOST_AT_FIRST_ROW:
        raise InputError(
            "One person's rows could change the memory that this takes by so much as to reveal "
            "them. Use fewer or shorter texts, or fewer joins and aggregates for each unit, above "
            "all of COUNT(DISTINCT)."
        )
    if workload.after_a_row > MOST_FOR_A_ROW or workload.besides > _MOST_BESIDES:
        raise InputError(
            "The answer and its intervals could take too long to work out. Lower the confidence, "
            "give a budget in place of a margin, or ask for fewer groups or computed columns."
        )
    slowness = _SLOWER_IN_A_DATABASE if plan.tables.is_remote(plan.names) else 1
    return Seconds(
        (slowness * workload.for_a_row + workload.after_a_row) / _STEPS_A_SECOND,
        _SECONDS_TO_BEGIN + workload.besides / _STEPS_A_SECOND,
    )
