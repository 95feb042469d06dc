"""A design's values, as the fewer numbers that they are made of.

A category with a hundred levels is a hundred values of a design, and more with its interactions.
It is read and held as one code, and its indicators are worked out as they are needed.
"""

from collections.abc import Sequence
from typing import NamedTuple

from tierce._relations.dialects.base import Dialect, listed
from tierce._relations.scalar import Call, Constant, Scalar, call, number, only_if


class Product(NamedTuple):
    """A value is one part, or else 1, where other parts have these codes. Elsewhere it is 0."""

    part: int | None
    codes: list[tuple[int, int]]


class Parts:
    """Some numbers, and then each category's code: the place of its level, from 1, among those that
    have an indicator, or else 0. A row's values are all finite just if its parts are."""

    def __init__(self, values: Sequence[Scalar]) -> None:
        factors = [_factors(value) for value in values]
        self._numbers = list(dict.fromkeys(each for numbers, _ in factors for each in numbers))
        self._levels: dict[Scalar, dict[Constant, int]] = {}
        self.products = [
            Product(
                self._numbers.index(numbers[0]) if numbers else None,
                [self._code(*each) for each in levels],
            )
            for numbers, levels in factors
        ]

    def __len__(self) -> int:
        return len(self._numbers) + len(self._levels)

    def sql(self, dialect: Dialect) -> list[str]:
        parts = [dialect.numbered(each).sql for each in self._numbers]
        for category, levels in self._levels.items():
            value, known = dialect.sql(category), listed(map(dialect.sql, levels))
            code = f"coalesce(list_position([{known}], {value}), 0)"
            parts.append(f"CASE WHEN {value} IS NOT NULL THEN {code} END")
        return parts

    def _code(self, category: Scalar, level: Constant) -> tuple[int, int]:
        levels = self._levels.setdefault(category, {})
        part = len(self._numbers) + list(self._levels).index(category)
        return part, levels.setdefault(level, len(levels) + 1)


def _factors(value: Scalar) -> tuple[list[Scalar], list[tuple[Scalar, Constant]]]:
    """At most one number, and the category and level of each indicator that multiplies it."""
    match value:
        case Call("case", (Call("=", (category, Constant() as level)) as test, *_)):
            indicator = call("case", test, 1, only_if(call("not", test), number(0)))
            if level.value is not None and value == indicator:
                return [], [(category, level)]
        case Call("*", (left, right)):
            (first, first_levels), (second, second_levels) = _factors(left), _factors(right)
            if len(first) + len(second) <= 1:
                return first + second, first_levels + second_levels
    return [value], []
