"""The adaptive synthesizer: measure each column, then select, measure and refit, round by round.

The loop is that of AIM (McKenna, Mullins, Sheldon and Miklau 2022).

Why it is private: it learns about the rows only from `Kernel.measure` and `Kernel.select`, whose
shares add up to 1. Every grid, bin, menu, round count and size is computed from the schema and
from those noisy answers, and all that follows them is post-processing.
"""

import math
from collections.abc import Sequence
from fractions import Fraction

from tierce._core.kernel import Kernel, public_generator
from tierce._rules.rulebook import Rulebook
from tierce._schema.columns import Ordered
from tierce._schema.schema import Schema
from tierce._synthesis.bins import CATEGORY_ALLOWANCE, binned
from tierce._synthesis.elimination import Graph, Scope
from tierce._synthesis.fit import JointFit
from tierce._synthesis.inference import sums
from tierce._synthesis.menu import MAX_MARGINAL_CELLS, Menu
from tierce._synthesis.model import ColumnModel, FittedModel
from tierce._synthesis.profiles import Profile
from tierce._synthesis.settings import Settings
from tierce._synthesis.survey import Job, RowCount, count_rows, survey
from tierce._synthesis.workload import FEWEST_BINS, MAX_REQUIRED_CELLS, required_scopes

_SELECTION_SHARE = Fraction(1, 10)
_MAX_RULE_CELLS = 1_000_000
_FINAL_PASSES = 3


def expected_measurements(schema: Schema, important: Sequence[tuple[str, ...]]) -> int:
    """About how many ways the budget is split, for the choice of noise."""
    return 5 * len(schema.columns) - 2 + len(required_scopes(important, schema))


def fit_adaptive(job: Job) -> tuple[FittedModel, list[str]]:
    """The model, and cautions for its user."""
    kernel, rulebook, advance, schema = job.kernel, job.rulebook, job.advance, job.kernel.schema
    names = list(schema.columns)
    favoured = {names.index(name) for group in job.important for name in group}
    required = required_scopes(job.important, schema)

    size = count_rows(kernel)
    profiles = survey(job, size, Settings.for_table(kernel, size.rows).one_way_share)
    settings = Settings.for_table(kernel, size.rows)
    columns = _columns(kernel, profiles, rulebook, settings, required)
    variances = [sums(c.bins, p.uncertainty) for c, p in zip(columns, profiles, strict=True)]
    fit = JointFit(columns, variances, size.rows)
    notes = _forbid(fit, columns, rulebook, required)
    menu = Menu(columns, favoured, settings, public_generator())

    def measure(scope: Scope, share: Fraction, purpose: str) -> None:
        answer = kernel.measure(menu.plan(scope), share, purpose)
        size.learn(answer)
        fit.observe(scope, answer.values, answer.variance)
        fit.improve(settings.steps_a_round)
        advance(0.9 * float(1 - kernel.unspent))

    if kernel.unspent:
        each = kernel.unspent * min(
            Fraction(2, settings.rounds), Fraction(1, 2 * len(required) or 1)
        )
        for scope in required:
            if fit.graph().cells(scope) <= 2 * MAX_REQUIRED_CELLS:
                measure(scope, each, "a marginal named as important")
            else:
                listed = " x ".join(names[variable] for variable in scope)
                notes.append(f"Warning: {listed} was not measured: the rules cut it too finely.")
        fit.improve(settings.steps_a_round)
        pot, scope = kernel.unspent, ()
        # Later rounds look for fainter links, so they get a little more.
        ramp = [3 * settings.rounds + 2 * position for position in range(settings.rounds)]
        for share in (pot * part / sum(ramp) for part in ramp):
            rest = share * (1 - _SELECTION_SHARE)
            offer = menu.offer(fit, math.sqrt(kernel.variance(rest)), scope)
            chosen = kernel.select([*offer.values()], share - rest, "the marginal to measure next")
            scope = list(offer)[chosen]
            measure(scope, rest, "a marginal that the model had wrong")

    fit.rows = size.rows
    for done in range(_FINAL_PASSES):
        fit.improve(settings.final_steps // _FINAL_PASSES, learn_prior=done > 0)
        advance(0.9 + 0.1 * (done + 1) / _FINAL_PASSES)
    notes += _noise_warning(size, settings, len(names))
    return FittedModel(schema, size.default_size, columns, fit.factors()), notes


def _columns(
    kernel: Kernel,
    profiles: list[Profile],
    rulebook: Rulebook,
    settings: Settings,
    required: list[Scope],
) -> list[ColumnModel]:
    """Bins as fine as the noise allows, and coarser where the required marginals need it."""
    sigma = math.sqrt(kernel.variance(Fraction(3, 4 * settings.rounds)))
    involved = {variable for scope in required for variable in scope}
    # Even a rare value of an important column is worth a bin, if it stands clear of the noise.
    least = [sigma * (1 if v in involved else 3) for v in range(len(profiles))]
    most = [
        settings.bins * (1 if isinstance(profile.column, Ordered) else CATEGORY_ALLOWANCE)
        for profile in profiles
    ]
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


def _forbid(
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


def _noise_warning(size: RowCount, settings: Settings, columns: int) -> list[str]:
    if size.is_clear and not settings.is_swamped:
        return []
    rows = f"about {size.rows:,.0f} rows" if size.is_clear else "too few rows to count"
    return [
        f"Warning: noise will dominate. With {rows}, this budget cannot support {columns} "
        f"column{'s' * (columns > 1)}. Keep fewer columns, gather more rows, or raise the budget."
    ]
