"""What the dialects share. Only constants come from users, and they are quoted here.

In every dialect, NaN equals itself and is above all other numbers, `least` and `greatest` skip
nulls, and texts are compared by their bytes. A zero divisor, a root or logarithm that is undefined,
and a date outside the years 1 to 9999 give null. `tests/backends` checks each dialect for all this.
"""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, reduce
from itertools import count
from typing import ClassVar

import numpy as np

from tierce._relations.dialects import sizes
from tierce._relations.dialects.sizes import ANY, Size
from tierce._relations.scalar import (
    HALF_OCTAVE_SLACK,
    MAX_TEXT,
    UNIT,
    Call,
    Constant,
    Ref,
    Scalar,
    Type,
    call,
)

EPOCH = "DATE '1970-01-01'"
FIRST_DAY, LAST_DAY = -719_162, 2_932_896
# So few digits that no database's parser overflows or underflows.
NUMBER_TEXT = r" *[+-]?([0-9]{1,99}([.][0-9]{0,99})?|[.][0-9]{1,99})([eE][+-]?[0-9]{1,2})? *"
_LOGARITHMS = ("ln", "log10", "log2")
_IS_FINITE = "abs({0}) <= 1.7976931348623157e308"
_ERFC_END = 26  # from here on erfc is under 1e-295, and is taken to be 0
_SHORT = 300  # characters of SQL that are cheaper to repeat than to name


@dataclass(frozen=True)
class Written(Ref):
    """SQL that a backend's own code has written, as an operand."""

    sql: str
    size: Size = ANY


def written(sql: str, kind: Type, size: Size = ANY) -> Written:
    return Written(-1, kind, sql, size)


def name_of(ref: Ref) -> str:
    return f"c{int(ref.number)}".replace("-", "_")


def listed(*parts: Iterable[str]) -> str:
    return ", ".join(part for each in parts for part in each)


def quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


class Dialect(ABC):
    """Writes one statement. It remembers the sizes of the columns that it is told of."""

    types: ClassVar[
        Mapping[str, str]
    ]  # for a plan's three types, and "wide" for integers past 64 bits
    hash_of_text: ClassVar[str]
    can_materialize: ClassVar[bool] = True
    bounds_a_units_work: ClassVar[bool] = False  # as `_relations/effort.py` counts it
    # Whether two scans in a statement see the same rows. A database's view may sample them.
    scans_agree: ClassVar[bool] = False
    date_parts: ClassVar[Mapping[str, str]] = {
        **{name: f"extract({name} FROM {{}})" for name in ("year", "month", "day", "week")},
        "day of year": "extract(doy FROM {})",
    }

    def __init__(self) -> None:
        self._sizes: dict[Ref, Size] = {}
        self._numbers = count()
        # The id in a unit's column. That is the id itself, unless it holds a stored key.
        self.id_in: Callable[[str], Scalar] = lambda column: written(column, UNIT.type)

    def sql(self, scalar: Scalar) -> str:
        return self.write(scalar).sql

    def write(self, scalar: Scalar) -> Written:
        if isinstance(scalar, Written):
            return scalar
        if scalar == UNIT:
            return self.write(self.id_in(name_of(UNIT)))
        if isinstance(scalar, Ref):
            return written(name_of(scalar), scalar.type, self._sizes.get(scalar, ANY))
        if isinstance(scalar, Constant):
            return self._constant(scalar)
        operands = [self.write(each) for each in scalar.operands]
        size = sizes.if_exact(scalar.operator, [each.size for each in operands])
        sql = self._call(scalar, operands, size)
        if bounds := _clamp_of(scalar):
            size = sizes.of_constants(bounds)._replace(grain=size.grain)
        # Spark's parser is slow on brackets.
        is_closed = scalar.type != "boolean" and scalar.operator not in ("+", "-", "*", "/", "%")
        return written(sql if is_closed else f"({sql})", scalar.type, sizes.as_float(size))

    def define(self, ref: Ref, value: Scalar) -> str:
        """`value AS ref`."""
        if ref.type != value.type:
            raise ValueError("A column has the type of its value.")
        value = self.write(value)
        self.expect(ref, value.size)
        return f"{value.sql} AS {name_of(ref)}"

    def expect(self, ref: Ref, size: Size) -> None:
        """Two parts of a plan may use one number, so a size only ever widens."""
        self._sizes[ref] = sizes.either([size, self._sizes.get(ref, size)])

    def key(self, key: Scalar) -> Written:
        """One spelling for each key: which of 0 and -0 came first must not show."""
        if (value := self.write(key)).type != "number":
            return value
        if not value.size.is_safe:
            kept = self._filled(f"CASE WHEN {_IS_FINITE} THEN {{0}} END", [value])
            value = written(f"({kept})", "number", value.size)
        return written(f"({value.sql} + 0)", "number", value.size)

    def numbered(self, value: Scalar) -> Written:
        """A number as it is, and for a text a hash of 52 bits, which differs between systems."""
        if value.type != "text":
            return self.write(value)
        template = f"CASE WHEN {{0}} IS NOT NULL THEN {self.hash_of_text} END"
        return self.number(self._filled(template, [self.write(value)]))

    def whole(self, value: Scalar) -> str:
        """A whole number that the caller has kept within 64 bits."""
        return f"CAST({self.sql(value)} AS BIGINT)"

    def number(self, sql: str, size: Size = sizes.WHOLE) -> Written:
        return written(f"CAST({sql} AS {self.types['number']})", "number", size)

    def total(self, whole: str) -> str:
        """The exact sum of 64-bit integers."""
        return f"sum({whole})"

    def rows(self, select: str) -> str:
        """What goes after FROM."""
        return f"({select}) AS {self.new_name()}"

    def new_name(self) -> str:
        return f"v{next(self._numbers)}"

    def row_id(self, columns: Sequence[str]) -> str:
        """A value that no other row has."""
        return "row_number() OVER ()"

    def text(self, text: str) -> str:
        return f"CAST({quoted(text)} AS {self.types['text']})"

    @abstractmethod
    def matches(self, text: Scalar, pattern: str) -> Written:
        """Whether the whole text fits one of our own patterns."""

    def _constant(self, constant: Constant) -> Written:
        value, kind = constant.value, constant.type
        if isinstance(value, str):
            return written(self.text(value), kind)
        if isinstance(value, float):
            return written(self._double(value), kind, sizes.of_constant(value))
        spelt = f"CAST(NULL AS {self.types[kind]})" if value is None else str(value).upper()
        return written(spelt, kind, sizes.of_constant(None))

    def _double(self, value: float) -> str:
        return f"CAST('{value!r}' AS {self.types['number']})"

    def _call(self, scalar: Call, operands: list[Written], size: Size) -> str:
        parts, operator = [each.sql for each in operands], scalar.operator
        match operator:
            case "and" | "or":
                return f" {operator.upper()} ".join(parts)
            case "coalesce" | "least" | "greatest":
                return f"{operator}({listed(parts)})" if parts[1:] else parts[0]
            case "in":
                unsigned_zero = " + 0" * (operands[0].type == "number")
                return f"{parts[0]}{unsigned_zero} IN ({listed(parts[1:])})"
            case "case":
                branches = map("WHEN {} THEN {}".format, parts[:-1:2], parts[1::2])
                return f"CASE {' '.join(branches)} ELSE {parts[-1]} END"
            case "like":
                pattern = scalar.operands[1]
                assert isinstance(pattern, Constant)
                return self._like(operands[0], str(pattern.value))
            case "erfc":
                return self._filled(self._erfc(), operands)
            case "sign" if size.is_safe:  # on NaN, each database's own function differs
                return self.number(f"sign({parts[0]})").sql
            case "/" | "%" if operands[1].size.is_constant:
                return f" {operator} ".join(parts)
        return self._filled(self._templates[operator], operands)

    @cached_property
    def _templates(self) -> dict[str, str]:
        return self._own_templates()

    def _own_templates(self) -> dict[str, str]:
        """The SQL of each operator, with {0} for its first operand."""
        number, text = self.types["number"], self.types["text"]
        is_number = self.matches(written("{0}", "text"), NUMBER_TEXT).sql
        nearest = f"CASE WHEN abs({{0}}) < 9.2e18 THEN {self._nearest('{0}')} END"
        return {
            **{sign: f"{{0}} {sign} {{1}}" for sign in ("+", "-", "*", "=", "<", "<=")},
            **{name: f"{name}({{0}})" for name in ("abs", "floor", "ceil", "trunc", "exp")},
            **{name: f"CASE WHEN {{0}} > 0 THEN {name}({{0}}) END" for name in _LOGARITHMS},
            **{
                name: _on_dates(f"CAST({sql.format(self._date('{0}'))} AS {number})", "{0}")
                for name, sql in self.date_parts.items()
            },
            **self._slices(),
            "/": "CASE WHEN {1} <> 0 THEN {0} / {1} END",
            "%": "CASE WHEN {1} <> 0 THEN {0} % {1} END",
            "round": "round({0})",
            "round even": f"CAST({nearest} AS {number})",
            "sqrt": "CASE WHEN {0} >= 0 THEN sqrt({0}) END",
            "sign": (
                f"CASE WHEN {{0}} = CAST('NaN' AS {number}) THEN {{0}} WHEN {{0}} > 0 THEN 1 "
                "WHEN {0} < 0 THEN -1 WHEN {0} = 0 THEN 0 END"
            ),
            "half octaves": self._half_octaves("nullif(greatest({0}, 0), 0)"),
            "is finite": _IS_FINITE,
            "add months": _on_dates(  # PostgreSQL has no dates before 4713 BC
                f"CASE WHEN abs({{1}}) < 1e5 AND {{1}} > ({FIRST_DAY} - {{0}}) / 28 - 1 "
                f"THEN CAST({self._months_later()} AS {number}) END",
                "{0}",
            ),
            "date as text": _on_dates(f"CAST({self._date('{0}')} AS {text})", "{0}"),
            "whole as text": f"CAST({nearest} AS {text})",
            "as number": f"CASE WHEN {is_number} THEN CAST({{0}} AS {number}) END",
            "length": f"CAST(length({{0}}) AS {number})",
            "trim": "trim(BOTH ' ' FROM {0})",
            "concat": f"left({{0}} || {{1}}, {MAX_TEXT})",
            "starts with": "left({0}, length({1})) = {1}",
            "ends with": "right({0}, length({1})) = {1}",
            "contains": "position({1} IN {0}) > 0",
            "is null": "{0} IS NULL",
            "same": "{0} IS NOT DISTINCT FROM {1}",
            "not": "NOT {0}",
        }

    def _half_octaves(self, positive: str) -> str:
        """The slack is far above a logarithm's rounding error, so it need not be exact."""
        scale, slack = map(self._double, (2 / math.log(2), HALF_OCTAVE_SLACK))
        return f"ceil(ln({positive}) * {scale} - {slack})"

    def _erfc(self) -> str:
        """Few databases have it. This is right to 12 digits, and no step of it can underflow."""
        shifted = f"(least(abs({{0}}), {_ERFC_END}) + 2)"
        highest, *others = map(self._double, reversed(_erfc_series()))
        series = reduce(lambda total, c: f"({total} * (4 / {shifted} - 1) + {c})", others, highest)
        tail = f"{series} / {shifted} * exp((2 - {shifted}) * ({shifted} - 2))"
        nan = self.number("'NaN'").sql
        return (
            f"CASE WHEN {{0}} < 0 THEN 2 - {tail} WHEN {{0}} < {_ERFC_END} THEN {tail} "
            f"WHEN {{0}} < {nan} THEN 0 ELSE {{0}} END"
        )

    def _slices(self) -> dict[str, str]:
        """Databases differ on negative counts. These count from the end, as DuckDB's do."""
        size, at, length = "length({0})", self._integer("{1}"), self._integer("{2}")
        start = f"CASE WHEN {at} < 0 THEN {size} + {at} ELSE {at} - 1 END"
        low, high = (
            f"least(greatest({pick}({start}, {start} + {length}), 0), {size})"
            for pick in ("least", "greatest")
        )
        kept = f"CASE WHEN {at} < 0 THEN greatest({size} + {at}, 0) ELSE {at} END"
        slices = {
            "left": f"left({{0}}, {kept})",
            "right": f"right({{0}}, {kept})",
            "substring": (
                f"CASE WHEN abs({{2}}) < 1e9 THEN substr({{0}}, {low} + 1, {high} - {low}) END"
            ),
        }
        return {name: f"CASE WHEN abs({{1}}) < 1e9 THEN {sql} END" for name, sql in slices.items()}

    def _filled(self, template: str, operands: Sequence[Written]) -> str:
        """A long operand that is used twice gets a name, or nesting would double the text."""
        parts, names = [each.sql for each in operands], {}
        for at, sql in enumerate(parts):
            if len(sql) > _SHORT and template.count(f"{{{at}}}") > 1:
                parts[at] = self.new_name()
                names[parts[at]] = sql
        body = re.sub(r"\{(\d)\}", lambda found: parts[int(found[1])], template)
        for name, sql in names.items():
            body = self._let(name, sql, body)
        return body

    def _nearest(self, number: str) -> str:
        """As a 64-bit integer. A half goes to the even side."""
        return f"CAST({number} AS BIGINT)"

    def _integer(self, number: str) -> str:
        return f"CAST({self._nearest(number)} AS INTEGER)"

    def _date(self, days: str) -> str:
        return f"({EPOCH} + {self._integer(days)})"

    def _months_later(self) -> str:
        """The day that is {1} months after the day {0}."""
        later = f"{self._date('{0}')} + {self._integer('{1}')} * INTERVAL '1 month'"
        return f"CAST({later} AS DATE) - {EPOCH}"

    @abstractmethod
    def _let(self, name: str, value: str, body: str) -> str:
        """The body, in which the name stands for the value."""

    @abstractmethod
    def _like(self, text: Written, pattern: str) -> str:
        """In time that grows no faster than the two lengths' product."""


def clamped(value: Scalar, low: float, high: float) -> Call:
    """Null becomes `low`, and NaN `high`."""
    return call("least", call("greatest", value, low), high)


@cache
def _erfc_series() -> list[float]:
    """The coefficients of (x + 2) exp(x^2) erfc(x), as a polynomial in u = 4 / (x + 2) - 1."""

    def scaled(u: float) -> float:
        x = 4 / (u + 1) - 2
        return (x + 2) * math.exp(x * x) * math.erfc(x)

    domain = (4 / (_ERFC_END + 2) - 1, 1)
    fitted = np.polynomial.Chebyshev.interpolate(np.vectorize(scaled), 20, domain)
    return [float(each) for each in np.polynomial.Polynomial.cast(fitted).coef]


def _on_dates(result: str, days: str) -> str:
    return f"CASE WHEN {days} BETWEEN {FIRST_DAY} AND {LAST_DAY} THEN {result} END"


def _clamp_of(scalar: Call) -> tuple[float, float] | None:
    match scalar:
        case Call("least", (Call("greatest", (_, Constant(float(low)))), Constant(float(high)))):
            return low, high
    return None
