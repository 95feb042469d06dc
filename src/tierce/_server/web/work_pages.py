"""The page on which a researcher writes a request, tries it, sees its cost and runs it.

Each post is kept as a draft and answered by a redirect, so Back and reloading repeat nothing.
A request runs only if it is the very one whose cost the page showed, and costs no more.
"""

import math
from typing import Any

from fastapi import Request, Response

from tierce._features.validation.analyses import TOLERANCE
from tierce._jobs.job import job_of_kind
from tierce._server import catalogue, oversight, quotes, validations
from tierce._server.problems import problem_of
from tierce._server.service import Service
from tierce._server.state.drafts import Draft, Drafts
from tierce._server.state.jobs import Job
from tierce._server.state.users import User
from tierce._server.trials.trial import try_out
from tierce._server.web import guard, views, work_form
from tierce._server.web.guard import Caller, Served
from tierce._server.web.pages import Fields, go_to
from tierce._server.web.views import page
from tierce.errors import InputError, TierceError

analysts = guard.router(guard.ANALYSTS, is_page=True)
ROUTERS = (analysts,)
_FIRST_SHARE = 0.1  # of what is left of a quota
_CHANGED = "Nothing has run, since the request or its cost had changed. Here is what it costs."


@analysts.get("/work/{kind}")
def workbench(
    request: Request, service: Served, user: Caller, kind: str, draft: str = "", like: str = ""
) -> Response:
    job = work_form.job_at(kind)
    drafts, quotas = (
        drafts_of(service, user, job.kind),
        oversight.quota_balances(service, user.name),
    )
    if like:
        found = Draft(fields=work_form.as_fields(service.job(user, like).request))
    elif draft:
        found = drafts.get(draft)
    else:
        found = Draft(fields=work_form.as_fields(drafts.latest().fields))
    has_budget = found.fields.keys() & {"epsilon", "rho"}
    return page(
        request,
        "work",
        draft=found,
        budget=found.fields if has_budget else _first_budget(quotas),
        tolerance=TOLERANCE,
        quotas=quotas,
        tables=catalogue.tables(service),
        **work_form.described(job),
    )


@analysts.post("/work/{kind}")
def work(service: Served, user: Caller, kind: str, fields: Fields) -> Response:
    kind = work_form.job_at(kind).kind
    action, drafts = fields.pop("action", "try"), drafts_of(service, user, kind)
    earlier = drafts.get(fields.pop("draft", ""))
    shown = priced(service, user, kind, fields)
    try:
        if action == "try" and "error" not in shown:
            shown |= service.limited(user, "trial", tried, kind=kind, request=_asked(kind, fields))
        elif action in ("run", "validate") and "quote" in shown:
            seen = earlier.fields == fields and earlier.shown.get("quote")
            if seen and quotes.costs_no_more(shown["quote"], seen):
                asked = _asked(kind, fields)
                if action == "validate":
                    asked = validations.asked(asked, _tolerance(fields))
                job = service.submit(user, kind, asked)
                assert isinstance(job, Job)
                return go_to(f"/jobs/{job.id}")
            shown["warning"] = _CHANGED
    except TierceError as error:
        shown["error"] = problem_of(error, service.path)["detail"]
    return go_to(f"{drafts.keep(fields, shown)}#result")


def drafts_of(service: Service, user: User, kind: str) -> Drafts:
    return Drafts(service.database, user.name, work_form.address_of(kind))


def priced(service: Service, user: User, kind: str, fields: dict[str, str]) -> dict[str, Any]:
    """The request's `quote`, or why it has none. With `no_quota`, it can still be tried."""
    try:
        asked = {"asker": user.name, "kind": kind, "request": _asked(kind, fields)}
        return {"quote": service.limited(user, "dry run", quotes.quote, **asked)}
    except TierceError as error:
        problem = problem_of(error, service.path)
        return {"no_quota" if problem["status"] == 403 else "error": problem["detail"]}


def tried(service: Service, kind: str, request: dict[str, Any]) -> dict[str, Any]:
    """For a limited worker."""
    trial = try_out(service, kind, request)
    parts = [] if trial.result is None else views.shown(trial.result, is_trial=True)
    return {"parts": parts, "notes": trial.notes, "forecast": trial.forecast}


def _asked(kind: str, fields: dict[str, str]) -> dict[str, Any]:
    return work_form.request_of(job_of_kind(kind), fields)


def _tolerance(fields: dict[str, str]) -> float:
    try:
        return float(fields.get("tolerance", TOLERANCE))
    except ValueError:
        raise InputError("Write the tolerance as a share, such as 0.05 for 5%.") from None


def _first_budget(quotas: list[dict[str, Any]]) -> dict[str, str]:
    """A round amount, in the measure of a quota that is not spent."""
    for quota in quotas:
        if amount := _FIRST_SHARE * quota["remaining"][quota["measure"]]:
            power = math.floor(math.log10(amount) + 1e-9)
            return {quota["measure"]: views.amount(int(amount / 10**power + 1e-9) * 10**power)}
    return {quotas[0]["measure"] if quotas else "epsilon": ""}
