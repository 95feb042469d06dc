"""A ledger in PostgreSQL: the move, copies of a vault, and a database that fails."""

import json
import os
import shutil
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from fractions import Fraction
from itertools import count
from urllib.parse import urlsplit

import pyarrow as pa
import pytest

from tierce import BudgetError, InputError, TierceError, Vault
from tierce._backends.duck.source_rows import SourceRows
from tierce._privacy.accounting.costs import Cost

from helpers.forked_processes import python
from helpers.postgres_cluster import (
    PASSWORD,
    cut_at_a_charges_commit,
    guarded,
    new_database,
    run_sql,
)
from helpers.small_tables import integer, tierce

ROWS = pa.table({"pid": range(50), "x": [1] * 50})
SCHEMA = {"unit": {"column": "pid", "max_rows": 1}, "columns": {"x": integer(0, 9)}}
COUNT = "SELECT COUNT(*) FROM t"
_ids = count()


def made(folder, cap=10):
    (vault := Vault(folder)).add("t", ROWS, schema=SCHEMA, epsilon=cap)
    return vault


def copied(vault, folder):
    return Vault(shutil.copytree(vault._path, folder))


def epsilon(amount):
    return Cost("epsilon", Fraction(amount))


def spend(vault, amount=1, user=None):
    account, id = vault._account("t"), f"{next(_ids):016x}"
    account.ledger.charge("t", account.terms, epsilon(amount), id=id, job="test", user=user)
    return id


def spent(vault):
    return vault.budget("t")["spent"]["epsilon"]


def ids_in(url):
    return sorted(id for (id,) in run_sql(url, "SELECT id FROM tierce_ledger.charges"))


def test_a_move_keeps_everything_and_no_password(postgres, tmp_path, monkeypatch):
    vault = made(tmp_path / "v")
    vault.add("u", ROWS, schema=SCHEMA, linked_to="t")
    for quota in (5, 2):
        vault._ledger.grant("t", "ann", epsilon(quota))
    spend(vault, "1/3", "ann")
    answer, before = vault.query(COUNT, epsilon=1), vault.budget("u")
    monkeypatch.setenv("PGPASSFILE", str(tmp_path / "none"))
    monkeypatch.delenv("PGPASSWORD", raising=False)
    done = tierce("move-ledger", guarded(postgres), "--vault", tmp_path / "v", "--json")
    assert json.loads(done.stdout) == {
        "ledger": guarded(postgres, None),
        "tables": ["t", "u"],
        "charges_added": 2,
        "overspent": [],
    }
    files = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert not any(PASSWORD.encode() in content for content in files)
    with pytest.raises(InputError, match="PGPASSWORD"):
        vault.query(COUNT, epsilon=2)
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    assert (vault.budget("u"), vault._ledger.quotas("t")) == (before, {"ann": epsilon(2)})
    assert vault.query(COUNT, epsilon=1).rows == answer.rows
    assert vault.query("SELECT COUNT(*) FROM u", epsilon=1).label["id"] in ids_in(postgres)
    assert vault.move_ledger(guarded(postgres, None))["charges_added"] == 0
    with closing(sqlite3.connect(tmp_path / "v" / "ledger.sqlite")) as file:
        # Code that knows nothing of moves refuses any format past 3.
        assert file.execute("PRAGMA user_version").fetchone()[0] > 3


def test_a_move_that_is_refused_leaves_the_vault_working(postgres, tmp_path):
    vault = made(tmp_path / "v")
    run_sql(postgres, f"ALTER DATABASE {urlsplit(postgres).path[1:]} OWNER TO postgres")
    for url, folder, words in [
        ("ledger.sqlite", "v", "not a PostgreSQL URL"),
        (f"{postgres}_misspelt", "v", "does not exist"),
        (guarded(postgres), "v", "permission denied"),
        (postgres, "misspelt", "no ledger to move"),
    ]:
        done = tierce("move-ledger", url, "--vault", tmp_path / folder)
        assert (done.returncode, words in done.stderr, PASSWORD in done.stderr) == (2, True, False)
    spend(vault)
    assert spent(vault) == 1


KILLER = """
import os, signal, sqlite3, sys, psycopg
from tierce._cli import main

point = sys.argv.pop(1)

def reach(here):
    if here == point:
        os.kill(os.getpid(), signal.SIGKILL)

def commit(self, real=psycopg.Connection.commit):
    reach("before commit")
    real(self)
    reach("after commit")

def connect(*args, real=sqlite3.connect, **kwargs):
    database = real(*args, **kwargs)
    database.set_trace_callback(lambda sql: reach(f"file's {sql}"))
    return database

psycopg.Connection.commit, sqlite3.connect = commit, connect
main()
"""


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_a_move_that_is_killed_can_be_run_again(postgres, tmp_path):
    vault = made(tmp_path)
    ids = [spend(vault)]
    for quota, point in enumerate(["before commit", "after commit", "file's COMMIT"]):
        done = python("-c", KILLER, point, "move-ledger", postgres, "--vault", tmp_path)
        assert done.returncode == -9
        ids.append(spend(vault))
        vault._ledger.grant("t", "ann", epsilon(5 - quota))
    assert vault.move_ledger(postgres)["charges_added"] == 1
    assert (ids_in(postgres), vault._ledger.quotas("t")) == (ids, {"ann": epsilon(3)})


def test_charges_made_during_a_move_are_all_kept(postgres, tmp_path):
    vault, ids, is_moved = made(tmp_path, cap=10**6), [], threading.Event()

    def go_on():
        while not is_moved.is_set():
            ids.append(spend(vault))
            time.sleep(0.002)
        ids.append(spend(vault))

    with ThreadPoolExecutor() as pool:
        spenders = [pool.submit(go_on) for _ in range(3)]
        done = tierce("move-ledger", postgres, "--vault", tmp_path, "--json")
        is_moved.set()
    assert [each.exception() for each in spenders] == [None] * 3
    assert 0 < json.loads(done.stdout)["charges_added"] < len(ids)
    assert ids_in(postgres) == sorted(ids)


def test_a_copy_that_went_its_own_way_adds_its_spending_once(postgres, tmp_path):
    first = made(tmp_path / "a")
    ids = [spend(first, 2)]
    second = copied(first, tmp_path / "b")
    ids += [spend(first, 5), spend(second, 5)]
    second.add("new", ROWS, schema=SCHEMA, epsilon=1)
    first._ledger.grant("t", "ann", epsilon(0))
    for user in ("ann", "bob"):
        second._ledger.grant("t", user, epsilon(4))
    first.move_ledger(postgres)
    done = tierce("move-ledger", postgres, "--vault", tmp_path / "b")
    assert "Tables: new, t\nCharges added: 1" in done.stdout
    assert "more than the cap on t" in done.stderr
    second.move_ledger(postgres)
    assert (ids_in(postgres), spent(first)) == (ids, 12)
    assert first._ledger.quotas("t") == {"ann": epsilon(0), "bob": epsilon(4)}
    with pytest.raises(BudgetError):
        spend(first, "1e-9")


def test_a_copy_that_had_moved_elsewhere_brings_its_charges(postgres, tmp_path):
    first = made(tmp_path / "a")
    second = copied(first, tmp_path / "b")
    first.move_ledger(postgres)
    second.move_ledger(new_database())
    ids = [spend(first), spend(second)]
    second.move_ledger(postgres)
    assert ids_in(postgres) == ids


def test_what_cannot_be_added_up_is_refused(postgres, tmp_path):
    first, unrelated = made(tmp_path / "a"), made(tmp_path / "b")
    at_odds = copied(first, tmp_path / "c")
    for vault, cap in ((first, 1), (at_odds, 2)):
        vault.add("new", ROWS, schema=SCHEMA, epsilon=cap)
    first.move_ledger(postgres)
    for vault, words in (
        (unrelated, "another vault's"),
        (at_odds, "differ on the total budget.* of new"),
    ):
        spend(vault)
        with pytest.raises(InputError, match=words):
            vault.move_ledger(postgres)
        spend(vault)
        assert (spent(vault), ids_in(postgres)) == (2, [])


def test_a_database_that_is_set_back_or_emptied_gives_no_budget_back(postgres, tmp_path):
    first = made(tmp_path / "a")
    first.move_ledger(postgres)
    second, name = copied(first, tmp_path / "b"), urlsplit(postgres).path[1:]
    ids, older = [spend(first)], new_database(f"TEMPLATE {name}")
    ids += [spend(first), spend(second)]
    admin = postgres.replace(name, "postgres")
    run_sql(admin, f"DROP DATABASE {name} WITH (FORCE)")
    run_sql(admin, f"ALTER DATABASE {urlsplit(older).path[1:]} RENAME TO {name}")
    for vault in (first, second):
        with pytest.raises(InputError, match="has lost charges"):
            spend(vault)
        vault.move_ledger(postgres)
    assert (ids_in(postgres), spent(first)) == (ids, 3)
    run_sql(postgres, "DROP SCHEMA tierce_ledger CASCADE")
    for attempt in (lambda: spend(first), lambda: first.move_ledger(postgres)):
        with pytest.raises(InputError, match="does not hold it"):
            attempt()


def test_the_database_is_append_only_and_versioned(postgres, tmp_path):
    import psycopg

    (vault := made(tmp_path)).move_ledger(postgres)
    for statement in [
        "DELETE FROM tierce_ledger.charges",
        "TRUNCATE tierce_ledger.charges",
        "UPDATE tierce_ledger.accounts SET amount = '99'",
        "UPDATE tierce_ledger.grants SET amount = '99'",
        "DELETE FROM tierce_ledger.links",
        "DELETE FROM tierce_ledger.origin",
        "DELETE FROM tierce_ledger.checkpoints",
        "UPDATE tierce_ledger.totals SET amount = '0'",
    ]:
        with pytest.raises(psycopg.Error, match="append-only"):
            run_sql(postgres, statement)
    run_sql(postgres, "INSERT INTO tierce_ledger.formats VALUES (99)")
    with pytest.raises(InputError, match="Upgrade"):
        spend(vault)


def test_a_race_is_safe_and_durable_whatever_the_servers_defaults(postgres, tmp_path):
    (vault := made(tmp_path / "v", cap=5)).move_ledger(postgres)
    name = urlsplit(postgres).path[1:]
    run_sql(
        postgres,
        f"""ALTER DATABASE {name} SET synchronous_commit = off;
        ALTER DATABASE {name} SET default_transaction_isolation = 'repeatable read';
        ALTER TABLE tierce_ledger.charges
            ADD synced text DEFAULT current_setting('synchronous_commit'),
            ADD slowly text DEFAULT pg_sleep(0.02)""",
    )
    copies = [copied(vault, tmp_path / str(n)) for n in range(16)]
    with ThreadPoolExecutor(16) as pool:
        errors = [each.exception() for each in [pool.submit(spend, copy) for copy in copies]]
    assert sum(isinstance(error, BudgetError) for error in errors) == 11
    assert run_sql(postgres, "SELECT synced FROM tierce_ledger.charges") == [("on",)] * 5


def test_a_server_that_does_not_sync_is_refused(postgres, tmp_path):
    def set_fsync(value):
        run_sql(postgres, f"ALTER SYSTEM SET fsync = {value}")
        run_sql(postgres, "SELECT pg_reload_conf()")
        while run_sql(postgres, "SHOW fsync") != [(value,)]:
            time.sleep(0.01)

    set_fsync("off")
    try:
        with pytest.raises(InputError, match="fsync is off"):
            made(tmp_path).move_ledger(postgres)
    finally:
        set_fsync("on")


@pytest.mark.parametrize("is_delivered", [False, True])
def test_a_connection_lost_in_a_charge_gives_no_answer(
    postgres, tmp_path, monkeypatch, is_delivered
):
    vault = made(tmp_path)
    monkeypatch.setattr(SourceRows, "bounded", lambda *_: pytest.fail("Rows were read."))
    with cut_at_a_charges_commit(postgres, is_delivered) as url:
        vault.move_ledger(url)
        for release in (vault.query, lambda _, **budget: vault.synthesize("t", **budget)):
            with pytest.raises(TierceError, match="No answer was made") as caught:
                release(COUNT, epsilon=1)
            assert not isinstance(caught.value, InputError | BudgetError)
        assert spent(vault) == 2 * is_delivered
    assert not list(tmp_path.rglob("*.json"))
