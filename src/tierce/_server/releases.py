"""What a steward's job does: it makes a release, writes its files, and has it judged.

A job's folder holds the public files that its result lists, and two that are confidential.
"""

import hashlib
import json
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tierce._client.calls import all_jobs
from tierce._features.synthesis.linked.release import LinkedRelease
from tierce._features.synthesis.release import Release
from tierce._io.writers import writer_for
from tierce._jobs.job import Job, job_of_kind
from tierce._jobs.options import Field, fields_of
from tierce._jobs.results import as_list
from tierce._server.served_vault import ServedVault
from tierce._storage.files import atomically, write_text
from tierce._vault.reports import REPORT, VERDICT
from tierce.errors import DataWarning, InputError, _StorageError

USUAL_FORMATS = (".csv", ".parquet")


def stewards_jobs() -> list[type[Job[Any]]]:
    """Those that are not for researchers, and whose results can be published as files."""
    return [job for job in all_jobs() if not job.route and hasattr(job.result_type(), "write")]


def described(vault: ServedVault, kind: str, request: dict[str, Any]) -> Job[Any]:
    options, job = dict(request), job_of_kind(kind)
    for ending in options.pop("formats", ()):
        writer_for(Path(f"table{ending}"))  # a library that is missing must cost nothing
    for each in fields_of(job):
        if each.may_be_a_file and each.name in options:
            options[each.name] = _in_place_of_a_file(vault, each, options)
    return job(**options)


def _in_place_of_a_file(vault: ServedVault, field: Field, options: dict[str, Any]) -> Any:
    """No request names a file. It holds what a file of TOML would, or gives a release's id, or
    names a public table. With several tables, a prior goes with the first."""
    name, given, table = field.name, options[field.name], options["table"]
    if field.option.is_toml:
        if not isinstance(given, dict):
            raise InputError(f"Give the {name} themselves, and not the name of a file.")
        return given
    if kind := field.option.release_of:
        if not isinstance(release := vault._fetch(given), job_of_kind(kind).result_type()):
            raise InputError(f"Give the {name} as the id of a release of `tierce {kind}`.")
        return release
    with vault.entry(given) as entry:
        if entry.account:
            raise InputError(f"The {name} is published, so it must be a public table.")
        rows = entry.read()
    return {table[0]: rows} if name == "prior" and not isinstance(table, str) else rows


def make(vault: ServedVault, folder: Path, kind: str, request: dict[str, Any]) -> dict[str, Any]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise _StorageError(f"Cannot make {folder}: {error.strerror}.") from None
    # A job's checks quote the rows. They are for the release's page, and not for the log.
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", DataWarning)
        made = vault._run(described(vault, kind, request))
    notes = [str(each.message) for each in caught if each.category is DataWarning]
    try:
        return lay_out(vault, folder, made, request["table"], request.get("formats", ()), notes)
    finally:
        vault.discard_late_reports()


def lay_out(
    vault: ServedVault,
    folder: Path,
    made: Any,
    table: str | list[str],
    formats: Sequence[str] = (),
    notes: Sequence[str] = (),
) -> dict[str, Any]:
    """Fill the folder. Gives the job's result, all of which may be published."""
    first, files = as_list(made)[0], {}
    for number, result in enumerate(as_list(made), 1):
        for name, write in result._files([*USUAL_FORMATS, *formats]).items():
            path = folder / (name if number == 1 else name.replace(".", f"-{number}.", 1))
            with atomically(path) as draft:
                write(draft)
            with path.open("rb") as file:
                files[path.name] = hashlib.file_digest(file, "sha256").hexdigest()
    public = {"id": first.label["id"], "table": table, "summary": first._abstract(), "files": files}
    judged: dict[str, Any] = {}
    if isinstance(first, Release):
        public |= {"notes": first.notes, **_described(first)}
        judged = _judge(vault, folder, first, [as_list(table)[0].lower()])
    elif isinstance(first, LinkedRelease):
        public |= {"notes": first.notes, "tables": {n: _described(x) for n, x in first.items()}}
        judged = _judge(vault, folder, first, list(first))
    write_text(folder / VERDICT, json.dumps({"notes": list(notes), **judged}))
    return public | {"label": first.label}


def _described(table: Release) -> dict[str, Any]:
    return {"rows": len(table), "schema": table._schema.as_json()}


def _judge(
    vault: ServedVault, folder: Path, release: Release | LinkedRelease, names: list[str]
) -> dict[str, Any]:
    """The `verdict` that `tierce evaluate` gives on the tables' sources, or else a `remark`."""
    from tierce._steward.evaluate import evaluate

    judged: dict[str, Any] = {}
    formats = set()
    try:
        for name in names:
            with vault.entry(name) as entry:
                formats.add(entry.added_as)
        report = evaluate(names, release, vault=vault)
        page, judged["verdict"] = report._page(), report.to_dict()["verdict"]
        if 1 in formats:
            judged["remark"] = (
                "Version 0.1.0 registered this table, and kept its values only as clamped to the "
                "schema's bounds. A lost tail cannot be seen until you register the file again."
            )
    except InputError as error:
        page = "<!doctype html><title>No report</title><p>This release could not be judged."
        judged["remark"] = f"This release could not be judged. {error}"
    write_text(folder / REPORT, page)
    return judged
