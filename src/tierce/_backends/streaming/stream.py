"""A relation's rows, in batches of whole units."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import TypeVar

import numpy as np

from tierce._backends.sessions import Stored, quiet_failure
from tierce._backends.streaming.evaluator import Evaluator
from tierce._backends.streaming.key_index import KeyIndex
from tierce._backends.streaming.parts import Reader, readers
from tierce._backends.streaming.per_unit import limited, summarised
from tierce._backends.streaming.values import Batch, Values, both
from tierce._relations.relation import (
    Filter,
    Join,
    Limit,
    Lookup,
    PerUnit,
    Relation,
    Select,
    Table,
    Window,
    columns_of,
    rows_per_unit,
)
from tierce._relations.scalar import TRUE, UNIT, Scalar, refs_in
from tierce._threads import in_threads

Result = TypeVar("Result")
Step = Callable[[Batch, Evaluator], Batch]
_MOST_THREADS = 4  # Python's share of the work leaves more of them waiting


def can_stream(tables: Mapping[str, Stored], relation: Relation) -> bool:
    """It depends on the plan and on a table's format, and never on the rows."""
    match relation:
        case Table():
            return not relation.has_unit or tables[relation.name].is_grouped
        case Join() | Window():
            return False
        case Lookup() if relation.fan_out > 1:
            return False
        case PerUnit() if any(ref.type == "text" for ref, _, _ in relation.summaries):
            return False
    return can_stream(tables, relation.source)


class Stream:
    def __init__(
        self, tables: Mapping[str, Stored], relation: Relation, used: Iterable[Scalar] = ()
    ) -> None:
        """`used` are the expressions that will be worked out on the batches."""
        self._steps, scalars = list[Step](), list(used)
        while not isinstance(relation, Table):
            assert not isinstance(relation, Join | Window)
            columns_of(relation)  # it refuses a step that writes the unit's column
            step, read = _step_of(relation)
            self._steps.insert(0, step)
            scalars, relation = scalars + read, relation.source
        self._table, self._stored = relation, tables[relation.name]
        if relation.has_unit != bool(self._stored.schema.unit):
            raise ValueError("A plan takes a table's unit from its schema.")
        self._with_ids = any(UNIT in refs_in(each) for each in scalars)

    def by_part(self, work: Callable[[Iterator[Batch], Evaluator], Result]) -> Iterator[Result]:
        """Does the work on each part's batches, in threads."""

        def of_part(read: Reader) -> Result:
            with np.errstate(all="ignore"), Evaluator() as evaluator:
                return work(self._batches(read, evaluator), evaluator)

        _keep_freed_memory()
        with quiet_failure():
            parts = readers(self._stored, dict(self._table.fields), self._with_ids)
            yield from in_threads(of_part, parts, _MOST_THREADS)

    def _batches(self, read: Reader, evaluator: Evaluator) -> Iterator[Batch]:
        for batch in read():
            for step in self._steps:
                batch = step(batch, evaluator) if len(batch) else batch
            if len(batch):
                yield batch


def _keep_freed_memory() -> None:
    """Once it has freed a block this large, glibc keeps twice as much for reuse. Otherwise each
    batch's arrays go back to the system, and fetching them again takes most of the time."""
    np.empty(24 << 20, np.uint8)


def _step_of(relation: Filter | Select | Lookup | PerUnit | Limit) -> tuple[Step, list[Scalar]]:
    """With the expressions that it reads."""
    match relation:
        case Filter():
            return partial(_filtered, relation.condition), [relation.condition]
        case Select():
            return partial(_selected, relation), [value for _, value in relation.outputs]
        case Lookup():
            return _Joined(relation), [relation.condition, *(key for _, key in relation.keys)]
        case PerUnit():
            read = [*(key for _, key in relation.keys), *(each[2] for each in relation.summaries)]
            return partial(summarised, relation), read
    if (rows_per_unit(relation.source) or relation.rows + 1) <= relation.rows:
        return partial(_filtered, TRUE), []
    return partial(limited, relation), [UNIT]


def _filtered(condition: Scalar, batch: Batch, evaluator: Evaluator) -> Batch:
    if condition == TRUE:
        return batch
    return batch.where(evaluator.values(batch, [condition])[0].is_true)


def _selected(select: Select, batch: Batch, evaluator: Evaluator) -> Batch:
    outputs = dict(select.outputs) | ({UNIT: UNIT} if UNIT in batch.columns else {})
    columns = dict(zip(outputs, evaluator.values(batch, list(outputs.values())), strict=True))
    return Batch(batch.units, columns)


class _Joined:
    """A lookup in which a row has at most one public row."""

    def __init__(self, lookup: Lookup) -> None:
        refs, rows = lookup.table.refs, lookup.table.rows
        if any(ref.type != value.type for ref, value in lookup.keys):
            raise ValueError("A lookup's keys have the types of its columns.")
        places = [refs.index(ref) for ref, _ in lookup.keys]
        keys = [tuple(row[at] for at in places) for row in rows]
        self._lookup, self._index = lookup, KeyIndex(keys, [refs[at].type for at in places])
        self._columns = {  # with a last row of nulls, for the keys that are not found
            ref: Values.from_list([*(row[at] for row in rows), None], ref.type)
            for at, ref in enumerate(refs)
        }

    def __call__(self, batch: Batch, evaluator: Evaluator) -> Batch:
        lookup, index = self._lookup, self._index
        places = index.places(evaluator.values(batch, [key for _, key in lookup.keys]), len(batch))
        found = {ref: values.at(places) for ref, values in self._columns.items()}
        joined, is_met = batch.with_columns(found), None
        if lookup.condition != TRUE:
            is_met = evaluator.values(joined, [lookup.condition])[0].is_true
        if lookup.kind == "left":
            return batch.with_columns({ref: each.only_where(is_met) for ref, each in found.items()})
        is_kept = both(places < index.size, is_met)
        assert is_kept is not None
        return joined.where(is_kept)
