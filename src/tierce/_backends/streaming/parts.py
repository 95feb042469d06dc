"""Reading a table part by part, in batches of whole units."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tierce._arrays import from_numpy, in_one_piece, to_mask
from tierce._backends.sessions import Stored
from tierce._backends.streaming.values import (
    FEW_TEXTS,
    Batch,
    Places,
    Texts,
    Units,
    Values,
    validity,
)
from tierce._relations.scalar import UNIT, Ref
from tierce._schema.columns import Column
from tierce._schema.schema import Schema
from tierce._storage.parquet import CheckedFile

BATCH_ROWS = 1 << 17  # at most. Shorter ones cost more in Python, and longer ones miss the cache
PART_ROWS = 1 << 19  # about as many as a row group has
Reader = Callable[[], Iterator[Batch]]


def readers(table: Stored, fields: Mapping[Ref, str], with_ids: bool, rows: int) -> list[Reader]:
    """One for each part, which any thread may call. A batch ends with the unit that takes it
    past so many rows. `with_ids` adds the column `UNIT`."""
    unit, names = table.schema.unit, list(dict.fromkeys(fields.values()))
    if isinstance(table.rows, pa.Table):
        stored = table.rows.column_names
        loaders = [part.select for part in chunks_of(table.rows)]
    else:
        assert isinstance(table.rows, str)
        metadata = pq.read_metadata(pa.OSFile(table.rows))
        stored, texts = metadata.schema.names, [n for r, n in fields.items() if r.type == "text"]
        row_group = partial(_row_group, table.rows, metadata, texts)
        loaders = [partial(row_group, at) for at in range(metadata.num_row_groups)]
    columns = partial(_Columns, table.schema, fields)
    if not unit:
        return [partial(_single_rows, partial(load, names), columns, rows) for load in loaders]
    marker, ids = stored[-1], unit.column if with_ids else None
    read = [*names, *filter(None, [ids])]

    def marked(at: int) -> pa.Table:
        if at not in table.marks:
            table.marks[at] = loaders[at]([marker])[marker]
        part = loaders[at](read)
        return pa.table([*part.columns, table.marks[at]], [*part.column_names, marker])

    return [
        partial(_whole_units, partial(marked, at), columns, rows, marker, ids)
        for at in range(len(loaders))
    ]


def with_starts(part: pa.Table, marker: str) -> tuple[pa.Table, Places]:
    """A part's rows that name a unit; and each unit's first row, and then the number of rows."""
    if part[marker].null_count:
        part = part.filter(validity(in_one_piece(part[marker])))
    is_first = to_mask(in_one_piece(part[marker]))
    if not is_first[:1].all():
        raise OSError("A unit's rows are in two parts.")
    return part, np.append(np.flatnonzero(is_first), len(is_first))


def chunks_of(rows: pa.Table) -> Iterator[pa.Table]:
    """Small ones are joined, so that their rows can fill whole batches."""
    starts = np.cumsum([0, *(len(chunk) for chunk in rows.to_batches())])
    return (rows[start:end] for start, end in pairwise(starts[_cuts(starts, PART_ROWS)].tolist()))


def _row_group(
    path: str, metadata: pq.FileMetaData, texts: list[str], at: int, names: list[str]
) -> pa.Table:
    with pa.OSFile(path) as handle:
        file = CheckedFile(handle, metadata=metadata, read_dictionary=texts)
        return file.read_row_group(at, names)


def _single_rows(
    load: Callable[[], pa.Table], columns_of: "Callable[[pa.Table], _Columns]", most: int
) -> Iterator[Batch]:
    part = load()
    columns, edges = columns_of(part), np.arange(min(most, part.num_rows) + 1)
    for start in range(0, part.num_rows, most):
        size = min(most, part.num_rows - start)
        yield Batch(Units(edges[: size + 1]), columns.of(slice(start, start + size)))


def _whole_units(
    load: Callable[[], pa.Table],
    columns_of: "Callable[[pa.Table], _Columns]",
    most: int,
    marker: str,
    ids: str | None,
) -> Iterator[Batch]:
    part, starts = with_starts(load(), marker)
    columns = columns_of(part)
    texts = in_one_piece(part[ids]).take(from_numpy(starts[:-1])) if ids else None
    for first, last in pairwise(_cuts(starts, most).tolist()):
        units = Units(starts[first : last + 1] - starts[first])
        own = columns.of(slice(int(starts[first]), int(starts[last])))
        if texts is not None:
            own[UNIT] = Values(units.of_rows, None, Texts(texts[first:last]))
        yield Batch(units, own)


class _Columns:
    """Numbers become floats a batch at a time. A part's batches share a column's texts only if the
    schema lists few. Were it for the rows to decide, one could change the work of them all."""

    def __init__(self, schema: Schema, fields: Mapping[Ref, str], part: pa.Table) -> None:
        arrays = {ref: in_one_piece(part[name]) for ref, name in fields.items()}
        self._texts = {ref: Values.from_arrow(arrays[ref]) for ref in fields if ref.type == "text"}
        self._others = {ref: arrays[ref] for ref in fields if ref.type != "text"}
        self._shared = {ref for ref in self._texts if _lists_few(schema.columns.get(fields[ref]))}

    def of(self, rows: slice) -> dict[Ref, Values]:
        found = {ref: Values.from_arrow(array[rows]) for ref, array in self._others.items()}
        for ref, values in self._texts.items():
            found[ref] = values.at(rows) if ref in self._shared else values.at(rows).compacted()
        return found


def _lists_few(column: Column | None) -> bool:
    return column is not None and column.declared and column.size <= FEW_TEXTS


def _cuts(starts: Places, rows: int) -> Places:
    """The places in `starts`, which ends with the number of rows, that are about `rows` apart."""
    cuts = np.searchsorted(starts, np.arange(0, starts[-1], rows))
    return np.array(sorted({*cuts.tolist(), len(starts) - 1}))
