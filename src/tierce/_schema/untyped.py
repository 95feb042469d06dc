"""Cells whose type is not declared: the form that each text takes, and its value as a given type.

Each text is read alone, and nothing here can fail on one. A noisy vote over the forms picks the
type, and the decimal mark and date order for the texts that could go either way.
"""

import math
import re
from collections.abc import Callable
from datetime import datetime
from enum import IntEnum
from typing import Any

import pyarrow as pa

from tierce._schema.notations import NOTATIONS, coded_end, notation_of
from tierce._schema.spellings import AmbiguousError, number_with_mark, read_moment

MISSING_MARKERS = ("NA", "N", "N/A", "n/a", "?", ".", "-", "NULL", "null", "None", "NaN", "nan")

_PADDED = re.compile(r"0\d+", re.ASCII)
_DIGIT = re.compile(r"\d")
_LARGEST_AMOUNT = 1e15  # a longer run of digits is a code
_ANY_CENTURY = range(1950, 2050)


class Form(IntEnum):
    EMPTY = 0
    TEXT = 1
    TRUTH = 2
    PADDED = 3  # 007
    NUMBER = 4
    BY_POINT = 5  # 1.5 or 1,234,567
    BY_COMMA = 6  # 1,5 or 1.234.567
    POINT_IN_DOUBT = 7  # 1.234
    COMMA_IN_DOUBT = 8  # 1,234
    DATE = 9
    DAY_FIRST = 10
    MONTH_FIRST = 11
    ORDER_IN_DOUBT = 12
    SHORT_YEAR = 13
    MARKER = 14  # and up: one for each of MISSING_MARKERS


FORM_COUNT = Form.MARKER + len(MISSING_MARKERS)
NUMBER_FORMS = slice(Form.PADDED, Form.DATE)
DATE_FORMS = slice(Form.DATE, Form.SHORT_YEAR)
# Finer forms, which follow the others: a coded end, then one for each of NOTATIONS.
CODED_END = FORM_COUNT
NOTATION_FORMS = {name: CODED_END + 1 + place for place, name in enumerate(NOTATIONS)}
FINE_FORM_COUNT = CODED_END + 1 + len(NOTATIONS)


def form_of(text: str | None) -> int:
    if text is None:
        return Form.EMPTY
    if text in MISSING_MARKERS:
        return Form.MARKER + MISSING_MARKERS.index(text)
    if not _DIGIT.search(text):
        return Form.TRUTH if text in ("true", "false") else Form.TEXT
    return _number_form(text) or _date_form(text)


def fine_form_of(text: str) -> int:
    """Tells notations and coded ends from other texts and numbers."""
    if notation := notation_of(text):
        return NOTATION_FORMS[notation]
    return CODED_END if coded_end(text) else form_of(text)


def number_or_end_in(text: str, mark: str, step: float) -> float | None:
    """A coded end is the nearest number that it stands for: in steps of 1, <5 is 4."""
    if not (end := coded_end(text)):
        return number_in(text, mark)
    if (limit := number_in(end.limit, mark)) is None:
        return None
    return limit + end.is_strict * (step if end.side == "max" else -step)


def number_in(text: str, mark: str) -> float | None:
    """The mark settles only a text that both marks can read."""
    number = _finite(text, mark)
    return _finite(text, "," if mark == "." else ".") if number is None else number


def moment_in(text: str, order: str) -> datetime | None:
    """The order settles only a text that both orders can read."""
    try:
        other = "dmy" if order == "mdy" else "mdy"
        return read_moment(text, order, None) or read_moment(text, other, None)
    except AmbiguousError:
        return None


def each_text(texts: pa.Array, read: Callable[[str], Any], kind: pa.DataType) -> pa.Array:
    """Apply `read` once to each distinct text. Nulls stay null."""
    distinct = texts.dictionary_encode()
    return pa.array(map(read, distinct.dictionary.to_pylist()), kind).take(distinct.indices)


def _finite(text: str, mark: str) -> float | None:
    number = number_with_mark(text, mark)
    return float(number) if number is not None and math.isfinite(number) else None


def _number_form(text: str) -> Form | None:
    if _PADDED.fullmatch(text):
        return Form.PADDED
    by_point, by_comma = _finite(text, "."), _finite(text, ",")
    if by_point is None:
        return None if by_comma is None else Form.BY_COMMA
    if by_comma is None:
        return Form.BY_POINT
    if by_point != by_comma:
        return Form.COMMA_IN_DOUBT if "," in text else Form.POINT_IN_DOUBT
    return Form.TEXT if text.isdigit() and by_point >= _LARGEST_AMOUNT else Form.NUMBER


def _date_form(text: str) -> Form:
    try:
        day_first, month_first = read_moment(text, "dmy", None), read_moment(text, "mdy", None)
    except AmbiguousError:
        return Form.SHORT_YEAR if is_short_date(text, "dmy", "mdy") else Form.TEXT
    if day_first is None:
        return Form.TEXT if month_first is None else Form.MONTH_FIRST
    if month_first is None:
        return Form.DAY_FIRST
    return Form.DATE if day_first == month_first else Form.ORDER_IN_DOUBT


def is_short_date(text: str, *orders: str) -> bool:
    """Whether the text is a date in one of these orders, whatever its century."""
    try:
        return any(read_moment(text, order, _ANY_CENTURY) for order in orders)
    except AmbiguousError:
        return True
