"""How much to attempt. One set of defaults, which grow with the ratio of rows to noise."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction

from tierce._features.synthesis.shares import count_variance, fraction
from tierce._privacy.filter import PrivacyFilter

_MAX_ROUNDS = 300
_NARROW = 4  # columns
# The signal is rows / sigma, if each column got one equal measurement. This is its value for
# 40,000 rows by 20 columns at epsilon 1.
_TYPICAL_SIGNAL = 1500
MOST_BEYOND = 0.75
LEAST_SIGNAL = 30  # below it, noise dominates


@dataclass(frozen=True)
class Settings:
    one_way_share: Fraction
    bins: int
    rounds: int
    model_cells: float
    steps_a_round: int
    final_steps: int
    noise_kept: float  # the share of a measurement's noise that is left after the fit
    beyond_model: float  # the share for marginals that the graphical model has no room for
    is_swamped: bool

    @classmethod
    def for_table(cls, privacy: PrivacyFilter, noisy_rows: float) -> "Settings":
        columns = len(privacy.schema.columns)
        sigma = math.sqrt(count_variance(privacy, Fraction(1, columns)))
        # With less noise than this, sampling error is all that is left to fight.
        signal = noisy_rows / max(sigma, 1) / _TYPICAL_SIGNAL

        # Each is its typical value times a power of the signal, within limits.
        def scaled(typical: float, power: float, least: float, most: float) -> float:
            return min(max(typical * math.pow(signal, power), least), most)

        one_way = scaled(0.24, -0.2, 0.12, 0.7) if columns > 1 else 1
        rounds = columns * scaled(2.8, 0.4, 0, 4)
        # A narrow table has few marginals to choose from, and one measurement of each is enough.
        rounds = min(rounds, math.comb(columns, 2) * (0.6 if privacy.is_pure else 1.2))
        return cls(
            one_way_share=fraction(one_way),
            bins=round(scaled(15, 0.3, 3, 64 if columns <= _NARROW else 32)),
            rounds=min(max(math.ceil(rounds), 1), _MAX_ROUNDS),
            model_cells=scaled(400_000, 0.3, 50_000, 600_000),
            steps_a_round=8,
            final_steps=300,
            noise_kept=scaled(0.48, 0.17, 0.3, 0.65),
            beyond_model=min(max(0.4 * math.log(signal / 1.5), 0), MOST_BEYOND),
            is_swamped=signal * _TYPICAL_SIGNAL < LEAST_SIGNAL,
        )

    def eased(self, relief: float) -> "Settings":
        """For a model whose corrections will mend so much of what it misses, from 0 to 1. Past
        these sizes it would take far longer, and the corrected rows would be no better."""
        return replace(
            self,
            rounds=math.ceil(self.rounds * 0.5**relief),
            model_cells=self.model_cells * 0.2**relief,
            steps_a_round=round(self.steps_a_round * 0.5**relief),
            final_steps=round(self.final_steps * 0.4**relief),
        )
