"""What only millions of rows would set off, with the limits lowered to meet a small table."""

import random
import tempfile
from datetime import datetime

import numpy as np
import pyarrow as pa
import pytest

import tierce
from tierce._backends.duck import histograms, spill_cache
from tierce._features.synthesis import spreading
from tierce._io.intake import spool
from tierce._privacy.noise import entropy

from helpers.small_tables import category, integer

COLUMNS = {"age": integer(0, 9), "sex": category("F", "M"), "pet": {}, "size": integer(0, 4)}
BY_ROW = {"unit": False, "columns": COLUMNS}
BY_PERSON = {"unit": {"column": "id", "max_rows": 2}, "columns": COLUMNS}
pytestmark = pytest.mark.filterwarnings("ignore::tierce.DataWarning")


def people(rows=3000):
    chance = np.random.default_rng(0)
    age = chance.integers(0, 10, rows)
    return pa.table(
        {
            "id": chance.integers(0, rows // 2, rows),
            "age": age,
            "sex": np.where(chance.random(rows) < age / 10, "F", "M"),
            "pet": chance.choice(["cat", "dog"], rows),
            "size": age // 3 + chance.integers(0, 2, rows),
        }
    )


def synthesis(schema):
    return tierce.synthesize(people(), schema=schema, epsilon=5, rows=50).to_arrow()


def query(schema):
    sql = "SELECT sex, COUNT(*), AVG(age) FROM data GROUP BY sex"
    return tierce.query(sql, people(), schema=schema, epsilon=1).rows


@pytest.mark.parametrize("schema", [BY_ROW, BY_PERSON], ids=["row", "person"])
@pytest.mark.parametrize("job", [synthesis, query])
def test_rows_on_disk_give_the_same_release_and_leave_no_file(job, schema, tmp_path, monkeypatch):
    monkeypatch.setattr(entropy, "random_bytes", random.Random(0).randbytes)
    in_memory = job(schema)
    monkeypatch.setattr(entropy, "random_bytes", random.Random(0).randbytes)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(spool, "_HELD_BYTES", 0)
    monkeypatch.setattr(spill_cache, "_HELD_BYTES", 0)
    monkeypatch.setattr(histograms, "_BLOCK_ROWS", 700)
    assert job(schema) == in_memory
    assert not list(tmp_path.iterdir())


def test_a_disk_with_no_room_names_the_fix(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    monkeypatch.setattr(spool, "_HELD_BYTES", 0)
    with pytest.raises(tierce.InputError, match="TMPDIR"):
        query(BY_PERSON)


@pytest.mark.parametrize("held", [0, 1 << 30], ids=["disk", "memory"])
def test_the_first_and_last_moments_fail_no_job_wherever_they_are_held(held, tmp_path, monkeypatch):
    monkeypatch.setattr(spool, "_HELD_BYTES", held)
    first, last = datetime.min, datetime(9999, 12, 31)
    rows = pa.table({"id": [1, 1, 1, 2, 2, 2], "at": [first] * 3 + [last] * 3})
    schema = BY_PERSON | {"columns": {"at": {"type": "datetime", "min": first, "max": last}}}
    sql = "SELECT COUNT(*) AS n FROM data WHERE year(at) IN (1, 9999)"
    assert round(tierce.query(sql, rows, schema=schema, epsilon=1e6).rows[0]["n"]) == 6
    (vault := tierce.Vault(tmp_path)).add("data", rows, schema=schema, epsilon=1)
    assert len(vault.synthesize("data", epsilon=1, rows=5)) == 5


def test_rows_left_by_a_killed_add_go_at_the_next(tmp_path):
    (left := tmp_path / "tables" / ".old.parquet.0123abcd.tmp").parent.mkdir()
    left.touch()
    tierce.Vault(tmp_path).add("t", people(), schema=BY_PERSON, epsilon=1)
    assert [path.name for path in left.parent.iterdir()] == ["t.parquet"]


@pytest.mark.usefixtures("in_rounds")
def test_a_long_release_follows_the_same_model_as_a_short_one(monkeypatch):
    def shares(model):
        rows = model.sample(100_000).to_pandas()
        return rows.value_counts(normalize=True)

    def distance(a, b):
        return a.sub(b, fill_value=0).abs().sum()

    schema = BY_ROW
    model, other = (tierce.synthesize(people(), schema=schema, epsilon=5).model for _ in range(2))
    balanced = shares(model)
    monkeypatch.setattr(spreading, "MOST_BALANCED_ROWS", 0)
    assert distance(shares(model), balanced) < 0.02 < distance(shares(other), balanced)
