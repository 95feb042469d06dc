"""Working out expressions on a batch: in NumPy where it has all their operators, else in DuckDB."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from tierce._arrays import from_numpy
from tierce._backends.streaming.operators import Function, function_of, is_supported
from tierce._backends.streaming.values import Batch, Values
from tierce._relations.dialects.base import listed, name_of
from tierce._relations.dialects.duck import DuckDialect
from tierce._relations.scalar import Ref, Scalar, refs_in

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


class Evaluator(ExitStack):
    """For one thread. It starts DuckDB only if an expression needs it."""

    def __init__(self) -> None:
        super().__init__()
        # By identity, since hashing an expression walks all of it.
        self._functions: dict[int, tuple[Scalar, Function | None]] = {}

    def values(self, batch: Batch, scalars: Sequence[Scalar]) -> list[Values]:
        """Each has a value for every row."""
        functions = list(map(self._function, scalars))
        in_sql = [each for each, own in zip(scalars, functions, strict=True) if not own]
        others = iter(self._in_sql(batch, in_sql) if in_sql else ())
        return [_on_every_row(own(batch), len(batch)) if own else next(others) for own in functions]

    def keys(self, batch: Batch, scalars: Sequence[Scalar]) -> list[Values]:
        """As `Dialect.key`: a number that is not finite is null, and zero has one spelling."""
        return [
            Values(each.data + 0.0, each.valid).only_where(np.isfinite(each.data))
            if scalar.type == "number"
            else each
            for scalar, each in zip(scalars, self.values(batch, scalars), strict=True)
        ]

    def query(self, select: str, columns: Mapping[str, pa.Array]) -> pa.Table:
        """The SELECT reads these columns from `batch`."""
        self._database.register("batch", pa.table(columns))
        return self._database.sql(select).to_arrow_table()

    def _function(self, scalar: Scalar) -> Function | None:
        if id(scalar) not in self._functions:
            self._functions[id(scalar)] = (
                scalar,
                function_of(scalar) if is_supported(scalar) else None,
            )
        return self._functions[id(scalar)][1]

    def _in_sql(self, batch: Batch, scalars: Sequence[Scalar]) -> list[Values]:
        dialect, read = DuckDialect(), {ref for each in scalars for ref in refs_in(each)}
        outputs = (
            f"CAST({dialect.sql(each)} AS {dialect.types[each.type]}) AS e{at}"
            for at, each in enumerate(scalars)
        )
        # DuckDB keeps the order of rows through a SELECT that neither joins nor groups.
        found = self.query(f"SELECT {listed(outputs)} FROM batch", arrow_columns(batch, read))
        return [Values.from_arrow(column.combine_chunks()) for column in found.columns]

    @cached_property
    def _database(self) -> "DuckDBPyConnection":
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
