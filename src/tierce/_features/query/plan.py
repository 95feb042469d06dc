"""Prices a query or a batch, finds what is stored of it, and measures the rest."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from fractions import Fraction
from typing import Any

from tierce._features.design.sampling import with_thresholds
from tierce._features.query import progress
from tierce._features.query.accuracy import Goal, measure_until, most_for_a_check, most_rounds
from tierce._features.query.answer import Answer
from tierce._features.query.checks import checked
from tierce._features.query.forecast import forecast
from tierce._features.query.measuring import Prepared, Readings, combined, measure, prepare
from tierce._features.query.notes import limits_of, notes_on, rows_of_a_unit
from tierce._features.query.population import notes_on_design, population_of
from tierce._features.query.question import Question, for_the_difference, quote
from tierce._features.query.result import columns_of
from tierce._features.query.rewording import reworded, spellings_of
from tierce._features.query.shown import distinct_names
from tierce._features.query.workload import workload_of
from tierce._features.unused_design import notes_for_a_query
from tierce._jobs.plan import Plan
from tierce._jobs.workload import Workload
from tierce._privacy.accounting.costs import sequential
from tierce._privacy.filter import PrivacyFilter
from tierce._privacy.label import Label, Refinement
from tierce._privacy.pricing import Pricing
from tierce._relations.relation import columns_read
from tierce._sql.query import Query
from tierce._vault.answer_store import AnswerStore, Record
from tierce._vault.plan_keys import plan_key
from tierce._vault.tables import Tables, names_in
from tierce.errors import InputError

Answers = Answer | list[Answer]
_LEAST_RHO = Fraction(1, 10**12)


@dataclass(frozen=True)
class _Earlier:
    record: Record
    prepared: Prepared
    readings: Readings


class QueryPlan(Plan[Answers]):
    folders = ("answers",)
    stored_sql: Sequence[str] = ()  # as it was written by whoever paid for what `stored` found

    def __init__(self, question: Question, queries: Sequence[Query], tables: Tables) -> None:
        self._question, self._asked = question, queries
        # A query that stands twice in a batch is measured once.
        self._keys = [plan_key(query, _labelled(query)) for query in queries]
        self._queries = dict(zip(self._keys, queries, strict=True))
        names = names_in(each.relation for each in queries)
        if question.options.union == "policy" and tables.is_remote(names):
            raise InputError("In a database, the union is weighted. Leave out --union policy.")
        account = tables.account(names)
        self._goals = _strictest(self._keys, question.goals)
        goals = list(self._goals.values())
        self._whole = quote(question, list(self._queries.values()), goals, account)
        self._populations = {
            key: found
            for key, query in self._queries.items()
            if (found := population_of(tables, query, question.population))
        }
        if any(each.sampling.has_open_keys for each in self._populations.values()):
            pricing = with_thresholds(self._whole.pricing, account)
            self._whole = replace(self._whole, pricing=pricing, stored_under=pricing)
        self._earlier: _Earlier | None = None
        super().__init__(tables, names, self._whole.pricing, None)
        self._price, self._measure = self.pricing.price(account), self.pricing.measure(account)

    @property
    def key(self) -> str:
        return plan_key(sorted(self._place(key)[0] for key in self._queries))

    @property
    def noise_key(self) -> str:
        earlier = self._earlier and self._earlier.record
        return plan_key(list(map(self._place, self._queries)), earlier)

    def stored(self) -> Answers | None:
        """If there is an answer to refine, the price becomes what is left to pay."""
        if not (store := self.tables.store) or self._question.fresh:
            return None
        # The same budget may have bought the other kind of noise.
        own = self._whole.stored_under
        for pricing in (own, *(replace(own, measurements=count) for count in (1, math.inf))):
            found = {key: store.find(*self._place(key, pricing)) for key in self._queries}
            records = {key: record for key, record in found.items() if record}
            if len(records) == len(found):
                self.stored_sql = _sql_of(records[self._keys[0]])
                return self._answers(self._as_asked(records), is_stored=True)
        if self._question.refine and (earlier := self._find_earlier(store)):
            left = self._price.rho - Fraction(earlier.record["paid"])
            if left < _LEAST_RHO:
                return self._answers({self._keys[0]: earlier.record}, is_stored=True)
            self._earlier, self.pricing = earlier, for_the_difference(self._whole.pricing, left)
        return None

    def forecast(self) -> dict[str, Any]:
        whole, options, forecasts = self._price.allowance, self._question.options, {}
        for (key, query), share in zip(self._queries.items(), self._whole.shares, strict=True):
            kept = found.share if (found := self._populations.get(key)) else 0
            share *= 1 - kept
            own = replace(whole, amount=whole.amount * share, delta=whole.delta * share)
            notes = [*query.notes, *self._notes_on_design(key)]
            foreseen = forecast(query, options, own)
            shares = {name: x * (1 - kept) for name, x in foreseen["shares"].items()}
            shares |= {"sampling errors": float(kept)} if kept else {}
            forecasts[key] = foreseen | {"shares": shares, "notes": notes}
        return {
            "is_ceiling": self.pricing.is_stepwise(self.account),
            "confidence": options.confidence,
            "queries": [
                {"sql": sql, **forecasts[key]}
                for sql, key in zip(self._question.sql, self._keys, strict=True)
            ],
        }

    def workload(self) -> Workload:
        is_pure, total = self._price.allowance.measure == "epsilon", Workload(0)
        for query, goal in zip(self._queries.values(), self._whole.goals, strict=True):
            rounds = most_rounds(query, is_pure) if goal else 1
            total += workload_of(query, rounds, self._question.options.confidence)
        return sum((x.workload(self._queries[key]) for key, x in self._populations.items()), total)

    def columns_read(self) -> set[str]:
        relations = [query.relation_read for query in self._queries.values()]
        relations += [each.sampling.table for each in self._populations.values()]
        return {name for relation in relations for name in columns_read(relation)}

    def run(self, privacy: PrivacyFilter) -> Answers:
        whole, measured, sampled = self._whole, [], {}
        for key, share, goal in zip(self._queries, whole.shares, whole.goals, strict=True):
            own, query = privacy if share == 1 else privacy.part(share), self._queries[key]
            if population := self._populations.get(key):
                # It loads SciPy, which most queries do without.
                from tierce._features.query.sampling_errors import population_columns

                prepared, readings = self._measured(own.part(1 - population.share), query, goal)
                sampled[key] = population_columns(own.rest(), population, prepared, readings)
            else:
                prepared, readings = self._measured(own, query, goal)
            measured.append((prepared, readings))
        label = self._label(privacy, [prepared for prepared, _ in measured])
        paid = sequential(self._measure, privacy.charges).amount
        paid += Fraction(self._earlier.record["paid"]) if self._earlier else 0
        # A database's rows may change, and a refined answer would then be of neither table.
        store, is_fixed = self.tables.store, not self.tables.is_remote(self.names)
        can_refine = store and is_fixed and self._measure == "rho" and len(measured) == 1
        can_refine = can_refine and not sampled
        records = {}
        for key, (prepared, readings) in zip(self._queries, measured, strict=True):
            records[key] = self._record(key, prepared, readings, *sampled.get(key, ({}, []))) | {
                "label": label,
                "paid": str(paid),
                "spellings": self._spellings(key),
                "progress": progress.saved(prepared, readings) if can_refine else None,
            }
            if store:
                store.keep(*self._place(key), records[key])
        return self._answers(records, is_stored=False)

    def _answers(self, records: dict[str, Record], is_stored: bool) -> Answers:
        answers = [
            Answer(
                {part: records[key][part] for part in ("columns", "label", "notes")}
                | {
                    "names": distinct_names(query.names, key in self._populations),
                    "is_stored": is_stored,
                }
            )
            for key, query in zip(self._keys, self._asked, strict=True)
        ]
        return answers if self._question.is_batch else answers[0]

    def _spellings(self, key: str) -> list[list[str]]:
        asked = zip(self._keys, self._asked, strict=True)
        return [spellings_of(query) for own, query in asked if own == key]

    def _as_asked(self, records: dict[str, Record]) -> dict[str, Record]:
        if not (self.tables.store and self.tables.store.is_shared):
            return records
        margins = self._margins() if len(records) > 1 else {}  # they follow the batch's order
        return reworded(records, self._queries, {"sql": list(self._question.sql), **margins})

    def _margins(self) -> dict[str, Any]:
        if not (goals := [goal for goal in self._question.goals if goal]):
            return {}
        margins = [goal.margin for goal in goals]
        name = "relative_margin" if goals[0].is_relative else "margin"
        return {name: margins if len(margins) > 1 else margins[0]}

    def _measured(
        self, privacy: PrivacyFilter, query: Query, goal: Goal | None
    ) -> tuple[Prepared, Readings]:
        if self._earlier:
            prepared, readings = self._earlier.prepared, self._earlier.readings
        else:
            options, most = self._question.options, most_for_a_check(privacy.allowance, goal)
            privacy, query, findings = checked(privacy, query, options, most, self.workload())
            prepared, readings = prepare(privacy, query, options, findings, most), {}
        layout = prepared.layout
        if prepared.counts and layout.needs.all:
            return prepared, {layout.needs.all[0]: prepared.counts}
        if not prepared.share:
            return prepared, readings
        if goal:
            return prepared, measure_until(privacy, layout, prepared.share, goal, readings)
        return prepared, combined(readings, measure(privacy, layout, prepared.share))

    def _notes_on_design(self, key: str) -> list[str]:
        tables, query = self.tables, self._queries[key]
        notes = notes_on_design(tables, query, self._populations.get(key))
        return [*notes_for_a_query(tables, query), *notes]

    def _record(
        self,
        key: str,
        prepared: Prepared,
        readings: Readings,
        sampled: dict[int, Any],
        more: list[str],
    ) -> Record:
        """`sampled` has what columns gain for the population, and `more` its notes."""
        columns, goal = (
            columns_of(prepared.layout, readings, prepared.counted_past),
            self._goals[key],
        )
        notes = [*notes_on(prepared, columns), *self._notes_on_design(key), *more]
        if goal and self._whole.pricing.stepwise and goal.shortfall(columns) > 1:
            notes.append("The ceiling was reached before every value met the margin.")
        elif goal and not goal.is_relative and goal.shortfall(columns) > 1.05:
            notes.append("Units may have more rows than max_rows, so the margin is not met.")
        if self._question.refine and not self._earlier:
            notes.append(
                "This answer was charged in full. Paying only the difference needs a cap in rho "
                "and an earlier answer from a file, asked on its own and with no quantile in it."
                + " These grouping sets are always charged in full."
                * bool(prepared.layout.query.key_values)
            )
        stored = [dict(vars(column)) for column in columns]  # `asdict` would copy each value
        for at, parts in sampled.items():
            stored[at]["population"] = parts
        return {"columns": stored, "notes": notes}

    def _label(self, privacy: PrivacyFilter, prepared: list[Prepared]) -> Label:
        question, earlier = self._question, self._earlier
        settings = {"sql": list(question.sql), **self.tables_read, **asdict(question.options)}
        settings |= self._margins() | ({"population": True} if self._populations else {})
        bounds = [rows_of_a_unit(each.layout) for each in prepared]
        limits = [limit for each in prepared for limit in limits_of(each.layout)]
        refines = Refinement(Label(earlier.record["label"]), self._price.rho) if earlier else None
        return privacy.label(
            settings,
            {"limits": limits} if limits else {},
            max_rows=None if None in bounds else max(filter(None, bounds)),
            shows_charged=True,
            refines=refines,
        )

    def _place(self, key: str, pricing: Pricing | None = None) -> tuple[str, str]:
        options = self._question.options
        fixed = (options.confidence, options.max_rows, options.union)
        goals = [self._goals[each] for each in sorted(self._queries)]
        goal = goals if len(goals) > 1 and any(goals) else goals[0]
        price = (pricing or self._whole.stored_under).price(self.account)
        terms = (price, goal, options.tighten, sorted(self._queries))
        sampled = [sorted(self._populations.items())] if self._populations else []
        return plan_key(key, fixed, self.versions), plan_key(terms, *sampled)

    def _find_earlier(self, store: AnswerStore) -> _Earlier | None:
        if len(self._queries) > 1 or not self._measure == self._price.allowance.measure == "rho":
            return None
        records = store.all_of(self._place(self._keys[0])[0])
        for record in sorted(records, key=lambda record: -Fraction(record["paid"])):
            state, options = record["progress"], self._question.options
            if found := state and progress.restored(state, self._asked[0], options):
                return _Earlier(self._as_asked({self._keys[0]: record})[self._keys[0]], *found)
        return None


def _strictest(keys: Sequence[str], goals: Sequence[Goal | None]) -> dict[str, Goal | None]:
    found: dict[str, Goal | None] = {}
    for key, goal in zip(keys, goals, strict=True):
        both = filter(None, (goal, found.get(key)))
        found[key] = min(both, key=lambda each: each.margin, default=None)
    return found


def _sql_of(record: Record) -> Sequence[str]:
    sql: list[str] = record["label"]["treated_as_public"]["settings"]["sql"]
    return sql


def _labelled(query: Query) -> list[dict[str, str]]:
    return [term.category.labels for term in query.outputs if term.category]
