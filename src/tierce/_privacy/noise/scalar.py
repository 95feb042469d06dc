"""Exact samplers, one draw at a time on Python integers: the reference, and good at any scale.

The methods are those of Canonne, Kamath and Steinke, "The Discrete Gaussian for Differential
Privacy" (2020). Given uniform bits, each draw has exactly the stated distribution.
"""

from collections.abc import Sequence
from fractions import Fraction
from math import isqrt

from tierce._privacy.noise import entropy


def bernoulli_exp(numerator: int, denominator: int) -> bool:
    """True with probability exp(-numerator / denominator), for a ratio of at least 0."""
    whole, rest = divmod(numerator, denominator)
    return all(small_exp(1, 1) for _ in range(whole)) and small_exp(rest, denominator)


def small_exp(numerator: int, denominator: int, first_toss: int = 1) -> bool:
    """`bernoulli_exp` for a ratio x of at most 1, given that any earlier tosses succeeded."""
    # Toss coins of bias x/1, x/2, ... For x <= 1, the first k all succeed with probability
    # x^k / k!, so the first failure is on an odd toss with probability exp(-x).
    toss = first_toss
    while entropy.below(denominator * toss) < numerator:
        toss += 1
    return toss % 2 == 1


def laplace(scale: Fraction) -> int:
    """An integer k with probability proportional to exp(-|k| / scale)."""
    period = scale.numerator
    while True:
        # The remainder and quotient of a geometric variable are independent.
        remainder = entropy.below(period)
        if not small_exp(remainder, period):
            continue
        quotient = 0
        while small_exp(1, 1):
            quotient += 1
        magnitude = (quotient * period + remainder) // scale.denominator
        if entropy.below(2):
            return magnitude
        if magnitude:  # a negative zero would count zero twice
            return -magnitude


def gaussian(variance: Fraction) -> int:
    """An integer k with probability proportional to exp(-k^2 / (2 variance))."""
    top, bottom = variance.as_integer_ratio()
    scale = isqrt(top // bottom) + 1
    while True:
        # The ratio of the two densities is exp(-(|k| - variance / scale)^2 / (2 variance)).
        proposal = laplace(Fraction(scale))
        gap = abs(proposal) * bottom * scale - top
        if bernoulli_exp(gap * gap, 2 * top * bottom * scale * scale):
            return proposal


def softmax_index(scores: Sequence[int], rate: Fraction) -> int:
    """An index i with probability proportional to exp(rate * scores[i])."""
    best = max(scores)
    top, bottom = rate.as_integer_ratio()
    while True:
        index = entropy.below(len(scores))
        if bernoulli_exp((best - scores[index]) * top, bottom):
            return index
