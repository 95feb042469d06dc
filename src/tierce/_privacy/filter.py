"""The privacy filter: the one door from confidential rows to public numbers.

A filter exists only once its whole price has been charged. A job spends shares of that price on
four operations, which take plans and give back noisy results, and the shares never add up to more
than 1. Pure epsilon and rho both add up under such a filter, and so do the thresholds' deltas, even
when each plan and share is chosen from earlier results. So any job that learns of the rows only
through these operations has the guarantee on its label.

A job that may stop early can pay *stepwise*: each step is then charged before it runs.
"""

import copy
from fractions import Fraction
from typing import Any, Self

import numpy as np

from tierce._privacy.account import Account
from tierce._privacy.accounting.budget import gaussian_allowance
from tierce._privacy.accounting.costs import Cost
from tierce._privacy.backend import Backend
from tierce._privacy.calibration import Noise, add_noise, choice_epsilon
from tierce._privacy.label import Transcript
from tierce._privacy.neighbours import ReplaceOne, neighbours_of
from tierce._privacy.noise import entropy, primitives
from tierce._privacy.plans import kinds
from tierce._privacy.plans.dataset import Dataset, Known, require
from tierce._privacy.plans.histogram import Axis, Marginals
from tierce._privacy.plans.links import LinkMarginals, families_of, prefix_of
from tierce._privacy.plans.partitions import TopKey
from tierce._privacy.plans.spans import Spans
from tierce._privacy.plans.tallies import Total
from tierce._privacy.pricing import Pricing
from tierce._privacy.results import NoisySum, SelectedKeys, Selection
from tierce._relations.reading import Reading
from tierce._relations.recoding import Recoding, View
from tierce._schema.schema import Schema
from tierce.errors import BudgetError


class PrivacyFilter:
    def __init__(self, backend: Backend, pricing: Pricing, account: Account | None) -> None:
        """Charge for a job on the backend's tables, which are all of the account. The first one's
        schema is the label's. A one-off release has no account."""
        pricing.check(account)
        self._pricing, self._account = pricing, account
        self._allowance = pricing.price(account).allowance
        self._unspent = self._unspent_delta = Fraction(1)
        self._is_stepwise = pricing.is_stepwise(account)
        self._data: Dataset[Any] = Dataset(backend, pricing.protects, self.is_pure)
        self.id, self.public_schema = f"{entropy.public_seed():032x}"[:16], self.schema
        schemas = getattr(backend, "schemas", {})
        self._transcript = Transcript(self.id, self.public_schema, pricing, account, schemas)
        self.label = self._transcript.label
        if not self._is_stepwise:
            self._charge(pricing.cost(account))
        elif account and not account.ledger.has_charged(account.name, self.id):
            account.ledger.require_room(account.name, self._allowance, account.user)

    def __init_subclass__(cls) -> None:
        raise TypeError("There is one privacy filter. A new statistic is a new kind of plan.")

    def noisy_sum(self, plan: kinds.SumPlan, share: Fraction, purpose: str) -> NoisySum:
        """The plan's sums, with discrete Laplace or Gaussian noise on each.

        Assumes that neighbours' exact integers differ by at most the plan's sensitivity.
        Guarantees epsilon-DP or rho-zCDP for this share of the allowance, and spends no delta.
        """
        kinds.require_known(plan, self._data, kinds.SumPlan)
        sensitivity = plan.sensitivity(self._data)
        cost = self._spend(share)
        values = add_noise(plan.exact(self._data), sensitivity, cost).astype(np.float64)
        values /= sensitivity.grid
        values.flags.writeable = False
        columns = kinds.columns_of(plan, self._data)
        self._transcript.record_noise(purpose, columns, sensitivity, cost)
        return NoisySum(values, Noise.of(self.is_pure, sensitivity, cost.amount))

    def select(self, plan: kinds.SelectPlan, share: Fraction, purpose: str) -> Selection:
        """An option with a high score, by the exponential mechanism, for each choice in the plan.

        Assumes that the options are public. If neighbours' scores for choice i differ by at most
        d_i, assumes that the d_i add up to at most the plan's sensitivity.
        Guarantees epsilon-DP or rho-zCDP for this share of the allowance, and spends no delta.
        """
        kinds.require_known(plan, self._data, kinds.SelectPlan)
        sensitivity = plan.sensitivity(self._data)
        cost = self._spend(share)
        scores = plan.scores(self._data, epsilon := choice_epsilon(cost))
        on_grid = sensitivity * scores.grid
        if isinstance(scores.values, np.ndarray):
            draw = primitives.exponential_one_way if scores.is_monotone else primitives.exponential
            chosen = np.array([draw(scores.values, on_grid, epsilon)])
        else:
            chosen = primitives.exponential_each(scores.values, on_grid, epsilon, scores.prior)
        # Of several marginals, the label names the columns of the one that was chosen.
        among = plan.candidates if isinstance(plan, Marginals | LinkMarginals) else ()
        named = among[chosen[0]].plan if among and chosen[0] < len(among) else plan
        more = {"candidates": len(among)} if among else {}
        columns, is_monotone = kinds.columns_of(named, self._data), scores.is_monotone
        self._transcript.record_choice(purpose, columns, sensitivity, cost, is_monotone, **more)
        options = scores.options
        return Selection(chosen if options is None else np.asarray(options)[chosen], epsilon)

    def select_keys(
        self, plan: kinds.KeysPlan, share: Fraction, purpose: str, of_delta: Fraction | None = None
    ) -> SelectedKeys:
        """Partition selection: keys that are not public, if enough units hold them.

        Assumes that the plan bounds the keys that one unit can hold, or what it adds to each.
        Guarantees (epsilon, delta)-DP or delta-approximate rho-zCDP for this share of the
        allowance, and `of_delta` of its delta (by default, the same share). Guarantees too that a
        key which one unit alone holds is never released.
        """
        kinds.require_known(plan, self._data, kinds.KeysPlan)
        sensitivity = plan.sensitivity(self._data)
        of_delta = share if of_delta is None else of_delta
        require(self.can_select_keys and of_delta, "This job was not priced for thresholds.")
        cost = self._spend(share, of_delta)
        keys, threshold, counts = plan.select(self._data, cost)
        columns, more = kinds.columns_of(plan, self._data), {"threshold": threshold}
        if isinstance(plan, TopKey):
            self._transcript.record_choice(purpose, columns, sensitivity.l1, cost, True, **more)
        else:
            self._transcript.record_noise(purpose, columns, sensitivity, cost, **more)
        noise = Noise.of(self.is_pure, sensitivity, cost.amount)
        noisy = None if counts is None else NoisySum(np.array(counts, np.float64), noise)
        return SelectedKeys(keys, threshold, noisy)

    def invariant(self, plan: Total) -> int:
        """An exact total. It costs nothing, since it is outside the guarantee.

        Assumes that the job was priced for replacing a unit, with a name for the rows it totals.
        Guarantees that the label states the total, and that a job and an account have only one.
        Totals of two different sets of rows would give away their difference.
        """
        kinds.require_known(plan, self._data, Total)
        protects, invariants = self._pricing.protects, self._transcript.invariants
        require(isinstance(protects, ReplaceOne) and protects.total_of, "No total was paid for.")
        require(not invariants, "A job has one exact total.")
        self._pricing.check(self._account)  # another may have been charged meanwhile
        invariants["total"] = plan.exact(self._data)
        return invariants["total"]

    def reserve(self, plan: Spans, purpose: str) -> Cost:
        """Spend everything on a running count, whose noise `stream.py` draws as its steps come."""
        kinds.require_known(plan, self._data, Spans)
        sensitivity = plan.sensitivity(self._data)
        cost = self._spend(Fraction(1))
        self._transcript.record_noise(purpose, [], sensitivity, cost)
        return cost

    def part(self, share: Fraction) -> Self:
        """A filter whose whole allowance is this share of ours. Its steps go on our label."""
        return self._holding(self._take(share, share))

    def on_table(self, name: str, share: Fraction) -> Self:
        """A part that sees one of the linked tables alone. A unit is the same in all of them, so
        what is spent on each adds up as any shares do."""
        linked = families_of(self._data, name)
        (backend, schema), part = linked.table(name), self.part(share)
        part._data = Dataset(backend, self._data.protects, self.is_pure, prefix_of(linked, name))
        part.public_schema = part._data.public_schema = schema
        return part

    def rest(self, is_gaussian: bool = False) -> Self:
        """A part with all that is unspent. With `is_gaussian`, a pure (epsilon, delta) becomes the
        rho that implies it, so the part is still one (epsilon, delta)-DP step of ours. That implies
        the label's delta-approximate zCDP too (Bun and Steinke 2016)."""
        left = self._take(self._unspent, self._unspent_delta)
        if is_gaussian and self.is_pure:
            require(left.delta and not self._is_stepwise, "Gaussian noise needs a delta, paid for.")
            left = gaussian_allowance(left)
        return self._holding(left)

    # Public facts, which cost nothing.

    @property
    def allowance(self) -> Cost:
        return self._allowance

    @property
    def unspent(self) -> Fraction:
        return self._unspent

    @property
    def charges(self) -> list[Cost]:
        return list(self._transcript.charges)

    @property
    def can_select_keys(self) -> bool:
        return bool(self._allowance.delta)

    @property
    def is_pure(self) -> bool:
        """Whether noise is Laplace, falling as 1 / share, or Gaussian, as 1 / sqrt(share)."""
        return self._allowance.measure == "epsilon"

    @property
    def schema(self) -> Schema:
        """`public_schema`, with what the next four methods have settled."""
        return self._data.schema

    # What a job settles from earlier results is a public fact like any other, and costs nothing.

    def bound_contributions(self, rows_per_unit: int) -> None:
        """Fill in a `max_rows` that the schema left out. No rows are counted until then."""
        require(self.schema.rows_per_unit is None, "A unit's rows are bounded only once.")
        require(type(rows_per_unit) is int and rows_per_unit > 0, "A bound is a whole number.")
        self._data.backend.bound_contributions(rows_per_unit)

    def read_as(self, name: str, reading: Reading | None) -> None:
        """Give a type or a domain to a column whose domain is unknown, or leave it out."""
        require(name in self.public_schema.open_columns, "A declared column stays as it is.")
        if reading:
            types = ("unknown", reading.column.type)
            require(self.public_schema.columns[name].type in types, "A declared type stays.")
        self._data.backend.read_as(name, reading)
        self._data.known = Known()

    def read_blanks_as(self, name: str, filler: int | None) -> None:
        """Where a declared column leaves `nullable` unstated: count its blanks as this code or,
        with None, as missing. Either way a row lands in one cell."""
        column = self.public_schema.columns[name]
        require(column.declared and column.nullable is None, "A stated nullable stays as it is.")
        require(filler is None or 0 <= filler < column.size, "A filler is one of the codes.")
        if filler is None:
            column = column.model_copy(update={"nullable": True})
        self._data.backend.read_as(name, Reading(column, filler=filler or 0))
        self._data.known = Known()

    def recode(self, view: View) -> None:
        """See the table through this view, in place of any earlier one. A recoded column's code
        follows from its own row alone, so a row still lands in one cell."""
        kinds_given = {type(view), *map(type, view.recodings.values())}
        require(kinds_given <= {View, Recoding}, "A view is plain data: no subclass will do.")
        self._data.backend.recode(view)
        self._data.known = Known()

    def order_by(self, table: str, axis: Axis) -> None:
        """Sort the rows of each family in a linked table by their cells on this axis. A row's cell
        follows from that row alone, so a unit's order still depends on no other unit."""
        linked = families_of(self._data, table)
        is_own = type(axis) is Axis and axis.column in linked.coded_columns(table)
        require(is_own and axis.aspect == "code", "Rows are sorted by one of their own columns.")
        linked.order_by(table, axis)

    def _holding(self, allowance: Cost) -> Self:
        part = copy.copy(self)
        part._allowance, part._unspent, part._unspent_delta = allowance, Fraction(1), Fraction(1)
        if part.is_pure != self.is_pure:
            data = self._data
            part._data = Dataset(data.backend, data.protects, part.is_pure, data.prefix)
        return part

    def _spend(self, share: Fraction, of_delta: Fraction = Fraction(0)) -> Cost:
        cost = self._take(share, of_delta)
        if self._is_stepwise:
            self._charge(cost)
        return cost

    def _take(self, share: Fraction, of_delta: Fraction) -> Cost:
        if not (
            isinstance(share, Fraction)
            and 0 < share <= self._unspent
            and 0 <= of_delta <= self._unspent_delta
        ):
            raise ValueError("A share is a Fraction above 0, and the shares add up to at most 1.")
        self._unspent -= share
        self._unspent_delta -= of_delta
        whole = self._allowance
        return Cost(whole.measure, share * whole.amount, of_delta * whole.delta)

    def _charge(self, cost: Cost) -> None:
        charges, job = self._transcript.charges, self._pricing.ledger_job
        if account := self._account:
            neighbours = neighbours_of(self._pricing.protects)
            try:
                account.charge(self.public_schema, neighbours, cost, self.id, job, len(charges))
            except BudgetError:
                if not charges:
                    raise
                raise BudgetError(
                    f"Another release took the rest of {account.name}'s budget meanwhile. "
                    "The steps that had run stay charged."
                ) from None
        charges.append(cost)


def public_seed() -> int:
    """Randomness for post-processing, which protects nothing and so may seed a fast generator."""
    return entropy.public_seed()


def public_generator() -> "np.random.Generator":
    return np.random.default_rng(public_seed())
