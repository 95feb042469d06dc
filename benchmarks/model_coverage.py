"""How often models' 95% intervals hold statsmodels' fit on real tables, and how wide they are.

model_coverage.py FOLDER [--seed N] [--models N] [--runs N] [--tables NAME ...] [--out FILE]
model_coverage.py FOLDER --hardest [--runs N]

Widths are multiples of the ordinary robust interval. A term that has no estimate counts as open,
unless the outcome's declared bounds or its level's tally close its interval.
"""

import argparse
import os
import tempfile
import warnings
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np
import pandas as pd
from drawn_models import Model, Table, drawn, tables

import tierce

EPSILONS, DELTA = (0.5, 1, 5), 1e-6
SIZES = ("none: separated", "1 to 30", "more, or no level")
LARGE, HUGE = 10_000, 500_000  # rows. A huge table gets only two models
# The worst that other seeds have drawn. The first predictor is the one whose intervals miss.
HARDEST = [
    ("hospital_stays", "linear", "diagnoses stay a1c procedures lab_tests readmitted"),
    ("hospital_stays", "linear", "stay stays_past_year insulin diagnoses medications"),
    ("pensions", "linear", "age nettfa p401k"),
    ("pensions", "linear", "age nettfa e401k inc p401k"),
    ("pensions", "linear", "nettfa inc e401k age"),
    ("bank", "linear", "pdays previous marital loan duration education"),
    ("persons", "linear", "earnings total_income education age hours relation"),
    ("adult_coded", "poisson", "capital-gain capital-loss marital-status education-num"),
    ("adult_coded", "probit", "sex capital-gain age capital-loss"),
]


def hardest(table: Table) -> Iterator[Model]:
    for name, family, columns in HARDEST:
        if name == table.name:
            outcome, *predictors = columns.split()
            event = next(reversed(table.levels(outcome)), None) if family == "probit" else None
            yield Model(table, family, outcome, event, tuple(predictors))


def intervals(vault: tierce.Vault, model: Model, runs: int) -> Iterator[dict[str, Any]]:
    ordinary = cache(lambda references: model.ordinary_fit(dict(references)).to_dict("index"))
    facts = {"model": f"{model.table.name}: {model.formula}, {model.family}", "kinds": model.kinds}
    facts["is_large"] = len(model.table.rows) >= LARGE
    ask = {"family": model.family, "weights": model.weights, "delta": DELTA, "fresh": True}
    for epsilon in np.repeat(EPSILONS, runs).tolist():
        fitted = vault.regress(model.table.name, model.formula, epsilon=epsilon, **ask)
        # A fit says when it takes another reference level, and is then compared on that footing.
        moved = (each["term"][:-1].split("[T.") for each in fitted._reduced.references)
        truths = ordinary(tuple(map(tuple, moved)))
        for each in fitted.coefficients:
            if truth := truths.get(each["term"]):
                yield facts | {
                    "term": each["term"],
                    "epsilon": epsilon,
                    "holds": each["low"] <= truth["truth"] <= each["high"],
                    "is_open": np.isinf(each["high"] - each["low"]),
                    "fewest": truth["fewest"],
                    "has_no_estimate": np.isinf(each["std_error"]),
                    "width": (each["high"] - each["low"]) / (3.92 * truth["robust"] or np.nan),
                }


def figures(found: pd.DataFrame) -> pd.Series:
    closed = found[~found.is_open]
    return pd.Series({
        "models": found.model.nunique(),
        "intervals": len(found),
        "hold %": 100 * found.holds.mean(),
        "of closed %": 100 * closed.holds.mean(),
        "open %": 100 * found.is_open.mean(),
        "no estimate %": 100 * found.has_no_estimate.mean(),
        "median width": closed.width.median(),
    })  # fmt: skip


def report(found: pd.DataFrame) -> None:
    kinds, large = found.explode("kinds"), found[found.is_large]
    sizes = pd.cut(large.fewest.fillna(np.inf), [-1, 0, 30, np.inf], labels=list(SIZES))
    by_term = found.groupby(["model", "term"]).agg(
        hold=("holds", "mean"), width=("width", "median")
    )
    for title, table in {
        "All tables": found.groupby("epsilon").apply(figures),
        f"Tables of {LARGE:,} rows or more": large.groupby("epsilon").apply(figures),
        "Those tables, by a level's units or events": large.groupby(["epsilon", sizes]).apply(
            figures
        ),
        "By kind": kinds.groupby(["kinds", "epsilon"]).apply(figures),
        "The worst terms, over all budgets": by_term.nsmallest(15, "hold"),
    }.items():
        print(title, table.round(2).to_string(), "", sep="\n")
    print(f"{(by_term.hold < 0.8).sum()} of {len(by_term)} terms are held in under 80% of runs.")


def report_hardest(found: pd.DataFrame) -> None:
    is_first = [model.split("`")[3] == term for model, term in found[["model", "term"]].to_numpy()]
    counts = found[is_first].groupby(["model", "epsilon"])[["holds", "is_open"]].sum()
    print(counts.unstack().to_string())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=3)
    parser.add_argument("--models", type=int, default=13, help="from each table")
    parser.add_argument("--runs", type=int, default=10, help="at each epsilon")
    parser.add_argument("--tables", nargs="+")
    parser.add_argument("--out", type=Path, help="a CSV file with every interval")
    parser.add_argument("--hardest", action="store_true", help="in place of drawn models")
    options, found = parser.parse_args(), []
    warnings.simplefilter("ignore", tierce.DataWarning)
    generator = np.random.default_rng(options.seed)
    with tempfile.TemporaryDirectory() as folder:
        for table in tables(options.folder):
            if options.tables and table.name not in options.tables:
                continue
            count = options.models if len(table.rows) < HUGE else 2
            models = list(hardest(table) if options.hardest else drawn(table, count, generator))
            if not models:
                continue
            vault = tierce.Vault(Path(folder, table.name))
            vault.add(table.name, table.rows, schema=table.schema, epsilon=1e5, delta=1e-3)
            for model in models:
                found += intervals(vault, model, options.runs)
            if options.out:
                pd.DataFrame(found).to_csv(options.out, index=False)
    (report_hardest if options.hardest else report)(pd.DataFrame(found))


if __name__ == "__main__":
    main()
