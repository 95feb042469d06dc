import json
import subprocess
import sys

import pytest

from support import PEOPLE_CSV, PEOPLE_TOML, tierce

ONE_OFF = "synth people.csv --schema people.toml"


@pytest.fixture
def run(tmp_path):
    (tmp_path / "people.csv").write_text(PEOPLE_CSV + "MARKER,F\n")
    (tmp_path / "people.toml").write_text(PEOPLE_TOML)
    return lambda command: tierce(*command.split(), cwd=tmp_path)


def test_synth_then_sample(run, tmp_path):
    done = run(f"{ONE_OFF} --epsilon 2 --rows 50 --important age,sex --save-model m.json -o a.csv")
    assert (done.returncode, done.stdout) == (0, "")
    assert "Confidential note: age: no readable integer in 1 cell (line 402)" in done.stderr
    assert "Synthetic table: 50 rows" in done.stderr
    assert len((tmp_path / "a.csv").read_text().splitlines()) == 51
    again = run("sample m.json --rows 7 -o b.csv --json")
    assert json.loads(again.stdout) == json.loads((tmp_path / "a.csv.label.json").read_text())
    assert len((tmp_path / "b.csv").read_text().splitlines()) == 8


def test_a_vault_refuses_past_its_cap_with_status_3(run, tmp_path):
    assert run("add p people.csv --schema people.toml --vault v --epsilon 1.5").returncode == 0
    first, second = (run(f"synth p --vault v --epsilon 1 -o {name}.csv") for name in "ab")
    assert (first.returncode, second.returncode) == (0, 3)
    assert "Confidential" not in first.stderr
    assert not (tmp_path / "b.csv").exists()
    assert run("synth p --vault v --epsilon 0.1 -o absent/c.csv").returncode == 2
    report = json.loads(run("budget p --vault v --json").stdout)
    assert (report["spent"]["epsilon"], len(report["charges"])) == (1, 1)
    assert "remaining  epsilon 0.5" in run("budget p --vault v").stdout


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"{ONE_OFF} -o out.csv", "either epsilon"),
        (f"{ONE_OFF} --epsilon nan -o out.csv", "epsilon must be"),
        (f"{ONE_OFF} --epsilon 1 --delta 1 -o out.csv", "delta must be"),
        (f"{ONE_OFF} --epsilon 1 -o out.doc", "End it in .csv"),
        (f"{ONE_OFF} --epsilon 1 -o people.csv", "would be overwritten"),
        (f"{ONE_OFF} --vault v --epsilon 1 -o out.csv", "either --schema"),
        ("synth absent.csv --schema people.toml --epsilon 1 -o out.csv", "Cannot read absent.csv"),
        ("synth people.csv --schema people.csv --epsilon 1 -o out.csv", "not valid TOML"),
        ("sample people.csv -o out.csv", "not a model"),
        ("budget p --vault absent", "no table named p"),
        ("demo -o .", "would overwrite"),
    ],
)
def test_bad_input_gives_status_2_a_cause_and_no_output(run, tmp_path, command, message):
    done = run(command)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
    assert "Traceback" not in done.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["people.csv", "people.toml"]


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "tierce", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "synth" in done.stdout
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert not loaded & {"numpy", "numba", "duckdb", "pyarrow", "pydantic"}
