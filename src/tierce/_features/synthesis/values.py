"""From each row's bins to a typed table: fine cells, then values, then the rules."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from tierce._arrays import from_numpy
from tierce._features.synthesis import grids
from tierce._features.synthesis.drawing import Odds, cells_of, related_first
from tierce._features.synthesis.elimination import Graph
from tierce._features.synthesis.inference import Floats, Indexes
from tierce._features.synthesis.merging import merged
from tierce._features.synthesis.model import ColumnModel, FittedModel
from tierce._features.synthesis.spreading import Draw
from tierce._relations.counting import Cells
from tierce._rules.repair import Positions, repair
from tierce._rules.rulebook import Rulebook
from tierce._schema.codes import Codes, decode, on_steps
from tierce._schema.columns import Column, Ordered

_MAX_BALANCED_CELLS = 1024
_MAX_CONTEXT_CELLS = 128
_TILTS = np.linspace(-6, 6, 49)
_FLAT = 1e-6
_MOST_VALUES_LISTED = 30_000


class Values:
    """Gives values to about so many rows of a model's bins, a chunk at a time."""

    def __init__(self, model: FittedModel, rulebook: Rulebook, rows: int) -> None:
        self._columns, self._rulebook = model.columns, rulebook
        self._sizes = [column.size for column in model.columns]
        self._links = Graph(self._sizes, [factor.scope for factor in model.factors]).links
        self._fine = [FineCells(column) for column in model.columns]
        self._slopes = {
            variable: _Slopes(model, variable, rows)
            for variable, column in enumerate(model.columns)
            if column.size < len(column.bins) <= _MAX_BALANCED_CELLS
        }

    def table(
        self, bins: Cells, order: Sequence[int], draw: Draw, generator: np.random.Generator
    ) -> pa.Table:
        """`order` is that in which the bins were drawn."""
        known = {variable: (bins[variable], self._sizes[variable]) for variable in order}
        codes = {}
        for variable, (column, fine) in enumerate(zip(self._columns, self._fine, strict=True)):
            if column.size == len(column.bins):
                cells = bins[variable]
            elif slopes := self._slopes.get(variable):
                odds = fine.odds(bins[variable], slopes.of(bins))
                cells = draw(odds, related_first(variable, known, self._links))
                if odds.size <= _MAX_CONTEXT_CELLS:
                    known[variable] = cells, odds.size
            else:
                cells = fine.at(bins[variable], evenly_spread(bins[variable], generator))
            codes[column.name] = fine.codes(cells, generator)
        return mended_table(codes, bins, self._fine, self._rulebook, generator)


def mended_table(
    codes: dict[str, Codes],
    bins: Cells,
    columns: Sequence["FineCells"],
    rulebook: Rulebook,
    generator: np.random.Generator,
) -> pa.Table:
    """The rows, obeying the rules. `bins` and `columns` are in the schema's order."""
    facts = rulebook.schema.columns
    variables = {name: variable for variable, name in enumerate(facts)}
    codes = {name: on_steps(column, codes[name]) for name, column in facts.items()}

    def redraw(name: str, positions: Positions) -> Codes:
        fine = columns[variables[name]]
        cells = fine.at(bins[variables[name], positions], generator.random(len(positions)))
        return fine.codes(cells, generator)

    repair(codes, rulebook, redraw, generator)
    return pa.table({name: packed(column, codes[name]) for name, column in facts.items()})


def packed(column: Column, codes: Codes) -> pa.Array:
    """A column with few values takes a byte or two a row."""
    if column.size > _MOST_VALUES_LISTED:
        return decode(column, codes)
    places = from_numpy(codes.astype(np.min_scalar_type(-column.size - 1)), codes != column.size)
    return pa.DictionaryArray.from_arrays(
        places, decode(column, np.arange(column.size)), safe=False
    )


class FineCells:
    """A column's fine cells, numbered so that each bin's lie together."""

    def __init__(self, column: ColumnModel, sloped: bool = True) -> None:
        order = np.argsort(column.bins, kind="stable")
        self._column = column.column
        self._starts, self._widths = column.starts[order], column.widths[order]
        self._strides, shares = _steps(column)
        self._stride_ends = np.cumsum(shares[order], axis=1)[:, :-1]
        self._rises = _rises(column)[order] if sloped else np.full(len(order), _FLAT)
        bins, self._counts = column.bins[order], np.bincount(column.bins).astype(np.int32)
        self._firsts = np.cumsum(self._counts, dtype=np.int32) - self._counts
        self._shares = column.weights[order] / column.masses[bins]
        self._ends = np.cumsum(self._shares)  # bin b covers b to b + 1
        self._off_centre = self._ends - self._shares / 2 - (bins + 0.5)

    def at(self, bins: Cells, quantiles: Floats) -> Cells:
        cells = np.searchsorted(self._ends, bins + quantiles, side="right")
        firsts = self._firsts[bins]
        inside: Cells = np.clip(cells, firsts, firsts + self._counts[bins] - 1)
        return inside

    def odds(self, bins: Cells, slopes: Floats) -> Odds:
        size, firsts = len(self._shares), self._firsts.take(bins)
        memory = np.append(self._shares, np.exp(_TILTS[:, None] * self._off_centre))
        tilts = np.rint((slopes.clip(_TILTS[0], _TILTS[-1]) - _TILTS[0]) / (_TILTS[1] - _TILTS[0]))
        tilted = size * (1 + tilts.astype(np.int32)) + firsts
        return Odds(memory, firsts, tilted, firsts, self._counts.take(bins), size)

    def codes(self, cells: Cells, generator: np.random.Generator) -> Codes:
        if self._widths.max() == 1:
            return on_steps(self._column, self._starts).take(cells)
        starts, widths, rises = self._starts[cells], self._widths[cells], self._rises[cells]
        along = np.log1p(generator.random(len(cells)) * np.expm1(rises)) / rises
        strides: Indexes | int = 1
        if len(self._strides) > 1 and isinstance(self._column, Ordered):
            luck = generator.random(len(cells))
            strides = self._strides[sum(ends[cells] <= luck for ends in self._stride_ends.T)]
            starts, widths = grids.multiples(self._column, starts, widths, strides)
        steps = np.minimum((along * widths).astype(np.int64), widths - 1)
        return on_steps(self._column, starts + steps * strides)


def _steps(column: ColumnModel) -> tuple[Indexes, Floats]:
    """The steps that values are drawn on, and for each fine cell the share of each. The last is 1,
    for the cells that hold no multiple of another."""
    facts, starts, widths = column.column, column.starts, column.widths
    if not isinstance(facts, Ordered) or not (facts.step or column.rounding):
        return np.ones(1, np.int64), np.ones((len(starts), 1))
    rounding = {facts.stride: 1.0} if facts.step else column.rounding
    each = [grids.sizes(facts, starts, widths, {step: share}) for step, share in rounding.items()]
    odds = np.column_stack([*each, ~np.any(each, axis=0)])
    return np.array([*rounding, 1]), odds / odds.sum(axis=1, keepdims=True)


def _rises(column: ColumnModel) -> Floats:
    """The change in log-density across each wide cell, where its neighbours agree on a trend."""
    wide = np.flatnonzero(column.widths > 1)
    widths, rises = column.widths[wide], np.zeros(len(column.starts))
    trends = np.diff(np.log(column.weights[wide] / widths)) / (widths[1:] / 2 + widths[:-1] / 2)
    agreement = np.maximum(trends[1:] * trends[:-1], 0)
    rises[wide[1:-1]] = np.sign(trends[1:]) * np.sqrt(agreement) * widths[1:-1]
    return np.where(np.abs(rises) < _FLAT, _FLAT, np.clip(rises, -4, 4))


class _Slopes:
    """How each row's log-odds rise across its own bin, judged from the bins on either side.

    A row whose other values point to the next bin up is likelier to be near the top of this one.
    """

    def __init__(self, model: FittedModel, variable: int, rows: int) -> None:
        self._variable, self._sizes = variable, [column.size for column in model.columns]
        column = model.columns[variable]
        masses = column.masses
        centres = np.cumsum(masses) - masses / 2
        on_scale = np.arange(column.bins_in_order)
        below, above = np.arange(column.size), np.arange(column.size)
        below[on_scale[1:]], above[on_scale[:-1]] = on_scale[:-1], on_scale[1:]
        share = masses / np.maximum(centres[above] - centres[below], masses / 2)
        links = [
            each
            for each in (model.factors + model.corrections if column.bins_in_order > 2 else ())
            if variable in each.scope and each.scope[1:] and np.isfinite(each.log_values).all()
        ]
        self._tables = [
            (
                each.scope,
                (each.log_values.take(above, -1) - each.log_values.take(below, -1)) * share,
            )
            for each in merged(links, variable, self._sizes, rows)
        ]

    def of(self, bins: Cells) -> Floats:
        own, slopes = bins[self._variable], np.zeros(bins.shape[1])
        for scope, rises in self._tables:
            slopes += rises.take(cells_of(scope, bins, self._sizes))
        # The average slope in a bin is already in the column's own histogram.
        averages = np.bincount(own, slopes) / np.maximum(np.bincount(own), 1)
        centred: Floats = slopes - averages.take(own)
        return centred


def evenly_spread(bins: Cells, generator: np.random.Generator) -> Floats:
    """Uniform quantiles that are evenly spaced among the rows of each bin."""
    shuffled = generator.permutation(len(bins))
    order = shuffled[np.argsort(bins[shuffled], kind="stable")]
    counts = np.bincount(bins)
    ranks: Indexes = np.empty(len(bins), np.int64)
    ranks[order] = np.arange(len(bins)) - (np.cumsum(counts) - counts)[bins[order]]
    quantiles: Floats = (ranks + generator.random(len(counts))[bins]) / counts[bins]
    return quantiles
