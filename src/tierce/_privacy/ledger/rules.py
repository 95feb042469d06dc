"""What a ledger lets be charged, whichever store holds it.

A charge is checked against the total budget and written in one exclusive transaction, which is on
disk before `charge` returns. There is no call that lowers spending or changes an account's terms,
and triggers refuse the SQL that would. Since the total is fixed in advance, stopping there is a
privacy filter: it holds for the whole sequence, even if each cost was chosen after earlier answers.
"""

from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from pathlib import Path

from tierce._privacy.accounting.budget import spendable
from tierce._privacy.accounting.costs import Cost, Measure, sequential
from tierce._privacy.ledger import in_sqlite, place
from tierce._privacy.ledger.records import Charge, Link, Terms, Transaction, stored
from tierce.errors import BudgetError, InputError, TierceError


class Ledger:
    def __init__(self, path: Path) -> None:
        self.path = path

    def exists(self) -> bool:
        return in_sqlite.exists(self.path)

    def open_account(self, name: str, terms: Terms) -> None:
        """Open the account, making the ledger if need be. An account that exists must agree."""
        with place.transaction(self.path, create=True) as transaction:
            if existing := transaction.terms(name):
                require_same_terms(name, existing, terms)
                return
            if link := transaction.link(name):
                raise InputError(f"The budget of {name} is fixed as that of {link.account}.")
            row = (name, terms.unit_column, terms.neighbours, *stored(terms.total_budget))
            transaction.append("accounts", [row])

    def open_link(self, name: str, link: Link) -> None:
        with place.transaction(self.path) as transaction:
            if transaction.terms(name) or transaction.link(name) not in (None, link):
                raise InputError(f"The budget and unit of {name} are fixed. Use a new name.")
            if not transaction.link(name):
                transaction.append("links", [(name, link.account, link.unit_column)])

    def payer(self, table: str) -> tuple[str, Terms, str | None] | None:
        """The account that pays for a table, its terms, and a linked table's name for the unit."""
        with place.transaction(self.path) as transaction:
            link = transaction.link(table)
            terms = transaction.terms(name := link.account if link else table)
        return (name, terms, link.unit_column if link else None) if terms else None

    def accounts(self) -> dict[str, Terms]:
        with place.transaction(self.path) as transaction:
            return transaction.accounts()

    def tables(self) -> dict[str, str]:
        """Each one's account."""
        with place.transaction(self.path) as transaction:
            return transaction.tables()

    def expected_tables(self) -> list[str]:
        """Those whose rows the vault should hold. A shared ledger has other servers' too."""
        return list(self.tables()) if self.exists() and not place.address_of(self.path) else []

    def charges(self, name: str, user: str | None = None, id: str | None = None) -> list[Charge]:
        with place.transaction(self.path) as transaction:
            return transaction.charges(name, id, user)

    def charges_of(self, name: str, ids: Iterable[str]) -> list[Charge]:
        with place.transaction(self.path) as transaction:
            return [charge for id in ids for charge in transaction.charges(name, id)]

    def charges_for(self, name: str, is_wanted: Callable[[str], bool]) -> list[Charge]:
        """Those for some kinds of job. The others are not loaded."""
        with place.transaction(self.path) as transaction:
            return transaction.charges_for(name, is_wanted)

    def spent_at_most(
        self, name: str, measure: Measure, users: Sequence[str | None]
    ) -> tuple[list[Cost], int]:
        """By each user, where None is everyone; and the position of the last charge till then."""
        with place.transaction(self.path) as transaction:
            totals = [transaction.total(name, measure, user).at_most for user in users]
            return totals, transaction.last_position()

    def costs_of(self, name: str, ids: Sequence[str], user: str | None, up_to: int) -> list[Cost]:
        """Those of the charges with these ids, up to a position."""
        with place.transaction(self.path) as transaction:
            return [cost for id in ids for cost in transaction.costs_of(name, id, user, up_to)]

    def has_charged(self, name: str, id: str) -> bool:
        with place.transaction(self.path) as transaction:
            return bool(transaction.charges(name, id))

    def grant(self, name: str, user: str, quota: Cost, request: str | None = None) -> Cost | None:
        """Set what a user's charges may add up to. They count against the total budget as well.
        On a request, raise it by so much, once. Gives the new quota, or None the second time."""
        with place.transaction(self.path) as transaction:
            if request:
                if transaction.rows("grants", request=request):
                    return None
                quota = sequential(quota.measure, [quota, _quota(transaction, name, user, quota)])
            transaction.append("grants", [(name, user, *stored(quota), request)])
        return quota

    def has_granted(self, request: str) -> bool:
        with place.transaction(self.path) as transaction:
            return bool(transaction.rows("grants", request=request))

    def quotas(self, name: str) -> dict[str, Cost]:
        with place.transaction(self.path) as transaction:
            return transaction.quotas(name)

    def require_room(self, name: str, cost: Cost, user: str | None = None) -> None:
        """Raise as `charge` would. Nothing is set aside."""
        with place.transaction(self.path) as transaction:
            if terms := transaction.terms(name):
                _require_room(transaction, name, terms.total_budget, cost, user)

    def charge(
        self,
        name: str,
        terms: Terms,
        cost: Cost,
        *,
        id: str,
        job: str,
        user: str | None = None,
        step: int | None = None,
    ) -> None:
        """Record `cost`, worked out under `terms`, or raise and record nothing.

        A job that draws the same noise each time it runs gives its `step`, and pays for it once.
        """
        with place.transaction(self.path, charging=id) as transaction:
            existing = transaction.terms(name)
            if existing is None:
                raise InputError(f"The ledger has no account for {name}. Add the table first.")
            require_same_terms(name, existing, terms)
            if step is not None and (paid := transaction.charges(name, id)[step:]):
                if paid[0].cost != cost:
                    raise TierceError("The job was cut short, and cannot go on as it began.")
                return
            _require_room(transaction, name, existing.total_budget, cost, user)
            transaction.append_charge(name, cost, id, job, user)


def require_same_terms(name: str, fixed: Terms, asked: Terms) -> None:
    if asked.unit_column != fixed.unit_column:
        unit = "each row" if fixed.unit_column is None else f"the column {fixed.unit_column!r}"
        raise InputError(f"The unit of {name} is fixed as {unit}. Keep that unit in the schema.")
    if asked.neighbours != fixed.neighbours:
        raise InputError(
            f"The ledger of {name} is fixed to {fixed.neighbours} neighbours, and this needs "
            f"{asked.neighbours}. That is chosen when a table is first added, with --neighbours."
        )
    if asked.total_budget != fixed.total_budget:
        raise InputError(
            f"The total budget of {name} is fixed at {_words(fixed.total_budget)}. "
            "Give that budget, or none."
        )


def remainder(limit: Cost, spent: Cost) -> Cost:
    """A quota can be lowered to less than has been spent."""
    parts = (limit.amount - spent.amount, limit.delta - spent.delta)
    return Cost(limit.measure, *(max(part, Fraction(0)) for part in parts))


def _require_room(
    transaction: Transaction, name: str, total: Cost, cost: Cost, user: str | None
) -> None:
    limits: list[tuple[str | None, Cost]] = [(None, spendable(total))]
    if user is not None:
        limits.insert(0, (user, _quota(transaction, name, user, total)))
    for whose, limit in limits:
        at_most = transaction.total(name, total.measure, whose).at_most
        if sequential(total.measure, [at_most, cost]).fits_in(limit):
            continue
        spent = transaction.spent(name, total.measure, whose)
        if not sequential(total.measure, [spent, cost]).fits_in(limit):
            left = _words(remainder(limit, spent))
            owner = f"{whose} has only {left} left of a quota on {name}" if whose else None
            raise BudgetError(
                f"This request costs {_words(cost)}, but "
                f"{owner or f'{name} has only {left} left of its budget'}. Nothing was charged."
            )


def _quota(transaction: Transaction, name: str, user: str, like: Cost) -> Cost:
    return transaction.quotas(name, user).get(user, sequential(like.measure, []))


def _words(cost: Cost) -> str:
    return f"{cost.measure} {float(cost.amount):.10g} and delta {float(cost.delta):.10g}"
