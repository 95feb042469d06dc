"""Expressions worked out on public values, by the same rules as on confidential rows."""

from collections.abc import Mapping, Sequence

import pyarrow as pa

from tierce._relations.arrays import Values, arrow_array
from tierce._relations.dialects.base import listed, name_of
from tierce._relations.dialects.duck import DuckDialect
from tierce._relations.scalar import TRUE, Ref, Scalar

Columns = Mapping[Ref, Values]


def calculate(
    outputs: Sequence[Scalar],
    factors: Sequence[Columns],
    where: Scalar = TRUE,
    distinct: bool = False,
) -> pa.Table:
    """The outputs on each combination of the factors' rows. One factor's rows keep their order.
    A number that is not finite comes back as null."""
    from tierce._storage.duck import empty_database  # slow to load, and many queries do without

    dialect = DuckDialect()
    with empty_database() as database:
        for at, factor in enumerate(factors):
            columns = {
                name_of(ref): arrow_array(values, ref.type) for ref, values in factor.items()
            }
            database.register(f"factor{at}", pa.table(columns))
        names = listed(f"factor{at}" for at in range(len(factors))) or "(SELECT 1)"
        values = listed(f"{dialect.key(each).sql} AS v{at}" for at, each in enumerate(outputs))
        return database.sql(
            f"SELECT {'DISTINCT' * distinct} {values} FROM {names} WHERE {dialect.sql(where)}"
        ).to_arrow_table()
