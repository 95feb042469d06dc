"""Cross-products of many columns at once, with each row's contribution clipped as a whole.

Each cell of a column has a public `score` and a public vector of `features`. A row's vector holds
each column's score times each feature of every other column. Its *size* is the sum of the entries'
absolute values (under Laplace noise) or of their squares (under Gaussian noise). The row is then
multiplied by the largest whole weight up to FULL_WEIGHT that keeps its norm within
FULL_WEIGHT x `norm`. Scores and features are whole numbers, so nothing is rounded.

A row's weight depends on that row alone. The backend keeps at most m rows of a unit, so by the
triangle inequality a unit moves the sums by at most m x FULL_WEIGHT x `norm`. That follows a
typical row. Measured one by one, each product would need noise for its own most extreme row.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tierce._privacy.calibration import Sensitivity
from tierce._privacy.plans.dataset import contribution_bound, require
from tierce._privacy.plans.histogram import Axis, OneTable, frozen, require_axes

Integers = NDArray[np.int64]
FULL_WEIGHT = 64
MAX_ENTRY = 1 << 10  # so that a sum of weighted products over 2^36 rows fits in 64 bits
_MAX_SIZE = 1 << 53  # whole numbers up to here are exact in every engine


class Variable:
    """`scores` has a value for each cell of the axis, and so has each row of `features`."""

    __slots__ = ("axis", "features", "scores")

    def __init__(self, axis: Axis, scores: ArrayLike, features: ArrayLike) -> None:
        self.axis, self.scores, self.features = axis, frozen(scores), frozen(features)
        if not (
            self.scores.shape == self.features.shape[1:] == (axis.size,)
            and all(
                each.min() >= -MAX_ENTRY and each.max() <= MAX_ENTRY
                for each in (self.scores, self.features)
            )
        ):
            raise ValueError("A variable has a score and features for each cell, of at most 2^10.")


@dataclass(frozen=True, eq=False)
class CrossProducts:
    """Sums with a row for each of the `scored` variables, and a column for each feature."""

    variables: tuple[Variable, ...]
    norm: int
    power: int  # 1 for the L1 norm, or 2 for the L2 norm

    @property
    def columns(self) -> list[str]:
        return [each.axis.column for each in self.variables]

    @cached_property
    def scored(self) -> list[int]:
        return [at for at, each in enumerate(self.variables) if each.scores.any()]

    @cached_property
    def parts(self) -> list[tuple[Integers, Integers]]:
        """By cell, each variable's s and f. A row's size is sum(s) x sum(f) - sum(s x f)."""
        return [
            (np.abs(each.scores) ** self.power, (np.abs(each.features) ** self.power).sum(axis=0))
            for each in self.variables
        ]

    @cached_property
    def edges(self) -> list[int]:
        """Rising sizes. A row's weight is FULL_WEIGHT less the number at or below its own.
        No row reaches _MAX_SIZE, so stopping there changes no weight."""
        most, weights = (FULL_WEIGHT * self.norm) ** self.power, range(FULL_WEIGHT, 0, -1)
        return [min(most // weight**self.power + 1, _MAX_SIZE) for weight in weights]

    def sizes(self, cells: Sequence[NDArray[np.int32]]) -> Integers:
        """Of rows that lie in these cells of the variables' axes."""
        scores, features, own = np.zeros((3, len(cells[0])), np.int64)
        for (s, f), each in zip(self.parts, cells, strict=True):
            scores += s.take(each)
            features += f.take(each)
            own += (s * f).take(each)
        sizes: Integers = scores * features - own
        return sizes

    def weights(self, sizes: Integers) -> Integers:
        return FULL_WEIGHT - np.searchsorted(self.edges, sizes, side="right")

    def sensitivity(self, data: OneTable) -> Sensitivity:
        require_axes(data, [each.axis for each in self.variables])
        require(self.power == (1 if data.is_pure else 2), "The norm must be that of the noise.")
        require(type(self.norm) is int and self.norm > 0, "A norm is a whole number above 0.")
        require(self.scored, "Some variable needs scores.")
        scores, features = (sum(int(each[at].max()) for each in self.parts) for at in (0, 1))
        require(scores * features < _MAX_SIZE, "A row's size is too large.")
        return Sensitivity(contribution_bound(data.schema) * FULL_WEIGHT * self.norm)

    def exact(self, data: OneTable) -> Integers:
        blocks = []
        for at, totals in enumerate(data.backend.weighted_scores(self)):
            blocks.append(totals @ self.variables[at].features.T)
            blocks[-1][np.equal(self.scored, at)] = 0  # a row's size leaves these out
        return np.hstack(blocks)
