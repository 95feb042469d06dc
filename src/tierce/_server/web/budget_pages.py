"""A researcher's quotas, asking for more, and the help page on budgets."""

from fractions import Fraction
from functools import cache
from typing import Any

from fastapi import Request, Response
from pydantic import ValidationError

from tierce._explain.guarantee import Guarantee
from tierce._explain.margins import margins_of_error
from tierce._privacy.accounting.budget import REQUEST_DELTA, Budget
from tierce._privacy.accounting.conversion import rho_for_epsilon
from tierce._server import catalogue, oversight
from tierce._server.problems import problem_of
from tierce._server.state.drafts import Drafts
from tierce._server.web import guard, steward_bodies
from tierce._server.web.guard import Caller, Served
from tierce._server.web.pages import Fields, go_to, mistakes_in
from tierce._server.web.views import page
from tierce.errors import InputError

public = guard.router(guard.ANYONE, is_page=True)
analysts = guard.router(guard.ANALYSTS, is_page=True)
ROUTERS = (public, analysts)
_EPSILONS = ("0.05", "0.1", "0.25", "0.5", "1", "2")


@public.get("/help")
def help_page(request: Request) -> Response:
    return page(request, "help", conversions=_conversions(), delta=float(REQUEST_DELTA))


@analysts.get("/budget")
def budget(request: Request, service: Served, user: Caller, draft: str = "") -> Response:
    payers = {each["budget_of"] for each in catalogue.tables(service)} - {None}
    measures = {
        each.name: each.terms.total_budget.measure
        for each in service.vault.accounts()
        if each.name in payers
    }
    return page(
        request,
        "budget",
        measures=measures,
        conversions=_conversions(),
        quotas={each["table"]: each for each in oversight.quota_balances(service, user.name)},
        pending=[
            each["subject"]
            for each in service.approvals.requests(user.name)
            if (each["kind"], each["status"]) == ("budget", "pending")
        ],
        draft=Drafts(service.database, user.name, "/budget").get(draft),
    )


@analysts.post("/budget")
def ask_for_budget(service: Served, user: Caller, fields: Fields) -> Response:
    try:
        asked = steward_bodies.BudgetRequest.model_validate(fields).given()
        oversight.ask_for_budget(service, user, **asked)
    except (InputError, ValidationError) as error:
        mistake = mistakes_in(error.errors()) if isinstance(error, ValidationError) else error
        shown = {"error": problem_of(mistake, service.path)["detail"]}
        return go_to(Drafts(service.database, user.name, "/budget").keep(fields, shown))
    return go_to("/requests")


@cache
def _conversions() -> list[dict[str, Any]]:
    """Each epsilon as rho, with a count's margin under a quota in either measure."""
    rows = []
    for epsilon in map(Fraction, _EPSILONS):
        rho = rho_for_epsilon(epsilon, REQUEST_DELTA)
        budgets = Budget("epsilon", epsilon, None), Budget("rho", rho, None)
        margins = [margins_of_error(Guarantee.of(each), 1)[0]["margin"] for each in budgets]
        rows.append({"epsilon": float(epsilon), "rho": float(rho), "margins": margins})
    return rows
