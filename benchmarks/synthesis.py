"""Accuracy and speed of `tierce synth`, beside dpmm's AIM. See docs/benchmarks.md."""

import argparse
import json
import random
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from harness import Usage, measured, synth

NUMERIC = {
    "adult_coded": "",
    "acs20": "AGEP,PINCP,POVPIP",
    "bank": "age,balance,day,duration,campaign,pdays,previous",
    "pensions": "nettfa,inc,age",
}
ALSO_IN_SLOPES = {"acs20": ",EDU,NOC,NPF", "pensions": ",fsize"}


@dataclass(frozen=True)
class Case:
    table: str
    epsilon: float = 1
    rows: int | None = None
    peer_setting: str = "shortened"
    with_schema: bool = True
    prior: str | None = None  # the rows that `rows` leaves out: "whole", or each column "shuffled"


CASES = {
    "adult": Case("adult_coded", peer_setting="shipped"),
    "acs": Case("acs20"),
    "bank": Case("bank"),
    "pensions": Case("pensions"),
    **{
        f"{name}-{epsilon}": Case(table, epsilon)
        for name, table in {"acs": "acs20", "bank": "bank", "pensions": "pensions"}.items()
        for epsilon in (10, 100)
    },
    "acs-half": Case("acs20", rows=13_626),
    "acs-prior": Case("acs20", rows=13_626, prior="whole"),
    "acs-wrong-prior": Case("acs20", rows=13_626, prior="shuffled"),
    "adult-0.1": Case("adult_coded", epsilon=0.1),
    "adult-2": Case("adult_coded", epsilon=2),
    "acs-5000": Case("acs20", rows=5000),
    "adult-open": Case("adult_coded", with_schema=False),
    "acs-open": Case("acs20", with_schema=False),
    "bank-open": Case("bank", with_schema=False),
    "pensions-open": Case("pensions", with_schema=False),
}


def aim(peer: Path, name: str, folder: Path, real: Path, out: Path) -> Usage:
    case, script = CASES[name], Path(__file__).parent / "peers" / "dpmm_aim.py"
    schema = folder / "schemas" / f"{case.table}.toml"
    arguments = [real, schema, out, case.epsilon, case.peer_setting, NUMERIC[case.table]]
    return measured(peer, script, *arguments, OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1")


def write_prior(path: Path, header: str, lines: list[str], shuffles_columns: bool) -> None:
    columns = [list(cells) for cells in zip(*(line.split(",") for line in lines), strict=True)]
    for seed, cells in enumerate(columns if shuffles_columns else ()):
        random.Random(seed).shuffle(cells)
    path.write_text("\n".join([header, *map(",".join, zip(*columns, strict=True)), ""]))


def run(name: str, folder: Path, scratch: Path, runs: int, peer: Path | None) -> None:
    case = CASES[name]
    header, *lines = (folder / "data" / f"{case.table}.csv").read_text().splitlines()
    random.Random(0).shuffle(lines)
    lines, others = lines[: case.rows], lines[case.rows :]
    real, out = scratch / "real.csv", scratch / "synthetic.csv"
    real.write_text("\n".join([header, *lines, ""]))
    schema, numeric = folder / "schemas" / f"{case.table}.toml", NUMERIC[case.table]

    def scored(script: str, numbers: str) -> dict[str, float]:
        scorer = [sys.executable, folder / "yardstick" / script, real, out]
        return json.loads(subprocess.check_output([*scorer, "--numeric", numbers]))

    def error() -> float:
        return scored("score.py", numeric)["l1_3way"]

    def analyses() -> dict[str, float]:
        numbers = numeric + ALSO_IN_SLOPES.get(case.table, "")
        return scored("analyses.py", numbers) if numbers else {}

    options = ["--epsilon", case.epsilon, "--rows", len(lines)]
    if case.prior:
        write_prior(scratch / "prior.csv", header, others, case.prior == "shuffled")
        options += ["--prior", scratch / "prior.csv"]
    cache = {"NUMBA_CACHE_DIR": str(scratch / "compiled")}
    told = schema if case.with_schema else None
    first = synth(real, told, out, *options, **cache)
    results = [
        (synth(real, told, out, *options, **cache), error(), analyses()) for _ in range(runs)
    ]
    seconds = statistics.mean(usage.seconds for usage, *_ in results)
    errors = [value for _, value, _ in results]
    for figure in ("slope_error", "group_mean_error") if numeric else ():
        print(f"{name}: {figure} {statistics.mean(each[figure] for *_, each in results):.3f}")
    print(
        f"{name}: Tierce {statistics.mean(errors):.4f} ({min(errors):.4f} to {max(errors):.4f}), "
        f"{seconds:.2f} s ({first.seconds:.2f} s when it first compiles), "
        f"{max(usage.megabytes for usage, *_ in results):.0f} MB",
        flush=True,
    )
    if peer and case.with_schema:
        usage = aim(peer, name, folder, real, out)
        print(
            f"{name}: dpmm AIM, {case.peer_setting} {error():.4f}, {usage.seconds:.0f} s, "
            f"{usage.megabytes:.0f} MB; {usage.seconds / seconds:.0f} times Tierce's time",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds data/, schemas/ and yardstick/")
    parser.add_argument("--peer", type=Path, help="the python of an environment with dpmm")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--runs", type=int, default=5)
    given = parser.parse_args()
    for chosen in given.cases:
        with tempfile.TemporaryDirectory() as temporary:
            run(chosen, given.folder, Path(temporary), given.runs, given.peer)
