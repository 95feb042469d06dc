"""How large and how fine a number can be, from its expression alone.

PostgreSQL raises where IEEE arithmetic would overflow or underflow. An operation is written plainly
only where these bounds show that it cannot.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

_LARGEST, _FINEST, _DIGITS = 1023, -1074, 55


class Size(NamedTuple):
    """The number is null, or a multiple of 2^`grain` that is at most 2^`top` in size.
    If `top` is infinite, it may also be an infinity or NaN."""

    top: float = math.inf
    grain: float = _FINEST
    is_constant: bool = False  # and not 0, so it is at least 2^(`top` - 1)
    low: float = -math.inf  # these two are known only of constants, and of what is clamped
    high: float = math.inf

    @property
    def least(self) -> float:
        return self.top - 1 if self.is_constant else self.grain

    @property
    def is_safe(self) -> bool:
        return self.top <= _LARGEST and self.grain >= _FINEST


ANY = Size()
WHOLE = Size(64, 0)


def of_constant(value: float | None) -> Size:
    if value is None:
        return Size(0, 0, low=math.inf, high=-math.inf)
    grain = 1 - value.as_integer_ratio()[1].bit_length()
    return Size(math.frexp(value)[1], grain, bool(value), value, value)


def of_constants(values: Iterable[object]) -> Size:
    return either(
        [of_constant(None), *(of_constant(v) for v in set(values) if isinstance(v, float))]
    )


def either(sizes: Sequence[Size]) -> Size:
    tops, grains, _, lows, highs = zip(*sizes, strict=True)
    return Size(max(tops), min(grains), False, min(lows), max(highs))


def if_exact(operator: str, sizes: Sequence[Size]) -> Size:
    """The size that the result would have if floats had no limit on their range."""
    a, b = sizes[0], sizes[-1]
    match operator:
        case "+" | "-":
            # Digits far below those of a constant are rounded away.
            kept = [size.top - _DIGITS for size in sizes if size.is_constant]
            return Size(max(a.top, b.top) + 1, max([min(a.grain, b.grain), *kept]))
        case "*":
            return Size(a.top + b.top, a.grain + b.grain)
        case "/":
            return Size(a.top - b.least, a.least - b.top - _DIGITS)
        case "%" | "abs":
            return Size(*either(sizes)[:2])
        case "coalesce" | "least" | "greatest":
            return either(sizes)
        case "case":
            return either([*sizes[1::2], b])
        case "floor" | "ceil" | "trunc" | "round":
            return Size(max(a.top, 0) + 1, 0)
        case "sqrt":
            return Size(a.top / 2, a.grain / 2 - _DIGITS)
        case "ln" | "log10" | "log2":
            return Size(11 if a.top <= _LARGEST else math.inf, -2 * _DIGITS)
        case "half octaves":
            return Size(12 if a.top <= _LARGEST else math.inf, 0)
        case "sign":
            return Size(1 if a.top <= _LARGEST else math.inf, 0)
        case "exp" if a.top < 9:
            return Size(top := 1.5 * 2**a.top + 1, -top - _DIGITS)
        case "erfc" if a.top < 4:
            return Size(2, -1.5 * 4**a.top - 2 * _DIGITS)
        case "round even" | "length" | "year" | "month" | "day" | "day of year" | "week":
            return WHOLE
    return Size(math.inf, -math.inf)


def as_float(size: Size) -> Size:
    top = size.top if size.top <= _LARGEST else math.inf
    return size._replace(top=top, grain=max(size.grain, _FINEST))
