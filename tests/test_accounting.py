import math

import pytest

from tierce import InputError
from tierce.accounting import (
    Cost,
    epsilon_for_rho,
    for_group,
    parallel,
    rho_for_epsilon,
    sequential,
)


def test_sums_are_exact():
    assert sequential([Cost(epsilon=0.1, delta=1e-7)] * 10) == Cost(epsilon=1, delta=1e-6)
    assert sequential([Cost(rho=0.1)] * 3) == Cost(rho=0.3)
    assert sequential([]) == Cost(epsilon=0)


def test_parallel_releases_cost_their_dearest_parts():
    parts = [Cost(epsilon=0.2, delta=3e-9), Cost(epsilon=1), Cost(epsilon=0.5, delta=1e-9)]
    assert parallel(parts, parts_per_unit=1) == Cost(epsilon=1, delta=3e-9)
    assert parallel(parts, parts_per_unit=2) == Cost(epsilon=1.5, delta=4e-9)
    assert parallel(parts, parts_per_unit=9) == sequential(parts)


def test_groups():
    assert for_group(Cost(rho=0.5), 3) == Cost(rho=4.5)
    assert for_group(Cost(epsilon=0.5), 3) == Cost(epsilon=1.5)
    group = for_group(Cost(epsilon=1, delta=1e-9), 4)
    assert group.epsilon == 4
    assert group.delta == pytest.approx(1e-9 * sum(map(math.exp, range(4))), rel=1e-10, abs=0)
    assert for_group(Cost(epsilon=1, delta=1e-9), 10**9).delta == 1


def test_conversions():
    assert rho_for_epsilon(1, 1e-9) == pytest.approx(0.014973, abs=1e-6)
    assert epsilon_for_rho(0.014973, 1e-9) == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize(
    "call",
    [
        lambda: sequential([Cost(epsilon=1), Cost(rho=1)]),
        lambda: Cost(epsilon=1, rho=1),
        lambda: Cost(epsilon=-1),
        lambda: for_group(Cost(rho=1, delta=1e-9), 2),
        lambda: for_group(Cost(rho=1), 0),
        lambda: epsilon_for_rho(1, 0),
    ],
)
def test_what_has_no_answer_is_refused(call):
    with pytest.raises(InputError):
        call()
