"""Empty DuckDB databases in memory.

Starting DuckDB takes longer than a statement on a small table, so an instance serves again. It has
one user at a time, whose tables, views and settings go when that use ends.
"""

import atexit
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import duckdb

_MOST_IDLE = 2
_LIGHT_SECONDS = 0.2  # of CPU. After heavier work, only closing gives the memory back
_SLOW_OPTIMIZERS = (
    "partial_aggregate_pushdown",  # it takes minutes on layered sums over a join
    "filter_pullup",  # with no pushdown to follow, it leaves a join as a cross product
)
# These choose a plan, or skip rows, by a column's extremes or counts. One row could then change the
# time and memory that all the others take.
OPTIMIZERS_THAT_READ_ROWS = (
    *("statistics_propagation", "filter_pushdown", "join_filter_pushdown", "row_group_pruner"),
    *("join_order", "build_side_probe_side", "outer_join_simplification"),
)
_idle: list[duckdb.DuckDBPyConnection] = []


@contextmanager
def empty_database(
    spill_folder: os.PathLike[str] | None = None, memory_bytes: int | None = None
) -> Iterator[duckdb.DuckDBPyConnection]:
    """It writes nowhere but in `spill_folder`, and fetches no extension."""
    instance, began, is_clean = _instance(), time.process_time(), False
    try:
        with instance.cursor() as database:
            database.execute("SET temp_directory = ?", [os.fspath(spill_folder or "")])
            if memory_bytes:  # past this, joins, groups and sorts go to disk
                database.execute(f"SET memory_limit = '{memory_bytes}B'")
            database.execute("SET enable_progress_bar = false; ATTACH ':memory:' AS own; USE own")
            yield database
        if time.process_time() - began < _LIGHT_SECONDS and len(_idle) < _MOST_IDLE:
            with suppress(duckdb.Error):  # once it has spilled, it cannot leave its folder
                instance.execute("DETACH own; SET temp_directory = ''; RESET memory_limit")
                is_clean = True
    finally:
        if is_clean:
            _idle.append(instance)
        else:
            instance.close()


def _instance() -> duckdb.DuckDBPyConnection:
    with suppress(IndexError):
        return _idle.pop()
    instance = duckdb.connect(
        config={"autoinstall_known_extensions": False, "enable_external_file_cache": False}
    )
    known = {name for (name,) in instance.sql("FROM duckdb_optimizers()").fetchall()}
    off = known & {*_SLOW_OPTIMIZERS, *OPTIMIZERS_THAT_READ_ROWS}
    instance.execute(f"SET disabled_optimizers = '{','.join(off)}'")
    return instance


@atexit.register
def _close_idle() -> None:
    with suppress(IndexError):
        while True:
            _idle.pop().close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_close_idle)  # a fork would lack their threads
