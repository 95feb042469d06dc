"""A baseline hazard from noisy counts, corrected by a few smooth functions of time.

The hazard of all rows together has the heaps and gaps of the baseline, but falls faster, since
those at high risk leave first. So it is multiplied by exp(a combination of functions g), as in a
Poisson model that has g as further terms. The risk sets' means are the columns' regression on g.
All of this is post-processing.
"""

import math
from dataclasses import replace

import numpy as np

from tierce._features.regression.cox.baseline import Baseline
from tierce._features.regression.linear_algebra import lower_inverse
from tierce._features.survival.life_table import LifeTable
from tierce._features.survival.time_grid import Pieces
from tierce._privacy.plans.vectors import Floats
from tierce._privacy.results import NoisySum

_FINE_BINS = 40
# Prior deviations: of a function's coefficient in the log hazard, and of a column's slope on it.
_TILT, _SLOPE = 0.3, 0.3
_LEFT_BY_A_STEP = 0.3  # of its size: the error that it leaves in both
_STALE = 0.1  # what earlier rounds may be off by besides, as they clipped more
_MISFIT = 0.3  # set by trial on job tenure against experience, for coverage near 95%
_UNEXPLAINED = 0.1  # of a column's spread: how far the means stray from any smooth function


def finer(grid: Pieces, table: LifeTable) -> tuple[Pieces, LifeTable]:
    """With enough bins to follow a smooth function. No hazard is 0, as no factor could mend it."""
    from scipy.interpolate import PchipInterpolator  # slow to load, and every fit imports this

    cuts = math.ceil(_FINE_BINS / len(grid.ends))
    fine = Pieces(grid.edges, np.minimum(grid.parts * cuts, np.diff(grid.edges)))
    edges, fine_edges = (np.append(each.edges[0], each.ends) for each in (grid, fine))
    counts = np.stack([table.censored, table.events + 0.2 * table.variances[1] ** 0.5 + 1e-6], 1)
    totals = np.cumsum(counts, axis=-1) - counts
    inside = np.diff(PchipInterpolator(edges, totals, axis=-1)(fine_edges), axis=-1)
    counts = np.concatenate([np.maximum(inside, 0), counts[..., -1:]], axis=-1)
    deviation = math.sqrt(table.variances[1].mean() * len(edges) / len(fine_edges))
    runs = [1] * len(counts)
    return fine, LifeTable(fine.starts, fine.ends, runs, counts.tolist(), deviation, True)


class SmoothBaseline:
    """Slopes are kept for the model's own columns, and measured in z over its constant component,
    where every column is of about unit size."""

    def __init__(self, table: LifeTable, width: int, level: float, functions: int) -> None:
        """`level` is the starting intercept."""
        self._shares = table.events / table.events.sum()
        self._count_variance = float(table.variances[1].sum())
        self._marginal = Baseline.marginal(table)
        self._basis = _basis(self._shares, self._marginal.hazards_of_event, functions)
        self.size = self._basis.shape[-1]
        self._logs = np.full(table.events.shape, -level)
        self.slopes, self._slope_size = np.zeros((width, self.size)), 0.0
        self._tilt_variance, self._slope_variance = _TILT**2, _SLOPE**2
        self._gram = self._moments(self._basis)
        self.events = float(table.events.sum())  # weighted, once the information has told

    @property
    def baseline(self) -> Baseline:
        """Its means are of the columns and then of the functions."""
        means = np.dstack([self._basis @ self.slopes.T, self._basis])
        return self._marginal.times(np.exp(np.clip(self._logs, -100, 100)), means)

    def information(self, joint: NoisySum, root: Floats, taken: Floats) -> NoisySum:
        """That of the columns less their means. `joint` is that of z, followed by each row's
        averages of the functions. The columns had `taken` times those averages taken from them.
        The slopes are learnt from it."""
        width, unit, to_z = len(root), root[0, 0] ** 2, lower_inverse(root) * root[0, 0]
        restored = np.eye(len(joint.values))
        restored[:width, width:] = to_z @ taken
        matrix = restored @ joint.values @ restored.T
        self.events = events = max(matrix[0, 0] * unit, joint.deviation * unit, 1e-9)
        matrix[width:, width:] += self._within * events / unit
        centred = (matrix - np.outer(matrix[0], matrix[0]) * unit / events) * unit / events
        slopes, noise = to_z @ self.slopes, (joint.deviation * unit / events) ** 2 / 2
        unexplained = centred[:width, width:] - slopes @ centred[width:, width:]
        prior = self._slope_variance + _STALE**2
        slopes[1:] += unexplained[1:] @ self._gain(noise / prior)
        self._slope_variance = prior * noise / (prior + noise)
        self.slopes, self._slope_size = root @ slopes / root[0, 0], float((slopes**2).sum())
        less_means = np.hstack([np.eye(width), -slopes])
        larger = math.sqrt(1 + ((slopes - to_z @ taken) ** 2).sum(axis=1).max())
        noisy = replace(joint.noise, integer_scale=joint.noise.integer_scale * larger)
        return NoisySum(less_means @ matrix @ less_means.T, noisy)

    @property
    def _within(self) -> Floats:
        """The functions' variation within rows' times at risk, by Welford's identity."""
        own = self.baseline
        sums, hazards = own.sums[..., -self.size :], own.hazards[..., None]
        so_far = np.cumsum(sums, axis=1) - sums / 2
        so_far /= np.maximum(np.cumsum(hazards, axis=1) - hazards / 2, 1e-300)
        return self._moments(self._basis - so_far)

    def follow(self, step: Floats, size: float) -> None:
        """The coefficients have taken a step, which changed a typical row's log risk by `size`."""
        self._logs -= self._basis @ (step @ self.slopes)
        self._tilt_variance += size**2 * (self._slope_variance + (_LEFT_BY_A_STEP * size) ** 2)
        self._slope_variance += (_LEFT_BY_A_STEP * size) ** 2

    def correct(self, excess: Floats, deviation: float) -> bool:
        """From the functions' noisy sums over events less expected events. Tells if it was near."""
        noise = (deviation / self.events) ** 2
        prior = self._tilt_variance + _STALE**2
        step = self._gain(noise / prior) @ excess / self.events
        size = float(np.linalg.norm(step))
        self._logs += self._basis @ step / max(size, 1)
        self._tilt_variance = prior * noise / (prior + noise)
        self._tilt_variance += (_LEFT_BY_A_STEP * size) ** 2 * min(size, 1) / self.size
        return bool(size**2 < 4 * self.size * noise + 1e-3)

    @property
    def variance(self) -> float:
        """What the errors add to the score's, for a column of unit size. The means' errors are
        multiplied by those in the expected events."""
        smooth = self.size * self._tilt_variance * self._slope_variance * self.events**2
        return smooth + self._count_variance * _UNEXPLAINED**2 * (0.3 + self._slope_size)

    def misfit(self, coefficients: Floats) -> Floats:
        """A covariance for the score, on the model's columns. The means and the log hazard each
        stray from the functions by a part of their drift, which falls as functions are added."""
        strata = len(self._shares)
        in_time = self.slopes[:, strata - 1 :]
        functions = max(in_time.shape[1] - (strata - 1), 2)
        size = _MISFIT / functions**2 * self.events * np.linalg.norm(coefficients @ in_time)
        return np.asarray(size**2 * in_time @ in_time.T)

    def _moments(self, values: Floats) -> Floats:
        return np.asarray(np.einsum("sk,ski,skj->ij", self._shares, values, values))

    def _gain(self, noise_over_prior: float) -> Floats:
        sizes, axes = np.linalg.eigh(self._gram)
        sizes = np.maximum(sizes, 0)
        return (axes * sizes / (sizes**2 + noise_over_prior + 1e-6)) @ axes.T


def _basis(shares: Floats, hazards: Floats, most: int) -> Floats:
    """By stratum and bin: each stratum's indicator, polynomials in time, and each stratum's slope.
    Over events, they have mean 0 and are about white."""
    strata, of_stratum = len(shares), shares.sum(axis=1, keepdims=True)
    # By events alone, the last few would take no time, though the risk set changes most there.
    steps = shares / of_stratum + 0.5 * hazards / hazards.sum(axis=1, keepdims=True)
    passed = (np.cumsum(steps, axis=1) - steps / 2) / 1.5
    shared = np.polynomial.legendre.legvander(2 * passed - 1, most)[..., 1:]
    own = np.eye(strata)[:, None, 1:] * np.ones_like(shares)[..., None]
    parts = [own, shared[..., :2], own * shared[..., :1], shared[..., 2:]]
    basis = np.dstack(parts)[..., : strata - 1 + most]
    basis = basis - np.tensordot(shares, basis, 2)
    # A small stratum is not scaled up in full, or its rows would be outliers.
    ridge = np.where(np.arange(basis.shape[-1]) < strata - 1, 0.2, 0.01) / strata
    moments = np.einsum("sk,ski,skj->ij", shares, basis, basis) + np.diag(ridge)
    return np.asarray(basis @ lower_inverse(np.linalg.cholesky(moments)).T)
