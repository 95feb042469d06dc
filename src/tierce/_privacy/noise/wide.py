"""Exact samplers for many draws at once, at scales too wide for one of `bulk`'s tables.

Write a draw's magnitude as k = q m + r, with m a power of two and 0 <= r < m. Its weight
exp(-linear k - square k^2) is the weight of q m times exp(-x), where x = linear r + square r (2 q m
+ r) is at least 0. So q comes from `bulk`, whose table is m times shorter, r is uniform, and the
pair is kept with probability exp(-x). What is kept has exactly the distribution of `scalar`.

Nearly always x <= 1 / `RARELY`. The first coin of `scalar.small_exp`, of bias x, is then two coins
that must both succeed, of biases 1 / `RARELY` and `RARELY` x. If it fails the pair is kept. So the
first of the two is tossed for all pairs at once, and few are left to settle one by one.
"""

import math
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from tierce._privacy.noise import bulk, entropy, scalar

RARELY = 256  # it divides 256, since a byte tosses that coin
MOST_BITS = 40  # of r
_BATCH = 1 << 17


def draw(shape: bulk.Shape, count: int, bits: int) -> NDArray[np.int64]:
    """With m = 2^bits."""
    noise, filled = np.empty(count, np.int64), 0
    while filled < count:
        kept = _kept(shape, min(_BATCH, 2 * (count - filled) + 16), bits)[: count - filled]
        noise[filled : filled + len(kept)] = kept
        filled += len(kept)
    return noise


def _kept(shape: bulk.Shape, tries: int, bits: int) -> NDArray[np.int64]:
    """About half as many draws as tries."""
    step = 1 << bits
    coarse = bulk.Shape(shape.linear * step, shape.square * step * step)
    quotients = bulk.draw(coarse, tries)
    quotients = quotients[quotients >= 0]  # and not their sizes, among which 0 has half its weight
    count = len(quotients)
    if int(quotients.max(initial=0)) >> (62 - bits):
        raise OverflowError("The noise is past 64 bits.")
    remainders = (entropy.random_words(count) & np.uint64(step - 1)).astype(np.int64)
    is_usual = quotients <= _most_usual(coarse)
    coins = np.frombuffer(entropy.random_bytes(count), np.uint8) < 256 // RARELY
    is_kept = is_usual & ~coins
    for at in np.flatnonzero(~is_kept):
        q, r = int(quotients[at]), int(remainders[at])
        x = Fraction(shape.linear * r + shape.square * r * (2 * q * step + r))
        is_kept[at] = (
            _after_coin(x) if is_usual[at] else scalar.bernoulli_exp(*x.as_integer_ratio())
        )
    magnitudes, is_negative = quotients * step + remainders, entropy.random_bits(count) == 1
    is_kept &= ~is_negative | (magnitudes > 0)  # a negative zero would count zero twice
    return np.where(is_negative, -magnitudes, magnitudes)[is_kept]


def _most_usual(coarse: bulk.Shape) -> int:
    """The largest q at which x <= 1 / `RARELY` whatever r is, or -1."""
    if (room := Fraction(1, RARELY) - coarse.linear - coarse.square) < 0:
        return -1
    return min(math.floor(room / (2 * coarse.square)), 2**62) if coarse.square else 2**62


def _after_coin(x: Fraction) -> bool:
    top, bottom = x.as_integer_ratio()
    return entropy.below(bottom) >= RARELY * top or scalar.small_exp(top, bottom, first_toss=2)
