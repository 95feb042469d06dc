"""Fitting corrections to targets, by raking each variable's probabilities in a sample of rows.

A target is met by the last of its variables to be drawn. For that variable the fit is a multinomial
regression on the earlier ones, with the network's log-odds as an offset and a ridge penalty. It is
convex, needs only the targets as its sufficient statistics, and is solved a target at a time.
"""

import itertools

import numpy as np

from tierce._features.synthesis.correction.chances import (
    MAX_LOG_RATIO,
    Chances,
    draw_in_turn,
    ratios_of,
)
from tierce._features.synthesis.correction.targets import Target
from tierce._features.synthesis.drawing import Odds, Singles, cells_of
from tierce._features.synthesis.elimination import Scope
from tierce._features.synthesis.inference import Floats, Network
from tierce._features.synthesis.model import Factor
from tierce._features.synthesis.spreading import Draw
from tierce._relations.counting import Cells

_MAX_STEP = 2.0
# Tilting a skewed amount toward other columns fattens its tail, and so raises its mean. One step on
# the column's own counts does not undo that, so these follow the last sweep.
_CLOSING_STEPS = 6
_OVERSHOOT = 1.5  # steps by a bound on the curvature fall short, so all but the last go further


def rake(
    network: Network,
    targets: list[Target],
    rows: float,
    sample: int,
    draw: Draw,
    sweeps: int = 5,
) -> tuple[list[Factor], Cells]:
    """Corrections for a table of so many rows, and the bins of a sample that follows them.
    It goes on from the targets' coefficients, and updates them."""
    turn = {variable: at for at, variable in enumerate(reversed(network.order))}
    corrections: dict[Scope, Floats] = {}

    def adjust(variable: int, odds: Odds, bins: Cells) -> Odds:
        # The smallest marginals come last in a sweep, so that they are met most closely.
        own = [each for each in targets if max(each.scope, key=turn.__getitem__) == variable]
        own.sort(key=lambda each: -len(each.scope))
        if not own:
            return odds
        chances = Chances(odds)
        terms = [_Term(each, variable, bins, network.sizes, chances.stride) for each in own]
        for term in terms:
            if term.log_ratios.any():
                chances.multiply(term.places, _ratios(term.log_ratios))
        # One pass over the rows applies a term's step and adds up the next term's table.
        step = np.zeros(sample, np.int32), np.ones(chances.stride, np.float32)
        turns = list(itertools.product([_OVERSHOOT] * (sweeps - 1) + [1], terms))
        turns += [(1, term) for term in terms if len(term.scope) == 1] * _CLOSING_STEPS
        for reach, term in turns:
            totals = chances.multiply_and_total(*step, term.places, term.groups)
            step = term.places, term.improved(totals * (rows / sample), reach)
        chances.multiply(*step)
        for term in terms:
            corrections[term.scope] = corrections.get(term.scope, 0) + term.log_ratios
        return chances.odds()

    bins = draw_in_turn(network, sample, draw, adjust)
    return [
        Factor(scope, values.clip(-MAX_LOG_RATIO, MAX_LOG_RATIO).round(3))
        for scope, values in corrections.items()
    ], bins


class _Term:
    """One target's correction, whose scope ends with the variable that it corrects."""

    def __init__(
        self, target: Target, variable: int, bins: Cells, sizes: list[int], stride: int
    ) -> None:
        parents = tuple(v for v in target.scope if v != variable)
        self.scope = (*parents, variable)
        self._target, self._axis = target, target.scope.index(variable)
        self._to_own = [target.scope.index(each) for each in self.scope]
        self._to_target = [self.scope.index(each) for each in target.scope]
        self.log_ratios = self._by_cell(np.zeros(target.noisy.shape) + target.coefficients).copy()
        self.places = cells_of(parents, bins, sizes, stride)
        self.groups = self.log_ratios.size // sizes[variable]

    def improved(self, totals: Floats, reach: float) -> Singles:
        """The ratios of a Newton step on each statistic, with a bound in place of its curvature."""
        target = self._target
        table = totals.reshape(self.log_ratios.shape).transpose(self._to_target)
        errors = target.noisy - target.of(table) - target.slack * target.coefficients
        curvature = target.of(table, 2) + target.slack
        if target.scores:
            steps = (errors / curvature).clip(-_MAX_STEP / 4, _MAX_STEP / 4)
        else:
            # The number of rows in a group is settled already, so only its split can be mended.
            give = table / curvature
            excess = (give * errors).sum(self._axis, keepdims=True)
            excess /= (give * table).sum(self._axis, keepdims=True) + 1e-12
            steps = (errors - excess * table) / curvature
            steps = np.where(steps > 0, np.log1p(np.abs(steps)), steps).clip(-_MAX_STEP, _MAX_STEP)
        steps *= reach
        target.coefficients += steps
        self.log_ratios += (change := self._by_cell(steps))
        return _ratios(change)

    def _by_cell(self, coefficients: Floats) -> Floats:
        return (coefficients * self._target.basis).transpose(self._to_own)


def _ratios(log_ratios: Floats) -> Singles:
    return ratios_of(np.minimum(np.maximum(log_ratios, -MAX_LOG_RATIO), MAX_LOG_RATIO))
