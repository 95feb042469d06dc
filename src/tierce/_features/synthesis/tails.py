"""The two tails of an ordered column, where single cells hold too few rows to see.

Noise leaves a few rows in each empty cell. They hardly show in a histogram, but under loose bounds
they would swamp a mean and a variance, and cutting them all off would lose a skewed amount's tail.
So a generalised Pareto distribution, which may end abruptly, is fitted to the outer rows. It covers
flat, normal, exponential and power-law tails. The posterior is worked out on a grid. The estimate
is its median at each point, since a mean would keep a trace of every tail that is possible.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from tierce._features.synthesis.grids import Starts
from tierce._features.synthesis.inference import Floats, Indexes
from tierce._features.synthesis.looks import Look

_ROWS = 20  # in a tail, in standard deviations of a count
_LEAST_ROWS = 100
_MOST_OF_THE_ROWS = 0.6
_SHAPES = np.array([-1, -0.6, -0.35, -0.2, -0.1, 0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.65, 0.8])
_USUAL_SHAPE, _SHAPE_SPREAD = 0.05, 0.45
_SCALES = np.geomspace(1 / 5, 4, 19)  # over the first estimate of the tail's median
_SIZES = np.linspace(-2.5, 2.5, 7)  # in standard deviations from the first estimate of its rows
_INNER_SPREAD = 0.25
_FLAT_TO_A_NEAR_BOUND = 4.0
_ABRUPT, _CAP = 0.4, 2.0  # the prior odds of an abrupt end: anywhere, and at a heap
_MISFIT, _UNEVEN = 0.1, 0.8  # of a cell's count
_WORTH_KEEPING = 0.2  # standard deviations
_OUTLIER = 4.0  # standard deviations
_REACH = 3.0
_FLANK = 1.0
_DRAWS = 101


@dataclass(frozen=True)
class Cells:
    """A column's cells in order, without the missing one."""

    starts: Starts
    widths: Floats
    sizes: Floats  # their widths, where a round value counts for those that are rounded to it
    noisy: Floats
    noise: Floats
    caution: Floats  # how many times the usual evidence it takes to believe a count


def with_fitted_tails(
    cells: Cells, looks: list[Look], counts: Floats, spread: Floats, is_heap: NDArray[np.bool_]
) -> tuple[Floats, Floats]:
    """Better counts and their variances, from a first estimate of both. Heaps stay as they are."""
    smooth = np.where(is_heap, 0, counts)
    sigma = float(np.sqrt(cells.noise.mean()))
    wanted = min(max(_ROWS * sigma, _LEAST_ROWS), _MOST_OF_THE_ROWS * smooth.sum())
    inward, middles = np.arange(len(counts)), cells.starts + cells.widths / 2
    centre = middles[np.searchsorted(np.cumsum(smooth), smooth.sum() / 2)]
    counts, spread, taken = counts.copy(), spread.copy(), len(counts)
    for order in (inward[::-1], inward):
        length = min(int(np.searchsorted(np.cumsum(smooth[order]), wanted)) + 1, taken)
        tail, taken = order[:length][::-1], len(counts) - length
        if length < 2:
            continue
        seen = [_inside(look, cells.starts, tail, is_heap) for look in looks]
        inner = _Inner.of(cells.widths[order[length:]], smooth[order[length:]], smooth[tail].sum())
        expected = smooth[tail]
        for _ in range(2):  # noise in a long empty stretch can mislead the first estimate
            expected, doubt = _fitted(cells, tail, expected + 1e-9, is_heap[tail], seen, inner)
        distances = np.abs(middles[tail] - centre)
        expected = _within_reach(expected, distances, cells.widths[tail], max(sigma, 2))
        plain = ~is_heap[tail]
        pooled = _Seen(np.eye(length)[plain], cells.noisy[tail][plain], cells.noise[tail][plain])
        kept = is_heap[tail] | _unexplained(expected, [*seen, pooled], cells.caution[tail])
        if _is_uneven(pooled.counts, expected[plain], pooled.noise):
            kept |= expected > _WORTH_KEEPING * sigma
        variance = expected + (_MISFIT * expected) ** 2
        gain = variance / (variance + cells.noise[tail])
        better = np.maximum(expected + gain * (cells.noisy[tail] - expected), 0)
        counts[tail] = np.where(kept, counts[tail], better)
        variance = gain * cells.noise[tail] + (1 - gain) ** 2 * doubt
        spread[tail] = np.where(kept, spread[tail], variance)
    return counts, spread


@dataclass(frozen=True)
class _Seen:
    """The cells of one look that lie in the tail and hold no heap."""

    members: Floats  # a row for each, with 1 for the tail's cells that it holds
    counts: Floats
    noise: Floats


@dataclass(frozen=True)
class _Inner:
    """The rows just inside a tail. How far they reach says how heavy the tail is likely to be."""

    rows: float
    length: float

    @classmethod
    def of(cls, widths: Floats, counts: Floats, in_tail: float) -> Self:
        """The cells run inward. Past the middle of the column, a tail's shape does not hold."""
        rows = min(3 * in_tail, (counts.sum() - in_tail) / 2)
        below, edges = (np.append(0, np.cumsum(each)) for each in (counts, widths))
        return cls(rows, float(np.interp(rows, below, edges)))

    def prior(self, shapes: Floats, scales: Floats, totals: Floats) -> Floats:
        if self.rows < totals.mean() / 3 or not self.length:
            return np.ones_like(shapes)
        lengths = scales * (1 - (1 + self.rows / totals) ** -shapes) / shapes
        return np.exp(-((np.log(lengths / self.length) / _INNER_SPREAD) ** 2) / 2) + 0.02


def _inside(look: Look, starts: Starts, tail: Indexes, is_heap: np.ndarray) -> _Seen:
    owners = np.searchsorted(look.starts, starts, side="right") - 1
    usable = np.setdiff1d(owners[tail], np.append(np.delete(owners, tail), owners[is_heap]))
    members = (usable[:, None] == owners[tail]) * 1.0
    return _Seen(members, look.counts[usable], np.full(len(usable), look.sigma**2))


def _fitted(
    cells: Cells,
    tail: Indexes,
    first: Floats,
    is_heap: NDArray[np.bool_],
    seen: list[_Seen],
    inner: _Inner,
) -> tuple[Floats, Floats]:
    """Each cell's expected count, and its posterior variance. The cells run outward."""
    edges, rows = np.append(0, np.cumsum(cells.widths[tail])), first.sum()
    median = np.interp(rows / 2, np.append(0, np.cumsum(first)), edges)
    shapes, scales, sizes = (
        each.reshape(-1, 1) for each in np.meshgrid(_SHAPES + 1e-6, median * _SCALES, _SIZES)
    )
    curves = slice(None, None, len(_SIZES))  # each comes once for each size
    beyond = np.maximum(1 + shapes[curves] * edges / scales[curves], 0) ** (-1 / shapes[curves])
    shares = -np.diff(beyond) * (cells.sizes / cells.widths)[tail]
    shares /= shares.sum(axis=1, keepdims=True) + 1e-30
    totals = rows * np.exp(sizes * np.clip(2 * np.sqrt(cells.noise.mean()) / rows, 0.08, 0.4))
    means = shares.repeat(len(_SIZES), axis=0) * totals

    members = np.vstack([each.members for each in seen])
    counts = np.concatenate([each.counts for each in seen])
    noise = np.concatenate([each.noise for each in seen])
    # A tail that ends before cell j leaves empty the looks' cells that start there or later.
    gains = _log_likelihood(counts, means @ members.T, noise) - _log_likelihood(counts, 0, noise)
    log_odds = gains @ (members.argmax(axis=1)[:, None] <= np.arange(len(tail)))
    prior = _ends(np.cumsum(means, axis=1), is_heap)
    # Where the bound is near, the rows may well run evenly up to it.
    flat = _FLAT_TO_A_NEAR_BOUND if edges[-1] < 5 * median else 0.05
    prior *= np.exp(-(((shapes - _USUAL_SHAPE) / _SHAPE_SPREAD) ** 2) / 2) + flat * (shapes < -0.9)
    prior *= inner.prior(shapes, scales, totals)
    chances = np.cumsum(
        prior
        * np.exp(log_odds - log_odds[prior > 0].max(), where=prior > 0, out=np.zeros_like(prior))
    )
    picks = np.searchsorted(chances, chances[-1] * (np.arange(_DRAWS) + 0.5) / _DRAWS)
    picked, lasts = np.divmod(picks, len(tail))
    draws = means[picked] * (np.arange(len(tail)) <= lasts[:, None])
    outer = np.median(np.cumsum(draws[:, ::-1], axis=1), axis=0)
    return np.diff(outer, prepend=0)[::-1], draws.var(axis=0)


def _ends(within: Floats, is_heap: NDArray[np.bool_]) -> Floats:
    """For each curve, the prior probability that each cell is its last. A heap is often a cap."""
    may_end = (within > within[:, -1:] / 2) & (within < within[:, -1:] - 1)
    odds = may_end * (_ABRUPT / np.maximum(may_end.sum(axis=1, keepdims=True), 1) + _CAP * is_heap)
    odds[:, -1] = 1
    chances: Floats = odds / odds.sum(axis=1, keepdims=True)
    return chances


def _log_likelihood(counts: Floats, means: Floats | float, noise: Floats) -> Floats:
    """Normal near the mean. A count far from it is an outlier, whatever the tail's shape."""
    variance = noise + means + (_MISFIT * means) ** 2
    normal = -((counts - means) ** 2) / (2 * variance) - np.log(variance / noise) / 2
    outlier = -(_OUTLIER**2) / 2 - np.log1p(np.abs(counts - means) / np.sqrt(noise))
    floored: Floats = np.maximum(normal, outlier)
    return floored


def _within_reach(expected: Floats, distances: Floats, widths: Floats, sigma: float) -> Floats:
    """The outermost rows are guesswork, and the real ones may have been capped. So none is put much
    further from the column's centre than the last that could be seen."""
    beyond = np.append(0, np.cumsum(expected[::-1]))
    edges = np.append(distances[0] - widths[0] / 2, distances + widths / 2)[::-1]
    last = max(int((distances <= _REACH * np.interp(sigma, beyond, edges)).sum()), 1)
    kept = np.where(np.arange(len(expected)) < last, expected, 0)
    kept[last - 1] += expected[last:].sum()
    return kept


def _is_uneven(noisy: Floats, expected: Floats, noise: Floats) -> bool:
    """Whether counts jump from cell to cell, as those of codes do. A curve then gives only the
    far end of the tail."""
    variances = noise + expected + (np.array([[_MISFIT], [_UNEVEN]]) * expected) ** 2
    smooth, uneven = ((noisy - expected) ** 2 / variances + np.log(variances)).sum(axis=1)
    return bool(uneven < smooth - 4)


def _unexplained(expected: Floats, seen: list[_Seen], caution: Floats) -> NDArray[np.bool_]:
    """The cells in any short run whose count is far from the fit's, such as a second mode."""
    found = np.zeros(len(expected), bool)
    for each in seen:
        means = each.members @ expected
        z = (each.counts - means) / np.sqrt(each.noise + means + (_MISFIT * means) ** 2)
        z /= caution[each.members.argmax(axis=1)]
        is_off = np.zeros(len(z), bool)
        for window in (np.ones(length) for length in (1, 2, 4, 8) if length <= len(z)):
            sums = np.convolve(np.where(is_off, 0, z), window, "valid") / np.sqrt(len(window))
            is_off |= np.convolve(np.abs(sums) > _OUTLIER, window) > 0
        # A mode's own flanks belong to it, however faint.
        is_raised = is_off | (z > _FLANK)
        runs = np.cumsum(~is_raised)
        is_off = is_raised & np.isin(runs, runs[is_off])
        found |= is_off @ each.members > 0
    return found
