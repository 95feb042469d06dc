"""The candidate marginals for the next measurement, with the counts that the model expects."""

import itertools
import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from tierce._features.synthesis.drawing import draw_independently
from tierce._features.synthesis.elimination import Graph, Scope
from tierce._features.synthesis.fit import JointFit
from tierce._features.synthesis.inference import Floats, Indexes
from tierce._features.synthesis.model import ColumnModel
from tierce._features.synthesis.settings import Settings
from tierce._privacy.plans.histogram import Candidate, Histogram
from tierce._relations.counting import Tally

_MAX_PAIRS = 3000
_MAX_TRIPLES = 500
_NARROW = 6  # columns
_COLUMNS_A_CHOICE = 40  # one offer serves a choice for each so many columns
_STAYING = 0.8  # about the share of a shortlist that outlasts a choice
MAX_MARGINAL_CELLS = 20_000
_SAMPLE = 5_000, 20_000  # the least and the most rows
_CHECK_EFFORT = 2_000_000  # over columns^2, the most checks of the model's size for an offer
_PLAIN_WEIGHT, _IMPORTANT_WEIGHT = 2, 3


def plan_for(columns: list[ColumnModel], scope: Scope) -> Histogram:
    return Histogram(tuple(columns[variable].axis for variable in scope))


def candidate_for(
    plan: Histogram,
    expected: Floats,
    sigma: float,
    total_error: Floats | float,
    noise_kept: float,
    is_important: bool,
) -> Candidate:
    """The score is the model's L1 error on the marginal, less the noise of measuring it."""
    noise = noise_kept * _noise(expected, sigma, total_error).sum()
    return _candidate(plan, (expected + 0.5).astype(np.int64), noise, is_important)


def _noise(expected: Floats, sigma: Floats | float, total_error: Floats | float) -> Floats:
    """`total_error` is `sigma` combined with any error in `expected`. The fit shrinks the noise in
    a nearly empty cell, so such a cell is penalised less."""
    return np.minimum(expected + sigma / 4, total_error)


def _candidate(plan: Histogram, estimate: Indexes, noise: float, is_important: bool) -> Candidate:
    weight = _IMPORTANT_WEIGHT if is_important else _PLAIN_WEIGHT
    return Candidate(plan, estimate, weight, round(weight * noise))


class Candidates:
    """A wide table has as many rounds as columns, so a round's work must not grow with them too.
    It gets a random shortlist, much of which stays with its counts from one offer to the next, and
    an offer serves several rounds."""

    def __init__(
        self,
        columns: list[ColumnModel],
        important: set[int],
        settings: Settings,
        generator: np.random.Generator,
    ) -> None:
        self._columns, self._important = columns, important
        self._settings, self._generator = settings, generator
        self._sizes = np.array([column.size for column in columns])
        self._varying = np.flatnonzero(self._sizes > 1)
        self._offered: dict[Scope, Candidate] = {}
        self._made: dict[Scope, int] = {}  # the round of each candidate's counts
        self._shortlists: dict[int, Indexes] = {}  # by the number of columns
        self._too_large: dict[int, float] = {}  # the model's cells, by a scope's key; seldom falls
        self._first_cells = 0.0
        self._round = self._last_offer = 0
        self._choices = math.ceil(self.width / _COLUMNS_A_CHOICE)
        self._changed: set[int] = set()  # the columns that were measured since the last offer
        self._graph = Graph([], [])  # the model's, at the last offer
        self._parts = self._graph.parts  # and its parts by now

    @property
    def width(self) -> int:
        """The number of columns in the full table."""
        return len(self._varying)

    def offer(self, fit: JointFit, sigma: float, whole_sigma: float) -> dict[Scope, Candidate]:
        """Candidates for a measurement with noise `sigma`, or `whole_sigma` for the full table."""
        self._round = self._last_offer = self._round + 1
        self._graph = graph = fit.graph()
        self._parts = graph.parts.copy()
        # Past this size, noise would swamp all but the few cells that smaller marginals show.
        most = min(max(8 * fit.rows / sigma, 16), MAX_MARGINAL_CELLS)
        self._first_cells = self._first_cells or graph.cells()
        # The limit on the model's size rises each round, so early choices cannot exhaust it.
        room = self._first_cells + self._settings.model_cells * self._round / self._settings.rounds
        self._too_large = {key: cells for key, cells in self._too_large.items() if cells > room}
        scopes: list[Scope] = [(variable,) for variable in range(len(self._columns))]
        for wanted, limit in self._wanted():
            small = wanted[self._sizes[wanted].prod(axis=1) <= most]
            kept = self._affordable(self._at_most(small, limit), room)
            self._shortlists[wanted.shape[1]] = kept
            scopes += zip(*kept.T.tolist(), strict=True)

        # A measurement mostly moves its own columns' marginals; the rest are redone now and then.
        oldest, made = self._round - max(len(self._columns) // 3, 1), self._made
        is_unmoved, self._changed = self._changed.isdisjoint, set()
        stale = [s for s in scopes if made.get(s, oldest) <= oldest or not is_unmoved(s)]
        known = self._offered | dict(self._counted(stale, fit, sigma, whole_sigma))
        made |= dict.fromkeys(stale, self._round)
        self._offered = {scope: known[scope] for scope in scopes}
        self._made = {scope: made[scope] for scope in scopes}
        return self._offered

    def note(self, measured: Scope) -> None:
        """The next offer counts these columns' candidates again."""
        self._changed.update(measured)

    def left_after(self, chosen: Scope) -> dict[Scope, Candidate]:
        """What is left of the offer for the next round. If nothing is, refit and offer again.

        Columns in separate parts of the model are independent whatever else is linked. So while
        each choice only joins such parts, the other candidates that do so keep their counts.
        """
        self.note(chosen)
        is_joining, _ = self._kinds(np.array([chosen]))
        if self._round - self._last_offer + 1 >= self._choices or not is_joining[0]:
            return {}
        self._round += 1
        self._parts[np.isin(self._parts, self._parts[list(chosen)])] = self._parts[chosen[0]]
        scopes: list[Scope] = [(variable,) for variable in range(len(self._columns))]
        for shortlist in self._shortlists.values():
            scopes += zip(*shortlist[self._kinds(shortlist)[0]].T.tolist(), strict=True)
        return {scope: self._offered[scope] for scope in scopes}

    def _counted(
        self, scopes: list[Scope], fit: JointFit, sigma: float, whole_sigma: float
    ) -> Iterator[tuple[Scope, Candidate]]:
        """From a sample of the model's rows."""
        sample, tally = int(np.clip(16 * fit.rows / sigma, *_SAMPLE)), Tally(fit.sizes, scopes)
        rows_each = fit.rows / sample
        drawn = draw_independently(fit.network, sample, self._generator)
        expected = tally.add(drawn).astype(float) * rows_each
        is_whole = [len(scope) == self.width for scope in scopes]
        sigmas = np.where(is_whole, whole_sigma, sigma).repeat(np.diff(tally.edges))
        total_error = np.sqrt(sigmas**2 + expected * rows_each)  # with the sample's own error
        noises = np.add.reduceat(_noise(expected, sigmas, total_error), tally.edges[:-1])
        noises *= self._settings.noise_kept
        estimates = tally.parts((expected + 0.5).astype(np.int64))
        for scope, estimate, noise in zip(scopes, estimates, noises.tolist(), strict=True):
            last = self._offered.get(scope)
            plan = last.plan if last else plan_for(self._columns, scope)
            yield scope, _candidate(plan, estimate, noise, not self._important.isdisjoint(scope))

    def _wanted(self) -> Iterator[tuple[Indexes, int]]:
        """Scopes of each width, a row for each, and the most to offer."""
        yield self._extended(self._varying[:, None], _MAX_PAIRS), _MAX_PAIRS
        yield self._extended(self._graph.pairs, _MAX_TRIPLES), _MAX_TRIPLES
        for width in range(4, self.width + 1) if self.width <= _NARROW else ():
            yield np.array(list(itertools.combinations(self._varying, width))), _MAX_TRIPLES

    def _extended(self, scopes: Indexes, limit: int) -> Indexes:
        """Each with one more column. If those are far more than the limit, only the last
        shortlist and a random choice of others."""
        count = len(scopes) * self.width
        is_all = count <= 16 * limit
        picks = np.arange(count) if is_all else self._generator.integers(count, size=8 * limit)
        which, added = np.divmod(picks, max(self.width, 1))
        wider = np.sort(np.column_stack([scopes[which], self._varying[added]]))
        wider = wider[np.diff(wider).all(axis=1)]
        if not is_all:
            wider = np.vstack([wider, self._shortlists.get(wider.shape[1], wider[:0])])
        distinct: Indexes = wider[np.unique(self._keys(wider), return_index=True)[1]]
        return distinct

    def _keys(self, scopes: Indexes) -> Indexes:
        keys: Indexes = scopes @ len(self._columns) ** np.arange(scopes.shape[1])
        return keys

    def _kinds(self, scopes: Indexes) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """Which scopes only join separate parts of the model, and which close a loop in it."""
        firsts, seconds = (scopes[:, ends] for ends in np.triu_indices(scopes.shape[1], 1))
        is_new = ~self._graph.links[firsts, seconds]
        closes = (is_new & (self._parts[firsts] == self._parts[seconds])).any(axis=1)
        return is_new.any(axis=1) & ~closes, closes

    def _at_most(self, scopes: Indexes, limit: int) -> Indexes:
        scopes = scopes[~np.isin(self._keys(scopes), list(self._too_large))]
        # A wide table has too many loops to check them all against the limit on the model's size.
        loops = self._generator.permutation(np.flatnonzero(self._kinds(scopes)[1]))
        checks = _CHECK_EFFORT // len(self._columns) ** 2 + 1
        scopes = np.delete(scopes, loops[checks:], axis=0)
        if len(scopes) <= limit:
            return scopes
        last = self._keys(self._shortlists.get(scopes.shape[1], scopes[:0]))
        is_last = np.isin(self._keys(scopes), last)
        priority = self._generator.random(len(scopes)) - _STAYING**self._choices * is_last
        return scopes[np.sort(np.argpartition(priority, limit)[:limit])]

    def _affordable(self, scopes: Indexes, room: float) -> Indexes:
        graph, (joins, closes) = self._graph, self._kinds(scopes)
        # Joining separate parts adds one table and no more.
        cells = np.where(joins, graph.cells() + self._sizes[scopes].prod(axis=1), 0)
        by_links: dict[tuple[Scope, ...], float] = {}
        for at, scope in zip(np.flatnonzero(closes), scopes[closes].tolist(), strict=True):
            new = tuple(pair for pair in itertools.combinations(scope, 2) if not graph.links[pair])
            cells[at] = by_links[new] = by_links.get(new) or graph.cells(scope)
        is_large = cells > room
        self._too_large.update(
            zip(self._keys(scopes[is_large]).tolist(), cells[is_large], strict=True)
        )
        affordable: Indexes = scopes[~is_large]
        return affordable
