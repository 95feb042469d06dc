"""A schema's rules taken together: whether any row meets them, and where they cut each column."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tierce._privacy.plans.histogram import Axis
from tierce._relations.expression import Apply, Expression, Lookup, apply, walk
from tierce._rules.hierarchy import nestings
from tierce._rules.ranges import can_hold, evaluate, holds
from tierce._schema.codes import Codes, on_steps
from tierce._schema.columns import code_count
from tierce._schema.schema import Schema
from tierce._schema.tree import Tree
from tierce.errors import InputError

_MAX_CLAUSES_PER_RULE = 32
_MAX_CUTS = 64
_BEAM = 2048
_SEARCHES = 3


@dataclass(frozen=True)
class Rule:
    text: str
    condition: Expression


@dataclass(frozen=True)
class Group:
    """Clauses linked by shared columns, and one row of those columns that meets them all."""

    clauses: list[Expression]
    example: dict[str, int]


class Rulebook:
    def __init__(self, schema: Schema, further: Sequence[Rule] = ()) -> None:
        """Refuses rules that cannot be read, or that no row can be found to meet. `rules` are those
        written as such, as far as they concern one row; `linked.py` has the rest. The clauses also
        cover any hierarchy, and the further rules."""
        self.schema, self.nestings = schema, nestings(schema)
        self.rules: list[Rule] = []
        if schema.rules:
            from tierce._rules.parse import parse_row_rule  # sqlglot is slow to load

            parsed = [(text, parse_row_rule(text, schema)) for text in schema.rules]
            self.rules = [Rule(text, condition) for text, condition in parsed if condition]
        nested = [Rule(f"{n.child} lies in its {n.parent}", n.condition) for n in self.nestings]
        self.all_rules = [*self.rules, *nested, *further]
        self.groups = [self._group(rules) for rules in _linked(self.all_rules)]
        self.clauses = [clause for group in self.groups for clause in group.clauses]

    def cuts(self, name: str) -> list[int]:
        """The codes of an ordered column at which a comparison with constants changes."""
        tests = [
            node
            for rule in self.rules
            for node in walk(rule.condition)
            if isinstance(node, Apply) and node.operator in ("<", "=") and node.columns == {name}
        ]
        size = self.schema.columns[name].size
        return sorted({cut for test in tests for cut in _changes(test, name, size)})[:_MAX_CUTS]

    def kinds(self, name: str) -> NDArray[np.int64]:
        """A number for each value of a category, the same for values that the rules treat alike."""
        tables = [
            node.table
            for rule in self.rules
            for node in walk(rule.condition)
            if isinstance(node, Lookup) and node.column == name and set(node.table) <= {0, 1}
        ]
        tables += [each.parents.table for each in self.nestings if each.child == name]
        tables.append((0,) * self.schema.columns[name].size)
        kinds: NDArray[np.int64] = np.unique(tables, axis=1, return_inverse=True)[1].ravel()
        return np.minimum(kinds, _MAX_CUTS)

    def possible_cells(self, clause: Expression, axes: list[Axis]) -> NDArray[np.bool_]:
        """For the product of the clause's columns' axes, the cells where it can hold."""
        boxes = {}
        for position, axis in enumerate(axes):
            end = code_count(self.schema.columns[axis.column])
            shape = [-1 if other == position else 1 for other in range(len(axes))]
            lasts = np.append(axis.starts[1:], end) - 1
            boxes[axis.column] = (axis.starts.reshape(shape), lasts.reshape(shape))
        runs = np.nonzero(can_hold(clause, boxes))
        possible = np.zeros([axis.size for axis in axes], dtype=bool)
        possible[tuple(axis.cells[run] for axis, run in zip(axes, runs, strict=True))] = True
        return possible

    def _group(self, rules: list[Rule]) -> Group:
        example = self._example(rules, _SEARCHES)
        if example is None:
            for rule in list(rules):
                rest = [other for other in rules if other is not rule]
                if rest and self._example(rest, 1) is None:
                    rules = rest
            listed = "".join(f"\n  {rule.text}" for rule in rules)
            raise InputError(
                "No row within the schema's domains was found to meet "
                f"{'these rules together' if len(rules) > 1 else 'this rule'}:{listed}\n"
                "Mend the rules, or widen the domains."
            )
        by_columns: dict[frozenset[str], list[Expression]] = {}
        for clause in (clause for rule in rules for clause in _clauses(rule.condition)):
            by_columns.setdefault(clause.columns, []).append(clause)
        return Group([apply("and", *same) for key, same in by_columns.items() if key], example)

    def _example(self, rules: list[Rule], searches: int) -> dict[str, int] | None:
        """Halve boxes of codes, dropping those that cannot hold, until a point in one does."""
        condition = apply("and", *(rule.condition for rule in rules))
        names = sorted(condition.columns)
        if not names:
            return {} if holds(condition, {}).all() else None
        generator = np.random.default_rng(0)  # so that a schema is always accepted, or never
        columns = [self.schema.columns[name] for name in names]
        for _ in range(searches):
            last = np.array([[code_count(column) - 1] for column in columns])
            first, exhaustive = np.zeros_like(last), True
            while first.size:
                # Random points seldom meet an equation in many decimals, but a corner often does.
                points = np.hstack([generator.integers(first, last, endpoint=True), first])
                points = np.array(list(map(on_steps, columns, points)))
                met = np.flatnonzero(holds(condition, dict(zip(names, points, strict=True))))
                if met.size:
                    return dict(zip(names, points[:, met[0]].tolist(), strict=True))
                first, last = _halves(first, last, generator)
                boxes = dict(zip(names, zip(first, last, strict=True), strict=True))
                alive = np.flatnonzero(can_hold(condition, boxes)) if first.size else np.arange(0)
                exhaustive &= len(alive) <= _BEAM
                alive = generator.permutation(alive)[:_BEAM]
                first, last = first[:, alive], last[:, alive]
            if exhaustive:
                break
        return None


def require_own_names(table: str, schema: Schema) -> None:
    """For a job that applies one table's rules. A Rulebook alone would pass over a misspelt name,
    as one that may be the parent's."""
    if schema.unit and schema.rules:
        from tierce._rules.parse_linked import parse_linked  # sqlglot is slow to load

        parse_linked(Tree({table: schema}, None, {table: None}), table)


def _halves(first: Codes, last: Codes, generator: "np.random.Generator") -> tuple[Codes, Codes]:
    """Split each box that is more than a point along one column, most likely a wide one."""
    wide = (first < last).any(axis=0)
    first, last = first[:, wide], last[:, wide]
    preference = np.log1p(last - first) * generator.uniform(0.5, 1, first.shape)
    split = preference.argmax(axis=0), np.arange(first.shape[1])
    lower_last, upper_first = last.copy(), first.copy()
    lower_last[split] = first[split] + (last[split] - first[split]) // 2
    upper_first[split] = lower_last[split] + 1
    return np.hstack([first, upper_first]), np.hstack([lower_last, last])


def _changes(test: Expression, name: str, size: int) -> list[int]:
    cuts: list[int] = []
    first, last = np.array([0]), np.array([size - 1])
    while 0 < len(first) <= _MAX_CUTS:
        outcome = evaluate(test, {name: (first, last)})
        mixed = outcome.can_be_true & outcome.can_be_false
        first, last = first[mixed], last[mixed]
        middle = first + (last - first) // 2
        changed = holds(test, {name: middle}) != holds(test, {name: middle + 1})
        cuts += (middle[changed] + 1).tolist()
        first, last = np.append(first, middle + 1), np.append(middle, last)
    return cuts


def _clauses(condition: Expression, negated: bool = False) -> list[Expression]:
    """Conditions on fewer columns each, that all hold just when this one does."""
    if isinstance(condition, Apply) and len(condition.columns) > 1:
        if condition.operator == "not":
            return _clauses(condition.operands[0], not negated)
        if condition.operator in ("and", "or"):
            parts = [_clauses(part, negated) for part in condition.operands]
            if (condition.operator == "and") != negated:
                return list(itertools.chain(*parts))
            if math.prod(map(len, parts)) <= _MAX_CLAUSES_PER_RULE:
                return [apply("or", *options) for options in itertools.product(*parts)]
    return [apply("not", condition) if negated else condition]


def _linked(rules: list[Rule]) -> list[list[Rule]]:
    groups: list[tuple[frozenset[str], list[Rule]]] = []
    for rule in rules:
        columns = rule.condition.columns
        touching = [group for group in groups if group[0] & columns]
        groups = [group for group in groups if not group[0] & columns]
        members = [member for _, others in touching for member in others]
        groups.append((columns.union(*(names for names, _ in touching)), [*members, rule]))
    return [members for _, members in groups]
