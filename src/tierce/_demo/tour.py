"""The demo's steps, and its comparison of the two tables."""

import shlex
import sys
from importlib import resources
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.csv

from tierce._api.synthesize import synthesize
from tierce._demo.population import make_population
from tierce._files import atomically, write_text
from tierce.errors import InputError

PEOPLE = 30_000
_MARK = "# Public facts about the made-up population."
_QUESTIONS = {
    "Mean age": "avg(age)",
    "Married, of adults (%)": "100 * avg((marital_status = 'married')::int) FILTER (age >= 18)",
    "Median income with a degree": "median(income) FILTER (education = 'degree')",
    "Median income without one": "median(income) FILTER (education <> 'degree')",
    "Weekly hours worked, women": "avg(hours_worked) FILTER (sex = 'F')",
    "Weekly hours worked, men": "avg(hours_worked) FILTER (sex = 'M')",
    "Diabetes under 65 (%)": "100 * avg(diabetes::int) FILTER (age < 65)",
    "Diabetes from 65 (%)": "100 * avg(diabetes::int) FILTER (age >= 65)",
    "Correlation of age and systolic": "corr(age, systolic)",
}


def run_tour(folder: Path) -> None:
    source, schema, out = (folder / name for name in ("people.csv", "people.toml", "synthetic.csv"))
    _prepare(folder, schema, [source, schema, out])
    population = make_population(PEOPLE)
    write_text(schema, resources.files(__package__).joinpath("schema.toml").read_text("utf-8"))
    with atomically(source) as draft:
        pyarrow.csv.write_csv(population, draft)
    command = ["tierce", "synth", source, "--schema", schema, "--epsilon", 1, "-o", out]
    print(
        f"Made up {PEOPLE:,} people to stand in for a confidential table. Now running:\n\n"
        f"  {shlex.join(map(str, command))}\n",
        file=sys.stderr,
    )
    release = synthesize(source, schema=schema, epsilon=1, progress=True)
    release.write(out)
    print(f"{release.summary()}\n", file=sys.stderr)

    print(f"{'':34}{'real':>12}{'synthetic':>12}")
    answers = _answers(population), _answers(release.to_arrow())
    for question, real, synthetic in zip(_QUESTIONS, *answers, strict=True):
        spec = f"12,.{0 if real > 1000 else 1 if real > 1 else 2}f"
        print(f"{question:34}{real:{spec}}{synthetic:{spec}}")
    print(f"\nYou could publish {out} and its label, {out}.label.json.", file=sys.stderr)


def _prepare(folder: Path, schema: Path, files: list[Path]) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        is_ours = schema.exists() and schema.read_bytes().startswith(_MARK.encode())
    except OSError as error:
        raise InputError(f"Cannot use the folder {folder}: {error.strerror}.") from None
    if not is_ours and (taken := [path for path in files if path.exists()]):
        raise InputError(f"The demo would overwrite {taken[0]}. Give another folder with -o.")


def _answers(people: pa.Table) -> tuple[float, ...]:
    with duckdb.connect() as database:
        return database.from_arrow(people).aggregate(", ".join(_QUESTIONS.values())).fetchall()[0]
