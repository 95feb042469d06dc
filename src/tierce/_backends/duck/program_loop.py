"""The compiled loop that takes a program's steps.

No sum of floats is reordered or fused, so a row's result cannot depend on its position in a tile,
which other units decide. Neither BLAS nor NumPy's `exp` makes that promise.
"""

import math
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tierce._backends.duck.packing import FLOAT32, FLOAT64, INT8, INT16, TYPES
from tierce._backends.duck.vector_loops import Integers
from tierce._backends.vectors import LEAST_FACTOR
from tierce._compiled import compiled_for, compiled_strictly, reads, writes
from tierce._privacy.plans.vectors import GRID, Floats

Places = NDArray[np.uint32]  # of rows or units in a tile
Step = Any  # a record of the type `STEP`
TERMS = 4  # that one step adds to a sum: as many as `_arithmetic` unpacks
SLOTS_FOR_A_ROW = 4  # at most, in a hash table
STEP = np.dtype(
    [
        ("operation", np.uint32),
        ("is_on_units", np.bool_),
        ("result", np.uint32),  # a register, as each operand is
        ("operands", np.uint32, 1 + TERMS),
        ("constants", float, TERMS),  # for READ and WRITE, the first is a column's place
    ],
    align=True,
)


class Operation(IntEnum):
    ADD, SUBTRACT, MULTIPLY, DIVIDE, LESS, AT_MOST, LEAST, GREATEST, CASE = range(9)
    ABS, FLOOR, SQRT, EXP, LN, ERFC = range(9, 15)
    ADD_MULTIPLES, ADD_SQUARES, CLIPPING_FACTOR, ROUND, IF_CODE, LOOK_UP, FILL = range(15, 22)
    READ, WRITE, ROW_NUMBER, BY_UNIT, BY_ROW, FIRST_WITH_KEY, BY_CELL = range(22, 29)


_OF_THE_LIBRARY = (Operation.EXP.value, Operation.LN.value, Operation.ERFC.value)
_WITHIN_UNITS = (
    Operation.ROW_NUMBER.value,
    Operation.BY_UNIT.value,
    Operation.BY_ROW.value,
    Operation.BY_CELL.value,
)


@compiled_strictly
def _arithmetic(step: Step, tables: Floats, r: Floats, n: int) -> None:
    """A step on each of `n` rows or units by itself. A truth is 1 or 0."""
    operation, to = step["operation"], step["result"]
    a, b, c, d, e = step["operands"]
    k0, k1, k2, k3 = step["constants"]
    if operation == Operation.MULTIPLY.value:
        for i in range(n):
            r[to, i] = r[a, i] * r[b, i]
    elif operation == Operation.FILL.value:
        for i in range(n):
            r[to, i] = k0
    elif operation == Operation.ADD_MULTIPLES.value:
        for i in range(n):
            r[to, i] = r[a, i] + k0 * r[b, i] + k1 * r[c, i] + k2 * r[d, i] + k3 * r[e, i]
    elif operation == Operation.ADD_SQUARES.value:
        for i in range(n):
            r[to, i] = r[a, i] + r[b, i] ** 2 + r[c, i] ** 2 + r[d, i] ** 2 + r[e, i] ** 2
    elif operation == Operation.ROUND.value:
        for i in range(n):
            scaled = r[a, i] * r[b, i]
            r[to, i] = np.trunc(scaled) if abs(scaled) <= GRID else 0.0
    elif operation == Operation.CLIPPING_FACTOR.value:
        for i in range(n):
            factor = k0 / (k0 if r[a, i] <= k0 else r[a, i])
            r[to, i] = 0.0 if factor < LEAST_FACTOR else factor
    elif operation == Operation.IF_CODE.value:
        for i in range(n):
            value = r[a, i]
            r[to, i] = value if r[b, i] == k0 else 0.0
    elif operation == Operation.ADD.value:
        for i in range(n):
            r[to, i] = r[a, i] + r[b, i]
    elif operation == Operation.SUBTRACT.value:
        for i in range(n):
            r[to, i] = r[a, i] - r[b, i]
    elif operation == Operation.DIVIDE.value:
        for i in range(n):
            r[to, i] = r[a, i] / (r[b, i] + 0.0)  # -0 becomes 0
    elif operation == Operation.LESS.value:
        for i in range(n):
            r[to, i] = r[a, i] < r[b, i]
    elif operation == Operation.AT_MOST.value:
        for i in range(n):
            r[to, i] = r[a, i] <= r[b, i]
    elif operation == Operation.LEAST.value:  # NaN is above all numbers
        for i in range(n):
            x, y = r[a, i], r[b, i]
            r[to, i] = x if (x < y) | (y != y) else y
    elif operation == Operation.GREATEST.value:
        for i in range(n):
            x, y = r[a, i], r[b, i]
            r[to, i] = x if (x > y) | (x != x) else y
    elif operation == Operation.CASE.value:
        for i in range(n):
            x, y = r[b, i], r[c, i]
            r[to, i] = x if r[a, i] else y
    elif operation == Operation.ABS.value:
        for i in range(n):
            r[to, i] = abs(r[a, i])
    elif operation == Operation.FLOOR.value:
        for i in range(n):
            r[to, i] = np.floor(r[a, i])
    elif operation == Operation.SQRT.value:
        for i in range(n):
            r[to, i] = np.sqrt(r[a, i])
    elif operation == Operation.LOOK_UP.value:  # the table's start, and its last code
        for i in range(n):
            r[to, i] = tables[int(k0) + int(min(r[a, i], k1) if r[a, i] > 0 else 0.0)]


@compiled_strictly
def _library_function(operation: int, a: Floats, places: Places, to: Floats, n: int) -> None:
    """A vectorised function, such as Intel's SVML has, rounds otherwise than the plain one that
    takes a loop's last rows. So this works in place, through `places`. They are 0, 1, 2 and so on,
    but for all that a compiler knows they repeat, and it has to take one at a time."""
    _copy(a, to, n)
    for at in range(n):
        i = places[at]
        if operation == Operation.EXP.value:
            to[i] = math.exp(to[i])
        elif operation == Operation.LN.value:
            to[i] = math.log(to[i])
        else:
            to[i] = math.erfc(to[i])


@compiled_strictly
def _within_units(
    operation: int, a: Floats, b: Floats, owners: Places, to: Floats, rows: int
) -> None:
    """A step that joins a unit's rows. `owners` numbers each row's unit."""
    if operation == Operation.BY_UNIT.value:
        for i in range(rows):
            to[i] = 0.0
        for i in range(rows):
            to[owners[i]] += a[i]
    elif operation == Operation.BY_ROW.value:
        for i in range(rows):
            to[i] = a[owners[i]]
    elif operation == Operation.ROW_NUMBER.value:
        number, last = 0, owners[0]
        for i in range(rows):
            number, last = number * (owners[i] == last) + 1, owners[i]
            to[i] = number
    elif operation == Operation.BY_CELL.value:
        for i in range(rows):
            to[i] = 0.0
            to[int(b[i])] += a[i]


@compiled_strictly
def _first_with_key(
    keys: Floats, owners: Places, multiplier: np.uint64, seen: Places, to: Floats, rows: int
) -> None:
    """Each row's first among its unit's rows that have its key. `seen` is a hash table of rows,
    in which an earlier unit's row leaves its slot free. The hash is the leading bits of a product
    with a random odd number, so no one can choose keys that collide. No result depends on it."""
    slots, shift = 2, 63
    while slots < SLOTS_FOR_A_ROW // 2 * rows:
        slots, shift = 2 * slots, shift - 1
    for slot in range(slots):
        seen[slot] = rows
    for i in range(rows):
        bits = np.float64(keys[i] + 0.0).view(np.uint64)
        slot = int(np.int64((bits * multiplier) >> np.uint64(shift)))
        while seen[slot] < i and owners[seen[slot]] == owners[i]:
            if keys[seen[slot]] == keys[i]:
                break
            slot = (slot + 1) % slots
        else:
            seen[slot] = i
        to[i] = seen[slot]


@compiled_strictly
def _number_units(is_first: NDArray[np.int8], rows: int, owners: Places) -> int:
    units = 0
    for i in range(rows):
        units += is_first[i]
        owners[i] = units - 1
    return units


@compiled_strictly
def _copy(values: NDArray[np.generic], to: Floats, length: int) -> None:
    for i in range(length):
        to[i] = values[i]


@compiled_for(
    reads(STEP),
    reads(float),
    bool,
    tuple(map(writes, TYPES)),
    reads(np.int64, 2),
    reads(np.int64),
    writes(float, 2),
    (writes(np.uint32),) * 3,
    np.uint64,
    writes(float, 2),
)
def run(
    steps: NDArray[np.void],
    tables: Floats,
    are_rows: bool,
    data: tuple[NDArray[Any], ...],
    layout: Integers,
    edges: Integers,
    r: Floats,
    scratch: tuple[Places, Places, Places],
    multiplier: np.uint64,
    out: Floats,
) -> int:
    """Takes the steps on each tile of `Packed` rows, with the registers `r`. Counts the units.
    `data` has a view for each of the `TYPES`."""
    places, owners, seen = scratch
    units_done = 0
    for tile in range(len(edges) - 1):
        start = edges[tile]
        units = rows = edges[tile + 1] - start
        if not are_rows:
            _, marks = layout[-1]
            units = _number_units(data[INT8][marks + start :], rows, owners)
        for at in range(len(steps)):
            step = steps[at]
            operation, length = step["operation"], units if step["is_on_units"] else rows
            to, a, b = step["result"], step["operands"][0], step["operands"][1]
            if operation == Operation.READ.value:
                kind, first = layout[int(step["constants"][0])]
                if kind == INT8:
                    _copy(data[INT8][first + start :], r[to], rows)
                elif kind == INT16:
                    _copy(data[INT16][first + start :], r[to], rows)
                elif kind == FLOAT32:
                    _copy(data[FLOAT32][first + start :], r[to], rows)
                else:
                    _copy(data[FLOAT64][first + start :], r[to], rows)
            elif operation == Operation.WRITE.value:
                done = units_done if step["is_on_units"] else start - edges[0]
                _copy(r[a], out[int(step["constants"][0])][done:], length)
            elif operation == Operation.FIRST_WITH_KEY.value:
                _first_with_key(r[a], owners, multiplier, seen, r[to], rows)
            elif operation in _WITHIN_UNITS:
                _within_units(operation, r[a], r[b], owners, r[to], rows)
            elif operation in _OF_THE_LIBRARY:
                _library_function(operation, r[a], places, r[to], length)
            else:
                _arithmetic(step, tables, r, length)
        units_done += units
    return units_done
