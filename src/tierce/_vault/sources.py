"""Sources, as the calls read them: confidential ones, and public lookup tables."""

import warnings
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from tierce._backends.remote.places import Place
from tierce._backends.sessions import Stored
from tierce._io.intake.as_is import read_real
from tierce._io.intake.findings import refuse_stops
from tierce._io.intake.sources import open_source
from tierce._io.intake.spool import Spool
from tierce._io.intake.table import Conformer
from tierce._relations.arrays import rows_of
from tierce._rules.definitions import definitions
from tierce._rules.rulebook import Rulebook
from tierce._schema.schema import Schema, SchemaSource, load_schema
from tierce._schema.tree import require_linking_columns
from tierce._sql.rows import PublicTable
from tierce._sql.terms import kind_of
from tierce.errors import DataWarning, InputError

MAX_PUBLIC_CELLS = 5_000_000


class TakenIn:
    """A one-off source, typed. Its `table` can be read for as long as this lasts.

    With `only`, it is for SQL that reads just those columns, and they are kept compact.
    """

    def __init__(self, source: Any, schema: Schema, only: Collection[str] | None = None) -> None:
        conformer = conformer_of(
            source, schema, only=only, compact=only is not None, in_groups=True
        )
        self._spool, is_grouped = Spool(), conformer.is_grouped

        def keep(rows: pa.Table) -> None:  # only a vault needs each row's place in the source
            self._spool.add(rows.remove_column(len(conformer.names)) if is_grouped else rows)

        tell(conformer.notes(keep))
        rows, names = self._spool.rows(), conformer.names
        self.table = Stored(conformer.schema, rows, names, is_grouped)


def conformer_of(
    source: Any,
    schema: Schema,
    outside: Spool | None = None,
    only: Collection[str] | None = None,
    compact: bool = False,
    in_groups: bool = False,
) -> Conformer:
    rulebook, keep = _checked_rules(schema), outside.add if outside else None
    opened = open_source(source, schema)
    return Conformer(
        opened, rulebook, keep_outside=keep, only=only, is_compact=compact, in_groups=in_groups
    )


def _checked_rules(schema: Schema) -> Rulebook:
    """Derived columns and parents that cannot hold are refused, as rules are."""
    rulebook = Rulebook(schema)
    definitions(schema)
    require_linking_columns(schema)
    if schema.unit_rules or (schema.unit and schema.rules):
        from tierce._rules.parse_linked import require_readable  # sqlglot is slow to load

        require_readable(schema)
    return rulebook


def tell(notes: Iterable[str]) -> None:
    for note in notes:
        warnings.warn(note, DataWarning, stacklevel=4)


def look_over(place: Place, schema: Schema) -> Schema:
    """Intake for rows that stay where they are. Gives the schema in the table's order."""
    from tierce._io.intake.remote import check_table, located

    _checked_rules(schema)
    with place.session() as session:
        table = located(session, place, schema)
        found = list(check_table(session, table))
    refuse_stops(found)
    tell(finding.text for finding in found)
    return table.schema.in_order(list(table.names))


def read_public(source: Any, schema: SchemaSource | None = None) -> tuple[pa.Table, Schema]:
    """Types that the schema leaves out are read off the rows, which anyone may see."""
    if (facts := load_schema(schema)).unit:
        raise InputError("A public table has no unit. Take it out of the schema.")
    table = read_real(source, facts, "lookup")
    if table.rows.num_rows * table.rows.num_columns > MAX_PUBLIC_CELLS:
        raise InputError(f"A public table is limited to {MAX_PUBLIC_CELLS:,} cells. Trim it.")
    return table.rows, table.schema


def read_new_rows(source: Any, schema: Schema | None) -> tuple[pa.Table, Schema]:
    """Rows to predict for. Their values may lie outside the bounds of those that were fitted."""
    if isinstance(source, Mapping):
        source = pa.table({name: np.atleast_1d(values).tolist() for name, values in source.items()})
    table = read_real(source, schema or load_schema(None), "lookup")
    return table.rows, table.schema


def as_lookup(rows: pa.Table, schema: Schema) -> PublicTable:
    columns = []
    for name, column in schema.columns.items():
        values = rows[name].cast(pa.timestamp("s")) if column.type == "datetime" else rows[name]
        if column.type in ("date", "datetime"):
            values = values.cast(pa.int32() if column.type == "date" else pa.int64())
        if column.type == "category" and any("\0" in (text or "") for text in values.to_pylist()):
            raise InputError(f"The public column {name} has the character NUL. Take it out.")
        is_number = column.type in ("integer", "date", "datetime")
        columns.append(values.cast(pa.float64(), safe=False) if is_number else values)
    names = list(schema.columns)
    kinds = [kind_of(column) for column in schema.columns.values()]
    return PublicTable(names, kinds, tuple(rows_of(pa.table(columns, names=names))))
