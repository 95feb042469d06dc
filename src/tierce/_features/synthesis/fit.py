"""Fitting the joint model to noisy marginals.

Each measured marginal has a table of log-potentials t. The fit is the posterior mode: it minimises

    sum over cells of (model count - noisy count)^2 / (2 variance)  +  t'Qt / 2.

The prior Q pulls interactions toward zero, and those of neighbouring bins toward each other. So a
cell that noise swamps takes its value from the rest of the model, and a large one is left alone.
"""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from tierce._features.synthesis.elimination import Graph, Scope
from tierce._features.synthesis.inference import Floats, Indexes, Network, sums
from tierce._features.synthesis.lbfgs import minimise
from tierce._features.synthesis.model import ColumnModel, Factor
from tierce._features.synthesis.prior.drift import likeliest_drift

# Prior precisions of a log-potential, by the number of columns, and of a step between bins.
_PRECISION = {1: 0.02, 2: 0.2}
_HIGHER_PRECISION = 1.0
_STEP_PRECISION = 3.0
_PRECISION_KEPT_IF_SMOOTHED = 0.3
# Closer fits than this share of a count's own sampling variance cost time and gain nothing.
_VARIANCE_PER_ROW = 0.05
_ALL_BUT_IMPOSSIBLE = -14.0


@dataclass(frozen=True)
class Measured:
    scope: Scope
    counts: Floats  # in the model
    noisy: Floats
    variances: Floats


@dataclass
class _Term:
    noisy: Floats
    variance: Floats
    centre: Floats  # of the prior
    precision: Floats
    steps: Indexes  # two rows: the pairs of cells that are neighbours on some scale
    potentials: Floats = field(init=False)
    stiffness: float = 1.0  # the learnt multiple of the prior

    def __post_init__(self) -> None:
        self.potentials = self.centre.copy()


class JointFit:
    def __init__(self, columns: list[ColumnModel], variances: list[Floats], rows: float) -> None:
        """Starts from independent columns, whose bins' weights have these variances."""
        self.rows = rows
        self.sizes = [column.size for column in columns]
        self._columns = columns
        self._fixed: list[Factor] = []
        self._has_head_start = False
        self._waiting = 0  # the last so many terms have no first guess yet
        self._terms: dict[Scope, _Term] = {}
        for variable, (column, variance) in enumerate(zip(columns, variances, strict=True)):
            counts = column.masses.copy()  # a later measurement changes them in place
            self._terms[variable,] = self._term((variable,), counts, variance, np.log(counts))
        self.network = Network(self.sizes, self._scopes())

    def graph(self) -> Graph:
        return Graph(self.sizes, self._scopes())

    def forbid(self, scope: Scope, possible: NDArray[np.bool_]) -> None:
        self._fixed.append(Factor(scope, np.where(possible, 0, -np.inf)))

    def all_but_forbid(self, scope: Scope, possible: NDArray[np.bool_]) -> None:
        """Unlike a rule, this cannot leave a bin, or the model, with no possible row."""
        self._fixed.append(Factor(scope, np.where(possible, 0, _ALL_BUT_IMPOSSIBLE)))

    def start_from(self, factors: list[Factor]) -> None:
        """Fixed factors, on which later measurements build only as far as they disagree."""
        self._fixed += factors
        self._has_head_start = True

    def observe(
        self, scope: Scope, noisy: Floats, variance: float | Floats, waits: bool = False
    ) -> None:
        """A new marginal's potentials are guessed from the model, which takes a pass of inference.
        Those that close no loop can wait, and share the next pass."""
        noisy, variances = noisy.flatten(), np.maximum(variance, np.full(noisy.shape, 1e-4)).ravel()
        if term := self._terms.get(scope):
            gain = term.variance / (term.variance + variances)
            term.noisy += gain * (noisy - term.noisy)
            term.variance *= 1 - gain
            return
        self._terms[scope] = self._term(scope, noisy, variances, np.zeros(noisy.size))
        self._waiting += 1
        if not waits:
            self._catch_up()

    def improve(self, steps: int, learn_prior: bool = False) -> None:
        """Take optimiser steps, and leave the network ready to draw from."""
        self._catch_up()
        if learn_prior:
            self._learn_stiffness()
        problem = self._problem()
        with np.errstate(all="ignore"):  # the line search backs away from overflow
            potentials = problem.solve(steps)
        problem.counts(potentials)
        for term, part in zip(self._terms.values(), problem.parts(potentials), strict=True):
            term.potentials = part

    def factors(self) -> list[Factor]:
        return self._fixed + [
            Factor(scope, term.potentials.reshape([self.sizes[v] for v in scope]))
            for scope, term in self._terms.items()
        ]

    def fitted(self) -> list[Measured]:
        problem = self._problem()
        parts, found = problem.parts(problem.counts(problem.potentials)), []
        for (scope, term), counts in zip(self._terms.items(), parts, strict=True):
            tables = counts, term.noisy, term.variance
            found.append(
                Measured(scope, *(t.reshape([self.sizes[v] for v in scope]) for t in tables))
            )
        return found

    def _catch_up(self) -> None:
        if len(self.network.scopes) != len(self._terms) + len(self._fixed):
            self.network = Network(self.sizes, self._scopes())
        if not self._waiting:
            return
        problem, new = self._problem(), slice(-self._waiting, None)
        parts = problem.parts(problem.counts(problem.potentials))
        for term, counts in zip(list(self._terms.values())[new], parts[new], strict=True):
            if self._has_head_start:
                term.stiffness = max(likeliest_drift(counts, term.noisy, term.variance) ** -2, 1)
            term.potentials = _first_guess(term, counts) / term.stiffness
        self._waiting = 0

    def _scopes(self) -> list[Scope]:
        return [*self._terms, *(each.scope for each in self._fixed)]

    def _problem(self) -> "_Problem":
        return _Problem(self.network, list(self._terms.values()), self._fixed, self.rows)

    def _term(self, scope: Scope, noisy: Floats, variance: Floats, centre: Floats) -> _Term:
        cells = np.arange(noisy.size).reshape([self.sizes[variable] for variable in scope])
        pairs = [np.zeros((2, 0), np.int64)]
        for axis, variable in enumerate(scope if len(scope) > 1 else ()):
            if (length := self._columns[variable].bins_in_order) > 2:
                along = np.moveaxis(cells, axis, 0)
                pairs.append(np.array([along[: length - 1].ravel(), along[1:length].ravel()]))
        steps = np.concatenate(pairs, axis=1)
        precision = np.full(noisy.size, _PRECISION.get(len(scope), _HIGHER_PRECISION))
        precision[np.unique(steps)] *= _PRECISION_KEPT_IF_SMOOTHED
        return _Term(noisy, variance, centre, precision, steps)

    def _learn_stiffness(self) -> None:
        """MacKay's update: the effective number of parameters over their prior quadratic form."""
        problem = self._problem()
        information = problem.counts(problem.potentials) ** 2 / (2 * problem.variance)
        pinned = problem.parts(information / (information + problem.prior_curvature))
        sizes = problem.parts(
            problem.pull(problem.potentials) * (problem.potentials - problem.centre)
        )
        for (scope, term), cells, size in zip(self._terms.items(), pinned, sizes, strict=True):
            if len(scope) > 1:
                term.stiffness = (cells.sum() + 5) / (size.sum() / term.stiffness + 5)


class _Problem:
    """The terms' cells laid end to end."""

    def __init__(
        self, network: Network, terms: list[_Term], fixed: list[Factor], rows: float
    ) -> None:
        self._network, self._rows = network, rows
        self._ends = np.cumsum([term.noisy.size for term in terms])
        self._noisy = np.concatenate([term.noisy for term in terms])
        self.variance = np.concatenate([term.variance for term in terms])
        self.variance += _VARIANCE_PER_ROW * np.maximum(self._noisy, 1)
        self.centre = np.concatenate([term.centre for term in terms])
        self.potentials = np.concatenate([term.potentials for term in terms])
        self._precision = np.concatenate([term.precision * term.stiffness for term in terms])
        self._steps = np.concatenate(
            [
                term.steps + end - term.noisy.size
                for term, end in zip(terms, self._ends, strict=True)
            ],
            axis=1,
        )
        self._step_precision = _STEP_PRECISION * np.repeat(
            [term.stiffness for term in terms], [term.steps.shape[1] for term in terms]
        )
        self.prior_curvature = self._precision + self._at_steps(self._step_precision, +1)
        self._log_factors = np.concatenate(
            [self.potentials, *(each.log_values.ravel() for each in fixed)]
        )

    def parts(self, values: Floats) -> list[Floats]:
        return np.split(values, self._ends[:-1])

    def counts(self, potentials: Floats) -> Floats:
        self._log_factors[: len(potentials)] = potentials
        return self._rows * self._network.infer(self._log_factors)[1][: len(potentials)]

    def pull(self, potentials: Floats) -> Floats:
        """The gradient of the prior's part of the loss."""
        offsets = potentials - self.centre
        rises = offsets[self._steps[0]] - offsets[self._steps[1]]
        pull: Floats = self._precision * offsets + self._at_steps(self._step_precision * rises, -1)
        return pull

    def solve(self, steps: int) -> Floats:
        likely = np.maximum(self.counts(self.potentials), self._noisy - np.sqrt(self.variance))
        scale = 1 / np.sqrt(likely**2 / self.variance + self.prior_curvature)

        def loss(scaled: Floats) -> tuple[float, Floats]:
            potentials = scaled * scale
            counts, pull = self.counts(potentials), self.pull(potentials)
            errors = counts - self._noisy
            surprise = errors / self.variance
            # The counts' Jacobian is symmetric, so one more pass gives its product with a vector.
            nudge = 1e-5 / (np.abs(surprise).max() + 1e-100)
            gradient = (self.counts(potentials + nudge * surprise) - counts) / nudge + pull
            value = (surprise * errors).sum() + (pull * (potentials - self.centre)).sum()
            return float(value) / 2, gradient * scale

        solution: Floats = minimise(loss, self.potentials / scale, steps) * scale
        return solution

    def _at_steps(self, values: Floats, sign: int) -> Floats:
        first, second = (sums(cells, values, len(self.centre)) for cells in self._steps)
        return first + sign * second


def _first_guess(term: _Term, counts: Floats) -> Floats:
    """Each new potential on its own: a few Newton steps on its cell's loss."""
    sigma = np.sqrt(term.variance)
    slack = np.where(term.noisy - counts > 3 * sigma, 1e-9, sigma)
    guess: Floats = np.log((np.maximum(term.noisy, 0) + slack) / (counts + slack))
    for _ in range(12):
        moved = counts * np.exp(guess)
        slope = moved * (moved - term.noisy) / term.variance + guess / 2
        guess -= np.clip(slope / (moved**2 / term.variance + 1 / 2), -0.5, 0.5)
    return guess
