"""Every operator, on awkward values, gives DuckDB's result on every engine, and never fails."""

import itertools
import math
import random

import duckdb
import pyarrow as pa
import pytest

from tierce._relations.dialects.base import clamped, written
from tierce._relations.dialects.remote import flushed
from tierce._relations.scalar import _SIGNATURES, Constant, call

from helpers.awkward_values import ARROW, TEXTS, VALUES
from helpers.backend_sites import REMOTE, statement_at

LIBRARY_FUNCTIONS = ("ln", "log10", "log2", "exp", "erfc", "power")  # last digits may differ
SHARED = ("=", "<", "<=", "same", "least", "greatest", "coalesce", "in")
PATTERNS = ["a", "a%", "%", "_", "%b_d%", "%a%a%", "a_b", "%\\%", "%'%", "é", "", "%a" * 499]


def results(site, types, expressions):
    """Each expression's value on each combination of operands, which are named x0, x1 and so on."""
    rows = list(itertools.product(*(VALUES[kind] for kind in types)))
    columns = {
        f"x{at}": pa.array([row[at] for row in rows], ARROW[t]) for at, t in enumerate(types)
    }
    table = pa.table({"n": pa.array(range(len(rows)), pa.float64()), **columns})
    with statement_at(site) as statement:
        outputs = ", ".join(
            f"{statement.dialect.sql(e)} AS e{at}" for at, e in enumerate(expressions)
        )
        found = statement.rows(f"SELECT n, {outputs} FROM ({statement.public(table)}) AS t")
    return {rows[int(row[0])]: row[1:] for row in found}


def assert_as_in_duckdb(site, types, expressions):
    theirs, ours = results(site, types, expressions), results("file", types, expressions)
    assert theirs.keys() == ours.keys()
    wrong = [
        (expression.operator, operands, a, b)
        for operands in ours
        for expression, a, b in zip(expressions, theirs[operands], ours[operands], strict=True)
        if not (a == b or (a != a and b != b))
        and not (expression.operator in LIBRARY_FUNCTIONS and a == pytest.approx(b, rel=4e-16))
    ]
    assert not wrong


def operands(types):
    return [written(f"x{at}", kind) for at, kind in enumerate(types)]


@pytest.mark.parametrize(
    "types",
    sorted({types for types, _ in _SIGNATURES.values()} | {("boolean", "boolean")}),
    ids="-".join,
)
@pytest.mark.parametrize("site", REMOTE)
def test_each_operator(site, types):
    names = [name for name, (taken, _) in _SIGNATURES.items() if taken == types and name != "like"]
    names += SHARED * (types == types[:1] * 2) + ("is null",) * (len(types) == 1)
    expressions = [call(name, *operands(types)) for name in names]
    if types == ("text",):
        expressions += [call("like", *operands(types), Constant(p, "text")) for p in PATTERNS]
        expressions += [call("=", *operands(types), Constant(text, "text")) for text in TEXTS]
        expressions += [call("<", *operands(types), Constant("a", "text"))]
    if types == ("number",):
        expressions += [call("in", *operands(types), *range(-1, 15))]
    assert_as_in_duckdb(site, types, expressions)


@pytest.mark.parametrize("site", REMOTE)
def test_nested_arithmetic(site):
    """Bounded operands let PostgreSQL go without guards, and long ones get names."""
    generator, (x, y) = random.Random(0), operands(["number", "number"])
    bounded = [clamped(flushed(x), -1e100, 1e100), clamped(call("floor", y), -9, 9)]
    leaves = [x, y, *bounded * 3, 0, 3, 1e-300, 1e308]

    def nested(depth):
        if not depth:
            return generator.choice(leaves)
        name = generator.choice([*"+-*/%" * 2, "sqrt", "round", "least", "abs", "sign"])
        taken = 1 if name in ("sqrt", "round", "abs", "sign") else 2
        return call(
            name, nested(depth - 1), *(nested(generator.randrange(depth)) for _ in range(taken - 1))
        )

    count = 150 if site == "postgres" else 20
    assert_as_in_duckdb(site, ("number", "number"), [nested(1 + at % 5) for at in range(count)])


def test_erfc_is_the_c_librarys():
    found = results("file", ("number",), [call("erfc", *operands(["number"]))])
    for (x,), (value,) in found.items():
        expected = None if x is None else pytest.approx(math.erfc(x), rel=1e-11, abs=0, nan_ok=True)
        assert value == expected


def test_slices_of_text_are_duckdbs_own():
    text, at, length = operands(types := ("text", "number", "number"))
    found = results(
        "file",
        types,
        [call("left", text, at), call("right", text, at), call("substring", text, at, length)],
    )
    for n, m in itertools.product([0, 1, -1, 2, -3, 59], repeat=2):
        plain = duckdb.sql(
            f"SELECT left(s, {n}), right(s, {n}), substring(s, {n}, {m}) FROM (SELECT 'abcde' s)"
        )
        assert [found["abcde", n, m]] == plain.fetchall()
