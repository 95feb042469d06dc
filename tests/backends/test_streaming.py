"""Streaming gives exactly what SQL gives, wherever the batches and parts end."""

import itertools
import random
from dataclasses import replace
from datetime import date, datetime, timedelta
from functools import reduce
from typing import get_args
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tierce
from tierce._backends.duck.queries import DuckQueryBackend
from tierce._backends.duck.session import DuckSession
from tierce._backends.queries import SqlBackend
from tierce._backends.sessions import Stored
from tierce._backends.streaming import parts
from tierce._backends.streaming.evaluator import Evaluator
from tierce._backends.streaming.key_index import KeyIndex
from tierce._backends.streaming.layout import grouped
from tierce._backends.streaming.stream import Stream
from tierce._backends.streaming.sums import used_by
from tierce._backends.streaming.values import Batch, Units, Values
from tierce._privacy.plans.grouped import (
    FULL_WEIGHT,
    Amount,
    Block,
    DistinctValues,
    Groups,
    OpenKeys,
    Position,
    Sums,
)
from tierce._privacy.plans.tallies import Tally
from tierce._relations.cross import Cross
from tierce._relations.relation import (
    Filter,
    Limit,
    Lookup,
    PerUnit,
    Public,
    Select,
    Summary,
    Table,
)
from tierce._relations.scalar import _SIGNATURES, TRUE, UNIT, Constant, Ref, call
from tierce._schema.schema import load_schema

from helpers.awkward_values import ARROW, VALUES

X, Y, WARD, FLAG, DAY, TIME = (
    Ref(at + 1, kind)
    for at, kind in enumerate(["number", "number", "text", "boolean", "number", "number"])
)
COLUMNS = {
    "x": {"type": "number"},
    "y.z": {"type": "integer"},
    "is first": {"type": "category"},
    "flag": {"type": "boolean"},
    "day": {"type": "date"},
    "time": {"type": "datetime"},
}
SCHEMA = load_schema({"unit": {"column": "id"}, "columns": COLUMNS})
ROWS = Table("t", tuple(zip((X, Y, WARD, FLAG, DAY, TIME), COLUMNS, strict=True)), True)
A, B, C = Ref(11, "number"), Ref(12, "number"), Ref(13, "text")
EVER = Ref(14, "boolean")
WARDS = Public("wards", (C, A), (("a", 1.0), ("b", 2.5), (None, 7.0), ("unseen", None)))
# So inexact a sum, once it is on the grid of weights, shows any change in its last digits.
MIXED = call("-", call("*", A, 1e6), call("floor", call("*", A, 1e6)))


def visits(count=900):
    chance = random.Random(0)

    def drawn(*values):
        return [chance.choice(values) for _ in range(count)]

    awkward = [None, 0.0, -0.0, 2.5, 1e19, -4e15, float("inf"), float("nan")]
    return pa.table(
        {
            "x": [
                chance.choice(awkward) if chance.random() < 0.1 else chance.gauss(2, 3)
                for _ in range(count)
            ],
            "y.z": drawn(None, -1, 0, 1, 2, 3),
            "is first": drawn(None, "a", "b", "c", ""),
            "flag": drawn(None, True, False),
            "day": drawn(None, *(date(1969, 12, 30) + timedelta(days) for days in range(5))),
            "time": pa.array(
                drawn(None, datetime(1969, 1, 1, 0, 0, 7), datetime(2020, 2, 2)), pa.timestamp("s")
            ),
            "id": [
                None if at % 50 == 0 else str(int(200 * chance.random() ** 3))
                for at in range(count)
            ],
        }
    )


@pytest.fixture(scope="module")
def backends(tmp_path_factory):
    """SQL on the rows as they came, and a stream of a file with three parts."""
    rows, path = visits(), tmp_path_factory.mktemp("streaming") / "t.parquet"
    thirds = np.array([int(each or at) % 3 for at, each in enumerate(rows["id"].to_pylist())])
    own = [grouped(rows.filter(pa.array(thirds == third)), "id").rows for third in range(3)]
    with pq.ParquetWriter(path, own[0].schema) as writer:
        for part in own:
            writer.write_table(part)
    stored = Stored(SCHEMA, rows, rows.column_names)
    streamed = replace(stored, rows=str(path), is_grouped=True)
    return SqlBackend(DuckSession(), {"t": stored}), DuckQueryBackend({"t": streamed})


@pytest.fixture(autouse=True)
def short_batches(monkeypatch):
    monkeypatch.setattr(parts, "BATCH_ROWS", 100)


def as_lists(values):
    return [v if v == v else "NaN" for v in values.to_arrow().to_pylist()]


def assert_as_in_sql(types, make):
    refs = [Ref(at + 1, kind) for at, kind in enumerate(types)]
    rows = list(itertools.product(*(VALUES[kind] for kind in types)))
    columns = {
        ref: Values.from_arrow(pa.array(column, ARROW[ref.type]))
        for ref, column in zip(refs, zip(*rows, strict=True), strict=True)
    }
    batch = Batch(Units(np.arange(len(rows) + 1)), columns)
    expressions = make(*refs)
    with np.errstate(all="ignore"), Evaluator() as evaluator:
        found = evaluator.values(batch, expressions), evaluator.in_sql(batch, expressions)
    for expression, own, theirs in zip(expressions, *found, strict=True):
        assert as_lists(own) == as_lists(theirs), expression


@pytest.mark.parametrize(
    "types", [("number",), ("number",) * 2, ("boolean",), ("boolean",) * 2], ids="-".join
)
def test_each_operator_on_awkward_values(types):
    names = [name for name, (taken, _) in _SIGNATURES.items() if taken == types]
    names += ["=", "<", "<=", "same", "least", "greatest", "coalesce", "in"] * (len(types) - 1)
    names += ["and", "or"] * (types == ("boolean",) * 2) + ["is null"] * (len(types) == 1)
    constants = [
        Constant(v, types[0])
        for v in (None, 0.0, 2.0, True)
        if type(v) in (type(None), type(VALUES[types[0]][1]))
    ]

    def expressions(*refs):
        choices = itertools.product(*([ref, *constants] for ref in refs))
        return [call(name, *operands) for operands in choices for name in names]

    assert_as_in_sql(types, expressions)


def test_tests_of_texts():
    listed = [Constant(each, "text") for each in ("a", "", "é", None)]
    assert_as_in_sql(
        ["text"],
        lambda text: [
            *(call(name, text) for name in ("is null", "lower", "length", "as number")),
            *(call("=", text, each) for each in listed),
            *(call("in", text, *listed[:count]) for count in (3, 4)),
        ],
    )


def test_a_case_of_labels():
    a, b, blank = (Constant(each, "text") for each in ("a", "b", None))
    assert_as_in_sql(
        ["boolean", "number"],
        lambda flag, x: [
            *(a, blank, call("case", flag, blank, blank)),
            call("case", flag, a, call("<", x, 1), b, call("is null", x), a, blank),
            call("case", call("<", call("exp", x), 1), a, b),
        ],
    )


def test_nested_expressions():
    chance = random.Random(0)

    def nested(kind, depth, leaves):
        if not depth:
            return chance.choice([each for each in leaves if each.type == kind])

        def parts(*kinds):
            return [nested(each, chance.randrange(depth), leaves) for each in kinds]

        choices = [("case", "boolean", kind, "boolean", kind, kind), ("coalesce", kind, kind, kind)]
        if kind == "number":
            choices += [(name, kind, kind) for name in ("+", "*", "/", "%", "least", "greatest")]
        else:
            choices += [("and", kind, kind, kind), ("or", kind, kind), ("not", kind)]
            choices += [(name, "number", "number") for name in ("<", "=", "same")]
        name, *kinds = chance.choice(choices)
        return call(name, *parts(*kinds))

    constants = [Constant(None, "number"), Constant(2.0, "number"), Constant(None, "boolean"), TRUE]
    assert_as_in_sql(
        ["number", "number", "boolean"],
        lambda *refs: [
            nested(kind, 4, [*refs, *refs, *constants]) for kind in ["number", "boolean"] * 40
        ],
    )


def test_half_octaves_end_at_powers_of_root_two():
    powers = np.arange(-200, 200)
    sizes = np.concatenate([2 ** (powers / 2), 2 ** (powers / 2) * 1.000001])
    batch = Batch(Units(np.arange(len(sizes) + 1)), {X: Values(sizes)})
    (found,) = Evaluator().values(batch, [call("half octaves", X)])
    assert found.data.tolist() == [*powers, *(powers + 1)]


@pytest.mark.parametrize(
    "listed",
    [
        Cross(((2.0, None, -1.0, 2.0), ("b", None))),
        Cross(((0.5, 1e300, 3.0), ("a",))),
        Cross(((), ("a",))),
        [(2.0, "b"), (None, "a"), (0.5, None), (2.0, "a"), (2.0, "b"), (-(2.0**63), "a")],
        [],
    ],
)
def test_keys_are_found_as_a_dictionary_finds_them(listed):
    numbers = [None, 2.0, -1.0, 0.5, 1.0, 2.5, 3.0, -7.0, 1e300, -(2.0**63), -np.inf, np.nan]
    rows = list(itertools.product(numbers, [None, "a", "b", "c"]))
    kinds, places = ["number", "text"], {key: at for at, key in enumerate(listed)}
    keys = map(Values.from_list, zip(*rows, strict=True), kinds)
    with np.errstate(all="ignore"):
        found = KeyIndex(listed, kinds).places(list(keys), len(rows))
    assert found.tolist() == [places.get(row, len(listed)) for row in rows]


def summaries(summary, value=X):
    by_ward = PerUnit(ROWS, ((C, WARD), (B, Y)), ((A, summary, value),))
    whole = PerUnit(Filter(ROWS, FLAG), (), ((A, summary, value), (B, "count", TRUE)))
    return [
        Select(by_ward, ((X, MIXED), (Y, B), (WARD, C))),
        Select(whole, ((X, MIXED), (Y, B), (WARD, call("left", UNIT, 0)))),
    ]


NOBODY = Filter(ROWS, Constant(False, "boolean"))
EVERY_SUMMARY = [(Ref(20 + at, "number"), name, X) for at, name in enumerate(get_args(Summary))]
RELATIONS = [
    ROWS,
    Filter(ROWS, call("or", call("<", 1, X), call("like", WARD, Constant("a%", "text")))),
    Filter(ROWS, call("<", UNIT, Constant("2", "text"))),
    NOBODY,
    Select(
        Limit(PerUnit(NOBODY, ((C, call("lower", WARD)),), tuple(EVERY_SUMMARY)), 1, C),
        ((X, call("ln", Ref(20, "number"))), (Y, call("round", Ref(21, "number"))), (WARD, C)),
    ),
    Select(ROWS, ((X, call("/", TIME, 1e9)), (Y, DAY), (WARD, call("lower", WARD)))),
    *(Limit(ROWS, most, per) for most, per in ((1, None), (3, None), (2, WARD), (1, X))),
    *(
        Select(Lookup(ROWS, WARDS, ((C, WARD),), kind, test), ((X, A), (Y, Y), (WARD, C)))
        for kind, test in (("inner", TRUE), ("left", TRUE), ("inner", FLAG), ("left", FLAG))
    ),
    *(each for name in ("sum", "min", "max", "median") for each in summaries(name)),
    Select(
        PerUnit(ROWS, ((C, WARD),), ((FLAG, "min", FLAG), (EVER, "max", FLAG))),
        (
            (X, call("case", FLAG, 1, EVER, 2, 3)),
            (Y, call("case", call("not", EVER), 1, 2)),
            (WARD, C),
        ),
    ),
    *(
        Select(PerUnit(ROWS, ((C, WARD),), ((A, name, value),)), ((X, A), (Y, A), (WARD, C)))
        for name, value in (("count", X), ("count distinct", X), ("count distinct", WARD))
    ),
]
POSITIONS = (Position(X, -1.0, 5.0), Position(Y, 0.0, 3.0))
BLOCKS = (
    Block(cap=3),
    Block(call("<", 0, Y), rest=True, cap=2, spread=True),
    Block(amount=Amount(X, 4.0), cap=2),
    Block(amount=Amount(X, 4.0), positions=POSITIONS[1:], cap=1, spread=True),
    Block(positions=POSITIONS, degree=2, rest=True, cap=4),
    Block(positions=(Position(X, 2.5, 2.5),), cap=10**6),
)
GROUPS = Groups((WARD, Y), Cross((("a", "b", "", None), (0.0, 1.0, 2.0, None))))


@pytest.mark.parametrize("relation", RELATIONS)
def test_sums_are_those_of_sql_to_the_last_bit(backends, relation):
    in_sql, streamed = backends
    plan = Sums(relation, GROUPS, BLOCKS)
    assert Stream.of(streamed._tables, relation, used_by(plan))
    assert [each.tolist() for each in streamed.sums(plan)] == [
        each.tolist() for each in in_sql.sums(plan)
    ]


@pytest.mark.parametrize("cells", [3, 1 << 40])
def test_other_plans_are_given_the_same_rows(backends, cells):
    relation = Limit(PerUnit(ROWS, ((C, WARD), (B, Y)), ((A, "sum", X),)), 2)

    def found(backend):
        keys, units = backend.units_per_key(OpenKeys(relation, (C,)))
        tallied = backend.tally(Tally(relation, call("+", B, 0.5), cells, A))
        distinct = backend.distinct_values(DistinctValues(relation, Groups((), [()]), UNIT))
        return list(keys), *(each.tolist() for each in (units, *vars(tallied).values(), distinct))

    assert found(backends[1]) == found(backends[0])


def batches_of(backend, relation, used):
    return list(Stream.of(backend._tables, relation, used).results(lambda batches, _: batches))


def test_the_statements_that_duckdb_plans_do_not_depend_on_who_is_left(backends):
    def statements(condition):
        relation = Filter(Filter(ROWS, condition), call("<", call("length", WARD), 1))
        with patch.object(Evaluator, "query", autospec=True, side_effect=Evaluator.query) as query:
            batches_of(backends[1], relation, [])
        return len(query.call_args_list)

    assert statements(Constant(False, "boolean")) == statements(TRUE) > 0


def test_a_batch_is_shorter_where_its_rows_take_more_room_and_has_only_their_texts(monkeypatch):
    monkeypatch.setattr(parts, "BATCH_ROWS", 1 << 16)
    rows = pa.table({"note": np.arange(70_000).astype(str)})
    schema = load_schema({"unit": False, "columns": {"note": {"type": "category"}}})
    backend = DuckQueryBackend({"t": Stored(schema, rows, ["note"])})
    table, long = Table("t", ((C, "note"),), False), Constant("a" * 6000, "text")
    for used, most in (
        (C, 1 << 16),
        (call("case", call("is null", C), long, Constant("b", "text")), 10_000),
    ):
        batches = batches_of(backend, table, [used])
        assert most * 0.9 < len(batches[0]) <= most
        assert all(len(each.columns[C].texts) == len(each) for each in batches)


def test_batches_share_no_texts_however_few_the_rows_have(backends):
    first, second, *_ = batches_of(backends[1], ROWS, [WARD])
    assert first.columns[WARD].texts is not second.columns[WARD].texts


def test_a_plan_that_is_slow_to_set_up_is_left_to_sql(backends):
    sliced = reduce(lambda text, _: call("substring", text, 1, Y), range(12), WARD)
    for scalar in (sliced, call("in", X, *range(2000))):
        assert not Stream.of(backends[1]._tables, ROWS, [scalar])


def test_a_unit_whose_weights_pass_64_bits_is_summed_exactly():
    count = (1 << 20) + 1
    rows = pa.table({"x": np.full(count, 8e18), "id": pa.repeat("one", count)})
    schema = load_schema({"unit": {"column": "id"}, "columns": {"x": {"type": "number"}}})
    backend = DuckQueryBackend({"t": Stored(schema, rows, rows.column_names)})
    table, everyone = Table("t", ((X, "x"),), True), Groups((), [()])
    (weight,) = backend.sums(Sums(table, everyone, (Block(cap=10**7),)))
    assert weight.item() == count * FULL_WEIGHT
    (nothing,) = backend.sums(Sums(Filter(table, call("<", X, 0)), everyone, (Block(cap=10**7),)))
    assert nothing.dtype == weight.dtype
    totals = Groups((A,), [(float(count * 8 * 10**18),)])
    (units,) = backend.sums(Sums(PerUnit(table, (), ((A, "sum", X),)), totals, (Block(),)))
    assert units.item() == 1


def test_a_unit_that_is_in_two_parts_gives_no_answer(tmp_path):
    rows, path = visits(), tmp_path / "t.parquet"
    pq.write_table(grouped(rows, "id").rows, path, row_group_size=7)
    backend = DuckQueryBackend({"t": Stored(SCHEMA, str(path), rows.column_names, True)})
    with pytest.raises(tierce.TierceError, match="could not be read"):
        backend.sums(Sums(ROWS, GROUPS, BLOCKS))
