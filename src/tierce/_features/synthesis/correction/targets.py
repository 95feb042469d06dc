"""Noisy statistics that corrections should match, and how far to believe each."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from tierce._features.synthesis.elimination import Scope
from tierce._features.synthesis.inference import Floats

# Standard deviations that a target's log-ratios may have.
_SPREADS = np.geomspace(0.004, 2, 19)
_EM_STEPS = 40
# The posterior mean flattens the very links that stand out, which are those that analysts report.
# Shrinking moments so many times less trades a little noise in the others for less bias.
_TRUST = 2.5
_LEAST_BELIEF = 0.15  # the share of its error that raking would mend


@dataclass
class Target:
    """A marginal, in which an axis with `scores` is replaced by the sum of those scores.

    With no scores it holds counts. With one it holds a number's sum in each group, and with two
    their cross-product. Scores have a mean of 0 and a variance of about 1.
    """

    scope: Scope
    noisy: Floats  # an axis for each variable; of length 1 where that has scores
    variance: float | Floats  # of all the statistics, or of each
    scores: dict[int, Floats] = field(default_factory=dict)
    slack: Floats = field(init=False)  # the ridge penalty on each statistic's log-ratio
    coefficients: Floats | float = 0  # those log-ratios, as the last raking left them

    def of(self, table: Floats, power: int = 1) -> Floats:
        """The statistics of a table of counts. With a power of 2, their sampling variances."""
        if not self.scores:
            return table
        axes = tuple(self.scope.index(variable) for variable in self.scores)
        return np.asarray((table * self.basis**power).sum(axis=axes, keepdims=True))

    @cached_property
    def basis(self) -> Floats:
        """What a row in each cell adds to its statistic."""
        basis = np.ones([1] * len(self.scope))
        for variable, scores in self.scores.items():
            basis = basis * scores.reshape([-1 if v == variable else 1 for v in self.scope])
        return basis

    def information(self, table: Floats) -> Floats:
        """How far each statistic moves for a unit of log-ratio."""
        if self.scores:
            return self.of(table, 2) + 1e-9
        # A cell that the model has nearly empty must be able to fill, if it is clearly not.
        # The more cells there are, the further noise alone takes the largest.
        by_chance = (1 + np.sqrt(2 * np.log(table.size))) * np.sqrt(self.variance)
        least: Floats = np.maximum(table, self.noisy - by_chance) + 0.1
        return least

    def believe(self, table: Floats, spread: float) -> None:
        """Take the log-ratios that would mend `table` to have this standard deviation."""
        self.slack = self.variance / (spread**2 * self.information(table))


def weigh(targets: list[Target], tables: list[Floats]) -> list[Target]:
    """Set the slack of some targets of one kind by empirical Bayes, given the model's tables, and
    give those that are worth raking to.

    Each target's log-ratios are normal, with a spread of its own. The spreads' distribution is
    learnt from all the targets. So a target that differs from the model only by noise is ignored.
    """
    if not targets:
        return []
    logs = np.empty((len(targets), len(_SPREADS)))
    for row, (target, table) in enumerate(zip(targets, tables, strict=True)):
        variances = np.outer(_SPREADS, target.information(table)) ** 2 + np.ravel(target.variance)
        errors = (target.noisy - target.of(table)).ravel()
        logs[row] = -(errors**2 / variances + np.log(variances)).sum(axis=1) / 2
    likelihoods = np.exp(logs - logs.max(axis=1, keepdims=True))
    prior = np.ones(len(_SPREADS))
    for _ in range(_EM_STEPS):
        posteriors = likelihoods * prior
        posteriors /= posteriors.sum(axis=1, keepdims=True)
        prior = posteriors.sum(axis=0) + 2 / len(_SPREADS)
    kept = []
    for target, table, posterior in zip(targets, tables, posteriors, strict=True):
        information = target.information(table)
        signals = np.multiply.outer(information, _SPREADS) ** 2
        noise = np.expand_dims(target.variance, -1)
        ignored = (noise / (signals + noise)) @ posterior
        target.slack = information * ignored / np.maximum(1 - ignored, 1e-9)
        target.slack /= _TRUST if target.scores else 1
        if (information / (information + target.slack)).max() > _LEAST_BELIEF:
            kept.append(target)
    return kept
