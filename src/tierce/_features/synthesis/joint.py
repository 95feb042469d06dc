"""The steps that every family built on a joint fit to marginals goes through."""

import math
from collections.abc import Callable
from fractions import Fraction

from tierce._features.synthesis.bins import CATEGORY_ALLOWANCE, binned, with_tail_bins
from tierce._features.synthesis.candidates import MAX_MARGINAL_CELLS, plan_for
from tierce._features.synthesis.elimination import Graph, Scope
from tierce._features.synthesis.fit import JointFit
from tierce._features.synthesis.inference import sums
from tierce._features.synthesis.model import ColumnModel, FittedModel
from tierce._features.synthesis.one_way import Job, RowCount, noise_warning
from tierce._features.synthesis.profiles import Profile
from tierce._features.synthesis.reliability import unreliable_columns, unreliable_warning
from tierce._features.synthesis.workload import FEWEST_BINS, MAX_REQUIRED_CELLS, required_scopes
from tierce._rules.rulebook import Rulebook
from tierce._schema.columns import Ordered

REQUIRED_PURPOSE = "a marginal named as important"
_MAX_RULE_CELLS = 1_000_000
_FINAL_PASSES = 3


class Joint:
    """A fit that starts from independent columns and the rules, and gains marginals."""

    def __init__(
        self, job: Job, size: RowCount, profiles: list[Profile], bins: int, sigma: float
    ) -> None:
        """Ordered columns get about so many bins, for marginals with noise of about `sigma`."""
        self._job, self._size = job, size
        self.required = required_scopes(job.important, job.privacy.schema)
        self.columns = _columns(profiles, job.rulebook, bins, sigma, self.required)
        variances = [
            sums(c.bins, p.uncertainty) for c, p in zip(self.columns, profiles, strict=True)
        ]
        self.fit = JointFit(self.columns, variances, size.rows)
        self.notes = forbid(self.fit, self.columns, job.rulebook, self.required)
        self._unreliable = unreliable_columns(job.privacy, profiles)

    def cautions(self, is_swamped: bool, of_links: Callable[[], list[str]] = list) -> list[str]:
        """Where noise dominates, one warning says so and what to do. It stands for the notes on
        links, and for a list that would name most of the columns."""
        overall = noise_warning(self._size, is_swamped, len(self.columns))
        if overall and 2 * len(self._unreliable) > len(self.columns):
            return overall
        return [*(overall or of_links()), *unreliable_warning(self._unreliable)]

    def measure(
        self, scope: Scope, share: Fraction, purpose: str, steps: int, waits: bool = False
    ) -> None:
        """`waits` is as in `JointFit.observe`, and puts off the steps too."""
        privacy = self._job.privacy
        answer = privacy.noisy_sum(plan_for(self.columns, scope), share, purpose)
        self._size.learn(answer)
        self.fit.observe(scope, answer.values, answer.variance, waits)
        if steps and not waits:
            self.fit.improve(steps)
        self._job.advance(0.9 * float(1 - privacy.unspent))

    def measure_required(self, each: Fraction, steps: int) -> None:
        for scope in self.required:
            if has_room(self.fit.graph(), scope):
                self.measure(scope, each, REQUIRED_PURPOSE, steps)
            else:
                self.notes.append(unmeasured_warning(self.columns, scope))

    def finished(self, steps: int) -> FittedModel:
        self.fit.rows = self._size.rows
        for done in range(_FINAL_PASSES):
            self.fit.improve(steps // _FINAL_PASSES, learn_prior=done > 0)
            self._job.advance(0.9 + 0.1 * (done + 1) / _FINAL_PASSES)
        schema = self._job.privacy.schema
        return FittedModel(schema, self._size.default_size, self.columns, self.fit.factors())


def has_room(graph: Graph, required: Scope) -> bool:
    return graph.cells(required) <= 2 * MAX_REQUIRED_CELLS


def unmeasured_warning(columns: list[ColumnModel], scope: Scope) -> str:
    listed = " x ".join(columns[variable].name for variable in scope)
    return f"Warning: {listed} was not measured: the rules cut it too finely."


def _columns(
    profiles: list[Profile], rulebook: Rulebook, bins: int, sigma: float, required: list[Scope]
) -> list[ColumnModel]:
    """Bins as fine as the noise allows."""
    involved = {variable for scope in required for variable in scope}
    # Even a rare value of an important column is worth a bin, if it stands clear of the noise.
    least = [sigma * (1 if v in involved else 3) for v in range(len(profiles))]
    most = [
        bins * (1 if isinstance(profile.column, Ordered) else CATEGORY_ALLOWANCE)
        for profile in profiles
    ]
    columns = binned_for(required, profiles, rulebook, most, least)
    crowded = {variable for scope in required if len(scope) > 2 for variable in scope}
    return [
        column if variable in crowded else with_tail_bins(column, bins, sigma)
        for variable, column in enumerate(columns)
    ]


def binned_for(
    required: list[Scope],
    profiles: list[Profile],
    rulebook: Rulebook,
    most: list[int],
    least: list[float],
) -> list[ColumnModel]:
    """Each column's `most` bins of `least` rows, or fewer where the required marginals need it."""
    most = list(most)
    columns = list(map(binned, profiles, [rulebook] * len(profiles), most, least))
    while crowded := _too_fine([column.size for column in columns], required):
        widest = max(crowded, key=lambda v: min(most[v], columns[v].size))
        if min(most[widest], columns[widest].size) <= FEWEST_BINS:
            break
        most[widest] = max(min(most[widest], columns[widest].size) * 3 // 4, FEWEST_BINS)
        columns[widest] = binned(profiles[widest], rulebook, most[widest], least[widest])
    return columns


def _too_fine(sizes: list[int], required: list[Scope]) -> set[int]:
    if Graph(sizes, required).cells() > MAX_REQUIRED_CELLS / 4:
        return {variable for scope in required for variable in scope}
    large = (s for s in required if math.prod(sizes[v] for v in s) > MAX_MARGINAL_CELLS)
    return {variable for scope in large for variable in scope}


def forbid(
    fit: JointFit, columns: list[ColumnModel], rulebook: Rulebook, required: list[Scope]
) -> list[str]:
    """Give no probability to the cells that rules forbid. Repair sees to the rest, row by row."""
    variables = {column.name: variable for variable, column in enumerate(columns)}
    scopes, unmodelled = list(required), set[str]()
    for clause in sorted(rulebook.clauses, key=lambda clause: len(clause.columns)):
        scope = tuple(sorted(variables[name] for name in clause.columns))
        axes = [columns[variable].axis for variable in scope]
        if (
            math.prod(len(axis.starts) for axis in axes) <= _MAX_RULE_CELLS
            and Graph(fit.sizes, scopes).cells(scope) <= _MAX_RULE_CELLS
        ):
            possible = rulebook.possible_cells(clause, axes)
            if not possible.all():
                fit.forbid(scope, possible)
                scopes.append(scope)
        else:
            unmodelled |= clause.columns
    if not unmodelled:
        return []
    return [
        f"Note: rules on {', '.join(sorted(unmodelled))} link too many values to model, so rows "
        "were mended after drawing, which can shift those columns."
    ]
