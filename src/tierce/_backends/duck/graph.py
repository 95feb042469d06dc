"""Exact figures of a simple, undirected graph. Its nodes are those that have an edge."""

from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy import sparse

from tierce._backends.sessions import quiet_failure
from tierce._compiled import compiled
from tierce._schema.ids import loose_id
from tierce._schema.schema import Schema
from tierce._storage.parquet import read_checked

Counts = NDArray[np.int64]
_PATHS_AT_ONCE = 1 << 22
_WHOLE = r"^\+?0*(\d+?)(\.0*)?$"  # 7, 007 and 7.0 are one node, or a person would count twice


class Graph:
    def __init__(
        self, schema: Schema, rows: pa.Table | str, ends: tuple[str, str], ids: str | None = None
    ) -> None:
        """A row with a missing end, or with the same at both, is no edge. Reads nothing yet."""
        self.schema, self.ends, self._rows, self._ids = schema, ends, rows, ids

    def degrees(self, most: int | None = None) -> Counts:
        """With `most`, edges come in turn, and one is kept if both its ends have room for it."""
        low, high, nodes = self._edges
        if most is None:
            return np.bincount(np.concatenate([low, high]), minlength=nodes)
        degrees = np.zeros(nodes, np.int64)
        _keep_in_turn(low, high, most, degrees)
        return degrees

    def triangles(self) -> int:
        # Edges point to the end of higher degree, which keeps the paths of two steps few.
        upward = sparse.tril(self._by_degree, format="csr")
        parts = (upward[rows] for rows in _batches(upward))
        return sum(int((part @ upward).multiply(part).sum()) for part in parts)

    def most_in_common(self) -> int:
        """The most neighbours that two nodes share."""
        matrix, most = self._by_degree, 0
        degrees = np.diff(matrix.indptr)
        for rows in _batches(matrix):
            if degrees[rows.start] <= most:
                break
            shared = (matrix[rows] @ matrix).tocoo()
            most = max(most, int(shared.data[shared.row + rows.start != shared.col].max(initial=0)))
        return most

    @cached_property
    def _edges(self) -> tuple[Counts, Counts, int]:
        """In the order of their ends' names, so two edges come in the same order in any graph."""
        with quiet_failure():
            if isinstance(rows := self._rows, str):
                rows = read_checked(rows, list(self.ends))
            rows = rows.select(list(self.ends)).drop_null()
            ends = [column.cast(pa.large_string()).combine_chunks() for column in rows.columns]
            ends = list(map(self._nodes, ends))
            names = pc.unique(pa.concat_arrays(ends)).sort()
            a, b = (pc.index_in(each, names).to_numpy().astype(np.int64) for each in ends)
        pairs = np.unique((np.minimum(a, b) * len(names) + np.maximum(a, b))[a != b])
        low, high = np.divmod(pairs, max(len(names), 1))
        return low, high, len(names)

    def _nodes(self, texts: pa.Array) -> pa.Array:
        if self._ids == "loose":
            spellings = texts.dictionary_encode()
            nodes = pa.array(map(loose_id, spellings.dictionary.to_pylist()), texts.type)
            return nodes.take(spellings.indices)
        return texts if self._ids else pc.replace_substring_regex(texts, _WHOLE, r"\1")

    @cached_property
    def _by_degree(self) -> sparse.csr_array:
        """The adjacency matrix, with the highest degrees first."""
        low, high, nodes = self._edges
        rank = np.argsort(np.argsort(-self.degrees()))
        places = rank[np.concatenate([low, high])], rank[np.concatenate([high, low])]
        return sparse.csr_array((np.ones(2 * len(low), np.int64), places), shape=(nodes, nodes))


def _batches(matrix: sparse.csr_array) -> list[slice]:
    """Runs of rows whose product with the matrix fits in memory."""
    batch = np.cumsum(matrix @ np.diff(matrix.indptr)) // _PATHS_AT_ONCE
    starts = np.unique(batch, return_index=True)[1].tolist()
    return list(map(slice, starts, [*starts[1:], matrix.shape[0]]))


@compiled
def _keep_in_turn(low: Counts, high: Counts, most: int, degrees: Counts) -> None:
    for at in range(len(low)):
        if degrees[low[at]] < most and degrees[high[at]] < most:
            degrees[low[at]] += 1
            degrees[high[at]] += 1
