"""The adaptive synthesizer: measure each column, then select, measure and refit, round by round.

The loop is that of AIM (McKenna, Mullins, Sheldon and Miklau 2022). A last stage measures
what its graphical model misses: see `correction`.

Why it is private: it learns about the rows only from the filter's `noisy_sum` and `select`, whose
shares add up to 1. Every grid, bin, candidate, round count and size is computed from the schema and
from those noisy answers, and all that follows them is post-processing.
"""

import math
from collections.abc import Sequence
from fractions import Fraction

from tierce._features.synthesis.candidates import Candidates
from tierce._features.synthesis.correction.stage import Shares, with_corrections
from tierce._features.synthesis.correction.targets import Target
from tierce._features.synthesis.elimination import Scope
from tierce._features.synthesis.joint import Joint
from tierce._features.synthesis.model import FittedModel
from tierce._features.synthesis.one_way import Job, RowCount, one_way_marginals
from tierce._features.synthesis.prior.head_start import HeadStart
from tierce._features.synthesis.settings import Settings
from tierce._features.synthesis.shares import count_variance
from tierce._features.synthesis.skip_patterns import skip_patterns
from tierce._features.synthesis.survey.start import start_from
from tierce._features.synthesis.weak_links import link_notes
from tierce._features.synthesis.workload import required_scopes
from tierce._privacy.filter import PrivacyFilter, public_generator
from tierce._privacy.plans.histogram import Candidate, Marginals
from tierce._schema.schema import Schema

_SELECTION_SHARE = Fraction(1, 10)


def expected_measurements(schema: Schema, important: Sequence[tuple[str, ...]]) -> int:
    """About how many ways the budget is split, for the choice of noise."""
    columns = len(schema.columns)
    corrections = min(4 * math.comb(columns, 2), 300) * (columns > 3)
    return 5 * columns - 2 + corrections + len(required_scopes(important, schema))


def fit_adaptive(job: Job, size: RowCount) -> tuple[FittedModel, list[str]]:
    """The model, and cautions for its user."""
    privacy = job.privacy
    profiles = one_way_marginals(job, size, Settings.for_table(privacy, size.rows).one_way_share)
    settings = Settings.for_table(privacy, size.rows)
    sigma = math.sqrt(count_variance(privacy, Fraction(3, 4 * settings.rounds)))
    start = HeadStart(job, size, profiles, settings, sigma)
    joint = start.joint
    start_from(job.book, joint.fit, joint.columns, settings)
    shares = Shares.for_table(privacy, joint.columns, size.rows, settings)
    settings = settings.eased(shares.relief)
    candidates = Candidates(joint.columns, job.favoured, settings, public_generator())
    if privacy.unspent:
        each = min(Fraction(2, settings.rounds), Fraction(1, 2 * len(joint.required) or 1))
        joint.measure_required(privacy.unspent * each, settings.steps_a_round)
        joint.fit.improve(settings.steps_a_round)
        measure_in_rounds(privacy, joint, candidates, settings, privacy.unspent * shares.total)

    joint.fit.improve(settings.final_steps // 6)
    for pair, possible in skip_patterns(joint.columns, joint.fit.fitted()).items():
        joint.fit.all_but_forbid(pair, possible)
    model = joint.finished(settings.final_steps)
    held = [Target(m.scope, m.counts, float(m.variances.mean())) for m in joint.fit.fitted()]
    model, targets = with_corrections(privacy, model, held, size.rows, shares, start.missed)
    cautions = joint.cautions(
        settings.is_swamped, lambda: link_notes(joint.columns, targets, size.rows)
    )
    return model, start.notes + joint.notes + cautions


def measure_in_rounds(
    privacy: PrivacyFilter, joint: Joint, candidates: Candidates, settings: Settings, kept: Fraction
) -> None:
    """Spend all but the share `kept` on the marginals that the model has most wrong."""
    offer: dict[Scope, Candidate] = {}
    # Later rounds look for fainter links, so they get a little more.
    ramp = [3 * settings.rounds + 2 * position for position in range(settings.rounds)]
    each = (privacy.unspent - kept) / sum(ramp)
    for share in (each * part for part in ramp):
        rest = share * (1 - _SELECTION_SHARE)
        sigma = math.sqrt(count_variance(privacy, rest))
        # The full table holds every other marginal, so if chosen it takes all the rounds that are
        # left. It competes with what those could do, so only half of that gain counts.
        whole_sigma = math.sqrt(sigma * math.sqrt(count_variance(privacy, privacy.unspent - kept)))
        offer = offer or candidates.offer(joint.fit, sigma, whole_sigma)
        plan = Marginals(tuple(offer.values()))
        chosen = privacy.select(plan, share - rest, "the marginal to measure next").choice
        scope = list(offer)[chosen]
        rest = privacy.unspent - kept if len(scope) == candidates.width else rest
        offer = candidates.left_after(scope)
        purpose = "a marginal that the model had wrong"
        joint.measure(scope, rest, purpose, settings.steps_a_round, waits=bool(offer))
        if privacy.unspent == kept:
            return
