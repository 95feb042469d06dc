"""Arithmetic on units in memory. It is written down as steps, which one compiled loop then takes
on a tile of rows at a time. With a call to NumPy for each step, the rows would leave the cache
between steps, and threads would wait for each other.

No step reads outside one unit, so a unit's results do not depend on the tile that it falls in.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Literal, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from tierce._backends.duck.design_parts import Parts, Product
from tierce._backends.duck.program_loop import STEP, TERMS, Operation
from tierce._backends.duck.routines import Output, Routine
from tierce._backends.levels import without_effects
from tierce._backends.vectors import Units, Values, by_component
from tierce._privacy.plans.vectors import MAX_ROWS, ONE, Design, Floats
from tierce._relations.relation import rows_per_unit

Extent = Literal["rows", "units"] | None  # None for a constant, which suits either
_OPERATIONS = {
    "+": Operation.ADD,
    "-": Operation.SUBTRACT,
    "*": Operation.MULTIPLY,
    "/": Operation.DIVIDE,
    "<": Operation.LESS,
    "<=": Operation.AT_MOST,
    **{each.name.lower(): each for each in Operation},
}
T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class _Result:
    """What a step gives."""

    step: int
    extent: Extent


class _Step(NamedTuple):
    operation: Operation
    extent: Extent
    operands: list[int]  # earlier steps
    constants: Sequence[float]


class Program(Units):
    def __init__(self, design: Design, parts: Parts) -> None:
        self._steps, self._tables = list[_Step](), [np.zeros(0)]
        self._unit_rows = rows_per_unit(design.relation) or MAX_ROWS
        self.are_rows = self._unit_rows == 1
        self._one = self.row_number = self._step(Operation.FILL, (), [1.0], "rows")
        if not self.are_rows:
            self.row_number = self._step(Operation.ROW_NUMBER, (), (), "rows")
        self._parts: dict[int, _Result] = {}
        self.values = [self._value(each) for each in parts.products]
        if within := design.within:
            for place, value in zip(within.places, without_effects(self, within), strict=True):
                self.values[place] = value

    @property
    def row_counts(self) -> Values:
        return self.by_unit(self._one)

    def column(self, place: int) -> _Result:
        return self._one if place == ONE else self.values[place]

    def apply(self, operator: str, *operands: Values) -> Values:
        return self._each(_OPERATIONS[operator], *operands)

    def product(self, *factors: Values) -> Values:
        needed = [each for each in factors if not (isinstance(each, float) and each == 1)]
        return super().product(*needed or [1.0])

    def combine(self, matrix: Floats, places: tuple[int, ...]) -> Values:
        columns = np.array([self.column(place) for place in places])
        return np.array(
            [self._sum(Operation.ADD_MULTIPLES, columns[row != 0], row[row != 0]) for row in matrix]
        )

    def nearest(self, points: Floats) -> tuple[Values, Values]:
        place, least = 0.0, np.inf
        for at, point in enumerate(points):
            distance = self.squared_norm(self.apply("-", self.values, point))
            place = self.apply("case", self.apply("<", distance, least), float(at), place)
            least = self.apply("least", distance, least)
        return place, self.apply("-", self.values, self.looked_up(place, points.T))

    def squared_norm(self, vector: Values) -> _Result:
        return self._sum(Operation.ADD_SQUARES, vector, ())

    def by_unit(self, of_rows: Values) -> Values:
        if self.are_rows:
            return self._with_extent(of_rows, "rows")
        return self._each(Operation.BY_UNIT, self._with_extent(of_rows, "rows"), extent="units")

    def by_row(self, of_units: Values) -> Values:
        if self.are_rows:
            return of_units
        return self._each(Operation.BY_ROW, self._with_extent(of_units, "units"), extent="rows")

    def by_cell(self, key: Values, of_rows: Values) -> Values:
        if self.are_rows:
            return of_rows
        firsts = self._step(Operation.FIRST_WITH_KEY, [self._with_extent(key, "rows")])
        return self._each(Operation.BY_CELL, of_rows, firsts)

    def looked_up(self, code: Values, table: Floats) -> Values:
        start, length = sum(map(len, self._tables)), table.shape[1]
        self._tables.append(np.ravel(table).astype(float))
        starts = range(start, start + table.size, length)
        return np.array([self._step(Operation.LOOK_UP, [code], [at, length - 1]) for at in starts])

    def once(self, factor: Values) -> Values:
        return factor

    def clipping_factor(self, size: Values, bound: float) -> _Result:
        return self._step(Operation.CLIPPING_FACTOR, [size], [bound])

    def rounded(self, vector: Values, factor: Values) -> Values:
        return self._each(Operation.ROUND, vector, factor)

    def giving(self, outputs: Sequence[Values]) -> Routine:
        """The routine that works out these numbers or vectors."""
        writes, placed = list[_Step](), list[Output]()
        for output in outputs:
            first, results = len(writes), [self._result(each) for each in np.ravel(output)]
            for place, result in enumerate(results, first):
                writes.append(_Step(Operation.WRITE, result.extent, [result.step], [place]))
            is_of_units = _shared_extent([each.extent for each in results]) == "units"
            placed.append(
                Output(slice(first, len(writes)) if np.ndim(output) else first, is_of_units)
            )
        steps = _assembled([*self._steps, *writes])
        return Routine(steps, np.concatenate(self._tables), placed, len(writes), self._unit_rows)

    def _value(self, product: Product) -> _Result:
        value = self._one if product.part is None else self._part(product.part)
        for part, code in product.codes:
            value = self._step(Operation.IF_CODE, [value, self._part(part)], [code])
        return value

    def _part(self, part: int) -> _Result:
        if part not in self._parts:
            self._parts[part] = self._step(Operation.READ, (), [part], "rows")
        return self._parts[part]

    def _sum(self, operation: Operation, terms: Values, factors: Floats | tuple[()]) -> _Result:
        """From 0, in order, a few terms at each step."""
        extent: Extent = terms[0].extent if len(terms) else "rows"
        total = zero = self._step(Operation.FILL, (), [0.0], extent)
        for at in range(0, len(terms), TERMS):
            padded = _padded(terms[at : at + TERMS], TERMS, zero)
            total = self._step(operation, [total, *padded], list(factors[at : at + TERMS]))
        return total

    def _with_extent(self, values: Values, extent: Extent) -> Values:
        def checked(value: Values) -> _Result:
            result = self._result(value)
            return _Result(result.step, _shared_extent([result.extent, extent]))

        return by_component(checked, values)

    def _each(self, operation: Operation, *operands: Values, extent: Extent = None) -> Values:
        return by_component(lambda *own: self._step(operation, own, (), extent), *operands)

    def _result(self, value: Values) -> _Result:
        return value if isinstance(value, _Result) else self._step(Operation.FILL, (), [value])

    def _step(
        self,
        operation: Operation,
        operands: Sequence[Values],
        constants: Sequence[float] = (),
        extent: Extent = None,
    ) -> _Result:
        results = [self._result(each) for each in operands]
        extent = extent or _shared_extent([each.extent for each in results])
        self._steps.append(_Step(operation, extent, [each.step for each in results], constants))
        return _Result(len(self._steps) - 1, extent)


def _shared_extent(extents: Sequence[Extent]) -> Extent:
    if "rows" in extents and "units" in extents:
        raise ValueError("A step would pair one unit's rows with another unit.")
    return next(filter(None, extents), None)


def _assembled(steps: Sequence[_Step]) -> NDArray[np.void]:
    """The steps that an output needs, on few registers. They are given out from the last step back,
    so a result gets one at its last use, and frees it at the step that makes it. A step's own
    register is none of its operands'."""
    held, free, unused = dict[int, int](), list[int](), count()
    taken = []

    def register(step: int) -> int:
        if step not in held:
            held[step] = free.pop() if free else next(unused)
        return held[step]

    for at, step in reversed(list(enumerate(steps))):
        if at in held or step.operation == Operation.WRITE:
            result = register(at)
            operands = _padded(map(register, step.operands), 1 + TERMS, 0)
            free.append(held.pop(at))
            constants = _padded(step.constants, TERMS, 0.0)
            taken.append((step.operation, step.extent == "units", result, operands, constants))
    return np.array(taken[::-1], STEP)


def _padded(items: Iterable[T], length: int, filler: T) -> list[T]:
    own = list(items)
    return own + [filler] * (length - len(own))
