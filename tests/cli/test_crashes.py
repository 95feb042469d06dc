"""kill -9 at each step of a release from a vault."""

import json
import os

import pytest

import tierce

from helpers.forked_processes import python
from helpers.small_tables import PEOPLE_CSV, PEOPLE_TOML

# The steps are each ledger statement, each read of rows, and each sync, rename and removal.
KILLER = """
import os, signal, sqlite3, sys
from tierce._cli import main
from tierce._backends.duck.source_rows import SourceRows

left = int(sys.argv.pop(1))

def step(*_):
    global left
    left -= 1
    if left == 0:
        os.kill(os.getpid(), signal.SIGKILL)

def before(real, note=None):
    def call(*args, **kwargs):
        if note:
            print(note, flush=True)
        step()
        return real(*args, **kwargs)
    return call

def connect(*args, real=sqlite3.connect, **kwargs):
    database = real(*args, **kwargs)
    writing = []
    def trace(sql):
        writing.extend(["INSERT"] * sql.startswith("INSERT"))
        if writing:
            step()
    database.set_trace_callback(trace)
    return database

sqlite3.connect = connect
os.fsync, os.replace = before(os.fsync), before(os.replace)
SourceRows.bounded = before(SourceRows.bounded, "read")
main()
"""


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_no_kill_leaves_an_output_without_its_charge_or_its_label(tmp_path):
    (tmp_path / "people.csv").write_text(PEOPLE_CSV)
    (tmp_path / "people.toml").write_text(PEOPLE_TOML)
    states = set()
    for step in range(1, 40):
        folder = tmp_path / str(step)
        vault = tierce.Vault(folder / "v")
        vault.add("p", tmp_path / "people.csv", schema=tmp_path / "people.toml", epsilon=1)
        arguments = f"{step} synth p --vault v --epsilon 1 --rows 99 -o out.csv".split()
        done = python("-c", KILLER, *arguments, cwd=folder)
        charges = vault.budget("p")["charges"]
        traces = [*folder.glob("*out.csv*"), *(folder / "v" / "models").iterdir()]
        assert charges or not (traces or "read" in done.stdout)
        if written := (folder / "out.csv").exists():
            assert len((folder / "out.csv").read_text().splitlines()) == 100
            assert json.loads((folder / "out.csv.label.json").read_text())["id"] == charges[0]["id"]
        states.add((done.returncode, len(charges), written))
        if done.returncode == 0:
            break
    assert states == {(-9, 0, False), (-9, 1, False), (-9, 1, True), (0, 1, True)}
