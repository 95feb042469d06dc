"""Who is protected in a file or frame: the checks of its unit's ids, or of their lack."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tierce._arrays import from_numpy, to_mask
from tierce._backends.streaming.layout import Part, grouped, unused_name
from tierce._io.intake import id_checks
from tierce._io.intake.findings import Finding, Tally
from tierce._io.intake.id_reader import UnitReader, unit_ids
from tierce._io.intake.raw import Positions, RawBatch, RawColumn, Source, is_text
from tierce._io.intake.readings import examples, read_column
from tierce._io.intake.repeats import Repeats, as_table
from tierce._io.intake.spool import Spool
from tierce._io.intake.unit_groups import UnitGroups, for_storage, with_places
from tierce._io.intake.unit_search import UnitSearch
from tierce._schema.columns import Category
from tierce._schema.schema import Schema, Unit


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
        """The rows that were added, each with its place, as parts of a grouped table. `findings`
        needs them all read."""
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
        self._spellings, self._repeats = Spool(), Repeats.none(0)
        self._has_spellings = False  # whether they go through the grouping, as the first column
        self._styles: set[str] | None = None  # that all the ids so far are written in

    def add(self, batch: RawBatch, rows: pa.Table) -> None:
        ids = rows[self._unit.column].chunk(0)
        rows = with_places(rows, batch.places)
        if ids.type == pa.string():
            spellings = self._spelt(batch, ids)
            self._has_spellings = not self._unit.ids
            if self._has_spellings:  # null where they equal the ids, to save room
                others = pa.nulls(len(ids), ids.type) if spellings.equals(ids) else spellings
                rows = rows.add_column(0, unused_name("spelling", rows.column_names), others)
        self._groups.add(rows)

    def grouped(self) -> Iterator[pa.Table]:
        for part in self._groups.parts():
            self._repeats = self._repeats.with_counts(part.ids.cast(pa.string()), part.sizes)
            rows = part.rows
            if self._has_spellings:
                self._add_spellings(part)
                rows = rows.remove_column(0)
            yield for_storage(rows, self._unit.column)

    def findings(self) -> Iterator[Finding]:
        yield from id_checks.of_rounded(self._unit, self._rounded, self._place_word)
        if self._styles == set():
            with as_table(self._spellings) as run:
                yield from id_checks.of_spellings(self._unit, run, "spooled", self._place_word)
        yield from id_checks.of_repeats(self._unit, self._repeats)

    def _spelt(self, batch: RawBatch, ids: pa.Array) -> pa.Array:
        """The ids as the source spells them. Any that look rounded are tallied."""
        raw, spellings = batch.columns[self._unit.column], ids
        if self._unit.ids != "exact" and not _holds(raw, ids):
            spellings = read_column(raw, self._reader).values
        if to_mask(pc.match_substring(spellings, "+")).any():
            is_rounded = pc.match_substring_regex(spellings, f"^({id_checks.ROUNDED_ID})$")
            rounded = np.flatnonzero(to_mask(is_rounded))
            self._rounded.add(batch.places[rounded], examples(raw, rounded))
        return spellings

    def _add_spellings(self, part: Part) -> None:
        """Each one once, with its first place. All its rows are in this part, with its unit's."""
        if (others := part.rows[0]).null_count < len(others):
            spelt = pc.coalesce(others, part.rows[self._unit.column])
            part = grouped(pa.table({"spelling": spelt, "place": part.rows[-2]}), "spelling")
        if len(spellings := part.ids):
            loose = unit_ids(spellings, "loose")
            places = part.rows[-2].take(from_numpy(np.cumsum(part.sizes) - part.sizes))
            styles = _styles(spellings, loose)
            self._styles = styles if self._styles is None else styles & self._styles
            self._spellings.add(pa.table({"spelling": spellings, "loose": loose, "place": places}))


def _holds(raw: RawColumn, ids: pa.Array) -> bool:
    """Whether the cells are these very ids, so that they have no other spelling."""
    cells = raw.values
    if not (isinstance(cells, pa.Array) and is_text(cells.type)):
        return isinstance(cells, pa.Array) and bool(pa.types.is_integer(cells.type))
    cells = cells if raw.index is None else cells.take(from_numpy(raw.index))
    return bool(cells.cast(ids.type).equals(ids))


def _styles(spellings: pa.Array, loose: pa.Array) -> set[str]:
    """Ways to spell an id from its loose form. Ids that are all spelt in one way cannot clash."""
    width = pc.max(pc.binary_length(spellings)).as_py() or 0
    spelt = {
        "plain": loose,
        "in capitals": pc.utf8_upper(loose),
        f"padded to {width}": pc.ascii_lpad(loose, width, "0"),
    }
    return {style for style, texts in spelt.items() if texts.equals(spellings)}
