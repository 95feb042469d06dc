"""Making a release: its form, its free forecast, and the charge.

What was typed goes from page to page in the address. A form that takes TOML may be too long for
that, so it is posted, and then goes on in the hidden field `typed`.
"""

from typing import Annotated
from urllib.parse import parse_qsl, urlencode

from fastapi import Depends, Request, Response

from tierce._jobs.wire import unpacked
from tierce._server import catalogue
from tierce._server.charges import balance
from tierce._server.problems import problem_of
from tierce._server.state.jobs import Job
from tierce._server.state.users import User
from tierce._server.web import downloads, guard
from tierce._server.web.guard import Caller, Served
from tierce._server.web.pages import go_to
from tierce._server.web.steward_pages import job_form
from tierce._server.web.steward_pages.releases import listing
from tierce._server.web.views import page
from tierce.errors import TierceError

stewards = guard.router(guard.STEWARDS, is_page=True)
_USUAL = {"epsilon": 1, "rho": 0.015}  # each gives about epsilon 1
Typed = dict[str, str]


async def _posted(request: Request) -> Typed:
    return downloads.fields_of(await request.form())


Posted = Annotated[Typed, Depends(_posted)]


@stewards.get("/steward/tables/{name}/new/{command}")
def form(request: Request, service: Served, name: str, command: str) -> Response:
    return _form(request, service, name, command, dict(request.query_params))


@stewards.post("/steward/tables/{name}/new/{command}")
def long_form(
    request: Request, service: Served, user: Caller, name: str, command: str, posted: Posted
) -> Response:
    """From the form to its forecast, or back."""
    if "typed" in posted:
        return _form(request, service, name, command, dict(parse_qsl(posted["typed"])))
    return _forecast(request, service, user, name, command, posted)


@stewards.get("/steward/tables/{name}/new/{command}/forecast")
def forecast(request: Request, service: Served, user: Caller, name: str, command: str) -> Response:
    return _forecast(request, service, user, name, command, dict(request.query_params))


@stewards.post("/steward/tables/{name}/new/{command}/forecast")
def make(
    request: Request, service: Served, user: Caller, name: str, command: str, posted: Posted
) -> Response:
    job, name = job_form.job_of_command(command), catalogue.table(service, name)["name"]
    typed = dict(parse_qsl(posted.get("typed", request.url.query)))
    started = service.submit(user, job.kind, job_form.request_of(job, name, typed))
    assert isinstance(started, Job)
    return go_to(f"/steward/releases/{started.id}")


def _forecast(
    request: Request, service: Served, user: User, name: str, command: str, typed: Typed
) -> Response:
    job, name = job_form.job_of_command(command), catalogue.table(service, name)["name"]
    try:
        asked = job_form.request_of(job, name, typed)
        answer = service.submit(user, job.kind, asked | {"dry_run": True})
    except TierceError as error:
        problem = problem_of(error, service.path)
        return _form(request, service, name, command, typed, problem["status"], problem["detail"])
    assert not isinstance(answer, Job)
    dry_run = unpacked(answer)
    return page(
        request,
        "steward/forecast",
        heading=job_form.heading(job),
        table=name,
        asked=asked,
        typed=urlencode(typed),
        is_posted=request.method == "POST",
        dry_run=dry_run,
        remarks=job.delivery.remarks(dry_run),
        question=job.delivery.question(dry_run),
        budget=balance(service, service.vault.account(name)),
    )


def _earlier(service: Served, table: str) -> dict[str, dict[str, str]]:
    found: dict[str, dict[str, str]] = {}
    for each in listing(service, table):
        if (job := each["job"]).result:
            id = job.result["public"]["id"]
            found.setdefault(job.kind, {})[id] = f"{each['title'] or 'Not published'} ({id})"
    return found


def _form(
    request: Request,
    service: Served,
    name: str,
    command: str,
    typed: Typed,
    status: int = 200,
    error: str = "",
) -> Response:
    job, table = job_form.job_of_command(command), catalogue.table(service, name)
    budget, columns = (
        balance(service, service.vault.account(name)),
        list(table["schema"]["columns"]),
    )
    measure = budget["measure"]
    amount = min(_USUAL[measure], budget["remaining"][measure])
    tables = catalogue.tables(service)
    public = [each["name"] for each in tables if each["is_public"]]
    linked = {
        job_form.WITH + each["name"]: each["name"]
        for each in tables
        if job.takes_several and each["budget_of"] == table["budget_of"] and each != table
    }
    return page(
        request,
        "steward/new_release",
        status,
        heading=job_form.heading(job),
        table=table["name"],
        columns=columns,
        linked=linked,
        boxes=job_form.boxes(job, columns, public, _earlier(service, table["name"])),
        formats=job_form.FORMATS if job.result_type()._has_formats else {},
        typed=typed or {"measure": measure, "amount": f"{amount:g}"},
        budget=budget,
        error=error,
    )
