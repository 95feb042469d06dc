"""Grouping a batch's rows within each unit, summarising those groups, and limiting their rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tierce._arrays import Mask, to_numpy
from tierce._backends.limits import with_turns
from tierce._backends.relations import U
from tierce._backends.streaming.evaluator import Evaluator, arrow_columns
from tierce._backends.streaming.values import Batch, Places, Units, Values
from tierce._relations.dialects.base import name_of
from tierce._relations.dialects.duck import DuckDialect
from tierce._relations.relation import Limit, PerUnit, Summary, columns_of
from tierce._relations.scalar import UNIT

_LOW_BITS = 32
_LOW_MASK = (1 << _LOW_BITS) - 1


class Cells(NamedTuple):
    """Units' rows, split by keys. The cells are numbered in the order of their units."""

    of_rows: Places
    span: int

    def counts(self, mask: Mask | None = None) -> NDArray[np.int64]:
        return self.totals(1 if mask is None else mask.astype(np.int64))

    def totals(self, integers: NDArray[np.int64] | int) -> NDArray[np.int64]:
        """Exact if each is within 64 bits."""
        np.add.at(totals := np.zeros(self.span, np.int64), self.of_rows, integers)
        return totals

    def one_row_each(self) -> Places:
        rows = np.empty(self.span, np.intp)
        rows[self.of_rows] = np.arange(len(self.of_rows))
        return rows


Grouping = Units | Cells


def split(groups: Grouping, keys: Sequence[Values]) -> Cells:
    """A null is a key like any other, and so is NaN. No cell is empty."""
    found, span = groups.of_rows, groups.span
    for codes, size in map(_coded, keys):
        if span * size >= 1 << 62:
            found, span = _renumbered(found, span)
        found, span = found * size + codes, span * size
    return _renumbered(found, span)


def summarised(relation: PerUnit, batch: Batch, evaluator: Evaluator) -> Batch:
    refs = [ref for ref, _ in relation.keys]
    keys = evaluator.keys(batch, [value for _, value in relation.keys])
    groups: Grouping = split(batch.units, keys) if keys else batch.units
    operands = evaluator.values(batch, [value for _, _, value in relation.summaries])
    columns = {
        ref: _summary(summary, values, groups)
        for (ref, summary, _), values in zip(relation.summaries, operands, strict=True)
    }
    ids = batch.columns.get(UNIT)
    if isinstance(groups, Units):
        numbers = np.arange(groups.span + 1)
        columns |= {UNIT: Values(numbers[:-1], None, ids.texts)} if ids else {}
        return Batch(Units(numbers), columns).where(groups.counts() > 0)
    rows = groups.one_row_each()
    columns |= {ref: key.at(rows) for ref, key in zip(refs, keys, strict=True)}
    columns |= {UNIT: ids.at(rows)} if ids else {}
    sizes = np.bincount(batch.units.of_rows[rows], minlength=batch.units.span)
    return Batch(Units(np.append(0, sizes.cumsum())), columns)


def limited(limit: Limit, batch: Batch, evaluator: Evaluator) -> Batch:
    """Only the units that are over the limit are shuffled, and by the SQL that all engines use."""
    per = [limit.per] if limit.per else []
    groups = split(batch.units, evaluator.keys(batch, per)) if per else batch.units
    if (is_within := groups.counts() <= limit.rows).all():
        return batch
    is_kept, columns = is_within[groups.of_rows], {name_of(ref): ref for ref in columns_of(limit)}
    turns = with_turns(DuckDialect(), "batch", [U, *map(name_of, per)], columns)
    chosen = evaluator.query(
        f"SELECT place FROM ({turns}) WHERE turn <= {int(limit.rows)}",
        arrow_columns(batch.where(~is_kept), [UNIT, *columns.values()]),
    )
    is_kept[np.flatnonzero(~is_kept)[to_numpy(chosen["place"].combine_chunks())]] = True
    return batch.where(is_kept)


def _summary(summary: Summary, values: Values, groups: Grouping) -> Values:
    """A value for every group. None depends on the order of a group's rows."""
    if summary == "sum":
        return _sum(values, groups)
    if summary == "count":
        return Values(groups.counts(values.valid).astype(float))
    if summary == "count distinct":
        rows = split(groups, [values]).one_row_each()
        distinct = Cells(groups.of_rows[rows], groups.span)
        return Values(distinct.counts(values.at(rows).valid).astype(float))
    if summary == "median":
        return _median(values.only_where(np.isfinite(values.data)), groups)
    # NaN is above every number.
    extreme, start = (np.fmin, np.nan) if summary == "min" else (np.maximum, -np.inf)
    found, numbers = np.full(groups.span, start), Values(values.data + 0.0, values.valid)
    extreme.at(found, groups.of_rows, numbers.filled(start))
    return Values(found.astype(values.data.dtype), groups.counts(values.valid) > 0)


def _median(values: Values, groups: Grouping) -> Values:
    counts, data = groups.counts(values.valid), values.data[values.valid]
    order = np.lexsort((data, groups.of_rows[values.valid]))
    ordered, first = np.append(data[order], 0), np.cumsum(counts) - counts  # 0 is for the empty
    lower, upper = (ordered[first + middle // 2] for middle in (counts - 1, counts))
    return Values(lower / 2 + upper / 2 + 0.0, counts > 0)


def _sum(values: Values, groups: Grouping) -> Values:
    """As in SQL, whole parts and fractions are summed apart, as integers. A whole part that is
    past 64 bits is skipped, as a null is."""
    summed = values.only_where(np.abs(values.data) < 9.2e18)
    numbers = summed.filled(0.0)
    whole = numbers.astype(np.int64)
    total = _wide_totals(groups, whole)
    if (fractions := numbers - whole).any():
        total += _wide_totals(groups, np.rint(fractions * 1e12).astype(np.int64)) / 1e12
    return Values(total, groups.counts(summed.valid) > 0)


def _wide_totals(groups: Grouping, integers: NDArray[np.int64]) -> NDArray[np.float64]:
    """The float that is nearest to each exact sum, whichever way it is worked out."""
    if max(int(integers.max(initial=0)), -int(integers.min(initial=0))) * len(integers) < 1 << 63:
        return groups.totals(integers).astype(float)
    low = groups.totals(integers & _LOW_MASK)
    high = groups.totals(integers >> _LOW_BITS) + (low >> _LOW_BITS)
    return high * 2.0**_LOW_BITS + (low & _LOW_MASK)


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


def _renumbered(numbers: NDArray[np.int64], span: int) -> Cells:
    """From numbers that are below `span`, in the same order but with none unused."""
    if (numbers[1:] >= numbers[:-1]).all():
        return _ranked(numbers)
    if span << (shift := len(numbers).bit_length()) < 1 << 63:
        packed = np.sort(numbers << shift | np.arange(len(numbers)))  # far quicker than argsort
        order, ordered = packed & (1 << shift) - 1, packed >> shift
    else:
        ordered = numbers[order := np.argsort(numbers)]
    found, (ranks, count) = np.empty(len(numbers), np.intp), _ranked(ordered)
    found[order] = ranks
    return Cells(found, count)


def _ranked(ordered: NDArray[np.int64]) -> Cells:
    ranks = np.zeros(len(ordered), np.intp)
    ranks[1:] = ordered[1:] != ordered[:-1]
    return Cells(ranks.cumsum(out=ranks), int(ranks[-1]) + 1 if ranks.size else 0)
