"""How each job grows with rows, beside plain DuckDB; and synthesis of a wide table.

scale.py FOLDER [--rows N ...] [--jobs NAME ...] [--peer PYTHON] [--earlier SRC]

Each figure is of a whole command. A query or a peer that takes under ten seconds has the least of
three runs. With --earlier, that version also adds the table by person, and reports its mobility.
At 100 million rows it needs about 15 GB of temporary disk.
"""

import argparse
import sys
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from synthesis import aim

from harness import Usage, measured, synth

TIERCE = (sys.executable, "-m", "tierce")
DUCKDB = (sys.executable, "-c", "import duckdb, sys; duckdb.sql(sys.argv[1]).fetchall()")
COPY = (sys.executable, "-c", "import duckdb, sys; duckdb.execute(sys.argv[1])")
MEANS = "SELECT PUMA, SEX, COUNT(*), SUM(PINCP), AVG(PINCP) FROM {} GROUP BY PUMA, SEX"
MEDIANS = "SELECT PUMA, MEDIAN(PINCP) FROM {} GROUP BY PUMA"
RUNS, BRIEF_SECONDS = 3, 10
MOST_ROWS_OUT = 10_000_000
PERSON = 'unit = { column = "person", max_rows = 20 }\n'
DAY = 'day = { type = "date", min = 2020-01-01, max = 2020-12-31 }'
EVENT_COLUMNS = ("PUMA", "SEX", "AGEP", "PINCP")


@dataclass(frozen=True)
class Case:
    command: tuple[object, ...]
    peer: tuple[object, ...]  # the nearest thing with no privacy
    needs: str | None = None  # the case that must have run before


def resampled(real: str, columns: str, rows: int, path: Path) -> Path:
    """Row `i` is drawn at random from the `real` ones. DuckDB does it in a process of its own,
    since a child starts with its parent's peak memory."""
    measured(
        *COPY,
        f"""SET threads = 1; SET preserve_insertion_order = false;
        CREATE TABLE real AS SELECT row_number() OVER () - 1 AS place, * FROM {real};
        COPY (SELECT {columns} FROM (
            SELECT i, CAST(hash(i) % (SELECT count(*) FROM real) AS BIGINT) AS place
            FROM range({rows}) AS drawn(i)) JOIN real USING (place)) TO '{path}'""",
    )
    return path


def least(command: tuple[object, ...]) -> Usage:
    runs = [measured(*command)]
    runs += [measured(*command) for _ in range(RUNS - 1) if runs[0].seconds < BRIEF_SECONDS]
    return min(runs, key=lambda each: each.seconds)


def one_size(shared: Path, rows: int, jobs: list[str], scratch: Path, earlier: Path | None) -> None:
    data, schemas = shared / "data", shared / "schemas"
    acs = f"read_csv('{data / 'acs20.csv'}', nullstr = 'N')"
    # Five rows a person on average, and many more for a few.
    person = f"CAST({rows // 5} * pow(hash(i, 1) / pow(2, 64), 2) AS BIGINT) AS person"
    day = "DATE '2020-01-06' + CAST(hash(i, 2) % 56 AS INTEGER) AS day"
    makers = {
        "events": (acs, ", ".join([*EVENT_COLUMNS, person, day])),
        "survey": (acs, "real.* EXCLUDE (place)"),
        "residents": (f"'{data / 'ri_persons.parquet'}'", "block, race, age"),
    }
    events, survey, residents = (scratch / f"{name}.parquet" for name in makers)
    lines = (schemas / "acs20.toml").read_text().splitlines()
    columns = [line for line in lines if line.split(" ")[0] in EVENT_COLUMNS]
    for name, unit in (("by_row", "unit = false\n"), ("by_person", PERSON)):
        (scratch / f"{name}.toml").write_text("\n".join([f"{unit}[columns]", *columns, DAY]))

    vault, spend = ("--vault", scratch / "vault"), ("--epsilon", 1)
    source, out = f"'{events}'", scratch / "out.parquet"

    def copy(path: Path, to: Path = out, most: int = rows) -> tuple[object, ...]:
        return (*COPY, f"COPY (FROM '{path}' LIMIT {most}) TO '{to}'")

    def add(name: str) -> Case:
        schema = ("--schema", scratch / f"{name}.toml")
        return Case((*TIERCE, "add", name, events, *schema, *vault, "--epsilon", 99), copy(events))

    def query(sql: str, name: str) -> Case:
        command = (*TIERCE, "query", sql.format(name), *vault, *spend, "--fresh")
        return Case(command, (*DUCKDB, sql.format(source)), f"add_{name}")

    def one_off(name: str) -> Case:
        given = ("--data", events, "--schema", scratch / f"{name}.toml")
        command = (*TIERCE, "query", MEANS.format("data"), *given, *spend)
        return Case(command, (*DUCKDB, MEANS.format(source)))

    def synthesis(to: Path) -> Case:
        drawn = min(rows, MOST_ROWS_OUT)
        options = ("--schema", schemas / "acs20.toml", *spend, "--rows", drawn, "-o", to)
        return Case((*TIERCE, "synth", survey, *options), copy(survey, to, drawn))

    places = ("--schema", schemas / "ri_persons.toml", "--geography", data / "ri_geography.csv")
    visits = ("--time", "day", "--region", "PUMA", "--preset", "google", "-o", scratch / "trends")
    span = ("--start", "2020-01-06", "--end", "2020-03-01")
    cases = {
        "add_by_row": add("by_row"),
        "add_by_person": add("by_person"),
        "query_by_row": query(MEANS, "by_row"),
        "query_by_person": query(MEANS, "by_person"),
        "one_off_by_row": one_off("by_row"),
        "one_off_by_person": one_off("by_person"),
        "median": query(MEDIANS, "by_row"),
        "regression": Case(
            (*TIERCE, "regress", "by_row", "PINCP ~ AGEP + SEX", *vault, *spend),
            (*DUCKDB, f"SELECT SEX, regr_slope(PINCP, AGEP) FROM {source} GROUP BY SEX"),
            "add_by_row",
        ),
        "mobility": Case(
            (*TIERCE, "mobility", "by_person", *vault, *visits, *span, "--rho", 0.001),
            (*DUCKDB, f"SELECT day, PUMA, count(DISTINCT person) FROM {source} GROUP BY ALL"),
            "add_by_person",
        ),
        "topdown": Case(
            (*TIERCE, "topdown", residents, *places, "--rho", 1, "-o", out), copy(residents)
        ),
        "synthesis": synthesis(out),
        "synthesis_to_csv": synthesis(scratch / "out.csv"),
    }

    @cache
    def run(job: str) -> Usage:
        case = cases[job]
        if case.needs:
            run(case.needs)
        for name, (real, select) in makers.items():
            if (path := scratch / f"{name}.parquet") in case.command and not path.exists():
                resampled(real, select, rows, path)
        for earlier_output in scratch.glob("out.*"):  # Tierce would not overwrite it
            earlier_output.unlink()
        return least(case.command) if "query" in case.command else measured(*case.command)

    @cache
    def run_earlier(job: str) -> Usage:
        if needed := cases[job].needs:
            run_earlier(needed)
        own = (scratch / "vault", scratch / "trends")
        command = (x.with_suffix(".earlier") if x in own else x for x in cases[job].command)
        return measured(*command, PYTHONPATH=str(earlier))

    for job in (job for job in cases if job in jobs or not jobs):
        own, peer = run(job), least(cases[job].peer)
        before = run_earlier(job) if earlier and job in ("add_by_person", "mobility") else None
        print(
            f"{rows:>11,} rows, {job:<17} {own.seconds:6.1f} s {own.megabytes:5.0f} MB; DuckDB "
            f"{peer.seconds:5.1f} s {peer.megabytes:5.0f} MB; "
            f"{own.seconds / peer.seconds:.1f} times"
            + (f"; {own.seconds / before.seconds:.2f} of the earlier version's" if before else ""),
            flush=True,
        )


def wide_table(scratch: Path, columns: int, rows: int) -> tuple[Path, Path]:
    """Its file and its schema. Each column leans on an earlier one, and a third are numbers."""
    import numpy as np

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
    (schema := scratch / "wide.toml").write_text("\n".join(facts))
    header, real = ",".join(f"c{column}" for column in range(columns)), scratch / "wide.csv"
    np.savetxt(real, np.transpose(values), "%d", ",", header=header, comments="")
    return real, schema


def wide(scratch: Path, columns: int = 100, rows: int = 10_000) -> None:
    usage = synth(*wide_table(scratch, columns, rows), scratch / "out.csv", "--epsilon", 1)
    print(f"{columns} columns by {rows:,} rows: {usage.seconds:.1f} s, {usage.megabytes:.0f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="holds data/ and schemas/")
    parser.add_argument("--rows", type=int, nargs="+", default=[10**6, 10**7, 10**8])
    parser.add_argument("--jobs", nargs="+", default=[], help="as they are printed, or wide")
    parser.add_argument("--peer", type=Path, help="a Python that has dpmm")
    parser.add_argument("--earlier", type=Path, help="the src folder of an earlier version")
    given = parser.parse_args()
    for size in given.rows:
        with tempfile.TemporaryDirectory() as temporary:
            one_size(given.folder, size, given.jobs, Path(temporary), given.earlier)
    if "wide" in given.jobs or not given.jobs:
        with tempfile.TemporaryDirectory() as temporary:
            wide(Path(temporary))
    if given.peer:
        with tempfile.TemporaryDirectory() as temporary:
            real, out = given.folder / "data" / "acs20.csv", Path(temporary, "out.csv")
            usage = aim(given.peer, "acs", given.folder, real, out)
        print(
            f"dpmm's shortened AIM on ACS itself: {usage.seconds:.0f} s, {usage.megabytes:.0f} MB"
        )
