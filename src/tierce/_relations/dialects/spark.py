"""Spark's SQL, from version 4, in a session with ANSI mode off. Its 64-bit sums would then wrap,
its casts truncate, and its `floor` and `ceil` give 64-bit integers."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar

from tierce._relations.dialects.base import EPOCH, Written, listed, written
from tierce._relations.dialects.remote import RemoteDialect, exact_log2
from tierce._relations.scalar import Scalar

_LOW_BITS = 26
_PLAIN = re.compile(r"[\w .,:+-]*", re.ASCII)


class SparkDialect(RemoteDialect):
    hash_of_text = "shiftright(xxhash64({0}), 12)"
    types: ClassVar = {
        "number": "DOUBLE",
        "text": "STRING",
        "boolean": "BOOLEAN",
        "wide": "DECIMAL(38, 0)",
    }
    can_materialize = False
    copies_case_operand = True

    def total(self, whole: str) -> str:
        """In two halves, since sums of wide decimals are slow. Each is exact up to 2^37 rows of
        52 bits, or 2^26 rows of 63."""
        high = f"CAST(sum(shiftright({whole}, {_LOW_BITS})) AS {self.types['wide']})"
        return f"({high} * {1 << _LOW_BITS} + sum({whole} & {(1 << _LOW_BITS) - 1}))"

    def row_id(self, columns: Sequence[str]) -> str:
        """From the row's values, so that a task that is run again gives the same ones."""
        names = listed(columns)
        return f"to_json(struct({names})) || row_number() OVER (PARTITION BY {names} ORDER BY 1)"

    def text(self, text: str) -> str:
        """Between quotes, Spark reads escapes and ${variables}."""
        return (
            f"'{text}'" if _PLAIN.fullmatch(text) else f"CAST(X'{text.encode().hex()}' AS STRING)"
        )

    def matches(self, text: Scalar, pattern: str) -> Written:
        whole = self.text(rf"(?s)\A(?:{pattern})\z")
        return written(f"({self.sql(text)} RLIKE {whole})", "boolean")

    def normalized(self, text: Scalar) -> Written:
        """Spark has no function for it, but comes with ICU."""
        by_icu = "reflect('com.ibm.icu.text.Normalizer', 'compose', {0}, true)"
        is_ascii = "octet_length({0}) = length({0})"
        return self.applied(f"CASE WHEN NOT {is_ascii} THEN {by_icu} ELSE {{0}} END", text)

    def replaced(self, text: Scalar, pattern: str, groups: str) -> Written:
        whole, kept = self.text(rf"(?s)\A{pattern}\z"), self.text("$" + "$".join(groups))
        return written(f"regexp_replace({self.sql(text)}, {whole}, {kept})", "text")

    def each_of(self, values: Iterable[str]) -> str:
        return f"explode({self.array(values)})"

    def array(self, values: Iterable[str]) -> str:
        return f"array({listed(values)})"

    def _own_templates(self) -> dict[str, str]:
        def rounded(whole: str) -> str:
            return f"CASE WHEN abs({{0}}) < 4e18 THEN CAST({whole} AS DOUBLE) ELSE {{0}} END"

        return super()._own_templates() | {
            "floor": rounded("floor({0})"),
            "ceil": rounded("ceil({0})"),
            "trunc": rounded("CAST({0} AS BIGINT)"),
            "round": rounded("CAST({0} * 2 AS BIGINT) - CAST({0} AS BIGINT)"),
            "half octaves": (  # its logarithm is null at 0 and below
                "CASE WHEN {0} < CAST('inf' AS DOUBLE) "
                f"THEN CAST({self._half_octaves('{0}')} AS DOUBLE) ELSE {{0}} END"
            ),
            "log2": exact_log2("log2({0})", "rint(log2({0}))"),
            # Java gives NaN for these, where C gives 1.
            "power": (
                "CASE WHEN {0} = 1 AND {1} IS NOT NULL "
                "OR {0} = -1 AND abs({1}) = CAST('inf' AS DOUBLE) THEN 1 "
                "ELSE power({0} + 0, {1}) END"
            ),
            "lower": "lower(translate({0}, '\u0130\u03a3', 'i\u03c3'))",
            "upper": "upper(translate({0}, '\u00df', '\u1e9e'))",
        }

    def _double(self, value: float) -> str:
        return f"{value!r}D"

    def _nearest(self, number: str) -> str:
        return f"CAST(rint({number}) AS BIGINT)"

    def _months_later(self) -> str:
        return f"datediff(add_months({self._date('{0}')}, {self._integer('{1}')}), {EPOCH})"

    def _let(self, name: str, value: str, body: str) -> str:
        return f"transform(array({value}), {name} -> {body})[0]"

    def _like(self, text: Written, pattern: str) -> str:
        """Each piece takes the first place where it fits, and is never tried again."""
        first, *pieces = (
            "".join("." if each == "_" else f"\\x{{{ord(each):x}}}" for each in piece)
            for piece in pattern.split("%")
        )
        middle = "".join(f"(?>.*?{piece})" for piece in pieces[:-1] if piece)
        return self.matches(text, first + middle + (f".*{pieces[-1]}" if pieces else "")).sql

    def _searched(self, text: Written, entries: Mapping[str, str]) -> str:
        keys = sorted(entries, key=str.encode)
        known, values = (
            self.array(map(self.text, each)) for each in (keys, [entries[key] for key in keys])
        )
        name, at = self.new_name(), self.new_name()
        place = f"greatest({self._place(name, known, len(keys))} - 1, 0)"
        found = f"CASE WHEN {known}[{at}] = {name} THEN {values}[{at}] END"
        return self._let(name, text.sql, self._let(at, place, found))

    def _stepped(self, column: str, edges: Sequence[float], values: Sequence[int]) -> str:
        known = self.array(map(self._double, edges))
        return f"{self.array(map(str, values))}[{self._place(column, known, len(edges))}]"

    def _place(self, value: str, rising: str, length: int) -> str:
        """How many of the array are at or below the value, by binary search."""
        steps = self.array(str(1 << bit) for bit in reversed(range(length.bit_length())))
        further = f"CASE WHEN {rising}[low + step - 1] <= {value} THEN low + step ELSE low END"
        return f"aggregate({steps}, 0, (low, step) -> {further})"
