"""The chance that one unit's own key is released, from the exact distributions."""

from fractions import Fraction

import mpmath
import pytest

from tierce._core.accounting.costs import Cost
from tierce._core.noise import primitives

mpmath.mp.dps = 40


def exact_tail(cost, rows, start):
    """P(noise >= start), by summing the weights."""
    amount = mpmath.mpf(cost.amount.numerator) / cost.amount.denominator
    if cost.measure == "epsilon":
        reach, exponent = int(80 * rows / amount), lambda x: -abs(x) * amount / rows
    else:
        reach, exponent = int(12 * rows / amount**0.5), lambda x: -x * x * amount / rows**2
    weights = {x: mpmath.exp(exponent(x)) for x in range(-reach - 5, reach + 5)}
    return sum(w for x, w in weights.items() if x >= start) / sum(weights.values())


@pytest.mark.parametrize("rows", [1, 4])
@pytest.mark.parametrize("delta", [Fraction(1, 10**9), Fraction(1, 50)], ids=str)
@pytest.mark.parametrize(
    ("measure", "amount"),
    [("epsilon", "1/10"), ("epsilon", "5"), ("rho", "1/1000"), ("rho", "1/2"), ("rho", "30")],
)
def test_a_units_own_keys_pass_with_chance_at_most_delta(measure, amount, delta, rows):
    cost = Cost(measure, Fraction(amount), delta)
    threshold = primitives.threshold(rows, cost)
    for keys in range(1, rows + 1):
        assert keys * exact_tail(cost, rows, threshold - (rows - keys + 1)) <= float(delta)
    # Nor is it much higher than it must be.
    assert rows * exact_tail(cost, rows, int(0.85 * (threshold - rows)) - 1) > float(delta)


def test_singletons_pass_at_the_exact_rate_and_keys_come_sorted():
    cost, keys = Cost("epsilon", Fraction(1), Fraction(1, 20)), 100_000
    found = primitives.common_keys({(-key,): 1 for key in range(keys)}, 1, cost)
    expected = keys * float(exact_tail(cost, 1, primitives.threshold(1, cost) - 1))
    assert abs(len(found) - expected) < 4 * expected**0.5 < expected / 5
    assert list(found) == sorted(found)


def test_no_keys_give_none():
    assert primitives.common_keys({}, 1, Cost("rho", Fraction(1), Fraction(1, 100))) == {}
