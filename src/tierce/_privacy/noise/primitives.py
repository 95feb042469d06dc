"""The mechanisms that every release is made of.

Each takes exact integers, their sensitivity and a cost, and works out its own noise. These calls
are what the replay harness records, so the filter must reach them through this module.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from fractions import Fraction
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from tierce._privacy.accounting.costs import Cost
from tierce._privacy.noise import bulk, runs, scalar, tails, wide

Integers = NDArray[Any]  # int64 or, where that could overflow, Python integers as objects
Key = TypeVar("Key", bound=tuple[Any, ...])

_MAX_TABLE_ENTRIES = 1 << 22
_ENTRIES_PER_SCALAR_DRAW = 12  # what one costs in the other's time
_OBJECTS_AT_ONCE = 1 << 14  # Python's integers take five times the memory
_COARSE_BITS = 16  # a table for `wide` has from 2^15 to 2^16 entries


def laplace(values: Integers, l1_sensitivity: int, epsilon: Fraction) -> Integers:
    """Add discrete Laplace noise to each value.

    Assumes that neighbours' values differ by at most `l1_sensitivity` in L1 norm.
    Guarantees epsilon-DP: a shift by d changes an outcome's log-probability by at most d / scale.
    """
    scale = laplace_scale(l1_sensitivity, epsilon)
    shape = bulk.Shape(linear=1 / scale, square=Fraction(0))
    return _add(values, shape, math.ceil(45 * scale), lambda: scalar.laplace(scale))


def gaussian(values: Integers, squared_l2_sensitivity: int, rho: Fraction) -> Integers:
    """Add discrete Gaussian noise to each value.

    Assumes that neighbours' values differ by at most `squared_l2_sensitivity` in squared L2 norm.
    Guarantees rho-zCDP, as the continuous Gaussian does (Canonne, Kamath and Steinke 2020).
    """
    variance = gaussian_variance(squared_l2_sensitivity, rho)
    shape = bulk.Shape(linear=Fraction(0), square=1 / (2 * variance))
    entries = math.isqrt(math.ceil(90 * variance))
    return _add(values, shape, entries, lambda: scalar.gaussian(variance))


def exponential(scores: Integers, sensitivity: int, epsilon: Fraction) -> int:
    """Pick an index, with probability proportional to exp(epsilon * score / (2 sensitivity)).

    Assumes that each score differs by at most `sensitivity` between neighbours.
    Guarantees epsilon-DP. The outcomes' privacy losses also lie in an interval of length epsilon,
    which gives (epsilon^2 / 8)-zCDP (Cesar and Rogers 2020).
    """
    _require_positive(sensitivity, epsilon)
    exact: Sequence[int] = _require_integers(scores).tolist()
    return scalar.softmax_index(exact, epsilon / (2 * sensitivity))


def exponential_one_way(scores: Integers, sensitivity: int, epsilon: Fraction) -> int:
    """`exponential` without the factor 2, and with the same guarantees.

    Assumes monotone scores: adding a unit lowers none, and raises each by at most `sensitivity`.
    """
    _require_positive(sensitivity, epsilon)
    return scalar.softmax_index(_require_integers(scores).tolist(), epsilon / sensitivity)


def common_keys(counts: Mapping[Key, int], l1_sensitivity: int, cost: Cost) -> dict[Key, int]:
    """Partition selection on counts of rows: the keys whose count is above m and whose noisy count
    reaches `threshold`, in order, with those noisy counts.

    Assumes that a unit has at most m = `l1_sensitivity` rows, each under one key.
    Guarantees that a key which one unit alone holds is never released, since its count is at most
    m. Guarantees `cost` too: (epsilon, delta)-DP with Laplace noise, or delta-approximate rho-zCDP
    with Gaussian. But for a chance delta, which depends on their own noise alone, no key that the
    added unit lifts above m reaches the threshold. The output is then a function of the noisy
    counts of the keys that are above m on both tables.
    """
    least, keys = threshold(l1_sensitivity, cost), list(counts)
    exact = _require_integers(np.array(list(counts.values()) or np.arange(0)))
    noisy = noise_by_key(keys, exact, l1_sensitivity, cost)
    released = np.flatnonzero((exact > l1_sensitivity) & (noisy >= least))
    return dict(sorted((keys[at], int(noisy[at])) for at in released))


def exponential_each(
    choices: Iterable[runs.Runs], sensitivity: int, epsilon: Fraction, prior: runs.Prior = runs.FLAT
) -> NDArray[np.int64]:
    """The exponential mechanism on each choice. The choices' ranges and the prior are public.

    Assumes that if neighbours' scores differ by at most d_i on choice i, the d_i add up to at most
    `sensitivity`. Choice i then costs epsilon d_i / sensitivity, so `exponential`'s guarantees hold
    for all choices together.
    """
    _require_positive(sensitivity, epsilon)
    rate = epsilon / (2 * sensitivity)
    return np.array([runs.draw(choice, rate, prior) for choice in choices], dtype=np.int64)


def noise_by_key(keys: Sequence[Key], weights: Integers, sensitivity: int, cost: Cost) -> Integers:
    """Laplace or Gaussian noise, by the cost's measure, on the weights of keys that are not public.

    Nothing may be shown of a key that is under its threshold, which the cost's delta pays for.
    The keys are here for replay, which pairs the neighbours' weights by them.
    """
    if cost.measure == "epsilon":
        return laplace(weights, sensitivity, cost.amount)
    return gaussian(weights, sensitivity**2, cost.amount)


def top_key(
    keys: Sequence[Key], counts: Integers, considered: int, epsilon: Fraction, delta: Fraction
) -> Key | None:
    """A key with a high count, or None if no key stands out (Durfee and Rogers 2019).

    Assumes that a unit adds at most 1 to each count. The options are the `considered` keys with the
    highest counts above 1, and None, which scores a lead more than the cut-off. The cut-off is the
    next count, or 1 if that is more.

    Guarantees that a key which one unit alone holds is never picked, since it is no option.
    Guarantees (epsilon, delta)-DP and delta-approximate (epsilon^2 / 8)-zCDP too. A key that is an
    option on one neighbour only is at most 1 above the cut-off there, whether it overtook another
    or gained its second holder. So it is at least the lead, less 1, below None, and all such keys
    together win with chance at most delta. Otherwise this is the exponential mechanism on monotone
    scores: a unit lowers no count, nor the cut-off, and raises each by at most 1.
    """
    _require_positive(considered, epsilon)
    order = np.argsort(-_require_integers(counts), kind="stable")[: considered + 1]
    scores = [count for count in counts[order].tolist() if count > 1]
    cut_off = scores.pop() if len(scores) > considered else 1
    at = scalar.softmax_index([*scores, cut_off + top_lead(considered, epsilon, delta)], epsilon)
    return keys[int(order[at])] if at < len(scores) else None


def top_lead(considered: int, epsilon: Fraction, delta: Fraction) -> int:
    return 1 + math.ceil((math.log(considered / delta) + 1e-6) / epsilon)


def threshold(l1_sensitivity: int, cost: Cost) -> int:
    """For `common_keys`. A key that a unit lifts above m, by giving it r of its m rows, has a count
    of at most m + r. Such a key passes with chance at most delta r / m, which adds up to delta over
    the unit's keys. The threshold makes that so for r = 1 and r = m. It follows for the r between,
    since the noise's upper tail is convex."""
    _require_positive(most := l1_sensitivity, cost.delta)
    return most + max(r + tail_quantile(most, cost, cost.delta * r / most) for r in (1, most))


def tail_quantile(sensitivity: int, cost: Cost, chance: Fraction) -> int:
    """A level that the noise of `noise_by_key` reaches with at most this chance."""
    if cost.measure == "epsilon":
        return tails.laplace_quantile(laplace_scale(sensitivity, cost.amount), chance)
    return tails.gaussian_quantile(gaussian_variance(sensitivity**2, cost.amount), chance)


def laplace_scale(l1_sensitivity: int, epsilon: Fraction) -> Fraction:
    _require_positive(l1_sensitivity, epsilon)
    return l1_sensitivity / epsilon


def gaussian_variance(squared_l2_sensitivity: int, rho: Fraction) -> Fraction:
    _require_positive(squared_l2_sensitivity, rho)
    return squared_l2_sensitivity / (2 * rho)


def _add(values: Integers, shape: bulk.Shape, entries: int, draw: Callable[[], int]) -> Integers:
    count = _require_integers(values).size
    affordable, bits = _ENTRIES_PER_SCALAR_DRAW * count, entries.bit_length() - _COARSE_BITS
    if entries <= min(_MAX_TABLE_ENTRIES, affordable):
        noise: Integers = bulk.draw(shape, count)
    elif affordable >> _COARSE_BITS and bits <= wide.MOST_BITS:
        noise = wide.draw(shape, count, bits)
    else:
        noise = np.array([draw() for _ in range(count)], dtype=object)
    return _sum_of(noise, values.ravel()).reshape(values.shape)


def _sum_of(noise: Integers, values: Integers) -> Integers:
    """The result's type follows from the noisy values alone, not from the route taken."""
    if values.dtype != object and _within(values, 2**62) and _within(noise, 2**62):
        return noise.astype(np.int64, copy=False) + values.astype(np.int64, copy=False)
    noisy = np.empty(len(values), np.int64)
    for start in range(0, len(values), _OBJECTS_AT_ONCE):
        own = slice(start, start + _OBJECTS_AT_ONCE)
        if not _within(part := noise[own].astype(object) + values[own].astype(object), 2**63):
            noisy = noisy.astype(object, copy=False)
        noisy[own] = part
    return noisy


def _within(values: Integers, bound: int) -> bool:
    return not values.size or (-bound <= int(values.min()) and int(values.max()) < bound)


def _require_integers(values: Integers) -> Integers:
    if values.dtype.kind in "iu" or (
        values.dtype == object and all(type(value) is int for value in values.flat)
    ):
        return values
    raise TypeError("Noise is added to integers only: a float's low bits would show through.")


def _require_positive(sensitivity: int, cost: Fraction) -> None:
    if type(sensitivity) is not int or not isinstance(cost, Fraction):
        raise TypeError("A sensitivity is an int and a cost is a Fraction.")
    if sensitivity <= 0 or cost <= 0:
        raise ValueError("A sensitivity and a cost are above zero.")
