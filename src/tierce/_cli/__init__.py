"""The `tierce` command. Heavy libraries are loaded by the command that needs them."""

import atexit
import gc
import os
import sys
import warnings
from collections.abc import Callable
from importlib import import_module
from io import TextIOWrapper
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tierce import _features
from tierce._cli.stopping import fail, unwind_on_signals
from tierce._storage.scratch import sweep
from tierce.errors import DataWarning, TierceError

if TYPE_CHECKING:
    from tierce._jobs.job import Job


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # on matrices this small, they only spin
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # it would search every package
    gc.set_threshold(200_000)  # imports and CSV rows make many objects, and few cycles
    atexit.register(gc.freeze)  # or Python ends by collecting all that the libraries hold
    warnings.simplefilter("always", DataWarning)
    warnings.showwarning = _show_warning
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, TextIOWrapper):
            # A terminal keeps its own encoding, and shows a letter that it lacks as an escape.
            encoding = None if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")
    try:
        unwind_on_signals()
        app = _app_for(sys.argv[1:])
        sweep()
        app(prog_name="tierce")
    except (TierceError, KeyboardInterrupt) as error:
        fail(error)


def _app_for(arguments: list[str]) -> Callable[..., object]:
    """Building every command takes longer than a small query, so a job gets only its own."""
    from tierce._cli.program import add_job, empty_app

    if job := arguments and _job_of(arguments[0]):
        add_job(alone := empty_app(), job)
        return alone
    from tierce._cli.commands import app

    return app


def _job_of(command: str) -> "type[Job[Any]] | None":
    """A feature whose folder is named as its command is loaded without the others."""
    from tierce._jobs.job import JOBS

    feature = command.replace("-", "_")
    if feature.isidentifier() and (Path(_features.__file__).parent / feature / "job.py").exists():
        import_module(f"{_features.__name__}.{feature}.job")
    if all(job.command != command for job in JOBS.values()):
        import_module("tierce._client.calls")
    return next((job for job in JOBS.values() if job.command == command), None)


def _show_warning(message: Warning | str, category: type[Warning], *_: Any, **__: Any) -> None:
    heading = "Confidential note" if category is DataWarning else "Warning"
    print(f"{heading}: {message}", file=sys.stderr)
