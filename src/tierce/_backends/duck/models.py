"""The backend for models on one machine: it reads a design once, and programs bound its units."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import starmap
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from tierce._backends import levels, vectors
from tierce._backends.duck import block_sums
from tierce._backends.duck.design_rows import PACKED_BYTES, DesignRows
from tierce._backends.duck.packing import Packed
from tierce._backends.duck.programs import Program
from tierce._backends.duck.queries import DuckQueryBackend, as_grouped
from tierce._backends.duck.routines import Routine
from tierce._backends.duck.vector_loops import INT64_SUM_ROWS, Integers
from tierce._backends.sessions import Stored, quiet_failure
from tierce._backends.vectors import Values
from tierce._privacy.backend import Norm
from tierce._privacy.plans.unit_cells import CellMeans, CellNorm, GroupVectors, UnitCells
from tierce._privacy.plans.vectors import Cells, Clusters, Design, Equations, Floats, Magnitudes
from tierce._storage.memory import working_bytes
from tierce._threads import in_threads

Sums = list[NDArray[Any]]
T = TypeVar("T")
_THREADS_SHARE = 0.25  # of the working memory


class DuckModelBackend(DuckQueryBackend):
    def __init__(self, tables: Mapping[str, Stored]) -> None:
        super().__init__(tables)
        self._rows: DesignRows | None = None

    def sizes(self, design: Design) -> NDArray[Any]:
        units = self._units(design)
        return self._norm_counts(units, units.product(*[units.row_counts] * 2))

    def magnitudes(self, design: Design, plans: tuple[Magnitudes, ...]) -> Sums:
        units = self._units(design)
        outputs = [vectors.row_weights(units), *(units.column(plan.value) for plan in plans)]
        return self._total(units, outputs, partial(block_sums.magnitudes, plans))

    def norms(self, plan: Equations, of: Norm) -> NDArray[Any]:
        units = self._units(plan.design)
        return self._norm_counts(units, vectors.squared_norms(units, plan, of))

    def equations(self, plan: Equations) -> Sums:
        units = self._units(plan.design)
        sums = self._total(units, vectors.contributions(units, plan), block_sums.equations)
        return [block_sums.mirrored(each) if each.ndim == 2 else each for each in sums]

    def cells(self, plan: Cells) -> NDArray[Any]:
        units = self._units(plan.equations.design)
        return self._sums_by_place(units, vectors.cell_terms(units, plan), plan.count)

    def clusters(self, plan: Clusters) -> NDArray[Any]:
        units = self._units(plan.design)
        return self._sums_by_place(units, vectors.differences(units, plan), len(plan.centres))

    def cell_norms(self, plan: UnitCells, of: CellNorm) -> NDArray[Any]:
        units = self._units(plan.design)
        return self._norm_counts(units, levels.squared_norms(units, plan, of))

    def group_sums(self, plan: GroupVectors) -> NDArray[Any]:
        units = self._units(plan.cells.design)
        return self._sums_by_place(units, levels.group_vectors(units, plan), plan.cells.group_count)

    def level_totals(self, plan: CellMeans) -> NDArray[Any]:
        units = self._units(plan.cells.design)
        routine = units.giving(levels.weighted_means(units, plan))

        def of_some(packed: Packed) -> tuple[Floats, Integers]:
            each = ((keys.copy(), whole.T.astype(np.int64)) for keys, whole in routine(packed))
            return block_sums.added_by_key(each)

        return block_sums.added_by_key(self._one_pass(of_some, routine))[1]

    def _units(self, design: Design) -> Program:
        """The rows are kept with any fixed effects still in them, since those change."""
        if not self._rows or self._rows.design != replace(design, within=None):
            tables = {name: as_grouped(table) for name, table in self._tables.items()}
            self._rows = DesignRows(tables, replace(design, within=None))
        return Program(design, self._rows.parts)

    def _norm_counts(self, units: Program, squared: Values) -> NDArray[Any]:
        return self._total(units, [squared], block_sums.norm_counts)[0]

    def _sums_by_place(self, units: Program, terms: Sequence[Values], places: int) -> NDArray[Any]:
        return self._total(units, terms, partial(block_sums.by_place, places))[0]

    def _total(
        self, units: Program, outputs: Sequence[Values], of_block: Callable[..., list[Integers]]
    ) -> Sums:
        routine = units.giving(outputs)

        def of_some(packed: Packed) -> list[Integers]:
            assert packed.edges[-1] <= INT64_SUM_ROWS
            return reduce(block_sums.added, starmap(of_block, routine(packed)))

        return block_sums.exact_totals(self._one_pass(of_some, routine))

    def _one_pass(self, job: Callable[[Packed], T], routine: Routine) -> Iterator[T]:
        """The job runs the routine."""
        assert self._rows
        # A thread also holds packed rows, and sums that are no larger than a few of those.
        for_a_thread = routine.most_bytes + 4 * PACKED_BYTES
        threads = int(_THREADS_SHARE * working_bytes()) // for_a_thread
        with quiet_failure():
            yield from in_threads(job, self._rows.packed(), threads)
