"""Reading a whole source against its schema, and telling the steward what did not fit."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tierce._io.intake import findings
from tierce._io.intake.ambiguous_formats import AmbiguousFormats
from tierce._io.intake.cells import CellReader, Fit
from tierce._io.intake.findings import Finding, Tally
from tierce._io.intake.header import match_header, with_all_columns
from tierce._io.intake.id_reader import UnitReader
from tierce._io.intake.non_records import NonRecords
from tierce._io.intake.out_of_domain import cells_outside
from tierce._io.intake.raw import Positions, RawBatch, RawColumn, Source, Storage
from tierce._io.intake.readings import ambiguity_of, examples, read_column
from tierce._io.intake.units import UnitChecks
from tierce._io.intake.weights import negative_rows, of_negative_weights
from tierce._rules.ranges import holds
from tierce._rules.rulebook import Rulebook
from tierce._schema.codes import encode
from tierce._schema.columns import Category
from tierce._schema.schema import Schema
from tierce._schema.spellings import MARK_ADVICE


@dataclass(frozen=True)
class Intake:
    """A source that is small enough to hold. Confidential, all of it but the schema."""

    rows: pa.Table = field(repr=False)
    schema: Schema  # with its columns in the source's order
    findings: list[Finding] = field(repr=False)


def conform(source: Source, rulebook: Rulebook, reader: type[CellReader] = CellReader) -> Intake:
    conformer, parts = Conformer(source, rulebook, reader, is_protected=False), list[pa.Table]()
    found = conformer.read(parts.append)
    return Intake(pa.concat_tables(parts), conformer.schema, found)


class Conformer:
    """Reads a source once, and holds only a bounded part of it."""

    def __init__(
        self,
        source: Source,
        rulebook: Rulebook,
        reader: type[CellReader] = CellReader,
        is_protected: bool = True,
        keep_outside: Callable[[pa.Table], object] | None = None,
        only: Collection[str] | None = None,
        is_compact: bool = False,
        in_groups: bool = False,
    ) -> None:
        """`keep_outside` is given the cells that lie outside their domains, as they were.

        With `only`, the rows have just those columns and the unit's. A large source's other
        columns are then read only where a check of these needs them. With `is_compact`, the
        columns have the types that `compact` gives. With `in_groups`, a table with a unit comes in
        parts of whole units, and with two more columns: each row's place in the source, and the
        mark of a grouped table.
        """
        self._keep_outside, self._is_compact = keep_outside, is_compact
        self._place_word, self._source_findings = source.place_word, source.findings
        schema = with_all_columns(source, rulebook.schema)
        self._positions = match_header(source, schema)
        self.schema, self.row_count = schema.in_order(list(self._positions)), 0
        self.names = _wanted(self._positions, schema, only)  # in the source's order
        is_large = source.is_large(len(self._positions))
        checked = {*self.names, *_evidence(source, self._positions, schema)}
        if not is_large:
            checked = set(self._positions)
        elif schema.states_unit:  # or else the search for one looks at every column
            self._positions = {name: at for name, at in self._positions.items() if name in checked}
        self._rules = [rule for rule in rulebook.rules if checked >= set(rule.condition.columns)]
        self._columns = {name: column for name, column in schema.columns.items() if name in checked}
        self._readers = {name: reader(column, schema) for name, column in self._columns.items()}
        self.is_grouped = in_groups and is_protected and bool(schema.unit)
        if schema.unit:
            storage = source.storage.get(self._positions[schema.unit.column])
            as_integers = self.is_grouped and storage is Storage.INTEGERS
            ids = self._columns[schema.unit.column] = Category(type="category")
            self._readers[schema.unit.column] = UnitReader(ids, schema, as_integers)
        self._non_records = NonRecords(source, rulebook.schema, is_large)
        source = replace(source, batches=self._non_records.batches)
        self._units = UnitChecks(source, schema, is_protected)
        self._untyped = AmbiguousFormats(schema)
        self._fits: dict[tuple[str, Fit], Tally] = defaultdict(Tally)
        self._ambiguities: dict[str, str] = {}
        self._negative_weights = Tally()
        self._broken: dict[str, Tally] = defaultdict(Tally)
        self._decimal_commas, self._ambiguous_points = Tally(), defaultdict[str, Tally](Tally)

    def read(self, keep: Callable[[pa.Table], object]) -> list[Finding]:
        """Give `keep` at least one batch of typed rows, and read even past what stops a release."""
        for batch in self._units.batches(self._positions):
            rows = self._conform(batch)
            if self.is_grouped:
                self._units.add(batch, rows)
                continue
            if unit := self.schema.unit:
                self._units.add(batch, rows.select([unit.column]))
            keep(rows)
        for rows in self._units.grouped():
            if self.is_grouped:
                keep(rows)
        return [
            *self._non_records.findings(),
            *self._ambiguity_findings(),
            *self._untyped.findings(self._place_word),
            *of_negative_weights(self.schema, self._negative_weights, self._place_word),
            *self._cell_findings(),
            *self._rule_findings(),
            *self._units.findings(),
            *self._source_findings(),
        ]

    def notes(self, keep: Callable[[pa.Table], object]) -> list[str]:
        """As `read`, for a release: what would stop one is raised."""
        found = self.read(keep)
        findings.refuse_stops(found, " `tierce check` lists this and {} more.")
        return [finding.text for finding in found]

    def _conform(self, batch: RawBatch) -> pa.Table:
        typed = {
            name: self._typed(name, raw, batch.places)
            for name, raw in batch.columns.items()
            if name in self._columns
        }
        ruled = {name for rule in self._rules for name in rule.condition.columns}
        codes = {name: encode(self._columns[name], typed[name]) for name in ruled}
        for rule in self._rules if ruled else ():
            self._broken[rule.text].add(batch.places[~holds(rule.condition, codes)])
        self._untyped.add(typed, batch.places)
        self.row_count += len(batch.places)
        return pa.table({name: typed[name] for name in self.names})

    def _typed(self, name: str, raw: RawColumn, places: NDArray[np.int64]) -> pa.Array:
        read = read_column(raw, reader := self._readers[name], self._is_compact)
        for fit in map(Fit, range(Fit.EMPTY, read.fits.max(initial=Fit.GOOD) + 1)):
            if fit is Fit.EMPTY:
                self._fits[name, fit].add_where(read.fits == fit.value, places)
            elif (rows := np.flatnonzero(read.fits == fit.value)).size:
                self._fits[name, fit].add(places[rows], examples(raw, rows))
                if fit is Fit.AMBIGUOUS and name not in self._ambiguities:
                    self._ambiguities[name] = ambiguity_of(raw, rows, reader)
        if name == self.schema.weight:
            self._negative_weights.add(places[negative_rows(self.schema, name, raw, read)])
        keep = self._keep_outside if name in self.schema.columns else None
        if keep and (outside := cells_outside(self.schema, name, raw, read, self.row_count)):
            keep(outside)
        # 1.234 is read with a decimal point, which is ambiguous if others have decimal commas.
        ambiguous_points = self._ambiguous_points[name]
        if read.marks is not None:
            self._decimal_commas.add(places[read.marks[:, 0]])
            ambiguous_points.add(places[read.marks[:, 1]])
        return read.values

    def _ambiguity_findings(self) -> Iterator[Finding]:
        found = [(n, self._fits[n, Fit.AMBIGUOUS], text) for n, text in self._ambiguities.items()]
        found += [
            (name, tally, f"has a point that could mark decimals or thousands. {MARK_ADVICE}")
            for name, tally in self._ambiguous_points.items()
            if tally.count and name not in self._ambiguities
            if self._decimal_commas.count or self._columns[name].type == "integer"
        ]
        for name, tally, problem in found:
            yield findings.of_ambiguity(name, tally, self._place_word, problem)

    def _cell_findings(self) -> Iterator[Finding]:
        rows, word = self.row_count, self._place_word
        for name, column in self._columns.items():
            tallies = {fit: self._fits[name, fit] for fit in Fit}
            is_unit = name not in self.schema.columns
            yield from findings.of_cells(name, column, tallies, rows, word, is_unit)

    def _rule_findings(self) -> Iterator[Finding]:
        for rule, tally in self._broken.items():
            if tally.count:
                text = (
                    f"The rule {rule} is broken by {tally.listed('row', self._place_word)}. "
                    "They are still used, and every synthetic row will obey the rule."
                )
                yield Finding(None, text, tally)


def _wanted(positions: Positions, schema: Schema, only: Collection[str] | None) -> list[str]:
    """At least one column, or the rows could not be counted."""
    names = [n for n in positions if only is None or n in only or n not in schema.columns]
    return names or list(positions)[:1]


def _evidence(source: Source, positions: Positions, schema: Schema) -> Iterator[str]:
    """The columns whose decimal marks or dates could show that another's have two readings."""
    for name, column in schema.columns.items():
        may_have_marks = column.type in ("integer", "number") and schema.decimal_mark is None
        is_numeric = source.storage.get(positions[name], Storage.ANYTHING) >= Storage.NUMBERS
        if column.type == "unknown" or (may_have_marks and not is_numeric):
            yield name
