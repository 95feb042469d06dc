"""Charges as the server shows them: one for each job, stamped when the job came in.

The ledger takes a job's steps as they run, so its times and totals would show how fast that is.
Until a job is released it therefore counts for its whole price, whatever the ledger holds.
"""

import json
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from fractions import Fraction
from sqlite3 import Row
from typing import Any, Protocol

from tierce._jobs.plan import Plan
from tierce._privacy.account import Account
from tierce._privacy.accounting.budget import spendable
from tierce._privacy.accounting.costs import Cost, sequential
from tierce._privacy.ledger import Charge, remainder
from tierce._server.state.database import Database
from tierce._server.state.jobs import WAITING_IDS, Job
from tierce._vault.budgets import balance_of, plain_cost, statement_of

TABLE_IS_SHORT = "The table's total budget has too little left for this request."
_WAITING = f"""SELECT id, user, created, price FROM jobs
    WHERE id IN ({WAITING_IDS}) AND price ->> 'account' = :account ORDER BY rowid"""
_NOTED = "SELECT release, id, user, created FROM charged JOIN jobs ON job = id"


class Served(Protocol):
    @property
    def database(self) -> Database: ...

    def accounts(self) -> list[Account]: ...


@dataclass(frozen=True)
class JobCharge(Charge):
    job_id: str | None = None  # None if it was made outside this server
    asker: str | None = None  # `user` is None for a steward's release, which no quota pays for


def price_of(plan: Plan[Any]) -> dict[str, Any]:
    """What a waiting job counts for."""
    assert plan.account
    cost = plan.pricing.cost(plan.account)
    payer = {
        "account": plan.account.name,
        "user": plan.account.user,
        "job": plan.pricing.ledger_job,
    }
    return payer | {"amount": str(cost.amount), "delta": str(cost.delta)}


def statement(server: Served, account: Account, user: str | None = None) -> dict[str, Any]:
    """Of the total budget, or of one user's quota."""
    return _statement(account, _limit(account, user), _shown(server.database, account, user))


def quota_statements(server: Served, account: Account) -> list[dict[str, Any]]:
    """For each holder of a quota. The charges are read once."""
    quotas, own = account.ledger.quotas(account.name), defaultdict(list)
    for each in _shown(server.database, account, None) if quotas else ():
        own[each.user].append(each)
    return [{"user": who} | _statement(account, quota, own[who]) for who, quota in quotas.items()]


def balance(server: Served, account: Account) -> dict[str, Any]:
    """The `statement` of the total budget without its charges, which are not read."""
    spent = _shown_totals(server.database, account, [None])[None]
    return balance_of(account, _limit(account, None), spent)


def quota_balances(
    server: Served, account: Account, user: str | None = None
) -> list[dict[str, Any]]:
    """For each holder of a quota, or for one."""
    quotas = account.ledger.quotas(account.name)
    holders = [who for who in quotas if user in (None, who)]
    spent = _shown_totals(server.database, account, holders)
    return [{"user": who} | balance_of(account, quotas[who], spent[who]) for who in holders]


def of_jobs(server: Served, jobs: Iterable[Job]) -> dict[str, dict[str, float]]:
    """What each job was charged, by its id. One that was free is absent."""
    jobs = list(jobs)
    found = (each for account in server.accounts() for each in on_account(server, account, jobs))
    return {each.job_id: plain_cost(each.cost) for each in found if each.job_id}


def on_account(server: Served, account: Account, jobs: Iterable[Job]) -> list[JobCharge]:
    """These jobs' part of what `_shown` lists."""
    # A job that is not waiting now has ended, so the ledger then has all its steps.
    which = {"now": time.time(), "account": account.name, "ids": json.dumps([x.id for x in jobs])}
    is_asked = "id IN (SELECT value FROM json_each(:ids))"
    with server.database.reading() as state:
        waiting = state.execute(f"SELECT * FROM ({_WAITING}) WHERE {is_asked}", which).fetchall()
        noted = state.execute(f"{_NOTED} WHERE {is_asked}", which).fetchall()
    unshown = {row["id"] for row in waiting}  # so that the time taken does not follow their steps
    releases = [row["release"] for row in noted if row["id"] not in unshown]
    steps = account.ledger.charges_of(account.name, releases)
    return _by_job(account, None, steps, noted, waiting)


def shortfall(server: Served, account: Account, cost: Cost) -> str | None:
    """Why the account's user cannot pay, if so. It does not say what others have spent."""
    users = list(dict.fromkeys([account.user, None]))
    for user, spent in _shown_totals(server.database, account, users).items():
        if cost.fits_in(left := remainder(_limit(account, user), spent)):
            continue
        if account.user and not user:
            return f"{TABLE_IS_SHORT} Nothing was charged."
        owner = f"{user} has only {_words(left)} left of a quota on {account.name}"
        owner = owner if user else f"{account.name} has only {_words(left)} left of its budget"
        return f"This request costs {_words(cost)}, but {owner}. Nothing was charged."
    return None


def _shown_totals(
    database: Database, account: Account, users: Sequence[str | None]
) -> dict[str | None, Cost]:
    """What `_shown` adds up to for each user, where None is everyone, without reading it all."""
    ledger, measure = account.ledger, account.terms.total_budget.measure
    now = time.time()  # the order is that of `_shown`
    totals, last = ledger.spent_at_most(account.name, measure, users)
    with database.reading() as state:
        which = {"now": now, "account": account.name}
        prices = [json.loads(job["price"]) for job in state.execute(_WAITING, which)]
        noted = f"SELECT release FROM charged WHERE job IN (SELECT id FROM ({_WAITING}))"
        releases = [release for (release,) in state.execute(noted, which)]
    shown = {}
    for user, total in zip(users, totals, strict=True):
        paid = ledger.costs_of(account.name, releases, user, last) if prices else []
        whole = [_cost_of(price, account) for price in prices if user in (None, price["user"])]
        shown[user] = sequential(measure, [total, *whole]).less(sequential(measure, paid))
    return shown


def _cost_of(price: dict[str, Any], account: Account) -> Cost:
    amounts = Fraction(price["amount"]), Fraction(price["delta"])
    return Cost(account.terms.total_budget.measure, *amounts)


def _shown(database: Database, account: Account, user: str | None) -> list[JobCharge]:
    # In this order, a job that counts as released had ended before the ledger was read, and a
    # step that is read has been noted.
    now, steps = time.time(), account.ledger.charges(account.name, user)
    with database.reading() as state:
        noted = state.execute(
            _NOTED + " WHERE user = :user" * bool(user), {"user": user}
        ).fetchall()
        waiting = state.execute(_WAITING, {"now": now, "account": account.name}).fetchall()
    return _by_job(account, user, steps, noted, waiting)


def _by_job(
    account: Account, user: str | None, steps: list[Charge], noted: list[Row], waiting: list[Row]
) -> list[JobCharge]:
    jobs, shown = {row["release"]: row for row in noted}, dict[str, JobCharge]()
    for step in steps:
        job = jobs.get(step.id)
        stamp, id, asker = (_stamp(job), job["id"], job["user"]) if job else (step.time, None, None)
        charge = JobCharge(step.id, stamp, step.job, step.cost, step.user, id, asker)
        if earlier := shown.get(key := id or step.id):
            charge = replace(earlier, cost=sequential(step.cost.measure, [earlier.cost, step.cost]))
        shown[key] = charge
    for job in waiting:
        price, id = json.loads(job["price"]), job["id"]
        shown.pop(id, None)  # even its place in the list must not show whether it has paid
        if user in (None, price["user"]):
            cost = _cost_of(price, account)
            shown[id] = JobCharge(
                id, _stamp(job), price["job"], cost, price["user"], id, job["user"]
            )
    return sorted(shown.values(), key=lambda each: each.time)


def _statement(account: Account, limit: Cost, charges: list[JobCharge]) -> dict[str, Any]:
    found = statement_of(account, limit, charges)
    for entry, charge in zip(found["charges"], charges, strict=True):
        if charge.job_id:
            entry |= {"job_id": charge.job_id, "user": charge.asker}
    return found


def _limit(account: Account, user: str | None) -> Cost:
    total = account.terms.total_budget
    if user is None:
        return spendable(total)
    return account.ledger.quotas(account.name).get(user, sequential(total.measure, []))


def _stamp(job: Any) -> str:
    return datetime.fromtimestamp(job["created"], UTC).isoformat(timespec="seconds")


def _words(cost: Cost) -> str:
    return f"{cost.measure} {float(cost.amount):.10g} and delta {float(cost.delta):.10g}"
