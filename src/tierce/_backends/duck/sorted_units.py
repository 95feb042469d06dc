"""Batches of whole units from a relation that cannot be streamed. DuckDB sorts it by unit."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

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


def batches_from_sql(
    tables: Mapping[str, Stored], relation: Relation, used: Iterable[Scalar]
) -> Iterator[Batch]:
    """They have the columns that these expressions read."""
    refs = list({ref: None for each in used for ref in refs_in(each)})
    with DuckSession().statement() as statement:
        types, source = statement.dialect.types, relation_sql(statement, tables, relation)
        columns = listed([U], (f"CAST({name_of(ref)} AS {types[ref.type]})" for ref in refs))
        are_rows, held = rows_per_unit(relation) == 1, list[pa.Array]()
        sql = f"SELECT {columns} FROM ({source}) {'' if are_rows else f'ORDER BY {U}'}"
        for read in filter(len, statement.database.sql(sql).to_arrow_reader(parts.BATCH_ROWS)):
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
