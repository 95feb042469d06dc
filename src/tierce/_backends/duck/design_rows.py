"""Reading a design's rows from DuckDB, and keeping them for a job's later passes."""

import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from tempfile import gettempdir

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tierce._arrays import Mask, to_mask, to_numpy
from tierce._backends.duck import vector_loops as loops
from tierce._backends.duck.batches import Batch
from tierce._backends.duck.design_parts import Parts
from tierce._backends.duck.programs import Program
from tierce._backends.duck.session import DuckSession
from tierce._backends.duck.spill_cache import Cached, SpillCache
from tierce._backends.duck.vector_loops import Integers
from tierce._backends.relations import U, relation_sql
from tierce._backends.sessions import Stored
from tierce._privacy.plans.vectors import MAX_ROWS, Design, Floats
from tierce._relations.dialects.base import listed
from tierce._relations.relation import rows_per_unit
from tierce._storage.memory import working_bytes

Units = tuple[list[pa.Array], Mask]  # the parts of their rows, and whether each is its unit's first
_HELD_SHARE = 0.2  # of the working memory. The rest of a design goes to disk
_DISK_SHARE = 0.5  # of the free space. A design that needs more is read again at every pass
_BATCH_VALUES = 1 << 21


class DesignRows:
    """The design has no `within`. A unit's rows are together, in the order of their values."""

    def __init__(self, tables: Mapping[str, Stored], design: Design) -> None:
        self._tables, self.design, self.parts = tables, design, Parts(design.values)
        self._are_rows = rows_per_unit(design.relation) == 1
        self._kept: list[tuple[Cached, Integers, Integers]] | None = None

    def batches(self) -> Iterator[Batch]:
        """There is at least one, which may be empty."""
        if self._kept is not None:
            yield from (Batch(fetch(), layout, edges) for fetch, layout, edges in self._kept)
            return
        held = int(_HELD_SHARE * working_bytes())
        room = held + _DISK_SHARE * shutil.disk_usage(gettempdir()).free
        cache, kept = SpillCache(held), []
        for batch in self._read():
            room -= batch.data.nbytes
            if room >= 0:
                kept.append((cache.hold(batch.data), batch.layout, batch.edges))
            yield batch
        if not kept:
            empty = np.zeros((len(self.parts), 0))
            yield Batch.of(empty, None if self._are_rows else np.zeros(0, bool))
        self._kept = kept if kept and room >= 0 else None

    def _read(self) -> Iterator[Batch]:
        rows = min(_BATCH_VALUES // len(self.parts), 1 << 18)
        space = np.empty((len(self.parts), rows + MAX_ROWS))  # fresh memory is slow to write to
        with DuckSession().statement() as statement:
            relation = relation_sql(statement, self._tables, self.design.relation)
            parts = [f"CAST({part} AS DOUBLE)" for part in self.parts.sql(statement.dialect)]
            if self._are_rows:
                found = statement.database.sql(f"SELECT {listed(parts)} FROM ({relation})")
                for batch in found.to_arrow_reader(rows):
                    yield Batch.of(_finite_rows(batch.columns, space)[0])
            else:
                sql = f"SELECT {listed([U], parts)} FROM ({relation}) ORDER BY {U}"
                found = statement.database.sql(sql)
                yield from self._sorted(_whole_units(found.to_arrow_reader(rows)), space)

    def _sorted(self, units: Iterable[Units], space: Floats) -> Iterator[Batch]:
        program = Program(self.design, self.parts)
        blocks = program.giving([np.array(program.values), program.row_number])
        for columns, is_first in units:
            parts, is_kept = _finite_rows(columns, space)
            owners = is_first.cumsum(dtype=np.int32).compress(is_kept)
            is_first = np.diff(owners, prepend=0) != 0
            order, start = np.empty(len(is_first), np.int64), 0
            for values, numbers in blocks(Batch.of(parts, is_first)):
                loops.sort_within_units(values, numbers, own := order[start : start + len(numbers)])
                own += start
                start += len(own)
            for part in parts:
                part[:] = part.take(order)
            yield Batch.of(parts, is_first)


def _whole_units(batches: Iterable[pa.RecordBatch]) -> Iterator[Units]:
    """A batch's last unit may go on in the next, so its rows are held back."""
    held: list[pa.Array] = []
    for batch in (each for each in batches if each.num_rows):
        pairs = zip(held, batch.columns, strict=False)
        ids, *columns = map(pa.concat_arrays, pairs) if held else batch.columns
        is_first = np.append(True, to_mask(pc.not_equal(ids[1:], ids[:-1])))
        last = len(is_first) - 1 - int(is_first[::-1].argmax())
        yield [column[:last] for column in columns], is_first[:last]
        held = [column[last:] for column in (ids, *columns)]
    if held:
        yield held[1:], np.arange(len(held[0])) == 0


def _finite_rows(columns: Sequence[pa.Array], space: Floats) -> tuple[Floats, Mask]:
    """Their parts, which are written in the space, and which rows they are."""
    is_kept = np.ones(len(columns[0]), bool)
    for column in columns:
        is_kept &= np.isfinite(to_numpy(column))
        if column.null_count:
            is_kept &= to_mask(column.is_valid())
    rows = np.flatnonzero(is_kept).view(np.uint64)
    parts = space[:, : len(rows)]
    for column, part in zip(columns, parts, strict=True):
        loops.gather(to_numpy(column), rows, part)
    return parts, is_kept
