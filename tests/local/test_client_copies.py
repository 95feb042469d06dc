"""A client's file that is put back from a copy gains no allowance, and draws no answer afresh."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from tierce import BudgetError, InputError
from tierce.local import Client, Protocol

pytestmark = pytest.mark.usefixtures("system_entropy")
RAPPOR = Protocol("rappor", epsilon=1)


def remembered(path):
    with closing(sqlite3.connect(path)) as database:
        return database.execute("SELECT trait, answer FROM topics, answers").fetchall()


def test_what_was_spent_and_remembered_outlasts_the_file(tmp_path):
    client = Client(path := tmp_path / "client", daily_epsilon=2)
    shutil.copy(path, tmp_path / "older")
    client.report(RAPPOR, "cat")
    first = remembered(path)
    shutil.copy(tmp_path / "older", path)
    client.report(RAPPOR, "cat")
    assert remembered(path) == first
    shutil.copy(tmp_path / "older", path)
    with pytest.raises(BudgetError):
        client.report(RAPPOR, "cat")


@pytest.mark.parametrize(
    "other",
    [
        Protocol("rappor", epsilon=1, lifetime_epsilon=7),
        Protocol("rr", epsilon=1, candidates=["cat", "dog"]),
    ],
)
def test_a_topics_terms_outlast_the_file(tmp_path, other):
    client = Client(path := tmp_path / "client", daily_epsilon=9)
    shutil.copy(path, tmp_path / "older")
    client.report(RAPPOR, "cat")
    shutil.copy(tmp_path / "older", path)
    with pytest.raises(InputError, match="other terms"):
        client.report(other, "cat")
    assert client.remaining == 8
    client.report(RAPPOR, "cat")
    client.report(Protocol("rappor", epsilon=2, topic="another"), "cat")


def test_a_lowered_allowance_outlasts_the_file(tmp_path):
    Client(path := tmp_path / "client", daily_epsilon=9)
    shutil.copy(path, tmp_path / "older")
    Client(path, daily_epsilon=2).report(RAPPOR, "cat")
    shutil.copy(tmp_path / "older", path)
    assert Client(path).remaining == 1
    assert Client(path, daily_epsilon=5).remaining == 4


def test_copies_of_an_unused_file_are_different_clients(tmp_path):
    Client(tmp_path / "unused", daily_epsilon=1)
    for name in "ab":
        Client(shutil.copy(tmp_path / "unused", tmp_path / name)).report(RAPPOR, "cat")
    assert remembered(tmp_path / "a") != remembered(tmp_path / "b")


@pytest.mark.parametrize("has_state", [True, False])
def test_clones_of_a_device_share_only_what_it_remembered(has_state, tmp_path, monkeypatch):
    image, device, clones = tmp_path / "image", tmp_path / "device", []
    device.mkdir()
    monkeypatch.setenv("XDG_STATE_HOME", str(device / ("state" if has_state else "client")))
    Client(device / "client", daily_epsilon=9).report(RAPPOR, "cat")
    before = set(remembered(device / "client"))
    device.rename(image)
    for _ in range(2):
        shutil.copytree(image, device)
        # Unlike most words, this one shares its bit with "cat" in no cohort.
        Client(device / "client").report(RAPPOR, "eel")
        clones.append(set(remembered(device / "client")))
        shutil.rmtree(device)
    assert clones[0] & clones[1] == before and len(clones[0] | clones[1]) == 3
