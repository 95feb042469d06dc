"""A validation is the plain job, with a baseline that is made beforehand as a free request.

So its price, quota, turn and stored answer are the plain job's. The baseline is made in a planner,
since work that an asker can lengthen must not share a release time with the real rows.
"""

import json
from typing import TYPE_CHECKING, Any

from tierce._features.validation.analyses import checked_tolerance
from tierce._features.validation.baseline import Baseline, baseline_of
from tierce._features.validation.comparison import compared
from tierce._jobs.job import job_of_kind
from tierce._jobs.wire import Packed, packed, unpacked
from tierce._server import work
from tierce._server.problems import RefusalError, log_failure
from tierce._server.served_vault import ServedVault
from tierce._server.state import allowances, baselines
from tierce._server.state.jobs import Draft, Job
from tierce._server.trials import published
from tierce._vault.tables import confidential_schema

if TYPE_CHECKING:
    from tierce._server.service import Service

KEY = "validation"  # in a job's request, beside the plain job's arguments
_SECONDS_FOR_AN_ESTIMATE = 2e-4  # to compare it, and to store the result


def asked(request: dict[str, Any], tolerance: float) -> dict[str, Any]:
    return request | {KEY: {"tolerance": checked_tolerance(tolerance)}}


def plain(request: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in request.items() if name != KEY}


def prepare(service: "Service", draft: Draft) -> float:
    """In a planner. Keeps the request's baseline, and gives the seconds that comparing may take."""
    if KEY not in draft.request:
        return 0
    job = job_of_kind(draft.kind)(**plain(draft.request))
    with ServedVault(service.path)._opened() as tables:
        names = job.plan(tables).names
        releases = list(published.releases_of(service, names))
        synthetic = published.rows_of(service, tables, releases)
        if missing := [name for name in names if name not in synthetic]:
            raise RefusalError(
                409,
                f"No synthetic {missing[0]} is published, so there is nothing to validate. Ask the "
                "steward for one, or run the analysis on its own. Nothing was charged.",
            )
        schemas = {name: confidential_schema(tables, name) for name in names}
        result, tolerance = releases[0][0].result, draft.request[KEY]["tolerance"]
        assert result
        release = result["public"]["id"]
        baseline = baseline_of(job, tables.find, schemas, synthetic, release, tolerance)
    if not job.dry_run:
        content = json.dumps(baseline.as_json())
        with service.database.writing() as database:
            allowances.use(database, draft.user, len(content))
            baselines.keep(database, _key_of(draft), draft, content)
    return _SECONDS_FOR_AN_ESTIMATE * len(baseline.estimates)


def finished(service: "Service", job: Job | Draft, real: Packed) -> Packed:
    """The result that the job keeps. A fault in comparing must not lose what was paid for."""
    if KEY not in job.request:
        return real
    try:
        kept = baselines.load(service.database, _key_of(job))
        return packed(compared(Baseline.from_json(kept), unpacked(real)))
    except (ArithmeticError, LookupError, TypeError, ValueError) as error:
        log_failure(error)
        return real


def of_stored(service: "Service", draft: Draft, real: Packed) -> Packed:
    """A stored answer's comparison is free, and yet its rows are new to the server's records."""
    if (found := finished(service, draft, real)) is not real:
        size = len(json.dumps([found["public"][part] for part in ("rows", "notes")]))
        with service.database.writing() as database:
            allowances.use(database, draft.user, size)
    return found


def _key_of(job: Job | Draft) -> str:
    return work.checksum([KEY, job.user, job.kind, job.request, job.tables])
