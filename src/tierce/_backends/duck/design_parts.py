"""A design's values, as the fewer numbers that they are made of.

A category with a hundred levels is a hundred values of a design, and more with its interactions.
It is read and held as one code, and its indicators are worked out as they are needed.
"""

from collections.abc import Sequence
from typing import NamedTuple

from tierce._backends.streaming.evaluator import Evaluator, arrow_columns
from tierce._backends.streaming.key_index import Key
from tierce._backends.streaming.values import Batch, Values
from tierce._relations.dialects.duck import DuckDialect
from tierce._relations.scalar import Call, Constant, Scalar, Value, call, number, only_if, refs_in


class Product(NamedTuple):
    """A value is one part, or else 1, where other parts have these codes. Elsewhere it is 0."""

    part: int | None
    codes: list[tuple[int, int]]


class Parts:
    """Some numbers, and then each category's code: the place of its level among those that have an
    indicator, or else their number. A row's values are all finite just if its parts are."""

    def __init__(self, values: Sequence[Scalar]) -> None:
        factors = [_factors(value) for value in values]
        self._numbers = list(dict.fromkeys(each for numbers, _ in factors for each in numbers))
        self._levels: dict[Scalar, dict[Value, int]] = {}
        self.products = [
            Product(
                self._numbers.index(numbers[0]) if numbers else None,
                [self._code(*each) for each in levels],
            )
            for numbers, levels in factors
        ]
        self._keys = [(each, Key(own, each.type, len(own))) for each, own in self._levels.items()]

    def __len__(self) -> int:
        return len(self.scalars)

    @property
    def scalars(self) -> list[Scalar]:
        return [*self._numbers, *self._levels]

    def on(self, batch: Batch, evaluator: Evaluator) -> list[Values]:
        plain = [each for each in self._numbers if each.type != "text"]
        wanted = [*plain, *self._levels]
        found = dict(zip(wanted, evaluator.values(batch, wanted), strict=True))
        numbers = [
            _hashed(each, batch, evaluator) if each.type == "text" else found[each]
            for each in self._numbers
        ]
        return numbers + [
            Values(key.find(found[category]), found[category].valid) for category, key in self._keys
        ]

    def _code(self, category: Scalar, level: Value) -> tuple[int, int]:
        levels = self._levels.setdefault(category, {})
        part = len(self._numbers) + list(self._levels).index(category)
        return part, levels.setdefault(level, len(levels))


def _hashed(text: Scalar, batch: Batch, evaluator: Evaluator) -> Values:
    select = f"SELECT {DuckDialect().numbered(text).sql} FROM batch"
    found = evaluator.query(select, arrow_columns(batch, refs_in(text)))
    return Values.from_arrow(found[0].combine_chunks())


def _factors(value: Scalar) -> tuple[list[Scalar], list[tuple[Scalar, Value]]]:
    """At most one number, and the category and level of each indicator that multiplies it."""
    match value:
        case Call("case", (Call("=", (category, Constant(level))) as test, *_)):
            indicator = call("case", test, 1, only_if(call("not", test), number(0)))
            if level is not None and value == indicator:
                return [], [(category, level)]
        case Call("*", (left, right)):
            (first, first_levels), (second, second_levels) = _factors(left), _factors(right)
            if len(first) + len(second) <= 1:
                return first + second, first_levels + second_levels
    return [value], []
