"""The integers that a block of units adds to a plan's sums, from what a program gave for each."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tierce._backends.duck import vector_loops as loops
from tierce._backends.duck.vector_loops import EXACT_ROWS, Integers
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


def added_by_key(parts: Iterable[tuple[Floats, Integers]]) -> tuple[Floats, Integers]:
    """Each part has some keys, and a row of integers for each."""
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
    for start in range(0, whole.shape[1], EXACT_ROWS):
        some = whole[:, start : start + EXACT_ROWS]
        if len(whole) > _FEW_COMPONENTS:
            np.matmul(some, some.T, out=own)
        else:
            loops.outer_sum(some, own)
        sums += own.astype(np.int64)
    return sums
