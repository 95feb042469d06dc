"""Validation on a vault on this machine."""

import re
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tierce._features.validation.analyses import checked_tolerance
from tierce._features.validation.baseline import baseline_of
from tierce._features.validation.comparison import compared
from tierce._features.validation.sources import at_size, synthetic_tables
from tierce._io.destinations import input_paths
from tierce._jobs.job import Job
from tierce._jobs.results import as_list
from tierce._privacy.accounting.budget import checked_count
from tierce._vault.catalogue import checked_name
from tierce._vault.result_store import ResultStore
from tierce._vault.tables import confidential_schema
from tierce.errors import InputError

if TYPE_CHECKING:
    from tierce._client.vault import Vault


def validated(
    vault: "Vault", job: Job[Any], synthetic: Any, tolerance: float, table_rows: int | None
) -> Any:
    """The synthetic side comes first, so that a fault in it costs nothing."""
    tolerance, source = checked_tolerance(tolerance), _fetched(vault, synthetic)
    with closing(vault._opened()) as tables:
        names = job.plan(tables).names
        schemas = {name: confidential_schema(tables, name) for name in names}
        named = synthetic_tables(source, schemas, lambda: _syntheses(vault, names[0]))
        if table_rows is not None:
            named = at_size(named, checked_count("table_rows", table_rows, most=10**12))
        baseline = baseline_of(job, tables.find, schemas, named.tables, named.release, tolerance)
    if job.dry_run:
        return vault._run(job)
    validation = compared(replace(baseline, notes=named.notes + baseline.notes), vault._run(job))
    inputs = (*validation._origin.inputs, *input_paths([synthetic]))
    validation._came_from(replace(validation._origin, inputs=inputs))
    return validation


def _fetched(vault: "Vault", given: Any) -> Any:
    """What is not a file's name may be a release's id."""
    text = str(given) if isinstance(given, str | Path) else ""
    if not re.fullmatch("[0-9a-f]{16}", text) or Path(text).exists():
        return given
    if not hasattr(release := as_list(vault._fetch(text))[0], "model"):
        raise InputError(f"{text} is not a synthetic release. `tierce budget` lists them.")
    return release


def _syntheses(vault: "Vault", table: str) -> Iterator[Any]:
    store, account = ResultStore(vault._path), vault._account(checked_name(table))
    charges = account.ledger.charges_for(account.name, lambda job: job.startswith("synth"))
    for id in dict.fromkeys(each.id for each in reversed(charges)):
        if store.has(id) or any((vault._path / "models").glob(f"{id}*.json")):
            yield as_list(vault._fetch(id))[0]
