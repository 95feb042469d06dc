"""The steps of a relation, each from one batch to another."""

from collections.abc import Callable
from functools import partial

from tierce._backends.streaming.evaluator import Evaluator
from tierce._backends.streaming.key_index import KeyIndex
from tierce._backends.streaming.per_unit import limited, summarised
from tierce._backends.streaming.values import FEW_TEXTS, Batch, Values, both
from tierce._relations.relation import (
    Filter,
    Limit,
    Lookup,
    PerUnit,
    Select,
    columns_of,
    rows_per_unit,
)
from tierce._relations.scalar import TRUE, UNIT, Scalar

Step = Filter | Select | Lookup | PerUnit | Limit


def has_step(step: Step) -> bool:
    columns_of(step)  # it refuses a step that writes the unit's column
    if isinstance(step, PerUnit):
        return all(ref.type != "text" for ref, _, _ in step.summaries)
    return not isinstance(step, Lookup) or step.fan_out == 1


def scalars_of(step: Step) -> list[Scalar]:
    match step:
        case Filter():
            return [step.condition]
        case Select():
            return [value for _, value in step.outputs]
        case Lookup():
            return [step.condition, *(key for _, key in step.keys)]
        case PerUnit():
            return [*(key for _, key in step.keys), *(value for _, _, value in step.summaries)]
    return [UNIT] * can_bind(step)


def can_bind(limit: Limit) -> bool:
    return (rows_per_unit(limit.source) or limit.rows + 1) > limit.rows


def function_of(step: Step) -> Callable[[Batch, Evaluator], Batch]:
    match step:
        case Filter():
            return partial(_filtered, step.condition)
        case Select():
            return partial(_selected, step)
        case Lookup():
            return _Joined(step)
        case PerUnit():
            return partial(summarised, step)
    return partial(limited, step) if can_bind(step) else partial(_filtered, TRUE)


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
        for ref, values in found.items():
            if values.texts is not None and len(values.texts) > FEW_TEXTS:
                found[ref] = values.compacted()
        joined, is_met = batch.with_columns(found), None
        if lookup.condition != TRUE:
            is_met = evaluator.values(joined, [lookup.condition])[0].is_true
        if lookup.kind == "left":
            return batch.with_columns({ref: each.only_where(is_met) for ref, each in found.items()})
        is_kept = both(places < index.size, is_met)
        assert is_kept is not None
        return joined.where(is_kept)
