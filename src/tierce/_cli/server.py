"""`tierce serve`, and the commands that look after a server."""

import os
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

import tierce
from tierce._cli.options import (
    AsJson,
    Delta,
    Epsilon,
    Overwrite,
    Rho,
    VaultFolder,
    option,
    out_option,
)
from tierce._extras import optional
from tierce._jobs.delivery import note, print_json, wrote
from tierce._server.state.audit import COMMAND_LINE
from tierce._storage.scratch import scratch_folder
from tierce.errors import InputError

if TYPE_CHECKING:
    from tierce._server.state.users import Users

user = typer.Typer(help="Add users, and renew or revoke their tokens.", no_args_is_help=True)
UserName = Annotated[str, Argument(help="The user's name.")]
Days = Annotated[float, option("How long the token lasts.", "N")]


def serve(
    vault: Annotated[Path | None, Option(help="The vault to serve.", metavar="DIR")] = None,
    demo: Annotated[
        bool, Option("--demo", help="Serve a made-up vault, and show its tokens.")
    ] = False,
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 picks a free one.")] = 8000,
    delay: Annotated[
        float,
        Option(min=0.01, max=3600, help="Seconds that an answer is held. It scales every wait."),
    ] = 1.0,
    workers: Annotated[int, Option(min=1, max=64, help="Jobs that run at once.")] = 2,
    rate: Annotated[
        float, Option(min=0.1, help="Requests a second from one user or address.")
    ] = 20,
    rows: Annotated[
        int, Option(min=1000, help="A public bound on a table's rows, which sets release times.")
    ] = 1_000_000,
    memory: Annotated[int, Option(min=500, help="Megabytes for a researcher's job.")] = 1000,
) -> None:
    """Let researchers query a vault, in a browser and over HTTP."""
    if demo == (vault is not None):
        raise InputError("Give either --vault DIR or --demo.")
    if vault:
        _require_vault(vault)
    for module in ("fastapi", "uvicorn", "python_multipart", "jinja2"):
        optional(module, extra="server")
    from tierce._server.service import Service
    from tierce._server.web.app import listening, run

    with listening(host, port) as listener, scratch_folder() as scratch:
        service = Service(
            vault or scratch, delay=delay, workers=workers, rows=rows, megabytes=memory
        )
        address = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        if demo:
            from tierce._demo.server import fill

            note("Making up a population, and its synthetic release...")
            tokens = fill(service)
            print(f"Log in at {address}/login with one of these tokens. Nothing is kept.")
            print("\n".join(f"  {role:10}  {token}" for role, token in tokens.items()))
        for message in service.vault.regroup():
            note(message)
        for name in service.vault.tables_over(rows):
            note(f"{name} has over {rows:,} rows, so its answers may be late. Raise --rows.")
        note(f"Serving at {address}")
        run(service, listener, rate)


@user.command("add")
def add_user(
    name: UserName,
    role: Annotated[str, Option(metavar="researcher|reviewer|steward", help="What they may do.")],
    vault: VaultFolder,
    days: Days = 90,
) -> None:
    """Add a user, and print their token. It cannot be shown again."""
    print(_users(vault, may_be_new=True).add(COMMAND_LINE, name, role, days))


@user.command()
def renew(name: UserName, vault: VaultFolder, days: Days = 90) -> None:
    """Print a new token. The old one stops working."""
    print(_users(vault).renew(COMMAND_LINE, name, days))


@user.command()
def revoke(name: UserName, vault: VaultFolder) -> None:
    """End a user's token, logins and waiting jobs. Their quotas and history stay."""
    _users(vault).revoke(COMMAND_LINE, name)
    note(f"The token of {name} no longer works.")


@user.command("list")
def list_users(vault: VaultFolder, as_json: AsJson = False) -> None:
    """Show each user's role, and when their token expires."""
    users = _users(vault).listed()
    if as_json:
        print_json({"users": users})
        return
    for each in users:
        expires = each["token_expires"] and datetime.fromtimestamp(each["token_expires"], UTC)
        print(f"{each['name']}  {each['role']}  {f'until {expires:%F}' if expires else 'no token'}")


def grant(
    name: UserName,
    table: Annotated[str, Argument(help="The table's name.")],
    vault: VaultFolder,
    epsilon: Epsilon = None,
    delta: Delta = None,
    rho: Rho = None,
    as_json: AsJson = False,
) -> None:
    """Set a user's whole quota on a table, under the table's cap. 0 ends their access."""
    from tierce._server import grants
    from tierce._server.state.database import Database

    holder, budget = _users(vault).named(name), grants.budget_of(epsilon, delta, rho)
    with Database(vault).writing() as database:
        report = grants.grant(database, tierce.Vault(vault), COMMAND_LINE, holder, table, budget)
    left = ", ".join(f"{key} {value:g}" for key, value in report["remaining"].items())
    note(f"{holder.name} has {left} left on {report['table']}.")
    if as_json:
        print_json(report)


def backup(
    vault: VaultFolder,
    out: Annotated[Path, out_option("A .zip file.")],
    overwrite: Overwrite = False,
) -> None:
    """Copy a vault into one file, which is as confidential as the rows."""
    from tierce._server.backup import back_up

    back_up(vault, out, overwrite)
    note(f"{wrote(out)} It is as confidential as the rows.")


def restore(
    file: Annotated[Path, Argument(help="A backup.")],
    vault: Annotated[Path, Option(help="A new folder.", metavar="DIR")],
    ledger: Annotated[Path | None, option("The vault's ledger.sqlite, or a copy.", "FILE")] = None,
    spent: Annotated[
        list[str] | None,
        Option(
            help="What was spent since the backup or copy.",
            metavar="TABLE=AMOUNT|all",
        ),
    ] = None,
    lost_database: Annotated[
        bool, Option("--lost-database", help="The ledger's PostgreSQL database is gone for good.")
    ] = False,
) -> None:
    """Make a vault from a backup, with all that has been spent since."""
    from tierce._server.backup import restore
    from tierce._vault.ledger_copies import last_charged

    amounts = [(name.lower(), x) for name, _, x in (each.partition("=") for each in spent or ())]
    missing, lost, changed = restore(file, vault, ledger, amounts, lost_database)
    steps = ["Give each user a token with `tierce user renew`."]
    steps += ["Quotas are now 0: set them with `tierce grant`."] * bool(amounts)
    steps += [f"Add the table {name} again." for name in missing]
    time = last_charged(vault / "ledger.sqlite")
    note(f"Restored {vault}." + f" Its last charge was at {time}." * bool(time), *changed)
    if lost:
        note("Lost, since the backup does not hold them:", *(f"  {each}" for each in lost))
    note(*steps)


def verify_log(
    file: Annotated[Path | None, Argument(help="A log from the Audit page.")] = None,
    vault: Annotated[Path | None, Option(help="A server's vault.", metavar="DIR")] = None,
    kept: Annotated[str | None, option("A hash that you kept at an earlier time.", "HASH")] = None,
    as_json: AsJson = False,
) -> None:
    """Check that the audit log is unaltered, and print a hash to keep. Exits with 1 if not."""
    from tierce._server.state import audit, audit_chain
    from tierce._server.state.database import Database

    if file and not vault:
        lines = audit_chain.lines_of_export(file)
    elif vault and not file:
        _require_vault(vault)
        lines = audit.lines(Database(vault).reading)
    else:
        raise InputError("Give either a downloaded log or --vault DIR.")
    found = audit_chain.verify(lines, kept)
    if as_json:
        facts = {name: getattr(found, name) for name in ("is_intact", "entries", "kept_at", "hash")}
        print_json(facts | {"findings": found.findings()})
    else:
        print(*found.findings(), sep="\n")
        if found.is_intact and found.hash:
            print(f"The hash to keep, of entry {found.last}: {found.hash}")
    if not found.is_intact:
        raise typer.Exit(1)


def _require_vault(vault: Path) -> None:
    if not any(map(os.path.isdir, (vault / "tables", vault / "server"))):
        raise InputError(f"{vault} is no vault. Add a table or a user to it first.")


def _users(vault: Path, may_be_new: bool = False) -> "Users":
    from tierce._server.state.database import Database
    from tierce._server.state.users import Users

    if not may_be_new:
        _require_vault(vault)
    return Users(Database(vault))
