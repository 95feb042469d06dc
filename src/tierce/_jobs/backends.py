"""Opens the backend that a plan asks for. No feature ever holds one on confidential rows."""

from typing import Any, cast

from tierce._backends.choose import histogram_backend, model_backend, query_backend
from tierce._backends.sessions import Remote
from tierce._jobs.plan import Edges, Plan
from tierce._privacy.backend import ModelBackend, NoRows
from tierce._storage.scratch import sweep
from tierce._vault.tables import OneSource, Tables
from tierce.errors import InputError


def open_backend(plan: Plan[Any]) -> Any:
    """A database is reached here, so one that is down costs nothing."""
    kind, tables, names = plan.backend, plan.tables, plan.names
    sweep()  # a job that needs no temporary files still removes those of a killed one
    if isinstance(tables, OneSource):
        tables.only = plan.columns_read()
    if isinstance(kind, NoRows):
        return kind
    if isinstance(kind, Edges):
        return _graph(kind, tables, names[0])
    if kind == "linked":
        from tierce._backends.linked.backend import LinkedBackend

        files = {name: tables.file(name) for name in names}
        return LinkedBackend(cast(Any, plan).tree, tables.rows(names), files)
    if kind == "histograms":
        return histogram_backend(tables.rows(names)[names[0]], tables.file(names[0]))
    return (model_backend if kind == "models" else query_backend)(tables.rows(names))


def check_public_rows(plan: Plan[Any]) -> None:
    """Rows in a database stay there, and are not compared."""
    tables, names = plan.tables, plan.names
    if plan.public_rows and not tables.is_remote(names):
        from tierce._jobs.overlap import refuse_overlap

        for name, public in plan.public_rows.items():
            refuse_overlap(public, tables.file(name), tables.rows([name])[name].schema)


def open_public(tables: Tables, names: list[str]) -> ModelBackend:
    """For a source that its user has called public, such as a synthetic table."""
    if tables.store or tables.account(names):
        raise ValueError("A table with a budget is never read without noise.")
    return model_backend(tables.rows(names))


def _graph(edges: Edges, tables: Tables, name: str) -> Any:
    from tierce._backends.duck.graph import Graph
    from tierce._io.intake.node_checks import check_nodes

    stored = tables.rows([name])[name]
    if isinstance(stored.rows, Remote):
        raise InputError("A network is worked out on one machine. Add its edges as a file.")
    check_nodes(name, stored.schema, stored.rows, list(edges.ends), edges.ids, edges.by_node)
    return Graph(stored.schema, stored.rows, edges.ends, edges.ids)
