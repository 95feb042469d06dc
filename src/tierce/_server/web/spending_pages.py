"""The pages that show who has spent each table's budget."""

import time
from datetime import datetime
from itertools import accumulate

from fastapi import Request, Response

from tierce._server import charges, oversight, spending
from tierce._server.web import guard, views
from tierce._server.web.guard import Caller, Served
from tierce._server.web.oversight_api import PageNumber
from tierce._server.web.pages import go_to
from tierce._server.web.views import page

deciders = guard.router(guard.DECIDERS, is_page=True)
ROUTERS = (deciders,)
_PAGE, _MOST_POINTS = 50, 200


@deciders.get("/spending")
def overview(
    request: Request,
    service: Served,
    table: str = "",
    who: str = "",
    number: PageNumber = 1,
) -> Response:
    budgets = spending.budgets(service)
    every = spending.spends_of(budgets)
    spends = spending.chosen(every, table, who)
    return page(
        request,
        "spending",
        budgets=[each | {"curve": _curve(each["table"], every)} for each in budgets],
        quotas=oversight.quota_balances(service),
        spenders=sorted({each.who for each in every}),
        spends=spends[_PAGE * (number - 1) : _PAGE * number],
        count=len(spends),
        choice={"table": table, "who": who},
        number=number,
        has_more=len(spends) > _PAGE * number,
    )


@deciders.get("/spending.csv")
def export(service: Served, table: str = "", who: str = "") -> Response:
    return Response(
        spending.as_csv(spending.chosen(spending.spends_of(spending.budgets(service)), table, who)),
        headers={"Content-Disposition": 'attachment; filename="spending.csv"'},
        media_type="text/csv",
    )


@deciders.get("/spending/jobs/{id}")
def spent_on(request: Request, service: Served, user: Caller, id: str) -> Response:
    """A reviewer sees what was asked, as the audit log has it, but no unpublished answer."""
    if user.role == "steward" or service.approvals.is_under_review(id):
        return go_to(f"/jobs/{id}")
    job = service.jobs.get(id)
    costs = [
        {"table": account.name, "measure": each.cost.measure, "amount": float(each.cost.amount)}
        for account in service.accounts()
        for each in charges.on_account(service, account, [job])
    ]
    return page(request, "spent_on", job=job, spends=costs)


def _curve(table: str, every: list[spending.Spend]) -> list[views.View]:
    if not (spends := [each for each in every if each.table == table]):
        return []
    times = [datetime.fromisoformat(each.time).timestamp() for each in spends]
    points = list(zip(times, accumulate(each.amount for each in spends), strict=True))
    thinned = points[:: -(len(points) // _MOST_POINTS + 1)][::-1]
    return views.curve([(times[0], 0), *thinned, (time.time(), thinned[-1][1])], False)
