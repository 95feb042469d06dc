"""Each job's command, made from its description."""

import inspect
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, get_args

import typer

from tierce._cli.options import ChargedVault, with_settings
from tierce._jobs.calls import one_off_job
from tierce._jobs.delivery import Delivery, give, note
from tierce._jobs.job import Job, TableJob
from tierce._jobs.options import Field, fields_of, one_or_more
from tierce.errors import InputError

_SOURCE = Annotated[str, typer.Argument(help="A file; or, with --vault, a table's name.")]
_SOURCES = Annotated[
    list[str], typer.Argument(help="A file, or several linked ones; or, with --vault, their names.")
]
_DATA = Annotated[
    str | None, typer.Option("--data", help="Or a file, as the table `data`.", metavar="FILE")
]


def _run(job: Job[Any], vault: Path | None, delivery: Delivery) -> Any:
    from tierce._client.job_vault import JobVault
    from tierce._jobs.runner import run_one_off

    return JobVault(vault)._run(job) if vault else run_one_off(job)


def command_of(
    job: type[Job[Any]],
    delivered_by: type[Delivery] | None = None,
    run: Callable[[Job[Any], Path | None, Delivery], Any] = _run,
) -> Callable[..., None]:
    """A command that does more than the job has a delivery and a way to run of its own."""
    delivery_type = delivered_by or job.delivery
    own, delivered = _with_flags(job), _with_flags(delivery_type)

    def command(vault: Path | None, settings: dict[str, Any] | None = None, **flags: Any) -> None:
        from tierce._jobs.outcome import rescuing
        from tierce._jobs.results import as_list

        if job.takes_several:
            flags["source"] = one_or_more(flags["source"])
        delivery, settings = delivery_type(**_given(delivered, flags)), settings or {}
        asked = delivery.prepare(_job(job, _given(own, flags), vault, settings))
        if settings:
            asked = asked.with_settings(settings)
        if vault and delivery.asks_first and not asked.dry_run and _is_attended():
            _ask_first(delivery, _run(replace(asked, dry_run=True), vault, delivery))
        made = run(asked, vault, delivery)
        if asked.dry_run:
            give(made, "\n".join(delivery.forecast(made)), delivery.as_json)
            return
        results = as_list(made)
        with rescuing(job.kind, made, not vault and delivery.is_only_copy and results[0].label):
            delivery.deliver(results)
            sys.stdout.flush()

    reads_a_source = issubclass(job, TableJob)
    parameters = [_parameter(each) for each in (*own, *delivered)]
    if reads_a_source:
        parameters = [each for each in parameters if each.name != "source"]
        if parameters[0].name == "table":
            annotation: Any = _SOURCES if job.takes_several else _SOURCE
            parameters[0] = parameters[0].replace(name="source", annotation=annotation)
        else:
            parameters.insert(1, _keyword("source", _DATA, None))
    first_flag = sum(each.is_positional for each in own)
    parameters.insert(first_flag, _keyword("vault", ChargedVault, None))
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {each.name: each.annotation for each in parameters}
    command.__doc__ = (inspect.getdoc(job) or "").partition("\n")[0]
    return with_settings(command) if reads_a_source else command


def _is_attended() -> bool:
    return all(stream and stream.isatty() for stream in (sys.stdin, sys.stderr))


def _ask_first(delivery: Delivery, dry_run: dict[str, Any]) -> None:
    if dry_run["fits"] and (question := delivery.question(dry_run)):
        note(*delivery.remarks(dry_run), f"{question} [y/N]")
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise InputError("Nothing was charged. Raise the budget, or keep fewer columns.")


def _job(
    job: type[Job[Any]], options: dict[str, Any], vault: Path | None, settings: dict[str, Any]
) -> Job[Any]:
    """`settings` are the flags that stand in for a schema's."""
    described = {each.name: each for each in fields_of(job)}
    if "ids" in described and set(settings.get("unit") or ()) == {"ids"}:  # they are of its nodes
        options["ids"] = settings.pop("unit")["ids"]
    if "table" not in described and bool(vault) == ("source" in options):
        raise InputError("Give either --vault DIR, or --data FILE with its --schema.")
    if vault and (settings or "schema" in options):
        raise InputError("A vault's table has its schema. Give either --schema or --vault.")
    if vault and "source" in options:
        options["table"] = options.pop("source")
    if vault and "table" in described and "table" not in options:
        raise InputError("Name the vault's table with --table.")
    for name in options:
        if (only := described[name].option.only) == ("one-off" if vault else "vault"):
            advice = "needs a vault" if only == "vault" else "is for a file, and not for a vault"
            raise InputError(f"{_flag(described[name]).rpartition('/')[2]} {advice}.")
    return job(**options) if vault else one_off_job(job, options)


def _with_flags(described: Any) -> list[Field]:
    return [each for each in fields_of(described) if each.option.flag is not False]


def _given(fields: list[Field], flags: dict[str, Any]) -> dict[str, Any]:
    """Only those that differ from their defaults."""
    given = {}
    for each in fields:
        if (value := flags.get(each.name)) not in (None, [], each.default):
            given[each.name] = each.option.parse(value) if each.option.parse else value
    return given


def _flag(field: Field) -> str:
    name = field.name.replace("_", "-")
    can_decline = field.is_flag and field.default is not False
    usual = f"--{name}/--no-{name}" if can_decline else f"--{name}"
    return field.option.flag if field.option.flag and field.option.flag != "-o" else usual


def _parameter(field: Field) -> inspect.Parameter:
    option, types = field.option, (field.type, *get_args(field.type))
    if option.parse or list[str] in types:
        kind: Any = list[str]
    elif field.may_be_a_file:
        kind = Path
    else:
        kind = next((each for each in (str, bool, int, float, Path) if each in types), str)
    text = option.help.replace("[", r"\[")
    if field.is_positional and not option.only:
        return _keyword(field.name, Annotated[kind, typer.Argument(help=text)])
    flag = typer.Option(
        *["-o"] * (option.flag == "-o"),
        _flag(field),
        help=text + " May be repeated." * bool(option.parse),
        metavar=option.metavar or "|".join(field.choices) or None,
        rich_help_panel=option.panel,
    )
    if field.is_required and not option.only:
        return _keyword(field.name, Annotated[kind, flag])
    default = None if field.is_required or option.parse else field.default
    return _keyword(field.name, Annotated[kind if kind is bool else kind | None, flag], default)


def _keyword(
    name: str, annotation: Any, default: Any = inspect.Parameter.empty
) -> inspect.Parameter:
    kind = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(name, kind, default=default, annotation=annotation)
