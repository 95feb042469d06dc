"""Shuffling a unit's rows in SQL, and keeping at most a given number of them.

Rows are put in the order of a hash of their values. So the shuffle is uniform, and depends
neither on the rows' order nor on any other unit. MD5 is the one hash that all the databases share.
"""

from collections.abc import Mapping, Sequence

from tierce._backends.layers import order_of
from tierce._relations.dialects.base import Dialect, clamped, listed
from tierce._relations.scalar import Scalar, call

_MOST_ARGUMENTS = 50


def limited(
    dialect: Dialect,
    select: str,
    within: Sequence[str],
    columns: Mapping[str, Scalar],
    rows: int,
    has_ids: bool = True,
) -> str:
    """`within` names the unit's column, and then any column whose values are limited separately.
    `columns` has the other columns' names and values. Without `has_ids`, a unit is a row number,
    which depends on other rows, so it is left out of the hash."""
    unit, own = within[0], listed(within)
    values = listed([unit], columns)

    def chosen(source: str) -> str:
        turns = with_turns(dialect, source, within, columns, has_ids)
        return f"SELECT {values} FROM {dialect.rows(turns)} WHERE turn <= {int(rows)}"

    if not dialect.can_materialize:
        return chosen(dialect.rows(select))
    # Few units are over the limit, and the others need no sorting.
    if order_of(select):
        sized = f"SELECT *, count(*) OVER (PARTITION BY {own}) AS size FROM {dialect.rows(select)}"
        return f"""WITH base AS MATERIALIZED ({sized})
            SELECT {values} FROM base WHERE size <= {int(rows)}
            UNION ALL {chosen(f"base WHERE size > {int(rows)}")}"""
    is_over = f"EXISTS (SELECT 1 FROM heavy WHERE heavy.{unit} = base.{unit})"
    return f"""WITH base AS MATERIALIZED ({select}),
        heavy AS (SELECT {unit} FROM base GROUP BY {own} HAVING count(*) > {int(rows)})
        SELECT {values} FROM base WHERE NOT {is_over}
        UNION ALL {chosen(f"base WHERE {is_over}")}"""


def with_turns(
    dialect: Dialect,
    source: str,
    within: Sequence[str],
    columns: Mapping[str, Scalar],
    has_ids: bool = True,
) -> str:
    """Adds `turn`, a row's place in the shuffle, from 1. `source` goes after FROM."""
    order = shuffled(dialect, [within[0]] * has_ids, columns)
    return f"""SELECT *, row_number() OVER (PARTITION BY {listed(within)} ORDER BY {order}) AS turn
        FROM {dialect.rows(with_copies_numbered(source, [within[0], *columns]))}"""


def with_copies_numbered(source: str, names: Sequence[str]) -> str:
    """`names` are all the columns. The new one, `nth`, counts from 1 among rows that are equal in
    them. So no two rows are now equal, and whichever copy gets a number, the rows are the same."""
    copies = f"row_number() OVER (PARTITION BY {listed(names)} ORDER BY {names[0]})"
    return f"SELECT *, {copies} AS nth FROM {source}"


def shuffled(dialect: Dialect, ids: Sequence[str], columns: Mapping[str, Scalar]) -> str:
    """An ORDER BY for rows `with_copies_numbered`. It ends with every column and `nth`, so no two
    rows of a unit tie in it, even if their hashes do."""
    spelt = [dialect.sql(dialect.id_in(column)) for column in ids]
    texts = [_as_text(dialect, value) for value in columns.values()]
    priority = _hash([*spelt, *texts, f"CAST(nth AS {dialect.types['text']})"])
    return listed([priority], (f"{name} NULLS LAST" for name in columns), ["nth"])


def _as_text(dialect: Dialect, value: Scalar) -> str:
    """Databases spell floats differently, and integers alike."""
    if value.type == "text":
        return dialect.sql(value)
    if value.type == "boolean":
        return f"CASE WHEN {dialect.sql(value)} THEN '1' ELSE '0' END"
    whole = dialect.whole(call("trunc", call("*", clamped(value, -8e15, 8e15), 1 << 10)))
    return f"CAST({whole} AS {dialect.types['text']})"


def _hash(texts: list[str]) -> str:
    parts = [texts[at : at + _MOST_ARGUMENTS] for at in range(0, len(texts), _MOST_ARGUMENTS)]
    joined = listed(f"concat_ws('|', {listed(part)})" for part in parts)
    return f"left(md5(concat({joined})), 12)"
