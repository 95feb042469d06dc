"""The time of a fit as a whole command, beside DuckDB's cross-products of the same columns.

regression_speed.py [--rows N] [--fits NAME ...] [--runs N] [--earlier SRC]

No column has few distinct values, unless it is a category, and the outcome has blanks.
"""

import argparse
import itertools
import os
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from harness import Usage, measured

TIERCE = (sys.executable, "-m", "tierce")
DUCKDB = (sys.executable, "-c", "import duckdb, sys; duckdb.execute(sys.argv[1]).fetchall()")
NUMBERS = [f"x{at}" for at in range(10)]
REGIONS = [f"region {at}" for at in range(20)]
UNITS = {"by_row": "", "by_person": 'unit = { column = "person", max_rows = 20 }'}


class Fit(NamedTuple):
    outcome: str
    terms: list[str]
    family: str = "linear"
    table: str = "by_row"


FITS = {
    "two_terms": Fit("y", NUMBERS[:2]),
    "ten_terms": Fit("y", NUMBERS),
    "levels": Fit("y", [*NUMBERS[:2], "region"]),
    "logit": Fit("yes", NUMBERS[:2], "logit"),
    "poisson": Fit("visits", NUMBERS[:2], "poisson"),
    "by_person": Fit("y", NUMBERS[:2], table="by_person"),
}


def write_table(folder: Path, rows: int) -> None:
    """In a process of its own, since a child starts with its parent's peak memory."""

    def uniform(seed: int) -> str:
        return f"((hash(hash(i) // 32 + {seed}) >> 12) + 0.5) / pow(2, 52)"

    def logistic(seed: int) -> str:
        return f"ln(1 / ({uniform(seed)}) - 1)"

    numbers = [
        f"round({f'exp({logistic(at)} / 3)' if at % 2 else logistic(at)}, 3) AS {name}"
        for at, name in enumerate(NUMBERS)
    ]
    y = f"round(({' + '.join(NUMBERS)}) / 3 + {logistic(10)}, 3)"
    others = f"""CASE WHEN {uniform(11)} < 0.9 THEN {y} END AS y,
        CAST(x0 - x1 > {logistic(12)} AS BIGINT) AS yes,
        CAST(-ln({uniform(13)}) * exp(x0 / 8) AS BIGINT) AS visits,
        'region ' || CAST(floor({len(REGIONS)} * pow({uniform(14)}, 2)) AS INTEGER) AS region,
        CAST({rows // 5} * pow({uniform(15)}, 2) AS BIGINT) AS person"""
    select = f"SELECT {', '.join(numbers)}, {others} FROM range({rows}) AS drawn(i)"
    by_row, by_person = (f"'{folder / name}.parquet'" for name in UNITS)
    measured(*DUCKDB, f"COPY ({select}) TO {by_person}")
    measured(*DUCKDB, f"COPY (SELECT * EXCLUDE (person) FROM {by_person}) TO {by_row}")
    loose = '{ type = "number", min = -1000, max = 1000, decimals = 3, nullable = true }'
    columns = [
        *(f"{name} = {loose}" for name in (*NUMBERS, "y")),
        'yes = { type = "integer", min = 0, max = 1 }',
        'visits = { type = "integer", min = 0, max = 1000 }',
        f'region = {{ type = "category", values = {REGIONS} }}',
    ]
    for name, unit in UNITS.items():
        (folder / f"{name}.toml").write_text("\n".join([unit, "[columns]", *columns]))


def cross_products(fit: Fit, folder: Path) -> tuple[str, ...]:
    numbers = ["1", fit.outcome, *(term for term in fit.terms if term in NUMBERS)]
    sums = [f"SUM({a} * {b})" for a, b in itertools.combinations_with_replacement(numbers, 2)]
    keys = [term for term in fit.terms if term not in NUMBERS]
    select = ", ".join([*keys, *sums])
    return (*DUCKDB, f"SELECT {select} FROM '{folder / fit.table}.parquet' GROUP BY ALL")


def best_of(runs: int, *command: object, **environment: str) -> Usage:
    return min((measured(*command, **environment) for _ in range(runs)), key=lambda x: x.seconds)


def fitted(fit: Fit, folder: Path, runs: int, earlier: Path | None) -> Usage:
    """Each version adds the table to a vault of its own."""
    paths = {"PYTHONPATH": str(earlier)} if earlier else {}
    vault = folder / f"{fit.table}-{'earlier' if earlier else 'now'}"
    if not vault.exists():
        source = (folder / f"{fit.table}.parquet", "--schema", folder / f"{fit.table}.toml")
        measured(*TIERCE, "add", "t", *source, "--vault", vault, "--epsilon", 999, **paths)
    formula = f"{fit.outcome} ~ {' + '.join(fit.terms)}"
    options = ("--family", fit.family, "--vault", vault, "--epsilon", 1, "--fresh")
    return best_of(runs, *TIERCE, "regress", "t", formula, *options, **paths)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--fits", nargs="+", choices=FITS, default=FITS)
    parser.add_argument("--runs", type=int, default=3, help="of which the quickest counts")
    parser.add_argument("--earlier", type=Path, help="the src folder of an earlier version")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        os.environ["XDG_STATE_HOME"] = str((folder := Path(temporary)) / "state")
        write_table(folder, options.rows)
        for name in options.fits:
            own = fitted(FITS[name], folder, options.runs, None)
            peers = {"DuckDB": best_of(options.runs, *cross_products(FITS[name], folder))}
            if options.earlier:
                peers["earlier"] = fitted(FITS[name], folder, options.runs, options.earlier)
            others = (
                f"{peer} {each.seconds:5.1f} s {each.megabytes:5.0f} MB, "
                f"{own.seconds / each.seconds:.2f} times"
                for peer, each in peers.items()
            )
            line = f"{name:<10} {own.seconds:5.1f} s {own.megabytes:5.0f} MB; {'; '.join(others)}"
            print(line, flush=True)


if __name__ == "__main__":
    main()
