"""Budgets and quotas, and the requests that a reviewer decides."""

from typing import Any

from tierce._privacy.accounting.budget import Budget
from tierce._server import catalogue, charges, grants
from tierce._server.problems import RefusalError
from tierce._server.service import Service
from tierce._server.state.approvals import Entry
from tierce._server.state.users import User
from tierce._vault.budgets import quota_of


def budget(service: Service, user: User, table: str) -> dict[str, Any]:
    """A researcher sees only their own quota."""
    whose = user.name if user.role == "researcher" else None
    return charges.statement(
        service, service.vault.account(catalogue.table(service, table)["name"]), whose
    )


def quota_balances(service: Service, user: str | None = None) -> list[dict[str, Any]]:
    accounts = service.vault.accounts()
    return [each for account in accounts for each in charges.quota_balances(service, account, user)]


def quotas(service: Service) -> list[dict[str, Any]]:
    """Each with all its charges."""
    accounts = service.vault.accounts()
    return [each for account in accounts for each in charges.quota_statements(service, account)]


def ask_for_budget(service: Service, user: User, table: str, reason: str, **budget: Any) -> Entry:
    quota_of(Budget.of(**budget), account := service.vault.account(table))
    return service.approvals.ask(user.name, "budget", {"table": account.name, **budget}, reason)


def ask_to_publish(service: Service, user: User, job: str, title: str, reason: str = "") -> Entry:
    if service.finished(user, job).user != user.name:
        raise RefusalError(403, "Only a result's author can ask to publish it.")
    return service.approvals.ask(user.name, "publication", {"job": job, "title": title}, reason)


def grant(service: Service, by: User, user: str, table: str, **budget: Any) -> dict[str, Any]:
    holder = service.users.named(user)
    with service.database.writing() as database:
        return grants.grant(
            database, service.vault, by.name, holder, table, grants.budget_of(**budget)
        )
