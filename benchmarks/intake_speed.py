"""A query straight from Parquet beside plain DuckDB, and `add` beside an earlier version.

intake_speed.py FOLDER [--rows N] [--runs N] [--earlier SRC]

The query reads three columns of ACS, resampled. Each figure is a whole command's least CPU time.
"""

import argparse
import tempfile
from pathlib import Path

from scale import DUCKDB, EVENT_COLUMNS, MEANS, PERSON, TIERCE, resampled

from harness import measured

BY_ROW = "unit = false\n"
DECIMAL_PAY = "PUMA, SEX, AGEP, CAST(PINCP + hash(i, 1) % 100 / 100 AS DECIMAL(12, 2)) AS PINCP"


def acs_of(shared: Path) -> str:
    return f"read_csv('{shared / 'data' / 'acs20.csv'}', nullstr = 'N')"


def few_columns(shared: Path) -> str:
    lines = (shared / "schemas" / "acs20.toml").read_text().splitlines()
    return "\n".join(["[columns]", *(x for x in lines if x.split(" ")[0] in EVENT_COLUMNS)])


def cases(shared: Path, rows: int, scratch: Path) -> dict[str, tuple[Path, str]]:
    """Each one's file, and the text of its schema."""
    acs, few = acs_of(shared), BY_ROW + few_columns(shared)
    whole = (shared / "schemas" / "acs20.toml").read_text()
    wide = resampled(acs, "real.* EXCLUDE (place)", rows, scratch / "wide.parquet")
    decimals = resampled(acs, DECIMAL_PAY, rows, scratch / "decimals.parquet")
    return {
        "4 columns": (wide, few),
        "4 columns, pay as DECIMAL": (decimals, few),
        "20 columns": (wide, BY_ROW + whole),
        "20 columns, no unit stated": (wide, whole),  # all are then searched for people's ids
    }


def adding(shared: Path, rows: int, runs: int, earlier: Path, scratch: Path) -> None:
    """By person, with five rows each on average. The versions take turns."""
    person = f"CAST({rows // 5} * pow(hash(i, 1) / pow(2, 64), 2) AS BIGINT)"
    (schema := scratch / "by_person.toml").write_text(PERSON + few_columns(shared))
    for kind, ids in (("integer", person), ("text", f"'P' || {person}")):
        columns = ", ".join([*EVENT_COLUMNS, f"{ids} AS person"])
        path = resampled(acs_of(shared), columns, rows, scratch / "events.parquet")
        times: list[float] = []
        for version in [{}, {"PYTHONPATH": str(earlier)}] * runs:
            with tempfile.TemporaryDirectory(dir=scratch) as folder:
                options = ("--schema", schema, "--vault", Path(folder, "vault"), "--epsilon", 1)
                times.append(measured(*TIERCE, "add", "t", path, *options, **version).seconds)
        own, before = min(times[::2]), min(times[1::2])
        print(f"add, {kind} ids: {own:.2f} s, {own / before:.2f} times the earlier", flush=True)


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
        if given.earlier:
            adding(given.folder, given.rows, given.runs, given.earlier, Path(temporary))


if __name__ == "__main__":
    main()
