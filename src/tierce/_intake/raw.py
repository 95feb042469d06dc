"""Rows as a source holds them, before any cell is interpreted."""

import difflib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tierce._schema.schema import Schema, fold
from tierce.errors import InputError

BATCH_CELLS = 1 << 20


@dataclass(frozen=True)
class RawColumn:
    """Row i holds `values[index[i]]`, so that a repeated value is read once."""

    values: Sequence[Any]
    index: NDArray[np.integer]


@dataclass(frozen=True)
class RawBatch:
    columns: dict[str, RawColumn]  # under the schema's names, in the source's order
    places: NDArray[np.int64]  # each row's line in a text file, or else its number from 1


def match_header(header: Iterable[object], schema: Schema, where: str) -> dict[str, int]:
    """The position of each column that the schema reads, in the source's order."""
    wanted = {fold(name): name for name in schema.names_read}
    folded = [fold(str(name)) for name in header]
    positions: dict[str, int] = {}
    for position, key in enumerate(folded):
        if key in wanted and positions.setdefault(wanted[key], position) != position:
            raise InputError(f"{where} has two columns named {wanted[key]}. Rename one.")
    if absent := [name for name in schema.names_read if name not in positions]:
        spare = [key for key in folded if key not in wanted]
        near = difflib.get_close_matches(fold(absent[0]), spare, n=1, cutoff=0.75)
        listed = ", ".join(absent[:10]) + (" and more" if len(absent) > 10 else "")
        raise InputError(
            f"{where} has no column named {listed}. "
            + (f"It has one named {near[0]!r}. " if near and positions else "")
            + "Make the names in the schema and in the table's header agree."
        )
    return positions
