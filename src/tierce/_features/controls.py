"""Public control totals: reading them, checking that they agree, and raking weights to them.

A file has some of the table's columns and a column `total`. Each row is one control: the weighted
number of rows that match its cells. A blank cell matches anything, so a row of blanks is the grand
total. Nothing here sees the confidential rows.

    sex,age,total
    F,,1460000
    M,,1390000
    ,0-17,610000
    ,18+,2240000
"""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy  # its parts are slow to load, and each is loaded at its first use
from numpy.typing import NDArray

from tierce._arrays import from_list
from tierce._features.places.reading import read_codes
from tierce._io.intake.cells import CellReader, Fit
from tierce._rules.ranges import can_hold
from tierce._rules.rulebook import Rulebook
from tierce._schema.codes import ARROW_TYPES, Codes, encode
from tierce._schema.columns import Column, Ordered
from tierce._schema.schema import Schema, closest_name, fold
from tierce._schema.spellings import AmbiguousError
from tierce.errors import InputError

Floats = NDArray[np.float64]
Span = tuple[int, int]  # a first and a last code
MAX_CONTROLS = 2000
MISSING = "(missing)"
_MOST_CELLS = 50_000  # in one check for contradictions
_ROUNDING = 1e-3  # published totals are rounded, so they may disagree by this share
_RANGE = re.compile(r"(.{1,40}?)(?:\.\.| to |\u2013)(.{1,40})")
_HYPHENATED = re.compile(r"(-?[\d.,]{1,40}) ?- ?([\d.,]{1,40})")  # dates have hyphens of their own
_RAKING_STEPS, _RIDGE = 60, 1e-9


@dataclass(frozen=True)
class Control:
    spans: dict[str, Span]  # by column; a column that is left out may hold anything
    total: float
    text: str  # such as "sex = F, age = 0-17"

    def matches(self, codes: Mapping[str, Codes]) -> NDArray[np.bool_]:
        """For rows or cells with these codes. The arrays may be of any shapes that broadcast."""
        found = np.ones(np.broadcast_shapes(*(each.shape for each in codes.values())), bool)
        for name, (first, last) in self.spans.items():
            found &= (first <= codes[name]) & (codes[name] <= last)
        return found


def read_controls(source: Any, schema: Schema) -> list[Control]:
    """From a file or a frame. Totals that differ only by rounding come back in exact agreement."""
    table = read_codes(source, "control totals", ("total",))
    names = {header: _column_named(header, schema) for header in table.column_names}
    totals = [header for header, name in names.items() if name is None]
    if not totals or not 0 < len(table) <= MAX_CONTROLS:
        raise InputError(
            f"Give the control totals a column named total, and from 1 to {MAX_CONTROLS:,} rows."
        )
    readers = {n: CellReader(schema.columns[n], schema) for n in names.values() if n is not None}
    controls = []
    for row in table.to_pylist():
        cells = {name: row[header] for header, name in names.items() if name and row[header]}
        text = ", ".join(f"{name} = {cell}" for name, cell in cells.items()) or "everyone"
        if (total := row[totals[0]]) is None or not 0 <= total < 1e15:
            raise InputError(f"The control total for {text} must be a number, 0 or more.")
        spans = {name: _span(name, cell, readers[name]) for name, cell in cells.items()}
        controls.append(Control(spans, total, text))
    if not any(each.total for each in controls):
        raise InputError("Every control total is 0. Give the totals of the population.")
    return _reconciled(controls, schema)


def columns_of(controls: Sequence[Control]) -> list[str]:
    return list(dict.fromkeys(name for each in controls for name in each.spans))


def facts_of(controls: Sequence[Control]) -> list[dict[str, Any]]:
    """For a label, and for the key of a stored result."""
    return [{"of": each.text, "total": round(each.total, 6)} for each in controls]


def membership(controls: Sequence[Control], codes: Mapping[str, Codes], rows: int) -> Any:
    """A sparse matrix of 0 and 1, with a row for each control and a column for each row or cell."""
    codes = {**codes, "": np.zeros(rows, np.int64)}
    places = [np.flatnonzero(each.matches(codes)) for each in controls]
    starts = np.cumsum([0, *map(len, places)])
    return scipy.sparse.csr_array(
        (np.ones(starts[-1]), np.concatenate(places), starts), shape=(len(controls), rows)
    )


def raked(weights: Floats, members: Any, totals: Floats) -> Floats:
    """The weights nearest these, in relative entropy, whose sums `members @ weights` are the totals
    (Deville and Sarndal 1992). A total with no weight to scale is passed over: check the sums."""
    weights = np.where(members[np.flatnonzero(totals == 0)].sum(axis=0) > 0, 0, weights)
    kept = np.flatnonzero(members @ weights > 0)
    members, totals = members[kept], totals[kept]
    for _ in range(_RAKING_STEPS):
        gaps = totals - members @ weights
        if np.all(np.abs(gaps) <= 1e-9 * totals):
            break
        curvature = (members.multiply(weights) @ members.T).toarray()
        logs = members.T @ np.linalg.solve(curvature + np.diag(_RIDGE * totals), gaps)
        weights = weights * np.exp(logs / max(np.abs(logs[weights > 0]).max(), 1))
    return weights


def _column_named(header: str, schema: Schema) -> str | None:
    """None for the column of totals."""
    if fold(header) == "total":
        return None
    name = next((name for name in schema.columns if fold(name) == fold(header)), None)
    if name is None:
        close = closest_name(header, [*schema.columns, "total"])
        raise InputError(
            f"The control totals have a column {header!r}, which the table lacks. "
            + (f"Did you mean {close}?" if close else "Name the column of numbers total.")
        )
    if name == schema.weight:
        raise InputError(f"{name} is the weight, so control totals cannot be grouped by it.")
    if not schema.columns[name].declared:
        raise InputError(f"To have control totals by {name}, declare its domain in the schema.")
    return name


def _span(name: str, cell: str, reader: CellReader) -> Span:
    column, cell = reader.column, cell.strip()
    if fold(cell) == MISSING or cell in reader.missing:
        if not column.nullable:
            raise InputError(f"To have a control total for blanks in {name}, set nullable = true.")
        return column.size, column.size
    if (code := _code(cell, reader, Fit.GOOD)) is not None:
        return code, code
    if not isinstance(column, Ordered):
        raise InputError(f"In the control totals, {cell!r} is not one of the values of {name}.")
    ends: tuple[int | None, ...] = ()
    if cell.endswith("+"):
        ends = _code(cell[:-1], reader), column.size - 1
    elif parts := _RANGE.fullmatch(cell) or _HYPHENATED.fullmatch(cell):
        ends = tuple(_code(text, reader) for text in parts.groups())
    match ends:
        case (int(first), int(last)) if first <= last:
            return first, last
    raise InputError(
        f"In the control totals, {cell!r} is no value or range of {name} within its bounds. "
        "Write a range as 18-64, 18 to 64 or 65+."
    )


def _code(text: str, reader: CellReader, *fits: Fit) -> int | None:
    """An end of a range may lie past the column's bounds."""
    try:
        value, fit = reader.read(text.strip())
    except AmbiguousError:
        return None
    if fit not in (fits or (Fit.GOOD, Fit.OUT_OF_BOUNDS)):
        return None
    return int(encode(reader.column, from_list([value], ARROW_TYPES[reader.column.type]))[0])


def _reconciled(controls: list[Control], schema: Schema) -> list[Control]:
    """All are checked together if their columns have few cells, and else two margins at a time."""
    clauses, controls = Rulebook(schema).clauses, list(controls)
    margins = list(dict.fromkeys(frozenset(each.spans) for each in controls))
    whole = frozenset().union(*margins)
    is_small = math.prod(map(len, _starts(controls, schema).values())) <= _MOST_CELLS
    for names in [whole] if is_small else dict.fromkeys(a | b for a in margins for b in margins):
        places = [at for at, each in enumerate(controls) if names.issuperset(each.spans)]
        starts = _starts([controls[at] for at in places], schema)
        if math.prod(map(len, starts.values())) > _MOST_CELLS:
            continue
        firsts = _crossed(starts)
        lasts = _crossed({n: _lasts(each, schema.columns[n]) for n, each in starts.items()})
        boxes = {name: (firsts[name], lasts[name]) for name in starts}
        possible = np.ones(math.prod(map(len, starts.values())), bool)
        for clause in clauses:
            if clause.columns <= names:
                possible &= can_hold(clause, boxes)
        own = [controls[at] for at in places]
        cells = membership(own, {n: each[possible] for n, each in firsts.items()}, possible.sum())
        for at, total in zip(places, _agreed(own, cells), strict=True):
            controls[at] = replace(controls[at], total=total)
    return controls


def _starts(controls: Sequence[Control], schema: Schema) -> dict[str, Codes]:
    """Each column's codes, cut into runs that every control treats alike."""
    starts = {}
    for name in columns_of(controls):
        column = schema.columns[name]
        spans = [each.spans[name] for each in controls if name in each.spans]
        cuts = np.unique([0, column.size, *(s[0] for s in spans), *(s[1] + 1 for s in spans)])
        starts[name] = cuts[cuts < column.size + bool(column.nullable)]
    return starts


def _lasts(starts: Codes, column: Column) -> Codes:
    return np.append(starts[1:], column.size + bool(column.nullable)) - 1


def _crossed(axes: dict[str, Codes]) -> dict[str, Codes]:
    grids = np.meshgrid(*axes.values(), indexing="ij")
    return {name: grid.ravel() for name, grid in zip(axes, grids, strict=True)}


def _agreed(controls: list[Control], cells: Any) -> list[float]:
    """The nearest totals that some population has, by a linear programme. Its dual values show
    which totals conflict."""
    totals = np.array([each.total for each in controls])
    scale, slack = max(totals.max(), 1), scipy.sparse.eye_array(len(totals))
    costs = np.minimum(scale / np.maximum(totals, 1), 1e6)
    found = scipy.optimize.linprog(
        np.concatenate([np.zeros(cells.shape[1]), costs, costs]),
        A_eq=scipy.sparse.hstack([cells, slack, -slack]),
        b_eq=totals / scale * 1e6,
    )
    agreed = cells @ np.maximum(found.x[: cells.shape[1]], 0) * scale / 1e6
    gaps = np.abs(agreed - totals)
    if (gaps > np.maximum(_ROUNDING * totals, 1)).any():
        involved = np.flatnonzero(np.abs(found.eqlin.marginals) > 1e-7)
        involved = involved[np.argsort(-gaps[involved], kind="stable")]
        listed = [f"\n  {controls[at].text}: {totals[at]:,.10g}" for at in involved[:8]]
        raise InputError(
            f"These control totals cannot all hold, by {gaps.max():,.6g}:{''.join(listed)}"
            + f"\n  and {len(involved) - 8} more" * (len(involved) > 8)
            + "\nCheck them against their source, and against the schema's values and rules."
        )
    return list(np.where(gaps > 1e-9 * scale, agreed, totals).tolist())
