"""TopDown on Rhode Island at rho 1, beside noise on blocks alone and InfTDA.

topdown.py FOLDER [--runs N] [--peer PYTHON] [--wide]
"""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from tierce import mechanisms

from harness import Usage, measured

KEYS = ["block", "race", "age"]
WIDE = {"race": 63, "age": 2, "hispanic": 2, "housing": 8}


def topdown(persons: Path, schema: Path, geography: Path, out: Path) -> Usage:
    command = [sys.executable, "-m", "tierce", "topdown", persons, "--schema", schema, "-o", out]
    return measured(*command, "--geography", geography, "--rho", 1, "--invariant", "total")


def cells_of(rows: pd.DataFrame) -> pd.Series:
    return rows.astype(str).groupby(KEYS).size()


def errors(true: pd.Series, noisy: pd.Series, places: pd.DataFrame) -> list[float]:
    """Mean absolute errors of each level's totals, and then of the cells."""
    difference = noisy.reindex(true.index, fill_value=0) - true
    by_block = difference.groupby("block").sum()[places.block].to_numpy()
    totals = [pd.Series(by_block).groupby(places[level]).sum().abs().mean() for level in places]
    return [*totals, difference.abs().mean()]


def report(name: str, runs: list[list[float]], seconds: float) -> None:
    figures = "  ".join(f"{each:9,.3f}" for each in np.mean(runs, axis=0))
    print(f"{name:16} {figures}  {seconds:6.1f} s", flush=True)


def widened(rows: pd.DataFrame, folder: Path) -> tuple[Path, Path]:
    """The same blocks, with the Census's 2,016 kinds, each kind rarer than the last."""
    generator, columns = np.random.default_rng(0), {"block": rows.block}
    lines = ["[columns]", 'block = { type = "category" }']
    for name, size in WIDE.items():
        values, weights = list(map(str, range(size))), 1 / np.arange(1, size + 1) ** 2.5
        columns[name] = generator.choice(values, len(rows), p=weights / weights.sum())
        lines.append(f'{name} = {{ type = "category", values = {json.dumps(values)} }}')
    pd.DataFrame(columns).to_parquet(folder / "wide.parquet")
    (folder / "wide.toml").write_text("\n".join(lines))
    return folder / "wide.parquet", folder / "wide.toml"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--peer", help="a Python that has inf-tda and pyarrow")
    parser.add_argument("--wide", action="store_true", help="also run 2,016 cells a block")
    options = parser.parse_args()
    persons, geography = (
        options.folder / "data" / name for name in ("ri_persons.parquet", "ri_geography.csv")
    )
    started = time.process_time()
    rows, places = pd.read_parquet(persons), pd.read_csv(geography, dtype=str)
    every = pd.MultiIndex.from_product(
        [places.block, *(set(rows[k]) for k in KEYS[1:])], names=KEYS
    )
    true = cells_of(rows).reindex(every, fill_value=0)
    flat = mechanisms.gaussian(true.to_numpy(), sensitivity=2**0.5, rho=1)
    seconds = time.process_time() - started

    print(" " * 16, "  ".join(f"{name[:9]:>9}" for name in [*places, "cells"]))
    flat = pd.Series(np.rint(flat), every)
    report("Blocks alone", [errors(true, flat, places)], seconds)
    report("Cut at zero", [errors(true, flat.clip(0), places)], seconds)
    with tempfile.TemporaryDirectory() as folder:
        out, runs, times = Path(folder) / "out.parquet", [], []
        for _ in range(options.runs):
            usage = topdown(persons, options.folder / "schemas/ri_persons.toml", geography, out)
            runs.append(errors(true, cells_of(pd.read_parquet(out)), places))
            times.append(usage.seconds)
        report("Tierce", runs, np.median(times))
        if options.peer:
            script = Path(__file__).parent / "peers/inf_tda_counts.py"
            theirs = out.with_name("peer.parquet")
            usage = measured(options.peer, script, persons, geography, 1, theirs)
            noisy = pd.read_parquet(theirs).set_index(KEYS)["count"]
            report("InfTDA", [errors(true, noisy, places)], usage.seconds)
        if options.wide:
            print("2,016 cells:", topdown(*widened(rows, Path(folder)), geography, out))


if __name__ == "__main__":
    main()
