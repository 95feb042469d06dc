"""The steward's first page, each table's own, and withdrawing a table."""

from importlib import resources

from fastapi import Request, Response

from tierce._server import catalogue, releases, stewardship
from tierce._server.charges import balance
from tierce._server.uploads.staging import Uploads
from tierce._server.web import guard
from tierce._server.web.guard import Caller, Served
from tierce._server.web.pages import go_to
from tierce._server.web.steward_pages import job_form
from tierce._server.web.steward_pages.asking import ask_first
from tierce._server.web.steward_pages.budget_words import cap_in_words
from tierce._server.web.steward_pages.releases import listing
from tierce._server.web.views import page

stewards = guard.router(guard.STEWARDS, is_page=True)


@stewards.get("/steward/style.css")
def style() -> Response:
    sheet = resources.files("tierce._server.web") / "static/steward.css"
    return Response(sheet.read_bytes(), media_type="text/css")


@stewards.get("/steward")
def tables(request: Request, service: Served) -> Response:
    return page(
        request,
        "steward/tables",
        tables=catalogue.tables(service),
        budgets={account.name: balance(service, account) for account in service.vault.accounts()},
        damaged=service.vault.damaged(),
        withdrawn=sorted(service.vault._catalogue.withdrawn()),
        uploads=Uploads(service.path).listed(),
    )


@stewards.get("/steward/tables/{name}")
def table(request: Request, service: Served, name: str, registered: bool = False) -> Response:
    found = catalogue.table(service, name)
    with service.vault.entry(name := found["name"]) as entry:
        rows = None if entry.place else entry.file.metadata.num_rows
    values = {"table": found, "rows": rows, "registered": registered}
    if not found["is_public"]:
        account, jobs = service.vault.account(name), releases.stewards_jobs()
        values |= {
            "most_rows": service.settings.rows,
            "budget": balance(service, account),
            "cap_in_words": cap_in_words(account.terms.total_budget),
            "jobs": [
                job_form.heading(job) for job in sorted(jobs, key=lambda job: job.panel or "")
            ],
            "releases": listing(service, name),
        }
    return page(request, "steward/table", 200, **values)


@stewards.get("/steward/tables/{name}/withdrawal")
def ask_to_withdraw(request: Request, service: Served, name: str) -> Response:
    found = stewardship.withdrawable(service, name)
    name = found["name"]
    consequences = [
        "The vault's copy of its rows is deleted, and it leaves the catalogue.",
        "Nobody can ask anything more of it. Jobs that have not yet read it will fail.",
        "What has been published from it stays published.",
    ]
    if not found["is_public"]:
        consequences += [
            "The confidential reports on its releases are deleted.",
            "Its cap, its quotas and what has been spent are kept. They hold again if you "
            f"register a table as {name}.",
        ]
    consequences.append("Backups still have its rows.")
    button, back = f"Withdraw {name}", f"/steward/tables/{name}"
    return ask_first(request, f"{button}?", consequences, button, back)


@stewards.post("/steward/tables/{name}/withdrawal")
def withdraw(service: Served, user: Caller, name: str) -> Response:
    stewardship.withdraw(service, user, name)
    return go_to("/steward")
