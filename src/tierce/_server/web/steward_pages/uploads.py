"""From a file to a table: how it is read, its schema, the notes on its cells, and its budget.

Each step is saved and then redirects, so Back and Reload lose nothing.
"""

import tomllib
from typing import Annotated, Any

from fastapi import Depends, Request, Response
from starlette.datastructures import FormData, UploadFile

from tierce._schema.schema import load_schema
from tierce._server import catalogue
from tierce._server.charges import balance
from tierce._server.service import Service
from tierce._server.state.users import User
from tierce._server.uploads import steps
from tierce._server.uploads.schema_form import SchemaForm
from tierce._server.uploads.staging import Upload, Uploads
from tierce._server.uploads.terms import Outcome, outcome_of
from tierce._server.web import guard
from tierce._server.web.guard import Caller, Served
from tierce._server.web.pages import Fields, go_to
from tierce._server.web.steward_pages import budget_words
from tierce._server.web.steward_pages.asking import ask_first
from tierce._server.web.views import page
from tierce.errors import InputError

_MOST_SCHEMA_BYTES, _MOST_BOXES = 1 << 25, 12_000  # for a thousand columns
stewards = guard.router(guard.STEWARDS, is_page=True)
files = guard.router(guard.STEWARDS, is_page=True, most_bytes=guard.MAX_UPLOAD)
schemas = guard.router(
    guard.STEWARDS, is_page=True, most_bytes=_MOST_SCHEMA_BYTES, most_fields=_MOST_BOXES
)
ROUTERS = (stewards, files, schemas)


async def _form(request: Request) -> FormData:
    return await request.form()


def _upload(service: Served, id: str) -> Upload:
    return Uploads(service.path).get(id)


Form = Annotated[FormData, Depends(_form)]
Staged = Annotated[Upload, Depends(_upload)]


def schema_in(form: FormData) -> dict[str, Any] | None:
    if not (isinstance(file := form.get("schema"), UploadFile) and file.filename):
        return None
    try:
        return tomllib.loads(file.file.read(_MOST_SCHEMA_BYTES).decode("utf-8-sig"))
    except ValueError as error:
        raise InputError(f"The schema is not TOML in UTF-8: {error}.") from None


@files.post("/steward/uploads")
def add(service: Served, user: Caller, form: Form) -> Response:
    if not (isinstance(file := form.get("file"), UploadFile) and file.filename):
        raise InputError("Choose the table's file.")
    given, facts = schema_in(form), dict[str, Any]()
    if replaces := str(form.get("replaces", "")):
        given, facts["terms"] = catalogue.table(service, replaces)["schema"], {"name": replaces}
    if given:
        schema = load_schema(given, draft_allowed=True)
        facts |= {"form": SchemaForm.of(schema.as_json()), "is_drafted": not schema.columns}
    uploads = Uploads(service.path)
    if earlier := "mends" in form and uploads.get(str(form["mends"])):
        facts = {"form": earlier.form, "is_drafted": earlier.is_drafted, "terms": earlier.terms}
    upload = uploads.add(file.filename, file.file, **facts)
    if earlier:
        uploads.discard(earlier)
    service.at_length(user, "upload", steps.look_over, id=upload.id)
    return resume(_upload(service, upload.id))


@stewards.get("/steward/uploads/{id}")
def resume(upload: Staged) -> Response:
    if upload.checked:
        return _go(upload, "notes")
    is_readable = upload.form.columns and not steps.needs_a_sheet(upload)
    return _go(upload, "schema" if is_readable else "reading")


@stewards.get("/steward/uploads/{id}/reading")
def reading(request: Request, upload: Staged) -> Response:
    return _page(request, upload, "reading")


@stewards.post("/steward/uploads/{id}/reading")
def set_reading(service: Served, user: Caller, upload: Staged, form: Form) -> Response:
    upload.form.edit_reading(_texts(form))
    upload = _after(service, user, upload, "draft schema", steps.draft)
    return _go(upload, "reading" if upload.problem else "schema")


@stewards.get("/steward/uploads/{id}/schema")
def schema(request: Request, upload: Staged) -> Response:
    return _page(request, upload, "schema") if upload.form.columns else _go(upload, "reading")


@schemas.post("/steward/uploads/{id}/schema")
def set_schema(service: Served, user: Caller, upload: Staged, form: Form) -> Response:
    upload.form.edit(_texts(form))
    upload = _after(service, user, upload, "check cells", steps.check)
    return _go(upload, "schema" if upload.problem else "notes")


@stewards.get("/steward/uploads/{id}/notes")
def notes(request: Request, upload: Staged) -> Response:
    return _page(request, upload, "notes") if upload.checked else resume(upload)


@stewards.get("/steward/uploads/{id}/terms")
def terms(request: Request, service: Served, upload: Staged) -> Response:
    if not (upload.checked and upload.checked["usable"]):
        return resume(upload)
    tables = catalogue.tables(service)
    linkable = [t["name"] for t in tables if not t["is_public"] and t["schema"].get("unit")]
    name = upload.terms.get("name", "").lower()
    is_fixed = any(t["name"] == name for t in tables)
    values = {"linkable": linkable, "is_fixed": is_fixed, "examples": budget_words.examples()}
    return _page(request, upload, "terms", **values)


@stewards.post("/steward/uploads/{id}/terms")
def set_terms(service: Served, upload: Staged, fields: Fields) -> Response:
    upload.terms, upload.problem = fields, ""
    try:
        outcome_of(service, upload)
    except InputError as error:
        upload.problem = str(error)
    Uploads(service.path).save(upload)
    return _go(upload, "terms" if upload.problem else "registration")


@stewards.get("/steward/uploads/{id}/registration")
def ask_to_register(request: Request, service: Served, upload: Staged) -> Response:
    outcome, warning = outcome_of(service, upload), ""
    button = f"Register {outcome.name}"
    pledge = "The schema holds only public knowledge. None of it was taken from the rows."
    if not outcome.account:
        button, pledge = f"Make {outcome.name} public", "No row is about a person."
        warning = (
            "Its rows will have no protection at all. What has been seen cannot be taken back."
        )
        if upload.has_repeated_people or any(
            c.is_kept and c.is_identifier for c in upload.form.columns
        ):
            warning += " It has a column that looks like people's ids or names."
    if outcome.replaces:
        button = f"Replace {outcome.name}" + " and make it public" * (not outcome.account)
        warning = f"There is already a table {outcome.name}. Its rows will be deleted. {warning}"
    consequences, back = (
        _consequences(service, upload, outcome),
        f"/steward/uploads/{upload.id}/terms",
    )
    more: dict[str, Any] = {"fields": {"seal": outcome.seal}, "warning": warning, "pledge": pledge}
    return ask_first(request, f"{button}?", consequences, button, back, **more)


@stewards.post("/steward/uploads/{id}/registration")
def register(service: Served, user: Caller, upload: Staged, fields: Fields) -> Response:
    outcome = outcome_of(service, upload)
    if fields.get("seal") != outcome.seal or "pledge" not in fields:
        return _go(upload, "registration")
    if not service.at_length(user, "take in", steps.register, by=user.name, id=upload.id):
        return _go(upload, "terms")
    return go_to(f"/steward/tables/{outcome.name}?registered=true")


@stewards.get("/steward/uploads/{id}/discarding")
def ask_to_discard(request: Request, upload: Staged) -> Response:
    lost = ["The server's copy of the file is deleted, with all that you have typed about it."]
    back = f"/steward/uploads/{upload.id}"
    return ask_first(request, f"Discard {upload.file_name}?", lost, "Discard it", back)


@stewards.post("/steward/uploads/{id}/discarding")
def discard(service: Served, upload: Staged) -> Response:
    Uploads(service.path).discard(upload)
    return go_to("/steward")


def _consequences(service: Service, upload: Upload, outcome: Outcome) -> list[str]:
    assert upload.checked
    name, account, schema = outcome.name, outcome.account, upload.form.schema_as_reviewed()
    lines = [f"It will have the {upload.checked['rows']:,} rows of {upload.file_name}."]
    if not account:
        columns = ", ".join(schema.columns)
        return [*lines, f"Any researcher can read every value in these columns: {columns}."]
    whom = f"All rows with the same {schema.unit.column} are" if schema.unit else "Each row is"
    lines += [
        "Its schema appears at once in the public catalogue: the columns' names, meanings, bounds "
        "and values. Its rows stay confidential.",
        f"{whom} protected as one person. That can never be changed.",
    ]
    if outcome.has_history or account.name != name:
        budget = balance(service, account)
        left = f"{budget['measure']} {budget['remaining'][budget['measure']]:.3g}"
        whose = (
            "keeps its budget" if account.name == name else f"shares the budget of {account.name}"
        )
        lines.append(f"{name} {whose} for good, of which {left} is left. No new cap applies.")
    else:
        lines.append("The cap can never be raised, and what is spent never comes back.")
    lines.append(budget_words.cap_in_words(account.terms.total_budget))
    if account.terms.neighbours != "add-remove":
        use = "networks" if account.terms.neighbours == "node" else "census tables"
        lines.append(f"It can only ever be used for {use}: not for queries or synthetic data.")
    if outcome.replaces:
        lines.append("Questions that were asked of the old rows will cost budget again.")
    return lines


def _after(service: Service, user: User, upload: Upload, action: str, step: Any) -> Upload:
    """Save the edits, which outdate the notes, and run the step."""
    upload.checked = None
    Uploads(service.path).save(upload)
    service.at_length(user, action, step, id=upload.id)
    return _upload(service, upload.id)


def _texts(form: FormData) -> dict[str, str]:
    return {name: value for name, value in form.items() if isinstance(value, str)}


def _page(request: Request, upload: Upload, step: str, **values: Any) -> Response:
    values |= {"upload": upload, "step": step, "error": upload.problem}
    return page(request, f"steward/{step}", 200, **values)


def _go(upload: Upload, step: str) -> Response:
    return go_to(f"/steward/uploads/{upload.id}/{step}")
