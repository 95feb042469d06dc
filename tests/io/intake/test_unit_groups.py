"""A vault keeps each unit's rows together, however many runs and buckets it takes."""

import random
from datetime import date, datetime
from itertools import groupby

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tierce
from tierce import DataWarning, InputError
from tierce._io.intake import raw, spool, unit_groups
from tierce._schema.schema import load_schema
from tierce._vault.catalogue import Catalogue
from tierce._vault.sources import conformer_of

from helpers.intake import read_table

ROWS = 900
UNIT = {"column": "id", "max_rows": ROWS}
# Their names are those of the grouping's own columns, or could be taken for paths.
COLUMNS = {
    "Row": ({"type": "integer", "min": 0, "max": 99, "clamp": True}, [0, 5, 500, None]),
    "is first": ({"type": "boolean"}, [True, False, None]),
    "spelling": ({"type": "category", "values": ["a", "b", "unused"]}, ["a", "b", None]),
    "place": ({"type": "category"}, ["x", "y", None]),
    "pay.net": ({"type": "number"}, [0.5, -1.0, None]),
    "day": ({"type": "date"}, [date(2020, 1, 1), None]),
    "time": ({"type": "datetime"}, [datetime(2020, 1, 1, 1, 1, 1), None]),
}
SCHEMA = {
    "unit": UNIT,
    "columns": {name: facts | {"nullable": True} for name, (facts, _) in COLUMNS.items()},
}
IDS = {
    "close integers": range(-100, 100, 3),
    "far integers": [-(2**63), 2**63 - 1, *range(1, 2**62, 2**55)],
    "unsigned": pa.array([2**64 - 1, *range(100, 200)], pa.uint64()),
    "texts": [f"P{n}" * (n % 7 + 1) for n in range(200)],
    "padded": [f"{n:05}" for n in range(1, 200)],
    "long texts": ["x" * 300 + str(n) for n in range(50)] + [f"{n}" + "é" * 200 for n in range(50)],
    "one huge unit": [5] * 900 + list(range(100, 200)),
}


@pytest.fixture(autouse=True)
def many_runs_and_groups(monkeypatch):
    monkeypatch.setattr(raw, "BATCH_CELLS", 500)
    monkeypatch.setattr(unit_groups, "_RUN_BYTES", 10_000)
    monkeypatch.setattr(unit_groups, "_PART_BYTES", 5_000)
    monkeypatch.setattr(spool, "_GROUP_ROWS", 200)


def table_of(ids):
    draw, ids = random.Random(0), pa.array(ids)
    columns = {name: draw.choices(values, k=ROWS) for name, (_, values) in COLUMNS.items()}
    return pa.table({"id": ids.take(draw.choices(range(len(ids)), k=ROWS)), **columns})


def check_layout(parts):
    """Gives the ids in the order of their runs of rows."""
    runs = []
    for part in parts:
        rows = zip(part["id"].to_pylist(), *(c.to_pylist() for c in part.columns[-2:]), strict=True)
        for id, own in groupby(rows, lambda row: row[0]):
            _, places, marks = zip(*own, strict=True)
            assert list(marks) == [id and at == 0 for at in range(len(marks))]
            assert id is None or list(places) == sorted(places)
            runs += [id] * (id is not None)
    assert len(runs) == len(set(runs))
    return runs


@pytest.mark.filterwarnings("ignore::tierce.DataWarning")
@pytest.mark.parametrize("kind", IDS)
def test_a_vault_holds_the_rows_of_plain_intake_with_each_unit_in_one_row_group(kind, tmp_path):
    table = table_of(IDS[kind])
    plain = read_table(table, SCHEMA).rows
    tierce.Vault(tmp_path).add("t", table, schema=SCHEMA, epsilon=1)
    catalogue = Catalogue(tmp_path / "tables")
    with catalogue.opened("t") as entry:
        parts = list(map(entry.file.read_row_group, range(entry.file.num_row_groups)))
        restored = catalogue.as_in_source("t", entry)
    assert len(parts) > 1
    assert set(check_layout(parts)) == set(plain["id"].to_pylist())
    assert restored.schema.types[:-1] == plain.schema.types[:-1]  # Parquet has no time in seconds
    assert restored.to_pydict() == plain.to_pydict() | {"Row": table["Row"].to_pylist()}


@pytest.mark.parametrize("ids", [[None, 3, -9, 4], [None, "c", "-9", "d"], [None]], ids=str)
def test_rows_with_no_id_are_in_no_unit(ids):
    table, parts = table_of(ids), []
    schema = load_schema(SCHEMA | {"missing": ["-9"]})
    found = conformer_of(table, schema, compact=True, in_groups=True).read(parts.append)
    assert sorted(check_layout(parts)) == list(map(str, ids[1::2]))
    assert sum(map(len, parts)) == ROWS
    assert any("Every row must name its unit" in each.text for each in found)


def test_a_folder_may_store_an_id_as_a_number_and_as_a_text(tmp_path):
    numbers, parts = table_of(range(100, 200)), []
    pq.write_table(numbers, tmp_path / "a.parquet")
    pq.write_table(table_of(list(map(str, range(100, 200)))), tmp_path / "b.parquet")
    conformer_of(tmp_path, load_schema(SCHEMA), in_groups=True).read(parts.append)
    assert len(check_layout(parts)) == len(set(numbers["id"].to_pylist()))


def add_ids(ids, folder, **unit):
    schema = {"unit": UNIT | unit, "columns": {"x": {"type": "integer"}}}
    tierce.Vault(folder).add("t", pa.table({"id": ids, "x": [1] * len(ids)}), schema=schema, rho=1)


@pytest.mark.parametrize(("one", "other"), [("p7", "P7"), ("7", "007")])
def test_spellings_clash_across_runs_and_buckets(one, other, tmp_path):
    ids = [f"p{n}" for n in range(100, 1000)]
    ids[1], ids[500], ids[800], ids[850] = one, one, other, other
    with pytest.raises(InputError, match=r"2 ids \(rows 2, 801\) differ from another"):
        add_ids(ids, tmp_path)


def test_units_and_placeholders_are_counted_across_parts(tmp_path):
    ids = [*range(100, 700)] * 2 + [100, 100, 101]
    with pytest.warns(DataWarning, match=r"2 of 600 units have more .* so 3 rows are left out"):
        add_ids(ids, tmp_path, max_rows=2)
    with pytest.raises(InputError, match="13 rows share an id that seems to stand for nobody"):
        add_ids([-1] * 7 + ids + [-1] * 6, tmp_path)
