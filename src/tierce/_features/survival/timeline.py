"""Choosing the bins of time, from noisy histograms.

Each bin adds noise to all later times, and a wide bin hides when its events happened. So a first
histogram, on a logarithmic scale, finds where the times lie. A second has bins of about equal
counts, and shows heaps. The final bins balance the two errors. With next to no noise, they are the
exact times.

Privacy: every read is through `counts_by`. Bins and shares come from public facts and earlier
noisy counts.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from tierce._features.presence import critical_count
from tierce._features.regression.scales import as_share, share_for
from tierce._features.regression.sums import Measurer, deviation_for
from tierce._features.regression.variables import Variable
from tierce._features.survival.counting import NO_NOISE, counts_by
from tierce._features.survival.time_grid import Grid, Instants, Pieces, Ticks
from tierce._privacy.plans.vectors import Floats
from tierce._privacy.results import NoisySum
from tierce._relations.dialects.base import clamped
from tierce._relations.relation import Relation, Select, columns_of
from tierce._relations.scalar import Ref, Scalar, call

TICK, EVENT, GROUP = (Ref(3 * 10**6 + at, "number") for at in range(3))
MOST_PASSES = 13
_LAST_TICK, _MOST_DECIMALS = 2**46, 6
_MOST_PIECES, _MOST_CELLS = 160, 1 << 16
_MOST_ZOOMS = 8
# Of the share for exploring.
_FOR_DECIMALS, _FOR_RANGE, _FOR_A_ZOOM = 0.15, 0.35, 0.1
_ENOUGH = 40  # rows, in deviations of the first histogram's noise
_LEAST_EVENTS, _LEAST_ROWS = 10, 30  # in a bin, in deviations of its noise
_FALL_IN_A_BIN = 0.5  # in the log of the number at risk


@dataclass(frozen=True)
class Timeline:
    """Rows with the columns `TICK`, `EVENT` and `GROUP`, besides their own."""

    relation: Relation
    step: Fraction  # a tick's length
    first: int
    last: int
    bound: float  # on a unit's rows

    @classmethod
    def of(
        cls,
        privacy: Measurer,
        relation: Relation,
        time: Variable,
        event: Scalar,
        group: Scalar,
        bound: float,
        share: float,
    ) -> "Timeline":
        step = _step_of(privacy, relation, time, share * _FOR_DECIMALS)
        first, last = (
            int(np.clip(end / float(step) + 0.5, 0, _LAST_TICK))
            for end in (time.facts.low, time.facts.high)
        )
        tick = call("floor", call("+", call("/", time.value, float(step)), 0.5))
        added = (TICK, clamped(tick, first, last)), (EVENT, event), (GROUP, group)
        kept = tuple((ref, ref) for ref in columns_of(relation))
        return cls(Select(relation, kept + added), step, first, max(last, first), bound)

    def counts(
        self, privacy: Measurer, key: Scalar, keys: Sequence[int], share: Fraction, purpose: str
    ) -> NoisySum:
        cells = [(float(each),) for each in keys]
        return counts_by(privacy, self.relation, (key,), cells, self.bound, share, purpose)

    def grid(
        self, privacy: Measurer, share: float, noise: float, sizes: Floats, most: int, instants: int
    ) -> Grid:
        """Spends up to the share. There are at `most` so many bins, or else so many `instants`.
        They suit counts with noise of this deviation, on the largest of groups of these sizes."""
        if self.bound * deviation_for(privacy, share * _FOR_A_ZOOM / 2) < NO_NOISE:
            share /= 2
            if found := self._instants(privacy, as_share(share * _FOR_A_ZOOM), instants):
                return found
        # Where rows are few, it takes the whole share to see where they lie.
        is_small = sizes.sum() < _ENOUGH * self.bound * deviation_for(privacy, share * _FOR_RANGE)
        for_range = share if is_small else share * _FOR_RANGE
        edges, exits, events = self._range(privacy, for_range, 1.0 if is_small else 0.5)
        if is_small:
            in_bins = exits * np.clip(events / max(exits.sum(), 1), 0.1, 1)
        else:
            edges, exits, in_bins = self._shape(privacy, share - for_range, edges, exits, events)
        part = sizes.max() / sizes.sum()
        return _cut(edges, _bins_wanted(exits * part, in_bins * part, noise), most)

    def _instants(self, privacy: Measurer, share: Fraction, most: int) -> Instants | None:
        """Cuts the bins that have rows, again and again. None if there are too many times."""
        width, keys = 1 << self.last.bit_length(), np.zeros(1, np.int64)
        for _ in range(_MOST_ZOOMS):
            parts = min(1 << max((_MOST_CELLS // len(keys)).bit_length() - 1, 2), width)
            width, keys = width // parts, (keys[:, None] * parts + np.arange(parts)).ravel()
            key = call("floor", call("/", TICK, width))
            keys = keys[self.counts(privacy, key, keys.tolist(), share, "exact times").values > 0]
            if not 0 < len(keys) <= most:
                break
            if width == 1:
                return Instants(keys)
        return None

    def _range(
        self, privacy: Measurer, share: float, octaves: float
    ) -> tuple[Ticks, Floats, float]:
        """Edges as far as there seem to be rows, the rows between them, and the events in all."""
        edges = np.floor(2 ** np.arange(-octaves, math.log2(_LAST_TICK), octaves)).astype(np.int64)
        inside = edges[(self.first <= edges) & (edges < self.last)]
        edges = np.unique([self.first - 1, *inside, self.last])
        key = Pieces(edges, np.ones(len(edges) - 1, np.int64)).key(TICK)
        own = share_for(privacy, 0.5 / self.bound, share * 0.8)
        noisy = self.counts(privacy, key, range(len(edges) - 1), own, "range of the times")
        events = self.counts(privacy, EVENT, [1], as_share(own / 4), "number of events").values[0]
        span = _span(noisy)
        exits = np.maximum(noisy.values[span], 0)
        edges = np.append(self.first - 1, edges[span.start : span.stop + 1])
        if span.start:
            return edges, np.append(0, exits), float(events)
        return edges[1:], exits, float(events)

    def _shape(
        self, privacy: Measurer, share: float, edges: Ticks, exits: Floats, events: float
    ) -> tuple[Ticks, Floats, Floats]:
        """Finer edges, with the rows that leave between them and the events among those."""
        own = share_for(privacy, max(exits.sum() / 5000, 0.3) / self.bound, share)
        noise = self.bound * deviation_for(privacy, own)
        grid = _cut(edges, exits / (4 * noise), _MOST_PIECES)
        bins = len(grid.ends)
        # Events may be few, so theirs are counted in runs of bins.
        run = int(np.clip(4 * noise * bins / max(events, 1e-9), 1, bins))
        runs, key = np.arange(bins) // run, grid.key(TICK)
        key = call("floor", call("/", key, call("+", 1, call("*", EVENT, run - 1))))
        key = call("+", key, call("*", EVENT, bins + 1))
        keys = [*range(bins), *(bins + 1 + np.unique(runs)).tolist()]
        found = self.counts(privacy, key, keys, own, "shape of the times").values
        censored, by_run = non_negative(found[:bins]), non_negative(found[bins:])
        # Inside a run, the hazard is taken to be constant.
        leaving = censored + (by_run / np.bincount(runs))[runs]
        weights = (grid.ends - grid.starts) * (onward(leaving) - leaving / 2) + 1e-9
        in_bins = by_run[runs] * weights / np.bincount(runs, weights)[runs]
        return np.append(edges[0], grid.ends), censored + in_bins, in_bins


def onward(values: Floats) -> Floats:
    """Along the last axis, the sum from each place on."""
    return np.cumsum(values[..., ::-1], axis=-1)[..., ::-1]


def non_negative(counts: Floats) -> Floats:
    """Those whose running totals are nearest. Raising each to 0 would add to the total."""
    from scipy.optimize import isotonic_regression  # slow to load, and every fit imports this

    return np.diff(isotonic_regression(np.append(0, np.cumsum(counts))).x)


def _step_of(privacy: Measurer, relation: Relation, time: Variable, share: float) -> Fraction:
    """Times are often rounder than the schema says. Knowing that shows their ties."""
    finest = time.facts.step or Fraction(1, 10**_MOST_DECIMALS)
    steps = [step for at in range(_MOST_DECIMALS) if (step := Fraction(1, 10**at)) > finest]
    if not steps:
        return finest
    scaled = (call("*", time.value, float(1 / step)) for step in steps)
    tests = (call("<", call("abs", call("-", x, call("round", x))), 1e-7) for x in scaled)
    key = call("case", *(x for at, test in enumerate(tests) for x in (test, at)), len(steps))
    cells = [(float(at),) for at in range(len(steps) + 1)]
    noisy = counts_by(privacy, relation, (key,), cells, 1, as_share(share), "decimals of the times")
    is_seen = noisy.values > max(critical_count(noisy.noise, 1e-3), 0.5)
    # One value in ten is rounder by chance, so the finest step that is seen will do.
    return [*steps, finest][np.flatnonzero(is_seen)[-1]] if is_seen.any() else finest


def _span(noisy: NoisySum) -> slice:
    """The bins that stand out of the noise, with those nearby that may hold a tail."""
    counts, size = noisy.values, len(noisy.values)
    threes = np.convolve(counts, np.ones(3))[1 : size + 1]
    is_seen = counts > max(critical_count(noisy.noise, 2e-4 / size), 0.5)
    if not is_seen.any():  # the likeliest place is still better than a loose bound
        is_seen[np.convolve(counts, [1, 2, 3, 3, 3, 2, 1])[3 : size + 3].argmax()] = True
    first, last = np.flatnonzero(is_seen)[[0, -1]]
    while first > 0 and threes[first - 1] > 2 * noisy.deviation:
        first -= 1
    while last < size - 1 and threes[min(last + 2, size - 1)] > 2 * noisy.deviation:
        last += 1
    return slice(max(first - 1, 0), min(last + 2, size))


def _bins_wanted(exits: Floats, events: Floats, noise: float) -> Floats:
    """For each stretch. Bins of d events, after D of them, leave a variance of about
    noise^2 D / d from noise, and of (d / 4)^2 from not knowing when in its bin an event fell."""
    after = onward(exits) - exits + 2 * noise
    middle = after + exits / 2
    hazards = events / middle**2
    earlier = (np.cumsum(hazards) - hazards / 2) * middle**2  # as Greenwood's formula weighs them
    in_a_bin = np.maximum(np.cbrt(16 * noise**2 * earlier), _LEAST_EVENTS * noise)
    by_fall = np.log1p(exits / (after + _LEAST_ROWS * noise)) / _FALL_IN_A_BIN
    return np.hypot(events / in_a_bin, by_fall)


def _cut(edges: Ticks, wanted: Floats, most: int) -> Pieces:
    """Merges the stretches that want less than a bin, and cuts those that want more."""
    wanted = np.minimum(wanted, np.diff(edges))
    # Rounding up and keeping a heap's edges can each add bins.
    wanted = wanted * min(max(most - 1, 0) / 2 / max(wanted.sum(), 1e-9), 1)
    kept, parts, held = [edges[0]], list[int](), 0.0
    for start, end, own in zip(edges[:-1], edges[1:], wanted, strict=True):
        if held > 0.3 and own >= 1:  # a heap keeps its own edges
            kept, parts, held = [*kept, start], [*parts, 1], 0.0
        if (held := held + own) >= 0.9 or (end == edges[-1] and (held > 0 or not parts)):
            kept, parts, held = [*kept, end], [*parts, max(round(own), 1)], 0.0
    return Pieces(np.array(kept), np.array(parts))
