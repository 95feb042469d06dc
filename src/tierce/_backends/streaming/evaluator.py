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
from tierce._backends.streaming.values import Batch, Texts, Units, Values
from tierce._relations.dialects.base import listed, name_of
from tierce._relations.dialects.duck import DuckDialect
from tierce._relations.scalar import Ref, Scalar, refs_in, replaced

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_MOST_PARTS = 4  # of one expression. With more, DuckDB takes all of it, and one result is held
_SPARE_REFS = -(10**9)


class Split(NamedTuple):
    """An expression as the parts that are DuckDB's, each with a column's name, and the rest."""

    rest: Scalar
    parts: dict[Ref, Scalar]

    @classmethod
    def of(cls, whole: Scalar, refs: dict[Scalar, Ref]) -> "Split":
        """`refs` has the names that parts have been given so far."""
        parts: dict[Ref, Scalar] = {}

        def named(part: Scalar) -> Ref:
            parts[ref := refs.setdefault(part, Ref(_SPARE_REFS - len(refs), part.type))] = part
            return ref

        rest = replaced(whole, lambda part: None if has_operator(part) else named(part))
        if len(parts) > _MOST_PARTS:
            parts.clear()
            rest = named(whole)
        return cls(rest, parts)


class Evaluator(ExitStack):
    """For one thread at a time. It starts DuckDB when it first needs it."""

    def __init__(self) -> None:
        super().__init__()
        # By identity, since a hash walks a whole expression.
        self._known: dict[int, tuple[Scalar, Function, Mapping[Ref, Scalar]]] = {}
        self._refs: dict[Scalar, Ref] = {}
        self._by_text: dict[Ref, tuple[Texts, Values]] = {}

    def values(self, batch: Batch, scalars: Sequence[Scalar]) -> list[Values]:
        """Each has a value for every row."""
        for scalar in scalars:
            if id(scalar) not in self._known:
                rest, own = Split.of(scalar, self._refs)
                self._known[id(scalar)] = scalar, function_of(rest), own
        known = [self._known[id(scalar)] for scalar in scalars]
        if parts := {ref: part for _, _, own in known for ref, part in own.items()}:
            batch = batch.with_columns(self._parts(batch, parts))
        return [_on_every_row(function(batch), len(batch)) for _, function, _ in known]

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
        self.database.register("batch", pa.table(columns).__arrow_c_stream__())
        return self.database.sql(select).to_arrow_table()

    def in_sql(self, batch: Batch, scalars: Sequence[Scalar]) -> list[Values]:
        dialect, read = DuckDialect(), {ref for each in scalars for ref in refs_in(each)}
        outputs = (
            f"CAST({dialect.sql(each)} AS {dialect.types[each.type]}) AS e{at}"
            for at, each in enumerate(scalars)
        )
        # DuckDB keeps the order of rows through a SELECT that neither joins nor groups.
        found = self.query(f"SELECT {listed(outputs)} FROM batch", arrow_columns(batch, read))
        return [Values.from_arrow(column.combine_chunks()) for column in found.columns]

    def _parts(self, batch: Batch, parts: Mapping[Ref, Scalar]) -> dict[Ref, Values]:
        found = {}
        for ref, part in parts.items():
            match list(dict.fromkeys(refs_in(part))):
                case [Ref(type="text") as column]:
                    found[ref] = self._of_each_text(ref, part, column, batch.columns[column])
        if others := [ref for ref in parts if ref not in found]:
            found.update(zip(others, self.in_sql(batch, [parts[r] for r in others]), strict=True))
        return found

    def _of_each_text(self, ref: Ref, part: Scalar, column: Ref, values: Values) -> Values:
        """A function of one text column is worked out for its texts, which never outnumber a full
        batch's rows, and then for a null."""
        texts = values.texts
        assert texts is not None
        places = np.arange(len(texts) + 1)
        if ref not in self._by_text or self._by_text[ref][0] is not texts:
            each = {column: Values(places, places < len(texts), texts)}
            (found,) = self.in_sql(Batch(Units(np.arange(len(places) + 1)), each), [part])
            self._by_text[ref] = texts, found
        return self._by_text[ref][1].at(values.looked_up(places))

    @cached_property
    def database(self) -> "DuckDBPyConnection":
        from tierce._backends.duck.session import connection

        return self.enter_context(connection())


def arrow_columns(batch: Batch, refs: Iterable[Ref]) -> dict[str, pa.Array]:
    """Under their names in SQL, after each row's `place` in the batch."""
    columns = {name_of(ref): batch.columns[ref].to_arrow() for ref in refs}
    return {"place": from_numpy(np.arange(len(batch))), **columns}


def _on_every_row(values: Values, rows: int) -> Values:
    data, valid = values.data, values.valid
    if valid is not None and not valid.ndim:
        valid = np.full(rows, valid)
    return Values(data if data.ndim else np.broadcast_to(data, rows), valid, values.texts)
