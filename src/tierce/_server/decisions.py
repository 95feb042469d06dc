"""Deciding on a request, and the figures that a reviewer needs for it."""

import sqlite3
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from tierce._privacy.accounting.budget import Budget
from tierce._server import charges, grants, oversight, work
from tierce._server.service import Service
from tierce._server.state import approvals
from tierce._server.state.approvals import Entry
from tierce._server.state.users import User
from tierce._vault.budgets import quota_of
from tierce.errors import InputError, _StorageError


@dataclass(frozen=True)
class Standing:
    """Where an asker and a table stand. Amounts are in the measure of the table's total budget."""

    table: str
    measure: str
    total: float
    table_left: float
    quota: float
    spent: float  # by the asker
    others_left: float  # what the other users' quotas still allow
    asked: float = 0

    @property
    def quota_left(self) -> float:
        return max(self.quota - self.spent, 0)

    @property
    def left_if_approved(self) -> float:
        return max(self.quota + self.asked - self.spent, 0)


@dataclass(frozen=True)
class Figures:
    standings: list[Standing]
    obstacle: str | None = None  # why it cannot be approved
    is_granted: bool = False


class Standings:
    """For one page or decision, in which each table's totals are read once."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._budgets: dict[str, dict[str, Any]] = {}

    def figures(self, request: Entry) -> Figures:
        subject, standings = dict(request["subject"]), []
        try:
            if request["kind"] != "budget":
                tables = self._service.jobs.get(subject["job"]).tables
                found = (self._standing(request["user"], table) for table in tables)
                return Figures(list({each.table: each for each in found}.values()))
            account = self._service.vault.account(subject.pop("table"))
            if account.name not in self._in_use:
                return Figures([], f"{account.name} has been withdrawn.")
            standings = [self._standing(request["user"], account.name)]
            if account.ledger.has_granted(request["id"]):
                return Figures(standings, is_granted=True)
            more = Budget.of(**subject)
            standings = [replace(standings[0], asked=float(quota_of(more, account).amount))]
            quota_of(more, account, account.ledger.quotas(account.name).get(request["user"]))
        except _StorageError:
            raise
        except InputError as error:
            return Figures(standings, str(error) if request["kind"] == "budget" else None)
        return Figures(standings)

    def _standing(self, asker: str, table: str) -> Standing:
        if table not in self._budgets:
            account = self._service.vault.account(table)
            self._budgets[table] = charges.balance(self._service, account)
        budget = self._budgets[table]
        measure = budget["measure"]
        quotas = {each["user"]: each for each in self._quotas if each["table"] == budget["table"]}
        own = quotas.pop(asker, None)
        return Standing(
            table=budget["table"],
            measure=measure,
            total=budget["cap"][measure],
            table_left=budget["remaining"][measure],
            quota=own["cap"][measure] if own else 0,
            spent=own["spent"][measure] if own else 0,
            others_left=sum(each["remaining"][measure] for each in quotas.values()),
        )

    @cached_property
    def _in_use(self) -> set[str]:
        return {account.name for account in self._service.vault.accounts()}

    @cached_property
    def _quotas(self) -> list[dict[str, Any]]:
        return oversight.quota_balances(self._service)


def decide(service: Service, user: User, id: str, approve: bool, comment: str = "") -> Entry:
    request = service.approvals.get(id)
    subject, asker = dict(request["subject"]), service.users.named(request["user"])
    figures = Standings(service).figures(request)
    if figures.is_granted:
        with service.database.writing() as database:
            closed = approvals.close_granted(database, user.name, id)
        if closed and approve:
            return closed
    result = service.jobs.get(subject["job"]).result if "job" in subject else None

    def act(database: sqlite3.Connection) -> None:
        if figures.obstacle:
            raise InputError(figures.obstacle)
        if result:
            checksum = work.checksum(result["public"])
            approvals.publish(database, user.name, subject["job"], subject["title"], checksum)
        else:
            table, more = subject.pop("table"), Budget.of(**subject)
            grants.grant(database, service.vault, user.name, asker, table, more, id)

    before: Entry = {}
    if request["kind"] == "budget" and figures.standings:
        (standing,) = figures.standings
        before = {
            "quota_left": {standing.measure: standing.quota_left},
            "table_left": {standing.measure: standing.table_left},
        }
    return service.approvals.decide(user.name, id, approve, comment, before, act)
