"""A query straight from a Parquet file, as a whole command, beside plain DuckDB.

one_off.py FOLDER [--rows N] [--runs N] [--earlier SRC]

The query reads three columns of ACS, resampled. Each figure is the least CPU time of the runs.
"""

import argparse
import tempfile
from pathlib import Path

from scale import DUCKDB, EVENT_COLUMNS, MEANS, TIERCE, resampled

from harness import measured

BY_ROW = "unit = false\n"
DECIMAL_PAY = "PUMA, SEX, AGEP, CAST(PINCP + hash(i, 1) % 100 / 100 AS DECIMAL(12, 2)) AS PINCP"


def cases(shared: Path, rows: int, scratch: Path) -> dict[str, tuple[Path, str]]:
    """Each one's file, and the text of its schema."""
    acs = f"read_csv('{shared / 'data' / 'acs20.csv'}', nullstr = 'N')"
    whole = (shared / "schemas" / "acs20.toml").read_text()
    lines = [line for line in whole.splitlines() if line.split(" ")[0] in EVENT_COLUMNS]
    few = "\n".join([f"{BY_ROW}[columns]", *lines])
    wide = resampled(acs, "real.* EXCLUDE (place)", rows, scratch / "wide.parquet")
    decimals = resampled(acs, DECIMAL_PAY, rows, scratch / "decimals.parquet")
    return {
        "4 columns": (wide, few),
        "4 columns, pay as DECIMAL": (decimals, few),
        "20 columns": (wide, BY_ROW + whole),
        "20 columns, no unit stated": (wide, whole),  # all are then searched for people's ids
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="holds data/ and schemas/")
    parser.add_argument("--rows", type=int, default=10**7)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--earlier", type=Path, help="the src folder of an earlier version")
    given = parser.parse_args()

    def least(*command: object) -> float:
        return min(measured(*command).seconds for _ in range(given.runs))

    with tempfile.TemporaryDirectory() as temporary:
        schema = Path(temporary, "schema.toml")
        for name, (path, facts) in cases(given.folder, given.rows, Path(temporary)).items():
            schema.write_text(facts)
            query = (*TIERCE, "query", MEANS.format("data"), "--epsilon", 1)
            query += ("--data", path, "--schema", schema)
            own, peer = least(*query), least(*DUCKDB, MEANS.format(f"'{path}'"))
            line = f"{name:<27} {own:5.2f} s; DuckDB {peer:.2f} s; {own / peer:.1f} times"
            if given.earlier:
                schema.write_text(facts.removeprefix(BY_ROW))  # version 0.1.0 does not know it
                before = measured(*query, PYTHONPATH=str(given.earlier)).seconds
                line += f"; earlier, in one run, {before / peer:.1f} times"
            print(line, flush=True)


if __name__ == "__main__":
    main()
