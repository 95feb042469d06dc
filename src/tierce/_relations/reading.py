"""How the values of a column with an unknown domain become codes.

Each rule here is public, looks at one cell at a time and cannot fail. So whichever rule an
algorithm picks from its noisy answers, a row still lands in one cell, whatever the other rows hold.
"""

from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
import pyarrow as pa

from tierce._schema import untyped
from tierce._schema.codes import ARROW_TYPES, Codes, encode
from tierce._schema.columns import Category, Column, Integer, Number
from tierce._schema.notations import NOTATIONS

Aspect = Literal["code", "form", "fine form", "magnitude", "detail"]

# Magnitude k is the numbers from MAGNITUDE_EDGES[k - 1] up to the next edge; zero has its own.
_SIZES = 4.0 ** np.arange(-20, 31)
MAGNITUDE_EDGES = np.concatenate([-_SIZES[::-1], [0, np.nextafter(0, 1)], _SIZES])
DECADES = np.arange(1500, 2301, 10)
DECADE_STARTS = (DECADES - 1970).astype("datetime64[Y]").astype("datetime64[s]").astype(np.int64)
MOST_PLACES = 15
_LARGEST_INTEGER = 2.0**62


@dataclass(frozen=True)
class Reading:
    column: Column  # a type for an untyped column, and perhaps a domain
    decimal_mark: str = "."
    date_order: str = "dmy"
    unlisted: int | None = None  # the code for a category that is not listed; else it is missing
    filler: int = 0  # the code for a missing value, if the column is not nullable
    notation: str | None = None  # one of NOTATIONS, whose ticks are the column's
    has_coded_ends: bool = False

    @property
    def conversion(self) -> tuple[object, ...]:
        """All that `values` depends on."""
        return self.column.type, self.decimal_mark, self.date_order, self.notation, self._end_step

    @property
    def _end_step(self) -> float | None:
        """How far past its limit a strict coded end lies. Zero until the decimals are known."""
        if not self.has_coded_ends:
            return None
        if isinstance(self.column, Number) and self.column.decimals is not None:
            return 10.0**-self.column.decimals
        return float(isinstance(self.column, Integer))

    @property
    def blank_code(self) -> int:
        return self.column.size if self.column.nullable else self.filler

    def values(self, cells: pa.Array) -> pa.Array:
        """The cells as the column's type. Only text is converted."""
        kind = self.column.type
        if not pa.types.is_string(cells.type) or kind in ("category", "unknown"):
            return cells
        if self.notation:
            ticks = untyped.each_text(cells, NOTATIONS[self.notation].read, pa.int32())
            return ticks.cast(ARROW_TYPES[kind])
        if kind == "boolean":
            return untyped.each_text(cells, {"true": True, "false": False}.get, pa.bool_())
        if kind in ("date", "datetime"):
            moment = partial(untyped.moment_in, order=self.date_order)
            moments = untyped.each_text(cells, moment, pa.timestamp("us"))
            return moments.cast(ARROW_TYPES[kind], safe=False)
        number = partial(untyped.number_in, mark=self.decimal_mark)
        if (step := self._end_step) is not None:
            number = partial(untyped.number_or_end_in, mark=self.decimal_mark, step=step)
        numbers = untyped.each_text(cells, number, pa.float64())
        if kind == "number":
            return numbers
        whole = np.rint(np.clip(_floats(numbers), -_LARGEST_INTEGER, _LARGEST_INTEGER))
        return pa.array(np.nan_to_num(whole).astype(np.int64), mask=np.isnan(whole))

    def codes(self, values: pa.Array) -> Codes:
        column = self.column
        codes = encode(column, values)
        if isinstance(column, Category):
            import pyarrow.compute as pc  # slow to load, and a query does without

            # A rare spelling of a listed value, in another letter case, counts as that value.
            lowered = pc.utf8_lower(pa.array(column.codes, pa.string()))
            loose = pc.index_in(pc.utf8_lower(values), value_set=lowered)
            unlisted = column.size if self.unlisted is None else self.unlisted
            rest = pc.if_else(values.is_null(), column.size, loose.fill_null(unlisted))
            codes = np.where(codes == column.size, rest.to_numpy(), codes)
        return np.where(codes == column.size, self.blank_code, codes)


def has_aspect(column: Column, aspect: Aspect) -> bool:
    if aspect in ("magnitude", "detail"):
        return column.type in ("integer", "number", "date", "datetime")
    return column.declared if aspect == "code" else column.type == "unknown"


def aspect_of(values: pa.Array, aspect: Aspect) -> Codes:
    """A small number for each value. For magnitude and detail, 0 is a missing value.

    form: the `untyped.Form` of a text.
    fine form: the same, but with `untyped.CODED_END` and `untyped.NOTATION_FORMS` apart.
    magnitude: 1 + the place of a number among MAGNITUDE_EDGES, or of a date among DECADES.
    detail: 1 + the decimals that a number needs; for a date, 2 if it has a time of day.
    """
    if aspect in ("form", "fine form"):
        form_of = untyped.form_of if aspect == "form" else untyped.fine_form_of
        forms = untyped.each_text(values, form_of, pa.int64())
        codes: Codes = forms.fill_null(int(untyped.Form.EMPTY)).to_numpy()
        return codes
    if pa.types.is_temporal(values.type):
        seconds = _floats(values.cast(pa.timestamp("s")).cast(pa.int64()))
        found = np.searchsorted(DECADE_STARTS, seconds, "right") if aspect == "magnitude" else None
        return _unless_missing(seconds, seconds % 86_400 > 0 if found is None else found)
    numbers = np.clip(_floats(values), -1e100, 1e100)
    if aspect == "magnitude":
        return _unless_missing(numbers, np.searchsorted(MAGNITUDE_EDGES, numbers, "right"))
    places = np.full(len(numbers), MOST_PLACES + 1)
    for kept in range(MOST_PLACES, -1, -1):
        places[np.abs(np.round(numbers, kept) - numbers) <= 1e-13 * np.abs(numbers)] = kept
    return _unless_missing(numbers, places)


def _floats(values: pa.Array) -> np.ndarray:
    floats: np.ndarray = values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    return floats


def _unless_missing(numbers: np.ndarray, codes: np.ndarray) -> Codes:
    return np.where(np.isnan(numbers), 0, codes + 1).astype(np.int64)
