"""A private query beside each engine's own plain query, on rows resampled from ACS.

The rows are first one a person, and then about five: as they come, and stored by person.
It writes, and then drops, a table named tierce_benchmark in the PostgreSQL database.
"""

import argparse
import json
import subprocess
import tempfile
import time
import tomllib
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import tierce

SQL = 'SELECT "PUMA", "SEX", COUNT(*), SUM("PINCP"), AVG("PINCP") FROM {} GROUP BY "PUMA", "SEX"'
READ, TABLE = ("PUMA", "SEX", "PINCP"), "tierce_benchmark"
TYPES = {"category": "TEXT", "integer": "INTEGER", "number": "FLOAT8"}
PERSON = {"column": "person", "max_rows": 20}
Site = tuple[dict[str, str], Callable[[], object]]  # where the rows are, and the plain query


@contextmanager
def in_duckdb(file: Path) -> Iterator[Site]:
    yield {"source": str(file)}, lambda: duckdb.connect().sql(SQL.format(f"'{file}'")).fetchall()


@contextmanager
def in_postgres(file: Path, url: str, types: dict[str, str], is_ordered: bool) -> Iterator[Site]:
    import psycopg

    duckdb.read_parquet(str(file)).to_csv(str(text := file.with_suffix(".csv")), header=False)
    with psycopg.connect(url, autocommit=True) as database:
        columns = ", ".join(f'"{name}" {kind}' for name, kind in types.items())
        database.execute(f"CREATE UNLOGGED TABLE {TABLE} ({columns})")
        try:
            with (
                database.cursor().copy(f"COPY {TABLE} FROM STDIN CSV") as copy,
                text.open("rb") as rows,
            ):
                while part := rows.read(1 << 20):
                    copy.write(part)
            if is_ordered:
                database.execute(f"CREATE INDEX {TABLE}_by_person ON {TABLE} (person)")
                database.execute(f"CLUSTER {TABLE} USING {TABLE}_by_person")
            database.execute(f"VACUUM ANALYZE {TABLE}")
            yield (
                {"source": url, "table": TABLE},
                lambda: database.execute(SQL.format(TABLE)).fetchall(),
            )
        finally:
            database.execute(f"DROP TABLE {TABLE}")


@contextmanager
def in_spark(file: Path, master: str) -> Iterator[Site]:
    from pyspark.sql import SparkSession

    quiet = {"spark.log.level": "OFF", "spark.ui.showConsoleProgress": False}
    spark = SparkSession.builder.master(master).config(map=quiet).getOrCreate()
    plain = SQL.replace('"', "").format(f"parquet.`{file}`")
    yield {"source": master, "table": str(file)}, lambda: spark.sql(plain).collect()
    spark.stop()


def compare(title: str, site: Site, schemas: dict[str, dict], folder: Path, runs: int) -> None:
    """On the clock, since the engines work in other processes. The runs take turns."""
    (where, plain), vault = site, tierce.Vault(folder / title)
    jobs = {"plain": plain}
    for name, facts in schemas.items():
        vault.add(name, **where, schema=facts, epsilon=100)
        jobs[f"{name} columns"] = lambda name=name: vault.query(
            SQL.format(f'"{name}"'), epsilon=1, fresh=True
        )
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(runs + 2):
        for name, job in jobs.items():
            start = time.perf_counter()
            job()
            times[name].append(time.perf_counter() - start)
    took = {name: median(each[2:]) for name, each in times.items()}
    print(
        title,
        *(f"{n}: {s:.2f} s ({s / took['plain']:.2f})" for n, s in took.items()),
        sep="; ",
        flush=True,
    )


def write_rows(real: pa.Table, rows: int, file: Path, by_person: bool) -> None:
    """By person, there are five rows each on average, and many more for a few."""
    generator = np.random.default_rng(0)
    schema = real.schema.append(pa.field("person", pa.int64())) if by_person else real.schema
    with pq.ParquetWriter(file, schema) as writer:
        for start in range(0, rows, 1 << 20):
            part = real.take(generator.integers(len(real), size=min(rows - start, 1 << 20)))
            if by_person:
                people = (rows // 5 * generator.random(len(part)) ** 2).astype(np.int64)
                part = part.append_column("person", [people])
            writer.write(part)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds data/ and schemas/")
    parser.add_argument("--postgres", metavar="URL")
    parser.add_argument("--spark", metavar="MASTER", help="such as local[2]")
    parser.add_argument("--peer", help="a Python that has Tumult Analytics")
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--runs", type=int, default=7)
    given = parser.parse_args()
    warnings.simplefilter("ignore", tierce.DataWarning)  # of the people who are over max_rows
    schema = tomllib.loads((given.folder / "schemas" / "acs20.toml").read_text())
    types = {name: TYPES[column["type"]] for name, column in schema["columns"].items()}
    real = duckdb.read_csv(str(given.folder / "data" / "acs20.csv"), na_values="N", dtype=types)
    real = real.to_arrow_table().select(list(types))
    three = {"columns": {name: schema["columns"][name] for name in READ}}
    by_row, by_person = {"three": three, "all": schema}, {"all": schema | {"unit": PERSON}}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for case, schemas, is_ordered in (
            ("one row a person", by_row, False),
            ("by person", by_person, False),
            ("by person, stored so", by_person, True),
        ):
            has_ids = schemas is by_person
            if not (file := folder / ("events.parquet" if has_ids else "rows.parquet")).exists():
                write_rows(real, given.rows, file, has_ids)
            kinds = types | ({"person": "BIGINT"} if has_ids else {})
            url, master = given.postgres, given.spark
            sites = {
                "DuckDB": not is_ordered and in_duckdb(file),  # a vault orders its own copy
                "PostgreSQL": url and in_postgres(file, url, kinds, is_ordered),
                "Spark": master and not is_ordered and in_spark(file, master),
            }
            for engine, opened in sites.items():
                if opened:
                    with opened as site:
                        compare(f"{engine}, {case}", site, schemas, folder, given.runs)
        if given.peer:
            command = [
                given.peer,
                Path(__file__).parent / "peers" / "tumult_query.py",
                folder / "rows.parquet",
                given.spark or "local[2]",
            ]
            printed = subprocess.run(command, capture_output=True, check=True, cwd=folder).stdout
            print("Tumult Analytics", json.loads(printed.splitlines()[-1]))


if __name__ == "__main__":
    main()
