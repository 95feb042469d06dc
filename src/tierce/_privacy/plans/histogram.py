"""Histograms: the plans that put each row in exactly one cell.

The backend keeps at most m rows of a unit, chosen without looking at other units. Adding or
removing a unit thus moves a histogram by at most m in L1 norm, and so in L2. That is parallel
composition over the cells: it follows from the contribution bound, and nobody asserts it.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tierce._privacy.backend import HistogramBackend
from tierce._privacy.calibration import Sensitivity
from tierce._privacy.plans.dataset import Dataset, Scores, contribution_bound, require
from tierce._relations.reading import Aspect, has_aspect

OneTable = Dataset[HistogramBackend]
MAX_CELLS = 1 << 24
MAX_WEIGHT = 1 << 24  # so that a sum over 2^38 rows fits in 64 bits
_MAX_KEPT_CELLS = 1 << 24
_MAX_ESTIMATE = 1 << 36  # times the most cells in a histogram, a distance still fits in 64 bits


class Axis:
    """A partition of one column's codes into cells.

    The run of codes from `starts[i]` up to the next start belongs to `cells[i]`, and the last run
    has no end, so every code has a cell whatever the rows hold. A column with an open domain has
    no codes yet, but an `aspect` of its values can stand in for them.

    With `remainders`, pairs of a divisor and a remainder, a code first becomes the number of the
    last pair that it fits, counting from 1, or else 0. That tells how round a value is. It looks at
    one code alone, so a row is still in exactly one cell.
    """

    __slots__ = ("__weakref__", "aspect", "cells", "column", "remainders", "size", "starts")

    def __init__(
        self,
        column: str,
        starts: ArrayLike,
        cells: ArrayLike | None = None,
        aspect: Aspect = "code",
        remainders: Iterable[tuple[int, int]] = (),
    ) -> None:
        self.column, self.aspect = column, aspect
        self.remainders = tuple((int(divisor), int(left)) for divisor, left in remainders)
        if not all(0 <= left < divisor < 2**53 for divisor, left in self.remainders):
            raise ValueError("A remainder is at least 0 and less than its divisor.")
        self.starts = frozen(starts)
        self.cells = frozen(np.arange(len(self.starts)) if cells is None else cells)
        if not (
            self.starts.shape == self.cells.shape == (self.starts.size,)
            and self.starts[:1].tolist() == [0]
            and (self.starts[1:] > self.starts[:-1]).all()
            and 0 <= self.cells.min() <= self.cells.max() < len(self.cells)
        ):
            raise ValueError("An axis has rising starts from 0, each with the number of a cell.")
        self.size = int(self.cells.max()) + 1

    def cell_of(self, codes: NDArray[np.int64]) -> NDArray[np.int64]:
        if self.remainders:
            last = np.zeros(np.shape(codes), np.min_scalar_type(len(self.remainders)))
            for number, (divisor, left) in enumerate(self.remainders, 1):
                fits = codes // divisor * divisor + left == codes  # far quicker than %
                last = np.maximum(last, fits * last.dtype.type(number))
            return self._of_run(np.arange(len(self.remainders) + 1)).take(last)
        return self._of_run(codes)

    def _of_run(self, codes: NDArray[np.int64]) -> NDArray[np.int64]:
        return self.cells[np.searchsorted(self.starts, codes, side="right") - 1]


class Weight:
    """A whole number for each cell of an axis, and so for each row."""

    __slots__ = ("axis", "values")

    def __init__(self, axis: Axis, values: ArrayLike) -> None:
        self.axis, self.values = axis, frozen(values)
        if self.values.shape != (axis.size,):
            raise ValueError("A weight has a value for each cell of its axis.")

    @property
    def max_weight(self) -> int:
        return max(int(self.values.max()), -int(self.values.min()), 1)


@dataclass(frozen=True, slots=True, eq=False)
class Histogram:
    """The number of rows in each cell of the product of the axes. No axes: the row count.

    With weights, a row adds their product to its cell in place of 1, which gives sums and
    cross-products.
    """

    axes: tuple[Axis, ...]
    weights: tuple[Weight, ...] = ()
    shape: tuple[int, ...] = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", tuple(axis.size for axis in self.axes))
        if math.prod(self.shape) > MAX_CELLS or self.max_weight > MAX_WEIGHT:
            raise ValueError("A histogram has at most 2^24 cells, and weights of at most 2^24.")

    @property
    def max_weight(self) -> int:
        """The most that one row can add or take away."""
        return math.prod(weight.max_weight for weight in self.weights)

    @property
    def axes_read(self) -> tuple[Axis, ...]:
        return self.axes + tuple(weight.axis for weight in self.weights)

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(axis.column for axis in self.axes_read))

    def sensitivity(self, data: OneTable) -> Sensitivity:
        require_axes(data, self.axes_read)
        return Sensitivity(contribution_bound(data.schema) * self.max_weight)

    def exact(self, data: OneTable) -> NDArray[np.int64]:
        known = None if self.weights else data.known.counts.get(self.axes)
        return (data.backend.counts([self])[0] if known is None else known).reshape(self.shape)


@dataclass(frozen=True, slots=True, eq=False)
class Candidate:
    """An option that scores `weight * (L1 distance from estimate to the true counts) - penalty`."""

    plan: Histogram
    estimate: NDArray[np.int64]  # flat, in row-major order
    weight: int
    penalty: int

    def require_sound(self) -> None:
        require(
            type(self.weight) is type(self.penalty) is int
            and self.weight > 0
            and not self.plan.weights
            and self.estimate.dtype == np.int64
            and self.estimate.shape == (math.prod(self.plan.shape),),
            "A candidate has integer counts for its plan, and a weight above 0.",
        )

    def score(self, counts: NDArray[np.int64]) -> int:
        estimate = np.minimum(np.maximum(self.estimate, 0), _MAX_ESTIMATE)
        return self.weight * int(np.abs(counts - estimate).sum()) - self.penalty


@dataclass(frozen=True)
class Marginals:
    """A choice of the candidate whose estimate is worst. A unit moves a distance by at most m, and
    so a score by at most m times the largest weight."""

    candidates: tuple[Candidate, ...]

    def sensitivity(self, data: OneTable) -> int:
        fresh = self._unscored(data)
        require_axes(data, {axis for each in fresh for axis in each.plan.axes})
        for each in fresh:
            each.require_sound()
        return contribution_bound(data.schema) * max([each.weight for each in self.candidates])

    def scores(self, data: OneTable, epsilon: Fraction) -> Scores:
        # Candidates come again from one choice to the next, so the last choice's scores are kept,
        # and so are counts while memory allows.
        known, fresh = data.known, self._unscored(data)
        if known.cells > _MAX_KEPT_CELLS:
            known.counts, known.cells = {}, 0
        plans = {each.plan.axes: each.plan for each in fresh if each.plan.axes not in known.counts}
        for axes, counts in zip(plans, data.backend.counts(list(plans.values())), strict=True):
            known.counts[axes] = counts
            known.cells += counts.size
        known.scores |= {each: each.score(known.counts[each.plan.axes]) for each in fresh}
        scores = [known.scores[each] for each in self.candidates]
        known.scores = dict(zip(self.candidates, scores, strict=True))
        return Scores(np.array(scores, object))

    def _unscored(self, data: OneTable) -> list[Candidate]:
        """The others were checked when they were scored, and the table has not changed since."""
        scored = data.known.scores
        return [each for each in self.candidates if each not in scored]


def require_axes(data: OneTable, axes: Iterable[Axis]) -> None:
    columns, were_unknown = data.schema.columns, data.public_schema.open_columns
    for axis in axes:
        require(axis.column in columns, "A plan may use only the schema's columns.")
        require(
            has_aspect(columns[axis.column], axis.aspect)
            and (axis.aspect == "code" or axis.column in were_unknown),
            "An axis needs a declared column's codes, or an aspect of an unknown domain.",
        )


def frozen(values: ArrayLike) -> NDArray[np.int64]:
    array = np.array(values, dtype=np.int64)
    array.flags.writeable = False
    return array
