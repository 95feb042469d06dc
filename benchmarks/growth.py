"""What a query costs as its vault grows old, and as its answer grows large."""

import argparse
import filecmp
import json
import os
import secrets
import statistics
import sys
import tempfile
import time
from fractions import Fraction
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import tierce
from tierce._privacy.ledger import place

from harness import measured

AGES, REPEATS = (100, 100_000), 41  # enough repeats to take in a checkpoint
KEYS = {"a": 88, "b": 100, "c": 100}
LARGE = {
    "count": "SELECT a, b, c, COUNT(*) AS n FROM t GROUP BY a, b, c",
    "mean": "SELECT a, b, c, AVG(x) AS x FROM t GROUP BY a, b, c",
    "three": "SELECT a, b, c, COUNT(*) AS n, SUM(x) AS total, AVG(x) AS x FROM t "
    "WHERE c <= 33 GROUP BY a, b, c",  # a cell is one aggregate of one group
}
FORMS = ("csv", "json", "parquet", "call")
SCHEMA = "".join(
    f'[columns.{name}]\ntype = "integer"\nmin = 1\nmax = {size}\nnullable = false\n'
    for name, size in (KEYS | {"x": 1000}).items()
)
# The same noise in every version. Small draws, such as ids, stay random.
SEEDED = """
import os, random
real = os.urandom
os.urandom = lambda size: real(size) if size <= 64 else random.Random(size).randbytes(size)
"""
COMMAND = f"{SEEDED}from tierce._cli import main; main()"
CALL = f"""{SEEDED}
import sys, tierce
tierce.Vault(sys.argv[2]).query(sys.argv[1], epsilon=1).to_arrow()
"""


def write_table(folder: Path, rows: int) -> None:
    draw = np.random.default_rng(0)
    columns = {name: 1 + (size * draw.random(rows) ** 2).astype(int) for name, size in KEYS.items()}
    columns["x"] = draw.integers(1, 1001, rows)
    pq.write_table(pa.table(columns), folder / "t.parquet")
    (folder / "t.toml").write_text(SCHEMA)


def aged(folder: Path, charges: int, url: str | None) -> tierce.Vault:
    """Each earlier charge has its own amount, one of 50 users, and folders as a query leaves."""
    vault = tierce.Vault(path := folder / f"{charges}-{bool(url)}")
    vault.add("t", folder / "t.parquet", schema=folder / "t.toml", epsilon=10**6)
    ids = [secrets.token_hex(8) for _ in range(charges)]
    amounts = (str(Fraction(1000 + at, 10**6)) for at in range(charges))
    rows = [
        ("2026-01-01T00:00:00+00:00", "t", id, "query", "epsilon", amount, "0", f"user{at % 50}")
        for at, (id, amount) in enumerate(zip(ids, amounts, strict=True))
    ]
    with place.transaction(path / "ledger.sqlite") as ledger:
        ledger.append("charges", rows)
    for id in ids:
        for name in (f"answers/{id * 2}", f"results/{id}", f"results/{id * 2}.request"):
            (path / name).mkdir(mode=0o700, parents=True)
    if url:
        vault.move_ledger(url)
    return vault


def by_age(folder: Path, urls: list[str] | None) -> dict[str, float]:
    """The mean seconds of a whole call, on the clock and of this process. The vaults take turns."""
    write_table(folder, 1000)
    vaults = [aged(folder, *each) for each in zip(AGES, urls or [None, None], strict=True)]
    times: list[list[tuple[float, float]]] = [[], []]
    for at in range(REPEATS):
        for vault, own in zip(vaults, times, strict=True):
            began = time.perf_counter(), time.process_time()
            vault.query(f"SELECT COUNT(*) FROM t WHERE b > {at}", epsilon=1)
            own.append((time.perf_counter() - began[0], time.process_time() - began[1]))
    found = {}
    for at, clock in enumerate(("wall", "cpu")):
        young, old = (statistics.mean(each[at] for each in own[1:]) for own in times)
        found |= {f"{clock}_young": young, f"{clock}_old": old, f"{clock}_ratio": old / young}
    return found


def by_size(folder: Path, earlier: Path | None, query: str, form: str) -> dict[str, object]:
    found: dict[str, Any] = {"query": query, "form": form}
    versions = {"now": {}} | ({"earlier": {"PYTHONPATH": str(earlier)}} if earlier else {})
    for name, paths in versions.items():
        command, vault = (sys.executable, "-c", COMMAND), folder / f"{name}-{query}-{form}"
        table = ("t", folder / "t.parquet", "--schema", folder / "t.toml")
        measured(*command, "add", *table, "--vault", vault, "--epsilon", 10, **paths)
        if form == "call":
            usage = measured(sys.executable, "-c", CALL, LARGE[query], vault, **paths)
        else:
            options = ("--vault", vault, "--epsilon", 1, "-o", vault.with_suffix(f".{form}"))
            usage = measured(*command, "query", LARGE[query], *options, **paths)
        found[name] = vars(usage)
    if earlier:
        found["ratios"] = {key: now / found["earlier"][key] for key, now in found["now"].items()}
    if earlier and (query, form) == ("count", "csv"):  # a mean's intervals have changed since
        found["is_same"] = filecmp.cmp(*folder.glob("*-count-csv.csv"), shallow=False)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["age", "size"])
    parser.add_argument("--earlier", type=Path, help="the src folder of an earlier version")
    parser.add_argument("--postgres", nargs=2, metavar="URL", help="two empty databases")
    parser.add_argument("--queries", nargs="+", default=list(LARGE), choices=list(LARGE))
    parser.add_argument("--forms", nargs="+", default=["csv", "json", "call"], choices=FORMS)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        os.environ["XDG_STATE_HOME"] = str((folder := Path(name)) / "state")
        # This comes first, since a child's peak memory starts at its parent's.
        if options.only in (None, "size"):
            write_table(folder, 1_000_000)
            for case in product(options.queries, options.forms):
                print(json.dumps(by_size(folder, options.earlier, *case)), flush=True)
        if options.only in (None, "age"):
            print(json.dumps(by_age(folder, options.postgres)))


if __name__ == "__main__":
    main()
