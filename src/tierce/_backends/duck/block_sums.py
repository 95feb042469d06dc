"""The integers that a block of units adds to a plan's sums, from what a program gave for each."""

from collections.abc import Iterable
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tierce._backends.duck import vector_loops as loops
from tierce._backends.duck.vector_loops import FLOAT_SUM_ROWS, Integers
from tierce._privacy.plans.vectors import NORM_BINS, Floats, Magnitudes

_FEW_COMPONENTS = 64  # on more, BLAS is as fast


def norm_counts(squared: Floats) -> list[Integers]:
    counts = np.zeros(NORM_BINS, np.int64)
    loops.count_norms(squared, counts)
    return [counts]


def magnitudes(plans: tuple[Magnitudes, ...], weights: Floats, *columns: Floats) -> list[Integers]:
    counts = [np.zeros(2 * plan.side + 1, np.int64) for plan in plans]
    for plan, values, bins in zip(plans, columns, counts, strict=True):
        least = plan.top - plan.octaves
        loops.count_magnitudes(values, float(plan.centre), least, plan.bits, weights, bins)
    return counts


def equations(scores: Floats, roots: Floats, dispersion: Floats) -> list[Integers]:
    """The two matrices have yet to be `mirrored`."""
    return [_sum(scores), _outer_sum(roots), _outer_sum(scores), _sum(dispersion)]


def mirrored(lower: NDArray[Any]) -> NDArray[Any]:
    return np.where(np.tri(len(lower), dtype=bool), lower, lower.T)


def by_place(places: int, place: Floats, whole: Floats) -> list[Integers]:
    at = place.astype(np.int64)
    return [np.column_stack([np.bincount(at, each, places) for each in whole]).astype(np.int64)]


def exact_totals(sums: Iterable[list[Integers]]) -> list[NDArray[Any]]:
    """The totals of some lists of arrays, as Python's integers. The high and the low halves of the
    bits are added up apart, so that 64 bits hold the totals of 2^31 lists."""
    halves = ([np.stack([each >> 32, each & (2**32 - 1)]) for each in own] for own in sums)
    return [high.astype(object) * 2**32 + low.astype(object) for high, low in reduce(added, halves)]


def added(first: list[Integers], second: list[Integers]) -> list[Integers]:
    return [a + b for a, b in zip(first, second, strict=True)]


def added_by_key(parts: Iterable[tuple[Floats, Integers]]) -> tuple[Floats, Integers]:
    """Each part has some keys, and a row of integers for each. Parts are merged as they come, so
    that the memory follows the number of distinct keys."""
    waiting, merged_rows, new_rows = [], 0, 0
    for keys, rows in parts:
        waiting.append((keys, rows))
        new_rows += len(keys)
        if new_rows > merged_rows:
            waiting = [_merged(waiting)]
            merged_rows, new_rows = len(waiting[0][0]), 0
    return _merged(waiting)


def _merged(parts: Iterable[tuple[Floats, Integers]]) -> tuple[Floats, Integers]:
    keys, rows = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(keys)
    distinct, starts = np.unique(keys[order], return_index=True)
    return distinct, np.add.reduceat(rows[order], starts) if len(keys) else rows


def _sum(whole: Floats) -> Integers:
    sums: Integers = whole.sum(axis=1).astype(np.int64)
    return sums


def _outer_sum(whole: Floats) -> Integers:
    """Only its lower triangle is right."""
    sums, own = np.zeros((len(whole),) * 2, np.int64), np.zeros((len(whole),) * 2)
    for start in range(0, whole.shape[1], FLOAT_SUM_ROWS):
        some = whole[:, start : start + FLOAT_SUM_ROWS]
        if len(whole) > _FEW_COMPONENTS:
            np.matmul(some, some.T, out=own)
        else:
            loops.outer_sum(some, own)
        sums += own.astype(np.int64)
    return sums
