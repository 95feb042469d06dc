"""Grouping a batch's rows within each unit, summarising those groups, and limiting their rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tierce._arrays import to_numpy
from tierce._backends.limits import with_turns
from tierce._backends.relations import U
from tierce._backends.streaming.evaluator import Evaluator, arrow_columns
from tierce._backends.streaming.values import Batch, Places, Values
from tierce._relations.dialects.base import name_of
from tierce._relations.dialects.duck import DuckDialect
from tierce._relations.relation import Limit, PerUnit, Summary, columns_of
from tierce._relations.scalar import UNIT

_LOW_BITS = 32


class Grouping(NamedTuple):
    """Groups are numbered from 0 to below `span`, in the order of their units."""

    of_rows: Places
    span: int

    def by(self, keys: Sequence[Values]) -> "Grouping":
        """Each group, split by the keys. A null is a key like any other, and so is NaN."""
        if not keys:
            return self
        found, span = self
        for codes, size in map(_coded, keys):
            if span * size >= 1 << 62:
                found, span = _renumbered(found)
            found, span = found * size + codes, span * size
        return _renumbered(found)

    def where(self, mask: NDArray[np.bool_] | None) -> "Grouping":
        return self if mask is None else Grouping(self.of_rows[mask], self.span)

    def counts(self) -> NDArray[np.intp]:
        return np.bincount(self.of_rows, minlength=self.span)

    def totals(self, integers: NDArray[np.int64]) -> NDArray[np.int64]:
        """The caller keeps them within 64 bits."""
        np.add.at(totals := np.zeros(self.span, np.int64), self.of_rows, integers)
        return totals

    def first_rows(self) -> Places:
        """One row of each group that has any, in the groups' order."""
        rows = np.full(self.span, -1)
        rows[self.of_rows] = np.arange(len(self.of_rows))
        return rows[rows >= 0]


def by_unit(batch: Batch) -> Grouping:
    return Grouping(batch.units, batch.span)


def summarised(relation: PerUnit, batch: Batch, evaluator: Evaluator) -> Batch:
    keys = evaluator.keys(batch, [value for _, value in relation.keys])
    groups = by_unit(batch).by(keys)
    kept = {ref: values for (ref, _), values in zip(relation.keys, keys, strict=True)}
    kept |= {UNIT: batch.columns[UNIT]} if UNIT in batch.columns else {}
    rows = groups.first_rows()
    present = groups.of_rows[rows]
    operands = evaluator.values(batch, [value for _, _, value in relation.summaries])
    summaries = {
        ref: _summary(summary, values, groups).at(present)
        for (ref, summary, _), values in zip(relation.summaries, operands, strict=True)
    }
    return Batch(batch.units, batch.span, kept).at(rows).with_columns(summaries)


def limited(limit: Limit, batch: Batch, evaluator: Evaluator) -> Batch:
    """Only the units that are over the limit are shuffled, and by the SQL that all engines use."""
    per = [limit.per] if limit.per else []
    groups = by_unit(batch).by(evaluator.keys(batch, per))
    is_kept = (groups.counts() <= limit.rows)[groups.of_rows]
    if (over := np.flatnonzero(~is_kept)).size:
        columns = {name_of(ref): ref for ref in columns_of(limit)}
        turns = with_turns(DuckDialect(), "batch", [U, *map(name_of, per)], columns)
        chosen = evaluator.query(
            f"SELECT place FROM ({turns}) WHERE turn <= {int(limit.rows)}",
            arrow_columns(batch.at(over), [UNIT, *columns.values()]),
        )
        is_kept[over[to_numpy(chosen["place"].combine_chunks())]] = True
    return batch.where(is_kept)


def _summary(summary: Summary, values: Values, groups: Grouping) -> Values:
    """A value for every group. None depends on the order of a group's rows."""
    if summary == "sum":
        return _sum(values, groups)
    valid = values.valid
    if summary == "median":
        valid = values.only_where(np.isfinite(values.data)).valid
    groups, data = groups.where(valid), values.data if valid is None else values.data[valid]
    if summary == "count distinct":
        distinct = groups.by([Values(data, None, values.texts)]).first_rows()
        groups = Grouping(groups.of_rows[distinct], groups.span)
    counts = groups.counts()
    if summary in ("count", "count distinct"):
        return Values(counts.astype(float))
    # NaN sorts last, and the last place is for the groups that have no value.
    ordered = np.append(data[np.lexsort((data, groups.of_rows))], np.zeros(1, data.dtype))
    first = np.cumsum(counts) - counts
    if summary == "median":
        lower, upper = (ordered[first + middle // 2] for middle in (counts - 1, counts))
        return Values(lower / 2 + upper / 2 + 0.0, counts > 0)
    return Values(ordered[first if summary == "min" else first + counts - 1], counts > 0)


def _sum(values: Values, groups: Grouping) -> Values:
    """As in SQL, whole parts and fractions are summed apart, as integers. A whole part that is
    past 64 bits is skipped, as a null is."""
    is_summed = values.only_where(np.abs(values.data) < 9.2e18).valid
    assert is_summed is not None
    numbers = np.where(is_summed, values.data, 0.0)
    whole = numbers.astype(np.int64)
    fractions = np.rint((numbers - whole) * 1e12).astype(np.int64)
    total = _wide_totals(groups, whole) + _wide_totals(groups, fractions) / 1e12
    return Values(total, groups.totals(is_summed.astype(np.int64)) > 0)


def _wide_totals(groups: Grouping, integers: NDArray[np.int64]) -> NDArray[np.float64]:
    """Each half of the bits is summed by itself, so that no sum overflows."""
    high, low = integers >> _LOW_BITS, integers & (1 << _LOW_BITS) - 1
    return groups.totals(high) * 2.0**_LOW_BITS + groups.totals(low)


def _coded(key: Values) -> tuple[NDArray[np.int64], int]:
    """Integers from 0 to below a size, which are equal where the keys are."""
    data = key.filled(0)
    codes = data.astype(np.int64)
    if (
        codes.size
        and np.array_equal(codes, data)
        and -(1 << 24) < codes.min() <= codes.max() < 1 << 24
    ):
        codes -= codes.min()
    else:
        codes = np.unique(data, return_inverse=True)[1]
    size = int(codes.max(initial=0)) + 1
    return Values(codes, key.valid).filled(size), size + 1


def _renumbered(numbers: NDArray[np.int64]) -> Grouping:
    order = np.argsort(numbers, kind="stable")  # the quickest, since the units are in order
    ordered, found = numbers[order], np.empty(len(numbers), np.intp)
    found[order] = ranks = np.cumsum(np.diff(ordered, prepend=ordered[:1]) != 0)
    return Grouping(found, int(ranks[-1]) + 1 if ranks.size else 0)
