"""Choosing a backend by where the rows are. Each loads its libraries only when it is chosen."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from tierce._backends.sessions import Remote, Session, Stored
from tierce._privacy.backend import HistogramBackend, ModelBackend, QueryBackend
from tierce.errors import InputError

if TYPE_CHECKING:
    from pyarrow.parquet import ParquetFile


def query_backend(tables: Mapping[str, Stored]) -> QueryBackend:
    if session_of(tables):
        return model_backend(tables)
    from tierce._backends.duck.queries import DuckQueryBackend

    return DuckQueryBackend(tables)


def model_backend(tables: Mapping[str, Stored]) -> ModelBackend:
    if session := session_of(tables):
        from tierce._backends.remote.models import RemoteModelBackend

        return RemoteModelBackend(session, tables)
    from tierce._backends.duck.models import DuckModelBackend

    return DuckModelBackend(tables)


def histogram_backend(table: Stored, file: "ParquetFile") -> HistogramBackend:
    if isinstance(table.rows, Remote):
        from tierce._backends.remote.histograms import RemoteHistogramBackend

        return RemoteHistogramBackend(table.rows.session, table)
    from tierce._backends.duck.histograms import DuckHistogramBackend

    return DuckHistogramBackend(file, table.schema, table.is_grouped)


def session_of(tables: Mapping[str, Stored]) -> Session | None:
    """None if the rows are on this machine."""
    rows = [table.rows for table in tables.values()]
    sessions = {each.session if isinstance(each, Remote) else None for each in rows}
    if len(sessions) > 1:
        raise InputError(
            f"{' and '.join(tables)} are kept in different places, so one request cannot read "
            "them together. Add them from the same database, with the same URL."
        )
    return sessions.pop()
