"""Gathering, as a file or frame is read, what `SeveralRows` goes by."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tierce._arrays import from_numpy, from_texts, to_mask
from tierce._io.intake.findings import Finding
from tierce._io.intake.raw import Positions, RawBatch, RawColumn, Source, is_text, text_of
from tierce._io.intake.repeats import Repeats, Rising, as_table
from tierce._io.intake.roles import is_age, is_fixed_trait
from tierce._io.intake.sampled import SampledColumn
from tierce._io.intake.several_rows import SeveralRows, may_name_people, needs_counts
from tierce._io.intake.spool import Spool
from tierce._schema.schema import MAX_COLUMNS, Schema, fold
from tierce._schema.texts import cell_text
from tierce.errors import InputError

LONGEST_TEXT = 100  # characters of a cell that are looked at
_SAMPLE_ROWS, _SAMPLE_CELLS = 1 << 16, 1 << 20
_PROBED_ROWS, _ROWS_TO_CHOOSE_BY = 1 << 14, 1000
_SPARE_COLUMNS = 8  # unlisted ones that name nobody, but may be constant within a person's rows


def sample_size(columns: int) -> int:
    return min(_SAMPLE_ROWS, _SAMPLE_CELLS // columns)


def unlisted_columns(header: list[str], taken: Positions) -> Positions:
    """The columns that the schema does not list, except those that share a name."""
    names = [name or f"column {at + 1}" for at, name in enumerate(header)]
    uses, positions = Counter(map(fold, names)), set(taken.values())
    spare = ((n, at) for at, n in enumerate(names) if at not in positions and uses[fold(n)] == 1)
    return dict(islice(spare, MAX_COLUMNS))


class UnitSearch:
    """It holds a bounded sample, and spools the few columns that need exact counts."""

    def __init__(self, source: Source, schema: Schema) -> None:
        self._source, self._missing = source, from_texts(["", "nan", *schema.missing])
        self._random = np.random.default_rng(0)  # so that a table always gets the same verdict
        self._rate, self._rows = 1.0, 0
        self._sample: list[pa.Table] = []
        self._counted: dict[str, Rising] | None = None
        self._uncounted: list[RawBatch] = []
        self._spool = Spool()

    def batches(self, positions: Positions) -> Iterator[RawBatch]:
        """The source's, of these columns. The others are looked at too."""
        others = unlisted_columns(list(map(cell_text, self._source.header)), positions)
        if not self._source.is_hand_made:  # reading fewer columns then saves time
            others = self._worth_reading(others)
        wanted = dict(sorted((positions | others).items(), key=lambda item: item[1]))
        for batch in self._source.batches(wanted):
            if len(batch.places):
                self._add(batch)
            yield RawBatch({name: batch.columns[name] for name in positions}, batch.places)

    def findings(self) -> Iterator[Finding]:
        if not self._rows:
            return
        counted = self._count()
        repeats = dict.fromkeys(counted, Repeats.none(self._rows))
        if to_count := [(at, name) for at, name in enumerate(counted) if not counted[name].holds]:
            with as_table(self._spool) as run:
                repeats |= {name: Repeats.of(run, "spooled", f"c{at}") for at, name in to_count}
        yield from SeveralRows(self._sampled(), self._rows, repeats).findings()

    def _worth_reading(self, others: Positions) -> Positions:
        return {
            name: others[name]
            for at, column in enumerate(self._probed(others))
            if is_fixed_trait(name := column.name)
            or is_age(name)
            or at < _SPARE_COLUMNS
            or may_name_people(column)
        }

    def _probed(self, positions: Positions) -> list[SampledColumn]:
        """The top of each column. One that cannot be read, such as one of lists, is no id."""
        if not positions:
            return []
        try:
            top = next(iter(self._source.batches(positions)))
        except InputError:
            items, half = list(positions.items()), len(positions) // 2
            parts = (items[:half], items[half:]) if half else ()
            return [column for part in parts for column in self._probed(dict(part))]
        rows = np.arange(min(len(top.places), _PROBED_ROWS))
        return [SampledColumn(name, self._texts(raw, rows)) for name, raw in top.columns.items()]

    def _add(self, batch: RawBatch) -> None:
        count, most = len(batch.places), sample_size(len(batch.columns))
        self._rows += count
        while self._rows * self._rate > most:
            self._rate /= 2
            self._sample = [
                part.take(from_numpy(self._drawn(len(part), 0.5))) for part in self._sample
            ]
        rows = self._drawn(count, self._rate)
        texts = {name: self._texts(raw, rows) for name, raw in batch.columns.items()}
        self._sample.append(pa.table(texts))
        self._uncounted.append(batch)
        if self._rows >= _ROWS_TO_CHOOSE_BY:
            self._count()

    def _count(self) -> dict[str, Rising]:
        """Spool the columns that need exact counts, chosen by the top rows, and return them."""
        if self._counted is None:
            self._counted = {each.name: Rising() for each in filter(needs_counts, self._sampled())}
        for batch in self._uncounted if self._counted else ():
            whole = [self._texts(batch.columns[name]) for name in self._counted]
            for rising, cells in zip(self._counted.values(), whole, strict=True):
                rising.add(cells)
            self._spool.add(pa.table({f"c{at}": cells for at, cells in enumerate(whole)}))
        self._uncounted.clear()
        return self._counted

    def _sampled(self) -> list[SampledColumn]:
        rows = pa.concat_tables(self._sample)
        return [SampledColumn(name, rows[name].combine_chunks()) for name in rows.column_names]

    def _drawn(self, rows: int, rate: float) -> NDArray[np.intp]:
        return np.flatnonzero(self._random.random(rows) < rate)

    def _texts(self, raw: RawColumn, rows: NDArray[np.intp] | None = None) -> pa.Array:
        """Of these rows, or of all. Null where a cell is missing."""
        if rows is not None and raw.index is not None and len(raw.values) < len(rows):
            raw = RawColumn(raw.values, raw.index[rows])
        elif rows is not None:
            raw = raw.in_rows(rows)
        values = raw.values
        if isinstance(values, pa.Array) and not _is_binary(values.type):
            texts = values.cast(pa.large_string())
        else:
            texts = from_texts(list(map(text_of, raw.cells())))
        if not isinstance(values, pa.Array) or is_text(values.type):
            texts = pc.utf8_trim_whitespace(pc.utf8_slice_codeunits(texts, 0, LONGEST_TEXT))
        if to_mask(is_missing := pc.is_in(texts, value_set=self._missing)).any():
            texts = pc.if_else(is_missing, pa.nulls(len(texts), texts.type), texts)
        return texts if raw.index is None else texts.take(from_numpy(raw.index))


def _is_binary(kind: pa.DataType) -> bool:
    return not (is_text(kind) or pa.types.is_primitive(kind) or pa.types.is_decimal(kind))
