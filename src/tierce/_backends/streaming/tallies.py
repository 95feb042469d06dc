"""Counting a stream's rows in numbered cells, where those are few enough to have a place each."""

from collections.abc import Iterator

import numpy as np

from tierce._backends.streaming.evaluator import Evaluator
from tierce._backends.streaming.stream import Stream
from tierce._backends.streaming.values import Batch, Places
from tierce._privacy.backend import Tallied
from tierce._privacy.plans.tallies import MAX_AMOUNT, Tally
from tierce._relations.dialects.base import clamped
from tierce._relations.scalar import call

MOST_CELLS = 1 << 20


def streamed_tally(stream: Stream, plan: Tally) -> Tallied:
    amount = call("round even", clamped(plan.amount, 0, MAX_AMOUNT))

    def whole(batches: Iterator[Batch], evaluator: Evaluator) -> Iterator[list[Places]]:
        for batch in batches:
            cells, amounts = evaluator.values(batch, [plan.cell, amount])
            inside = cells.only_where((cells.data >= 0) & (cells.data < plan.cells))
            # One more place takes the other rows.
            yield [each.astype(np.intp) for each in (inside.filled(plan.cells), amounts.data)]

    counts, sums = np.zeros((2, plan.cells + 1), np.int64)
    for places, amounts in stream.results(whole):
        np.add.at(counts, places, 1)
        np.add.at(sums, places, amounts)
    cells = np.flatnonzero(counts[:-1])
    return Tallied(cells, counts[cells], sums[cells])
