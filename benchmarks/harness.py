"""Running a whole command and measuring it."""

import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Usage:
    seconds: float  # of CPU, user and system, on all threads
    megabytes: float


def measured(*command: object, **environment: str) -> Usage:
    with tempfile.TemporaryFile("w+") as log:
        arguments = [str(part) for part in command]
        process = subprocess.Popen(arguments, stdout=log, stderr=log, env=os.environ | environment)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            log.seek(0)
            sys.exit(f"{' '.join(arguments)} failed:\n{log.read()[-2000:]}")
    kilobytes = usage.ru_maxrss / (1024 if sys.platform == "darwin" else 1)
    return Usage(usage.ru_utime + usage.ru_stime, kilobytes / 1024)


def synth(
    source: Path, schema: Path | None, out: Path, *options: object, **environment: str
) -> Usage:
    command = [sys.executable, "-m", "tierce", "synth", source, "-o", out]
    command += ["--schema", schema] if schema else []
    return measured(*command, "--delta", 1e-9, *options, **environment)
