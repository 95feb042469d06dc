"""The fixed rule by which one cell becomes a value of its column's type."""

import math
import numbers
import re
from collections.abc import Callable
from datetime import date, datetime
from decimal import Decimal
from enum import IntEnum
from functools import cached_property
from typing import Any
from unicodedata import normalize

import numpy as np
import pyarrow as pa

from tierce._arrays import from_list, from_texts
from tierce._schema.codes import ARROW_TYPES
from tierce._schema.columns import Boolean, Category, Column, Integer, Number, Ordered, Untyped
from tierce._schema.schema import Schema, fold
from tierce._schema.spellings import (
    DAY_NUMBER_PROBLEM,
    AmbiguousError,
    is_day_number,
    number_with_mark,
    read_moment,
    read_number,
)
from tierce._schema.texts import TRUTHS, canonical, cell_text, loose_spellings
from tierce._schema.untyped import Form, form_of

LARGEST_EXACT_FLOAT = 2**53
_AS_TEXT = "Give the file's path, or read the column as text (dtype=str in pandas)"
LARGEST_INTEGER = 2**63 - 1
LARGEST_NUMBER = 1e300
_SHORT_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,14}")
# What a spreadsheet shows, and saves in a CSV, where a formula failed.
_ERROR_CELL = re.compile(
    r"#(N/A|NAME\?|GETTING_DATA"
    r"|(DIV/0|REF|VALUE|NUM|NULL|SPILL|CALC|BLOCKED|UNKNOWN|FIELD|CONNECT|BUSY|PYTHON)!)"
)


class Fit(IntEnum):
    GOOD = 0
    EMPTY = 1
    UNREADABLE = 2
    OUT_OF_BOUNDS = 3
    ROUNDED = 4
    AMBIGUOUS = 5


Reading = tuple[Any, Fit]
_UNREADABLE: Reading = (None, Fit.UNREADABLE)


class CellReader:
    """pandas gives a column one type from all its rows, so one person's row can turn another's
    "007" into 7 or 7.0. Every spelling of a number must therefore be read alike."""

    def __init__(self, column: Column, schema: Schema) -> None:
        self.column, self.kind = column, ARROW_TYPES[column.type]  # the type of a batch of values
        self.decimal_mark, self._date_order = schema.decimal_mark, schema.date_order
        self.bounds = self._bounds()
        self.missing = {"", *map(canonical, schema.missing_in(column))}
        self._loosely_missing = set(map(fold, schema.missing_in(column)))
        self._exact = set(column.codes) if isinstance(column, Category) else set()
        self._convert: Callable[[Any], Reading]
        if isinstance(column, Category):
            self._loose = loose_spellings(column)
            self._convert = self._category if column.declared else self._open_category
        elif isinstance(column, Untyped):
            self._convert = _untyped
        elif isinstance(column, Boolean):
            self._convert = self._boolean
        else:
            self._convert = self._number if isinstance(column, Integer | Number) else self._moment

    def read(self, cell: Any) -> Reading:
        if isinstance(cell, str) and cell in self._exact:
            return str(cell), Fit.GOOD
        if cell is None or (isinstance(cell, numbers.Real | Decimal) and cell != cell):
            return None, Fit.EMPTY
        text = cell_text(cell)
        if text not in self._exact and canonical(text) in self.missing:
            return None, Fit.EMPTY
        is_error = _ERROR_CELL.fullmatch(text) and text not in self._exact
        reading = _UNREADABLE if is_error else self._convert(cell)
        if reading is _UNREADABLE and fold(text) in self._loosely_missing:
            return None, Fit.EMPTY
        return reading

    @cached_property
    def codes(self) -> pa.Array:
        """A declared category's, in the schema's order."""
        assert isinstance(self.column, Category)
        return from_texts(self.column.codes).cast(pa.string())

    @cached_property
    def numbered_codes(self) -> tuple[pa.Array, pa.Array]:
        """Whole numbers, and the code that each is read as unless it stands for missing."""
        keys = [key for key, code in self._loose.items() if code and _SHORT_WHOLE.fullmatch(key)]
        codes = [key if key in self._exact else self._loose[key] for key in keys]
        return from_list(list(map(int, keys)), pa.int64()), from_list(codes, pa.string())

    def marks_seen(self, cell: Any) -> tuple[bool, bool]:
        """Whether a number must have a decimal comma; whether its point may mark thousands."""
        if not isinstance(cell, str) or cell.isdigit():
            return False, False
        by_point, by_comma = number_with_mark(cell, "."), number_with_mark(cell, ",")
        return by_point is None and by_comma is not None, None not in (by_point, by_comma) and (
            by_point != by_comma
        )

    def _category(self, cell: Any) -> Reading:
        _require_all_digits(cell)
        text = cell_text(cell)
        key = fold(canonical(text))
        if isinstance(cell, numbers.Number) and self._loose.get(key, "") is None:
            raise AmbiguousError(f"is a number that several of its values spell. {_AS_TEXT}")
        code = text if text in self._exact else self._loose.get(key)
        return (code, Fit.GOOD) if code else _UNREADABLE

    def _open_category(self, cell: Any) -> Reading:
        _require_all_digits(cell)
        return normalize("NFC", cell_text(cell)), Fit.GOOD

    def _boolean(self, cell: Any) -> Reading:
        truth = TRUTHS.get(fold(canonical(cell_text(cell))))
        return _UNREADABLE if truth is None else (truth, Fit.GOOD)

    def _number(self, cell: Any) -> Reading:
        number: int | float | None
        if isinstance(cell, str):
            number = read_number(cell.strip(), self.decimal_mark)
            number = {"true": 1, "false": 0}.get(cell.strip().lower(), number)
        elif isinstance(cell, numbers.Real | Decimal):
            number = _plain_number(cell)
        else:
            number = None
        if number is None:
            return _UNREADABLE
        number, fit = self._bounded(number)
        if abs(number) > (LARGEST_INTEGER if self.column.type == "integer" else LARGEST_NUMBER):
            return _UNREADABLE
        if self.column.type == "number":
            return float(number), fit
        if fit is Fit.GOOD:
            _require_all_digits(cell)
        return round(number), fit or (Fit.GOOD if number == round(number) else Fit.ROUNDED)

    def _moment(self, cell: Any) -> Reading:
        column = self.column
        assert isinstance(column, Ordered)
        moment: datetime | None = None
        if isinstance(cell, date | numbers.Real | Decimal):
            cell = cell.isoformat() if isinstance(cell, date) else cell_text(cell)
        if isinstance(cell, str):
            years = range(column.min.year, column.max.year + 1) if column.declared else None  # type: ignore[union-attr]
            moment = read_moment(cell.strip(), self._date_order, years)
            if moment is None and is_day_number(cell.strip()):
                raise AmbiguousError(DAY_NUMBER_PROBLEM)
        if moment is None:
            return _UNREADABLE
        return self._bounded(
            moment.date() if column.type == "date" else moment.replace(microsecond=0)
        )

    def _bounds(self) -> tuple[Any, Any]:
        column = self.column
        return (column.min, column.max) if isinstance(column, Ordered) else (None, None)

    def _bounded(self, value: Any) -> Reading:
        low, high = self.bounds
        if low is not None and value < low:
            return low, Fit.OUT_OF_BOUNDS
        if high is not None and value > high:
            return high, Fit.OUT_OF_BOUNDS
        return value, Fit.GOOD


class UnboundedReader(CellReader):
    """For comparing tables: a value outside the schema's domain stays as it is."""

    def _category(self, cell: Any) -> Reading:
        reading = super()._category(cell)
        return self._open_category(cell) if reading is _UNREADABLE else reading

    def _bounds(self) -> tuple[Any, Any]:
        return None, None


def _untyped(cell: Any) -> Reading:
    """A typed cell gets a text with one reading: the float 1.234 becomes 1.2340, not 1234."""
    if isinstance(cell, bool | np.bool_):
        return str(cell).lower(), Fit.GOOD
    if isinstance(cell, float) and abs(cell) >= LARGEST_EXACT_FLOAT:
        return repr(float(cell)), Fit.GOOD
    text = normalize("NFC", cell_text(cell))
    needs_zero = not isinstance(cell, str) and "." in text and form_of(text) == Form.POINT_IN_DOUBT
    return text + "0" * needs_zero, Fit.GOOD


def _require_all_digits(cell: Any) -> None:
    if isinstance(cell, float) and LARGEST_EXACT_FLOAT <= abs(cell) < math.inf:
        raise AmbiguousError(f"is a float too large to have kept all its digits. {_AS_TEXT}")


def _plain_number(cell: Any) -> int | float:
    """A whole number stays exact, even past 2^53."""
    whole = isinstance(cell, int) or (abs(float(cell)) < 1e30 and cell == int(cell))
    return int(cell) if whole else float(cell)
