"""Reading a design's rows, and keeping them for a job's later passes."""

import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from tempfile import gettempdir

import numpy as np

from tierce._arrays import Mask
from tierce._backends.duck import vector_loops as loops
from tierce._backends.duck.design_parts import Parts
from tierce._backends.duck.packing import Packed
from tierce._backends.duck.programs import Program
from tierce._backends.duck.sorted_units import batches_from_sql
from tierce._backends.duck.spill_cache import Cached, SpillCache
from tierce._backends.duck.vector_loops import Integers
from tierce._backends.sessions import Stored
from tierce._backends.streaming.evaluator import Evaluator
from tierce._backends.streaming.stream import Stream
from tierce._backends.streaming.values import Batch
from tierce._privacy.plans.vectors import Design, Floats
from tierce._relations.relation import rows_per_unit
from tierce._storage.memory import working_bytes

_HELD_SHARE = 0.2  # of the working memory. The rest of a design goes to disk
_DISK_SHARE = 0.5  # of the free space. A design that needs more is read again at every pass
_PACKED_VALUES = 1 << 19  # batches are packed together until they have so many


class DesignRows:
    """The design has no `within`. A unit's rows are together, in the order of their values."""

    def __init__(self, tables: Mapping[str, Stored], design: Design) -> None:
        self._tables, self.design, self.parts = tables, design, Parts(design.values)
        self._are_rows = rows_per_unit(design.relation) == 1
        self._kept: list[tuple[Cached, Integers, Integers]] | None = None
        if not self._are_rows:
            program = Program(design, self.parts)
            self._values = program.giving([np.array(program.values), program.row_number])

    def packed(self) -> Iterator[Packed]:
        """There is at least one, which may be empty."""
        if self._kept is not None:
            yield from (Packed(fetch(), layout, edges) for fetch, layout, edges in self._kept)
            return
        held = int(_HELD_SHARE * working_bytes())
        room = held + _DISK_SHARE * shutil.disk_usage(gettempdir()).free
        cache, kept, found = SpillCache(held), [], self._read()
        for each in chain([next(found, None) or self._together([])], found):
            room -= each.data.nbytes
            if room >= 0:
                kept.append((cache.hold(each.data), each.layout, each.edges))
            yield each
        self._kept = kept if room >= 0 else None

    def _read(self) -> Iterator[Packed]:
        tables, relation, values = self._tables, self.design.relation, self.design.values
        if stream := Stream.of(tables, relation, self.parts.scalars):
            yield from stream.results(self._packed)
        else:
            with np.errstate(all="ignore"), Evaluator() as evaluator:
                yield from self._packed(batches_from_sql(tables, relation, values), evaluator)

    def _packed(self, batches: Iterable[Batch], evaluator: Evaluator) -> Iterator[Packed]:
        waiting = []
        for batch in batches:
            waiting.append(self._finite_rows(batch, evaluator))
            if sum(parts.size for parts, _ in waiting) >= _PACKED_VALUES:
                yield self._together(waiting)
                waiting = []
        if waiting:
            yield self._together(waiting)

    def _finite_rows(self, batch: Batch, evaluator: Evaluator) -> tuple[Floats, Mask]:
        """Their parts and, if a unit may have several rows, whether each is its unit's first."""
        columns, is_kept = self.parts.on(batch, evaluator), np.ones(len(batch), bool)
        for column in columns:
            is_kept &= column.only_where(np.isfinite(column.data)).valid
        rows = np.flatnonzero(is_kept)
        parts = np.empty((len(columns), len(rows)))
        for column, part in zip(columns, parts, strict=True):
            loops.gather(np.ascontiguousarray(column.data, float), rows.view(np.uint64), part)
        units = rows[:0] if self._are_rows else batch.units.of_rows.take(rows)
        return parts, np.diff(units, prepend=-1) != 0

    def _together(self, pieces: Sequence[tuple[Floats, Mask]]) -> Packed:
        parts = np.hstack([np.zeros((len(self.parts), 0)), *(each for each, _ in pieces)])
        if self._are_rows:
            return Packed.of(parts)
        is_first = np.hstack([np.zeros(0, bool), *(each for _, each in pieces)])
        order, start = np.empty(len(is_first), np.int64), 0
        for values, numbers in self._values(Packed.of(parts, is_first)):
            loops.sort_within_units(values, numbers, own := order[start : start + len(numbers)])
            own += start
            start += len(own)
        return Packed.of(parts.take(order, axis=1), is_first)
