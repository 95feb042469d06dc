"""Adding many small tables into a few larger ones, so that a row needs fewer look-ups."""

import math
from collections.abc import Sequence

import numpy as np

from tierce._features.synthesis.model import Factor

_MOST_CELLS = 1 << 14  # a larger table would not stay in the processor's cache


def merged(factors: Sequence[Factor], last: int, sizes: Sequence[int], rows: int) -> list[Factor]:
    """Factors with the same sum, for looking up about so many rows. All have the variable `last`,
    and the new ones have it as their last."""
    most = min(rows, _MOST_CELLS)

    def cells(scope: set[int]) -> int:
        return math.prod(sizes[variable] for variable in scope)

    groups: list[tuple[set[int], list[Factor]]] = []
    for factor in sorted(factors, key=lambda each: -each.log_values.size):
        own = {variable for variable in factor.scope if sizes[variable] > 1} | {last}
        fitting = (each for each in groups if own <= each[0] or cells(own | each[0]) <= most)
        if group := min(fitting, key=lambda each: cells(own - each[0]), default=None):
            group[0].update(own)
            group[1].append(factor)
        else:
            groups.append((own, [factor]))
    return [_sum(members, (*sorted(scope - {last}), last), sizes) for scope, members in groups]


def _sum(factors: list[Factor], scope: tuple[int, ...], sizes: Sequence[int]) -> Factor:
    total = np.zeros([sizes[variable] for variable in scope])
    for each in factors:
        places = [scope.index(v) if v in scope else -1 for v in each.scope]
        shape = [sizes[v] if v in each.scope else 1 for v in scope]
        total += each.log_values.transpose(np.argsort(places)).reshape(shape)
    return Factor(scope, total)
