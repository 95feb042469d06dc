"""Replay of the whole synthesis, from the bytes of the source to the bytes of every output."""

import io
import json
import random
from datetime import date

import pandas as pd
import pytest

import tierce
from tierce._audit.replay import PrivacyFaultError, replay
from tierce._backends.duck.source_rows import SourceRows

from helpers.small_tables import category, integer, number

pytestmark = pytest.mark.usefixtures("in_rounds")

SCHEMA = {
    "missing": ["N"],
    "rules": ["age >= 15 OR pay IS NULL"],
    "columns": {
        "age": integer(0, 99),
        "pay": number(-100, 10**6, decimals=2, nullable=True),
        "town": category("a", "b", "never seen", nullable=True),
        "seen": {
            "type": "date",
            "min": date(2000, 1, 1),
            "max": date(2020, 1, 1),
            "nullable": True,
        },
    },
}
BY_PERSON = {**SCHEMA, "unit": {"column": "id", "max_rows": 3}}
ROWS = [
    f"p{i // 2},{15 + i % 60},{i * 37 % 900}.5,{'ab'[i % 3 == 0]},{13 + i % 15}/0{1 + i % 9}/2010"
    for i in range(1500)
]


@pytest.fixture
def job_for(tmp_path):
    def job_for(schema, **budget):
        def job(source):
            if isinstance(source, list):
                (tmp_path / "in.csv").write_text("\n".join(["id,age,pay,town,seen", *source]))
                source = tmp_path / "in.csv"
            release = tierce.synthesize(
                source, schema={"unit": False} | schema, progress=True, **budget
            )
            release.write(tmp_path / "out.csv")
            release.model.save(tmp_path / "model.json")
            files = [tmp_path / name for name in ("out.csv.label.json", "out.csv", "model.json")]
            types = str(release.to_pandas().dtypes)
            return [*(file.read_text() for file in files), release.summary(), repr(release), types]

        return job

    return job_for


def check(job, table, neighbour):
    result = replay(job, table, neighbour, lambda output: json.loads(output[0]))
    assert len(result.first.calls) == len(json.loads(result.first.output[0])["steps"])
    assert "MARKER" not in str(result.first.output) + result.first.log
    return result.tightness


@pytest.mark.parametrize(
    "row",
    [
        "q,40,100,a,2010-01-01",
        "q,1e9,1e308,never seen,9999-12-31",
        "q,3,-inf,MARKER,MARKER",
        'q,40,"7,5",N,12/31/2010',
        "q,40,NaN,,",
        "q,40,MARKER,b,N",
    ],
)
def test_one_hard_row_changes_nothing_public(job_for, row):
    assert check(job_for(SCHEMA, epsilon=1), [row, *ROWS], ROWS) == 1


@pytest.mark.parametrize(
    "budget", [{"epsilon": 1, "delta": 0}, {"rho": 5}, {"epsilon": 0.01}], ids=str
)
@pytest.mark.parametrize("rows", [0, 1, 1000])
def test_n_rows_against_one_more(job_for, rows, budget):
    assert (
        check(job_for(SCHEMA, important=["age", "pay"], **budget), ROWS[:rows], ROWS[: rows + 1])
        == 1
    )


@pytest.mark.parametrize("method", ["adaptive", "mst", "histogram", "parametric"])
@pytest.mark.parametrize("blanks", [0, 400])
def test_one_more_blank_where_nullable_is_unstated_changes_nothing_public(job_for, method, blanks):
    schema = {"columns": {"age": integer(0, 99), "town": category("a", "b")}}
    rows = [*ROWS, *["q,,1,,"] * blanks]
    assert 0 < check(job_for(schema, epsilon=1, method=method), [*rows, "q,,1,,"], rows) <= 1


@pytest.mark.parametrize("age", ["40", "{}"])
def test_a_person_with_10000_rows_is_protected_whole(job_for, age):
    heavy = [f"MARKER,{age.format(i % 100)},N,{'ab'[i % 2]},N" for i in range(10_000)]
    assert 0 < check(job_for(BY_PERSON, epsilon=3), [*heavy, *ROWS], ROWS) <= 1


def test_the_order_of_rows_changes_nothing(job_for):
    rows = [f"p{i % 100},{row.partition(',')[2]}" for i, row in enumerate(ROWS)]
    assert check(job_for(BY_PERSON, epsilon=3), rows, random.Random(0).sample(rows, len(rows))) == 0


@pytest.mark.parametrize("extra", [None, "MARKER", 2.5])
def test_a_row_that_changes_a_frames_types_changes_nothing_public(job_for, extra):
    rows = [
        {"id": i // 2, "age": 20 + i % 50, "pay": i, "town": "a", "seen": None} for i in range(600)
    ]
    added = dict.fromkeys(rows[0], extra) | {"id": extra or 1000}
    frames = pd.DataFrame([*rows, added]), pd.DataFrame(rows)
    assert check(job_for(BY_PERSON, epsilon=3), *frames) <= 1


def test_a_row_that_changes_how_pandas_reads_the_others_changes_nothing_public(job_for):
    schema = {"unit": {"column": "id", "max_rows": 1}, "columns": {"c": category("01", "10")}}
    text = "id,c\n" + "".join(f"{i // 2:06},{('01', '10')[i % 2]}\n" for i in range(2000))
    frames = (pd.read_csv(io.StringIO(text + extra)) for extra in ("A1,refused\nA1,01", ""))
    assert check(job_for(schema, epsilon=1), *frames) == 1


def test_replay_would_notice_a_missing_cap(job_for, monkeypatch):
    def uncapped(self, most):
        return self.source.select(list(self.schema.columns)).to_batches()

    monkeypatch.setattr(SourceRows, "bounded", uncapped)
    with pytest.raises(PrivacyFaultError, match="exceed its sensitivity"):
        check(job_for(BY_PERSON, epsilon=3), ["q,40,N,a,N"] * 4 + ROWS, ROWS)
