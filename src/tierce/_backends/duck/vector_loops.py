"""Compiled loops that make a design's rows ready, and that add up what its units give."""

import numpy as np
from numpy.typing import NDArray

from tierce._compiled import compiled, compiled_for, reads, writes
from tierce._privacy.plans.vectors import GRID, LARGEST_VALUE, NORM_BINS, Floats

Integers = NDArray[np.int64]
# A row adds at most GRID squared to a sum. So many rows add up exactly, in any order:
FLOAT_SUM_ROWS = 2**53 // GRID**2
INT64_SUM_ROWS = (2**63 - 1) // GRID**2
_FRACTION_BITS, _EXPONENT_BIAS = 52, 1023  # of a float
_BIN_OF_ONE = NORM_BINS // 2 - 1


@compiled_for(reads(float), reads(np.uint64), writes(float))
def gather(column: Floats, rows: NDArray[np.uint64], out: Floats) -> None:
    """Clamped, and with one spelling of zero, so that sorting settles the rows' order."""
    for at in range(len(out)):
        out[at] = min(max(column[rows[at]], -LARGEST_VALUE), LARGEST_VALUE) + 0.0


@compiled_for(reads(float, 2, is_contiguous=False), reads(float), writes(np.int64))
def sort_within_units(values: Floats, numbers: Floats, order: Integers) -> None:
    """Puts each unit's rows in the order of their values. `numbers` counts its rows from 1."""
    for row in range(len(numbers)):
        low, high = row + 1 - int(numbers[row]), row
        while low < high:
            middle, place = (low + high) // 2, 0
            other = order[middle]
            while place < len(values) - 1 and values[place, other] == values[place, row]:
                place += 1
            is_later = values[place, other] <= values[place, row]
            low, high = (middle + 1, high) if is_later else (low, middle)
        for at in range(row, low, -1):
            order[at] = order[at - 1]
        order[low] = row


@compiled
def _array(vectors: Floats, at: int) -> Floats:
    """It copies nothing, but tells the compiler that the values are adjacent."""
    return np.ascontiguousarray(vectors[at])


@compiled_for(reads(float, 2, is_contiguous=False), writes(float, 2), in_any_order=True)
def outer_sum(whole: Floats, out: Floats) -> None:
    """The lower triangle of the sum of the rows' outer products. It takes three components by three
    at a time, so that each is read less often. The rows are of integers, and there are at most
    `FLOAT_SUM_ROWS`, so the order of a sum does not matter."""
    last = len(whole) - 1
    for i0 in range(0, len(whole), 3):
        i1, i2 = min(i0 + 1, last), min(i0 + 2, last)
        a0, a1, a2 = _array(whole, i0), _array(whole, i1), _array(whole, i2)
        for j0 in range(0, i0 + 1, 3):
            j1, j2 = min(j0 + 1, last), min(j0 + 2, last)
            b0, b1, b2 = _array(whole, j0), _array(whole, j1), _array(whole, j2)
            s00 = s01 = s02 = s10 = s11 = s12 = s20 = s21 = s22 = 0.0
            for row in range(len(a0)):
                x0, x1, x2, y0, y1, y2 = a0[row], a1[row], a2[row], b0[row], b1[row], b2[row]
                s00, s01, s02 = s00 + x0 * y0, s01 + x0 * y1, s02 + x0 * y2
                s10, s11, s12 = s10 + x1 * y0, s11 + x1 * y1, s12 + x1 * y2
                s20, s21, s22 = s20 + x2 * y0, s21 + x2 * y1, s22 + x2 * y2
            out[i0, j0], out[i0, j1], out[i0, j2] = s00, s01, s02
            out[i1, j0], out[i1, j1], out[i1, j2] = s10, s11, s12
            out[i2, j0], out[i2, j1], out[i2, j2] = s20, s21, s22


@compiled_for(reads(float), writes(np.int64))
def count_norms(squared: Floats, counts: Integers) -> None:
    """A squared norm's bin is the least power of 2 at or above it, read from the float's bits."""
    for row in range(len(squared)):
        just_below = int(np.float64(squared[row]).view(np.int64)) - 1
        power = (just_below >> _FRACTION_BITS) - _EXPONENT_BIAS + 1
        counts[min(max(_BIN_OF_ONE + power, 0), NORM_BINS - 1)] += 1


@compiled_for(reads(float), float, np.int64, np.int64, reads(float), writes(np.int64))
def count_magnitudes(
    values: Floats, centre: float, least: int, bits: int, weights: Floats, counts: Integers
) -> None:
    """A float's leading bits rise with its size, so they number the bins."""
    middle, first_leading = len(counts) // 2, (_EXPONENT_BIAS + least) << bits
    for row in range(len(values)):
        distance = values[row] - centre
        leading = int(np.float64(abs(distance)).view(np.int64)) >> (_FRACTION_BITS - bits)
        step = min(max(leading - first_leading + 1, 0), middle)
        counts[middle + (step if distance > 0 else -step)] += int(weights[row])
