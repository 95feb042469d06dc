"""Releases that the vault keeps and the server does not know, as when a command made them.

One is brought in as a finished job, which then has a page and can be published like any other.
"""

import time
from typing import Any

from tierce._client.calls import all_jobs
from tierce._jobs.options import one_or_more
from tierce._jobs.results import as_list
from tierce._jobs.wire import packed
from tierce._server import catalogue, releases, stewardship, work
from tierce._server.problems import RefusalError
from tierce._server.service import Service
from tierce._server.state.jobs import Draft
from tierce._storage.files import make_folder
from tierce._storage.scratch import scratch_folder
from tierce._vault.result_store import ResultStore


def listed(service: Service) -> list[dict[str, Any]]:
    """Each one's `id`, `kind`, `time` and `account`, the latest first. None is a researcher's."""
    store, known = ResultStore(service.path), _known(service)
    kinds = {job.kind for job in releases.stewards_jobs()}
    others, found = {job.kind for job in all_jobs() if job.route}, {}
    for account in service.accounts():
        for charge in account.ledger.charges_for(account.name, lambda job: job not in others):
            if not (charge.user or charge.id in known or charge.id in found):
                facts = {"id": charge.id, "time": charge.time, "account": account.name}
                found[charge.id] = facts | {"kind": store.kind_of(charge.id)}
    own = [each for each in found.values() if each["kind"] in kinds]
    return sorted(own, key=lambda each: each["time"], reverse=True)


def bring_in(service: Service, by: str, id: str) -> str:
    """Gives the job's id. It is free, but slow where the release is to be judged."""
    if job := _known(service).get(id):
        return job
    if not (kept := next((each for each in listed(service) if each["id"] == id), None)):
        raise RefusalError(404, "The vault keeps no such release.")
    came, made = time.time(), service.vault._fetch(id)
    table = _table_of(service, as_list(made)[0].label, kept["account"])
    with scratch_folder(service.path / "server") as scratch:
        (draft := scratch / "files").mkdir()
        result = packed(releases.lay_out(service.vault, draft, made, table))
        request = {"table": table, "release": id}
        finished = Draft(by, kept["kind"], request, dict.fromkeys(as_list(table), ""), came)
        job = service.jobs.add(finished, result).id
        make_folder((folder := work.files_of(service.path, job)).parent)
        draft.rename(folder)
    service.vault.discard_late_reports()
    return job


def _known(service: Service) -> dict[str, str]:
    """Each release's job."""
    jobs = stewardship.release_jobs(service)
    return {job.result["public"]["id"]: job.id for job in jobs if job.result}


def _table_of(service: Service, label: Any, account: str) -> str | list[str]:
    """The ledger names only the account, which linked tables share, so the label must tell."""
    settings = label.treated_as_public["settings"]
    if settings.get("new_unit_ids") and "tables" in settings:
        return one_or_more(settings["tables"])
    columns = set(label.treated_as_public["column_order"])
    names = [
        each["name"]
        for each in catalogue.tables(service)
        if each["budget_of"] == account and set(each["schema"]["columns"]) == columns
    ]
    return names[0] if len(names) == 1 else account
