"""What a job will read and cost, settled from public facts, and how it then spends."""

import warnings
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Generic, Literal, NamedTuple, TypeVar

import pyarrow as pa

from tierce._jobs.checks import Comparison, RowCheck
from tierce._jobs.keeping import id_of, recall
from tierce._jobs.link_checks import LinkCheck
from tierce._jobs.workload import Workload
from tierce._privacy.backend import NoRows
from tierce._privacy.filter import PrivacyFilter
from tierce._privacy.label import Label
from tierce._privacy.pricing import Pricing
from tierce._relations.relation import Relation, rows_per_unit
from tierce._vault.answer_store import Record, with_settings
from tierce._vault.plan_keys import plan_key
from tierce._vault.tables import Tables, confidential_schema, names_in

R = TypeVar("R")


class Edges(NamedTuple):
    """Asks for a table's rows as the edges of a graph."""

    ends: tuple[str, str]
    ids: str | None
    by_node: bool


class Plan(Generic[R]):
    """A feature subclasses this and writes `run`. Making a plan reads no rows and charges nothing.

    Args:
        names: The confidential tables that the job reads.
        terms: All that the result depends on, apart from the pricing and the tables.
    """

    backend: Literal["queries", "models", "histograms", "linked"] | Edges | NoRows = "queries"
    checks: Sequence[RowCheck | LinkCheck] = ()  # for the steward, before the charge
    public_rows: Mapping[str, pa.Table] = {}  # given as public, so they must not be a table's own
    folders: Sequence[str] = ()  # of the vault, which must be writable before the charge

    def __init__(self, tables: Tables, names: list[str], pricing: Pricing, terms: object) -> None:
        self.tables, self.names, self.pricing, self.terms = tables, names, pricing, terms
        self.account = tables.account(names)

    def run(self, privacy: PrivacyFilter) -> R:
        """Spend through the filter, which has been charged, and build the result."""
        raise NotImplementedError

    def forecast(self) -> dict[str, Any]:
        """What a dry run tells, besides the cost."""
        return {}

    def workload(self) -> Workload:
        """A job that has a route overrides this, if its user can choose what is done to a row."""
        return Workload()

    def columns_read(self) -> set[str] | None:
        """If a plan for the backend of queries names them, a one-off source gives no others."""
        return None

    def comparison(self, result: R) -> Comparison | None:
        return None

    def stored(self) -> R | None:
        """A result that serves for free. By default, only that of an identical request that was
        under way when this one began."""
        shared: R | None = recall(self.tables, self.key, overlapping=True)
        if shared is not None:
            text = (
                f"The same request was under way. This is its release, {id_of(shared)}, for free."
            )
            warnings.warn(text, stacklevel=2)
        return shared

    @property
    def key(self) -> str:
        """Requests with one key take turns, so that the first alone pays."""
        return plan_key(self.pricing.job, self.pricing.budget, self.terms, self.versions)

    @property
    def noise_key(self) -> str:
        """A job that the server runs again draws the same noise only if this is the same."""
        return self.key

    @property
    def versions(self) -> list[tuple[str, str]]:
        return sorted(self.tables.versions(self.names).items())

    @property
    def tables_read(self) -> dict[str, Any]:
        """For a label's settings. The first table's schema has its own place on the label."""
        others = {name: confidential_schema(self.tables, name).as_json() for name in self.names[1:]}
        return {"tables": self.names} | ({"other_schemas": others} if others else {})


class StoredPlan(Plan[R]):
    """A job on one relation whose measurement the vault stores, so that asking again is free."""

    backend = "models"
    folders = ("answers",)

    def __init__(
        self,
        tables: Tables,
        relation: Relation,
        pricing: Pricing,
        terms: object,
        settings: dict[str, Any],
        fresh: bool,
    ) -> None:
        super().__init__(tables, names_in([relation]), pricing, terms)
        self.relation, self._settings, self._fresh = relation, settings, fresh
        self.measured = relation  # as `measure` read it, for the label

    def measure(self, privacy: PrivacyFilter) -> Record:
        raise NotImplementedError

    def result(self, record: Record) -> R:
        """From what `measure` gave, with its `label` and whether it `is_stored`."""
        raise NotImplementedError

    def run(self, privacy: PrivacyFilter) -> R:
        record = self.measure(privacy)
        record["label"] = privacy.label(
            self._settings | self.tables_read,
            max_rows=rows_per_unit(self.measured),
            shows_charged=True,
        )
        if store := self.tables.store:
            store.keep(*self._place, record)
        return self.result(record | {"is_stored": False})

    def stored(self) -> R | None:
        store = self.tables.store
        record = store.find(*self._place) if store and not self._fresh else None
        if not (store and record):
            return None
        label = with_settings(record["label"], self._settings if store.is_shared else {})
        return self.result(record | {"label": Label(label), "is_stored": True})

    @property
    def key(self) -> str:
        return plan_key(self._place)

    @cached_property
    def _place(self) -> tuple[str, str]:
        plan = plan_key(self.pricing.job, self.relation, self.terms, self.versions)
        return plan, plan_key(self.pricing.price(self.account))
