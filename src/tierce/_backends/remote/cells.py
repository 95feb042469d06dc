"""The SQL that reads a cell as its column's type, as intake does for a file.

Each rule looks at one cell, is settled by the schema and the table's declared types, and cannot
fail. What it cannot read is missing.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, Literal, cast

from tierce._backends.remote.ids import WHOLE, as_numeral, unit_id
from tierce._relations.dialects.base import FIRST_DAY, LAST_DAY, Written, clamped, written
from tierce._relations.dialects.remote import RemoteDialect, flushed
from tierce._relations.scalar import (
    MAX_TEXT,
    TRUE,
    Constant,
    Scalar,
    all_of,
    call,
    is_present,
    only_if,
)
from tierce._schema.columns import Boolean, Category, Column, Integer, Ordered, Untyped
from tierce._schema.schema import Schema, fold
from tierce._schema.spellings import DECIMAL
from tierce._schema.texts import TRUTHS, canonical, loose_spellings

Kind = Literal["text", "whole", "number", "boolean", "date", "datetime"]
_DAY = 86_400
_FRACTION = "[+]?(-?)0*([0-9]+[.][0-9]*[1-9])0*"
_ISO_MOMENT = (
    "[1-9][0-9]{3}-(0[1-9]|1[0-2])-[0-3][0-9]"
    "([ T]([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9]([.][0-9]*)?)?Z?)?"
)
_WIDEST = {
    "integer": (-9.1e18, 9.1e18),
    "number": (-1e300, 1e300),
    "date": (FIRST_DAY, LAST_DAY),
    "datetime": (FIRST_DAY * _DAY, (LAST_DAY + 1) * _DAY - 1),
}


@dataclass(frozen=True)
class Cell:
    """A column as it is stored. The value of a date is in days, and of a datetime in seconds."""

    kind: Kind
    text: Written
    value: Written
    identity: str = "{0}"  # SQL that maps values which the column's own `=` equates to one text
    key: str | None = None  # the kind of `StoredKey` that it is, if any


@dataclass(frozen=True)
class Read:
    is_read: Scalar
    if_read: Scalar  # on other rows it is anything, but it cannot fail
    is_outside: Scalar = Constant(False, "boolean")  # noqa: RUF009
    is_required: bool = False
    is_null_otherwise: bool = False  # `if_read` is, so `value` needs no test

    @property
    def is_kept(self) -> Scalar:
        """Whether the cell's row is kept."""
        return self.is_read if self.is_required else TRUE

    @property
    def value(self) -> Scalar:
        """It is valid on the rows that are kept."""
        is_value = self.is_required or self.is_null_otherwise
        return self.if_read if is_value else only_if(self.is_read, self.if_read)


class CellReader:
    def __init__(
        self, dialect: RemoteDialect, cell: Cell, column: Column | None, schema: Schema
    ) -> None:
        """`column` is None for the unit's id."""
        self._dialect, self.cell, self._column, self._schema = dialect, cell, column, schema
        missing = schema.missing_in(column) if column else schema.missing
        self._missing = sorted({"", *missing, *map(canonical, missing)})
        self.text: Scalar = cell.text
        if cell.kind == "text":
            spaces = dialect.text(" \t\r\n")
            self.text = written(
                f"left(trim(BOTH {spaces} FROM {cell.text.sql}), {MAX_TEXT})", "text"
            )
        elif cell.kind == "number":  # 7.0 is spelt 7
            is_whole = call("=", cell.value, call("trunc", cell.value))
            spelt = call(
                "coalesce", only_if(is_whole, call("whole as text", cell.value)), cell.text
            )
            self.text = only_if(_is_number(dialect, cell.value), spelt)

    @property
    def is_empty(self) -> Scalar:
        return call("or", call("is null", self.text), self._is_marker())

    def read(self) -> Read:
        """Only a row with no unit is left out. Any other cell that cannot be read is missing."""
        if (column := self._column) is None:
            return replace(self._unit(), is_required=True)
        if isinstance(column, Category) and column.declared:
            return self._category(column)
        if isinstance(column, Category | Untyped):
            return Read(self._is_filled(), self.text)
        if isinstance(column, Boolean):
            return self._boolean()
        if column.type in ("date", "datetime"):
            return self._bounded(self._moment(column.type), column, is_whole=True)
        if self.cell.kind in ("whole", "number"):
            return self._bounded(self.cell.value, column, self.cell.kind == "whole")
        if self.cell.kind == "boolean":
            return self._bounded(
                call("case", self.cell.value, 1, call("not", self.cell.value), 0, _NULL),
                column,
                True,
            )
        text = self._dialect.sql(self.text)
        if self._schema.decimal_mark == ",":
            text = f"translate({text}, ',.', '.,')"
        return self._bounded(call("as number", written(text, "text")), column, is_whole=False)

    @property
    def id_text(self) -> Scalar:
        """Equal numbers are one id under any setting. A decimal has digits that a float loses."""
        dialect, stored, name = self._dialect, self.cell.text, self.text
        for pattern in (WHOLE, _FRACTION) if self.cell.kind == "number" else ():
            spelt = dialect.replaced(stored, pattern, "12")
            name = call("case", dialect.matches(stored, pattern), spelt, name)
        return name

    def _unit(self) -> Read:
        name, unit = self.id_text, self._schema.unit
        if self.cell.kind == "text":
            name = unit_id(self._dialect, name, unit.ids if unit else None)
            name = self._dialect.applied(self.cell.identity, name)
        return Read(self._is_filled(), name)

    def _category(self, column: Category) -> Read:
        dialect, cell = self._dialect, self.cell
        missing = {fold(text) for text in self._missing} - set(column.codes)
        codes = {
            text: code
            for text, code in loose_spellings(column).items()
            if code and text not in missing
        }
        # A decimal is written in full, where Python would write 1e-05.
        codes |= {
            f"{Decimal(t):f}": code
            for t, code in codes.items()
            if "e-" in t and DECIMAL.fullmatch(t)
        }
        if cell.kind == "whole":
            codes |= {code: code for code in column.codes}
            wholes = {text: code for text, code in codes.items() if _is_whole(text)}
            value = dialect.mapped(cell.text, wholes, "text")
            if all(text == code for text, code in wholes.items()):
                value = cell.text
            numbers = sorted(map(int, wholes))
            if (
                numbers
                and numbers[-1] - numbers[0] < len(numbers)
                and -(2**52) < numbers[0] < 2**52
            ):
                tests = call("<=", numbers[0], cell.value), call("<=", cell.value, numbers[-1])
                return Read(all_of(*tests), value)
            return Read(dialect.among(cell.text, wholes), value)
        # Most cells match a code or a missing marker exactly, and skip the slower loose match.
        is_code = dialect.among(cell.text, column.codes)
        other = call(
            "case",
            call("or", call("is null", cell.text), dialect.among(cell.text, self._missing)),
            Constant(None, "text"),
            dialect.among(self.text, column.codes),
            self.text,
            dialect.mapped(call("lower", self._canonical()), codes, "text"),
        )
        code = call("case", is_code, cell.text, other)
        return Read(is_present(code), code, is_null_otherwise=True)

    def _boolean(self) -> Read:
        if self.cell.kind == "boolean":
            return Read(is_present(self.cell.value), self.cell.value)
        text, missing = call("lower", self._canonical()), set(map(fold, self._missing))
        known = {spelt: truth for spelt, truth in TRUTHS.items() if spelt not in missing}
        true = [spelt for spelt, truth in known.items() if truth]
        return Read(self._dialect.among(text, known), self._dialect.among(text, true))

    def _moment(self, kind: str) -> Scalar:
        cell = self.cell
        if cell.kind == kind:
            return cell.value
        if cell.kind == "date":
            return call("*", cell.value, _DAY)
        seconds = cell.value if cell.kind == "datetime" else self._iso_seconds()
        return seconds if kind == "datetime" else call("floor", call("/", seconds, _DAY))

    def _iso_seconds(self) -> Scalar:
        def part(start: int, length: int = 2) -> Scalar:
            digits = f"substr({self._dialect.sql(self.text)} || 'T00:00:00', {start}, {length})"
            return self._dialect.number(f"translate({digits}, 'TZ:', '000')")

        months = call("+", call("*", call("-", part(1, 4), 1970), 12), call("-", part(6), 1))
        days = call("+", call("add months", 0, months), call("-", part(9), 1))
        seconds = call("*", only_if(call("=", call("day", days), part(9)), days), _DAY)
        for start, length in ((12, 3600), (15, 60), (18, 1)):
            seconds = call("+", seconds, call("*", part(start), length))
        return only_if(self._dialect.matches(self.text, _ISO_MOMENT), seconds)

    def _bounded(self, value: Scalar, column: Ordered, is_whole: bool) -> Read:
        """A number is clamped to a declared bound. Where none is, one past `_WIDEST` is missing."""
        dialect, value = self._dialect, self._dialect.write(value)
        least, most = _WIDEST[column.type]
        low, high = (
            widest if bound is None else float(column.as_number(cast(Any, bound)))
            for bound, widest in ((column.min, least), (column.max, most))
        )
        is_moment = column.type in ("date", "datetime")
        tests = [is_present(value) if value.size.is_safe else _is_number(dialect, value)]
        tests += [call("<=", least, value)] * (is_moment or column.min is None)
        tests += [call("<=", value, most)] * (is_moment or column.max is None)
        if is_moment and any(text[:1].isdigit() for text in self._missing):
            tests.append(self._is_filled())
        elif not is_moment and (markers := self._missing_numbers()):
            tests.append(call("not", dialect.among(value, markers)))
        kept: Scalar = clamped(value if is_whole else flushed(value), low, high)
        if isinstance(column, Integer) and not is_whole:
            kept = clamped(call("round even", kept), low, high)
        return Read(all_of(*tests), kept, call("or", call("<", value, low), call("<", high, value)))

    def _canonical(self) -> Scalar:
        if self.cell.kind not in ("text", "number"):
            return self.text
        return as_numeral(self._dialect, self.text, WHOLE, _FRACTION)

    def _is_filled(self) -> Scalar:
        if self.cell.kind == "whole" and not self._missing_numbers():
            return is_present(self.cell.value)
        return call("not", self._is_marker())

    def _is_marker(self) -> Scalar:
        """Whether the cell is a marker of a missing value. A numeric one matches any spelling."""
        text = self._canonical() if self._missing_numbers() else self.text
        return self._dialect.among(text, self._missing)

    def _missing_numbers(self) -> list[float]:
        numbers = []
        for text in self._missing:
            with suppress(ValueError):
                numbers += [float(text)] * (abs(float(text)) <= 1e300)
        return numbers


_NULL = Constant(None, "number")


def widened(field: str, text: Written, double: str) -> Written:
    """A 32-bit float. 1.1 is not 1.100000023841858, but a large whole number keeps its digits."""
    return written(
        f"""(CASE WHEN abs({field}) >= {2**24} AND abs({field}) < {2**53}
        THEN CAST({field} AS {double}) ELSE CAST({text.sql} AS {double}) END)""",
        "number",
    )


def _is_number(dialect: RemoteDialect, value: Scalar) -> Scalar:
    """NaN is above infinity."""
    return call("<=", value, written(dialect.number("'Infinity'").sql, "number"))


def _is_whole(text: str) -> bool:
    return (
        text.removeprefix("-").isascii()
        and text.removeprefix("-").isdigit()
        and text == canonical(text)
    )
