"""A relation's rows, in batches of whole units.

A server's release times assume that one unit can add little time or memory. Shortcuts are taken by
batch, so one unit can change what its whole batch costs. Hence a batch is shorter where its rows
take more work, and what costs the same for any number of rows is done even if none is left.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from functools import partial, reduce
from itertools import chain, islice
from typing import TypeVar

import numpy as np

from tierce._backends.sessions import Stored, quiet_failure
from tierce._backends.streaming import parts
from tierce._backends.streaming.evaluator import Evaluator, Split
from tierce._backends.streaming.parts import Reader
from tierce._backends.streaming.steps import Step, can_bind, function_of, has_step, scalars_of
from tierce._backends.streaming.values import Batch
from tierce._relations.dialects.duck import DuckDialect
from tierce._relations.effort import Effort
from tierce._relations.relation import (
    Join,
    Limit,
    Relation,
    Table,
    Window,
    columns_of,
)
from tierce._relations.scalar import UNIT, Call, Scalar, refs_in
from tierce._storage.memory import working_bytes
from tierce._threads import in_threads

Result = TypeVar("Result")
Work = Callable[[Iterator[Batch], Evaluator], Iterable[Result]]
_MOST_THREADS = 4  # Python's share of the work leaves more of them waiting
_BATCH_STEPS, _FEWEST_ROWS = 1 << 26, 1 << 12
# Python goes through each node, and DuckDB plans its SQL, again for each batch.
_MOST_NODES, _MOST_SQL, _SQL_FOR_A_STATEMENT = 1500, 4000, 300


class Stream:
    @classmethod
    def of(
        cls, tables: Mapping[str, Stored], relation: Relation, used: Sequence[Scalar]
    ) -> "Stream | None":
        """None if it is left to SQL, which depends on the plan and on a table's format, and never
        on the rows. `used` are the expressions that will be worked out on the batches."""
        steps, table = list[Step](), relation
        while not isinstance(table, Table):
            if isinstance(table, Join | Window) or not has_step(table):
                return None
            steps, table = [table, *steps], table.source
        stored = tables[table.name]
        if table.has_unit != bool(stored.schema.unit):
            raise ValueError("A plan takes a table's unit from its schema.")
        scalars = [*used, *(each for step in steps for each in scalars_of(step))]
        if (table.has_unit and not stored.is_grouped) or _is_large(scalars):
            return None
        with_ids = any(UNIT in refs_in(each) for each in scalars)
        effort = Effort(relation)
        work = effort.steps + effort.steps_for(used) + effort.bytes_of(filter(_is_number, used))
        rows = min(max(_BATCH_STEPS // work, _FEWEST_ROWS), parts.BATCH_ROWS)
        # A thread holds a part's columns, and its results wait their turn.
        held = 2 * parts.PART_ROWS * effort.bytes_of([*columns_of(table), *used, UNIT])
        read = partial(parts.readers, stored, dict(table.fields), with_ids, rows)
        return cls(read, steps, min(working_bytes() // held, _MOST_THREADS))

    def __init__(self, read: Callable[[], list[Reader]], steps: list[Step], threads: int) -> None:
        self._read, self._threads = read, threads
        self._steps = list(map(function_of, steps))
        self._shuffles = any(isinstance(each, Limit) and can_bind(each) for each in steps)

    def results(self, work: Work[Result]) -> Iterator[Result]:
        """What the work gives for each part's batches, in order. A batch may be empty."""
        _keep_freed_memory()
        with quiet_failure(), ExitStack() as stack:
            idle = list[Evaluator]()

            def of_part(read: Reader) -> Iterator[Result]:
                try:
                    evaluator = idle.pop()
                except IndexError:
                    evaluator = stack.enter_context(Evaluator())
                if self._shuffles:
                    evaluator.database  # noqa: B018
                yield from _without_warnings(work, self._batches(read, evaluator), evaluator)
                idle.append(evaluator)

            if self._threads < 2:
                yield from chain.from_iterable(map(of_part, self._read()))
                return
            found = in_threads(lambda read: list(of_part(read)), self._read(), self._threads)
            yield from chain.from_iterable(stack.enter_context(closing(found)))

    def _batches(self, read: Reader, evaluator: Evaluator) -> Iterator[Batch]:
        for batch in read():
            yield reduce(lambda rows, step: step(rows, evaluator), self._steps, batch)


def _without_warnings(
    work: Work[Result], batches: Iterator[Batch], evaluator: Evaluator
) -> Iterator[Result]:
    """NumPy's would tell of a row. Its setting is a thread's own, and any thread may ask next."""
    with np.errstate(all="ignore"):
        found = iter(work(batches, evaluator))
    while True:
        with np.errstate(all="ignore"):
            following = list(islice(found, 1))
        if not following:
            return
        yield following.pop()


def _keep_freed_memory() -> None:
    """Once it has freed a block this large, glibc keeps twice as much for reuse. Otherwise each
    batch's arrays go back to the system, and fetching them again takes most of the time."""
    np.empty(24 << 20, np.uint8)


def _is_large(scalars: Sequence[Scalar]) -> bool:
    if sum(each.nodes if isinstance(each, Call) else 1 for each in scalars) > _MOST_NODES:
        return True
    in_sql = [part for each in scalars for part in Split.of(each, {}).parts.values()]
    return sum(_SQL_FOR_A_STATEMENT + len(DuckDialect().sql(part)) for part in in_sql) > _MOST_SQL


def _is_number(scalar: Scalar) -> bool:
    return scalar.type == "number"
