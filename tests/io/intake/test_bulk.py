import math
import random
import subprocess
import sys
from collections import Counter
from datetime import date, datetime
from decimal import Decimal
from fractions import Fraction
from unittest.mock import patch
from uuid import UUID

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tierce import InputError
from tierce._io.intake import raw, readings
from tierce._io.intake.cells import CellReader, UnboundedReader
from tierce._io.intake.repeats import Repeats, as_table
from tierce._io.intake.sources import open_source
from tierce._io.intake.spool import Spool
from tierce._io.intake.table import conform
from tierce._rules.rulebook import Rulebook
from tierce._schema.schema import load_schema

WHOLE = [0, 1, -1, 7, -9, 10, 99, 100, 2**53 - 1, 2**53, 2**53 + 1, -(2**53) - 1, 2**62 + 1]
WHOLE += [2**63 - 1, -(2**63), 1 - 2**63, 2**63, 2**64 - 1]
FLOATS = [*map(float, WHOLE), -0.0, 0.5, 1.5, 2.5, -0.4, 1.1, 99.4, 99.5, 5e-324, 1e-7, 1e22]
FLOATS += [1e300, 1.1e300, 2**52 - 0.5, math.nan, math.inf, -math.inf]
FLOATS += [1.234, -123.456, 0.234, 1234.567, 1e-4, 9e-5, 1e10 - 0.5, 1e10 + 0.5]
NUMERALS = [*map(str, WHOLE + FLOATS), "007", "000", "-0", "+7", "7.", "7.00", "7,0", "-9.0", " 7"]
NUMERALS += ["1.234", "0.234", "1234.567", "1,234", "2,5", "1.10", "1E2", "7\n", "\uff17", "0x10"]
WORDS = ["", " ", "N", "n", " N", "N ", "N\x1f", "a b", "TRUE", "False", "-Infinity", "INF", "e"]
WORDS += ["u\u0308", "p007", "0a", "12e4", "1-2", "a\0", "\xa0a"]
DAYS = ["2000-02-29", "1900-02-29", "2001-04-31", "0000-01-01", "0001-01-01", "9999-12-31"]
DAYS += ["1970-01-01", "1969-12-31 23:59:59", "2020-01-01T00:00:01", "2001-01-01 24:00:00"]
DAYS += ["2001-01-01 00:00:60", "2001-01-01T00:00:00Z", "3/4/2001", "17/10/14", "1990-01-01"]
SECONDS = [0, -1, 86_399, 631_152_000, 1_577_836_800, -62_135_596_800, 253_402_300_800]
MISSING = ["N", "-9", "07", "0", "1.10", "1e2", "99,0", "inf", "True", str(2**53 + 1), "1e-7"]
MISSING += ["1970-01-01", "1969-12-31 23:59:59", "1970-01-01 00:00:00.000", "2020-01-01T00:00:01"]
CODES = ["0", "-0", "1", "7", "007", "7.0", "-9", "-1", "010", "1e2", "99.0", "N", "a b", "true"]
CODES += [str(2**53 + 1), "0.5"]


def arrays(kind, hard, any_cell):
    cell = st.none() | st.sampled_from(hard) | any_cell
    # Every hard value comes in every array, after those drawn.
    return st.lists(cell, max_size=12).map(lambda cells: pa.array(cells + hard, kind))


def integers(kind, near=WHOLE):
    low = 0 if pa.types.is_unsigned_integer(kind) else -(2 ** (kind.bit_width - 1))
    high = low + 2**kind.bit_width - 1
    return arrays(kind, [n for n in near if low <= n <= high], st.integers(low, high))


def moments(kind, ticks_a_day):
    near = [s * ticks_a_day // 86_400 + step for s in SECONDS for step in (-1, 0, 1)]
    ticks = integers(pa.int32() if kind == pa.date32() else pa.int64(), near)
    return ticks.map(lambda cells: cells.view(kind))


NUMBERS = st.one_of(
    *map(integers, (pa.int8(), pa.uint16(), pa.int64(), pa.uint64())),
    arrays(pa.float64(), FLOATS, st.floats()),
    arrays(pa.float32(), FLOATS, st.floats(width=32)),
    arrays(pa.bool_(), [True, False], st.none()),
)
MOMENTS = st.one_of(
    moments(pa.date32(), 1),
    moments(pa.date64(), 86_400_000),
    moments(pa.timestamp("s"), 86_400),
    moments(pa.timestamp("ms", "Asia/Tokyo"), 86_400 * 10**3),
    moments(pa.timestamp("ns"), 86_400 * 10**9),
)
TEXT = st.text("0019+-.,e Nt", max_size=6) | st.datetimes().map(lambda at: str(at)[:19])
TEXTS = st.one_of(
    arrays(kind, NUMERALS + WORDS + DAYS, TEXT) for kind in (pa.string(), pa.large_string())
)
BOUNDS = {
    "integer": [(0, 99), (-9, 2**53 + 1), (2**53 + 1, 2**62), (1 - 2**63, -(2**62) - 1)],
    "number": [(0, 99), (-0.4, 1.1), (2.0**53, 1e22)],
    "date": [(date(1990, 1, 1), date(2020, 1, 1)), (date.min, date(1969, 12, 31))],
    "datetime": [
        (datetime(1990, 1, 1), datetime(2020, 1, 1)),
        (datetime(1969, 12, 31, 23, 59, 59, 5), datetime(1990, 1, 1, 0, 0, 0, 5)),
    ],
}


@st.composite
def schemas(draw, kind):
    facts = {"missing": draw(st.lists(st.sampled_from(MISSING), max_size=5))}
    facts["decimal_mark"] = draw(st.sampled_from([None, ".", ","]))
    if kind == "unit":
        return facts | {"unit": {"column": "x", "max_rows": 1}, "columns": {"y": {}}}
    if kind == "listed":
        values = draw(st.lists(st.sampled_from(CODES), min_size=1, unique=True))
        labels = dict(zip(values, ["1", "-9", *(f"of {code}" for code in values)], strict=False))
        column = {"type": "category", "values": draw(st.sampled_from([values, labels]))}
        facts["missing"] = [text for text in facts["missing"] if text not in values]
        return facts | {"columns": {"x": column}}
    column = {"type": kind}
    if kind in BOUNDS:
        low, high = draw(st.sampled_from(BOUNDS[kind]))
        column |= {"min": draw(st.sampled_from([low, None]))}
        column |= {"max": draw(st.sampled_from([high, None]))}
    return facts | {"columns": {"x": column}}


def outcome(source, facts, reader=CellReader):
    schema = load_schema(facts)
    intake = conform(open_source(source, schema), Rulebook(schema), reader)
    intake.rows.validate(full=True)
    # By repr, which tells -0.0 from 0.0.
    return intake.rows.schema, repr(intake.rows.to_pydict()), intake.findings


def one_by_one(*arguments):
    with patch.object(readings, "settle", return_value=None):
        return outcome(*arguments)


@pytest.mark.parametrize(
    ("kind", "cells"),
    [
        *(
            pytest.param(kind, cells, id=f"{name} as {kind}")
            for kind in ("integer", "number", "category", "listed", "unit", "unknown")
            for name, cells in (("numbers", NUMBERS), ("texts", TEXTS))
        ),
        *(
            pytest.param(kind, cells, id=f"{name} as {kind}")
            for kind in ("date", "datetime")
            for name, cells in (("moments", MOMENTS), ("texts", TEXTS))
        ),
    ],
)
@settings(max_examples=30)
@given(data=st.data())
def test_cells_read_in_bulk_as_they_do_one_by_one(kind, cells, data):
    cells, facts = data.draw(cells), data.draw(schemas(kind))
    reader = data.draw(st.sampled_from([CellReader, UnboundedReader]))
    frame = pa.table({"x": cells, "y": pa.nulls(len(cells))})[data.draw(st.integers(0, 3)) :]
    assert outcome(frame, facts, reader) == one_by_one(frame, facts, reader)


@pytest.mark.parametrize(
    ("digits", "scale"), [(9, 2), (15, 3), (15, 0), (18, 4), (38, 0), (38, 18)]
)
def test_decimals_read_in_bulk_as_they_do_one_by_one(digits, scale):
    draw = random.Random(0)
    near = [int(Fraction(str(x)) * 10**scale) for x in FLOATS if math.isfinite(x)]
    units = [n + step for n in near for step in (-1, 0, 1) if abs(n) < 10**digits - 1]
    units += [draw.randrange(10 ** draw.randint(1, digits)) for _ in range(100)]
    cells = pa.array([0, None, *units], pa.decimal128(digits)).view(pa.decimal128(digits, scale))
    columns = {kind: {"type": kind} for kind in ("integer", "number", "category", "unknown")}
    columns["bounded"] = {"type": "integer", "min": 0, "max": 99}
    columns["listed"] = {"type": "category", "values": ["0", "1", "007", "10.00", "1.1"]}
    frame = pa.table(dict.fromkeys(columns, cells[1:]))
    facts = {"missing": ["-9", "2.5"], "columns": columns}
    assert outcome(frame, facts) == one_by_one(frame, facts)


def test_uuids_are_spelt_as_python_spells_them():
    draw = random.Random(0)
    ids = [None, *(UUID(int=draw.getrandbits(128)) for _ in range(9)), UUID(int=0), None]
    cells = pa.array([each and each.bytes for each in ids], pa.uuid())
    texts = pa.array([each and str(each) for each in ids])
    for rows in (slice(0), slice(None), slice(3, 7)):
        assert outcome(pa.table({"x": cells[rows]}), {"header": 1}) == outcome(
            pa.table({"x": texts[rows]}), {"header": 1}
        )


@pytest.mark.parametrize(
    ("kind", "cells"),
    [
        ("integer", [2**53 + 1, None, -5]),
        ("integer", [0.5, math.nan, None]),
        ("number", [0.1, 1e22]),
        ("number", [Decimal("0.10"), None]),
        ("number", [Decimal("123456.000000000000000001")]),
        ("unknown", [0.1, 1.234, None]),
        ("category", [Decimal(7)]),
        ("category", pa.array([bytes(range(16)), None], pa.uuid())),
        ("number", ["12", "-0.25", None]),
        ("date", [date(2000, 2, 29), None]),
        ("datetime", [datetime(1969, 1, 1, 1, 1, 1, 1)]),
        ("datetime", ["2001-12-31", "2001-01-01T10:00:00"]),
        ("category", [7.0, math.nan]),
        ("category", ["007", "12", "p 1", "1e5f", None]),
    ],
)
def test_plain_cells_are_not_read_one_by_one(kind, cells):
    with patch.object(CellReader, "read", side_effect=AssertionError):
        outcome(pa.table({"x": cells}), {"missing": ["N", "-9"], "columns": {"x": {"type": kind}}})


def test_neither_dictionaries_nor_batches_change_what_is_found(tmp_path, monkeypatch):
    texts = ["b", " b", "b ", None, "1", "c", "N", "a", "d", "1.234", "2,5"] * 50
    indices = pa.array([len(texts) - at for at in range(len(texts))])
    reversed_dictionary = pa.DictionaryArray.from_arrays(indices, ["unused", *texts[::-1]])
    pq.write_table(pa.table({"x": texts}), tmp_path / "t.parquet", row_group_size=200)
    facts = {"missing": ["N"], "columns": {"x": {"type": "number"}}}
    expected = one_by_one(pa.table({"x": texts}), facts)
    assert expected[2][-1].tally.examples == ["b", "c", "a"]
    for cells in (7, 1000):
        monkeypatch.setattr(raw, "BATCH_CELLS", cells)
        assert outcome(tmp_path / "t.parquet", facts) == expected
        assert outcome(pa.table({"x": reversed_dictionary}), facts) == expected


@pytest.mark.parametrize("kind", [pa.string_view(), pa.binary_view()], ids=str)
def test_views_read_as_texts(kind):
    facts, texts = {"columns": {"x": {"type": "boolean"}}}, pa.array(["yes", None, "maybe"])
    assert outcome(pa.table({"x": texts.cast(kind)}), facts) == outcome(
        pa.table({"x": texts}), facts
    )


def test_a_parquet_file_may_be_empty_but_not_damaged(tmp_path):
    path, facts = tmp_path / "t.parquet", {"columns": {"x": {"type": "integer"}}}
    table = pa.table({"x": range(1000)})
    pq.ParquetWriter(path, table.schema).close()
    assert outcome(path, facts) == outcome(table[:0], facts)
    pq.write_table(table, path, row_group_size=500)
    start = pq.read_metadata(path).row_group(1).column(0).dictionary_page_offset
    content = path.read_bytes()
    path.write_bytes(content[:start] + b"\xff" * 40 + content[start + 40 :])
    with pytest.raises(InputError, match="not a readable Parquet"):
        outcome(path, facts)


@settings(max_examples=10)
@given(
    st.lists(st.lists(st.sampled_from([None, "9" * 17, "9" * 18, *NUMERALS[:9], "07", "ab", "ba"])))
)
def test_rows_are_counted_for_each_text(chunks):
    counts = Counter(text for chunk in chunks for text in chunk if text)
    spool = Spool()
    for chunk in [[], *chunks]:
        spool.add(pa.table({"x": pa.array(chunk, pa.string())}))
    with as_table(spool) as run:
        repeats = Repeats.of(run, "spooled", "x")
    assert repeats.sizes + Counter(repeats.placeholders.values()) == Counter(counts.values())


def test_reading_a_file_loads_no_heavy_library(tmp_path):
    cells = {"id": [1, 1], "n": [1.5, None], "c": ["a", "z"], "d": [date(2000, 2, 29), None]}
    pq.write_table(pa.table(cells), tmp_path / "t.parquet")
    (tmp_path / "t.csv").write_text("id,n,c,d\n1,$1.5,a,2000-02-29\n1,,z,\n")
    script = """
import sys
from tierce._io.intake.sources import open_source
from tierce._io.intake.table import conform
from tierce._rules.rulebook import Rulebook
from tierce._schema.schema import load_schema

columns = {"n": {"type": "integer"}, "c": {"type": "category", "values": ["a"]}}
facts = {"unit": {"column": "id", "max_rows": 1}, "columns": columns | {"d": {"type": "date"}}}
for path in ("t.csv", "t.parquet"):
    conform(open_source(path, load_schema(facts)), Rulebook(load_schema(facts)))
assert not {"numba", "pandas", "scipy"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
