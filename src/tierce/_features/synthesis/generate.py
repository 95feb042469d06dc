"""Drawing rows from any fitted model, a chunk at a time."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pyarrow as pa

from tierce._features.synthesis.correction.chances import Corrector, draw_in_turn
from tierce._features.synthesis.inference import Network
from tierce._features.synthesis.model import (
    Fitted,
    FittedModel,
    ParametricModel,
    RecodedModel,
    TableModel,
)
from tierce._features.synthesis.parametric.rows import parametric_rows
from tierce._features.synthesis.spreading import MOST_BALANCED_ROWS, drawer
from tierce._features.synthesis.structure.assembly import LEAST_ROWS, Assembly
from tierce._features.synthesis.structure.recipes import Structure
from tierce._features.synthesis.survey.reweighting import Reweighting
from tierce._features.synthesis.values import Values
from tierce._relations.counting import Cells
from tierce._rules.rulebook import Rulebook
from tierce._storage.memory import working_bytes
from tierce._threads import in_threads

_CHUNK_CELLS = 1 << 23
_LONG_CHUNK_ROWS = 1 << 16  # for a long table, so that a chunk stays in the processor's cache
_BYTES_A_THREAD = 64 * _CHUNK_CELLS  # of working memory, with room to spare


def generate(model: Fitted | RecodedModel, rows: int, generator: np.random.Generator) -> pa.Table:
    """Columns with few values are dictionaries."""
    if not isinstance(model, RecodedModel):
        return pa.concat_tables(_chunks(model, rows, generator))
    chunks = _chunks(model.recoded, max(rows, LEAST_ROWS), generator)
    if model.structure != Structure():
        assembly = Assembly(model.structure, model.schema, model.recoded.schema)
        chunks = (assembly.table(chunk, generator) for chunk in chunks)
    if model.survey and (relation := model.survey.relation):
        reweighting = Reweighting(model)
        chunks = (reweighting.related(chunk, relation, generator) for chunk in chunks)
    return pa.concat_tables(chunks).slice(0, rows)


def _chunks(model: Fitted, rows: int, generator: np.random.Generator) -> Iterator[pa.Table]:
    rulebook = Rulebook(model.schema)
    chunk: Callable[[int, np.random.Generator], pa.Table]
    if isinstance(model, ParametricModel):
        chunk = partial(parametric_rows, model, rulebook)
    elif isinstance(model, TableModel):
        chunk = partial(_table_rows, model, _JointRows(model.rest, rulebook, rows))
    else:
        chunk = _JointRows(model, rulebook, rows).table
    step = _CHUNK_CELLS // len(model.schema.columns)
    if isinstance(model, FittedModel) and model.corrections:  # each row holds its own odds
        step = min(step, _CHUNK_CELLS // max(column.size for column in model.columns))
    if rows > MOST_BALANCED_ROWS:
        step = min(step, _LONG_CHUNK_ROWS)
    count = max(-(-rows // step), 1)  # of nearly equal size, so that none has too few rows to mend
    # Each chunk has its own generator, so the rows do not depend on which thread runs first.
    chunks = zip(
        ((rows + place) // count for place in range(count)), generator.spawn(count), strict=True
    )
    return in_threads(lambda each: chunk(*each), chunks, working_bytes() // _BYTES_A_THREAD)


def network_of(model: FittedModel) -> Network:
    network = Network([c.size for c in model.columns], [factor.scope for factor in model.factors])
    network.infer(np.concatenate([factor.log_values.ravel() for factor in model.factors]))
    return network


class _JointRows:
    """What the chunks of a table of so many rows have in common."""

    def __init__(self, model: FittedModel, rulebook: Rulebook, rows: int) -> None:
        self._network, self._rows = network_of(model), rows
        self._corrector = Corrector(model.corrections, self._network.sizes, rows)
        self._values = Values(model, rulebook, rows)

    def table(
        self,
        rows: int,
        generator: np.random.Generator,
        with_others: Callable[[Cells], Cells] = lambda bins: bins,
    ) -> pa.Table:
        """So many rows from the model, and any that `with_others` adds to their bins."""
        draw = drawer(self._rows, generator)
        bins = with_others(draw_in_turn(self._network, rows, draw, self._corrector.corrected))
        return self._values.table(bins, self._network.order[::-1], draw, generator)


def _table_rows(
    model: TableModel, rest: _JointRows, rows: int, generator: np.random.Generator
) -> pa.Table:
    """Systematic sampling gives each cell its share of the rows, to within one."""
    ends = np.cumsum(np.append(model.counts, model.rest_count))
    points = (np.arange(rows) + generator.random()) * ends[-1] / max(rows, 1)
    picks = np.searchsorted(ends, points, side="right")
    listed = model.cells[:, picks[picks < len(model.counts)]]

    def with_listed(bins: Cells) -> Cells:
        return np.hstack([listed, bins]).take(generator.permutation(rows), axis=1)

    return rest.table(rows - listed.shape[1], generator, with_listed)
