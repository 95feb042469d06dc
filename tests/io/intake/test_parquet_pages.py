"""However a Parquet file stores its columns, each cell is read as it would be on its own."""

import math
import random
from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tierce._io.intake import raw
from tierce._io.intake.cells import CellReader, Fit
from tierce._schema.schema import load_schema
from tierce._schema.spellings import AmbiguousError
from tierce._vault.sources import conformer_of

ROWS = 3000
TOWNS = {"type": "category", "values": ["a", "b", "Cc"]}
CODES = {"type": "category", "values": {"1": "yes", "02": "no", "7": "x", "007": "y", "9": "z"}}
AGES = {"type": "integer", "min": 1, "max": 99, "clamp": True}
PAY = {"type": "number", "min": -5, "max": 1000, "clamp": True}
DAYS = {"type": "date", "min": date(2020, 1, 1), "max": date(2020, 12, 31)}
TIMES = {"type": "datetime", "min": datetime(2020, 1, 1), "max": datetime(2020, 12, 31)}
FLOATS = [1.0, 2.5, -0.0, -19.0, 1e9, math.nan, math.inf, 1e308]
MOMENTS = [datetime(2020, 3, 1, 1, 2, 3, 4), datetime(1969, 12, 31, 23), datetime(2021, 1, 1)]
COLUMNS = {
    "town": (TOWNS, pa.string(), ["a", "b", "Cc", "cc ", "unlisted", "N", ""]),
    "town_bytes": (TOWNS, pa.binary(), [b"a", b"b", b"\xff"]),
    "many": ({**TOWNS, "values": list(map(str, range(300)))}, pa.int16(), range(-20, 320)),
    "code": (CODES, pa.int64(), [1, 2, 3, 7, 9]),
    "code_with_gap": (CODES, pa.uint8(), [1, 2, 4]),
    "code_far_apart": (CODES, pa.int32(), [1, 2, -19, 2**31 - 1]),
    "code_float": (CODES, pa.float64(), [*FLOATS, 2.0, 7.0]),
    "open": ({"type": "category"}, pa.string(), ["x", " y", "007", "N"]),
    "age": (AGES, pa.int64(), [1, 50, 99, 0, 100, -19, 2**63 - 1, -(2**63)]),
    "age_inside": (AGES, pa.int32(), [1, 50, 99]),
    "age_float": (AGES, pa.float64(), FLOATS),
    "age_text": (AGES, pa.string(), ["5", "500", "old", "2.5"]),
    "wide": ({**AGES, "max": 2**31}, pa.uint64(), [1, 2**31, 2**64 - 1]),
    "pay": (PAY, pa.float64(), FLOATS),
    "pay_inside": (PAY, pa.float64(), [0.0, 0.1, 1000.0]),
    "pay_single": (PAY, pa.float32(), [0.5, 2000.0, math.nan]),
    "pay_decimal": (PAY, pa.decimal128(9, 2), [Decimal("0.10"), Decimal("5000.00")]),
    "day": (DAYS, pa.date32(), [moment.date() for moment in MOMENTS]),
    "day_of_time": (DAYS, pa.timestamp("us"), MOMENTS),
    "time": (TIMES, pa.timestamp("us"), MOMENTS),
}
SCHEMA = load_schema(
    {
        "unit": False,
        "missing": ["N", "-19"],
        "records_only": True,
        "columns": {name: column for name, (column, _, _) in COLUMNS.items()},
    }
)


@pytest.fixture(scope="module")
def table():
    """Each value first comes at a random row, and the top rows have no null."""
    draw, columns = random.Random(0), {}
    for name, (_, kind, values) in COLUMNS.items():
        cells = draw.choices(values[:2], k=ROWS // 2)
        columns[name] = pa.array(cells + draw.choices([*values, None], k=ROWS // 2), kind)
    return pa.table(columns)


@pytest.fixture(scope="module")
def expected(table):
    """For each column, the rule's value and fit of each cell."""

    def reading(reader, cell):
        try:
            return reader.read(cell)
        except AmbiguousError:
            return None, Fit.AMBIGUOUS

    readers = {name: CellReader(column, SCHEMA) for name, column in SCHEMA.columns.items()}
    return {n: [reading(readers[n], cell) for cell in table[n].to_pylist()] for n in readers}


def taken_in(source, **options):
    conformer, parts = conformer_of(source, SCHEMA, **options), []
    found = conformer.read(parts.append)
    (rows := pa.concat_tables(parts)).validate(full=True)
    return rows, found


@pytest.mark.parametrize("compact", [False, True])
@pytest.mark.parametrize(
    "layout",
    [
        {},
        {"use_dictionary": False, "row_group_size": 1100},
        {"row_group_size": 1100, "data_page_size": 100, "data_page_version": "2.0"},
        {"dictionary_pagesize_limit": 30, "write_batch_size": 100},  # it falls back to plain pages
    ],
    ids=str,
)
def test_values_and_findings_are_those_of_each_cell_alone(
    table, expected, layout, compact, tmp_path, monkeypatch
):
    monkeypatch.setattr(raw, "BATCH_CELLS", 1500 * len(COLUMNS))
    pq.write_table(table, path := tmp_path / "t.parquet", **layout)
    rows, found = taken_in(path, compact=compact)
    for name, readings in expected.items():
        # By repr, which tells -0.0 from 0.0.
        assert repr(rows[name].to_pylist()) == repr([value for value, _ in readings]), name
        places = [[at for at, (_, fit) in enumerate(readings, 1) if fit is own] for own in Fit]
        tallies = [each.tally for each in found if each.column == name]
        assert sorted((tally.count, tally.places) for tally in tallies) == sorted(
            (len(own), own[:1000]) for own in places[1:] if own
        ), name


def test_compact_types_follow_the_schema_alone(table):
    rows, _ = taken_in(table, compact=True)
    assert rows.schema == taken_in(table[:0], compact=True)[0].schema
    assert [rows[name].type for name in ("age", "wide")] == [pa.int8(), pa.int64()]
    assert rows["many"].type == pa.dictionary(pa.int16(), pa.string())
    assert rows["town"].chunk(0).dictionary.to_pylist() == TOWNS["values"]


def test_clamping_leaves_the_frame_as_it_was(table):
    before = repr(table.to_pydict())
    taken_in(table)
    assert repr(table.to_pydict()) == before


def test_a_value_that_no_row_holds_is_not_found():
    facts = load_schema({"unit": False, "columns": {"x": {"type": "date", "nullable": True}}})
    values = ["unreadable", "1/2/2001", "2001-01-01", "44000"]

    def findings(cells):
        return conformer_of(pa.table({"x": cells}), facts).read(lambda rows: None)

    assert not findings(pa.DictionaryArray.from_arrays([2, None] * 200, values))
    cells = pa.DictionaryArray.from_arrays([2, 3, 1, None] * 100, values)
    assert findings(cells) == findings(cells.dictionary_decode()) != []
