"""What has been spent of a total budget or a quota, and what a request or a quota comes to."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

from tierce._privacy.account import Account
from tierce._privacy.accounting.budget import Budget, as_epsilon, price, spendable
from tierce._privacy.accounting.costs import Cost, sequential
from tierce._privacy.ledger import Charge, remainder
from tierce.errors import BudgetError, InputError

MANY_MEASUREMENTS = 1000  # so that noise is Gaussian wherever there is a delta


def has_room(account: Account, cost: Cost) -> bool:
    try:
        account.ledger.require_room(account.name, cost, account.user)
    except BudgetError:
        return False
    return True


def statement(account: Account, user: str | None = None) -> dict[str, Any]:
    total = account.terms.total_budget
    limit = spendable(total)
    if user is not None:
        limit = account.ledger.quotas(account.name).get(user, sequential(total.measure, []))
    return statement_of(account, limit, account.ledger.charges(account.name, user))


def statement_of(account: Account, limit: Cost, charges: Sequence[Charge]) -> dict[str, Any]:
    spent = sequential(account.terms.total_budget.measure, (each.cost for each in charges))
    listed = [
        {"id": each.id, "time": each.time, "job": each.job, **plain_cost(each.cost)}
        | ({"user": each.user} if each.user else {})
        for each in charges
    ]
    return balance_of(account, limit, spent) | {"charges": listed}


def balance_of(account: Account, limit: Cost, spent: Cost) -> dict[str, Any]:
    """A statement without its charges."""
    total = account.terms.total_budget
    return {
        "table": account.name,
        "unit": {"column": account.terms.unit_column},
        "neighbours": account.terms.neighbours,
        "measure": total.measure,
        "cap": plain_cost(limit) | plain_cost(as_epsilon(limit, total)),
        "spent": plain_cost(spent) | plain_cost(as_epsilon(spent, total)),
        "remaining": plain_cost(remainder(limit, spent)),
    }


def quota_of(budget: Budget, account: Account, besides: Cost | None = None) -> Cost:
    """In the total budget's measure. Unless a delta is given, it has the same share of that too."""
    total, limit = account.terms.total_budget, spendable(account.terms.total_budget)
    amount = budget.amount
    if amount and budget.measure != total.measure:
        at_its_delta = Budget(budget.measure, amount, total.delta / 2 or None)
        amount = price(at_its_delta, total, MANY_MEASUREMENTS).charge_in(total.measure).amount
    delta: Fraction = limit.delta * amount / limit.amount if budget.delta is None else budget.delta
    quota = sequential(
        total.measure, [Cost(total.measure, amount, delta), *filter(None, [besides])]
    )
    if not quota.fits_in(limit):
        raise InputError(
            f"A quota cannot be more than the total budget of {account.name}, which is "
            f"{total.measure} {float(limit.amount):g} and delta {float(limit.delta):g}."
        )
    return quota


def plain_cost(cost: Cost) -> dict[str, float]:
    return {cost.measure: float(cost.amount), "delta": float(cost.delta)}
