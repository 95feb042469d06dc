"""Reading a whole source against its schema, and telling the steward what did not fit."""

import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tierce._intake.cells import CellReader, Fit, UnitReader
from tierce._intake.delimited import read_delimited
from tierce._intake.frames import read_frame, read_parquet
from tierce._intake.raw import RawBatch, RawColumn
from tierce._rules.ranges import holds
from tierce._rules.rulebook import Rulebook
from tierce._schema.codes import ARROW_TYPES, encode
from tierce._schema.columns import Category, Column
from tierce._schema.schema import Schema
from tierce._schema.spellings import MARK_ADVICE, AmbiguousError
from tierce.errors import InputError

_PLACES_SHOWN = 5
_MISFITS_THAT_STOP = 10
_PARQUET_ENDINGS = (".parquet", ".pq")
_OTHER_FORMATS = (".xlsx", ".xls", ".ods", ".dta", ".sav", ".sas7bdat", ".xpt", ".zip", ".json")


@dataclass(frozen=True)
class Intake:
    """Confidential, all of it but the schema."""

    rows: pa.Table = field(repr=False)
    schema: Schema  # with its columns in the source's order
    notes: list[str] = field(repr=False)


def read_table(source: Any, rulebook: Rulebook) -> Intake:
    schema = rulebook.schema
    if not isinstance(source, str | os.PathLike):
        return _Conformer(rulebook, "row").run(read_frame(source, schema))
    path = Path(source)
    try:
        path.open("rb").close()
        if path.suffix.lower() in _OTHER_FORMATS:
            raise InputError(f"{path} is not a CSV or Parquet file. Save it as one of those.")
        if path.suffix.lower() in _PARQUET_ENDINGS:
            return _Conformer(rulebook, "row").run(read_parquet(path, schema))
        return _Conformer(rulebook, "line").run(read_delimited(path, schema))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None


@dataclass
class _Tally:
    count: int = 0
    places: list[int] = field(default_factory=list)

    def add(self, places: NDArray[np.int64]) -> None:
        self.count += len(places)
        self.places += places[: _PLACES_SHOWN - len(self.places)].tolist()


class _Conformer:
    def __init__(self, rulebook: Rulebook, place_word: str) -> None:
        self._rulebook = rulebook
        self._schema = schema = rulebook.schema
        self._place_word = place_word
        self._columns: dict[str, Column] = dict(schema.columns)
        self._readers = {name: CellReader(column, schema) for name, column in self._columns.items()}
        if schema.unit:
            ids = self._columns[schema.unit.column] = Category(type="category")
            self._readers[schema.unit.column] = UnitReader(ids, schema)
        self._fits: dict[tuple[str, Fit], _Tally] = defaultdict(_Tally)
        self._broken: dict[str, _Tally] = defaultdict(_Tally)
        self._decimal_commas, self._doubtful_points = _Tally(), dict[str, int]()

    def run(self, batches: Iterator[RawBatch]) -> Intake:
        rows = pa.concat_tables(map(self._conform, batches))
        self._stop_if_misdescribed(rows.num_rows)
        notes = [*self._cell_notes(), *self._rule_notes(), *self._unit_notes(rows)]
        return Intake(rows, self._schema.in_order(rows.column_names), notes)

    def _conform(self, batch: RawBatch) -> pa.Table:
        typed = {name: self._typed(name, raw, batch.places) for name, raw in batch.columns.items()}
        ruled = {name for rule in self._rulebook.rules for name in rule.condition.columns}
        codes = {name: encode(self._columns[name], typed[name]) for name in ruled}
        for rule in self._rulebook.rules if ruled else ():
            self._broken[rule.text].add(batch.places[~holds(rule.condition, codes)])
        return pa.table(typed)

    def _typed(self, name: str, raw: RawColumn, places: NDArray[np.int64]) -> pa.Array:
        column, reader = self._columns[name], self._readers[name]
        values, fits = [], []
        for number, cell in enumerate(raw.values):
            try:
                value, fit = reader.read(cell)
            except AmbiguousError as doubt:
                place = places[raw.index == number][0]
                raise InputError(
                    f"The column {name}, {self._place_word} {place}, {doubt}."
                ) from None
            values.append(value)
            fits.append(fit)
        row_fits = np.array(fits, dtype=np.int8)[raw.index]
        for fit in set(fits) - {Fit.GOOD}:
            self._fits[name, fit].add(places[row_fits == fit])
        if column.type in ("integer", "number") and self._schema.decimal_mark is None:
            self._watch_marks(name, raw, places)
        return pa.array(values, ARROW_TYPES[column.type]).take(raw.index)

    def _watch_marks(self, name: str, raw: RawColumn, places: NDArray[np.int64]) -> None:
        """1.234 is read with a decimal point, which is in doubt if others have decimal commas."""
        marks = np.array(list(map(self._readers[name].marks_seen, raw.values)), bool).reshape(-1, 2)
        self._decimal_commas.add(places[marks[raw.index, 0]])
        if (doubtful := places[marks[raw.index, 1]]).size:
            self._doubtful_points.setdefault(name, int(doubtful[0]))

    def _stop_if_misdescribed(self, rows: int) -> None:
        for name, place in self._doubtful_points.items():
            if self._decimal_commas.count or self._columns[name].type == "integer":
                raise InputError(
                    f"The column {name}, {self._place_word} {place}, has a point that could mark "
                    f"decimals or thousands. {MARK_ADVICE}."
                )
        for name, column in self._columns.items():
            unreadable, empty = self._fits[name, Fit.UNREADABLE], self._fits[name, Fit.EMPTY]
            lost = unreadable.count + (0 if column.nullable else empty.count)
            if lost >= _MISFITS_THAT_STOP and 2 * lost > rows:
                fit = Fit.UNREADABLE if 2 * unreadable.count >= lost else Fit.EMPTY
                raise InputError(
                    f"Most of the column {name} does not fit the schema: "
                    f"{self._cells(name, fit)}. {self._advice(name, fit)}"
                )

    def _cell_notes(self) -> Iterator[str]:
        for name, column in self._columns.items():
            lost = "They count as missing." if column.nullable else "Their rows are left out."
            outcomes = {
                Fit.EMPTY: None if column.nullable else lost,
                Fit.UNREADABLE: lost,
                Fit.OUT_OF_BOUNDS: "They are moved to the nearest bound.",
                Fit.ROUNDED: "They are rounded.",
            }
            for fit, outcome in outcomes.items():
                if outcome and self._fits[name, fit].count:
                    yield f"{name}: {self._cells(name, fit)}. {outcome} {self._advice(name, fit)}"

    def _rule_notes(self) -> Iterator[str]:
        for text, tally in self._broken.items():
            if tally.count:
                yield (
                    f"The rule {text} is broken by {self._listed(tally, 'row')}. "
                    "They are still used, and every synthetic row will obey the rule."
                )

    def _unit_notes(self, rows: pa.Table) -> Iterator[str]:
        unit = self._schema.unit
        if unit and unit.max_rows:
            sizes = pc.value_counts(rows[unit.column].drop_null()).field("counts").to_numpy()
            if (extra := sizes[sizes > unit.max_rows] - unit.max_rows).size:
                yield (
                    f"{unit.column}: {len(extra):,} of {len(sizes):,} units have more rows than "
                    f"max_rows ({unit.max_rows}), so {extra.sum():,} rows are left out."
                )

    def _cells(self, name: str, fit: Fit) -> str:
        kind = self._columns[name].type
        problem = {
            Fit.EMPTY: "no value",
            Fit.UNREADABLE: "an undeclared value" if kind == "category" else f"no readable {kind}",
            Fit.OUT_OF_BOUNDS: "a value past min or max",
            Fit.ROUNDED: "a fraction",
        }[fit]
        return f"{problem} in {self._listed(self._fits[name, fit], 'cell')}"

    def _advice(self, name: str, fit: Fit) -> str:
        if name not in self._schema.columns:
            return "Every row needs to name its unit."
        setting = "values" if self._columns[name].type == "category" else "type"
        return {
            Fit.EMPTY: "To keep such rows, set nullable = true.",
            Fit.UNREADABLE: f"Check the column's {setting}, and the texts listed in missing.",
            Fit.OUT_OF_BOUNDS: "Widen the bounds only from public knowledge.",
            Fit.ROUNDED: 'To keep fractions, set type = "number".',
        }[fit]

    def _listed(self, tally: _Tally, thing: str) -> str:
        plural = "s" * (tally.count > 1)
        places = ", ".join(map(str, tally.places)) + ", ..." * (tally.count > len(tally.places))
        return f"{tally.count:,} {thing}{plural} ({self._place_word}{plural} {places})"
