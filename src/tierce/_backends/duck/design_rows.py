"""Reading a design's rows, and keeping them for a job's later passes."""

import secrets
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from tierce._arrays import Mask
from tierce._backends.duck import vector_loops as loops
from tierce._backends.duck.design_parts import Parts
from tierce._backends.duck.packing import Packed
from tierce._backends.duck.programs import Program
from tierce._backends.duck.sorted_units import batches_from_sql
from tierce._backends.duck.spill_cache import Cached, NoRoomError, SpillCache, free_bytes
from tierce._backends.duck.vector_loops import INT64_SUM_ROWS, Integers
from tierce._backends.sessions import Stored
from tierce._backends.streaming.evaluator import Evaluator
from tierce._backends.streaming.stream import Stream
from tierce._backends.streaming.values import Batch, Places
from tierce._privacy.plans.vectors import MAX_ROWS, Design, Floats
from tierce._relations.relation import rows_per_unit
from tierce._storage.memory import working_bytes

_HELD_SHARE = 0.2  # of the working memory. The rest of a design goes to disk
_DISK_SHARE = 0.5  # of the free space. A design that needs more is read again at every pass
# Rows are packed together until they have at most so many values, and then to the end of a unit.
# One value can widen all that are packed with it, so this bounds the memory that a unit can move.
_PACKED_VALUES = 1 << 19
PACKED_BYTES = 8 * _PACKED_VALUES
Piece = tuple[Floats, Mask]  # some units' parts and, unless they are rows, each one's first row


class DesignRows:
    """The design has no `within`. A unit's rows are together, in the order of their values."""

    def __init__(self, tables: Mapping[str, Stored], design: Design) -> None:
        self._tables, self.design, self.parts = tables, design, Parts(design.values)
        self._are_rows = rows_per_unit(design.relation) == 1
        self._kept: list[tuple[Cached, Integers, Integers]] | None = None
        self._may_fit = True
        if not self._are_rows:
            program = Program(design, self.parts)
            self._values = program.giving([np.array(program.values), program.row_number])

    def packed(self) -> Iterator[Packed]:
        """There is at least one, which may be empty. None has over `INT64_SUM_ROWS`."""
        if self._kept is not None:
            return (Packed(fetch(), layout, edges) for fetch, layout, edges in self._kept)
        return self._keeping(self._read()) if self._may_fit else self._read()

    def _keeping(self, found: Iterator[Packed]) -> Iterator[Packed]:
        """If the disk has no room, or fills, what was kept is dropped, and none is kept again."""
        held = int(_HELD_SHARE * working_bytes())
        cache, kept = SpillCache(held, int(_DISK_SHARE * free_bytes())), []
        for each in found:
            try:
                kept.append((cache.hold(each.data), each.layout, each.edges))
            except NoRoomError:
                break
            yield each
        else:
            self._kept = kept
            return
        self._may_fit = False
        del cache, kept
        yield each
        yield from found

    def _read(self) -> Iterator[Packed]:
        tables, relation, scalars = self._tables, self.design.relation, self.parts.scalars
        if stream := Stream.of(tables, relation, scalars):
            found = stream.results(self._packed)
            yield next(found, None) or self._together([])
            yield from found
        else:
            with np.errstate(all="ignore"), Evaluator() as evaluator:
                yield from self._packed(batches_from_sql(tables, relation, scalars), evaluator)

    def _packed(self, batches: Iterable[Batch], evaluator: Evaluator) -> Iterator[Packed]:
        waiting, wanted = list[Piece](), self._next_length()
        for batch in batches:
            columns, rows = self._finite_rows(batch, evaluator)
            units = rows if self._are_rows else batch.units.of_rows.take(rows)
            while len(rows):
                last_unit = units[min(wanted, len(rows)) - 1]
                taken = int(np.searchsorted(units, last_unit, side="right"))
                waiting.append(self._piece(columns, rows[:taken], units[:taken]))
                rows, units, wanted = rows[taken:], units[taken:], wanted - taken
                if wanted <= 0:
                    yield self._together(waiting)
                    waiting, wanted = [], self._next_length()
        yield self._together(waiting)

    def _next_length(self) -> int:
        """It is random, and no sum depends on it. If the cuts were known, wide values could be put
        beside each, and one row more would move them all across."""
        most = min(_PACKED_VALUES // max(len(self.parts), 1), INT64_SUM_ROWS - MAX_ROWS)
        return most - secrets.randbelow(most // 2)

    def _finite_rows(self, batch: Batch, evaluator: Evaluator) -> tuple[list[Floats], Places]:
        """Each part on all the rows, and the rows on which all are finite."""
        columns, is_kept = self.parts.on(batch, evaluator), np.ones(len(batch), bool)
        for column in columns:
            is_kept &= column.only_where(np.isfinite(column.data)).valid
        return [np.ascontiguousarray(each.data, float) for each in columns], np.flatnonzero(is_kept)

    def _piece(self, columns: Sequence[Floats], rows: Places, units: Places) -> Piece:
        parts = np.empty((len(columns), len(rows)))
        for column, part in zip(columns, parts, strict=True):
            loops.gather(column, rows.view(np.uint64), part)
        return parts, np.zeros(0, bool) if self._are_rows else np.diff(units, prepend=-1) != 0

    def _together(self, pieces: Sequence[Piece]) -> Packed:
        parts = np.hstack([np.zeros((len(self.parts), 0)), *(each for each, _ in pieces)])
        if self._are_rows:
            return Packed.of(parts)
        is_first = np.hstack([np.zeros(0, bool), *(each for _, each in pieces)])
        order, start = np.empty(len(is_first), np.int64), 0
        for values, numbers in self._values(Packed.of(parts, is_first)):
            end = start + len(numbers)
            loops.sort_within_units(values, numbers, order[start:end])
            order[start:end] += start
            start = end
        return Packed.of(parts.take(order, axis=1), is_first)
