"""Arithmetic on units in memory. It is written down as steps, which one compiled loop then takes
on a tile of rows at a time. With a call to NumPy for each step, the rows would leave the cache
between steps, and threads would wait for each other.

No step reads outside one unit, so a unit's results do not depend on the tile that it falls in.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count, pairwise
from typing import Literal, NamedTuple

import numpy as np

from tierce._backends.duck import program_loop as loop
from tierce._backends.duck.design_parts import Parts, Product
from tierce._backends.duck.packing import TYPES, Packed
from tierce._backends.duck.program_loop import TERMS, Operation
from tierce._backends.levels import without_effects
from tierce._backends.vectors import Units, Values, on_each
from tierce._privacy.plans.vectors import ONE, Design, Floats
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
_BLOCK_VALUES, _LEAST_BLOCK_ROWS = 1 << 17, 1 << 11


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
        self.are_rows = rows_per_unit(design.relation) == 1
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

    def giving(self, outputs: Sequence[Values]) -> Callable[[Packed], Iterator[list[Floats]]]:
        """A call that works out these numbers or vectors on packed rows, for a block of units at a
        time. A block's arrays are overwritten by the next one's."""
        places, shapes = count(), []
        for output in outputs:
            writes = [self._step(Operation.WRITE, [x], [next(places)]) for x in np.ravel(output)]
            shapes.append((len(writes), np.ndim(output), writes[0].extent == "units"))
        steps, constants = _assembled(self._steps)
        return partial(_run, steps, constants, np.concatenate(self._tables), shapes, self.are_rows)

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
            padded = [*terms[at : at + TERMS], *[zero] * TERMS][:TERMS]
            total = self._step(operation, [total, *padded], list(factors[at : at + TERMS]))
        return total

    def _with_extent(self, values: Values, extent: Extent) -> Values:
        def checked(value: Values) -> _Result:
            result = self._result(value)
            return _Result(result.step, _shared_extent([result.extent, extent]))

        return on_each(checked, values)

    def _each(self, operation: Operation, *operands: Values, extent: Extent = None) -> Values:
        return on_each(lambda *own: self._step(operation, own, (), extent), *operands)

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


def _assembled(steps: Sequence[_Step]) -> tuple[loop.Steps, Floats]:
    """The steps that an output needs, on few registers. They are given out from the last step back,
    so a result gets one at its last use, and frees it at the step that makes it. A step's own
    register is none of its operands'."""
    held, free, unused = dict[int, int](), list[int](), count()
    taken, constants = list[list[int]](), list[list[float]]()

    def register(step: int) -> int:
        if step not in held:
            held[step] = free.pop() if free else next(unused)
        return held[step]

    for at, step in reversed(list(enumerate(steps))):
        if at in held or step.operation == Operation.WRITE:
            registers = [*map(register, [at, *step.operands]), *[0] * (1 + TERMS)][: 2 + TERMS]
            free.append(held.pop(at))
            taken.append([step.operation, step.extent == "units", *registers])
            constants.append([*step.constants, *[0.0] * TERMS][:TERMS])
    return np.array(taken[::-1], np.uint32), np.array(constants[::-1], float)


def _run(
    steps: loop.Steps,
    constants: Floats,
    tables: Floats,
    shapes: Sequence[tuple[int, int, bool]],
    are_rows: bool,
    packed: Packed,
) -> Iterator[list[Floats]]:
    """`shapes` has each output's components and axes, and whether it is of units."""
    width = sum(shape[0] for shape in shapes)
    starts = np.arange(0, packed.edges[-1] + 1, max(_BLOCK_VALUES // width, _LEAST_BLOCK_ROWS))
    tiles = [*np.searchsorted(packed.edges, starts), len(packed.edges) - 1]
    blocks = [packed.edges[first : last + 1] for first, last in pairwise(tiles)]
    longest = int(np.diff(packed.edges).max(initial=0))
    registers = _aligned(int(steps[:, 2:].max()) + 1, longest)
    scratch = np.empty((2, 2 * longest + 1), np.uint32)
    out = _aligned(width, max(b[-1] - b[0] for b in blocks))
    data = tuple(packed.data.view(kind) for kind in TYPES)
    for edges in blocks:
        units = loop.run(
            steps, constants, tables, are_rows, data, packed.layout, edges, registers, scratch, out
        )
        found, at = [], 0
        for size, axes, is_of_units in shapes:
            own = out[at : at + size, : units if is_of_units else edges[-1] - edges[0]]
            found.append(own if axes else own[0])
            at += size
        yield found


def _aligned(arrays: int, length: int) -> Floats:
    """Each array begins a line of the cache, and lies an odd number of lines from the next, so that
    they do not crowd each other out."""
    length = 8 * (length // 8 + 1 | 1)
    space = np.empty(arrays * length + 8)
    return space[-space.ctypes.data // 8 % 8 :][: arrays * length].reshape(arrays, length)
