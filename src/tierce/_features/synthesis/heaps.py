"""Finding single values that many rows share, such as the code 99998 among amounts.

Well-filled cells are cut into many pieces, and so again is any piece that stands far above those
beside it. It needs no delta, since the pieces are a public grid, chosen from earlier noisy counts.
"""

import math
from fractions import Fraction

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from tierce._features.presence import tail_quantile
from tierce._features.synthesis.grids import Starts, multiples, with_cuts
from tierce._features.synthesis.inference import Floats
from tierce._features.synthesis.looks import share_for_noise
from tierce._features.synthesis.shares import count_variance
from tierce._privacy.filter import PrivacyFilter
from tierce._privacy.plans.histogram import Axis, Histogram
from tierce._schema.columns import Ordered

_PIECES, _MOST_IN_A_CELL = 2048, 1024
_MOST_HEAPS = 48
_LEAST_HEAP = 1 / 200  # of the rows
_SCAN_NOISE = 1 / 150  # of the rows
# Of the column's share: for the first scan, and for all of them.
_LEAST_SCAN, _MOST_SCAN, _MOST_SHARE = Fraction(1, 20), Fraction(1, 14), Fraction(3, 10)
_FALSE_ALARM = 0.1  # in a scan. One costs only a closer look
_TALLER = 3  # times the pieces beside it
_WIDE = 32
_MARGIN = 2.5  # times the next look's threshold, since a tall piece may hold several heaps
_USUAL_CODES = [
    sign * code
    for digits in range(2, 10)
    for code in (*(10**digits - less for less in (1, 2, 3)), *(int(d * digits) for d in "78"))
    for sign in (1, -1)
] + list(range(-9, 0))


def find_heaps(
    privacy: PrivacyFilter, name: str, starts: Starts, counts: Floats, rows: float, own: Fraction
) -> dict[int, float]:
    """Each heap's code, and the most rows it may have. It spends a part of `own`, or none."""
    column = privacy.schema.columns[name]
    assert isinstance(column, Ordered)
    # A small share buys less under Laplace noise, whose tails are longer too.
    least, most = own * _LEAST_SCAN, own * _MOST_SCAN * (1 + privacy.is_pure)
    share = min(max(share_for_noise(privacy, rows * _SCAN_NOISE), least), most)
    z, left = tail_quantile(_FALSE_ALARM / _PIECES, privacy.is_pure), own * _MOST_SHARE
    enough = max(z * count_variance(privacy, share) ** 0.5, _LEAST_HEAP * rows)
    cells = np.array([starts, np.diff(starts, append=column.size)])
    cells = cells[:, (counts > enough) & (_values(column, *cells) > 2)]
    heaps: dict[int, float] = {}
    while cells.size and share:
        left -= share
        starts = _in_pieces(column, *cells)
        plan = Histogram((Axis(name, np.append(starts, column.size)),))
        answer = privacy.noisy_sum(plan, share, "values that many rows share in one column")
        counts, widths = answer.values[:-1], np.diff(starts, append=column.size)
        excess = _excess(cells, starts, counts)
        enough = max(z * answer.variance**0.5, _LEAST_HEAP * rows)
        tall = np.argsort(-excess, kind="stable")[: _MOST_HEAPS - len(heaps)]
        tall = np.sort(tall[excess[tall] > enough])
        codes, values = multiples(column, starts[tall], widths[tall], column.stride)
        most_rows = counts[tall] + 2 * answer.variance**0.5
        heaps.update(zip(codes[values == 1].tolist(), most_rows[values == 1], strict=True))
        tall = tall[values > 1]
        cells = np.array([starts[tall], widths[tall]])
        if tall.size:
            rounds = math.ceil(math.log(values.max()) / math.log(_pieces(len(tall))))
            wanted = share_for_noise(privacy, counts[tall].min() / (_MARGIN * z))
            share = min(max(wanted, most / 2), left / rounds)
    return heaps


def usual_codes(column: Ordered, starts: Starts, counts: Floats, noise: Floats) -> list[int]:
    """Codes such as 999 and -9, in the cells that stand clear of the noise and of their neighbours.
    Giving each a cell finds heaps too small for a scan, and costs nothing."""
    if column.type not in ("integer", "number") or (unit := 1 / column.tick) < 1:
        return []
    widths = np.diff(starts, append=column.size)
    densities = np.pad(np.where(widths > 1, counts / widths, 0), 1)
    # A tail thins out away from zero, so the neighbour on that side says little.
    inner = np.where(starts >= -column.first, densities[:-2], densities[2:])
    outer = np.where(starts >= -column.first, densities[2:], densities[:-2])
    stands_out = counts > 3 * np.sqrt(noise) + widths * np.maximum(inner, 2 * outer)
    codes = [code * int(unit) - column.first for code in _USUAL_CODES]
    inside = [code for code in codes if 0 <= code < column.size]
    cells = np.searchsorted(starts, inside, side="right") - 1
    return [code for code, cell in zip(inside, cells, strict=True) if stands_out[cell]]


def stand_out(noisy: Floats, noise: Floats, densities: Floats, sizes: Floats) -> NDArray[np.bool_]:
    """Which cells clearly hold several times the rows that the cells around them suggest."""
    around = _running_median(densities, 5)
    # Heaps side by side would hide each other, so a wide cell close by is a measure too.
    wide = np.where(sizes >= _WIDE * sizes.min(), densities, -1)
    beside = sliding_window_view(np.pad(wide, 3, mode="edge"), 7).max(axis=1)
    around = np.where(beside < 0, around, np.minimum(around, _TALLER * beside))
    # Rows past a bound are counted at it, so a heap there needs less evidence.
    z = np.full(len(noisy), 3.6)
    z[[0, -1]] = 3.0
    found: NDArray[np.bool_] = noisy - _TALLER * around * sizes > z * np.sqrt(noise)
    return found


def _values(column: Ordered, starts: Starts, widths: Starts) -> Starts:
    return multiples(column, starts, widths, column.stride)[1]


def _pieces(cells: int) -> int:
    return min(max(_PIECES // cells, 16), _MOST_IN_A_CELL)


def _in_pieces(column: Ordered, starts: Starts, widths: Starts) -> Starts:
    pieces, cuts = _pieces(len(starts)), []
    for start, width in zip(starts.tolist(), widths.tolist(), strict=True):
        step = -(-width // (pieces * column.stride)) * column.stride
        cuts += [*range(start, start + width, step), start + width]
    return with_cuts(column, np.zeros(1, np.int64), cuts)


def _excess(cells: Starts, starts: Starts, counts: Floats) -> Floats:
    """How far each piece of these cells stands above those beside it."""
    excess = np.zeros(len(starts))
    for first, end in np.searchsorted(starts, [cells[0], cells[0] + cells[1]]).T:
        own = counts[first:end]
        around = _running_median(own, 9) if len(own) > 8 else own.min()
        excess[first:end] = own - _TALLER * np.maximum(around, 0)
    return excess


def _running_median(values: Floats, width: int) -> Floats:
    """SciPy 1.15's `median_filter` corrupts memory on short arrays."""
    windows = sliding_window_view(np.pad(values, width // 2, mode="reflect"), width)
    medians: Floats = np.median(windows, axis=1)
    return medians
