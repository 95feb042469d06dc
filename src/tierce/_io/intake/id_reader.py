"""Reading a unit's ids: one cell at a time, or many at once by the same rules."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tierce._arrays import from_list, from_numpy, to_mask, to_numpy
from tierce._io.intake.cells import CellReader, Reading
from tierce._schema.columns import Column
from tierce._schema.ids import SHORT_ID, unit_id
from tierce._schema.schema import Schema
from tierce._schema.texts import cell_text


class UnitReader(CellReader):
    def __init__(self, column: Column, schema: Schema, as_integers: bool = False) -> None:
        """`as_integers` is for a column of integers, whose ids are then not yet spelt out."""
        super().__init__(column, schema)
        self.kind = pa.int64() if as_integers else self.kind
        self.ids = schema.unit.ids if schema.unit else None

    def _open_category(self, cell: Any) -> Reading:
        _, fit = super()._open_category(cell)
        return unit_id(cell_text(cell), self.ids), fit


def unit_ids(texts: pa.Array, ids: str | None) -> pa.Array:
    """As `unit_id`. Runs of digits, and ASCII that spells no number, are done in bulk."""
    found = texts = texts.cast(pa.string())
    if ids == "exact":
        return texts
    is_plain = is_digits = to_mask(pc.ascii_is_decimal(texts))
    if not is_digits.all():
        is_plain = to_mask(pc.ascii_is_printable(texts))
        if ids == "loose":
            # Arrow's ascii_lower garbles texts that start part-way into their buffer.
            found = pc.replace_substring(pc.utf8_lower(texts), " ", "")
            is_long = to_numpy(pc.binary_length(found)) > SHORT_ID
            is_plain &= ~to_mask(pc.starts_with(found, "-"))
            found = pc.if_else(from_numpy(is_long), pc.replace_substring(found, "-", ""), found)
            is_digits = to_mask(pc.ascii_is_decimal(found))
        is_plain &= is_digits | _is_filled(pc.ascii_ltrim(found, "0123456789+-.,e"))
    if (is_padded := is_digits & to_mask(pc.starts_with(found, "0"))).any():
        found = pc.if_else(from_numpy(is_padded), pc.ascii_ltrim(found, "0"), found)
        is_plain = is_plain & _is_filled(found)
    if not (is_left := ~is_plain & to_mask(texts.is_valid())).any():
        return found
    rest = [unit_id(text, ids) for text in texts.filter(from_numpy(is_left)).to_pylist()]
    return pc.replace_with_mask(found, from_numpy(is_left), from_list(rest, pa.string()))


def _is_filled(texts: pa.Array) -> Any:
    return to_numpy(pc.binary_length(texts)) > 0
