"""Synthesis, from a one-off source or from a vault's table."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tierce._api.progress import progress_bar
from tierce._api.release import Model, Release, checked_rows
from tierce._core.accounting.budget import Budget
from tierce._core.engines import Engine
from tierce._core.engines.duck import DuckEngine
from tierce._core.kernel import Account, Kernel
from tierce._intake.table import Intake, read_table
from tierce._rules.rulebook import Rulebook
from tierce._schema.schema import Schema, SchemaSource, load_schema
from tierce._synthesis.methods import method_named
from tierce._synthesis.survey import Job
from tierce._synthesis.workload import Important, checked_important
from tierce.errors import DataWarning


def synthesize(
    source: Any,
    *,
    schema: SchemaSource,
    epsilon: float | None = None,
    delta: float | None = None,
    rho: float | None = None,
    rows: int | None = None,
    important: Important = (),
    method: str = "adaptive",
    progress: bool = False,
) -> Release:
    """Make a synthetic table from a CSV or Parquet file, or a pandas, Polars or Arrow frame.

    No ledger is kept: two calls on the same people cost both budgets. `Vault.synthesize` keeps one.

    Args:
        schema: The path of a TOML schema, or a dict of the same shape.
        epsilon, delta, rho: The whole cost, as epsilon (with delta, if you like) or as rho.
        rows: How many rows to draw. By default, a noisy count of the source's.
        important: What matters most: column names, and lists of names to be measured together.
        progress: Whether to show a progress bar on stderr.
    """
    facts = load_schema(schema)
    request = Request.of(facts, Budget.of(epsilon, delta, rho), rows, important, method)
    rulebook = Rulebook(facts)
    intake = take_in(source, rulebook)
    model = request.fit(DuckEngine(intake.rows, intake.schema), rulebook, None, progress)
    return model.sample(rows)


def take_in(source: Any, rulebook: Rulebook) -> Intake:
    intake = read_table(source, rulebook)
    for note in intake.notes:
        warnings.warn(note, DataWarning, stacklevel=3)
    return intake


@dataclass(frozen=True)
class Request:
    """A synthesis that has been checked on public facts, so that it cannot be refused later."""

    budget: Budget
    important: Sequence[tuple[str, ...]]
    method: str

    @classmethod
    def of(
        cls, schema: Schema, budget: Budget, rows: int | None, important: Important, method: str
    ) -> "Request":
        method_named(method)
        if rows is not None:
            checked_rows(rows, len(schema.columns))
        return cls(budget, checked_important(important, schema), method)

    def fit(
        self, engine: Engine, rulebook: Rulebook, account: Account | None, progress: bool
    ) -> Model:
        method = method_named(self.method)
        needs = method.needs(engine.schema, self.important)
        kernel = Kernel(
            engine, self.budget, account, "synthesis", needs.measurements, needs.thresholds
        )
        with progress_bar("Fitting", progress) as advance:
            fitted, notes = method.fit(Job(kernel, rulebook, self.important, {}, advance))
        settings = {"method": self.method, "important": [list(names) for names in self.important]}
        return Model(fitted, kernel.label(settings), notes)
