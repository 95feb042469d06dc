"""A table of format 1 is rewritten in groups, and loses neither a row nor a stored answer."""

import errno
import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tierce
from tierce._io.intake import spool, unit_groups
from tierce._server.served_vault import ServedVault
from tierce._vault.catalogue import Catalogue

RELEASED = Path(__file__).parents[1] / "released" / "0.1.0" / "vault"
COLUMNS = {
    "row": ({"type": "integer", "min": 0, "max": 9}, [0, 5, None]),
    "is first": ({"type": "boolean"}, [True, False, None]),
    "pet": ({"type": "category"}, ["cat", "dog", None]),
    "pay": ({"type": "number"}, [0.5, -1.0, None]),
    "day": ({"type": "date"}, [date(2020, 1, 1), None]),
    "time": ({"type": "datetime"}, [datetime(2020, 1, 1, 1, 1, 1), None]),
}
PEOPLE = "SELECT COUNT(DISTINCT id) AS n FROM t"


@pytest.fixture(autouse=True)
def many_runs_and_groups(monkeypatch):
    monkeypatch.setattr(unit_groups, "_RUN_BYTES", 10_000)
    monkeypatch.setattr(unit_groups, "_PART_BYTES", 500_000)
    monkeypatch.setattr(spool, "_GROUP_ROWS", 200)


def in_format_1(folder, count):
    """Gives the vault, and its table's rows. Their units take turns."""
    draw = np.random.default_rng(0)
    columns = {
        name: pa.array(values).take(draw.integers(len(values), size=count))
        for name, (_, values) in COLUMNS.items()
    }
    rows = pa.table({"id": pa.array([f"p{at % 500}" for at in range(count)], "str"), **columns})
    schema = {name: facts | {"nullable": True} for name, (facts, _) in COLUMNS.items()}
    schema["pet"] |= {"nullable": False}
    unit = {"column": "id", "max_rows": 1000}
    vault, path = tierce.Vault(folder), folder / "tables" / "t.parquet"
    whole = pa.table({"id": ["p"], **{name: values[:1] for name, (_, values) in COLUMNS.items()}})
    vault.add("t", whole, schema={"unit": unit, "columns": schema}, epsilon=1e8)
    record = json.loads(pq.read_schema(path).metadata[b"tierce"]) | {"format": 1}
    marked = rows.replace_schema_metadata({"tierce": json.dumps(record)})
    pq.write_table(marked, path, write_page_checksum=True)
    return vault, rows


def stored(folder, name="t"):
    catalogue = Catalogue(folder / "tables")
    with catalogue.opened(name) as entry:
        return entry, catalogue.as_in_source(name, entry)


@pytest.mark.parametrize("count", [0, 900, 140_000])
def test_a_job_regroups_its_table_and_every_row_stays(count, tmp_path):
    vault, rows = in_format_1(tmp_path, count)
    before, as_read = stored(tmp_path)
    blanks = vault.query("SELECT COUNT(*) AS n FROM t WHERE pet IS NULL", epsilon=1e7)
    assert blanks.rows[0]["n"] == pytest.approx(rows["pet"].null_count, abs=0.5)
    assert vault.query(PEOPLE, epsilon=1e7).rows[0]["n"] == min(count, 500)
    after, restored = stored(tmp_path)
    assert after.is_grouped and not before.is_grouped
    assert (after.version, after.schema, after.added_as) == (before.version, before.schema, 1)
    assert restored.schema.types == as_read.schema.types
    assert restored.to_pydict() == rows.to_pydict()


def test_jobs_at_once_regroup_it_once(tmp_path):
    _, rows = in_format_1(tmp_path, 5000)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(Catalogue(tmp_path / "tables").regroup, "tttt"))
    assert stored(tmp_path)[1].to_pydict() == rows.to_pydict()


def test_with_a_full_disk_it_stays_as_it_was_and_still_answers(tmp_path, monkeypatch):
    vault, _ = in_format_1(tmp_path, 900)
    before = (path := tmp_path / "tables" / "t.parquet").read_bytes()

    def fail(self):
        raise OSError(errno.ENOSPC, "")

    monkeypatch.setattr(spool.RowWriter, "finish", fail)
    with pytest.warns(match="t could not be upgraded.*No space left"):
        assert vault.query(PEOPLE, epsilon=1e7).rows[0]["n"] == 500
    assert path.read_bytes() == before and list(path.parent.glob("*parquet*")) == [path]


def test_a_dry_run_leaves_it_alone(tmp_path):
    vault, _ = in_format_1(tmp_path, 900)
    vault.query(PEOPLE, epsilon=1, dry_run=True)
    assert not stored(tmp_path)[0].is_grouped


@pytest.mark.skipif(os.name != "posix", reason="files have no numbered owner")
def test_another_users_table_stays_theirs(tmp_path, monkeypatch):
    _, user = in_format_1(tmp_path, 900), os.geteuid()
    monkeypatch.setattr(os, "geteuid", lambda: user + 1)
    Catalogue(tmp_path / "tables").regroup("t")
    assert not stored(tmp_path)[0].is_grouped


def test_a_server_regroups_the_tables_that_have_units(tmp_path):
    folder = shutil.copytree(RELEASED, tmp_path / "vault")
    vault, before = ServedVault(folder), stored(folder, "visits")[1]
    assert vault.regroup() == []
    assert [stored(folder, name)[0].is_grouped for name in vault.tables()] == [True, True, False]
    assert stored(folder, "visits")[1].to_pydict() == before.to_pydict()
