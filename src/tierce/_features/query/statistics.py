"""Each aggregate as a function of noisy sums, with its interval."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

import numpy as np

from tierce._features.query.readings import Floats, Places, Reading, deviations
from tierce._privacy.plans.grouped import Block
from tierce._vault.lazy_lists import parts_of

# Gives a reading's components, in the last axis: as they are, or redrawn.
ComponentsOf = Callable[[Reading], Floats]
_SHARP = 0.01  # a variance at which a count is as good as exact


@dataclass(frozen=True)
class Form:
    """A weighted sum of a reading's components."""

    reading: Reading
    weights: Floats

    def __call__(self, components_of: ComponentsOf) -> Floats:
        return components_of(self.reading) @ self.weights

    def on(self, rows: slice) -> "Form":
        return Form(self.reading.on(rows), self.weights)

    @property
    def value(self) -> Floats:
        return self.reading.values @ self.weights

    @property
    def variance(self) -> Floats:
        return self.reading.variance * float(self.weights @ self.weights)


def moment(reading: Reading, block: Block, powers: dict[int, int]) -> Form:
    """The sum over rows of each position to its power. With none, their count."""
    factors = [
        np.array([math.comb(k, powers.get(at, 0)) for k in range(block.degree + 1)])
        / math.comb(block.degree, powers.get(at, 0))
        for at in range(len(block.positions))
    ]
    weights: Floats = np.ones(1)
    return Form(reading, np.append(reduce(np.kron, factors, weights), [0] * block.rest))


class Statistic(ABC):
    """Its values lie from `low` to `high`. NaN stands for null."""

    low, high = -math.inf, math.inf
    has_scale = True  # whether its error is judged against its size, or else against its range

    @abstractmethod
    def value(self) -> Floats: ...

    def interval(self, miss: float) -> tuple[Floats, Floats] | None:
        """New arrays, or None if it takes a simulation."""
        return None

    @abstractmethod
    def redrawn(self, components_of: ComponentsOf, rows: Places, coins: Floats) -> Floats:
        """Simulated values by row and draw. An undefined one is `low` or `high`, by its coin."""

    def _or_an_end(self, values: Floats, is_valid: Floats, coins: Floats) -> Floats:
        ends = np.where(coins, self.high, self.low)
        return np.where(is_valid, np.clip(values, self.low, self.high), ends)


class Linear(Statistic):
    """A count or a sum. `shown` is its value after clamping and rounding."""

    def __init__(self, form: Form, shown: Floats, low: float, high: float, is_whole: bool) -> None:
        self.form, self._shown, self.low, self.high = form, shown, low, high
        self._is_whole = is_whole

    def value(self) -> Floats:
        return self._shown

    def interval(self, miss: float) -> tuple[Floats, Floats]:
        return _in_parts(len(self._shown), lambda rows: self._interval(self.form.on(rows), miss))

    def _interval(self, form: Form, miss: float) -> tuple[Floats, Floats]:
        half_width = form.reading.half_width(form.weights, miss)
        centre = np.clip(form.value, self.low, self.high)  # never further from the truth
        low, high = centre - half_width, centre + half_width
        return (np.ceil(low), np.floor(high)) if self._is_whole else (low, high)

    def redrawn(self, components_of: ComponentsOf, rows: Places, coins: Floats) -> Floats:
        return np.clip(self.form(components_of), self.low, self.high)


class Mean(Statistic):
    has_scale = False

    def __init__(self, total: Form, count: Form, low: float, high: float, least: float) -> None:
        """If the noise is slight, a noisy count below `least` means that the group is empty."""
        self.total, self.count, self.low, self.high, self._least = total, count, low, high, least

    def value(self) -> Floats:
        count = self.count.value
        ratio = self._ratio(self.total.value, count)
        is_empty = (self.count.variance < _SHARP * (2 * self._least) ** 2) & (count < self._least)
        return np.where(is_empty, np.nan, np.clip(ratio, self.low, self.high))

    def _ratio(self, total: Floats, count: Floats) -> Floats:
        return np.where(count > 0, total / count, (self.low + self.high) / 2)

    def interval(self, miss: float) -> tuple[Floats, Floats]:
        centre = np.nan_to_num(self.value(), copy=False)
        return _in_parts(len(centre), lambda rows: self._fieller(rows, centre[rows], miss))

    def _fieller(self, rows: slice, centre: Floats, miss: float) -> tuple[Floats, Floats]:
        """The means m for which total - m * count could be noise alone."""
        total, count = self.total.on(rows), self.count.on(rows)
        terms = [(total.reading, total.weights), (count.reading, centre[:, None] * count.weights)]
        # Measured from the estimate, so that nothing large cancels.
        variance = total.variance + centre**2 * count.variance
        shared = -centre * count.variance
        if self.total.reading is self.count.reading:
            weights = total.weights - centre[:, None] * count.weights
            terms, each = [(total.reading, weights)], total.reading.variance
            variance, shared = each * (weights**2).sum(axis=1), each * (weights @ count.weights)
        z2, n = deviations(terms, miss) ** 2, count.value
        gap = np.where((self.low < centre) & (centre < self.high), total.value - centre * n, 0)
        a, b, c = n**2 - z2 * count.variance, gap * n - z2 * shared, gap**2 - z2 * variance
        root = np.sqrt(np.maximum(b**2 - a * c, 0))
        is_bounded = (a > 0) & (n > 0)
        low, high = centre + (b - root) / a, centre + (b + root) / a
        return np.where(is_bounded, low, self.low), np.where(is_bounded, high, self.high)

    def redrawn(self, components_of: ComponentsOf, rows: Places, coins: Floats) -> Floats:
        count = self.count(components_of)
        return self._or_an_end(self.total(components_of) / count, count > 0, coins)


class RatioOfSums(Mean):
    """A weighted mean whose range may be loose or open, and so cannot rein in a wild estimate."""

    has_scale = True

    def _ratio(self, total: Floats, count: Floats) -> Floats:
        return total / np.maximum(count, np.sqrt(self.count.variance))


class Covariance(Statistic):
    def __init__(self, reading: Reading, block: Block, pair: tuple[int, int], of_sample: bool):
        x, y = pair
        self.reading = reading
        product = {x: 2} if x == y else {x: 1, y: 1}
        self._forms = [moment(reading, block, each) for each in ({}, {x: 1}, {y: 1}, product)]
        self.count, self.sums = self._forms[0], self._forms[1:3]
        self.values = [block.positions[at].value for at in pair]
        widths = [block.positions[at].high - block.positions[at].low for at in pair]
        self.unit, self._lost = min(widths[0] * widths[1], 1e300), float(of_sample)
        self._is_sharp = self._forms[0].variance < _SHARP
        # Two rows can have a sample variance of twice what many rows can.
        self.high = self.unit / (2 if of_sample and self._is_sharp.all() else 4)
        self.low, self.has_scale = (0.0, True) if x == y else (-self.high, False)

    def products(self, components_of: ComponentsOf) -> tuple[Floats, Floats]:
        """The count, and the sum of the products of the positions' deviations."""
        n, x, y, xy = (form(components_of) for form in self._forms)
        return n, xy - x * y / n

    def deviation(self) -> Floats:
        """Roughly, that of the value's noise."""
        return self.unit * np.sqrt(self._forms[3].variance) / np.maximum(self.count.value, 1)

    def is_undefined(self, least: float) -> Floats:
        return self._is_sharp & (self._forms[0].value < least)

    def value(self) -> Floats:
        value = np.nan_to_num(self._unclipped(_as_measured), nan=(self.low + self.high) / 3)
        is_null = self.is_undefined(self._lost + 0.5)
        return np.where(is_null, np.nan, np.clip(value, self.low, self.high))

    def redrawn(self, components_of: ComponentsOf, rows: Places, coins: Floats) -> Floats:
        """Centred on the clamped estimate, or one that was out of range would get no width."""
        moved = np.nan_to_num(self.value() - self._unclipped(_as_measured))[rows, None]
        values = self._unclipped(components_of)
        return self._or_an_end(values + moved, ~np.isnan(values), coins)

    def _unclipped(self, components_of: ComponentsOf) -> Floats:
        n, products = self.products(components_of)
        return np.where(n > self._lost, self.unit * products / (n - self._lost), np.nan)


class Correlation(Statistic):
    low, high, has_scale = -1.0, 1.0, False

    def __init__(self, reading: Reading, block: Block, pair: tuple[int, int]) -> None:
        x, y = pair
        self.reading = reading
        self.parts = [Covariance(reading, block, each, False) for each in ((x, y), (x, x), (y, y))]

    def value(self) -> Floats:
        ratio, is_valid = self._ratio(_as_measured)
        value = np.where(is_valid, np.clip(ratio, -1, 1), 0)
        return np.where(self.parts[0].is_undefined(1.5), np.nan, value)

    def redrawn(self, components_of: ComponentsOf, rows: Places, coins: Floats) -> Floats:
        return self._or_an_end(*self._ratio(components_of), coins)

    def _ratio(self, components_of: ComponentsOf) -> tuple[Floats, Floats]:
        (n, xy), (_, xx), (_, yy) = (part.products(components_of) for part in self.parts)
        return xy / np.sqrt(xx * yy), (n > 0) & (xx > 0) & (yy > 0)


class RankStatistic(Statistic):
    """A quantile, which comes with its interval."""

    has_scale = False

    def __init__(self, table: Floats, low: float, high: float) -> None:
        self._table, self.low, self.high = table, low, high

    def value(self) -> Floats:
        return self._table[:, 0]

    def interval(self, miss: float) -> tuple[Floats, Floats]:
        return self._table[:, 1].copy(), self._table[:, 2].copy()

    def redrawn(self, components_of: ComponentsOf, rows: Places, coins: Floats) -> Floats:
        return np.where(coins, self._table[rows, 2:], self._table[rows, 1:2])


def _in_parts(count: int, ends: Callable[[slice], tuple[Floats, Floats]]) -> tuple[Floats, Floats]:
    """The steps toward an interval take many arrays, so these are kept short."""
    low, high = np.empty(count), np.empty(count)
    for rows in parts_of(count):
        low[rows], high[rows] = ends(rows)
    return low, high


def _as_measured(reading: Reading) -> Floats:
    return reading.values
