"""The one door to confidential rows.

A kernel exists only once its whole price has been charged. An algorithm then spends shares of
that price on a few operations, which take plans and give back noisy answers.

Why any algorithm is private: the engine keeps at most m rows of a unit, chosen without looking at
other units, and a histogram puts each row in one cell. Adding or removing a unit thus moves a
histogram by at most m in L1 norm, and so in L2. (That is parallel composition over the cells: it
follows from the cap, and nobody asserts it.) Each operation calibrates its noise to that bound
and to its share, and the shares never add up to more than 1. Pure epsilon and rho both add up
under such a filter, even when each plan and share is chosen from earlier answers.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tierce._core.accounting.budget import Budget, price
from tierce._core.accounting.conversion import sqrt_below
from tierce._core.engines import Engine
from tierce._core.label import Label, Step, make_label
from tierce._core.ledger import Ledger, Neighbours, Terms
from tierce._core.noise import entropy, primitives
from tierce._plan.histogram import Histogram
from tierce._schema.schema import Schema, fold
from tierce.errors import InputError

NEIGHBOURS: Neighbours = "add-remove"
_LEAST_VARIANCE = 1e-12  # so that callers can divide by it
_MAX_KEPT_CELLS = 1 << 24
_MAX_ESTIMATE = 1 << 36  # times the most cells in a histogram, a distance still fits in 64 bits


@dataclass(frozen=True)
class Account:
    """Where a table's releases are charged."""

    ledger: Ledger
    name: str
    terms: Terms


@dataclass(frozen=True)
class Measurement:
    """A histogram with independent, zero-mean noise of this variance in every cell."""

    plan: Histogram
    values: NDArray[np.float64]
    variance: float


@dataclass(frozen=True, slots=True)
class Candidate:
    """An option that scores `weight * (L1 distance from estimate to the true counts) - penalty`."""

    plan: Histogram
    estimate: NDArray[np.int64]  # flat, in row-major order
    weight: int
    penalty: int


class Kernel:
    def __init__(
        self, engine: Engine, budget: Budget, account: Account | None, job: str, measurements: int
    ) -> None:
        """Charge for a job of about so many measurements. A one-off release has no account."""
        self.schema: Schema = engine.schema
        self._rows_per_unit = require_declared(self.schema)
        self._price = price(budget, account.terms.cap if account else None, measurements)
        self._measure = account.terms.cap.measure if account else budget.measure
        self._job = job
        self.id = f"{entropy.public_seed():032x}"[:16]
        if account:
            terms = Terms(unit_column(self.schema), NEIGHBOURS, account.terms.cap)
            cost = self._price.charge_in(self._measure)
            account.ledger.charge(account.name, terms, cost, id=self.id, job=job)
        self._engine = engine
        self._unspent = Fraction(1)
        self._steps: list[Step] = []
        self._menu_counts: dict[Histogram, NDArray[np.int64]] = {}

    @property
    def unspent(self) -> Fraction:
        return self._unspent

    @property
    def is_pure(self) -> bool:
        """Whether noise is Laplace, falling as 1 / share, or Gaussian, as 1 / sqrt(share)."""
        return self._price.allowance.measure == "epsilon"

    def variance(self, share: Fraction) -> float:
        """The variance of each cell that `measure` would give for this share. Free."""
        amount = share * self._price.allowance.amount
        if self.is_pure:
            rate = 1 / float(primitives.laplace_scale(self._rows_per_unit, amount))
            return max(2 * math.exp(-rate) / math.expm1(-rate) ** 2, _LEAST_VARIANCE)
        # The discrete Gaussian's variance is at most this, and all but equal to it from 1 up.
        return float(primitives.gaussian_variance(self._rows_per_unit**2, amount))

    def measure(self, plan: Histogram, share: Fraction, purpose: str) -> Measurement:
        self._require_columns([plan])
        amount = self._spend(share)
        (counts,) = self._engine.counts([plan])
        bound, variance = self._rows_per_unit, self.variance(share)
        if self.is_pure:
            noisy = primitives.laplace(counts, bound, amount)
            mechanism, norm = "discrete Laplace", "l1"
            noise = {"scale": float(primitives.laplace_scale(bound, amount))}
        else:
            noisy = primitives.gaussian(counts, bound**2, amount)
            mechanism, norm = "discrete Gaussian", "l2"
            noise = {"sigma": math.sqrt(variance)}
        self._record(purpose, mechanism, plan, {norm: bound}, noise, amount)
        values = noisy.astype(np.float64).reshape(plan.shape)
        values.flags.writeable = False
        return Measurement(plan, values, variance)

    def select(self, menu: Sequence[Candidate], share: Fraction, purpose: str) -> int:
        """The position of a candidate with a high score, by the exponential mechanism.

        A unit moves a distance by at most m, so a score by at most m times the largest weight.
        """
        plans = [candidate.plan for candidate in menu]
        self._require_columns(plans)
        estimates = [_checked_estimate(candidate) for candidate in menu]
        sensitivity = self._rows_per_unit * max(candidate.weight for candidate in menu)
        amount = self._spend(share)
        known = self._counts_for_menu(plans)
        scores = [
            candidate.weight * int(np.abs(known[candidate.plan] - estimate).sum())
            - candidate.penalty
            for candidate, estimate in zip(menu, estimates, strict=True)
        ]
        epsilon = amount if self.is_pure else sqrt_below(8 * amount)
        chosen = primitives.exponential(np.array(scores, dtype=object), sensitivity, epsilon)
        noise = {"scale": float(2 * sensitivity / epsilon), "candidates": len(menu)}
        self._record(purpose, "exponential", plans[chosen], {"score": sensitivity}, noise, amount)
        return chosen

    def label(self, settings: dict[str, Any]) -> Label:
        """The label for all that has run. `settings` are the job's own public choices."""
        return make_label(
            id=self.id,
            job=self._job,
            price=self._price,
            measure=self._measure,
            neighbours=NEIGHBOURS,
            schema=self.schema,
            settings=settings,
            steps=self._steps,
        )

    def _counts_for_menu(self, plans: list[Histogram]) -> dict[Histogram, NDArray[np.int64]]:
        """Menus overlap from one call to the next, so counts are kept while memory allows."""
        known = self._menu_counts
        if sum(counts.size for counts in known.values()) > _MAX_KEPT_CELLS:
            known.clear()
        fresh = [plan for plan in plans if plan not in known]
        known.update(zip(fresh, self._engine.counts(fresh), strict=True))
        return known

    def _spend(self, share: Fraction) -> Fraction:
        if not isinstance(share, Fraction) or not 0 < share <= self._unspent:
            raise ValueError("A share is a Fraction above 0, and the shares add up to at most 1.")
        self._unspent -= share
        return share * self._price.allowance.amount

    def _require_columns(self, plans: Sequence[Histogram]) -> None:
        if not {axis.column for plan in plans for axis in plan.axes} <= self.schema.columns.keys():
            raise ValueError("A plan may use only the schema's columns.")

    def _record(
        self,
        purpose: str,
        mechanism: str,
        plan: Histogram,
        sensitivity: dict[str, float],
        noise: dict[str, float],
        amount: Fraction,
    ) -> None:
        cost: dict[str, float] = {self._price.allowance.measure: float(amount)}
        self._steps.append(Step(purpose, mechanism, plan.columns, sensitivity, noise, cost))


def public_generator() -> np.random.Generator:
    """Randomness for post-processing, which protects nothing and so may be a fast generator."""
    return np.random.default_rng(entropy.public_seed())


def unit_column(schema: Schema) -> str | None:
    return fold(schema.unit.column) if schema.unit else None


def require_declared(schema: Schema) -> int:
    """The most rows of one unit that count. Refuses a schema that leaves a domain open."""
    gaps = [
        f"{name} needs {'values' if column.type == 'category' else 'min and max'}"
        for name, column in schema.columns.items()
        if not column.declared
    ]
    if schema.rows_per_unit is None:
        gaps.append("unit needs max_rows")
    if gaps or schema.rows_per_unit is None:
        raise InputError(
            f"The schema leaves domains open: {'; '.join(gaps)}. Declare them from public "
            "knowledge, not from the rows, or leave those columns out."
        )
    return schema.rows_per_unit


def _checked_estimate(candidate: Candidate) -> NDArray[np.int64]:
    estimate = candidate.estimate
    if not (
        type(candidate.weight) is type(candidate.penalty) is int
        and candidate.weight > 0
        and estimate.dtype == np.int64
        and estimate.shape == (math.prod(candidate.plan.shape),)
    ):
        raise ValueError("A candidate has integer counts for its plan, and a weight above 0.")
    return np.minimum(np.maximum(estimate, 0), _MAX_ESTIMATE)
