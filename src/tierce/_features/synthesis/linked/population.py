"""Synthetic families, drawn a column at a time.

A column is drawn for all of a family's rows before the next is begun. So a value can depend on any
earlier column of any row, and on its own column in earlier rows, with no circle.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from tierce._features.synthesis.generate import generate
from tierce._features.synthesis.linked.chances import Chances, Constraint
from tierce._features.synthesis.linked.model import Conditional, Factor, Sizes, Sorting
from tierce._features.synthesis.linked.outcomes import Line, Seen
from tierce._features.synthesis.model import Fitted, RecodedModel
from tierce._privacy.plans.histogram import Axis
from tierce._privacy.plans.links import LinkAxis
from tierce._relations.expression import Expression
from tierce._relations.families import ABSENT, Families, Ref
from tierce._rules.definitions import as_rule, definitions
from tierce._rules.linked import LinkedRules
from tierce._rules.ranges import holds
from tierce._rules.rulebook import Rulebook
from tierce._schema.codes import Codes, encode
from tierce._schema.columns import Column, Integer, Ordered
from tierce._schema.tree import Tree

Rows = dict[str, Codes]
MOST_ROWS = 1_000_000  # of one family


def standing_sample(model: Fitted | RecodedModel, units: int) -> Rows:
    """The sample that stands for a table's own model. The fit and every draw have the very same
    one: odds that were fitted to a value it lacks could swamp a draw from another that has it."""
    return sample_of(model, min(max(8 * units, 20_000), 150_000), np.random.default_rng(0))


def sample_of(model: Fitted | RecodedModel, rows: int, generator: np.random.Generator) -> Rows:
    table = generate(model, rows, generator)
    return {name: encode(each, table[name]).copy() for name, each in model.schema.columns.items()}


@dataclass
class Parents:
    """`seen` has their columns, their own parents' and the sizes that have been drawn."""

    units: Codes
    seen: dict[Ref, Codes]

    def take(self, chosen: Codes) -> "Parents":
        return Parents(self.units[chosen], {ref: each[chosen] for ref, each in self.seen.items()})

    def as_rows(self) -> Families:
        """Each parent as a family of one, for drawing what belongs to parents."""
        rows: Rows = {}
        return Families(
            np.ones_like(self.units), self.units, rows.__getitem__, self.seen.__getitem__
        )

    def families(self, table: str, rows: Rows) -> Families:
        sizes = self.seen[Ref("size", table)]
        return Families(sizes, self.units, rows.__getitem__, self.seen.__getitem__)

    def below(self, families: Families, rows: Rows) -> "Parents":
        """These families' rows, as the parents of a further table."""
        at = families.parent_at
        seen = {Ref("parent", name): codes for name, codes in rows.items()}
        above = {ref.column: codes for ref, codes in self.seen.items() if ref.role == "parent"}
        seen |= {Ref("grandparent", name): codes[at] for name, codes in above.items()}
        return Parents(self.units[at], seen)

    @classmethod
    def at_top(cls, count: int, rows: Rows) -> "Parents":
        return cls(np.arange(count), {Ref("parent", name): codes for name, codes in rows.items()})


@dataclass
class Source:
    """What a table's rows are drawn from: a sample of its own model, and its rules."""

    tree: Tree
    table: str
    sample: Rows
    sorting: Sorting | None = None
    order: list[str] = field(default_factory=list)  # of drawing

    @cached_property
    def rules(self) -> LinkedRules:
        return LinkedRules(self.tree, self.table)

    @cached_property
    def rulebook(self) -> Rulebook:
        schema = self.tree.schemas[self.table]
        derived = [as_rule(schema, each) for each in definitions(schema) if each.rule is None]
        return Rulebook(schema, derived)

    def obeyed(self, rows: Rows, count: int) -> np.ndarray:
        """Which rows meet the rules of a single row."""
        checks = [holds(each, {n: rows[n] for n in each.columns}) for each in self.rulebook.clauses]
        return np.all([np.ones(count, bool), *(checks if count else ())], axis=0)

    def column(self, ref: Ref) -> Column:
        if ref.role in ("size", "place", "left"):
            return Integer(type="integer", min=0, max=MOST_ROWS, nullable=False)
        return self.tree.schemas[self.table_of(ref)].columns[ref.column]

    def table_of(self, ref: Ref) -> str:
        name: str | None = self.table
        for _ in range({"parent": 1, "grandparent": 2}.get(ref.role, 0)):
            name = self.tree.parents[name or ""]
        return name or ""

    def line(self, conditional: Conditional, sizes: Sizes, levels: Sequence[Axis] = ()) -> Line:
        target, column = conditional.target, self.column(conditional.target)
        factors = [*conditional.factors, *conditional.later]
        own = [a.axis for each in factors for a in each.axes if a.ref == target and not a.gap]
        levels = sorted(dict.fromkeys([*levels, *own]), key=lambda axis: -axis.size)
        if target.role == "size":
            return Line(target, column, sizes.values, levels, weights=sizes.chances)
        guide = conditional.guide
        guided = (guide, guide.cells(lambda ref: self.sample[ref.column])) if guide else None
        sorting = self.sorting if self.sorting and self.sorting.column == target.column else None
        sample = self.sample[target.column]
        return Line(target, column, sample, levels, guide=guided, sorting=sorting)

    def constraints(self, target: Ref, seen: Seen, is_chained: bool) -> list[Constraint]:
        """The rules that the target's value settles. Unless it `is_chained`, its own value in the
        previous row is not known."""
        if target.role == "size":
            rules = [rule.condition for rule in self.rules.of_sizes]
            return [self._known(each, target, seen, {}) for each in rules]
        name, found = target.column, []
        drawn = set(self.order[: self.order.index(name) + 1])
        for condition in (*self.rulebook.clauses, *(each.condition for each in self.rules.across)):
            refs = set(map(Ref.named, condition.columns))
            within = {ref.column for ref in refs if ref.role in ("own", "previous")}
            before = Ref("previous", name)
            if name not in within or not within <= drawn:
                continue
            if target not in refs:  # it is settled in the row before the one that it speaks of
                shifted = {"own": "next", "previous": "own"}
                found.append(self._known(condition, before, seen, shifted))
            elif is_chained or before not in refs:
                found.append(self._known(condition, target, seen, {}))
        return found

    def _known(
        self, rule: Expression, drawn: Ref, seen: Seen, roles: Mapping[str, str]
    ) -> Constraint:
        known = {}
        for ref in set(map(Ref.named, rule.columns)) - {drawn}:
            codes = seen(ref._replace(role=roles.get(ref.role, ref.role)))  # type: ignore[arg-type]
            known[ref.name] = np.where(codes == ABSENT, self.column(ref).size, codes)
        return Constraint(rule, drawn.name, known)


def chances_of(
    source: Source,
    line: Line,
    factors: Sequence[Factor],
    families: Families,
    rows: Codes,
    is_chained: bool,
    further: Sequence[LinkAxis] = (),
) -> Chances:
    """Factors along the `further` axes can be applied later."""

    def seen(ref: Ref) -> Codes:
        return families.codes(ref, rows)

    axes = [*further, *(axis for each in factors for axis in each.axes)]
    chances = Chances(
        line, axes, seen, len(rows), source.constraints(line.target, seen, is_chained)
    )
    for each in factors:
        chances.apply(each)
    return chances


def draw_column(
    source: Source,
    conditional: Conditional,
    line: Line,
    families: Families,
    generator: np.random.Generator,
    most_turns: int = MOST_ROWS,
) -> None:
    """In place, with a turn for each place in a family. Past `most_turns`, places share a turn, and
    so see an earlier draw's value. That is near enough for fitting, and quicker."""
    codes, places = families.of_rows(conditional.target.column), families.places
    previous = Ref("previous", conditional.target.column).name
    has_rule = any(previous in rule.condition.columns for rule in source.rules.across)
    if conditional.is_constant:
        turns = np.minimum(places, 1)
    elif conditional.later or line.sorting or has_rule:
        turns = np.where(places == 0, 0, (places - 1) % most_turns + 1)
    else:
        turns = np.zeros_like(places)
    order = np.argsort(turns, kind="stable")
    for turn, rows in enumerate(np.split(order, np.cumsum(np.bincount(turns))[:-1])):
        if turn and conditional.is_constant:
            codes[rows] = codes[rows - places[rows]]
        elif rows.size:
            factors = [*conditional.factors, *(conditional.later if turn else ())]
            codes[rows] = chances_of(source, line, factors, families, rows, True).draw(generator)


def draw_sizes(
    source: Source,
    conditional: Conditional,
    sizes: Sizes,
    parents: Parents,
    generator: np.random.Generator,
) -> None:
    line, rows = source.line(conditional, sizes), np.arange(len(parents.units))
    chances = chances_of(source, line, conditional.factors, parents.as_rows(), rows, False)
    drawn = chances.draw(generator)
    if source.sorting and source.sorting.is_strict:  # each row needs a value of its own
        column = source.column(Ref("own", source.sorting.column))
        if isinstance(column, Ordered):
            lowest = -column.first % column.stride
            drawn = np.minimum(drawn, len(range(lowest, column.size, column.stride)))
    parents.seen[conditional.target] = drawn
