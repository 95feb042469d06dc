"""Who has spent each table's budget, and on what."""

from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from tierce._io.writers.delimited import spreadsheet_csv
from tierce._server import charges
from tierce._server.service import Service
from tierce._server.state.audit import COMMAND_LINE

_TEXTS = ("time", "table", "who", "what", "job", "ledger_entry", "measure")


@dataclass(frozen=True)
class Spend:
    """One release, however many steps it was charged in."""

    time: str
    table: str
    who: str
    what: str
    job: str | None  # if this server ran it
    ledger_entry: str
    measure: str
    amount: float
    delta: float


def budgets(service: Service) -> list[dict[str, Any]]:
    """For each table that has a total budget of its own. Withdrawing it hides no spending."""
    accounts = service.vault.accounts(withdrawn_too=True)
    return [charges.statement(service, account) for account in accounts]


def spends_of(budgets: list[dict[str, Any]]) -> list[Spend]:
    """Table by table, the earliest first."""
    return [
        Spend(
            time=charge["time"],
            table=budget["table"],
            who=charge.get("user", COMMAND_LINE),
            what=charge["job"],
            job=charge.get("job_id"),
            ledger_entry=charge["id"],
            measure=budget["measure"],
            amount=charge[budget["measure"]],
            delta=charge["delta"],
        )
        for budget in budgets
        for charge in budget["charges"]
    ]


def chosen(spends: list[Spend], table: str, who: str) -> list[Spend]:
    """The latest first. An empty choice leaves out nothing."""
    kept = (each for each in spends if table in ("", each.table) and who in ("", each.who))
    return sorted(kept, key=lambda each: each.time)[::-1]


def as_csv(spends: list[Spend]) -> str:
    types = dict.fromkeys(_TEXTS, pa.string()) | dict.fromkeys(("amount", "delta"), pa.float64())
    return spreadsheet_csv(pa.Table.from_pylist(list(map(vars, spends)), pa.schema(types)))
