"""Working out expressions on a batch. NumPy does what it can, and DuckDB the other parts.

Which of them works out a part depends on the expression alone.
"""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa

from tierce._arrays import from_numpy
from tierce._backends.streaming.operators import Function, function_of, has_operator
from tierce._backends.streaming.values import Batch, Places, Texts, Units, Values
from tierce._relations.dialects.base import listed, name_of
from tierce._relations.dialects.duck import DuckDialect
from tierce._relations.scalar import Ref, Scalar, refs_in, replaced

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_MOST_PARTS = 4  # of one expression. With more, DuckDB takes all of it, and one result is held
_SPARE_REFS = -(10**9)
_MOST_TABULATED = 1 << 15  # values of a column
_ROUNDED_TO = 256  # the ends of a table of whole numbers, so that later batches can use it too


class _Split(NamedTuple):
    whole: Scalar
    function: Function  # of a batch that also has the parts
    parts: dict[Ref, Scalar]


class Evaluator(ExitStack):
    """For one thread. It starts DuckDB only if an expression needs it."""

    def __init__(self) -> None:
        super().__init__()
        self._splits: dict[int, _Split] = {}  # by identity, since a hash walks a whole expression
        self._refs: dict[Scalar, Ref] = {}
        self._tables: dict[Ref, tuple[Texts | range, Values]] = {}

    def values(self, batch: Batch, scalars: Sequence[Scalar]) -> list[Values]:
        """Each has a value for every row."""
        splits = list(map(self._split, scalars))
        if parts := {ref: part for each in splits for ref, part in each.parts.items()}:
            batch = batch.with_columns(self._parts(batch, parts))
        return [_on_every_row(each.function(batch), len(batch)) for each in splits]

    def keys(self, batch: Batch, scalars: Sequence[Scalar]) -> list[Values]:
        """As `Dialect.key`: a number that is not finite is null, and zero has one spelling."""
        return [
            Values(each.data + 0.0, each.valid).only_where(np.isfinite(each.data))
            if scalar.type == "number"
            else each
            for scalar, each in zip(scalars, self.values(batch, scalars), strict=True)
        ]

    def query(self, select: str, columns: Mapping[str, pa.Array]) -> pa.Table:
        """The SELECT scans these columns once, as `batch`."""
        # Given a table and not its stream, DuckDB would load pandas.
        self._database.register("batch", pa.table(columns).__arrow_c_stream__())
        return self._database.sql(select).to_arrow_table()

    def in_sql(self, batch: Batch, scalars: Sequence[Scalar]) -> list[Values]:
        dialect, read = DuckDialect(), {ref for each in scalars for ref in refs_in(each)}
        outputs = (
            f"CAST({dialect.sql(each)} AS {dialect.types[each.type]}) AS e{at}"
            for at, each in enumerate(scalars)
        )
        # DuckDB keeps the order of rows through a SELECT that neither joins nor groups.
        found = self.query(f"SELECT {listed(outputs)} FROM batch", arrow_columns(batch, read))
        return [Values.from_arrow(column.combine_chunks()) for column in found.columns]

    def _split(self, whole: Scalar) -> _Split:
        def named(part: Scalar) -> Ref:
            ref = self._refs.setdefault(part, Ref(_SPARE_REFS - len(self._refs), part.type))
            parts[ref] = part
            return ref

        if id(whole) not in self._splits:
            parts: dict[Ref, Scalar] = {}
            rest = replaced(whole, lambda part: None if has_operator(part) else named(part))
            if len(parts) > _MOST_PARTS:
                parts.clear()
                rest = named(whole)
            self._splits[id(whole)] = _Split(whole, function_of(rest), parts)
        return self._splits[id(whole)]

    def _parts(self, batch: Batch, parts: Mapping[Ref, Scalar]) -> dict[Ref, Values]:
        found = {ref: own for ref in parts if (own := self._looked_up(batch, ref, parts[ref]))}
        if others := [ref for ref in parts if ref not in found]:
            found.update(zip(others, self.in_sql(batch, [parts[r] for r in others]), strict=True))
        return found

    def _looked_up(self, batch: Batch, ref: Ref, part: Scalar) -> Values | None:
        """A function of one column with few values, as a date's month, is done once a value."""
        column, *others = dict.fromkeys(refs_in(part)) or [None]
        if not column or others or not (found := _domain_of(batch.columns[column])):
            return None
        domain, places = found
        if ref not in self._tables or self._tables[ref][0] != domain:
            every = np.arange(len(domain) + 1)  # the last is a null
            values = (
                Values(every, every < len(domain), domain)
                if isinstance(domain, Texts)
                else Values(every + float(domain.start), every < len(domain))
            )
            listing = Batch(Units(np.arange(len(every) + 1)), {column: values})
            self._tables[ref] = domain, self.in_sql(listing, [part])[0]
        return self._tables[ref][1].at(places)

    @cached_property
    def _database(self) -> "DuckDBPyConnection":
        from tierce._backends.duck.session import connection

        return self.enter_context(connection())


def arrow_columns(batch: Batch, refs: Iterable[Ref]) -> dict[str, pa.Array]:
    """Under their names in SQL, after each row's `place` in the batch."""
    columns = {name_of(ref): batch.columns[ref].to_arrow() for ref in refs}
    return {"place": from_numpy(np.arange(len(batch))), **columns}


def _domain_of(values: Values) -> tuple[Texts | range, Places] | None:
    """A short list that has all the values, and each one's place. A null's is past the end."""
    if values.texts is not None:
        domain: Texts | range = values.texts
        places = values.data
    elif values.data.dtype == bool:
        return None
    else:
        present = values.filled(values.data[0 if values.valid is None else values.valid.argmax()])
        places = present.astype(np.intp)
        low, high = int(places.min()), int(places.max())
        if not (np.array_equal(places, present) and -(2**52) < low <= high < 2**52):
            return None
        domain = range(low - low % _ROUNDED_TO, high - high % _ROUNDED_TO + _ROUNDED_TO)
        places -= domain.start
    if len(domain) > _MOST_TABULATED:
        return None
    return domain, Values(places, values.valid).filled(np.intp(len(domain)))


def _on_every_row(values: Values, rows: int) -> Values:
    data, valid = values.data, values.valid
    if valid is not None and not valid.ndim:
        valid = np.full(rows, valid)
    return Values(data if data.ndim else np.broadcast_to(data, rows), valid, values.texts)
