"""The compiled loop that takes a program's steps.

No sum of floats is reordered or fused, so a row's result cannot depend on its position in a tile,
which other units decide. Neither BLAS nor NumPy's `exp` makes that promise.
"""

import math
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tierce._backends.duck.vector_loops import Integers
from tierce._backends.vectors import LEAST_FACTOR
from tierce._compiled import compiled_strictly
from tierce._privacy.plans.vectors import GRID, Floats

# A step is its operation, whether it is on units, its result's register and its operands'.
Steps = NDArray[np.uint32]
TERMS = 4  # that one step adds to a sum


class Operation(IntEnum):
    ADD, SUBTRACT, MULTIPLY, DIVIDE, LESS, AT_MOST, LEAST, GREATEST, CASE = range(9)
    ABS, FLOOR, SQRT, EXP, LN, ERFC = range(9, 15)
    ADD_MULTIPLES, ADD_SQUARES, CLIPPING_FACTOR, ROUND, IF_CODE, LOOK_UP, FILL = range(15, 22)
    READ, WRITE, ROW_NUMBER, BY_UNIT, BY_ROW, FIRST_WITH_KEY, BY_CELL = range(22, 29)


@compiled_strictly
def run(
    steps: Steps,
    constants: Floats,
    tables: Floats,
    are_rows: bool,
    data: tuple[NDArray[Any], ...],
    layout: Integers,
    edges: Integers,
    r: Floats,
    scratch: NDArray[np.uint32],
    out: Floats,
) -> int:
    """Takes the steps on each tile of `Packed` rows, with the registers `r`. Counts the units."""
    int8, int16, float32, float64 = data
    owners, units_done = scratch[0], 0
    for tile in range(len(edges) - 1):
        start, rows = edges[tile], edges[tile + 1] - edges[tile]
        units = rows if are_rows else _number_units(int8[layout[-1, 1] + start :], rows, owners)
        for at in range(len(steps)):
            operation, length = steps[at, 0], units if steps[at, 1] else rows
            to, a, b, place = steps[at, 2], steps[at, 3], steps[at, 4], constants[at, 0]
            if operation < Operation.READ.value:
                _on_each(steps, constants, at, tables, r, length)
            elif operation == Operation.READ.value:
                kind, begin = layout[int(place), 0], layout[int(place), 1] + start
                if kind == 0:
                    _copy(int8[begin:], r[to], rows)
                elif kind == 1:
                    _copy(int16[begin:], r[to], rows)
                elif kind == 2:
                    _copy(float32[begin:], r[to], rows)
                else:
                    _copy(float64[begin:], r[to], rows)
            elif operation == Operation.WRITE.value:
                begin = units_done if steps[at, 1] else start - edges[0]
                _copy(r[a], out[int(place)][begin:], length)
            else:
                _within_units(operation, r[a], r[b], owners, scratch[1], r[to], rows)
        units_done += units
    return units_done


@compiled_strictly
def _on_each(steps: Steps, constants: Floats, at: int, tables: Floats, r: Floats, n: int) -> None:
    """A step on each of `n` rows or units by itself. A truth is 1 or 0."""
    operation, to, a, b = steps[at, 0], steps[at, 2], steps[at, 3], steps[at, 4]
    c, d, e = steps[at, 5], steps[at, 6], steps[at, 7]
    k0, k1, k2, k3 = constants[at, 0], constants[at, 1], constants[at, 2], constants[at, 3]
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
    elif operation == Operation.EXP.value:
        for i in range(n):
            r[to, i] = math.exp(r[a, i])
    elif operation == Operation.LN.value:
        for i in range(n):
            r[to, i] = math.log(r[a, i])
    elif operation == Operation.ERFC.value:
        for i in range(n):
            r[to, i] = math.erfc(r[a, i])
    elif operation == Operation.LOOK_UP.value:  # the table's start, and its last code
        for i in range(n):
            r[to, i] = tables[int(k0) + int(min(r[a, i], k1) if r[a, i] > 0 else 0.0)]


@compiled_strictly
def _within_units(
    operation: int, a: Floats, b: Floats, owners: Steps, seen: Steps, to: Floats, rows: int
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
    elif operation == Operation.FIRST_WITH_KEY.value:
        _first_with_key(a, owners, seen, to, rows)


@compiled_strictly
def _first_with_key(keys: Floats, owners: Steps, seen: Steps, to: Floats, rows: int) -> None:
    """Each row's first among its unit's rows that have its key. `seen` is a hash table of rows,
    with more slots than a unit has rows. An earlier unit's row leaves its slot free."""
    for slot in range(len(seen)):
        seen[slot] = rows
    for i in range(rows):
        slot = int(np.float64(keys[i] + 0.0).view(np.int64)) % len(seen)
        while seen[slot] < i and owners[seen[slot]] == owners[i]:
            if keys[seen[slot]] == keys[i]:
                break
            slot = (slot + 1) % len(seen)
        else:
            seen[slot] = i
        to[i] = seen[slot]


@compiled_strictly
def _number_units(is_first: NDArray[np.int8], rows: int, owners: Steps) -> int:
    units = 0
    for i in range(rows):
        units += is_first[i]
        owners[i] = units - 1
    return units


@compiled_strictly
def _copy(values: NDArray[np.generic], to: Floats, length: int) -> None:
    for i in range(length):
        to[i] = values[i]
