"""The last stage of the adaptive method: measure what the graphical model misses, and correct it.

Why it is private: it learns about the rows only from the filter's `noisy_sum` and `select`. Every
candidate, estimate and sample is computed from the model, which is a function of noisy answers.
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from tierce._features.synthesis.candidates import MAX_MARGINAL_CELLS, candidate_for, plan_for
from tierce._features.synthesis.correction.moments import Moments, is_number, moment_noise
from tierce._features.synthesis.correction.raking import rake
from tierce._features.synthesis.correction.sample import Sample
from tierce._features.synthesis.correction.targets import Target, weigh
from tierce._features.synthesis.drawing import draw_independently
from tierce._features.synthesis.elimination import Scope
from tierce._features.synthesis.generate import network_of
from tierce._features.synthesis.model import ColumnModel, FittedModel
from tierce._features.synthesis.settings import MOST_BEYOND, Settings
from tierce._features.synthesis.shares import count_variance, fraction
from tierce._features.synthesis.spreading import drawer, spread_drawer
from tierce._privacy.filter import PrivacyFilter, public_generator
from tierce._privacy.plans.histogram import Marginals

_MOMENT_SHARE = 0.3
_MAX_MOMENTS, _MAX_PAIRS, _MAX_TRIPLES, _MAX_CANDIDATES = 3000, 200, 150, 1200
_OFFERED = 8  # candidates for each marginal that is measured
# A long table gets fewer triples and a smaller sample. That trades a few per cent of its error,
# which is small by then, for time.
_LONG_ROWS, _LONG_TRIPLES, _LONG_SAMPLE = 500_000, 100, 40_000
_USELESS_NOISE = 0.12  # in a correlation
_LEAST_BEYOND = 0.1  # with less, the marginals would be far noisier than those of the rounds
_SELECTION_SHARE = Fraction(1, 8)
_LEAST_SAMPLE, _MOST_SAMPLE = 20_000, 80_000
_HELD_SPREAD = 0.3
_OWN_SPREAD = 100.0  # for a column's own counts: firm enough to hold even a bin of a few rows
_NOISE_KEPT = 0.6


@dataclass(frozen=True)
class Shares:
    """Of the budget that is left after the one-way marginals."""

    moments: Fraction
    pairs: Fraction
    triples: Fraction
    relief: float = 0  # up to 1, where every pair is measured with the largest share

    @classmethod
    def for_table(
        cls, privacy: PrivacyFilter, columns: list[ColumnModel], rows: float, settings: Settings
    ) -> "Shares":
        beyond = settings.beyond_model
        varying, moments = sum(column.size > 1 for column in columns), 0.0
        others = sum(column.size > 1 and not is_number(column) for column in columns)
        if 0 < (links := math.comb(varying, 2) - math.comb(others, 2)) <= _MAX_MOMENTS:
            moments = _MOMENT_SHARE * math.sqrt(links / math.comb(varying, 2))
            noise = moment_noise(privacy, columns, fraction(moments) * privacy.unspent)
            # Noise well below the sampling error is not worth paying for.
            moments *= min(1.5 * noise / math.sqrt(rows), 1) ** 0.6
            moments = max(moments, 0.01) * min(max(2 - 2 * noise / rows / _USELESS_NOISE, 0), 1)
        # The nearer the graphical model comes to holding the full table, the less it misses.
        log_cells = sum(math.log(column.size) for column in columns) + 1e-9
        crowding = min(max(2 - 2 * math.log(settings.model_cells) / log_cells, 0), 1)
        beyond *= (1 - moments) * crowding * (varying > 3)
        beyond *= beyond >= _LEAST_BEYOND
        smallest = sorted(column.size for column in columns if column.size > 1)[:3]
        triples = beyond / 2 if math.prod(smallest) <= MAX_MARGINAL_CELLS else 0
        relief = beyond / MOST_BEYOND * min(_MAX_PAIRS / max(math.comb(varying, 2), 1), 1)
        return cls(fraction(moments), fraction(beyond - triples), fraction(triples), relief)

    @property
    def total(self) -> Fraction:
        return self.moments + self.pairs + self.triples


def with_corrections(
    privacy: PrivacyFilter,
    model: FittedModel,
    held: list[Target],
    rows: float,
    shares: Shares,
    missed: Callable[[Sample], list[Target]] | None,
) -> tuple[FittedModel, list[Target]]:
    """Spends all that is left. Gives the corrected model, and the targets that were measured.

    `held` has the model's own counts of the marginals that it was fitted to, which corrections must
    not undo. `missed` adds to a sample's marginals what a prior shows that such a model misses.
    """
    if not (shares.total or missed):
        return model, held
    columns, network, generator = model.columns, network_of(model), public_generator()
    whole = privacy.unspent / (shares.total or 1)
    signal = rows / math.sqrt(max(count_variance(privacy, privacy.unspent or Fraction(1)), 1e-4))
    is_long = rows > _LONG_ROWS
    size = int(np.clip(4 * signal, _LEAST_SAMPLE, _LONG_SAMPLE if is_long else _MOST_SAMPLE))
    draw = drawer(size, generator)
    plain = Sample(columns, draw_independently(network, 3 * size, generator), rows)
    for target in held:
        target.believe(target.noisy, _HELD_SPREAD if len(target.scope) > 1 else _OWN_SPREAD)
    counts = list(held)

    def raked_to(targets: list[Target]) -> Sample:
        """Roughly, since the sample only shows what is still to be mended."""
        is_scored = bool(shares.triples)  # then its own sampling error must be small
        rough = (draw, 4) if is_scored else (spread_drawer(generator), 3)
        return Sample(columns, rake(network, targets, rows, size, *rough)[1], rows)

    if missed:
        counts += _weighed(missed(plain), plain)
        plain = raked_to(counts)
    moments = Moments.measure(privacy, plain, whole * shares.moments) if shares.moments else None
    sums = _weighed(moments.targets(plain), plain) if moments else []
    if shares.pairs:
        pairs = _measure_worst(privacy, plain, 2, _MAX_PAIRS, whole * shares.pairs)
        counts += _weighed(pairs, plain)
    measured: list[Target] = []
    if moments or shares.triples:
        raked = raked_to(sums + counts)
        measured = moments.targets(raked) if moments else []
        raked_so_far = {each.scope: each.coefficients for each in sums}
        sums = _weighed(measured, plain)
        for target in sums:
            target.coefficients = raked_so_far.get(target.scope, 0)
    if shares.triples:
        most = _LONG_TRIPLES if is_long else _MAX_TRIPLES
        triples = _measure_worst(privacy, raked, 3, most, whole * shares.triples)
        counts += _weighed(triples, raked)
    corrections = rake(network, sums + counts, rows, size, draw)[0]
    return replace(model, corrections=corrections), measured + counts


def _weighed(targets: list[Target], against: Sample) -> list[Target]:
    kinds = ([each for each in targets if len(each.scores) == numbers] for numbers in range(3))
    return [t for kind in kinds for t in weigh(kind, [against.table(each.scope) for each in kind])]


def _measure_worst(
    privacy: PrivacyFilter, sample: Sample, width: int, most: int, share: Fraction
) -> list[Target]:
    """Marginals of so many columns: all of them if they are few, or else the worst fitted."""
    columns, scopes = (
        sample.columns,
        small_scopes(sample.columns, width, min(_OFFERED * most, _MAX_CANDIDATES)),
    )
    if len(scopes) > most:
        choosing = share * _SELECTION_SHARE
        share -= choosing
        scopes = _worst(privacy, sample, scopes, most, choosing, share / most)
    targets = []
    for scope in scopes:
        purpose = "a marginal that the model has no room for"
        answer = privacy.noisy_sum(plan_for(columns, scope), share / len(scopes), purpose)
        targets.append(Target(scope, answer.values, max(answer.variance, 0.1)))
    return targets


def small_scopes(
    columns: list[ColumnModel], width: int, most: int = _MAX_CANDIDATES
) -> list[Scope]:
    """Those that are small enough, or a random choice of them. Failing that, single columns."""
    varying = [variable for variable, column in enumerate(columns) if column.size > 1]
    if math.comb(len(varying), width) <= most:
        scopes = set(itertools.combinations(varying, width))
    else:
        generator = public_generator()
        picks = (generator.choice(varying, width, replace=False) for _ in range(most))
        scopes = {tuple(sorted(pick.tolist())) for pick in picks}
    cells = {scope: math.prod(columns[v].size for v in scope) for scope in sorted(scopes)}
    small = [scope for scope in cells if cells[scope] <= MAX_MARGINAL_CELLS]
    return small or [(variable,) for variable in varying]


def _worst(
    privacy: PrivacyFilter,
    sample: Sample,
    scopes: list[Scope],
    wanted: int,
    share: Fraction,
    each_measured: Fraction,
) -> list[Scope]:
    sigma, offer = math.sqrt(count_variance(privacy, each_measured)), {}
    for scope in scopes:
        expected, plan = sample.table(scope).ravel(), plan_for(sample.columns, scope)
        error = np.sqrt(sigma**2 + expected * sample.rows / sample.bins.shape[1])
        offer[scope] = candidate_for(plan, expected, sigma, error, _NOISE_KEPT, False)
    chosen = []
    for _ in range(wanted):
        choices = Marginals(tuple(offer.values()))
        choice = privacy.select(choices, share / wanted, "the marginal to measure next").choice
        chosen.append(list(offer)[choice])
        del offer[chosen[-1]]
    return chosen
