"""A job's command loads only what it needs."""

import pyarrow.parquet as pq
import pytest
from pyarrow import csv
from typer.main import get_command

from tierce import Vault
from tierce._cli import _app_for
from tierce._cli.commands import app

from helpers.forked_processes import python
from helpers.small_tables import PEOPLE_CSV, PEOPLE_TOML

THREE_QUERIES = """
import sys
from tierce._cli import main

sql = "SELECT sex, COUNT(*), AVG(age) FROM data GROUP BY sex"
files = [f"--data people.{ending} --schema people.toml" for ending in ("csv", "parquet")]
for source in ("--vault v", *files):
    sys.argv[1:] = ["query", sql, "--epsilon", "1", *source.split()]
    try:
        main()
    except SystemExit as end:
        assert not end.code
    print("Loaded:", *sys.modules, file=sys.stderr)
"""
UNNEEDED = {
    *(
        "duckdb",
        "fastapi",
        "jinja2",
        "matplotlib",
        "numba",
        "pandas",
        "polars",
        "psycopg",
        "pyspark",
    ),
    *("pyarrow.dataset", "rich", "scipy", "sklearn", "sqlglot.dialects.postgres"),
    *("tierce._cli.commands", "tierce._server", "tierce._steward"),
    *("tierce._client.calls", "tierce._features.marginals", "tierce._features.regression"),
}
UNNEEDED_IN_A_VAULT = {"numpy.random", "pyarrow.compute", "pyarrow.csv"}


def test_a_small_query_loads_no_library_that_it_does_not_use(tmp_path):
    source, schema = tmp_path / "people.csv", tmp_path / "people.toml"
    source.write_text(PEOPLE_CSV)
    schema.write_text(f"""rules = ["age >= 10 OR sex = 'F'"]\n{PEOPLE_TOML}""")
    pq.write_table(csv.read_csv(source), tmp_path / "people.parquet")
    Vault(tmp_path / "v").add("data", source, schema=schema, epsilon=1)
    done = python("-c", THREE_QUERIES, cwd=tmp_path, fresh=True)
    assert (done.returncode, done.stdout.count("AVG(age)")) == (0, 3), done.stderr
    in_a_vault, _, loaded = (set(each.split()) for each in done.stderr.split("Loaded:")[1:])
    assert not UNNEEDED_IN_A_VAULT & in_a_vault
    assert "sqlglot" in in_a_vault
    assert not UNNEEDED & loaded


@pytest.mark.parametrize("name", ["query", "topdown"])
def test_a_job_has_the_same_command_alone_as_among_the_others(name, capsys):
    alone = _app_for([name])
    assert list(get_command(alone).commands) == [name]
    helps = []
    for each in (alone, app):
        each([name, "--help"], prog_name="tierce", standalone_mode=False)
        helps.append(capsys.readouterr().out)
    assert helps[0] == helps[1]
    assert f"tierce {name}" in helps[0]
