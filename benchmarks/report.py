"""The time of `tierce evaluate`, against that of the synthesis. See docs/benchmarks.md."""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

from harness import measured, synth

REQUESTS = {
    "no options": [],
    "every option": [
        *("--regression", "log(PINCP) ~ AGEP + SEX + C(EDU)", "--target", "PINCP"),
        *("--subgroup", "RAC1P,SEX", "--subgroup", "PUMA", "--geography", "PUMA"),
        *("--quasi", "PUMA,AGEP,SEX,RAC1P", "--sensitive", "PINCP,DREM"),
    ],
}


def run(folder: Path, scratch: Path, runs: int) -> None:
    real, schema = folder / "data" / "acs20.csv", folder / "schemas" / "acs20.toml"
    out = scratch / "synthetic.csv"
    command = [sys.executable, "-m", "tierce", "evaluate", real, out, "--schema", schema]
    command += ["-o", scratch / "report.html"]
    # The commands take turns, so that a busy machine slows them alike. The first round compiles.
    rounds = [
        [
            synth(real, schema, out, "--epsilon", 1),
            *(measured(*command, *options) for options in REQUESTS.values()),
        ]
        for _ in range(runs + 1)
    ]
    syntheses, *reports = zip(*rounds[1:], strict=True)
    synthesis = statistics.mean(usage.seconds for usage in syntheses)
    print(f"acs20: synthesis {synthesis:.2f} s")
    for name, usages in zip(REQUESTS, reports, strict=True):
        seconds = statistics.mean(usage.seconds for usage in usages)
        print(
            f"acs20: report with {name} {seconds:.2f} s, {seconds / synthesis:.2f} times the "
            f"synthesis, {max(usage.megabytes for usage in usages):.0f} MB"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds data/ and schemas/")
    parser.add_argument("--runs", type=int, default=3)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        run(given.folder, Path(temporary), given.runs)
