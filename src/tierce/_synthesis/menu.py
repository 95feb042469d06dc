"""The marginals worth measuring next, and what the model now expects in each. All public."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from tierce._core.kernel import Candidate
from tierce._plan.counting import Cells, count
from tierce._plan.histogram import Histogram
from tierce._synthesis.drawing import draw_independently
from tierce._synthesis.elimination import Graph, Scope
from tierce._synthesis.fit import JointFit
from tierce._synthesis.knobs import k
from tierce._synthesis.model import ColumnModel

_MAX_PAIRS = 5000
_MAX_TRIPLES = 1000
_MAX_MARGINAL_CELLS = 50_000
_PLAIN_WEIGHT, _IMPORTANT_WEIGHT = 2, 3


@dataclass
class _Entry:
    candidate: Candidate
    round: int


class Menu:
    def __init__(
        self,
        columns: list[ColumnModel],
        important: set[int],
        model_cells: float,
        generator: np.random.Generator,
    ) -> None:
        self._columns, self._important = columns, important
        self._model_cells, self._generator = model_cells, generator
        self._varying = [variable for variable, column in enumerate(columns) if column.size > 1]
        self._entries: dict[Scope, _Entry] = {}
        self._plans: dict[Scope, Histogram] = {}
        self._too_large: set[Scope] = set()
        self._round = 0

    def plan(self, scope: Scope) -> Histogram:
        if scope not in self._plans:
            self._plans[scope] = Histogram(tuple(self._columns[v].axis for v in scope))
        return self._plans[scope]

    def offer(self, fit: JointFit, sigma: float, changed: Scope) -> dict[Scope, Candidate]:
        """Candidates for a measurement with this noise. `changed` was measured last."""
        self._round += 1
        graph = fit.graph()
        # Past this size, noise would swamp all but the few cells that smaller marginals show.
        most = min(max(k("maxcells", 8) * fit.rows / sigma, 16), _MAX_MARGINAL_CELLS)
        scopes = [(variable,) for variable in range(len(self._columns))]
        for wanted, limit in (
            (self._pairs(), _MAX_PAIRS),
            (self._triples(graph), k("triples", _MAX_TRIPLES)),
        ):
            small = [s for s in wanted if math.prod(fit.sizes[v] for v in s) <= most]
            scopes += self._affordable(self._at_most(small, limit), graph)

        # A measurement mostly moves its own columns' marginals; the rest are redone now and then.
        oldest = self._round - k("stale", 1) * max(len(self._columns) // 3, 1)
        stale = [
            scope
            for scope in scopes
            if (entry := self._entries.get(scope)) is None
            or entry.round <= oldest
            or not set(changed).isdisjoint(scope)
        ]
        sample = int(np.clip(k("S", 20) * fit.rows / sigma, 5_000, k("Smax", 100_000)))
        drawn = draw_independently(fit.network, sample, self._generator)
        for scope in stale:
            self._entries[scope] = _Entry(
                self._candidate(scope, drawn, fit.rows, sigma), self._round
            )
        self._entries = {scope: self._entries[scope] for scope in scopes}
        return {scope: entry.candidate for scope, entry in self._entries.items()}

    def _candidate(self, scope: Scope, drawn: Cells, rows: float, sigma: float) -> Candidate:
        """The score is the error that a measurement would remove: all of it, less the noise that
        it would add. The fit shrinks a near-empty cell's noise, so such a cell is charged less."""
        plan, sample = self.plan(scope), drawn.shape[1]
        expected = count([drawn[v] for v in scope], plan.shape, sample) * (rows / sample)
        noise = k("pen", 0.53) * np.minimum(expected + k("pen0", 0.25) * sigma, sigma).sum()
        noise += k("pen2", 0) * np.sqrt(expected * rows / sample).sum()
        weight = _PLAIN_WEIGHT if self._important.isdisjoint(scope) else _IMPORTANT_WEIGHT
        return Candidate(plan, (expected + 0.5).astype(np.int64), weight, round(weight * noise))

    def _pairs(self) -> list[Scope]:
        return list(itertools.combinations(self._varying, 2))

    def _triples(self, graph: Graph) -> list[Scope]:
        """Those that extend a pair the model already links."""
        linked = np.argwhere(np.triu(graph.links)).tolist()
        triples = {(*pair, v) for pair in linked for v in self._varying if v not in pair}
        return sorted({tuple(sorted(triple)) for triple in triples})

    def _at_most(self, scopes: list[Scope], limit: int) -> list[Scope]:
        scopes = [scope for scope in scopes if scope not in self._too_large]
        if len(scopes) <= limit:
            return scopes
        # Most of the last menu stays, since its counts are already worked out.
        luck = self._generator.random(len(scopes)) - [0.8 * (s in self._entries) for s in scopes]
        return [scopes[index] for index in np.sort(np.argpartition(luck, limit)[:limit])]

    def _affordable(self, scopes: list[Scope], graph: Graph) -> list[Scope]:
        room = max(self._model_cells, graph.cells())
        links = graph.links.tolist()
        fits: dict[tuple[tuple[int, int], ...], bool] = {(): True}
        for scope in scopes:
            new = tuple((a, b) for a, b in itertools.combinations(scope, 2) if not links[a][b])
            if new not in fits:
                fits[new] = graph.cells(scope) <= room
            if not fits[new]:
                self._too_large.add(scope)
        return [scope for scope in scopes if scope not in self._too_large]
