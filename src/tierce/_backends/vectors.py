"""How a unit's vectors are clipped and rounded, written once for every backend.

The bounds that `plans.vectors` states do not rest on a plan's expressions, which may give anything.
A vector is scaled by a factor taken from its own norm, to at most `CLIPPED_NORM`, and then rounded
toward 0. If its norm is null, infinite or NaN, it becomes 0.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from tierce._privacy.backend import Norm
from tierce._privacy.plans.vectors import (
    CLIPPED_NORM,
    ONE,
    PREDICTOR,
    UNIT_WEIGHT,
    Cells,
    Clusters,
    Equations,
    Floats,
    unit_total,
)
from tierce._relations.scalar import Constant, Ref, Scalar

# A number for each row or unit: a program's step in memory, and an expression in SQL.
# A vector of them is an array whose first axis runs over its components.
Values = Any
LEAST_FACTOR = 1e-100  # floats could round a smaller clipping factor coarsely, so it becomes 0
_MAX_ROW_WEIGHT = 1e150  # a larger one could magnify a squared norm that had underflowed


class Units(ABC):
    """The rows of some whole units, and the arithmetic that a backend does on them.
    No method fails on any value, and no unit's result depends on another unit."""

    are_rows: bool  # whether every row is a unit
    row_number: Values  # from 1, among its unit's rows in the order of their values

    @property
    @abstractmethod
    def row_counts(self) -> Values:
        """Each unit's number of rows."""

    @abstractmethod
    def column(self, place: int) -> Values:
        """One of the design's values, or 1 for `ONE`."""

    @abstractmethod
    def apply(self, operator: str, *operands: Values) -> Values:
        """One of the plans' `OPERATORS`, component by component."""

    @abstractmethod
    def combine(self, matrix: Floats, places: tuple[int, ...]) -> Values:
        """The matrix times the vector of these columns."""

    @abstractmethod
    def nearest(self, points: Floats) -> tuple[Values, Values]:
        """The position of the first point nearest to each row, and the row less that point."""

    @abstractmethod
    def squared_norm(self, vector: Values) -> Values: ...

    @abstractmethod
    def by_unit(self, of_rows: Values) -> Values:
        """Each unit's sum, added in the order of its sorted rows."""

    @abstractmethod
    def by_row(self, of_units: Values) -> Values:
        """Each unit's value, on each of its rows."""

    @abstractmethod
    def by_cell(self, key: Values, of_rows: Values) -> Values:
        """A vector's sum over a unit's rows that have one key: on the first of them, and else 0."""

    @abstractmethod
    def looked_up(self, code: Values, table: Floats) -> Values:
        """The table's column at each row's code, which is rounded down and clamped."""

    @abstractmethod
    def once(self, factor: Values) -> Values:
        """A unit's factor for `rounded`, such that the unit is counted once in a sum."""

    @abstractmethod
    def clipping_factor(self, size: Values, bound: float) -> Values:
        """The largest factor, up to 1, that brings a size within the bound. NaN stays NaN."""

    @abstractmethod
    def rounded(self, vector: Values, factor: Values) -> Values:
        """The vector times the factor, rounded toward 0.
        A component that is null, NaN or over `GRID` in size becomes 0."""

    def product(self, *factors: Values) -> Values:
        return reduce(partial(self.apply, "*"), factors)

    def clamped(self, value: Values, low: float, high: float) -> Values:
        return self.apply("least", self.apply("greatest", value, low), high)

    def norm(self, vector: Values) -> Values:
        return self.apply("sqrt", self.squared_norm(vector))

    def centred(self, vector: Values, weight: Values) -> Values:
        """Less its weighted mean over each unit's rows."""
        total = self.apply("greatest", self.by_unit(weight), LEAST_FACTOR)
        means = self.apply("/", self.by_unit(self.product(vector, weight)), total)
        return self.apply("-", vector, self.by_row(means))


def by_component(function: Callable[..., Any], *operands: Values) -> Values:
    """The function on each component, with NumPy's broadcasting."""
    return np.frompyfunc(function, len(operands), 1)(*operands)


class Contributions(NamedTuple):
    """Vectors of integers, to be summed as they are or as outer products."""

    scores: Values
    information_roots: Values
    dispersion: Values


def row_weights(units: Units) -> Values:
    """Integers for a unit's rows, as even as can be, that add up to `UNIT_WEIGHT`. Or 1 for a row
    that is a unit."""
    if units.are_rows:
        return units.column(ONE)
    count = units.by_row(units.row_counts)
    half = units.apply("floor", units.apply("/", count, 2.0))

    def of_first(rows: Values) -> Values:
        whole = units.apply("+", units.product(rows, float(UNIT_WEIGHT)), half)
        return units.apply("floor", units.apply("/", whole, count))

    before = units.apply("-", units.row_number, 1.0)
    return units.apply("-", of_first(units.row_number), of_first(before))


def squared_norms(units: Units, plan: Equations, of: Norm) -> Values:
    """Each unit's leverage or the squared norm of its score, as a finite number above 0."""
    at = _Evaluation(units, plan)
    squared = at.leverage if of == "leverage" else units.squared_norm(at.scores())
    return units.clamped(squared, 1e-300, 1e300)


def contributions(units: Units, plan: Equations) -> Contributions:
    at = _Evaluation(units, plan)
    scores = at.scores()
    factor = units.clipping_factor(units.norm(scores), plan.clipping_norm)
    to_grid = units.product(factor, CLIPPED_NORM / plan.clipping_norm)
    return Contributions(
        units.rounded(scores, units.once(to_grid)), at.information_roots(factor), at.dispersion()
    )


def cell_terms(units: Units, plan: Cells) -> tuple[Values, Values]:
    """Each row's cell, and the vector of integers that the row adds to its sums."""
    bound, terms = plan.equations.clipping_norm, _Evaluation(units, plan.equations).row_scores()
    factor = units.clipping_factor(units.by_unit(units.norm(terms)), bound)
    cell = units.apply("floor", units.clamped(units.column(plan.key), 0.0, plan.count - 1.0))
    return cell, units.rounded(terms, units.by_row(units.product(factor, CLIPPED_NORM / bound)))


def differences(units: Units, plan: Clusters) -> tuple[Values, Values]:
    """Each row's nearest centre, and the vector of integers that the row adds to its sums."""
    place, gaps = units.nearest(plan.centres)
    clipped = units.product(gaps, units.clipping_factor(units.norm(gaps), plan.radius))
    vector = np.stack([units.product(units.column(ONE), plan.count_scale), *clipped])
    to_grid = units.apply("/", CLIPPED_NORM / plan.max_norm, units.row_counts)
    return place, units.rounded(vector, units.by_row(to_grid))


class _Evaluation:
    """A plan's equations on some units. `Equations` defines the terms."""

    def __init__(self, units: Units, plan: Equations) -> None:
        self._units, self._plan = units, plan
        self._known: dict[int, Values] = {}
        matrix = np.vstack([np.tril(plan.transform), plan.coefficients])
        combined = units.combine(matrix, plan.columns)
        self._z, self._named = combined[:-1], {PREDICTOR: combined[-1]}
        for at, each in enumerate(plan.unit_totals):
            self._named[unit_total(at)] = units.by_row(self._row_sum(each))
        if plan.is_centred:
            weights = units.column(ONE), self._value(plan.curvature), self._value(plan.row_weight)
            self._z = units.centred(self._z, units.product(*weights))
        self._squared_norm = units.squared_norm(self._z[: plan.instruments])
        self.leverage = self._unit_sum(self._value(plan.curvature), self._squared_norm)
        self._weight = units.clipping_factor(self.leverage, plan.max_leverage)

    def scores(self) -> Values:
        units, plan, terms = self._units, self._plan, self.row_scores()
        for expression, columns in plan.shifts:
            used = [at for at, place in enumerate(columns) if place is not None]
            matrix = np.tril(plan.transform)[: plan.instruments, used]
            shift = units.combine(matrix, tuple(each for each in columns if each is not None))
            shift = units.product(shift, self._weighted(self._weight, expression))
            terms = units.apply("+", terms, shift)
        return units.by_unit(terms)

    def row_scores(self) -> Values:
        multiplier = self._weighted(self._weight, self._plan.residual)
        return self._units.product(self._z[: self._plan.instruments], multiplier)

    def information_roots(self, kept: Values) -> Values:
        """A vector for each row, whose outer product is the row's information. It overwrites z."""
        units, plan, z = self._units, self._plan, self._z
        weight = self._weighted(units.product(self._weight, kept), plan.curvature)
        # A negative weight would hide the size of the unit's other rows.
        is_usable = units.apply("<=", weight, _MAX_ROW_WEIGHT)
        weight = units.apply("case", is_usable, units.apply("greatest", weight, 0.0), 0.0)
        root, split = units.apply("sqrt", weight), plan.instruments
        blocks = [(slice(split), self._squared_norm, plan.instrument_trace)]
        if len(z) > split:
            blocks.append((slice(split, None), units.squared_norm(z[split:]), plan.other_trace))
        for block, squared_norm, bound in blocks:
            factor = units.by_row(
                units.clipping_factor(self._unit_sum(weight, squared_norm), bound)
            )
            scale = units.apply("sqrt", units.apply("/", factor, plan.trace))
            z[block] = units.rounded(z[block], units.product(root, scale, CLIPPED_NORM))
        return z

    def dispersion(self) -> Values:
        units, plan = self._units, self._plan
        total = self._row_sum(plan.dispersion)
        part = units.clamped(units.apply("/", total, plan.max_dispersion), 0.0, 1.0)
        vector = np.stack([units.apply("-", 1.0, part), part])
        return units.rounded(vector, units.once(units.product(self._weight, CLIPPED_NORM)))

    def _row_sum(self, expression: Scalar) -> Values:
        return self._unit_sum(self._units.column(ONE), self._value(expression))

    def _unit_sum(self, *factors: Values) -> Values:
        return self._units.by_unit(self._units.product(*factors))

    def _weighted(self, unit_weight: Values, expression: Scalar) -> Values:
        weights = self._units.by_row(unit_weight), self._value(self._plan.row_weight)
        return self._units.product(*weights, self._value(expression))

    def _value(self, expression: Scalar) -> Values:
        """A part that several expressions share is evaluated once."""
        if isinstance(expression, Constant):
            return expression.value
        if isinstance(expression, Ref):
            if expression in self._named:
                return self._named[expression]
            return self._units.column(expression.number)
        if id(expression) not in self._known:
            operands = map(self._value, expression.operands)
            self._known[id(expression)] = self._units.apply(expression.operator, *operands)
        return self._known[id(expression)]
