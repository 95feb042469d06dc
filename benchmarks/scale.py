"""How `tierce synth` grows with rows and columns. See docs/benchmarks.md."""

import argparse
import random
import tempfile
from pathlib import Path

import numpy as np

from harness import Usage, synth


def timed(lines: list[str], schema: Path, scratch: Path) -> Usage:
    (scratch / "real.csv").write_text("\n".join([*lines, ""]))
    runs = [
        synth(scratch / "real.csv", schema, scratch / "o.csv", "--epsilon", 1) for _ in range(3)
    ]
    return sorted(runs, key=lambda usage: usage.seconds)[1]


def more_rows(folder: Path, table: str, scratch: Path) -> None:
    header, *lines = (folder / "data" / f"{table}.csv").read_text().splitlines()
    schema = folder / "schemas" / f"{table}.toml"
    small, large = (
        timed([header, *random.Random(0).choices(lines, k=rows)], schema, scratch)
        for rows in (50_000, 500_000)
    )
    print(
        f"{table}: 50,000 rows {small.seconds:.1f} s; 500,000 rows {large.seconds:.1f} s, "
        f"{large.megabytes:.0f} MB; {large.seconds / small.seconds:.1f} times",
        flush=True,
    )


def many_columns(scratch: Path, columns: int = 100, rows: int = 10_000) -> None:
    """Each column leans on an earlier one. A third are numbers, and the rest categories."""
    generator = np.random.default_rng(0)
    latent = generator.normal(size=(columns, rows))
    facts, values = ["[columns]"], []
    for column in range(columns):
        latent[column] = 0.7 * latent[column] + 0.7 * latent[generator.integers(max(column, 1))]
        size = (100, 2, 3 + column % 8)[column % 3]
        values.append(np.clip((latent[column] + 3) / 6 * size, 0, size - 1).astype(int))
        listed = f'"category", values = {[str(value) for value in range(size)]}'
        domain = '"integer", min = 0, max = 99' if size == 100 else listed
        facts.append(f"c{column} = {{ type = {domain} }}")
    (scratch / "wide.toml").write_text("\n".join(facts))
    header = ",".join(f"c{column}" for column in range(columns))
    lines = [",".join(map(str, row)) for row in np.transpose(values).tolist()]
    usage = timed([header, *lines], scratch / "wide.toml", scratch)
    print(f"{columns} columns by {rows:,} rows: {usage.seconds:.1f} s, {usage.megabytes:.0f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds data/ and schemas/")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        for name in ("adult_coded", "acs20"):
            more_rows(given.folder, name, Path(temporary))
        many_columns(Path(temporary))
