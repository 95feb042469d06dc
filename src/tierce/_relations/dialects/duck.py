"""DuckDB's SQL. Its arithmetic on doubles gives an infinity or NaN, never an error."""

from typing import ClassVar

from tierce._relations.dialects.base import Dialect, Written, quoted, written
from tierce._relations.scalar import Scalar


class DuckDialect(Dialect):
    hash_of_text = "hash({0}) >> 12"
    types: ClassVar = {
        "number": "DOUBLE",
        "text": "VARCHAR",
        "boolean": "BOOLEAN",
        "wide": "HUGEINT",
    }
    bounds_a_units_work = scans_agree = True

    def matches(self, text: Scalar, pattern: str) -> Written:
        return written(f"regexp_full_match({self.sql(text)}, {quoted(pattern)}, 's')", "boolean")

    def _own_templates(self) -> dict[str, str]:
        return super()._own_templates() | {
            "power": "pow({0} + 0, {1})",
            "lower": "lower({0})",
            "upper": "upper({0})",
            "is finite": "isfinite({0})",
        }

    def _let(self, name: str, value: str, body: str) -> str:
        return f"list_transform([{value}], lambda {name}: {body})[1]"

    def _like(self, text: Written, pattern: str) -> str:
        """DuckDB's LIKE backtracks, and one row could keep it busy for ever. Its regexes do not."""
        wild = {"%": ".*", "_": "."}
        return self.matches(text, "".join(wild.get(c) or f"\\x{{{ord(c):x}}}" for c in pattern)).sql
