"""Batches of whole units from a relation that cannot be streamed. DuckDB sorts it by unit."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa

from tierce._backends.duck.session import DuckSession
from tierce._backends.relations import U, relation_sql
from tierce._backends.sessions import Stored
from tierce._backends.streaming import parts
from tierce._backends.streaming.values import Batch, Places, Units, Values
from tierce._relations.dialects.base import listed, name_of
from tierce._relations.relation import Relation, rows_per_unit
from tierce._relations.scalar import Ref, Scalar, refs_in

_BATCH_VALUES = 1 << 21  # of the columns and the expressions together


def batches_from_sql(
    tables: Mapping[str, Stored], relation: Relation, used: Sequence[Scalar]
) -> Iterator[Batch]:
    """They have the columns that these expressions read. The first is empty, so that what costs
    the same for any number of rows is done even if there are none."""
    refs = list({ref: None for each in used for ref in refs_in(each)})
    rows = min(_BATCH_VALUES // max(len(refs) + len(used), 1) + 1, parts.BATCH_ROWS)
    with DuckSession().statement() as statement:
        types, source = statement.dialect.types, relation_sql(statement, tables, relation)
        columns = listed([U], (f"CAST({name_of(ref)} AS {types[ref.type]})" for ref in refs))
        are_rows, held = rows_per_unit(relation) == 1, list[pa.Array]()
        sql = f"SELECT {columns} FROM ({source}) {'' if are_rows else f'ORDER BY {U}'}"
        reader = statement.database.sql(sql).to_arrow_reader(rows)
        yield _batch(np.zeros(1, np.intp), refs, [pa.nulls(0, t) for t in reader.schema.types[1:]])
        for read in filter(len, reader):
            if are_rows:
                yield _batch(np.arange(len(read) + 1), refs, read.columns[1:])
                continue
            # The last unit may go on in the next rows, so it is held back.
            pairs = zip(held, read.columns, strict=False)
            ids, *arrays = map(pa.concat_arrays, pairs) if held else read.columns
            units = Values.from_arrow(ids.dictionary_encode()).data
            starts = np.flatnonzero(np.diff(units, prepend=-1))
            if last := int(starts[-1]):
                yield _batch(starts, refs, arrays)
            held = [each[last:] for each in (ids, *arrays)]
        if held:
            yield _batch(np.array([0, len(held[0])]), refs, held[1:])


def _batch(edges: Places, refs: Sequence[Ref], arrays: Sequence[pa.Array]) -> Batch:
    columns = (Values.from_arrow(each[: edges[-1]]) for each in arrays)
    return Batch(Units(edges), dict(zip(refs, columns, strict=True)))
