"""Fitting how a survey's weight is related to the other columns, once the model has been fitted.

Why it is private: it learns about the rows only from the filter's `noisy_sum`, in `products.py` and
`totals.py`. All that goes into their plans comes from rows of the fitted model, which is public.
"""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import scipy  # its parts are slow to load, and each is loaded at its first use

from tierce._features.synthesis.generate import generate
from tierce._features.synthesis.inference import Floats
from tierce._features.synthesis.model import RecodedModel
from tierce._features.synthesis.shares import count_variance, split
from tierce._features.synthesis.survey.facts import Relation
from tierce._features.synthesis.survey.products import WeightProducts
from tierce._features.synthesis.survey.rows import Rows, Ties, codes_of
from tierce._features.synthesis.survey.shifts import Ranks
from tierce._features.synthesis.survey.terms import Features, Term
from tierce._features.synthesis.survey.totals import Amount, Target, skewed_numbers
from tierce._features.synthesis.survey.weights import WeightColumn
from tierce._privacy.filter import PrivacyFilter, public_generator
from tierce._schema.schema import Schema

_LEAST_SAMPLE, _MOST_SAMPLE, _MOST_CELLS = 5000, 60_000, 4_000_000
_MOST_FEATURES, _MOST_GROUPS = 1000, 60
_LEAST_SIGNAL = 20  # rows over the noise of a count; with less, nothing could be learnt
_PRODUCTS_NEED, _MOST_NEED = 6.0, 8.0  # as `Amount.need`; the second is for all numbers together
_TWIN_RANKS, _TWIN_RATIO = 0.6, 1.5
_MOST_HELD = 0.05  # of the rows, whose weight a rule keeps from changing
_MOST_SHIFT = 0.25  # for the sake of one total


class RelationFit:
    """The filter must see the table's own columns."""

    def __init__(self, privacy: PrivacyFilter, model: RecodedModel, weight: WeightColumn) -> None:
        self._privacy, self._model, self._weight = privacy, model, weight
        self._generator, schema = public_generator(), model.schema
        self._rows = model.recoded.rows  # the noisy count, whatever a book says
        size = max(
            min(3 * self._rows, _MOST_SAMPLE, _MOST_CELLS // len(schema.columns)), _LEAST_SAMPLE
        )
        self._table = generate(model, size, self._generator)
        self._weights = weight.values_in(self._table)
        self._counted = np.flatnonzero(self._weights)
        self.twins = _twins(weight, self._table, schema)
        seen = [n for n in schema.columns if _is_seen_alike(n, schema, privacy.schema)]
        self._sample = codes_of(self._table, schema, seen)
        self._others = {
            name: codes[self._counted]
            for name, codes in self._sample.items()
            if name not in (weight.name, *self.twins) and len(np.unique(codes[self._counted])) > 1
        }

    @property
    def obstacle(self) -> str | None:
        """Why there can be no fit."""
        privacy, name = self._privacy, self._weight.name
        if self._rows < _LEAST_SIGNAL * math.sqrt(count_variance(privacy, privacy.unspent)):
            return "there are too few rows for this budget"
        if name not in self._sample:
            return "it follows from other columns"
        if len(np.unique(self._weights[self._counted])) < 2 or not self._others:
            return "it, or all else, hardly varies"
        shuffled = {name: self._generator.permutation(self._sample[name])}
        if Ties(self._model).allow(self._table, shuffled).mean() < 1 - _MOST_HELD:
            return "a rule ties it to other columns"
        return None

    def relation(self, important: Sequence[str]) -> Relation:
        """Spends what is left."""
        privacy, weight, columns = self._privacy, self._weight, self._model.schema.columns
        groups = min(max(_MOST_FEATURES // len(self._others), 2), _MOST_GROUPS)
        terms = [Term.of(n, columns[n], each, groups) for n, each in self._others.items()]
        positive = self._weights[self._counted]
        ranks = Ranks(positive, Features(terms, iter(self._others.values())), self._generator)
        amounts = self._amounts(important)
        first, *shares = split(privacy, privacy.unspent, [_PRODUCTS_NEED, *amounts.values()])
        products = WeightProducts(weight, positive, terms, ranks, 1 if privacy.is_pure else 2)
        shifts = products.shifts(privacy, first, self._rows * len(positive) / len(self._weights))

        def sample_at(shifts: Floats) -> Rows:
            codes = self._sample[weight.name].copy()
            codes[self._counted] = weight.codes(ranks.weights(shifts))
            return self._sample | {weight.name: codes}

        def gap(amount: Amount, target: Target, direction: Floats, step: float) -> float:
            values = amount.values(sample_at(shifts + step * direction))
            return target.of(scale * values) - target.mean

        scale = 1.0
        for amount, share in zip(amounts, shares, strict=True):
            target = amount.measured(privacy, share, sample := sample_at(shifts), self._rows)
            if amount.names[1:]:
                direction = ranks.features.score_of(amount.names[1])
                shifts = shifts + _root(partial(gap, amount, target, direction)) * direction
            elif own := target.of(amount.values(sample)):
                scale = min(max(target.mean / own, 0.5), 2)
        return Relation(
            terms=terms,
            shifts=shifts.round(5).tolist(),
            means=ranks.features.means(ranks.weights(shifts) / positive.mean()).round(6).tolist(),
            mean_weight=scale * self._weights.mean(),
        )

    def _amounts(self, important: Sequence[str]) -> dict[Amount, float]:
        """The weight itself, and its product with each skewed number. Each has its need."""
        schema, name = self._model.schema, self._weight.name
        numbers, needs = skewed_numbers(schema, self._others, important), {}
        for names in [(name,), *((name, number) for number in numbers)]:
            if amount := Amount.of(names, schema, self._sample):
                most = _MOST_NEED / max(len(numbers), 1) ** 1.5 if names[1:] else _MOST_NEED
                needs[amount] = min(amount.need(self._sample), most)
        return needs


def _root(rising: partial[float]) -> float:
    if rising(-_MOST_SHIFT) >= 0:
        return -_MOST_SHIFT
    if rising(_MOST_SHIFT) <= 0:
        return _MOST_SHIFT
    return float(scipy.optimize.brentq(rising, -_MOST_SHIFT, _MOST_SHIFT, xtol=1e-4))


def _is_seen_alike(name: str, modelled: Schema, seen: Schema) -> bool:
    """A derived column need not be in the source, and a copy may have taken another's domain."""
    own, other, aside = modelled.columns[name], seen.columns.get(name), {"nullable", "parent"}
    if other is None or own.derived:
        return False
    return own.model_dump(exclude=aside) == other.model_dump(exclude=aside)


def _twins(weight: WeightColumn, sample: pa.Table, schema: Schema) -> list[str]:
    """Columns of about the weight's size that rise with it, as replicate weights do."""
    twins, weights = [], weight.values_in(sample)
    for name in schema.columns:
        other = WeightColumn.named(name, schema)
        if not other or name == weight.name or other.column.first < 0:
            continue
        values = other.values_in(sample)
        own, theirs = (each[(values > 0) & (weights > 0)] for each in (weights, values))
        if len(own) < len(weights) / 10 or not (np.ptp(own) and np.ptp(theirs)):
            continue
        is_near = np.median(np.abs(np.log(theirs / own))) < math.log(_TWIN_RATIO)
        if is_near and scipy.stats.spearmanr(own, theirs).statistic > _TWIN_RANKS:
            twins.append(name)
    return twins
