"""The expressions of one SELECT, with its aliases, aggregates, windows and subquery tests."""

from collections.abc import Callable

from sqlglot import exp

from tierce._relations.scalar import TRUE, Scalar
from tierce._schema.schema import fold
from tierce._sql.aggregates import AggregateCall, read_call
from tierce._sql.exists import exists
from tierce._sql.expressions import Translator
from tierce._sql.parsing import MAX_ALIAS, Node, allow_only, bare, text_of, unsupported
from tierce._sql.query import Order
from tierce._sql.rows import Rows, Scope
from tierce._sql.sources import Sources, rows_only
from tierce._sql.terms import Term
from tierce._sql.windows import Windows, misplaced
from tierce.errors import InputError

MAX_COLUMNS = 1000


class Clauses:
    def __init__(self, node: Node, scope: Scope, rows: Rows | None, sources: Sources) -> None:
        """With no rows, the scope is of noisy values."""
        self.node, self.scope, self.rows, self._sources = node, scope, rows, sources
        self.translator = Translator(self._special, sources.context.notes)
        self.aggregate: Callable[[AggregateCall], Term] | None = None
        self.grouping: Callable[[list[Term]], Term] | None = None
        self.windows: Windows | None = None
        self.items = [
            each for item in node.expressions or [exp.Star()] for each in self._named(item)
        ]
        if len(self.items) > MAX_COLUMNS:
            raise InputError(f"A SELECT has over {MAX_COLUMNS:,} columns, which is the limit.")
        self._aliases = {fold(name): at for at, (name, _) in reversed([*enumerate(self.items)])}
        self._terms: dict[int, Term | None] = {}
        self._aggregated: set[int] = set()
        self._calls = 0

    def output(self, at: int) -> Term:
        if at not in self._terms:
            self._terms[at], calls, item = None, self._calls, self.items[at][1]
            try:
                self._terms[at] = item if isinstance(item, Term) else self.translator.term(item)
            except AggregateNotAllowedError:
                del self._terms[at]
                raise
            self._aggregated |= {at} if self._calls > calls else set()
        if (term := self._terms[at]) is None:
            raise self.scope.missing(self.items[at][0])
        if at in self._aggregated:
            self._require_aggregates(self.items[at][0])
        return term

    def outputs(self) -> list[Term]:
        return [self.output(at) for at in range(len(self.items))]

    def plain_outputs(self) -> list[Term]:
        """Those with no aggregate in them. Call it before aggregates are allowed."""
        terms = []
        for at in range(len(self.items)):
            try:
                terms.append(self.output(at))
            except AggregateNotAllowedError:
                continue
        return terms

    def condition(self, clause: str) -> Scalar:
        found = self.node.args.get(clause)
        return self.translator.condition(found.this) if found else TRUE

    def key(self, node: Node) -> Term:
        """A number stands for that column of the result."""
        if not (isinstance(node, exp.Literal) and node.this.isdigit() and not node.is_string):
            return self.translator.term(node)
        if not 1 <= float(node.this) <= len(self.items):
            raise InputError(f"There is no column {text_of(node)} in the SELECT list.")
        return self.output(int(node.this) - 1)

    def order(self) -> list[Order]:
        clause, order = self.node.args.get("order"), []
        for each in clause.expressions if clause else ():
            allow_only(each, "this", "desc", "nulls_first")
            by = bare(each.this)
            if isinstance(by, exp.Var) and by.name.upper() == "ALL":
                terms = self.outputs()
            elif isinstance(by, exp.Column) and not by.table and fold(by.name) in self._aliases:
                terms = [self.output(self._aliases[fold(by.name)])]
            else:
                terms = [self.key(by)]
            down, first = (bool(each.args.get(flag)) for flag in ("desc", "nulls_first"))
            order += [Order(term.scalar, down, first) for term in terms]
        return order

    def count(self, clause: str) -> int | None:
        if (found := self.node.args.get(clause)) is None:
            return None
        options = found.args.get("limit_options")
        node = found.args.get("expression") or found.args.get("count")
        is_plain = not options or not (options.args.get("percent") or options.args.get("with_ties"))
        if not (is_plain and isinstance(node, exp.Literal) and node.this.isdecimal()):
            raise unsupported(found, "Give a whole number of rows.")
        return int(min(float(node.this), 1e18))

    def _named(self, item: Node) -> list[tuple[str, Node | Term]]:
        if isinstance(item, exp.Alias):
            return [(item.alias, item.this)]
        if not (isinstance(item, exp.Star | exp.Column) and item.is_star):
            return [(item.name if isinstance(item, exp.Column) else text_of(item, MAX_ALIAS), item)]
        table = item.table if isinstance(item, exp.Column) else ""
        allow_only(item.this if table else item)
        bindings = self.scope.bindings
        found = [
            b for b in bindings if (fold(b.table) == fold(table) if table else not b.needs_table)
        ]
        if not found:
            raise self.scope.missing("*", table)
        return [(each.name, each.term) for each in found]

    def _special(self, node: Node) -> Term | None:
        if isinstance(node, exp.Column):
            if term := self.scope.find(node.name, node.table):
                return term
            if not node.table and fold(node.name) in self._aliases:
                return self.output(self._aliases[fold(node.name)])
            raise self.scope.missing(node.name, node.table)
        if isinstance(node, exp.Grouping) and self.grouping:
            self._require_aggregates(text_of(node))
            return self.grouping([*map(self.translator.term, node.expressions)])
        if isinstance(node, exp.In) and node.args.get("query"):
            return self._membership(self.translator.term(node.this), node.args["query"].this)
        if isinstance(node, exp.Window):
            return self._window(node)
        if isinstance(node, exp.Exists):
            return self._exists(node.this)
        if isinstance(node, exp.Subquery | exp.Select):
            raise unsupported(node, "Join a subquery that groups by the unit, or use IN or EXISTS.")
        return self._aggregate(node)

    def _aggregate(self, node: Node) -> Term | None:
        aggregate, self.aggregate = self.aggregate, None  # none inside another
        try:
            asked = read_call(node, self.translator)
        finally:
            self.aggregate = aggregate
        if asked is None and not isinstance(node, exp.Grouping):
            return None
        self._require_aggregates(text_of(node))
        if not (aggregate and asked):
            raise unsupported(node, "It needs ROLLUP or CUBE.")
        return aggregate(asked)

    def _require_aggregates(self, name: str) -> None:
        if self.aggregate is None:
            raise AggregateNotAllowedError(
                f"{name} cannot stand in WHERE, in GROUP BY or in another aggregate. "
                "Use HAVING, or a subquery that groups by the unit."
            )
        self._calls += 1

    def _membership(self, term: Term, query: Node) -> Term:
        rows, sources = self._tested_by(query), self._sources
        sources.context.count_source()
        self.rows, found = sources.membership(rows, term, rows_only(sources.select(query, sources)))
        return found

    def _exists(self, query: Node) -> Term:
        self.rows, found = exists(self._tested_by(query), query, self._sources)
        return found

    def _tested_by(self, query: Node) -> Rows:
        if self.rows is None:
            raise unsupported(query, "Test it in the subquery, before the rows are aggregated.")
        return self.rows

    def _window(self, node: Node) -> Term:
        if self.windows is None or self.rows is None:
            raise misplaced(node)
        return self.windows.term(node, self.translator, self.rows)


class AggregateNotAllowedError(InputError):
    pass
