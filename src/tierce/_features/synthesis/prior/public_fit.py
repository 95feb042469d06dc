"""The graphical model of a public table. It is chosen and fitted as a private one is, from exact
counts, and so costs nothing."""

import math
from dataclasses import replace

import numpy as np

from tierce._features.synthesis.candidates import Candidates
from tierce._features.synthesis.correction.sample import Sample
from tierce._features.synthesis.correction.stage import small_scopes
from tierce._features.synthesis.correction.targets import Target
from tierce._features.synthesis.drawing import draw_independently
from tierce._features.synthesis.elimination import Scope
from tierce._features.synthesis.fit import JointFit
from tierce._features.synthesis.joint import Joint
from tierce._features.synthesis.model import ColumnModel, Factor
from tierce._features.synthesis.settings import Settings
from tierce._privacy.filter import public_generator
from tierce._schema.codes import Codes

_ROUNDS_A_COLUMN, _MAX_ROUNDS = 2, 150
_MODEL_SHARE = 0.6  # of the model's size; the rest is for the links that the prior lacks
_SAMPLE = 100_000
_MISSED = {2: 200, 3: 80}  # marginals of so many columns


def sampling_noise(rows: float) -> float:
    """About the sampling error of a count in a marginal of a few hundred cells."""
    return math.sqrt(rows) / 15


def binned_rows(columns: list[ColumnModel], codes: dict[int, Codes]) -> Sample:
    """A column that the prior lacks has all its rows in the first bin."""
    bins = np.zeros((len(columns), len(next(iter(codes.values())))), np.int32)
    for at, each in codes.items():
        bins[at] = columns[at].axis.cell_of(each)
    return Sample(columns, bins, bins.shape[1])


class PublicFit:
    def __init__(self, joint: Joint, codes: dict[int, Codes], settings: Settings) -> None:
        self._present = set(codes)
        self._public = public = binned_rows(joint.columns, codes)
        masses = [public.table((at,)) + 0.3 for at in range(len(joint.columns))]
        columns = [c.with_masses(m) for c, m in zip(joint.columns, masses, strict=True)]
        fit = JointFit(columns, [each / 10 for each in masses], public.rows)
        # These will be in the private model, so they must count toward its size.
        for scope in joint.fit.network.scopes + joint.required:
            if len(scope) > 1:
                fit.all_but_forbid(scope, np.ones([columns[v].size for v in scope], bool))
        self._choose_marginals(fit, columns, settings)
        fit.improve(settings.final_steps // 3)
        fit.improve(settings.final_steps // 3, learn_prior=True)
        self._drawn = Sample(
            columns, draw_independently(fit.network, _SAMPLE, public_generator()), 1
        )
        # Each column's own distribution is left for the private fit to give.
        self.links = [
            Factor(f.scope, f.log_values - (np.log(masses[f.scope[0]]) if len(f.scope) == 1 else 0))
            for f in fit.factors()
            if f.log_values.any() and self._present.issuperset(f.scope)
        ]

    def missed(self, sample: Sample) -> list[Target]:
        """The sample's marginals, each plus what the public model misses of the prior's own."""
        public, drawn = (replace(each, rows=sample.rows) for each in (self._public, self._drawn))
        targets = []
        for width, most in _MISSED.items():
            scopes = filter(self._present.issuperset, small_scopes(sample.columns, width))
            found = []
            for scope in scopes:
                counts, fitted = public.table(scope), drawn.table(scope)
                variances = (counts + fitted + 1) / 2 * (public.rows_each + drawn.rows_each)
                excess = np.abs(counts - fitted).sum() - 0.8 * np.sqrt(variances).sum()
                found.append((-excess, scope, counts - fitted, variances))
            for _, scope, errors, variances in sorted(found)[:most]:
                targets.append(Target(scope, sample.table(scope) + errors, variances))
        return targets

    def _choose_marginals(
        self, fit: JointFit, columns: list[ColumnModel], settings: Settings
    ) -> None:
        rounds = min(_ROUNDS_A_COLUMN * len(self._present), _MAX_ROUNDS)
        own = replace(settings, rounds=rounds, model_cells=settings.model_cells * _MODEL_SHARE)
        candidates, sigma = (
            Candidates(columns, set(), own, public_generator()),
            sampling_noise(fit.rows),
        )
        counts: dict[Scope, np.ndarray] = {}
        fit.improve(1)
        for _ in range(rounds):
            offer, taken = (
                candidates.offer(fit, sigma, sigma),
                {m.scope for m in fit.fitted()},
            )
            scores = {}
            for each in filter(self._present.issuperset, offer.keys() - taken):
                if each not in counts:
                    counts[each] = self._public.table(each).astype(np.int64)
                scores[each] = offer[each].score(counts[each].ravel())
            if max(scores.values(), default=0) > 0:
                scope = max(sorted(scores), key=scores.__getitem__)
                candidates.note(scope)
                fit.observe(scope, counts[scope].astype(float), counts[scope] / 2 + 1)
                fit.improve(settings.steps_a_round)
