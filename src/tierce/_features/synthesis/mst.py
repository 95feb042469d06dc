"""The MST synthesizer: each column, then a tree of pairs (McKenna, Miklau and Sheldon 2021).

The tree grows as in Kruskal's algorithm, by the exponential mechanism: each round joins two
separate parts through the pair that is furthest from independent.

Why it is private: it learns about the rows only from the filter's `noisy_sum` and `select`, whose
shares add up to at most 1. Bins, candidates and shares are computed from the schema and from those
noisy answers, and all that follows them is post-processing.
"""

import itertools
import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from tierce._features.synthesis.candidates import candidate_for, plan_for
from tierce._features.synthesis.elimination import Graph, Scope
from tierce._features.synthesis.joint import Joint
from tierce._features.synthesis.model import MAX_MODEL_CELLS, ColumnModel, FittedModel
from tierce._features.synthesis.one_way import Job, count_rows, one_way_marginals
from tierce._features.synthesis.settings import Settings
from tierce._features.synthesis.shares import count_variance, split
from tierce._features.synthesis.workload import required_scopes
from tierce._privacy.filter import public_generator
from tierce._privacy.plans.histogram import Candidate, Marginals
from tierce._schema.schema import Schema

_SELECTION_SHARE = Fraction(1, 5)
_BINS_OVER_ADAPTIVE = 1.5  # there are fewer marginals, and no loops to fill memory
_MAX_PAIRS = 10_000
_MAX_OFFERS = 300_000  # over all rounds
_MAX_CANDIDATE_CELLS = 1 << 23


def expected_measurements(schema: Schema, important: Sequence[tuple[str, ...]]) -> int:
    return 3 * len(schema.columns) + len(required_scopes(important, schema))


def fit_mst(job: Job) -> tuple[FittedModel, list[str]]:
    """The model, and cautions for its user."""
    privacy = job.privacy
    size = count_rows(privacy)
    profiles = one_way_marginals(job, size, Settings.for_table(privacy, size.rows).one_way_share)
    settings = Settings.for_table(privacy, size.rows)
    sigma = math.sqrt(count_variance(privacy, Fraction(3, 5 * len(profiles))))
    joint = Joint(job, size, profiles, round(settings.bins * _BINS_OVER_ADAPTIVE), sigma)

    if privacy.unspent:
        each = min(Fraction(3, 2 * len(profiles)), Fraction(1, 2 * len(joint.required) or 1))
        joint.measure_required(privacy.unspent * each, 0)
        # With no pair to add, what is left goes on a second look at the columns.
        scopes = _tree(job, joint, sigma, settings.noise_kept) or [
            *(joint.required or ((variable,) for variable in range(len(profiles))))
        ]
        scopes = [s for s in scopes if len(s) == 2 or _fits(joint.fit.graph(), s)]
        needs = [math.prod(joint.fit.sizes[v] for v in scope) ** 0.5 for scope in scopes]
        shares = split(privacy, privacy.unspent, needs) if scopes else []
        for scope, share in zip(scopes, shares, strict=True):
            joint.measure(scope, share, "a marginal of the tree", 0)

    model = joint.finished(settings.final_steps)
    return model, joint.notes + joint.cautions(settings.is_swamped)


def _tree(job: Job, joint: Joint, sigma: float, noise_kept: float) -> list[Scope]:
    """Pairs that join up the columns which the important marginals leave apart."""
    privacy, sizes, favoured = job.privacy, joint.fit.sizes, job.favoured
    generator = public_generator()
    varying = [variable for variable, size in enumerate(sizes) if size > 1]
    parts = Graph(sizes, joint.required).parts
    rounds = len(set(parts[varying].tolist())) - 1
    if rounds < 1:
        return []
    pairs = _pairs(varying, sizes, generator)
    candidates = [_candidate(joint.columns, pair, favoured, sigma, noise_kept) for pair in pairs]
    firsts, seconds = np.array(pairs).T
    untried = np.ones(len(pairs), bool)
    share = privacy.unspent * _SELECTION_SHARE / rounds
    modelled = [factor.scope for factor in joint.fit.factors() if len(factor.scope) > 1]
    tree: list[Scope] = []
    for _ in range(rounds):
        joining = np.flatnonzero(untried & (parts[firsts] != parts[seconds]))
        offered = generator.permutation(joining)[: _MAX_OFFERS // rounds]
        if not offered.size:
            break
        offer, purpose = (
            Marginals(tuple(candidates[at] for at in offered)),
            "the next pair of the tree",
        )
        chosen = offered[privacy.select(offer, share, purpose).choice if len(offered) > 1 else 0]
        untried[chosen] = False
        # A tree is always small, but together with the rules it can close loops.
        if not modelled or _fits(Graph(sizes, modelled + tree), pairs[chosen]):
            tree.append(pairs[chosen])
            parts[parts == parts[seconds[chosen]]] = parts[firsts[chosen]]
        job.advance(0.9 * float(1 - privacy.unspent))
    return tree


def _fits(graph: Graph, scope: Scope) -> bool:
    return graph.cells(scope) <= MAX_MODEL_CELLS / 2


def _pairs(varying: list[int], sizes: list[int], generator: np.random.Generator) -> list[Scope]:
    """All of them or, in a very wide table, neighbours and as many others as memory allows."""
    others = [(a, b) for at, a in enumerate(varying) for b in varying[at + 2 :]]
    shuffled = [others[at] for at in generator.permutation(len(others))[:_MAX_PAIRS]]
    cells = np.cumsum([sizes[a] * sizes[b] for a, b in shuffled])
    return [*itertools.pairwise(varying), *shuffled[: (cells <= _MAX_CANDIDATE_CELLS).sum()]]


def _candidate(
    columns: list[ColumnModel], pair: Scope, favoured: set[int], sigma: float, noise_kept: float
) -> Candidate:
    """The score is the pair's distance from independence, less the noise of measuring it."""
    first, second = (columns[variable] for variable in pair)
    expected = np.outer(first.masses, second.masses / second.masses.sum()).ravel()
    plan, is_important = plan_for(columns, pair), not favoured.isdisjoint(pair)
    return candidate_for(plan, expected, sigma, sigma, noise_kept, is_important)
