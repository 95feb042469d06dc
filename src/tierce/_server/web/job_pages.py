"""A job's page, its files, and the history of a researcher's jobs."""

from typing import Annotated, Any

from fastapi import Query, Request, Response

from tierce._server import catalogue, charges, oversight
from tierce._server.state.drafts import Drafts
from tierce._server.state.jobs import PAGE, Job
from tierce._server.trials import published
from tierce._server.web import downloads, guard, steward_bodies, work_form, work_pages
from tierce._server.web.downloads import FileName
from tierce._server.web.guard import Caller, Served
from tierce._server.web.pages import Fields, go_to
from tierce._server.web.renderings import result_of
from tierce._server.web.views import page
from tierce.errors import InputError

users = guard.router(guard.USERS, is_page=True)
analysts = guard.router(guard.ANALYSTS, is_page=True)
ROUTERS = (users, analysts)


@users.get("/jobs/{id}")
def job(request: Request, service: Served, user: Caller, id: str, draft: str = "") -> Response:
    found = service.job(user, id)
    if catalogue.is_release(found.kind) and user.role == "steward":
        return go_to(f"/steward/releases/{id}")
    return page(
        request,
        "job",
        publication=service.approvals.publication(id),
        is_asked=service.approvals.is_under_review(id),
        charged=charges.of_jobs(service, [found]).get(id),
        has_synthetic=published.has_all(service, list(found.tables)),
        form=work_form.form_for(found),
        draft=Drafts(service.database, user.name, f"/jobs/{id}").get(draft).fields,
        **result_of(service, user, found),
    )


@users.get("/jobs/{id}/{name}")
def job_file(service: Served, user: Caller, id: str, name: FileName) -> Response:
    return downloads.file_of(service, user, service.job(user, id), name)


@analysts.post("/jobs/{id}/refine")
def refine(service: Served, user: Caller, id: str, fields: Fields) -> Response:
    """It only leads to the cost."""
    earlier = service.job(user, id)
    if not isinstance(earlier.request.get("sql"), str):
        raise InputError("Only a query that was asked on its own can be refined.")
    asked = work_form.as_fields(earlier.request)
    kept = {name: text for name, text in asked.items() if name not in ("epsilon", "rho")}
    refined = kept | fields | {"refine": "true"}
    shown = work_pages.priced(service, user, "query", refined)
    return go_to(f"{work_pages.drafts_of(service, user, 'query').keep(refined, shown)}#result")


@analysts.post("/jobs/{id}/validation")
def validate(service: Served, user: Caller, id: str) -> Response:
    """It only leads to the cost, which is nothing while the answer is stored."""
    if not work_form.form_for(earlier := service.job(user, id)):
        raise InputError("This job cannot be validated.")
    fields = work_form.as_fields(earlier.request)
    shown = work_pages.priced(service, user, earlier.kind, fields)
    return go_to(f"{work_pages.drafts_of(service, user, earlier.kind).keep(fields, shown)}#result")


@analysts.post("/jobs/{id}/publication")
def ask_to_publish(service: Served, user: Caller, id: str, fields: Fields) -> Response:
    asked = steward_bodies.PublicationRequest.model_validate(fields | {"job": id})
    oversight.ask_to_publish(service, user, **asked.given())
    return go_to("/requests")


@analysts.post("/jobs/{id}/cancellation")
def cancel(service: Served, user: Caller, id: str) -> Response:
    service.cancel(user, id)
    return go_to(f"/jobs/{id}")


@analysts.get("/history")
def history(
    request: Request,
    service: Served,
    user: Caller,
    number: Annotated[int, Query(ge=1, le=10**6)] = 1,
) -> Response:
    jobs, quotas = (
        service.jobs.listed(user.name, page=number),
        oversight.quota_balances(service, user.name),
    )
    return page(
        request,
        "history",
        jobs=jobs,
        charged=charges.of_jobs(service, jobs),
        quotas=[quota | _split(service, quota, jobs) for quota in quotas],
        number=number,
        has_more=len(jobs) == PAGE,
    )


def _split(service: Served, quota: dict[str, Any], listed: list[Job]) -> dict[str, float]:
    """What was spent on the listed jobs, and on any others."""
    measure, account = quota["measure"], service.vault.account(quota["table"])
    own = (each for each in charges.on_account(service, account, listed) if each.user)
    here = float(sum(each.cost.amount for each in own))
    return {"here": here, "elsewhere": max(quota["spent"][measure] - here, 0)}
