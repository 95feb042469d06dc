"""A design's rows in memory: held exactly, and worked on a unit at a time."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from tierce._backends.choose import model_backend
from tierce._backends.duck import design_rows
from tierce._backends.duck.design_parts import Parts
from tierce._backends.duck.packing import Packed
from tierce._backends.duck.programs import Program
from tierce._backends.sessions import Stored
from tierce._backends.streaming import parts
from tierce._features.regression.families import FAMILIES
from tierce._privacy.plans.unit_cells import GroupVectors, UnitCells
from tierce._privacy.plans.vectors import (
    ONE,
    PREDICTOR,
    Design,
    Equations,
    Magnitudes,
    Within,
    design_value,
)
from tierce._relations.relation import Table
from tierce._relations.scalar import Constant, Ref, call, number, only_if
from tierce._schema.schema import load_schema

X, Y, NAME, FLAG = REFS = Ref(1, "number"), Ref(2, "number"), Ref(3, "text"), Ref(4, "boolean")
KINDS = {"x": "number", "y": "number", "name": "category", "flag": "boolean"}


def design_of(*values, has_unit=False):
    return Design.of(Table("data", tuple(zip(REFS, KINDS, strict=True)), has_unit), values)


def stored(rows, has_unit):
    columns = {name: {"type": kind} for name, kind in KINDS.items()}
    schema = load_schema({"columns": columns, "unit": {"column": "id"} if has_unit else False})
    rows = rows if has_unit else rows.drop_columns("id")
    return {"data": Stored(schema, rows, rows.column_names)}


def table(rows):
    """A few units have more rows than a tile, and many rows tie in their first values."""
    chance = np.random.default_rng(0)

    def some_of(*values):
        return [values[at] for at in chance.integers(len(values), size=rows)]

    return pa.table(
        {
            "id": (rows / 4 * chance.random(rows) ** 6).astype(int).astype(str),
            "x": some_of(0.0, -0.0, 1.0, -2.5, 3.0, np.nan, np.inf, None),
            "y": chance.normal(size=rows),
            "name": some_of("a", "b", "it's", "", None),
            "flag": some_of(True, False, True, None),
        }
    )


def indicator(category, level):
    test = call("=", category, Constant(level, category.type))
    return call("case", test, 1, only_if(call("not", test), number(0)))


def worked_out(program, outputs, batches):
    blocks = program.giving([np.array(outputs)])
    return np.hstack([found.copy() for batch in batches for (found,) in blocks(batch)])


@pytest.mark.parametrize(
    ("values", "size"),
    [
        ([0, 127, -127], 1),
        ([1, 128], 2),
        ([-32767, 32767], 2),
        ([32768, 0.5, 2**24], 4),
        ([1, 2**24 + 1], 8),
        ([0.1], 8),
        ([1, 1e-60], 8),
        ([-1e30], 8),
    ],
)
def test_a_column_is_held_exactly_in_the_narrowest_type(values, size):
    column, design = np.resize(np.array(values, float), 1200), design_of(X)
    program, batch = Program(design, Parts(design.values)), Packed.of(column[None])
    assert batch.data.nbytes == size * len(column)
    assert worked_out(program, program.values, [batch]).tolist() == [column.tolist()]


@pytest.mark.parametrize("has_unit", [False, True])
def test_indicators_from_a_code_are_those_that_their_expressions_give(has_unit):
    names = [indicator(NAME, level) for level in ("it's", "", "absent")]
    values = [*names, indicator(X, 0.0), indicator(X, -2.5), indicator(FLAG, True)]
    values += [call("*", Y, names[0]), call("*", call("*", names[1], Y), values[-1])]
    values += [call("*", *names[:2]), call("*", call("*", Y, names[0]), Y)]
    found, widths = [], []
    for own in (values, [call("+", value, 0) for value in values]):
        design = design_of(*own, has_unit=has_unit)
        rows = design_rows.DesignRows(stored(table(1500), has_unit), design)
        program = Program(design, rows.parts)
        found.append(worked_out(program, program.values, rows.packed()).tolist())
        widths.append(len(rows.parts))
    assert widths == [5, len(values)]
    assert found[0] == found[1] and len(found[0][0]) > 500


def sums_of(rows, has_unit=True):
    backend, design = model_backend(stored(rows, has_unit)), design_of(X, Y, has_unit=has_unit)
    derivatives = FAMILIES["logit"].derivatives(design_value(0), PREDICTOR)
    plan = Equations(design, (ONE, 0, 1), np.tri(3), 3, np.array([0.3, -1, 2]), *derivatives)
    within = replace(design, within=Within((1,), by_unit=has_unit))
    cells = UnitCells(within, 0, (1,), np.eye(1), np.arange(4))
    return [
        *backend.equations(plan),
        backend.norms(plan, "score"),
        *backend.magnitudes(design, (Magnitudes(1, 0.0, 3, 8, 1),)),
        backend.group_sums(GroupVectors(cells, "sums", 2.0)),
    ]


def test_units_add_the_same_apart_as_together_and_in_any_order():
    rows, chance = table(6000), np.random.default_rng(1)
    thirds = np.array(rows["id"].to_pylist(), int) % 3
    apart = [sums_of(rows.filter(thirds == each)) for each in range(3)]
    together = sums_of(rows.take(chance.permutation(len(rows))))
    assert all(each.any() for each in together)
    assert [sum(each).tolist() for each in zip(*apart, strict=True)] == [
        each.tolist() for each in together
    ]


@pytest.mark.parametrize("has_unit", [False, True])
@pytest.mark.parametrize(("disk_share", "reads"), [(0.5, 1), (0, 4)], ids=["disk", "no room"])
def test_rows_past_the_memory_give_the_same_sums(has_unit, disk_share, reads, monkeypatch):
    in_memory, read, done = sums_of(table(1500), has_unit), design_rows.DesignRows._read, []
    monkeypatch.setattr(design_rows, "_HELD_SHARE", 1e-6)
    monkeypatch.setattr(design_rows, "_DISK_SHARE", disk_share)
    monkeypatch.setattr(design_rows, "_PACKED_VALUES", 400)
    monkeypatch.setattr(parts, "BATCH_ROWS", 100)
    monkeypatch.setattr(design_rows.DesignRows, "_read", lambda rows: done.append(1) or read(rows))
    found = sums_of(table(1500), has_unit)
    assert [each.tolist() for each in found] == [each.tolist() for each in in_memory]
    assert len(done) == reads


@pytest.mark.parametrize("has_unit", [False, True])
def test_rows_that_duckdb_sorts_give_the_same_sums_as_streamed_ones(has_unit, monkeypatch):
    streamed = sums_of(table(1500), has_unit)
    monkeypatch.setattr(design_rows.Stream, "of", lambda *_: None)
    monkeypatch.setattr(parts, "BATCH_ROWS", 100)
    found = sums_of(table(1500), has_unit)
    assert [each.tolist() for each in found] == [each.tolist() for each in streamed]


def test_no_step_pairs_rows_with_units():
    design = design_of(X, has_unit=True)
    program = Program(design, Parts(design.values))
    with pytest.raises(ValueError, match="another unit"):
        program.product(program.column(0), program.row_counts)
