"""Plans for models: sums of one bounded vector from each unit.

Adding a unit adds its own rows to a design (see `_relations.relation`), and so adds one vector to
each sum. The backend clips that vector to a norm that the plan alone fixes. So whatever expressions
and coefficients a plan holds, it has the sensitivity that is derived here.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import Literal, get_args

import numpy as np

from tierce._privacy.backend import ModelBackend, Norm
from tierce._privacy.calibration import Sensitivity
from tierce._privacy.noise.primitives import Integers
from tierce._privacy.plans.dataset import Dataset, require
from tierce._privacy.plans.vectors import (
    GRID,
    NORM_BINS,
    UNIT_WEIGHT,
    Cells,
    Clusters,
    Design,
    Equations,
    Magnitudes,
)
from tierce._relations.relation import rows_per_unit

Rows = Dataset[ModelBackend]
Part = Literal["score", "information", "outer product", "dispersion"]  # in the backend's order
ON_DIAGONAL, OFF_DIAGONAL = 70, 98  # the ratio is under root 2
_ONE_UNIT = Sensitivity(1, 1, grid=1.0)


@dataclass(frozen=True)
class RowCounts:
    """Units, in `NORM_BINS` by their number of rows. A unit is in one bin."""

    design: Design

    def sensitivity(self, data: Rows) -> Sensitivity:
        return _ONE_UNIT

    def exact(self, data: Rows) -> Integers:
        return data.backend.sizes(self.design)


@dataclass(frozen=True)
class NormCounts:
    """Units, in `NORM_BINS` by the norm of their score or the root of their leverage. A unit is in
    one bin. With `first`, there is one count: the total of the bins from that one on."""

    equations: Equations
    of: Norm
    first: int | None = None

    def __post_init__(self) -> None:
        require(self.of in get_args(Norm), "A norm is that of a score or of a leverage.")

    def sensitivity(self, data: Rows) -> Sensitivity:
        return _ONE_UNIT

    def exact(self, data: Rows) -> Integers:
        read = partial(data.backend.norms, of=self.of)
        counts = data.scan(self.equations, read, f"norms of {self.of}").reshape(NORM_BINS)
        return counts if self.first is None else counts[self.first :].sum(keepdims=True)


@dataclass(frozen=True)
class MagnitudeCounts:
    """Histograms, end to end. A unit's rows share one contribution weight in each."""

    design: Design
    histograms: tuple[Magnitudes, ...]

    def sensitivity(self, data: Rows) -> Sensitivity:
        self.design.require_places(*(each.value for each in self.histograms))
        weight = 1 if rows_per_unit(self.design.relation) == 1 else UNIT_WEIGHT
        count = len(self.histograms)
        return Sensitivity(count * weight, count * weight**2, float(weight))

    def exact(self, data: Rows) -> Integers:
        return np.concatenate(data.backend.magnitudes(self.design, self.histograms))


@dataclass(frozen=True)
class EquationSum:
    """One part of the estimating equations. The parts share one reading of the rows.

    A unit's score has a norm of at most `GRID`, and its two dispersion terms add up to at most
    `GRID`. Its two matrices are sums of outer products z z' with a trace of at most `GRID` squared.
    The trace bounds the Frobenius norm, and the entries of z z' add up to at most len(z) |z|^2 in
    size. Only the upper triangle is released, row by row. An entry off the diagonal stands twice in
    the Frobenius norm, so it is multiplied by `OFF_DIAGONAL`, and the others by `ON_DIAGONAL`.
    """

    equations: Equations
    part: Part

    def __post_init__(self) -> None:
        require(self.part in get_args(Part), "The equations have no such part.")

    def sensitivity(self, data: Rows) -> Sensitivity:
        plan = self.equations
        if self.part == "score":
            return _of_vector(plan.instruments, plan.clipping_norm)
        if self.part == "dispersion":
            return Sensitivity(GRID, GRID**2, GRID)
        if self.part == "information":
            size, trace = len(plan.columns), plan.trace
        else:
            size, trace = plan.instruments, plan.clipping_norm**2
        l1, l2 = (OFF_DIAGONAL // 2 * (size - 1) + ON_DIAGONAL) * GRID**2, ON_DIAGONAL * GRID**2
        return Sensitivity(l1, l2**2, l2 / trace)

    def exact(self, data: Rows) -> Integers:
        exact = data.scan(self.equations, data.backend.equations)[get_args(Part).index(self.part)]
        return exact if self.part in ("score", "dispersion") else upper_triangle(exact)


@dataclass(frozen=True)
class CellSums:
    """A vector for each cell. The norms of a unit's vectors add up to at most `GRID`, so by the
    triangle inequality that bounds what it adds to all the cells together."""

    by_cell: Cells

    def sensitivity(self, data: Rows) -> Sensitivity:
        return _of_vector(self.by_cell.equations.instruments, self.by_cell.equations.clipping_norm)

    def exact(self, data: Rows) -> Integers:
        return data.backend.cells(self.by_cell)


@dataclass(frozen=True)
class ClusterSums:
    """For each centre, its count times `count_scale`, and its sum. The norms of a unit's vectors
    add up to at most `GRID`."""

    clusters: Clusters

    def sensitivity(self, data: Rows) -> Sensitivity:
        return _of_vector(1 + len(self.clusters.design.values), self.clusters.max_norm)

    def exact(self, data: Rows) -> Integers:
        return data.backend.clusters(self.clusters)


def upper_triangle(symmetric: Integers) -> Integers:
    """Its L2 norm is at most `ON_DIAGONAL` times the matrix's Frobenius norm."""
    rows, columns = np.triu_indices(len(symmetric))
    factors = np.where(rows == columns, ON_DIAGONAL, OFF_DIAGONAL).astype(object)
    upper: Integers = symmetric[rows, columns].astype(object) * factors
    return upper


def _of_vector(size: int, max_norm: float) -> Sensitivity:
    """A vector's L1 norm is at most its L2 norm times the root of its size."""
    return Sensitivity(math.isqrt(GRID**2 * size) + 1, GRID**2, GRID / max_norm)
