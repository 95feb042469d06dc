"""The time to synthesize a long table and wide ones, and its ratio to an earlier version's.

synthesis_speed.py FOLDER [--earlier SRC] [--cases NAME ...] [--runs N] [--errors]

Times are of the whole command, at (1, 1e-9), and the least of the runs. A wide table's errors are
those of its first 20 columns, which lean on no others.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from scale import COPY, resampled, wide_table
from synthesis import ALSO_IN_SLOPES, NUMERIC

from harness import measured, synth

LONG_ROWS, WIDE_ROWS, SCORED_COLUMNS = 10**6, 10_000, 20
CASES = ("long", "20", "50", "100", "200", "400")  # a wide table goes by its number of columns


def errors(folder: Path, real: Path, out: Path, is_long: bool) -> str:
    names = [f"c{column}" for column in range(SCORED_COLUMNS)]
    numbers = NUMERIC["acs20"] if is_long else ",".join(names[::3])
    copies = [out.with_name(f"scored-{side}.csv") for side in ("real", "synthetic")]
    for table, copy in zip((real, out), copies, strict=True):
        columns = "*" if is_long else ", ".join(names)
        measured(*COPY, f"COPY (SELECT {columns} FROM '{table}') TO '{copy}'")
    found = {}
    for script, more in (("score.py", ""), ("analyses.py", ALSO_IN_SLOPES["acs20"] * is_long)):
        scorer = [sys.executable, folder / "yardstick" / script, *copies]
        found |= json.loads(subprocess.check_output([*scorer, "--numeric", numbers + more]))
    return "; 3-way {l1_3way:.3f}, slopes {slope_error:.3f}, means {group_mean_error:.3f}".format(
        **found
    )


def run(case: str, scratch: Path, given: argparse.Namespace) -> None:
    acs, schema = given.folder / "data" / "acs20.csv", given.folder / "schemas" / "acs20.toml"
    versions = {"now": {}} | (
        {"earlier": {"PYTHONPATH": str(given.earlier)}} if given.earlier else {}
    )
    if is_long := case == "long":
        source = f"read_csv('{acs}', nullstr = 'N')"
        real = resampled(source, "real.* EXCLUDE (place)", LONG_ROWS, scratch / "long.parquet")
    else:
        real, schema = wide_table(scratch, int(case), WIDE_ROWS)
    options = "--epsilon", 1, "--rows", LONG_ROWS if is_long else WIDE_ROWS
    name, least = "a million rows" if is_long else f"{case} columns", {}
    for version, environment in versions.items():
        timings = []
        for number in range(given.runs):
            out, start = scratch / f"{version}-{number}{real.suffix}", time.perf_counter()
            usage = synth(real, schema, out, *options, **environment)
            timings.append((usage.seconds, time.perf_counter() - start))
        cpu, wall = least[version] = tuple(map(min, zip(*timings, strict=True)))
        print(
            f"{name}, {version}: {cpu:.1f} s of CPU, {wall:.1f} s on the clock, "
            f"{usage.megabytes:.0f} MB"
            + (errors(given.folder, real, out, is_long) if given.errors else ""),
            flush=True,
        )
    if given.earlier:
        cpu, wall = (now / earlier for now, earlier in zip(*least.values(), strict=True))
        print(f"{name}: {cpu:.2f} of the CPU, and {wall:.2f} of the time on the clock", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="holds data/, schemas/ and yardstick/")
    parser.add_argument("--earlier", type=Path, help="the src folder of an earlier version")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=["long", "20", "200"])
    parser.add_argument("--runs", type=int, default=2, help="a first run may have to compile")
    parser.add_argument("--errors", action="store_true", help="takes minutes for the long table")
    arguments = parser.parse_args()
    for chosen in arguments.cases:
        with tempfile.TemporaryDirectory() as temporary:
            run(chosen, Path(temporary), arguments)
