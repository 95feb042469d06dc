"""Who is protected in a file or frame: the checks of its unit's ids, or of their lack."""

import math
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tierce._arrays import from_numpy, to_mask
from tierce._backends.streaming.layout import unused_name
from tierce._io.intake import id_checks
from tierce._io.intake.findings import Finding, Tally
from tierce._io.intake.id_reader import UnitReader, unit_ids
from tierce._io.intake.raw import Positions, RawBatch, Source
from tierce._io.intake.readings import examples, read_column
from tierce._io.intake.repeats import Repeats, are_placeholders, as_table
from tierce._io.intake.spool import Spool
from tierce._io.intake.unit_groups import UnitGroups
from tierce._io.intake.unit_search import UnitSearch
from tierce._schema.columns import Category
from tierce._schema.schema import Schema, Unit

# A spelling or loose form that equals the id is spooled as null, to save room.
_SPELT = """(SELECT coalesce(spelling, id) AS spelling, coalesce(loose, id) AS loose, place
    FROM spooled)"""
_CARRIED = ("spelling", "loose", "place")  # through the grouping, in case some spellings clash
_WHOLE_STYLES = {"plain", "in capitals"}


class UnitChecks:
    def __init__(self, source: Source, schema: Schema, is_protected: bool = True) -> None:
        """A table that is public, or that only the steward will see, is not protected."""
        self._source, unit = source, schema.unit
        self._ids = _Ids(unit, schema, source.place_word) if is_protected and unit else None
        is_sought = is_protected and not schema.states_unit
        self._search = UnitSearch(source, schema) if is_sought else None

    def batches(self, positions: Positions) -> Iterator[RawBatch]:
        return (self._search or self._source).batches(positions)

    def add(self, batch: RawBatch, rows: pa.Table) -> None:
        """`rows` has the typed ids, and any other columns that `grouped` is to give back."""
        if self._ids:
            self._ids.add(batch, rows)

    def grouped(self) -> Iterator[pa.Table]:
        """The rows that were added, as parts of a grouped table. `findings` needs them all read."""
        return self._ids.grouped() if self._ids else iter(())

    def findings(self) -> Iterator[Finding]:
        if check := self._ids or self._search:
            yield from check.findings()


class _Ids:
    def __init__(self, unit: Unit, schema: Schema, place_word: str) -> None:
        self._unit, self._place_word = unit, place_word
        as_spelt = schema.model_copy(update={"unit": Unit(column=unit.column, ids="exact")})
        self._reader = UnitReader(Category(type="category"), as_spelt)
        self._groups, self._rounded = UnitGroups(unit.column), Tally()
        self._spellings, self._counts = Spool(), Spool()
        self._is_worth_counting = False
        self._styles: set[str] | None = None  # that all the ids so far are written in

    def add(self, batch: RawBatch, rows: pa.Table) -> None:
        raw, places = batch.columns[self._unit.column], batch.places
        ids = spellings = rows[self._unit.column].chunk(0)
        is_whole = isinstance(raw.values, pa.Array) and pa.types.is_integer(raw.values.type)
        if not is_whole and self._unit.ids != "exact":
            spellings = read_column(raw, self._reader).values
        if not is_whole and to_mask(pc.match_substring(spellings, "+")).any():
            is_rounded = pc.match_substring_regex(spellings, f"^({id_checks.ROUNDED_ID})$")
            rounded = np.flatnonzero(to_mask(is_rounded))
            self._rounded.add(places[rounded], examples(raw, rounded))
        if not self._unit.ids:
            loose = ids if is_whole else unit_ids(spellings, "loose")
            styles = _WHOLE_STYLES if is_whole else _styles(spellings, loose)
            self._styles = styles if self._styles is None else styles & self._styles
            others = (
                pa.nulls(len(ids), t.type) if t.equals(ids) else t for t in (spellings, loose)
            )
            for name, values in zip(_CARRIED, (*others, from_numpy(places)), strict=True):
                rows = rows.add_column(0, unused_name(name, rows.column_names), values)
        self._groups.add(rows)

    def grouped(self) -> Iterator[pa.Table]:
        carried = 0 if self._unit.ids else len(_CARRIED)
        for rows, ids, sizes in self._groups.parts():
            if self._styles == set():
                columns = [*rows.columns[:carried], rows[self._unit.column]]
                self._spellings.add(pa.table(columns, [*reversed(_CARRIED), "id"]))
            self._counts.add(pa.table({"v": ids, "n": from_numpy(sizes)}))
            is_over = sizes.max(initial=0) > (self._unit.max_rows or math.inf)
            self._is_worth_counting |= bool(is_over or (sizes[are_placeholders(ids)] > 1).any())
            yield rows.select(range(carried, rows.num_columns))

    def findings(self) -> Iterator[Finding]:
        yield from id_checks.of_rounded(self._unit, self._rounded, self._place_word)
        if self._styles == set():
            with as_table(self._spellings) as run:
                yield from id_checks.of_spellings(self._unit, run, _SPELT, self._place_word)
        if self._is_worth_counting:
            with as_table(self._counts) as run:
                yield from id_checks.of_repeats(self._unit, Repeats.of_counts(run, "spooled"))


def _styles(spellings: pa.Array, loose: pa.Array) -> set[str]:
    """Ways to spell an id from its loose form. Ids that are all spelt in one way cannot clash."""
    width = pc.max(pc.binary_length(spellings)).as_py() or 0
    spelt = {
        "plain": loose,
        "in capitals": pc.utf8_upper(loose),
        f"padded to {width}": pc.ascii_lpad(loose, width, "0"),
    }
    return {style for style, texts in spelt.items() if texts.equals(spellings)}
