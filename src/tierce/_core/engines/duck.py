"""The engine for one machine: DuckDB over a Parquet file or an Arrow table."""

from functools import cached_property
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import duckdb
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tierce._plan.counting import Cells, count
from tierce._plan.histogram import Axis, Histogram
from tierce._schema.codes import Codes, encode
from tierce._schema.schema import Schema
from tierce.errors import TierceError

if TYPE_CHECKING:
    from pyarrow.parquet import ParquetFile

_BATCH_ROWS = 1 << 20
# DuckDB would otherwise spill confidential rows into the working folder, and fetch extensions.
_SETTINGS: dict[str, Any] = {"temp_directory": "", "autoinstall_known_extensions": False}


class DuckEngine:
    """The source has the schema's columns under their own names, each of its declared type."""

    def __init__(self, source: "pa.Table | ParquetFile", schema: Schema) -> None:
        self.schema = schema
        self._source = source
        self._cells: WeakKeyDictionary[Axis, Cells] = WeakKeyDictionary()

    def counts(self, plans: list[Histogram]) -> list[NDArray[np.int64]]:
        rows = len(next(iter(self._codes.values())))
        return [count([self._on(axis) for axis in plan.axes], plan.shape, rows) for plan in plans]

    def _on(self, axis: Axis) -> Cells:
        if (cells := self._cells.get(axis)) is None:
            cells = self._cells[axis] = axis.cell_of(self._codes[axis.column]).astype(np.int32)
        return cells

    @cached_property
    def _codes(self) -> dict[str, Codes]:
        columns = self.schema.columns
        kinds = [np.min_scalar_type(-column.size - 1) for column in columns.values()]
        parts: list[list[Codes]] = [[np.empty(0, kind)] for kind in kinds]
        try:
            with duckdb.connect(config=dict(_SETTINGS)) as database:
                for batch in self._capped(database).to_arrow_reader(_BATCH_ROWS):
                    codes = list(map(encode, columns.values(), batch.columns))
                    whole = np.ones(batch.num_rows, dtype=bool)
                    for column, column_codes in zip(columns.values(), codes, strict=True):
                        whole &= column.nullable or column_codes < column.size
                    for part, column_codes, kind in zip(parts, codes, kinds, strict=True):
                        part.append(column_codes[whole].astype(kind))
        except (duckdb.Error, pa.ArrowException, OSError, KeyError):
            # The library's own message could quote a row.
            raise TierceError("The table could not be read. The charge for it stands.") from None
        return {name: np.concatenate(part) for name, part in zip(columns, parts, strict=True)}

    def _capped(self, database: duckdb.DuckDBPyConnection) -> duckdb.DuckDBPyRelation:
        rows = self._source if isinstance(self._source, pa.Table) else self._source.read()
        # Columns go by position, so that no name of the user's is ever SQL.
        aliases = [f"c{position}" for position in range(len(self.schema.names_read))]
        source = database.from_arrow(rows.select(self.schema.names_read).rename_columns(aliases))
        if self.schema.unit is None:
            return source
        *values, unit = aliases
        listed = ", ".join(values)
        columns = self.schema.columns.values()
        required = [alias for alias, col in zip(values, columns, strict=True) if not col.nullable]
        # Hashing picks rows evenly, copies included, and the same ones whatever the file's order.
        capped = source.query(
            "source",
            f"""SELECT {listed} FROM (
                SELECT *, row_number() OVER (PARTITION BY {unit}, {listed}) AS copy FROM source
                WHERE {" AND ".join(f"{alias} IS NOT NULL" for alias in [unit, *required])})
            QUALIFY row_number() OVER (
                PARTITION BY {unit} ORDER BY hash(hash({unit}, {listed}, copy)), {listed}
            ) <= {self.schema.rows_per_unit}""",
        )
        assert capped is not None
        return capped
