"""A design's rows in memory: held exactly, and worked on a unit at a time."""

import io
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from tierce._backends.choose import model_backend
from tierce._backends.duck import (
    block_sums,
    design_rows,
    models,
    program_loop,
    sorted_units,
    spill_cache,
)
from tierce._backends.duck.design_parts import Parts
from tierce._backends.duck.packing import Packed
from tierce._backends.duck.programs import Program
from tierce._backends.sessions import Stored
from tierce._backends.streaming import parts
from tierce._features.regression.families import FAMILIES
from tierce._privacy.plans.models import EquationSum, NormCounts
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
from tierce.errors import TierceError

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


class SmallDisk(io.BytesIO):
    def write(self, data):
        if self.tell() + data.nbytes > 8000:
            raise OSError("No space left on device")
        return super().write(data)


@pytest.mark.parametrize("free", [16000, 10**9], ids=["too little room", "it fills"])
def test_rows_that_the_disk_cannot_hold_are_written_once_and_dropped(free, monkeypatch):
    in_memory, files = sums_of(table(1500)), []
    monkeypatch.setattr(design_rows, "_HELD_SHARE", 0)
    monkeypatch.setattr(design_rows, "_PACKED_VALUES", 200)
    monkeypatch.setattr(design_rows, "free_bytes", lambda: free)
    monkeypatch.setattr(
        spill_cache, "TemporaryFile", lambda **_: files.append(SmallDisk()) or files[-1]
    )
    found = sums_of(table(1500))
    assert [each.tolist() for each in found] == [each.tolist() for each in in_memory]
    assert [file.closed for file in files] == [True]


def test_a_spilled_array_that_was_cut_short_is_not_used():
    cache = spill_cache.SpillCache(0)
    fetch = cache.hold(np.arange(100))
    cache._file.truncate(400)
    with pytest.raises(TierceError, match="could not be read"):
        fetch()


@pytest.mark.parametrize("has_unit", [False, True])
def test_few_rows_are_packed_together_and_the_cuts_cannot_be_foreseen(has_unit, monkeypatch):
    monkeypatch.setattr(design_rows, "_PACKED_VALUES", 200)
    rows = table(3000).set_column(0, "id", pa.array((np.arange(3000) // 3).astype(str)))
    tables, design = stored(rows, has_unit), design_of(Y, call("abs", Y), has_unit=has_unit)
    first, second = (
        [each.edges[-1] for each in design_rows.DesignRows(tables, design).packed()] for _ in "12"
    )
    assert sum(first) == 3000 and max(first) <= 102 and first != second


def test_duckdb_gives_fewer_rows_at_a_time_of_a_wide_design(monkeypatch):
    monkeypatch.setattr(sorted_units, "_BATCH_VALUES", 1000)
    design = design_of(*(call("+", Y, at) for at in range(19)))
    batches = sorted_units.batches_from_sql(
        stored(table(500), False), design.relation, design.values
    )
    first, *others = map(len, batches)
    assert first == 0 and sum(others) == 500 and max(others) <= 51


def test_a_pass_has_no_more_threads_than_the_memory_holds(monkeypatch):
    threads = []
    monkeypatch.setattr(
        models, "in_threads", lambda job, items, most: threads.append(most) or map(job, items)
    )
    for megabytes in ("50", "2500"):
        monkeypatch.setenv("TIERCE_WORKING_MEMORY", megabytes)
        model_backend(stored(table(10), False)).sizes(design_of(X))
    assert threads[0] <= 1 and threads[1] >= 8


def test_every_loop_is_loaded_before_any_row_and_has_one_signature():
    program = """
from tierce._backends.duck import models, packing, program_loop, vector_loops as loops
public = [each for name, each in vars(loops).items() if name[0] != "_" and hasattr(each, "py_func")]
called = [program_loop.run, packing._narrowest_kind, *public]
print(len(called), {(len(loop.signatures), loop._can_compile) for loop in called})
"""
    done = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    )
    assert done.stdout.strip() == "7 {(1, False)}"


def test_chosen_keys_do_not_crowd_the_hash_table(monkeypatch):
    """Their bits are the same modulo any power of 2 up to 2^24, and modulo twice the rows and 1."""
    rows, run, tables = 8192, program_loop.run, []
    monkeypatch.setattr(program_loop, "run", lambda *x: tables.append(x[7][2]) or run(*x))
    design = design_of(X, has_unit=True)
    program = Program(design, Parts(design.values))
    routine = program.giving([program.by_cell(program.column(0), program.column(ONE))])
    packed = Packed.of((np.arange(rows) + 8192.0)[None] * (2 * rows + 1), np.arange(rows) == 0)
    longest_runs = []
    for _ in range(9):
        assert sum(counts.sum() for (counts,) in routine(packed)) == rows
        free_slots = np.flatnonzero(tables[-1][: 2 * rows] == rows)
        longest_runs.append(np.diff(free_slots, prepend=-1, append=2 * rows).max())
    assert min(longest_runs) < 50 and len({each.tobytes() for each in tables}) == 9


def test_a_program_gives_several_routines():
    design = design_of(X, Y)
    program, packed = Program(design, Parts(design.values)), Packed.of(np.eye(2))
    steps = len(program.giving([program.column(1)])._steps)
    assert worked_out(program, program.values, [packed]).tolist() == [[1, 0], [0, 1]]
    assert len(program.giving([program.column(1)])._steps) == steps


def test_totals_are_exact_past_64_bits():
    sums = [2**63 - 1, -(2**63), -1, 2**32]
    (found,) = block_sums.exact_totals([[np.array(sums)]] * 5)
    assert found.tolist() == [5 * each for each in sums]


def test_a_plan_names_a_norm_or_a_part_that_there_is():
    equations = Equations(design_of(X), (0,), np.eye(1), 1, np.zeros(1))
    for plan in (NormCounts, EquationSum):
        with pytest.raises(ValueError, match=r"norm is|no such part"):
            plan(equations, "")
