"""What a job costs. It follows from public facts alone, so a dry run can ask without a charge."""

import hashlib
from dataclasses import dataclass, replace

from tierce._privacy.account import Account
from tierce._privacy.accounting.budget import Budget, Price, price
from tierce._privacy.accounting.conversion import epsilon_for_rho
from tierce._privacy.accounting.costs import Cost, Measure
from tierce._privacy.ledger import require_same_terms
from tierce._privacy.neighbours import AddRemove, PersonDay, Protected, ReplaceOne, neighbours_of
from tierce.errors import InputError

_WITH_TOTAL = " with total "


@dataclass(frozen=True)
class Pricing:
    """A job's request to spend. A one-off release has None for its account."""

    job: str
    budget: Budget
    measurements: float  # about how many, for the choice between Laplace and Gaussian noise
    thresholds: bool = False  # whether partition selection needs a part of delta
    stepwise: bool = False  # whether the job may stop early, and pay only for the steps it ran
    protects: Protected = AddRemove()  # noqa: RUF009

    def measure(self, account: Account | None) -> Measure:
        """What charges are counted in."""
        return account.terms.total_budget.measure if account else self.budget.measure

    def price(self, account: Account | None) -> Price:
        """For what the job protects."""
        cap = account.terms.total_budget if account else None
        return price(self.budget, cap, self.measurements, self.thresholds)

    def price_for_unit(self, account: Account | None) -> Price:
        """For the ledger's unit, which is a whole person where the job protects a person's day.

        Noise is added to whole periods. In a period of d days a person is a group of d
        person-days, which costs d epsilon or d^2 rho, and the periods add up. Partition selection
        looks at whole people, so its delta is paid once.
        """
        each = self.price(account)
        if not isinstance(self.protects, PersonDay):
            return each
        lengths = self.protects.calendar.lengths
        rho, delta = each.rho * sum(days**2 for days in lengths), each.guarantee.delta
        if each.allowance.measure == "epsilon":
            epsilon = amount = each.allowance.amount * sum(lengths)
        else:
            epsilon, amount = epsilon_for_rho(rho, delta - each.allowance.delta), rho
        return Price(replace(each.allowance, amount=amount), Cost("epsilon", epsilon, delta), rho)

    def cost(self, account: Account | None) -> Cost:
        """What the ledger is charged. A stepwise job may stop short of it."""
        return self.price_for_unit(account).charge_in(self.measure(account))

    def is_stepwise(self, account: Account | None) -> bool:
        """The ledger itself is then the filter, so the steps must be in its own measure."""
        is_same_measure = self.price(account).allowance.measure == self.measure(account)
        return self.stepwise and is_same_measure and not isinstance(self.protects, PersonDay)

    @property
    def ledger_job(self) -> str:
        """The job's name in the ledger, which tells one exact total from another."""
        if isinstance(self.protects, ReplaceOne) and (rows := self.protects.total_of):
            return self.job + _WITH_TOTAL + hashlib.sha256(rows.encode()).hexdigest()[:16]
        return self.job

    def check(self, account: Account | None) -> None:
        """Refuse what the account would refuse however much were left of its budget."""
        if not account:
            return
        asked = replace(account.terms, neighbours=neighbours_of(self.protects))
        require_same_terms(account.name, account.terms, asked)
        if _WITH_TOTAL in (own := self.ledger_job):
            totals = account.ledger.charges_for(account.name, lambda job: _WITH_TOTAL in job)
            if totals and totals[0].job != own:
                raise InputError(
                    "This budget already has an exact total, for other rows or places. A second "
                    "would give away the difference. Use the same table and geography, or leave "
                    "out the invariant. A table in a database can change, so it has an exact "
                    "total only once."
                )
