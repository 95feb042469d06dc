"""Noisy sums on every row of a result, margins included, and the size of their noise."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tierce._features.presence import tail_quantile
from tierce._privacy.results import NoisySum
from tierce._relations.scalar import Value

Floats = NDArray[Any]
Places = NDArray[np.intp]
Unseen = Sequence[frozenset[Value]]  # for each key, the values whose groups are not shown


@dataclass(frozen=True)
class Reading:
    """Sums by row and component. Each has `draws` independent noises of the row's `scale`."""

    values: Floats
    scale: Floats
    draws: Floats
    is_laplace: bool
    is_whole: NDArray[np.bool_]  # the noise is a whole number

    @classmethod
    def stacked(cls, parts: Sequence[tuple[NoisySum, Places, int]]) -> "Reading":
        """Each part is a grouping set: its noisy sums, the row of each group, and the row count."""
        noisy, places, rows = parts[0]
        if len(parts) == 1 and len(places) == rows:  # each row is one group
            noise = noisy.noise
            alike = [np.broadcast_to(x, rows) for x in (noise.scale, 1.0, noise.grid == 1)]
            return cls(noisy.values, alike[0], alike[1], noise.is_laplace, alike[2])
        values, scale, draws, whole = [], [], [], []
        for noisy, places, rows in parts:
            values.append(added_up(noisy.values, places, rows))
            draws.append(np.maximum(np.bincount(places, minlength=rows), 1e-9))
            scale.append(np.full(rows, noisy.noise.scale))
            whole.append(np.full(rows, noisy.noise.grid == 1))
        is_laplace = parts[0][0].noise.is_laplace
        arrays = [np.concatenate(each) for each in (values, scale, draws, whole)]
        return cls(arrays[0], arrays[1], arrays[2], is_laplace, arrays[3])

    def on(self, rows: slice) -> "Reading":
        own = self.values[rows], self.scale[rows], self.draws[rows]
        return Reading(*own, self.is_laplace, self.is_whole[rows])

    @property
    def variance(self) -> Floats:
        """Of continuous noise, which is no less than the discrete."""
        return self.draws * self.scale**2 * (2 if self.is_laplace else 1)

    def half_width(self, weights: Floats, miss: float) -> Floats:
        """What the noise in this weighted sum exceeds in size with probability at most `miss`."""
        width = deviations([(self, weights)], miss) * np.sqrt(self.variance * (weights**2).sum())
        if not np.isin(weights, (0, 1)).all():
            return width
        whole = np.ceil(width - 0.5)
        if self.is_laplace and weights.sum() == 1:
            tail = math.log(2 / miss) - np.log1p(np.exp(-1 / self.scale))
            whole = np.where(self.draws == 1, np.ceil(self.scale * tail - 1), whole)
        return np.where(self.is_whole, np.maximum(whole, 0), width)

    def redrawn(self, rows: Places, count: int, generator: "np.random.Generator") -> Floats:
        """By row, draw and component: exact sums that the noisy ones could have come from."""
        shape = (len(rows), count, self.values.shape[1])
        scale, draws, whole = (a[rows, None, None] for a in (self.scale, self.draws, self.is_whole))
        if not self.is_laplace:
            noise = generator.normal(0, scale * np.sqrt(draws), shape)
            noise = np.where(whole, np.rint(noise), noise)
        elif whole.all() and scale.max() < 1e6:
            ups, downs = generator.negative_binomial(draws, -np.expm1(-1 / scale), (2, *shape))
            noise = (ups - downs).astype(float)
        else:
            ups, downs = generator.gamma(draws, scale, (2, *shape))
            noise = ups - downs
        return self.values[rows, None, :] + noise


def deviations(terms: Sequence[tuple[Reading, Floats]], miss: float) -> Floats:
    """Each row's two-sided critical value, in standard deviations, for a weighted sum of noises.

    A sum of Laplace noises is between one Laplace and a Gaussian, so the value is interpolated
    between theirs by the sum's excess kurtosis, relative to one Laplace's.
    """
    normal, laplace = tail_quantile(miss / 2, False), tail_quantile(miss / 2, True)
    variances = [reading.variance[:, None] * weights**2 for reading, weights in terms]
    total = sum((each.sum(axis=1) for each in variances), np.zeros(1))
    if not terms[0][0].is_laplace:
        return np.full(total.shape, normal)
    scaled = [each / np.maximum(total, 1e-300)[:, None] for each in variances]
    kurtosis = sum(
        (s**2).sum(axis=1) / np.maximum(r.draws, 1) for s, (r, _) in zip(scaled, terms, strict=True)
    )
    return normal + (laplace - normal) * np.power(kurtosis, 0.68 if laplace > normal else 1)


def added_up(values: Floats, places: Places, rows: int) -> Floats:
    sums = np.zeros((rows, *values.shape[1:]))
    np.add.at(sums, places, values)
    return sums
