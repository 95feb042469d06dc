"""One SELECT: of rows, of each unit's own rows, or of many units, which makes it the query."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce

from sqlglot import exp

from tierce._relations.arrays import rows_of
from tierce._relations.calculator import calculate
from tierce._relations.cross import key_column
from tierce._relations.pruning import pruned
from tierce._relations.relation import PerUnit, Public, rows_per_unit
from tierce._relations.scalar import UNIT, Constant, Ref, Scalar, call, refs_in, replaced
from tierce._schema.columns import with_blanks
from tierce._schema.schema import Schema
from tierce._sql.aggregates import UnitSummaries, released
from tierce._sql.clauses import Clauses
from tierce._sql.domains import (
    MAX_GROUPS,
    TooManyGroupsError,
    free_values,
    groups_for,
    groups_of,
    key_facts,
)
from tierce._sql.facts import Facts, facts_of, without_bounds
from tierce._sql.grouping import Sets, grouping_sets
from tierce._sql.parsing import Node, allow_only, parse, unsupported
from tierce._sql.query import Aggregate, Key, Query, Stage
from tierce._sql.rows import Binding, Context, PublicTable, Rows, Scope, of_public
from tierce._sql.sources import Noisy, Sources
from tierce._sql.terms import Term
from tierce._sql.windows import Windows, misplaced
from tierce.errors import InputError

MAX_TOP = 100
_SPREAD = 2  # about what that gains, for a unit of many rows
_MOST_PARTS = 10_000  # subsets of the grouping sets, each of which is a measurement
_CLAUSES = ("expressions", "from_", "joins", "where", "group", "having", "distinct", "with_")


def compile_query(sql: str, table: Callable[[str], Schema | PublicTable]) -> Query:
    query = _compiled(sql, table)
    if not (query.keys and query.groups):
        return query
    sure = _compiled(sql, without_blanks(table)).groups or []
    blank_keys = tuple(
        frozenset(key_column(query.groups, at)).difference(key_column(sure, at))
        for at in range(len(query.keys))
    )
    return replace(query, blank_keys=blank_keys if any(blank_keys) else ())


def without_blanks(
    table: Callable[[str], Schema | PublicTable],
) -> Callable[[str], Schema | PublicTable]:
    """The tables as they would be if every unstated `nullable` were false."""

    def find(name: str) -> Schema | PublicTable:
        if not isinstance(found := table(name), Schema):
            return found
        columns = found.columns.items()
        return found.with_columns({n: with_blanks(c, bool(c.nullable)) for n, c in columns})

    return find


def _compiled(sql: str, table: Callable[[str], Schema | PublicTable]) -> Query:
    context = Context(table)
    found = compile_tree(parse(sql), context)
    if isinstance(found, Rows):
        plain = [each.name for each in found.scope.bindings if not each.term.is_unit][:1] or ["x"]
        raise InputError(
            "This would release rows, and only statistics of many units can leave. Aggregate, as "
            f"in SELECT {plain[0]}, COUNT(*) ... GROUP BY {plain[0]}, or make synthetic rows."
        )
    names, terms = zip(*((each.name, each.term) for each in found.scope.bindings), strict=True)
    return replace(found.query, names=names, outputs=terms, notes=(*dict.fromkeys(context.notes),))


def compile_tree(tree: Node, context: Context) -> Rows | Noisy:
    try:
        found = _select(tree, Sources(context, _select, _select_from, {}))
        return _pruned(found) if context.sorts_rows else found
    except RecursionError:
        raise InputError("The SQL is nested too deeply, once its names are written out.") from None


def _pruned(found: Rows | Noisy) -> Rows | Noisy:
    if isinstance(found, Rows):
        read = [each.term.scalar for each in found.scope.bindings]
        return replace(found, relation=pruned(found.private, read))
    return replace(found, query=replace(found.query, relation=found.query.relation_read))


def _select(node: Node, sources: Sources) -> Rows | Noisy:
    if isinstance(node, exp.Subquery | exp.Values):
        return sources.of(node)
    if isinstance(node, exp.SetOperation):
        raise InputError("UNION, INTERSECT and EXCEPT are not supported. Ask the parts as a batch.")
    if not isinstance(node, exp.Select) or not node.args.get("from_"):
        raise unsupported(node, "A query is SELECT ... FROM a table.")
    allow_only(node, *_CLAUSES, "windows", "qualify", "order", "limit", "offset")
    sources = sources.with_names(node.args.get("with_"))
    return _select_from(node, sources, sources.from_clause(node))


def _select_from(node: Node, sources: Sources, source: Rows | Noisy) -> Rows | Noisy:
    if distinct := node.args.get("distinct"):
        allow_only(distinct)
    qualify = node.args.get("qualify")
    if qualify and (isinstance(source, Noisy) or isinstance(source.relation, Public)):
        raise misplaced(qualify)
    if isinstance(source, Noisy):
        return _of_noisy(Clauses(node, source.scope, None, sources), source.query)
    clauses = Clauses(node, source.scope, source, sources)
    where = clauses.condition("where")
    if isinstance(source.relation, Public):
        return _of_public(clauses, source.relation, where, sources.context)
    clauses.rows = _rows(clauses).where(where)
    plain = _with_windows(clauses, sources.context)
    if group := node.args.get("group"):
        sets = [plain] if group.args.get("all") else grouping_sets(group, clauses.key)
    elif len(plain) < len(clauses.items) or node.args.get("having"):
        sets = [[]]
    elif distinct:
        sets = [plain]
    else:
        _require_every_row(clauses)
        return replace(_rows(clauses), scope=_scope(clauses, plain))
    if any(term.is_unit for keys in sets for term in keys):
        return _of_each_unit(clauses, sets, sources.context)
    return _of_many_units(clauses, sets, sources.context)


def _with_windows(clauses: Clauses, context: Context) -> list[Term]:
    """The outputs with no aggregate. The rows get their windows' columns, and QUALIFY's filter."""
    windows = clauses.windows = Windows(clauses.node, context)
    plain, qualify = clauses.plain_outputs(), clauses.node.args.get("qualify")
    is_grouped = len(plain) < len(clauses.items) or _has(clauses, "group", "having")
    if is_grouped and (used := windows.first or qualify):
        raise misplaced(used)
    kept, clauses.windows = clauses.condition("qualify"), None
    clauses.rows = windows.over(_rows(clauses)).where(kept)
    return plain


def _of_many_units(clauses: Clauses, sets: Sets, context: Context) -> Noisy:
    values = list(dict.fromkeys(term.scalar for keys in sets for term in keys))
    keys = {v: Key(v, context.ref(v.type), context.ref("number")) for v in values}
    aggregates: dict[Aggregate, Ref] = {}

    def ref_for(aggregate: Aggregate) -> Ref:
        return aggregates.get(aggregate) or aggregates.setdefault(aggregate, context.ref("number"))

    def grouping(terms: list[Term]) -> Term:
        if not terms or any(term.scalar not in keys for term in terms):
            raise InputError("GROUPING takes keys of the GROUP BY.")
        flags: list[Scalar] = [keys[term.scalar].is_rolled_up for term in terms]
        return Term(reduce(lambda a, b: call("+", call("*", a, 2), b), flags), "integer")

    clauses.aggregate = lambda asked: released(asked, _rows(clauses).known, ref_for)
    clauses.grouping = grouping
    outputs, having, order = clauses.outputs(), clauses.condition("having"), clauses.order()
    allowed = {*aggregates.values(), *(key.is_rolled_up for key in keys.values())}
    lift = partial(_lifted, clauses, {v: key.ref for v, key in keys.items()}, allowed)
    outputs = [replace(term, scalar=lift(term.scalar)) for term in outputs]
    stage = _stage(clauses, lift(having), outputs)
    stage = replace(stage, order=tuple(replace(each, value=lift(each.value)) for each in order))
    rows = _rows(clauses)
    query = Query(
        rows.private,
        tuple(keys.values()),
        tuple(tuple(sorted({values.index(term.scalar) for term in each})) for each in sets),
        tuple((ref, aggregate) for aggregate, ref in aggregates.items()),
        (stage,),
        (),
        rows.declared_rows,
        names=(),
        groups=None,
        known=rows.known,
        notes=(),
        unclamped=without_bounds(rows.known, context.clamps),
    )
    if not (aggregates or keys):
        raise InputError("The query asks nothing of the rows. Add an aggregate, such as COUNT(*).")
    # With no aggregate, the question is which keys occur, which the schema cannot answer.
    query = _with_groups(query, rows, context) if aggregates else query
    return Noisy(query, _scope(clauses, outputs))


def _with_groups(query: Query, rows: Rows, context: Context) -> Query:
    keys, sets = [key.value for key in query.keys], query.grouping_sets
    try:
        values = free_values(keys, rows, context) if max(map(len, sets)) < len(keys) else ()
        if values and _is_better_by_sets(query, list(map(len, values))):
            return replace(query, groups=groups_for(sets, values), key_values=values)
        return replace(query, groups=groups_of(keys, rows, context))
    except TooManyGroupsError:
        if 0 < (query.top or 0) <= MAX_TOP:
            return query
        raise InputError(
            f"The result could have more cells than the limit of {MAX_GROUPS:,}. Group by fewer "
            "columns, bin them as in FLOOR(x / 1000), or add ORDER BY COUNT(*) DESC LIMIT 20. A "
            "key has a group for blanks too, unless the schema has nullable = false."
        ) from None


def _is_better_by_sets(query: Query, sizes: list[int]) -> bool:
    """Only the full cross gains from a unit's rows being spread over its groups."""
    parts = sum(2 ** len(each) for each in query.grouping_sets)
    cells = sum(math.prod(sizes[at] for at in each) for each in query.grouping_sets)
    is_far_smaller = _SPREAD * cells <= math.prod(sizes)
    return parts <= _MOST_PARTS and (rows_per_unit(query.relation) == 1 or is_far_smaller)


def _of_each_unit(clauses: Clauses, sets: Sets, context: Context) -> Rows:
    _require_every_row(clauses)
    terms, known = sets[0], _rows(clauses).known
    units = [term.scalar for term in terms if term.is_unit]
    if len(sets) > 1 or all(facts_of(unit, known).nullable for unit in units):
        raise InputError(
            "Group by the unit with no ROLLUP or CUBE, from the side of a join that is never null."
        )
    summaries = UnitSummaries(context)
    clauses.aggregate = lambda asked: summaries.term(asked, _rows(clauses).known)
    outputs, having = clauses.outputs(), clauses.condition("having")
    rows = _rows(clauses)
    sure = [unit for unit in units if not facts_of(unit, known).nullable]
    keys = {t.scalar: context.ref(t.scalar.type) for t in terms if t.scalar not in sure}
    facts = {ref: key_facts(value, rows, context) for value, ref in keys.items()}
    swaps = {**keys, **dict.fromkeys(sure, UNIT)}
    lift = partial(_lifted, clauses, swaps, set(summaries.refs.values()))
    relation = PerUnit(
        rows.private,
        tuple((ref, value) for value, ref in keys.items()),
        tuple((ref, *summary) for summary, ref in summaries.refs.items()),
    )
    scope = _scope(clauses, [replace(term, scalar=lift(term.scalar)) for term in outputs])
    if clauses.node.args.get("distinct") and clauses.node.args.get("group"):
        raise InputError("Use either DISTINCT or GROUP BY in a subquery of each unit's rows.")
    known = {UNIT: Facts(nullable=False), **summaries.known}
    known |= facts.items()
    return Rows(relation, scope, known, rows.declared_rows if keys else 1).where(lift(having))


def _of_noisy(clauses: Clauses, query: Query) -> Noisy:
    if len(clauses.plain_outputs()) < len(clauses.items) or _has(clauses, "group", "having"):
        raise InputError(
            "A subquery's noisy rows cannot be aggregated again. Group the subquery by the unit, "
            "or use ROLLUP or COUNT(DISTINCT ...) in one SELECT."
        )
    outputs = clauses.outputs()
    stage = replace(_stage(clauses, clauses.condition("where"), outputs), order=(*clauses.order(),))
    return Noisy(replace(query, stages=(*query.stages, stage)), _scope(clauses, outputs))


def _of_public(clauses: Clauses, table: Public, where: Scalar, context: Context) -> Rows:
    outputs = clauses.plain_outputs()
    if len(outputs) < len(clauses.items) or _has(clauses, "group", "having", "limit", "offset"):
        raise InputError("A public table can be filtered, but aggregated only once it is joined.")
    columns = {ref: [row[at] for row in table.rows] for at, ref in enumerate(table.refs)}
    rows = rows_of(calculate([term.scalar for term in outputs], [columns], where))
    rows = list(dict.fromkeys(rows)) if _has(clauses, "distinct") else rows
    names, kinds = [name for name, _ in clauses.items], [term.kind for term in outputs]
    return of_public("", PublicTable(names, kinds, tuple(rows)), context)


def _lifted(clauses: Clauses, keys: dict[Scalar, Ref], allowed: set[Ref], scalar: Scalar) -> Scalar:
    """The expression in terms of the groups' keys and aggregates."""
    lifted = replaced(scalar, lambda part: None if isinstance(part, Constant) else keys.get(part))
    if loose := set(refs_in(lifted)) - allowed - set(keys.values()):
        names = (b.name for b in clauses.scope.bindings if loose & set(refs_in(b.term.scalar)))
        raise InputError(
            f"{next(names, 'A subquery test')} is neither in GROUP BY nor inside an aggregate. "
            "Put it in one of them."
        )
    return lifted


def _stage(clauses: Clauses, condition: Scalar, outputs: list[Term]) -> Stage:
    distinct = tuple(term.scalar for term in outputs) if _has(clauses, "distinct") else ()
    return Stage(condition, (), clauses.count("offset") or 0, clauses.count("limit"), distinct)


def _require_every_row(clauses: Clauses) -> None:
    if _has(clauses, "limit", "offset") and clauses.node.parent:
        raise InputError(
            "LIMIT on confidential rows would let one unit push out another. "
            "Filter them with WHERE, and put LIMIT after the aggregates."
        )


def _scope(clauses: Clauses, terms: list[Term]) -> Scope:
    pairs = zip(clauses.items, terms, strict=True)
    return Scope(tuple(Binding("", name, term) for (name, _), term in pairs))


def _has(clauses: Clauses, *names: str) -> bool:
    return any(clauses.node.args.get(name) for name in names)


def _rows(clauses: Clauses) -> Rows:
    assert clauses.rows
    return clauses.rows
