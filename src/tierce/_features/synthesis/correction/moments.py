"""Measuring each number's sum in every group, and its cross-product with every other number.

Slopes and group means depend on these. Worked out from a marginal, each would add up the noise of
many cells. Here all are measured at once, and unusual rows are weighted down, so the noise need
only hide a typical row. The model's rows are weighted alike, so that adds no bias.

Why it is private: it is one `CrossProducts` plan, which derives its sensitivity from the norm that
it clips each row to. Scores, features and norm are computed from earlier noisy answers alone.
"""

import itertools
import math
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from tierce._features.synthesis.correction import MOMENTS_PURPOSE
from tierce._features.synthesis.correction.sample import Sample
from tierce._features.synthesis.correction.targets import Target
from tierce._features.synthesis.inference import Floats, sums
from tierce._features.synthesis.model import ColumnModel
from tierce._features.synthesis.shares import count_variance
from tierce._privacy.filter import PrivacyFilter
from tierce._privacy.plans.products import FULL_WEIGHT, MAX_ENTRY, CrossProducts, Variable
from tierce._privacy.results import NoisySum

_GRID = 64  # steps in a standard deviation
_HALF_OF_A_PAIR = math.sqrt(1 / 2)  # two numbers are measured twice, as score and as feature
_RARE = 0.03  # a group with a smaller share of the rows gets no more of the budget than this one
_LEAST_REACH = 5.0  # standard deviations, past which a score is clipped
_MISFIT = 3.0  # the variance of the model's error in a moment, over that of sampling
_NORM_QUANTILES = (0.4, 0.55, 0.7, 0.8, 0.9, 0.95, 0.98, 0.995, 0.999)


def is_number(column: ColumnModel) -> bool:
    return column.bins_in_order > 2


def moment_noise(privacy: PrivacyFilter, columns: list[ColumnModel], share: Fraction) -> float:
    """About how much noise a sum of products of standardised values gets, for this share."""
    numbers = sum(map(is_number, columns))
    contrasts = sum(_contrasts(each.masses) for each in columns if not is_number(each))
    moments = numbers * (contrasts + (numbers - 1) / 2)
    return math.sqrt(count_variance(privacy, share) * moments ** (2 if privacy.is_pure else 1))


@dataclass(frozen=True)
class Moments:
    plan: CrossProducts
    positions: list[int]  # of the plan's variables among the model's columns
    answer: NoisySum

    @classmethod
    def measure(cls, privacy: PrivacyFilter, sample: Sample, share: Fraction) -> "Moments":
        varying = [at for at, column in enumerate(sample.columns) if column.size > 1]
        clarity = math.sqrt(sample.rows) / max(moment_noise(privacy, sample.columns, share), 1e-9)
        reach = _LEAST_REACH * math.sqrt(max(clarity, 1))
        variables = [_variable(sample.columns[at], sample.table((at,)), reach) for at in varying]
        plan = CrossProducts(tuple(variables), 1, 1 if privacy.is_pure else 2)
        plan = _with_best_norm(plan, sample, varying, count_variance(privacy, share))
        return cls(plan, varying, privacy.noisy_sum(plan, share, MOMENTS_PURPOSE))

    def targets(self, sample: Sample) -> list[Target]:
        """The sample's own moments, each moved by what the weighted sums show of its error.

        That is a linear approximation, which is the closer the better the sample fits already.
        """
        plan, cells = self.plan, [sample.bins[at] for at in self.positions]
        ends = np.cumsum([len(each.features) for each in plan.variables])
        weights = plan.weights(plan.sizes(cells))
        noisy = dict(zip(plan.scored, self.answer.values, strict=True))
        found = []
        for pair in itertools.combinations(range(len(cells)), 2):
            if noisy.keys().isdisjoint(pair):
                continue
            scope = tuple(self.positions[at] for at in pair)
            table, weighted = sample.table(scope), sample.table(scope, weights)
            twins = []
            for (number, other), by_number in ((pair, weighted), (pair[::-1], weighted.T)):
                if number in noisy:
                    features = plan.variables[other].features
                    errors = noisy[number][ends[other] - len(features) : ends[other]]
                    errors = errors - features @ (plan.variables[number].scores @ by_number)
                    twins.append(self._target(number, other, errors, table, weighted))
            twins[0].noisy = np.mean([each.noisy for each in twins], axis=0)
            twins[0].variance = sum(np.asarray(each.variance) for each in twins) / len(twins) ** 2
            found.append(twins[0])
        return found

    def _target(
        self, number: int, other: int, errors: Floats, table: Floats, weighted: Floats
    ) -> Target:
        pair = {self.positions[at]: self.plan.variables[at] for at in sorted((number, other))}
        scores = {at: each.scores / _GRID for at, each in pair.items() if each.scores.any()}
        target = Target(tuple(pair), np.zeros(0), 0, scores)
        # An error in an unweighted sum shows in the weighted one as so many times itself.
        seen = (target.of(weighted, 2) + 1) / (target.of(table, 2) + 1)
        errors, variances = _standard(self.plan.variables[other], errors, self.answer.variance)
        target.noisy = target.of(table) + errors.reshape(seen.shape) / seen
        target.variance = variances.reshape(seen.shape) / seen**2 + 1e-4
        return target


def _standard(variable: Variable, errors: Floats, variance: float) -> tuple[Floats, Floats]:
    """From errors by feature, those in a cross-product or in each group's sum, with variances."""
    if variable.scores.any():
        scales = np.array([_GRID**2 * _HALF_OF_A_PAIR])
        return errors / scales, variance / scales**2
    scales = _GRID * np.maximum(np.ptp(variable.features, axis=1), 1)
    errors, variances = errors / scales, variance / scales**2
    # Centred indicators add up to 0, so all that their errors add up to is noise.
    return errors - variances * errors.sum() / variances.sum(), variances


def _contrasts(masses: Floats) -> float:
    """The number of groups less one, in which a rare group counts for only a part."""
    shares = masses / masses.sum()
    return float((shares * (1 - shares) / np.maximum(shares, _RARE)).sum())


def _variable(column: ColumnModel, masses: Floats, reach: float) -> Variable:
    """A number's feature is its score. A category's are its standardised indicators."""
    shares = (masses + 1e-9) / (masses + 1e-9).sum()
    if is_number(column):
        scores = _scores(column, shares, reach)
        features = scores[None] * _HALF_OF_A_PAIR
    else:
        scores = np.zeros(column.size)
        features = ((np.eye(column.size) - shares) / np.sqrt(np.maximum(shares, _RARE))).T
    return Variable(column.axis, np.rint(_GRID * scores), np.rint(_GRID * features))


def _scores(column: ColumnModel, shares: Floats, reach: float) -> Floats:
    """Each bin's mean, standardised. Missing counts as 0, so it adds nothing to a covariance."""
    present = column.bins_in_order
    middles = column.starts + (column.widths - 1) / 2
    means = (sums(column.bins, column.weights * middles) / column.masses)[:present]
    shares = shares[:present] / shares[:present].sum()
    scores = _standardised(_standardised(means, shares).clip(-reach, reach), shares)
    scores = scores.clip(-MAX_ENTRY / _GRID, MAX_ENTRY / _GRID)
    return np.append(scores, np.zeros(column.size - present))


def _standardised(values: Floats, shares: Floats) -> Floats:
    centred = values - shares @ values
    standardised: Floats = centred / np.sqrt(shares @ centred**2)
    return standardised


def _with_best_norm(
    plan: CrossProducts, sample: Sample, varying: list[int], count_noise: float
) -> CrossProducts:
    """A small norm needs less noise, but says less about the rows that it weights down."""
    cells = [sample.bins[at] for at in varying]
    sizes, squares = plan.sizes(cells), replace(plan, power=2).sizes(cells) + 1.0
    entries = len(plan.scored) * sum(min(len(v.features), 1 / _RARE) for v in plan.variables)

    def error(clipped: CrossProducts) -> float:
        weights = clipped.weights(sizes) / FULL_WEIGHT
        seen = np.average(weights, weights=squares)
        unseen = _MISFIT * sample.rows_each * ((weights / seen - 1) ** 2 @ squares)
        return float(entries * count_noise * (clipped.norm / seen) ** 2 + unseen)

    norms = np.quantile(sizes, _NORM_QUANTILES) ** (1 / plan.power)
    return min((replace(plan, norm=max(math.ceil(norm), _GRID**2)) for norm in norms), key=error)
