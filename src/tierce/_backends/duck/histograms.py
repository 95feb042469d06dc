"""The backend for histograms on one machine. DuckDB limits units' rows; compiled loops count them.

Rows are counted a block at a time. How they fall into blocks changes no count.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tierce._arrays import to_numpy
from tierce._backends.duck.bundles import Bundles
from tierce._backends.duck.columns import DeclaredColumn, UndeclaredColumn
from tierce._backends.duck.session import value_of
from tierce._backends.duck.source_rows import SourceRows
from tierce._backends.duck.spill_cache import Cached, SpillCache
from tierce._backends.limits import with_turns
from tierce._backends.open_columns import AllRows, OpenColumns
from tierce._backends.sessions import quiet_failure
from tierce._privacy.plans.histogram import Axis, Histogram
from tierce._privacy.plans.keys import Distinct, Key, Keys
from tierce._privacy.plans.products import CrossProducts
from tierce._relations.counting import Cells, add_amounts
from tierce._relations.dialects.base import listed
from tierce._relations.dialects.duck import DuckDialect
from tierce._relations.reading import Reading, aspect_of
from tierce._schema.codes import ARROW_TYPES, Codes, encode
from tierce._schema.schema import Schema

if TYPE_CHECKING:
    from pyarrow.parquet import ParquetFile

_BLOCK_ROWS = 1 << 17
_BLOCK_CELLS = 1 << 23


@dataclass(frozen=True)
class _Rows:
    lengths: list[int]  # of the blocks
    declared: dict[str, DeclaredColumn]
    undeclared: dict[str, UndeclaredColumn]

    def codes(self, name: str, reading: Reading) -> Codes:
        if name in self.declared:
            return np.concatenate(list(self.declared[name].codes(reading.blank_code)))
        column = self.undeclared[name]
        return np.concatenate(list(column.spread(reading.codes(reading.values(column.distinct)))))


class DuckHistogramBackend(OpenColumns):
    """The source has the schema's columns under their own names, each of its declared type."""

    def __init__(
        self, source: "pa.Table | ParquetFile", schema: Schema, is_grouped: bool = False
    ) -> None:
        super().__init__(schema)
        self._block_rows = min(_BLOCK_ROWS, _BLOCK_CELLS // len(schema.names_read))
        self._source = SourceRows(source, schema, is_grouped, self._block_rows)
        self._cache = SpillCache()
        self._cells: WeakKeyDictionary[Axis, list[Cached]] = WeakKeyDictionary()
        self._typed: dict[str, pa.Array] = {}
        self._all_rows: dict[tuple[str, ...], AllRows] = {}

    def counts(self, plans: list[Histogram]) -> list[NDArray[np.int64]]:
        axes = list({axis: None for plan in plans for axis in plan.axes_read})
        places = {axis: at for at, axis in enumerate(axes)}
        scopes = [[places[axis] for axis in plan.axes] for plan in plans if not plan.weights]
        tally = Bundles([axis.size for axis in axes], scopes, sum(self._rows.lengths))
        sums = {plan: np.zeros(math.prod(plan.shape), np.int64) for plan in plans if plan.weights}
        for cells in self._blocks_on(axes):
            tally.add(cells)
            for plan, total in sums.items():
                _add_sums(total, plan, dict(zip(axes, cells, strict=True)), cells.shape[1])
        counts = iter(tally.counts())
        return [sums[plan] if plan.weights else next(counts) for plan in plans]

    def weighted_scores(self, plan: CrossProducts) -> list[NDArray[np.int64]]:
        totals = [np.zeros((len(plan.scored), v.axis.size), np.int64) for v in plan.variables]
        for cells in self._blocks_on([each.axis for each in plan.variables]):
            weights = plan.weights(plan.sizes(list(cells)))
            for row, number in enumerate(plan.scored):
                amounts = weights * plan.variables[number].scores.take(cells[number])
                for total, places in zip(totals, cells, strict=True):
                    add_amounts(total[row], places, amounts)
        return totals

    def keys(self, plan: Keys) -> dict[Key, int]:
        *parts, rows = (column.to_pylist() for column in self._groups(plan.parts).columns)
        return dict(zip(zip(*parts, strict=True), rows, strict=True))

    def distinct(self, plan: Distinct) -> int:
        return len(self._groups([plan.column]))

    def all_rows(self, with_values: tuple[str, ...]) -> AllRows:
        if with_values not in self._all_rows:
            self._all_rows[with_values] = self._read_all(with_values)
        return self._all_rows[with_values]

    def read_as(self, name: str, reading: Reading | None) -> None:
        if reading and reading.conversion != self._readings[name].conversion:
            self._typed.pop(name, None)
        super().read_as(name, reading)

    def _forget(self, name: str | None) -> None:
        unchanged = self._first_schema.columns.keys() - {name}
        for axis in [axis for axis in self._cells if axis.column not in unchanged]:
            del self._cells[axis]

    def _blocks_on(self, axes: list[Axis]) -> Iterator[Cells]:
        """Each block of rows, with a row of cells for each axis. The next one overwrites it."""
        cached = list(map(self._on, axes))
        space = np.empty(len(axes) * max(self._rows.lengths), np.int32)
        for at, length in enumerate(self._rows.lengths):
            cells = space[: len(axes) * length].reshape(len(axes), length)
            for own, blocks in zip(cells, cached, strict=True):
                own[:] = blocks[at]()
            yield cells

    def _on(self, axis: Axis) -> list[Cached]:
        if axis not in self._cells:
            name = axis.column
            if name in self._rows.declared:
                blocks = self._rows.declared[name].cells(axis, self._readings[name].blank_code)
            elif name in self.recodings:
                blocks = map(axis.cell_of, self._key_part(name))
            elif axis.aspect == "code":
                blocks = self._rows.undeclared[name].spread(axis.cell_of(self._codes(name)))
            else:
                aspects = aspect_of(self._values(name), axis.aspect)
                blocks = self._rows.undeclared[name].spread(axis.cell_of(aspects))
            self._cells[axis] = [self._cache.keep(cells, axis.size) for cells in blocks]
        return self._cells[axis]

    def _groups(self, parts: Iterable[Axis | str]) -> pa.Table:
        """Each key that has no null, and then its number of rows."""
        blocks = {f"c{at}": self._key_part(part) for at, part in enumerate(parts)}
        names = list(blocks)
        counted = pa.concat_tables(
            pa.table(list(block), names).drop_null().group_by(names).aggregate([([], "count_all")])
            for block in zip(*blocks.values(), strict=True)
        )
        summed = counted.group_by(names).aggregate([("count_all", "sum")])
        return summed.select([*names, "count_all_sum"])

    def _key_part(self, part: Axis | str) -> Iterator[Any]:
        if isinstance(part, Axis):
            return (block() for block in self._on(part))
        if recoding := self.recodings.get(part):
            names = list(recoding.code.columns)
            blocks = zip(*(self._row_codes(n, self._with_blanks(n)) for n in names), strict=True)
            return (recoding.codes(dict(zip(names, block, strict=True))) for block in blocks)
        if self.schema.columns[part].declared:
            return self._row_codes(part, self._readings[part])
        return self._rows.undeclared[part].spread(self._values(part))

    def _row_codes(self, name: str, reading: Reading) -> Iterator[Codes]:
        if name in self._rows.declared:
            return self._rows.declared[name].codes(reading.blank_code)
        return self._rows.undeclared[name].spread(reading.codes(self._values(name)))

    def _codes(self, name: str) -> Codes:
        return self._readings[name].codes(self._values(name))

    def _values(self, name: str) -> pa.Array:
        """The typed values of the distinct cells of a column with an unknown domain."""
        if name not in self._typed:
            self._typed[name] = self._readings[name].values(self._rows.undeclared[name].distinct)
        return self._typed[name]

    @cached_property
    def _rows(self) -> _Rows:
        return self._held(self._source.bounded(self.schema.rows_per_unit or 0))

    def _read_all(self, with_values: tuple[str, ...]) -> AllRows:
        columns = self._first_schema.columns
        places, beside = [list(columns).index(name) for name in with_values], []
        with self._source.in_duckdb() as source:
            *names, unit = source.columns
            values = dict(zip(names, map(value_of, names, columns.values()), strict=True))
            turns = with_turns(DuckDialect(), "source", [unit], values)
            outputs = listed(names, [unit, "turn"], (f"{names[at]} AS x{at}" for at in places))
            found = source.query("source", f"SELECT {outputs} FROM ({turns})")
            assert found is not None
            reader, own = found.to_arrow_reader(self._block_rows), range(len(names))

            def batches() -> Iterator[pa.RecordBatch]:
                for batch in reader:
                    beside.append(batch.select(range(len(own), batch.num_columns)))
                    yield batch.select(own)

            rows = self._held(batches())
            fields = pa.schema(list(reader.schema)[len(own) :])
            ids, turn, *rest = pa.Table.from_batches(beside, fields).columns
        return AllRows(
            ids,
            to_numpy(turn.combine_chunks()),
            dict(zip(with_values, rest, strict=True)),
            lambda name: rows.codes(name, self._with_blanks(name)),
        )

    def _held(self, batches: Iterable[pa.RecordBatch]) -> _Rows:
        """The batches have the schema's columns. There is always at least one block."""
        columns, cache = self._first_schema.columns, self._cache
        rows = _Rows(
            [],
            {name: DeclaredColumn(c, cache) for name, c in columns.items() if c.declared},
            {name: UndeclaredColumn(c, cache) for name, c in columns.items() if not c.declared},
        )
        empty = [pa.nulls(0, ARROW_TYPES[column.type]) for column in columns.values()]
        with quiet_failure():
            for batch in chain([pa.RecordBatch.from_arrays(empty, list(columns))], batches):
                values = dict(zip(columns, batch.columns, strict=True))
                rows.lengths.append(batch.num_rows)
                for name, declared in rows.declared.items():
                    declared.add(encode(columns[name], values[name]))
                for name, each in rows.undeclared.items():
                    each.add(values[name])
        return rows


def _add_sums(
    sums: NDArray[np.int64], plan: Histogram, cells: dict[Axis, Cells], rows: int
) -> None:
    places, amounts = np.zeros(rows, np.int64), np.ones(rows, np.int64)
    for axis in plan.axes:
        places = places * axis.size + cells[axis]
    for weight in plan.weights:
        amounts *= weight.values[cells[weight.axis]]
    np.add.at(sums, places, amounts)
