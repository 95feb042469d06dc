"""Bytes that change on disk stop a job, whichever engine reads them. They never give an answer."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tierce
from tierce._server.served_vault import ServedVault

ROWS = 3000
NUMBER = {"type": "number", "min": 0, "max": 1, "nullable": False}
JOBS = {
    "a sum": lambda v: v.query("SELECT SUM(x) FROM t", epsilon=1),
    "a median": lambda v: v.query("SELECT MEDIAN(x) FROM t", epsilon=1),
    "a join": lambda v: v.query("SELECT SUM(a.x) FROM t a JOIN t b USING (id)", epsilon=1),
    "a fit": lambda v: v.regress("t", "x ~ y", epsilon=1),
    "a synthesis": lambda v: v.synthesize("t", method="mst", epsilon=1),
}


def rows():
    x, y = np.random.default_rng(0).random((2, ROWS))
    return pa.table({"id": [f"p{at}" for at in range(ROWS)], "x": x, "y": y})


def damage(path):
    """Zeroes some values of `x`, in a way that leaves its pages readable."""
    group = pq.read_metadata(path).row_group(0)
    (x,) = (c for c in map(group.column, range(group.num_columns)) if c.path_in_schema == "x")
    with path.open("r+b") as file:
        file.seek(x.dictionary_page_offset + 1000)
        file.write(bytes(8000))
    assert pq.read_table(path)["x"].to_pylist().count(0) > 900


def damage_header(path, name="x"):
    """No checksum covers a page's type, and Arrow skips a page of a type that it does not know."""
    group, data = pq.read_metadata(path).row_group(0), bytearray(path.read_bytes())
    (x,) = (c for c in map(group.column, range(group.num_columns)) if c.path_in_schema == name)
    data[x.data_page_offset + 1] ^= 16
    path.write_bytes(data)
    assert len(pq.ParquetFile(path).read([name])) < ROWS


def vault_of(folder, unit):
    vault, schema = tierce.Vault(folder), {"unit": unit, "columns": {"x": NUMBER, "y": NUMBER}}
    vault.add("t", rows() if unit else rows().drop_columns("id"), schema=schema, epsilon=100)
    return vault, folder / "tables" / "t.parquet"


@pytest.mark.parametrize(
    ("job", "has_unit"),
    [(job, has) for job in JOBS for has in (True, False) if has or job != "a join"],
)
@pytest.mark.parametrize("harm", [damage, damage_header])
def test_a_job_gives_no_answer_from_a_damaged_page(job, has_unit, harm, tmp_path):
    vault, path = vault_of(tmp_path, has_unit and {"column": "id", "max_rows": 1})
    harm(path)
    with pytest.raises(tierce.TierceError, match="could not be read"):
        JOBS[job](vault)


def test_a_damaged_table_of_format_1_is_found_as_it_is_regrouped(tmp_path):
    vault, path = vault_of(tmp_path, {"column": "id", "max_rows": 1})
    record = json.loads(pq.read_schema(path).metadata[b"tierce"]) | {"format": 1}
    old = rows().replace_schema_metadata({"tierce": json.dumps(record)})
    pq.write_table(old, path, write_page_checksum=True)
    damage(path)
    with pytest.raises(tierce.InputError, match="The rows of t are missing or damaged"):
        JOBS["a sum"](vault)
    assert vault.budget("t")["remaining"]["epsilon"] == 100
    assert "damaged" in ServedVault(tmp_path).regroup()[0]


def test_a_damaged_network_is_found_before_the_charge(tmp_path):
    vault, edges = tierce.Vault(tmp_path), {"source": range(500), "target": range(1, 501)}
    vault.add("t", pa.table(edges), epsilon=9, schema={"unit": False})
    with (tmp_path / "tables" / "t.parquet").open("r+b") as file:
        file.seek(100)
        file.write(b"\xff" * 300)
    with pytest.raises(tierce.InputError, match="The rows of t are damaged"):
        vault.network("t", statistics=["edges"], epsilon=1)
    assert vault.budget("t")["remaining"]["epsilon"] == 9


def test_a_linked_tables_ids_are_not_checked_against_damaged_ones(tmp_path):
    vault, path = vault_of(tmp_path, unit := {"column": "id", "max_rows": 1})
    damage_header(path, "id")
    with pytest.raises(tierce.InputError, match="The rows of t are missing or damaged"):
        vault.add("u", rows(), schema={"unit": unit}, linked_to="t")


def test_a_damaged_public_table_is_named(tmp_path):
    vault, _ = vault_of(tmp_path, False)
    vault.add("p", rows().select(["x"]), public=True)
    damage_header(tmp_path / "tables" / "p.parquet")
    with pytest.raises(tierce.InputError, match="The rows of p are missing or damaged"):
        vault.query("SELECT COUNT(*) FROM t JOIN p USING (x)", epsilon=1)


def test_a_source_with_checksums_is_held_to_them(tmp_path):
    pq.write_table(rows().select(["x"]), path := tmp_path / "t.parquet", write_page_checksum=True)
    damage(path)
    with pytest.raises(tierce.InputError, match="not a readable Parquet file"):
        tierce.query("SELECT SUM(x) FROM data", path, epsilon=1)
