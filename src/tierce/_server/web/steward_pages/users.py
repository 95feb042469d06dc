"""Users, their tokens and their quotas."""

import hashlib
import secrets
from urllib.parse import quote, urlencode

from fastapi import Request, Response

from tierce._server import catalogue, oversight
from tierce._server.problems import RefusalError
from tierce._server.service import Service
from tierce._server.state.users import User
from tierce._server.web import cookie, downloads, guard, steward_bodies
from tierce._server.web.guard import Caller, Served
from tierce._server.web.pages import Fields, go_to
from tierce._server.web.steward_pages.asking import ask_first
from tierce._server.web.steward_pages.uploads import Form
from tierce._server.web.views import page

stewards = guard.router(guard.STEWARDS, is_page=True)
_USERS, _NONCE_BYTES = "/steward/users", 16


@stewards.get(_USERS)
def users(request: Request, service: Served) -> Response:
    values = {"tables": catalogue.tables(service), "quotas": oversight.quota_balances(service)}
    measures = {each.name: each.terms.total_budget.measure for each in service.vault.accounts()}
    return page(
        request, "steward/users", 200, measures=measures, users=service.users.listed(), **values
    )


@stewards.post(_USERS)
def add_user(request: Request, service: Served, user: Caller, fields: Fields) -> Response:
    new = steward_bodies.NewUser.model_validate(fields)
    token = service.users.add(user.name, **new.given())
    return _go_to_token(new.name.lower(), token, cookie.secret_of(request))


@stewards.get("/steward/users/{name}/token")
def token(request: Request, service: Served, name: str, sealed: str = "") -> Response:
    try:
        content = bytes.fromhex(sealed)
        nonce, masked = content[:_NONCE_BYTES], content[_NONCE_BYTES:]
        opened = _masked(masked, cookie.secret_of(request), nonce).decode()
    except ValueError:
        opened = ""
    if not ((holder := service.users.holding(opened, "token")) and holder.name == name):
        raise RefusalError(404, "This token can no longer be shown. Make a new one under Users.")
    return page(request, "steward/token", holder=holder, token=opened)


@stewards.get("/steward/users/{name}/renewal")
def ask_to_renew(request: Request, service: Served, user: Caller, name: str) -> Response:
    name = service.users.named(name).name
    consequences = [f"Any token that {name} has stops working at once, and so do its logins."]
    if name == user.name:
        consequences.append("You stay logged in here. Copy the new token before you log out.")
    return ask_first(request, f"Give {name} a new token?", consequences, "Make a new token", _USERS)


@stewards.post("/steward/users/{name}/renewal")
def renew(request: Request, service: Served, user: Caller, name: str) -> Response:
    token = service.users.renew(user.name, name := name.lower())
    if name != user.name:
        return _go_to_token(name, token, cookie.secret_of(request))
    login = service.users.log_in(token)  # the old login ended with the old token
    assert login
    cookie.keep(request, response := _go_to_token(name, token, login), login)
    return response


@stewards.get("/steward/users/{name}/revocation")
def ask_to_revoke(request: Request, service: Served, user: Caller, name: str) -> Response:
    name, warning = _revocable(service, user, name), ""
    consequences = [
        f"The token and the logins of {name} stop working at once.",
        "Their waiting jobs are cancelled. Their quotas and their history stay.",
    ]
    if name == user.name:
        warning = (
            "This is you. You will be logged out, and only another steward can let you back in."
        )
    button = "Revoke my own access" if warning else f"Revoke {name}"
    return ask_first(
        request, f"Revoke the token of {name}?", consequences, button, _USERS, warning=warning
    )


@stewards.post("/steward/users/{name}/revocation")
def revoke(service: Served, user: Caller, name: str) -> Response:
    service.users.revoke(user.name, name := _revocable(service, user, name))
    return go_to("/" if name == user.name else _USERS)


@stewards.post("/steward/grants")
def grant(service: Served, user: Caller, form: Form) -> Response:
    fields = downloads.fields_of(form)
    total = service.vault.account(fields.get("table", "")).terms.total_budget
    measure = fields.pop("measure", total.measure)
    fields[measure] = fields.pop("amount", "")
    body = steward_bodies.Grant.model_validate(fields)
    if 0 in (body.epsilon, body.rho):
        return go_to(f"/steward/users/{quote(body.user)}/quotas/{quote(body.table)}/ending")
    oversight.grant(service, user, **body.given())
    return go_to(_USERS)


@stewards.get("/steward/users/{name}/quotas/{table}/ending")
def ask_to_end_quota(request: Request, service: Served, name: str, table: str) -> Response:
    name, table = service.users.named(name).name, service.vault.account(table).name
    consequences = [
        f"{name} can ask nothing more of {table}, or of tables that share its budget.",
        "Their waiting jobs on those tables are cancelled.",
        "What they have spent stays spent. You can give them a quota again.",
    ]
    question = f"End the quota of {name} on {table}?"
    return ask_first(request, question, consequences, "Set the quota to 0", _USERS)


@stewards.post("/steward/users/{name}/quotas/{table}/ending")
def end_quota(service: Served, user: Caller, name: str, table: str) -> Response:
    oversight.grant(service, user, name, table, epsilon=0)
    return go_to(_USERS)


def _revocable(service: Service, user: User, name: str) -> str:
    name = service.users.named(name).name
    able = [
        u["name"] for u in service.users.listed() if u["role"] == "steward" and u["token_expires"]
    ]
    if name == user.name and able == [name]:
        raise RefusalError(
            409,
            "You are the only steward, so nobody could let you back in. Add another steward first "
            "or, if your token has leaked, give yourself a new one.",
        )
    return name


def _go_to_token(name: str, token: str, login: str) -> Response:
    """The server keeps no token, yet its page must survive a reload. So the address carries it,
    encrypted under the login's secret, which is in no log or history and ends with the login."""
    nonce = secrets.token_bytes(_NONCE_BYTES)
    sealed = (nonce + _masked(token.encode(), login, nonce)).hex()
    return go_to(f"/steward/users/{quote(name)}/token?{urlencode({'sealed': sealed})}")


def _masked(content: bytes, login: str, nonce: bytes) -> bytes:
    stream = hashlib.shake_256(b"new token" + nonce + login.encode()).digest(len(content))
    return bytes(a ^ b for a, b in zip(content, stream, strict=True))
