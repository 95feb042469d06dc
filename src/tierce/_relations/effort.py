"""The most work that one row of a table can cause in a relation, from the plan alone.

Work is counted in steps. A step takes under a nanosecond in DuckDB on one core, and makes at most
a byte, so one count bounds both time and memory. Every filter is taken to keep every row, and
every branch to be taken, so the count does not depend on whom a condition singles out.
"""

from collections.abc import Iterable
from typing import NamedTuple

from tierce._relations.relation import (
    Filter,
    Join,
    Limit,
    Lookup,
    Named,
    PerUnit,
    Relation,
    Select,
    Table,
    Window,
    columns_of,
    rows_per_unit,
)
from tierce._relations.scalar import MAX_TEXT, Call, Constant, Ref, Scalar

CELL_CHARACTERS = 100  # taken as the length of a text in a confidential table
TO_LIMIT_A_ROW = 200  # it is hashed and sorted
_TO_MAKE_A_ROW, _TO_COPY_A_NUMBER = 40, 8
_TO_HASH = 100  # a column of a window, which is first spelt as text
_QUICK, _SLOW, _FOR_A_CHARACTER = 3, 50, 4
_QUICK_OPERATORS = {
    *("+", "-", "*", "/", "abs", "sign", "floor", "ceil", "is finite", "least", "greatest"),
    *("=", "<", "<=", "same", "in", "is null", "not", "and", "or", "case", "coalesce"),
}
# Bytes that DuckDB sets aside once a row comes. A sum may work out its relation twice.
_FOR_A_SUMMARY, _FOR_A_STEP, _FOR_A_DISTINCT_COUNT = 300_000, 1_500_000, 5_000_000
_VECTOR_ROWS, _COPIES_OF_A_TEXT = 2048, 3
_MOST_BYTES = 4  # of a character
_COPY_NO_TEXT = {*_QUICK_OPERATORS, "like", "contains", "length"}
_SPELT_NUMBER = 20  # characters


class _Value(NamedTuple):
    steps: int
    characters: int  # 0 unless it is a text. One of several bytes counts as several
    new_characters: int = 0  # of all the texts that are made on the way


class Effort:
    """One pass over a relation.

    Attributes:
        rows: The most rows of the relation that one row of a table can become.
        steps: The most that making them takes.
    """

    def __init__(self, relation: Relation) -> None:
        self._columns: dict[Ref, _Value] = {}
        # By identity: a call may stand in many places, and comparing calls would walk them all.
        self._calls: dict[int, tuple[Call, _Value]] = {}
        self._set_aside = self._new_characters = 0
        self.rows, self.steps = self._of(relation)

    def steps_for(self, scalars: Iterable[Scalar]) -> int:
        """To work these out on all the `rows`."""
        return self.rows * sum(each.steps + each.characters for each in map(self._value, scalars))

    def at_first_row(self, scalars: Iterable[Scalar] = ()) -> int:
        """The most bytes that one row can add to a pass that also works these out: what each step
        sets aside, and the texts that are made for a whole vector of rows."""
        texts = self._new_characters + sum(self._value(each).new_characters for each in scalars)
        return self._set_aside + _VECTOR_ROWS * _COPIES_OF_A_TEXT * texts

    def bytes_of(self, scalars: Iterable[Scalar]) -> int:
        """To hold their values on one row."""
        return sum(self._value(each).characters + _TO_COPY_A_NUMBER for each in scalars)

    def _of(self, relation: Relation) -> tuple[int, int]:
        if isinstance(relation, Table):
            for ref in columns_of(relation):
                self._columns[ref] = _Value(0, CELL_CHARACTERS * (ref.type == "text"))
            return 1, self._copying(relation)
        if isinstance(relation, Join):
            (left, before), (right, more) = self._of(relation.left), self._of(relation.right)
            sides = ((left, rows_per_unit(relation.right)), (right, rows_per_unit(relation.left)))
            self._set_aside += _FOR_A_STEP
            # Every pair is tried. The compiler has limited at least one side.
            rows = min(own * others for own, others in sides if others)
            each = self._on_a_row([relation.condition]) + self._copying(relation)
            if relation.mark:  # the left rows are numbered, and their pairs are merged again
                return left, before + more + rows * each + left * self._sorting(relation)
            return rows, before + more + rows * each
        rows, before = self._of(relation.source)
        self._set_aside += 0 if isinstance(relation, Filter | Select) else _FOR_A_STEP
        match relation:
            case Filter():
                each = self._on_a_row([relation.condition])
            case Select():
                each = self._define(relation.outputs)
            case Lookup():
                for at, ref in enumerate(relation.table.refs):
                    lengths = (_length(row[at]) for row in relation.table.rows)
                    self._columns[ref] = _Value(0, max(lengths, default=0))
                rows *= relation.fan_out
                each = self._on_a_row([relation.condition, *(key for _, key in relation.keys)])
                each += self._copying(relation)
            case PerUnit():
                summaries = tuple((ref, value) for ref, _, value in relation.summaries)
                each = self._define(relation.keys + summaries) + _SLOW * len(summaries)
                each += self._copying(relation)
                for _, summary, _ in relation.summaries:
                    is_distinct = summary == "count distinct"
                    self._set_aside += _FOR_A_DISTINCT_COUNT if is_distinct else _FOR_A_SUMMARY
            case Limit():
                each = self._sorting(relation)
            case Window():  # it sorts to number copies, to number rows, and to shift values
                self._define(tuple((ref, value) for ref, value, _ in relation.shifts))
                each = self._on_a_row(relation.scalars) + _SLOW * len(relation.scalars)
                each += 3 * self._sorting(relation) + _TO_HASH * len(columns_of(relation))
        return min(rows, rows_per_unit(relation) or rows), before + rows * each

    def _define(self, outputs: Named) -> int:
        """A database may work a column out again wherever it is used."""
        values = {ref: self._value(scalar) for ref, scalar in outputs}
        self._columns |= values
        self._new_characters += sum(value.new_characters for value in values.values())
        return sum(value.steps for value in values.values())

    def _copying(self, relation: Relation) -> int:
        return _TO_MAKE_A_ROW + self.bytes_of(columns_of(relation))

    def _sorting(self, relation: Relation) -> int:
        return TO_LIMIT_A_ROW + 2 * self._copying(relation)

    def _on_a_row(self, scalars: Iterable[Scalar]) -> int:
        values = list(map(self._value, scalars))
        self._new_characters += sum(value.new_characters for value in values)
        return sum(value.steps + value.characters for value in values)

    def _value(self, scalar: Scalar) -> _Value:
        if isinstance(scalar, Constant):
            return _Value(0, _length(scalar.value))
        if isinstance(scalar, Ref):
            return self._columns.get(scalar, _Value(0, CELL_CHARACTERS * (scalar.type == "text")))
        if id(scalar) not in self._calls:
            operands = list(map(self._value, scalar.operands))
            lengths = [each.characters for each in operands]
            steps = sum(each.steps for each in operands) + _own_steps(scalar.operator, lengths)
            length, new = _result_length(scalar, lengths), sum(x.new_characters for x in operands)
            new += 0 if scalar.operator in _COPY_NO_TEXT else max(length, *lengths)
            self._calls[id(scalar)] = scalar, _Value(steps, length, new)
        return self._calls[id(scalar)][1]


def _own_steps(operator: str, lengths: list[int]) -> int:
    if operator in _QUICK_OPERATORS:  # texts are compared eight bytes at a time
        return _QUICK * len(lengths) + sum(lengths) // 8
    # A search may try each place in the pattern at each place in the text.
    search = lengths[0] * lengths[1] if operator in ("like", "contains") else 0
    return _SLOW + _FOR_A_CHARACTER * (sum(lengths) + search)


def _result_length(call: Call, lengths: list[int]) -> int:
    if call.type != "text":
        return 0
    if call.operator == "concat":
        return min(sum(lengths), _MOST_BYTES * MAX_TEXT)
    return _SPELT_NUMBER if call.operator.endswith("as text") else max(lengths)


def _length(value: object) -> int:
    return len(value.encode(errors="replace")) if isinstance(value, str) else 0
